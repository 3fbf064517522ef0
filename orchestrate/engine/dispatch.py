"""Starting a loop's passes: concurrency, the failure policy, and results in input order."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import closing
from decimal import Decimal
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from orchestrate.batching import Batch
from orchestrate.engine.aggregates import Aggregates
from orchestrate.engine.context import Context, TimedOut
from orchestrate.engine.control import Paused
from orchestrate.engine.loop_summary import LoopSummary, PassLine
from orchestrate.engine.passes import BatchResult, BatchRun
from orchestrate.engine.preflight import capped
from orchestrate.engine.preparation import Preparation
from orchestrate.errors import InputError, OrchestrateError, Problem, StepError, counted
from orchestrate.ledger.entries import pass_address
from orchestrate.ledger.summary import WRITE_FAILED
from orchestrate.options import to_whole

if TYPE_CHECKING:
    from orchestrate.engine.looping import Looping


class _Failures:
    """What has failed, against what the loop tolerates."""

    def __init__(self, loop: Looping) -> None:
        self._loop = loop
        self.results: list[BatchResult] = []
        self._records = 0

    def add(self, result: BatchResult) -> None:
        if result.error is not None or self._loop.on_failure != "stop_on_error":
            self.results.append(result)
            self._records += result.failed_records

    def too_many(self, records: int, batches: int) -> bool:
        tolerance = self._loop.tolerate
        if not self.results or tolerance is None:
            return bool(self.results) and self._loop.on_failure != "continue"
        limits = (
            (self._records, tolerance.records, records),
            (len(self.results), tolerance.batches, batches),
        )
        return any(
            failed > (limit * whole if isinstance(limit, Decimal) else limit)
            for failed, limit, whole in limits
            if limit is not None
        )


class Dispatch:
    def __init__(self, loop: Looping, context: Context) -> None:
        self.loop, self.context = loop, context
        self.control = context.session.control
        self.aggregates = Aggregates(loop, context)
        self.lines: list[PassLine] = []
        self.stopped_early = False
        self._preparation = Preparation(loop, context)
        self._failures = _Failures(loop)
        self._began = context.session.clock.time()
        self._stopping = self._timed_out = False
        self._started = 0
        self._running: set[int] = set()
        self._slots = 0
        self._finished: SimpleQueue[tuple[int, BatchResult | BaseException]] = SimpleQueue()
        self._out_of_order: dict[int, BatchResult] = {}
        self._raised: list[BaseException] = []
        self._limit = self._concurrency()
        self._in_threads = self._limit > 1

    def _concurrency(self) -> int:
        loop, context = self.loop, self.context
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

    @property
    def _totals(self) -> tuple[int, int]:
        tally = self._preparation.entry.tally
        return (tally.batched, tally.batches) if tally else (0, 0)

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
        with closing(self._preparation.batches()) as batches:
            if not self.loop.has_work and not self.loop.stream:
                return
            context = self.context.within(self.loop.timeout)
            try:
                self._start_each(batches, context)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                self._raised.append(error)
            while self._running:
                self._collect()
        self.control.reinstate(self.context.address)
        if self._raised:
            self.context.gathered.unfinished |= self.loop.may_write
            raise min(self._raised, key=lambda error: isinstance(error, Paused))
        self._conclude(context)

    def _start_each(self, batches: Iterator[Batch], context: Context) -> None:
        while (
            self._has_room(context) and self._goes_on(context) and (batch := next(batches, None)) is not None
        ):
            if self.loop.wait_between and batch.number > 1:
                context.wait(self.loop.wait_between, f"wait {batch.number}")
            self._started += 1
            self._running.add(batch.number)
            work = BatchRun(
                self.loop, context, batch, self._preparation.entry.source, self.aggregates.reduced()
            )
            if self._in_threads:
                threading.Thread(target=self._work, args=(batch.number, work), daemon=True).start()
            else:
                self._work(batch.number, work)

    def _goes_on(self, context: Context) -> bool:
        self.stopped_early |= not self.loop.goes_on(context, self.aggregates)
        return not self.stopped_early

    def _has_room(self, context: Context) -> bool:
        """Wait until another pass may start; false if none is to."""
        while self._running and (self._stopping or not self._finished.empty() or not self._take_slot()):
            self._collect()
        out_of_time = context.deadline is not None and context.session.clock.time() >= context.deadline
        return not self._stopping and not out_of_time

    def _take_slot(self) -> bool:
        """The loop's own thread is idle while passes run, so the first of them costs nothing."""
        if len(self._running) >= self._limit or not self.control.take_slot():
            return False
        self._slots += 1
        return True

    def _work(self, number: int, work: BatchRun) -> None:
        try:
            self._finished.put((number, self.context.session.executor.run(work)))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._finished.put((number, error))

    def _collect(self) -> None:
        number, result = self._finished.get()
        self._running.discard(number)
        while self._slots > max(len(self._running) - 1, 0):
            self._slots -= 1
            self.control.return_slot()
        if isinstance(result, BaseException):
            self._raised.append(result)
            self._limit -= 1  # A paused pass keeps its place, and the others go on.
            self._stopping |= not isinstance(result, Paused) or self._limit == 0
            return
        if result.state in ("failed", "timed_out"):
            self._note_failure(result)
        self._out_of_order[number] = result
        while (following := self._out_of_order.pop(len(self.lines) + 1, None)) is not None:
            self._take(following)
        if self.context.current is None and not self.context.muted:
            total = self._totals[1] if self._preparation.entry.complete else None
            self.control.tell("working", self.loop.name, self._started - len(self._running), total)

    def _note_failure(self, result: BatchResult) -> None:
        self._failures.add(result)
        goes_past = result.known and not self.loop.must_run_in_order  # Else later passes build on this one.
        if goes_past or not self._failures.too_many(*self._totals):
            return
        # A rehearsal goes through bad input to the end, so as to name all of it at once.
        self._stopping |= not (self.context.muted and isinstance(result.error, InputError))
        if self.loop.fails_fast and not self.context.muted:
            for number in self._running:
                self.control.abandon(pass_address(self.context.address, number))

    def _take(self, result: BatchResult) -> None:
        self.lines.append(PassLine.of(result))
        self.context.gathered.absorb(result.gathered)
        self.context.gathered.unfinished |= result.gathered.unfinished
        self.aggregates.add(result.taken)
        self.stopped_early |= result.stop

    def _conclude(self, context: Context) -> None:
        address, failures = context.address, self._failures
        complete = self._preparation.entry.complete
        unstarted = self._totals[1] - self._started if complete else None
        cut_off = [line.number for line in self.lines if line.state == "timed_out"]
        out_of_time = context.deadline is not None and context.session.clock.time() >= context.deadline
        if out_of_time and (cut_off or (unstarted != 0 and not self.stopped_early)):
            self._timed_out = True
            names = ", ".join(self._describe(number) for number in cut_off) or "none"
            problem = Problem("timeout", f"Step {address}: the time ran out. Still running then: {names}.")
            raise self._failed(TimedOut([problem, *self._not_started(unstarted)]), unstarted, known=False)
        if failures.too_many(*self._totals):
            raise self._failed(
                self._too_many_failed(unstarted), unstarted, all(r.known for r in failures.results)
            )
        self._hold_back_later_steps()
        if self.stopped_early and unstarted and self.loop.carries_records:
            context.warn(
                "stopped_early",
                f"{address} stopped early, before its last {unstarted:,} of {self._totals[1]:,} passes.",
            )
        self.loop.finished(self)
        self.aggregates.finish()

    def _hold_back_later_steps(self) -> None:
        """A step after the loop, a commit say, must not take batches that were left out for done."""
        cancelled = not self.loop.outlasts_failures and any(line.state == "cancelled" for line in self.lines)
        only = self.context.session.only
        left_by_choice = only and only.rpartition("/")[0] == self.context.address and self._failures.results
        if self.loop.may_write and (cancelled or left_by_choice):
            cause = f"{self.context.address} has batches left to send, so the steps after it have not run."
            raise self._failed(StepError(cause, code="stopped"), 0, known=True)

    def _describe(self, number: int) -> str:
        child = self.lines[number - 1].child
        return self.loop.pass_name(number) + (f" (run {child})" if child else "")

    def _too_many_failed(self, unstarted: int | None) -> OrchestrateError:
        results = sorted(self._failures.results, key=lambda result: result.number)
        errors = [result.error for result in results if result.error is not None]
        problems = [problem for error in errors for problem in error.problems]
        if self.loop.tolerate is not None:
            records = counted(sum(result.failed_records for result in results), "record")
            batches = counted(len(results), "batch", "batches")
            cause = f"{records} in {batches} failed, which is more than `tolerate` allows."
            problems = [Problem("too_many_failures", f"Step {self.context.address}: {cause}")]
        elif not problems:
            cause = f"not all the records of {self.loop.pass_name(results[0].number)} were accepted."
            problems = [Problem(WRITE_FAILED, f"Step {self.context.address}: {cause}")]
        kind = InputError if errors and all(isinstance(error, InputError) for error in errors) else StepError
        error = kind(capped(problems) + ([] if self.context.muted else self._not_started(unstarted)))
        error.address = errors[0].address if errors else ""
        return error

    def _not_started(self, unstarted: int | None) -> list[Problem]:
        if unstarted == 0 or not self.loop.may_write:
            return []
        rest = (
            "the rest of its source unread"
            if unstarted is None
            else f"{counted(unstarted, 'batch', 'batches')} not started"
        )
        run = self.context.session.run
        return [
            Problem(
                "stopped", f"{self.context.address} stopped with {rest}. `orchestrate resume {run}` goes on."
            )
        ]

    def _failed(self, error: OrchestrateError, unstarted: int | None, known: bool) -> OrchestrateError:
        error.address, error.known = error.address or self.context.address, known
        self.context.gathered.unfinished |= self.loop.may_write and unstarted != 0
        return error
