"""How a message shows a condition, and why it is false."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal

from orchestrate.expressions import Expression
from orchestrate.expressions.values import as_text

_LONGEST_TEXT = 40


def spelled(expression: Expression) -> str:
    source = expression.source
    return f"`{source if isinstance(source, str) else getattr(source, '__name__', source)}`"


def is_false(condition: Expression, sides: Sequence[object]) -> str:
    """A sentence. `sides` are the values that the condition compared, if they are known."""
    if not sides or not all(isinstance(side, str | int | Decimal | date | time) for side in sides):
        return f"{spelled(condition)} is false."
    left, right = (f'"{side[:_LONGEST_TEXT]}"' if isinstance(side, str) else as_text(side) for side in sides)
    return f"{spelled(condition)} is false, with {left} on the left and {right} on the right."
