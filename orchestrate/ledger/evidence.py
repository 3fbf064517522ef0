"""What happened to each record, and how that is known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from heapq import merge
from itertools import chain, groupby, repeat
from operator import add
from typing import Any, NamedTuple

import msgspec

from orchestrate.ledger.accounts import INNER_LOOP, UNTOUCHED, Accounts, BatchAccount, Mark
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import AsideEntry, LeftOutEntry, LoopEntry, Members, members_of
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outer import OuterBatches
from orchestrate.outcomes import Outcome


class RecordEvidence(NamedTuple):
    loop: str
    record: int
    key: str | None
    source: str
    line: int | None
    batch: int | None
    outcome: str
    import_id: str | None
    message: str
    time: str | None
    known_by: str
    destination: str | None = None
    request_hash: str | None = None
    server_id: str | None = None
    warning: str | None = None

    def is_called(self, name: str | int) -> bool:
        """Text names a record by its key if it has one, and anything else by its number."""
        return str(name) == (self.key if isinstance(name, str) and self.key else str(self.record))


_Places = dict[tuple[str, int], dict[str, RecordEvidence]]  # What each batch handed on, by key.


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


class Evidence:
    """A run's list of records, in which the loop that sent a record answers for it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.accounts, self.around = Accounts(journal), OuterBatches(journal)
        self._writing = {loop.address for loop in self.accounts.loops if loop.may_write}
        self._senders: dict[tuple[str, int], list[LoopEntry]] = defaultdict(list)  # By the batch around them.
        for loop in self.accounts.loops:
            if loop.outer and loop.may_write and loop.listed:
                self._senders[loop.outer[:2]].append(loop)

    def lists(self, loop: LoopEntry, account: BatchAccount) -> bool:
        """An outer loop answers for what an inner one only reads. A turn or a branch counts if it sent."""
        only_reads = loop.outer is not None and loop.outer[0] in self._writing and not loop.may_write
        return loop.listed and not only_reads and bool(loop.has_records or account.writes)

    def hands_on(self, loop: str, batch: int) -> bool:
        """Whether a loop inside this batch may send."""
        return (loop, batch) in self._senders

    def __iter__(self) -> Iterator[RecordEvidence]:
        """Every record that each loop read: those in batches, by batch, then those left out, by number."""
        handing_on = {loop for loop, _ in self._senders}
        places: _Places = defaultdict(dict)
        for loop in self.accounts.loops:
            rows: Iterator[RecordEvidence] = chain(self._batched(loop), self._unbatched(loop))
            if loop.outer and (outer := places.get(loop.outer[:2])):
                rows = map(partial(_with_its_place, outer), rows)
            yield from self._less_those_handed_on(loop, rows, places) if loop.address in handing_on else rows

    def _batched(self, loop: LoopEntry) -> Iterator[RecordEvidence]:
        return chain.from_iterable(
            _rows_of(loop, batch.number, self.around.members_of(batch), account)
            for batch, account in self.accounts.of(loop)
            if self.lists(loop, account)
        )

    def _unbatched(self, loop: LoopEntry) -> Iterator[RecordEvidence]:
        journal = self._journal
        left_out = (
            _left_out(journal, loop, entry) for entry in journal.find(LeftOutEntry, loop=loop.address)
        )
        invalid = (
            _never_left(loop, aside.number, "invalid", aside.reason, aside.key, aside.line)
            for aside in journal.find(AsideEntry, loop=loop.address)
        )
        return iter(merge(invalid, *left_out, key=lambda found: found.record))

    def _less_those_handed_on(
        self, loop: LoopEntry, rows: Iterable[RecordEvidence], places: _Places
    ) -> Iterator[RecordEvidence]:
        """A record that an inner loop lists under the same key has its outcome there, not its batch's."""
        for number, batch_rows in groupby(rows, lambda row: row.batch or 0):
            own, senders = list(batch_rows), self._senders.get((loop.address, number), ())
            inside = {key for inner in senders for key in self._keys_in(inner) if key}
            # Keys that only overlap are those of other things, such as an order's lines.
            sent = inside if inside <= {row.key for row in own} else set()
            for row in own:
                if row.key in sent and row.known_by in (INNER_LOOP, UNTOUCHED.basis):
                    places[loop.address, number][row.key] = row
                else:
                    yield row

    def _keys_in(self, loop: LoopEntry) -> Iterator[str | None]:
        for batch, _ in self.accounts.of(loop):
            yield from self.around.members_of(batch).keys or ()
        yield from (row.key for row in self._unbatched(loop))


def _with_its_place(outer: dict[str, RecordEvidence], row: RecordEvidence) -> RecordEvidence:
    place = outer.get(row.key or "")
    return row._replace(source=place.source, line=place.line) if place else row


def undelivered(journal: Journal) -> dict[tuple[str, int], Outcome]:
    """The outcome of each batched record that was not accepted, by its loop and number."""
    accounts, found = Accounts(journal), dict[tuple[str, int], Outcome]()
    for loop in accounts.loops:
        for batch, account in accounts.of(loop):
            for mark, positions in account.runs():
                if mark.outcome is not Outcome.ACCEPTED:
                    numbers = members_of(batch).numbers
                    found.update({(loop.address, numbers[at]): mark.outcome for at in positions})
    return found


def _rows_of(
    loop: LoopEntry, batch: int, members: Members, account: BatchAccount
) -> Iterator[RecordEvidence]:
    endings: list[tuple[Any, ...]] = [()] * account.count
    for mark, positions in account.runs():
        ending = (batch, *_what_it_says(mark), None, None)
        for position in positions:
            endings[position] = ending
    if any(write.judgement.ids or write.judgement.warnings for write in account.writes):
        endings = [(*ending[:-2], *_remarks(account.marks(at).values())) for at, ending in enumerate(endings)]
    has_files = loop.tally and len(loop.tally.files)
    sources = map(loop.source_of, members.numbers) if has_files else repeat(loop.source)
    lines = (line or None for line in members.lines)
    starts = zip(repeat(loop.address), members.numbers, members.keys or repeat(None), sources, lines)
    return map(tuple.__new__, repeat(RecordEvidence), map(add, starts, endings))


def _what_it_says(mark: Mark) -> tuple[str | None, ...]:
    """The fields of RecordEvidence from `outcome` to `request_hash`."""
    if (write := mark.write) is None:
        return mark.outcome.value, None, mark.message, None, mark.basis, None, None
    said = mark.outcome.value, write.receipt or None, mark.message, timestamp(write.time), mark.basis
    return *said, write.destination, write.request_hash


def _remarks(marks: Iterable[Mark]) -> tuple[str | None, str | None]:
    """The first id that a write of the body got for a record, and every write's warning."""
    said = [(mark.write.judgement, mark.at) for mark in marks if mark.write]
    ids = (judgement.ids[at] for judgement, at in said if at in judgement.ids)
    warnings = (judgement.warnings[at] for judgement, at in said if at in judgement.warnings)
    return next(ids, None), " | ".join(warnings) or None


def _never_left(
    loop: LoopEntry, number: int, outcome: str, reason: str, key: str | None = None, line: int = 0
) -> RecordEvidence:
    return RecordEvidence(
        loop.address,
        number,
        key,
        loop.source_of(number),
        line or None,
        None,
        outcome,
        None,
        reason,
        None,
        "never left",
    )


def skipped_at(loop: LoopEntry) -> list[tuple[Destination, bool]]:
    """The destinations that hold the records which a loop skipped, and whether each one's address varies."""
    return msgspec.convert(loop.skipped_at, list[tuple[Destination, bool]])


def _left_out(journal: Journal, loop: LoopEntry, entry: LeftOutEntry) -> Iterator[RecordEvidence]:
    members, ids = entry.members(), dict[str, str]()
    for there, varies in skipped_at(loop):
        ids = journal.home.register.server_ids(journal.run.id, there, varies, members.keys or ()) | ids
    for number, line, key in sorted(
        zip(members.numbers, members.lines, members.keys or repeat(""), strict=False)
    ):
        found = _never_left(loop, number, entry.column, entry.cause, key or None, line)
        yield found._replace(server_id=ids[key]) if key in ids else found
