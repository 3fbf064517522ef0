"""Functions of CSV and other tables, and of their rows. Rows and columns count from 0."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from orchestrate.data import Document, Row, Source, csv_line, source_of, to_json
from orchestrate.data.row import loosely
from orchestrate.errors import MissingValue
from orchestrate.expressions.functions.documents import with_read_options
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.functions.tenant import csv_format, section
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import CONVERSIONS, as_document, as_text, as_whole, at_index, traced


@function("Data.asCSV(format?: Any)")
def as_csv(scope: Scope, document: Document, format: Any = None) -> Document:
    """The same content, taken as CSV. A format is a map of reading options, or the name of one."""
    table = as_document(document, "csv")
    if format is None:
        return scope.dialect.table(table)
    options = format if isinstance(format, Mapping) else csv_format(scope, as_text(format))
    if "layout" in options:
        return with_read_options(as_document(document, "fixed"), options)
    return with_read_options(table, {"skip": 0, **_for_reading(options)})


def _for_reading(format: Mapping[str, Any]) -> dict[str, Any]:
    """A format's `heading` is the header row to write. One that is read names the columns itself."""
    return {name: value for name, value in format.items() if name != "heading"}


@function("Any.fromLine(line: String, format: Any)")
def from_line(scope: Scope, _: Any, line: str, format: Any) -> Any:
    """The row that a line of CSV holds, with the columns of a format."""
    options = format if isinstance(format, Mapping) else csv_format(scope, as_text(format))
    named = {"columns": options["heading"]} if "heading" in options else {}
    return row_at(scope, as_csv(scope, Document(line, "csv"), {**options, **named, "header": False}), 0)


@function("Csv.rows(from?: Whole, to?: Whole)")
def rows(scope: Scope, document: Document, start: int = 0, end: int | None = None) -> Source:
    """An iterator over the rows below the header, from `from` up to `to`, which only an export includes."""
    every = scope.origins.watching(scope.dialect.table(document).records())
    if end is not None:
        end += scope.dialect.follows_reference
    return every if (start, end) == (0, None) else source_of(list(islice(every, start, end)))


@function("Csv.row(index: Whole)")
def row_at(scope: Scope, document: Document, index: int) -> Any:
    """One row."""
    for row in islice(rows(scope, document), index, index + 1):
        return row
    raise MissingValue(f"there is no row {index} (from 0).")


@function("Csv.countRows()")
def count_rows(scope: Scope, document: Document) -> int:
    """The number of rows below the header."""
    return sum(1 for _ in rows(scope, document))


def _columns(source: Source) -> tuple[str, ...]:
    first = next(iter(source), ())
    return source.layout.columns or tuple(first)


define("Csv.countColumns()", "The number of columns.", lambda scope, table: len(_columns(rows(scope, table))))


@function("Csv.headerRow()")
def header_row(scope: Scope, document: Document) -> Row:
    """The names of the columns, as a row."""
    if not scope.dialect.table(document).options.header:
        raise MissingValue("this table has no header row.")
    return Row(names := _columns(rows(scope, document)), names)


def _written(lines: Iterable[Iterable[Any]], separator: str = ",", **options: Any) -> Document:
    marks = separator, options.get("quote") or '"', options.get("escape")
    text = "".join(f"{csv_line(cells, *marks)}\n" for cells in lines)
    return with_read_options(Document(text, "csv"), {"separator": separator, **options})


@function("Csv.convert(columns: List, format?: Map)")
def convert(scope: Scope, document: Document, columns: list[Any], format: Mapping[str, Any] = {}) -> Document:
    """The rows with these columns, in this order; an export counts them from 1. An absent one is empty."""
    wanted = [as_whole(column, scope) - scope.dialect.follows_reference for column in columns]
    lines = [
        [row.cells[at] if 0 <= at < len(row.cells) else "" for at in wanted] for row in rows(scope, document)
    ]
    heading = [format["heading"]] if "heading" in format else []
    return _written(heading + lines, **{**_for_reading(format), "header": bool(heading)})


def with_texts(document: Document, change: Callable[[str], str]) -> Document:
    source = document.with_options(header=False, columns=None).records()
    lines = [[change(cell) for cell in row.cells] for row in source]
    kept = {name: getattr(document.options, name) for name in ("header", "columns", "quote", "escape")}
    return _written(lines, source.layout.separator, **kept)


def _cells(row: Row) -> list[str]:
    return ["" if cell is None else as_text(cell) for cell in row.cells]


def _line(scope: Scope, row: Row) -> str:
    formats = section(scope, "csv_formats").values() if scope.dialect.follows_reference else ()
    names = list(map(loosely, row.header.names))
    marks = {
        (format.get("separator", ","), format.get("quote", '"'), format.get("escape"))
        for format in formats
        if list(map(loosely, format.get("heading") or format.get("columns") or ())) == names
    }
    lines = {csv_line(row.cells, *each) for each in marks} or {csv_line(row.cells)}
    if len(lines) > 1:
        raise ValueError("several CSV formats have this row's columns. Use toStringList().mkString()")
    return lines.pop()


define("Row.toStringList()", "The cells, as a list.", _cells)
define("Row.toString()", "As a line of CSV; in an export, of the format that has its columns.", _line)
define("Row.toJson()", "As a JSON object.", lambda row: Document(to_json(row), "json"))
define("Row.allColumnsAreEmpty()", "Whether every cell is empty.", lambda row: not any(_cells(row)))


def _define_cell(name: str, type_name: str, noun: str) -> None:
    def cell(scope: Scope, row: Row, column: str | int, *default: Any) -> Any:
        found = row[column] if isinstance(column, str) else at_index(list(row.cells), column)
        if default and found in ("", None):
            return default[0]
        if isinstance(column, str) or column < len(row.header.names):
            found = traced(
                scope, row, (column if isinstance(column, str) else f"column_{column + 1}",), found
            )
        return CONVERSIONS[type_name]("" if found is None else found, scope)

    for suffix, parameter in (("", "name: String"), ("AtIndex", "index: Whole")):
        define(f"Row.{name}{suffix}({parameter})", f"A cell, as {noun}.", cell).gives_a_cell = type_name
        if type_name != "String":
            signature = f"Row.{name}{suffix}WithDefault({parameter}, default: {type_name})"
            define(signature, f"A cell as {noun}, or the default if it is empty.", cell)


_define_cell("columnValue", "String", "text")
_define_cell("numberColumnValue", "Number", "a number")
_define_cell("booleanColumnValue", "Boolean", "a Boolean")


@function("mapping.createCharacterReplacementMapping(table: Csv, more?: Map)")
def replacement_mapping(document: Document, more: Mapping[str, str] = {}) -> dict[str, str]:
    """A map from the first column to the second, with no header row, and then the further entries."""
    lines = document.with_options(header=False).records()
    return {row.cells[0]: at_index(list(row.cells), 1) for row in lines} | dict(more)


@function("mapping.createCharacterInclusionList(table: Csv, more?: Strings)")
def inclusion_list(document: Document, more: Iterable[str] = ()) -> list[str]:
    """The first column, with no header row, and then the further characters."""
    return [*(row.cells[0] for row in document.with_options(header=False).records()), *more]
