"""Records kept as their file wrote them, which costs far less than an object for each."""

from __future__ import annotations

from typing import Any

import msgspec

from orchestrate.batching.rows import PART, Columns
from orchestrate.data import Chunk, Field, Layout, Needs, Source, restored_chunk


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
        if not source.has_exact_markup:
            return None
        return cls(source.format, tuple(layout.namespaces.items()), layout.columns, layout.separator)

    def records(self, markup: list[bytes]) -> list[Any]:
        return self.chunk(markup, Needs(records=True)).records()

    def chunk(self, markup: list[bytes], needs: Needs) -> Chunk:
        """The same records, ready to give these fields by the column."""
        layout = Layout(self.format, None, dict(self.namespaces), (), self.columns, self.separator)
        return restored_chunk(markup, layout, needs)


class WrittenParts(dict[str, Written | None]):
    """The same for each field of a joined record. It is known once the first chunk is out."""

    AS_STORED = "stored"  # The kind of Field that gives one part's markup.

    def for_a_frame(self) -> tuple[tuple[str, Written], ...]:
        """Empty unless every part can be kept as markup."""
        known = tuple((name, written) for name, written in self.items() if written)
        return known if len(known) == len(self) else ()

    def columns(self, chunk: Chunk) -> Columns:
        return {PART + name: chunk.column(Field(self.AS_STORED, (name,))) for name in self}
