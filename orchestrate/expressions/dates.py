"""Reading and printing dates: ISO 8601, and Java's patterns with babel's names for each locale."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeGuard

from orchestrate import lazy
from orchestrate.errors import EvaluationError
from orchestrate.expressions.numbers import locale_named

Moment = date | datetime | time

_TOKEN = lazy.pattern(r"'((?:[^']|'')*)'|(([A-Za-z])\3*)|(.)", re.DOTALL)
_NAMED = {
    "BASIC_ISO_DATE": "yyyyMMdd",
    "ISO_LOCAL_DATE": "yyyy-MM-dd",
    "ISO_DATE": "yyyy-MM-dd",
    "ISO_OFFSET_DATE": "yyyy-MM-ddXXX",
    "ISO_LOCAL_TIME": "HH:mm:ss",
    "ISO_TIME": "HH:mm:ss",
    "ISO_LOCAL_DATE_TIME": "yyyy-MM-dd'T'HH:mm:ss",
    "ISO_OFFSET_DATE_TIME": "yyyy-MM-dd'T'HH:mm:ssXXX",
    "RFC_1123_DATE_TIME": "EEE, d MMM yyyy HH:mm:ss z",
}
_WHOLE_ISO = ("ISO_DATE_TIME", "ISO_ZONED_DATE_TIME", "ISO_INSTANT")
_WIDTHS = {4: "wide", 5: "narrow"}
_DIGITS = "yuMLdDHhKkmsS"
DAY_FIRST, MONTH_FIRST = "day first", "month first"
ISO_DAY = lazy.pattern(r"\s*\d{4}-\d\d-\d\d")
_PART, _GAP = r"(\d{1,2}(?:st|nd|rd|th)?|[^\W\d_]{3,9})", r"([-/]|[.,] ?| )"
_CLOCK = r"(?:,? |T)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
WRITTEN_DATE = lazy.pattern(rf"(\d{{4}}|{_PART[1:]}{_GAP}{_PART}{_GAP}(\d{{4}}|\d\d?)({_CLOCK})?")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {"sept": "9"} | {
    spelled: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelled in (name, name[:3])
}
_BY_LOCALE = 'give its pattern and locale, as in .toDate("d MMMM yyyy", "de_DE").'


@lru_cache(maxsize=256)
def _tokens(pattern: str) -> list[tuple[str, str]]:
    """Pairs of (letters, "") and ("", literal text). Square brackets are letters of their own."""
    tokens = []
    for quoted, letters, _, other in _TOKEN.findall(_NAMED.get(pattern, pattern)):
        if letters or other in ("[", "]"):
            tokens.append((letters or other, ""))
        else:
            tokens.append(("", other or quoted.replace("''", "'") or "'"))
    return tokens


def parse_iso(text: str) -> Moment:
    """A date, a time or both, in ISO 8601."""
    text = text.strip()
    try:
        if day := re.fullmatch(r"(\d{4}-\d\d-\d\d)(Z|[-+]\d\d:\d\d)?", text):
            return date.fromisoformat(day[1])
        if stamp := re.fullmatch(r"(\d{4}-\d\d-\d\d[T ][^\[]+)(?:\[([\w/+-]+)\])?", text):
            moment = datetime.fromisoformat(stamp[1])
            return moment.astimezone(zone_named(stamp[2])) if stamp[2] and moment.tzinfo else moment
        if re.match(r"\d\d:\d\d", text):
            return time.fromisoformat(text)
    except ValueError as error:
        raise EvaluationError(f'"{text[:40]}" is not a valid date or time: {error}.') from None
    raise EvaluationError(
        f'"{text[:40]}" is not a date such as 2024-02-01. Give its pattern, as in .toDate("dd/MM/yyyy").'
    )


class DateReading(NamedTuple):
    value: Moment
    pattern: str


@lru_cache(maxsize=4096)
def date_readings(text: str) -> dict[str, DateReading]:
    """The moment that a text is under each order that it fits: DAY_FIRST, MONTH_FIRST, or "" for neither."""
    if not (found := WRITTEN_DATE.fullmatch(text.strip())):
        return {}
    first, gap, second, next_gap, third, clock = found.groups("")
    if len(first) == 4 and first.isdigit():
        orders = {"": "yMd"}
    elif first.isalpha() or second.isalpha():
        orders = {"": "Mdy" if first.isalpha() else "dMy"}
    else:
        orders = {DAY_FIRST: "dMy", MONTH_FIRST: "Mdy"}
    readings = {}
    for name, order in orders.items():
        parts = dict(zip(order, (first, second, third), strict=True))
        if len(parts["y"]) != 4:
            advice = _give_a_century(*_short_year_patterns(found, orders.values()))
            raise EvaluationError(f'"{text.strip()}" has a year of two digits. {advice}')
        letters = ["yyyy" if letter == "y" else letter for letter in order]
        pattern = f"{letters[0]}{gap}{letters[1]}{next_gap}{letters[2]}{_clock_pattern(clock)}"
        month = _MONTHS.get(parts["M"].lower(), parts["M"])
        with suppress(EvaluationError):
            written = f"{parts['y']}-{month}-{parts['d'].rstrip('stndrh')}{clock}"
            value = parse_moment(written, f"yyyy-M-d{_clock_pattern(clock)}", "")
            readings[name] = DateReading(value, pattern)
    return readings


def _short_year_patterns(found: re.Match[str], orders: Iterable[str]) -> list[str]:
    """The patterns that a date with a year of two digits fits; all of them, if it fits none."""
    first, gap, second, next_gap, _, clock = found.groups("")
    fits = {}
    for order in orders:
        month = second if order[0] == "d" else first
        letters = {"d": "d", "M": "M" if not month.isalpha() else "MMM" if len(month) == 3 else "MMMM"}
        pattern = f"{letters[order[0]]}{gap}{letters[order[1]]}{next_gap}yy{_clock_pattern(clock)}"
        fits[pattern] = not month.isdigit() or int(month) <= 12
    return [pattern for pattern in fits if fits[pattern]] or list(fits)


def _give_a_century(*patterns: str) -> str:
    calls = " or ".join(f'.toDate("{pattern}", 1940)' for pattern in patterns)
    order = ", and whether the day or the month is first" * (len(patterns) > 1)
    return f"Give the earliest year that it can mean{order}: {calls} reads 1940 to 2039."


def _clock_pattern(clock: str) -> str:
    hour = "h" if clock[-1:] in ("m", "M") else "H"
    pattern = re.sub(r"[ap]m$", "a", clock.lower().replace("t", "'T'"))
    for letters in (hour, "mm", "ss", "S"):
        pattern = re.sub(r"\d+", letters, pattern, count=1)
    return pattern


def parse_evident(text: str) -> Moment:
    """A date in any usual spelling, if that leaves no doubt of its day, its month and its century."""
    if re.fullmatch(r"(19|2[01])\d\d(0\d|1[0-2])\d\d", text := text.strip(), re.ASCII):
        return parse_moment(text, "yyyyMMdd", "")
    if ISO_DAY.match(text) or not WRITTEN_DATE.fullmatch(text):
        return parse_iso(text)
    readings = list(date_readings(text).values())
    if not readings:
        raise EvaluationError(
            f'"{text}" is no day of the calendar. If its month is not in English, {_BY_LOCALE}'
        )
    if readings[0].value != readings[-1].value:
        offers = ", and ".join(f'{iso(value)} with .toDate("{pattern}")' for value, pattern in readings)
        raise EvaluationError(f'"{text}" is ambiguous: it is {offers}. Say which.', code="ambiguous_value")
    return readings[0].value


def refuse_as_text(left: str, right: str, equality: bool) -> None:
    """Raise if two texts are dates, whose order or equality as texts is not theirs as dates."""
    written = [text for text in (left, right) if is_date_out_of_order(text)]
    are_dates = len(written) + sum(bool(ISO_DAY.match(text)) for text in (left, right)) == 2
    if written and are_dates and not (equality and len(written) == 2):
        raise EvaluationError(
            f'"{left}" and "{right}" would be compared as text, not as dates. Add .toDate() to each.'
        )


def is_date_out_of_order(text: str) -> bool:
    """Whether a text is a date that does not start with its year, and so does not sort as it should."""
    found = WRITTEN_DATE.fullmatch(text)
    if not found or (len(found[1]) == 4 and found[1].isdigit()):
        return False
    first, second = (_MONTHS.get(part.lower(), part.rstrip("stndrh")) for part in found.group(1, 3))
    is_a_version = found[2] == "." and len(found[5]) == 2 and len(found[1] + found[3]) < 4
    if is_a_version or not (first.isdigit() and second.isdigit()):
        return False
    return 0 < min(int(first), int(second)) <= 12 and max(int(first), int(second)) <= 31


def could_be_a_date(text: str) -> bool:
    return bool(ISO_DAY.match(text) or WRITTEN_DATE.fullmatch(text))


@lru_cache(maxsize=256)
def pattern_mistake(pattern: str, needs_century: bool = False) -> str | None:
    """What is wrong with a pattern that is valid Java, but almost surely not what its author meant."""
    tokens = [letters for letters, _ in _tokens(pattern) if letters and pattern not in _WHOLE_ISO]
    used = {letters[0] for letters in tokens}
    after_hours = {later[0] for earlier, later in pairwise(tokens) if earlier[0] in "Hh"}
    for is_wrong, cause in (
        ("Y" in used and "w" not in used, "Y is the year that the week belongs to. Write yyyy."),
        ("D" in used and "M" in used, "D is the day of the year. Write dd."),
        ("m" in used and used & {*"yd"} and not used & {*"HhKk"}, "m is the minute. Write MM for the month."),
        ("M" in after_hours and "m" not in used, "M is the month. Write mm for the minute."),
        ("S" in used and "s" not in used, "S is a fraction of a second. Write ss."),
        ("h" in used and not used & {*"aB"}, "h runs from 1 to 12. Write HH, or add a for AM and PM."),
        (
            needs_century and {"yy", "uu"} & {*tokens},
            f"yy does not say the century. {_give_a_century(pattern)}",
        ),
    ):
        if is_wrong:
            return f'in the pattern "{pattern}", {cause}'
    return None


def zone_named(name: str) -> Any:
    from zoneinfo import ZoneInfo

    try:
        if offset := re.fullmatch(r"(?:UTC|GMT)?([-+]\d\d(?::?\d\d)?)|Z|UTC|GMT", name):
            return time.fromisoformat(f"00:00{offset[1] or 'Z'}").tzinfo
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise EvaluationError(f'"{name}" is not a time zone such as Europe/Oslo or +01:00.') from None


def iso(moment: Moment) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def format_moment(moment: Moment, pattern: str, locale: str) -> str:
    if pattern == "ISO_INSTANT" and _is_zoned(moment):
        return iso(moment.astimezone(zone_named("Z")))
    if pattern in _WHOLE_ISO:
        return iso(moment)
    return "".join(literal or _printed(moment, letters, locale) for letters, literal in _tokens(pattern))


def _is_zoned(moment: Moment) -> TypeGuard[datetime]:
    return isinstance(moment, datetime) and moment.tzinfo is not None


def _printed(moment: Any, letters: str, locale: str) -> str:
    from babel.dates import DateTimeFormat

    if letters in "[]":
        return ""
    try:
        if letters[0] in "VXZxzO" and not _is_zoned(moment):
            raise KeyError(letters)
        if letters[0] in "Sn":  # babel would round 59.9996 up to a fraction of 1000.
            return f"{moment.microsecond:06}000"[: len(letters) if letters[0] == "S" else 9]
        if letters == "VV":
            return str(moment.tzinfo)
        if letters in ("z", "zz", "zzz"):
            return str(moment.tzname())
        return DateTimeFormat(moment, locale_named(locale))[letters.replace("u", "y")]
    except (AttributeError, KeyError, AssertionError, TypeError):
        raise EvaluationError(
            f'the pattern asks for "{letters}", which {iso(moment)} does not have.'
        ) from None


def _names(letters: str, locale: str) -> dict[str, int] | None:
    """The words that these letters stand for, with their numbers. None if they stand for no words."""
    found, width = locale_named(locale), _WIDTHS.get(len(letters), "abbreviated")
    if letters[0] == "a":
        periods = found.day_periods["format"]["abbreviated"]
        return {"am": 0, "pm": 12, periods["am"].lower(): 0, periods["pm"].lower(): 12}
    if letters[0] == "E" or (letters[0] in "ML" and len(letters) > 2):
        names = found.days if letters[0] == "E" else found.months
        return {name.lower(): n for use in ("format", "stand-alone") for n, name in names[use][width].items()}
    return None


@lru_cache(maxsize=256)
def _reader(pattern: str, locale: str) -> tuple[re.Pattern[str], list[tuple[str, dict[str, int] | None]]]:
    pieces, fields = [], []
    for letters, literal in _tokens(pattern):
        if literal or letters in "[]":
            pieces.append(re.escape(literal) or {"[": "(?:", "]": ")?"}[letters])
            continue
        fields.append((letters, names := _names(letters, locale)))
        if names:
            pieces.append(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})")
        elif letters[0] in "VXZxz":
            pieces.append(r"([-+]\d\d(?::?\d\d)?|[A-Za-z][\w/+-]*)")
        elif letters[0] in _DIGITS:
            lone = {"y": "{4}", "u": "{4}", "D": "{1,3}", "S": ""}.get(letters, "{1,2}")
            pieces.append(f"([0-9]{lone})" if len(letters) == 1 else f"([0-9]{{{len(letters)}}})")
        else:
            raise EvaluationError(
                f'"{letters}" cannot be used to read a date. The year is yyyy and the day dd.'
            )
    try:
        return re.compile("".join(pieces), re.IGNORECASE), fields
    except re.error:
        raise EvaluationError(f'the brackets in the pattern "{pattern}" do not pair.') from None


def parse_moment(text: str, pattern: str, locale: str, first_year: int = 2000) -> Moment:
    """A date, a time or both, as the pattern has them. `yy` is one of the 100 years from `first_year`."""
    if not pattern or pattern in _WHOLE_ISO:
        return parse_iso(text)
    reader, fields = _reader(pattern, locale)
    if not (match := reader.fullmatch(text.strip())):
        raise EvaluationError(f'"{text[:40]}" does not fit the pattern {pattern}.')
    found: dict[str, Any] = {}
    for (letters, names), written in zip(fields, match.groups(), strict=True):
        if written is not None:
            key = {"u": "y", "L": "M"}.get(letters[0], "z" if letters[0] in "VXZx" else letters[0])
            found[key] = names[written.lower()] if names else written if key in "zS" else int(written)
            if letters in ("yy", "uu"):
                found[key] = first_year + (found[key] - first_year) % 100
    try:
        day, clock = _day(found), _clock(found)
    except ValueError as error:
        raise EvaluationError(f'"{text[:40]}" is not a valid {pattern}: {error}.') from None
    if day is None:
        if clock is None:
            raise EvaluationError(f"the pattern {pattern} holds neither a whole date nor a time.")
        return clock
    if clock is None:
        return day
    return datetime.combine(day, clock, zone_named(found["z"]) if "z" in found else None)


def _day(found: dict[str, Any]) -> date | None:
    if {"y", "M", "d"} <= found.keys():
        return date(found["y"], found["M"], found["d"])
    if {"y", "D"} <= found.keys():
        day = date.fromordinal(date(found["y"], 1, 1).toordinal() + found["D"] - 1)
        if day.year != found["y"]:
            raise ValueError("the year has no such day")
        return day
    if found.keys() & {"y", "M", "d", "D"}:
        raise ValueError("it needs a year (yyyy), a month (MM) and a day (dd); mm means minutes")
    return None


def _clock(found: dict[str, Any]) -> time | None:
    if (half_day_hour := found.get("h", found.get("K"))) is not None:
        if "a" not in found or half_day_hour > 12:
            raise ValueError("hh runs to 12 and needs a for AM or PM; HH runs to 23")
        found["H"] = half_day_hour % 12 + found["a"]
    if "k" in found:
        found["H"] = 0 if found["k"] == 24 else found["k"]
    if "H" not in found:
        return None
    return time(found["H"], found.get("m", 0), found.get("s", 0), int(found.get("S", "").ljust(6, "0")[:6]))
