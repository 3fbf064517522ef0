"""Records kept as their file wrote them, which costs far less than an object for each."""

from __future__ import annotations

from typing import Any

import msgspec

from orchestrate.data import Chunk, Layout, Needs, Source, restored_chunk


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
        return self.chunk(markup, Needs()).records()

    def chunk(self, markup: list[bytes], needs: Needs) -> Chunk:
        """The same records, ready to give these fields by the column."""
        layout = Layout(self.format, None, dict(self.namespaces), (), self.columns, self.separator)
        return restored_chunk(markup, layout, needs)
