"""What a source shows about its mapping: columns that either lacks, and values that no map has."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrate.data import Chunk, Header, Layout, Row
from orchestrate.data.row import ROWS_DIFFER, MissingField, lack_of, loosely
from orchestrate.data.tables.nested import ROWS
from orchestrate.errors import EvaluationError, InputError, MissingValue, Problem, counted
from orchestrate.expressions import Scope
from orchestrate.expressions.values import as_list, field_of
from orchestrate.mapping.cells import LINKS, is_filled
from orchestrate.mapping.outline import MappedValue, RequestOutline
from orchestrate.mapping.table import FOR_EACH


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
        self._watched: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}  # By part and header.
        self._unsent: Counter[str] = Counter()  # The filled cells of each column that no row names.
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
        """Look for each column until all are found, and for filled cells that would not be sent."""
        records = [record for at, record in enumerate(chunk.records()) if at not in chunk.invalid]
        for record in records if any(self._unseen.values()) else ():
            for part in [part for part, values in self._unseen.items() if values]:
                for row in _rows_in(record, part, scope):
                    self._look_at(row, part, scope)
        if self._lacking:
            raise InputError(self._lacking)
        self._count_unsent(records, ())

    def lacking_in(self, layout: Layout) -> Iterator[Problem]:
        """The columns and parts that a table's head does not have."""
        heads = {(): list(layout.columns)} | {
            tuple(map(loosely, path.split("/"))): list(names) for path, names in layout.parts.items()
        }
        for path in list(heads)[1:]:
            heads.get(path[:-1], []).append(path[-1])
        for part, values in self._unseen.items():
            names = heads.get(tuple(map(loosely, part)))
            for value in values if names else ():
                try:
                    Header(names or ()).position(value.text)
                except EvaluationError as error:
                    yield _unreadable(value, error, names or ())

    def _look_at(self, row: Any, part: tuple[str, ...], scope: Scope) -> None:
        self._had_rows.add(part)
        values, self._unseen[part] = self._unseen[part], []
        for value in values:
            try:
                field_of(scope, row, value.text)
            except EvaluationError as error:
                if isinstance(row, Row) and error.problems[0].code != ROWS_DIFFER:
                    self._lacking.append(_unreadable(value, error, row.header.names))
                elif isinstance(error, MissingValue):
                    self._unseen[part].append(value)

    def _count_unsent(self, rows: Sequence[Any], part: tuple[str, ...]) -> None:
        header, watched = None, list[int]()
        for row in rows:
            if not isinstance(row, Row):
                continue
            if row.header is not header:
                header = row.header
                if (part, header.names) not in self._watched:
                    self._watched[part, header.names] = list(self._to_watch(row, part))
                watched = self._watched[part, header.names]
            for at in watched:
                if isinstance(cell := row.cells[at] if at < len(row.cells) else "", list) and _are_rows(cell):
                    self._count_unsent(cell, (*part, header.names[at]))
                elif is_filled(cell):
                    self._unsent["/".join(each for each in (*part, header.names[at]) if each != ROWS)] += 1

    def _to_watch(self, row: Row, part: tuple[str, ...]) -> Iterator[int]:
        """The positions of parts, and of columns that no row names. A person's Country is not a home's."""
        for at, name in enumerate(row.header.names):
            spelt, cell = loosely(name), row.cells[at] if at < len(row.cells) else ""
            is_a_part = isinstance(cell, list) and (bool(part) or type(row) is not Row)
            is_named = not self._named.isdisjoint((_place(part, name), _place(part, f"column_{at + 1}")))
            is_read = re.search(
                rf"""["'.]({re.escape(spelt)}|column_{at + 1})(?![^\W_])""", self._expressions
            )
            is_left_out = name == row.header.link or spelt in self._not_sent or spelt in LINKS
            is_in_rows = not part and type(row) is not Row and ROWS in row.header.names and name != ROWS
            if not (is_read or is_left_out or is_in_rows) and (is_a_part or not is_named):
                yield at

    def problems(self) -> list[Problem]:
        """One for each column that has unmapped values, which lists them all, and one for unsent cells."""
        unsent = ", ".join(f'"{name}" ({counted(count, "cell")})' for name, count in self._unsent.items())
        cause = f"no row of the mapping table has these filled columns: {unsent}."
        fix = "Give each a row, with - as its path if it is not to be sent."
        return [Problem("columns_not_sent", f"{cause} {fix}")] * bool(unsent) + [
            Problem(
                "unmapped_values",
                f'{source} has {counted(len(counts), "value")} that the map "{name}" lacks: '
                + ", ".join(f'"{text}" ({counted(count, "row")})' for text, count in counts.most_common())
                + f". Add {'it' if len(counts) == 1 else 'them'} to {self._where}.",
            )
            for (source, name), counts in self._unmapped.items()
        ]

    def never_seen(self) -> Iterator[Problem]:
        """One for each JSON or XML field that no record had, once all of them are read."""
        for part in sorted(self._had_rows):
            for value in self._unseen[part]:
                read = f"{'part' if part else 'item'}[{json.dumps(value.text, ensure_ascii=False)}]"
                blank = "[]" if value.heading == FOR_EACH else '""'
                fix = f"Correct the name. If a source may lack it, use the expression {read}.orElse({blank})."
                yield Problem("no_column", f'{value.cell}: no record has "{value.text}". {fix}')


def _unreadable(value: MappedValue, error: EvaluationError, names: Sequence[str]) -> Problem:
    noun = "part" if value.heading == FOR_EACH else "column"
    cause = lack_of(noun, value.text, tuple(names)) if isinstance(error, MissingField) else error
    return Problem("no_column", f"{value.cell}: in the source, {cause}")


def _are_rows(cells: list[Any]) -> bool:
    return bool(cells) and isinstance(cells[0], Row)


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
