"""orchestrate init"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrate.cli.output import print_problems, say, table
from orchestrate.cli.reading import ReadsAFile, document_from
from orchestrate.errors import counted
from orchestrate.system import shell_word

if TYPE_CHECKING:
    from orchestrate.scaffold.draft import Draft
    from orchestrate.scaffold.rows import MappingRow

_SHAPES = {
    "list": "Each record becomes one {record}, and a request holds a batch of them.",
    "lines": 'Each record becomes one {record}, and a request holds those with the same "{key}".',
    "single": "Each record becomes one request.",
}


@click.command(
    "init", cls=ReadsAFile, short_help="Write a first flow from a WSDL and a data file, or copy a sample."
)
@click.argument("folder", metavar="[DIR]", required=False)
@click.option("--wsdl", metavar="FILE_OR_URL", help="The service's WSDL.")
@click.option("--operation", metavar="NAME", help="The operation that takes the records.")
@click.option("--data", metavar="FILE", help="The records to load.")
@click.option("--items", metavar="PATH", help="The records in FILE, by XPath or JSONPath. Found if evident.")
@click.option(
    "--key", metavar="COLUMN", multiple=True, help="What identifies a record. Repeat it for several."
)
@click.option("--sample", metavar="NAME", help="Instead: copy a sample, such as import-applicants.")
def init(folder: str | None, sample: str | None, **options: Any) -> None:
    """Write a flow, its child flow, a mapping table and a test into DIR. No file is ever overwritten.

    DIR is named after the operation or the sample, unless given.

    \b
    Example:
      orchestrate init --wsdl Recruiting.wsdl --operation Import_Applicant --data applicants.csv
    """
    given = [name for name, value in options.items() if value not in (None, False, ())]
    lacking = [f"--{name}" for name in ("wsdl", "operation", "data") if name not in given]
    if sample is not None and given:
        raise click.UsageError(f"--sample goes alone. Remove --{given[0].replace('_', '-')}.")
    if sample is not None:
        _copy_sample(sample, Path(folder or sample))
    elif lacking:
        raise click.UsageError(f"give {' and '.join(lacking)}, or else --sample import-applicants.")
    elif options["data"] == "-" or Path(options["data"]).is_fifo():
        raise click.UsageError("the flow must read --data again. Save it as a file.")
    else:
        _scaffold(folder, **options)


def _copy_sample(name: str, folder: Path) -> None:
    from orchestrate.scaffold.files import FLOW, sample_files, write_new

    write_new(folder, files := sample_files(name))
    say(f"Wrote {', '.join(files)} in {folder}.")
    if FLOW in files:
        say(f"\nNext:\n  orchestrate run {shell_word(folder / FLOW)} --sandbox")


def _scaffold(
    named: str | None, wsdl: str, operation: str, data: str, items: str | None, key: list[str], **options: Any
) -> None:
    from orchestrate.connectors.wsdls import load_wsdl
    from orchestrate.scaffold.draft import Draft
    from orchestrate.scaffold.files import files_of, flow_name, write_new

    if (document := document_from(data, **options)).path is None:
        raise click.UsageError("give --data one of these files. The flow's input then takes them all.")
    draft = Draft(load_wsdl(wsdl), operation, document, items, key)
    folder = Path(named or flow_name(operation))
    write_new(folder, files := files_of(draft, wsdl, folder))
    say(f"Wrote {', '.join(files)} in {folder}.")
    _print_places(draft)
    _print_next(draft, folder)
    print_problems(draft.warnings(), ())


def _print_places(draft: Draft) -> None:
    from orchestrate.scaffold.matching import shortened

    kind, record, key = draft.shape
    say(_SHAPES[kind].format(record=record.name, key=key and key.label) + "\n")
    uses = sorted(draft.table.uses, key=lambda use: draft.columns.index(use[0]))
    table(("Column", "Went to", "As"), ((c.label, shortened(row.path), row.id_type) for c, row in uses))
    numbered, grounds = list(enumerate(draft.table.rows, 2)), draft.table.grounds
    if inferred := [
        (str(at), _subject(row), grounds[row.path]) for at, row in numbered if row.path in grounds
    ]:
        say()
        table(("Row to check", "For", "Placed by"), inferred)
    if open_rows := [(str(number), _subject(row), row.notes) for number, row in numbered if row.is_open]:
        say()
        table(("Open row", "For", "To decide"), open_rows)


def _subject(row: MappingRow) -> str:
    return row.column or row.expression or row.for_each or "/".join(row.path.split("/")[-2:])


def _print_next(draft: Draft, folder: Path) -> None:
    from orchestrate.scaffold.files import FLOW, TABLE

    flow = shell_word(folder / FLOW)
    if inferred := len(draft.table.grounds):
        rows = counted(inferred, "row")
        say(f"\nCheck {rows} of {folder / TABLE}, placed by less than the field's own name or ID type.")
    if count := sum(row.is_open for row in draft.table.rows):
        say(f"\nThe flow does not run yet: {folder / TABLE} has {counted(count, 'open row')}.")
        say("Replace each ? there. For a column that is not to be sent, write - as its path. Then:")
        say(f"  orchestrate check {flow}")
    else:
        say("\nNext:")
    say(f"  orchestrate test {shell_word(folder)}")
    say(f"  orchestrate plan {flow} --sandbox --out requests")
    if draft.is_workday:
        say(f"  orchestrate run {flow} --sandbox")
    if not count:
        variables = (
            "WORKDAY_URL, WORKDAY_USERNAME and WORKDAY_PASSWORD" if draft.is_workday else "SERVICE_URL"
        )
        say(f"Then set {variables}, and load for real:\n  orchestrate run {flow}")
