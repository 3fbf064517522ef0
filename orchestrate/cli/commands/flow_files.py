"""The commands that work on flow files without running them: check, convert and schema."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrate.cli import common
from orchestrate.cli.output import print_problems, say, table
from orchestrate.errors import FlowError, OrchestrateError, Problem
from orchestrate.plugins import load_plugins

if TYPE_CHECKING:
    from orchestrate.flows.exports.exported import ExportedFlow


def _write_skeleton(flow: ExportedFlow, target: Path) -> None:
    from orchestrate.flows.exports.conversion import as_yaml
    from orchestrate.flows.exports.tenant import skeleton

    text = as_yaml(skeleton((wanted.need for wanted in flow.wanted()), flow.translation.labels))
    try:
        with target.open("x", encoding="utf-8", newline="") as file:
            file.write(text)
    except FileExistsError:
        raise FlowError(
            "this tenant file exists. Add to it, or name a new one with --tenant.", target
        ) from None


def _checked(file: str, tenant: str | None, skeleton: bool, warnings: list[Problem]) -> dict[str, Any]:
    from orchestrate.flows import load
    from orchestrate.flows.exports.exported import ExportedFlow
    from orchestrate.flows.exports.tenant import own_tenant_file, tenant_file_for
    from orchestrate.flows.mapped_files import lacking_columns

    flow = load(file, None if skeleton else tenant)
    flow.refuse_ignored_options()
    if not isinstance(flow, ExportedFlow):
        if skeleton:
            raise FlowError("--skeleton is for Workday's exports. A YAML flow declares its inputs.", file)
        if problems := dict.fromkeys(lacking_columns(flow)):
            raise FlowError(problems)
        return {"file": file, "needs": []}
    warnings += flow.warnings()
    needs = [
        {**need._asdict(), "required": required, "supplied": supplied, "guessed": guessed}
        for need, required, supplied, guessed in flow.wanted()
    ]
    if skeleton:
        target = Path(tenant) if tenant else tenant_file_for(Path(file)) or own_tenant_file(Path(file))
        _write_skeleton(flow, target)
        return {"file": file, "needs": needs, "skeleton": str(target)}
    return {"file": file, "needs": needs}


def _state(need: dict[str, Any]) -> str:
    if need["guessed"]:
        return "guessed"
    return "given" if need["supplied"] else "missing" if need["required"] else "not given"


def _print(checked: dict[str, Any]) -> None:
    say(f"{checked['file']}: no mistakes found.")
    rows = [(need["section"], need["name"], _state(need)) for need in checked["needs"]]
    table(("From the tenant file", "Name", "Value"), rows, indent="  ")
    if "skeleton" in checked:
        say(f"Wrote {checked['skeleton']}. Fill it in.")


@click.command("check", short_help="Find the mistakes in flows, without running them.")
@click.argument("files", metavar="FLOW...", nargs=-1, required=True)
@common.tenant_file
@click.option("--skeleton", is_flag=True, help="Write an export's tenant file, with a blank for each need.")
@common.as_json
def check(files: tuple[str, ...], tenant: str | None, skeleton: bool, as_json: bool) -> None:
    """Report every mistake in each FLOW and its children, and list what an export needs from a tenant.

    Nothing is run or called.

    \b
    Example:
      orchestrate check flow.yaml Import.orchestration
    """
    flows: list[dict[str, Any]] = []
    warnings: list[Problem] = []
    errors: dict[Problem, None] = {}
    for file in common.matching(files):
        try:
            flows.append(_checked(file, tenant, skeleton, warnings))
        except OrchestrateError as error:
            errors |= dict.fromkeys(error.problems)
    if as_json:
        problems = {"warnings": [w._asdict() for w in warnings], "errors": [e._asdict() for e in errors]}
        status = "invalid" if errors else "succeeded"
        click.echo(json.dumps({"run": None, "status": status, **problems, "loops": [], "flows": flows}))
    for checked in () if as_json else flows:
        _print(checked)
    print_problems(warnings, errors)
    sys.exit(2 if errors else 0)


@click.command("convert", short_help="Turn a Workday export into a YAML flow.")
@click.argument("file", metavar="EXPORT")
@click.option("--out", metavar="DIR", default=".", help="The folder for the files, if not the current one.")
@click.option("--overwrite", is_flag=True, help="Replace files of the same names.")
@common.tenant_file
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


@click.command("schema", short_help="Print the JSON Schema of flow files.")
@click.option("--tests", is_flag=True, help="That of test files instead.")
def schema(tests: bool) -> None:
    """Print the JSON Schema of flow files, with which an editor completes and checks them.

    \b
    Example:
      orchestrate schema > flow.schema.json
    """
    from orchestrate.flows.schema import json_schema
    from orchestrate.testing.suite import Suite

    load_plugins()
    click.echo(json.dumps(json_schema(Suite) if tests else json_schema(), indent=2))
