"""Matching each record of a loop with records of other sources."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from heapq import nsmallest
from itertools import chain, compress, count, islice, repeat
from operator import is_, not_
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching.batch import JoinedRecord, add_matches, flattened
from orchestrate.batching.collation import all_loosely, key_texts
from orchestrate.batching.columns import Selection, needs_of
from orchestrate.batching.key_index import KeyCollector
from orchestrate.batching.rules import Join, JoinSide
from orchestrate.batching.spill import SpillFile
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples, record_at
from orchestrate.batching.written import Written, WrittenParts
from orchestrate.data import (
    Chunk,
    Field,
    Needs,
    PathUse,
    Points,
    RecordsChunk,
    Source,
    ValuesChunk,
    decode,
    encode,
    field_or_error,
    picked,
    source_of,
)
from orchestrate.errors import counted
from orchestrate.expressions import Scope

_MOST_MISSED = 1000
_KEYS_AT_A_TIME = 20_000
SIDE_BYTES = 96_000_000  # Of a side's records, the most that wait in memory.


class Joiner:
    """Reads a source as chunks of joined records."""

    def __init__(self, join: Join, scope: Scope, name: str, account: Account) -> None:
        self._join, self._scope, self._name, self._account = join, scope, name, account
        self._next = 1
        self.written = WrittenParts()
        self.origins: list[int] = []  # For the latest chunk: each record's number in the source.

    def chunks(self, source: Source, needs: Needs) -> Iterator[Chunk]:
        indexes = [_SideIndex(name, side, self._join) for name, side in self._join.sides.items()]
        for index in indexes:
            index.load(self._scope, self._name, self._account, needs.paths)
        keys = [index.primary_key for index in indexes]
        own = needs_of(keys, self._scope, self._name, markup=False, records=needs.records)
        fields = dict.fromkeys(own.fields + _needs_under(self._join.primary, needs).fields)
        for chunk in source.chunks(own._replace(fields=tuple(fields), paths=needs.paths)):
            self.written[self._join.primary] = Written.of(source)
            self.written.update(zip(self._join.sides, (index.written for index in indexes), strict=True))
            yield self._joined(chunk, indexes, needs)
        for index in indexes:
            index.explain(self._account)

    def _joined(self, chunk: Chunk, indexes: list[_SideIndex], needs: Needs) -> Chunk:
        selection = Selection(chunk, self._scope, self._name)
        keys = (selection.read(index.primary_key, key_texts, "the join's key") for index in indexes)
        matches = list(map(_SideIndex.matches, indexes, keys))
        origins, file = selection.numbers, chunk.file
        are_single = [set(map(type, side)) == {bytes} for side in matches]
        others = list(compress(matches, map(not_, are_single)))
        refusals = _refusals(others, selection.faults)
        if any(_EachMatch in set(map(type, side)) for side in others):
            positions, matches = _one_for_each(matches, refusals)
            chunk, origins = chunk.take(positions), picked(origins, positions)
            are_single = [set(map(type, side)) == {bytes} for side in matches]
            refusals = {new: refusals[at] for new, at in enumerate(positions) if at in refusals}
        sides = zip(self._join.sides, matches, are_single, indexes, strict=True)
        parts = {name: _Matches(stored, single, index.chunk_of) for name, stored, single, index in sides}
        joined = _JoinedChunk(self._next, self._join.primary, chunk, parts, needs)
        joined.file = file
        joined.side_points = dict(zip(self._join.sides, (index.points for index in indexes), strict=True))
        joined.invalid = {at: refusal.cause for at, refusal in refusals.items() if refusal.is_invalid}
        joined.dropped = {at: refusal.cause for at, refusal in refusals.items() if not refusal.is_invalid}
        self.origins = origins
        self._next += len(origins)
        return joined


def _refusals(matches: list[list[Any]], faults: dict[int, str]) -> dict[int, _Mismatch]:
    """Take the refusals out of the matches, and give each record's gravest."""
    refusals = {at: _Mismatch(True, fault) for at, fault in faults.items()}
    for side in matches:
        for at in list(compress(count(), map(is_, map(type, side), repeat(_Mismatch)))):
            if at not in refusals or side[at].is_invalid > refusals[at].is_invalid:
                refusals[at] = side[at]
            side[at] = None
    return dict(sorted(refusals.items()))


def _one_for_each(matches: list[list[Any]], refused: Mapping[int, Any]) -> tuple[list[int], list[list[Any]]]:
    """For each combination of matches: the position of its primary record, and its match on each side."""
    positions = list(range(len(matches[0])))
    for at in range(len(matches)):
        # A refused record keeps one match, so that its key and group can still be read.
        choices = [
            (found[:1] if position in refused else found) if type(found) is _EachMatch else (found,)
            for position, found in zip(positions, matches[at], strict=True)
        ]
        again = list(chain.from_iterable(map(repeat, count(), map(len, choices))))
        positions, matches = picked(positions, again), [picked(side, again) for side in matches]
        matches[at] = list(chain.from_iterable(choices))
    return positions, matches


class _EachMatch(list[bytes]):
    """Matches that each make a joined record of their own."""


class _Mismatch(msgspec.Struct):
    """Why a record of the loop does not go on."""

    is_invalid: bool
    cause: str


class _SideIndex:
    """The records of one side, by key. Many wait on disk, and only their keys stay in memory."""

    def __init__(self, name: str, side: JoinSide, join: Join) -> None:
        self._name, self._side = name, side
        self.written: Written | None = None
        self.points = Points()
        self.primary_key, self._key = join.keys_for(side)
        self._records, self._lines = SpillFile(SIDE_BYTES), array("Q")
        self._missed: dict[str, str] = {}  # Some of the loop's keys that found no match, by their loose form.
        self._source = name

    def load(self, scope: Scope, loop: str, account: Account, paths: Mapping[Field, PathUse]) -> None:
        source = source_of(self._side.items.evaluate(scope))
        self._source, collector = source.name or self._name, KeyCollector()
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
        self._absent = len(self._keys.starts)  # The slot of a key that no record has.
        self._keys.starts.extend([len(self._records)] * 2)
        self._matched = bytearray(self._absent + 1)  # By slot.
        account.tally.warnings += source.notes

    def matches(self, keys: Sequence[str | None]) -> list[Any]:
        """For each key: its one stored record, a list of them, None, or a refusal."""
        slots = self._keys.slots([key or None for key in keys] if "" in keys else keys)
        matched, absent = self._matched, self._absent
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

    def _unmatched(self) -> list[bytes] | _Mismatch | None:
        if (missing := self._side.missing) == "keep":
            return [] if self._side.multiple == "all" else None
        fix = ". Add one, or set missing to skip or keep." if missing == "error" else ""
        return _Mismatch(missing == "error", f'no match in "{self._name}"{fix}')

    def _chosen(self, slots: list[int]) -> list[Any]:
        multiple, order, starts = self._side.multiple, self._keys.order, self._keys.starts
        if self._absent == len(order) and multiple != "all":  # No two records share a key.
            return self._stored(slots)
        if multiple in ("all", "each"):
            spans = {slot: range(starts[slot], starts[slot + 1]) for slot in slots}
            records = iter(self._stored(list(chain.from_iterable(spans.values()))))
            kind = list if multiple == "all" else _EachMatch
            found = {slot: kind(islice(records, len(span))) for slot, span in spans.items()}
            return list(map(found.__getitem__, slots))
        if multiple == "last":
            return self._stored([starts[slot + 1] - 1 for slot in slots])
        firsts = self._stored(picked(starts, slots))
        if multiple == "first":
            return firsts
        fix = ". Remove the extra ones, or say which to use with multiple." if multiple == "error" else ""
        several = _Mismatch(multiple == "error", f'several matches in "{self._name}"{fix}')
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

    def explain(self, account: Account) -> None:
        """Warn of the records that matched nothing."""
        order, starts, unmatched = self._keys.order, self._keys.starts, 0
        firsts: list[int] = []
        pairs: list[tuple[int, str]] = []
        unused = compress(range(self._absent), map(not_, self._matched))
        while slots := list(islice(unused, _KEYS_AT_A_TIME)):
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
                f'{counted(unmatched, "record")} of "{self._name}" ({self._source}) matched nothing here: '
                f"{examples(first, unmatched)}. Keys must be equal as text, case and blanks included.",
            )
        if alike:
            account.warn(
                "similar_keys",
                f'keys of "{self._name}" failed to match only for their case or blanks: '
                f"{', '.join(alike)}. Use .trim() or .upperCase().",
            )


class _Matches(NamedTuple):
    stored: list[Any]  # For each joined record: the side's stored record, a list of them, or None.
    are_single: bool  # Each has just one record.
    chunk_of: Callable[[list[bytes], Needs], Chunk]


def _needs_under(name: str, needs: Needs) -> Needs:
    """What is read from one part of a joined record."""
    chains = [field.parts for field in needs.fields if field.kind == "named" and len(field.parts) > 1]
    return needs._replace(fields=tuple(Field.named(*rest) for part, *rest in chains if part == name))


class _JoinedChunk(RecordsChunk):
    """Joined records, whose fields are read by the column from the chunks that they are made of."""

    def __init__(
        self, first: int, name: str, primary: Chunk, sides: dict[str, _Matches], needs: Needs
    ) -> None:
        super().__init__(first, primary.lines, "json", needs.namespaces)
        self._name, self._primary, self._sides, self._needs = name, primary, sides, needs
        self._parts = {name: primary}
        self._absences: dict[tuple[Any, ...], Any] = {}
        self.side_points: dict[str, Points] = {}

    def points_of(self, name: str) -> Points:
        return self.side_points.get(name) or self._primary.points_of(name)

    def read_column(self, field: Field) -> list[Any]:
        name, *rest = field.parts
        if field.kind == WrittenParts.AS_STORED:
            return self._primary.markup() if name == self._name else self._sides[name].stored
        if field.kind != "named" or not rest or (name != self._name and name not in self._sides):
            return super().read_column(field)
        if name != self._name and not self._sides[name].are_single:
            found = iter(self._part(name).column(Field.named(*rest)))
            pairs = enumerate(self._sides[name].stored)
            return [next(found) if type(one) is bytes else self._alone(at, field) for at, one in pairs]
        return self._part(name).column(Field.named(*rest))

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        name, *rest = field.parts
        is_whole = name == self._name or (name in self._sides and self._sides[name].are_single)
        if field.kind != "named" or not rest or not is_whole:
            return None
        return self._part(name).joined(Field.named(*rest), positions)

    def _alone(self, position: int, field: Field) -> Any:
        """A field of a side that has no record here, or a list of them."""
        present = [side.stored[position] is not None for side in self._sides.values()]
        if self._sides[field.parts[0]].stored[position] is not None:
            return field_or_error(self._records[position], field, self.namespaces)
        if (case := (field, *present)) not in self._absences:  # Its error names the fields that are there.
            outline = JoinedRecord.fromkeys([self._name, *compress(self._sides, present)])
            self._absences[case] = field_or_error(outline, field, self.namespaces)
        return self._absences[case]

    def _part(self, name: str) -> Chunk:
        """A side's matches, one after another."""
        if name not in self._parts:
            stored, are_single, chunk_of = self._sides[name]
            flat = stored if are_single else flattened(stored)
            self._parts[name] = chunk_of(flat, _needs_under(name, self._needs))
        return self._parts[name]

    def records(self) -> list[Any]:
        return self._records

    @cached_property
    def _records(self) -> list[JoinedRecord]:
        items = [JoinedRecord({self._name: record}) for record in self._primary.records()]
        for name, side in self._sides.items():
            add_matches(items, name, side.stored, self._part(name).records())
        return items
