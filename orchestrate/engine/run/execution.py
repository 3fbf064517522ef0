"""One go at a run, from its first step to its summary, however it ends."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from orchestrate.data import Document, Source
from orchestrate.engine.calls.jobs import read_pending_imports
from orchestrate.engine.context import Context, Gathered, Session
from orchestrate.engine.control import Halted, Paused
from orchestrate.engine.loop.dispatch import STOPPED
from orchestrate.engine.loop.summary import LoopSummary
from orchestrate.engine.outputs import Outputs, present_in
from orchestrate.engine.preflight import preflighted
from orchestrate.engine.run.signals import stopping_on_signals
from orchestrate.engine.sequence import FAILURES, guarded
from orchestrate.errors import FlowError, InputError, LedgerError, OrchestrateError, Problem, StepError
from orchestrate.expressions import Documents, Scope
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.rejects import PARTLY_DELIVERED, write_reject_files
from orchestrate.ledger.summarising import summarise
from orchestrate.ledger.summary import Summary

FLOW_NAME = "_orchestration"  # What a flow's own handler calls the flow, as in Workday.
Hashes = Callable[[], dict[str, str]]


def handled(context: Context, work: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
    """A flow's work, under its handler."""
    handler = context.flow.on_error
    if handler is None:
        return work()
    outputs = guarded(handler, FLOW_NAME, context, work)
    declared = {name: value for name, value in present_in(outputs).items() if name in context.flow.outputs}
    return Outputs(declared, outputs.lacking) if isinstance(outputs, Outputs) else declared


def perform(session: Session, inputs: Mapping[str, Any], hashes: Hashes | None = None) -> Summary:
    """`hashes` gives those of the run's files, which are worked out meanwhile."""
    with closing(session.clients):
        session.control.tell("started", session.run)
        outputs = _run_to_an_ending(session, inputs)
        summary = _finish(session, hashes)
    summary.outputs = outputs
    return summary


def _run_to_an_ending(session: Session, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the flow's outputs, and notes on the run how it ended. A halt stops what is still in flight."""
    run, control = session.journal.run, session.control
    stopped = Problem("interrupted", f"The run was stopped. Go on with `orchestrate resume {run.id}`.")
    try:
        with stopping_on_signals(control, stopped):
            outputs = _run_flow(session, inputs)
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


def _run_flow(session: Session, inputs: Mapping[str, Any]) -> dict[str, Any]:
    flow = session.flow
    documents = Documents(value for value in inputs.values() if isinstance(value, Document))
    scope = Scope({"tenant": {}, "documents": documents})
    outside = Context(session, flow, scope, connections={}, gathered=Gathered(), run_id=session.run)
    context = flow.entered(outside, inputs=inputs)
    try:
        outputs = handled(context, lambda: preflighted(context, flow.perform))
    except FAILURES:
        read_pending_imports(context)
        raise
    read_pending_imports(context)
    if context.gathered.unfinished:
        raise StepError("A handler went on past a failure that left writes unmade.", code="writes_left")
    if session.outbox.chosen:
        session.outbox.make_ready()
    return dict(session.clients.masked(_worked_out(outputs)))


def _worked_out(value: Any) -> Any:
    """Some values are read from the ledger or a server on demand, which ends with the run."""
    if isinstance(value, Outputs):
        value = value.present
    if isinstance(value, dict | LoopSummary):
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
        return _last_words(session)
    return summary


def _has_rejects_to_report(summary: Summary) -> bool:
    """Now, or from an earlier go, whose files and warning may no longer hold."""
    earlier = summary.reject_files or any(warning.code == PARTLY_DELIVERED for warning in summary.warnings)
    return bool(earlier) or any(loop.rejected or loop.invalid for loop in summary.loops)


def _last_words(session: Session) -> Summary:
    """The ledger could not be finished. What it holds may still be readable."""
    try:
        return summarise(session.journal)
    except LedgerError:
        status = "unknown" if session.control.has_written else "failed"
        return Summary(session.run, status, errors=session.journal.run.errors)
