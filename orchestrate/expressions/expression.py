"""Expressions, and what they share with templates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from orchestrate.data import Chunk, to_number
from orchestrate.data.row import untraced
from orchestrate.errors import EvaluationError, MissingValue, Place
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.columns import Column, Columns, Flags, kinds_in
from orchestrate.expressions.evaluation import Binary, Literal, Term
from orchestrate.expressions.operators import COMPARISONS
from orchestrate.expressions.parser import Parser
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import RecordUsage, Usage
from orchestrate.expressions.values import condition


class Program:
    """An expression or a template, parsed."""

    source: Any
    place: Place | None
    tree: Term
    _added_syntax: Iterable[str] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    def value_of(
        self, node: Term, scope: Scope, finish: Callable[[Any], Any] | None, shown: object = ""
    ) -> Any:
        """Evaluate and finish a node. An error says where it arose."""
        try:
            return finish(node.evaluate(scope)) if finish else node.evaluate(scope)
        except EvaluationError as error:
            raise located(error, shown or node.source, self.place) from error.__cause__

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.tree)

    @property
    def additions(self) -> list[str]:
        """What it uses that Workday's own language lacks."""
        return sorted({*self._added_syntax, *self.usage.additions()})


def located(error: EvaluationError, source: object, place: Place | None) -> EvaluationError:
    """The same error, saying where it arose."""
    kind = MissingValue if isinstance(error, MissingValue) else EvaluationError
    shown = " ".join(source.split()) if isinstance(source, str) else ""
    shown = shown if len(shown) <= 100 else f"{shown[:97]}..."
    return kind(f"{error} (In `{shown}`.)" if shown else str(error), place, code=error.code)


def all_located(column: Column, source: object, place: Place | None) -> Column:
    kinds = kinds_in(column)
    if not any(issubclass(kind, EvaluationError) for kind in kinds):
        return Flags(column) if kinds == {bool} else list(column)
    errors = {id(value): value for value in column if isinstance(value, EvaluationError)}
    reworded = {key: located(error, source, place) for key, error in errors.items()}
    return [reworded.get(id(value), value) for value in column]


class Expression(Program):
    """Text in the expression language, parsed at once, or a Python function."""

    def __init__(self, source: str | Callable[..., Any], place: Place | None = None) -> None:
        self.place = place
        if callable(source):
            self.source, self.tree = source, PythonFunction(source)
        else:
            self.source = str.__str__(source)
            parser = Parser(self.source, place)
            self.tree, self._added_syntax = parser.whole(), parser.additions

    @classmethod
    def constant(cls, value: object) -> Expression:
        expression = cls.__new__(cls)
        expression.source = to_number(value) if type(value) is float else value
        expression.tree, expression.place = Literal(expression.source), None
        return expression

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.tree, Literal) and self.tree.value is self.source:
            return Expression.constant, (self.source,)
        return Expression, (self.source, self.place)

    def evaluate(self, scope: Scope) -> Any:
        return untraced(self.value_of(self.tree, scope, None, self.source))

    def traced(self, scope: Scope) -> Any:
        """Its value for another expression to read: a text such as 1.200 still knows its column."""
        return self.value_of(self.tree, scope, None, self.source)

    def holds(self, scope: Scope) -> bool:
        return bool(self.value_of(self.tree, scope, condition, self.source))

    def sides(self) -> list[Expression]:
        """The two values that it compares. Empty if it is no comparison, or would call a function again."""
        if not isinstance(self.tree, Binary) or self.tree.symbol not in COMPARISONS or self.usage.functions:
            return []
        sides = [Expression.__new__(Expression) for _ in self.tree.parts]
        for side, part in zip(sides, self.tree.parts, strict=True):
            side.source, side.tree, side.place = part.source, part, self.place
        return sides

    def evaluate_chunk(self, chunk: Chunk, scope: Scope, loop_name: str) -> list[Any]:
        """For each record, its value or its EvaluationError."""
        column = Columns(chunk, scope, RecordUsage(loop_name)).of(self.tree)
        return all_located(column, self.source, self.place)


def usage_of(values: Iterable[object]) -> Usage:
    """What the expressions, templates and Python functions among these values read together."""
    found = list(values)
    return Usage(*(value.tree for value in found if isinstance(value, Program)), functions=found)
