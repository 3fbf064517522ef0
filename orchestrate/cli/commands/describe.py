"""orchestrate describe"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrate.cli.output import say, table
from orchestrate.errors import counted

if TYPE_CHECKING:
    from orchestrate.scaffold.describing import RequestField

_CHOICES_SHOWN = 6


@click.command(
    "describe", short_help="List the fields of a WSDL's operation, or write a blank workbook for it."
)
@click.option("--wsdl", metavar="FILE_OR_URL", required=True, help="The service's WSDL.")
@click.option("--operation", metavar="NAME", help="The operation. Without it, the operations are listed.")
@click.option("--workbook", metavar="FILE.xlsx", help="Write a blank workbook, with a column for each field.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every ID type.")
def describe(wsdl: str, operation: str | None, workbook: str | None, as_json: bool) -> None:
    """List an operation's fields by their paths in a mapping table, with what is required and the ID types.

    \b
    Example:
      orchestrate describe --wsdl Human_Resources.wsdl --operation Put_Location --workbook locations.xlsx
    """
    from orchestrate.connectors.wsdls import load_wsdl
    from orchestrate.mapping.outline import request_of
    from orchestrate.scaffold.describing import blank_workbook, fields_of
    from orchestrate.scaffold.files import write_new

    if workbook and not (operation and workbook.lower().endswith(".xlsx")):
        raise click.UsageError("--workbook takes a name that ends in .xlsx, and needs --operation.")
    service = load_wsdl(wsdl)
    if operation is None:
        for line in [json.dumps({"operations": service.operations})] if as_json else service.operations:
            say(line)
        return
    fields = list(fields_of(root := request_of(service, operation)))
    if workbook:
        write_new(Path(workbook).parent, {Path(workbook).name: blank_workbook(root, operation)})
    if as_json:
        say(json.dumps({"operation": operation, "fields": list(map(_as_json, fields))}))
        return
    say(f"{operation} has {counted(len(fields), 'field')}.\n")
    table(("Type", "Required", "Path, and its ID types or values"), _rows(fields))
    if workbook:
        say(f"\nWrote {workbook}. Fill it in, and give it to `orchestrate init` as --data.")


def _as_json(field: RequestField) -> dict[str, object]:
    holder = field.required_with
    return {
        "path": field.path,
        "type": field.type,
        "required": field.is_required,
        "required_with": holder.name if holder and not field.is_required else None,
        "repeats": [step.name for step in field.node.path if step.repeats and step.name != "ID"],
        "id_types" if field.type == "reference" else "values": field.choices,
    }


def _rows(fields: list[RequestField]) -> Iterator[tuple[str, str, str]]:
    from orchestrate.mapping.outline import path_of

    listed = {field.node for field in fields}
    for field in fields:
        for part in field.node.path[1:-1]:
            if part.repeats and part not in listed and part.name != "ID":
                listed.add(part)
                yield "part (repeats)", "", path_of(part)
        shown, more = field.choices[:_CHOICES_SHOWN], len(field.choices) - _CHOICES_SHOWN
        choices = f"  ({', '.join(shown)}{f' and {more} more' * (more > 0)})" if shown else ""
        is_either = field.node.required and field.node.parent and field.node.parent.kind == "choice"
        required = (
            "yes"
            if field.is_required
            else "in its part"
            if field.required_with
            else "or another" * bool(is_either)
        )
        yield field.type + " (repeats)" * field.node.repeats, required, field.path + choices
