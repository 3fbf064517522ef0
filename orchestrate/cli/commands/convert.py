"""orchestrate convert"""

from __future__ import annotations

from pathlib import Path

import click

from orchestrate.cli.commands.flows import tenant_file
from orchestrate.cli.output import print_problems, say
from orchestrate.errors import FlowError, Problem


@click.command("convert", short_help="Turn a Workday export into a YAML flow.")
@click.argument("file", metavar="EXPORT")
@click.option("--out", metavar="DIR", default=".", help="The folder for the files, if not the current one.")
@click.option("--overwrite", is_flag=True, help="Replace files of the same names.")
@tenant_file
def convert(file: str, out: str, overwrite: bool, tenant: str | None) -> None:
    """Write EXPORT as a YAML flow that gives the same results.

    Its children, subflows and long templates become files beside it. The tenant file's values go into it.

    \b
    Example:
      orchestrate convert Import.orchestration --out import
    """
    from orchestrate.flows import load
    from orchestrate.flows.exports.conversion import write_conversion
    from orchestrate.flows.exports.exported import ExportedFlow

    flow = load(file, tenant)
    if not isinstance(flow, ExportedFlow):
        raise FlowError("this is a YAML flow already. Give an .orchestration file.", file)
    for path in write_conversion(flow.translation, Path(out), overwrite):
        say(f"Wrote {path}")
    lacking = [
        str(wanted.need)
        for wanted in flow.wanted()
        if (wanted.required or wanted.guessed) and not (wanted.supplied or wanted.need.is_input)
    ]
    cause = f"The flow lacks {', '.join(lacking)}. Add that to the tenant file, and convert again."
    print_problems(flow.warnings() + ([Problem("tenant_value", cause)] if lacking else []), ())
