"""The layout that a run keeps of each loop's source, in which its records are written back."""

from __future__ import annotations

from dataclasses import replace

from orchestrate.data import Layout, decode, encode, outermost_of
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
    """Keeps a workbook's layout as a stream reads it, since a later session may not read as far."""

    def __init__(self, journal: Journal, loop: str) -> None:
        self._journal, self._loop = journal, loop
        self._extent: object = None

    def update(self, layout: Layout) -> None:
        if layout.untyped is None:
            return
        extent = [len(own.get("untyped") or ()) for own in (vars(layout), *layout.files.values())]
        if extent != self._extent:
            self._extent = extent
            self.keep(layout)

    def keep(self, layout: Layout) -> None:
        """The passes that have found the conventions so far do not run again."""
        earlier = kept_layout(self._journal, self._loop) or layout
        keep_layout(self._journal, self._loop, replace(layout, conventions=earlier.conventions))


class FileLayouts:
    """Which of a loop's records can share a file, and still be read as they were in their sources."""

    def __init__(self, loop: LoopEntry, whole: Layout) -> None:
        self._tally, self._whole = loop.tally, whole
        self._by_file: dict[str, tuple[Layout, bytes]] = {}

    def of(self, number: int, record: object) -> tuple[bytes, object]:
        """The record's layout as it is stored, and what else its file's other records must have."""
        layout, stored = self._of_file(self._file_of(number))
        return stored, outermost_of(layout, record)

    def layout_of(self, number: int) -> Layout:
        return self._of_file(self._file_of(number))[0]

    def _file_of(self, number: int) -> str:
        return self._tally.file_of(number) if self._tally else ""

    def _of_file(self, file: str) -> tuple[Layout, bytes]:
        if file not in self._by_file:
            self._by_file[file] = (own := self._whole.of_file(file)), encode(own.stored())
        return self._by_file[file]
