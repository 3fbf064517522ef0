"""Checking everything before the first write.

Work runs for real until it meets a write. That write is held back, and the rest is only rehearsed: cut,
folded and checked, with no effect. If all is well the work starts again, replaying what it has recorded,
and this time the writes leave. Work that never meets a write runs just once.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from orchestrate.batching.tally import SHOWN_PROBLEMS
from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Paused
from orchestrate.engine.memos import Memo
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import InputError, OrchestrateError, Problem
from orchestrate.ledger.journal import Shared
from orchestrate.ledger.summary import record_place

T = TypeVar("T")
SetAside = dict[int, tuple[str, str]]  # Record number to its tally column and the reason.


class Rehearsal(Shared):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._muted = False
        self._missed = 0
        self.defects: list[Problem] = []
        self.aside: dict[str, SetAside] = {}

    def mute(self) -> None:
        self._muted = True

    def is_muted(self) -> bool:
        return self._muted

    def miss_a_write(self) -> None:
        """A request could not be built yet, so its loop is to be rehearsed again as it starts."""
        with self._lock:
            self._muted = True
            self._missed += 1

    def missed_writes(self) -> int:
        return self._missed

    def add_defects(self, problems: list[Problem]) -> None:
        self._muted = True
        self.defects += problems

    def set_aside(self, loop: str, records: SetAside) -> None:
        with self._lock:
            self._muted = True
            self.aside.setdefault(loop, {}).update(records)


def report_defects(
    context: Context, code: str, found: Iterable[tuple[int | None, str]], placed: bool = False
) -> None:
    """Mistakes in a request, each with the position in the batch of the record at fault, if known.

    A rehearsal gathers them, or sets their records aside where the loop says so. Otherwise they are raised.
    """
    current, rehearsal = context.current, context.rehearsal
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
        raise _refusal(context, problems, context.address)
    if problems and rehearsal is not None:
        rehearsal.add_defects(problems)


def _refusal(context: Context, problems: list[Problem], address: str) -> InputError:
    context.leave_unfinished()
    error = InputError(capped(problems))
    error.address = address
    return error


def _place(current: Pass, position: int) -> str:
    batch = current.batch
    key = batch.keys[position] if batch.keys else None
    return record_place(current.source, batch.numbers[position], batch.lines[position], key)


def capped(problems: list[Problem]) -> list[Problem]:
    distinct = list(dict.fromkeys(problems))
    if len(distinct) <= SHOWN_PROBLEMS:
        return distinct
    return [
        *distinct[:SHOWN_PROBLEMS],
        Problem(distinct[SHOWN_PROBLEMS].code, f"… and {len(distinct) - SHOWN_PROBLEMS:,} more."),
    ]


def preflighted(context: Context, work: Callable[[Context], T]) -> T:
    """Rehearse the work, again for as long as that sets records aside, and then do it."""
    while True:
        rehearsal, gathered = Rehearsal(), context.gathered.fresh()
        try:
            result = work(context.but(rehearsal=rehearsal, gathered=gathered))
            if not rehearsal.is_muted():  # It met no write, so that was the real thing.
                context.gathered.absorb(gathered)
                context.leave_unfinished(gathered.unfinished)
                return result
        except Paused:
            if not rehearsal.is_muted():
                raise
        except FAILURES as error:
            context.leave_unfinished(not error.seen_before)
            if not _outlives(rehearsal, error):
                raise
            if rehearsal.defects and not error.seen_before:
                rehearsal.defects += error.problems
        _refuse_defects(context, rehearsal)
        if not rehearsal.aside:
            return work(context)
        _have_cut_anew(context, rehearsal.aside)


def _outlives(rehearsal: Rehearsal, error: OrchestrateError) -> bool:
    """Whether the failure is an earlier go's, or may only follow from what the rehearsal has found."""
    return rehearsal.is_muted() and bool(error.seen_before or rehearsal.defects or rehearsal.aside)


def _refuse_defects(context: Context, rehearsal: Rehearsal) -> None:
    if context.current is not None:  # Its loop is under way, so it is too late to set records aside.
        for _, reason in rehearsal.aside.pop(context.current.part.loop, {}).values():
            rehearsal.defects.append(Problem("bad_request", f"Step {context.address}: {reason}"))
    if rehearsal.defects:
        raise _refusal(context, rehearsal.defects, context.address or "/")


def _have_cut_anew(context: Context, aside: dict[str, SetAside]) -> None:
    """Cutting an outer loop anew renumbers those inside it. The next rehearsal finds theirs again."""
    for loop, records in aside.items():
        if not any(loop.startswith(f"{outer}/") for outer in aside):
            context.set_memo(Memo.SET_ASIDE, loop, records)
