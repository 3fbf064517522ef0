"""What a source shows about its mapping: columns that it lacks, and values that no map has."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrate.data import Chunk, Row
from orchestrate.data.row import ROWS_DIFFER, loosely
from orchestrate.data.tables.nested import ROWS
from orchestrate.errors import EvaluationError, InputError, MissingValue, Problem, counted
from orchestrate.expressions import Scope
from orchestrate.expressions.values import as_list, field_of
from orchestrate.mapping.outline import MappedValue, RequestOutline
from orchestrate.mapping.table import FOR_EACH

_LINKS = re.compile(r"spreadsheet_key|row_id|column_\d+")  # These tie rows together, or have no name.


class Findings:
    """Watches one reading of a source, and looks its values up in the value maps."""

    def __init__(self, outline: RequestOutline, targets: Mapping[tuple[str, str], str], where: str) -> None:
        self._targets, self._where = targets, where
        self._unseen: dict[tuple[str, ...], list[MappedValue]] = defaultdict(list)  # By the parts around.
        for value in outline.values:
            if value.is_column and all(part.is_column for part in value.part):
                self._unseen[tuple(part.text for part in value.part)].append(value)
        self._named = {_place([part.text for part in value.part], value.text) for value in outline.values}
        self._not_sent = {*map(loosely, outline.not_sent)}
        self._expressions = loosely(" ".join(value.text for value in outline.values if value.is_expression))
        self._had_rows: set[tuple[str, ...]] = set()
        self._lacking: list[Problem] = []
        self._unnamed: dict[str, None] = {}
        self._unmapped: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # By column and map.
        self._counted: set[tuple[int, int]] = set()

    def mapped(self, value: MappedValue, text: str, batch: Any) -> str:
        """Give a value's target. One that has none is noted, once for a batch's header, and kept."""
        if target := self._targets.get((value.value_map, text)):
            return target
        if batch is None or (id(value), batch.numbers[0]) not in self._counted:
            self._unmapped[str(value), value.value_map][text] += 1 if batch is None else batch.count
            self._counted.update([] if batch is None else [(id(value), batch.numbers[0])])
        return text

    def see(self, chunk: Chunk, scope: Scope) -> None:
        """Look for each column, until all are found."""
        for position, record in enumerate(chunk.records() if any(self._unseen.values()) else ()):
            for part in [part for part, values in self._unseen.items() if values]:
                for row in _rows_in(record, part, scope) if position not in chunk.invalid else ():
                    self._look_at(row, part, scope)
        if self._lacking:
            raise InputError(self._lacking)

    def _look_at(self, row: Any, part: tuple[str, ...], scope: Scope) -> None:
        if isinstance(row, Row) and part not in self._had_rows:
            unnamed = (name for name in row if name != row.header.link and self._is_unnamed(part, name))
            self._unnamed |= dict.fromkeys("/".join((*part, name)) for name in unnamed)
        self._had_rows.add(part)
        values, self._unseen[part] = self._unseen[part], []
        for value in values:
            try:
                field_of(scope, row, value.text)
            except EvaluationError as error:
                if isinstance(row, Row) and error.problems[0].code != ROWS_DIFFER:
                    cause = str(error).replace(
                        "no field", "no part" if value.heading == FOR_EACH else "no column"
                    )
                    self._lacking.append(Problem("no_column", f"{value.cell}: in the source, {cause}"))
                elif isinstance(error, MissingValue):
                    self._unseen[part].append(value)

    def _is_unnamed(self, part: Sequence[str], name: str) -> bool:
        """A row for the people's Country says nothing of that of their addresses."""
        spelt = loosely(name)
        if _place(part, name) in self._named or spelt in self._not_sent or _LINKS.fullmatch(spelt):
            return False
        return not re.search(rf"""["'.]{re.escape(spelt)}(?![^\W_])""", self._expressions)

    def problems(self) -> list[Problem]:
        """One for each column that has unmapped values, which lists them all."""
        return [
            Problem(
                "unmapped_values",
                f'{source} has {counted(len(counts), "value")} that the map "{name}" lacks: '
                + ", ".join(f'"{text}" ({counted(count, "row")})' for text, count in counts.most_common())
                + f". Add {'it' if len(counts) == 1 else 'them'} to {self._where}.",
            )
            for (source, name), counts in self._unmapped.items()
        ]

    def warnings(self) -> Iterator[Problem]:
        for part in self._had_rows:
            for value in self._unseen[part]:
                yield Problem("no_column", f'{value.cell}: no record has "{value.text}". Check its name.')
        if self._unnamed:
            names = ", ".join(f'"{name}"' for name in self._unnamed)
            fix = "Give each a row in the mapping table, with - as its path if that is meant."
            yield Problem("columns_not_sent", f"these columns are not sent: {names}. {fix}")


def _place(part: Sequence[str], name: str) -> tuple[str, ...]:
    """A record's own rows have the same columns as it has."""
    return (*(loosely(each) for each in part if loosely(each) != ROWS), loosely(name))


def _rows_in(record: Any, part: Sequence[str], scope: Scope) -> list[Any]:
    rows = [record]
    for name in part:
        try:
            rows = [inner for row in rows for inner in as_list(field_of(scope, row, name))]
        except EvaluationError:
            return []
    return rows
