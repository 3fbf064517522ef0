"""What a run came to, in a headline and a few sentences."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.errors import counted
from orchestrate.outcomes import LEFT_OUT, OUTCOMES
from orchestrate.report.facts import Facts, LoopFacts
from orchestrate.report.markup import Html, badge, tag, words

KINDS = {"plan": "Plan", "sandbox": "Sandbox run", "live": "Live run"}
_UNFINISHED = {
    "invalid": "Stopped before anything was sent",
    "paused": "Waiting for an approval or a signal",
    "running": "Still running, so these figures will change",
}
_FAILURES = {"unknown": "in doubt", "rejected": "rejected", "invalid": "set aside", "not_sent": "not sent"}


def verdict(facts: Facts) -> Html:
    status, loops = facts.summary.status, _main_loops(facts.loops)
    return tag(
        f"section.verdict.{status}",
        tag("p.kind", badge(status), KINDS[facts.run.mode], " of ", tag("b", facts.run.flow)),
        tag("h1", _headline(facts, loops)),
        (tag("p.lead", _account(loop, named=len(facts.loops) > 1)) for loop in loops),
        tag("p.note", " ".join(_caveats(facts))),
        id="verdict",
    )


def _main_loops(loops: list[LoopFacts]) -> list[LoopFacts]:
    """Pick the loops that carry the load, since an outer loop would count their records again."""
    folding = [loop for loop in loops if any(batch.bytes for batch in loop.batches)]
    return [loop for loop in loops if loop.writes] or folding or loops


def _headline(facts: Facts, loops: list[LoopFacts]) -> str:
    summary = facts.summary
    if summary.status in _UNFINISHED:
        return _UNFINISHED[summary.status]
    if summary.status != "succeeded":
        return _what_went_wrong(summary.status == "unknown", loops)
    if facts.run.mode == "plan":
        return "The plan passed its checks"
    if len(loops) == 1 and (accepted := loops[0].total("accepted")):
        read = loops[0].total("read")
        return f"{accepted:,} of {counted(read, 'record')} accepted"
    return "The run succeeded"


def _what_went_wrong(is_unknown: bool, loops: list[LoopFacts]) -> str:
    """Word a failure, in figures if one loop accounts for it."""
    in_general = "Some outcomes are unknown" if is_unknown else "Something failed"
    if len(loops) != 1 or (is_unknown and not loops[0].total("unknown")):
        return in_general
    [loop] = loops
    failures = [
        f"{counted(loop.total(column), 'record')} {wording}"
        for column, wording in _FAILURES.items()
        if loop.total(column) and (column != "not_sent" or loop.writes)
    ]
    return ", ".join(failures) or in_general


def _account(loop: LoopFacts, named: bool) -> str:
    counts = [f"{count:,} {words(name)}" for name in (*OUTCOMES, *LEFT_OUT) if (count := loop.total(name))]
    read = f"{counted(loop.total('read'), 'record')} read, {counted(len(loop.batches), 'batch', 'batches')}"
    account = f"{read}. {', '.join(counts)}." if counts else f"{read}."
    return f"{loop.name}: {account}" if named else account


def _caveats(facts: Facts) -> Iterator[str]:
    summary = facts.summary
    if not summary.requests:
        yield "Nothing was sent."
    elif facts.run.mode == "sandbox":
        yield "Its requests went to a local stand-in server, not to the real destination."
    if summary.status == "unknown":
        yield "Whatever is unknown may have arrived. Look for it at the destination before sending it again."
    if summary.warnings:
        yield "There are warnings below."
    if facts.contents_asked and facts.contents_gone:
        yield f"Record contents were asked for, but are not here. {facts.contents_gone}"
