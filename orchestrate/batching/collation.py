"""The order of values: text by a locale's rules, numbers and dates by value."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import chain
from typing import Any, Protocol
from unicodedata import is_normalized, normalize

from orchestrate.data import checked_text, to_number, to_text
from orchestrate.data.row import untraced
from orchestrate.errors import EvaluationError, FlowError
from orchestrate.expressions.dates import is_date_out_of_order
from orchestrate.expressions.numbers import locale_named

_SAMPLE = 1000
Comparable = str | int | Decimal | date


class Direction(Protocol):
    descending: bool
    ignore_case: bool


def checked_locale(name: object) -> str:
    """Check a locale's name with babel, since ICU takes any unknown name for its root locale."""
    spelled = re.sub(r"\.[\w-]+", "", str(name).strip())  # As LANG has it: en_US.UTF-8.
    spelled = "C" if spelled == "POSIX" else spelled
    if spelled not in ("C", "en_US"):
        try:
            locale_named(spelled)
        except EvaluationError:
            raise ValueError(
                f'"{spelled}" is not a known locale. Use a name such as en_US or sv_SE, or C for code points.'
            ) from None
    return spelled


@cache
def _text_key(locale: str) -> Callable[[str], Any]:
    try:
        locale = checked_locale(locale or "en_US")
    except ValueError as error:
        raise FlowError(str(error)) from None
    if locale == "C":
        return str
    import icu

    try:
        named = icu.Locale.forLanguageTag(locale.replace("_", "-")) if "-" in locale else icu.Locale(locale)
        key: Callable[[str], bytes] = icu.Collator.createInstance(named).getSortKey
    except icu.ICUError:
        raise FlowError(f'"{locale}" names no order of text. Use a locale such as en_US or sv_SE.') from None
    return key


def comparable(value: Any) -> Comparable:
    """A value as it is grouped and sorted. Text has one Unicode form, and null is the empty key."""
    if isinstance(value, str):
        return normalize("NFC", checked_text(untraced(value)))
    if value is None:
        return ""
    if isinstance(value, bool):
        return to_text(value)
    if isinstance(value, int | Decimal | date):
        return value
    if isinstance(value, float):
        return to_number(value)
    raise EvaluationError("a key must be text, a number or a date. Pick one field of this value.")


def comparables(values: list[Any]) -> list[Any]:
    kinds = set(map(type, values))
    if kinds == {str} and is_normalized("NFC", checked_text("\0".join(values))):
        return values
    return values if kinds <= {int, Decimal} else list(map(comparable, values))


def sort_values(values: list[Any]) -> list[Any]:
    """Like `comparables`, but dates that would sort wrongly as text are refused."""
    if isinstance(first := next(filter(None, values), None), str) and is_date_out_of_order(first):
        raise EvaluationError(f'"{first}" would be sorted as text, not as a date. Add .toDate().')
    return comparables(values)


def key_texts(values: list[Any]) -> list[Any]:
    return comparables(values) if set(map(type, values)) == {str} else list(map(key_text, values))


def key_text(value: Any) -> str:
    """A key as text, so that it is the same key whichever format it came from."""
    key = comparable(value)
    return key if isinstance(key, str) else to_text(key)


def quoted(*key: Comparable) -> str:
    return ", ".join(f'"{part}"' if isinstance(part, str) else key_text(part) for part in key)


def caseless(key: Comparable) -> Comparable:
    return normalize("NFC", key.casefold()) if isinstance(key, str) else key


def loosely(key: Comparable) -> str:
    """A key with its case and blanks evened out, to find keys that look alike."""
    return " ".join(normalize("NFKC", key if isinstance(key, str) else to_text(key)).casefold().split())


def all_loosely(keys: Sequence[Any]) -> list[str]:
    if set(map(type, keys)) != {str} or (joined := "\0".join(keys)).count("\0") >= len(keys):
        return list(map(loosely, keys))
    return loosely(joined).replace(" \0", "\0").replace("\0 ", "\0").split("\0")


def ordered(
    ends: Sequence[int], columns: Iterable[Sequence[Comparable]], rules: Sequence[Direction], locale: str
) -> list[int]:
    """The positions of rows, sorted up to each end. The first rule leads; ties keep their order."""
    positions = list(range(ends[-1]))
    spans = [slice(start, end) for start, end in zip(chain([0], ends), ends, strict=False) if end - start > 1]
    for column, rule in reversed(list(zip(columns, rules, strict=True))) if spans else ():
        key = _sort_keys(list(map(caseless, column)) if rule.ignore_case else column, locale).__getitem__
        for span in spans:
            some = positions[span]
            some.sort(key=key, reverse=rule.descending)
            positions[span] = some
    return positions


def _sort_keys(values: Sequence[Any], locale: str) -> Sequence[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, Decimal}:
        return values
    if kinds == {str}:
        return values if (key := _text_key(locale)) is str else _each_once(key, values)
    return [_ranked(value, locale) for value in values]


def _each_once(key: Callable[[str], Any], texts: Sequence[str]) -> list[Any]:
    """Names repeat, and a sort key takes far longer to make than to look up."""
    if len(set(sample := texts[:_SAMPLE])) == len(sample):
        return list(map(key, texts))
    return list(map(cache(key), texts))


def _ranked(value: Any, locale: str) -> tuple[int, Any]:
    """Among mixed values the empty key comes first, then numbers, dates and text."""
    if isinstance(value, str):
        key = _text_key(locale)
        return (0, 0) if key(value) == key("") else (4, key(value))
    if not isinstance(value, date):
        return 1, value
    if getattr(value, "tzinfo", None):
        return 3, value
    return 2, value.isoformat()
