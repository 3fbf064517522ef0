"""Counting, revising and forgetting what the register holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Literal

from orchestrate.ledger.destination import Destination, Likeness
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.repeats import HASH_BYTES
from orchestrate.ledger.sendings import ACCEPTED, MISSING, OUTCOME, UNKNOWN, Sendings, listed

_HELD = f"{OUTCOME} IN (x'61', x'75')"
_IS_A_KEY = "record < x''"  # SQLite orders text before every hash, so the index answers this.
Places = Mapping[tuple[str, str], Sequence[int]]  # By run and write, positions in that write.
Revision = Literal["missing", "present", "different", "released"]


class Upkeep(Sendings):
    def revise(self, places: Places, finding: Revision) -> None:
        """Enter what reading back has shown of these records.

        A `different` one is no longer unchanged, and a `released` one is no longer held. The requests that
        carried them may be made again.
        """
        self.place_all_hashes()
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
        for *row, content in sql(query, [listed(wanted)]) if wanted else ():
            if row[3] not in wanted[row[2]]:
                continue
            if finding == "released" or not row[3]:
                sql(f"DELETE FROM register {one}", [row, *self._older(*row[:3])], each=True)
            elif isinstance(row[1], str):
                kept = (content or bytes(HASH_BYTES))[:HASH_BYTES]
                revised = {"missing": kept + MISSING, "present": kept, "different": None}[finding]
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
            if theirs.id != run.id and destination.is_same(there, at_any_address)
        ]
        return self._count("count(DISTINCT record)", same, _IS_A_KEY)

    def count_keys_sent_from(self, run: RunEntry, loop: str, inputs: Collection[str]) -> int:
        """`count_keys` for a loop that makes no request, and so shows no destination.

        It is taken from the loop's last run with this environment, these connections and these inputs.
        """

        def setting(of: RunEntry) -> object:
            # What follows the # is a hash with the run's own salt.
            urls = {name: url.partition("#")[0] for name, url in of.destinations.items()}
            return of.flow, of.environment, urls, [of.inputs.get(name) for name in inputs]

        last: dict[str, tuple[str, Destination, bool]] = {}  # By step: its run, and if its address varies.
        for _, theirs, there in sorted(self.destinations(), key=itemgetter(0)):
            if there.step.startswith(f"{loop}/") and there.key != "" and setting(theirs) == setting(run):
                its_run, before, varied = last.get(there.step, ("", there, False))
                varies = its_run == theirs.id and (varied or before.address != there.address)
                last[there.step] = theirs.id, there, varies
        return max((self.count_keys(run, there, varies) for _, there, varies in last.values()), default=0)

    def count_records(self, sendings: Collection[int]) -> int:
        """How many records these writes have left on their servers, or may have."""
        with self._index.lock:
            self.place_all_hashes()
            self._index.commit()
        keys = self._count("count(DISTINCT record)", sendings, _IS_A_KEY)
        return keys + self._count("count(*)", sendings, "typeof(record) = 'blob' AND position")

    def _count(self, what: str, sendings: Collection[int], where: str) -> int:
        """Only a write whose records fared differently has them looked at one by one."""
        query = "SELECT origin, id, outcomes FROM sendings WHERE id IN (SELECT value FROM json_each(?))"
        whole: dict[int, list[int]] = defaultdict(list)
        mixed = []
        for origin, id, outcomes in self._index.sql(query, [listed(sendings)]):
            whole[origin] += [id] if outcomes in (ACCEPTED, UNKNOWN) else []
            mixed += [id] if len(outcomes) > 1 else []
        among = "+sending IN (SELECT value FROM json_each(?))"
        is_held = f"({among} OR ({among} AND (SELECT {_HELD} FROM sendings WHERE id = sending)))"
        query = f"SELECT {what} FROM register WHERE origin = ? AND {where} AND {is_held}"
        counts = (
            self._index.sql(query, [origin, listed(ids), listed(mixed)]) for origin, ids in whole.items()
        )
        return sum(rows[0][0] for rows in counts)

    def forget(self, sendings: Collection[int]) -> None:
        ids = [listed(sendings)]
        self._index.sql("DELETE FROM register WHERE sending IN (SELECT value FROM json_each(?))", ids)
        self._index.sql("DELETE FROM waiting WHERE sending IN (SELECT value FROM json_each(?))", ids)
        self._index.sql("DELETE FROM sendings WHERE id IN (SELECT value FROM json_each(?))", ids)
