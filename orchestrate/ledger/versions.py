"""The state in which a run's source had some keys, by which two nights' records are told apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Set

from orchestrate.data import decode
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import (
    HELD_IN_PART,
    HELD_UNKNOWN,
    UNCHANGED,
    AsideEntry,
    LeftOutEntry,
    LoopEntry,
    members_of,
    step_path,
)
from orchestrate.ledger.evidence import skipped_at
from orchestrate.ledger.journal import Journal, batches_of
from orchestrate.ledger.outer import spelled
from orchestrate.ledger.rejects import aside_address


class Versions:
    """What one loop step of a run read under these keys. Records that its filter left out do not count."""

    def __init__(self, journal: Journal, step: str, keys: Set[str | None]) -> None:
        self.run = journal.run
        self.set_aside = set[str]()
        # Each record as it was read. There is none for one that was skipped, or whose run is purged.
        self.read: dict[str, set[bytes]] = defaultdict(set)
        loops = [loop for loop in journal.find(LoopEntry) if step_path(loop.address) == step]
        for loop in loops:
            for key, record in self._records(journal, loop, keys):
                self.read[key].update(filter(None, [record]))
        self._places = [place for loop in loops for place in skipped_at(loop)]
        by_route: dict[str, dict[str, Destination]] = defaultdict(dict)
        for _, there in journal.home.register.writes_of(self.run.id) if self.read else ():
            by_route[there.writer][there.route] = there
        for routes in by_route.values():
            self._places += ((there, len(routes) > 1) for there in routes.values())

    def _records(
        self, journal: Journal, loop: LoopEntry, keys: Set[str | None]
    ) -> Iterator[tuple[str, bytes | None]]:
        for aside in journal.find(AsideEntry, loop=loop.address):
            if aside.key and aside.key in keys:
                self.set_aside.add(aside.key)
                kept = journal.kept(aside_address(loop.address, aside.number))
                yield aside.key, kept and spelled(decode(kept))
        for entry in journal.find(LeftOutEntry, loop=loop.address):
            if entry.code in (UNCHANGED, HELD_UNKNOWN, HELD_IN_PART):
                yield from ((key, None) for key in entry.members().keys or () if key in keys)
        for batch in batches_of(journal, loop.address):
            if found := [(at, key) for at, key in enumerate(members_of(batch).keys or ()) if key in keys]:
                loaded = journal.load_batch(batch.spooled) if batch.spooled and not self.run.purged else None
                records = loaded.originals if loaded and loaded.has_items else None
                yield from ((key, spelled(records[at]) if records else None) for at, key in found)

    def reaches(self, there: Destination) -> bool:
        """Whether the run wrote to this destination, or skipped records that it holds."""
        return any(
            there.origin == own.origin and (there.is_same(own) or (varies and _is_beside(there, own)))
            for own, varies in self._places
        )


def _is_beside(there: Destination, other: Destination) -> bool:
    """Whether two addresses of a step that gives each record its own differ in no more than their ends."""
    return there.is_same(other, at_any_address=True) and there.within[:-1] == other.within[:-1]
