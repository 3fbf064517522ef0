"""What readers are built from: chunks that read their records one by one, and the source of a document."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from orchestrate.data.ahead import on_threads
from orchestrate.data.convert import to_markup
from orchestrate.data.document import Document, Known, Record
from orchestrate.data.fields import field_or_error
from orchestrate.data.options import FOR_SHEETS
from orchestrate.data.row import Untyped
from orchestrate.data.source import (
    CHUNK_RECORDS,
    Chunk,
    Field,
    Glance,
    Layout,
    Needs,
    Parsed,
    Points,
    RangeParser,
    ReadRange,
    Source,
    picked,
)
from orchestrate.data.streams import is_gzip, unchanged
from orchestrate.errors import FlowError, InputError
from orchestrate.portions import in_portions

T = TypeVar("T")
_FOR_TABLES = ("trailer", "header_rows", "total_rows", "nest_by", *FOR_SHEETS)


class RecordsChunk(Chunk):
    """A subclass gives `records`, and overrides whatever it can do faster than record by record."""

    def markup(self) -> list[bytes]:
        return [to_markup(record, self.format) for record in self.records()]

    def markup_at(self, positions: Sequence[int]) -> list[bytes]:
        if type(self).markup is not RecordsChunk.markup:
            return super().markup_at(positions)
        # A record that was left out may have no markup.
        return [to_markup(record, self.format) for record in picked(self.records(), positions)]

    def read_column(self, field: Field) -> list[Any]:
        return [field_or_error(record, field, self.namespaces) for record in self.records()]

    def prefetched(self, records: list[Any], needs: Needs) -> list[Any]:
        """The records, able to answer for the fields in `needs` without being parsed."""
        return records if needs.asked is None else knowing(records, self.known_to_python(needs))

    def known_to_python(self, needs: Needs) -> Known:
        names = (name for name in needs.asked or () if Field.asked(name) in needs.fields)
        known = Known({name: self.column(Field.asked(name)) for name in names}, needs.asked)
        return self._with_parts(known, [field for field in needs.fields if field.kind == "part"])

    def _with_parts(self, known: Known, fields: list[Field]) -> Known:
        parts = {field.parts[-1]: self.column(field) for field in fields if field.parts[:-1] == known.path}
        inner = {name: self._with_parts(known.inside(name), fields) for name in parts}
        return known._replace(parts=parts, inner=inner)


def knowing(records: list[Any], known: Known) -> list[Any]:
    for at, record in enumerate(records):
        if type(record) is Record:
            record._known, record._at = known, at
    return records


class ValuesChunk(RecordsChunk):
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


def _parsed_range(parse: RangeParser[T], points: Points, piece: T) -> Parsed | None:
    if (found := parse(piece)) is None:
        return None
    found[0].points = points
    return [found[0]], found[1]


class DocumentSource(Source):
    """The records of a document. A subclass gives `numbered_records`, or `read` for whole chunks."""

    takes_a_trailer = False
    is_repeatable = True

    def __init__(self, document: Document, format: str = "values", path: str | None = None) -> None:
        for name in () if self.takes_a_trailer else _FOR_TABLES:
            if getattr(document.options, name):
                cause = f"the option {name} is for CSV and Excel. State the format, or remove it."
                raise FlowError(cause, document.label)
        if document.options.layout and document.format != "fixed":
            raise FlowError(
                f"a layout is for fixed width, not {document.format}. Remove one.", document.label
            )
        super().__init__(document.label, format)
        self.document = document
        self.untyped = Untyped()
        self.path = path
        self.layout = Layout(document.format, path, has_stated_encoding=bool(document.options.encoding))

    def documents(self) -> list[Any]:
        return [self]

    def fingerprint(self) -> str | None:
        return None if self.document.path else f"{self.document.digest()} {self.path or ''}".strip()

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        first = 1
        for chunk in unchanged(self.read(needs), self.document.path):
            if len(chunk):
                chunk.first, chunk.points = first, self._points()
                first += len(chunk)
                yield chunk
        if first == 1 and self.document.path and not self.document.path.stat().st_size:
            self.note("empty_file", "the file is empty.")

    def _points(self) -> Points:
        usual = self.layout.usual_points
        columns = () if self.layout.sheets else self.layout.columns
        return Points(usual, self.untyped, columns) if usual == "typed" else Points(usual)

    def range_reading(
        self, parse: RangeParser[T], needs: Needs, *, glance: Glance = None, threads: bool = False
    ) -> Callable[[Iterable[T]], Iterator[tuple[T, ReadRange | None]]]:
        """A way to parse ranges in order: with workers if it can be, else on threads if those would help."""
        if needs.workers and needs.workers.take_on([self.rough_size()]):
            read = partial(needs.workers.read, partial(_parsed_range, parse, self._points()), glance)
            return lambda pieces: (
                (p, (found[0][0], found[1]) if found else None) for p, found in read(pieces)
            )
        return partial(on_threads, parse) if threads else lambda pieces: ((p, parse(p)) for p in pieces)

    def rough_size(self) -> int:
        path = self.document.path
        try:
            return path.stat().st_size * (8 if is_gzip(path) else 1) if path else self.document.size
        except (OSError, InputError):  # It was moved away once it was open.
            return 0

    def note_no_records(self, path: str) -> None:
        if self.document.path:
            self.note("no_records", f"`{path}` matches nothing, and nothing else looks like records.")

    def read(self, needs: Needs) -> Iterator[Chunk]:
        """Chunks, which may be empty and need no number."""
        for part in in_portions(self.numbered_records(), CHUNK_RECORDS):
            lines, values = map(list, zip(*part, strict=True))
            yield ValuesChunk(values, 0, lines, format=self.format, namespaces=needs.namespaces)

    def numbered_records(self) -> Iterable[tuple[int, Any]]:
        """Each record, after the number of its line."""
        raise NotImplementedError
