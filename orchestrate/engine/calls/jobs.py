"""Waiting for a job and reading its result, which settles the write that started it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from orchestrate.connectors import Connection
from orchestrate.connectors.jobs import Job, JobResult, PendingJob, Receipt, automatic_jobs
from orchestrate.engine.calls.sending import with_judgement
from orchestrate.engine.calls.web import asking, sending_once
from orchestrate.engine.calls.write import STORED_ANYWAY, counts_of, write_failed
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import StepError
from orchestrate.ledger.entries import WriteEntry
from orchestrate.outcomes import Outcome

_FIRST_WAIT = 0.05


def new_job(context: Context, connection: Connection, url: str, headers: Mapping[str, str]) -> PendingJob:
    """Give the means to call about a job, before anything is known of it."""
    fetch, send = asking(context, connection), sending_once(context, connection)
    signed = context.session.clients.of(connection).connection
    return PendingJob(Receipt(""), url, 0, (), fetch, context.scope, signed, headers, send, {})


def await_job(
    context: Context, write: WriteEntry, job: Job, calls: PendingJob | None = None
) -> tuple[Mapping[str, Any], dict[str, int]]:
    """Give the job's outputs and the count of each outcome. Fail if an outcome stays unknown."""
    write, outputs = _read(context, write, job, calls)
    for outcome, message in map(write.judgement.of, range(write.count if write.is_in_doubt else 0)):
        if outcome is Outcome.UNKNOWN:
            raise write_failed(context, message, seen_before=write.session < context.session.number)
    return outputs, counts_of(write)


def _read(
    context: Context, write: WriteEntry, job: Job, calls: PendingJob | None = None
) -> tuple[WriteEntry, Mapping[str, Any]]:
    """Settle the write from its job's result, unless that has been done."""
    session, key = context.session, f"{write.address}#import {write.receipt}"
    if not write.pending:
        kept = session.journal.kept(key) if write.receipt else None
        return write, {} if kept is None else session.unpacked(kept)
    if context.effects.are_held:
        raise context.effects.hold()
    if calls is None:
        if (connection := _connection_of(context, write)) is None:
            raise StepError(f"{write.job_name} was sent with no connection, so it cannot be polled.")
        calls = new_job(context, connection, session.clients.routed(connection.real(write.destination)), {})
    keys, receipt = (
        session.journal.keys_of(write),
        Receipt(session.restored(write.receipt), session.restored(write.import_shape)),
    )
    pending = calls._replace(receipt=receipt, record_count=write.count, keys=keys)
    try:
        result = _poll(context, job, pending, write.job_name)
    except FAILURES:
        context.cache(Cached.GAVE_UP, write.address)
        raise
    if write.validate_only and result.validate_only is False:
        _count_as_stored(context, write)
    write = with_judgement(context, write, result.judgement)
    write.awaited, write.time, write.session = True, session.clock.time(), session.number
    session.journal.keep(key, session.packed(dict(result.outputs)))
    session.journal.conclude(write)
    return write, result.outputs


def _poll(context: Context, job: Job, pending: PendingJob, name: str) -> JobResult:
    """Ask ever more slowly until the job ends or its deadline passes."""
    now = context.session.clock.time
    started, slept, wait = now(), 0.0, min(_FIRST_WAIT, job.interval)
    while isinstance(result := job.poll(pending), str):
        if (left := job.deadline - max(slept, now() - started)) <= 0:
            raise StepError(
                f'{name} was still "{result or "without a status"}" at its deadline of {job.deadline:g} s. '
                "It may yet finish: resume the run to read its result.",
                code="import_deadline",
            )
        context.sleep(min(wait, left))
        slept, wait = slept + min(wait, left), min(wait * 1.5, job.interval)
    return result


def _count_as_stored(context: Context, write: WriteEntry) -> None:
    """Count as a load, for later runs too, what the server stored though it was only to validate it."""
    write.validate_only, write.stored_anyway = False, True
    context.warn(
        STORED_ANYWAY,
        "An import was to be validated only, but the server says that it was not: what it accepted is "
        "stored. Do not load those records again. A gateway may have removed the X-Validate-Only header.",
    )


def _connection_of(context: Context, write: WriteEntry) -> Connection | None:
    """Find the write's connection among all the run's, as a child may have declared it."""
    return None if write.connection is None else context.session.flow.every_connection[write.connection]


def read_pending_imports(context: Context, within: str | None = None) -> None:
    """Read each automatic job that is still pending: the flow may have no step for it, or never got there."""
    if context.effects.are_held:
        return
    jobs, clients = automatic_jobs(), context.session.clients
    for write in context.session.journal.pending_imports(within):
        connection = _connection_of(context, write)
        signs_in = connection is not None and clients.of(connection).connection.signs_in
        if write.job in jobs and signs_in and not context.cached(Cached.GAVE_UP, write.address):
            try:
                _read(context.but(address=write.address, deadline=None), write, jobs[write.job])
            except FAILURES as error:
                context.warn("import_unread", str(error))
