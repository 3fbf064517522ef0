"""Sources of records, and the chunks that they deliver them in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from orchestrate.data.convert import to_markup
from orchestrate.data.document import Document, Known, Record
from orchestrate.data.fields import Field, field_or_error
from orchestrate.errors import InputError, Place, Problem

T = TypeVar("T")
CHUNK_RECORDS = 1000


class Needs(NamedTuple):
    """What will be asked of each chunk, so that a source can prepare it. Anything else still works."""

    fields: tuple[Field, ...] = ()
    markup: bool = False
    records: bool = False
    namespaces: Mapping[str, str] = {}
    asked: list[str] | None = None  # Grows with the names that Python code reads from the records.

    def so_far(self) -> Needs:
        """With the names that have been asked for among the fields, so that later chunks have them ready."""
        learnt = map(Field.named, tuple(self.asked or ()))
        return self._replace(fields=tuple(dict.fromkeys((*self.fields, *learnt))))


@dataclass
class Layout:
    """What surrounds the records in their file."""

    format: str = "values"  # of the file: also "jsonl", "excel" and "parquet"
    items_path: str | None = None
    namespaces: dict[str, str] = field(default_factory=dict)  # that markup relies on; "" is the default
    wrappers: tuple[str, ...] = ()  # XML: the start tags around the records. JSON: the keys.
    columns: tuple[str, ...] = ()
    separator: str = ","
    sheet: str | None = None


def picked(values: Sequence[T], positions: Sequence[int]) -> list[T]:
    if len(positions) < 2:  # itemgetter is twice as fast as a loop, but gives no tuple for these.
        return [values[position] for position in positions]
    return list(itemgetter(*positions)(list(values) if type(values) is range else values))


class Chunk:
    """Consecutive records. A subclass gives `records`, and overrides whatever it can do faster."""

    def __init__(
        self, first: int, lines: Sequence[int], format: str, namespaces: Mapping[str, str] | None = None
    ) -> None:
        self.first = first
        self.lines = lines
        self.format = format
        self.namespaces = namespaces or {}
        self.invalid: dict[int, str] = {}
        self.dropped: dict[int, str] = {}
        self.columns: dict[Field, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def records(self) -> list[Any]:
        raise NotImplementedError

    def markup(self) -> list[bytes]:
        return [to_markup(record, self.format) for record in self.records()]

    def primed(self, records: list[Any], needs: Needs) -> list[Any]:
        """The records, able to answer for the fields in `needs` without being parsed."""
        if needs.asked is not None:
            names = (name for name in needs.asked if Field.named(name) in needs.fields)
            known = Known({name: self.column(Field.named(name)) for name in names}, needs.asked)
            for at, record in enumerate(records):
                if type(record) is Record:
                    record._known, record._at = known, at
        return records

    def column(self, field: Field) -> list[Any]:
        """`read_field` for each record, or the EvaluationError in its place. Shared: do not change it."""
        if field not in self.columns:
            self.columns[field] = self.read_column(field)
        return self.columns[field]

    def read_column(self, field: Field) -> list[Any]:
        return [field_or_error(record, field, self.namespaces) for record in self.records()]

    def take(self, positions: Sequence[int]) -> Chunk:
        """The records at these positions. `first` stays this chunk's."""
        return Taken(self, positions)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        return picked(self.column(field), positions)

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        """A column of texts in UTF-8 with a NUL between two, if that is cheaper than the list of them."""
        return None


class Taken(Chunk):
    """Some records of another chunk."""

    def __init__(self, whole: Chunk, positions: Sequence[int]) -> None:
        super().__init__(whole.first, picked(whole.lines, positions), whole.format, whole.namespaces)
        self._whole, self._positions = whole, positions
        self.invalid, self.dropped = self._renumbered(whole.invalid), self._renumbered(whole.dropped)

    def _renumbered(self, reasons: dict[int, str]) -> dict[int, str]:
        if not reasons:
            return {}
        return {new: reasons[old] for new, old in enumerate(self._positions) if old in reasons}

    def records(self) -> list[Any]:
        return picked(self._whole.records(), self._positions)

    def markup(self) -> list[bytes]:
        if type(self._whole).markup is Chunk.markup:  # a record that was left out may have no markup
            return super().markup()
        return picked(self._whole.markup(), self._positions)

    def read_column(self, field: Field) -> list[Any]:
        return self._whole.column_at(field, self._positions)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        return self._whole.column_at(field, picked(self._positions, positions))

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        return self._whole.joined(field, self._positions) if positions is None else None


class ValuesChunk(Chunk):
    """Records that are already values."""

    def __init__(
        self,
        values: Sequence[Any],
        first: int,
        lines: Sequence[int] | None = None,
        *,
        format: str = "values",
        namespaces: Mapping[str, str] | None = None,
    ) -> None:
        self._values = list(values)
        if format == "values":
            is_xml = values and isinstance(values[0], Document) and values[0].format == "xml"
            format = "xml" if is_xml else "json"
        super().__init__(first, [0] * len(values) if lines is None else lines, format, namespaces)

    def records(self) -> list[Any]:
        return self._values


class Source:
    """Records in order. `layout` is valid once the first chunk is out, and `notes` after the last."""

    def __init__(self, name: str = "", format: str = "values") -> None:
        self.name = name
        self.format = format
        self.layout = Layout(format)
        self.notes: list[Problem] = []

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        raise NotImplementedError

    def fingerprint(self) -> str | None:
        """A hash of records that are held in memory. None for files, iterators and remote sources."""
        return None

    def note(self, code: str, message: str) -> None:
        problem = Problem(code, f"{self.name}: {message}")
        if problem not in self.notes:
            self.notes.append(problem)

    def __iter__(self) -> Iterator[Any]:
        for chunk in self.chunks(Needs(records=True)):
            for position, record in enumerate(chunk.records()):
                if position in chunk.invalid:
                    raise InputError(chunk.invalid[position], Place(self.name, chunk.lines[position]))
                if position not in chunk.dropped:
                    yield record


class DocumentSource(Source):
    """The records of a document."""

    def __init__(self, document: Document, format: str, path: str | None = None) -> None:
        super().__init__(document.label, format)
        self.document = document
        self.path = path
        self.layout = Layout(document.format, path)

    def fingerprint(self) -> str | None:
        return None if self.document.path else f"{self.document.digest()} {self.path or ''}".strip()

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first = 1
        for chunk in self.read(needs):
            if len(chunk):
                chunk.first = first
                first += len(chunk)
                yield chunk
        if first == 1 and self.document.path and not self.document.path.stat().st_size:
            self.note("empty_file", "the file is empty.")

    def note_no_records(self, path: str) -> None:
        if self.document.path:
            self.note("no_records", f"`{path}` matches nothing, and nothing else looks like records.")

    def read(self, needs: Needs) -> Iterator[Chunk]:
        """Chunks, which may be empty and need no number."""
        raise NotImplementedError
