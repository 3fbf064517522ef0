"""The parts and the writes of the batches at hand, so that a pass asks the database nothing."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from orchestrate.ledger.entries import PartEntry, WriteEntry

_BATCHES_IN_A_PAGE = 128
_PAGES = 32
WorkOn = Callable[[str, int, int], tuple[dict[int, list[PartEntry]], dict[int, list[WriteEntry]]]]


class _CachedPage(NamedTuple):
    parts: dict[int, dict[int, PartEntry]]  # By batch and number.
    writes: dict[tuple[int, int], dict[str, WriteEntry]]  # By batch and part, then by address.

    def add(self, entry: PartEntry | WriteEntry) -> None:
        if isinstance(entry, PartEntry):
            self.parts[entry.batch][entry.number] = entry
        else:
            self.writes[entry.batch, entry.part][entry.address] = entry


class RecentWork:
    """Entries are copied on their way in and out, as their users change them."""

    def __init__(self, work_on: WorkOn) -> None:
        self._work_on = work_on
        self._lock = threading.Lock()
        self._pages: dict[tuple[str, int], _CachedPage] = {}

    def note(self, entry: PartEntry | WriteEntry) -> None:
        """Call it once the entry has been put."""
        with self._lock:
            if (page := self._pages.get((entry.loop, entry.batch // _BATCHES_IN_A_PAGE))) is not None:
                page.add(replace(entry))

    def clear(self) -> None:
        with self._lock:
            self._pages.clear()

    def parts(self, loop: str, batch: int) -> list[PartEntry]:
        with self._lock:
            found = self._page(loop, batch).parts.get(batch)
            return [replace(found[number]) for number in sorted(found)] if found else []

    def writes(self, loop: str, batch: int, parts: Iterable[int]) -> list[WriteEntry]:
        found: list[WriteEntry] = []
        with self._lock:
            writes = self._page(loop, batch).writes
            for part in parts:
                if own := writes.get((batch, part)):
                    found += [replace(own[address]) for address in sorted(own)]
        return found

    def _page(self, loop: str, batch: int) -> _CachedPage:
        number = batch // _BATCHES_IN_A_PAGE
        if (page := self._pages.pop((loop, number), None)) is None:
            page, first = _CachedPage(defaultdict(dict), defaultdict(dict)), number * _BATCHES_IN_A_PAGE
            parts, writes = self._work_on(loop, first, first + _BATCHES_IN_A_PAGE - 1)
            for part in chain.from_iterable(parts.values()):
                page.add(part)
            for write in chain.from_iterable(writes.values()):
                page.add(write)
            if len(self._pages) >= _PAGES:
                del self._pages[next(iter(self._pages))]
        self._pages[loop, number] = page
        return page
