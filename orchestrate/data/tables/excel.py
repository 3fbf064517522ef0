"""The rows of an Excel sheet, as text."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice, takewhile
from operator import not_
from typing import Any, NamedTuple

import openpyxl

from orchestrate.data import limits
from orchestrate.data.source import CHUNK_RECORDS, Chunk, Needs
from orchestrate.data.tables.margins import FoundRow, filled
from orchestrate.data.tables.source import SAMPLE_ROWS, TableSource
from orchestrate.errors import InputError, did_you_mean, reading_option

_DAMAGED = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, OSError, IndexError)

_NO_RESULT = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
# An escape such as _x000D_ is a unit of UTF-16, so an emoji takes two. Half of a pair stays as it is written.
_ESCAPE = re.compile(
    r"_x[Dd][89ABab][0-9A-Fa-f]{2}__x[Dd][C-Fc-f][0-9A-Fa-f]{2}_|_x(?![Dd][89A-Fa-f])[0-9A-Fa-f]{4}_"
)
_FORMAT_PART = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.')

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


def _margin(sample: list[FoundRow]) -> int:
    """How many empty columns stand to the left of the table."""
    return min((len(list(takewhile(not_, line.cells))) for line in sample), default=0)


def _inside(line: FoundRow, margin: int) -> FoundRow:
    stray = "the row has a cell to the left of the table. Move it, or give its column a name."
    return line._replace(cells=line.cells[margin:], fault=stray if any(line.cells[:margin]) else line.fault)


def _padded(line: FoundRow, width: int) -> FoundRow:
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


def _lines(sheet: Any) -> Iterator[FoundRow]:
    sheet.reset_dimensions()  # The stated ones are often wrong, and rows past them would be lost.
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = list(map(_shown, row))
        while cells and not cells[-1]:
            cells.pop()
        if filled(cells):
            yield FoundRow(number, cells, None, _first_error(row))


def _first_error(row: Iterable[Any]) -> str | None:
    for cell in row:
        if cell.data_type == "e":
            return f"cell {cell.coordinate} holds the error {cell.value}."
    return None


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return _ESCAPE.sub(_character, value or "")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return _number(Decimal(f"{value:.15g}"), cell.number_format)


def _character(escape: re.Match[str]) -> str:
    return bytes.fromhex(escape[0].replace("_x", "").replace("_", "")).decode("utf-16-be")


def _number(number: Decimal, number_format: str) -> str:
    """With the zeros that its format adds (00000, 0.00, 000-00-0000), but never rounded to it."""
    mask = _mask(number_format)
    if mask.most is not None and number > mask.most:
        mask = _mask(number_format.partition(";")[2])
    whole, _, fraction = format(abs(number), "f").partition(".")
    whole, fraction = whole.zfill(mask.whole), fraction.ljust(mask.decimals, "0")
    if mask.code and number >= 0 and not fraction:
        extra = len(whole) - mask.whole + 1
        return mask.code.format(whole[:extra], *whole[extra:])
    return "-" * (number < 0) + whole + "." * bool(fraction) + fraction


class _Mask(NamedTuple):
    """The first section of a number format."""

    whole: int = 0  # The fewest digits before the point,
    decimals: int = 0  # and after it.
    code: str = ""  # For an identifier: its text, with {} for each digit.
    most: int | None = None  # Larger numbers take the next section, as in [<=99999]00000;00000-0000.


@lru_cache(maxsize=256)
def _mask(number_format: str) -> _Mask:
    parts = list(takewhile(";".__ne__, _FORMAT_PART.findall(number_format)))
    parts = [part for part in parts if part[0] not in "[_*"]  # Colours, conditions and padding.
    marks = "".join(part for part in parts if len(part) == 1)
    if re.search(r"[%/]|[eE][-+]|[0#],+(?![0#,])", marks):  # These show another number than the cell holds.
        return _Mask()
    whole, _, fraction = marks.partition(".")
    is_code = whole.count("0") > 2 and not re.search("[#?,.$€£¥]", marks)
    texts = (part.strip('"').removeprefix("\\").replace("{", "{{").replace("}", "}}") for part in parts)
    code = "".join("{}" if part == "0" else text for part, text in zip(parts, texts, strict=True))
    condition = re.match(r"\[<=(\d+)\][^;]*;", number_format)
    largest = int(condition[1]) if condition else None
    return _Mask(whole.count("0"), fraction.count("0"), code.strip() if is_code else "", largest)
