"""When two values that are spelled differently are the same."""

from __future__ import annotations

import re
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal
from unicodedata import normalize

from orchestrate.data import to_text
from orchestrate.data.row import STRICT_NUMBER
from orchestrate.expressions.numbers import number_readings

# How a field's text is read: as it stands; by value, as a schema says; by value where it plainly is one;
# or as a JSON string, which is text unless it is a date, since JSON has no type for those.
Typing = Literal["text", "typed", "untyped", "string"]

_SCHEMA_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+|,[0-9]{3})")  # Not 1,200, which may be 1.2.
_DAY = re.compile(r"(\d{4}-\d\d-\d\d)(Z|[+-]\d\d:\d\d)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*")
_FLAGS = {"true": True, "false": False}


def is_cleared(value: Any) -> bool:
    if type(value) is dict:
        return all(map(is_cleared, value.values()))
    return value is None or value == [] or (type(value) is str and not value.strip())


def number_in(value: Any) -> Decimal | None:
    if isinstance(value, str):
        if isinstance(meaning := meaning_of(value), Decimal):
            return meaning
        return readings.pop() if len(readings := set(number_readings(value).values())) == 1 else None
    return Decimal(str(value)) if type(value) in (int, float, Decimal) else None


def meaning_of(value: Any, typing: Typing = "typed") -> Any:
    """The number, boolean, date or moment that a value stands for, or else the value."""
    if not isinstance(value, str):
        return Decimal(str(value)) if type(value) is float else value
    text = value.strip()
    if (_SCHEMA_NUMBER if typing == "typed" else STRICT_NUMBER).fullmatch(text):
        return Decimal(text)
    if _GROUPED.fullmatch(text):
        return Decimal(text.replace(",", ""))
    try:
        if day := _DAY.fullmatch(text):
            return date.fromisoformat(day[1])
        if _MOMENT.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError:
        return value
    return _FLAGS.get(text.lower(), value)


def are_alike(sent: Any, held: Any, typing: Typing) -> bool:
    if type(sent) is str and type(held) is str:
        return _are_texts_alike(sent, held, typing)
    if type(sent) is str and type(held) in (int, Decimal) and STRICT_NUMBER.fullmatch(sent):
        return bool(Decimal(sent) == held)
    return _mean_the_same(sent, held, typing)


@lru_cache(maxsize=20_000)
def _are_texts_alike(sent: str, held: str, typing: Typing) -> bool:
    if typing == "string":
        are_dates = all(isinstance(meaning_of(each), date) for each in (sent, held))
        typing = "untyped" if are_dates else "text"
    if typing != "text" and STRICT_NUMBER.fullmatch(sent) and STRICT_NUMBER.fullmatch(held):
        return Decimal(sent) == Decimal(held)
    return _mean_the_same(sent, held, typing)


def _mean_the_same(sent: Any, held: Any, typing: Typing) -> bool:
    if is_cleared(sent) or is_cleared(held):
        return is_cleared(sent) and is_cleared(held)
    if type(held) in (dict, list):
        return False
    if isinstance(sent, str) and isinstance(held, str) and typing == "text":
        return sent == held or normalize("NFC", sent) == normalize("NFC", held)
    ours, theirs = meaning_of(sent, typing), meaning_of(held, typing)
    if isinstance(ours, date) and isinstance(theirs, date):
        return _is_same_time(ours, theirs)
    return bool(ours == theirs) or normalize("NFC", to_text(sent)) == normalize("NFC", to_text(held))


def _is_same_time(ours: date, theirs: date) -> bool:
    """A day is its own midnight. Where only one side has a zone, the clocks are compared as they read."""
    moments = [
        each if isinstance(each, datetime) else datetime.combine(each, time()) for each in (ours, theirs)
    ]
    if not all(each.tzinfo for each in moments):
        moments = [each.replace(tzinfo=None) for each in moments]
    return moments[0] == moments[1]


def outline_of(value: Any) -> Any:
    """What all alike values share, by which a part's possible partners are found quickly."""
    if type(value) is dict:
        value = value.get("#")
    if is_cleared(value) or type(value) is list:
        return None
    meaning = meaning_of(value)
    return "a moment" if isinstance(meaning, datetime | date) else meaning
