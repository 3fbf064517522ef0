"""An inner loop's record as the outermost loop read it, which is the form that the same flow loads again."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from orchestrate.batching import Batch
from orchestrate.data import Row
from orchestrate.data.row import NestedRow
from orchestrate.ledger.entries import LoopEntry, WriteEntry
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.layouts import FileLayouts, kept_layout
from orchestrate.ledger.outer import OuterBatches, positions_by_spelling, spelled


class ReadRecord(NamedTuple):
    loop: LoopEntry
    number: int
    record: Any
    line: int


class AsRead:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._outer = journal, OuterBatches(journal)
        self._contents = lru_cache(maxsize=8)(_contents_of)
        self._layouts: dict[str, FileLayouts | None] = {}

    def layouts_of(self, loop: LoopEntry) -> FileLayouts | None:
        """None if the loop has read no record, or its run is purged."""
        if loop.address not in self._layouts:
            layout = kept_layout(self._journal, loop.address)
            self._layouts[loop.address] = FileLayouts(loop, layout) if layout else None
        return self._layouts[loop.address]

    def file_for(self, read: ReadRecord) -> tuple[bytes, object]:
        """Equal for the records that can share a file. It starts with their layout as it is stored."""
        layouts = self.layouts_of(read.loop)
        assert layouts
        return layouts.of(read.number, read.record)

    def of(self, inner: ReadRecord) -> ReadRecord:
        """It stays as it is if it is made of an outer record. A join may have made several of one."""
        around = self._outer.around(inner.loop.address)
        if around is None or around[1].primary or not self.layouts_of(around[0]):
            return inner
        loop, batch, _ = around
        originals, positions = self._contents(batch)
        if twins := positions.get(spelled(inner.record)):
            at = inner.number - 1 if inner.number - 1 in twins else twins[0]
            return self.of(ReadRecord(loop, batch.numbers[at], originals[at], batch.lines[at]))
        for number, record in zip(batch.numbers, originals, strict=True) if type(inner.record) is Row else ():
            if isinstance(record, NestedRow) and (found := record.with_only(inner.record, inner.number - 1)):
                # The outer loop's own write would send the record again, now without its other rows.
                if self._journal.find(WriteEntry, loop=loop.address, batch=batch.number):
                    return inner._replace(line=found[1])
                return ReadRecord(loop, number, *found)
        return inner


def _contents_of(batch: Batch) -> tuple[list[Any], dict[bytes | None, list[int]]]:
    """Its records as they were read, and their positions."""
    return batch.originals, positions_by_spelling(batch)
