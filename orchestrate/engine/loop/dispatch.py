"""Starting a loop's passes: concurrency, the failure policy, and results in input order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn

from orchestrate.batching import Batch, Tally
from orchestrate.engine.context import Context, TimedOut
from orchestrate.engine.control import Paused
from orchestrate.engine.loop.aggregates import Aggregates
from orchestrate.engine.loop.failures import Failures
from orchestrate.engine.loop.in_flight import InFlight
from orchestrate.engine.loop.pass_results import BatchResult
from orchestrate.engine.loop.passes import BatchRun
from orchestrate.engine.loop.preparation import Preparation
from orchestrate.engine.loop.summary import LoopSummary, PassLine
from orchestrate.errors import InputError, OrchestrateError, Problem, StepError, counted
from orchestrate.ledger.entries import pass_address
from orchestrate.options import to_whole

if TYPE_CHECKING:
    from orchestrate.engine.loop.looping import Looping

STOPPED = "stopped"  # The code of a problem that says what a loop has left to do.


def _concurrency(loop: Looping, context: Context) -> int:
    if loop.must_run_in_order:
        return 1
    if context.session.concurrency and context.current is None:
        return context.session.concurrency
    if loop.concurrency is None:
        return loop.default_concurrency(context)
    try:
        return to_whole(loop.concurrency.evaluate(context.scope))
    except ValueError as error:
        raise InputError(f"concurrency: {error}", loop.concurrency.place) from None


class Dispatch:
    def __init__(self, loop: Looping, context: Context) -> None:
        self.loop, self.context = loop, context
        self.aggregates = Aggregates(loop, context)
        self.lines: list[PassLine] = []
        self.stopped_early = False  # By the loop's own condition, which is no failure.
        self._control = context.session.control
        self._preparation = Preparation(loop, context)
        self._failures = Failures(loop, context.address)
        self._began = context.session.clock.time()
        self._in_flight = InFlight(context.session, _concurrency(loop, context))
        self._started = 0
        self._stopping = self._timed_out = False
        self._out_of_order: dict[int, BatchResult] = {}
        self._raised: list[BaseException] = []

    @property
    def is_provisional(self) -> bool:
        """Whether the passes may have been held back, so that their states mean nothing yet."""
        return self.context.muted or (self.context.session.mode == "plan" and self.loop.may_write)

    def summary(self) -> Mapping[str, Any]:
        return LoopSummary(self.context, self.lines, self.loop.has_work, self._timed_out)

    def seconds(self) -> Decimal:
        """How long the passes took together, as first measured."""
        elapsed = Decimal(f"{self.context.session.clock.time() - self._began:.3f}")
        return self.context.remember("seconds", lambda: elapsed)

    def run(self) -> None:
        with nullcontext() if self._preparation.is_spooled else self.context.session.outbox.drafting():
            self._run()

    def _run(self) -> None:
        with closing(self._preparation.batches()) as batches:
            if not self.loop.has_work and not self.loop.stream:
                return
            context = self.context.within(self.loop.timeout)
            try:
                self._start_each(batches, context)
                if not self._preparation.is_spooled:  # After a stop too, the rest is counted and checked.
                    deque(batches, maxlen=0)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # It waits, as the passes in flight must end first.
                self._raised.append(error)
            while self._in_flight.numbers:
                self._collect()
        self._control.reinstate(context.address)
        if self._raised:
            context.leave_unfinished(self.loop.may_write)
            raise min(self._raised, key=lambda error: isinstance(error, Paused))  # Anything before a pause.
        self._conclude(context)

    @property
    def _tally(self) -> Tally:
        return self._preparation.entry.tally or Tally()

    @property
    def _total(self) -> int | None:
        """How many batches there are; None while a source that streams has more to give."""
        return self._tally.batches if self._preparation.entry.complete else None

    @property
    def _unstarted(self) -> int | None:
        return None if self._total is None else self._total - self._started

    def _start_each(self, batches: Iterator[Batch], context: Context) -> None:
        source = self._preparation.entry.source
        while self._awaits_room(context) and self._goes_on(context):
            if (batch := next(batches, None)) is None:
                return
            if self.loop.wait_between and batch.number > 1:
                context.wait(self.loop.wait_between, f"wait {batch.number}")
            self._started += 1
            work = BatchRun(self.loop, context, batch, source, self.aggregates.reduced())
            self._in_flight.start(batch.number, work)

    def _awaits_room(self, context: Context) -> bool:
        """Wait until another pass may start; false if none is to."""
        while self._in_flight.numbers and (self._stopping or not self._in_flight.make_room()):
            self._collect()
        return not self._stopping and not context.is_out_of_time

    def _goes_on(self, context: Context) -> bool:
        self.stopped_early |= not self.loop.goes_on(context, self.aggregates)
        return not self.stopped_early

    def _collect(self) -> None:
        result = self._in_flight.next_finished()
        if isinstance(result, BaseException):
            self._raised.append(result)
            self._in_flight.limit -= 1  # A paused pass keeps its place, and the others go on.
            self._stopping |= not isinstance(result, Paused) or self._in_flight.limit == 0
            return
        if result.state in ("failed", "timed_out"):
            self._note_failure(result)
        self._out_of_order[result.number] = result
        while (following := self._out_of_order.pop(len(self.lines) + 1, None)) is not None:
            self._take(following)
        if self.context.current is None and not self.context.muted:
            done = self._started - len(self._in_flight.numbers)
            self._control.tell("working", self.loop.name, done, self._total)

    def _note_failure(self, result: BatchResult) -> None:
        self._failures.add(result)
        # The user has asked to go on past an earlier go's failure, which is safe unless passes build on it.
        goes_past = result.seen_before and not self.loop.must_run_in_order
        if goes_past or not self._failures.are_too_many(self._tally):
            return
        # A rehearsal goes through bad input to the end, so as to name all of it at once.
        self._stopping |= not (self.context.muted and isinstance(result.error, InputError))
        if self.loop.fails_fast and not self.context.muted:
            for number in self._in_flight.numbers:
                self._control.abandon(pass_address(self.context.address, number))

    def _take(self, result: BatchResult) -> None:
        self.lines.append(PassLine.of(result))
        self.context.gathered.absorb(result.gathered)
        self.context.leave_unfinished(result.gathered.unfinished)
        self.aggregates.add(result.taken)
        self.stopped_early |= result.stop

    def _conclude(self, context: Context) -> None:
        cut_off = [line for line in self.lines if line.state == "timed_out"]
        has_passes_left = self._unstarted != 0 and not self.stopped_early
        if context.is_out_of_time and (cut_off or has_passes_left):
            self._timed_out = True
            self._fail(TimedOut([self._time_ran_out(cut_off), *self._how_to_go_on()]))
        if self._failures.are_too_many(self._tally):
            self._fail(self._failures.as_error([] if context.muted else self._how_to_go_on()))
        self._hold_back_later_steps()
        if self.stopped_early and self._unstarted and self.loop.carries_records:
            skipped = f"its last {self._unstarted:,} of {self._total:,} passes"
            context.warn("stopped_early", f"{context.address} stopped early, before {skipped}.")
        self.loop.finished(self)
        self.aggregates.finish()

    def _fail(self, error: OrchestrateError) -> NoReturn:
        error.address = error.address or self.context.address
        self.context.leave_unfinished(self.loop.may_write and self._unstarted != 0)
        raise error

    def _hold_back_later_steps(self) -> None:
        """A step after the loop, a commit say, must not take batches that were left out for done."""
        address, only = self.context.address, self.context.session.only
        cancelled = not self.loop.outlasts_failures and any(line.state == "cancelled" for line in self.lines)
        left_by_choice = only and only.rpartition("/")[0] == address and self._failures
        if self.loop.may_write and (cancelled or left_by_choice):
            cause = f"{address} has batches left to send, so the steps after it have not run."
            error = StepError(cause, code=STOPPED)
            error.address, error.seen_before = address, True
            raise error

    def _time_ran_out(self, cut_off: list[PassLine]) -> Problem:
        names = [
            self.loop.pass_name(line.number) + (f" (run {line.child})" if line.child else "")
            for line in cut_off
        ]
        running = f"Still running then: {', '.join(names) or 'none'}."
        return Problem("timeout", f"Step {self.context.address}: the time ran out. {running}")

    def _how_to_go_on(self) -> list[Problem]:
        if self._unstarted == 0 or not self.loop.may_write:
            return []
        if self._unstarted is None:
            rest = "the rest of its source unread"
        else:
            rest = f"{counted(self._unstarted, 'batch', 'batches')} not started"
        advice = f"`orchestrate resume {self.context.session.run}` goes on."
        return [Problem(STOPPED, f"{self.context.address} stopped with {rest}. {advice}")]
