"""Trying the conversions of a step that cannot run yet, so that an ambiguous text stops a run early."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrate.data.row import Cell
from orchestrate.errors import EvaluationError
from orchestrate.expressions.evaluation import Binary, Bound, Literal, Term
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.templates.parser import Each
from orchestrate.expressions.usage import Usage, wanted_as
from orchestrate.expressions.values import CONVERSIONS


class Conversion(NamedTuple):
    term: Term
    wanted: str
    blocks: tuple[Bound, ...]  # Those that it stands in, outermost first.
    is_in_a_loop: bool = False  # Then only a text with an origin is tried: the loop may settle the others.

    def refuse_two_readings(self, scope: Scope) -> None:
        """Any other error may be in a branch that is never taken."""
        try:
            if not self.blocks:
                value = self.term.evaluate(scope)
                if type(value) is Cell or not self.is_in_a_loop:
                    CONVERSIONS[self.wanted](value, scope)
                return
            for inner in _scopes_in(self.blocks[0], scope):
                self._replace(blocks=self.blocks[1:]).refuse_two_readings(inner)
        except EvaluationError as error:
            if error.problems[0].code in ("ambiguous_value", "mixed_column"):
                raise


def conversions_in(nodes: Iterable[Term], blocks: tuple[Bound, ...] = ()) -> Iterator[Conversion]:
    for node in nodes:
        if isinstance(node, Bound):
            *values, body = node.parts
            yield from conversions_in(values, blocks)
            yield from conversions_in([body], (*blocks, node)) if all(map(_has_no_effect, values)) else ()
            continue
        found = [(part, kind) for at, part in enumerate(node.parts) if (kind := wanted_as(node, at))]
        for term, kind in found or ([(node, "Any")] if isinstance(node, Binary) else []):
            if _has_no_effect(term) and not isinstance(term, Literal):
                yield Conversion(term, kind, blocks)
        yield from conversions_in(node.parts, blocks)


def for_each_item(items: Term, conversions: Iterable[Conversion]) -> list[Conversion]:
    """Those of a loop, as the steps around it can try them."""
    block = Each(["item"], [items], items)
    found = conversions if items.path else ()  # A call, such as one that opens a file, is not made.
    return [each._replace(blocks=(block, *each.blocks), is_in_a_loop=True) for each in found]


def _has_no_effect(term: Term) -> bool:
    """Whether it calls no user's function, and reads neither the clock nor chance."""
    usage = Usage(term)
    return not usage.functions and all(call.is_method for call in usage.calls)


def _scopes_in(block: Bound, scope: Scope) -> Iterable[Scope]:
    """An iterator is left alone, as reading it may use it up."""
    if not isinstance(block, Each):
        return [block.inner_scope(scope)]
    members = block.parts[0].evaluate(scope)
    return (scope.child(**{block.keys[0]: each}) for each in (members if isinstance(members, list) else ()))
