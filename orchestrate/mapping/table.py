"""Reading the tables that an analyst edits, so that every mistake can name its cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.data import Chunk, Needs, open_files, to_text
from orchestrate.data.row import loosely
from orchestrate.data.tables.sheet import column_letters
from orchestrate.errors import FlowError, InputError, did_you_mean

HEADINGS = ("Path", "For each", "Column", "Constant", "Expression", "ID type", "Value map", "Notes")
PATH, FOR_EACH, COLUMN, CONSTANT, EXPRESSION, ID_TYPE, VALUE_MAP, NOTES = HEADINGS
OPEN = "?"  # In any cell: still to be decided.
NOT_SENT = "-"  # As a path.
RECORD = "item"  # Under "For each": the element that one record becomes.

# Every row counts, also one that a filter hides or that looks like a title or a total.
_AS_IT_STANDS: dict[str, Any] = {"skip": 0, "trailer": 0, "header_rows": 1, "total_rows": "keep"}


class TableRow(NamedTuple):
    table: str
    line: int
    cells: dict[str, str]  # By heading, without the blanks around them.
    letters: dict[str, str]

    def cell(self, heading: str) -> str:
        """Name one of its cells, or the row if the table has no such column."""
        letter = self.letters.get(heading)
        return f"{self.table}, cell {letter}{self.line}" if letter else f"{self.table}, row {self.line}"


def rows_of(path: Path, sheet: str | None, headings: Sequence[str], needed: int) -> Iterator[TableRow]:
    """Give the rows of a CSV file or a sheet, which must have the first `needed` of these headings."""
    is_workbook = open_files(path, None).format == "excel"
    if sheet and not is_workbook:
        raise FlowError(f'this is no workbook, so it has no sheet "{sheet}". Remove that option.', path)
    options = {"sheet": sheet, "hidden_rows": "keep"} if is_workbook else {"defused": True}
    source = open_files(path, None, **_AS_IT_STANDS, **options).records()
    for chunk in _with_nothing_struck(source.chunks(Needs(records=True)), path):
        table = f'{path}, sheet "{source.layout.sheet}"' if is_workbook else str(path)
        positions = _positions(source.layout.columns, headings, needed, table)
        letters = {heading: column_letters(at) for heading, at in positions.items()}
        for position, (record, line) in enumerate(zip(chunk.records(), chunk.lines, strict=True)):
            if position in chunk.invalid:
                raise FlowError(chunk.invalid[position], f"{table}, row {line}")
            found = {heading: record.cells[at] for heading, at in positions.items()}
            cells = {heading: to_text(found.get(heading) or "").strip() for heading in headings}
            yield TableRow(table, line, cells, letters)


def _positions(names: Sequence[str], headings: Sequence[str], needed: int, table: str) -> dict[str, int]:
    """Find each heading. Other columns are the analyst's own, unless they look like a misspelt heading."""
    known, positions = {loosely(heading): heading for heading in headings}, dict[str, int]()
    for at, name in enumerate(names):
        if (heading := known.get(loosely(name))) and positions.setdefault(heading, at) != at:
            raise FlowError(f'two columns are called "{heading}". Rename one.', table)
    lacking = [heading for heading in headings if heading not in positions]
    for at, name in enumerate(names):
        is_other = at not in positions.values() and not name.startswith("column_")
        if is_other and (hint := did_you_mean(name, lacking)):
            place = f"{table}, cell {column_letters(at)}1"
            raise FlowError(f'the column "{name}" would be ignored.{hint} If not, rename it.', place)
    for heading in headings[:needed]:
        if heading in lacking:
            raise FlowError(
                f'it has no column "{heading}". Its first row takes: {", ".join(headings)}.', table
            )
    return positions


def _with_nothing_struck(chunks: Iterator[Chunk], path: Path) -> Iterator[Chunk]:
    """The reader would advise an option, which these tables do not take."""
    try:
        yield from chunks
    except InputError as error:
        if error.problems[0].code != "struck_rows":
            raise
        raise FlowError(
            "it has text that is struck through. Delete it, or take the line off.", path
        ) from None
