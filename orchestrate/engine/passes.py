"""One batch's passes through the body: the whole batch, then any parts of it that are sent again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from orchestrate.batching import SKIPPED, Batch
from orchestrate.connectors import Retry
from orchestrate.engine.context import Context, Gathered, Pass, TimedOut
from orchestrate.engine.control import Cancelled, Interruption, Paused
from orchestrate.engine.one_value import warn_of_one_value
from orchestrate.engine.outputs import NeedsResult, Outputs, extended
from orchestrate.engine.parts import Parts
from orchestrate.engine.preflight import report_defects
from orchestrate.engine.preparation import cutter_for
from orchestrate.engine.sequence import FAILURES, guarded, placed, run_steps
from orchestrate.errors import InputError, OrchestrateError, Problem
from orchestrate.ledger.entries import PartEntry, PassState, pass_address

if TYPE_CHECKING:
    from orchestrate.engine.looping import Looping

_USUAL_RETRY = Retry()


class BatchResult(msgspec.Struct):
    number: int
    count: int
    gathered: Gathered
    state: PassState = "succeeded"
    error: OrchestrateError | None = None
    failed_records: int = 0
    known: bool = False  # It had failed just so before this go at the run.
    taken: list[tuple[str, Any]] = []  # For the aggregations; NeedsResult stands for a value that is held.
    stop: bool = False
    result: Any = None
    data: Mapping[str, Any] | None = None
    seconds: float = 0


class BatchRun:
    """Runs where the executor puts it, and reaches the run through the session alone."""

    def __init__(self, loop: Looping, context: Context, batch: Batch, source: str, reduced: dict[str, Any]):
        self.loop, self.context, self.batch = loop, context, batch
        self.source, self.reduced = source, reduced
        self.journal = context.session.journal
        self.address = pass_address(context.address, batch.number)
        self.owns_writes = loop.carries_records or context.current is None
        self.errors: dict[int, OrchestrateError] = {}
        self.outcome = BatchResult(batch.number, batch.count, context.gathered.fresh())
        self.aggregated = False
        self._retry = _USUAL_RETRY

    def __call__(self) -> BatchResult:
        context = self.context
        self.parts = Parts(
            context, self.batch, may_have_run=context.session.number > 1 or self.loop.may_write
        )
        warn_of_one_value(self.loop, context, self.batch)
        self._run_family(self.parts.all[0], covered=False)
        return self._concluded()

    def _run_family(self, part: PartEntry, covered: bool, attempt: int = 1) -> None:
        """A part, then the parts that follow from it, depth first."""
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
        session, started = context.session, context.session.clock.time()
        try:
            if part.state != "succeeded":
                session.control.check(context.address)
            self._gather(self._run_body(context), covered)
        except FAILURES as failure:
            error = self.errors[part.number] = failure if failure.address else placed(failure, context)
            state: PassState = "timed_out" if isinstance(error, TimedOut) else "failed"
            error.known |= (part.state, part.errors) == (
                state,
                error.problems,
            ) and part.session < session.number
            self._report_bad_input(context, error)
            self._record(part, context, started, state, error.problems)
        except Interruption as interruption:
            if isinstance(interruption, Cancelled) and interruption.args[0] == self.address:
                context.gathered.unfinished |= self.loop.may_write and not self.parts.has_written(part)
                self._record(
                    part,
                    context,
                    started,
                    "cancelled",
                    [Problem("cancelled", f"{self.address} was cancelled.")],
                )
                return
            if part.state != "succeeded":  # Cutting a replay short takes nothing away from what was done.
                context.gathered.unfinished |= part.unfinished
                self._record(
                    part, context, started, "paused" if isinstance(interruption, Paused) else "running", []
                )
            raise
        else:
            self._record(part, context, started, "succeeded", [])

    def _record(
        self, part: PartEntry, context: Context, started: float, state: PassState, errors: list[Problem]
    ) -> None:
        session = context.session
        if (part.state, part.errors) != (state, errors) or not part.ended:  # A replay keeps the first times.
            part.started, part.ended, part.session = started, session.clock.time(), session.number
        part.state, part.errors, part.unfinished = state, errors, context.gathered.unfinished
        if not context.muted:
            self.journal.put(part)
        self._retry = (context.current and context.current.retry) or self._retry
        self.outcome.gathered.absorb(context.gathered)
        self.outcome.gathered.unfinished |= part.unfinished and not self.owns_writes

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
        outputs: Mapping[str, Any] = {**self.reduced, **loop.pass_outputs(batch)}
        if len(self.reduced) < len(loop.reducing):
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
        while True:
            try:
                after = run_steps(
                    steps, context if number == 1 else context.but(tries=f"{context.tries}/{number}")
                )
                context.time_left()
                return after
            except FAILURES as error:
                if retry is None or number >= retry.attempts or isinstance(error, TimedOut) or error.known:
                    raise
            context.gathered.unfinished = False
            context.wait(retry.delay(number, None), f"retry {number}")
            number += 1

    def _report_bad_input(self, context: Context, error: OrchestrateError) -> None:
        """Going on after a failure is for what a server says. Bad input still stops a run before it sends."""
        loop = self.loop
        lenient = loop.outlasts_failures or loop.rules().skip_invalid
        if (
            isinstance(error, InputError)
            and context.rehearsal
            and loop.may_write
            and lenient
            and not error.known
        ):
            position = 0 if self.batch.count == 1 and loop.carries_records else None
            for code, message in error.problems:
                report_defects(context, code, [(position, message)], placed=True)

    def _gather(self, after: Context, covered: bool) -> None:
        """`covered`: these records' batch has been aggregated, so only what the body has just made is new."""
        loop, outcome = self.loop, self.outcome
        for name, aggregation in loop.aggregate.items():
            from_the_body = covered and any(
                path[:1] == ("data",) and loop.body_names.intersection(path[1:2])
                for path in aggregation.references
            )
            if (covered and not from_the_body) or (self.aggregated and aggregation.count):
                continue
            scope = after.scope.child(accumulator=self.reduced[name]) if name in self.reduced else after.scope
            try:
                value = (
                    NeedsResult
                    if aggregation.reduce and name not in self.reduced
                    else aggregation.take(scope)
                )
            except NeedsResult:
                value = NeedsResult
            outcome.taken.append((name, value))
            if name in self.reduced and value is not SKIPPED and value is not NeedsResult:
                self.reduced[name] = value
        self.aggregated = True
        outcome.data = (
            {s.name: after.data[s.name] for s in loop.body(self.batch)} if loop.keeps_pass_data else None
        )
        try:
            outcome.result = loop.pass_result(after.scope)
            outcome.stop = loop.stop_when is not None and loop.stop_when.holds(after.scope)
        except NeedsResult:
            outcome.stop = not loop.carries_records  # Passes that no data bounds cannot be planned further.

    def _concluded(self) -> BatchResult:
        outcome, session = self.outcome, self.context.session
        outcome.seconds = sum(part.ended - part.started for part in self.parts.all)
        if not self.errors and not self.loop.may_write and self.parts.all[0].state == "succeeded":
            return outcome
        account = self.parts.account()
        failed_parts = [part for part in account.last_parts() if part.state != "succeeded"]
        failed = {at for part in failed_parts for at in self.parts.positions_of(part)}
        fresh = False
        for mark, positions in account.runs():
            if mark.write is not None and mark.is_failure and not mark.write.pending:
                fresh |= mark.write.session == session.number
                failed.update(positions)
        if failed:
            errors = [self.errors[part.number] for part in failed_parts if part.number in self.errors]
            outcome.state = failed_parts[0].state if failed_parts else "failed"
            outcome.error = errors[0] if errors else None
            outcome.failed_records = len(failed)
            outcome.known = not fresh and all(error.known for error in errors)
        return outcome
