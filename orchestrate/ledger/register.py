"""The register: what each destination holds from us, looked up record by record, and claimed.

A write is entered here before its run records it, and is concluded here after. So the register is never
ahead of a run's own entries in anything but caution, and `Home.catch_up` removes that too.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from orchestrate.data import picked
from orchestrate.ledger.database import BackgroundReader, Database
from orchestrate.ledger.destination import Destination, Likeness
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.repeats import (
    GROUP_BYTES,
    HASH_BYTES,
    SENT_BYTES,
    Holding,
    Offer,
    Reached,
    Sent,
    problems_of,
    repeats_among,
)
from orchestrate.ledger.sendings import (
    ACCEPTED,
    MISSING,
    OUTCOME,
    REJECTED,
    UNKNOWN,
    Claim,
    SendingDetails,
    Sendings,
    listed,
)

_ROWS = "register CROSS JOIN sendings ON id = sending WHERE register.origin = ?"
_SENT = f"substr(content, 1, {SENT_BYTES})"
_LIKE = ("key", "address", "name")
_IN_A_QUERY = 900


class _Earlier(NamedTuple):
    """An earlier write, as seen from the destination of the write at hand."""

    run: RunEntry
    details: SendingDetails
    likeness: Likeness


class _RegisterRow(NamedTuple):
    record: str | bytes
    sending: int
    position: int
    content: bytes | None
    outcome: bytes
    server_id: str | None  # From an earlier write. A write's own are in its `ids`.


def _names(offer: Offer, records: Sequence[str | bytes]) -> list[str | bytes]:
    """What these records of an offer may be registered as."""
    return list(dict.fromkeys([*records, *map(bytes.fromhex, offer.first_format)]))


def _group_in(content: bytes | None) -> bytes:
    """Empty for a record that is in no group, or whose content is not known."""
    group = (content or b"")[SENT_BYTES:HASH_BYTES]
    return group if any(group) else b""


def _is_regrouped(kept: bytes | None, content: bytes) -> bool:
    groups = _group_in(kept), _group_in(content)
    return all(groups) and groups[0] != groups[1] and content.startswith((kept or b"")[:SENT_BYTES])


def _takes_its_place(offer: Offer, write: _Earlier, later: _Earlier) -> bool:
    """Whether a later run sent the record through another step of its loop, as one that deactivates it."""
    here, there = offer.destination, later.details.destination
    is_a_rival = there.flow == here.flow and there.step != here.step and there.step.startswith(offer.rivals)
    is_near = there.tenant == here.tenant and later.run.environment == write.run.environment
    is_for_the_same = there.name == here.name or settings_of(later.run) == settings_of(write.run)
    return later.run.id != write.run.id and is_a_rival and is_near and is_for_the_same


def settings_of(run: RunEntry) -> dict[str, str]:
    """A run's inputs, less its sources."""
    texts = ((name, value) for name, value in run.inputs.items() if isinstance(value, str))
    return {name: value for name, value in texts if os.path.abspath(value) not in (run.files or ())}


class Register(Sendings):
    def __init__(self, index: Database) -> None:
        super().__init__(index)
        self._wordings: dict[str, set[str]] = {}
        self._by_group: dict[tuple[str, str], dict[str, list[int]]] = {}
        self._has_used: dict[tuple[str, str, str], bool] = {}

    def is_empty_for(self, origin: str, run: str) -> bool:
        """Whether no other run has written to this origin, so that nothing needs looking up."""
        query = "SELECT 1 FROM sendings WHERE (run < ?1 OR run > ?1) AND origin = ?2 LIMIT 1"
        id = self._origin(origin)
        return not self._has_claims and (id is None or not self._index.sql(query, [run, id]))

    def look_up(self, run: RunEntry, offer: Offer) -> list[Holding | None]:
        """What other runs have left at the destination, for each record of the offer."""
        query = self._last_accepted(offer)
        return self._looked_up(run, offer, query and self._index.sql(*query))

    def begin_looking_up(
        self, run: RunEntry, offer: Offer, reader: BackgroundReader
    ) -> Callable[[], list[Holding | None]]:
        """Start `look_up`, and give the function that finishes it."""
        if (query := self._last_accepted(offer)) is None:
            return partial(self.look_up, run, offer)
        answer = reader.begin(lambda index: index.sql(*query))
        return lambda: self._looked_up(run, offer, answer())

    def _looked_up(self, run: RunEntry, offer: Offer, marks: list[Any] | None) -> list[Holding | None]:
        with self._index.lock:
            if self._place_hashes(offer.destination.origin, run.id):
                self._index.commit()
            if marks is None:
                return self._with_other_keys(run, offer, self._compared(run, offer)[0])
            last = msgspec.json.decode(marks[0][0], type=list[Any])
            # Nearly every key of a nightly feed was last accepted here, and then nothing else bears on it.
            plain = {mark: self._plain_holding(run, offer, mark) for mark in set(last) if mark}
            held = list(map(plain.get, last))
            if 0 in last or None in plain.values():
                odd = [at for at, mark in enumerate(last) if mark is not None and held[at] is None]
                for at, holding in zip(odd, self._compared(run, offer, odd)[0], strict=True):
                    held[at] = holding
            return self._with_other_keys(run, offer, held)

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

    def _last_accepted(self, offer: Offer) -> tuple[str, list[Any]] | None:
        """A query for each key's last write: negated if the content differs, 0 if it is unusual, or null."""
        if offer.known_by != "key" or self._has_claims:
            return None
        keys = listed(offer.records)
        if "\\u0000" in keys:  # SQLite would end a key there.
            return None
        is_same = f"content = substr(?3, key * {HASH_BYTES} + 1, {HASH_BYTES})"
        is_odd = f"outcomes != x'61' AND {OUTCOME} != x'61'"  # The first test alone settles most.
        is_regrouped = f"{_SENT} = substr(?3, key * {HASH_BYTES} + 1, {SENT_BYTES})"
        differing = f"WHEN length(content) > {HASH_BYTES} OR {is_regrouped} THEN 0 ELSE -sending"
        mark = f"CASE WHEN {is_odd} THEN 0 WHEN {is_same} THEN sending {differing} END"
        rows = "register CROSS JOIN sendings ON sendings.id = sending WHERE register.origin = ?1"
        last = f"SELECT {mark} FROM {rows} AND record = value ORDER BY sending DESC LIMIT 1"
        query = f"SELECT json_group_array(({last})) FROM json_each(?2)"
        origin = self._origin(offer.destination.origin)
        return query, [origin, keys, b"".join(offer.contents)]

    def _plain_holding(self, run: RunEntry, offer: Offer, mark: int) -> Holding | None:
        write = self._earlier(run, offer.destination, id := abs(mark))
        if write.likeness is not Likeness.SAME or write.details.numbers or write.run.id == run.id:
            return None
        row = _RegisterRow("", id, 0, b"" if mark > 0 else None, ACCEPTED, None)
        return self._holding(run, offer, b"", [row], {id: write})

    def _rows(
        self, origin: int | None, run: str, records: Sequence[str | bytes], column: str = "record"
    ) -> list[Any]:
        rows: list[Any] = []
        for start in range(0, len(records) if origin else 0, _IN_A_QUERY):
            some = records[start : start + _IN_A_QUERY]
            where = f"run != ? AND {column} IN ({','.join('?' * len(some))})"
            columns = f"record, sending, position, content, {OUTCOME}, server_id"
            rows += self._index.sql(f"SELECT {columns} FROM {_ROWS} AND {where}", [origin, run, *some])
        return rows

    def _compared(
        self,
        run: RunEntry,
        offer: Offer,
        positions: Sequence[int] | None = None,
        rows: list[Any] | None = None,
    ) -> tuple[list[Holding | None], Iterator[_RegisterRow]]:
        """The holdings of these records, and the rows that this very destination has for their keys."""
        records, contents = offer.records, offer.contents
        if positions is not None:
            records, contents = picked(records, positions), picked(contents, positions)
        if rows is None:
            rows = self._rows(self._origin(offer.destination.origin), run.id, _names(offer, records))
        if not (rows or self._has_claims):
            return [None] * len(records), iter(())
        earlier = {id: self._earlier(run, offer.destination, id) for id in {row[1] for row in rows}}
        by_record: dict[str | bytes, list[Any]] = defaultdict(list)
        for row in rows:
            by_record[records[0] if offer.known_by == "request" else row[0]].append(row)
        held: list[Holding | None] = self._claimed(offer) if self._has_claims else [None] * len(records)
        usual: dict[tuple[int, bool, bool], Holding | None] = {}
        for at, (record, content) in enumerate(
            zip(records, contents or repeat(b""), strict=False) if rows else ()
        ):
            if (own := by_record.get(record)) is None:
                continue
            _, id, _, kept, outcome, _ = own[0]
            is_missing = kept is not None and len(kept) > HASH_BYTES
            if len(own) > 1 or outcome != ACCEPTED or earlier[id].details.numbers or is_missing:
                held[at] = self._holding(run, offer, content, own, earlier) or held[at]
                continue
            if (
                alike := (id, kept == content, kept != content and _is_regrouped(kept, content))
            ) not in usual:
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
        held = [row for row in same if row.outcome in (ACCEPTED, UNKNOWN)]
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
        refusals = [each for each in same if each.outcome == REJECTED and each.sending > row.sending]
        refusals = [each for each in refusals if earlier[each.sending].run is not write.run]
        refuser = earlier[refusals[-1].sending].run if refusals and row.outcome == ACCEPTED else None
        later = (each for each in rows if offer.rivals and each.sending > row.sending)
        rivals = (earlier[each.sending] for each in later if each.outcome in (ACCEPTED, UNKNOWN))
        is_replaced = any(_takes_its_place(offer, write, rival) for rival in rivals)
        is_replaced = is_replaced or self._is_overtaken(run, offer, row, write)
        is_alike = row.content in (content, content + MISSING)
        copies = sorted(filter(is_named, candidates), key=lambda each: each.outcome)
        return Holding(
            write.run.id,
            is_unknown=row.outcome == UNKNOWN,
            is_unchanged=offer.known_by != "key" or (is_alike and not is_replaced),
            is_missing=len(row.content or b"") > HASH_BYTES,
            doubted=write.details.destination if is_doubted else None,
            refused_by=refuser.id if refuser else "",
            refused_again=bool(refuser and refuser.again),
            is_newer=offer.known_by == "key" and write.run.started > run.started and not is_doubted,
            is_recent=write.details.time > run.started,
            by_content=offer.known_by == "content",
            is_named=is_named(row),
            copies=tuple((earlier[each.sending].run.id, each.outcome == UNKNOWN) for each in copies),
            followed=(details.loop, details.numbers[abs(row.position) - 1]) if details.numbers else None,
            is_regrouped=not (refuser or is_replaced) and _is_regrouped(row.content, content),
        )

    def _is_overtaken(self, run: RunEntry, offer: Offer, row: _RegisterRow, write: _Earlier) -> bool:
        """Whether the server has since taken the record's group without it. They may share no key."""
        if not (offer.groups and offer.groups.name and offer.policy == "skip_unchanged"):
            return False
        there = offer.destination
        if (known := self._by_group.get((run.id, there.origin))) is None:
            known = self._by_group[run.id, there.origin] = defaultdict(list)
            name = "json_extract(CAST(details AS TEXT), '$.groups[1]')"
            has_landed = f"substr(outcomes, 1, 1) IN (x'{ACCEPTED.hex()}', x'{UNKNOWN.hex()}')"
            query = f"SELECT {name}, id FROM sendings WHERE origin = ? AND run != ? AND {has_landed}"
            for group, id in self._index.sql(query, [self._origin(there.origin), run.id]):
                known[group].append(id)
        later = (self._earlier(run, there, id) for id in known.get(offer.groups.name, ()) if id > row.sending)
        return any(each.likeness is Likeness.SAME and each.run.id != write.run.id for each in later)

    def histories(self, run: str, places: Reached, keys: Sequence[str]) -> dict[str, list[Sent]]:
        """By key, what other runs have sent to these places in a group, oldest first."""
        found: dict[str, list[Sent]] = defaultdict(list)
        for there, varies in places:
            for row in self._rows_at(run, there, varies, keys):
                if row.outcome in (ACCEPTED, REJECTED, UNKNOWN) and (group := _group_in(row.content)):
                    their_id, details = self._sending(row.sending)
                    is_refused = row.outcome == REJECTED
                    sent = Sent(row.sending, their_id, group, is_refused, details.is_reload, details.adds_up)
                    found[str(row.record)].append(sent)
        return {key: sorted(set(history)) for key, history in found.items()}

    def contents_sent(self, run: str, there: Destination, key: str) -> dict[str, bytes]:
        """By run, a hash of what the others sent here under this key."""
        rows = self._rows_at(run, there, False, [key])
        return {self._sending(row.sending)[0]: row.content[:SENT_BYTES] for row in rows if row.content}

    def keys_in_groups(self, places: Reached, groups: Collection[bytes]) -> list[str]:
        """The keys that went to these origins under one of these group hashes. It reads all their rows."""
        is_wanted = (
            f"hex(substr(content, {SENT_BYTES + 1}, {GROUP_BYTES})) IN (SELECT value FROM json_each(?))"
        )
        query = f"SELECT DISTINCT record FROM register WHERE origin = ? AND {is_wanted}"
        wanted = listed([group.hex().upper() for group in groups])
        origins = {self._origin(there.origin) for there, _ in places}
        return [key for origin in origins for (key,) in self._index.sql(query, [origin, wanted])]

    def _rows_at(self, run: str, there: Destination, varies: bool, keys: Sequence[str]) -> list[_RegisterRow]:
        rows = list(map(_RegisterRow._make, self._rows(self._origin(there.origin), run, keys)))
        sendings = {row.sending for row in rows}
        same = {id for id in sendings if there.covers(self._sending(id)[1].destination, varies)}
        return [row for row in rows if row.sending in same]

    def _is_doubted(
        self, offer: Offer, content: bytes, row: _RegisterRow, write: _Earlier, held: list[_RegisterRow]
    ) -> bool:
        destination, there = offer.destination, write.details.destination
        if row.outcome not in (ACCEPTED, UNKNOWN):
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

    def claim(self, run: RunEntry, claims: Sequence[Claim]) -> None:
        """Enter writes as unknown, but note on each repeat why it may not leave.

        Call it inside one durable transaction, so that two runs cannot race.
        """
        ids: dict[str, list[Mapping[str | bytes, str]]] = {}
        for origin in {claim.origin for claim in claims}:
            if self.is_empty_for(origin, run.id):
                continue
            self._place_hashes(origin, run.id)
            checked = [claim for claim in claims if claim.origin == origin and not claim.is_trial]
            names = {name for claim in checked for o in claim.offers for name in _names(o, o.records)}
            rows: dict[str | bytes, list[Any]] = {}
            for row in self._rows(self._origin(origin), run.id, list(names)):
                rows.setdefault(row[0], []).append(row)
            for claim in checked:
                ids[claim.address] = self._check(run, claim, rows)
        going = [claim for claim in claims if not claim.repeats]
        self._withdraw(run.id, {claim.address: claim.offers for claim in going})
        self.enter(run.id, going, time.time(), ids)

    def _check(
        self, run: RunEntry, claim: Claim, rows: Mapping[str | bytes, list[Any]]
    ) -> list[Mapping[str | bytes, str]]:
        """Note a claim's repeats. With none, drop the rows that it replaces, and give each offer's ids."""
        holdings, replaced = [], []
        for offer in claim.offers:
            own = [row for name in _names(offer, offer.records) for row in rows.get(name, ())] if rows else []
            held, same = self._compared(run, offer, rows=own)
            holdings.append(self._with_other_keys(run, offer, held))
            replaced.append(list(same))
        if any(map(any, holdings)):
            claim.repeats = list(problems_of(repeats_among(claim.offers, holdings)))
        if claim.repeats or not any(replaced):
            return []
        origin = self._origin(claim.origin)
        if needless := [(origin, *row[:3]) for same in replaced for row in self._needless(same)]:
            delete = "DELETE FROM register WHERE (origin, record, sending, position) = (?, ?, ?, ?)"
            self._index.sql(delete, needless, each=True)
        return list(map(self._server_ids, replaced))

    def _needless(self, rows: Sequence[_RegisterRow]) -> Iterator[_RegisterRow]:
        """The rows of one destination that a later acceptance has replaced.

        A reload keeps the rows before it, which show the whole group that it is a part of.
        """
        accepted = (row for row in sorted(rows) if row.outcome == ACCEPTED)
        last = {row.record: row.sending for row in accepted if not self._sending(row.sending)[1].is_reload}
        return (row for row in rows if row.sending < last.get(row.record, 0))

    @cached_property
    def _has_ids(self) -> bool:
        return bool(self._index.sql("SELECT 1 FROM sendings WHERE ids IS NOT NULL LIMIT 1"))

    def server_ids(self, run: str, there: Destination, varies: bool, keys: Sequence[str]) -> dict[Any, str]:
        """By key, the last id that a destination gave in other runs."""
        return self._server_ids(self._rows_at(run, there, varies, keys)) if self._has_ids else {}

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
