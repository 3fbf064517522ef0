"""Matching each record of a loop with records of other sources."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice, product
from typing import Any

from orchestrate.batching.collation import key_texts
from orchestrate.batching.columns import Sheet, needs_of
from orchestrate.batching.join_index import Refusal, SideIndex
from orchestrate.batching.joined_chunk import JoinedChunk, Matches, needs_under
from orchestrate.batching.rules import Join
from orchestrate.batching.tally import Account
from orchestrate.data import Chunk, Needs, Source, picked
from orchestrate.expressions import Scope


class Joiner:
    def __init__(self, join: Join, scope: Scope, name: str, account: Account) -> None:
        self._join, self._scope, self._name, self._account = join, scope, name, account
        self._next = 1
        self.origins: dict[int, int] = {}  # For the latest chunk: each record's number in the source.

    def chunks(self, source: Source, needs: Needs) -> Iterator[Chunk]:
        with ExitStack() as stack:
            opened = (SideIndex(name, side, self._join) for name, side in self._join.sides.items())
            indexes = [stack.enter_context(closing(index)) for index in opened]
            for index in indexes:
                index.load(self._scope, self._name, self._account)
            keys = [index.primary_key for index in indexes]
            own = needs_of(keys, self._scope, self._name, markup=False, records=needs.records)
            fields = dict.fromkeys(own.fields + needs_under(self._join.primary, needs).fields)
            for chunk in source.chunks(own._replace(fields=tuple(fields))):
                yield self._joined(chunk, indexes, needs)
            for index in indexes:
                index.explain(self._account)

    def _joined(self, chunk: Chunk, indexes: list[SideIndex], needs: Needs) -> Chunk:
        sheet = Sheet(chunk, self._scope, self._name)
        matches = [i.matches(sheet.read(i.primary_key, key_texts, "the join's key")) for i in indexes]
        origins = sheet.numbers
        refusals: dict[int, Refusal] = {}
        if sheet.faults or any(set(map(type, side)) != {bytes} for side in matches):
            positions, matches, refusals = _combined(matches, sheet.faults)
            chunk, origins = chunk.take(positions), picked(origins, positions)
        sides = zip(self._join.sides, matches, indexes, strict=True)
        parts = {name: Matches(stored, index.chunk_of) for name, stored, index in sides}
        joined = JoinedChunk(self._next, self._join.primary, chunk, parts, needs)
        joined.invalid = {at: refusal.cause for at, refusal in refusals.items() if refusal.is_invalid}
        joined.dropped = {at: refusal.cause for at, refusal in refusals.items() if not refusal.is_invalid}
        self.origins = dict(enumerate(origins, self._next))
        self._next += len(origins)
        return joined


def _combined(
    matches: list[list[Any]], faults: dict[int, str]
) -> tuple[list[int], list[list[Any]], dict[int, Refusal]]:
    """For each joined record: the position of its primary record, its match on each side, and any refusal."""
    positions: list[int] = []
    combinations: list[tuple[Any, ...]] = []
    refusals: dict[int, Refusal] = {}
    for at, found in enumerate(zip(*matches, strict=True)):
        refused = [Refusal(True, faults[at])] if at in faults else [m for m in found if type(m) is Refusal]
        if refused:
            refusals[len(positions)] = max(refused, key=lambda refusal: refusal.is_invalid)
        choices = [m if type(m) is list else [m if type(m) is bytes else None] for m in found]
        # A refused record keeps what did match, so that its key and group can still be read.
        for combination in islice(product(*choices), 1 if refused else None):
            positions.append(at)
            combinations.append(combination)
    return positions, list(map(list, zip(*combinations, strict=True))), refusals
