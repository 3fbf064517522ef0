"""Telling a table's records from the rows around them: titles, the header and a total."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

_KINDS = {
    "date": r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([T ][\d:.]+Z?)?",
    "number": r"[-+(]?[$€£]?\s?\d[\d\s.,']*[$€£%)]?",
    "address": r"[^\s@]+@[^\s@]+\.\w+",
}
_TOTAL = re.compile(
    r"(grand |control |sub-?)?totals?|trailer|total g[eé]n[eé]ral|total geral|totale|totaal|totalt|"
    r"(gesamt|end)?summe|gesamt(ergebnis)?|razem|celkem|yhteensä|i alt|итого|всего|合計|合计|总计|總計|합계",
    re.I,
)
_MAYBE_A_TOTAL = re.compile(r"sum|suma|summa|somme|soma|toplam|(grand )?totals?\W.*|.*\Wtotals?", re.I)
_AMOUNT = re.compile(r"[-+]?[$€£]?\s?-?\d[\d\s.,']*[$€£]?")


class FoundRow(NamedTuple):
    """A row as it was found."""

    number: int
    cells: list[str]
    written: bytes | None = None
    fault: str | None = None


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def usual_width(lines: Sequence[FoundRow]) -> int:
    widths = Counter(len(line.cells) for line in lines)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_header(cells: Sequence[str]) -> bool:
    """Whether these could be names: none is a number or a date."""
    return not any(re.fullmatch(r"[\d\s.,/:+-]*\d", cell) for cell in cells)


def _kind(cell: str) -> str:
    """One of _KINDS, the pattern of a code such as E-1001, or "" for plain text."""
    cell = cell.strip()[:100]
    named = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, cell)), None)
    return named or (re.sub(r"\d+", "0", cell) if re.search(r"\d\d", cell) else "")


def _columns(first: FoundRow, below: Sequence[FoundRow]) -> list[tuple[str, set[str]]]:
    """Each filled cell of a row, with the kinds of the cells under it."""
    rows = [line.cells for line in below if line.cells != first.cells]
    return [
        (cell.strip(), {_kind(row[at]) for row in rows if at < len(row) and row[at].strip()})
        for at, cell in enumerate(first.cells[:200])
        if cell.strip()
    ]


def _names_a_column(first: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether it has plain text over a column of numbers, dates or codes of one pattern."""
    under_text = (kinds for cell, kinds in _columns(first, below) if not _kind(cell))
    return any(kinds and "" not in kinds and (len(kinds) == 1 or kinds <= {*_KINDS}) for kinds in under_text)


def is_like_a_record(first: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether it has a number, date or code where the rows below do, and no sign of being their header."""
    columns = _columns(first, below)
    alike = [cell for cell, kinds in columns if _kind(cell) and _kind(cell) in (kinds if below else _KINDS)]
    return bool(alike) and not _are_periods(alike) and not _names_a_column(first, below)


def _are_periods(cells: list[str]) -> bool:
    """Such as 2025 and 2026, or 1 to 12: columns may well be called that."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"[0-9]{1,6}", cell)]
    if len(numbers) < max(len(cells), 2):
        return False
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return all(1900 < number < 2100 for number in numbers) or (len(numbers) > 2 and steps == {1})


def titles(sample: list[FoundRow]) -> tuple[int, bool]:
    """How many rows seem to stand above the header, and whether that is beyond doubt."""
    if at := _sparse_titles(sample):
        return at, _is_plainly_a_title(sample, at)
    if len(sample) < 3 or not is_header(sample[1].cells):
        return 0, True
    title, header, *below = sample
    is_sparser, heads = filled(title.cells) < filled(header.cells), _names_a_column(header, below)
    is_narrower = len(title.cells) < len(header.cells) == usual_width(below)
    if is_sparser and (is_narrower or not is_header(title.cells)):
        return 1, heads and bool(title.cells[0].strip())
    is_dated = "date" in map(_kind, title.cells)
    return (1, False) if heads and (is_sparser or is_dated) else (0, True)


def _is_plainly_a_title(sample: list[FoundRow], at: int) -> bool:
    """Without some sign, it may be the header of one column whose cells hold the separator."""
    title, header = sample[0], sample[at]
    is_set_apart = at > 1 or len(title.cells) > 1 or header.number > title.number + 1
    has_numbers_below = not all(is_header(line.cells) for line in sample[at:])
    return is_set_apart or has_numbers_below or len(header.cells) > 3


def _sparse_titles(sample: list[FoundRow]) -> int:
    """How many rows stand above the header: sparse ones, before a full row that holds no number."""
    fullest = max(filled(line.cells) for line in sample)
    for at, line in enumerate(sample[:20]):
        count = filled(line.cells)
        is_set_apart = any(below.number > above.number + 1 for above, below in pairwise(sample[at:7]))
        has_gaps = filled(line.cells[:count]) < count  # like the labels above groups of columns
        is_short = 2 * count < fullest and (at > 0 or is_set_apart or has_gaps or len(line.cells) < fullest)
        is_sparse = count == 1 < fullest or is_short or (count == 2 < fullest and is_set_apart)
        if not is_sparse:
            return at if is_header(line.cells) and len(line.cells) >= usual_width(sample[at:]) else 0
    return 0


def _label(cells: Sequence[str]) -> str:
    return next(filter(None, (cell.strip(" \t*:") for cell in cells)), "")


def may_start_a_total(cell: str) -> bool:
    label = _label([cell])
    return bool(not label or _TOTAL.fullmatch(label) or _MAYBE_A_TOTAL.fullmatch(label))


def total_label(cells: Sequence[str]) -> str | None:
    """The first filled cell, if it can mean nothing but a total."""
    return label if _TOTAL.fullmatch(label := _label(cells)) else None


def amounts_in(cells: Sequence[str]) -> list[int]:
    """The positions of the amounts, if the row has nothing else but a label that could mean a total."""
    filled = [at for at, cell in enumerate(cells) if cell.strip()]
    amounts = filled[bool(_MAYBE_A_TOTAL.fullmatch(_label(cells))) :]
    return amounts if all(_AMOUNT.fullmatch(cells[at].strip()) for at in amounts) else []


def adds_up(total: str, column: Iterable[str]) -> bool:
    """Whether a column, which ends with `total`, comes to twice that, with a decimal point or comma."""
    sums = dict.fromkeys(".,", Decimal(0))
    for cell in column:
        for point in sums:
            sums[point] += _amount(cell, point)
    return any(found and found == 2 * _amount(total, point) for point, found in sums.items())


def _amount(cell: str, point: str) -> Decimal:
    digits = re.sub(rf"[^-0-9{point}]", "", cell[:100]).replace(",", ".")
    return Decimal(digits) if re.fullmatch(r"-?\d+\.?\d*", digits) else Decimal(0)
