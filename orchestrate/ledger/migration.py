"""Bringing a ledger of format 1 up to date: its runs' own entries become the register."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

import msgspec

from orchestrate.errors import LedgerError
from orchestrate.ledger.database import Database
from orchestrate.ledger.destination import Destination, address_in, origin_in, paths_above
from orchestrate.ledger.entries import RunEntry, WriteEntry, members_in, step_path
from orchestrate.ledger.register import Register
from orchestrate.ledger.repeats import Offer
from orchestrate.ledger.sendings import Claim


def migrate(index: Database, runs: Path) -> None:
    """Run inside one transaction. The claims of a run whose own ledger is lost are kept as they are."""
    register, lost = Register(index), list[str]()
    for run in sorted(index.find(RunEntry), key=lambda run: run.started):
        index.sql("SAVEPOINT run")
        try:
            with closing(Database(runs / run.id / "ledger.sqlite")) as own:
                for write in own.find(WriteEntry) if run.mode == "live" else ():
                    _enter(register, run, write, own)
        except LedgerError as error:
            if error.problems[0].code != "ledger_damaged":
                raise
            index.sql("ROLLBACK TO run")
            register.rolled_back()
            lost.append(run.id)
        index.sql("RELEASE run")
    listed = msgspec.json.encode(lost).decode()
    index.sql("DELETE FROM claims WHERE run NOT IN (SELECT value FROM json_each(?))", [listed])
    if not index.sql("SELECT 1 FROM claims LIMIT 1"):
        index.sql("DROP TABLE claims")


def _enter(register: Register, run: RunEntry, write: WriteEntry, own: Database) -> None:
    url, is_trial = write.destination, write.validate_only
    address, step = address_in(url, register.salt), step_path(write.address)
    destination = Destination(
        origin_in(url), url, address, run.flow, step, 0, paths_above(url, register.salt), write.account
    )
    offers = []
    members = members_in(own, write) if write.key_scope or (is_trial and write.pending) else None
    if members and members.keys:
        # Whether further writes were due is not known, so a run that did not succeed is asked.
        numbers = () if run.status == "succeeded" else members.numbers
        offers.append(Offer(destination, "note", "key", members.keys, loop=write.loop, numbers=numbers))
    if hashes := write.fingerprints or ([write.request_hash] if is_trial and write.pending else []):
        offers.append(Offer(destination, "note", "request", list(map(bytes.fromhex, hashes))))
    if offers:
        register.enter(run.id, [Claim(write.address, offers, is_trial)], write.time, {})
    register.conclude(run.id, {write.address: write})
