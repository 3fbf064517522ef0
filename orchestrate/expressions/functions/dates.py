"""Functions of dates, times and date-times. The default time zone is UTC."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any

from orchestrate.errors import EvaluationError
from orchestrate.expressions.dates import (
    ISO_DAY,
    Moment,
    format_moment,
    iso,
    parse_moment,
    pattern_mistake,
    zone_named,
)
from orchestrate.expressions.functions.numeric import format_number
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.numbers import is_number_pattern
from orchestrate.expressions.operators import alike
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_date, as_number, as_text

_MONTHS_IN = {"Years": 12, "Months": 1}
_SECONDS_IN = {"Weeks": 604800, "Days": 86400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")


@function("Moment.toDate()")
def day_of(moment: Moment) -> date:
    """The date alone. Text must have one reading, as 2024-02-01 and 13.07.2024 have."""
    if isinstance(moment, time):
        raise EvaluationError(f"{moment} is a time, and has no date.")
    return moment.date() if isinstance(moment, datetime) else moment


@function("Moment.toLocalTime()")
def clock_of(moment: Moment) -> time:
    """The time of day alone."""
    return moment if isinstance(moment, time) else _date_time(moment).time()


def _date_time(moment: Moment) -> datetime:
    if not isinstance(moment, datetime):
        raise EvaluationError(f"{moment} is not a date with a time of day.")
    return moment


def _local(moment: Moment) -> datetime:
    return _date_time(moment).replace(tzinfo=None)


def _zoned(moment: Moment) -> datetime:
    if (found := _date_time(moment)).tzinfo is None:
        raise EvaluationError(
            f"{iso(moment)} has no time zone. Parse it with datetime, then use .atZone(zone)."
        )
    return found


def _now(narrowed: Callable[[Moment], Moment], scope: Scope, zone: str = "UTC") -> Moment:
    return narrowed(scope.now().astimezone(zone_named(zone)))


def _parse(
    narrowed: Callable[[Moment], Moment],
    scope: Scope,
    text: str,
    pattern: str = "",
    first_year: int | None = None,
) -> Moment:
    return narrowed(_by_pattern(scope, text, pattern, "", first_year) if pattern else as_date(text, scope))


def _by_pattern(scope: Scope, text: str, pattern: str, locale: str, first_year: int | None) -> Moment:
    _check(scope, pattern, needs_century=first_year is None)
    if first_year is not None and not 1000 <= first_year <= 9900:
        raise ValueError(f"the earliest year has four digits, as 1940 has, and {first_year} has not")
    return parse_moment(text, pattern, locale or scope.locale, first_year or 2000)


def _check(scope: Scope, pattern: str, needs_century: bool = False) -> None:
    if not scope.dialect.keeps_java_patterns and (mistake := pattern_mistake(pattern, needs_century)):
        raise EvaluationError(mistake)


for _qualifier, _noun, _narrowed in (
    ("date", "date", day_of),
    ("datetime", "local date-time", _local),
    ("zoneddatetime", "zoned date-time", _zoned),
    ("localtime", "time", clock_of),
):
    _doc = f"The current {_noun}, in UTC unless given a zone."
    define(f"{_qualifier}.now(zone?: String)", _doc, partial(_now, _narrowed))
    _doc = f"A {_noun} from text that has one reading, or by a pattern."
    define(f"{_qualifier}.parse(text: String, pattern?: String)", _doc, partial(_parse, _narrowed))
    if _qualifier != "localtime":
        _doc = f"A {_noun} by a pattern whose yy is one of the 100 years from the first."
        _signature = f"{_qualifier}.parse(text: String, pattern: String, firstYear: Whole)"
        define(_signature, _doc, partial(_parse, _narrowed), addition=True)


@function(
    "Any.toDate(pattern: String, localeOrFirstYear?: Any)",
    "Any.toDate(pattern: String, locale: String, firstYear: Whole)",
    addition=True,
)
def to_date(scope: Scope, value: Any, pattern: str, *more: Any) -> date:
    """A date by a Java pattern such as dd/MM/yyyy; yy is one of the 100 years from the first."""
    if isinstance(value, date):
        return day_of(value)
    if not pattern.startswith(("y", "u")) and re.match(r"\d{4}-\d\d-\d\d", as_text(value)):
        return day_of(as_date(as_text(value), scope))  # As a workbook gives its date cells, among text ones.
    has_year = bool(more) and as_text(more[-1]).isdigit()
    locale = as_text(more[0]) if len(more) > has_year else ""
    return day_of(_by_pattern(scope, as_text(value), pattern, locale, int(more[-1]) if has_year else None))


@function("Moment.format(pattern?: String)")
@function("Moment.format(pattern: String, locale: String)", addition=True)
def format_by(scope: Scope, moment: Moment, pattern: str = "HH:mm:ss", locale: str = "") -> str:
    """Printed by a Java pattern such as yyyy-MM-dd, in the flow's locale unless given one."""
    _check(scope, pattern)
    return format_moment(moment, pattern, locale or scope.locale)


@function("String.format(pattern: String)", addition=True)
def format_text(scope: Scope, text: str, pattern: str) -> str:
    """A field that holds a date or a number, printed by a pattern."""
    if ISO_DAY.match(text) or not is_number_pattern(pattern):
        return format_by(scope, as_date(text, scope), pattern)
    return format_number(scope, as_number(text, scope), pattern)


@function("Moment.atZone(zone: String)")
def at_zone(moment: Moment, zone: str) -> datetime:
    """A local date-time placed in a zone, or a zoned one as that zone's clocks show it."""
    found = _date_time(moment)
    return found.astimezone(zone_named(zone)) if found.tzinfo else found.replace(tzinfo=zone_named(zone))


@function("Moment.toXMLDateTime()")
def xml_date_time(scope: Scope, moment: Moment) -> str:
    """In ISO 8601, with its offset if it has one."""
    text = iso(_date_time(moment))
    return re.sub(r"(\.\d*[1-9])0+(?!\d)", r"\1", text) if scope.dialect.follows_reference else text


define("Moment.toXMLDate()", "The date as yyyy-MM-dd.", lambda moment: iso(day_of(moment)))
define("Moment.getDayOfMonth()", "From 1 to 31.", lambda moment: day_of(moment).day)
define("Moment.getDayOfYear()", "From 1 to 366.", lambda moment: day_of(moment).timetuple().tm_yday)
define("Moment.getDayOfWeek()", "MONDAY to SUNDAY.", lambda moment: _WEEKDAYS[day_of(moment).weekday()])
for _name, _doc, _test in (
    ("isAfter", "Whether it is later.", operator.gt),
    ("isBefore", "Whether it is earlier.", operator.lt),
    ("isEqual", "Whether it is the same moment.", operator.eq),
):
    define(f"Moment.{_name}(other: Moment)", _doc, lambda *pair, test=_test: test(*alike(*pair)))


def _shifted(unit: str, sign: int, moment: Any, count: int) -> Any:
    """Days and longer units move the calendar; shorter ones move the instant, across a change of clocks."""
    from calendar import monthrange

    day, count = day_of(moment), sign * count
    if unit in _MONTHS_IN:
        year, month = divmod(day.year * 12 + day.month - 1 + count * _MONTHS_IN[unit], 12)
        return moment.replace(year=year, month=month + 1, day=min(day.day, monthrange(year, month + 1)[1]))
    step = timedelta(seconds=count * _SECONDS_IN[unit])
    if unit in ("Weeks", "Days") or _date_time(moment).tzinfo is None:
        return moment + step
    return (moment.astimezone(UTC) + step).astimezone(moment.tzinfo)


def _between(start: Any, end: Any, unit: str) -> int:
    first, last = map(day_of, alike(start, end))
    if unit in _MONTHS_IN:
        months = (last.year - first.year) * 12 + last.month - first.month
        into_first, into_last = start.replace(year=2000, month=1), end.replace(year=2000, month=1)
        months += (months < 0 and into_last > into_first) - (months > 0 and into_last < into_first)
        return int(months / _MONTHS_IN[unit])
    if _SECONDS_IN[unit] < 86400 and getattr(start, "tzinfo", None):
        start, end = start.astimezone(UTC), end.astimezone(UTC)
    return int((end - start) / timedelta(seconds=_SECONDS_IN[unit]))


for _unit in (*_MONTHS_IN, *_SECONDS_IN):
    _note = " A day that the month lacks becomes its last." * (_unit in _MONTHS_IN)
    for _name, _sign, _when in (("plus", 1, "later"), ("minus", -1, "earlier")):
        _doc = f"So many {_unit.lower()} {_when}.{_note}"
        define(f"Moment.{_name}{_unit}(count: Whole)", _doc, partial(_shifted, _unit, _sign))
    _doc = f"The whole {_unit.lower()} from this to the other; negative if the other is earlier."
    define(f"Moment.diff{_unit}(other: Moment)", _doc, partial(_between, unit=_unit))
