"""Exact arithmetic, and numbers as a locale writes them."""

from __future__ import annotations

import decimal
import re
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from orchestrate.data import to_number, to_numbers
from orchestrate.errors import EvaluationError

if TYPE_CHECKING:
    from babel import Locale

MAX_DIGITS = 1000
_FAULTS = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]
EXACT = decimal.Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=[*_FAULTS, decimal.Inexact])
ROUNDING = decimal.Context(MAX_DIGITS, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=_FAULTS)
# For results that never end, such as 1 / 3: the precision of IEEE decimal128.
ENDLESS = decimal.Context(34, Emin=-MAX_DIGITS, Emax=MAX_DIGITS, traps=_FAULTS)


def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    try:
        return EXACT.divide(dividend, _not_zero(divisor))
    except decimal.Inexact:
        return ENDLESS.divide(dividend, divisor)


def remainder(dividend: Decimal, divisor: Decimal) -> Decimal:
    return EXACT.remainder(dividend, _not_zero(divisor))


def _not_zero(divisor: Decimal) -> Decimal:
    if not divisor:
        raise EvaluationError("cannot divide by zero.")
    return divisor


def out_of_range() -> EvaluationError:
    return EvaluationError(f"the result is undefined, or has more than the limit of {MAX_DIGITS:,} digits.")


@lru_cache(maxsize=64)
def locale_named(name: str) -> Locale:
    from babel import Locale, UnknownLocaleError

    language = re.split("-u-|@", name)[0].replace("-", "_")
    try:
        return Locale.parse("en_US" if name == "C" else language)
    except (UnknownLocaleError, ValueError):
        raise EvaluationError(f'"{name}" is not a known locale. Write one such as en_US or de_DE.') from None


@lru_cache(maxsize=64)
def _spelling(locale: str) -> tuple[re.Pattern[str], str]:
    """The pattern of a number in a locale, and its decimal mark."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    found = locale_named(locale)
    point, group = get_decimal_symbol(found), get_group_symbol(found)
    group = "[ \xa0\u202f]" if group.isspace() else "['’]" if group in "'’" else re.escape(group)
    last, earlier = found.decimal_formats[None].grouping
    grouped = rf"[1-9]\d{{0,{earlier - 1}}}(?:{group}\d{{{earlier}}})*{group}\d{{{last}}}"
    return re.compile(rf"[-+−]?(?:\d+|{grouped})(?:{re.escape(point)}\d+)?", re.ASCII), point


def parse_local(text: str, locale: str) -> Decimal | None:
    """A number as the locale writes it, with every group mark in its place or none at all."""
    pattern, point = _spelling(locale)
    if not pattern.fullmatch(text := text.strip()):
        return None
    return Decimal(".".join(re.sub(r"[^-\d]", "", part) for part in text.replace("−", "-").split(point)))


def _has_decimal_point(locale: str) -> bool:
    return locale in ("en_US", "C") or _spelling(locale)[1] == "."


def numbers_in(values: list[Any], locale: str) -> list[Decimal]:
    return to_numbers(values) if _has_decimal_point(locale) else [number_in(v, locale) for v in values]


def number_in(value: object, locale: str) -> Decimal:
    """A value as a number. Where the locale has a decimal comma, text may be written its way too."""
    if not isinstance(value, str) or _has_decimal_point(locale):
        return to_number(value)
    local = parse_local(value, locale)
    if local is None:
        return to_number(value)
    if value.count(".") == 1 and "," not in value:
        raise EvaluationError(
            f'"{value}" is ambiguous: in {locale} its point may group thousands or start the decimals. '
            f'Say which with .toNumber("{locale}") or .toNumber("en_US").'
        )
    return local
