"""The rows of an Excel sheet, as text."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, takewhile
from operator import not_
from typing import Any

import openpyxl

from orchestrate.data import limits
from orchestrate.data.excel_cells import shown
from orchestrate.data.source import CHUNK_RECORDS, Chunk, Needs
from orchestrate.data.table_heads import Line, filled
from orchestrate.data.tables import SAMPLE_ROWS, TableSource
from orchestrate.errors import InputError, did_you_mean, reading_option

_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, OSError, IndexError)

_NO_RESULT = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')

warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles and extensions that it drops.


class ExcelSource(TableSource):
    def rows(self, needs: Needs) -> Iterator[Chunk]:
        try:
            with closing(self._open()) as book:
                yield from self._rows_of(self._choose(book))
        except _DAMAGED as error:
            fix = "Save it again as .xlsx, with no password."
            raise InputError(f"it cannot be read as an Excel workbook ({error}). {fix}", self.name) from None

    def _open(self) -> Any:
        content = self.document.content
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        limits.check_expansion(unpacked, len(content), self.name)
        return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)

    def _choose(self, book: Any) -> Any:
        sheets, wanted = {sheet.title: sheet for sheet in book.worksheets}, self.options.sheet
        if wanted is None:
            with_data = [title for title, sheet in sheets.items() if next(_lines(sheet), None)]
            if len(with_data) > 1:
                fix = f"Name one: {reading_option('sheet', 'NAME')}."
                raise InputError(f"several sheets hold data: {', '.join(with_data)}. {fix}", self.name)
            wanted = [*with_data, *sheets][0]
        if wanted not in sheets:
            hint = did_you_mean(wanted, sheets) or f" Its sheets are {', '.join(sheets)}."
            raise InputError(f'it has no sheet "{wanted}".{hint}', self.name)
        self.layout.sheet = wanted
        return sheets[wanted]

    def _rows_of(self, sheet: Any) -> Iterator[Chunk]:
        uncalculated = _uncalculated(sheet)
        lines = (line._replace(fault=line.fault or uncalculated.get(line.number)) for line in _lines(sheet))
        sample = list(islice(lines, SAMPLE_ROWS + (self.options.skip or 0)))
        if self.options.header and not self.options.columns and (margin := _margin(sample)):
            sample = [_inside(line, margin) for line in sample]
            lines = (_inside(line, margin) for line in lines)
        widest = max((len(line.cells) for line in sample), default=0)
        last_skipped = self.find_header([_padded(line, widest) for line in sample])
        width = len(self.header.names) + 2 * self.is_reject_file
        records = (_padded(line, width) for line in chain(sample, lines) if line.number > last_skipped)
        while part := list(islice(records, CHUNK_RECORDS)):
            yield self.chunk_of(part)


def _margin(sample: list[Line]) -> int:
    """How many empty columns stand to the left of the table."""
    return min((len(list(takewhile(not_, line.cells))) for line in sample), default=0)


def _inside(line: Line, margin: int) -> Line:
    stray = "the row has a cell to the left of the table. Move it, or give its column a name."
    return line._replace(cells=line.cells[margin:], fault=stray if any(line.cells[:margin]) else line.fault)


def _padded(line: Line, width: int) -> Line:
    """A sheet does not store the empty cells that end a row."""
    return line._replace(cells=line.cells + [""] * (width - len(line.cells)))


def _uncalculated(sheet: Any) -> dict[int, str]:
    """By row, the formulas that were saved with no result. openpyxl gives them as empty cells."""
    faults, overlap = {}, b""
    with sheet._get_source() as xml:
        while block := xml.read(1 << 20):
            for column, row in _NO_RESULT.findall(overlap + block):
                cause = f"cell {(column + row).decode()} holds a formula that was never calculated."
                faults[int(row)] = f"{cause} Open the workbook in Excel and save it."
            overlap = block[-(1 << 14) :]
    return faults


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # The stated ones are often wrong, and rows past them would be lost.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = list(map(shown, row))
        while cells and not cells[-1]:
            cells.pop()
        if filled(cells):
            yield Line(number, cells, None, _first_error(row))


def _first_error(row: Iterable[Any]) -> str | None:
    for cell in row:
        if cell.data_type == "e":
            return f"cell {cell.coordinate} holds the error {cell.value}."
    return None
