"""The one function through which every write leaves: it replays, holds back, claims, retries and records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrate.batching import blame
from orchestrate.batching.outcomes import Judgement, Outcome
from orchestrate.connectors import Verdict
from orchestrate.data import decode, encode
from orchestrate.engine.calls import Call, Receipt, Tried, attempt, await_turn
from orchestrate.engine.context import Context
from orchestrate.engine.control import Halted, Interruption
from orchestrate.engine.preflight import report_defects
from orchestrate.engine.repeats import exclusive_claims, look_for_repeats, mark_for_later_runs
from orchestrate.errors import InputError, MissingValue, OrchestrateError, StepError
from orchestrate.ledger.entries import ON_THE_SERVER, AttemptEntry, NoteEntry, WriteEntry, is_inside
from orchestrate.ledger.settling import forget_unusable_reply, settled
from orchestrate.ledger.summary import SIGN_IN_REFUSED, WRITE_FAILED

_IN_FLIGHT = Judgement(Outcome.UNKNOWN, "the run ended while the request was on its way.", "no reply")
_PENDING = "import {} was taken in, but its result has not been read."


class Written(NamedTuple):
    entry: WriteEntry
    value: Any  # None where no answer came, and the outcome was settled another way.


def write_failed(context: Context, message: str, known: bool) -> StepError:
    error = StepError(message, f"Step {context.address}", code=WRITE_FAILED)
    error.address, error.known = context.address, known
    return error


def lost_reply(context: Context) -> MissingValue:
    return MissingValue(
        f"no reply to step {context.address} was recorded: its outcome was settled another way."
    )


def counts_of(entry: WriteEntry) -> dict[str, int]:
    """A write's records by outcome, as outputs."""
    judgement = entry.judgement
    counts = Counter(outcome for outcome, _ in judgement.exceptions.values())
    counts[judgement.outcome] += entry.count - len(judgement.exceptions)
    return {
        "notSent" if outcome is Outcome.NOT_SENT else outcome.value: counts[outcome] for outcome in Outcome
    }


def write(context: Context, call: Call) -> Written:
    """Send a request unless it has been sent. Raises if none of its records got through."""
    journal, current = context.session.journal, context.current
    own = journal.get(WriteEntry, context.address)
    if own is not None:
        own = _looked_up(context, call, own)
        if not _is_due_again(context, call, own):
            return _replayed(context, call, own)
    inherited = current.inherited.get(context.address.removeprefix(current.part.address)) if current else None
    if own is None and inherited and inherited.judgement.outcome in ON_THE_SERVER:
        return _replayed(context, call, inherited)
    if not _is_allowed(context, tried_before=own is not None):
        context.gathered.unfinished |= own is None
        raise write_failed(context, "it is not among what was to be sent again.", known=True)
    entry = _entry(context, call, inherited)
    _refuse_the_whole_again(context, call, entry, inherited)
    _check_body(context, call, entry.request_hash)
    look_for_repeats(context, call, entry)
    if context.session.mode == "plan" and context.rehearsal is None and call.extension:
        context.session.outbox.show_request(context.address, call.body, call.extension)
    if context.session.mode == "plan" or context.rehearsal is not None:
        raise context.hold()
    return _concluded(context, call, _send(context, call, entry, own))


def _is_due_again(context: Context, call: Call, earlier: WriteEntry) -> bool:
    session, outcomes = context.session, earlier.judgement.outcomes(earlier.count)
    if earlier.pending or not _is_allowed(context, tried_before=True):
        return False
    if outcomes == {Outcome.NOT_SENT}:
        return not earlier.validate_only
    if outcomes == {Outcome.UNKNOWN}:
        return call.safe_to_repeat
    unsent = outcomes <= {Outcome.REJECTED, Outcome.NOT_SENT}
    return unsent and session.retrying and earlier.session < session.number


def _is_allowed(context: Context, tried_before: bool) -> bool:
    only = context.session.only
    if context.current is not None and context.current.frozen:
        return False
    if only is None or is_inside(context.address, only):
        return True
    # With one batch chosen, only what comes after its loop may leave for the first time.
    return not tried_before and not is_inside(context.address, only.partition("/")[0])


def _replayed(context: Context, call: Call, earlier: WriteEntry) -> Written:
    if earlier.address == context.address and earlier.request_hash != call.digest():
        message = (
            f"Step {context.step_path} would now send something else. It has sent once, and does not again."
        )
        context.warn("not_repeated", message)
    kept = context.session.journal.kept(earlier.address)
    return _concluded(context, call, Written(earlier, None if kept is None else decode(kept)))


def _concluded(context: Context, call: Call, written: Written) -> Written:
    entry = written.entry
    judgement = entry.judgement
    got_through = entry.receipt or entry.validate_only or Outcome.ACCEPTED in judgement.outcomes(entry.count)
    if got_through or (call.tolerates_refusal and written.value is not None):
        return written
    outcome, message = judgement.of(0)
    raise write_failed(context, f"{outcome.value}: {message}", known=entry.session < context.session.number)


def _entry(context: Context, call: Call, inherited: WriteEntry | None) -> WriteEntry:
    session, current = context.session, context.current
    entry = WriteEntry(context.address, call.destination, call.digest(), _IN_FLIGHT, 0, session.number)
    entry.connection, entry.account, entry.has_lookup = call.connection, call.account, call.has_lookup
    if current is not None:
        part = current.part
        entry.loop, entry.batch, entry.part, entry.count = (
            part.loop,
            part.batch,
            part.number,
            current.batch.count,
        )
    mark_for_later_runs(context, call, entry, inherited)
    return entry


def _refuse_the_whole_again(
    context: Context, call: Call, entry: WriteEntry, inherited: WriteEntry | None
) -> None:
    """Fewer records must make another request, or each part would send them all."""
    whole = inherited and context.session.journal.get(WriteEntry, inherited.address)
    is_unchanged = whole and whole.count > entry.count and whole.request_hash == entry.request_hash
    if is_unchanged and not (call.safe_to_repeat or call.every_run):
        raise StepError(
            "it cannot send part of a batch, as its request is that of the whole. Build it from `batch`.",
            code="not_repeated",
        )


def _check_body(context: Context, call: Call, request_hash: str) -> None:
    """Once for each request: what a rehearsal has passed is not checked again as it leaves."""
    control, current = context.session.control, context.current
    if control.memo(checked := f"checked {request_hash}"):
        return
    found: Sequence[tuple[int | None, str]]
    if current is not None and current.batch.count > 1:
        found = blame(call.body, current.batch, call.check)
    else:
        position = 0 if current and current.loop.carries_records else None
        found = [(position, message) for message in call.check(call.body)]
    report_defects(context, "bad_request", found)
    if context.rehearsal is not None and not found:
        control.set_memo(checked, True)


def _send(context: Context, call: Call, entry: WriteEntry, earlier: WriteEntry | None) -> Written:
    session, keys = context.session, context.keys
    exclusive = exclusive_claims(context, call, entry)
    in_doubt = earlier.judgement if earlier and earlier.judgement.outcome is Outcome.UNKNOWN else None
    if context.current is not None and not context.current.part.ended:
        # So that after a crash between two writes, the first does not pass for the whole body.
        session.journal.put(replace(context.current.part, unfinished=context.write_follows))
    number = 1
    while True:
        try:
            await_turn(context, call)
            timeout = context.time_left()
            session.control.check(context.address, writing=True)
        except Interruption:
            context.gathered.unfinished |= number == 1 and earlier is None
            raise
        record = AttemptEntry(context.address, session.clock.time(), number)
        session.journal.claim(replace(entry, time=record.started), record, keys, exclusive)
        tried = attempt(context, call, timeout)
        done = _judged(context, call, replace(entry, time=session.clock.time()), tried)
        if tried.verdict is Verdict.UNKNOWN:
            in_doubt = done.judgement
        elif in_doubt and tried.verdict is not Verdict.DELIVERED:  # The first one may still have landed.
            done = replace(done, judgement=in_doubt, refused=False)
        record.ended, record.verdict = done.time, tried.verdict.name.lower()
        record.status, record.message = tried.status, tried.message
        session.journal.conclude(done, keys, record, _storable(context, tried.value))
        if tried.verdict is Verdict.SIGN_IN:
            raise Halted
        if tried.verdict is not Verdict.DELIVERED:
            context.time_left()
        again = tried.verdict is Verdict.TRY_AGAIN or (
            tried.verdict is Verdict.UNKNOWN and call.safe_to_repeat
        )
        if done.judgement.try_again and context.current is not None:
            context.current.retry = call.retry  # The loop makes those records a batch of their own.
        elif done.judgement.try_again:
            again = True
        if number >= call.retry.attempts or not again:
            return Written(done, tried.value)
        context.sleep(call.retry.delay(number, tried.retry_after))
        number += 1


def _judged(context: Context, call: Call, entry: WriteEntry, tried: Tried) -> WriteEntry:
    if tried.verdict is Verdict.REJECTED:
        return replace(entry, judgement=Judgement(Outcome.REJECTED, tried.message, "refusal"), refused=True)
    if tried.verdict is Verdict.UNKNOWN:
        return replace(entry, judgement=Judgement(Outcome.UNKNOWN, tried.message, "no usable reply"))
    if tried.verdict is not Verdict.DELIVERED:
        basis = SIGN_IN_REFUSED if tried.verdict is Verdict.SIGN_IN else "never taken in"
        return replace(entry, judgement=Judgement(Outcome.NOT_SENT, tried.message, basis))
    entry.validate_only = call.validate_only
    try:
        verdict = call.judge(tried.value, entry.count, context.keys or None)
    except InputError as error:
        verdict = Judgement(Outcome.UNKNOWN, f"the reply cannot be read: {error}", "no usable reply")
    if isinstance(verdict, Receipt):
        entry.receipt, entry.import_shape = verdict
        verdict = Judgement(Outcome.UNKNOWN, _PENDING.format(verdict.id), "receipt")
    return with_judgement(context, entry, verdict)


def with_judgement(context: Context, entry: WriteEntry, judgement: Judgement) -> WriteEntry:
    """The write with this word on its records, cleared of secrets. Validating alone delivers nothing."""
    redacted = context.session.clients.redacted

    def told(outcome: Outcome, message: str) -> tuple[Outcome, str]:
        if entry.validate_only and outcome is not Outcome.REJECTED:
            return Outcome.NOT_SENT, "validated only" if outcome is Outcome.ACCEPTED else redacted(message)
        return outcome, redacted(message)

    exceptions = {position: told(*word) for position, word in judgement.exceptions.items()}
    usual = told(judgement.outcome, judgement.message)
    return replace(entry, judgement=Judgement(*usual, judgement.basis, exceptions, judgement.try_again))


def _storable(context: Context, value: Any) -> bytes | None:
    """The outcome must be recorded even where the answer cannot be."""
    try:
        return None if value is None else encode(context.session.clients.masked(value))
    except OrchestrateError:
        return None


def _looked_up(context: Context, call: Call, earlier: WriteEntry) -> WriteEntry:
    """Let the flow's lookup settle what an earlier go left unknown, once for each go."""
    session, keys = context.session, context.keys
    in_doubt = Outcome.UNKNOWN in earlier.judgement.outcomes(earlier.count) and not earlier.pending
    asked = f"{context.address}#looked up"
    if not in_doubt or earlier.session == session.number or session.control.memo(asked):
        return earlier
    session.control.set_memo(asked, True)
    try:
        found = call.look_up(keys, session.clock.time() - earlier.time)
    except (InputError, StepError) as error:
        session.journal.put(
            NoteEntry("lookup_failed", context.step_path, session.clients.redacted(str(error)))
        )
        return earlier
    if not found:
        return earlier
    forget_unusable_reply(session.journal, earlier)
    entry = settled(earlier, found, "lookup")
    session.journal.conclude(entry, keys)
    return entry
