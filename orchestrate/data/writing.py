"""Reject files, which can be read again, and tables for people."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, Any

from orchestrate.data.convert import csv_line, fields_of_record, to_json, to_markup, to_text
from orchestrate.data.document import Document
from orchestrate.data.formats import EXTENSIONS
from orchestrate.data.source import Layout
from orchestrate.data.xml_tree import with_namespaces
from orchestrate.errors import EvaluationError, InputError

# The readers take these out again, so that they are never sent.
REASON_COLUMNS = ("orchestrate_line", "orchestrate_reason")
REASON_KEY = b'"orchestrate_reason"'

Entry = tuple[Any, int, str]
_EXCEL_ROWS, _EXCEL_CELL = 1_048_576, 32_767


def open_private(path: Path, mode: str = "wb") -> IO[bytes]:
    """Open a binary file that, if new, only its owner can read."""
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def write_records(path_without_extension: str | Path, layout: Layout, entries: Iterable[Entry]) -> Path:
    """Write (record, line, reason) entries in their source's format, with their exact values."""
    format = {"parquet": "csv", "values": "json"}.get(layout.format, layout.format)
    path = Path(f"{path_without_extension}{EXTENSIONS[format][0]}")
    with open_private(path) as file:
        if format == "excel":
            rows = ([line, reason, *record.cells] for record, line, reason in entries)
            _write_sheet(file, chain([[*REASON_COLUMNS, *layout.columns]], rows), layout.sheet)
        else:
            file.writelines(_WRITERS[format](layout, entries))
    return path


def _why(line: int, reason: str) -> str:
    reason = re.sub("[\0-\x1f\ud800-\udfff\ufffe\uffff]+", " ", reason)
    return f"line {line}: {reason}" if line else reason


def _xml(layout: Layout, entries: Iterable[Entry]) -> Iterator[bytes]:
    wrappers = layout.wrappers
    if not wrappers and not layout.items_path:
        wrappers = ("<Batch>",)
    yield "".join(wrappers).encode() + b"\n"
    for record, line, reason in entries:
        yield f"<!-- {re.sub('-(?=-)', '- ', _why(line, reason))} -->\n".encode()
        markup = to_markup(record, "xml")
        yield (with_namespaces(markup, {"": ""}) if "" in layout.namespaces else markup) + b"\n"
    yield "".join(f"</{re.split('[ >]', tag[1:])[0]}>" for tag in reversed(wrappers)).encode() + b"\n"


def _any_json(value: Any) -> bytes:
    """A record may be rejected for the very value that JSON cannot hold. That one becomes an escaped text."""
    try:
        return to_json(value)
    except EvaluationError:
        if (members := fields_of_record(value)) is not None:
            pairs = (_any_json(str(name)) + b":" + _any_json(member) for name, member in members.items())
            return b"{" + b",".join(pairs) + b"}"
        if isinstance(value, list | tuple):
            return b"[" + b",".join(map(_any_json, value)) + b"]"
        return json.dumps(str(value)).encode()


def _any_text(cell: Any) -> str:
    """Even of NaN, which has no text elsewhere."""
    try:
        return "" if cell is None else to_text(cell)
    except EvaluationError:
        return str(cell)


def _explained(record: Any, line: int, reason: str) -> bytes:
    markup = _any_json(record)
    if not markup.startswith(b"{"):
        return markup
    comma = b"" if markup[1:].strip() == b"}" else b","
    return b"{" + REASON_KEY + b":" + to_json(_why(line, reason)) + comma + markup[1:]


def _json(layout: Layout, entries: Iterable[Entry]) -> Iterator[bytes]:
    yield b"".join(b"[" if key == "[*]" else b"{" + to_json(key) + b":" for key in layout.wrappers) + b"["
    for at, entry in enumerate(entries):
        yield (b",\n" if at else b"\n") + _explained(*entry)
    yield b"\n]" + b"".join(b"]" if key == "[*]" else b"}" for key in reversed(layout.wrappers)) + b"\n"


def _json_lines(layout: Layout, entries: Iterable[Entry]) -> Iterator[bytes]:
    for entry in entries:
        if layout.wrappers:
            yield b"".join(_json(layout, [entry])).replace(b"\n", b" ") + b"\n"
        else:
            yield _explained(*entry) + b"\n"


def _csv(layout: Layout, entries: Iterable[Entry]) -> Iterator[bytes]:
    yield f"\ufeff{csv_line([*REASON_COLUMNS, *layout.columns], layout.separator)}\r\n".encode()
    for record, line, reason in entries:
        cells = [line or "", inert(reason), *map(_any_text, record.cells)]
        yield f"{csv_line(cells, layout.separator)}\r\n".encode()


def _text(layout: Layout, entries: Iterable[Entry]) -> Iterator[bytes]:
    yield "\ufeff".encode()
    for record, line, reason in entries:
        yield f"# {REASON_COLUMNS[1]}: {_why(line, reason)}\n{to_text(record)}\n".encode()


_WRITERS = {"xml": _xml, "json": _json, "jsonl": _json_lines, "csv": _csv, "text": _text}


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
            _write_sheet(file, chain([header], rows), None)
        else:
            file.write("\ufeff".encode())  # Without the mark, Excel does not read CSV as UTF-8.
            file.writelines(f"{csv_line(map(inert, row))}\r\n".encode() for row in chain([header], rows))
    return path


def _write_sheet(file: IO[bytes], rows: Iterable[Sequence[Any]], name: str | None) -> None:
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
