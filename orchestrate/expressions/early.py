"""Trying the conversions of a step that cannot run yet, so that an ambiguous text stops a run early."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from orchestrate.errors import EvaluationError
from orchestrate.expressions.evaluation import Binary, Term
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import Usage, wanted_as
from orchestrate.expressions.values import CONVERSIONS


class Conversion(NamedTuple):
    term: Term
    wanted: str

    def refuse_two_readings(self, scope: Scope) -> None:
        """Any other error may be in a branch that is never taken."""
        try:
            CONVERSIONS[self.wanted](self.term.evaluate(scope), scope)
        except EvaluationError as error:
            if error.problems[0].code in ("ambiguous_value", "mixed_column"):
                raise


def conversions_in(usage: Usage) -> Iterator[Conversion]:
    """Those that call no function but ours, and neither the clock nor chance."""
    for node in usage.nodes:
        found = [
            Conversion(part, kind) for at, part in enumerate(node.parts) if (kind := wanted_as(node, at))
        ]
        for each in found or ([Conversion(node, "Any")] if isinstance(node, Binary) else []):
            own = Usage(each.term)
            if own.paths and not own.functions and all(call.is_method for call in own.calls):
                yield each
