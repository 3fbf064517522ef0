"""What happened to each record, and how that is known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from heapq import merge
from itertools import groupby, repeat
from operator import add
from typing import Any, NamedTuple

import msgspec

from orchestrate.ledger.accounts import INNER_LOOP, Accounts, Mark
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import AsideEntry, LeftOutEntry, LoopEntry, members_of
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


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def evidence(journal: Journal) -> Iterator[RecordEvidence]:
    """Every record that each loop read: those in batches, by batch, then those left out, by number."""
    accounts, around = Accounts(journal), OuterBatches(journal)
    writing = {loop.address for loop in accounts.loops if loop.may_write}
    handing_on = {loop.outer[0] for loop in accounts.loops if loop.outer and loop.may_write and loop.listed}
    places: dict[tuple[str, int], dict[str, RecordEvidence]] = defaultdict(dict)  # Of what was handed on.
    for loop in accounts.loops:
        only_reads = loop.outer is not None and loop.outer[0] in writing and not loop.may_write
        if loop.listed and not only_reads:  # The outer loop's rows answer for the others.
            rows = _batched(accounts, around, loop)
            if loop.outer and (outer := places.get(loop.outer[:2])):
                rows = map(partial(_with_its_place, outer), rows)
            if loop.address in handing_on:
                rows = _less_those_handed_on(accounts, around, loop, rows, places)
            yield from rows
        left_out = (
            _left_out(journal, loop, entry) for entry in journal.find(LeftOutEntry, loop=loop.address)
        )
        invalid = (
            _unbatched(loop, aside.number, "invalid", aside.reason, aside.key, aside.line)
            for aside in journal.find(AsideEntry, loop=loop.address)
        )
        yield from merge(invalid, *left_out, key=lambda found: found.record)


def _less_those_handed_on(
    accounts: Accounts,
    around: OuterBatches,
    loop: LoopEntry,
    rows: Iterable[RecordEvidence],
    places: dict[tuple[str, int], dict[str, RecordEvidence]],
) -> Iterator[RecordEvidence]:
    """A record that an inner loop sent under the same key has its outcome there, not its whole batch's."""
    inside: dict[int, set[str]] = defaultdict(set)
    for inner in accounts.loops:
        if inner.outer and inner.outer[0] == loop.address and inner.may_write:
            for batch, _ in accounts.of(inner):
                inside[inner.outer[1]].update(around.members_of(batch).keys or ())
    for number, batch_rows in groupby(rows, lambda row: row.batch or 0):
        own = list(batch_rows)
        # Keys that only overlap are those of other things, such as an order's lines.
        sent = inside[number] if inside[number] <= {row.key for row in own} else set()
        for row in own:
            if row.key and row.known_by == INNER_LOOP and row.key in sent:
                places[loop.address, number][row.key] = row
            else:
                yield row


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


def _batched(accounts: Accounts, around: OuterBatches, loop: LoopEntry) -> Iterator[RecordEvidence]:
    for batch, account in accounts.of(loop):
        if not (loop.has_records or account.writes):  # A turn or a branch counts only by what it sent.
            continue
        members = around.members_of(batch)
        endings: list[tuple[Any, ...]] = [()] * batch.count
        for mark, positions in account.runs():
            ending = (batch.number, *_what_it_says(mark), None, None)
            for position in positions:
                endings[position] = ending
        if any(write.judgement.ids or write.judgement.warnings for write in account.writes):
            endings = [
                (*ending[:-2], *remarks(account.marks(at).values())) for at, ending in enumerate(endings)
            ]
        has_files = loop.tally and len(loop.tally.files)
        sources = map(loop.source_of, members.numbers) if has_files else repeat(loop.source)
        lines = (line or None for line in members.lines)
        starts = zip(repeat(loop.address), members.numbers, members.keys or repeat(None), sources, lines)
        yield from map(tuple.__new__, repeat(RecordEvidence), map(add, starts, endings))


def _what_it_says(mark: Mark) -> tuple[str | None, ...]:
    """The fields of RecordEvidence from `outcome` to `request_hash`."""
    if (write := mark.write) is None:
        return mark.outcome.value, None, mark.message, None, mark.basis, None, None
    said = mark.outcome.value, write.receipt or None, mark.message, timestamp(write.time), mark.basis
    return *said, write.destination, write.request_hash


def remarks(marks: Iterable[Mark]) -> tuple[str | None, str | None]:
    """The first id that a write of the body got for a record, and every write's warning."""
    said = [(mark.write.judgement, mark.at) for mark in marks if mark.write]
    ids = (judgement.ids[at] for judgement, at in said if at in judgement.ids)
    warnings = (judgement.warnings[at] for judgement, at in said if at in judgement.warnings)
    return next(ids, None), " | ".join(warnings) or None


def _unbatched(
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
        found = _unbatched(loop, number, entry.column, entry.cause, key or None, line)
        yield found._replace(server_id=ids[key]) if key in ids else found
