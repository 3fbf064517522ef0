"""Matching each record of a loop with records of other sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, count, repeat
from operator import is_, not_
from typing import Any, NamedTuple

from orchestrate.batching.batch import JoinedRecord, add_matches, flattened
from orchestrate.batching.collation import key_texts
from orchestrate.batching.columns import Selection, collector_paused, needs_of
from orchestrate.batching.residuals import Residuals
from orchestrate.batching.rules import Join
from orchestrate.batching.side_index import EachMatch, Mismatch, SideIndex
from orchestrate.batching.tally import Account
from orchestrate.batching.written import Written, WrittenParts
from orchestrate.data import Chunk, Field, Needs, Points, RecordsChunk, Source, field_or_error, picked
from orchestrate.expressions import Scope

OnResiduals = Callable[[dict[str, Any]], None] | None  # Told what was left over, after the last record.


class Joiner:
    """Reads a source as chunks of joined records."""

    def __init__(self, join: Join, scope: Scope, name: str, account: Account, tell: OnResiduals) -> None:
        self._tell = tell
        self._join, self._scope, self._name, self._account = join, scope, name, account
        self._next = 1
        self.written = WrittenParts()
        self.origins: list[int] = []  # For the latest chunk: each record's number in the source.

    def chunks(self, source: Source, needs: Needs) -> Iterator[Chunk]:
        indexes = [SideIndex(name, side, self._join) for name, side in self._join.sides.items()]
        for index in indexes:
            index.load(self._scope, self._name, self._account, needs.paths)
        residuals = Residuals(indexes) if self._tell else None
        keys = [index.primary_key for index in indexes]
        own = needs_of(keys, self._scope, self._name, markup=False, records=needs.records)
        fields = dict.fromkeys(own.fields + _needs_under(self._join.primary, needs).fields)
        for chunk in source.chunks(own._replace(fields=tuple(fields), paths=needs.paths)):
            self.written[self._join.primary] = Written.of(source)
            self.written.update(zip(self._join.sides, (index.written for index in indexes), strict=True))
            yield self._joined(chunk, indexes, needs, residuals)
        for index in indexes:
            index.explain(self._account)
        if self._tell and residuals:
            with collector_paused():
                self._tell(residuals.value())

    @collector_paused()
    def _joined(
        self, chunk: Chunk, indexes: list[SideIndex], needs: Needs, residuals: Residuals | None
    ) -> Chunk:
        selection = Selection(chunk, self._scope, self._name)
        keys = [selection.read(index.primary_key, key_texts, "the join's key") for index in indexes]
        slots = list(map(SideIndex.slots, indexes, keys))
        matches = list(map(SideIndex.matches, indexes, keys, slots))
        origins, file = selection.numbers, chunk.file
        are_single = [set(map(type, side)) == {bytes} for side in matches]
        others = list(compress(matches, map(not_, are_single)))
        refusals = _refusals(others, selection.faults)
        if residuals:
            residuals.add(chunk, keys, slots, refusals)
        if any(EachMatch in set(map(type, side)) for side in others):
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


def _refusals(matches: list[list[Any]], faults: dict[int, str]) -> dict[int, Mismatch]:
    """Take the refusals out of the matches, and give each record's gravest."""
    refusals = {at: Mismatch(True, fault) for at, fault in faults.items()}
    for side in matches:
        for at in list(compress(count(), map(is_, map(type, side), repeat(Mismatch)))):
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
            (found[:1] if position in refused else found) if type(found) is EachMatch else (found,)
            for position, found in zip(positions, matches[at], strict=True)
        ]
        again = list(chain.from_iterable(map(repeat, count(), map(len, choices))))
        positions, matches = picked(positions, again), [picked(side, again) for side in matches]
        matches[at] = list(chain.from_iterable(choices))
    return positions, matches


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

    def release(self) -> None:
        vars(self).pop("_records", None)
        for part in (self._primary, *self._parts.values()):
            part.release()

    @cached_property
    def _records(self) -> list[JoinedRecord]:
        items = [JoinedRecord({self._name: record}) for record in self._primary.records()]
        for name, side in self._sides.items():
            add_matches(items, name, side.stored, self._part(name).records())
        return items
