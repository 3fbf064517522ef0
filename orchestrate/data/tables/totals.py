"""Telling a table's totals from its records, by their shape and their arithmetic."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from orchestrate.data.source import Chunk, Field
from orchestrate.data.tables.margins import filled, kind_of

NEIGHBOURS = 50  # How many records above a row show what is usual.
Cells = Sequence[str]

_ONLY_A_TOTAL = (
    r"(grand |control |sub[- ]?|sous-)?totals?|trailer|total g[eé]n[eé]ral|total geral|"
    r"(sub)?totale|(sub)?totaal|totalt|(gesamt|end|zwischen)?summe|gesamt|(gesamt|teil)?ergebnis|"
    r"razem|celkem|yhteensä|i alt|итого|всего|[合小总總][計计]|합계|소계"
)
_STATISTIC = (
    r"average|avg|mean|median|min(imum)?|max(imum)?|count|durchschnitt|mittelwert|anzahl|moyenne|promedio"
)
_WORD = rf"{_ONLY_A_TOTAL}|sum|suma|summa|somme|soma|toplam"
_IS_ONLY_A_TOTAL = re.compile(_ONLY_A_TOTAL, re.I).fullmatch
_SAYS_TOTAL = re.compile(rf"^({_WORD})\b|\b({_WORD})$", re.I).search
_SAYS_A_STATISTIC = re.compile(rf"^({_STATISTIC})\b|\b({_STATISTIC})$", re.I).search
_CURRENCY = r"(?:[$€£¥]|[A-Z]{3} | [A-Z]{3})?"
_IS_AMOUNT = re.compile(rf"[-+(]?{_CURRENCY}\s?[-(]?\d[\d\s.,':]*{_CURRENCY}[-)%]?").fullmatch
_IS_PLAIN = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?").fullmatch
_STEMS = [stem.encode() for stem in ("tota", "sum", "gesamt", "ergebnis", "того", "計", "计")]
_NOTHING = ("", "-", "–", "—")


class _Outline(NamedTuple):
    """How a row that could be a total differs from the records above it."""

    label: str
    amounts: list[int]
    lacking: frozenset[int]  # the columns that it leaves blank, and records fill
    is_odd: bool  # It lacks some, or its label stands in a column of numbers or codes.
    is_bare: bool  # The label is its only text.
    leads: bool  # The label is its first cell, or the row lacks several.


class Totals:
    """Finds the totals among rows that are added in order.

    A row is one if it is shaped unlike the records and adds up those above it: since the start, or since an
    earlier total. A word such as "Total" makes up for one of the two, never for both.
    """

    def __init__(self, sample: Sequence[Cells], summing_lines: Collection[int] = ()) -> None:
        width = max(map(len, sample), default=0)
        columns = [[row[at].strip() for row in sample if at < len(row)] for at in range(min(width, 200))]
        self._often_filled = [at for at, column in enumerate(columns) if 2 * filled(column) >= len(sample)]
        self._summed = [
            at for at, column in enumerate(columns) if not any(column) or any(map(_IS_AMOUNT, column))
        ]
        self._summing_lines = summing_lines
        self._above: deque[Cells] = deque(maxlen=NEIGHBOURS)
        self._unsummed: list[Cells] = []
        self._count, self._sums = 0, dict.fromkeys(self._summed, 0j)
        self._starts = deque([(0, self._sums)], maxlen=1000)  # the count and the sums where each group starts
        self._found: dict[int, str] = {}
        self._lacking: set[frozenset[int]] = set()  # of the totals so far
        self._follows_a_total = False
        self._headings: list[int] = []
        self._unproved: dict[int, frozenset[int]] = {}
        self._heads: tuple[int, Cells, int, dict[int, complex]] | None = None  # a total of the rows below?

    def may_be_one(self, cells: Cells, above: Iterable[Cells]) -> bool:
        """Whether a row has the shape, which is quick to tell."""
        outline = self._outline(cells, list(above))
        return bool(outline and (outline.is_odd or _SAYS_TOTAL(outline.label)))

    def add(self, line: int, cells: Cells) -> None:
        outline = self._outline(cells, self._above)
        sign = (
            "adds up its column"
            if line in self._summing_lines
            else outline and self._sign(line, cells, outline)
        )
        if sign:
            self._found[line] = sign
            self._start_a_group()
        elif outline and outline.lacking and not outline.amounts and outline.is_bare and self._is_at_a_start:
            self._headings.append(line)
        elif line not in self._unproved:
            if not self._heads or self._heads[0] != line:
                self._above.append(cells)
            self._unsummed.append(cells)
            if len(self._unsummed) >= 1000:
                self._sum()
        self._follows_a_total = bool(sign)

    def found(self) -> dict[int, str]:
        """By line, what shows that each is no record. Groups that have totals may have headings too."""
        self._settle_the_head()
        last = max(self._found, default=0)
        has_groups = len(self._found) > 1
        headings = {line: "heads a group" for line in self._headings if has_groups and line < last}
        alike = {
            line: "repeats the amount above it"
            for line, lack in self._unproved.items()
            if lack in self._lacking
        }
        return dict(sorted((self._found | headings | alike).items()))

    @property
    def _is_at_a_start(self) -> bool:
        return not self._unsummed and self._count == self._starts[-1][0]

    def _outline(self, cells: Cells, above: Sequence[Cells]) -> _Outline | None:
        """None for a row that is plainly a record: it has texts of its own, or an id like the others."""
        before = above[-1] if above else ()
        amounts, texts, own = [], [], []
        for at, cell in enumerate(cells):
            if (cell := cell.strip()) in _NOTHING:
                continue
            if _IS_AMOUNT(cell):
                amounts.append(at)
                continue
            texts.append(at)
            if at >= len(before) or cell != before[at].strip():
                own.append(at)
                if len(own) > 2:
                    return None
        labels = {at: cells[at].strip(" \t*:") for at in own}
        worded = [at for at, label in labels.items() if _SAYS_TOTAL(label) or _SAYS_A_STATISTIC(label)]
        blank = [at for at in self._often_filled if at >= len(cells) or cells[at].strip() in _NOTHING]
        if not worded and (len(own) > 1 or any(is_a_code(cells[at]) for at in own)):
            return None
        at = [*worded, *own, -1][0]
        lacking = frozenset(c for c in blank if 10 * filled(column_of(above, c)) >= 9 * len(above))
        is_misfit = at >= 0 and not is_a_code(cells[at]) and holds_codes(above, at)
        if not (lacking or is_misfit) and (not worded or len(own) > 1 or texts[-1] != at):
            return None
        if any(is_a_code(cells[other]) and holds_codes(above, other) for other in own if other != at):
            return None
        is_odd = bool(lacking) or is_misfit
        return _Outline(
            labels.get(at, ""), amounts, lacking, is_odd, texts == [at], at <= 0 or len(lacking) > 1
        )

    def _sign(self, line: int, cells: Cells, outline: _Outline) -> str | None:
        """What shows that the row is a total, if it is."""
        label, amounts = outline.label, outline.amounts
        says_total, has_totals = bool(_SAYS_TOTAL(label)), bool(self._found)
        if _SAYS_A_STATISTIC(label) and not says_total:
            is_one = amounts and (
                self._follows_a_total or (outline.is_odd and outline.is_bare and has_totals)
            )
            return f'is labelled "{label}"' if is_one or self._is_an_average(cells, outline) else None
        self._sum()
        count = self._rows_added_up(cells, amounts, says_total or self._follows_a_total, says_total)
        is_like_the_totals = outline.lacking in self._lacking
        if count and (says_total or (outline.is_odd and (outline.leads or is_like_the_totals))):
            if count > 1 or is_like_the_totals or (says_total and outline.is_odd):
                self._lacking.add(outline.lacking)
                return "adds up the rows above it"
            if not self._unproved and not has_totals:  # A group of one, if later totals are shaped like it.
                self._unproved[line] = outline.lacking
                self._start_a_group()
                return None
        if says_total and outline.is_odd and (outline.is_bare or has_totals):
            is_misfit = " " in label and (not outline.lacking or holds_codes(self._above, 0))
            if _IS_ONLY_A_TOTAL(label) or is_like_the_totals or is_misfit or self._settle_the_head():
                return f'is labelled "{label}"'
            self._heads = line, cells, self._count + 1, self._sums
        elif self._follows_a_total and self._is_an_average(cells, outline):
            return "averages the rows above it"
        return None

    def _rows_added_up(self, cells: Cells, amounts: list[int], of_any_group: bool, is_labelled: bool) -> int:
        """How many rows the amounts are the sums of; 0 if of none."""
        starts = reversed(self._starts) if of_any_group else [self._starts[-1]]
        before = self._above[-1] if self._above else ()
        for first, earlier in (*starts, (0, dict.fromkeys(self._summed, 0j))):
            if not (count := self._count - first):
                continue
            sums = {at: self._sums[at] - earlier[at] for at in amounts if at in earlier}
            proved = [at for at in sums if _is_near(cells[at], sums[at], count if is_labelled else 0)]
            if not (is_labelled or self._found):
                proved = [at for at in proved if sums[at]]
            others = [
                at
                for at in amounts
                if (at not in proved or at == 0 < len(amounts) - 1) and (at == 0 or not is_labelled)
            ]
            if proved and all(
                _amount(cells[at]).real == count
                or cells[at] in before[at : at + 1]
                or (at > 0 and _is_near(cells[at], sums.get(at, 0j) / count, 1))
                for at in others
            ):
                return count
        return 0

    def _is_an_average(self, cells: Cells, outline: _Outline) -> bool:
        self._sum()
        starts = [start for start in self._starts if start[0] < self._count - 1]
        return outline.is_odd and any(
            _is_near(cells[at], (self._sums[at] - earlier[at]) / (self._count - first), 1)
            for first, earlier in starts[:1] + starts[-1:]
            for at in outline.amounts
            if at in earlier and outline.is_bare
        )

    def _settle_the_head(self) -> bool:
        """Whether the last labelled row that was not a total of the rows above is one of the rows below."""
        if self._heads is None:
            return False
        (line, cells, first, earlier), self._heads = self._heads, None
        self._sum()
        below = {at: self._sums[at] - earlier[at] - _amount(cells[at]) for at in earlier if at < len(cells)}
        if not any(total and _is_near(cells[at], total, self._count - first) for at, total in below.items()):
            return False
        self._found[line] = "adds up the rows below it"
        self._lacking.add(
            frozenset(at for at in self._often_filled if not "".join(cells[at : at + 1]).strip())
        )
        return True

    def _start_a_group(self) -> None:
        self._sum()
        if self._starts[-1][0] != self._count:
            self._starts.append((self._count, self._sums))

    def _sum(self) -> None:
        if rows := self._unsummed:
            self._sums = {at: sum(map(_amount, column_of(rows, at)), was) for at, was in self._sums.items()}
            self._count, self._unsummed = self._count + len(rows), []


def labelled_positions(chunk: Chunk) -> list[int]:
    """The rows whose first cell says "Total" or the like. Most chunks have none, which is quick to tell."""
    first = Field.named("column_1")
    try:
        texts = (chunk.joined(first) or "\0".join(chunk.column(first)).encode()).lower()
    except TypeError:
        return []
    if not any(stem in texts for stem in _STEMS):
        return []
    return [at for at, cell in enumerate(chunk.column(first)) if _SAYS_TOTAL(cell.strip(" \t*:"))]


def column_of(rows: Iterable[Cells], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row)]


def is_a_code(cell: str) -> bool:
    """Whether it is a number, a date, or one word with a digit in it."""
    return bool(re.fullmatch(r"\S*\d\S*", cell.strip()[:100])) or kind_of(cell) in (
        "date",
        "number",
        "address",
    )


def holds_codes(rows: Iterable[Cells], at: int) -> bool:
    cells = [cell for cell in column_of(rows, at) if cell.strip()]
    return bool(cells) and all(map(is_a_code, cells))


def _amount(cell: str) -> complex:
    """A cell under both conventions at once: the real part has a decimal point, the imaginary one a comma."""
    if _IS_PLAIN(cell):
        return complex(float(cell), float(cell.replace(".", "")))
    if not _IS_AMOUNT(cell := cell.strip()[:60]):
        return 0j
    sign = -1 if re.search("[-(]", cell) else 1
    if clock := re.fullmatch(r"-?(\d+):(\d\d)(?::(\d\d))?", cell):
        return sign * (1 + 1j) * (3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3] or 0))
    readings = (re.sub(rf"[^0-9{mark}]", "", cell).replace(",", ".") for mark in ".,")
    return sign * complex(*(float(digits) if _IS_PLAIN(digits) else 0 for digits in readings))


def _is_near(cell: str, total: complex, roundings: int) -> bool:
    """Whether a cell shows this total. Decimals rounded for show may each be half a digit off."""
    decimals = re.search(r"[.,](\d{1,2})\D*$", cell)
    slack = roundings * 0.5 / 10 ** len(decimals[1]) if decimals else 0
    shown = _amount(cell)
    pairs = ((shown.real, total.real), (shown.imag, total.imag))
    # One of the two readings is nonsense, and may be 0 for that reason alone.
    return any(
        abs(a - b) <= min(slack, abs(b) / 100) + 1e-10 * abs(b) + 1e-6 and (a or not shown) for a, b in pairs
    )
