"""Cutting rows into batches: by size, by bytes, at breaks and between groups."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, compress, groupby, pairwise, starmap
from operator import itemgetter, ne, sub
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from orchestrate.batching.batch import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.collation import ordered, quoted
from orchestrate.batching.fold import Folding, frame_reads, refolded
from orchestrate.batching.for_passes import Keeping
from orchestrate.batching.frames import rendered_for_each, templates_of, varies
from orchestrate.batching.group import Groups, sorted_whole
from orchestrate.batching.rows import FRAGMENT, GROUP, SORT, STRETCH, Rows
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.spill import SpillFile
from orchestrate.batching.subjects import as_columns
from orchestrate.batching.tally import Account
from orchestrate.data import picked
from orchestrate.errors import EvaluationError, FlowError, counted
from orchestrate.expressions import Expression, Scope, usage_of
from orchestrate.options import to_whole

UNLIMITED = sys.maxsize
_FEW_STRETCHES = 8
Key = list[Any] | None


class _Several:
    """In place of a stretch: many whole ones, each of which may well fit in one batch."""


def _by_stretch(pieces: Iterable[Rows], *, several: bool) -> Iterator[tuple[Any, Iterator[Rows]]]:
    """Each stretch of records between two breaks or under one key, as its own stream.

    With `several`, those that lie wholly inside one piece come together, and keep their column.
    """

    def stretches() -> Iterator[tuple[Any, Rows]]:
        for rows in filter(None, pieces):
            values, plain = rows[STRETCH], Rows(rows.columns)
            plain.discard(STRETCH)
            bounds = [0, *_starts(values), len(rows)]
            if several and len(bounds) > _FEW_STRETCHES:
                yield values[0], plain.between(0, bounds[1])
                yield _Several(), rows.between(bounds[1], bounds[-2])
                bounds = bounds[-2:]
            for start, end in pairwise(bounds):
                yield values[start], plain.between(start, end)

    for stretch, members in groupby(stretches(), itemgetter(0)):
        yield stretch, map(itemgetter(1), members)


def _starts(stretches: list[Any]) -> list[int]:
    """Where each stretch but the first starts."""
    return list(compress(range(1, len(stretches)), map(ne, stretches, stretches[1:])))


def _by_size(pieces: Iterable[Rows], size: int) -> Iterator[tuple[Rows, Sequence[int]]]:
    """Rows with the ends of their batches. Each comes as soon as it is full, or its stretch is over."""
    held: list[Rows] = []
    count = 0
    for rows in filter(None, pieces):
        starts: list[int] = []
        if stretches := rows.columns.get(STRETCH):
            starts = [count] if held and held[-1][STRETCH][-1] != stretches[0] else []
            starts += map(count.__add__, _starts(stretches))
        if ends := _ends(starts, count + len(rows), size):
            used = ends[-1] - count
            yield Rows.joined([*held, rows.between(0, used)]), ends
            rows, held, count = rows.between(used, len(rows)), [], 0
        if rows:
            held.append(rows)
            count += len(rows)
    if held:
        yield Rows.joined(held), [count]


def _ends(starts: list[int], count: int, size: int) -> Sequence[int]:
    """Where batches end among so many rows, given where each stretch but the first starts."""
    if not starts:
        return range(size, count + 1, size)
    ends = starts
    if size < count and max(map(sub, starts, chain([0], starts))) > size:
        ends = [at for start, end in pairwise([0, *starts]) for at in (*range(start + size, end, size), end)]
    return [*ends, *range(starts[-1] + size, count + 1, size)]


class _Room(Struct, frozen=True):
    """What fits in a batch."""

    size: int
    max_bytes: int
    whole_groups: bool
    frame_bytes: int  # These two are the least that a header and footer, and a separator, can take.
    separator_bytes: int
    measure: Callable[[Rows], int] | None  # The real size, where the frame depends on the records.
    refuse: Callable[[Rows], None]  # Told of a record or group that does not fit alone.


def _by_fit(pieces: Iterable[Rows], room: _Room) -> Iterator[Rows]:
    """Batches as full as the room allows. With whole groups, no group may span two pieces."""
    held: list[Rows] = []
    count = weight = 0
    for rows in pieces:
        held.append(rows)
        count, weight = count + len(rows), weight + _weight(rows, room)
        if count > room.size or weight > room.max_bytes:
            rest = yield from _fill(Rows.joined(held), room, more=True)
            held, count, weight = [rest], len(rest), _weight(rest, room)
    if count:
        yield from _fill(Rows.joined(held), room, more=False)


def _weight(rows: Rows, room: _Room) -> int:
    return sum(map(len, rows[FRAGMENT])) + room.separator_bytes * len(rows)


def _fill(rows: Rows, room: _Room, *, more: bool) -> Generator[Rows, None, Rows]:
    """Yield full batches, and return the records that may yet share a batch with those to come."""
    start, count = 0, len(rows)
    offsets = list(accumulate((len(f) + room.separator_bytes for f in rows[FRAGMENT]), initial=0))
    ends = _group_ends(rows) if room.whole_groups else range(1, count + 1)
    budget = room.max_bytes - room.frame_bytes + room.separator_bytes
    while start < count:
        limit = min(start + room.size, bisect_right(offsets, offsets[start] + budget) - 1)
        if more and limit == count:
            break
        first, last = bisect_right(ends, start), bisect_right(ends, limit)
        if room.measure:
            last = bisect_right(ends, room.max_bytes, first, last, key=_from(start, rows, room.measure))
        if last > first:
            yield rows.between(start, ends[last - 1])
        else:
            room.refuse(rows.between(start, ends[first]))
        start = ends[max(first, last - 1)]
    return rows.between(start, count)


def _from(start: int, rows: Rows, measure: Callable[[Rows], int]) -> Callable[[int], int]:
    return lambda end: measure(rows.between(start, end))


def _group_ends(rows: Rows) -> Sequence[int]:
    return list(accumulate(len(list(members)) for _, members in groupby(rows[GROUP])))


def limit(expression: Expression | None, scope: Scope, name: str) -> int:
    try:
        return UNLIMITED if expression is None else to_whole(expression.evaluate(scope))
    except ValueError as error:
        raise FlowError(f"{name}: {error}", expression and expression.place) from None


def one_by_one(
    pieces: Iterator[Rows], rules: Selecting, locale: str, keeping: Keeping
) -> Iterator[BatchBlock]:
    """Cut batches of one record, with no fold, for a plain loop."""
    for rows, ends in _by_size(sorted_whole(pieces, rules.sort_by, locale) if rules.sort_by else pieces, 1):
        yield BatchBlock(Batch(rows, keeping.frame, primary=rules.primary), ends)


def refilled(batches: Iterator[Batch], rules: Batching, scope: Scope) -> Iterator[Batch]:
    """Join batches that have lost records, where neither the rules nor the header tell them apart."""
    checks = rules.expect.same_in_batch or rules.expect.each_batch
    if rules.sort_by or rules.break_at or rules.break_after or checks or frame_reads(rules, "first"):
        yield from batches
        return
    size, max_bytes = limit(rules.size, scope, "size"), limit(rules.max_bytes, scope, "max_bytes")
    held: list[Batch] = []
    count = weight = 0
    for batch in chain(batches, [None]):
        fits = batch and count + batch.count <= size and weight + batch.size <= max_bytes
        if held and not (batch and fits and batch.key == held[0].key):
            yield held[0].with_rows(Rows.joined([each.rows for each in held]))
            held, count, weight = [], 0, 0
        if batch:
            held.append(batch)
            count, weight = count + batch.count, weight + batch.size


class Cutting:
    """Cuts and sorts. Its batches are drafts: not yet numbered, nor their header and footer rendered."""

    def __init__(
        self, rules: Batching, scope: Scope, account: Account, folding: Folding, groups: Groups | None
    ) -> None:
        self._rules, self._scope, self._account = rules, scope, account
        self._folding, self._groups = folding, groups
        self._locale = rules.locale or scope.locale
        self._size = limit(rules.size, scope, "size")
        self._max_bytes = limit(rules.max_bytes, scope, "max_bytes")
        self._key_names = tuple(rule.name for rule in rules.group_by)
        self._endings = (False, True) if frame_reads(rules, "isLast") else (False,)
        self._measures = varies(rules.fold) and self._max_bytes != UNLIMITED
        self._measures_together = (
            self._endings == (False,) and not usage_of(templates_of(rules.fold)).functions
        )
        self._cut = 0
        self._widest_total = 9

    def drafts(self, pieces: Iterator[Rows], *, reads_total: bool) -> Iterator[BatchBlock]:
        if reads_total and self._rules.max_bytes:
            pieces = self._with_room_for_the_total(pieces)
        if self._rules.max_bytes or self._rules.keep_together:
            blocks = self._cuts(pieces, self._refuse)
        else:
            blocks = starmap(self._block, _by_size(pieces, self._size))
        last, tally = None, self._account.tally
        for block in blocks:
            if not tally.splits_groups and (groups := block.rows.columns.get(GROUP)):
                is_split = groups[0] == last or any(groups[end - 1] == groups[end] for end in block.ends[:-1])
                last, tally.splits_groups = groups[-1], is_split
            yield block

    def _block(self, rows: Rows, ends: Sequence[int]) -> BatchBlock:
        keys = picked(rows[STRETCH], [0, *ends[:-1]]) if self._rules.group_by else []
        rows = Rows(rows.columns)
        rows.discard(STRETCH)
        return BatchBlock(self._draft(rows, None, ends), ends, _parts_of(keys))

    def _with_room_for_the_total(self, pieces: Iterator[Rows]) -> Iterator[Rows]:
        """The digits of batch.total take room, which can make more batches. Trial cuts find how many."""
        spilled, weight = SpillFile(), 0
        for rows in pieces:
            spilled.extend([rows.pack()])
            weight += sum(map(len, rows[FRAGMENT]))
        total, self._widest_total = max(weight // self._max_bytes, 1), 0
        while total > self._widest_total:
            self._widest_total = 10 ** len(str(total)) - 1
            total = sum(map(len, self._cuts(map(Rows.unpack, spilled), lambda key, rows: None)))
        return map(Rows.unpack, spilled)

    def _cuts(self, pieces: Iterator[Rows], refuse: Callable[[Key, Rows], None]) -> Iterator[BatchBlock]:
        rules, self._cut = self._rules, 0
        has_stretches = self._groups or rules.break_at or rules.break_after
        stretches = _by_stretch(pieces, several=True) if has_stretches else _as_one_stretch(pieces)
        for block in self._fitted(stretches, refuse):
            self._cut += len(block)
            yield block

    def _fitted(
        self, stretches: Iterator[tuple[Any, Iterator[Rows]]], refuse: Callable[[Key, Rows], None]
    ) -> Iterator[BatchBlock]:
        # A stretch starts only once a record has been read, and by then the frame is known.
        for value, stretch in stretches:
            if type(value) is _Several:
                yield from self._each_whole(next(stretch), refuse)
                continue
            key = [part for (part,) in _parts_of([value])] if self._rules.group_by else None
            for rows in _by_fit(stretch, self._room(key, partial(refuse, key))):
                yield BatchBlock.of(self._draft(rows, key))

    def _each_whole(self, rows: Rows, refuse: Callable[[Key, Rows], None]) -> Iterator[BatchBlock]:
        """A batch for each stretch where they all fit. Else each half is tried, down to a few."""
        starts = _starts(rows[STRETCH])
        if len(starts) < _FEW_STRETCHES or (self._measures and not self._measures_together):
            yield from self._fitted(_by_stretch([rows], several=False), refuse)
        elif self._all_fit(block := self._block(rows, [*starts, len(rows)])):
            yield block
        else:
            middle = starts[len(starts) // 2]
            for half in (rows.between(0, middle), rows.between(middle, len(rows))):
                yield from self._each_whole(half, refuse)

    def _all_fit(self, block: BatchBlock) -> bool:
        if max(block.counts()) > self._size:
            return False
        if self._measures:
            whole = replace(block.whole, number=self._cut + 1, total=self._widest_total, is_last=False)
            block = replace(block, whole=whole)
            block.frames = (
                rendered_for_each(whole.frame, self._rules.fold, as_columns(block, self._scope)) or []
            )
        return (bool(block.frames) or not self._measures) and max(block.sizes()) <= self._max_bytes

    def _draft(self, rows: Rows, key: Key, ends: Sequence[int] = ()) -> Batch:
        rules = self._rules
        if rules.sort_by:
            order = ordered(ends or [len(rows)], rows.under(SORT).values(), rules.sort_by, self._locale)
            rows = Rows(rows.columns)
            rows.discard(SORT)
            rows = rows.take(order)
        if rules.group_by and not (rules.whole_groups or rules.keep_together):
            rows.discard(GROUP)
        return Batch(rows, self._folding.frame, key, self._key_names, rules.primary)

    def _room(self, key: Key, refuse: Callable[[Rows], None]) -> _Room:
        frame, measured = self._folding.frame, self._measures
        return _Room(
            self._size,
            self._max_bytes,
            whole_groups=self._rules.keep_together is not None,
            frame_bytes=0 if measured else len(frame.header) + len(frame.footer),
            separator_bytes=0 if measured else len(frame.separator),
            measure=partial(self._measured, key) if measured else None,
            refuse=refuse,
        )

    def _measured(self, key: Key, rows: Rows) -> int:
        draft = replace(self._draft(rows, key), number=self._cut + 1, total=self._widest_total)
        endings = (replace(draft, is_last=is_last) for is_last in self._endings)
        try:
            frames = [refolded(ending, self._rules.fold, self._scope) for ending in endings]
        except EvaluationError:
            return draft.size  # The fold fails again when the batch is finished, and is reported then.
        return max(replace(draft, frame=frame).size for frame in frames)

    def _refuse(self, key: Key, rows: Rows) -> None:
        if len(rows) > self._size:
            need = f"has {counted(len(rows), 'record')}, but size is {self._size:,}"
        else:
            size = self._measured(key, rows)
            need = f"needs {size:,} bytes with the header and footer, but max_bytes is {self._max_bytes:,}"
        if self._groups and self._rules.keep_together:
            message = f"the group {quoted(self._groups.key(rows[GROUP][0])[-1])}, which starts here, {need}"
        else:
            message = f"this record {need}"
        self._account.tally.invalid += len(rows)
        self._account.report_record("over_cap", f"{message}. It is never split: raise the limit.", rows, 0)


def _parts_of(keys: list[Any]) -> list[list[Any]]:
    """A column for each group_by rule. The key of a single rule may be bare."""
    if keys and type(keys[0]) is tuple:
        return [list(map(itemgetter(at), keys)) for at in range(len(keys[0]))]
    return [keys] if keys else []


def _as_one_stretch(pieces: Iterator[Rows]) -> Iterator[tuple[Any, Iterator[Rows]]]:
    for first in filter(None, pieces):
        yield None, chain([first], filter(None, pieces))
