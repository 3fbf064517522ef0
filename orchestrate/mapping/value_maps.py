"""Value maps: what each of the source's values is called at the destination, in each environment."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from orchestrate.errors import FlowError, Problem, did_you_mean
from orchestrate.mapping.table import TableRow, rows_of

_HEADINGS = ("Map", "From", "To", "Environment")


class ValueMaps:
    def __init__(self, path: Path, sheet: str | None) -> None:
        self.path = path
        self._rows: dict[tuple[str, str, str], TableRow] = {}  # By environment, map and value.
        problems: list[Problem] = []
        for row in rows_of(path, sheet, _HEADINGS, 3):
            name, value, target, environment = row.cells.values()
            if not (name and value):
                if any(row.cells.values()):
                    heading = "From" if name else "Map"
                    cause = f'"{heading}" is blank. Fill it in, or remove the row.'
                    problems += FlowError(cause, row.cell(heading)).problems
            elif (first := self._rows.setdefault((environment, name, value), row)).cells["To"] != target:
                cause = f'row {first.line} maps "{value}" to something else. Keep one of the two.'
                problems += FlowError(cause, row.cell("To")).problems
        if problems:
            raise FlowError(problems)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name, _ in self._rows))

    def sources_of(self, name: str, target: str) -> list[str]:
        """Give the values that a map turns into this one, in any environment."""
        rows = self._rows.items()
        return [value for (_, its, value), row in rows if its == name and row.cells["To"] == target]

    def of(self, environment: str, known: Collection[str]) -> dict[tuple[str, str], str]:
        """Give each target by its map and value. An environment's own row replaces that for all."""
        targets: dict[tuple[str, str], str] = {}
        for (named, name, value), row in self._rows.items():
            if named and named not in known:
                hint = did_you_mean(named, known) or " Correct it, or declare it under `environments`."
                raise FlowError(f'there is no environment "{named}".{hint}', row.cell("Environment"))
            if named == environment or (not named and (environment, name, value) not in self._rows):
                targets[name, value] = row.cells["To"]
        return targets
