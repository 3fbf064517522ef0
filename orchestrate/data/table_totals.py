"""Telling a last row that adds up the others from a record."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

_TOTAL = re.compile(
    r"(grand |control |sub-?)?totals?|trailer|total g[eé]n[eé]ral|total geral|totale|totaal|totalt|"
    r"(gesamt|end)?summe|gesamt(ergebnis)?|razem|celkem|yhteensä|i alt|итого|всего|合計|合计|总计|總計|합계",
    re.I,
)
_MAYBE_A_TOTAL = re.compile(r"sum|suma|summa|somme|soma|toplam|(grand )?totals?\W.*|.*\Wtotals?", re.I)
_AMOUNT = re.compile(r"[-+]?[$€£]?\s?-?\d[\d\s.,']*[$€£]?")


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
