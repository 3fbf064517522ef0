"""Settling unknown outcomes, on a user's word or a lookup's."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from orchestrate.batching.outcomes import Judgement, Outcome
from orchestrate.errors import FlowError
from orchestrate.ledger.entries import BatchEntry, PartEntry, WriteEntry, is_inside
from orchestrate.ledger.journal import Journal, members_of


def settled(write: WriteEntry, delivered: Mapping[int, bool], basis: str) -> WriteEntry:
    """The write with these positions settled. What is already known stays as it is."""
    words = [write.judgement.of(position) for position in range(write.count)]
    for position, is_there in delivered.items():
        if words[position][0] is Outcome.UNKNOWN:
            words[position] = (
                (Outcome.ACCEPTED, "") if is_there else (Outcome.NOT_SENT, "it is to be resent.")
            )
    exceptions = {position: word for position, word in enumerate(words) if word != words[0]}
    receipt = write.receipt if any(outcome is not Outcome.NOT_SENT for outcome, _ in words) else ""
    return replace(write, judgement=Judgement(*words[0], basis, exceptions), receipt=receipt, awaited=True)


def settle(journal: Journal, delivered: bool, user: str, within: str | None, records: Collection[str]) -> int:
    """Settle the unknown records in a batch or step, or those named by key or number. Gives how many."""
    count, unmatched = 0, set(records)
    for write in journal.find(WriteEntry):
        if within is not None and not is_inside(write.address, within):
            continue
        chosen = {}
        for position, name in enumerate(_names(journal, write)):
            if write.judgement.of(position)[0] is Outcome.UNKNOWN and (not records or name in records):
                chosen[position] = delivered
                unmatched.discard(name)
        if chosen:
            journal.conclude(settled(write, chosen, f"settled by {user}"), journal.keys_of(write))
            count += len(chosen)
    if unmatched or not count:
        which = f" for {', '.join(sorted(unmatched))}" if unmatched else " there"
        done = f" {count:,} others were settled." if count else ""
        hint = f"`orchestrate records {journal.run.id} --outcome unknown` lists them."
        raise FlowError(f"No outcome is unknown{which}.{done} {hint}", code="nothing_to_settle")
    return count


def _names(journal: Journal, write: WriteEntry) -> list[str]:
    """What a user calls each record of a write: its key if the loop declares one, else its number."""
    batch = journal.get(BatchEntry, write.loop, write.batch)
    if batch is None:
        return [write.address]
    members = members_of(batch)
    names = members.keys or [str(number) for number in members.numbers]
    part = journal.get(PartEntry, write.loop, write.batch, write.part)
    return [names[at] for at in part.positions] if part and part.positions else names
