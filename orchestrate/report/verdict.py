"""What a run came to, in a headline and a few sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from decimal import Decimal

from orchestrate.errors import counted
from orchestrate.ledger.entries import PauseEntry, is_inside
from orchestrate.report.activity import answer_to
from orchestrate.report.facts import Facts, LoopFacts
from orchestrate.report.markup import Html, amount, badge, html, moment, tag, words
from orchestrate.report.records import AMOUNT, MEANINGS
from orchestrate.report.signoff import is_outdated, reconciled_in_short, settled_as, shortfall

KINDS = {"plan": "Plan", "sandbox": "Sandbox run", "live": "Live run"}
_FAILURES = ("unknown", "rejected", "invalid", "not_sent")
_MOST_SENTENCES = 5


def verdict(facts: Facts) -> Html:
    status, loops = _status(facts), _main_loops(facts.loops)
    where = ", ".join(map(str, facts.summary.targets)) if facts.run.mode == "live" else ""
    kind = html(KINDS[facts.run.mode], " of ", tag("b", facts.run.flow), f", to {where}" if where else None)
    return tag(
        f"section.verdict.{status}",
        tag("p.kind", badge(status), kind),
        tag("h1", _headline(facts, loops)),
        (tag("p.lead", sentence) for sentence in _waiting(facts, loops)),
        (tag("p.lead", _account(loop, named=len(facts.loops) > 1)) for loop in loops),
        (tag("p", sentence) for sentence in _people(facts)),
        tag("p.note", " ".join(_caveats(facts))),
        id="verdict",
    )


def _status(facts: Facts) -> str:
    """A run that has been settled and only awaits `resume` has not failed in any way that is still true."""
    loops = _main_loops(facts.loops)
    is_mended = facts.run.settled and facts.summary.status == "failed" and not _failures(loops)
    if (is_mended or facts.summary.status == "succeeded") and shortfall(facts):
        return "not_as_sent"
    return "settled" if is_mended else facts.summary.status


def _main_loops(loops: list[LoopFacts]) -> list[LoopFacts]:
    """Pick the loops that carry the load, since an outer loop would count their records again."""
    folding = [loop for loop in loops if any(batch.bytes for batch in loop.batches)]
    return [loop for loop in loops if loop.writes] or folding or loops


def _headline(facts: Facts, loops: list[LoopFacts]) -> str:
    status = _status(facts)
    if status == "invalid":
        return "Stopped before anything was sent"
    if status == "running":
        return "Still running, so these figures will change"
    if status == "paused":
        kinds = {"an approval" if pause.kind == "approval" else "a signal" for pause in facts.summary.pauses}
        return f"Waiting for {' and '.join(sorted(kinds)) or 'an answer'}"
    if status == "not_as_sent":
        return f"{shortfall(facts)} at the destination"
    if status not in ("succeeded", "settled"):
        return _what_went_wrong(facts, loops)
    if facts.run.mode == "plan":
        checks = sum(len(loop.checks) for loop in facts.loops)
        return f"The plan passed {counted(checks, 'check')}" if checks else "The plan found no problem"
    if accepted := sum(loop.total("accepted") for loop in loops):
        return f"{accepted:,} of {counted(sum(loop.total('read') for loop in loops), 'record')} accepted"
    return "The run succeeded"


def _failures(loops: list[LoopFacts]) -> list[str]:
    counts = {
        outcome: sum(loop.listed.counts[outcome] for loop in loops if outcome != "not_sent" or loop.writes)
        for outcome in _FAILURES
    }
    return [f"{counted(count, 'record')} {words(outcome)}" for outcome, count in counts.items() if count]


def _what_went_wrong(facts: Facts, loops: list[LoopFacts]) -> str:
    """Word a failure, in figures where records account for it."""
    if facts.summary.status == "unknown" and not any(loop.listed.counts["unknown"] for loop in loops):
        return "Some outcomes are unknown"
    refusers = dict.fromkeys(pause.answered_by for pause in facts.pauses if not pause.approved)
    refusal = [f"Approval refused by {' and '.join(refusers)}"] if refusers else []
    accepted = any(loop.total("accepted") for loop in loops)
    otherwise = "The records were accepted, but a step failed" if accepted else "A step failed"
    lacking = [f"{shortfall(facts)} at the destination"] if shortfall(facts) else []
    return ", ".join([*refusal, *_failures(loops), *lacking]) or otherwise


def _account(loop: LoopFacts, named: bool) -> str:
    listed = loop.listed
    counts = [
        f"{listed.counts[outcome]:,} {words(outcome)}{_worth(_amounts_of(loop, outcome))}"
        for outcome in MEANINGS
        if listed.counts[outcome]
    ]
    read = f"{counted(loop.total('read'), 'record')} read, {counted(len(loop.batches), 'batch', 'batches')}"
    account = f"{read}. {', '.join(counts)}." if counts else f"{read}."
    return f"{loop.name}: {account}" if named else account


def _amounts_of(loop: LoopFacts, outcome: str) -> dict[str, Decimal]:
    return {name: totals[outcome] for name, totals in loop.listed.amounts.items() if outcome in totals}


def _worth(amounts: Mapping[str, Decimal]) -> str:
    each = (amount(total) if name == AMOUNT else f"{name} {amount(total)}" for name, total in amounts.items())
    return f" ({'; '.join(each)})" if amounts else ""


def _waiting(facts: Facts, loops: list[LoopFacts]) -> Iterator[str]:
    def sentence(pause: PauseEntry) -> str:
        until = f"and is open until {moment(pause.deadline)} UTC" if pause.deadline else "with no deadline"
        asked = f"“{pause.message}”" if pause.message else pause.name
        return f"{asked} has waited since {moment(pause.since)} UTC, {until}.{_at_stake(pause, facts, loops)}"

    return _some(list(map(sentence, facts.summary.pauses)))


def _at_stake(pause: PauseEntry, facts: Facts, loops: list[LoopFacts]) -> str:
    """The batch that the pause stands in, or else all that has been cut and not yet sent."""
    around = [
        batch for loop in facts.loops for batch in loop.batches if is_inside(pause.address, batch.address)
    ]
    if around:
        return f" It holds up {counted(around[-1].count, 'record')}{_worth(around[-1].amounts)}."
    unsent = [
        f"{counted(loop.listed.counts[outcome], 'record')}{_worth(_amounts_of(loop, outcome))}"
        for loop in loops
        for outcome in ("not_sent", "only_read")
        if loop.listed.counts[outcome]
    ]
    return f" Not sent so far: {' and '.join(unsent)}." if unsent else ""


def _people(facts: Facts) -> Iterator[str]:
    settled = [
        f"{each.user} settled {settled_as(each)}"
        + (f" on {moment(each.time)} UTC" if each.time else "")
        + (", as a reconciliation found." if each.by_reconciling else ", with no reply from the server.")
        for each in facts.settlements
    ]
    answered = [
        f"{answer_to(pause)}{f' by {pause.answered_by}' * bool(pause.answered_by)} "
        f"on {moment(pause.answered)} UTC: {pause.message or pause.name}"
        for pause in sorted(facts.pauses, key=lambda pause: pause.approved)
        if pause.answered is not None
    ]
    yield from (*_some(settled), *_some(answered))
    if facts.run.reconciled:
        since = " The run has sent more since, which this does not cover." if is_outdated(facts) else ""
        yield reconciled_in_short(facts.run.reconciled) + since


def _some(sentences: list[str]) -> Iterator[str]:
    yield from sentences[:_MOST_SENTENCES]
    if len(sentences) > _MOST_SENTENCES:
        yield f"There are {len(sentences) - _MOST_SENTENCES:,} more like that."


def _caveats(facts: Facts) -> Iterator[str]:
    summary = facts.summary
    if not summary.requests:
        yield "Nothing was sent."
    elif facts.run.mode == "sandbox":
        yield "Its requests went to a local stand-in server, not to the real destination."
    if summary.status == "unknown":
        yield "Whatever is unknown may have arrived. Look for it at the destination before sending it again."
    if facts.run.settled and summary.status != "running":
        yield "The run has not been resumed since it was settled, so steps may remain."
    if summary.warnings:
        yield "There are warnings below."
    if facts.contents_asked and facts.contents_gone:
        yield f"Record contents were asked for, but are not here. {facts.contents_gone}"
