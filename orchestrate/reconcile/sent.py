"""What was last sent under each key. Many contents wait on disk, so only the keys take memory."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from orchestrate.batching import Batch
from orchestrate.batching.batch import amounts_in
from orchestrate.batching.collation import key_text
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.spill import MEMORY_BYTES, SpillFile
from orchestrate.connectors.soap.envelopes import bare
from orchestrate.data import commonest_separator, picked, to_markup
from orchestrate.data.tables.source import csv
from orchestrate.outcomes import ON_THE_SERVER, Outcome
from orchestrate.reconcile.load import Shipment
from orchestrate.reconcile.trees import Spelling

PURGED = Spelling("purged")


class Contents(NamedTuple):
    """What one write sent, as the server's records: one for each record, or one for the whole batch."""

    spelling: Spelling
    contents: Sequence[bytes]
    keys: Sequence[str]  # Empty where the load declares none.
    amounts: dict[str, list[Decimal]]  # For each of the batch's records.


def contents_in(shipment: Shipment, is_document: bool) -> Contents:
    entry = shipment.entry
    keys = list(map(key_text, entry.key)) if is_document and entry.key else shipment.keys()
    if is_document and len(keys) > 1:
        keys = []
    if (batch := shipment.batch(entry)) is None:
        return Contents(PURGED, [b""] * (1 if is_document else shipment.write.count), keys, {})
    outer = shipment.handed_on()
    amounts = (amounts_in(outer[1]) if outer else {}) | amounts_in(batch)
    format, body = shipment.body() or (batch.format, batch.body if is_document else b"")
    if body:
        return Contents(Spelling(format), [bare(body) if format == "xml" else body], keys, amounts)
    return Contents(*_records_of(batch), keys, amounts)


def _records_of(batch: Batch) -> tuple[Spelling, Sequence[bytes]]:
    if batch.fragments and batch.format == "xml":
        return Spelling.inside(batch.header), batch.fragments
    if batch.fragments and batch.format == "json":
        return Spelling("json"), batch.fragments
    if batch.fragments and batch.format == "jsonl":  # An action may stand on a line before its document.
        return Spelling("json"), [fragment.rpartition(b"\n")[2] for fragment in batch.fragments]
    if batch.format == "csv" and (heading := batch.header.decode().strip().rpartition("\n")[2]):
        separator = commonest_separator(heading)
        columns = tuple(next(csv.reader([heading.lstrip("\ufeff")], delimiter=separator)))
        return Spelling("csv", columns=columns, separator=separator), batch.fragments
    records = batch.records
    format = "xml" if getattr(type(records[0]), "tree", None) and records[0].format == "xml" else "json"
    return Spelling(format), [to_markup(record, format) for record in records]


class Whence(NamedTuple):
    shipment: Shipment
    position: int  # In its write.


class SentRecords:
    """Each key's latest delivery has a slot. Those of one write are consecutive."""

    def __init__(self, is_document: bool) -> None:
        self.is_document = is_document
        self.slots: dict[str, int] = {}
        self.unknown: dict[int, dict[str, Decimal]] = {}  # With what it adds to the totals if it arrived.
        self.before: dict[int, int] = {}  # For an unknown slot, that of the key's last accepted delivery.
        self.twins: dict[int, list[int]] = defaultdict(list)  # Further records of one run under a slot's key.
        self.totals: dict[str, Decimal] = {}  # Of the accepted records.
        self.spellings: set[Spelling] = set()
        self._file = SpillFile(MEMORY_BYTES)
        self._starts, self._positions = array("Q"), array("I")
        self._writes: list[tuple[Shipment, Spelling]] = []

    def __len__(self) -> int:
        return len(self._positions)

    def add(
        self, shipment: Shipment, keys_of: Callable[[Contents], Sequence[str]], left_out: Collection[int]
    ) -> None:
        """Take what no newer write has replaced, less the positions that a later group has `left_out`."""
        write, found = shipment.write, contents_in(shipment, self.is_document)
        keys, first = keys_of(found), len(self)
        is_plain = write.outcomes == {Outcome.ACCEPTED} and len(set(keys)) == len(keys)
        if is_plain and not left_out and self.slots.keys().isdisjoint(keys):
            kept: Sequence[int] = range(len(keys))
            self.slots.update(zip(keys, range(first, first + len(keys)), strict=True))
            self._count({name: exact_sum(amounts) for name, amounts in found.amounts.items()})
        else:
            kept = list(self._newest(shipment, found, keys, left_out))
        if kept:
            self._starts.append(first)
            self._writes.append((shipment, found.spelling))
            self.spellings.add(found.spelling)
            self._positions.extend(kept)
            self._file.extend(found.contents if len(kept) == len(keys) else picked(found.contents, kept))

    def _newest(
        self, shipment: Shipment, found: Contents, keys: Sequence[str], left_out: Collection[int]
    ) -> Iterator[int]:
        write, first = shipment.write, len(self)
        slot = first
        for at, key in enumerate(keys):
            outcome = write.outcome_of(at)
            if self.is_document:
                outcome = Outcome.UNKNOWN if write.is_in_doubt else Outcome.ACCEPTED
            if outcome not in ON_THE_SERVER or at in left_out:
                continue
            amounts = {
                name: exact_sum(each) if self.is_document else each[at]
                for name, each in found.amounts.items()
            }
            if (newer := self.slots.setdefault(key, slot)) == slot:
                if outcome is Outcome.UNKNOWN:
                    self.unknown[slot] = amounts
                else:
                    self._count(amounts)
            elif newer >= first or self.whence(newer).shipment.run is shipment.run:
                self.twins[newer].append(slot)
            elif newer in self.unknown and newer not in self.before and outcome is Outcome.ACCEPTED:
                self.before[newer] = slot
                changes = self.unknown[newer]
                for name in changes.keys() & amounts.keys():
                    changes[name] = exact_sum((changes[name], amounts[name].copy_negate()))
                self._count(amounts)
            else:
                continue
            slot += 1
            yield at

    def _count(self, amounts: dict[str, Decimal]) -> None:
        for name, amount in amounts.items():
            self.totals[name] = exact_sum((self.totals.get(name, Decimal(0)), amount))

    def count_as_delivered(self, slot: int) -> None:
        self._count(self.unknown[slot])

    def whence(self, slot: int) -> Whence:
        return Whence(self._writes[bisect_right(self._starts, slot) - 1][0], self._positions[slot])

    def spelling(self, slot: int) -> Spelling:
        return self._writes[bisect_right(self._starts, slot) - 1][1]

    def contents(self, slots: Sequence[int]) -> list[bytes]:
        return self._file.gathered(slots)

    def tree(self, slot: int) -> Any:
        """None if its run is purged."""
        spelling = self.spelling(slot)
        return None if spelling is PURGED else spelling.trees(self.contents([slot]))[0]

    def trees(self, slots: Sequence[int]) -> list[Any]:
        if len(self.spellings) == 1 and PURGED not in self.spellings:
            return next(iter(self.spellings)).trees(self.contents(slots))
        return list(map(self.tree, slots))
