"""The text of a workbook's cell, from the value that is stored and the format that it is shown in."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import filterfalse, takewhile
from math import isfinite
from typing import NamedTuple

from orchestrate import lazy

_FORMAT_PART = lazy.pattern(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.', re.S)
_ELAPSED = lazy.pattern(r"\[(h+|m+|s+)\]", re.I)
_MOST_KNOWN = 50_000
_DAY = 86_400_000
_MILLISECOND = timedelta(milliseconds=1)
_EPOCH, _EPOCH_1904 = datetime(1899, 12, 30), datetime(1904, 1, 1)
_ORDINALS = _EPOCH.toordinal(), _EPOCH_1904.toordinal()
_IN_SHORTEST_FORM = lazy.pattern(r"(?:(?:-(?!0\0))?+(?:0|[1-9][0-9]*+)(?:\.[0-9]++(?<!0))?+\0)*+")


class Unreadable(str):
    """The text of a cell that makes its row invalid. `cause` follows the words "cell B2 holds"."""

    cause: str


def unreadable(text: str, cause: str) -> Unreadable:
    cell = Unreadable(text)
    cell.cause = cause
    return cell


class PartlyStruck(str):
    """A text of which some characters are struck through."""


class CellType(NamedTuple):
    """How the cells of one type and style become text, many at a time."""

    texts_of: Callable[[Sequence[str]], Sequence[str]]
    is_amount: bool = False  # A number that is no date and no masked identifier.
    is_text: bool = False  # It is never `Unreadable`.
    is_struck: bool = False  # Its font is struck through.


def _each(text_of: Callable[[str], str]) -> CellType:
    return CellType(lambda stored: list(map(text_of, stored)))


TEXT = CellType(list, is_text=True)
BOOLEAN = _each(lambda stored: "true" if stored.strip().lower() in ("1", "true") else "false")
ERROR = _each(lambda stored: unreadable(stored, f"the error {stored}."))
NOT_CALCULATED = _each(
    lambda _: unreadable("", "a formula that was never calculated. Open the workbook in Excel and save it.")
)


def number_type(number_format: str, from_1904: bool = False) -> CellType:
    """For a stored number, which its format may show as a date, a time or a duration."""
    parts = list(takewhile(";".__ne__, _FORMAT_PART.findall(number_format)))
    letters = "".join(part for part in parts if len(part) == 1).lower()
    letters = re.sub(r"general|g/\w+|standard", "", letters)
    is_elapsed = any(map(_ELAPSED.fullmatch, parts))
    if not is_elapsed and not re.search(r"[ymdhs]|g+e|^a{3,4}$", letters):
        is_plain = _mask(number_format) == _mask("0") or _mask(number_format) == _Mask()
        return CellType(partial(_numbers, None if is_plain else number_format), not _mask(number_format).code)
    shows_time = bool(re.search("[hs]", letters))
    clock = _DateFormat(
        from_1904,
        is_elapsed,
        shows_date=bool(re.search("[yde]|mmm", letters)) or not shows_time,
        shows_time=shows_time,
        shows_fractions=".0" in letters,
        hides_zero=bool(re.search(r';[^;]*;("")?(;|$)', number_format)),
    )
    return CellType(partial(_each_once, clock.text_of, {}))


def _each_once(text_of: Callable[[str], str], known: dict[str, str], stored: Sequence[str]) -> list[str]:
    """Dates repeat."""
    if len(known) > _MOST_KNOWN:
        known.clear()
    new = list(filterfalse(known.__contains__, stored))
    known.update(zip(new, map(text_of, new), strict=True))
    return list(map(known.__getitem__, stored))


def iso_date_type(number_format: str) -> CellType:
    """For a date that is stored in ISO 8601, as Strict workbooks and XML Spreadsheet 2003 store it."""
    as_number = number_type(number_format)

    def text_of(stored: str) -> str:
        try:
            moment = datetime.fromisoformat(f"1899-12-30T{stored}" if stored[2:3] == ":" else stored)
        except ValueError:
            return stored  # Such as the duration PT36H.
        if moment.tzinfo:
            return moment.isoformat()
        days = (moment - _EPOCH) / timedelta(days=1)
        days -= 1 <= days < 61  # See _DateFormat.
        if _ELAPSED.search(number_format) or not 0 <= days < 1:
            is_dated = not as_number.is_amount and not _mask(number_format).code
            return (as_number if is_dated else _ANY_DATE).texts_of([repr(days)])[0]
        return moment.time().isoformat()

    return _each(text_of)


class _DateFormat(NamedTuple):
    """A format for dates, times or durations. The number counts days."""

    from_1904: bool
    is_elapsed: bool
    shows_date: bool
    shows_time: bool
    shows_fractions: bool
    hides_zero: bool

    def text_of(self, stored: str) -> str:
        try:
            if stored.isdecimal() and (days := int(stored)) > 60 and not (self.shows_time or self.is_elapsed):
                return date.fromordinal(_ORDINALS[self.from_1904] + days).isoformat()
            milliseconds = round(float(stored) * _DAY)
            return "" if self.hides_zero and not milliseconds else self._text(milliseconds)
        except (ValueError, OverflowError):
            return unreadable(stored, f"{stored[:40]}, which its format shows as a date, but which is none.")

    def _text(self, milliseconds: int) -> str:
        days = milliseconds // _DAY
        # A sum of hours is often left in a clock's format, which would show 36:00 as 12:00.
        if self.is_elapsed or (not self.shows_date and days != 0 and days < 61):
            return _duration(milliseconds, self.shows_fractions)
        if days == 0 and not (self.from_1904 and self.shows_date):
            if not milliseconds and not self.shows_time:
                raise ValueError("the day before the first")
            return (_EPOCH + _MILLISECOND * milliseconds).time().isoformat()
        if not self.from_1904 and 0 < days <= 60:  # Excel counts a 29 February 1900, which never was.
            if days == 60:
                raise ValueError("no such day")
            milliseconds += _DAY
        moment = (_EPOCH_1904 if self.from_1904 else _EPOCH) + _MILLISECOND * milliseconds
        return (moment if self.shows_time or milliseconds % _DAY else moment.date()).isoformat()


def _duration(milliseconds: int, with_fraction: bool) -> str:
    seconds, fraction = divmod(abs(milliseconds) + 500 * (not with_fraction), 1000)
    text = f"{'-' * (milliseconds < 0)}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:03}" if with_fraction else text


def _numbers(number_format: str | None, stored: Sequence[str]) -> list[str]:
    """With the zeros that their format adds (00000, 0.00, 000-00-0000), but never rounded to it."""
    joined = "\0".join(stored) + "\0"  # A float would only give a short number back as it is written.
    if _IN_SHORTEST_FORM.fullmatch(joined) and joined.count("\0") == len(stored):
        is_short = max(map(len, stored)) < 16
        texts = list(stored) if is_short else [text if len(text) < 16 else _number(text) for text in stored]
    else:
        texts = list(map(_number, stored))
    if number_format is None:
        return texts
    mask = _mask(number_format)
    only_adds_decimals = mask.whole < 2 and mask.most is None
    return [
        text
        if (only_adds_decimals and "." in text[: -mask.decimals]) or type(text) is Unreadable
        else _masked(number_format, float(value), text)
        for value, text in zip(stored, texts, strict=True)
    ]


def _number(stored: str) -> str:
    try:
        value = float(stored)
    except ValueError:
        value = float("nan")
    # 15 digits are Excel's own precision, which hides the noise of binary fractions.
    return f"{value:.15g}" if 1e-4 <= abs(value) < 1e13 else _extreme(value, stored)


def _extreme(value: float, stored: str) -> str:
    """A number that is zero, very small, very large, or none at all."""
    if not isfinite(value):
        return unreadable(stored, f'"{stored[:40]}" in place of a number.')
    if stored.lstrip("-").isdecimal():
        return str(int(stored))  # A long identifier keeps every digit.
    return format(Decimal(repr(value) if abs(value) > 1 else f"{value + 0:.15g}").normalize(), "f")


def _masked(number_format: str, value: float, text: str) -> str:
    mask = _mask(number_format)
    if mask.most is not None and value > mask.most:
        mask = _mask(number_format.partition(";")[2])
    whole, _, fraction = text.lstrip("-").partition(".")
    whole, fraction = whole.zfill(mask.whole), fraction.ljust(mask.decimals, "0")
    if mask.code and value >= 0 and not fraction:
        extra = len(whole) - mask.whole + 1
        return mask.code.format(whole[:extra], *whole[extra:])
    return "-" * (value < 0) + whole + "." * bool(fraction) + fraction


class _Mask(NamedTuple):
    """The first section of a number format."""

    whole: int = 0  # The fewest digits before the point,
    decimals: int = 0  # and after it.
    code: str = ""  # For an identifier: its text, with {} for each digit.
    most: int | None = None  # Larger numbers take the next section, as in [<=99999]00000;00000-0000.


@lru_cache(maxsize=256)
def _mask(number_format: str) -> _Mask:
    parts = list(takewhile(";".__ne__, _FORMAT_PART.findall(number_format)))
    parts = [part for part in parts if part[0] not in "[_*"]  # Colours, conditions and padding.
    marks = "".join(part for part in parts if len(part) == 1)
    if re.search(r"[%/]|[eE][-+]|[0#],+(?![0#,])", marks):  # These show another number than the cell holds.
        return _Mask()
    whole, _, fraction = marks.partition(".")
    is_code = whole.count("0") > 2 and not re.search("[#?,.$€£¥]", marks)
    texts = (part.strip('"').removeprefix("\\").replace("{", "{{").replace("}", "}}") for part in parts)
    code = "".join("{}" if part == "0" else text for part, text in zip(parts, texts, strict=True))
    condition = re.match(r"\[<=(\d+)\][^;]*;", number_format)
    largest = int(condition[1]) if condition else None
    return _Mask(whole.count("0"), fraction.count("0"), code.strip() if is_code else "", largest)


_ANY_DATE = number_type("yyyy-mm-dd")
