"""Checking everything before the first write.

Work runs for real until it meets a write. That write is held back, and the rest is only rehearsed: cut,
folded and checked, with no effect. If all is well the work starts again, replaying what it has recorded,
and this time the writes leave. Work that never meets a write runs just once.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Paused
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import InputError, Problem
from orchestrate.ledger.journal import Shared
from orchestrate.ledger.summary import SHOWN, record_place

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


def aside_memo(loop: str) -> str:
    return f"{loop}#aside"


def report_defects(
    context: Context, code: str, found: Iterable[tuple[int | None, str]], placed: bool = False
) -> None:
    """Mistakes in a request, each with the position in the batch of the record at fault, if known.

    A rehearsal gathers them, or sets their records aside where the loop says so. Otherwise they are raised.
    """
    current, rehearsal = context.current, context.rehearsal
    problems, aside = [], SetAside()
    for position, message in found:
        if current is None or position is None:
            problems.append(Problem(code, message if placed else f"Step {context.address}: {message}"))
        elif rehearsal is not None and current.loop.rules().skip_invalid:
            aside[current.batch.numbers[position]] = ("invalid", message)
        else:
            fix = (
                ""
                if current.loop.rules().skip_invalid
                else " Correct it, or set such records aside with skip_invalid."
            )
            problems.append(Problem(code, f"{_place(current, position)}: {message}{fix}"))
    if rehearsal is None and problems:
        error = InputError(capped(problems))
        error.address = context.address
        context.gathered.unfinished = True
        raise error
    if rehearsal is not None and problems:
        rehearsal.add_defects(problems)
    if rehearsal is not None and current is not None and aside:
        rehearsal.set_aside(current.part.loop, aside)


def _place(current: Pass, position: int) -> str:
    batch = current.batch
    key = batch.keys[position] if batch.keys else None
    return record_place(current.source, batch.numbers[position], batch.lines[position], key)


def capped(problems: list[Problem]) -> list[Problem]:
    distinct = list(dict.fromkeys(problems))
    if len(distinct) <= SHOWN:
        return distinct
    return [*distinct[:SHOWN], Problem(distinct[SHOWN].code, f"… and {len(distinct) - SHOWN:,} more.")]


def preflighted(context: Context, work: Callable[[Context], T]) -> T:
    while True:
        rehearsal = Rehearsal()
        try:
            result = work(context.but(rehearsal=rehearsal, gathered=(gathered := context.gathered.fresh())))
            if not rehearsal.is_muted():
                context.gathered.absorb(gathered)
                context.gathered.unfinished |= gathered.unfinished
                return result
        except Paused:
            if not rehearsal.is_muted():
                raise
        except FAILURES as error:
            context.gathered.unfinished |= not error.known
            if not rehearsal.is_muted() or not (error.known or rehearsal.defects or rehearsal.aside):
                raise
            if rehearsal.defects and not error.known:
                rehearsal.defects += error.problems
        if context.current is not None:  # Its loop is under way, so it cannot be cut anew.
            too_late = rehearsal.aside.pop(context.current.part.loop, {}).values()
            rehearsal.defects += [
                Problem("bad_request", f"Step {context.address}: {why}") for _, why in too_late
            ]
        if rehearsal.defects:
            context.gathered.unfinished = True
            failure = InputError(capped(rehearsal.defects))
            failure.address = context.address or "/"
            raise failure
        if not rehearsal.aside:
            return work(context)
        for loop, records in rehearsal.aside.items():
            # Cutting an outer loop anew renumbers those inside it. The next rehearsal finds theirs again.
            if not any(loop.startswith(f"{outer}/") for outer in rehearsal.aside):
                context.session.control.set_memo(aside_memo(loop), records)
