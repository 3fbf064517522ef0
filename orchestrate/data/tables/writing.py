"""Writing rows as CSV or Excel, so that no text becomes a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import chain
from pathlib import Path
from typing import IO, Any

from orchestrate import lazy
from orchestrate.data.convert import cell_texts, csv_cells, csv_line, to_text
from orchestrate.data.csv_escapes import with_doubled_quotes
from orchestrate.data.document import Document
from orchestrate.data.row import GROUPED_OR_DECIMAL, STRICT_NUMBER
from orchestrate.data.source import CHUNK_RECORDS, Needs
from orchestrate.data.streams import open_private
from orchestrate.errors import InputError, Problem, counted
from orchestrate.portions import in_portions

_EXCEL_ROWS, _EXCEL_CELL = 1_048_576, 32_767
# With no letter, bracketed name or further operator, a cell can call nothing: a number, or a phone number.
_HARMLESS = lazy.pattern(
    r" *[+-][0-9 .,'/()$€£¥\u00a0\u202f-]*([0-9][eE][+-]?[0-9]+|[0-9] ?%|[0-9] (x|ext\.?) ?[0-9]+)?"
)
_MAY_RUN = lazy.pattern(r"[\t\r]|\s*[=+\-@]")
_SOME_MAY_RUN = lazy.pattern(r"\0(?=[\s=+\-@])(?!-[0-9.]*+\0)")  # In cells that each follow a NUL.


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not run."""
    if not isinstance(cell, str | Document):
        return cell
    text = to_text(cell)
    return f"'{text}" if _MAY_RUN.match(text) and not _HARMLESS.fullmatch(text) else text


class CsvWriter:
    """Builds a CSV document row by row, and counts the cells that it had to make inert."""

    def __init__(
        self, separator: str = ",", quote: str = '"', escape: str | None = None, *, exact: bool = False
    ) -> None:
        self._separator, self._quote, self._escape, self._exact = separator, quote, escape, exact
        self.lines: list[str] = []
        self._defused = 0
        self._first_defused = ""

    def add(self, cells: Sequence[Any]) -> None:
        safe = cells if self._exact else list(map(inert, cells))
        if safe != cells:
            self._note(
                [(0, at) for at, cell in enumerate(cells) if isinstance(cell, str) and cell != safe[at]]
            )
        self.lines.append(csv_line(safe, self._separator, self._quote, self._escape))

    def add_rows(self, rows: Sequence[Sequence[Any]]) -> None:
        if len(set(map(len, rows))) == 1 and rows[0]:
            self.add_columns(list(map(cell_texts, zip(*rows, strict=True))))
        else:
            for row in rows:
                self.add(row)

    def add_columns(self, columns: Sequence[list[str]]) -> None:
        """Add many rows of texts at once."""
        written, changed = [], []
        for across, cells in enumerate(columns):
            safe = cells
            if not self._exact and _SOME_MAY_RUN.search("\0".join(["", *cells, ""])):
                safe = list(map(inert, cells))
                changed += [(down, across) for down, cell in enumerate(cells) if cell != safe[down]]
            written.append(csv_cells(safe, self._separator, self._quote, self._escape))
        self._note(changed)
        if len(written) == 1:
            self.lines += [cell or 2 * self._quote for cell in written[0]]
        else:
            self.lines += map(self._separator.join, zip(*written, strict=True))

    def _note(self, defused: list[tuple[int, int]]) -> None:
        """Each is a position among the rows being added, and one in its row."""
        if defused and not self._defused:
            down, across = min(defused)
            self._first_defused = f"row {len(self.lines) + down + 1:,}, column {across + 1}"
        self._defused += len(defused)

    def document(self) -> Document:
        options = {"separator": self._separator, "quote": self._quote, "defused": bool(self._defused) or None}
        return Document("\n".join([*self.lines, ""]), "csv", "", (), escape=self._escape, **options)

    def warnings(self, name: str) -> list[Problem]:
        message = (
            f'"{name}" has {counted(self._defused, "cell")} that a spreadsheet could run, first in '
            f"{self._first_defused}. In CSV each starts with an apostrophe. Set `exact: true` to leave them."
        )
        return [Problem("cells_defused", message)] if self._defused else []


def workbook(table: Document | Sequence[Sequence[Any]]) -> Document:
    """An Excel workbook of these rows, or of a CSV document's. The first row is the header."""
    file = io.BytesIO()
    write_sheet(file, _typed_rows(table) if isinstance(table, Document) else table, None)
    return Document(file.getvalue(), "excel")


def _typed_rows(table: Document) -> list[list[Any]]:
    """CSV has no types. A column of plain numbers becomes numbers, and any other stays text."""
    options, separator = table.options, table.options.separator
    if not separator and table.text.strip():
        source = table.with_options(header=False, trailer=0, ragged=True).records()
        next(source.chunks(Needs()), None)
        separator = source.layout.separator
    quoting: Any = csv.QUOTE_NONE if options.quote == "" else csv.QUOTE_MINIMAL
    text = table.text
    if options.escape:
        text = with_doubled_quotes(text, separator or ",", options.quote or '"', options.escape)
    lines = io.StringIO(text, newline="")
    try:
        rows: list[list[Any]] = list(
            csv.reader(
                lines,
                delimiter=separator or ",",
                quotechar=options.quote or '"',
                quoting=quoting,
                strict=True,
            )
        )
    except csv.Error as error:
        raise InputError(f"this cannot become a workbook: {error}.", table.label) from None
    if table.options.defused:
        rows = [[cell[1:] if inert(cell[1:]) == cell else cell for cell in row] for row in rows]
    body = rows[1:] if table.options.header else rows
    for at in range(max(map(len, body), default=0)):
        filled = [row for row in body if at < len(row) and row[at]]
        if all(
            len(row[at]) <= 15 and STRICT_NUMBER.fullmatch(row[at]) for row in filled
        ) and not _may_be_thousands([row[at] for row in filled], separator or ","):
            for row in filled:
                row[at] = Decimal(row[at])
    return rows


def _may_be_thousands(cells: list[str], separator: str) -> bool:
    """Whether each point could be that of 1.200 for 1200, as in a table that commas do not separate."""
    pointed = [cell for cell in cells if "." in cell]
    return separator != "," and bool(pointed) and all(map(GROUPED_OR_DECIMAL.fullmatch, pointed))


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Path:
    """Write CSV or, by its extension, an Excel workbook. Text never becomes a formula."""
    path = Path(path)
    with open_private(path) as file:
        if path.suffix.lower() == ".xlsx":
            write_sheet(file, chain([header], rows), None)
        else:
            file.write("\ufeff".encode())  # Without the mark, Excel does not read CSV as UTF-8.
            for some in in_portions(chain([header], rows), CHUNK_RECORDS):
                table = CsvWriter()
                table.add_rows(some)
                file.write("\r\n".join([*table.lines, ""]).encode())
    return path


def write_sheet(file: IO[bytes], rows: Iterable[Sequence[Any]], name: str | None) -> None:
    write_sheets(file, {name: rows})


def write_sheets(
    file: IO[bytes], sheets: Mapping[str | None, Iterable[Sequence[Any]]], widths: Sequence[int] = ()
) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})  # So that a resumed run makes the same bytes.
        shown_as = cache(lambda pattern: book.add_format({"num_format": pattern}))
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name and _within_limits(name))
            for across, width in enumerate(widths):
                sheet.set_column(across, across, width)
            _fill(sheet, rows, shown_as)


def _within_limits(name: str) -> str:
    """A sheet's name within Excel's limits, which other programs that write workbooks do not keep."""
    return re.sub(r"[][:*?/\\]", "_", name)[:31].strip("'")


def _fill(sheet: Any, rows: Iterable[Sequence[Any]], shown_as: Callable[[str], Any]) -> None:
    sheet.freeze_panes(1, 0)
    for down, row in enumerate(rows):
        for across, cell in enumerate(row):
            text = "" if cell is None else to_text(cell)
            if down >= _EXCEL_ROWS or len(text) > _EXCEL_CELL:
                limit = f"{_EXCEL_ROWS:,} rows and {_EXCEL_CELL:,} characters in a cell"
                cause = f"row {down + 1:,} is past Excel's limits of {limit}."
                raise InputError(f"{cause} Write CSV instead.")
            if type(cell) in (int, float, Decimal) and len(text) <= 15:
                decimals = len(text.partition(".")[2])
                sheet.write_number(down, across, cell, shown_as(f"{0:.{decimals}f}"))
            elif type(cell) is date and cell.year > 1900:
                sheet.set_column(across, across, 11)  # In a narrower one, Excel shows only ####.
                sheet.write_datetime(down, across, cell, shown_as("yyyy-mm-dd"))
            elif text:
                sheet.write_string(down, across, text)
