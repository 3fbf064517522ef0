"""Running a list of steps, and handling their failures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.control import Interruption
from orchestrate.engine.outputs import HELD, Held, NeedsResult, Outputs, extended, present_in
from orchestrate.engine.step import Handler, Step
from orchestrate.errors import InputError, MissingValue, OrchestrateError, Problem, StepError
from orchestrate.expressions import Scope

# A wrong flow or an unwritable ledger ends the run whatever handlers and failure policies say.
FAILURES = (InputError, StepError)
_AFTER_EVERY_STEP = 1 << 30  # A handler's place in flow order.


def run_steps(steps: Sequence[Step], context: Context) -> Context:
    """Returns the context that a further step would see."""
    for index, step in enumerate(steps):
        inside = context.inside(step.name, index)
        write_follows = any(later.may_write for later in steps[index + 1 :])
        try:
            outputs = _run_step(step, inside.but(write_follows=True) if write_follows else inside)
        except (OrchestrateError, Interruption) as error:
            is_cut_off_inside = isinstance(error, Interruption) and step.may_write and not step.writes
            context.leave_unfinished(write_follows or is_cut_off_inside)
            raise
        context = context.publishing(step.name, outputs)
    return context


def last_outputs(steps: Sequence[Step], context: Context) -> Mapping[str, Any]:
    after = run_steps(steps, context)
    return after.data[steps[-1].name] if steps else {}


def _run_step(step: Step, context: Context) -> Mapping[str, Any]:
    try:
        if step.on_error is None:
            return _perform(step, context)
        survives = context.survives_failed_reads or (step.on_error.then == "continue" and not step.may_write)
        context = context.but(salvaged={}, survives_failed_reads=survives)
        return guarded(step.on_error, step.name, context, lambda: _perform(step, context), step.may_write)
    except Held:
        return HELD
    except NeedsResult:
        if step.may_write and context.rehearsal is not None:
            context.rehearsal.miss_a_write()
        note_unevaluated(context)
        if context.gathered.documents is not None:
            context.gathered.documents.append(None)
        return HELD


def note_unevaluated(context: Context) -> None:
    if context.rehearsal is None:  # So this is a plan: a run gets to the step in the end.
        message = f"Step {context.step_path} was not evaluated: it needs a write's result."
        context.warn("not_evaluated", message)


def _perform(step: Step, context: Context) -> Mapping[str, Any]:
    try:
        context.time_left()
        if step.when is not None and not step.when.holds(_deciding(step, context)):
            return Outputs({}, MissingValue(f'step "{step.name}" was skipped, so it has no outputs.'))
        return step.run(context)
    except OrchestrateError as error:
        if not error.address:  # It began here, so no write of this step has answered for the records.
            context.leave_unfinished(step.may_write)
            raise placed(error, context) from error.__cause__
        raise


def _deciding(step: Step, context: Context) -> Scope:
    """Which writes a batch makes is decided on all of it, or a part could go where the rest has not."""
    current = context.current
    if step.may_write and current is not None and current.batch is not current.whole:
        return context.scope.child(batch=current.whole)
    return context.scope


def placed(error: OrchestrateError, context: Context, prefix: bool = True) -> OrchestrateError:
    """The error, told which step it came from and cleared of secrets."""
    start = f"Step {context.address}: " if prefix else ""
    redacted = context.session.clients.redacted
    located = type(error)([Problem(code, start + redacted(message)) for code, message in error.problems])
    located.address, located.seen_before = context.address, error.seen_before
    return located


def guarded(
    handler: Handler,
    name: str,
    context: Context,
    work: Callable[[], Mapping[str, Any]],
    may_write: bool = False,
) -> Mapping[str, Any]:
    """The outputs of the work, with `isSuccess`, or what the handler makes of its failure."""
    try:
        outputs = work()
    except FAILURES as error:
        failed = _handle(handler, name, context, error)
        if handler.then == "fail":
            raise
        return failed
    if may_write and context.muted:  # Whether it will succeed is not known yet.
        return Outputs(present_in(outputs), NeedsResult())
    return extended(outputs, isSuccess=True)


def _handle(handler: Handler, name: str, context: Context, error: OrchestrateError) -> Outputs:
    """Run the handler's steps, and give the outputs of the step that failed."""
    described = describe(error)
    outputs = {**(context.salvaged or {}), "isSuccess": False, "processingError": described}
    seen = Outputs({**present_in(context.data.get(name, {})), **outputs}, error)
    # The handler gets its say even when the time that ran out is the failure.
    handling = context.inside("on_error", _AFTER_EVERY_STEP).but(deadline=None)
    run_steps(handler.steps, handling.publishing(name, seen, error=described))
    return Outputs(outputs, error)


def describe(error: OrchestrateError) -> dict[str, str]:
    return {
        "message": str(error),
        "rawMessage": str(error).removeprefix(f"Step {error.address}: "),
        "code": error.problems[0].code,
        "locationId": error.address.rpartition("/")[2],
        "locationPath": error.address,
    }
