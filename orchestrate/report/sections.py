"""The parts of the page below the verdict. None of them needs the script."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median_low

from msgspec.structs import astuple

from orchestrate.errors import Problem, counted
from orchestrate.ledger.stages import STAGE_HEADING
from orchestrate.ledger.summary import beside_causes
from orchestrate.outcomes import COLUMNS, LEFT_OUT, OUTCOMES
from orchestrate.report import charts
from orchestrate.report.activity import HEADINGS
from orchestrate.report.facts import BatchFacts, Facts, LoopFacts
from orchestrate.report.markup import Html, badge, duration, folded, html, moment, prose, table, tag, words
from orchestrate.report.records import HANDED_ON, MEANINGS, NOT_TRACED, UNSPLIT
from orchestrate.report.signoff import shortfall
from orchestrate.report.verdict import KINDS

MOST_ROWS = 100
ASIDE_HEADING = ("Loop", "Record", "Line", "Key", "Reason", "Contents")
_MOST_PRINTED = 5000
_PROBLEMS_IN_VIEW = 6
_NO_BATCHES = tag("p.note", "There are no batches.")


def records(facts: Facts) -> Html:
    loops = html(map(_loop_records, facts.loops)) or tag("p.note", "No loop ran, so no records were read.")
    return html(_stages(facts), loops)


def _stages(facts: Facts) -> Html | None:
    rows = list(map(astuple, facts.summary.stages))
    return tag("div.card", table(_headings(STAGE_HEADING), rows)) if rows else None


def _loop_heading(loop: LoopFacts) -> Html:
    first, *others = loop.sources
    about = [f"from {first} and {len(others):,} more" if others else f"from {first}"]
    if len(loop.executions) > 1:
        about.append(f"ran {len(loop.executions):,} times, added up here")
    return tag("h3", loop.name, " ", tag("span.note", " · ".join(about)))


def _loop_records(loop: LoopFacts) -> Html:
    # An outer loop's tally gives each batch the worst outcome inside it, which is not that of each record.
    has_outcomes = not loop.listed.counts[HANDED_ON]
    sums = (
        _sum(loop, "read", (*LEFT_OUT, "batched")),
        _sum(loop, "batched", OUTCOMES) if has_outcomes else None,
    )
    return tag(
        "article.card",
        _loop_heading(loop),
        tag("div.picture", charts.record_flow(loop)) if has_outcomes else None,
        _outcomes(loop),
        tag("div.sums", sums),
        None if loop.complete else tag("p.note", "The source was not read and cut to its end."),
        _checks(loop),
        _left_out(loop),
        _executions(loop) if len(loop.executions) > 1 else None,
    )


def _outcomes(loop: LoopFacts) -> Html | None:
    """The count and the amounts of each outcome."""
    listed, amounts = loop.listed, loop.listed.amounts.values()
    meanings = dict(MEANINGS)
    if loop.is_vouched_for:
        meanings["accepted"] = "The destination confirmed them, or a person settled them as delivered."
    are_untraced = {fate.how == NOT_TRACED for fate in listed.fates if fate.outcome == "unknown"}
    if are_untraced == {True}:
        meanings["unknown"] = (
            "A later step sent something made from them. Which of them it held is not known."
        )
    elif True in are_untraced:
        meanings["unknown"] = "They may or may not have arrived."
    rows: list[tuple[object, ...]] = [
        (badge(outcome), listed.counts[outcome], *(each.get(outcome) for each in amounts), meaning)
        for outcome, meaning in meanings.items()
        if listed.counts[outcome]
    ]
    if any(UNSPLIT in each for each in amounts):
        purged = "Batches with several outcomes. Their records have been purged, so this cannot be split."
        rows.append((badge(UNSPLIT), None, *(each.get(UNSPLIT) for each in amounts), purged))
    if amounts:
        rows.append((tag("b", "All batched"), loop.total("batched"), *map(listed.total, listed.amounts), ""))
    heading = ("Outcome", "Records", *_headings(list(listed.amounts)), "Meaning")
    return tag("div.outcomes", table(heading, rows)) if rows else None


def _checks(loop: LoopFacts) -> Html | None:
    if not loop.checks:
        return tag("p.note", "The flow states no checks for these records.") if loop.complete else None
    passed = (tag("li", tag("span.badge.accepted", "passed"), " ", prose(check)) for check in loop.checks)
    return tag("ul.checks", islice(passed, MOST_ROWS))


def _sum(loop: LoopFacts, whole: str, parts: Sequence[str]) -> Html:
    def term(column: str) -> Html:
        count = loop.total(column)
        return tag("span.term" if count else "span.term.zero", tag("b", count), " ", words(column))

    holds = loop.total(whole) == sum(map(loop.total, parts))
    signs = (" = " if holds else " ≠ ", *[" + "] * (len(parts) - 1))
    check = tag("span.badge.accepted", "adds up") if holds else tag("span.badge.rejected", "does not add up")
    terms = ((tag("i", sign), term(part)) for sign, part in zip(signs, parts, strict=True))
    return tag("p.sum", term(whole), terms, " ", check)


def _left_out(loop: LoopFacts) -> Iterator[Html]:
    if loop.causes:
        causes = [(count, column, cause) for (column, cause), count in loop.causes.items()]
        yield folded(
            "Why records were left out", table(("Records", "Counted as", "Cause"), causes, MOST_ROWS)
        )
    if any(contents for *_, contents in loop.asides):
        title = f"{counted(len(loop.asides), 'record')} set aside as invalid, with their contents"
        yield folded(title, table(ASIDE_HEADING, loop.asides, MOST_ROWS))


def _executions(loop: LoopFacts) -> Html:
    troubled_first = sorted(loop.executions, key=lambda e: (not e.unknown, not (e.rejected or e.invalid)))
    rows = [(each.address, *(getattr(each, column) for column in COLUMNS)) for each in troubled_first]
    heading = ("Loop", *_headings(COLUMNS))
    return folded("Each time that it ran, failures first", table(heading, rows, MOST_ROWS))


def _headings(columns: Sequence[str]) -> list[str]:
    return [words(column).capitalize() for column in columns]


def problems(facts: Facts) -> Html:
    summary = facts.summary
    errors = beside_causes(summary)
    if lacking := shortfall(facts):
        errors.insert(
            0, Problem("reconciled", f"The last reconciliation found {lacking}. They are listed below.")
        )
    lists = _causes(facts), _problems("error", errors), _problems("warning", summary.warnings)
    notes = [tag("p.note", prose(note.message)) for note in summary.notes]
    return html([html(lists) or tag("p.note", "There are none."), *notes])


def _causes(facts: Facts) -> Html | None:
    rows = [
        (
            badge(cause.outcome),
            cause.count,
            prose(cause.reason),
            cause.for_example,
            cause.loop if len(facts.loops) > 1 else "",
        )
        for cause in facts.summary.causes
    ]
    heading = ("Outcome", "Records", "Cause", "For example", "Loop")
    return tag("div.card", table(heading, rows, MOST_ROWS)) if rows else None


def _problems(level: str, found: Sequence[Problem]) -> Html | None:
    items = [tag("li", badge(level), tag("span.message", prose(p.message))) for p in found]
    first, rest = items[:_PROBLEMS_IN_VIEW], items[_PROBLEMS_IN_VIEW:]
    more = folded(f"More {level}s", tag("ul.problems", rest)) if rest else None
    return tag("div.card.tight", tag("ul.problems", first), more) if found else None


def evidence(facts: Facts) -> Html:
    run = facts.run
    ended = (
        f"{moment(run.ended)} UTC, after {duration(run.ended - run.started)}" if run.ended else "Not ended"
    )
    stated: dict[str, object] = {
        "Run": tag("code", run.id),
        "Flow": run.flow,
        "Mode": KINDS[run.mode] + (", allowed to repeat earlier runs" if run.again else ""),
        "Environment": run.environment,
        "User": run.user,
        "Started": f"{moment(run.started)} UTC",
        "Ended": ended,
        "Resumed or retried": counted(run.session - 1, "time") if run.session > 1 else None,
        "Requests sent": html(facts.summary.requests),
        "Inputs": _lines([f"{name} = {value or '(not kept)'}" for name, value in run.inputs.items()]),
        "Connections": _lines([f"{name} → {url}" for name, url in run.destinations.items()]),
        "Destinations": _lines(facts.destinations),
        "Reject files": _lines(run.reject_files),
        "Flow SHA-256": tag("code", run.flow_hash),
        "Record contents": _contents(facts),
    }
    pairs = ((tag("dt", name), tag("dd", value)) for name, value in stated.items() if value)
    files = [(path, tag("code", digest)) for path, digest in (run.files or {}).items()]
    outside = (
        folded(f"{title} outside the batches ({len(rows):,})", table(HEADINGS[title], rows, MOST_ROWS))
        for title, rows in facts.outside.items()
    )
    return tag(
        "div.card", tag("dl", pairs), table(("File read", "SHA-256"), files) if files else None, outside
    )


def _lines(lines: Sequence[str], most: int = 10) -> Html:
    rest = tag("div.note", "and ", len(lines) - most, " more") if len(lines) > most else None
    return html((tag("div", line) for line in lines[:most]), rest)


def _contents(facts: Facts) -> str:
    if facts.has_contents:
        return "Included. Guard this file as you would the source."
    state = f"Not available. {facts.contents_gone}" if facts.contents_asked else "Left out."
    return f"{state} Keys, sums and messages are shown, and a message may quote a value."


def pace(facts: Facts) -> Html:
    cards = [
        tag("article.card", _loop_heading(loop), tag("div.pair", _sizes(loop), _times(loop)), charts.legend())
        for loop in facts.loops
        if loop.batches
    ]
    return html(cards) or _NO_BATCHES


def _spread(values: list[int], noun: str) -> str:
    least, most = min(values), max(values)
    if least == most:
        return f"{counted(most, noun)} each."
    return f"{least:,} to {most:,} {noun}s, median {median_low(values):,}."


def _sizes(loop: LoopFacts) -> Html:
    batches = loop.batches
    notes = [_spread([batch.count for batch in batches], "record")]
    if any(batch.bytes for batch in batches):
        notes.append(_spread([batch.bytes for batch in batches], "byte"))
    if len(batches) > charts.MOST_COLUMNS:
        notes.append("A column is the mean of neighbouring batches.")
    if len(loop.executions) > 1:
        notes.append("Batches are counted through all the times that it ran.")
    caption = tag("figcaption.note", " ".join(notes))
    return tag("figure", tag("h4", "Records in each batch"), charts.batch_sizes(batches), caption)


def _times(loop: LoopFacts) -> Html:
    title = tag("h4", "When each batch ran")
    if (span := charts.span_of(loop.batches)) is None:
        return tag("figure", title, tag("p.note", "No steps ran on these batches."))
    took = [batch.span[1] - batch.span[0] for batch in loop.batches if batch.span]
    note = f"From {moment(span[0])} UTC. Median {duration(median_low(took))}, longest {duration(max(took))}."
    return tag("figure", title, charts.timeline(loop.batches, *span), tag("figcaption.note", note))


def failed_records(facts: Facts) -> Html:
    """Make the list of records that shows in print and without the script."""
    rows = []
    for loop in facts.loops:
        wanted = ["unknown", "rejected", "invalid", *["not_sent"] * loop.writes]
        name = loop.name if len(facts.loops) > 1 else ""
        for each, fate in loop.listed.having(wanted):
            place = name, each.file, each.number, each.line or None, each.batch
            rows.append((each.key, badge(fate.outcome), prose(fate.reason), fate.how, each.amount, *place))
    if not rows:
        return tag("p.note", "No record is unknown, rejected or invalid.")
    heading = ("Key", "Outcome", "Reason", "How we know", "Amount", "Loop", "File", "Record", "Line", "Batch")
    return html(tag("p.note", "These were not accepted."), table(heading, rows, _MOST_PRINTED))


def batches(facts: Facts) -> Html:
    """Make the table of batches that shows in print and without the script."""
    every = [batch for loop in facts.loops for batch in loop.batches]
    if not every:
        return _NO_BATCHES
    rest = None
    if len(every) > MOST_ROWS:
        rest = tag("p.note", MOST_ROWS, " of ", len(every), " batches are shown, failures first.")
        every.sort(key=lambda batch: [outcome not in batch.counts for outcome in ("unknown", "rejected")])
    heading = ("Batch", "Outcome", "Key", "Records", *_headings(OUTCOMES), "Bytes", "Amount")
    return html(table(heading, [_batch_row(batch) for batch in every[:MOST_ROWS]]), rest)


def _batch_row(batch: BatchFacts) -> tuple[object, ...]:
    counts = (batch.counts.get(outcome) for outcome in OUTCOMES)
    size = batch.bytes or None
    return batch.address, badge(batch.outcome), batch.key, batch.count, *counts, size, batch.sum
