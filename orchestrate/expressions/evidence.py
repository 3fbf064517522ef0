"""What the values of one column show of how its numbers and dates are written, and the reading that follows.

`1,200` and `01/02/2024` each have two readings. Another value of their column, such as `850.50` or
`13/02/2024`, may fit only one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from msgspec import Struct

from orchestrate import lazy
from orchestrate.data import GROUPED_OR_DECIMAL, PLAIN_NUMBER, Points
from orchestrate.data.row import as_both
from orchestrate.data.source import REASON_FIELD, UsualPoints
from orchestrate.errors import EvaluationError
from orchestrate.expressions.dates import DAY_FIRST, MONTH_FIRST, Moment, date_readings, parse_evident
from orchestrate.expressions.numbers import (
    COMMA,
    POINT,
    amount_in,
    has_decimal_comma,
    number_in,
    number_readings,
    settled_by,
    two_readings,
)

_ASSUMED = "assumed"  # A point before three digits that is taken as decimal. It settles no other value.
_IN_A_CELL = "number cell"  # The point of a workbook's number, which says nothing of the workbook's texts.
_IN_WORDS = {POINT: "decimal point", COMMA: "decimal comma", DAY_FIRST: DAY_FIRST, MONTH_FIRST: MONTH_FIRST}
_DIGITS = r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![.,]?[0-9])"
_DAY = r"(?<![0-9])(?:[0-9][0-9]?(?:st|nd|rd|th)?(?:[-/]|[.,] ?| )){2}[0-9]{4}(?![0-9])"
_TWO_WAY_DIGITS, _TWO_WAY_DAY = lazy.pattern(_DIGITS), lazy.pattern(_DAY)
_WRITTEN = lazy.pattern(
    rf"[0-9],[0-9]|\.[0-9]{{3}}\.|[$€£¥]|{_DIGITS}|{_DAY}|^[A-Z]{{3}} [0-9]|[0-9] [A-Z]{{3}}$", re.M
)
_LONGEST = 60  # Characters. No longer text is a number or a date as people write them.
_COLUMN_OF = {
    name: lazy.pattern(
        rf"(?:-?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})++|\d{{1,99}}+)(?:[{point}]\d{{1,99}}+)?\n)++", re.A
    )
    for name, point, group in ((POINT, ".", ","), (COMMA, ",", "."))
}
_SHAPES = str.maketrans("23456789", "11111111")


class _Marks(Struct):
    """What the files of one kind show: one with commas says nothing of the numbers in one with semicolons."""

    shown: dict[str, str] = {}  # For each convention, the first value that shows it.
    currencies: dict[str, str] = {}
    held: dict[UsualPoints, set[str]] = {}  # Digits such as 1.200, by what a point is in their cells.


class Evidence:
    """That of one column, as far as it has been noted."""

    def __init__(self) -> None:
        self._marks: dict[UsualPoints, _Marks] = {}
        self._orders: dict[str, str] = {}
        self._days: set[str] = set()
        self.has_numbers = False  # A copy may write those as texts.

    def note(self, values: list[Any], points: Points) -> None:
        texts, marks, usual = (
            distinct_texts(values),
            self._marks.setdefault(points.usual, _Marks()),
            points.usual,
        )
        self.has_numbers |= not {Decimal, float}.isdisjoint(map(type, values))
        if usual == "typed":
            cells = dict.fromkeys(text for text in texts if is_a_number_cell(text, points))
            marks.held.setdefault(usual, set()).update(_TWO_WAY_DIGITS.findall(joined := " ".join(cells)))
            marks.held[usual].update(text for text in texts if as_both(text) in points.untyped)
            marks.shown |= {_IN_A_CELL: ""} if "." in joined else {}
            texts, usual = [text for text in texts if text not in cells], "unknown"
        joined = "\0".join(texts)
        if "." in joined or "," in joined:
            marks.held.setdefault(usual, set()).update(_TWO_WAY_DIGITS.findall(joined))
        for text in _one_of_each_shape(texts, joined):
            if len(readings := _readings(text, usual, "")) == 1:
                marks.shown.setdefault(next(iter(readings)), text)
            if readings and (amount := amount_in(text)) and amount.currency:
                marks.currencies.setdefault(amount.currency, text)
        for day in dict.fromkeys(_TWO_WAY_DAY.findall(joined)):
            if len(orders := orders_of(day)) == 1:
                self._orders.setdefault(orders.pop(), day)
            elif orders:
                self._days.add(day)

    def take_notes(self, name: str, notes: Iterable[tuple[str, str, str]]) -> dict[str, str]:
        """Add what a reject file notes of a column. Gives the next one's, as `Layout.conventions`."""
        said = {}
        for usual, shown in (("", self._orders), *((each, m.shown) for each, m in self._marks.items())):
            conventions = (POINT, COMMA) if usual else (DAY_FIRST, MONTH_FIRST)
            for convention in conventions:
                words = _IN_WORDS[convention]
                if any(note[:2] == (name, words) and usual in ("", note[2]) for note in notes):
                    shown.setdefault(convention, f"{words}, as {REASON_FIELD} says")
            if not shown.keys().isdisjoint(conventions):
                said[f"{name} {usual}".strip()] = _IN_WORDS.get(_only(shown, *conventions) or "", "")
        return said

    def held(self) -> set[str]:
        """The `two_way_part` of each value."""
        return self._days.union(*(held for marks in self._marks.values() for held in marks.held.values()))

    def holds(self, part: str) -> bool:
        return part in self._days or any(part in held for _, _, held in self._places())

    def conventions(self) -> set[str]:
        return {*self._orders, *(name for marks in self._marks.values() for name in marks.shown)} & {
            *_IN_WORDS
        }

    def way(self, text: str) -> Hashable:
        """Equal for two columns that read this text alike."""
        if orders_of(text):
            return frozenset(self._orders)
        places = self._places_of(text, None)
        return frozenset((usual, POINT in marks.shown, COMMA in marks.shown) for marks, usual in places)

    def may_be_copied_in(self, other: Evidence) -> bool:
        """A column that shows a convention which this one has no value in is not a copy of this one."""
        has_cells = any(_IN_A_CELL in marks.shown for marks in self._marks.values())
        return other.conventions() <= self.conventions() | ({POINT} if has_cells else set())

    def doubts_a_point(self) -> bool:
        """Whether it has a value such as 1.200 that may be other than 1.2, under a locale that agrees."""
        return any(
            COMMA in marks.shown or (usual == "unknown" and POINT not in marks.shown)
            for marks, usual, held in self._places()
            if held and usual in ("unknown", "likely")
        )

    def kinds_of_cell(self, text: str) -> set[bool]:
        """For each place where the column has this text: whether that is a workbook's number cell."""
        return {usual == "typed" for _, usual in self._places_of(text, None)}

    def number(
        self, text: str, locale: str, points: Points | None = None, totals: Callable[[], str] = str
    ) -> Decimal:
        """`points` are those of the text's file, if that is known. `totals` adds to an error."""
        places = self._places_of(text, points)
        if len(found := {_number(*place, text, locale, totals) for place in places}) > 1:
            is_a_cell = any(usual == "typed" for _, usual in places)
            raise both_kinds(text) if is_a_cell else two_readings(text, by_locale=False)
        return found.pop() if found else number_in(text, locale)

    def all_plainly(self, values: list[Any], points: Points | None = None) -> Iterator[Decimal] | None:
        """The numbers, if one test of them all shows that each is plainly in the column's convention."""
        kinds = [usual for usual in self._marks if points is None or usual == points.usual]
        shown = self._marks[kinds[0]].shown if len(kinds) == 1 and kinds != ["typed"] else {}
        convention = _only(shown, POINT, COMMA)
        if not convention or _ASSUMED in shown or set(map(type, values)) != {str}:
            return None
        lines = "\n".join(values) + "\n"
        if lines.count("\n") != len(values) or not _COLUMN_OF[convention].fullmatch(lines):
            return None
        plain = lines.replace(",", "") if convention == POINT else lines.replace(".", "").replace(",", ".")
        return map(Decimal, plain.split())

    def date(self, text: str) -> Moment:
        if not (orders := orders_of(text)) or not self._orders:
            return parse_evident(text)
        if (order := _only(self._orders, DAY_FIRST, MONTH_FIRST)) not in orders:
            fix = "Make them agree, or give each record its pattern with .toDate(pattern)."
            raise _mixed("day first and month first", *self._orders.values(), text, fix=fix)
        return date_readings(text)[str(order)].value

    def _places(self) -> Iterator[tuple[_Marks, UsualPoints, set[str]]]:
        return ((marks, *each) for marks in self._marks.values() for each in marks.held.items())

    def _places_of(self, text: str, points: Points | None) -> list[tuple[_Marks, UsualPoints]]:
        """Wherever in the column a text may stand: what is shown there, and what a point is there."""
        if points:
            marks = self._marks.get(points.usual, _Marks())
            may_be_either = not points.columns and as_both(text) in points.untyped
            as_a_cell: list[UsualPoints] = ["typed"] if may_be_either else []
            return [(marks, usual) for usual in (_point_in(text, points), *as_a_cell)]
        part = two_way_part(text)
        found = [(marks, usual) for marks, usual, held in self._places() if part in held]
        return found or [(marks, _point_in(text, Points(usual))) for usual, marks in self._marks.items()]


def needs_its_column(text: str) -> bool:
    """Whether it may have two readings, or show that its column mixes marks or currencies."""
    return len(text) <= _LONGEST and not text.isalnum() and bool(_WRITTEN.search(text))


def any_needs_its_column(texts: list[str]) -> bool:
    return bool(_WRITTEN.search(_shapes_of(texts)))


def any_has_two_ways(texts: list[str]) -> bool:
    return bool(two_way_part(_shapes_of(texts)))


def _shapes_of(texts: list[str]) -> str:
    return "\n".join(set("\n".join(texts).translate(_SHAPES).split("\n")))


def any_shows_a_comma(lines: str) -> bool:
    """Whether one of these lines is a number only with a decimal comma."""
    return any(number_readings(each).keys() == {COMMA} for each in {*lines.translate(_SHAPES).split("\n")})


def two_way_part(text: str) -> str:
    """The digits that can be read two ways, such as 1.200 in "-1.200 €"; empty if there are none."""
    found = _TWO_WAY_DAY.search(text) or _TWO_WAY_DIGITS.search(text)
    return found[0] if found else ""


def two_way_parts(text: str) -> set[str]:
    """All such digits in a longer text."""
    return {*_TWO_WAY_DAY.findall(text), *_TWO_WAY_DIGITS.findall(text)}


def orders_of(text: str) -> set[str]:
    """Which of day first and month first a text fits."""
    with suppress(EvaluationError):
        return date_readings(text).keys() & {DAY_FIRST, MONTH_FIRST}
    return set()


def distinct_texts(values: list[Any]) -> list[str]:
    are_texts = set(map(type, values)) == {str}
    return list(dict.fromkeys(values if are_texts else [each for each in values if isinstance(each, str)]))


def is_a_number_cell(text: str, points: Points) -> bool:
    return points.usual == "typed" and bool(PLAIN_NUMBER.fullmatch(text)) and text not in points.untyped


def _point_in(text: str, points: Points) -> UsualPoints:
    return "unknown" if points.usual == "typed" and not is_a_number_cell(text, points) else points.usual


def _one_of_each_shape(texts: list[str], joined: str) -> list[str]:
    """Which digits a text has changes nothing of what it shows."""
    shapes = joined.translate(_SHAPES).split("\0")
    if len(shapes) != len(texts):
        return texts
    first = dict(zip(reversed(shapes), reversed(texts), strict=True))
    return [first[shape] for shape in dict.fromkeys(shapes) if ("1" in shape or "0" in shape)]


def _only(shown: Mapping[str, str], one: str, other: str) -> str | None:
    return None if (one in shown) == (other in shown) else one if one in shown else other


def readings_in(text: str, points: Points, locale: str) -> Mapping[str, Decimal]:
    """The number that a text of one kind of file is under each convention that it may follow."""
    return _readings(text, _point_in(text, points), locale)


def _readings(text: str, usual: UsualPoints, locale: str) -> Mapping[str, Decimal]:
    readings = number_readings(text)
    is_doubted = usual == "unknown" or (usual == "likely" and has_decimal_comma(locale))
    return {_ASSUMED: readings[POINT]} if not is_doubted and GROUPED_OR_DECIMAL.fullmatch(text) else readings


def _number(marks: _Marks, usual: UsualPoints, text: str, locale: str, totals: Callable[[], str]) -> Decimal:
    if usual == "typed":
        return Decimal(text)
    readings, shown = _readings(text, usual, locale), marks.shown
    if len(marks.currencies) > 1 and (amount := amount_in(text)) and amount.currency:
        raise _mixed("currencies", *marks.currencies.values(), fix="Convert them, or load each apart.")
    point = shown.get(POINT) or (
        None if usual == "likely" and has_decimal_comma(locale) else shown.get(_ASSUMED)
    )
    numbers = {*readings.values()}
    if point and COMMA in shown and readings.keys() != {POINT} and len(readings) == len(numbers) > 0:
        fix = f'Make them agree. If all follow one, name it, as in .toNumber("{COMMA}").'
        raise _mixed("a decimal point and a decimal comma", point, shown[COMMA], fix=fix)
    if len(numbers) < 2:
        return numbers.pop() if numbers else number_in(text, "")
    if convention := _only(shown, POINT, COMMA):
        return readings[convention]
    # In a comma-separated file a locale may be there to order text, so it does not make 1.200 into 1200.
    may_follow_locale = usual != "likely" or not GROUPED_OR_DECIMAL.fullmatch(text)
    if may_follow_locale and (number := settled_by(locale, text)) is not None:
        return number
    raise two_readings(text, may_follow_locale and locale in ("", "C"), totals())


def both_kinds(text: str) -> EvaluationError:
    cause = f'"{text}" is both a number cell of a workbook and a text.'
    fix = f'Make both numbers, or load them apart. If both are decimals, use .toNumber("{POINT}").'
    return EvaluationError(f"{cause} {fix}", code="ambiguous_value")


def _mixed(what: str, one: str, other: str, *_: str, fix: str) -> EvaluationError:
    if REASON_FIELD in one + other:
        fix += f" Once they agree, delete the note that no longer holds from each {REASON_FIELD}."
    return EvaluationError(
        f'the column mixes {what}, as in "{one}" and "{other}". {fix}', code="mixed_column"
    )
