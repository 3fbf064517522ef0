"""Anything that holds records as a Source: lists, iterators, database cursors, frames and files."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, MappingView, Set
from contextlib import suppress
from io import IOBase
from itertools import chain, islice
from os import PathLike
from typing import Any
from weakref import ref

from orchestrate.data.document import Document, is_open_file
from orchestrate.data.files import open_files, unzipped
from orchestrate.data.packing import encode
from orchestrate.data.reading import Chained
from orchestrate.data.records import ValuesChunk
from orchestrate.data.row import Header, Row, untraced
from orchestrate.data.source import CHUNK_RECORDS, Chunk, Needs, Source
from orchestrate.data.streams import kept_copy
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.values import RecordFields, as_record, is_table, original, plain, series_values
from orchestrate.errors import EvaluationError, InputError, OrchestrateError
from orchestrate.portions import in_portions

_MOST_REMEMBERED = 1000
# What has been read from, by id. A cursor has its query's description, and an iterable that was not read
# to its end has the hash of its first record.
_begun: OrderedDict[int, tuple[Any, Any]] = OrderedDict()


def source_of(value: Any) -> Source:
    """The records in any value. A lone value is one record, and a `Path` is a file."""
    value = original(value) if isinstance(value, RecordFields) else value
    if isinstance(value, Source):
        return value
    if isinstance(value, Document):
        return value.records()
    if value is None:
        raise EvaluationError("the items are null. Give a list, or a document's records.")
    if isinstance(value, AsyncIterable) and not isinstance(value, Iterable):
        raise InputError("an async iterator cannot be read here. Pass `[record async for record in source]`.")
    if isinstance(value, list | tuple) and value and all(isinstance(each, IOBase) for each in value):
        return chained(*value)
    value = bytes(value) if isinstance(value, memoryview) else value
    are_paths = isinstance(value, list | tuple) and value and all(isinstance(v, PathLike) for v in value)
    is_file = is_open_file(value) and not hasattr(value, "get_chunk")  # pandas' reader has a `read` too.
    if are_paths or is_file or isinstance(value, bytes | bytearray | PathLike):
        return unzipped(open_files(value)).records()
    return _frame_source(value) or ValuesSource(_members(value))


def _members(value: Any) -> Any:
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(value, "isna") and hasattr(value, "tolist"):
        return series_values(value)
    if hasattr(value, "fetchmany"):
        return value
    is_lone = isinstance(value, str | Mapping) or not isinstance(value, Iterable)
    return [value] if is_lone or hasattr(value, "__pydantic_fields__") else value


def _frame_source(value: Any) -> Source | None:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(value, pandas.DataFrame):
        return PandasSource(value)
    is_arrow = hasattr(type(value), "__arrow_c_stream__") and hasattr(value, "schema")
    if not is_arrow and not (polars and isinstance(value, polars.LazyFrame)):
        return None
    from orchestrate.data.tables.frames import FrameSource

    if not (polars and isinstance(value, polars.DataFrame | polars.LazyFrame)):
        import polars as pl

        value = kept_copy(value, pl.DataFrame) if isinstance(value, Iterator) else pl.DataFrame(value)
    return FrameSource(value)


def chained(*sources: Any) -> Source:
    return Chained([source_of(source) for source in sources])


def _spent() -> InputError:
    return InputError(
        "an iterator or a cursor can be read only once, and a plan or a run has read this one. "
        "Pass a list, or a function that makes a new one, such as `items=lambda: db.execute(query)`.",
        code="source_spent",
    )


def _recall(source: Any) -> tuple[bool, Any]:
    """Whether this source has been read from, and what was noted of it then."""
    held, noted = _begun.get(id(source), (None, None))
    return (held() if isinstance(held, ref) else held) is source, noted


def _remember(source: Any, noted: Any) -> None:
    try:
        held = ref(source)
    except TypeError:  # Holding it keeps its id from being used again.
        held = source
    _begun[id(source)] = held, noted
    _begun.move_to_end(id(source))
    if len(_begun) > _MOST_REMEMBERED:
        _begun.popitem(last=False)


def _from_its_start(source: Iterable[Any]) -> Iterator[Any]:
    """Iterate what may only wrap an iterator, as a progress bar does. Refuse it if that is spent."""
    values = iter(source)
    head = list(islice(values, 1))
    is_begun, cut_off_start = _recall(source)
    start = _hash_of([head])
    if is_begun and (not head or cut_off_start not in (None, start)):
        raise _spent()
    if head:
        _remember(source, start)
        yield from chain(head, values)
        _remember(source, None)


def _read_once(iterator: Any) -> None:
    """Refuse an iterator that has been read from: it would give only the rest, and that looks like all."""
    description = getattr(iterator, "description", None)
    is_begun, earlier = _recall(iterator)
    is_new_query = description is not earlier and description is getattr(iterator, "description", None)
    _remember(iterator, description)
    if is_begun and not is_new_query:
        raise _spent()


class ValuesSource(Source):
    """A list, a cursor or any other iterable."""

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__()
        self.given, self._values = values, untraced(values)  # As given, its texts may know their columns.
        self.is_repeatable = isinstance(values, list | tuple)

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first, is_cursor = 1, hasattr(self._values, "fetchmany") and hasattr(self._values, "description")
        if is_cursor or isinstance(self._values, Iterator):
            _read_once(self._values)
        try:
            given = self._values
            for values in _fetched(given) if is_cursor else in_portions(_records_in(given), CHUNK_RECORDS):
                if not set(map(type, values)) <= {dict, str, int, Row}:
                    values = list(map(_record, values))
                yield ValuesChunk(values, first, namespaces=needs.namespaces)
                first += len(values)
        except OrchestrateError:
            raise
        except Exception as error:
            cause = f"the source raised {type(error).__name__} after {first - 1:,} or more records: {error}"
            raise InputError(cause, code="source_failed") from error

    def at_hand(self) -> Iterable[Any] | None:
        """The values, if reading them once more touches no file or server."""
        whole = getattr(self._values, "whole_document", None)
        is_cut_from_memory = isinstance(whole, Document) and whole.path is None
        return self._values if self.is_repeatable or is_cut_from_memory else None

    def fingerprint(self) -> str | None:
        return _hash_of([self._values]) if isinstance(self._values, list | tuple | range) else None


def _records_in(source: Iterable[Any]) -> Iterator[Any]:
    """The members, or their rows where they are the pieces of a table, as from `read_csv(chunksize=...)`."""
    is_evident = isinstance(source, Iterator | Set | MappingView) or hasattr(type(source), "__getitem__")
    values = iter(source) if is_evident else _from_its_start(source)
    head = list(islice(values, 1))
    members = chain(head, values)
    return chain.from_iterable(map(source_of, members)) if any(map(is_table, head)) else members


def _record(value: Any) -> Any:
    if isinstance(value, PathLike):
        raise InputError(f"{value} is a file, not a record. For the records of files, pass a list of paths.")
    return as_record(value)


def _fetched(cursor: Any) -> Iterator[list[Any]]:
    """A server-side cursor has no description until its first rows are fetched."""
    while rows := cursor.fetchmany(CHUNK_RECORDS):
        header = Header(column[0] for column in cursor.description)
        yield [row if isinstance(row, dict) else Row(header, list(map(_storable, row))) for row in rows]
    if cursor.description is None:
        raise InputError("this cursor has run no query. Pass what `execute` gives for a SELECT.")


def _storable(cell: Any) -> Any:
    return bytes(cell) if type(cell) is memoryview else cell


def _hash_of(parts: Iterable[Any]) -> str | None:
    import hashlib

    digest = hashlib.sha256()
    with suppress(EvaluationError):
        for part in parts:
            digest.update(encode(part))
        return digest.hexdigest()
    return None


class PandasSource(Source):
    """The rows of a pandas frame. An index that has a name is among the columns."""

    def __init__(self, frame: Any) -> None:
        super().__init__("the frame", "csv")
        if frame.columns.nlevels > 1:
            raise InputError("its columns have several levels. Give each a single name.", self.name)
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(named) if named else frame
        self._header = Header(str(plain(name)) for name in self._frame.columns)
        self.layout.columns = self._header.names

    def _rows(self) -> Iterator[list[list[Any]]]:
        for start in range(0, len(self._frame), 10 * CHUNK_RECORDS):
            columns = self._frame.iloc[start : start + 10 * CHUNK_RECORDS].items()
            yield list(map(list, zip(*(series_values(column) for _, column in columns), strict=True)))

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first = 1
        for rows in filter(None, self._rows()):
            chunk = RowsChunk(self._header, rows, [0] * len(rows), ",")
            chunk.first, first = first, first + len(rows)
            yield chunk

    def fingerprint(self) -> str | None:
        return _hash_of([list(self._header.names), *self._rows()])
