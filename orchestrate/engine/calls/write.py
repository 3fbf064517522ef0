"""The one function through which every write leaves: it replays it, holds it back, or checks and sends it."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrate.batching import blame, with_columns
from orchestrate.connectors import holds_placeholder, target_of
from orchestrate.engine.calls.call import OutgoingCall
from orchestrate.engine.calls.carrying import carried_by
from orchestrate.engine.calls.guard import Guard
from orchestrate.engine.calls.logins import mentions_a_login, sends_a_password
from orchestrate.engine.calls.sending import NEVER_CLOSED, WriteResult, send
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.effects import refuse_placeholders
from orchestrate.engine.preflight import report_defects
from orchestrate.errors import InputError, MissingValue, StepError
from orchestrate.ledger.entries import NoteEntry, WriteEntry, is_inside, sent_address
from orchestrate.ledger.settling import settle_write
from orchestrate.ledger.summary import WRITE_FAILED
from orchestrate.outcomes import IN_FLIGHT, Outcome

_OUTPUTS = {outcome: outcome.value for outcome in Outcome} | {Outcome.NOT_SENT: "notSent"}
STORED_ANYWAY = "stored_anyway"


def write_failed(context: Context, message: str, seen_before: bool) -> StepError:
    error = StepError(message, f"Step {context.address}", code=WRITE_FAILED)
    error.address, error.seen_before, error.unplaced = context.address, seen_before, message
    return error


def lost_reply(context: Context) -> MissingValue:
    cause = "its outcome was settled another way"
    return MissingValue(f"no reply to step {context.address} was recorded: {cause}.")


def counts_of(entry: WriteEntry) -> dict[str, int]:
    """Count a write's records by outcome, under the names of a step's outputs."""
    judgement, counts = entry.judgement, dict.fromkeys(_OUTPUTS.values(), 0)
    counts[_OUTPUTS[judgement.outcome]] = entry.count - len(judgement.exceptions)
    for outcome, _ in judgement.exceptions.values():
        counts[_OUTPUTS[outcome]] += 1
    return counts


def write(context: Context, call: OutgoingCall) -> WriteResult:
    """Send a request unless it has been sent. Raises if none of its records got through."""
    call.every_run |= _is_a_login(context, call)
    own, inherited = context.own_write, context.inherited_write
    if own is not None:
        own = _looked_up(context, call, own)
        if not _is_due_again(context, call, own):
            return _replayed(context, call, own)
    elif inherited is not None and inherited.may_have_landed:
        return _replayed(context, call, inherited)
    if not _is_allowed(context, tried_before=own is not None):
        raise write_failed(context, "it is not among what was to be sent again.", seen_before=True)
    refuse_placeholders([call.body, *call.carried])
    entry = _entry(context, call)
    _refuse_the_whole_again(context, call, entry, inherited)
    _refuse_a_false_validation(context, call)
    _check_body(context, call, entry.request_hash)
    guard = Guard(context, call)
    if not guard.look_ahead() and context.held_calls is not None:
        context.held_calls[context.step_path] = call
    context.effects.before_write(context.address, call.destination, call.body, call.extension)
    _keep_what_is_sent(context, call)
    return _concluded(context, call, send(context, call, entry, own, guard.offers()))


def _keep_what_is_sent(context: Context, call: OutgoingCall) -> None:
    """Keep a request for `reconcile`, if it is made from one record and the spool does not hold it."""
    current, format = context.current, call.extension.removeprefix(".")
    if not current or current.batch.count > 1 or format not in ("xml", "json") or context.secret_fields:
        return
    if not any(fragment in call.body for fragment in current.batch.fragments):
        session = context.session
        session.journal.keep(sent_address(context.address), session.packed([format, call.body]))


def _is_due_again(context: Context, call: OutgoingCall, earlier: WriteEntry) -> bool:
    """Whether the whole request is to leave again. The loop resends single records, not this."""
    session, outcomes = context.session, earlier.outcomes
    if earlier.pending or not _is_allowed(context, tried_before=True):
        return False
    is_needed = context.current is None or context.current.part.state != "succeeded"
    if is_needed and earlier.session < session.number and _is_a_login(context, call):
        return True  # Its token was not kept, and may have expired.
    if outcomes == {Outcome.NOT_SENT}:
        return not earlier.validate_only
    if outcomes == {Outcome.UNKNOWN}:
        return call.safe_to_repeat or earlier.judgement.every_basis == [NEVER_CLOSED.basis]
    return session.retrying and earlier.session < session.number and not earlier.may_have_landed


def _is_a_login(context: Context, call: OutgoingCall) -> bool:
    """Whether the reply gives a credential, and the request does nothing that would be wrong to do twice."""
    if context.secret_fields is None and not _has_lost_its_token(context):
        return False
    shows_credentials = context.current is None and sends_a_password(call.body[:2000].decode("latin-1"))
    step = context.address.rpartition("/")[2]
    return call.may_repeat or shows_credentials or mentions_a_login(step, call.destination)


def _has_lost_its_token(context: Context) -> bool:
    session = context.session
    kept = context.suspect_fields is not None and session.journal.kept(context.address)
    return bool(kept and holds_placeholder(session.unpacked(kept)))


def _is_allowed(context: Context, tried_before: bool) -> bool:
    only = context.session.only
    if context.current is not None and context.current.replay_only:
        return False
    if only is None or is_inside(context.address, only):
        return True
    # With one batch chosen, only what comes after its loop may leave for the first time.
    return not tried_before and not is_inside(context.address, only.partition("/")[0])


def _replayed(context: Context, call: OutgoingCall, earlier: WriteEntry) -> WriteResult:
    if earlier.address == context.address and earlier.request_hash != call.digest():
        change = f"Step {context.step_path} would now send something else."
        context.warn("not_repeated", f"{change} It has sent once, and does not again.")
    kept = context.session.journal.kept(earlier.address)
    return _concluded(
        context, call, WriteResult(earlier, None if kept is None else context.session.unpacked(kept))
    )


def _concluded(context: Context, call: OutgoingCall, written: WriteResult) -> WriteResult:
    entry = written.entry
    got_through = entry.receipt or entry.validate_only or Outcome.ACCEPTED in entry.outcomes
    if got_through or (call.tolerates_refusal and written.value is not None):
        return written
    outcome, message = entry.judgement.of(0)
    seen_before = entry.session < context.session.number
    raise write_failed(context, f"{outcome.value}: {message}", seen_before)


def _entry(context: Context, call: OutgoingCall) -> WriteEntry:
    session, current = context.session, context.current
    entry = WriteEntry(context.address, call.destination, call.digest(), IN_FLIGHT, 0, session.number)
    entry.connection, entry.account, entry.has_lookup = call.connection, call.account, call.has_lookup
    entry.tenant = target_of(call.destination).tenant
    if current is not None:
        part = current.part
        entry.loop, entry.batch, entry.part = part.loop, part.batch, part.number
        entry.count = current.batch.count
    entry.carries = carried_by(context, call.body)
    return entry


def _refuse_the_whole_again(
    context: Context, call: OutgoingCall, entry: WriteEntry, inherited: WriteEntry | None
) -> None:
    """Refuse to resend some records of a batch with the very request that held them all."""
    if not inherited or inherited.request_hash != entry.request_hash or call.may_repeat:
        return
    if (whole := context.session.journal.get(WriteEntry, inherited.address)) and whole.count > entry.count:
        raise StepError(
            "it cannot send part of a batch, as its request is that of the whole. Build it from `batch`.",
            code="not_repeated",
        )


def _refuse_a_false_validation(context: Context, call: OutgoingCall) -> None:
    if call.validate_only and context.session.journal.find(NoteEntry, code=STORED_ANYWAY):
        cause = "the server has stored what it was only to validate, so no more is sent to be validated."
        raise StepError(cause, code=STORED_ANYWAY)


def _check_body(context: Context, call: OutgoingCall, request_hash: str) -> None:
    """Check the request, unless a rehearsal has passed it already."""
    if call.is_checked or context.cached(Cached.CHECKED, request_hash):
        return
    current = context.current
    found: Sequence[tuple[int | None, str]]
    if current is not None and current.batch.count > 1:
        found = blame(call.body, current.batch, call.check)
    else:
        position = 0 if current and current.loop.carries_records else None
        found = [(position, message) for message in call.check(call.body)]
        found = with_columns(list(found), current.batch) if current and position == 0 else found
    report_defects(context, "bad_request", found)
    if context.effects.rehearsal is not None and not found:
        context.cache(Cached.CHECKED, request_hash)


def _looked_up(context: Context, call: OutgoingCall, earlier: WriteEntry) -> WriteEntry:
    """Let the flow's lookup settle what an earlier session left unknown, once in each session."""
    session, keys = context.session, context.keys
    was_left_in_doubt = earlier.is_in_doubt and not earlier.pending and earlier.session < session.number
    if not was_left_in_doubt or context.cached(Cached.LOOKED_UP, context.address):
        return earlier
    context.cache(Cached.LOOKED_UP, context.address)
    try:
        found = call.look_up(keys)
    except (InputError, StepError) as error:
        message = session.clients.redacted(str(error))
        session.journal.put(NoteEntry("lookup_failed", context.step_path, message))
        return earlier
    if (wait := earlier.time + call.lookup_after - session.clock.time()) > 0 and not all(found.values()):
        missing = f"Step {context.step_path}: the server lacks some records, but may still be at work."
        context.warn("lookup_too_soon", f"{missing} Resume in {wait:,.0f} s to have them sent.")
        found = {position: is_there for position, is_there in found.items() if is_there}
    if updates := _updates_among(context, call, {keys[at] for at, is_there in found.items() if is_there}):
        cause = "an earlier run sent some of these keys, so finding them proves nothing."
        fix = "Use `orchestrate reconcile --settle`, or `orchestrate settle`."
        context.warn("lookup_of_update", f"Step {context.step_path}: {cause} {fix}")
        found = {position: is_there for position, is_there in found.items() if keys[position] not in updates}
    return settle_write(session.journal, earlier, found, "lookup") if found else earlier


def _updates_among(context: Context, call: OutgoingCall, keys: set[str]) -> set[str | bytes]:
    """Those of these keys that the destination may have from another run."""
    for offer in Guard(context, call).offers() if keys else ():
        if offer.known_by == "key":
            held = zip(offer.records, context.session.journal.look_up(offer), strict=True)
            return {key for key, holding in held if holding and key in keys}
    return set()
