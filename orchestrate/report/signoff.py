"""What people decided about a run, and what the last reconciliation found."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.errors import counted
from orchestrate.ledger.entries import Settlement
from orchestrate.ledger.reconciled import Reconciled
from orchestrate.report.activity import answer_to
from orchestrate.report.facts import Facts
from orchestrate.report.markup import Html, badge, html, moment, prose, table, tag
from orchestrate.report.records import AMOUNT

_MOST_FINDINGS = 1000


def decisions(facts: Facts) -> Html:
    rows = sorted(_decisions(facts))
    if not rows:
        return tag("p.note", "Nobody had to approve or settle anything.")
    shown = [(f"{moment(time)} UTC" if time else "Not recorded", *rest) for time, *rest in rows]
    return tag("div.card", table(("When", "Who", "Decision", "About"), shown))


def _decisions(facts: Facts) -> Iterator[tuple[float, str, str, str]]:
    for pause in facts.pauses:
        if pause.answered is not None:
            yield pause.answered, pause.answered_by, answer_to(pause), pause.message or pause.address
    for settlement in facts.settlements:
        basis = "What a reconciliation found" if settlement.by_reconciling else "Their own word"
        yield settlement.time, settlement.user, f"Settled {settled_as(settlement)}", basis


def settled_as(settlement: Settlement) -> str:
    said = {"delivered": settlement.delivered, "not delivered": settlement.to_resend}
    return " and ".join(f"{counted(count, 'record')} as {how}" for how, count in said.items() if count)


def reconciled_in_short(found: Reconciled) -> str:
    rarer = "".join(f"; {count:,} {name}" for name, count in found.rarer_counts)
    what = f"Step {found.step} alone was reconciled" if found.step else "Reconciled"
    unit = ", counting whole documents" if found.unit == "document" else ""
    return (
        f"{what} by {found.user} on {moment(found.time)} UTC{unit}: {found.in_short}{rarer}. {found.verdict}"
    )


def is_outdated(facts: Facts) -> bool:
    """Whether the run has written since it was last reconciled."""
    return facts.run.reconciled is not None and facts.last_write > facts.run.reconciled.time


def shortfall(facts: Facts) -> str:
    """What the last reconciliation found missing or different, if anything."""
    if (found := facts.run.reconciled) is None:
        return ""
    counts = {"missing": found.missing, "different": found.different}
    return " and ".join(f"{counted(count, found.unit)} {kind}" for kind, count in counts.items() if count)


def reconciliation(facts: Facts) -> Html:
    if (found := facts.run.reconciled) is None:
        return tag("p.note", "The records have not been read back from the destination.")
    totals = [
        (AMOUNT if each.name == "sum" else each.name, each.sent)
        + (("not read back", None) if each.server is None else (each.server, each.server - each.sent))
        + (each.extra or None,)
        for each in found.totals
    ]
    findings = [
        (each.kind, each.key, each.field, each.column, each.line or None, each.note)
        + ((each.sent, each.server) if facts.has_contents else ("", ""))
        for each in facts.findings
    ]
    heading = ("Finding", "Key", "Field", "Source column", "Line", "Note", "Sent", "On the server")
    notes = [f"It read {counted(found.read_back, found.unit)} from {found.against}."]
    if found.against_hash:
        notes.append(f"That file's SHA-256 is {found.against_hash}.")
    if len(found.runs) > 1:
        notes.append(f"It covers the runs {', '.join(found.runs)}.")
    if found.not_compared:
        notes.append(f"Not compared: {', '.join(found.not_compared)}.")
    if found.released:
        notes.append(f"Released to be sent again: {counted(found.released, f'missing {found.unit}')}.")
    if found.findings > len(findings):
        notes.append(f"{len(findings):,} of its {found.findings:,} findings are kept.")
    return tag(
        "div.card",
        tag("p.lead", reconciled_in_short(found)),
        tag("p.note", " ".join(notes)),
        (tag("p", badge("warning"), " ", prose(warning.message)) for warning in found.warnings),
        table(("Total", "Sent", "On the server", "Difference", "In extra records"), totals)
        if totals
        else None,
        html(table(heading, findings, _MOST_FINDINGS)) if findings else None,
    )
