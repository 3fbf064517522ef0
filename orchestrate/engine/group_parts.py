"""Stopping before a part of a group is sent to a destination that may replace the rest with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from orchestrate.batching import Batch
from orchestrate.connectors.soap.envelopes import opening_of
from orchestrate.connectors.vendors import VENDORS
from orchestrate.engine.context import Context, LoopRules
from orchestrate.engine.control import Session
from orchestrate.errors import InputError
from orchestrate.ledger.accounts import BatchAccount
from orchestrate.ledger.rejects import groups_held
from orchestrate.ledger.repeats import Repeat, part_of_a_group, problems_of


def group_parts_of(session: Session, loop: LoopRules, address: str) -> str | None:
    """What a part does there: as the loop or the run says, or else as a loop that splits groups assumes."""
    said = loop.group_parts or session.group_parts
    return said or ("add" if session.journal.source_facts(address).splits_groups else None)


def stop_for(context: Context, repeats: Counter[Repeat]) -> None:
    """Have the rehearsal refuse the run. Where there is none, stop at once, or warn in a plan."""
    if (rehearsal := context.effects.rehearsal) is not None:
        context.effects.defer()
        rehearsal.survey().add_repeats(repeats)
    elif context.session.mode == "plan":
        for problem in problems_of(repeats):
            context.warn(*problem)
    elif repeats:
        raise InputError(list(problems_of(repeats)))


def refuse_resent_parts(
    context: Context, loop: LoopRules, batch: Batch, account: BatchAccount, positions: Sequence[int]
) -> None:
    """Stop before these records are sent again without the others of their group."""
    if (group_parts := group_parts_of(context.session, loop, context.address)) == "add":
        return
    held = groups_held(batch, account)
    unasked = (at for at in positions if group_parts or not _is_asked_for(account, at))
    if count := sum(batch.groups[at] in held for at in unasked):
        stop_for(context, Counter({part_of_a_group(context.step_path, group_parts, "again"): count}))


def refuse_split_documents(context: Context, body: bytes) -> None:
    """Stop a loop that cuts a journal or its like in two, unless it tells the parts apart by their number."""
    level, session = context.current, context.session
    if level is None or not level.batch.groups or level.loop.group_parts or session.group_parts:
        return
    if session.journal.source_facts(level.part.loop).splits_groups:
        is_one = any(vendor.is_one_document(opening_of(body).element) for vendor in VENDORS)
        if is_one and not level.loop.usage.reads_of_batch(("number", "index"), surely=True):
            stop_for(context, Counter([Repeat("split document", context.step_path, "")]))


def _is_asked_for(account: BatchAccount, position: int) -> bool:
    """Whether the server asked for this record again, which shows that it takes it alone."""
    mark = account.mark(position)
    return mark.write is not None and mark.at in mark.write.judgement.try_again
