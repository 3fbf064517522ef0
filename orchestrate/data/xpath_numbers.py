"""Telling where an XPath would calculate in floating point, which changes amounts."""

from __future__ import annotations

import re
from decimal import Decimal

from orchestrate.errors import EvaluationError

INEXACT = (
    "calculates in floating point, which changes digits. "
    "Calculate outside the path, as in numbersAtXPath(..).sum() or numberAtXPath(..) * 2."
)
_OPERATORS = ("+", "-", "*", "div", "idiv", "mod")
_KEYWORDS = ("and", "or", "in", "return", "then", "else", "to", "satisfies")
_GIVES_A_VALUE_ON = re.compile(
    "number|string|concat|substring.*|normalize-space|translate|floor|ceiling|round|abs|min|max|data"
)


def whole_call(tokens: list[str]) -> str | None:
    """ "sum" or "number", if the path is one call of either with one argument."""
    if len(tokens) < 4 or tokens[0] not in ("sum", "number") or tokens[1] != "(":
        return None
    depth = 0
    for token in tokens[1:-1]:
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if not depth or (depth, token) == (1, ","):
            return None
    return tokens[0]


def calculates(tokens: list[str]) -> bool:
    """Whether the document's own values meet arithmetic. Counts are exact, and a predicate gives no value."""
    shape = _shape(tokens)
    while (shorter := re.sub(r"\[[^\[\]]*\]", "", shape)) != shape:
        shape = shorter
    while not re.search(r"v\+|\+v|s\(v+[,)]", shape):
        innermost = re.search(r"([fs]?)\(([^()]*)\)", shape)
        if not innermost:
            return False
        result = "v" if "v" in innermost[2] and not innermost[1] else "0"
        shape = shape[: innermost.start()] + result + shape[innermost.end() :]
    return True


def _shape(tokens: list[str]) -> str:
    """A letter for each token: v for a value, + for arithmetic, s for a sum and f for another function."""
    shape, after_operand = "", False
    for before, token, following in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        is_name = token[0].isalpha() or token[0] in "_*" or token in (".", "..")
        if after_operand and token in (*_OPERATORS, *_KEYWORDS):
            letter = "+" if token in _OPERATORS else ","
        elif is_name and following == "(" and token != "text":
            letter = "s" if token in ("sum", "avg") else "" if _GIVES_A_VALUE_ON.fullmatch(token) else "f"
        elif is_name:
            letter = "0" if before == "$" else "v"
        elif token in ("/", "//", "@", "::"):
            letter = ""
        else:
            letter = token if token in ("(", ")", "[", "]") else "0" if token[0] in "\"'.0123456789" else ","
        shape, after_operand = shape + letter, letter in ("v", "0", ")", "]")
    return shape.replace("v()", "v")


def from_float(number: float, path: str) -> int | Decimal:
    """A double holds 15 digits for sure. One with more has been rounded."""
    if float(f"{number:.15g}") != number or abs(number) >= 1e15:
        raise EvaluationError(f"the XPath {path} gives {number}: it {INEXACT}")
    return int(number) if number.is_integer() else Decimal(repr(number))
