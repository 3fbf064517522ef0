"""Refusing a filter that remembers the records of a plan, and so would leave them out of the run."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from orchestrate.batching.tally import Tally
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.stateless import has_no_order

# For a function, or a method's object: how many it left out of each source, when nothing came of it.
_left_out_in_vain: WeakKeyDictionary[Any, dict[tuple[str, int], int]] = WeakKeyDictionary()


def _uses_in_vain(condition: Expression | None) -> dict[tuple[str, int], int]:
    if condition and isinstance(term := condition.tree, PythonFunction) and term.names_read in ([], ["item"]):
        with suppress(TypeError):  # Such as a built-in's method, which has no weak reference.
            return _left_out_in_vain.setdefault(getattr(term.function, "__self__", term.function), {})
    return {}


def note_use_in_vain(condition: Expression | None, source: str, tally: Tally) -> None:
    """Note what a filter left out in a plan, or in a run that stopped before any batch was handed on."""
    if condition and callable(condition.source) and not has_no_order(condition.source):
        _uses_in_vain(condition).setdefault((source, tally.read), tally.filtered)


def refuse_if_used_up(condition: Expression | None, source: str, tally: Tally, will_run: bool) -> None:
    uses, use = _uses_in_vain(condition), (source, tally.read)
    if tally.filtered > uses.get(use, tally.filtered):
        raise FlowError(
            f"the filter now leaves out {tally.filtered:,} of {tally.read:,} records, but left out "
            f"{uses[use]:,} in an earlier plan or stopped run. Its function seems to remember those records. "
            "Clear what it has kept, or make the function anew.",
            code="filter_spent",
        )
    if will_run:
        uses.pop(use, None)
