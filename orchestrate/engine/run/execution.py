"""One session of a run, from its first step to its summary, however it ends."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from orchestrate.connectors.redaction import MASK
from orchestrate.data import Document, Files, Source
from orchestrate.data.row import untraced
from orchestrate.engine.calls.jobs import read_pending_imports
from orchestrate.engine.context import Context, Gathered
from orchestrate.engine.control import Cached, Control, Halted, Paused, Session
from orchestrate.engine.effects import Effects
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.loop.dispatch import STOPPED
from orchestrate.engine.loop.results import LoopTotals
from orchestrate.engine.outputs import Outputs
from orchestrate.engine.preflight import preflighted
from orchestrate.engine.run.secrets import learn_declared_secrets
from orchestrate.engine.sequence import FAILURES, expect_writes, keep_what_was_logged
from orchestrate.errors import FlowError, InputError, LedgerError, OrchestrateError, Problem, StepError
from orchestrate.expressions import Documents, Scope
from orchestrate.expressions.functions.tenant import IS_LIVE
from orchestrate.expressions.origins import Origins
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.rejects import FILE_KEPT, PARTLY_DELIVERED, write_reject_files
from orchestrate.ledger.summarising import summarise
from orchestrate.ledger.summary import Summary
from orchestrate.options import everything_in

Hashes = Callable[[], dict[str, str]]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run. Its `summary` tells how far it came, and `resume` goes on with it."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(f"Run {summary.run} was interrupted, and is {summary.status}.")
        self.summary = summary


def execute(
    flow: FlowModel, session: Session, inputs: Mapping[str, Any], hashes: Hashes | None = None
) -> Summary:
    """Run the flow and sum it up. `hashes` gives those of its files, which are worked out meanwhile."""
    run, control, outputs = session.journal.run, session.control, {}
    stopped = Problem("interrupted", f"The run was stopped. Go on with `orchestrate resume {run.id}`.")
    with closing(session.clients):
        control.tell("started", run.id)
        try:
            with _stopping_on_signals(control, stopped):
                outputs = _run_flow(flow, session, inputs)
            run.ending = "finished"
        except Paused:
            run.ending = "paused"
        except (Halted, KeyboardInterrupt) as stop:
            control.was_interrupted |= isinstance(stop, KeyboardInterrupt)
            run.ending, run.errors = "finished", [control.halted_by or stopped]
        except OrchestrateError as error:
            _end_on(session, error)
        finally:
            control.halt(stopped)  # For whatever is still in flight.
        summary = replace(_finish(session, hashes), outputs=outputs)
    if control.was_interrupted:
        raise Interrupted(summary)
    return summary


def _end_on(session: Session, error: OrchestrateError) -> None:
    run = session.journal.run
    is_invalid = isinstance(error, FlowError | InputError) and not session.journal.count(WriteEntry)
    run.ending = "invalid" if is_invalid else "finished"
    run.errors = [Problem(code, session.clients.redacted(message)) for code, message in error.problems]
    if is_invalid:  # It cannot be resumed, so that advice would mislead.
        run.errors = [problem for problem in run.errors if problem.code != STOPPED]


def _run_flow(flow: FlowModel, session: Session, inputs: Mapping[str, Any]) -> dict[str, Any]:
    learn_declared_secrets(session.clients, everything_in(flow))
    given = (value.documents if isinstance(value, Files) else [value] for value in inputs.values())
    documents = Documents(each for values in given for each in values if isinstance(each, Document))
    names = {"tenant": {IS_LIVE: session.mode == "live"}, "documents": documents}
    scope = Scope(names, secrets=session.clients if any(session.secrets) else None)
    outside = Context(session, Effects(session), flow, scope, {}, Gathered(), session.run)
    context = flow.entered(outside, inputs=inputs)
    session.journal.run.stages = [step.name for step in flow.steps if getattr(step, "stage", False)]
    expect_writes(flow.steps, context)
    opened: dict[Any, Any] = {}

    def perform(context: Context) -> Mapping[str, Any]:
        return flow.perform(context.but(scope=context.scope.replace(origins=Origins({}, opened))))

    try:
        outputs = flow.handled(context, lambda context: preflighted(context, perform))
    except FAILURES:
        read_pending_imports(context)
        raise
    except Halted:
        keep_what_was_logged(flow.on_error, context)
        raise
    read_pending_imports(context)
    if session.check_references and not context.cached(Cached.MET_REFERENCES, ""):
        context.warn(
            "references_not_checked", "No references were checked, as no SOAP write goes to Workday."
        )
    if context.gathered.due:
        raise StepError("A handler went on past a failure that left writes unmade.", code="writes_left")
    if session.outbox.chosen:
        session.outbox.make_ready()
    shown = session.clients.masked(_worked_out(outputs))
    # That leaves a short secret, which data may hold by chance. It is no chance if it is all of an output.
    return {name: MASK if session.clients.are_in([value]) else value for name, value in shown.items()}


def _worked_out(value: Any) -> Any:
    """Read every lazy value now, since the ledger and the connections close with the run."""
    if isinstance(value, Outputs):
        value = value.present
    if isinstance(value, dict | LoopTotals):
        return {name: _worked_out(member) for name, member in value.items()}
    if isinstance(value, list | Source | Documents):
        return [_worked_out(member) for member in value]
    return untraced(value)


def _finish(session: Session, hashes: Hashes | None) -> Summary:
    journal, run = session.journal, session.journal.run
    run.ended = time.time()
    if hashes is not None:
        run.files = hashes()
    try:
        journal.commit()
        summary = summarise(journal)
        if _has_rejects_to_report(summary) and run.ending != "invalid":
            run.reject_files = write_reject_files(journal)
            journal.commit()
            summary = summarise(journal)
        nothing_to_go_on_with = run.mode == "plan" or run.ending == "invalid"
        if nothing_to_go_on_with or (summary.status == "succeeded" and not summary.requests):
            journal.drop_payloads()
        run.status, run.targets = summary.status, summary.targets
        journal.home.save(run)
    except OrchestrateError as error:
        run.errors = list(dict.fromkeys([*run.errors, *error.problems]))
        with suppress(LedgerError):  # It could not be finished, but may still be readable.
            return summarise(journal)
        return Summary(run.id, "unknown" if session.control.has_written else "failed", errors=run.errors)
    return summary


def _has_rejects_to_report(summary: Summary) -> bool:
    """Whether there are rejects now, or an earlier session's files and warning need revising."""
    earlier = summary.reject_files or any(
        warning.code in (PARTLY_DELIVERED, FILE_KEPT) for warning in summary.warnings
    )
    return bool(earlier) or any(loop.rejected or loop.invalid for loop in summary.loops)


@contextmanager
def _stopping_on_signals(control: Control, stopped: Problem) -> Iterator[None]:
    """The first Ctrl-C lets requests in flight finish. The second leaves at once, and they stay unknown."""

    def stop(*_: object) -> None:
        at_once = control.halted_by is stopped or not control.has_written
        control.halt(stopped)
        control.was_interrupted = True
        if at_once:
            raise KeyboardInterrupt
        control.tell("stopping")

    ending = getattr(signal, "SIGBREAK", signal.SIGTERM)  # Windows sends no SIGTERM.
    with ExitStack() as restoring:
        for number, usual in ((signal.SIGINT, signal.default_int_handler), (ending, signal.SIG_DFL)):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == usual:
                restoring.callback(signal.signal, number, signal.signal(number, stop))
        yield
