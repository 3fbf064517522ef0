"""The layout that a run keeps of each loop's source, in which its records are written back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from orchestrate.batching import Batch
from orchestrate.batching.handed_down import records_from
from orchestrate.data import Layout, Row, Source, decode, encode, outermost_of
from orchestrate.ledger.entries import LoopEntry
from orchestrate.ledger.journal import Journal


def _address(loop: str) -> str:
    return f"{loop}#layout"


def keep_layout(journal: Journal, loop: str, layout: Layout) -> None:
    journal.keep(_address(loop), encode(layout.stored()))


def kept_layout(journal: Journal, loop: str) -> Layout | None:
    """None if the loop has read no record, or its run is purged."""
    kept = journal.kept(_address(loop))
    return Layout(**decode(kept)) if kept else None


class StreamedLayout:
    """Keeps a workbook's layout for the inner loops of a stream, again whenever reading has added to it."""

    def __init__(self, journal: Journal, loop: str) -> None:
        self._journal, self._loop = journal, loop
        self._extent: object = None

    def update(self, layout: Layout) -> None:
        if layout.untyped is None:
            return
        texts = [len(own.get("untyped") or ()) for own in (vars(layout), *layout.files.values())]
        if (extent := (texts, dict(layout.conventions))) != self._extent:
            self._extent = extent
            keep_layout(self._journal, self._loop, layout)


class FileLayouts:
    """Which of a loop's records can share a file, and still be read as they were in their sources."""

    def __init__(self, loop: LoopEntry, whole: Layout) -> None:
        self._tally, self._whole = loop.tally, whole
        self._by_file: dict[str, tuple[Layout, bytes]] = {}

    def of(self, number: int, record: object) -> tuple[bytes, object]:
        """The record's layout as it is stored, and what else its file's other records must have."""
        layout, stored = self._of_file(self._file_of(number))
        return stored, outermost_of(layout, record)

    def among(self, numbers: Iterable[int]) -> list[Layout]:
        """Those of the files that these records come from."""
        files = dict.fromkeys(map(self._file_of, numbers)) if self._whole.files else [""]
        return list(map(self._whole.of_file, files))

    def _file_of(self, number: int) -> str:
        return self._tally.file_of(number) if self._tally else ""

    def _of_file(self, file: str) -> tuple[Layout, bytes]:
        if file not in self._by_file:
            self._by_file[file] = (own := self._whole.of_file(file)), encode(own.stored())
        return self._by_file[file]


def layout_for_rejects(journal: Journal, source: Source, around: Iterable[tuple[str, Batch]]) -> Layout:
    """The source's own, unless its records are a workbook's rows from one of the loops and batches around.

    Those go back into a workbook, as only that tells 1.125 from "1.125".
    """
    for loop, batch in around:
        whole = kept_layout(journal, loop)
        if whole is None or (entry := journal.get(LoopEntry, loop)) is None:
            continue
        layouts = FileLayouts(entry, whole).among(batch.numbers)
        if not layouts or any(each.untyped is None or each.sheets for each in layouts):
            continue
        rows, columns = records_from(batch, source) or [], tuple(layouts[0].columns)
        if rows and all(type(row) is Row and row.header.names == columns for row in rows):
            texts = {cell for row in rows for cell in row.cells if isinstance(cell, str)}
            untyped = chain.from_iterable(each.untyped or () for each in layouts)
            return replace(layouts[0], untyped=texts.intersection(untyped))
    return source.layout
