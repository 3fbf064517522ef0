"""Reading a value from every record of a chunk, and noting the records that have none."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from operator import add
from typing import Any

from orchestrate.batching.conditions import is_false
from orchestrate.data import Chunk, Needs, picked
from orchestrate.errors import EvaluationError
from orchestrate.expressions import Expression, Scope, TextTemplate, usage_of
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.columns import Numbers, has_errors, kinds_in

Faults = dict[int, str]
Convert = Callable[[list[Any]], list[Any]]  # A whole column at once. It raises if any value is wrong.


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work on a chunk, whose records Python would search for cycles again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def needs_of(
    readers: Iterable[Expression | TextTemplate | None],
    scope: Scope,
    name: str,
    *,
    markup: bool,
    records: bool,
) -> Needs:
    asked: list[Any] = []
    others = []
    for reader in filter(None, readers):
        by_key = next((each.only_fields for each in reader.tree.walk() if type(each) is PythonFunction), ())
        asked += [field for field in by_key if field not in asked]
        others += [] if by_key else [reader]
    fields, whole_records = usage_of(others).fields(name)
    learning = asked if asked or whole_records else None
    return Needs(fields, markup, records or whole_records, scope.namespaces, learning).so_far()


class Selection:
    """The records of a chunk that have not been left out, with the first fault of each."""

    def __init__(self, chunk: Chunk, scope: Scope, name: str) -> None:
        self.chunk, self._scope, self._name = chunk, scope, name
        self.positions: Sequence[int] = range(len(chunk))  # In the chunk that it began with.
        self.lines: Sequence[int] = chunk.lines
        self.faults: Faults = dict(chunk.invalid)
        self._values: dict[Any, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def numbers(self) -> list[int]:
        return list(map(add, self.positions, repeat(self.chunk.first)))

    def in_the_chunk(self, some: list[int]) -> list[int]:
        """The positions that some of these records had before any was left out."""
        return some if type(self.positions) is range else picked(self.positions, some)

    def read(
        self, expression: Expression, convert: Convert, label: str, is_amount: bool = False
    ) -> list[Any]:
        """The converted value for each record; None, and a fault, where there is none."""
        # An amount is often sorted by and added up too.
        source = expression.source if isinstance(expression.source, str) else id(expression.source)
        if source not in self._values:
            self._values[source] = expression.evaluate_chunk(self.chunk, self._scope, self._name)
        values = self._values[source]
        if is_amount and self._scope.conventions:
            values = self._scope.conventions.numbers(expression.tree, values, self.chunk)
            if type(values) is Numbers:
                return list(values)
        if not has_errors(values):
            with suppress(EvaluationError):
                return convert(values)
        return self.checked(converted(lambda one: convert([one])[0], values), label)

    def holds(self, condition: Expression, label: str) -> list[bool | None]:
        values = condition.evaluate_chunk(self.chunk, self._scope, self._name)
        if kinds_in(values) == {bool}:
            return values
        return self.checked(converted(_boolean, values), label)

    def require(self, condition: Expression, label: str) -> None:
        """Give a fault to each record that has none yet, and does not meet the condition."""
        met = self.holds(condition, label)
        if failing := [at for at, does in enumerate(met) if not does and at not in self.faults]:
            sides = [side.evaluate_chunk(self.chunk, self._scope, self._name) for side in condition.sides()]
            for at in failing:
                cause = is_false(condition, [side[at] for side in sides])
                self.faults[at] = f"{label}: {cause} Correct the record."

    def checked(self, values: list[Any], label: str) -> list[Any]:
        if not has_errors(values):
            return values
        for at, value in enumerate(values):
            if isinstance(value, EvaluationError) and at not in self.faults:
                self.faults[at] = f"{label}: {value}"
        return [None if isinstance(value, EvaluationError) else value for value in values]

    def keep(self, positions: list[int]) -> None:
        faults, self._values = self.faults, {}
        self.chunk = self.chunk.take(positions)
        self.positions, self.lines = self.in_the_chunk(positions), self.chunk.lines
        self.faults = faults and {new: faults[at] for new, at in enumerate(positions) if at in faults}


def converted(convert: Callable[[Any], Any], values: list[Any]) -> list[Any]:
    """Each value converted, or the EvaluationError that it was or that it raises."""
    results: list[Any] = []
    for value in values:
        try:
            results.append(value if isinstance(value, EvaluationError) else convert(value))
        except EvaluationError as error:
            results.append(error)
    return results


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise EvaluationError('a condition must give true or false. Compare the value, as in `… == "Yes"`.')
    return value
