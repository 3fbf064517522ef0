"""The sheets of an XML Spreadsheet 2003, the format in which Workday generates its workbooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice

from orchestrate import lazy
from orchestrate.data.tables import cells
from orchestrate.data.tables.cells import CellType
from orchestrate.data.tables.sheet import ROWS_AT_ONCE, Merge, Sheet, StoredCell, StoredRows, rows_of
from orchestrate.data.xml_tree import Element

_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"
_NAMED_FORMATS = {
    **dict.fromkeys(["General Number", "Percent", "Scientific", "Yes/No", "True/False", "On/Off"], ""),
    **dict.fromkeys(["Fixed", "Standard", "Currency", "Euro Currency"], "0.00"),
    **dict.fromkeys(["Long Date", "Medium Date", "Short Date"], "y-m-d"),
    **dict.fromkeys(["Long Time", "Medium Time", "Short Time"], "h:m:s"),
    "General Date": "y-m-d h:m",
}
_OWN = r"R\[?-?\d+\]?C"  # a cell of the formula's own column
_SUM = lazy.pattern(rf"=\+?(?:(?:SUBTOTAL\(\d+,|SUM\(){_OWN}(?:[:,]{_OWN})+\)|{_OWN}(?:\+{_OWN})+)")


def sheets_in(root: Element) -> list[Sheet]:
    if root.tag != f"{_SS}Workbook":
        raise ValueError("it is XML or a web page, but no XML Spreadsheet 2003")
    formats: dict[str | None, str] = {}
    struck: dict[str | None, bool] = {}
    for style in root.iterfind(f"{_SS}Styles/{_SS}Style"):
        own = style.find(f"{_SS}NumberFormat")
        code = formats.get(_get(style, "Parent"), "") if own is None else _get(own, "Format") or ""
        formats[_get(style, "ID")] = _NAMED_FORMATS.get(code, code)
        line = style.find(f"{_SS}Font")
        is_struck = struck.get(_get(style, "Parent")) if line is None else _get(line, "StrikeThrough") == "1"
        struck[_get(style, "ID")] = bool(is_struck)

    @cache
    def cell_type(kind: str | None, style: str | None) -> CellType:
        return stored_as(kind, style)._replace(is_struck=struck.get(style, False))

    def stored_as(kind: str | None, style: str | None) -> CellType:
        if kind in ("Number", "DateTime"):
            return (cells.number_type if kind == "Number" else cells.iso_date_type)(formats.get(style, ""))
        return {"Boolean": cells.BOOLEAN, "Error": cells.ERROR}.get(kind or "", cells.TEXT)

    return [_XmlSheet(sheet, cell_type) for sheet in root.iterfind(f"{_SS}Worksheet")]


class _XmlSheet(Sheet):
    def __init__(self, sheet: Element, cell_type: Callable[[str | None, str | None], CellType]) -> None:
        is_hidden = "Hidden" in sheet.findtext("{*}WorksheetOptions/{*}Visible", "")
        super().__init__(_get(sheet, "Name") or "", is_hidden)
        self._sheet, self._cell_type = sheet, cell_type
        self._column_styles: dict[int, str | None] = {}
        for first, last, column in _placed(sheet.iterfind(f"{_SS}Table/{_SS}Column"), "Span"):
            span = range(first - 1, min(last, 16_384))
            self._column_styles |= dict.fromkeys(span, _get(column, "StyleID"))
            self.hidden_columns.update(span if _get(column, "Hidden") == "1" else ())

    def _rows(self) -> Iterator[tuple[int, int, Element]]:
        return _placed(self._sheet.iterfind(f"{_SS}Table/{_SS}Row"), "Span")

    def merges(self) -> list[Merge]:
        return [
            Merge(number, first - 1, number + int(down), last - 1)
            for number, _, row in self._rows()
            for first, last, cell in _placed(row.iterchildren(f"{_SS}Cell"), "MergeAcross")
            if (down := _get(cell, "MergeDown"))
        ]

    def stored_rows(self) -> Iterator[StoredRows]:
        rows = self._rows()
        while some := [self._cells_of(row, number) for number, _, row in islice(rows, ROWS_AT_ONCE)]:
            yield rows_of(chain.from_iterable(some))

    def _cells_of(self, row: Element, number: int) -> Iterator[StoredCell]:
        if _get(row, "Hidden") == "1":
            self.hidden_rows.add(number)
        for first, _, cell in _placed(row.iterchildren(f"{_SS}Cell"), "MergeAcross"):
            data, formula = cell.find(f"{_SS}Data"), _get(cell, "Formula")
            if formula and _SUM.fullmatch(formula):
                self.summing_rows.add(number)
            kind, value = (None, "") if data is None else (_get(data, "Type"), "".join(data.itertext()))
            if data is not None and len(data) and data.find(".//{*}S") is not None:
                value, self.has_struck_runs = cells.PartlyStruck(value), True
            if formula and not value and kind != "String":
                yield number, first - 1, cells.NOT_CALCULATED, "0"
            else:
                style = _get(cell, "StyleID") or _get(row, "StyleID") or self._column_styles.get(first - 1)
                yield (
                    number,
                    first - 1,
                    self._cell_type(kind, style),
                    value if kind == "String" else value.strip(),
                )


def _get(element: Element, name: str) -> str | None:
    return element.get(_SS + name) or element.get(name)


def _placed(elements: Iterator[Element], span: str) -> Iterator[tuple[int, int, Element]]:
    """Each row, column or cell with its first and last place, from 1. One with no index follows the last."""
    last = 0
    for element in elements:
        first = int(_get(element, "Index") or last + 1)
        last = first + int(_get(element, span) or 0)
        yield first, last, element
