"""Writing rows as CSV or Excel, so that no text becomes a formula."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

from orchestrate.data.convert import csv_line, to_text
from orchestrate.data.document import Document
from orchestrate.data.streams import open_private
from orchestrate.errors import InputError

_EXCEL_ROWS, _EXCEL_CELL = 1_048_576, 32_767


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not run."""
    if not isinstance(cell, str | Document):
        return cell
    text = to_text(cell)
    is_formula = re.match(r"[\t\r]|\s*[=+\-@]", text) and not re.fullmatch(r"[+-]?[0-9]+([.,][0-9]+)?", text)
    return f"'{text}" if is_formula else text


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Path:
    """Write CSV or, by its extension, an Excel workbook. Text never becomes a formula."""
    path = Path(path)
    with open_private(path) as file:
        if path.suffix.lower() == ".xlsx":
            write_sheet(file, chain([header], rows), None)
        else:
            file.write("\ufeff".encode())  # Without the mark, Excel does not read CSV as UTF-8.
            file.writelines(f"{csv_line(map(inert, row))}\r\n".encode() for row in chain([header], rows))
    return path


def write_sheet(file: IO[bytes], rows: Iterable[Sequence[Any]], name: str | None) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        for down, row in enumerate(rows):
            for across, cell in enumerate(row):
                text = "" if cell is None else to_text(cell)
                if down >= _EXCEL_ROWS or len(text) > _EXCEL_CELL:
                    limit = f"{_EXCEL_ROWS:,} rows and {_EXCEL_CELL:,} characters in a cell"
                    cause = f"row {down + 1:,} is past Excel's limits of {limit}."
                    raise InputError(f"{cause} Write CSV instead.")
                if type(cell) in (int, Decimal) and len(text) <= 15:
                    sheet.write_number(down, across, cell)
                elif text:
                    sheet.write_string(down, across, text)
