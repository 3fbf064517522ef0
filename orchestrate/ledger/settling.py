"""Settling unknown outcomes, on a user's word or a lookup's."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from orchestrate.errors import FlowError
from orchestrate.ledger.entries import BatchEntry, Settlement, WriteEntry, is_inside
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outer import OuterBatches
from orchestrate.ledger.summarising import NOT_TRACED, summarise
from orchestrate.outcomes import NO_USABLE_REPLY, Judgement, Outcome

SETTLED_BY = "settled by "  # How a basis starts. The user follows.
_NOTHING = "nothing_to_settle"
_FOUND = (Outcome.ACCEPTED, "")
_NOT_FOUND = (Outcome.NOT_SENT, "it is to be resent.")


def settle_write(
    journal: Journal, write: WriteEntry, delivered: Mapping[int, bool | str], basis: str
) -> WriteEntry:
    """Record and give the write with these unknown positions settled. Text says why one stays unknown."""
    if write.judgement.basis == NO_USABLE_REPLY:  # A gateway's error page must not pass for its answer.
        journal.forget(write.address)
    outcomes = [write.judgement.of(position) for position in range(write.count)]
    bases = dict(write.judgement.bases)
    for position, is_there in delivered.items():
        if outcomes[position][0] is Outcome.UNKNOWN:
            bases[position] = basis
            known = _FOUND if is_there else _NOT_FOUND
            outcomes[position] = (Outcome.UNKNOWN, is_there) if isinstance(is_there, str) else known
    exceptions = {at: outcome for at, outcome in enumerate(outcomes) if outcome != outcomes[0]}
    receipt = write.receipt if any(outcome is not Outcome.NOT_SENT for outcome, _ in outcomes) else ""
    usual = bases.get(0, basis) if len(bases) == write.count else write.judgement.basis
    bases = {at: own for at, own in bases.items() if own != usual}
    ids, warnings = write.judgement.ids, write.judgement.warnings
    judgement = Judgement(*outcomes[0], usual, exceptions, ids=ids, warnings=warnings, bases=bases)
    journal.conclude(settled := replace(write, judgement=judgement, receipt=receipt, awaited=True))
    return settled


def settle(journal: Journal, delivered: bool, user: str, within: str | None, records: Collection[str]) -> int:
    """Settle the unknown records in a batch or step, or those named by key or number. Gives how many."""
    chosen: list[tuple[WriteEntry, list[int]]] = []
    loops: dict[str, set[str]] = {name: set() for name in records}  # Where each is unknown.
    outer = OuterBatches(journal)
    for write in journal.find(WriteEntry):
        # An import that can still be polled is settled only where the user points at it.
        is_meant = is_inside(write.address, within) if within else bool(records) or not write.pending
        unknown = _unknown_records(journal, write) if is_meant else {}
        if records and unknown:
            keys = _outer_keys(journal, outer, write)
            unknown |= {at: key for at, key in enumerate(keys) if at in unknown and key in loops}
            unknown = {at: name for at, name in unknown.items() if name in loops}
            for name in unknown.values():
                loops[name].add(write.loop)
        if unknown:
            chosen.append((write, list(unknown)))
    if not chosen and (untraced := [each for each in summarise(journal).warnings if each.code == NOT_TRACED]):
        raise FlowError(f"There is nothing to settle there. {untraced[0].message}", code=_NOTHING)
    for name, found in loops.items():
        if len(found) != 1:
            where = f"in {', '.join(sorted(found))}. Say which with --batch." if found else "in no loop."
            hint = f"`orchestrate records {journal.run.id} --outcome unknown` lists them."
            raise FlowError(f'The outcome of a record "{name}" is unknown {where} {hint}', code=_NOTHING)
    if not chosen:
        cause = "There is nothing to settle there. An import that has a receipt is settled by `resume`."
        raise FlowError(cause, code=_NOTHING)
    for write, positions in chosen:
        settle_write(journal, write, dict.fromkeys(positions, delivered), SETTLED_BY + user)
    count = sum(len(positions) for _, positions in chosen)
    journal.run.settlements.append(Settlement(time.time(), user, count * delivered, count * (not delivered)))
    return count


def _outer_keys(journal: Journal, outer: OuterBatches, write: WriteEntry) -> list[str]:
    """The keys of a write's records, which an inner loop may have from the outer one."""
    if (batch := journal.get(BatchEntry, write.loop, write.batch)) is None:
        return []
    members, positions = outer.members_of(batch), journal.positions_in(write)
    return (members.at(positions) if positions else members).keys or []


def _unknown_records(journal: Journal, write: WriteEntry) -> dict[int, str]:
    """By position in the write, what a user calls each: its key if the loop declares one, else its number."""
    if not write.is_in_doubt:
        return {}
    members = journal.members_in(write)
    names = (
        [write.address] * write.count if members is None else members.keys or list(map(str, members.numbers))
    )
    return {at: name for at, name in enumerate(names) if write.outcome_of(at) is Outcome.UNKNOWN}
