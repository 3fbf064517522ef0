"""orchestrate batch"""

from __future__ import annotations

from typing import Any

import click
from click import option

from orchestrate.cli import common
from orchestrate.cli.reading import ReadsAFile
from orchestrate.cli.summary import finish
from orchestrate.plugins import load_plugins

POSITIVE = click.IntRange(min=1)


@click.command("batch", cls=ReadsAFile, short_help="Cut files into batches; count, write or post them.")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@common.items
@option("--ns", multiple=True, metavar="PREFIX=URI", help="A namespace prefix for paths.")
@option("--filter", metavar="EXPR", help="Keep only the records for which this holds.")
@option("--size", type=POSITIVE, metavar="N", help="The most records in a batch.")
@option("--max-bytes", type=POSITIVE, metavar="N", help="The most bytes in a batch.")
@option("--keep-together", metavar="EXPR", help="Records that share this value share a batch.")
@option("--break-at", metavar="EXPR", help="A record for which this holds starts a batch.")
@option("--break-after", metavar="EXPR", help="A record for which this holds ends a batch.")
@option("--drop-leading", is_flag=True, help="Leave out the records before the first break.")
@option(
    "--group-by", multiple=True, metavar="EXPR", help="A batch for each value. End with ` desc` to reverse."
)
@option("--distinct-keys", is_flag=True, help="Keys that differ only in case or blanks are meant to.")
@option("--sort-by", multiple=True, metavar="EXPR", help="Order each batch. End with ` desc` to reverse.")
@option("--locale", metavar="NAME", help="Whose rules order text.  [default: en_US]")
@option("--sum", metavar="EXPR", help="An amount to add up exactly.")
@option("--key", metavar="EXPR", help="What identifies a record. It must be unique.")
@option("--expect", metavar="N", help="Stop unless this many records are read.")
@option("--expect-sum", metavar="AMOUNT", help="Stop unless --sum comes to this.")
@option("--schema", metavar="XSD", help="Stop unless every batch is valid against this.")
@option("--skip-invalid", is_flag=True, help="Set invalid records aside, and go on with the rest.")
@option("--header", metavar="TEXT", help="What comes before a batch's records.")
@option("--footer", metavar="TEXT", help="What comes after them.")
@option("--between", metavar="TEXT", help="What comes between two records.")
@option("--template", metavar="FILE", help="What each record becomes. Its extension gives the format.")
@common.outputs
@option("--post", metavar="URL", help="Send each batch here.")
@option("--soap", is_flag=True, help="Send it as a SOAP payload, and await a Workday import's result.")
@option("--wsdl", metavar="FILE", help="As --soap, checking each request against this WSDL.")
@option("--username", metavar="NAME", help="The user to sign in as.")
@option("--password-env", metavar="VARIABLE", help="The environment variable that holds the password.")
@option("--token-env", metavar="VARIABLE", help="The environment variable that holds a bearer token.")
@option("--timeout", metavar="DURATION", help="How long one request may take.  [default: 5m]")
@option("--rate-limit", metavar="RATE", help="The most requests, such as 5/s.")
@option("--safe-to-repeat", is_flag=True, help="Sending a batch twice does no harm.")
@option("--results", metavar="YAML", help="How the reply gives each record's outcome, as a step's `results`.")
@option("--trust-status", is_flag=True, help="A 2xx accepts the batch, whatever the reply says.")
@option("--halve", is_flag=True, help="Halve a refused batch to find its bad records.")
@option("--skip-delivered", is_flag=True, help="Hold back records whose --key was delivered before.")
@option("--skip-unchanged", is_flag=True, help="Send only what is new, or differs from its last delivery.")
@option(
    "--group-parts",
    type=click.Choice(["add", "replace"]),
    help="Whether a part of a group adds to what the server has of that group, or replaces it.",
)
@option("--resend-delivered", is_flag=True, help="Send delivered keys again. Else they stop the run.")
@option("--destination", metavar="NAME", help="A name for where --post writes, where that is in doubt.")
@option("--continue-on-failure", is_flag=True, help="Go on after a failed batch.")
@option("--plan", is_flag=True, help="Check everything, and send nothing.")
@common.skip_sent_by
@common.again
@common.name
@common.running
def batch(files: tuple[str, ...], plan: bool, as_json: bool, **options: Any) -> None:
    """Cut FILE ("-" for standard input) into batches. With neither --out nor --post, only count them.

    Several files, a folder, a glob in quotes or a zip archive are read as one source.

    \b
    Example:
      orchestrate batch workers.xml --filter 'item.Status == "Active"' --size 1000 --out batches
    """
    with common.loading(files):
        from orchestrate.flows.batch_command import batch_flow

    load_plugins()
    of_the_run = {
        name: options.pop(name)
        for name in ("out", "overwrite", "rejects", "again", "skip_sent_by", "name", "log", "cluster")
    }
    planned_requests = plan and options["post"] is not None
    flow = batch_flow({**options, "store": of_the_run["out"] is not None and not planned_requests})
    with common.run_options(**of_the_run) as chosen:
        summary = (flow.plan if plan else flow.run)({"source": files}, **chosen)
    if options["post"] is None and of_the_run["out"] is None:  # Counting is done to look, as a plan is.
        summary.warnings, summary.notes = summary.notes + summary.warnings, []
    finish(summary, as_json)
