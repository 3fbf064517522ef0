"""Exact arithmetic, and numbers as a locale writes them."""

from __future__ import annotations

import decimal
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from orchestrate import lazy
from orchestrate.data import GROUPED_OR_DECIMAL, PLAIN_NUMBER, to_number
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


def is_number_pattern(pattern: str) -> bool:
    """Whether a pattern prints a number, as #,##0.00 does, and not a date."""
    return bool(re.search("[0#]", re.sub("'[^']*'", "", pattern)))


def out_of_range() -> EvaluationError:
    return EvaluationError(f"the result is undefined, or has more than the limit of {MAX_DIGITS:,} digits.")


@lru_cache(maxsize=64)
def locale_named(name: str) -> Locale:
    from babel import Locale, UnknownLocaleError

    language = re.split("-u-|@", name)[0].replace("-", "_")
    try:
        return Locale.parse("en_US" if name in ("", "C") else language)
    except (UnknownLocaleError, ValueError):
        raise EvaluationError(f'"{name}" is not a known locale. Write one such as en_US or de_DE.') from None


def _digits(point: str, group: str) -> re.Pattern[str]:
    """Groups of three, or India's of two, with one kind of mark between them."""
    mark = rf"(?P<mark>[{group}'’ \xa0\u202f\u2009])"
    grouped = rf"[1-9]\d{{0,2}}{mark}(?:(?:\d{{3}}(?P=mark))*|(?<!\d{{3}}.)(?:\d\d(?P=mark))*)\d{{3}}"
    return re.compile(rf"(?:\d+|{grouped})(?:[{point}]\d+)?|[{point}]\d+", re.ASCII)


# The two conventions, each under the name of a locale that follows it.
POINT, COMMA = "en_US", "de_DE"
_CONVENTIONS = {POINT: (".", _digits(".", ",")), COMMA: (",", _digits(",", "."))}
THREE_DECIMALS = lazy.pattern(r"\.[0-9]{3}(?![0-9])")
_AROUND_DIGITS = lazy.pattern(r"([^0-9.,]{0,9})([0-9.,](?:.*[0-9])?)([^0-9]{0,9})")
_ACCOUNTING_ZERO = lazy.pattern(r"([$€£¥])\s*-|-\s+([$€£¥])")  # as Excel's accounting formats show it
_SIGNS = {("", ""): "", ("+", ""): "", ("", "+"): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_MARKS = str.maketrans("−–", "--")


class Amount(NamedTuple):
    """A number as people write it, in its parts."""

    sign: str
    digits: str  # With their marks.
    currency: str

    def value(self, point: str) -> Decimal:
        return Decimal(self.sign + ".".join(re.sub(r"\D", "", part) for part in self.digits.split(point)))


@lru_cache(maxsize=256)
def _sign_and_currency(before: str, after: str) -> tuple[str, str] | None:
    before, after = before.translate(_MARKS), after.translate(_MARKS)
    names = re.findall(r"[^-+()\s]+", f"{before} {after}")
    marks = re.sub(r"[^-+()]", "", before), re.sub(r"[^-+()]", "", after)
    if marks not in _SIGNS or len(names) > 1 or not all(map(_is_currency, names)):
        return None
    return _SIGNS[marks], "".join(names)


def _is_currency(name: str) -> bool:
    if unicodedata.category(name[-1]) == "Sc":
        return bool(re.fullmatch("[A-Z]{0,3}", name[:-1]))
    from babel.numbers import is_currency

    return name in ("kr", "kr.", "zł", "Kč", "Ft", "lei") or (name.isupper() and is_currency(name))


def amount_in(text: str) -> Amount | None:
    if zero := _ACCOUNTING_ZERO.fullmatch(text.strip()):
        return Amount("", "0", zero[1] or zero[2])
    parts = _AROUND_DIGITS.fullmatch(text.strip()) if len(text) <= MAX_DIGITS else None
    if parts is None or (around := _sign_and_currency(parts[1], parts[3])) is None:
        return None
    return Amount(around[0], parts[2], around[1])


@lru_cache(maxsize=4096)
def number_readings(text: str) -> dict[str, Decimal]:
    """The number that a text is under each convention that it fits."""
    if (amount := amount_in(text)) is None:
        return {}
    conventions = _CONVENTIONS.items()
    return {
        name: amount.value(point) for name, (point, digits) in conventions if digits.fullmatch(amount.digits)
    }


@lru_cache(maxsize=64)
def _spelling(locale: str) -> tuple[re.Pattern[str], str]:
    """The pattern of a number's digits in a locale, and its decimal mark."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    found = locale_named(locale)
    point, group = get_decimal_symbol(found), get_group_symbol(found)
    return _digits(point, group), point


def parse_local(text: str, locale: str) -> Decimal | None:
    """A number as the locale writes it, with every group mark in its place or none at all."""
    (digits, point), amount = _spelling(locale), amount_in(text)
    if amount and digits.fullmatch(amount.digits):
        return amount.value(point)
    readings = number_readings(text)  # Such as 1.200,50 in French, which groups with a blank.
    return readings.get(COMMA if point == "," else POINT) if len(readings) == 1 else None


def has_decimal_comma(locale: str) -> bool:
    return locale not in ("", "en_US", "C") and _spelling(locale)[1] == ","


def number_in(value: object, locale: str) -> Decimal:
    """A value as a number. Text that has two readings needs a stated locale, but 1.200 alone is 1.2."""
    if not isinstance(value, str):
        return to_number(value)
    is_point_doubtful = has_decimal_comma(locale) and GROUPED_OR_DECIMAL.fullmatch(value)
    if not is_point_doubtful and PLAIN_NUMBER.fullmatch(value):
        return Decimal(value)
    readings = number_readings(value)
    if len(set(readings.values())) < 2:
        return next(iter(readings.values())) if readings else to_number(value)
    if is_point_doubtful or (number := settled_by(locale, value)) is None:
        raise two_readings(value, by_locale=locale in ("", "C"))
    return number


def settled_by(locale: str, text: str) -> Decimal | None:
    """The reading that a stated locale chooses, if it has a choice."""
    return None if locale in ("", "C") else parse_local(text, locale)


def two_readings(text: str, by_locale: bool, totals: str = "") -> EvaluationError:
    """`by_locale`: stating the flow's locale would settle it."""
    as_point, as_comma = (f"{number_readings(text)[name].normalize(EXACT):f}" for name in (POINT, COMMA))
    fix = f'.toNumber("{POINT}") or .toNumber("{COMMA}")'
    if by_locale:
        fix = f"`locale: {POINT}` or `locale: {COMMA}` in a flow (for batch, --locale), or with {fix}"
    return EvaluationError(
        f'"{text.strip()}" is ambiguous: it is {as_point} with {POINT}, and {as_comma} with {COMMA}.{totals} '
        f"Say which with {fix}.",
        code="ambiguous_value",
    )
