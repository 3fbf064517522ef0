"""One session of a run, from its first step to its summary, however it ends."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from orchestrate.data import Document, Source
from orchestrate.engine.calls.jobs import read_pending_imports
from orchestrate.engine.context import Context, Gathered
from orchestrate.engine.control import Control, Halted, Paused, Session
from orchestrate.engine.effects import Effects
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.loop.dispatch import STOPPED
from orchestrate.engine.loop.results import LoopTotals
from orchestrate.engine.outputs import Outputs
from orchestrate.engine.preflight import preflighted
from orchestrate.engine.sequence import FAILURES, expect_writes
from orchestrate.errors import FlowError, InputError, LedgerError, OrchestrateError, Problem, StepError
from orchestrate.expressions import Documents, Scope
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.rejects import PARTLY_DELIVERED, write_reject_files
from orchestrate.ledger.summary import Summary, summarise

Hashes = Callable[[], dict[str, str]]


def execute(
    flow: FlowModel, session: Session, inputs: Mapping[str, Any], hashes: Hashes | None = None
) -> Summary:
    """Run the flow and sum it up. `hashes` gives those of its files, which are worked out meanwhile."""
    with closing(session.clients):
        session.control.tell("started", session.run)
        outputs = _run_to_an_ending(flow, session, inputs)
        summary = _finish(session, hashes)
    summary.outputs = outputs
    return summary


def _run_to_an_ending(flow: FlowModel, session: Session, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Run the flow, note how it ended and stop what is still in flight. Gives its outputs."""
    run, control = session.journal.run, session.control
    stopped = Problem("interrupted", f"The run was stopped. Go on with `orchestrate resume {run.id}`.")
    try:
        with _stopping_on_signals(control, stopped):
            outputs = _run_flow(flow, session, inputs)
        run.ending = "finished"
        return outputs
    except Paused:
        run.ending = "paused"
    except (Halted, KeyboardInterrupt):
        control.halt(stopped)
        run.ending, run.errors = "finished", [control.halted_by or stopped]
    except OrchestrateError as error:
        control.halt(stopped)
        _end_on(session, error)
    except BaseException:
        control.halt(stopped)
        raise
    return {}


def _end_on(session: Session, error: OrchestrateError) -> None:
    run = session.journal.run
    is_invalid = isinstance(error, FlowError | InputError) and not session.journal.count(WriteEntry)
    run.ending = "invalid" if is_invalid else "finished"
    run.errors = [Problem(code, session.clients.redacted(message)) for code, message in error.problems]
    if is_invalid:  # It cannot be resumed, so that advice would mislead.
        run.errors = [problem for problem in run.errors if problem.code != STOPPED]


def _run_flow(flow: FlowModel, session: Session, inputs: Mapping[str, Any]) -> dict[str, Any]:
    documents = Documents(value for value in inputs.values() if isinstance(value, Document))
    scope = Scope({"tenant": {}, "documents": documents})
    outside = Context(
        session, Effects(session), flow, scope, connections={}, gathered=Gathered(), run_id=session.run
    )
    context = flow.entered(outside, inputs=inputs)
    expect_writes(flow.steps, context)
    try:
        outputs = flow.handled(context, lambda context: preflighted(context, flow.perform))
    except FAILURES:
        read_pending_imports(context)
        raise
    read_pending_imports(context)
    if context.gathered.due:
        raise StepError("A handler went on past a failure that left writes unmade.", code="writes_left")
    if session.outbox.chosen:
        session.outbox.make_ready()
    return dict(session.clients.masked(_worked_out(outputs)))


def _worked_out(value: Any) -> Any:
    """Read every lazy value now, since the ledger and the connections close with the run."""
    if isinstance(value, Outputs):
        value = value.present
    if isinstance(value, dict | LoopTotals):
        return {name: _worked_out(member) for name, member in value.items()}
    if isinstance(value, list | Source | Documents):
        return [_worked_out(member) for member in value]
    return value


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
        run.status = summary.status
        journal.home.save(run)
    except OrchestrateError as error:
        run.errors = list(dict.fromkeys([*run.errors, *error.problems]))
        with suppress(LedgerError):  # It could not be finished, but may still be readable.
            return summarise(journal)
        return Summary(run.id, "unknown" if session.control.has_written else "failed", errors=run.errors)
    return summary


def _has_rejects_to_report(summary: Summary) -> bool:
    """Whether there are rejects now, or an earlier session's files and warning need revising."""
    earlier = summary.reject_files or any(warning.code == PARTLY_DELIVERED for warning in summary.warnings)
    return bool(earlier) or any(loop.rejected or loop.invalid for loop in summary.loops)


@contextmanager
def _stopping_on_signals(control: Control, stopped: Problem) -> Iterator[None]:
    """The first Ctrl-C lets requests in flight finish. The second leaves at once, and they stay unknown."""

    def stop(*_: object) -> None:
        at_once = control.halted_by is stopped or not control.has_written
        control.halt(stopped)
        if at_once:
            raise KeyboardInterrupt
        control.tell("stopping")

    usual: dict[signal.Signals, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
    }
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in usual if in_main_thread and signal.getsignal(number) == usual[number]]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, usual[number])
