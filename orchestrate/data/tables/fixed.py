"""Reading a fixed-width file by its layout, and writing its rejects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice
from typing import Any, NamedTuple

import msgspec

from orchestrate.data import streams
from orchestrate.data.document import Document, ItemsPath
from orchestrate.data.records import DocumentSource
from orchestrate.data.row import Header, Row
from orchestrate.data.source import CHUNK_RECORDS, REASON_MARK, Chunk, Layout, Needs
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.tables.fixed_layout import ControlTotals, FixedField, FixedLayout, load_layout
from orchestrate.errors import EvaluationError, FlowError, InputError, Place, reading_option
from orchestrate.portions import in_portions

_HEADER = "# orchestrate_header: "  # In a reject file, before the header of the records that follow.


class _ParsedLine(NamedTuple):
    number: int
    values: list[Any]
    fault: str


class FixedSource(DocumentSource):
    """Each detail line is a record, with the header's named fields after its own."""

    def __init__(self, document: Document, items: ItemsPath) -> None:
        options = document.options
        if not options.layout:
            fix = f"Give {reading_option('layout', 'FILE.yaml')}."
            raise FlowError(f"a fixed-width file needs its layout. {fix}", document.label)
        for name in ("separator", "quote", "header", "columns", "sheet", "trailer"):
            if getattr(options, name) != options._field_defaults[name]:
                raise FlowError(f"its layout says how it is read. Remove the option {name}.", document.label)
        self._fixed = fixed = load_layout(options.layout)
        fixed.encoding = options.encoding or fixed.encoding
        super().__init__(document, "csv")
        self._has_own_value = {k: [f.has_own_value for f in getattr(fixed, k)] for k in ("header", "detail")}
        self._header = Header(field.name for field in fixed.named("detail", "header"))
        self.layout.columns, self.layout.definition = self._header.names, msgspec.json.encode(fixed).decode()

    def read(self, needs: Needs) -> Iterator[Chunk]:
        for part in in_portions(self._details(), CHUNK_RECORDS):
            chunk = RowsChunk(
                self._header, [each.values for each in part], [each.number for each in part], ","
            )
            chunk.invalid = {at: each.fault for at, each in enumerate(part) if each.fault}
            yield chunk

    def _lines(self) -> Iterator[tuple[int, str]]:
        skip, is_reject_file = self.document.options.skip or 0, False
        document = self.document.with_options(encoding=self._fixed.encoding)
        for first, lines in streams.numbered_lines(document.utf8_blocks(), self.name):
            is_reject_file |= first == 1 and lines[0].startswith(REASON_MARK.encode())
            for number, line in enumerate(lines, first):
                if line.strip(b" \t\x1a") and (number > skip or is_reject_file):
                    yield number, line.decode()

    def _details(self) -> Iterator[_ParsedLine]:
        fixed, lines = self._fixed, self._lines()
        first = list(islice(lines, 1))
        if first and first[0][1].startswith(REASON_MARK):
            yield from self._rejects(lines)
            return
        header = self._margin("header", first)
        shared, totals, are_all_read = self._named("header", header), fixed.new_totals(), True
        held = [] if fixed.header else first
        # Each waits, as the last is the trailer.
        for line in chain(lines, [] if fixed.trailer else [(0, "")]):
            if held:
                yield (detail := self._detail(*held[0], shared))
                totals.add(dict(zip(self._header.names, detail.values, strict=False)))
                are_all_read &= not detail.fault
            held = [line]
        trailer = self._margin("trailer", held)
        self._check_totals("header", header, totals, are_all_read)
        self._check_totals("trailer", trailer, totals, are_all_read)
        named = {field.name: value for field, value in zip(fixed.trailer, trailer.values, strict=True)}
        named.pop("", None)
        self.trailer = [Row(named, list(named.values()))] if fixed.trailer else []

    def _rejects(self, lines: Iterator[tuple[int, str]]) -> Iterator[_ParsedLine]:
        """A reject file has no control totals, since a corrected amount would break them."""
        shared: list[Any] = [None] * len(self._fixed.named("header"))
        for number, line in lines:
            if line.startswith(_HEADER):
                shared = self._named("header", self._margin("header", [(number, line[len(_HEADER) :])]))
            elif not line.startswith(REASON_MARK):
                yield self._detail(number, line, shared)

    def _detail(self, number: int, line: str, shared: list[Any]) -> _ParsedLine:
        """An invalid record keeps its whole line in a surplus cell, for the reject file."""
        detail = self._parsed("detail", number, line)
        cells = self._named("detail", detail) + shared
        return _ParsedLine(number, [*cells, line] if detail.fault else cells, detail.fault)

    def _named(self, kind: str, line: _ParsedLine) -> list[Any]:
        return list(compress(line.values, self._has_own_value[kind]))

    def _margin(self, kind: str, found: list[tuple[int, str]]) -> _ParsedLine:
        """Parse the header or the trailer. Unlike a detail, it cannot be set aside."""
        if not getattr(self._fixed, kind):
            return _ParsedLine(0, [], "")
        fix = "Is the file cut short, or of another layout?"
        if not found:
            raise InputError(f"it ends before its {kind}. {fix}", self.name, code="bad_fixed_width")
        if (line := self._parsed(kind, *found[0])).fault:
            cause = f"this is not the {kind} that its layout declares: {line.fault} {fix}"
            raise InputError(cause, Place(self.name, line.number), code="bad_fixed_width")
        return line

    def _parsed(self, kind: str, number: int, line: str) -> _ParsedLine:
        fixed = self._fixed
        fields: list[FixedField] = getattr(fixed, kind)
        try:
            texts = fixed.cut(kind, line)
        except EvaluationError as error:
            return _ParsedLine(number, [None] * len(fields), str(error))
        values, fault = [], ""
        for field, text in zip(fields, texts, strict=True):
            try:
                if field.value is not None and text != fixed.padded(field, field.value):
                    raise EvaluationError(f'it is not "{field.value}".')
                values.append(field.parsed(text))
            except EvaluationError as error:
                values.append(None)
                fault = fault or f"{fixed.called(kind, field)}: {error}"
        return _ParsedLine(number, values, fault)

    def _check_totals(self, kind: str, line: _ParsedLine, totals: ControlTotals, are_all_read: bool) -> None:
        for field, stated in zip(getattr(self._fixed, kind), line.values, strict=True):
            if field.is_total and stated != (found := totals.of(field)):
                called = self._fixed.called(kind, field)
                cause = f"{called} is {stated or 0:f}, but the file's lines come to {found:f}."
                if field.count or are_all_read:
                    fix = "Lines were lost, added or changed. Get the file again."
                    raise InputError(f"{cause} {fix}", Place(self.name, line.number), code="wrong_total")
                self.note("total_unproven", f"{cause} Its invalid lines may account for that.")


def rejects_file(layout: Layout, rejects: Iterable[tuple[Row, str]]) -> Document:
    """Each reject's line under its reason, and under its header where that holds some of its fields."""
    fixed = msgspec.json.decode(layout.definition, type=FixedLayout)
    fixed.encoding = fixed.encoding if fixed.widths == "bytes" else "utf-8"
    lines, last_header = [], ""
    for row, reason in rejects:
        lines.append(REASON_MARK + reason)
        header = fixed.line("header", row, fixed.new_totals()) if fixed.named("header") else ""
        if header != last_header:
            lines.append(_HEADER + (last_header := header))
        lines.append(row.cells[-1] if len(row.cells) > len(layout.columns) else fixed.line("detail", row))
    return Document("\ufeff" + "".join(f"{line}\n" for line in lines), "fixed")
