"""Functions of a number. Numbers are exact decimals throughout."""

from __future__ import annotations

import decimal
import operator
import struct
import sys
from decimal import Decimal
from functools import partial
from typing import Any

from orchestrate import lazy
from orchestrate.errors import EvaluationError
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.numbers import (
    ENDLESS,
    EXACT,
    MAX_DIGITS,
    ROUNDING,
    divide,
    has_decimal_comma,
    is_number_pattern,
    locale_named,
    parse_local,
    remainder,
)
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_number, scalar

_LARGEST = {"<d": sys.float_info.max, "<f": 3.4028234e38}  # By the code of `struct`.
_PLAIN_PATTERN = lazy.pattern(r"(#,##)?0(?:\.(0+))?")
_MODES = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "UNNECESSARY")

define("math.plus(a: Number, b: Number)", "The same as a + b on numbers.", EXACT.add)
define("math.minus(a: Number, b: Number)", "The same as a - b.", EXACT.subtract)
define("math.mult(a: Number, b: Number)", "The same as a * b.", EXACT.multiply)
define("math.div(a: Number, b: Number)", "The same as a / b: exact, or 34 digits if it never ends.", divide)
define("math.mod(a: Number, b: Number)", "The same as a % b, with the sign of a.", remainder)
define("Number.remainder(divisor: Number)", "The same as %.", remainder)
define("Number.abs()", "Without its sign.", Decimal.copy_abs)
define("Number.negate()", "With the opposite sign.", EXACT.minus)
define("Number.precision()", "The number of digits.", lambda number: len(number.as_tuple().digits))
define("Number.scale()", "The number of decimal places.", lambda number: -number.as_tuple().exponent)
define("Number.greaterThan(other: Number)", "The same as > on numbers.", operator.gt)
define("Number.greaterThanOrEquals(other: Number)", "The same as >= on numbers.", operator.ge)
define("Number.lessThan(other: Number)", "The same as < on numbers.", operator.lt)
define("Number.lessThanOrEquals(other: Number)", "The same as <= on numbers.", operator.le)
define("Number.is2xxStatusCode()", "Whether it is from 200 to 299.", lambda n: 200 <= n < 300 and n == int(n))
define("Number.toBigDecimal()", "The same number.", Decimal)


def _as_binary(code: str, scope: Scope, number: Decimal) -> Decimal:
    """The shortest decimal that is the same binary number. One that loses nothing keeps its scale."""
    if not scope.dialect.follows_reference:
        return number
    if abs(binary := float(number)) > _LARGEST[code]:
        raise ValueError("the number is too large for it")
    packed = struct.pack(code, binary)
    spellings = (f"{struct.unpack(code, packed)[0]:.{digits}e}" for digits in range(17))
    fitting = (text for text in spellings if abs(float(text)) <= _LARGEST[code])
    narrowed = Decimal(next((text for text in fitting if struct.pack(code, float(text)) == packed), number))
    return number if narrowed == number else Decimal(f"{narrowed:f}")


for _name, _code in (("Double", "<d"), ("Float", "<f")):
    _doc = f"The same number. Only an export narrows it to Java's {_name.lower()}."
    define(f"Number.to{_name}()", _doc, partial(_as_binary, _code))


@function("Any.toNumber()")
def to_number(scope: Scope, value: Any) -> Decimal:
    """An exact decimal. Text must have one reading, as 1,200.50 and 200,50- have."""
    return as_number(value, scope)


@function("Any.toNumber(locale: String)", addition=True)
def to_number_in(scope: Scope, value: Any, locale: str) -> Decimal:
    """An exact decimal from text as the locale writes it, such as 1.234,56 in de_DE."""
    if not isinstance(text := scalar(value), str):
        return as_number(text, scope)
    if has_decimal_comma(locale) and scope.origins.is_a_number_cell(text):
        return Decimal(text)
    if (number := parse_local(text, locale)) is None:
        example = format_number(scope, Decimal("1234567.89"), "#,##0.00", locale)
        raise EvaluationError(f'"{text[:40]}" is not a number as {locale} writes them, like {example}.')
    return number


@function("math.power(base: Number, exponent: Number)", "Number.power(exponent: Number)")
def power(base: Decimal, exponent: Decimal) -> Decimal:
    """Raised to a power: exact for a whole exponent from 0, and to 34 digits otherwise."""
    is_exact = exponent >= 0 and exponent == exponent.to_integral_value()
    result = (EXACT if is_exact else ENDLESS).power(base, exponent) if exponent else Decimal(1)
    if not result.is_finite():
        raise EvaluationError("cannot divide by zero.")
    return result


@function("Number.round(places: Whole, mode?: String)", addition=True)
def rounded(number: Decimal, places: int, mode: str = "HALF_UP") -> Decimal:
    """Rounded to so many places. A half goes away from zero unless a mode such as HALF_EVEN is given."""
    if mode not in _MODES or abs(places) > MAX_DIGITS:
        raise ValueError(f"give at most {MAX_DIGITS} places and one of the modes {', '.join(_MODES)}")
    rounding = None if mode == "UNNECESSARY" else f"ROUND_{mode}"
    result = number.quantize(Decimal((0, (1,), -places)), rounding, ROUNDING)
    if rounding is None and result != number:
        raise ValueError(f"{number} needs rounding, which the mode UNNECESSARY forbids")
    return result if result else result.copy_abs()


@function("Number.divide(divisor: Number, places: Whole, mode: String)")
def divide_rounded(dividend: Decimal, divisor: Decimal, places: int, mode: str) -> Decimal:
    """The quotient to so many places, by a mode such as HALF_UP, HALF_EVEN, DOWN or UNNECESSARY."""
    divide(dividend, divisor)  # For its word on a zero divisor.
    return rounded(ROUNDING.divide(dividend, divisor), places, mode)


for _name, _mode, _doc in (
    ("ceil", "CEILING", "The nearest whole number at or above it."),
    ("floor", "FLOOR", "The nearest whole number at or below it."),
    ("roundHalfToEven", "HALF_EVEN", "The nearest whole number; a half goes to the even one."),
    ("trunc", "DOWN", "Without its decimals."),
):
    define(f"Number.{_name}()", _doc, partial(rounded, places=0, mode=_mode))


def _as_whole(bits: int, scope: Scope, number: Decimal) -> Decimal:
    whole = rounded(number, 0, "DOWN")
    if scope.dialect.follows_reference and not -(1 << bits - 1) <= whole < 1 << bits - 1:
        raise ValueError(f"{number} does not fit in {bits} bits, so a tenant would make it another number")
    return whole


for _name, _bits in (("Int", 32), ("Long", 64)):
    _doc = f"Without its decimals. In an export it must fit in {_bits} bits."
    define(f"Number.to{_name}()", _doc, partial(_as_whole, _bits))


@function("Number.round()")
def round_half_up(number: Decimal) -> Decimal:
    """The nearest whole number; a half goes up, so -2.5 gives -2."""
    return rounded(number, 0, "HALF_UP" if number >= 0 else "HALF_DOWN")


@function("Number.format(pattern: String)")
@function("Number.format(pattern: String, locale: String)", addition=True)
def format_number(scope: Scope, number: Decimal, pattern: str, locale: str = "") -> str:
    """Printed by a Java pattern such as #,##0.00, in this locale or the flow's. Halves go to even."""
    if (locale or scope.locale) in ("", "C", "en_US") and (plain := _PLAIN_PATTERN.fullmatch(pattern)):
        rounded_to_even = number.quantize(Decimal(f"1E-{len(plain[2] or '')}"), "ROUND_HALF_EVEN", ROUNDING)
        return format(rounded_to_even, ",f" if plain[1] else "f")  # babel takes ten times as long.
    from babel.numbers import format_decimal

    if not is_number_pattern(pattern):
        raise ValueError(f'"{pattern}" is not a number pattern such as 0.00')
    with decimal.localcontext(ROUNDING):
        return format_decimal(number, pattern, locale_named(locale or scope.locale))


@function("Number.currencyFormat(locale: String)")
def format_money(scope: Scope, number: Decimal, locale: str) -> str:
    """Printed as money in the currency of the locale's country."""
    from babel.numbers import format_currency, get_territory_currencies

    found = locale_named(locale)
    currencies = get_territory_currencies(found.territory or "", scope.now().date())
    if not currencies:
        raise ValueError(f"{locale} names no country. Write one such as en_US")
    with decimal.localcontext(ROUNDING):
        return format_currency(number, currencies[0], locale=found)
