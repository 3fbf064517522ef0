"""Each record's outcome, derived from the writes that bear on it. No count is ever stored."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, groupby, repeat
from typing import NamedTuple

from orchestrate.ledger.blocks import entries_in
from orchestrate.ledger.database import PAGE
from orchestrate.ledger.entries import (
    BatchEntry,
    LoopEntry,
    PartEntry,
    WriteEntry,
    are_alternatives,
    members_of,
)
from orchestrate.ledger.journal import Journal, stored_pages
from orchestrate.ledger.outer import OuterBatches
from orchestrate.outcomes import ON_THE_SERVER, PRECEDENCE, Outcome, worst
from orchestrate.portions import in_portions


class Mark(NamedTuple):
    """What one write, inner loop or unfinished pass says of one record."""

    outcome: Outcome
    message: str = ""
    basis: str = ""
    write: WriteEntry | None = None
    at: int = 0  # The record's position in that write's request.

    @property
    def is_on_the_server(self) -> bool:
        return self.outcome in ON_THE_SERVER

    @property
    def is_failure(self) -> bool:
        """Not sent is a failure only where a write was due."""
        if self.outcome is not Outcome.NOT_SENT:
            return self.outcome is not Outcome.ACCEPTED and self.basis != UNTRACED
        return self is UNFINISHED or (self.write is not None and not self.write.validate_only)


def mark_of(write: WriteEntry, at: int) -> Mark:
    return Mark(*write.judgement.of(at), write.judgement.basis_of(at), write, at)


INNER_LOOP = "inner loop"  # The basis of a mark from there: the record's own, or else the worst in the batch.
UNTOUCHED = Mark(Outcome.NOT_SENT, basis="no write")
UNFINISHED = Mark(Outcome.NOT_SENT, "its batch stopped before a write", "never left")
_LATER = "later step"
# A later step sent something made from its fold. That step's own outcome decides how the run ends.
UNTRACED = "not traced"
_WHOLE = -1  # In place of a position: every record of the batch.


class _Inside(NamedTuple):
    """What a loop inside a part did with the batch's records."""

    part: int
    outcomes: Mapping[int, Outcome]  # By position.
    writes_last: bool


class BatchAccount:
    """The outcomes of one batch's records, from its parts, its writes and the loops inside it."""

    def __init__(
        self,
        count: int,
        parts: Sequence[PartEntry],
        writes: Sequence[WriteEntry],
        inner: Sequence[_Inside] = (),
        only: Sequence[int] | None = None,
        later: Mapping[int, Mark] | None = None,
    ) -> None:
        """`only` limits the account to these positions. Each of the parts must hold them all.

        `later` has, by position, the outcomes of what carried the batch in a fold after the loop.
        """
        self._carried = later or {}
        self.count, self.parts, self.writes, self.inner = count, parts, writes, inner
        self._unfinished = {part.number for part in parts if part.unfinished}
        self._writes_of: dict[int, list[WriteEntry]] = {}
        for write in writes:
            self._writes_of.setdefault(write.part, []).append(write)
        self._later: dict[int, list[PartEntry]] = {}  # By position: the later parts that hold the record.
        self._has_one_site = len(parts) > 1 and len({write.site for write in writes}) == 1
        if only and (holding := [part for part in parts if part.positions]):
            self._later = dict.fromkeys(only, holding)
        for part in () if only else parts:
            for earlier, alike in groupby(part.positions or (), self._later.get):
                self._later.update(zip(alike, repeat([*(earlier or ()), part])))

    def marks(self, position: int) -> dict[str, Mark]:
        """Give what each write of the body says of one record. Later parts replace earlier marks."""
        marks = {write.site: mark_of(write, position) for write in self._writes_of.get(0, ())}
        holding = [0]
        if later := self._later.get(position):
            holding += [part.number for part in later]
            marks = self._revised(marks, later, position)
        is_due = holding[-1] in self._unfinished
        for index, (part, outcomes, writes_last) in enumerate(self.inner):
            if part in holding and (outcome := outcomes.get(position, outcomes.get(_WHOLE))) is not None:
                marks[f"inner {index}"] = Mark(outcome, basis=INNER_LOOP)
                is_due &= not (writes_last and outcomes.get(position) in ON_THE_SERVER)
        if is_due:
            marks["unfinished"] = UNFINISHED
        carried = self._carried and (self._carried.get(position) or self._carried.get(_WHOLE))
        if carried and all(m.outcome is Outcome.NOT_SENT and not m.is_failure for m in marks.values()):
            return {_LATER: carried}
        return marks

    def _revised(self, marks: dict[str, Mark], later: list[PartEntry], position: int) -> dict[str, Mark]:
        """Apply the writes of the later parts that hold a record to its marks from the whole batch."""
        written = [(part, write) for part in later for write in self._writes_of.get(part.number, ())]
        for part, write in written[-1:] if self._has_one_site else written:
            marks = {
                site: mark
                for site, mark in marks.items()
                if mark.is_on_the_server or not are_alternatives(site, write.site)
            }
            marks[write.site] = mark_of(write, part.index_of(position))
        last = later[-1]
        if last.state != "succeeded" or last.unfinished:
            return marks
        # The last part got to the end of the body, so a failed write that it went without is no longer due.
        due = {site: mark for site, mark in marks.items() if mark.is_on_the_server or self._met(last, mark)}
        return due or marks

    def _met(self, part: PartEntry, mark: Mark) -> bool:
        """Whether the part came to this mark's write: it made it, or it replayed it.

        A part replays an earlier write if the server has any of its records from that. Those records
        fare alike, unless a settling or an import's result has set them apart since.
        """
        write = mark.write
        if write is None or write.part == part.number:
            return write is not None
        if not write.awaited:
            return False
        sender = next((each for each in self.parts if each.number == write.part), None)
        places = part.positions or []
        return any(write.outcome_of(sender.index_of(at) if sender else at) in ON_THE_SERVER for at in places)

    def mark(self, position: int) -> Mark:
        """The mark that decides this record's outcome."""
        return min(self.marks(position).values(), key=lambda m: PRECEDENCE[m.outcome], default=UNTOUCHED)

    @property
    def touched(self) -> bool:
        return bool(self.has_own_work or self._carried)

    @property
    def has_own_work(self) -> bool:
        return bool(self.writes or self.inner or self._unfinished)

    def runs(self) -> Iterator[tuple[Mark, Sequence[int]]]:
        """Give each deciding mark with its positions. Records that no write singles out share one mark."""
        if not (self.has_own_work or self._later) and self._carried.keys() <= {_WHOLE}:
            if self.count:
                yield self._carried.get(_WHOLE, UNTOUCHED), range(self.count)
            return
        singled_out = self._singled_out()
        odd = singled_out.union(self._later)
        usual = list(filterfalse(odd.__contains__, range(self.count))) if odd else range(self.count)
        if usual:
            yield self.mark(usual[0]), usual
        fates: dict[int, object] = {**self._later, **{at: at for at in singled_out}}
        for _, alike in groupby(sorted(odd), fates.get):
            yield self.mark((positions := list(alike))[0]), positions

    def _singled_out(self) -> set[int]:
        """The positions of the records of which a write says something of their own."""
        found = set(self._carried).union(*(each.outcomes for each in self.inner)) - {_WHOLE}
        for write in self._writes_of.get(0, ()):
            found.update(write.judgement.exceptions, write.judgement.bases)
        for part in self.parts:
            for write in self._writes_of.get(part.number, ()) if part.positions else ():
                own = chain(write.judgement.exceptions, write.judgement.bases)
                found.update(self.positions_of(part)[at] for at in own)
        return found

    def counts(self) -> Counter[Outcome]:
        counts: Counter[Outcome] = Counter.__new__(Counter)  # Its __init__ costs more than all the rest.
        for mark, positions in self.runs():
            counts[mark.outcome] = counts.get(mark.outcome, 0) + len(positions)
        return counts

    def last_parts(self) -> list[PartEntry]:
        """The parts that hold at least one record which no later part took over."""
        handed_on: Counter[int] = Counter()
        for part in self.parts:
            handed_on[part.parent] += len(part.positions or ())
        return [part for part in self.parts if handed_on[part.number] < len(self.positions_of(part))]

    def positions_of(self, part: PartEntry) -> Sequence[int]:
        return part.positions or range(self.count)


class _Carried:
    """What the steps after a loop made of its records. Most marks hold for whole runs of batches."""

    def __init__(self) -> None:
        self._whole: list[Mark | None] = []  # By batch number.
        self._marked: list[Sequence[tuple[int, int]]] = []
        self.singly: dict[int, dict[int, Mark]] = {}  # By batch number and position.

    def of(self, number: int) -> dict[int, Mark]:
        whole = self._whole[number] if number < len(self._whole) else None
        return self.singly.get(number, {}) | ({_WHOLE: whole} if whole else {})

    def between(self, first: int, end: int) -> list[Mark | None]:
        return (marks := self._whole[first:end]) + [None] * (end - first - len(marks))

    def mark_runs(self, mark: Mark, runs: Sequence[tuple[int, int]], only_unmarked: bool = False) -> None:
        """Of several steps that carry a record, one whose write is on the server decides."""
        whole = self._whole
        if only_unmarked and runs in self._marked:
            return
        if len(runs) > 1:
            self._marked.append(runs)
        whole += [None] * (runs[-1][1] + 1 - len(whole) if runs else 0)
        for first, last in runs:
            before = whole[first : last + 1]
            if any(before):
                stays = (old and (only_unmarked or old.is_on_the_server) for old in before)
                whole[first : last + 1] = [
                    old if stay else mark for old, stay in zip(before, stays, strict=True)
                ]
            else:
                whole[first : last + 1] = [mark] * len(before)

    def hand_back(self, mark: Mark, places: Iterable[tuple[int, int]]) -> None:
        for number, at in places if mark.outcome is not Outcome.NOT_SENT else ():
            if at == _WHOLE:
                self.mark_runs(mark, [(number, number)])
            elif not ((marks := self.of(number)).get(at) or marks.get(_WHOLE, UNTOUCHED)).is_on_the_server:
                self.singly.setdefault(number, {})[at] = mark


class BlockAccount(NamedTuple):
    """The account of a stored block of batches, of which few need one of their own."""

    marks: list[Mark | None]  # For each batch, that of the step that carried it. Empty if none did.
    odd: list[tuple[BatchEntry, BatchAccount]]  # These have None among the marks.

    @property
    def distinct(self) -> list[Mark]:
        return [mark for mark in dict(zip(map(id, self.marks), self.marks, strict=True)).values() if mark]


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
        self._carried: dict[str, _Carried] = defaultdict(_Carried)
        self._sent_batches: dict[str, set[int]] = {}
        folding = [loop for loop in self.loops if loop.folds and within is None]
        steps = {step for loop in folding for fold in loop.folds.values() for step in fold.drawn_on_by}
        writes = [write for write in journal.find(WriteEntry) if write.step in steps] if steps else []
        for write in writes:
            self._note_what_it_carries(write)
        self._paired: dict[str, set[str]] = defaultdict(set)  # The later loops that account for each record.
        self._inner: dict[tuple[str, int], list[_Inside]] = defaultdict(list)
        self._around = OuterBatches(journal)
        for loop in reversed(self.loops):  # Inner loops first: their outcome bears on the outer batch.
            if loop.takes_up and within is None:
                self._note_what_it_takes_up(loop)
            if loop.outer and loop.address != within:
                self._note_what_it_did_inside(loop, loop.outer)
        left = _Departures(writes)
        for loop in folding:
            self._note_what_may_have_left(loop, left)

    def _note_what_it_did_inside(self, inner: LoopEntry, outer: tuple[str, int, int]) -> None:
        counts: Counter[Outcome] = Counter()
        for _, account in self.singled_out(inner):
            counts.update(account.counts() if account.has_own_work else ())
        if counts:
            fared_alike = len(counts) == 1 and (not inner.tally or inner.tally.read == counts.total())
            outcomes = (not fared_alike and self._traced(inner)) or {_WHOLE: worst(counts)}
            self._inner[outer[:2]].append(_Inside(outer[2], outcomes, inner.writes_last))

    def _traced(self, inner: LoopEntry) -> dict[int, Outcome]:
        """Each outcome by its record's position in the outer batch. Empty if they are other records."""
        accounts, found = list(self.of(inner)), dict[int, Outcome]()
        if (places := self._around.places(inner, [batch for batch, _ in accounts])) is None:
            return {}
        for (_, account), own in zip(accounts, places, strict=True):
            found |= {own[at]: mark.outcome for mark, positions in account.runs() for at in positions}
        return found

    def _note_what_may_have_left(self, loop: LoopEntry, left: _Departures) -> None:
        """Records that nothing has traced are not `not_sent` once a write has drawn on their fold."""
        for fold in loop.folds.values():
            steps = (
                each for each in fold.drawn_on_by if left.follows(each, loop, self._paired[loop.address])
            )
            if (step := next(steps, None)) is None:
                continue
            message = f'step "{step}" sent something made from the fold, and it may not hold every record.'
            mark = Mark(Outcome.UNKNOWN, message, UNTRACED)
            if fold.is_folded_again and loop.outer:
                mark = self._carried[loop.outer[0]].of(loop.outer[1]).get(_WHOLE, mark)
            self._carried[loop.address].mark_runs(mark, fold.runs, only_unmarked=True)

    def _note_what_it_carries(self, write: WriteEntry) -> None:
        for loop, runs in write.carries if write.was_sent else ():
            if self._lists_what_was_sent(loop, runs):
                continue  # Such as a log. That it arrived says nothing of the records that the loop skipped.
            if len(write.outcomes) == 1:
                self._carried[loop].mark_runs(Mark(*write.judgement.of(0), _LATER), runs)
            elif not write.loop:  # Its records are the fold's. In a loop they are the batch's.
                for at, place in enumerate(places_in(self._journal, loop, runs)):
                    self._carried[loop].hand_back(Mark(*write.judgement.of(at), _LATER), [place])

    def _lists_what_was_sent(self, loop: str, runs: Sequence[tuple[int, int]]) -> bool:
        """Whether a fold holds batches that its loop has itself sent."""
        if loop not in self._sent_batches:
            own = self._journal.find(WriteEntry, loop=loop)
            self._sent_batches[loop] = {write.batch for write in own if write.was_sent}
        return bool(sent := self._sent_batches[loop]) and not sent.isdisjoint(_numbers_in(runs))

    def _note_what_it_takes_up(self, later: LoopEntry) -> None:
        """A fold keeps its order, so with one record for each batch or for each record they pair off."""
        [(loop, runs)], tally = later.takes_up, later.tally
        if not (tally and later.complete):
            return
        places = _whole(folded := _numbers_in(runs))
        if tally.read != len(folded):
            places = places_in(self._journal, loop, runs)
        outcomes: Counter[Outcome] = Counter()
        for batch, account in self.of(later):
            numbers = members_of(batch).numbers if account.touched else []
            for mark, positions in account.runs() if account.touched else ():
                outcomes[mark.outcome] += len(positions)
                if tally.read == len(places):
                    own = (places[numbers[at] - 1] for at in positions)
                    self._carried[loop].hand_back(Mark(mark.outcome, mark.message, _LATER), own)
        if tally.read == len(places):
            self._paired[loop].add(later.address)
            return
        message = f'see the records of the loop "{later.name}", which sent the fold in other pieces.'
        if list(outcomes.values()) == [tally.read] and (later.takes_all or tally.read >= len(folded)):
            [outcome] = outcomes
            mark = Mark(outcome, message * (outcome is not Outcome.ACCEPTED), _LATER)
            self._carried[loop].hand_back(mark, places)

    def of(self, loop: LoopEntry) -> Iterator[tuple[BatchEntry, BatchAccount]]:
        for page in pages(self._journal, loop.address):
            yield from self._of(loop, page)

    def in_blocks(self, loop: LoopEntry) -> Iterator[tuple[BatchEntry, BatchAccount | BlockAccount]]:
        """As `of`, but a stored block of batches comes whole."""
        for page in stored_pages(self._journal, loop.address):
            for is_block, rows in groupby(page, lambda row: row.batches > 1):
                if is_block:
                    yield from ((row, self._of_block(loop, row)) for row in rows)
                else:
                    yield from self._of(loop, list(rows))

    def singled_out(self, loop: LoopEntry) -> Iterator[tuple[BatchEntry, BatchAccount]]:
        """As `of`, less the batches of a block that are touched by no more than a later step."""
        for row, account in self.in_blocks(loop):
            yield from account.odd if isinstance(account, BlockAccount) else [(row, account)]

    def outcomes(self, loop: LoopEntry) -> set[Outcome]:
        """Those that a write has given any of its records."""
        found: set[Outcome] = set()
        for row, account in self.in_blocks(loop):
            block = account if isinstance(account, BlockAccount) else BlockAccount([], [(row, account)])
            found.update(mark.outcome for mark in block.distinct)
            found.update(*(own.counts() for _, own in block.odd if own.touched))
        return found

    def _of_block(self, loop: LoopEntry, row: BatchEntry) -> BlockAccount:
        carried, numbers = self._carried[loop.address], range(row.number, row.number + row.batches)
        odd = carried.singly.keys() & numbers if carried.singly else set()
        if self._inner:
            odd.update(number for number in numbers if (loop.address, number) in self._inner)
        if not self._journal.went_smoothly(row):
            parts, _ = self._journal.work_on(loop.address, numbers[0], numbers[-1])
            odd.update(parts)
        marks = carried.between(numbers.start, numbers.stop)
        for number in odd:
            marks[number - row.number] = None
        entries = list(entries_in(row, sorted(number - row.number for number in odd))) if odd else []
        return BlockAccount(marks if any(marks) else [], list(self._of(loop, entries)) if odd else [])

    def _of(self, loop: LoopEntry, page: list[BatchEntry]) -> Iterator[tuple[BatchEntry, BatchAccount]]:
        parts, writes = self._journal.work_on(loop.address, page[0].number, page[-1].number)
        for batch in page:
            inner = self._inner.get((loop.address, batch.number), ())
            own_parts, own_writes = parts.get(batch.number, ()), writes.get(batch.number, ())
            later = self._carried[loop.address].of(batch.number)
            yield batch, BatchAccount(batch.count, own_parts, own_writes, inner, later=later)


class _Departures:
    """Where each step's writes left, as a tree of their addresses."""

    def __init__(self, writes: Iterable[WriteEntry]) -> None:
        self._below: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for write in writes:
            names = write.address.split("/") if write.was_sent else []
            for depth, name in enumerate(names):
                self._below[write.step, *names[:depth]].add(name)

    def follows(self, step: str, loop: LoopEntry, but_in: Collection[str]) -> bool:
        """Whether the step wrote outside the loop, and not merely in another pass of a loop around it."""
        names = loop.address.split("/")
        return any(
            other != name and self._leads_out(step, [*names[:depth], other], but_in)
            for depth, name in enumerate(names)
            if not name[:1].isdigit()
            for other in self._below.get((step, *names[:depth]), ())
        )

    def _leads_out(self, step: str, names: list[str], but_in: Collection[str]) -> bool:
        if "/".join(names) in but_in:
            return False
        below = self._below.get((step, *names))
        return not below or any(self._leads_out(step, [*names, name], but_in) for name in below)


def places_in(journal: Journal, loop: str, runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The batch and the position of each record in these runs of batches."""
    counts = {batch.number: batch.count for page in pages(journal, loop) for batch in page}
    return [(number, at) for number in _numbers_in(runs) for at in range(counts.get(number, 0))]


def _whole(batches: Iterable[int]) -> list[tuple[int, int]]:
    return [(number, _WHOLE) for number in batches]


def _numbers_in(runs: Iterable[tuple[int, int]]) -> list[int]:
    return [number for first, last in runs for number in range(first, last + 1)]


def _is_superseded(journal: Journal, loop: LoopEntry) -> bool:
    """Whether the loop ran in a part whose records later parts took over, along with its writes."""
    inner: LoopEntry | None = loop
    while loop.may_write and inner and inner.outer:
        outer, batch, number = inner.outer
        parts = journal.find(PartEntry, loop=outer, batch=batch)
        if any(part.number and part.parent == number for part in parts):
            return True
        inner = journal.get(LoopEntry, outer)
    return False


def pages(journal: Journal, loop: str) -> Iterator[list[BatchEntry]]:
    """A loop's batches, some thousands at a time."""
    for page in stored_pages(journal, loop):
        yield from in_portions(chain.from_iterable(map(entries_in, page)), PAGE)
