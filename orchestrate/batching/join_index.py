"""The records of one side of a join, which wait in a temporary database."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from orchestrate.batching.collation import key_texts, loosely
from orchestrate.batching.columns import Sheet, needs_of
from orchestrate.batching.rules import Join, JoinSide
from orchestrate.batching.spill import scratch_database
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples, record_at
from orchestrate.batching.written import Written
from orchestrate.data import Chunk, Needs, ValuesChunk, decode, encode, source_of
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


class Refusal(msgspec.Struct):
    """Why a record of the loop does not go on."""

    is_invalid: bool
    cause: str


class SideIndex:
    def __init__(self, name: str, side: JoinSide, join: Join) -> None:
        self._name, self._side = name, side
        self._written: Written | None = None
        self._has_unique_keys = False
        self._key: Expression = next(filter(None, (side.key, join.key)))
        self.primary_key: Expression = side.primary_key or join.key or self._key
        self._table = scratch_database("side (number INTEGER PRIMARY KEY, line, key TEXT, record BLOB)")
        self._matched = bytearray()
        self._missed: dict[str, str] = {}  # Some of the loop's keys that found no match, by their loose form.
        self._source = name

    def close(self) -> None:
        self._table.close()

    def load(self, scope: Scope, loop: str, account: Account) -> None:
        source = source_of(self._side.items.evaluate(scope))
        self._source = source.name or self._name
        for chunk in source.chunks(needs_of([self._key], scope, loop, markup=True, records=False)):
            self._written = Written.of(source)
            sheet = Sheet(chunk, scope, loop)
            keys = sheet.read(self._key, key_texts, "the join's key")
            for at, fault in sorted(sheet.faults.items()):
                place = f"{self._source}, {record_at(sheet.numbers[at], sheet.lines[at])}"
                account.report("invalid_join_record", fault, place)
            stored = chunk.markup() if self._written else map(encode, chunk.records())
            rows = zip(sheet.numbers, sheet.lines, keys, stored, strict=True)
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

    def _chosen(self, records: list[bytes]) -> list[Any] | Refusal:
        missing, multiple = self._side.missing, self._side.multiple
        if not records and missing != "keep":
            fix = ". Add one, or set missing to skip or keep." if missing == "error" else ""
            return Refusal(missing == "error", f'no match in "{self._name}"{fix}')
        if len(records) > 1 and multiple in ("error", "skip"):
            fix = ". Remove the extra ones, or say which to use with multiple." if multiple == "error" else ""
            return Refusal(multiple == "error", f'several matches in "{self._name}"{fix}')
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
            hint = f" These differ only in that: {', '.join(alike)}. Use .trim() or .upperCase()."
            account.warn(
                "unmatched",
                f'{counted(count, "record")} of "{self._name}" ({self._source}) matched nothing here: '
                f"{examples(first, count)}. Keys must be equal as text, case and blanks included."
                f"{hint if alike else ''}",
            )
