"""orchestrate inspect"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from orchestrate.cli import common
from orchestrate.cli.output import print_problems, say, table
from orchestrate.cli.reading import ReadsAFile, document_from
from orchestrate.errors import counted

if TYPE_CHECKING:
    from orchestrate.scaffold.profile import Column, Profile

_EXAMPLES, _EXAMPLE_LENGTH = 3, 24


@click.command(
    "inspect", cls=ReadsAFile, short_help="Show a file's records and fields, and how to read them."
)
@click.argument("file")
@common.items
@common.as_json
def inspect_command(file: str, items: str | None, as_json: bool, **options: Any) -> None:
    """Show where the records of FILE are, and each field as the expression that reads it.

    \b
    Example:
      orchestrate inspect workers.xml --items /Workers/Worker
    """
    from orchestrate.scaffold.profile import inspect

    document = document_from(file, **options)
    profile = inspect(document, items)
    if as_json:
        click.echo(json.dumps(_as_data(profile)))
    else:
        _print(document.label, profile)
    print_problems(profile.warnings, ())


def _examples(column: Column) -> list[str]:
    return list(dict.fromkeys(column.sample))[:_EXAMPLES]


def _as_data(profile: Profile) -> dict[str, Any]:
    layout = profile.layout
    return {
        "format": layout.format,
        "items": layout.items_path,
        "records": profile.records,
        "invalid": profile.invalid,
        "separator": layout.separator if layout.format == "csv" else None,
        "sheet": layout.sheet,
        "sheets": profile.sheets,
        "namespaces": profile.namespaces,
        "candidates": [{"path": path, "count": count} for path, count in profile.candidates],
        "fields": [
            {
                "expression": f"item{c.accessor}",
                "filled": c.filled,
                "repeats": c.repeats,
                "examples": _examples(c),
            }
            for c in profile.columns
        ],
        "warnings": [warning._asdict() for warning in profile.warnings],
    }


def _print(name: str, profile: Profile) -> None:
    layout, records = profile.layout, profile.records
    facts = [layout.format]
    if layout.format == "csv":
        facts.append(f"separator {json.dumps(layout.separator, ensure_ascii=False)}")
    if layout.sheet:
        facts.append(f'sheet "{layout.sheet}"')
    if records is not None:
        facts.append(counted(records, "record") + (f" at {layout.items_path}" if layout.items_path else ""))
    say(f"{name}: {', '.join(facts)}")
    fields = [_field_row(column, records or 1) for column in profile.columns]
    namespaces = [(prefix or "(default)", uri) for prefix, uri in profile.namespaces.items()]
    sections: list[tuple[tuple[str, ...], list[Any]]] = [
        (("Record path (--items)", "Count"), profile.candidates),
        (("Field", "Filled", "Examples"), fields),
        (("Prefix", "Namespace"), namespaces),
        (("Sheet (--sheet)",), [(sheet,) for sheet in profile.sheets]),
    ]
    for heading, rows in sections:
        if rows:
            say()
            table(heading, rows)


def _field_row(column: Column, records: int) -> tuple[str, str, str]:
    from orchestrate.connectors.redaction import clipped

    examples = (clipped(example, _EXAMPLE_LENGTH) for example in _examples(column))
    return f"item{column.accessor}", _share(column.filled, records), " | ".join(examples)


def _share(filled: int, records: int) -> str:
    """Give a percentage in which 100% means every record, and 0% none."""
    percent = 100 * filled // records
    return "<1%" if filled and not percent else f"{percent}%"
