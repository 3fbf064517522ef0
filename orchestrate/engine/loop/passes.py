"""One batch's passes through the body: the whole batch, then any parts of it that are sent again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrate.batching import Batch
from orchestrate.connectors import Retry
from orchestrate.engine.context import Context, Pass, TimedOut
from orchestrate.engine.control import Cancelled, Interruption, Paused
from orchestrate.engine.loop.one_value import warn_of_one_value
from orchestrate.engine.loop.parts import Parts
from orchestrate.engine.loop.pass_results import BatchResult, Harvest
from orchestrate.engine.loop.preparation import cutter_for
from orchestrate.engine.outputs import NeedsResult, Outputs, extended
from orchestrate.engine.preflight import report_defects
from orchestrate.engine.sequence import FAILURES, guarded, placed, run_steps
from orchestrate.errors import InputError, OrchestrateError, Problem
from orchestrate.ledger.entries import PartEntry, PassState, pass_address

if TYPE_CHECKING:
    from orchestrate.engine.loop.looping import Looping

_USUAL_RETRY = Retry()


class _Ending(NamedTuple):
    state: PassState
    errors: list[Problem]


class BatchRun:
    """Runs where the executor puts it, and reaches the run through the session alone."""

    def __init__(self, loop: Looping, context: Context, batch: Batch, source: str, reduced: dict[str, Any]):
        self.loop, self.context, self.batch = loop, context, batch
        self.source = source
        self.address = pass_address(context.address, batch.number)
        # A branch or a turn inside a batch works on that batch's records, so its writes count there.
        self.owns_writes = loop.carries_records or context.current is None
        self.errors: dict[int, OrchestrateError] = {}  # By part.
        self.result = BatchResult(batch.number, context.gathered.fresh())
        self.harvest = Harvest(loop, batch, self.result, reduced)
        self._retry = _USUAL_RETRY

    def __call__(self) -> BatchResult:
        loop, go = self.loop, self.context.session.number
        self.parts = Parts(self.context, self.batch, may_have_run=go > 1 or loop.may_write)
        whole = self.parts.all[0]
        warn_of_one_value(loop, self.context, self.batch)
        self._run_family(whole, covered=False)
        self.result.seconds = sum(part.ended - part.started for part in self.parts.all)
        if self.errors or loop.may_write or whole.state != "succeeded":
            self.result.note_failures(self.parts.account(), self.errors, go)
        return self.result

    def _run_family(self, part: PartEntry, covered: bool, attempt: int = 1) -> None:
        """A part, then the parts that follow from it, depth first. `covered`: one before it succeeded."""
        children = self.parts.children_of(part)
        self._run_part(part, frozen=bool(children), covered=covered)
        if self.loop.may_write and self.owns_writes and part.state in ("succeeded", "failed"):
            children += self.parts.follow_up(part, self.loop.halve, try_again=attempt < self._retry.attempts)
        for child in children:
            is_asked_for = child.reason == "try again"
            if is_asked_for and child.state == "running" and not self.context.muted:
                self.context.sleep(self._retry.delay(attempt))
            self._run_family(child, covered or part.state == "succeeded", attempt + 1 if is_asked_for else 1)

    def _run_part(self, part: PartEntry, frozen: bool, covered: bool) -> None:
        context = self._context_for(part, frozen)
        started = context.session.clock.time()
        try:
            if part.state != "succeeded":
                context.session.control.check(context.address)
            self.harvest.take(self._run_body(context), covered)
        except FAILURES as error:
            ending = self._failed(part, context, error)
        except Interruption as interruption:
            if not isinstance(interruption, Cancelled) or interruption.args[0] != self.address:
                self._record_interruption(part, context, started, interruption)
                raise
            context.leave_unfinished(self.loop.may_write and not self.parts.has_written(part))
            ending = _Ending("cancelled", [Problem("cancelled", f"{self.address} was cancelled.")])
        else:
            ending = _Ending("succeeded", [])
        self._record(part, context, started, ending)

    def _failed(self, part: PartEntry, context: Context, failure: OrchestrateError) -> _Ending:
        error = self.errors[part.number] = failure if failure.address else placed(failure, context)
        ending = _Ending("timed_out" if isinstance(error, TimedOut) else "failed", error.problems)
        ended_so_before = (part.state, part.errors) == ending and part.session < context.session.number
        error.seen_before |= ended_so_before
        self._report_bad_input(context, error)
        return ending

    def _record_interruption(
        self, part: PartEntry, context: Context, started: float, by: Interruption
    ) -> None:
        if part.state != "succeeded":  # Cutting a replay short takes nothing away from what was done.
            context.leave_unfinished(part.unfinished)
            self._record(
                part, context, started, _Ending("paused" if isinstance(by, Paused) else "running", [])
            )

    def _record(self, part: PartEntry, context: Context, started: float, ending: _Ending) -> None:
        session = context.session
        if (part.state, part.errors) != ending or not part.ended:  # A replay keeps the first times.
            part.started, part.ended, part.session = started, session.clock.time(), session.number
        part.state, part.errors = ending
        part.unfinished = context.gathered.unfinished
        if not context.muted:
            session.journal.put(part)
        if context.current and context.current.retry:
            self._retry = context.current.retry
        self.result.gathered.absorb(context.gathered)
        self.result.gathered.unfinished |= part.unfinished and not self.owns_writes

    def _context_for(self, part: PartEntry, frozen: bool) -> Context:
        loop, outer, batch = self.loop, self.context, self.batch
        if part.positions is not None:
            batch = cutter_for(loop, outer).subset(batch, part.positions)
            batch.total = self.batch.total
        context = outer.inside(part.address.rpartition("/")[2], batch.number, part.number)
        context = context.but(gathered=outer.gathered.fresh()).within(loop.pass_timeout)
        if self.owns_writes:
            current = Pass(part, batch, self.batch, self.source, loop, frozen, self.parts.inherited_by(part))
            context = context.but(current=current, write_follows=False)
        elif loop.may_write:  # Another branch or turn may write for the same records.
            context = context.but(write_follows=True)
        outputs: Mapping[str, Any] = {**self.harvest.reduced, **loop.pass_outputs(batch)}
        if len(self.harvest.reduced) < len(loop.reducing):  # One of them waits for a held write.
            outputs = Outputs(outputs, NeedsResult())
        return context.publishing(loop.name, outputs, **loop.names(batch))

    def _run_body(self, context: Context) -> Context:
        handler, name = self.loop.on_pass_error, self.loop.name
        if handler is None:
            return self._try_body(context)
        after = None

        def work() -> Mapping[str, Any]:
            nonlocal after
            after = self._try_body(context)
            return context.data[name]

        handled = guarded(handler, name, context, work, self.loop.may_write)
        if after is None and isinstance(handled, Outputs):  # Reading any of its steps gives the failure.
            lost = dict.fromkeys(self.loop.body_names, Outputs({}, handled.lacking))
            after = context.seeing(data={**context.data, **lost})
            handled = extended(context.data[name], **handled.present)
        return (after or context).publishing(name, handled)

    def _try_body(self, context: Context) -> Context:
        retry, steps, number = self.loop.retry, self.loop.body(self.batch), 1
        this_try = context
        while True:
            try:
                after = run_steps(steps, this_try)
                context.time_left()
                return after
            except FAILURES as error:
                is_final = isinstance(error, TimedOut) or error.seen_before
                if is_final or retry is None or number >= retry.attempts:
                    raise
            context.gathered.unfinished = False
            context.wait(retry.delay(number, None), f"retry {number}")
            number += 1
            this_try = context.but(tries=f"{context.tries}/{number}")

    def _report_bad_input(self, context: Context, error: OrchestrateError) -> None:
        """Going on after a failure is for what a server says. Bad input still stops a run before it sends."""
        loop = self.loop
        is_new_bad_input = isinstance(error, InputError) and not error.seen_before
        would_go_on = loop.outlasts_failures or loop.rules().skip_invalid
        if is_new_bad_input and would_go_on and loop.may_write and context.rehearsal is not None:
            position = 0 if self.batch.count == 1 and loop.carries_records else None
            for code, message in error.problems:
                report_defects(context, code, [(position, message)], placed=True)
