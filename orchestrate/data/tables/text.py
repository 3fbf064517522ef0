"""The lines of a text."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.data import streams
from orchestrate.data.document import Document, ItemsPath
from orchestrate.data.records import DocumentSource
from orchestrate.data.source import REASON_MARK
from orchestrate.data.tables.margins import FoundRow, filled, is_header, kind_of, names_a_column, usual_width
from orchestrate.data.tables.source import csv
from orchestrate.errors import InputError, Place, reading_option


class TextSource(DocumentSource):
    """Each line that is not blank is a record."""

    def __init__(self, document: Document, items: ItemsPath) -> None:
        super().__init__(document, "text")

    def numbered_records(self) -> Iterator[tuple[int, str]]:
        skip, reason = self.document.options.skip or 0, REASON_MARK.encode()
        for first, texts in streams.numbered_lines(self.document.utf8_blocks(), self.name):
            if first == 1 and self.document.format_is_guessed and self.document.options.skip is None:
                self._refuse_a_table([text.decode() for text in texts[:50] if text.strip()])
            for line, text in enumerate(texts, first):
                if line > skip and text.strip() and not text.startswith(reason):
                    yield line, text.decode()

    def _refuse_a_table(self, lines: list[str]) -> None:
        """Spreadsheets save tables as .txt. Read as lines, the header would be the first record."""
        for separator, name in {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}.items():
            found = [FoundRow(0, cells) for cells in csv.reader(lines, delimiter=separator)]
            width = usual_width(found)
            rows = [row for row in found if len(row.cells) == width]
            if (
                width < 2
                or len(rows) < 2
                or 4 * len(rows) < 3 * len(found) - 4
                or not is_header(rows[0].cells)
            ):
                continue
            names = rows[0].cells
            is_named = filled(names) >= max(2, width - 1) and all(
                len(n) < 60 and not kind_of(n) for n in names[:2]
            )
            if is_named and (separator == "\t" or names_a_column(rows[0], rows[1:])):
                fix = f"Give {reading_option('format', 'csv')}. For lines, set format to text."
                raise InputError(
                    f"it looks like a table, with a header and {name}. {fix}", Place(self.name, 1)
                )
