"""The formats of tables: CSV, Excel and Parquet."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from orchestrate.data.convert import csv_line, to_text
from orchestrate.data.document import Document, Format, ItemsPath
from orchestrate.data.source import LINE_FIELD, REASON_FIELD, Layout, Rejected, Source
from orchestrate.data.tables.writing import inert, write_sheet
from orchestrate.errors import EvaluationError


class DelimitedFormat(Format):
    name = "csv"
    extensions: Sequence[str] = (".csv", ".tsv", ".psv", ".tab")
    media_types: Sequence[str] = ("text/csv", "application/csv", "text/tab-separated-values")

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.tables.csv_source import CsvSource

        return CsvSource(document)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        rows = ([line or "", inert(reason), *map(_any_text, row.cells)] for row, line, reason in rejects)
        table: Iterable[list[Any]] = chain([[LINE_FIELD, REASON_FIELD, *layout.columns]], rows)
        return Document("\ufeff" + "".join(f"{csv_line(row, layout.separator)}\r\n" for row in table), "csv")


class ParquetFormat(DelimitedFormat):
    """Its rejects are written as CSV, which people can correct."""

    name, extensions, media_types = "parquet", (".parquet",), ("application/vnd.apache.parquet",)
    is_text = False

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.tables.frames import ParquetSource

        return ParquetSource(document, "csv")


class ExcelFormat(Format):
    name, extensions, is_text = "excel", (".xlsx", ".xlsm", ".xls"), False
    media_types = ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",)

    def read(self, document: Document, items: ItemsPath) -> Source:
        from orchestrate.data.tables.excel import ExcelSource

        return ExcelSource(document)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        book, rows = io.BytesIO(), ([line, reason, *row.cells] for row, line, reason in rejects)
        write_sheet(book, chain([[LINE_FIELD, REASON_FIELD, *layout.columns]], rows), layout.sheet)
        return Document(book.getvalue(), "excel")


def _any_text(cell: Any) -> str:
    """Even of NaN, which has no text elsewhere."""
    try:
        return "" if cell is None else to_text(cell)
    except EvaluationError:
        return str(cell)
