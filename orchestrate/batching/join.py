"""Matching each record of a loop with records of other sources, which wait in a temporary database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import product
from typing import Any

import msgspec

from orchestrate.batching.batch import Joined
from orchestrate.batching.collation import key_texts
from orchestrate.batching.columns import Sheet, needs_of
from orchestrate.batching.spill import scratch_database
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples, record_at
from orchestrate.data import Chunk, Source, ValuesChunk, decode, encode, source_of
from orchestrate.errors import counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, TEXT, Options, choice, named, nested, option

_ABSENT = object()
_MATCHES = "SELECT side.key, number, record FROM json_each(?) CROSS JOIN side ON {} ORDER BY number"
_EVERY_MATCH = _MATCHES.format("side.key = value")
# Most rules need only the ends, which spares reading a common key's records again for each chunk.
_FIRST_AND_LAST = _MATCHES.format(
    "number IN ((SELECT min(number) FROM side s WHERE s.key = value),"
    " (SELECT max(number) FROM side s WHERE s.key = value))"
)


class JoinSide(Options):
    """A source whose records are matched to the loop's own by a key. An empty key matches nothing."""

    items = option(EXPRESSION, "The records of this side.")
    key = option(EXPRESSION, "The key of a record of this side, if not the join's.", None, per="record")
    primary_key = option(
        EXPRESSION, "The key of the loop's record for this side, if not the join's.", None, per="record"
    )
    missing = option(
        choice("error", "skip", "keep"),
        "With no match, the loop's record is invalid, is dropped, or goes on without this side.",
        "error",
    )
    multiple = option(
        choice("error", "skip", "first", "last", "all", "each"),
        "With several matches, the loop's record is invalid, is dropped, takes the first, the last or "
        "a list of all, or becomes one record for each.",
        "error",
    )


class Join(Options):
    """Makes each item a record with a field for the loop's own record and one for each side."""

    sides = option(named(nested(JoinSide)), "The other sources, by the field that holds their match.")
    key = option(EXPRESSION, "The key to match on, where a side gives none.", None, per="record")
    primary = option(TEXT, "The field that holds the loop's own record.", "primary")

    def mistakes(self) -> Iterator[str]:
        if not self.sides:
            yield "give at least one side."
        if self.primary in self.sides:
            yield f'"{self.primary}" names both the primary record and a side. Rename one.'
        for name, side in self.sides.items():
            if not (self.key or side.key):
                yield f'give the key to match on, for the join or for the side "{name}".'


class _Refusal(msgspec.Struct):
    """Why a record of the loop does not go on."""

    is_invalid: bool
    cause: str


class _Index:
    """The records of one side, by key."""

    def __init__(self, name: str, side: JoinSide, join: Join) -> None:
        self._name, self._side = name, side
        self._key: Expression = next(filter(None, (side.key, join.key)))
        self.primary_key: Expression = side.primary_key or join.key or self._key
        self._table = scratch_database("side (number INTEGER PRIMARY KEY, line, key TEXT, record BLOB)")
        self._matched = bytearray()
        self._source = name

    def close(self) -> None:
        self._table.close()

    def load(self, scope: Scope, loop: str, account: Account) -> None:
        source = source_of(self._side.items.evaluate(scope))
        self._source = source.name or self._name
        for chunk in source.chunks(needs_of([self._key], scope, loop, markup=False, records=True)):
            sheet = Sheet(chunk, scope, loop)
            keys = sheet.read(self._key, key_texts, "the join's key")
            for at, fault in sorted(sheet.faults.items()):
                place = f"{self._source}, {record_at(sheet.numbers[at], sheet.lines[at])}"
                account.report("invalid_join_record", fault, place)
            rows = zip(sheet.numbers, sheet.lines, keys, map(encode, chunk.records()), strict=True)
            self._table.executemany("INSERT INTO side VALUES (?, ?, ?, ?)", rows)
            self._matched += bytes(len(chunk))
        self._table.execute("CREATE INDEX by_key ON side (key)")
        account.tally.warnings += source.notes

    def matches(self, keys: Sequence[str | None]) -> Iterator[list[Any] | _Refusal]:
        """For each key, the values that this side's field takes: several make several records."""
        wanted = msgspec.json.encode(list(set(filter(None, keys)))).decode()
        found: dict[str | None, list[bytes]] = {}
        query = _EVERY_MATCH if self._side.multiple in ("all", "each") else _FIRST_AND_LAST
        for key, number, record in self._table.execute(query, [wanted]):
            found.setdefault(key, []).append(record)
            self._matched[number - 1] = True
        return (self._chosen(found.get(key, [])) for key in keys)

    def _chosen(self, records: list[bytes]) -> list[Any] | _Refusal:
        missing, multiple = self._side.missing, self._side.multiple
        if not records and missing != "keep":
            fix = ". Add one, or set missing to skip or keep." if missing == "error" else ""
            return _Refusal(missing == "error", f'no match in "{self._name}"{fix}')
        if len(records) > 1 and multiple in ("error", "skip"):
            fix = ". Remove the extra ones, or say which to use with multiple." if multiple == "error" else ""
            return _Refusal(multiple == "error", f'several matches in "{self._name}"{fix}')
        chosen = records[:1] if multiple == "first" else records[-1:] if multiple == "last" else records
        values = list(map(decode, chosen))
        return [values] if multiple == "all" else values or [_ABSENT]

    def explain(self, account: Account) -> None:
        count = 0
        first: list[str] = []
        query = "SELECT min(number), line, count(*) FROM side GROUP BY key ORDER BY 1"
        for number, line, records in () if all(self._matched) else self._table.execute(query):
            if not self._matched[number - 1]:
                count += records
                if len(first) < SHOWN_EXAMPLES:
                    first.append(record_at(number, line))
        if count:
            account.warn(
                "unmatched",
                f'{counted(count, "record")} of "{self._name}" ({self._source}) matched nothing here: '
                f"{examples(first, count)}. Keys must be equal as text, case and blanks included.",
            )


class Joiner:
    def __init__(self, join: Join, scope: Scope, name: str, account: Account) -> None:
        self._join, self._scope, self._name, self._account = join, scope, name, account
        self._next = 1
        self.origins: dict[int, int] = {}  # For the latest chunk: each record's number in the source.

    def chunks(self, source: Source) -> Iterator[Chunk]:
        with ExitStack() as stack:
            sides = self._join.sides.items()
            indexes = [stack.enter_context(closing(_Index(name, side, self._join))) for name, side in sides]
            for index in indexes:
                index.load(self._scope, self._name, self._account)
            keys = [index.primary_key for index in indexes]
            for chunk in source.chunks(needs_of(keys, self._scope, self._name, markup=False, records=True)):
                yield self._joined(chunk, indexes)
            for index in indexes:
                index.explain(self._account)

    def _joined(self, chunk: Chunk, indexes: list[_Index]) -> Chunk:
        sheet = Sheet(chunk, self._scope, self._name)
        keys = [sheet.read(index.primary_key, key_texts, "the join's key") for index in indexes]
        matches = zip(*map(_Index.matches, indexes, keys), strict=True)
        items: list[Joined] = []
        positions: list[int] = []
        refusals: dict[int, _Refusal] = {}
        for at, (record, found) in enumerate(zip(chunk.records(), matches, strict=True)):
            refused = [match for match in found if isinstance(match, _Refusal)]
            if at in sheet.faults:
                refused = [_Refusal(True, sheet.faults[at])]
            if refused:
                refusals[len(items)] = max(refused, key=lambda refusal: refusal.is_invalid)
            # A refused record keeps what did match, so that its key and group can still be read.
            choices = [[_ABSENT] if isinstance(m, _Refusal) else m[:1] if refused else m for m in found]
            for values in product(*choices):
                fields = zip(self._join.sides, values, strict=True)
                sides = {name: value for name, value in fields if value is not _ABSENT}
                items.append(Joined({self._join.primary: record}, **sides))
                positions.append(at)
        joined = ValuesChunk(
            items, self._next, [sheet.lines[at] for at in positions], namespaces=self._scope.namespaces
        )
        joined.invalid = {at: refusal.cause for at, refusal in refusals.items() if refusal.is_invalid}
        joined.dropped = {at: refusal.cause for at, refusal in refusals.items() if not refusal.is_invalid}
        self.origins = dict(enumerate((sheet.numbers[at] for at in positions), self._next))
        self._next += len(items)
        return joined
