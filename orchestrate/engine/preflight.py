"""Checking everything before the first write.

Work runs for real until it meets a write. That write is held back, and the rest is only rehearsed: cut,
folded and checked, with no effect. If all is well the work starts again, replaying what it has recorded,
and this time the writes leave. Work that never meets a write runs just once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from orchestrate.batching import Cause
from orchestrate.data import Layout, Row
from orchestrate.data.row import NestedRow
from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Cached, Paused
from orchestrate.engine.effects import Rehearsal, Rehearsed, SetAside
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import InputError, Problem, Problems
from orchestrate.ledger.entries import LoopEntry
from orchestrate.ledger.layouts import kept_layout
from orchestrate.ledger.summary import record_place
from orchestrate.waiting import Shared

T = TypeVar("T")
OR_SKIP_INVALID = "Correct it, or set such records aside with skip_invalid."


class WholeRunCheck(Shared):
    """Gathers from every request of a rehearsal, and judges them together before any leaves."""

    def problems(self, context: Context) -> list[Problem]:
        raise NotImplementedError


def report_defects(
    context: Context, code: str, found: Iterable[tuple[int | None, str]], placed: bool = False
) -> None:
    """Report mistakes in a request, each with the position in the batch of the record at fault, if known.

    A rehearsal gathers them, or sets their records aside where the loop says so. Otherwise they are raised.
    """
    current, rehearsal = context.current, context.effects.rehearsal
    skips_invalid = current is not None and current.loop.rules().skip_invalid
    problems = []
    for position, cause in found:
        message = (
            cause if current is None or position is None else with_cell(context, current, position, cause)
        )
        if current is None or position is None:
            problems.append(Problem(code, message if placed else f"Step {context.address}: {message}"))
        elif rehearsal is not None and skips_invalid:
            loop, number, keys = current.part.loop, current.batch.numbers[position], current.batch.keys
            rehearsal.set_aside(loop, {number: Cause("invalid", "", message)})
            rehearsal.survey().note_invalid(loop, number, keys[position] if keys else None)
        else:
            fix = "" if skips_invalid else f" {OR_SKIP_INVALID}"
            problems.append(Problem(code, f"{place_of_record(context, current, position)}: {message}{fix}"))
    if problems and rehearsal is None:
        raise _refusal(problems, context.address)
    if problems and rehearsal is not None:
        rehearsal.add_defects(problems)


def place_of_record(context: Context, current: Pass, position: int) -> str:
    """The file, line, number and key of a record in the batch at hand."""
    loop, batch = context.session.journal.get(LoopEntry, current.part.loop), current.batch
    number, key = batch.numbers[position], context.keys[position] if context.keys else None
    return record_place(loop.source_of(number) if loop else "", number, batch.lines[position], key)


def with_cell(context: Context, current: Pass, position: int, message: str) -> str:
    """What is wrong with a record in the batch at hand, with the cell at fault if it has several rows."""
    batch, layout = current.batch, partial(_layout_of, context, current)
    record = batch.originals[position] if batch.has_items else None
    return with_cell_in(context, layout, message, record, batch.numbers[position])


def with_cell_in(
    context: Context, layout: Callable[[], Layout], message: str, record: object, number: int
) -> str:
    """The same for any record. One that is a row of an outer loop's record is looked for there."""
    if not isinstance(record, Row):
        return message
    from orchestrate.data.tables.locating import with_its_cell

    if isinstance(record, NestedRow):
        return with_its_cell(message, layout(), record)
    for around in context.passes_around():
        is_nested = around.batch.has_items and isinstance(around.batch.first_record, NestedRow)
        for outer in around.batch.records if is_nested else ():
            if isinstance(outer, NestedRow) and (found := outer.with_only(record, number - 1)):
                return with_its_cell(message, _layout_of(context, around), found[0])
    return message


def _layout_of(context: Context, current: Pass) -> Layout:
    return kept_layout(context.session.journal, current.part.loop) or Layout()


def _refusal(problems: list[Problem], address: str) -> InputError:
    error = InputError(capped(problems))
    error.address = address
    return error


def capped(problems: list[Problem]) -> list[Problem]:
    return Problems(dict.fromkeys(problems)).listed("… and {:,} more.".format)


def preflighted(context: Context, work: Callable[[Context], T]) -> T:
    """Rehearse the work, again for as long as that sets records aside, and then do it."""
    while True:
        context.session.journal.begin_rehearsal()
        effects, gathered = Rehearsed(context.session), context.gathered.fresh()
        rehearsal, gathered.due = effects.rehearsal, set(context.gathered.due)
        try:
            result = work(context.but(effects=effects, gathered=gathered))
            if not effects.are_held:  # It met no write, so that was the real thing.
                context.gathered.absorb(gathered)
                return result
        except Paused:
            if not effects.are_held:
                raise
        except FAILURES as error:
            # It may be an earlier session's failure, or only follow from what the rehearsal has found.
            if not (effects.are_held and (error.seen_before or rehearsal.defects or rehearsal.aside)):
                raise
            if rehearsal.defects and not error.seen_before:
                rehearsal.defects += error.problems
        finally:
            if not effects.are_held:
                context.gathered.due.clear()
                context.gathered.due.update(gathered.due)
        _conclude_the_survey(context, rehearsal)
        for check in () if rehearsal.aside and not rehearsal.defects else rehearsal.checks.values():
            rehearsal.defects += check.problems(context)
        _refuse_defects(context, rehearsal)
        if not rehearsal.aside:
            return work(context)
        _ask_to_cut_again(context, rehearsal.aside)


def _conclude_the_survey(context: Context, rehearsal: Rehearsal) -> None:
    """Leave out what the destinations hold, and refuse repeats. A plan only warns of them."""
    session = context.session
    rehearsal.catch_up()
    aside, problems = rehearsal.survey().conclude(session.journal, context.address)
    for loop, records in aside.items():
        records.update(rehearsal.aside.get(loop, {}))
        rehearsal.aside[loop] = records
    if session.mode != "plan":
        rehearsal.defects += problems
    for number, (code, message) in enumerate(capped(problems) if session.mode == "plan" else ()):
        context.warn(code, message, f" {number}")


def _refuse_defects(context: Context, rehearsal: Rehearsal) -> None:
    if context.current is not None:  # Its loop is under way, so it is too late to set records aside.
        for cause in rehearsal.aside.pop(context.current.part.loop, {}).values():
            rehearsal.defects.append(Problem("bad_request", f"Step {context.address}: {cause.text}"))
    if rehearsal.defects:
        raise _refusal(rehearsal.defects, context.address or "/")


def _ask_to_cut_again(context: Context, aside: dict[str, SetAside]) -> None:
    """Only the outermost loops: cutting one renumbers those inside it, so they are rehearsed again."""
    for loop, records in aside.items():
        if not any(loop.startswith(f"{outer}/") for outer in aside):
            context.cache(Cached.SET_ASIDE, loop, records)
