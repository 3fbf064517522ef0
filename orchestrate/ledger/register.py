"""The register: what each destination holds from us, record by record.

A write is entered here before its run records it, and is concluded here after. So the register is never
ahead of a run's own entries in anything but caution, and `Home.catch_up` removes that too.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import count, repeat
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import msgspec

from orchestrate.data import picked
from orchestrate.errors import InputError
from orchestrate.ledger.database import Database
from orchestrate.ledger.destination import Destination, Likeness
from orchestrate.ledger.entries import RunEntry, WriteEntry
from orchestrate.ledger.repeats import (
    GROUP_BYTES,
    HASH_BYTES,
    SENT_BYTES,
    Holding,
    Offer,
    problems_of,
    repeats_among,
)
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
_ACCEPTED, _REJECTED, _UNKNOWN, _NOT_SENT = b"a", b"r", b"u", b"n"
_LETTERS = {outcome: outcome.value[:1].encode() for outcome in Outcome}
_OUTCOME = "substr(outcomes, min(max(position, 0) + 1, length(outcomes)), 1)"
_ROWS = "register CROSS JOIN sendings ON id = sending WHERE register.origin = ?"
_HELD = f"{_OUTCOME} IN (x'61', x'75')"
_SENT = f"substr(content, 1, {SENT_BYTES})"
_IS_A_KEY = "record < x''"  # SQLite orders text before every hash, so the index answers this.
_LIKE = ("key", "address", "name")
_MISSING = b"?"  # Follows the content of a record that was read back, and was not there.
_HALVED_FROM = 500
_IN_A_QUERY = 900
_PLACED_AT_ONCE = 400_000
_MOST_REMEMBERED = 50_000
Places = Mapping[tuple[str, str], Sequence[int]]  # By run and write, positions in that write.
Revision = Literal["missing", "present", "different", "released"]


class _Details(msgspec.Struct, omit_defaults=True):
    destination: Destination
    time: float
    loop: str = ""
    numbers: Sequence[int] = ()


class _Earlier(NamedTuple):
    """An earlier write, as seen from the destination of the write at hand."""

    run: RunEntry
    details: _Details
    likeness: Likeness


class _RegisterRow(NamedTuple):
    record: str | bytes
    sending: int
    position: int
    content: bytes | None
    outcome: bytes
    server_id: str | None  # From an earlier write. A write's own are in its `ids`.


class Delivery(NamedTuple):
    """What a destination last accepted under one key."""

    run: str
    content: bytes | None  # A hash. Ledger format 1 kept none.
    server_id: str | None


def _letters(write: WriteEntry) -> bytes:
    found = write.outcomes
    whole = next((each for each in (Outcome.UNKNOWN, Outcome.ACCEPTED) if each in found), min(found))
    each = (write.outcome_of(at) for at in range(write.count if len(found) > 1 else 0))
    return b"".join(_LETTERS[outcome] for outcome in (whole, *each))


def _listed(ids: Collection[object]) -> str:
    return msgspec.json.encode(list(ids)).decode()


def _needless(rows: Sequence[_RegisterRow]) -> Iterator[_RegisterRow]:
    """The rows of one destination that a later acceptance has replaced."""
    last = {row.record: row.sending for row in sorted(rows) if row.outcome == _ACCEPTED}
    return (row for row in rows if row.sending < last.get(row.record, 0))


def _takes_its_place(offer: Offer, write: _Earlier, later: _Earlier) -> bool:
    """Whether a later run sent the record through another step of its loop, as one that deactivates it."""
    here, there = offer.destination, later.details.destination
    is_a_rival = there.flow == here.flow and there.step != here.step and there.step.startswith(offer.rivals)
    is_near = there.tenant == here.tenant and later.run.environment == write.run.environment
    is_for_the_same = there.name == here.name or _settings(later.run) == _settings(write.run)
    return later.run.id != write.run.id and is_a_rival and is_near and is_for_the_same


def _settings(run: RunEntry) -> dict[str, str]:
    """A run's inputs, less its sources."""
    texts = ((name, value) for name, value in run.inputs.items() if isinstance(value, str))
    return {name: value for name, value in texts if os.path.abspath(value) not in (run.files or ())}


class Register:
    def __init__(self, index: Database) -> None:
        self._index = index
        self._runs: dict[str, RunEntry] = {}
        self._sendings: dict[int, tuple[str, _Details]] = {}
        self._wordings: dict[str, set[str]] = {}
        self._has_used: dict[tuple[str, str, str], bool] = {}
        self._second: tuple[ThreadPoolExecutor, Database] | None = None

    def close(self) -> None:
        if self._second:
            self._second[0].shutdown()
            self._second[1].close()

    @cached_property
    def salt(self) -> bytes:
        """What makes a stored hash of a secret useless outside this ledger."""
        return bytes(self._index.sql("SELECT value FROM salt")[0][0])

    def begin(self) -> None:
        """Make the tables."""
        for statement in SCHEMA:
            self._index.sql(statement)
        self._index.sql("INSERT INTO salt VALUES (?)", [os.urandom(16)])

    def _origin(self, origin: str) -> int | None:
        return next(
            (id for (id,) in self._index.sql("SELECT id FROM origins WHERE origin = ?", [origin])), None
        )

    def _run(self, run: str) -> RunEntry:
        if run not in self._runs:
            (self._runs[run],) = self._index.find(RunEntry, id=run)
        return self._runs[run]

    def _sending(self, id: int) -> tuple[str, _Details]:
        if (known := self._sendings.get(id)) is None:
            if len(self._sendings) > _MOST_REMEMBERED:
                self._sendings.clear()
            ((run, details),) = self._index.sql("SELECT run, details FROM sendings WHERE id = ?", [id])
            known = self._sendings[id] = run, msgspec.json.decode(details, type=_Details)
        return known

    def is_empty_for(self, origin: str, run: str) -> bool:
        """Whether no other run has written to this origin, so that nothing needs looking up."""
        query = "SELECT 1 FROM sendings WHERE (run < ?1 OR run > ?1) AND origin = ?2 LIMIT 1"
        id = self._origin(origin)
        return not self._has_claims and (id is None or not self._index.sql(query, [run, id]))

    def look_up(self, run: RunEntry, offer: Offer) -> list[Holding | None]:
        """What other runs have left at the destination, for each record of the offer."""
        with self._index.lock:
            if self._place_hashes(offer.destination.origin, run.id):
                self._index.commit()
            if (last := self._last_accepted(offer)) is None:
                return self._with_other_keys(run, offer, self._compared(run, offer)[0])
            # Nearly every key of a nightly feed was last accepted here, and then nothing else bears on it.
            plain = {mark: self._plain_holding(run, offer, mark) for mark in set(last) if mark}
            held = list(map(plain.get, last))
            if 0 in last or None in plain.values():
                odd = [at for at, mark in enumerate(last) if mark is not None and held[at] is None]
                for at, holding in zip(odd, self._compared(run, offer, odd)[0], strict=True):
                    held[at] = holding
            return self._with_other_keys(run, offer, held)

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
                sql("INSERT OR IGNORE INTO register VALUES (?, ?, ?, ?, NULL, NULL)", rows, each=True)
                rows.clear()
        return bool(sendings)

    def _place_all_hashes(self) -> None:
        for (origin,) in self._index.sql("SELECT origin FROM origins"):
            self._place_hashes(origin, "")

    def _with_other_keys(
        self, run: RunEntry, offer: Offer, held: list[Holding | None]
    ) -> list[Holding | None]:
        """Find by content the records that went before the loop's key was added, reworded or dropped."""
        destination = offer.destination
        if (
            destination.key is None
            or None not in held
            or not (wordings := self._other_keys(run, destination))
        ):
            return held
        contents: Any = offer.contents or offer.records
        wanted = {at: contents[at][:SENT_BYTES] for at, holding in enumerate(held) if holding is None}
        origin, sent = self._origin(destination.origin), list(set(wanted.values()))
        rows = (
            self._rows(origin, run.id, [each + bytes(GROUP_BYTES) for each in sent]) if "" in wordings else []
        )
        rows += self._rows(origin, run.id, sent, _SENT) if any(wordings) else []
        earlier = {id: self._earlier(run, destination, id) for id in {row[1] for row in rows}}
        found: dict[bytes, list[Any]] = defaultdict(list)
        for row in rows:
            if earlier[row[1]].details.destination.key != destination.key:
                found[(row[3] or row[0])[:SENT_BYTES]].append(row)
        by_content = msgspec.structs.replace(offer, known_by="content")
        for at, content in wanted.items():
            if content in found:
                held[at] = self._holding(run, by_content, b"", found[content], earlier)
        return held

    def _other_keys(self, run: RunEntry, destination: Destination) -> set[str]:
        """The other wordings of a key under which this step, address or name has been sent records."""
        if destination.writer not in self._wordings:
            key, address, name = (
                f"json_extract(CAST(details AS TEXT), '$.destination.{each}')" for each in _LIKE
            )
            near = f"(writer = ? OR {address} = ? OR {name} = ? OR writer LIKE ? || ' %')"
            query = (
                f"SELECT DISTINCT {key} FROM sendings WHERE origin = ? AND run != ? AND {key} != ? AND {near}"
            )
            place = destination.writer, destination.address, destination.name, destination.name
            rows = self._index.sql(query, [self._origin(destination.origin), run.id, destination.key, *place])
            self._wordings[destination.writer] = {wording for (wording,) in rows}
            if any(wording for (wording,) in rows):  # It slows every write, so it is made only when needed.
                self._index.sql(
                    f"CREATE INDEX IF NOT EXISTS register_by_content ON register (origin, {_SENT})"
                )
        return self._wordings[destination.writer]

    def _last_accepted(self, offer: Offer) -> list[Any] | None:
        """For each key, its last write: negated if the content differs, 0 if not accepted, None for none."""
        if offer.known_by != "key" or self._has_claims:
            return None
        half = len(offer.records) // 2 if len(offer.records) >= _HALVED_FROM else 0
        first, rest = (_listed(some) for some in (offer.records[:half], offer.records[half:]))
        if "\\u0000" in first + rest:  # SQLite would end a key there.
            return None
        is_same = f"content = substr(?3, key * {HASH_BYTES} + 1, {HASH_BYTES})"
        is_odd = f"outcomes != x'61' AND {_OUTCOME} != x'61'"  # The first test alone settles most.
        differing = f"WHEN length(content) > {HASH_BYTES} THEN 0 ELSE -sending"
        mark = f"CASE WHEN {is_odd} THEN 0 WHEN {is_same} THEN sending {differing} END"
        rows = "register CROSS JOIN sendings ON sendings.id = sending WHERE register.origin = ?1"
        last = f"SELECT {mark} FROM {rows} AND record = value ORDER BY sending DESC LIMIT 1"
        query = f"SELECT json_group_array(({last})) FROM json_each(?2)"
        origin = self._origin(offer.destination.origin)

        def marks(index: Database, keys: str, contents: Sequence[bytes]) -> list[Any]:
            return msgspec.json.decode(index.sql(query, [origin, keys, b"".join(contents)])[0][0], type=list)

        if not half:
            return marks(self._index, rest, offer.contents)
        # SQLite lets go of the interpreter, so a second connection looks up half of the keys meanwhile.
        if self._second is None:
            self._second = ThreadPoolExecutor(1), Database(self._index.path)
        thread, index = self._second
        theirs = thread.submit(marks, index, first, offer.contents[:half])
        ours = marks(self._index, rest, offer.contents[half:])
        return theirs.result() + ours

    def _plain_holding(self, run: RunEntry, offer: Offer, mark: int) -> Holding | None:
        write = self._earlier(run, offer.destination, id := abs(mark))
        if write.likeness is not Likeness.SAME or write.details.numbers or write.run.id == run.id:
            return None
        row = _RegisterRow("", id, 0, b"" if mark > 0 else None, _ACCEPTED, None)
        return self._holding(run, offer, b"", [row], {id: write})

    def _rows(
        self, origin: int | None, run: str, records: Sequence[str | bytes], column: str = "record"
    ) -> list[Any]:
        rows: list[Any] = []
        for start in range(0, len(records) if origin else 0, _IN_A_QUERY):
            some = records[start : start + _IN_A_QUERY]
            where = f"run != ? AND {column} IN ({','.join('?' * len(some))})"
            columns = f"record, sending, position, content, {_OUTCOME}, server_id"
            rows += self._index.sql(f"SELECT {columns} FROM {_ROWS} AND {where}", [origin, run, *some])
        return rows

    def _compared(
        self, run: RunEntry, offer: Offer, positions: Sequence[int] | None = None
    ) -> tuple[list[Holding | None], Iterator[_RegisterRow]]:
        """The holdings of these records, and the rows that this very destination has for their keys."""
        records, contents = offer.records, offer.contents
        if positions is not None:
            records, contents = picked(records, positions), picked(contents, positions)
        names = list(dict.fromkeys([*records, *map(bytes.fromhex, offer.first_format)]))
        rows = self._rows(self._origin(offer.destination.origin), run.id, names)
        earlier = {id: self._earlier(run, offer.destination, id) for id in {row[1] for row in rows}}
        by_record: dict[str | bytes, list[Any]] = defaultdict(list)
        for row in rows:
            by_record[records[0] if offer.known_by == "request" else row[0]].append(row)
        held: list[Holding | None] = self._claimed(offer) if self._has_claims else [None] * len(records)
        usual: dict[tuple[int, bool], Holding | None] = {}
        for at, (record, content) in enumerate(
            zip(records, contents or repeat(b""), strict=False) if rows else ()
        ):
            if (own := by_record.get(record)) is None:
                continue
            _, id, _, kept, outcome, _ = own[0]
            is_missing = kept is not None and len(kept) > HASH_BYTES
            if len(own) > 1 or outcome != _ACCEPTED or earlier[id].details.numbers or is_missing:
                held[at] = self._holding(run, offer, content, own, earlier) or held[at]
                continue
            if (alike := (id, kept == content)) not in usual:
                usual[alike] = self._holding(run, offer, content, own, earlier)
            held[at] = usual[alike] or held[at]
        same = (row for row in rows if earlier[row[1]].likeness is Likeness.SAME)
        return held, map(_RegisterRow._make, same if offer.known_by == "key" else ())

    def _earlier(self, run: RunEntry, destination: Destination, id: int) -> _Earlier:
        their_id, details = self._sending(id)
        theirs, there = self._run(their_id), details.destination
        likeness = destination.likeness(there)
        if likeness is Likeness.IN_DOUBT and there.flow == destination.flow:
            is_beside = theirs.flow_hash == run.flow_hash or self._used(
                their_id, "writer", destination.writer
            )
            if is_beside and there.writer != destination.writer:  # Two steps of one run.
                likeness = Likeness.OTHER
        return _Earlier(theirs, details, likeness)

    def _used(self, run: str, column: str, value: str) -> bool:
        if (run, column, value) not in self._has_used:
            query = f"SELECT 1 FROM sendings WHERE run = ? AND {column} = ? LIMIT 1"
            self._has_used[run, column, value] = bool(self._index.sql(query, [run, value]))
        return self._has_used[run, column, value]

    def _holding(
        self,
        run: RunEntry,
        offer: Offer,
        content: bytes,
        found: list[Any],
        earlier: dict[int, _Earlier],
    ) -> Holding | None:
        rows = sorted(map(_RegisterRow._make, found), key=lambda row: row.sending)
        same = [row for row in rows if earlier[row.sending].likeness is Likeness.SAME]
        held = [row for row in same if row.outcome in (_ACCEPTED, _UNKNOWN)]
        doubted = [row for row in rows if self._is_doubted(offer, content, row, earlier[row.sending], held)]
        if not (candidates := held + doubted):
            return None

        def is_named(row: _RegisterRow) -> bool:
            write = earlier[row.sending]
            is_asked_for = offer.known_by == "content" and offer.policy == "skip_delivered" and row in held
            return (is_asked_for or write.run.id in run.skip_sent_by) and write.details.time <= run.started

        if offer.known_by == "key":
            row = candidates[-1]
        else:
            row = next((each for each in candidates if not is_named(each)), candidates[-1])
        write = earlier[row.sending]
        details = write.details
        is_doubted = row in doubted and not is_named(row)
        refusals = [each for each in same if each.outcome == _REJECTED and each.sending > row.sending]
        refusals = [each for each in refusals if earlier[each.sending].run is not write.run]
        refuser = earlier[refusals[-1].sending].run if refusals and row.outcome == _ACCEPTED else None
        later = (each for each in rows if offer.rivals and each.sending > row.sending)
        rivals = (earlier[each.sending] for each in later if each.outcome in (_ACCEPTED, _UNKNOWN))
        is_replaced = any(_takes_its_place(offer, write, rival) for rival in rivals)
        is_alike = row.content in (content, content + _MISSING)
        copies = sorted(filter(is_named, candidates), key=lambda each: each.outcome)
        return Holding(
            write.run.id,
            is_unknown=row.outcome == _UNKNOWN,
            is_unchanged=offer.known_by != "key" or (is_alike and not is_replaced),
            is_missing=len(row.content or b"") > HASH_BYTES,
            doubted=write.details.destination if is_doubted else None,
            refused_by=refuser.id if refuser else "",
            refused_again=bool(refuser and refuser.again),
            is_newer=offer.known_by == "key" and write.run.started > run.started and not is_doubted,
            is_recent=write.details.time > run.started,
            by_content=offer.known_by == "content",
            is_named=is_named(row),
            copies=tuple((earlier[each.sending].run.id, each.outcome == _UNKNOWN) for each in copies),
            followed=(details.loop, details.numbers[abs(row.position) - 1]) if details.numbers else None,
        )

    def _is_doubted(
        self, offer: Offer, content: bytes, row: _RegisterRow, write: _Earlier, held: list[_RegisterRow]
    ) -> bool:
        destination, there = offer.destination, write.details.destination
        if row.outcome not in (_ACCEPTED, _UNKNOWN):
            return False
        if write.likeness is Likeness.IN_DOUBT:
            # A step may send one record to several addresses, as for each company.
            is_beside = self._used(write.run.id, "route", destination.route)
            is_told_apart = there.name not in ("", destination.default_name)
            return not (held and (is_beside or is_told_apart or held[-1].sending > row.sending))
        # A new name alone does not make the same content, sent the same way, something else.
        is_renamed = bool(destination.name) and not there.name and there.writer != destination.writer
        is_alike = offer.known_by != "key" or row.content == content
        unnamed = msgspec.structs.replace(destination, name="")
        return is_renamed and is_alike and self._is_twin(unnamed, write) and not held

    def _is_twin(self, unnamed: Destination, write: _Earlier) -> bool:
        there = write.details.destination
        is_in_doubt = unnamed.is_reached_as(there) and unnamed.likeness(there) is Likeness.IN_DOUBT
        is_other = write.likeness is Likeness.OTHER
        return is_other and is_in_doubt and not self._used(write.run.id, "writer", unnamed.writer)

    @cached_property
    def _has_claims(self) -> bool:
        return bool(self._index.sql("SELECT 1 FROM sqlite_master WHERE name = 'claims'"))

    def _claimed(self, offer: Offer) -> list[Holding | None]:
        """Format 1's claims, which remain only for runs whose own ledger was lost before the migration."""
        query = "SELECT run FROM claims WHERE fingerprint = ?"
        names = [offer.first_format or [f"{offer.key_scope}:{record!s}"] for record in offer.records]
        found = ([run for name in each for (run,) in self._index.sql(query, [name])] for each in names)
        return [Holding(runs[0], is_unknown=True, is_unchanged=True) if runs else None for runs in found]

    def claim(self, run: RunEntry, address: str, offers: Sequence[Offer], is_trial: bool) -> None:
        """Enter a write as unknown, unless it is a repeat. It is one step, so two runs cannot race."""
        with self._index.durably():
            origin = offers[0].destination.origin
            self._place_hashes(origin, run.id)
            is_first = is_trial or self.is_empty_for(origin, run.id)
            found = (([], iter(())) if is_first else self._compared(run, offer) for offer in offers)
            compared = [(held, list(same)) for held, same in found]
            holdings = [
                self._with_other_keys(run, offer, held)
                for offer, (held, _) in zip(offers, compared, strict=True)
            ]
            if repeats := repeats_among(offers, holdings):
                raise InputError(problems_of(repeats))
            id = self._origin(origin)
            rows = ((id, *row[:3]) for _, same in compared for row in _needless(same))
            delete = "DELETE FROM register WHERE (origin, record, sending, position) = (?, ?, ?, ?)"
            self._index.sql(delete, rows, each=True)
            self._withdraw(run.id, address, offers)
            for offer, (_, same) in zip(offers, compared, strict=True):
                self.enter(run.id, address, offer, time.time(), is_trial, self._server_ids(same))

    def _server_ids(self, rows: Sequence[_RegisterRow]) -> dict[str | bytes, str]:
        """The last id that the server gave each record."""
        given = {}
        for id in {row.sending for row in rows}:
            ((ids,),) = self._index.sql("SELECT ids FROM sendings WHERE id = ?", [id])
            given[id] = msgspec.json.decode(ids or b"{}", type=dict[int, str])
        found = (
            (row.record, given[row.sending].get(row.position - 1) or row.server_id) for row in sorted(rows)
        )
        return {record: id for record, id in found if id}

    def deliveries(self, run: RunEntry, destination: Destination, keys: Sequence[str]) -> dict[str, Delivery]:
        """What this destination last accepted under each of these keys, from any run."""
        rows = list(map(_RegisterRow._make, self._rows(self._origin(destination.origin), "", keys)))
        earlier = {row.sending: self._earlier(run, destination, row.sending) for row in rows}
        same = sorted(row for row in rows if earlier[row.sending].likeness is Likeness.SAME)
        ids = self._server_ids(same)
        return {
            str(row.record): Delivery(earlier[row.sending].run.id, row.content, ids.get(row.record))
            for row in same
            if row.outcome == _ACCEPTED
        }

    def _withdraw(self, run: str, address: str, offers: Sequence[Offer] = ()) -> None:
        """Remove a write that never left, or that another attempt replaces."""
        where = "FROM sendings WHERE run = ? AND address = ?"
        for id, origin in self._index.sql(f"SELECT id, origin {where}", [run, address]):
            rows = ((origin, record, id) for offer in offers for record in offer.records)
            self._index.sql(
                "DELETE FROM register WHERE (origin, record, sending) = (?, ?, ?)", rows, each=True
            )
            self._index.sql("DELETE FROM waiting WHERE sending = ?", [id])
            self._index.sql("DELETE FROM sendings WHERE id = ?", [id])

    def enter(
        self, run: str, address: str, offer: Offer, at: float, is_trial: bool, ids: Mapping[str | bytes, str]
    ) -> None:
        """Add a write as unknown. One that is only to be validated counts as not sent."""
        sql, destination = self._index.sql, offer.destination
        sql("INSERT OR IGNORE INTO origins (origin) VALUES (?)", [destination.origin])
        origin = self._origin(destination.origin)
        details = msgspec.json.encode(_Details(destination, at, offer.loop, offer.numbers))
        values = origin, run, address, destination.writer, destination.route, is_trial
        outcomes = _NOT_SENT if is_trial else _UNKNOWN
        sql(
            "INSERT INTO sendings VALUES (NULL, ?, ?, ?, ?, ?, 1, ?, ?, ?, NULL)",
            [*values, outcomes, details],
        )
        ((id,),) = sql("SELECT last_insert_rowid()")
        if offer.known_by == "content" and not offer.is_spread:
            hashes: Any = offer.records
            sql("INSERT INTO waiting VALUES (?, ?, ?, ?)", [id, origin, run, b"".join(hashes)])
            return
        step = 0 if offer.known_by == "request" else -1 if offer.is_spread else 1
        positions = count(step, step)
        contents, known_ids = offer.contents or repeat(None), map(ids.get, offer.records)
        rows = zip(repeat(origin), offer.records, repeat(id), positions, contents, known_ids)
        sql("INSERT OR IGNORE INTO register VALUES (?, ?, ?, ?, ?, ?)", rows, each=True)

    def conclude(self, run: str, address: str, write: WriteEntry | None) -> None:
        """Take a write's outcomes from its run's entry. With no entry, it never left. Commit afterwards."""
        if write is None:
            self._withdraw(run, address)
            return
        ids = msgspec.json.encode(write.judgement.ids) if write.judgement.ids else None
        outcomes = f"CASE WHEN is_trial AND NOT ?1 THEN x'{_NOT_SENT.hex()}' ELSE ?2 END"
        changes = f"outcomes = {outcomes}, is_open = ?3, ids = ?6"
        self._index.sql(
            f"UPDATE sendings SET {changes} WHERE run = ?4 AND address = ?5",
            [write.stored_anyway, _letters(write), write.is_in_doubt or write.pending, run, address, ids],
        )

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
            yield id, self._run(run), msgspec.json.decode(details, type=_Details).destination

    def writes_of(self, run: str) -> Iterator[tuple[str, Destination]]:
        """The address and the destination of each of a run's writes."""
        for address, details in self._index.sql("SELECT address, details FROM sendings WHERE run = ?", [run]):
            yield address, msgspec.json.decode(details, type=_Details).destination

    def revise(self, places: Places, finding: Revision) -> None:
        """Enter what reading back has shown of these records.

        A `different` one is no longer unchanged, and a `released` one is no longer held. The requests that
        carried them may be made again.
        """
        self._place_all_hashes()
        sql, wanted = self._index.sql, dict[int, set[int]]()
        for (run, address), positions in places.items():
            for (id,) in sql("SELECT id FROM sendings WHERE run = ? AND address = ?", [run, address]):
                wanted[id] = {at + 1 for at in positions} | (
                    {0} if finding in ("different", "released") else set()
                )
        among = "sending IN (SELECT value FROM json_each(?))"
        only = f" AND length(content) > {HASH_BYTES}" if finding == "present" else ""
        query = f"SELECT origin, record, sending, position, content FROM register WHERE {among}{only}"
        one = "WHERE (origin, record, sending, position) = (?, ?, ?, ?)"
        for *row, content in sql(query, [_listed(wanted)]) if wanted else ():
            if row[3] not in wanted[row[2]]:
                continue
            if finding == "released" or not row[3]:
                sql(f"DELETE FROM register {one}", [row, *self._older(*row[:3])], each=True)
            elif isinstance(row[1], str):
                kept = (content or bytes(HASH_BYTES))[:HASH_BYTES]
                revised = {"missing": kept + _MISSING, "present": kept, "different": None}[finding]
                sql(f"UPDATE register SET content = ? {one}", [revised, *row])

    def _older(self, origin: int, record: str | bytes, id: int) -> Iterator[tuple[object, ...]]:
        """The rows of a key's earlier deliveries to the same destination."""
        there = self._sending(id)[1].destination
        query = "SELECT sending, position FROM register WHERE origin = ? AND record = ? AND sending < ?"
        for sending, position in (
            self._index.sql(query, [origin, record, id]) if isinstance(record, str) else ()
        ):
            if there.likeness(self._sending(sending)[1].destination) is Likeness.SAME:
                yield origin, record, sending, position

    def count_keys(self, run: RunEntry, destination: Destination, at_any_address: bool) -> int:
        """How many keys this destination holds, or may hold, from other runs."""
        same = [
            id
            for id, theirs, there in self.destinations(destination.origin)
            for here in [msgspec.structs.replace(destination, address=there.address)]
            if theirs.id != run.id
            and (here if at_any_address else destination).likeness(there) is Likeness.SAME
        ]
        return self._count("count(DISTINCT record)", same, _IS_A_KEY)

    def count_keys_sent_from(self, run: RunEntry, loop: str, inputs: Collection[str]) -> int:
        """`count_keys` for a loop that makes no request, and so shows no destination.

        It is taken from the loop's last run with this environment, these connections and these inputs.
        """

        def setting(of: RunEntry) -> object:
            urls = {
                name: url.partition("#")[0] for name, url in of.destinations.items()
            }  # Less a salted hash.
            return of.flow, of.environment, urls, [of.inputs.get(name) for name in inputs]

        last: dict[
            str, tuple[str, Destination, bool]
        ] = {}  # By step: its run, and whether its address varies.
        for _, theirs, there in sorted(self.destinations(), key=itemgetter(0)):
            if there.step.startswith(f"{loop}/") and there.key != "" and setting(theirs) == setting(run):
                its_run, before, varied = last.get(there.step, ("", there, False))
                varies = its_run == theirs.id and (varied or before.address != there.address)
                last[there.step] = theirs.id, there, varies
        return max((self.count_keys(run, there, varies) for _, there, varies in last.values()), default=0)

    def count_records(self, sendings: Collection[int]) -> int:
        """How many records these writes have left on their servers, or may have."""
        with self._index.lock:
            self._place_all_hashes()
            self._index.commit()
        keys = self._count("count(DISTINCT record)", sendings, _IS_A_KEY)
        return keys + self._count("count(*)", sendings, "typeof(record) = 'blob' AND position")

    def _count(self, what: str, sendings: Collection[int], where: str) -> int:
        """Only a write whose records fared differently has them looked at one by one."""
        query = "SELECT origin, id, outcomes FROM sendings WHERE id IN (SELECT value FROM json_each(?))"
        whole: dict[int, list[int]] = defaultdict(list)
        mixed = []
        for origin, id, outcomes in self._index.sql(query, [_listed(sendings)]):
            whole[origin] += [id] if outcomes in (_ACCEPTED, _UNKNOWN) else []
            mixed += [id] if len(outcomes) > 1 else []
        among = "+sending IN (SELECT value FROM json_each(?))"
        is_held = f"({among} OR ({among} AND (SELECT {_HELD} FROM sendings WHERE id = sending)))"
        query = f"SELECT {what} FROM register WHERE origin = ? AND {where} AND {is_held}"
        counts = (
            self._index.sql(query, [origin, _listed(ids), _listed(mixed)]) for origin, ids in whole.items()
        )
        return sum(rows[0][0] for rows in counts)

    def forget(self, sendings: Collection[int]) -> None:
        listed = [_listed(sendings)]
        self._index.sql("DELETE FROM register WHERE sending IN (SELECT value FROM json_each(?))", listed)
        self._index.sql("DELETE FROM waiting WHERE sending IN (SELECT value FROM json_each(?))", listed)
        self._index.sql("DELETE FROM sendings WHERE id IN (SELECT value FROM json_each(?))", listed)
