"""Starting a loop's passes: concurrency, the failure policy, and results in input order."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from decimal import Decimal
from functools import partial
from itertools import chain
from queue import SimpleQueue
from typing import Any, NoReturn

from msgspec.structs import asdict

from orchestrate.batching import Batch, Batching, Tally
from orchestrate.batching.block import BatchBlock
from orchestrate.engine.calls.jobs import read_pending_imports
from orchestrate.engine.context import Context, TimedOut
from orchestrate.engine.control import Paused
from orchestrate.engine.loop.computing import Computation
from orchestrate.engine.loop.holding import HeldWrites, are_all_held
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.loop.passes import BatchRun
from orchestrate.engine.loop.preparation import Preparation
from orchestrate.engine.loop.results import (
    Aggregates,
    BatchResult,
    LoopTotals,
    PassLine,
    PassLines,
    to_the_millisecond,
)
from orchestrate.engine.preflight import capped
from orchestrate.engine.step import Step
from orchestrate.errors import InputError, OrchestrateError, Problem, StepError, counted
from orchestrate.ledger.entries import LoopEntry, pass_address
from orchestrate.ledger.stages import StageSummary
from orchestrate.ledger.summarising import summarise
from orchestrate.ledger.summary import WRITE_FAILED
from orchestrate.options import everything_in, to_whole
from orchestrate.waiting import Fibers, Threads

STOPPED = "stopped"  # The code of a problem that says what a loop has left to do.
MOST_IN_DOUBT = 3
_SMALL = 1 << 16  # Bytes. Work on a larger batch frees the interpreter for long enough to pay for threads.
_QUICK = 0.002  # Seconds. A pass that is over so soon has waited for nothing.


def _concurrency(loop: LoopModel, context: Context) -> int:
    # Threads or a cluster can speed up a Python function or a whole batch, but not a column of records.
    is_light = loop.computes_in_blocks and not (loop.pass_usage.functions or isinstance(loop, Batching))
    if loop.must_run_in_order or is_light:
        return 1
    if context.session.concurrency and context.current is None:
        return context.session.concurrency
    if loop.concurrency is None:
        return loop.default_concurrency(context)
    try:
        return to_whole(loop.concurrency.evaluate(context.scope))
    except ValueError as error:
        raise InputError(f"concurrency: {error}", loop.concurrency.place) from None


def _suits_fibers(first: BatchRun) -> bool:
    """Whether nothing but a pass waits, and only in ways that let the other fibers go on."""
    loop, session, usage = first.loop, first.context.session, first.loop.usage
    if loop.stream or loop.wait_between or session.check_references or not session.executor.is_local:
        return False
    is_built_in = all(each.is_built_in for call in usage.calls for each in call.candidates)
    if usage.functions or not is_built_in or first.batch.size > _SMALL:
        return False
    inside = (part for part in everything_in(loop) if isinstance(part, Step) and part is not loop)
    return loop.carries_records and all(step.only_computes or step.waits_as_fiber for step in inside)


class Dispatch:
    def __init__(self, loop: LoopModel, context: Context) -> None:
        self.loop, self.context = loop, context
        self.aggregates = Aggregates(loop, context)
        self.lines = PassLines()
        self.stopped_early = False  # By the loop's own condition, which is no failure.
        self._control = context.session.control
        self.preparation = Preparation(loop, context)
        self._failures = _Failures(loop, context.address)
        self._began = context.session.clock.time()
        self._holds_in_blocks = False
        self._in_flight = _InFlight(loop, context)
        is_serial = self._in_flight.limit == 1
        self._works_in_blocks = is_serial and (loop.computes_in_blocks or loop.stores_in_blocks)
        self._started = 0
        self._stopping = self._timed_out = False
        self._out_of_order: dict[int, BatchResult] = {}
        self._doubts: list[str] = []  # Those of the last batches, while they are alike.
        self._raised: list[BaseException] = []

    @property
    def is_provisional(self) -> bool:
        """Whether the passes may have been held back, so that their states mean nothing yet."""
        return self.context.effects.are_held or (self.context.session.mode == "plan" and self.loop.may_write)

    def summary(self) -> Mapping[str, Any]:
        return LoopTotals(self.context, self.lines, self.loop.has_work, self._timed_out)

    def seconds(self) -> Decimal:
        """How long the passes took together, as first measured."""
        elapsed = to_the_millisecond(self.context.session.clock.time() - self._began)
        return self.context.remember("seconds", lambda: elapsed)

    def run(self) -> None:
        session = self.context.session
        only_shows = (
            session.mode == "plan" and session.outbox.chosen and are_all_held(self.loop, self.context)
        )
        with session.outbox.drafting() if self.preparation.runs_as_cut or only_shows else nullcontext():
            try:
                self._run()
            finally:
                self.preparation.note_conventions()

    def _run(self) -> None:
        with closing(self.preparation.blocks()) as blocks, closing(self._in_flight):
            if not self.loop.has_work and not self.loop.stream:
                return
            context = self.context.but(scope=self.preparation.scope_of_passes()).within(self.loop.timeout)
            if are_all_held(self.loop, context) and self.preparation.is_in_blocks():
                self._holds_in_blocks = self._works_in_blocks = True
                self._in_flight.one_at_a_time()
                context = context.but(held_calls={})
            with self._raising_later():
                self._start_each(self._to_run(blocks, context), context)
                if self.preparation.runs_as_cut:  # After a stop too, the rest is counted and checked.
                    deque(blocks, maxlen=0)
            while self._in_flight.numbers:
                with self._raising_later():
                    self._collect()
        self._note_computed()
        self._control.reinstate(context.address)
        if self.loop.may_write:
            context.session.journal.finish_writes()
        if self._raised:
            raise min(self._raised, key=lambda error: isinstance(error, Paused))  # Anything before a pause.
        self._conclude(context)

    @contextmanager
    def _raising_later(self) -> Iterator[None]:
        """An error waits, as the passes in flight must end first."""
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._raised.append(error)

    @property
    def _tally(self) -> Tally:
        return self.preparation.entry.tally or Tally()

    @property
    def _total(self) -> int | None:
        """How many batches there are; None while a source that streams has more to give."""
        return self._tally.batches if self.preparation.entry.complete else None

    @property
    def _unstarted(self) -> int | None:
        return None if self._total is None else self._total - self._started

    def _to_run(self, blocks: Iterator[BatchBlock], context: Context) -> Iterator[Batch]:
        """The batches whose passes must run one by one."""
        if not self._works_in_blocks:
            return chain.from_iterable(blocks)
        if self._holds_in_blocks:
            left_alone = HeldWrites(self.loop, context, self._note_succeeded).left_alone
        else:
            left_alone = Computation(self.loop, context, self.aggregates, self._note_succeeded).left_alone
        return chain.from_iterable(map(left_alone, blocks))

    def _note_succeeded(self, count: int, results: list[Any] | None) -> None:
        self._started += count
        self.lines.add_succeeded(count, results)
        if self.context.current is None:
            self.context.effects.tell("working", self.loop.name, self._started, self._total)

    def _note_computed(self) -> None:
        entry = self.preparation.entry
        if self._works_in_blocks and self.lines.count > entry.computed and not self.context.effects.are_held:
            entry.computed = self.lines.count
            self.context.effects.record(entry)

    def _start_each(self, batches: Iterator[Batch], context: Context) -> None:
        while self._awaits_room(context) and self._goes_on(context):
            if (batch := next(batches, None)) is None:
                return
            if self.loop.wait_between and batch.number > 1:
                context.wait(self.loop.wait_between, f"wait {batch.number}")
            self._started += 1
            work = BatchRun(self.loop, context, batch, self.aggregates.reduced())
            self._in_flight.start(batch.number, work)

    def _awaits_room(self, context: Context) -> bool:
        """Wait until another pass may start; false if none is to."""
        while self._in_flight.numbers and (self._stopping or not self._in_flight.make_room()):
            self._collect()
        return not self._stopping and not context.is_out_of_time

    def _goes_on(self, context: Context) -> bool:
        reduced = None if self.aggregates.is_held else self.aggregates.reduced()
        self.stopped_early |= not self.loop.goes_on(context, reduced)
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
        self._note_doubt(result.doubt)
        self._out_of_order[result.number] = result
        while (following := self._out_of_order.pop(self.lines.count + 1, None)) is not None:
            self._take(following)
        if self.context.current is None:
            done = self._started - len(self._in_flight.numbers)
            self.context.effects.tell("working", self.loop.name, done, self._total)

    def _note_failure(self, result: BatchResult) -> None:
        self._failures.add(result)
        # Resuming asks to go on past an earlier failure, which is safe unless passes build on it.
        goes_past = result.seen_before and not self.loop.must_run_in_order
        if goes_past or not self._failures.are_too_many(self._tally):
            return
        # A rehearsal goes through bad input to the end, so as to name all of it at once.
        self._stopping |= not (self.context.effects.are_held and isinstance(result.error, InputError))
        if self.loop.fails_fast and not self.context.effects.are_held:
            for number in self._in_flight.numbers:
                self._control.abandon(pass_address(self.context.address, number))

    def _note_doubt(self, doubt: str) -> None:
        """Stop when batch after batch ends unknown alike, as each one more must be settled by hand."""
        if len(self._doubts) < MOST_IN_DOUBT:
            self._doubts = [*self._doubts, doubt] if doubt in self._doubts else [doubt] if doubt else []
        self._stopping |= len(self._doubts) == MOST_IN_DOUBT

    def _take(self, result: BatchResult) -> None:
        self.lines.add(PassLine.of(result))
        self.context.gathered.absorb(result.gathered)
        self.context.gathered.due.update(result.gathered.due)
        self.aggregates.add(result.number, result.taken)
        self.stopped_early |= result.stop

    def _conclude(self, context: Context) -> None:
        cut_off = [line for line in self.lines.own if line.state == "timed_out"]
        has_passes_left = self._unstarted != 0 and not self.stopped_early
        if context.is_out_of_time and (cut_off or has_passes_left):
            self._timed_out = True
            self._fail(TimedOut([self._time_ran_out(cut_off), *self._how_to_go_on()]))
        if self._failures.are_too_many(self._tally):
            self._fail(self._failures.as_error([] if context.effects.are_held else self._how_to_go_on()))
        if len(self._doubts) == MOST_IN_DOUBT and has_passes_left:
            cause = f"{MOST_IN_DOUBT} batches in a row ended unknown in the same way: {self._doubts[0]}."
            self._fail(
                StepError(
                    [Problem("too_many_unknown", f"Step {context.address}: {cause}"), *self._how_to_go_on()]
                )
            )
        self._hold_back_later_steps()
        if self.loop.stage and not self.is_provisional:
            self._end_the_stage()
        if self.stopped_early and self._unstarted and self.loop.carries_records:
            skipped = f"its last {self._unstarted:,} of {self._total:,} passes"
            context.warn("stopped_early", f"{context.address} stopped early, before {skipped}.")

    def _fail(self, error: OrchestrateError) -> NoReturn:
        error.address = error.address or self.context.address
        if self._unstarted == 0:  # Each pass has answered for its own writes.
            self.context.gathered.due.discard(self.context.address)
        raise error

    def _end_the_stage(self) -> None:
        """Fail if more has failed than the stage tolerates. A share counts the unchanged records too."""
        context, journal, tolerance = self.context, self.context.session.journal, self.loop.tolerate
        read_pending_imports(context, context.address)
        entry, loop = journal.get(LoopEntry, context.address), summarise(journal, context.address).loops[0]
        assert entry
        stage = StageSummary.of(journal, entry, asdict(loop))
        failed = max(stage.failed + stage.not_sent, self._failures.records)
        whole = stage.unchanged + stage.accepted + stage.failed + stage.not_sent
        records, batches = (tolerance.records, tolerance.batches) if tolerance else (0, None)
        failed_batches = sum(batch.outcome != "accepted" for batch in loop.batches)
        stops = _exceeds(failed, records, whole) or _exceeds(failed_batches, batches, len(loop.batches))
        entry.stage = "stopped" if stops else "passed"
        journal.put(entry)
        if stops:
            limit = "which is more than `tolerate` allows" if tolerance else "and it tolerates none"
            cause = f"{counted(failed, 'record')} of {whole:,} failed, {limit}."
            held = " No later stage has started." * context.write_follows
            fix = "Correct them and run the flow again: what is delivered is not sent again."
            self._fail(StepError(f"Stage {context.address}: {cause}{held} {fix}", code="stage_failed"))

    def _hold_back_later_steps(self) -> None:
        """Fail if batches were left out, so that a later step, a commit say, does not take them for sent."""
        address, only = self.context.address, self.context.session.only
        cancelled = not self.loop.outlasts_failures and any(
            line.state == "cancelled" for line in self.lines.own
        )
        left_by_choice = only and only.rpartition("/")[0] == address and self._failures
        if self.loop.may_write and (cancelled or left_by_choice):
            cause = f"{address} has batches left to send, so the steps after it have not run."
            error = StepError(cause, code=STOPPED)
            error.seen_before = True
            self._fail(error)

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


class _InFlight:
    """The passes that are running. The first takes no slot, as the loop's own thread is then idle."""

    def __init__(self, loop: LoopModel, context: Context) -> None:
        session, self._effects = context.session, context.effects
        self.numbers: set[int] = set()
        self.limit = _concurrency(loop, context)
        self._control, self._executor = session.control, session.executor
        self._is_concurrent = self.limit > 1
        self._crew: Threads | Fibers | None = None
        self._slots = 0
        self._was_quick = False
        self._finished: SimpleQueue[tuple[int, BatchResult | BaseException]] = SimpleQueue()

    def one_at_a_time(self) -> None:
        self.limit, self._is_concurrent = 1, False

    def make_room(self) -> bool:
        """Take a slot for one more pass, unless there is none, or a result should be looked at first."""
        if not self._finished.empty() or len(self.numbers) >= self.limit or not self._control.take_slot():
            return False
        self._slots += 1
        return True

    def start(self, number: int, work: BatchRun) -> None:
        # Threads are for waiting. Quick passes of a rehearsal would only fight for the interpreter.
        if not self._is_concurrent or (self._was_quick and self._effects.are_held):
            self._run(number, work)
        else:
            self._crew = self._crew or (Fibers() if _suits_fibers(work) else Threads())
            self._crew.start(partial(self._run, number, work))
        self.numbers.add(number)  # Only now: a pass that could not start would be awaited for ever.

    def _run(self, number: int, work: BatchRun) -> None:
        began = time.perf_counter()
        try:
            result: BatchResult | BaseException = self._executor.run(work)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result = error
        self._was_quick = time.perf_counter() - began < _QUICK
        self._finished.put((number, result))

    def close(self) -> None:
        if self._crew:
            self._crew.close()

    def next_finished(self) -> BatchResult | BaseException:
        """Wait for a pass to end, and give its result or what it raised."""
        number, result = self._crew.next_in(self._finished) if self._crew else self._finished.get()
        self.numbers.discard(number)
        while self._slots > max(len(self.numbers) - 1, 0):
            self._slots -= 1
            self._control.return_slot()
        return result


class _Failures:
    """A loop's failed passes, held against what it tolerates."""

    def __init__(self, loop: LoopModel, address: str) -> None:
        self._loop, self._address = loop, address
        self._results: list[BatchResult] = []
        self.records = 0

    def __bool__(self) -> bool:
        return bool(self._results)

    def add(self, result: BatchResult) -> None:
        is_error = result.error is not None and not result.only_refused
        if is_error or self._loop.on_failure != "stop_on_error":
            self._results.append(result)
            self.records += result.failed_records

    def are_too_many(self, tally: Tally) -> bool:
        if not self._results or self._loop.stage:  # A stage is judged once it has sent everything.
            return False
        if (tolerance := self._loop.tolerate) is None:
            return self._loop.on_failure != "continue"
        in_records = _exceeds(self.records, tolerance.records, tally.batched)
        return in_records or _exceeds(len(self._results), tolerance.batches, tally.batches)

    def as_error(self, advice: list[Problem]) -> OrchestrateError:
        """The loop's own failure. It is one of bad input only if each of the passes' is."""
        results = sorted(self._results, key=lambda result: result.number)
        errors = [result.error for result in results if result.error is not None]
        is_bad_input = bool(errors) and all(isinstance(error, InputError) for error in errors)
        problems = capped(self._problems(errors, first=results[0].number)) + advice
        failure = InputError(problems) if is_bad_input else StepError(problems)
        if errors:
            failure.address, failure.unplaced = errors[0].address, errors[0].unplaced
        failure.seen_before = all(result.seen_before for result in results)
        return failure

    def _problems(self, errors: list[OrchestrateError], first: int) -> list[Problem]:
        if self._loop.tolerate is not None:
            batches = counted(len(self._results), "batch", "batches")
            records = counted(self.records, "record")
            cause = f"{records} in {batches} failed, which is more than `tolerate` allows."
            return [Problem("too_many_failures", f"Step {self._address}: {cause}")]
        if problems := [problem for error in errors for problem in error.problems]:
            return problems
        cause = f"not all the records of {self._loop.pass_name(first)} were accepted."
        return [Problem(WRITE_FAILED, f"Step {self._address}: {cause}")]


def _exceeds(failed: int, allowance: int | Decimal | None, whole: int) -> bool:
    """A decimal allowance is a share of the whole."""
    if allowance is None:
        return False
    return failed > (allowance * whole if isinstance(allowance, Decimal) else allowance)
