"""The parts of the page below the verdict. None of them needs the script."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median_low

from orchestrate.batching import exact_sum
from orchestrate.data import to_text
from orchestrate.errors import Problem, counted
from orchestrate.outcomes import COLUMNS, LEFT_OUT, OUTCOMES
from orchestrate.report import charts
from orchestrate.report.activity import HEADINGS
from orchestrate.report.facts import BatchFacts, Facts, LoopFacts
from orchestrate.report.markup import Html, badge, duration, folded, html, moment, table, tag, words
from orchestrate.report.verdict import KINDS

MOST_ROWS = 100
ASIDE_HEADING = ("Loop", "Record", "Line", "Key", "Reason", "Contents")
_PROBLEMS_IN_VIEW = 6
_NO_BATCHES = tag("p.note", "There are no batches.")


def records(facts: Facts) -> Html:
    return html(map(_loop_records, facts.loops)) or tag("p.note", "No loop ran, so no records were read.")


def _loop_heading(loop: LoopFacts) -> Html:
    first, *others = loop.sources
    about = [f"from {first} and {len(others):,} more" if others else f"from {first}"]
    if len(loop.executions) > 1:
        about.append(f"ran {len(loop.executions):,} times, added up here")
    return tag("h3", loop.name, " ", tag("span.note", " · ".join(about)))


def _loop_records(loop: LoopFacts) -> Html:
    return tag(
        "article.card",
        _loop_heading(loop),
        tag("div.scroll", charts.record_flow(loop)),
        tag("div.sums", _sum(loop, "read", (*LEFT_OUT, "batched")), _sum(loop, "batched", OUTCOMES)),
        _control_total(loop),
        None if loop.complete else tag("p.note", "The source was not read and cut to its end."),
        _left_out(loop),
        _executions(loop) if len(loop.executions) > 1 else None,
    )


def _control_total(loop: LoopFacts) -> Iterator[Html]:
    if amounts := [execution.sum for execution in loop.executions if execution.sum is not None]:
        yield tag("p", "The batched records sum to ", tag("b", to_text(exact_sum(amounts))), ".")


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
    if loop.asides:
        title = f"{counted(len(loop.asides), 'record')} set aside as invalid"
        yield folded(title, table(ASIDE_HEADING, loop.asides, MOST_ROWS))


def _executions(loop: LoopFacts) -> Html:
    troubled_first = sorted(loop.executions, key=lambda e: (not e.unknown, not (e.rejected or e.invalid)))
    rows = [(each.address, *(getattr(each, column) for column in COLUMNS)) for each in troubled_first]
    heading = ("Execution", *_headings(COLUMNS))
    return folded("Each execution, failures first", table(heading, rows, MOST_ROWS))


def _headings(columns: Sequence[str]) -> list[str]:
    return [words(column).capitalize() for column in columns]


def problems(facts: Facts) -> Html:
    lists = _problems("error", facts.summary.errors), _problems("warning", facts.summary.warnings)
    return html(lists) or tag("p.note", "There are none.")


def _problems(level: str, found: Sequence[Problem]) -> Html | None:
    items = [tag("li", badge(level), tag("span.message", p.message), tag("code", p.code)) for p in found]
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
        "User": run.user,
        "Started": f"{moment(run.started)} UTC",
        "Ended": ended,
        "Resumed or retried": counted(run.session - 1, "time") if run.session > 1 else None,
        "Attempts at writes": html(facts.summary.requests),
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
    if facts.contents_asked and not facts.contents_gone:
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
        notes.append("Batches are counted through all executions.")
    caption = tag("figcaption.note", " ".join(notes))
    return tag("figure", tag("h4", "Records in each batch"), charts.batch_sizes(batches), caption)


def _times(loop: LoopFacts) -> Html:
    title = tag("h4", "When each batch ran")
    if (span := charts.span_of(loop.batches)) is None:
        return tag("figure", title, tag("p.note", "No steps ran on these batches."))
    took = [batch.span[1] - batch.span[0] for batch in loop.batches if batch.span]
    note = f"From {moment(span[0])} UTC. Median {duration(median_low(took))}, longest {duration(max(took))}."
    return tag("figure", title, charts.timeline(loop.batches, *span), tag("figcaption.note", note))


def batches(facts: Facts) -> Html:
    """Make the table of batches that shows in print and without the script."""
    every = [batch for loop in facts.loops for batch in loop.batches]
    if not every:
        return _NO_BATCHES
    rest = None
    if len(every) > MOST_ROWS:
        rest = tag("p.note", MOST_ROWS, " of ", len(every), " batches are shown, failures first.")
        every.sort(key=lambda batch: [outcome not in batch.counts for outcome in ("unknown", "rejected")])
    heading = ("Batch", "Outcome", "Key", "Records", *_headings(OUTCOMES), "Bytes", "Sum")
    return html(table(heading, [_batch_row(batch) for batch in every[:MOST_ROWS]]), rest)


def _batch_row(batch: BatchFacts) -> tuple[object, ...]:
    counts = (batch.counts.get(outcome) for outcome in OUTCOMES)
    size = batch.bytes or None
    return batch.address, badge(batch.outcome), batch.key, batch.count, *counts, size, batch.sum
