"""The text of an Excel cell."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

# An escape such as _x000D_ is a unit of UTF-16, so an emoji takes two. Half of a pair stays as it is written.
_ESCAPE = re.compile(
    r"_x[Dd][89ABab][0-9A-Fa-f]{2}__x[Dd][C-Fc-f][0-9A-Fa-f]{2}_|_x(?![Dd][89A-Fa-f])[0-9A-Fa-f]{4}_"
)
_FORMAT_PART = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.')


def shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return _ESCAPE.sub(_character, value or "")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date().isoformat()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return _number(Decimal(f"{value:.15g}"), cell.number_format)


def _character(escape: re.Match[str]) -> str:
    return bytes.fromhex(escape[0].replace("_x", "").replace("_", "")).decode("utf-16-be")


def _number(number: Decimal, number_format: str) -> str:
    """With the zeros that its format adds (00000, 0.00, 000-00-0000), but never rounded to it."""
    mask = _mask(number_format)
    if mask.most is not None and number > mask.most:
        mask = _mask(number_format.partition(";")[2])
    whole, _, fraction = format(abs(number), "f").partition(".")
    whole, fraction = whole.zfill(mask.whole), fraction.ljust(mask.decimals, "0")
    if mask.code and number >= 0 and not fraction:
        extra = len(whole) - mask.whole + 1
        return mask.code.format(whole[:extra], *whole[extra:])
    return "-" * (number < 0) + whole + "." * bool(fraction) + fraction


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
