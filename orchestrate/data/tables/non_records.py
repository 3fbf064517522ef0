"""Keeping a table's totals, and the notes below it, from passing as records."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from orchestrate.data.records import DocumentSource
from orchestrate.data.source import Chunk, Needs
from orchestrate.data.tables.margins import (
    Cells,
    FoundRow,
    column_of,
    filled,
    holds_codes,
    is_a_code,
    named_lines,
)
from orchestrate.data.tables.marked_rows import MarkedRows
from orchestrate.data.tables.total_cells import outweighs
from orchestrate.data.tables.totals import (
    HALF_OF_THE_ROWS,
    NEIGHBOURS,
    Totals,
    is_a_label_and_amounts,
)
from orchestrate.errors import InputError, Place, reading_option

FIRST_ROWS = 200
OR_KEEP = "If they are records, set total_rows to keep."  # In a reject file, it marks such a row.


class NotARecord(str):
    """The fault of a row that is a total or a note."""


def last_rows(chunks: Sequence[Chunk], count: int) -> list[FoundRow]:
    rows: list[FoundRow] = []
    for chunk in reversed(chunks):
        if len(rows) < count:
            rows[:0] = _rows_at(chunk, range(len(chunk))[len(rows) - count :])
    return rows


def _rows_at(chunk: Chunk, positions: range) -> list[FoundRow]:
    rows = chunk.records_at(positions)
    return [FoundRow(chunk.lines[at], row.cells) for at, row in zip(positions, rows, strict=True)]


class NonRecords:
    """Looks at each chunk, and then drops its totals or marks them as invalid.

    Adding up every row is slow. So the table is read again for that only if its first rows hold a total, or
    if one of its last rows, or one with a label or a blank, has the shape.
    """

    def __init__(
        self,
        source: DocumentSource,
        first: Sequence[Chunk],
        read_again: Callable[[Needs], Iterator[Chunk]],
        summing_lines: Collection[int],
        is_on: bool,
        is_one_of_many: bool,
    ) -> None:
        self._source, self._options, self._is_on = source, source.document.options, is_on
        self._read_again, self._summing_lines = read_again, summing_lines
        self._is_one_of_many = is_one_of_many
        rows: list[FoundRow] = []
        for chunk in first if is_on else ():
            rows += _rows_at(chunk, range(len(chunk))[: FIRST_ROWS - len(rows)])
        self._sample = [row.cells for row in rows[:NEIGHBOURS]]
        self._usual = Totals(self._sample, summing_lines)
        self._totals: dict[int, str] | None = None
        self._trailer: dict[int, str] = {}
        self._named = ""
        self._two_sums = ""
        self._passed = 0  # the last line that was handed on
        for row in rows:
            self._usual.add(row.number, row.cells)
        if len(rows) < FIRST_ROWS:
            self._settle(self._usual)
        elif self._usual.found() or self._usual.group_heads.is_possible or self._options.total_rows:
            self._find_all()

    def _find_all(self) -> None:
        totals = Totals(self._sample, self._summing_lines)
        for chunk in self._read_again(Needs(records=True)):
            for line, row in zip(chunk.lines, chunk.records(), strict=True):
                totals.add(line, row.cells)
        self._settle(totals)

    def _settle(self, totals: Totals) -> None:
        self._totals = totals.found()
        if sums := totals.two_sums(self._totals):
            name = "".join(self._source.layout.columns[sums.column : sums.column + 1])
            them = "them" if sums.lines[1:] else "it"
            self._two_sums = (
                f"A record can add up by chance, so check {named_lines(sums.lines)}: "
                f'"{name}" comes to {sums.without} without {them}, and to {sums.including} with {them}. '
            )
            if len(sums.lines) < len(self._totals):
                self._two_sums += "To keep a record among totals, fill in its blank cell. "
        for line in (line for line, sign in self._totals.items() if sign == HALF_OF_THE_ROWS):
            raise InputError(
                "the rows above this total come to twice as much, so they hold subtotals that look like "
                "records, as a pivot table does. Export the data without them. If all are records, set "
                "total_rows to keep.",
                Place(self._source.name, line),
                code="totals",
            )
        if (line := min(self._totals, default=0)) and line <= self._passed:
            raise InputError(self._reason(line), Place(self._source.name, line), code="totals")

    def look_at(self, chunk: Chunk, marked_rows: MarkedRows) -> None:
        if not self._is_on or self._totals is not None:
            return
        marked = marked_rows(chunk) if chunk.glimpsed is None else chunk.glimpsed
        if self._summing_lines or any(
            self._usual.may_be_one(cells, [*self._sample, above]) for cells, above in marked
        ):
            self._find_all()

    def look_at_the_end(self, last: list[Chunk]) -> None:
        if not self._is_on or not (rows := last_rows(last, 2 * NEIGHBOURS)):
            return
        cells = [row.cells for row in rows]
        end = _trailer_start(rows, (), False)
        ends = {*range(len(rows))[-3:], *range(end)[-3:]}
        if self._totals is None and (
            any(self._usual.may_be_one(cells[at], cells[:at][-NEIGHBOURS:]) for at in ends)
            or (is_a_label_and_amounts(cells[-1]) and outweighs(cells[-1], cells[:-1]))
        ):
            self._find_all()
        totals = self._totals or {}
        start = _trailer_start(rows, totals, not self._options.total_rows)
        has_subtotals = start < len(rows) and min(totals, default=rows[start].number) < rows[start].number
        # Subtotals need the other option anyway, and `trailer` would cut a record from a table with no total.
        if has_subtotals or (self._is_one_of_many and self._options.trailer != 0):
            start = _trailer_start(rows, totals, False)
        lines = [row.number for row in rows[start:]]
        if self._options.trailer == 0:
            self._totals = {line: sign for line, sign in totals.items() if line not in lines}
        elif lines:
            cause = f"{named_lines(lines)} hold totals or notes"
            if len(lines) == 1:
                cause = f"the last row {totals.get(lines[0], 'is a note')}"
            option = reading_option("trailer", len(lines) + (self._options.trailer or 0))
            fix = f"{self._two_sums}To keep such rows out, give {option}. {OR_KEEP}"
            self._trailer = dict.fromkeys(lines, NotARecord(f"{cause}, like a trailer. {fix}"))
        if self._options.total_rows and (dropped := [line for line in totals if line <= rows[-1].number]):
            self._source.note("totals_dropped", f"totals are left out: {named_lines(dropped)}.")

    def applied(self, chunk: Chunk) -> Chunk:
        """The chunk without its totals, or with them as invalid records."""
        self._passed = chunk.lines[-1]
        if self._totals or self._trailer:
            found = self._totals or {}
            if self._options.total_rows:
                chunk = chunk.take([at for at, line in enumerate(chunk.lines) if line not in found])
            for at, line in enumerate(chunk.lines):
                if line in found:
                    chunk.invalid[at] = self._trailer.get(line) or self._reason(line)
                elif line in self._trailer and not self._has_a_bad_cell(chunk, at):
                    chunk.invalid[at] = self._trailer[line]
        return chunk

    def _has_a_bad_cell(self, chunk: Chunk, at: int) -> bool:
        """Whether a row is invalid for more than being short, which a note often is."""
        return at in chunk.invalid and len(chunk.records_at([at])[0].cells) == len(
            self._source.layout.columns
        )

    def _reason(self, line: int) -> str:
        assert self._totals
        if not self._named:
            self._named = named_lines(list(self._totals))
        fix = f"{self._two_sums}To keep them out, give {reading_option('total_rows', 'drop')}. {OR_KEEP}"
        cause = f"the row {self._totals[line]}. The table has totals or notes on {self._named}."
        return NotARecord(f"{cause} {fix}")


def _trailer_start(last: Sequence[FoundRow], totals: Collection[int], from_a_total: bool) -> int:
    """Where the notes at the end of these rows start, or the totals too. Their number if there are none."""
    start = len(last)
    while start and (last[start - 1].number in totals or filled(last[start - 1].cells) <= 2):
        start -= 1
    records = [row.cells for row in last[: start or 1]]
    found = len(last)
    for at in reversed(range(start, len(last))):
        if last[at].number in totals:
            found = at if from_a_total else found
            continue
        if at and totals and re.fullmatch("min|max", last[at].cells[0].strip(" .:"), re.I):
            continue
        if not at or not _is_thin(last[at].cells, records if start else [row.cells for row in last[:at]]):
            break
        above = last[at - 1]
        is_set_apart = last[at].number > above.number + 1 + "".join(above.cells).count("\n")
        is_above_a_note = found == at + 1 < len(last) and last[found].number not in totals
        is_lone = filled(last[at].cells) == 1
        if (is_lone and (is_set_apart or is_above_a_note)) or _is_a_note(last[at].cells, records):
            found = at
            if is_set_apart and above.number not in totals and not _is_a_note(above.cells, records):
                break
    return found


def _is_thin(cells: Cells, records: Sequence[Cells]) -> bool:
    """Whether a row lacks a cell that nearly all records have, and starts with no id like theirs."""
    at, first = next(((at, cell) for at, cell in enumerate(cells) if cell.strip()), (0, ""))
    if is_a_code(first) and holds_codes(records, at):
        return False
    width = max(map(len, records))
    blank = (at for at in range(width) if not "".join(cells[at : at + 1]).strip())
    is_usual = 10 if len(records) < 4 else 8
    return any(10 * filled(column_of(records, at)) >= is_usual * len(records) for at in blank) or (
        width == 2 and holds_codes(records, at)
    )


def _is_a_note(cells: Cells, records: Sequence[Cells]) -> bool:
    """Whether a row starts with words that its column never holds."""
    at, first = next(((at, cell.strip()) for at, cell in enumerate(cells) if cell.strip()), (0, ""))
    words = len(first.split())
    most = max((len(cell.split()) for cell in column_of(records, at)), default=0)
    is_prose = (words > most + 2 and at == 0) or bool(re.search(r"^[*©#]|^--|^==|:( |$)|\(c\)", first, re.I))
    is_usual = any(re.search(r"^[*©#]|:( |$)", cell) for cell in column_of(records, at))
    if filled(cells) > 1:
        return (first.endswith(":") and not is_usual) or (at == 0 and words > 1 and holds_codes(records, 0))
    return (is_prose and not is_usual) or (not is_a_code(first) and holds_codes(records, at))
