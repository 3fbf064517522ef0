"""Printing a run's summary, and leaving with its exit code."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from orchestrate.cli.output import coloured, print_problems, say, table
from orchestrate.errors import EvaluationError, OrchestrateError, Problem, counted
from orchestrate.outcomes import LEFT_OUT, OUTCOMES

if TYPE_CHECKING:
    from orchestrate.ledger.listing import BatchSummary
    from orchestrate.ledger.summary import LoopSummary, Summary

_BATCHES_SHOWN = 20
_DOCUMENTS_SHOWN = 5


def print_summary(summary: Summary) -> None:
    from msgspec.structs import astuple

    from orchestrate.data import to_json
    from orchestrate.ledger.entries import HELD_UNKNOWN, step_path
    from orchestrate.ledger.stages import STAGE_HEADING

    executions: dict[str, list[LoopSummary]] = {}
    for loop in summary.loops if summary.status != "invalid" else ():
        executions.setdefault(step_path(loop.address), []).append(loop)
    stages = summary.stages if executions else []
    mixed = _mixed_inside(summary.loops)
    for name, loops in executions.items():
        if loops[0].sum is not None or all(stage.name != name for stage in stages):
            _print_loop(loops, mixed)
    table(STAGE_HEADING, map(astuple, stages))
    for name, value in summary.outputs.items():
        say(f"{name}: {value if isinstance(value, str) else to_json(value).decode()}")
    _print_files(summary)
    print_problems(summary.warnings, summary.errors_by_cause())
    if summary.run is not None:
        _print_targets(summary)
        unsent = summary.status == "invalid" or not summary.requests
        kind = {"plan": "Plan", "sandbox": "Sandbox run"}.get(summary.mode, "Run")
        status = coloured(summary.status)
        click.echo(f"{kind} {summary.run}: {status}.{' Nothing was sent.' if unsent else ''}")
    only_held_back = {error.code for error in summary.errors} == {HELD_UNKNOWN}
    if summary.status == "unknown" and not only_held_back:
        say(
            f"`orchestrate records {summary.run} --outcome unknown` lists the records in doubt. Look for "
            f"them at the destination, say what you find with `orchestrate settle {summary.run}`, and resume."
        )


def _print_targets(summary: Summary) -> None:
    environment = f" in environment {summary.environment}" if summary.environment else ""
    if summary.targets:
        verb = "Would send" if summary.mode == "plan" else "Sent"
        say(f"{verb} to {', '.join(map(str, summary.targets))}{environment}")
    elif environment:
        say(f"Ran{environment}")


def _mixed_inside(loops: Sequence[LoopSummary]) -> set[tuple[str, int]]:
    """By loop and number, the batches in which an inner loop had some records accepted and others not."""
    mixed = set()
    for inner in loops:
        if 0 < inner.accepted < inner.batched:
            names = inner.address.split("/")
            numbers = (name.partition(".")[0] for name in names)
            mixed |= {("/".join(names[:at]), int(n)) for at, n in enumerate(numbers) if n.isdecimal()}
    return mixed


def _print_loop(loops: Sequence[LoopSummary], mixed: set[tuple[str, int]]) -> None:
    """Print a loop's counts, added up over all the times that it ran."""
    first = loops[0]
    # Such a batch counts under its worst outcome. The inner loop's line has the true counts.
    partial = {
        batch.number
        for loop in (loops if mixed else ())
        for batch in loop.batches
        if batch.count > 1 and (loop.address, batch.number) in mixed
    }
    batches = counted(sum(loop.batch_count for loop in loops), "batch", "batches")
    times = f" ({len(loops):,} times)" if len(loops) > 1 else ""
    total = f", sum {first.sum:f}" if first.sum is not None and len(loops) == 1 else ""
    is_folded = first.most_bytes > 0
    say(f"{first.name}{times}: {_counts(loops, not partial)}{f' in {batches}' if is_folded else ''}{total}")
    if changes := [loop.changes for loop in loops if loop.changes]:
        words = {"new": "new", "changed": "changed", "unchanged": "unchanged", "gone": "gone from the source"}
        counts = {word: [getattr(each, name) for each in changes] for name, word in words.items()}
        say("  " + ", ".join(f"{sum(each):,} {word}" for word, each in counts.items() if None not in each))
    if len(loops) == 1 and is_folded:
        _print_batches(first, partial)


def _counts(loops: Sequence[LoopSummary], with_outcomes: bool) -> str:
    totals = {name: sum(getattr(loop, name) for loop in loops) for name in ("read", *LEFT_OUT, *OUTCOMES)}
    if not with_outcomes:
        totals = {name: count for name, count in totals.items() if name not in OUTCOMES}
    elif not loops[0].may_write and totals["not_sent"] == sum(totals[name] for name in OUTCOMES):
        # Nothing is due from it, and no later step has sent any of its records.
        del totals["not_sent"]
    shown = {name.replace("_", " "): count for name, count in totals.items() if count or name == "read"}
    return ", ".join(f"{count:,} {name}" for name, count in shown.items())


def _print_batches(loop: LoopSummary, partial: set[int]) -> None:
    from msgspec.structs import replace

    from orchestrate.ledger.listing import each_batch

    # Batches that are still packed all ended alike, so only those at either end can be notable.
    packed = [at for at, some in enumerate(loop.listed) if hasattr(some, "batches")]
    passed_over = set(packed[_BATCHES_SHOWN:-1])
    batches = list(each_batch(some for at, some in enumerate(loop.listed) if at not in passed_over))
    batches = [replace(batch, outcome="partial") if batch.number in partial else batch for batch in batches]
    shown = batches if loop.batch_count <= _BATCHES_SHOWN else _notable(batches)
    heading = ("batch", "records", "bytes", "key", "sum", "outcome")
    table(heading if loop.may_write else heading[:-1], map(_row, shown), "  ")
    if len(shown) < loop.batch_count:
        say(f"  … and {loop.batch_count - len(shown):,} more; --json lists them all.")


def _notable(batches: Sequence[BatchSummary]) -> list[BatchSummary]:
    """Pick the first and last batches, and those whose outcome differs from the first one's."""
    odd = [batch for batch in batches if batch.outcome != batches[0].outcome][: _BATCHES_SHOWN // 2]
    numbers = {batch.number for batch in (*batches[:5], *odd, *batches[-2:])}
    return [batch for batch in batches if batch.number in numbers]


def _row(batch: BatchSummary) -> tuple[object, ...]:
    key = ", ".join(_quoted(str(part)) for part in batch.key or ())
    total = "" if batch.sum is None else f"{batch.sum:f}"
    return batch.number, batch.count, batch.bytes, key, total, batch.outcome.replace("_", " ")


def _quoted(key: str) -> str:
    """Put a key in quotes if it is empty or has blanks around it."""
    return key if key and key == key.strip() else f'"{key}"'


def _print_files(summary: Summary) -> None:
    if documents := summary.documents:
        names = sorted(Path(document.path).name for document in documents)
        listed = ", ".join(names) if len(names) <= _DOCUMENTS_SHOWN else counted(len(names), "file")
        say(f"Wrote {listed} to {_short(Path(documents[0].path).parent)}")
    for path in summary.reject_files:
        say(f"Records to correct and load again: {_short(Path(path))}")


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _leave_out_unprintable_outputs(summary: Summary) -> None:
    """The run is over, so its result must be shown even if a Python step gave an object that has no text."""
    from orchestrate.data import to_json

    for name, value in list(summary.outputs.items()):
        try:
            to_json(value)
        except EvaluationError as error:
            del summary.outputs[name]
            summary.warnings.append(Problem("output_not_shown", f'The output "{name}" is not shown: {error}'))


def show(summary: Summary, as_json: bool) -> None:
    _leave_out_unprintable_outputs(summary)
    if as_json:
        for piece in summary.json_pieces():
            click.echo(piece, nl=False)
        click.echo()
    else:
        print_summary(summary)


def finish(summary: Summary, as_json: bool) -> NoReturn:
    show(summary, as_json)
    if as_json:
        print_problems((), summary.errors)
    sys.exit(summary.exit_code)


def refuse(error: OrchestrateError, as_json: bool, status: str = "invalid") -> NoReturn:
    from orchestrate.ledger.summary import Summary

    finish(Summary(None, status, errors=error.problems), as_json)
