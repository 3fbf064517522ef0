"""The ways to cut a stream of rows. Each takes pieces of any length and yields no empty batch."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

from orchestrate.batching.rows import FRAGMENT, GROUP, RUN, Rows

UNLIMITED = sys.maxsize


def by_run(pieces: Iterable[Rows]) -> Iterator[tuple[Any, Iterator[Rows]]]:
    """Each stretch of records between two breaks or under one key, as its own stream."""

    def stretches() -> Iterator[tuple[Any, Rows]]:
        for rows in pieces:
            end = 0
            for run, members in groupby(rows.columns.pop(RUN)):
                start, end = end, end + len(list(members))
                yield run, rows.between(start, end)

    for run, stretch in groupby(stretches(), itemgetter(0)):
        yield run, map(itemgetter(1), stretch)


def by_size(pieces: Iterable[Rows], size: int) -> Iterator[Rows]:
    """Batches of `size` records, each as soon as it is full; the last may be shorter."""
    held: list[Rows] = []
    room = size
    for rows in pieces:
        start, count = 0, len(rows)
        while count - start >= room:
            yield Rows.joined([*held, rows.between(start, start + room)])
            start, room, held = start + room, size, []
        if start < count:
            held.append(rows.between(start, count) if start else rows)
            room -= count - start
    if held:
        yield Rows.joined(held)


@dataclass(frozen=True)
class Room:
    """What fits in a batch."""

    size: int
    max_bytes: int
    whole_groups: bool
    frame_bytes: int  # These two are the least that a header and footer, and a separator, can take.
    separator_bytes: int
    measure: Callable[[Rows], int] | None  # The real size, where the frame depends on the records.
    refuse: Callable[[Rows], None]  # Told of a record or group that does not fit alone.


def by_fit(pieces: Iterable[Rows], room: Room) -> Iterator[Rows]:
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


def _weight(rows: Rows, room: Room) -> int:
    return sum(map(len, rows[FRAGMENT])) + room.separator_bytes * len(rows)


def _fill(rows: Rows, room: Room, *, more: bool) -> Generator[Rows, None, Rows]:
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
