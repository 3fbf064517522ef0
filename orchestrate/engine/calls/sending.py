"""A write's attempts: each is claimed in the ledger, made, judged and recorded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from orchestrate.connectors import Attempt, Verdict
from orchestrate.connectors.redaction import clipped
from orchestrate.engine.calls.call import OutgoingCall, attempt, await_turn, with_retries
from orchestrate.engine.calls.carrying import records_carried_by
from orchestrate.engine.context import Context
from orchestrate.errors import InputError, OrchestrateError
from orchestrate.ledger.entries import SIGN_IN_REFUSED, AttemptEntry, WriteEntry
from orchestrate.ledger.repeats import Offer
from orchestrate.outcomes import NO_USABLE_REPLY, ON_THE_SERVER, Judgement, Outcome

_LONGEST_MESSAGE = 10_000

NEVER_CLOSED = Judgement(
    Outcome.UNKNOWN,
    "the run ended before its job was closed. `resume` sends it in a new job.",
    "job never closed",
)


class WriteResult(NamedTuple):
    entry: WriteEntry
    value: Any  # None where no answer came, and the outcome was settled another way.


def send(
    context: Context,
    call: OutgoingCall,
    entry: WriteEntry,
    earlier: WriteEntry | None,
    offers: Sequence[Offer],
) -> WriteResult:
    """Try until the request is taken in or may not go again. `earlier` is this address's last write."""
    journal, clock = context.session.journal, context.session.clock
    doubt = earlier.judgement if earlier and earlier.judgement.outcome is Outcome.UNKNOWN else None
    if doubt and doubt.every_basis == [NEVER_CLOSED.basis]:
        doubt = None
    entry = replace(entry, judgement=NEVER_CLOSED) if call.awaits_close else entry
    context.record_pass_so_far()
    done = entry

    def make(number: int) -> Attempt:
        nonlocal done, doubt
        call.before_attempt()
        timeout = await_turn(context, call, writing=True)
        record = AttemptEntry(context.address, clock.time(), number)
        journal.claim(replace(entry, time=record.started), record, offers, call.validate_only)
        tried = attempt(context, call, timeout)
        if call.awaits_close and tried.verdict is Verdict.UNKNOWN:  # That job is left open for ever.
            tried = tried._replace(verdict=Verdict.TRY_AGAIN, reply=None)
        done, verdict = _judged(context, call, replace(entry, time=clock.time()), tried)
        if verdict is Verdict.UNKNOWN:
            doubt = done.judgement
        elif doubt and not done.receipt:
            done = _still_in_doubt(done, doubt)
        if call.awaits_close and done.receipt:  # On disk before the job can be closed.
            journal.claim(done, record, offers, call.validate_only)
        _record_the_attempt(context, done, record, tried)
        tried = tried if verdict is tried.verdict else tried._replace(verdict=verdict)
        if done.judgement.try_again and tried.verdict is Verdict.DELIVERED:
            if context.current is None:
                return tried._replace(verdict=Verdict.TRY_AGAIN)
            context.current.retry = call.retry  # The loop sends those records again on their own.
        return tried

    last, _ = with_retries(context, call, make, repeatable=call.safe_to_repeat)
    return WriteResult(done, last.value)


def _record_the_attempt(context: Context, done: WriteEntry, record: AttemptEntry, tried: Attempt) -> None:
    record.ended, record.verdict = done.time, tried.verdict.name.lower()
    record.status, record.message = tried.status, tried.message_of_a_write
    context.session.journal.conclude(done, record, _storable(context, tried.value))


def _still_in_doubt(done: WriteEntry, doubt: Judgement) -> WriteEntry:
    """Give the write with only its acceptances standing, since an earlier attempt may have landed."""
    now = done.judgement
    if done.validate_only or done.outcomes <= ON_THE_SERVER:
        return done
    stored = {at: now.of(at) for at in range(done.count) if now.of(at)[0] is Outcome.ACCEPTED}
    exceptions, bases = {**doubt.exceptions, **stored}, {**doubt.bases, **dict.fromkeys(stored, now.basis)}
    judgement = Judgement(
        doubt.outcome, doubt.message, doubt.basis, exceptions, frozenset(), now.ids, now.warnings, bases
    )
    return replace(done, judgement=judgement, refused=False)


def _judged(
    context: Context, call: OutgoingCall, entry: WriteEntry, tried: Attempt
) -> tuple[WriteEntry, Verdict]:
    """Give the write with the outcomes that this attempt shows, and the verdict that they amount to."""
    verdict = tried.verdict
    if verdict is Verdict.DELIVERED or not (said := call.judge_failure(tried, entry.count, context.keys)):
        return _judged_by_verdict(context, call, entry, tried), verdict
    done = with_judgement(context, entry, said)
    done.refused = verdict is Verdict.REJECTED and done.outcomes == {Outcome.REJECTED}
    # Once some records may be stored, the whole request must not be tried again.
    stands = done.refused or verdict is Verdict.SIGN_IN
    return done, verdict if stands else Verdict.DELIVERED


def _judged_by_verdict(context: Context, call: OutgoingCall, entry: WriteEntry, tried: Attempt) -> WriteEntry:
    if tried.verdict is Verdict.REJECTED:
        return replace(entry, judgement=Judgement(Outcome.REJECTED, tried.message, "refusal"), refused=True)
    if tried.verdict is Verdict.UNKNOWN:
        return replace(entry, judgement=Judgement(Outcome.UNKNOWN, tried.message_of_a_write, NO_USABLE_REPLY))
    if tried.verdict is not Verdict.DELIVERED:
        basis = SIGN_IN_REFUSED if tried.verdict is Verdict.SIGN_IN else "never taken in"
        return replace(entry, judgement=Judgement(Outcome.NOT_SENT, tried.message, basis))
    return _judged_by_reply(context, call, entry, tried.value)


def _judged_by_reply(context: Context, call: OutgoingCall, entry: WriteEntry, reply: Any) -> WriteEntry:
    entry.validate_only = call.validate_only
    try:
        verdict = call.judge(reply, entry.count, context.keys or None)
    except InputError as error:
        verdict = Judgement(Outcome.UNKNOWN, f"the reply cannot be read: {error}", NO_USABLE_REPLY)
    if not isinstance(verdict, Judgement):
        if verdict[0] == "import" and (count := records_carried_by(context, entry)):
            again = call.judge(reply, count, None)  # So that the result can tell the fold's records apart.
            entry.count, verdict = (entry.count, verdict) if isinstance(again, Judgement) else (count, again)
        entry.job, (entry.receipt, details, unread) = verdict
        if "/" in entry.receipt:  # An address, which may hold a secret.
            entry.receipt = context.session.clients.with_placeholders(entry.receipt, context.session.seed)
        entry.import_shape = context.session.clients.with_placeholders(details, context.session.seed)
        entry.awaited = bool(unread)
        unread = unread or f"{entry.job_name} was taken in, but its result has not been read."
        verdict = Judgement(Outcome.UNKNOWN, unread, "receipt")
    return with_judgement(context, entry, verdict)


def with_judgement(context: Context, entry: WriteEntry, judgement: Judgement) -> WriteEntry:
    """Give the write with this judgement, less secrets. What was only validated counts as not sent."""

    is_wordless = not (judgement.message or judgement.exceptions or judgement.ids or judgement.warnings)
    if is_wordless and not entry.validate_only:
        return replace(entry, judgement=judgement)

    def redacted(text: str) -> str:
        return clipped(context.session.clients.redacted(text), _LONGEST_MESSAGE)

    def told(outcome: Outcome, message: str) -> tuple[Outcome, str]:
        if entry.validate_only and outcome is not Outcome.REJECTED:
            return Outcome.NOT_SENT, "validated only" if outcome is Outcome.ACCEPTED else redacted(message)
        return outcome, redacted(message)

    exceptions = {position: told(*result) for position, result in judgement.exceptions.items()}
    usual = told(judgement.outcome, judgement.message)
    ids, warnings = (
        {at: redacted(text) for at, text in each.items()} for each in (judgement.ids, judgement.warnings)
    )
    cleared = Judgement(*usual, judgement.basis, exceptions, judgement.try_again, ids, warnings)
    return replace(entry, judgement=cleared)


def _storable(context: Context, value: Any) -> bytes | None:
    """Encode the reply if that can be done: the outcome must be recorded either way."""
    try:
        packed = context.session.packed(value)
    except OrchestrateError:
        return None
    return None if value is None or context.session.clients.holds_secret(packed) else packed
