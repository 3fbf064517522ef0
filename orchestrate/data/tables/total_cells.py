"""What a cell says that bears on totals: a word such as "Total", or an amount."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from orchestrate.data.tables.margins import (
    Cells,
    column_of,
)

_ONLY_A_TOTAL = (
    r"(grand |control |sub[- ]?|sous-)?totals?|trailer|total g[eé]n[eé]ral|total geral|"
    r"(sub)?totale|(sub)?totaal|totalt|(gesamt|end|zwischen)?summe|gesamt|(gesamt|teil)?ergebnis|"
    r"tota(ux|les|li)|insgesamt|(gesamt|end)betrag|"
    r"razem|celkem|yhteensä|i alt|итого|всего|[合小总總][計计]|합계|소계"
)
IS_ONLY_A_TOTAL = re.compile(_ONLY_A_TOTAL, re.I).fullmatch
_IS_A_WEAKER_WORD = re.compile(
    "sum|suma|summa|somme|soma|toplam|jumlah|összesen|σύνολο|ukupno|spolu|kokku|tổng|разом|المجموع", re.I
).fullmatch
IS_ALL = re.compile(r"\(?(all|overall|alle)\)?", re.I).fullmatch
_IS_A_STATISTIC = re.compile(
    "average|avg|mean|median|minimum|maximum|count|durchschnitt|mittelwert|anzahl|moyenne|promedio", re.I
).fullmatch
_CURRENCY = r"(?:[$€£¥]|[A-Z]{3} | [A-Z]{3})?"
IS_AMOUNT = re.compile(rf"[-+(]?{_CURRENCY}\s?[-(]?\d[\d\s.,':]*{_CURRENCY}[-)%]?( [a-z]{{1,5}})?").fullmatch
_IS_PLAIN = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?").fullmatch
FILLER = " \t\xa0-–—=_"
_WORD = re.compile(r"\w+")


@lru_cache(maxsize=4096)
def label_says_total(label: str) -> bool:
    has_the_word = any(map(_is_a_word_for_it, _ends_of(label))) or " total " in label.lower()
    return has_the_word or bool(IS_ALL(label)) or label.lower() in ("t", "trl", "eof", "footer")


@lru_cache(maxsize=4096)
def _is_a_word_for_it(word: str) -> bool:
    return bool(IS_ONLY_A_TOTAL(word) or _IS_A_WEAKER_WORD(word))


@lru_cache(maxsize=4096)
def says_a_statistic(label: str) -> bool:
    return any(map(_IS_A_STATISTIC, _ends_of(label)))


@lru_cache(maxsize=256)
def _ends_of(label: str) -> Collection[str]:
    """The label, and its first and last word."""
    if label.isalpha():
        return (label,)
    words = _WORD.findall(label, 0, 200)
    return (label, *words[:1], *words[-1:])


def says_total(cells: Cells) -> bool:
    return any(label_says_total(cell.strip(" \t*:")) for cell in cells)


def cell_at(cells: Cells, at: int) -> str:
    return cells[at].strip() if at < len(cells) and cells[at].strip(FILLER) else ""


@lru_cache(maxsize=256)
def amount_in(cell: str) -> complex:
    """A cell under both conventions at once: the real part has a decimal point, the imaginary one a comma."""
    if _IS_PLAIN(cell):
        return complex(float(cell), float(cell.replace(".", "")))
    if not IS_AMOUNT(cell := cell.strip()[:60]):
        return 0j
    sign = -1 if re.search("[-(]", cell) else 1
    if clock := re.fullmatch(r"-?(\d+):(\d\d)(?::(\d\d))?", cell):
        return sign * (1 + 1j) * (3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3] or 0))
    readings = (re.sub(rf"[^0-9{mark}]", "", cell).replace(",", ".") for mark in ".,")
    return sign * complex(*(float(digits) if _IS_PLAIN(digits) else 0 for digits in readings))


def is_near(cell: str, total: complex, roundings: int) -> bool:
    """Whether a cell shows this total. Decimals rounded for show may each be half a digit off."""
    decimals = re.search(r"[.,](\d{1,2})\D*$", cell)
    slack = roundings * 0.5 / 10 ** len(decimals[1]) if decimals else 0
    shown = amount_in(cell)
    pairs = ((shown.real, total.real), (shown.imag, total.imag))
    # One of the two readings is nonsense, and may be 0 for that reason alone.
    return any(
        abs(a - b) <= min(slack, abs(b) / 100) + 1e-10 * abs(b) + 1e-6 and (a or not shown) for a, b in pairs
    )


def outweighs(cells: Cells, rows: Sequence[Cells]) -> bool:
    """Whether one of a row's amounts is larger than those of all these rows together."""
    sizes = ((at, abs(amount_in(cell))) for at, cell in enumerate(cells))
    return any(size > sum(map(abs, map(amount_in, column_of(rows, at)))) > 0 for at, size in sizes if size)
