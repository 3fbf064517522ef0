"""The lines of a text."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.data import streams
from orchestrate.data.document import Document
from orchestrate.data.source import Chunk, DocumentSource, Needs, ValuesChunk
from orchestrate.data.writing import REASON_COLUMNS


class TextSource(DocumentSource):
    """Each line that is not blank is a record."""

    def __init__(self, document: Document) -> None:
        super().__init__(document, "text")

    def read(self, needs: Needs) -> Iterator[Chunk]:
        skip, reason = self.document.options.skip or 0, f"# {REASON_COLUMNS[1]}: ".encode()
        for line, texts in streams.numbered_lines(self.document.utf8_blocks(), self.name):
            kept = {
                number: text.decode()
                for number, text in enumerate(texts, line)
                if number > skip and text.strip() and not text.startswith(reason)
            }
            yield ValuesChunk(list(kept.values()), 0, list(kept), format="text")
