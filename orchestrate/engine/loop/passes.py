"""One batch's passes through the body: the whole batch, then any parts of it that are sent again."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from orchestrate.batching import Batch, Cutter
from orchestrate.connectors import Retry
from orchestrate.engine.context import Context, Pass, TimedOut
from orchestrate.engine.control import Cancelled, Interruption, Paused
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.loop.one_value import warn_of_one_value
from orchestrate.engine.loop.parts import BatchParts
from orchestrate.engine.loop.preparation import cutter_for
from orchestrate.engine.loop.results import BatchResult, PassValues
from orchestrate.engine.outputs import NeedsResult, Outputs, extended
from orchestrate.engine.preflight import OR_SKIP_INVALID, place_of_record, report_defects, with_cell
from orchestrate.engine.sequence import FAILURES, guarded, placed, run_steps
from orchestrate.errors import EvaluationError, InputError, OrchestrateError, Problem
from orchestrate.expressions.origins import Place
from orchestrate.ledger.entries import PartEntry, PassState, WriteEntry, pass_address

_USUAL_RETRY = Retry()
_Ending = tuple[PassState, list[Problem]]
_IN_A_BATCH = "skip_invalid cannot tell which record of a batch a step failed on. Read the value in the fold."


class BatchRun:
    """The work for one batch. It runs where the executor puts it, and reaches the run through the session."""

    def __init__(self, loop: LoopModel, context: Context, batch: Batch, reduced: dict[str, Any]):
        self.loop, self.context, self.batch = loop, context, batch
        self.address = pass_address(context.address, batch.number)
        # A branch or a turn inside a batch works on that batch's records, so its writes count there.
        self.owns_writes = loop.carries_records or context.current is None
        self.errors: dict[int, OrchestrateError] = {}  # By part.
        self.result = BatchResult(batch.number, context.gathered.fresh())
        self.values = PassValues(loop, batch, self.result, reduced)
        self._retry = _USUAL_RETRY
        self._went_well = False

    def __call__(self) -> BatchResult:
        loop, session = self.loop, self.context.session.number
        self.parts = BatchParts(self.context, self.batch, may_have_run=session > 1 or loop.may_write)
        whole = self.parts.all[0]
        warn_of_one_value(loop, self.context, self.batch)
        skips = loop.skip_unchanged or (self.context.session.skip_sent_by and loop.carries_records)
        rehearsal = self.context.effects.rehearsal if skips and not self.context.session.again else None
        missed = rehearsal and rehearsal.missed_writes()
        self._run_with_resends(whole, aggregated=False)
        if rehearsal and rehearsal.missed_writes() != missed:
            rehearsal.survey().miss(self.context.address, self.batch.numbers[0])
        self.result.seconds = sum(part.ended - part.started for part in self.parts.all)
        if self.errors or (loop.may_write and not self._went_well) or whole.state != "succeeded":
            self.result.note_failures(account := self.parts.account(), self.errors, session)
            has_none_inside = account.writes or self.context.effects.are_held
            inner = () if has_none_inside else self.context.session.journal.under(WriteEntry, whole.address)
            self.result.note_doubt(account.writes or inner, session)
        return self.result

    def _run_with_resends(self, part: PartEntry, aggregated: bool, attempt: int = 1) -> None:
        """Run a part, then those that resend its records. `aggregated` once an earlier one has succeeded."""
        children = self.parts.children_of(part)
        self._run_part(part, replay_only=bool(children), aggregated=aggregated)
        self._went_well = self.loop.may_write and self.parts.went_well()
        if self._went_well:
            return
        if self.loop.may_write and self.owns_writes and part.state in ("succeeded", "failed"):
            children += self.parts.follow_up(part, self.loop, try_again=attempt < self._retry.attempts)
        for child in children:
            is_asked_for = child.reason == "try again"
            if is_asked_for and child.state == "running" and not self.context.effects.are_held:
                self.context.sleep(self._retry.delay(attempt))
            self._run_with_resends(
                child, aggregated or part.state == "succeeded", attempt + 1 if is_asked_for else 1
            )

    def _run_part(self, part: PartEntry, replay_only: bool, aggregated: bool) -> None:
        context = self._context_for(part, replay_only)
        started = context.session.clock.time()
        try:
            if part.state != "succeeded":
                context.session.control.check(context.address)
            self.values.take(self._run_body(context), aggregated)
        except FAILURES as error:
            ending = self._failed(part, context, error)
        except Interruption as interruption:
            if not isinstance(interruption, Cancelled) or interruption.args[0] != self.address:
                if part.state != "succeeded":  # Cutting a replay short takes nothing from what was done.
                    state: PassState = "paused" if isinstance(interruption, Paused) else "running"
                    self._record(part, context, started, (state, []))
                raise
            ending = ("cancelled", [Problem("cancelled", f"{self.address} was cancelled.")])
        else:
            ending = ("succeeded", [])
        self._record(part, context, started, ending)

    def _failed(self, part: PartEntry, context: Context, failure: OrchestrateError) -> _Ending:
        if failure.problems[0].code == "does_not_fit" and not failure.address and context.current:
            failure = type(failure)(
                str(failure), place_of_record(context, context.current, 0), code="does_not_fit"
            )
        error = failure if failure.address else placed(failure, context)
        ending: _Ending = ("timed_out" if isinstance(error, TimedOut) else "failed", error.problems)
        ended_so_before = (part.state, part.errors) == ending and part.session < context.session.number
        error.seen_before |= ended_so_before
        error = self.errors[part.number] = self._with_its_record(context, error)
        self._report_bad_input(context, error)
        return ending

    def _record(self, part: PartEntry, context: Context, started: float, ending: _Ending) -> None:
        session = context.session
        if (part.state, part.errors) != ending or not part.ended:  # A replay keeps the first times.
            part.started, part.ended, part.session = started, session.clock.time(), session.number
        part.state, part.errors = ending
        part.unfinished = self._leaves_writes(part, context)
        context.effects.record(part)
        if context.current and context.current.retry:
            self._retry = context.current.retry
        self.result.gathered.absorb(context.gathered)
        if part.unfinished and not self.owns_writes:
            self.result.gathered.due.add(part.address)

    def _leaves_writes(self, part: PartEntry, context: Context) -> bool:
        """Whether the pass ended with a write still to come, so that its records count as not sent."""
        if context.gathered.due:
            return True
        if part.state == "cancelled":  # Perhaps before its first step.
            return self.loop.may_write and not self.parts.has_written(part)
        return part.unfinished and part.state in ("paused", "running")  # A replay that was cut short.

    @cached_property
    def _cutter(self) -> Cutter:
        return cutter_for(self.loop, self.context)

    def _context_for(self, part: PartEntry, replay_only: bool) -> Context:
        loop, outer, batch = self.loop, self.context, self.batch
        if part.positions is not None:
            batch = self._cutter.subset(batch, part.positions)
            batch.total = self.batch.total
        context = outer.inside(part.address.rpartition("/")[2], batch.number, part.number)
        context = context.but(gathered=outer.gathered.fresh()).within(loop.pass_timeout)
        if self.owns_writes:
            current = Pass(
                part,
                batch,
                self.batch,
                loop,
                replay_only,
                self.parts.inherited_by(part),
                outer.current,
                outer.flow.name,
                outer.scope,
                outer.write_follows,
                is_rehearsed=outer.effects.rehearsal is not None,
                is_noted_unfinished=part.unfinished,
            )
            context = context.but(current=current, write_follows=False)
        elif loop.may_write:  # Another branch or turn may write for the same records.
            context = context.but(write_follows=True)
        outputs: Mapping[str, Any] = {**self.values.reduced, **loop.pass_outputs(batch)}
        names, origins = loop.names(batch), context.scope.origins
        if names:
            context = context.but(scope=context.scope.replace(origins=origins.in_pass(batch)))
        if "item" in names:
            place = Place(origins.loops[-1])
            place.given([names["item"], outputs["item"]])
            if type(names["item"]) is str:
                names = {"item": place.traced((), names["item"])}
                outputs = {**outputs, **names}
        if len(self.values.reduced) < len(loop.reducing):  # One of them waits for a held write.
            outputs = Outputs(outputs, NeedsResult())
        return context.publishing(loop.name, outputs, **names)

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
            context.gathered.due.clear()
            context.wait(retry.delay(number, None), f"retry {number}")
            number += 1
            this_try = context.but(tries=f"{context.tries}/{number}")

    @property
    def _goes_on_past_bad_input(self) -> bool:
        return self.loop.outlasts_failures or self.loop.rules().skip_invalid

    def _with_its_record(self, context: Context, error: OrchestrateError) -> OrchestrateError:
        """A bad value that is about to stop a load, with its place in the source and the way past it."""
        current, (code, message) = context.current, error.problems[0]
        is_checked = context.effects.rehearsal and self.loop.may_write and self.loop.carries_records
        is_own = isinstance(error, EvaluationError) and not error.has_advice
        if not (current and is_checked and is_own and len(error.problems) == 1) or error.seen_before:
            return error
        if self.batch.count == 1 and not self._goes_on_past_bad_input:
            message = with_cell(context, current, 0, message)
            message = f"{place_of_record(context, current, 0)}: {message} {OR_SKIP_INVALID}"
        elif self.batch.count > 1 and self.loop.rules().skip_invalid:
            message = f"{message} {_IN_A_BATCH}"
        else:
            return error
        told = type(error)([Problem(code, message)])
        told.address, told.has_advice = error.address, True
        return told

    def _report_bad_input(self, context: Context, error: OrchestrateError) -> None:
        """Bad input stops a run before it sends, even where the loop would go on past a server's refusal."""
        loop = self.loop
        is_new_bad_input = isinstance(error, InputError) and not error.seen_before
        if (
            is_new_bad_input
            and self._goes_on_past_bad_input
            and loop.may_write
            and context.effects.rehearsal is not None
        ):
            position = 0 if self.batch.count == 1 and loop.carries_records else None
            for code, message in error.problems:
                report_defects(context, code, [(position, message)], placed=True)
