"""The formats that are built in, and how each writes its reject files."""

from __future__ import annotations

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time
from itertools import chain, takewhile
from operator import eq
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from orchestrate import lazy
from orchestrate.data.convert import csv_line, fields_of_record, to_json, to_markup, to_text
from orchestrate.data.document import (
    FORMATS,
    Document,
    Format,
    ItemsPath,
    Record,
    add_format,
    format_named,
    format_of,
)
from orchestrate.data.files import unzipped
from orchestrate.data.rejects import (
    TYPES_FIELD,
    cells_as_stored,
    escaped,
    has_notes,
    is_reject_file,
    path_among_rejects,
    take_notes,
    types_of,
    with_conventions,
)
from orchestrate.data.row import Row
from orchestrate.data.source import (
    LINE_FIELD,
    REASON_FIELD,
    REASON_MARK,
    RECORD_FIELD,
    Layout,
    Rejected,
    Source,
)
from orchestrate.data.streams import open_private
from orchestrate.data.tables.writing import inert, write_sheet, write_sheets
from orchestrate.data.xml_tree import end_tags, with_namespaces
from orchestrate.errors import EvaluationError, InputError

_SPREADSHEET = lazy.pattern(rb"<(\w+:)?Workbook\s[^>]*urn:schemas-microsoft-com:office:spreadsheet")


@dataclass
class _BuiltIn(Format):
    name: str
    extensions: Sequence[str]
    media_types: Sequence[str]
    reader: str  # It is imported on first use, which keeps start-up quick.
    writer: Callable[[Layout, Iterable[Rejected]], Document]
    is_text: bool = True

    def read(self, document: Document, items: ItemsPath) -> Source:
        holds_rejects = self.name != "binary" and is_reject_file(document)
        if holds_rejects and self.name == "parquet":
            return FORMATS["csv"].read(document.relabelled(format="csv"), items)
        among = items.path and path_among_rejects(items.path, self.name != "xml")
        is_by_position = self.name == "json" and among != items.path
        if holds_rejects:
            items = items._replace(path=among)
        source: Source = resolve_name(f"orchestrate.data.{self.reader}")(document, items)
        source.is_reject_file |= holds_rejects
        if holds_rejects and self.name not in ("csv", "excel"):  # Tables find these as they read their rows.
            take_notes(source, document.content.decode(errors="replace"), source.layout)
        source.layout.is_by_position = is_by_position
        return source

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        document = (_nested if layout.sheets else self.writer)(layout, with_conventions(layout, rejects))
        is_text = FORMATS[document.format].is_text and self.is_text
        if layout.has_stated_encoding and is_text and not document.content.startswith(BOM_UTF8):
            return Document(BOM_UTF8 + document.content, document.format)  # The mark wins over the option.
        return document


def _xml_source(document: Document, items: ItemsPath) -> Source:
    """An XML Spreadsheet 2003 is a workbook, unless a path says to read it as XML."""
    if not items.path and _SPREADSHEET.search(next(document.blocks(2048), b"").replace(b"\0", b"")):
        return FORMATS["excel"].read(document.relabelled(format="excel"), items)
    from orchestrate.data.xml.source import XmlSource

    return XmlSource(document, items)


def _binary(document: Document, items: ItemsPath) -> Source:
    if (files := unzipped(document)) is not document:
        return files.records(items.path, items.namespaces, exact=items.exact)
    *endings, last = (format.extensions[0][1:] for name, format in FORMATS.items() if name != "binary")
    fix = f"State it, or give the file an extension: {', '.join(endings)} or {last}."
    raise InputError(f"its format is not known. {fix}", document.label)


def _openings(record: Any) -> tuple[bytes, ...]:
    return record._ancestors.openings if isinstance(record, Document) else ()


def outermost_of(layout: Layout, record: Any) -> tuple[bytes, ...]:
    """What a file can have only one of around its records. Rejects that differ in it need a file each."""
    openings = _openings(record)
    if layout.format == "json":
        return tuple(takewhile(b"[".__ne__, openings))
    return openings[:1] if layout.format == "xml" else ()


def _shared(before: Sequence[bytes], after: Sequence[bytes]) -> int:
    """How many ancestors two records have in common. The outermost is the document's, so they share that."""
    return 1 + len(list(takewhile(bool, map(eq, before[1:], after[1:])))) if before else 0


def _xml(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    """The records inside the tags that they were found in, and with what the loop read from those."""
    wrappers = tuple(map(str.encode, layout.wrappers or (() if layout.items_path else ("<Batch>",))))
    lines = [f"<!-- {REASON_FIELD}: see the comment before each record -->".encode()]
    around: tuple[bytes, ...] = ()
    for record, line, reason in rejects:
        if (openings := _openings(record) or wrappers) != around:
            shared = _shared(around, openings)
            lines.append(end_tags(around[shared:]) + b"".join(openings[shared:]))
            around = openings
        markup = to_markup(record, "xml")
        lines.append(f"<!-- {re.sub('-(?=-)', '- ', _explained(line, reason))} -->".encode())
        lines.append(with_namespaces(markup, {"": ""}) if "" in layout.namespaces else markup)
    return Document(b"\n".join([*lines, end_tags(around)]) + b"\n", "xml")


def _json(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    """An array of the records, under the keys that they were found under, and beside what the loop read."""
    rejects = list(rejects)
    plain = (*(b"[" if key == "[*]" else b"{" + to_json(key) + b":" for key in layout.wrappers), b"[")
    pieces: list[bytes] = []
    around: tuple[bytes, ...] = ()
    for reject in rejects:
        openings = _openings(reject[0])
        openings = (*openings, b"[") if openings and openings[-1] != b"[" else openings or plain
        shared = _shared(around, openings)
        if around and b"[" not in around[:shared]:  # They part in an object, where no second member can go.
            return _json(layout, ((Record(to_json(one), "json"), at, why) for one, at, why in rejects))
        while shared and around[shared - 1] != b"[":
            shared -= 1
        pieces += [
            _closings(around[shared:]),
            b"," * bool(around),
            *openings[shared:],
            b"\n",
            _with_reason(*reject, layout.is_by_position),
        ]
        around = openings
    return Document(b"".join([*(pieces or plain), b"\n", _closings(around or plain), b"\n"]), "json")


def _closings(openings: Sequence[bytes]) -> bytes:
    return b"".join(b"]" if opening == b"[" else b"}" for opening in reversed(openings))


def _json_lines(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    lines = (
        _json(layout, [reject]).content.replace(b"\n", b" ") if layout.wrappers else _with_reason(*reject)
        for reject in rejects
    )
    return Document(b"".join(line + b"\n" for line in lines), "jsonl")


def _with_reason(record: Any, line: int, reason: str, is_by_position: bool = False) -> bytes:
    """A record that is no object is put in one only if the reload needs its reason, or its path does."""
    markup = _any_json(record)
    if not markup.startswith(b"{") and (is_by_position or has_notes(reason)):
        markup = b"{" + to_json(RECORD_FIELD) + b":" + markup + b"}"
    if not markup.startswith(b"{"):
        return markup
    comma = b"" if markup[1:].strip() == b"}" else b","
    return to_json({REASON_FIELD: _explained(line, reason)})[:-1] + comma + markup[1:]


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


def _csv(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    found = list(rejects)
    texts = [list(layout.columns), *(list(map(_any_text, row.cells)) for row, _, _ in found)]
    leading: list[list[Any]] = [
        [LINE_FIELD, REASON_FIELD],
        *([line or "", inert(reason)] for _, line, reason in found),
    ]
    types = types_of(layout.columns, [row.cells for row, _, _ in found])
    if any(types) or any(inert(text) != text for row in texts for text in row):
        leading = [[*cells, kinds] for cells, kinds in zip(leading, [TYPES_FIELD, *types], strict=True)]
        texts = [[escaped(text, inert(text)) for text in row] for row in texts]
    table = ([*first, *rest] for first, rest in zip(leading, texts, strict=True))
    return Document("\ufeff" + "".join(f"{csv_line(row, layout.separator)}\r\n" for row in table), "csv")


def _excel(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    stored, head = cells_as_stored(layout), [LINE_FIELD, REASON_FIELD, *layout.columns]
    rows = ([line, reason, *stored(row.header.names, line, row.cells)] for row, line, reason in rejects)
    write_sheet(book := io.BytesIO(), chain([head], rows), layout.sheet)
    return Document(book.getvalue(), "excel")


def _nested(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    from orchestrate.data.tables.nested_rejects import reject_sheets, rows_by_sheet

    if layout.format == "csv" and len(layout.sheets[""]) == 1:
        (rows,) = rows_by_sheet(layout, rejects)
        return _csv(layout, ((Row(layout.columns, cells), line, why) for cells, line, why in rows))
    write_sheets(book := io.BytesIO(), reject_sheets(layout, rejects))
    return Document(book.getvalue(), "excel")


def _any_text(cell: Any) -> str:
    """Even of NaN, which has no text elsewhere."""
    if isinstance(cell, date | time):
        return cell.isoformat()
    try:
        return "" if cell is None else to_text(cell)
    except EvaluationError:
        return str(cell)


def _text(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    lines = (f"{REASON_MARK}{_explained(at, why)}\n{to_text(text)}\n" for text, at, why in rejects)
    return Document("\ufeff" + "".join(lines), "text")


def _fixed(layout: Layout, rejects: Iterable[Rejected]) -> Document:
    from orchestrate.data.tables.fixed import rejects_file

    return rejects_file(layout, ((row, _explained(line, reason)) for row, line, reason in rejects))


def _explained(line: int, reason: str) -> str:
    """A reject's line and reason, as one line of text."""
    reason = re.sub("[\0-\x1f\ud800-\udfff\ufffe\uffff]+", " ", reason)
    return f"line {line}: {reason}" if line else reason


def write_records(path_without_extension: str | Path, layout: Layout, rejects: Iterable[Rejected]) -> Path:
    """Write a reject file in the format of the records' source, or in JSON if they came from no file."""
    name = "json" if layout.format == "values" else layout.format
    document = format_named(name).write_rejects(layout, rejects)
    path = Path(f"{path_without_extension}{document.extension}")
    with open_private(path) as file:
        file.writelines(document.blocks())
    return path


def fitting_extension(wanted: str, written: str, layout: Layout, source: str = "") -> str:
    """The extension that a user gave a reject file, if it fits the content. Else the one that was written."""
    format, claimed, ending = FORMATS[format_of(written) or "binary"], format_of(wanted), wanted.lower()
    if ending in _SEPARATORS and claimed == format.name:
        return wanted if _SEPARATORS[ending] == layout.separator else written
    if ending == written or (claimed == format.name and format.is_text):
        return wanted
    # The options that read the source under a name such as .dat read its rejects too.
    says_nothing = claimed in (None, "text") and ending not in ("", ".gz", ".zip")
    is_like_the_source = ending == Path(source).suffix.lower() and format.name == layout.format
    return wanted if says_nothing and is_like_the_source else written


_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".psv": "|"}
_XML = [".xml", ".xsd", ".wsdl", ".xsl", ".xslt"], ["application/xml", "text/xml"]
_JSON_LINES = [".jsonl", ".ndjson"], ["application/jsonl", "application/x-ndjson", "application/ndjson"]
_CSV = [".csv", ".tsv", ".psv", ".tab"], ["text/csv", "application/csv", "text/tab-separated-values"]
_EXCEL = [".xlsx", ".xlsm", ".xls"], ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"]
_PARQUET = [".parquet"], ["application/vnd.apache.parquet"]
add_format(_BuiltIn("xml", *_XML, "formats:_xml_source", _xml))
add_format(_BuiltIn("json", [".json"], ["application/json", "text/json"], "json.source:JsonSource", _json))
add_format(_BuiltIn("jsonl", *_JSON_LINES, "json.source:JsonLinesSource", _json_lines))
add_format(_BuiltIn("csv", *_CSV, "tables.csv_source:CsvSource", _csv))
add_format(_BuiltIn("text", [".txt", ".text", ".log"], ["text/plain"], "tables.text:TextSource", _text))
add_format(_BuiltIn("excel", *_EXCEL, "tables.excel:ExcelSource", _excel, is_text=False))
add_format(_BuiltIn("parquet", *_PARQUET, "tables.frames:ParquetSource", _csv, is_text=False))
add_format(_BuiltIn("fixed", [".fwf"], ["text/x-fixed-width"], "tables.fixed:FixedSource", _fixed))
add_format(_BuiltIn("binary", [".bin"], ["application/octet-stream"], "formats:_binary", _json, False))
