"""Settling unknown outcomes, on a user's word or a lookup's."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from orchestrate.batching.outcomes import Judgement, Outcome
from orchestrate.errors import FlowError
from orchestrate.ledger.entries import NO_USABLE_REPLY, BatchEntry, PartEntry, WriteEntry, is_inside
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


def forget_unusable_reply(journal: Journal, write: WriteEntry) -> None:
    """A gateway's error page must not pass for the answer to a write that is settled as delivered."""
    if write.judgement.basis == NO_USABLE_REPLY:
        journal.forget(write.address)


def settle(journal: Journal, delivered: bool, user: str, within: str | None, records: Collection[str]) -> int:
    """Settle the unknown records in a batch or step, or those named by key or number. Gives how many."""
    chosen: list[tuple[WriteEntry, list[int]]] = []
    loops: dict[str, set[str]] = {name: set() for name in records}
    for write in journal.find(WriteEntry):
        is_meant = is_inside(write.address, within) if within else bool(records) or not write.pending
        names = (
            _names(journal, write)
            if is_meant and Outcome.UNKNOWN in write.judgement.outcomes(write.count)
            else []
        )
        unknown = (at for at in range(len(names)) if write.judgement.of(at)[0] is Outcome.UNKNOWN)
        if positions := [at for at in unknown if not records or names[at] in loops]:
            chosen.append((write, positions))
            for at in positions if records else ():
                loops[names[at]].add(write.loop)
    _refuse_unless_clear(journal.run.id, loops, any_chosen=bool(chosen))
    for write, positions in chosen:
        forget_unusable_reply(journal, write)
        entry = settled(write, dict.fromkeys(positions, delivered), f"settled by {user}")
        journal.conclude(entry, journal.keys_of(write))
    return sum(len(positions) for _, positions in chosen)


def _refuse_unless_clear(run: str, loops: Mapping[str, set[str]], any_chosen: bool) -> None:
    """`loops` holds, for each record that was named, the loops in which its outcome is unknown."""
    hint = f"`orchestrate records {run} --outcome unknown` lists them."
    for name, found in loops.items():
        if len(found) != 1:
            where = f"in {', '.join(sorted(found))}. Say which with --batch." if found else "in no loop."
            raise FlowError(
                f'The outcome of a record "{name}" is unknown {where} {hint}', code="nothing_to_settle"
            )
    if not any_chosen:
        cause = "There is nothing to settle there. An import that has a receipt is settled by `resume`."
        raise FlowError(cause, code="nothing_to_settle")


def _names(journal: Journal, write: WriteEntry) -> list[str]:
    """What a user calls each record of a write: its key if the loop declares one, else its number."""
    batch = journal.get(BatchEntry, write.loop, write.batch)
    if batch is None:
        return [write.address]
    members = members_of(batch)
    names = members.keys or [str(number) for number in members.numbers]
    part = journal.get(PartEntry, write.loop, write.batch, write.part)
    return [names[at] for at in part.positions] if part and part.positions else names
