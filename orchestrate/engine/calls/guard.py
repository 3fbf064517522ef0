"""The guard against sending what an earlier run has delivered: the same request, or a record by its key."""

from __future__ import annotations

from hashlib import sha256

from orchestrate.engine.calls.call import OutgoingCall
from orchestrate.engine.context import Context, Pass
from orchestrate.engine.control import Cached
from orchestrate.engine.effects import Rehearsal
from orchestrate.errors import Problem
from orchestrate.ledger.entries import WriteEntry
from orchestrate.ledger.home import repeat_of
from orchestrate.ledger.journal import key_fingerprints


def mark_for_later_runs(
    context: Context, call: OutgoingCall, entry: WriteEntry, inherited: WriteEntry | None
) -> None:
    """Give the write the fingerprints by which another run will know it."""
    session, current = context.session, context.current
    if session.mode == "sandbox" or call.validate_only:
        return
    if context.keys:
        entry.key_scope = key_scope_of(context, entry)
    if not call.may_repeat:
        entry.fingerprints = [entry.request_hash]
        if (
            current is not None
            and context.cached(Cached.READ_THE_CLOCK, session.run)
            and current.batch.payload
        ):
            entry.fingerprints.append(call.digest(current.batch.payload))  # A timestamp makes no new batch.
        if inherited is not None:  # Sending the whole batch anew would repeat this part of it.
            entry.fingerprints += inherited.fingerprints


def key_scope_of(context: Context, entry: WriteEntry) -> str:
    """A key names the same record only to a flow and a step of the same names, at one destination."""
    scope = f"{context.session.flow.name} {entry.step} {entry.destination}"
    return sha256(scope.encode()).hexdigest()[:16]


def _guarded_keys(context: Context, call: OutgoingCall, entry: WriteEntry) -> list[str]:
    """The fingerprints of the records' keys, unless the flow lets delivered keys go again."""
    if context.current is None:
        return []
    loop = context.current.loop
    is_guarded = loop.skip_delivered or not (loop.resend_delivered or call.may_repeat)
    return key_fingerprints(entry.key_scope, context.keys) if is_guarded else []


def exclusive_claims(context: Context, call: OutgoingCall, entry: WriteEntry) -> list[str]:
    """What no other run may hold when this request leaves."""
    return [] if context.session.again else [*entry.fingerprints, *_guarded_keys(context, call, entry)]


def look_for_repeats(context: Context, call: OutgoingCall, entry: WriteEntry) -> None:
    """Ahead of sending, where a repeat can still stop the whole run, or its records be held back."""
    session, current, rehearsal = context.session, context.current, context.effects.rehearsal
    if session.again or (rehearsal is None and session.mode != "plan"):
        return
    keys = _guarded_keys(context, call, entry)
    delivered = session.journal.claimed_elsewhere(keys)
    if keys and current is not None and rehearsal is not None and current.loop.skip_delivered:
        _hold_back(context, current, rehearsal, [delivered.get(key) for key in keys])
        if delivered:
            return
    problems = _repeats(context, entry, by_key=set(delivered.values()))
    if session.mode == "plan":
        for problem in problems:
            context.warn(*problem)
    elif problems and rehearsal is not None:
        rehearsal.add_defects(problems)


def _hold_back(context: Context, current: Pass, rehearsal: Rehearsal, runs: list[str | None]) -> None:
    """`runs` holds, for each record of the batch, the run that delivered it, if any did."""
    delivered = [run is not None for run in runs]
    current.delivered_before = current.delivered_before or delivered
    if delivered != current.delivered_before:
        rehearsal.add_defects([_delivered_in_part(context)])
    aside = {
        number: ("filtered", f"delivered, or left unknown, by run {run}")
        for number, run in zip(current.batch.numbers, runs, strict=True)
        if run is not None
    }
    if aside:
        rehearsal.set_aside(current.part.loop, aside)


def _repeats(context: Context, entry: WriteEntry, by_key: set[str]) -> list[Problem]:
    """One for each run that sent this request, then one for each other run that sent one of its keys."""
    by_request = set(context.session.journal.claimed_elsewhere(entry.fingerprints).values())
    same_request = [repeat_of(f"Step {context.step_path}", run).problems[0] for run in sorted(by_request)]
    return same_request + [_delivered_by_key(context, run) for run in sorted(by_key - by_request)]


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
