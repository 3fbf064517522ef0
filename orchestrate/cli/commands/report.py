"""The command that writes a run's report."""

from __future__ import annotations

import click

from orchestrate.cli import common
from orchestrate.cli.output import print_problems, say
from orchestrate.errors import Problem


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
    from orchestrate.report import write_report
    from orchestrate.report.facts import why_contents_are_gone

    written = write_report(run, out, contents=contents)
    with Run(run).journal() as journal:
        if contents and (gone := why_contents_are_gone(journal)):
            print_problems([Problem("contents_gone", f"{gone} The report is without them.")], ())
    say(f"Wrote {written}")
