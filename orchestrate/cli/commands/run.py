"""The commands that start a flow: plan and run."""

from __future__ import annotations

from typing import Any

import click

from orchestrate.cli import common
from orchestrate.cli.summary import finish

starting = common.together(
    click.argument("file", metavar="FLOW"),
    common.inputs("One of the flow's inputs."),
    click.option("--sandbox", is_flag=True, help="Point every connection at a sandbox started for this run."),
    click.option("--env", metavar="NAME", help="The environment to run against."),
    click.option("--confirm", metavar="NAME", help="The environment's name again, if it is production."),
    click.option(
        "--check-references", is_flag=True, help="First ask Workday for every id that the requests refer to."
    ),
    click.option(
        "--references", metavar="FILE.csv", help="With --sandbox: the ids that it knows, by type and id."
    ),
    common.tenant_file,
    common.outputs,
)


def _start(
    file: str, tenant: str | None, inputs: dict[str, Any], as_json: bool, plan: bool, **options: Any
) -> None:
    with common.loading(inputs.values()):
        from orchestrate.flows import load

        flow = load(file, tenant)
    for name in inputs.keys() & flow.inputs.keys():
        if isinstance(inputs[name], list) and flow.inputs[name].type != "file":
            raise click.BadParameter(f'give "{name}" once. Only a file can be many.', param_hint="--input")
    with common.run_options(**options) as chosen:
        summary = (flow.plan if plan else flow.run)(inputs, **chosen)
    finish(summary, as_json)


@click.command("plan", short_help="Run a flow with every write held back.")
@starting
@common.skip_sent_by
@common.running
def plan(**options: Any) -> None:
    """Run FLOW with every write held back. Reads still happen. --out gets the request bodies, secrets masked.

    \b
    Example:
      orchestrate plan flow.yaml --input source=applicants.csv --out requests
    """
    _start(plan=True, **options)


@click.command("run", short_help="Check a flow's batches, then run it.")
@starting
@common.skip_sent_by
@common.again
@common.name
@common.running
def run(**options: Any) -> None:
    """Run FLOW. Nothing is sent until the whole source has been read, cut, folded and checked.

    \b
    Example:
      orchestrate run flow.yaml --input source=applicants.csv --sandbox
    """
    _start(plan=False, **options)
