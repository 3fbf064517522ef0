"""Running a list of steps, and handling their failures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from orchestrate.engine.context import Context
from orchestrate.engine.control import Interruption
from orchestrate.engine.outputs import HELD, Held, NeedsResult, Outputs, extended, present_in
from orchestrate.engine.step import Handler, Step
from orchestrate.errors import EvaluationError, InputError, MissingValue, OrchestrateError, Problem, StepError
from orchestrate.expressions import Scope
from orchestrate.expressions.passes import Passes
from orchestrate.ledger.entries import WriteEntry

# A wrong flow or an unwritable ledger ends the run whatever handlers and failure policies say.
FAILURES = (InputError, StepError)
_AFTER_EVERY_STEP = 1 << 30  # A handler's place in flow order.


def run_steps(steps: Sequence[Step], context: Context) -> Context:
    """Run steps in order, and give the context that a further step would see."""
    expect_writes(steps, context)
    for index, step in enumerate(steps):
        inside = context.inside(step.name, index)
        write_follows = any(later.may_write for later in steps[index + 1 :])
        outputs = _run_step(step, inside.but(write_follows=True) if write_follows else inside)
        context = context.publishing(step.name, outputs)
        if context.reads_ahead and step.may_write:
            context = context.but(reads_ahead=False)
    return context


def computed(steps: Sequence[Step], passes: Passes) -> Passes:
    """As `run_steps`, for many passes at once."""
    for step in steps:
        reached = passes.split(step.when.tree)[0] if step.when else range(passes.count)
        outputs = step.compute(passes.some(reached)) if reached else {}
        outputs = passes.merged([(reached, outputs)])
        if step.on_error is not None:  # A pass in which it fails runs alone.
            outputs = {"isSuccess": [True] * passes.count, **outputs}
        passes = passes.publishing(step.name, outputs)
    return passes


def expect_writes(steps: Sequence[Step], context: Context) -> None:
    """A step that may write is due until `_perform` has seen it through."""
    context.gathered.due.update(context.address_of(step.name) for step in steps if step.may_write)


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
        _try_conversions(step, context)
        context.effects.unevaluated(context.step_path, step.may_write)
        if context.gathered.documents is not None:
            context.gathered.documents.append(None)
        return HELD


def _try_conversions(step: Step, context: Context) -> None:
    """The step waits for a held write, but a text of its record can be seen to be ambiguous now."""
    for conversion in step.conversions:
        try:
            with suppress(NeedsResult, StepError):
                conversion.refuse_two_readings(context.scope)
        except EvaluationError as error:
            raise placed(error, context) from None


def _perform(step: Step, context: Context) -> Mapping[str, Any]:
    is_due = False
    try:
        context.time_left()
        if step.when is not None and not step.when.holds(_deciding(step, context)):
            return Outputs({}, MissingValue(f'step "{step.name}" was skipped, so it has no outputs.'))
        return step.run(context)
    except (OrchestrateError, Interruption) as error:
        is_due = step.may_write and _leaves_a_write(step, context, error)
        if isinstance(error, OrchestrateError) and not error.address:
            raise placed(error, context) from error.__cause__
        raise
    finally:
        if not is_due:
            context.gathered.due.discard(context.address)


def _leaves_a_write(step: Step, context: Context, error: OrchestrateError | Interruption) -> bool:
    """Whether a step that ended in this error has a write still to make."""
    if isinstance(error, OrchestrateError) and not error.address:  # It is no write's outcome.
        return True
    if not step.writes:  # The steps inside it answer for themselves, as does a loop for its passes.
        return step.repeats or isinstance(error, Interruption)
    inherited = context.inherited_write
    has_landed = inherited is not None and inherited.may_have_landed
    return not has_landed and context.session.journal.get(WriteEntry, context.address) is None


def _deciding(step: Step, context: Context) -> Scope:
    """The scope of `when`. A writing step sees the whole batch, so that all its parts go the same way."""
    current = context.current
    if step.may_write and current is not None and current.batch is not current.whole:
        return context.scope.child(batch=current.whole)
    return context.scope


def placed(error: OrchestrateError, context: Context, prefix: bool = True) -> OrchestrateError:
    """Give the error the address of this step, and clear it of secrets."""
    start = f"Step {context.address}: " if prefix else ""
    redacted = context.session.clients.redacted
    located = type(error)([Problem(code, start + redacted(message)) for code, message in error.problems])
    located.address, located.seen_before = context.address, error.seen_before
    located.has_advice, located.unplaced = error.has_advice, redacted(str(error))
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
    if may_write and context.effects.are_held:  # Whether it will succeed is not known yet.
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


def keep_what_was_logged(handler: Handler | None, context: Context) -> None:
    """A run that is stopped goes through no handler, but for the step of it that stores the log files."""
    handling = context.inside("on_error", _AFTER_EVERY_STEP)
    for index, step in enumerate(handler.steps if handler else ()):
        if getattr(step, "logs", False):
            with suppress(OrchestrateError):  # The stop is what must be reported.
                step.run(handling.inside(step.name, index))


def describe(error: OrchestrateError) -> dict[str, str]:
    return {
        "message": str(error),
        "rawMessage": error.unplaced or str(error),
        "code": error.problems[0].code,
        "locationId": error.address.rpartition("/")[2],
        "locationPath": error.address,
    }
