"""Anything that holds records as a Source: lists, iterators, database cursors, frames and files."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from os import PathLike
from typing import Any
from weakref import ref

from orchestrate.data.document import Document, is_open_file
from orchestrate.data.files import open_files, unzipped
from orchestrate.data.packing import encode
from orchestrate.data.reading import Chained
from orchestrate.data.records import ValuesChunk
from orchestrate.data.row import Header, Row
from orchestrate.data.source import CHUNK_RECORDS, Chunk, Needs, Source
from orchestrate.data.streams import kept_copy
from orchestrate.data.tables.source import RowsChunk
from orchestrate.data.values import RecordFields, as_record, original, plain, series_values
from orchestrate.errors import EvaluationError, InputError, OrchestrateError

_MOST_REMEMBERED = 1000
# The iterators and cursors that have been read from, by id, each with its query's description if it has one.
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
    are_paths = isinstance(value, list | tuple) and value and all(isinstance(v, PathLike) for v in value)
    if are_paths or isinstance(value, bytes | bytearray | PathLike) or is_open_file(value):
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


def _read_once(iterator: Any) -> None:
    """Refuse an iterator that has been read from: it would give only the rest, and that looks like all."""
    description = getattr(iterator, "description", None)
    held, earlier = _begun.pop(id(iterator), (None, None))
    is_begun = (held() if isinstance(held, ref) else held) is iterator
    is_new_query = description is not earlier and description is getattr(iterator, "description", None)
    try:
        held = ref(iterator)
    except TypeError:  # Holding it keeps its id from being used again.
        held = iterator
    _begun[id(iterator)] = held, description
    if len(_begun) > _MOST_REMEMBERED:
        _begun.popitem(last=False)
    if is_begun and not is_new_query:
        raise InputError(
            "an iterator or a cursor can be read only once, and a plan or a run has read this one. "
            "Pass a list, or a function that makes a new one, such as `items=lambda: db.execute(query)`.",
            code="source_spent",
        )


class ValuesSource(Source):
    """A list, a cursor or any other iterable."""

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__()
        self._values = values
        self.is_repeatable = isinstance(values, list | tuple)

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first, is_cursor = 1, hasattr(self._values, "fetchmany") and hasattr(self._values, "description")
        if is_cursor or isinstance(self._values, Iterator):
            _read_once(self._values)
        try:
            for values in _fetched(self._values) if is_cursor else _sliced(iter(self._values)):
                if not set(map(type, values)) <= {dict, str, int, Row}:
                    values = list(map(_record, values))
                yield ValuesChunk(values, first, namespaces=needs.namespaces)
                first += len(values)
        except OrchestrateError:
            raise
        except Exception as error:
            cause = f"the source raised {type(error).__name__} after {first - 1:,} or more records: {error}"
            raise InputError(cause, code="source_failed") from error

    def fingerprint(self) -> str | None:
        return _hash_of([self._values]) if isinstance(self._values, list | tuple | range) else None


def _record(value: Any) -> Any:
    if isinstance(value, PathLike):
        raise InputError(f"{value} is a file, not a record. For the records of files, pass a list of paths.")
    return as_record(value)


def _sliced(values: Iterator[Any]) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(values, CHUNK_RECORDS)), [])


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
