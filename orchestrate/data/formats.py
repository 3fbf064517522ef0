"""The formats that are built in, and reject files in any format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from orchestrate.data import streams
from orchestrate.data.convert import to_text
from orchestrate.data.document import FORMATS, Document, Format, ItemsPath, add_format, format_named
from orchestrate.data.json import JsonFormat, JsonLinesFormat
from orchestrate.data.records import DocumentSource, explained
from orchestrate.data.source import REASON_FIELD, Layout, Rejected, Source
from orchestrate.data.streams import open_private
from orchestrate.data.tables import DelimitedFormat, ExcelFormat, ParquetFormat
from orchestrate.data.xml import XmlFormat
from orchestrate.errors import InputError


class TextSource(DocumentSource):
    """Each line that is not blank is a record."""

    def numbered_records(self) -> Iterator[tuple[int, str]]:
        skip, reason = self.document.options.skip or 0, f"# {REASON_FIELD}: ".encode()
        for first, texts in streams.numbered_lines(self.document.utf8_blocks(), self.name):
            for line, text in enumerate(texts, first):
                if line > skip and text.strip() and not text.startswith(reason):
                    yield line, text.decode()


class _TextFormat(Format):
    name, extensions, media_types = "text", (".txt", ".text", ".log"), ("text/plain",)

    def read(self, document: Document, items: ItemsPath) -> Source:
        return TextSource(document, "text")

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        lines = (f"# {REASON_FIELD}: {explained(at, why)}\n{to_text(text)}\n" for text, at, why in rejects)
        return Document("\ufeff" + "".join(lines), "text")


class _BinaryFormat(Format):
    """Content that is passed on as it is."""

    name, extensions, media_types, is_text = "binary", (".bin",), ("application/octet-stream",), False

    def read(self, document: Document, items: ItemsPath) -> Source:
        *endings, last = (format.extensions[0][1:] for format in FORMATS.values() if format is not self)
        fix = f"State it, or give the file an extension: {', '.join(endings)} or {last}."
        raise InputError(f"its format is not known. {fix}", document.label)

    def write_rejects(self, layout: Layout, rejects: Iterable[Rejected]) -> Document:
        raise NotImplementedError("it has no records")


for _format in (
    XmlFormat,
    JsonFormat,
    JsonLinesFormat,
    DelimitedFormat,
    _TextFormat,
    ExcelFormat,
    ParquetFormat,
):
    add_format(_format())
add_format(_BinaryFormat())


def write_records(path_without_extension: str | Path, layout: Layout, rejects: Iterable[Rejected]) -> Path:
    """Write a reject file in the format of the records' source, or in JSON if they came from no file."""
    name = "json" if layout.format == "values" else layout.format
    document = format_named(name).write_rejects(layout, rejects)
    path = Path(f"{path_without_extension}{document.extension}")
    with open_private(path) as file:
        file.writelines(document.blocks())
    return path
