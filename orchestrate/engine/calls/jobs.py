"""Reading the result of an import, which settles the write that started it."""

from __future__ import annotations

from typing import Any

from orchestrate.connectors import Connection, ImportResult, judge_import, read_import
from orchestrate.data import decode, encode
from orchestrate.engine.calls.guard import key_scope_of
from orchestrate.engine.calls.sending import with_judgement
from orchestrate.engine.calls.web import asking
from orchestrate.engine.calls.write import STORED_ANYWAY
from orchestrate.engine.context import Context
from orchestrate.engine.memos import Memo
from orchestrate.engine.sequence import FAILURES
from orchestrate.errors import StepError
from orchestrate.ledger.entries import WriteEntry

DEADLINE = 3600.0
LONGEST_INTERVAL = 30.0
_UNREAD: dict[str, Any] = {"status": "", "messages": [], "header": ""}


def await_result(
    context: Context, write: WriteEntry, deadline: float = DEADLINE, interval: float = LONGEST_INTERVAL
) -> tuple[WriteEntry, dict[str, Any]]:
    """The write as the import's result leaves it, and what the import said. Polled for just once."""
    session, key = context.session, f"{write.address}#import {write.receipt}"
    if not write.pending:
        kept = session.journal.kept(key)
        return write, _UNREAD if kept is None else decode(kept)
    if context.muted:
        raise context.hold()
    result = _polled(context, write, deadline, interval)
    keys = session.journal.keys_of(write)
    if write.validate_only and result.validate_only is False:
        _own_up(context, write, keys)
    write = with_judgement(context, write, judge_import(result, write.import_shape, write.count, keys))
    write.awaited, write.time, write.session = True, session.clock.time(), session.number
    messages = [message._asdict() for message in result.messages]
    said = {"status": result.status, "messages": messages, "header": result.header}
    session.journal.keep(key, encode(session.clients.masked(said)))
    session.journal.conclude(write, keys)
    return write, said


def _polled(context: Context, write: WriteEntry, deadline: float, interval: float) -> ImportResult:
    connection = _connection_of(context, write)
    if connection is None:
        raise StepError(f"import {write.receipt} was sent with no connection, so it cannot be polled.")
    url, now = context.session.clients.routed(write.destination), context.session.clock.time
    fetch, sleep = asking(context, connection), context.sleep
    try:
        return read_import(fetch, sleep, url, write.receipt, deadline, max_interval=interval, now=now)
    except FAILURES:
        context.set_memo(Memo.GAVE_UP, write.address)
        raise


def _own_up(context: Context, write: WriteEntry, keys: list[str]) -> None:
    """The server stored what it was only to validate, so that counts as a load, for later runs too."""
    write.validate_only = False
    if context.session.mode != "sandbox":
        write.fingerprints = [write.request_hash]
        write.key_scope = key_scope_of(context, write) if keys else ""
        context.session.journal.guard(write, keys)
    context.warn(
        STORED_ANYWAY,
        "An import was to be validated only, but the server says that it was not: what it accepted is "
        "stored. Do not load those records again. A gateway may have removed the X-Validate-Only header.",
    )


def _connection_of(context: Context, write: WriteEntry) -> Connection | None:
    """By its place among all the run's connections, as a child may have declared it."""
    return None if write.connection is None else context.session.flow.every_connection[write.connection]


def read_pending_imports(context: Context, within: str | None = None) -> None:
    """No import is left unread, even where the flow has no step for it or never got there."""
    for write in context.session.journal.pending_imports(within):
        if _can_poll(context, write) and not context.memo(Memo.GAVE_UP, write.address):
            try:
                await_result(context.but(address=write.address, deadline=None), write)
            except FAILURES as error:
                context.warn("import_unread", str(error))


def _can_poll(context: Context, write: WriteEntry) -> bool:
    connection = _connection_of(context, write)
    return connection is not None and context.session.clients.lane(connection).client.connection.signs_in
