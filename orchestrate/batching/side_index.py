"""One side of a join: its records, found by their keys."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from heapq import nsmallest
from itertools import chain, compress
from operator import not_
from typing import Any

import msgspec

from orchestrate.batching.collation import all_loosely, key_texts
from orchestrate.batching.columns import Selection, needs_of
from orchestrate.batching.key_index import KeyCollector
from orchestrate.batching.rules import Join, JoinSide
from orchestrate.batching.spill import SpillFile
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples, record_at
from orchestrate.batching.written import Written
from orchestrate.data import (
    Chunk,
    Field,
    Needs,
    PathUse,
    Points,
    ValuesChunk,
    decode,
    encode,
    picked,
    source_of,
)
from orchestrate.errors import counted
from orchestrate.expressions import Scope
from orchestrate.expressions.columns import in_lengths
from orchestrate.portions import in_portions

_NOT_TAKEN = {"first": slice(1, None), "last": slice(-1)}
_MOST_MISSED = 1000
_KEYS_AT_A_TIME = 20_000
SIDE_BYTES = 96_000_000  # Of a side's records, the most that wait in memory.


class EachMatch(list[bytes]):
    """Matches that each make a joined record of their own."""


class Mismatch(msgspec.Struct):
    """Why a record of the loop does not go on."""

    is_invalid: bool
    cause: str


class SideIndex:
    """The records of one side, by key. Many wait on disk, and only their keys stay in memory."""

    def __init__(self, name: str, side: JoinSide, join: Join) -> None:
        self.name, self.side = name, side
        self.written: Written | None = None
        self.points = Points()
        self.primary_key, self._key = join.keys_for(side)
        self._records, self._lines = SpillFile(SIDE_BYTES), array("Q")
        self._missed: dict[str, str] = {}  # Some of the loop's keys that found no match, by their loose form.
        self._source = name

    def load(self, scope: Scope, loop: str, account: Account, paths: Mapping[Field, PathUse]) -> None:
        source = source_of(self.side.items.traced(scope))
        origin = scope.origins.loops[-1]
        origin.sides.get("", origin).sides[self.name].search.source = source  # So it is not evaluated again.
        self._source, collector = source.name or self.name, KeyCollector()
        for chunk in source.chunks(
            needs_of([self._key], scope, loop, markup=True, records=False)._replace(paths=paths)
        ):
            self.written, self.points = Written.of(source), chunk.points
            selection = Selection(chunk, scope, loop)
            keys = selection.read(self._key, key_texts, "the join's key")
            for at, fault in sorted(selection.faults.items()):
                place = (
                    f"{chunk.file or self._source}, {record_at(selection.numbers[at], selection.lines[at])}"
                )
                account.report("invalid_join_record", fault, place)
            self._records.extend(chunk.markup() if self.written else list(map(encode, chunk.records())))
            self._lines.extend(selection.lines)
            collector.add([key or "" for key in keys] if selection.faults else keys)
        self._keys = collector.sorted()
        self.absent = len(self._keys.starts)  # The slot of a key that no record has.
        self._keys.starts.extend([len(self._records)] * 2)
        self._matched = bytearray(self.absent + 1)  # By slot.
        account.tally.warnings += source.notes

    def slots(self, keys: Sequence[str | None]) -> list[int]:
        return self._keys.slots([key or None for key in keys] if "" in keys else keys)

    def counts(self, slots: list[int]) -> list[int]:
        """How many records each slot has."""
        return list(map(len, self._places(slots)))

    def _places(self, slots: list[int]) -> list[range]:
        """Where each slot's records are, in the order of the keys."""
        starts = self._keys.starts
        return [range(starts[slot], starts[slot + 1]) for slot in slots]

    def matches(self, keys: Sequence[str | None], slots: list[int]) -> list[Any]:
        """For each key: its one stored record, a list of them, None, or a refusal."""
        matched, absent = self._matched, self.absent
        for slot in slots:
            matched[slot] = True
        if absent not in slots:
            return self._chosen(slots)
        if len(self._missed) < _MOST_MISSED:
            missed = sorted({key for key, slot in zip(keys, slots, strict=True) if key and slot == absent})
            self._missed.update(zip(all_loosely(missed), missed, strict=True))
        found, unmatched = iter(self._chosen([slot for slot in slots if slot != absent])), self._unmatched()
        return [unmatched if slot == absent else next(found) for slot in slots]

    def chunk_of(self, stored: list[bytes], needs: Needs) -> Chunk:
        if self.written:
            return self.written.chunk(stored, needs)
        return ValuesChunk(list(map(decode, stored)), 0, namespaces=needs.namespaces)

    def _unmatched(self) -> list[bytes] | Mismatch | None:
        if (missing := self.side.missing) == "keep":
            return [] if self.side.multiple == "all" else None
        fix = ". Add one, or set missing to skip or keep." if missing == "error" else ""
        return Mismatch(missing == "error", f'no match in "{self.name}"{fix}')

    def _chosen(self, slots: list[int]) -> list[Any]:
        multiple, order, starts = self.side.multiple, self._keys.order, self._keys.starts
        if self.absent == len(order) and multiple != "all":  # No two records share a key.
            return self._stored(slots)
        if multiple in ("all", "each"):
            spans = self._places(distinct := list(dict.fromkeys(slots)))
            found = in_lengths(self._stored(list(chain.from_iterable(spans))), map(len, spans))
            found = found if multiple == "all" else list(map(EachMatch, found))
            return list(map(dict(zip(distinct, found, strict=True)).__getitem__, slots))
        if multiple == "last":
            return self._stored([starts[slot + 1] - 1 for slot in slots])
        firsts = self._stored(picked(starts, slots))
        if multiple == "first":
            return firsts
        fix = ". Remove the extra ones, or say which to use with multiple." if multiple == "error" else ""
        several = Mismatch(multiple == "error", f'several matches in "{self.name}"{fix}')
        pairs = zip(firsts, slots, strict=True)
        return [first if starts[slot + 1] - starts[slot] == 1 else several for first, slot in pairs]

    def _stored(self, places: list[int]) -> list[bytes]:
        """The records at these places in the order of the keys. Each is read once."""
        positions = picked(self._keys.order, places)
        if self._records.is_in_memory:
            return self._records.gathered(positions)
        distinct = sorted(set(positions))
        records = dict(zip(distinct, self._records.gathered(distinct), strict=True))
        return list(map(records.__getitem__, positions))

    def left_over(self, used: bytearray) -> tuple[dict[str, list[Any]], list[str]]:
        """The records that no joined record holds, by key in file order, and the keys with no other."""
        order, starts, rest = self._keys.order, self._keys.starts, _NOT_TAKEN.get(self.side.multiple)
        slots = list(compress(range(self.absent), map(not_, used)))
        if rest:
            slots += (at for at in compress(range(self.absent), used) if starts[at + 1] - starts[at] > 1)
        slots.sort(key=lambda slot: order[starts[slot]])
        spans = [
            span[rest] if rest and used[at] else span
            for at, span in zip(slots, self._places(slots), strict=True)
        ]
        stored = self._stored(list(chain.from_iterable(spans)))
        records = self.chunk_of(stored, Needs(records=True)).records() if stored else []
        keys, found = self._keys.at(slots), in_lengths(records, map(len, spans))
        return dict(zip(keys, found, strict=True)), list(compress(keys, map(not_, picked(used, slots))))

    def explain(self, account: Account) -> None:
        """Warn of the records that matched nothing."""
        order, starts, unmatched = self._keys.order, self._keys.starts, 0
        firsts: list[int] = []
        pairs: list[tuple[int, str]] = []
        unused = compress(range(self.absent), map(not_, self._matched))
        for slots in in_portions(unused, _KEYS_AT_A_TIME):
            unmatched += sum(starts[slot + 1] - starts[slot] for slot in slots)
            positions = picked(order, picked(starts, slots))
            keys = self._keys.at(slots) if self._missed else []
            for position, key, loose in zip(positions, keys, all_loosely(keys), strict=False):
                if key and loose in self._missed:
                    pairs.append((position, f'"{self._missed[loose]}" / "{key}"'))
            firsts, pairs = nsmallest(SHOWN_EXAMPLES, firsts + positions), nsmallest(SHOWN_EXAMPLES, pairs)
        first, alike = [record_at(at + 1, self._lines[at]) for at in firsts], [pair for _, pair in pairs]
        if unmatched:
            account.warn(
                "unmatched",
                f'{counted(unmatched, "record")} of "{self.name}" ({self._source}) matched nothing here: '
                f"{examples(first, unmatched)}. Keys must be equal as text, case and blanks included.",
            )
        if alike:
            account.warn(
                "similar_keys",
                f'keys of "{self.name}" failed to match only for their case or blanks: '
                f"{', '.join(alike)}. Use .trim() or .upperCase().",
            )
