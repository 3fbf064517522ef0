"""The register's tables: entering writes in them, concluding those, and reading them back."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, repeat
from operator import itemgetter
from typing import Any

import msgspec

from orchestrate.errors import Problem
from orchestrate.ledger.database import Database
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import RunEntry, WriteEntry
from orchestrate.ledger.repeats import HASH_BYTES, Offer, WholeGroups
from orchestrate.outcomes import Outcome

# A write's `outcomes` are a letter for the request and, unless all fared alike, one for each position from 1.
# So concluding a write changes one row, however many records it holds. Position 0 is the request itself.
# Positions below 0 are records that it was made from, which share its outcome.
SCHEMA = (
    "CREATE TABLE origins (id INTEGER PRIMARY KEY, origin UNIQUE)",
    "CREATE TABLE sendings (id INTEGER PRIMARY KEY AUTOINCREMENT, origin, run, address, writer, route, "
    "is_open, is_trial, outcomes, details, ids)",
    "CREATE INDEX sendings_by_run ON sendings (run, address)",
    "CREATE INDEX open_sendings ON sendings (run) WHERE is_open",
    "CREATE TABLE register (origin, record, sending, position, content, server_id, "
    "PRIMARY KEY (origin, record, sending, position)) WITHOUT ROWID",
    # Hashes fall all over the register, which is slow a batch at a time. They wait here until another run
    # needs them, and are then put in place in order.
    "CREATE TABLE waiting (sending INTEGER PRIMARY KEY, origin, run, hashes)",
    "CREATE INDEX waiting_by_run ON waiting (origin, run)",
    "CREATE TABLE salt (value)",
)
ACCEPTED, REJECTED, UNKNOWN, _NOT_SENT = b"a", b"r", b"u", b"n"
_LETTERS = {outcome: outcome.value[:1].encode() for outcome in Outcome}
OUTCOME = "substr(outcomes, min(max(position, 0) + 1, length(outcomes)), 1)"
MISSING = b"?"  # Follows the content of a record that was read back, and was not there.
_AT_THE_ADDRESSES = "run = ?1 AND address IN (SELECT value FROM json_each(?2))"
_PLACED_AT_ONCE = 400_000
_MOST_REMEMBERED = 50_000


class Claim(msgspec.Struct):
    """A write that is about to leave."""

    address: str
    offers: Sequence[Offer]
    is_trial: bool  # It is only to be validated, and so counts as not sent.
    repeats: Sequence[Problem] = ()  # Why it may not leave.

    @property
    def origin(self) -> str:
        return self.offers[0].destination.origin


class SendingDetails(msgspec.Struct, omit_defaults=True):
    destination: Destination
    time: float
    loop: str = ""
    numbers: Sequence[int] = ()
    is_reload: bool = False
    adds_up: bool = False
    groups: WholeGroups | None = None


def _letters(write: WriteEntry) -> bytes:
    found = write.outcomes
    if len(found) == 1:
        return _LETTERS[min(found)]
    whole = next((each for each in (Outcome.UNKNOWN, Outcome.ACCEPTED) if each in found), min(found))
    each = (write.outcome_of(at) for at in range(write.count))
    return b"".join(_LETTERS[outcome] for outcome in (whole, *each))


def _ending(write: WriteEntry) -> tuple[object, ...]:
    letters, ids = _letters(write), msgspec.json.encode(write.judgement.ids) if write.judgement.ids else None
    return write.stored_anyway, letters, letters.startswith(UNKNOWN) or write.pending, ids


def listed(ids: Collection[object]) -> str:
    return msgspec.json.encode(list(ids)).decode()


class Sendings:
    def __init__(self, index: Database) -> None:
        self._index = index
        self._origins: dict[str, int] = {}
        self._runs: dict[str, RunEntry] = {}
        self._sendings: dict[int, tuple[str, SendingDetails]] = {}

    @cached_property
    def salt(self) -> bytes:
        """What makes a stored hash of a secret useless outside this ledger."""
        return bytes(self._index.sql("SELECT value FROM salt")[0][0])

    def create_tables(self) -> None:
        for statement in SCHEMA:
            self._index.sql(statement)
        self._index.sql("INSERT INTO salt VALUES (?)", [os.urandom(16)])

    def _origin(self, origin: str) -> int | None:
        if origin not in self._origins:
            self._origins.update(self._index.sql("SELECT origin, id FROM origins WHERE origin = ?", [origin]))
        return self._origins.get(origin)

    def rolled_back(self) -> None:
        """Forget what a transaction that failed may have entered."""
        self._origins.clear()

    def _run(self, run: str) -> RunEntry:
        if run not in self._runs:
            (self._runs[run],) = self._index.find(RunEntry, id=run)
        return self._runs[run]

    def _sending(self, id: int) -> tuple[str, SendingDetails]:
        if (known := self._sendings.get(id)) is None:
            if len(self._sendings) > _MOST_REMEMBERED:
                self._sendings.clear()
            ((run, details),) = self._index.sql("SELECT run, details FROM sendings WHERE id = ?", [id])
            known = self._sendings[id] = run, msgspec.json.decode(details, type=SendingDetails)
        return known

    def _place_hashes(self, origin: str, other_than: str) -> bool:
        """Move other runs' records with no key into the register. Gives whether there were any."""
        sql, id = self._index.sql, self._origin(origin)
        query = " UNION ALL ".join(
            f"SELECT sending FROM waiting WHERE origin = ?1 AND run {o} ?2" for o in "<>"
        )
        sendings = [sending for (sending,) in sql(query, [id, other_than])]
        rows: list[tuple[object, ...]] = []
        for sending in sendings:
            for (hashes,) in sql("SELECT hashes FROM waiting WHERE sending = ?", [sending]):
                starts = enumerate(range(0, len(hashes), HASH_BYTES), 1)
                rows += ((id, hashes[start : start + HASH_BYTES], sending, at) for at, start in starts)
            sql("DELETE FROM waiting WHERE sending = ?", [sending])
            if len(rows) > _PLACED_AT_ONCE or sending == sendings[-1]:
                rows.sort(key=itemgetter(1))
                self._index.insert("INSERT OR IGNORE INTO register (origin, record, sending, position)", rows)
                rows.clear()
        return bool(sendings)

    def place_all_hashes(self) -> None:
        for (origin,) in self._index.sql("SELECT origin FROM origins"):
            self._place_hashes(origin, "")

    def enter(
        self,
        run: str,
        claims: Iterable[Claim],
        at: float,
        server_ids: Mapping[str, Sequence[Mapping[str | bytes, str]]],
    ) -> None:
        """Add writes as unknown. `server_ids` has, by address and offer, those that their records have."""
        index = self._index
        ((id,),) = index.sql("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'sendings'")
        sendings, waiting, rows, with_ids = [], [], list[Sequence[Any]](), list[Sequence[Any]]()
        for claim in claims:
            if (origin := self._origin(claim.origin)) is None:
                index.sql("INSERT INTO origins (origin) VALUES (?)", [claim.origin])
                origin = self._origin(claim.origin)
            state = 1, int(claim.is_trial), _NOT_SENT if claim.is_trial else UNKNOWN
            for offer, ids in zip(claim.offers, server_ids.get(claim.address) or repeat({}), strict=False):
                id, there = id + 1, offer.destination
                grouping = offer.is_reload, offer.adds_up, offer.groups
                details = msgspec.json.encode(SendingDetails(there, at, offer.loop, offer.numbers, *grouping))
                sendings.append((id, origin, run, claim.address, there.writer, there.route, *state, details))
                records: Any = offer.records
                if offer.known_by == "content" and not offer.is_spread:
                    waiting.append((id, origin, run, b"".join(records)))
                    continue
                step = 0 if offer.known_by == "request" else -1 if offer.is_spread else 1
                # sqlite3 binds a bytearray at once, and looks in vain for an adapter for bytes or None.
                contents = map(bytearray, offer.contents) if offer.contents else repeat(None)
                placed = repeat(origin), records, repeat(id), count(step, step), contents
                if ids:
                    with_ids += zip(*placed, map(ids.get, records), strict=False)
                else:
                    rows += zip(*placed, strict=False)
        columns = "id, origin, run, address, writer, route, is_open, is_trial, outcomes, details"
        index.insert(f"INSERT INTO sendings ({columns})", sendings)
        index.insert("INSERT INTO waiting", waiting)
        index.insert("INSERT OR IGNORE INTO register (origin, record, sending, position, content)", rows)
        index.insert("INSERT OR IGNORE INTO register", with_ids)

    def _withdraw(self, run: str, offers: Mapping[str, Sequence[Offer]]) -> None:
        """Remove the writes at these addresses, which never left, or which another attempt replaces."""
        sql, query = self._index.sql, f"SELECT id, origin, address FROM sendings WHERE {_AT_THE_ADDRESSES}"
        for id, origin, address in sql(query, [run, listed(offers)]):
            rows = ((origin, record, id) for offer in offers[address] for record in offer.records)
            sql("DELETE FROM register WHERE (origin, record, sending) = (?, ?, ?)", rows, each=True)
            sql("DELETE FROM waiting WHERE sending = ?", [id])
            sql("DELETE FROM sendings WHERE id = ?", [id])

    def conclude(self, run: str, writes: Mapping[str, WriteEntry | None]) -> None:
        """Take outcomes from a run's entries, by address. With no entry, it never left. Commit afterwards."""
        alike: dict[tuple[object, ...] | None, list[str]] = defaultdict(list)
        for address, write in writes.items():
            alike[None if write is None else _ending(write)].append(address)
        outcomes = f"CASE WHEN is_trial AND NOT ?3 THEN x'{_NOT_SENT.hex()}' ELSE ?4 END"
        update = (
            f"UPDATE sendings SET outcomes = {outcomes}, is_open = ?5, ids = ?6 WHERE {_AT_THE_ADDRESSES}"
        )
        for ending, addresses in alike.items():
            if ending is None:
                self._withdraw(run, dict.fromkeys(addresses, ()))
            else:
                self._index.sql(update, [run, listed(addresses), *ending])

    def open_writes(self) -> dict[str, list[str]]:
        """By run, the addresses of the writes whose outcome is unknown here."""
        found: dict[str, list[str]] = defaultdict(list)
        for run, address in self._index.sql("SELECT run, address FROM sendings WHERE is_open"):
            found[run].append(address)
        return found

    def destinations(self, origin: str | None = None) -> Iterator[tuple[int, RunEntry, Destination]]:
        """Each write's number, run and destination."""
        query = "SELECT id, run, details FROM sendings WHERE ?1 IS NULL OR origin = ?2"
        for id, run, details in self._index.sql(query, [origin, origin and self._origin(origin)]):
            yield id, self._run(run), msgspec.json.decode(details, type=SendingDetails).destination

    def groups_of(self, run: str) -> dict[str, WholeGroups]:
        """By address, the whole groups of a run's writes."""
        rows = self._index.sql("SELECT address, details FROM sendings WHERE run = ?", [run])
        found = ((address, msgspec.json.decode(details, type=SendingDetails)) for address, details in rows)
        return {address: details.groups for address, details in found if details.groups}

    def writes_of(self, run: str) -> Iterator[tuple[str, Destination]]:
        """The address and the destination of each of a run's writes."""
        for address, details in self._index.sql("SELECT address, details FROM sendings WHERE run = ?", [run]):
            yield address, msgspec.json.decode(details, type=SendingDetails).destination
