"""Records kept as their file wrote them, which costs far less than an object for each."""

from __future__ import annotations

import csv
from functools import lru_cache
from typing import Any

import msgspec

from orchestrate.data import Chunk, Header, Needs, Record, Source, limits, with_namespaces
from orchestrate.data.source import DocumentSource
from orchestrate.data.tables import RowsChunk

_header = lru_cache(maxsize=16)(Header)


class Written(msgspec.Struct, frozen=True, array_like=True):
    """What it takes to make a source's records again from their markup."""

    format: str
    namespaces: tuple[tuple[str, str], ...]
    columns: tuple[str, ...]
    separator: str

    @classmethod
    def of(cls, source: Source) -> Written | None:
        """None where markup would lose something, such as the types in a Parquet file."""
        layout = source.layout
        if not isinstance(source, DocumentSource) or layout.format not in ("xml", "json", "jsonl", "csv"):
            return None
        return cls(source.format, tuple(layout.namespaces.items()), layout.columns, layout.separator)

    def records(self, markup: list[bytes]) -> list[Any]:
        if self.format == "xml":
            namespaces = dict(self.namespaces)
            return [Record(with_namespaces(fragment, namespaces), "xml") for fragment in markup]
        if self.format == "json":
            records = (Record(value, "json") for value in markup)
            return [record if record.content[0] in b"{[" else record.tree for record in records]
        return self._table(markup).records()

    def chunk(self, markup: list[bytes], needs: Needs) -> Chunk:
        """The same records, ready to give these fields by the column."""
        if self.format == "xml":
            from orchestrate.data.xml_chunk import XmlChunk

            chunk = XmlChunk(markup, [0] * len(markup), dict(self.namespaces), needs.namespaces)
            chunk.fetch(needs.fields)
            return chunk
        if self.format == "json":
            from orchestrate.data.json_chunk import JsonChunk
            from orchestrate.data.json_fields import FieldReader
            from orchestrate.data.json_scanner import Members

            reader = FieldReader(needs)
            return JsonChunk(Members.joining(markup, reader.structs), [0] * len(markup), reader)
        return self._table(markup)

    def _table(self, markup: list[bytes]) -> Chunk:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
        rows = list(csv.reader(map(bytes.decode, markup), delimiter=self.separator))
        return RowsChunk(_header(self.columns), rows, [0] * len(rows), self.separator)
