"""Matching each record of a loop with records of other sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import islice, product
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching.batch import JoinedRecord
from orchestrate.batching.collation import key_texts, loosely
from orchestrate.batching.columns import Selection, needs_of
from orchestrate.batching.rules import Join, JoinSide
from orchestrate.batching.spill import scratch_database
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples, record_at
from orchestrate.batching.written import Written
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
from orchestrate.expressions import Expression, Scope

_MOST_MISSED = 1000
_MATCHES = "SELECT side.key, number, record FROM json_each(?) CROSS JOIN side ON {} ORDER BY number"
_ONLY_MATCH = "SELECT side.key, number, record FROM json_each(?) CROSS JOIN side ON side.key = value"
_EVERY_MATCH = _MATCHES.format("side.key = value")
# Most rules need only the ends, which spares reading a common key's records again for each chunk.
_FIRST_AND_LAST = _MATCHES.format(
    "number IN ((SELECT min(number) FROM side s WHERE s.key = value),"
    " (SELECT max(number) FROM side s WHERE s.key = value))"
)


class Joiner:
    """Reads a source as chunks of joined records."""

    def __init__(self, join: Join, scope: Scope, name: str, account: Account) -> None:
        self._join, self._scope, self._name, self._account = join, scope, name, account
        self._next = 1
        self.origins: dict[int, int] = {}  # For the latest chunk: each record's number in the source.

    def chunks(self, source: Source, needs: Needs) -> Iterator[Chunk]:
        with ExitStack() as stack:
            opened = (_SideIndex(name, side, self._join) for name, side in self._join.sides.items())
            indexes = [stack.enter_context(closing(index)) for index in opened]
            for index in indexes:
                index.load(self._scope, self._name, self._account, needs.paths)
            keys = [index.primary_key for index in indexes]
            own = needs_of(keys, self._scope, self._name, markup=False, records=needs.records)
            fields = dict.fromkeys(own.fields + _needs_under(self._join.primary, needs).fields)
            for chunk in source.chunks(own._replace(fields=tuple(fields), paths=needs.paths)):
                yield self._joined(chunk, indexes, needs)
            for index in indexes:
                index.explain(self._account)

    def _joined(self, chunk: Chunk, indexes: list[_SideIndex], needs: Needs) -> Chunk:
        selection = Selection(chunk, self._scope, self._name)
        keys = (selection.read(index.primary_key, key_texts, "the join's key") for index in indexes)
        matches = list(map(_SideIndex.matches, indexes, keys))
        origins, file = selection.numbers, chunk.file
        refusals: dict[int, _Mismatch] = {}
        if selection.faults or any(set(map(type, side)) != {bytes} for side in matches):
            positions, matches, refusals = _combined(matches, selection.faults)
            chunk, origins = chunk.take(positions), picked(origins, positions)
        sides = zip(self._join.sides, matches, indexes, strict=True)
        parts = {name: _Matches(stored, index.chunk_of) for name, stored, index in sides}
        joined = _JoinedChunk(self._next, self._join.primary, chunk, parts, needs)
        joined.file = file
        joined.side_points = dict(zip(self._join.sides, (index.points for index in indexes), strict=True))
        joined.invalid = {at: refusal.cause for at, refusal in refusals.items() if refusal.is_invalid}
        joined.dropped = {at: refusal.cause for at, refusal in refusals.items() if not refusal.is_invalid}
        self.origins = dict(enumerate(origins, self._next))
        self._next += len(origins)
        return joined


def _combined(
    matches: list[list[Any]], faults: dict[int, str]
) -> tuple[list[int], list[list[Any]], dict[int, _Mismatch]]:
    """For each joined record: the position of its primary record, its match on each side, and any refusal."""
    positions: list[int] = []
    combinations: list[tuple[Any, ...]] = []
    refusals: dict[int, _Mismatch] = {}
    for at, found in enumerate(zip(*matches, strict=True)):
        refused = (
            [_Mismatch(True, faults[at])] if at in faults else [m for m in found if type(m) is _Mismatch]
        )
        if refused:
            refusals[len(positions)] = max(refused, key=lambda refusal: refusal.is_invalid)
        choices = [m if type(m) is list else [m if type(m) is bytes else None] for m in found]
        # A refused record keeps what did match, so that its key and group can still be read.
        for combination in islice(product(*choices), 1 if refused else None):
            positions.append(at)
            combinations.append(combination)
    return positions, list(map(list, zip(*combinations, strict=True))), refusals


class _Mismatch(msgspec.Struct):
    """Why a record of the loop does not go on."""

    is_invalid: bool
    cause: str


class _SideIndex:
    """The records of one side, by key, in a temporary database."""

    def __init__(self, name: str, side: JoinSide, join: Join) -> None:
        self._name, self._side = name, side
        self._written: Written | None = None
        self._has_unique_keys = False
        self.points = Points()
        self._key: Expression = next(filter(None, (side.key, join.key)))
        self.primary_key: Expression = side.primary_key or join.key or self._key
        self._table = scratch_database("side (number INTEGER PRIMARY KEY, line, key TEXT, record BLOB)")
        self._matched = bytearray()
        self._missed: dict[str, str] = {}  # Some of the loop's keys that found no match, by their loose form.
        self._source = name

    def close(self) -> None:
        self._table.close()

    def load(self, scope: Scope, loop: str, account: Account, paths: Mapping[Field, PathUse]) -> None:
        source = source_of(self._side.items.evaluate(scope))
        self._source = source.name or self._name
        for chunk in source.chunks(
            needs_of([self._key], scope, loop, markup=True, records=False)._replace(paths=paths)
        ):
            self._written, self.points = Written.of(source), chunk.points
            selection = Selection(chunk, scope, loop)
            keys = selection.read(self._key, key_texts, "the join's key")
            for at, fault in sorted(selection.faults.items()):
                place = (
                    f"{chunk.file or self._source}, {record_at(selection.numbers[at], selection.lines[at])}"
                )
                account.report("invalid_join_record", fault, place)
            stored = chunk.markup() if self._written else map(encode, chunk.records())
            rows = zip(selection.numbers, selection.lines, keys, stored, strict=True)
            self._table.executemany("INSERT INTO side VALUES (?, ?, ?, ?)", rows)
            self._matched += bytes(len(chunk))
        self._table.execute("CREATE INDEX by_key ON side (key)")
        [(keys,)] = self._table.execute("SELECT count(DISTINCT key) FROM side")
        self._has_unique_keys = keys == len(self._matched)
        account.tally.warnings += source.notes

    def matches(self, keys: Sequence[str | None]) -> list[Any]:
        """For each key: its one stored record, a refusal, or the values that the field takes in turn."""
        distinct = set(filter(None, keys))
        wanted = msgspec.json.encode(list(distinct)).decode()
        query = _EVERY_MATCH if self._side.multiple in ("all", "each") else _FIRST_AND_LAST
        rows = self._table.execute(_ONLY_MATCH if self._has_unique_keys else query, [wanted]).fetchall()
        for _, number, _ in rows:
            self._matched[number - 1] = True
        only = {key: record for key, _, record in rows}
        if len(only) < len(distinct) and len(self._missed) < _MOST_MISSED:
            self._missed |= {loosely(key): key for key in sorted(distinct - only.keys())}
        if len(only) == len(rows) and self._side.multiple != "all":
            return [only.get(key) or self._chosen([]) for key in keys]
        found: dict[str | None, list[bytes]] = {}
        for key, _, record in rows:
            found.setdefault(key, []).append(record)
        return [self._chosen(found.get(key, [])) for key in keys]

    def chunk_of(self, stored: list[bytes], needs: Needs) -> Chunk:
        if self._written:
            return self._written.chunk(stored, needs)
        return ValuesChunk(list(map(decode, stored)), 0, namespaces=needs.namespaces)

    def _chosen(self, records: list[bytes]) -> list[Any] | _Mismatch:
        missing, multiple = self._side.missing, self._side.multiple
        if not records and missing != "keep":
            fix = ". Add one, or set missing to skip or keep." if missing == "error" else ""
            return _Mismatch(missing == "error", f'no match in "{self._name}"{fix}')
        if len(records) > 1 and multiple in ("error", "skip"):
            fix = ". Remove the extra ones, or say which to use with multiple." if multiple == "error" else ""
            return _Mismatch(multiple == "error", f'several matches in "{self._name}"{fix}')
        chosen = records[:1] if multiple == "first" else records[-1:] if multiple == "last" else records
        return [chosen] if multiple == "all" else chosen or [None]

    def explain(self, account: Account) -> None:
        """Warn of the records that matched nothing."""
        if all(self._matched):
            return
        count = 0
        first: list[str] = []
        alike: list[str] = []
        query = "SELECT min(number), line, count(*), key FROM side GROUP BY key ORDER BY 1"
        for number, line, records, key in self._table.execute(query):
            if not self._matched[number - 1]:
                count += records
                if len(first) < SHOWN_EXAMPLES:
                    first.append(record_at(number, line))
                if key and self._missed and len(alike) < SHOWN_EXAMPLES and loosely(key) in self._missed:
                    alike.append(f'"{self._missed[loosely(key)]}" / "{key}"')
        if count:
            account.warn(
                "unmatched",
                f'{counted(count, "record")} of "{self._name}" ({self._source}) matched nothing here: '
                f"{examples(first, count)}. Keys must be equal as text, case and blanks included.",
            )
        if alike:
            account.warn(
                "similar_keys",
                f'keys of "{self._name}" failed to match only for their case or blanks: '
                f"{', '.join(alike)}. Use .trim() or .upperCase().",
            )


class _Matches(NamedTuple):
    stored: list[Any]  # For each joined record: the side's stored record, a list of them, or None.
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
        self.side_points: dict[str, Points] = {}

    def points_of(self, name: str) -> Points:
        return self.side_points.get(name) or self._primary.points_of(name)

    def read_column(self, field: Field) -> list[Any]:
        name, *rest = field.parts
        if field.kind != "named" or not rest or (name != self._name and name not in self._sides):
            return super().read_column(field)
        if name != self._name and set(map(type, self._sides[name].stored)) != {bytes}:
            found = iter(self._part(name).column(Field.named(*rest)))
            pairs = enumerate(self._sides[name].stored)
            return [next(found) if type(one) is bytes else self._alone(at, field) for at, one in pairs]
        return self._part(name).column(Field.named(*rest))

    def _alone(self, position: int, field: Field) -> Any:
        return field_or_error(self._records[position], field, self.namespaces)

    def _part(self, name: str) -> Chunk:
        """A side's matches, one after another."""
        if name not in self._parts:
            stored, chunk_of = self._sides[name]
            flat = [one for some in stored if some for one in (some if type(some) is list else (some,))]
            self._parts[name] = chunk_of(flat, _needs_under(name, self._needs))
        return self._parts[name]

    def records(self) -> list[Any]:
        return self._records

    @cached_property
    def _records(self) -> list[JoinedRecord]:
        items = [JoinedRecord({self._name: record}) for record in self._primary.records()]
        for name, side in self._sides.items():
            found = iter(self._part(name).records())
            for item, stored in zip(items, side.stored, strict=True):
                if stored is not None:
                    item[name] = list(islice(found, len(stored))) if type(stored) is list else next(found)
        return items
