"""Tracing an inner loop's records to the outer loop that read them, which has their keys and their lines."""

from __future__ import annotations

from functools import lru_cache
from itertools import chain

from orchestrate.batching import Batch
from orchestrate.data import Document, encode
from orchestrate.errors import OrchestrateError
from orchestrate.ledger.entries import BatchEntry, LoopEntry, Members, members_of
from orchestrate.ledger.journal import Journal


def why_contents_are_gone(journal: Journal) -> str:
    """Say why the run's records are no longer kept; empty if they are."""
    if journal.run.mode == "plan":
        return "A plan does not keep its records."
    if journal.run.purged:
        return "This run has been purged, so its records are gone."
    if not (journal.folder / "spool").exists():
        return "This run kept no records, as it had none to send again."
    return ""


def spelled(record: object) -> bytes | None:
    try:
        return record.content if isinstance(record, Document) else encode(record)
    except OrchestrateError:
        return None


def positions_of(inner: Batch, by_record: dict[bytes | None, int]) -> list[int] | None:
    """Where an inner batch's records stand in an outer one; None unless each has a place of its own."""
    found = [by_record.get(spelled(item), -1) for item in inner.records]
    return None if -1 in found or len(set(found)) < len(found) else found


def positions_by_record(batch: Batch) -> dict[bytes | None, int]:
    """An inner loop may go through the batch's records, or through its body. Twins have no one position."""
    return {each: at[0] if len(set(at)) == 1 else -1 for each, at in positions_by_spelling(batch).items()}


def positions_by_spelling(batch: Batch) -> dict[bytes | None, list[int]]:
    """Where each record stands, as it is or as its fragment. An inner loop may go through the body too."""
    positions: dict[bytes | None, list[int]] = {}
    for spellings in (map(spelled, batch.records), batch.fragments):
        for at, each in enumerate(spellings):
            positions.setdefault(each, []).append(at)
    return positions | {None: []}


class OuterBatches:
    """The batches of one run in which an inner loop wrote."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.around = lru_cache(maxsize=8)(self._read)

    def holding(self, loop: str, inner: Batch) -> tuple[LoopEntry, Batch] | None:
        """The outer loop, and these records as it had them. None if they are only made from its records."""
        if (around := self.around(loop)) is None:
            return None
        outer, batch, positions = around
        found = positions_of(inner, positions)
        return None if found is None else (outer, batch.with_rows(batch.rows.take(found)))

    def behind(self, entry: BatchEntry) -> Batch | None:
        """The records of an inner loop's batch, as the outer loop had them."""
        if not (entry.spooled and self.is_inside_one(entry.loop)):
            return None
        found = self.holding(entry.loop, self._journal.load_batch(entry.spooled))
        return found[1] if found else None

    def members_of(self, entry: BatchEntry) -> Members:
        """A batch's members, with the outer loop's keys if it has none, and the outer loop's lines."""
        members = members_of(entry)
        if (outer := self.behind(entry)) is None:
            return members
        return Members(members.numbers, outer.lines, members.keys or outer.keys)

    def places(self, inner: LoopEntry, entries: list[BatchEntry]) -> list[list[int]] | None:
        """The positions in the outer batch of each inner batch's records, if all have one of their own."""
        outer = inner.outer and inner.has_records and self._journal.get(BatchEntry, *inner.outer[:2])
        if not outer or outer.count < max(2, sum(entry.count for entry in entries)):
            return None
        keys = [members_of(entry).keys or [] for entry in entries]
        by_key = {key: at for at, key in enumerate(members_of(outer).keys or ())}
        found: list[list[int]] = []
        if len(by_key) == outer.count and sorted(chain(*keys)) == sorted(by_key):  # Keys outlive a purge.
            found = [[by_key[key] for key in own] for own in keys]
        elif (around := self.around(inner.address)) and all(entry.spooled for entry in entries):
            batches = (self._journal.load_batch(entry.spooled) for entry in entries if entry.spooled)
            found = [(batch.has_items and positions_of(batch, around[2])) or [] for batch in batches]
        return found if len({*chain(*found)}) == sum(entry.count for entry in entries) else None

    def is_inside_one(self, loop: str) -> bool:
        return self.around(loop) is not None

    def _read(self, address: str) -> tuple[LoopEntry, Batch, dict[bytes | None, int]] | None:
        journal = self._journal
        inner = journal.get(LoopEntry, address)
        is_kept = not why_contents_are_gone(journal)
        if not (is_kept and inner and inner.outer and inner.may_write and inner.has_records):
            return None
        outer, entry = journal.get(LoopEntry, inner.outer[0]), journal.get(BatchEntry, *inner.outer[:2])
        if not (outer and outer.has_records and entry and entry.spooled):
            return None
        batch = journal.load_batch(entry.spooled)
        return outer, batch, positions_by_record(batch)
