"""The commands that look at stored runs."""

from __future__ import annotations

from functools import partial
from itertools import starmap
from operator import attrgetter
from typing import TYPE_CHECKING

import click

from orchestrate.cli import common, summary
from orchestrate.cli.output import in_pieces, indented, print_problems, say, table
from orchestrate.errors import FlowError, Problem, counted
from orchestrate.outcomes import LEFT_OUT, OUTCOMES

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from orchestrate.ledger.entries import PartEntry, WriteEntry
    from orchestrate.ledger.evidence import RecordEvidence
    from orchestrate.ledger.history import BatchDetails, Run

_OUTCOMES = (*OUTCOMES, *sorted(LEFT_OUT, reverse=True))
_WRITE_HEADING = ("write", "destination", "outcome", "other outcomes", "import", "message")


def _print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value))


@click.command("runs", short_help="List the stored runs.")
@common.as_json
def runs(as_json: bool) -> None:
    """List the runs in $ORCHESTRATE_HOME, newest first.

    \b
    Example:
      orchestrate runs --json
    """
    from orchestrate.ledger import history
    from orchestrate.ledger.evidence import timestamp

    heading, stored = (
        ("run", "status", "flow", "mode", "user", "started", "name", "environment"),
        history.runs(),
    )
    rows = [
        (r.id, r.status, r.flow, r.mode, r.user, timestamp(r.started), r.name, r.environment) for r in stored
    ]
    pairs = [(row, run.targets or ()) for row, run in zip(rows, stored, strict=True)]
    if as_json:
        _print_json(
            [dict(zip(heading, row, strict=True), targets=[t._asdict() for t in to]) for row, to in pairs]
        )
    elif rows:
        table((*heading, "target"), [(*row, ", ".join(map(str, to))) for row, to in pairs])
    else:
        say("There are no runs yet.")


@click.command("show", short_help="Show a run, one of its batches or one record.")
@common.run_id
@common.one_batch
@click.option("--record", metavar="KEY", help="What happened to this record: its key, else its number.")
@common.as_json
def show(run: str, batch: str | None, record: str | None, as_json: bool) -> None:
    """Show RUN (an id, a child's id, or "last"), one of its batches, or one of its records.

    \b
    Example:
      orchestrate show last --record APP-0042
    """
    from orchestrate.ledger.history import Run

    stored = Run(run)
    if record is not None:
        if not (found := list(stored.records(record=record))):
            fix = "Give its key, or its number if it has none."
            raise FlowError(f'Run {stored.id} has no record "{record}". {fix}')
        _print_records(lambda: found, as_json)
    elif batch is not None:
        details = stored.batch(batch)
        if as_json:
            _print_json(details._asdict())
        else:
            _print_batch(details)
    else:
        result = stored.summary()
        if not as_json:
            _print_evidence(stored)
            for note in result.notes:
                say(f"note: {indented(note.message)}")
        summary.show(result, as_json)


def _print_evidence(stored: Run) -> None:
    from orchestrate.ledger.evidence import timestamp

    run = stored.details
    say(f"{run.flow} ({run.mode}), started {timestamp(run.started)} by {run.user}")
    for name, url in run.destinations.items():
        say(f"  {name}: {url}")
    for path, digest in (run.files or {}).items():
        say(f"  {digest[:16]}  {path}")
    for entry in stored.logs():
        say(f"  {timestamp(entry.time)} {entry.level.upper()} {entry.address}: {entry.message}")


def _print_batch(details: BatchDetails) -> None:
    from orchestrate.ledger.evidence import timestamp

    batch = details.batch
    say(f"{details.address}: {counted(batch.count, 'record')}, {counted(batch.bytes, 'byte')}")
    passes = [_pass_row(part, batch.count) for part in details.parts]
    attempts = [
        (each.address, timestamp(each.started), each.verdict, each.message) for each in details.attempts
    ]
    _section(("pass", "records", "because of", "state", "error"), passes)
    _section(_WRITE_HEADING, [_write_row(write) for write in details.writes])
    _section(("attempt", "time", "result", "message"), attempts)
    _section(("child run", "flow", "status"), [(run.id, run.flow, run.status) for run in details.children])
    _section(("log", "level", "message"), [(log.address, log.level, log.message) for log in details.logs])
    _section(("document", "file"), [(document.title, document.path) for document in details.documents])


def _section(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say()
        table(heading, rows, "  ")


def _pass_row(part: PartEntry, count: int) -> tuple[object, ...]:
    error = part.errors[0].message if part.errors else ""
    return part.address, len(part.positions or ()) or count, part.reason, part.state, error


def _write_row(write: WriteEntry) -> tuple[object, ...]:
    judgement = write.judgement
    others = len(judgement.exceptions) or ""
    return write.address, write.destination, judgement.outcome, others, write.receipt, judgement.message


def _print_records(read: Callable[[], Iterable[RecordEvidence]], as_json: bool) -> None:
    """There may be millions, so they are never all held."""
    import msgspec

    from orchestrate.ledger.evidence import RecordEvidence

    if as_json:
        as_object, opening = msgspec.defstruct("Record", RecordEvidence._fields, gc=False), b"["
        for some in in_pieces(starmap(as_object, read())):
            click.echo(opening + msgspec.json.encode(some)[1:-1], nl=False)
            opening = b","
        click.echo(b"[]" if opening == b"[" else b"]")
        return
    shown = ["loop", "record", "key", "line", "batch", "outcome", "known_by", "import_id", "message"]
    sources = set(map(attrgetter("loop", "source"), read()))
    if len(sources) > len({loop for loop, _ in sources}):
        shown.insert(3, "source")
    shown += ["server_id", "warning"]
    table(shown, map(attrgetter(*shown), read()))


@click.command("records", short_help="List what happened to each record of a run.")
@common.run_id
@click.option("--outcome", type=click.Choice(_OUTCOMES), help="Only the records with this outcome.")
@click.option("--out", metavar="FILE.csv", help="Write them as CSV, or as Excel for FILE.xlsx.")
@common.as_json
def records(run: str, outcome: str | None, out: str | None, as_json: bool) -> None:
    """List each record of RUN with its key, source line, batch and outcome, and how that is known.

    \b
    Example:
      orchestrate records last --out evidence.csv
    """
    from orchestrate.ledger.history import Run

    if out is None:
        _print_records(partial(Run(run).records, outcome), as_json)
    else:
        click.echo(f"Wrote {Run(run).write_records(out, outcome)}", err=as_json)


@click.command("purge", short_help="Delete the payloads of a run, or of old runs, and keep the evidence.")
@click.argument("run", metavar="[RUN]", required=False)
@click.option(
    "--older-than", metavar="AGE", help="In place of RUN: every run that ended this long ago, as 30d."
)
@click.option("--unfinished", is_flag=True, help="With --older-than, also those that could still go on.")
def purge(run: str | None, older_than: str | None, unfinished: bool) -> None:
    """Delete the batches, replies, documents and reject files that RUN keeps. It cannot be resumed after.

    Outcomes, keys, hashes and messages stay, and so does the guard against sending its batches again.

    \b
    Example:
      orchestrate purge --older-than 30d
    """
    from orchestrate.ledger.history import Run, purge_older_than

    if (run is None) == (older_than is None) or (unfinished and run):
        raise click.UsageError("Give either RUN or --older-than AGE.")
    if run is None:
        purged, left = purge_older_than(str(older_than), unfinished)
        say(f"Purged {counted(len(purged), 'run')}. The evidence stays.")
        for id_, why in left.items():
            say(f"Left {id_}: {why}")
        return
    stored = Run(run)
    stored.purge()
    say(f"Purged run {stored.id}. `orchestrate records {stored.id}` still lists its evidence.")


@click.command("forget", short_help="Say that a destination was refreshed, and holds nothing from us.")
@click.argument("destination", metavar="URL_OR_NAME")
@click.option("--yes", is_flag=True, help="Do it. Without this, it only counts.")
@click.option("--confirm", metavar="NAME", help="The environment's name, if it is marked as production.")
def forget(destination: str, yes: bool, confirm: str | None) -> None:
    """Forget what was delivered to a URL, or to the destination, environment or Workday tenant of that name.

    Its records can then be sent again, and its unfinished runs are closed. Every run's evidence stays.

    \b
    Example:
      orchestrate forget https://impl.example.com/ccx/service/acme2 --yes
    """
    import orchestrate

    found = orchestrate.forget(destination)
    say(f"The register holds {counted(found.records, 'record')} at {', '.join(found.places)}.")
    if found.closed:
        say(f"Unfinished runs, which forgetting closes: {', '.join(found.closed)}")
    if not yes:
        confirming = "".join(f" --confirm {name}" for name in found.production)
        raise FlowError(f"Nothing was forgotten. To forget them, add --yes{confirming}.", code="confirm")
    orchestrate.forget(destination, yes=True, confirm=confirm)
    say("Forgotten.")


@click.command("report", short_help="Write a plan's or a run's report, as one HTML file.")
@common.run_id
@click.option("--out", metavar="FILE.html", required=True, help="The file to write.")
@click.option("--contents", is_flag=True, help="Include the records themselves.")
def report(run: str, out: str, contents: bool) -> None:
    """Write the report of RUN (an id, or "last"): its verdict, where every record went, and the evidence.

    The file stands alone, makes no network request, and is readable by its owner only.

    \b
    Example:
      orchestrate report last --out report.html
    """
    from orchestrate.ledger.history import Run
    from orchestrate.ledger.outer import why_contents_are_gone
    from orchestrate.report import write_report

    written = write_report(run, out, contents=contents)
    with Run(run).journal() as journal:
        if contents and (gone := why_contents_are_gone(journal)):
            print_problems([Problem("contents_gone", f"{gone} The report is without them.")], ())
    say(f"Wrote {written}")
