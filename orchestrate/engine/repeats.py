"""The guard against sending what an earlier run has delivered: the same request, or a record by its key."""

from __future__ import annotations

from hashlib import sha256

from orchestrate.engine.calls import Call
from orchestrate.engine.context import READ_THE_CLOCK, Context
from orchestrate.errors import Problem
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.home import repeat_of
from orchestrate.ledger.journal import key_fingerprints


def mark_for_later_runs(
    context: Context, call: Call, entry: WriteEntry, inherited: WriteEntry | None
) -> None:
    """Give the write the fingerprints by which another run will know it."""
    session, current = context.session, context.current
    if session.mode == "sandbox" or call.validate_only:
        return
    if context.keys:
        scope = f"{session.flow.name} {entry.step} {call.destination}"
        entry.key_scope = sha256(scope.encode()).hexdigest()[:16]
    if not (call.safe_to_repeat or call.every_run):
        entry.fingerprints = [entry.request_hash]
        if current is not None and session.control.memo(READ_THE_CLOCK) and current.batch.payload:
            entry.fingerprints.append(call.digest(current.batch.payload))  # A timestamp makes no new batch.
        if inherited is not None:  # Sending the whole batch anew would repeat this part of it.
            entry.fingerprints += inherited.fingerprints


def _guarded_keys(context: Context, call: Call, entry: WriteEntry) -> list[str]:
    loop = context.current and context.current.loop
    may_go_again = not loop or loop.resend_delivered or call.safe_to_repeat or call.every_run
    return (
        []
        if may_go_again and not (loop and loop.skip_delivered)
        else key_fingerprints(entry.key_scope, context.keys)
    )


def exclusive_claims(context: Context, call: Call, entry: WriteEntry) -> list[str]:
    """What no other run may hold when this request leaves."""
    return [] if context.session.again else [*entry.fingerprints, *_guarded_keys(context, call, entry)]


def look_for_repeats(context: Context, call: Call, entry: WriteEntry) -> None:
    """Ahead of sending, where a repeat can still stop the whole run, or its records be held back."""
    session, current, rehearsal = context.session, context.current, context.rehearsal
    if session.again or (rehearsal is None and session.mode != "plan"):
        return
    keys = _guarded_keys(context, call, entry)
    delivered = session.journal.claimed_elsewhere(keys)
    if keys and current is not None and rehearsal is not None and current.loop.skip_delivered:
        found = [key in delivered for key in keys]
        current.delivered_before = current.delivered_before or found
        if found != current.delivered_before:
            rehearsal.add_defects([_delivered_in_part(context)])
    if delivered and current is not None and rehearsal is not None and current.loop.skip_delivered:
        numbered = zip(current.batch.numbers, keys, strict=True)
        aside = {
            n: ("filtered", f"delivered, or left unknown, by run {delivered[key]}")
            for n, key in numbered
            if key in delivered
        }
        rehearsal.set_aside(entry.loop, aside)
        return
    runs = set(session.journal.claimed_elsewhere(entry.fingerprints).values())
    problems = [repeat_of(f"Step {context.step_path}", run).problems[0] for run in sorted(runs)]
    problems += [_delivered_by_key(context, run) for run in sorted(set(delivered.values()) - runs)]
    if session.mode == "plan":
        for problem in problems:
            context.warn(*problem)
    elif problems and rehearsal is not None:
        rehearsal.add_defects(problems)


def _delivered_in_part(context: Context) -> Problem:
    return Problem(
        "repeat",
        f"Step {context.step_path}: an earlier run delivered some records through one write of this body and "
        "not through another, so they can be neither skipped nor sent. Finish it with `retry`.",
    )


def _delivered_by_key(context: Context, run: str) -> Problem:
    return Problem(
        "repeat",
        f"Step {context.step_path} would send records whose keys run {run} delivered, or left unknown. Give "
        "the loop `skip_delivered: true` (for batch, --skip-delivered) to send only the others, or "
        "`resend_delivered: true` if they are meant to go again.",
    )
