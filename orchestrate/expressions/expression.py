"""Expressions, and what they share with templates."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from orchestrate.data import Chunk, Field, to_number
from orchestrate.errors import EvaluationError, MissingValue, Place
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.columns import Column, Columns, has_errors
from orchestrate.expressions.functions import overloads
from orchestrate.expressions.nodes import Call, Literal, Member, Node
from orchestrate.expressions.parser import Parser
from orchestrate.expressions.reads import Reads
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import condition

_OUR_ROOTS = ("item", "batch", "inputs")


class FunctionCall(NamedTuple):
    """A call such as ("lp.stringParam", ("Company",)). An argument that is not a literal is None."""

    name: str
    arguments: tuple[Any, ...]


class Program:
    """A parsed tree, and what can be known of it without running it."""

    source: Any
    place: Place | None
    tree: Node
    _added_syntax: Iterable[str] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    @property
    def is_function(self) -> bool:
        return any(isinstance(node, PythonFunction) for node in self.tree.walk())

    @cached_property
    def references(self) -> frozenset[tuple[str, ...]]:
        """The chains of names that it reads, cut to three: ("data", "Send", "handle"), ("item",)."""
        return frozenset(path[:3] for path in self.tree.paths())

    @cached_property
    def is_constant(self) -> bool:
        """Whether it gives the same in every scope."""
        calls_out = any(isinstance(n, Call) and not n.is_method for n in self.tree.walk())
        return not (self.is_function or self.references or calls_out)

    @property
    def calls(self) -> list[FunctionCall]:
        """Each call written with parentheses or a qualifier. A method's name starts with a dot."""
        calls = (node for node in self.tree.walk() if isinstance(node, Call))
        return [FunctionCall(call.name, tuple(map(_literal_value, call.arguments))) for call in calls]

    @property
    def additions(self) -> list[str]:
        """What it uses that Workday's own language lacks."""
        roots = (f'the name "{path[0]}"' for path in self.references if path[0] in _OUR_ROOTS)
        return sorted({*self._added_syntax, *roots, *self._added_members()})

    def _added_members(self) -> Iterator[str]:
        for node in self.tree.walk():
            if isinstance(node, Call) and all(candidate.addition for candidate in node.candidates):
                yield f"the function {node.name.lstrip('.')}"
            elif isinstance(node, Member) and not _names_a_step_or_output(node):
                candidates = overloads(f".{node.name}", 0)
                if all(candidate.addition for candidate in candidates):
                    yield f"the {'function' if candidates else 'field'} {node.name}"


def _literal_value(node: Node) -> Any:
    return node.value if isinstance(node, Literal) else None


def _names_a_step_or_output(node: Node) -> bool:
    return node.path[:1] == ("data",) and len(node.path) <= 3


def located(error: EvaluationError, source: object, place: Place | None) -> EvaluationError:
    """The same error, saying where it arose."""
    kind = MissingValue if isinstance(error, MissingValue) else EvaluationError
    shown = " ".join(source.split()) if isinstance(source, str) else ""
    shown = shown if len(shown) <= 100 else f"{shown[:97]}..."
    return kind(f"{error} (In `{shown}`.)" if shown else str(error), place, code=error.code)


def all_located(column: Column, source: object, place: Place | None) -> Column:
    if not has_errors(column):
        return list(column)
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
        try:
            return self.tree.evaluate(scope)
        except EvaluationError as error:
            raise located(error, self.source, self.place) from error.__cause__

    def holds(self, scope: Scope) -> bool:
        value = self.evaluate(scope)
        try:
            return condition(value)
        except EvaluationError as error:
            raise located(error, self.source, self.place) from None

    def evaluate_chunk(self, chunk: Chunk, scope: Scope, loop_name: str) -> list[Any]:
        """For each record, its value or its EvaluationError."""
        column = Columns(chunk, scope, Reads(loop_name)).of(self.tree)
        return all_located(column, self.source, self.place)


def fields_of(programs: Iterable[Program], loop_name: str) -> tuple[tuple[Field, ...], bool]:
    """The fields that these will ask of each chunk, and whether they will ask for whole records."""
    reads = Reads(loop_name)
    needs = dict.fromkeys(need for program in programs for need in reads.needs(program.tree))
    return tuple(need for need in needs if need is not None), None in needs
