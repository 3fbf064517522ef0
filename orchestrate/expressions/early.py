"""Trying the conversions of a step that cannot run yet, so that an ambiguous text stops a run early."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from orchestrate.errors import OrchestrateError
from orchestrate.expressions.columns import Column, Columns, put
from orchestrate.expressions.evaluation import Binary, Bound, Choice, ListOf, Literal, Term
from orchestrate.expressions.scope import NeedsResult, Scope
from orchestrate.expressions.templates.parser import Each, If, Pieces
from orchestrate.expressions.usage import Usage, wanted_as
from orchestrate.expressions.values import CONVERSIONS


class Trial:
    """Something to try. Only two readings count: any other error may be in a branch that is never taken."""

    subject: Term  # All that it reads of a record.

    def attempt(self, scope: Scope) -> None:
        raise NotImplementedError

    def refuse_two_readings(self, scope: Scope) -> None:
        try:
            self.attempt(scope)
        except OrchestrateError as error:
            if has_two_readings(error):
                raise

    def column(self, columns: Columns) -> Column:
        """What it comes to for each record, which may be an error."""
        return columns.for_each_record(self.subject, self.refuse_two_readings)


def has_two_readings(found: object) -> bool:
    return isinstance(found, OrchestrateError) and found.problems[0].code in (
        "ambiguous_value",
        "mixed_column",
    )


class _Converted(Term):
    def __init__(self, term: Term, wanted: str) -> None:
        super().__init__(term)
        self.wants, self._convert = None if wanted == "Any" else wanted, CONVERSIONS[wanted]

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return self._convert(values[0], scope)


class Conversion(Trial):
    def __init__(self, term: Term, wanted: str) -> None:
        self.term, self.wanted, self.subject = term, wanted, _Converted(term, wanted)

    def attempt(self, scope: Scope) -> None:
        self.subject.evaluate(scope)

    def column(self, columns: Columns) -> Column:
        return columns.of(self.subject)


class _InABlock(Trial):
    def __init__(self, block: Bound, inner: Trial) -> None:
        self.subject, self._block, self._inner = block, block, inner

    def attempt(self, scope: Scope) -> None:
        """An iterator is left alone, as reading it may use it up."""
        if not isinstance(block := self._block, Each):
            self._inner.refuse_two_readings(block.inner_scope(scope))
        elif isinstance(members := block.parts[0].evaluate(scope), list):
            for each in members:
                self._inner.refuse_two_readings(scope.child(**{block.keys[0]: each}))


class _Conditional(Trial):
    """It is tried unless its condition is known not to come out as wanted."""

    def __init__(self, test: Term, wanted: bool, inner: Trial) -> None:
        self.subject, self._test, self._other, self._inner = (
            ListOf(test, inner.subject),
            test,
            not wanted,
            inner,
        )

    def attempt(self, scope: Scope) -> None:
        with suppress(NeedsResult, OrchestrateError):
            if self._test.evaluate(scope) is self._other:
                return
        self._inner.attempt(scope)

    def column(self, columns: Columns) -> Column:
        column: Column = [None] * columns.count
        with suppress(NeedsResult):
            column = list(columns.of(self._test))
        if reached := [at for at, found in enumerate(column) if found is not self._other]:
            put(column, reached, self._inner.column(columns.some(reached)))
        return column


def only_if(test: Term | None, wanted: bool, trials: Iterable[Trial]) -> Iterator[Trial]:
    is_known = test and _has_no_effect(test)
    return (_Conditional(test, wanted, each) if test and is_known else each for each in trials)


def conversions_in(nodes: Iterable[Term]) -> Iterator[Trial]:
    for node in nodes:
        if isinstance(node, Bound):
            *values, body = node.parts
            yield from conversions_in(values)
            if all(map(_has_no_effect, values)):
                yield from (_InABlock(node, each) for each in conversions_in([body]))
        elif isinstance(node, Choice | If):
            yield from conversions_in(node.parts[:1])
            for arm, wanted in zip(node.parts[1:], (True, False), strict=True):
                yield from only_if(node.parts[0], wanted, conversions_in([arm]))
        else:
            found = [(part, kind) for at, part in enumerate(node.parts) if (kind := wanted_as(node, at))]
            for term, kind in found or ([(node, "Any")] if isinstance(node, Binary) else []):
                yield from conversion_of(term, kind)
            yield from conversions_in(node.parts)


def conversion_of(term: Term, wanted: str) -> list[Trial]:
    return (
        [Conversion(term, wanted)] if _has_no_effect(term) and not isinstance(term, Literal | Pieces) else []
    )


def _has_no_effect(term: Term) -> bool:
    """Whether it calls no user's function, and reads neither the clock nor chance."""
    usage = Usage(term)
    return not usage.functions and all(call.is_method for call in usage.calls)
