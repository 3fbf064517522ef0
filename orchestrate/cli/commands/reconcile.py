"""orchestrate reconcile"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from heapq import nsmallest
from itertools import islice
from typing import TYPE_CHECKING, Any

import click
from click import option

from orchestrate.cli import common
from orchestrate.cli.output import print_problems, say, table
from orchestrate.cli.reading import ReadsAFile, document_from
from orchestrate.errors import counted

if TYPE_CHECKING:
    from orchestrate.ledger.reconciled import Finding
    from orchestrate.reconcile import Reconciliation

_RUNS_NAMED = 3
_SHOWN = 50
_IN_JSON = 10_000
_HEADING = ("finding", "key", "place", "column", "field", "sent", "server", "note")


@click.command("reconcile", cls=ReadsAFile, short_help="Read a load back, and compare it with what was sent.")
@common.run_id
@option("--against", metavar="FILE_OR_URL", help="The server's records, in place of the flow's read_back.")
@common.items
@option("--key", metavar="EXPR", help="The key of a server's record, if it is not where the request had it.")
@option("--step", metavar="NAME", help="The step or loop to compare, where several wrote.")
@common.inputs("An input of the read-back, such as a secret that the run did not keep.")
@option("--out", metavar="FILE.xlsx", help="Write the sign-off workbook.")
@option("--settle", is_flag=True, help="Settle the unknown records by what the server has.")
@option("--reload", metavar="FILE", help="Write the missing and different records, to be loaded again.")
@option(
    "--resend-missing",
    is_flag=True,
    help="With --reload: the missing ones await no approval, so let them go.",
)
@option(
    "--lookup-after",
    metavar="DURATION",
    help="How old a write must be for its absence to count.  [default: the step's lookup_after]",
)
@common.as_json
def reconcile(
    run: str,
    against: str | None,
    out: str | None,
    settle: bool,
    reload: str | None,
    resend_missing: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Read the records of RUN back, and name those that are missing, extra or different. It only reads.

    It exits 1 if a delivered record is missing or different.

    \b
    Example:
      orchestrate reconcile last --against export.csv --out sign-off.xlsx
    """
    from orchestrate.connectors.urls import is_absolute
    from orchestrate.reconcile import reconcile_run
    from orchestrate.reconcile.reconciliation import workbook_path

    if resend_missing and not reload:
        raise click.UsageError("--resend-missing lets a file of them through. Name that with --reload.")
    workbook = out and workbook_path(out)
    own = {name: options.pop(name) for name in ("items", "key", "step", "inputs", "lookup_after")}
    is_file = against is not None and not is_absolute(against)
    for name in (name for name, value in options.items() if value not in (None, False) and not is_file):
        raise click.UsageError(
            f"--{name.replace('_', '-')} says how to read a file. Name one with --against."
        )
    found = reconcile_run(run, document_from(str(against), **options) if is_file else against, **own)
    done = []
    if reload:
        paths = found.write_reload(reload, resend_missing=resend_missing)
        done += [f"Records to load again: {path}" for path in paths] or ["No record is to be loaded again."]
    if settle:
        settled = counted(found.settle(), found.counts.unit)
        advice = " ".join(dict.fromkeys(map(common.after_settling, found.to_resume)))
        done.append(f"Settled {settled}. {advice}" if advice else "Nothing was settled.")
    if workbook:
        done.append(f"Wrote {found.write_workbook(workbook)}")
    if as_json:
        _print_json(found)
    else:
        _print(found)
        for line in (*done, *_offers(found, bool(reload), resend_missing)):
            say(line)
    sys.exit(found.exit_code)


def _print_json(found: Reconciliation) -> None:
    import msgspec
    from msgspec.structs import asdict

    counts = asdict(found.counts)
    document = {
        "run": found.run,
        **{name: counts.pop(name) for name, _ in found.counts.usual_counts},
        **counts,
        "warnings": [warning._asdict() for warning in found.counts.warnings],
        "details": list(map(asdict, islice(found.findings(), _IN_JSON))),
    }
    click.echo(msgspec.json.encode(document))


def _print(found: Reconciliation) -> None:
    counts = found.counts
    order = {"missing": 0, "different": 1, "unknown": 2, "extra": 3}
    first = nsmallest(_SHOWN, found.findings(), key=lambda each: (order[each.kind], each.line))
    say(f"{counted(counts.sent, counts.unit)} delivered, {counts.read_back:,} read back: {counts.in_short}")
    for name, count in counts.rarer_counts:
        say(f"  {count:,} {name}")
    table(_HEADING, map(_row, first), "  ")
    if counts.findings > _SHOWN:
        say(f"  … and {counts.findings - _SHOWN:,} more. --out FILE.xlsx lists them all.")
    for total in counts.totals:
        server = (
            "no field of the server's holds it" if total.server is None else f"{total.server:f} on the server"
        )
        say(
            f"{total.name}: {total.sent:f} sent, {server}"
            + (f", {total.extra:f} more in extra records" if total.extra else "")
        )
    if counts.not_compared:
        say(f"Not compared: {', '.join(counts.not_compared)}")
    print_problems(counts.warnings, ())
    others = [run for run in counts.runs if run != found.run]
    named = counted(len(others), "other run") if others[_RUNS_NAMED:] else ", ".join(others)
    reloads = f" with {named}" if others else ""
    step = f", step {counts.step}" if counts.step else ""
    say(f"Run {found.run}{reloads}{step}: {counts.verdict}")


def _row(found: Finding) -> tuple[str, ...]:
    from orchestrate.connectors.redaction import clipped

    place = f"{found.source}:{found.line}" if found.line else found.source
    column = "" if found.column == found.field else found.column
    sent, server = clipped(found.sent, 60), clipped(found.server, 60)
    return found.kind, found.key, place, column, found.field, sent, server, found.note


def _offers(found: Reconciliation, has_file: bool, is_resending: bool) -> Iterator[str]:
    unit = found.counts.unit
    if found.may_settle:
        yield f"--settle would settle {counted(found.may_settle, f'unknown {unit}')} by what the server has."
    if found.too_recent_to_settle:
        some = counted(found.too_recent_to_settle, f"unknown {unit}")
        yield f"It is too soon to settle {some} as absent. Read back again once lookup_after has passed."
    if found.may_reload and not has_file:
        yield "--reload FILE writes the missing and different ones, to be loaded again."
    if has_file and found.missing and not is_resending:
        yield "The missing may await approval, so the guard holds them. If not, add --resend-missing."
    if is_resending and found.too_recent:
        some = counted(found.too_recent, f"missing {unit}")
        yield f"The guard still holds back {some}, sent within lookup_after of the read-back. Try later."
    if has_file and found.may_reload > found.missing:
        yield "Only a loop that updates (resend_delivered) sends the different ones."
        if is_resending and found.counts.released:
            yield "With skip_delivered, any other loop sends just the missing ones."
