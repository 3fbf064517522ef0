"""Checking everything before the first write.

Work runs for real until it meets a write. That write is held back, and the rest is only rehearsed: cut,
folded and checked, with no effect. If all is well the work starts again, replaying what it has recorded,
and this time the writes leave. Work that never meets a write runs just once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Cached, Paused
from orchestrate.engine.effects import Rehearsal, Rehearsed, SetAside
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import InputError, OrchestrateError, Problem, Problems
from orchestrate.ledger.summary import record_place

T = TypeVar("T")


def report_defects(
    context: Context, code: str, found: Iterable[tuple[int | None, str]], placed: bool = False
) -> None:
    """Report mistakes in a request, each with the position in the batch of the record at fault, if known.

    A rehearsal gathers them, or sets their records aside where the loop says so. Otherwise they are raised.
    """
    current, rehearsal = context.current, context.effects.rehearsal
    skips_invalid = current is not None and current.loop.rules().skip_invalid
    problems = []
    for position, message in found:
        if current is None or position is None:
            problems.append(Problem(code, message if placed else f"Step {context.address}: {message}"))
        elif rehearsal is not None and skips_invalid:
            rehearsal.set_aside(current.part.loop, {current.batch.numbers[position]: ("invalid", message)})
        else:
            fix = "" if skips_invalid else " Correct it, or set such records aside with skip_invalid."
            problems.append(Problem(code, f"{_place(current, position)}: {message}{fix}"))
    if problems and rehearsal is None:
        raise _refusal(problems, context.address)
    if problems and rehearsal is not None:
        rehearsal.add_defects(problems)


def _refusal(problems: list[Problem], address: str) -> InputError:
    error = InputError(capped(problems))
    error.address = address
    return error


def _place(current: Pass, position: int) -> str:
    batch = current.batch
    key = batch.keys[position] if batch.keys else None
    return record_place(current.source, batch.numbers[position], batch.lines[position], key)


def capped(problems: list[Problem]) -> list[Problem]:
    return Problems(dict.fromkeys(problems)).listed("… and {:,} more.".format)


def preflighted(context: Context, work: Callable[[Context], T]) -> T:
    """Rehearse the work, again for as long as that sets records aside, and then do it."""
    while True:
        effects = Rehearsed(context.session)
        rehearsal = effects.rehearsal
        try:
            result = _rehearsed(context, effects, work)
            if not effects.are_held:  # It met no write, so that was the real thing.
                return result
        except Paused:
            if not effects.are_held:
                raise
        except FAILURES as error:
            if not _can_go_past(rehearsal, error):
                raise
            if rehearsal.defects and not error.seen_before:
                rehearsal.defects += error.problems
        _refuse_defects(context, rehearsal)
        if not rehearsal.aside:
            return work(context)
        _ask_to_cut_again(context, rehearsal.aside)


def _rehearsed(context: Context, effects: Rehearsed, work: Callable[[Context], T]) -> T:
    """Do the work with these effects. What it gathers counts only if none was held."""
    gathered, due = context.gathered.fresh(), context.gathered.due
    gathered.due |= due
    try:
        result = work(context.but(effects=effects, gathered=gathered))
    finally:
        if not effects.are_held:
            due.clear()
            due |= gathered.due
    if not effects.are_held:
        context.gathered.absorb(gathered)
    return result


def _can_go_past(rehearsal: Rehearsal, error: OrchestrateError) -> bool:
    """Whether the failure is an earlier session's, or may only follow from what the rehearsal has found."""
    return rehearsal.is_holding() and bool(error.seen_before or rehearsal.defects or rehearsal.aside)


def _refuse_defects(context: Context, rehearsal: Rehearsal) -> None:
    if context.current is not None:  # Its loop is under way, so it is too late to set records aside.
        for _, reason in rehearsal.aside.pop(context.current.part.loop, {}).values():
            rehearsal.defects.append(Problem("bad_request", f"Step {context.address}: {reason}"))
    if rehearsal.defects:
        raise _refusal(rehearsal.defects, context.address or "/")


def _ask_to_cut_again(context: Context, aside: dict[str, SetAside]) -> None:
    """Only the outermost loops: cutting one renumbers those inside it, so they are rehearsed again."""
    for loop, records in aside.items():
        if not any(loop.startswith(f"{outer}/") for outer in aside):
            context.cache(Cached.SET_ASIDE, loop, records)
