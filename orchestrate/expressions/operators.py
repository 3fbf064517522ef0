"""What the binary operators mean."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal, DecimalException
from typing import Any

from orchestrate import lazy
from orchestrate.errors import EvaluationError
from orchestrate.expressions.dates import refuse_as_text
from orchestrate.expressions.numbers import EXACT, divide, number_readings, out_of_range, remainder
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_date, as_flag, as_number, as_text, described, kinds_of, scalar

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": EXACT.add,
    "-": EXACT.subtract,
    "*": EXACT.multiply,
    "/": divide,
    "%": remainder,
}
_NUMBER = lazy.pattern(r"^[-+($€£ ]{0,3}+\d[\d.,' ]*+[-)$€£]?$", re.MULTILINE)
_WITH_DECIMALS = lazy.pattern(r"[.,]\d++[-)$€£ ]{0,2}$", re.MULTILINE)


def compare(symbol: str, scope: Scope, left: Any, right: Any) -> bool:
    """Two texts compare as text. Against a number, a Boolean or a date, text is converted."""
    if type(left) is not str or type(right) is not str:
        left, right = _comparable(scalar(left), scalar(right), symbol in ("==", "!="), scope)
    if isinstance(left, str) and isinstance(right, str) and scope.dialect.reads_any_spelling:
        refuse_as_text(left, right, symbol in ("==", "!="))
    try:
        return COMPARISONS[symbol](left, right)
    except TypeError:
        raise EvaluationError(f"cannot put {described(left)} and {described(right)} in order.") from None


def compare_values(symbol: str, scope: Scope, left: Any, right: Any) -> bool:
    """`compare`, where neither side shows its type. Raise if two texts would compare otherwise as numbers."""
    result = compare(symbol, scope, left, right)
    left, right = scalar(left), scalar(right)
    if isinstance(left, str) and isinstance(right, str) and could_be_numbers(symbol, scope, [left], [right]):
        ours, theirs = number_readings(left), number_readings(right)
        if any(COMPARISONS[symbol](ours[way], theirs[way]) != result for way in ours.keys() & theirs.keys()):
            raise EvaluationError(
                f'"{left}" {symbol} "{right}" is {str(result).lower()} for texts, and not for numbers. '
                "Add .toNumber() to one of them, or .toString() if they are texts."
            )
    return result


def could_be_numbers(symbol: str, scope: Scope, *sides: Sequence[str]) -> bool:
    """A quick test of the texts that are compared. Ids such as 007 and 7 differ, so == needs decimals."""
    if not scope.dialect.reads_any_spelling:
        return False
    if not all(_NUMBER.search("\n".join(side)) for side in sorted(sides, key=len)):
        return False
    return symbol not in ("==", "!=") or any(_WITH_DECIMALS.search("\n".join(side)) for side in sides)


def _comparable(left: Any, right: Any, equality: bool, scope: Scope) -> tuple[Any, Any]:
    if equality and (left is None or right is None):
        return left, right
    kinds = {kinds_of(left)[0], kinds_of(right)[0]}
    if kinds == {"String"} or (equality and kinds in ({"List"}, {"Map"}, {"Row"})):
        return left, right
    if kinds <= {"Number", "String"}:
        return as_number(left, scope), as_number(right, scope)
    if kinds <= {"Boolean", "String"}:
        return as_flag(left), as_flag(right)
    if kinds <= {"Moment", "String"}:
        return alike(as_date(left, scope), as_date(right, scope))
    raise EvaluationError(f"cannot compare {described(left)} with {described(right)}.")


def alike(left: Any, right: Any) -> tuple[Any, Any]:
    """Two moments of one kind. Python would call a date and a date-time unequal without a word."""
    kinds = {(type(m), isinstance(m, datetime) and m.tzinfo is None) for m in (left, right)}
    if len(kinds) > 1:
        raise EvaluationError(
            "cannot compare a date, a time, a local date-time and a zoned date-time with one another. "
            "Use .toDate() or .atZone(zone) to make them alike."
        )
    return left, right


def calculate(symbol: str, scope: Scope, left: Any, right: Any) -> Any:
    left, right = scalar(left), scalar(right)
    if symbol == "+" and scope.dialect.joins(left, right):
        return as_text(left) + as_text(right)
    try:
        return ARITHMETIC[symbol](as_number(left, scope), as_number(right, scope))
    except DecimalException:
        raise out_of_range() from None
