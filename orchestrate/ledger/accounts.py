"""Each record's outcome, derived from the writes that bear on it. No count is ever stored."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrate.batching.outcomes import PRECEDENCE, Outcome, worst
from orchestrate.ledger.entries import BatchEntry, LoopEntry, PartEntry, WriteEntry
from orchestrate.ledger.journal import ON_THE_SERVER, Journal


class Mark(NamedTuple):
    """What one write, inner loop or unfinished pass says of one record."""

    outcome: Outcome
    message: str = ""
    basis: str = ""
    write: WriteEntry | None = None
    at: int = 0  # The record's position in that write's request.


UNTOUCHED = Mark(Outcome.NOT_SENT, basis="no write")
_UNFINISHED = Mark(Outcome.NOT_SENT, "its batch stopped before a write", "never left")


class BatchAccount:
    """One batch's parts and writes, and what the loops inside it came to, by part."""

    def __init__(
        self,
        count: int,
        parts: Sequence[PartEntry],
        writes: Sequence[WriteEntry],
        inner: Sequence[tuple[int, Outcome]] = (),
        only: Sequence[int] | None = None,
    ) -> None:
        """`only`: all that will be asked about, which every one of these parts holds."""
        self.count, self.parts, self.writes, self.inner = count, parts, writes, inner
        self._unfinished = {part.number for part in parts if part.unfinished}
        self._whole = {part.number for part in parts if part.state == "succeeded" and not part.unfinished}
        self._writes_of: dict[int, list[WriteEntry]] = defaultdict(list)
        for write in writes:
            self._writes_of[write.part].append(write)
        self._later: dict[int, list[tuple[int, int]]] = {}  # Each later part that holds a record, and where.
        for part in parts:
            for position in (only or part.positions) if part.positions else ():
                self._later.setdefault(position, []).append(
                    (part.number, bisect_left(part.positions or (), position))
                )

    def marks(self, position: int) -> dict[str, Mark]:
        """By write of the body. A later part's word replaces an earlier one's."""
        marks: dict[str, Mark] = {}
        holding = dict([(0, position), *self._later.get(position, ())])
        for part, at in holding.items():
            for write in self._writes_of.get(part, ()):
                marks[write.site] = Mark(*write.judgement.of(at), write.judgement.basis, write, at)
        if (last := max(holding)) and last in self._whole:  # A failed write that it went without is not due.
            marks = {
                site: mark
                for site, mark in marks.items()
                if mark.outcome in ON_THE_SERVER or self._is_due(mark, last)
            } or marks
        for index, (part, outcome) in enumerate(self.inner):
            if part in holding:
                marks[f"inner {index}"] = Mark(outcome, basis="inner loop")
        if last in self._unfinished:
            marks["unfinished"] = _UNFINISHED
        return marks

    def _is_due(self, mark: Mark, last: int) -> bool:
        """Whether the last part made this write, or replayed it for records that were settled otherwise."""
        write = mark.write
        if write is None or write.part == last or not write.awaited:
            return write is not None and write.part == last
        positions = next(part.positions or [] for part in self.parts if part.number == last)
        places = (dict([(0, each), *self._later[each]])[write.part] for each in positions)
        return any(write.judgement.of(at)[0] in ON_THE_SERVER for at in places)

    def mark(self, position: int) -> Mark:
        """The mark that decides this record's outcome."""
        return min(self.marks(position).values(), key=lambda m: PRECEDENCE[m.outcome], default=UNTOUCHED)

    @property
    def touched(self) -> bool:
        return bool(self.writes or self.inner or self._unfinished)

    def runs(self) -> Iterator[tuple[Mark, Sequence[int]]]:
        """Each deciding mark with the positions it holds for; the usual records are looked at once."""
        odd = set(self._later).union(*(write.judgement.exceptions for write in self._writes_of.get(0, ())))
        usual = [at for at in range(self.count) if at not in odd] if odd else range(self.count)
        if usual:
            yield self.mark(usual[0]), usual
        for position in sorted(odd):
            yield self.mark(position), [position]

    def counts(self) -> Counter[Outcome]:
        counts: Counter[Outcome] = Counter()
        for mark, positions in self.runs():
            counts[mark.outcome] += len(positions)
        return counts

    def last_parts(self) -> list[PartEntry]:
        """The parts that have the last word on at least one record."""
        handed_on: Counter[int] = Counter()
        for part in self.parts:
            handed_on[part.parent] += len(part.positions or ())
        return [p for p in self.parts if handed_on[p.number] < len(p.positions or range(self.count))]


def is_failure(mark: Mark) -> bool:
    """Not sent is a failure only where a write was due."""
    if mark.outcome is not Outcome.NOT_SENT:
        return mark.outcome is not Outcome.ACCEPTED
    return mark is _UNFINISHED or (mark.write is not None and not mark.write.validate_only)


class Accounts:
    """The accounts of a run's loops: all of them, or one and those inside it."""

    def __init__(self, journal: Journal, within: str | None = None) -> None:
        self._journal = journal
        if within is None:
            loops = journal.find(LoopEntry)
        else:
            loops = journal.find(LoopEntry, address=within) + journal.under(LoopEntry, within)
        self.loops = sorted(
            (loop for loop in loops if loop.address == within or not _is_superseded(journal, loop)),
            key=lambda loop: loop.order,
        )
        self._inner: dict[tuple[str, int], list[tuple[int, Outcome]]] = defaultdict(list)
        for loop in reversed(self.loops):  # Inner loops first: their outcome bears on the outer batch.
            if loop.outer and loop.address != within:
                outcomes = {o for _, account in self.of(loop) if account.touched for o in account.counts()}
                if outcomes:
                    outer, batch, part = loop.outer
                    self._inner[outer, batch].append((part, worst(outcomes)))

    def of(self, loop: LoopEntry) -> Iterator[tuple[BatchEntry, BatchAccount]]:
        for page in pages(self._journal, loop.address):
            parts, writes = self._journal.work_on(loop.address, page[0].number, page[-1].number)
            for batch in page:
                inner = self._inner.get((loop.address, batch.number), ())
                mine = parts.get(batch.number, ()), writes.get(batch.number, ())
                yield batch, BatchAccount(batch.count, *mine, inner)


def _is_superseded(journal: Journal, loop: LoopEntry) -> bool:
    """Whether it is in a part that has handed records on. Later parts then make its writes."""
    inner: LoopEntry | None = loop
    while loop.may_write and inner and inner.outer:
        outer, batch, number = inner.outer
        if any(p.number and p.parent == number for p in journal.find(PartEntry, loop=outer, batch=batch)):
            return True
        inner = journal.get(LoopEntry, outer)
    return False


def pages(journal: Journal, loop: str) -> Iterator[list[BatchEntry]]:
    """A loop's batches, some thousands at a time."""
    after = 0
    while page := journal.batch_entries(loop, after):
        yield page
        after = page[-1].number
