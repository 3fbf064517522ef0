"""Telling a table's totals from its records, by their shape and their arithmetic."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from itertools import accumulate, islice, takewhile
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.data.tables.margins import (
    HAS_A_MARK,
    Cells,
    column_of,
    filled,
    holds_codes,
    is_a_code,
)
from orchestrate.data.tables.total_cells import (
    FILLER,
    IS_ALL,
    IS_AMOUNT,
    IS_ONLY_A_TOTAL,
    amount_in,
    cell_at,
    is_near,
    label_says_total,
    says_a_statistic,
    says_total,
)

NEIGHBOURS = 50  # How many records above a row show what is usual.

_IS_NO_NAME = re.compile(
    r"(grand|control) total|sub[- ]?total|^totals? (for|of)\b|(gesamt|zwischen)summe", re.I
).search
_IS_A_STAND_IN = re.compile(r"n/?a|various|\(?all( \w+)?\)?|\d+ [^\W\d]+", re.I).fullmatch
_ADDS_UP = "adds up the rows above it"
_A_NOTE = "is a heading or a note"
HALF_OF_THE_ROWS = "is half of the sum above it"
_RULE = lazy.pattern("[-=_]{3}")


class _OddRow(NamedTuple):
    """How a row that could be a total differs from the records above it."""

    label: str
    texts: tuple[int, ...]  # the columns that hold text,
    amounts: list[int]  # and those that hold amounts
    has_gaps: bool  # It leaves a column blank that is often filled.
    oddities: int  # Its blanks where nearly every record has a cell, and a label among numbers or codes.

    @property
    def is_bare(self) -> bool:
        return len(self.texts) < 2

    @property
    def is_labelled(self) -> bool:
        """Whether it plainly says "Total". A lone word such as "Sum" or "Soma" may be a name."""
        return bool(IS_ONLY_A_TOTAL(self.label) or (" " in self.label and label_says_total(self.label)))


class _RunningSums(NamedTuple):
    """The rows up to some point: how many, and their sums without and with the rows that may be totals."""

    rows: int
    sums: dict[int, complex]
    doubtful: dict[int, complex]


class _Doubt(NamedTuple):
    """A row that adds up those above it, but may do so by chance."""

    outline: _OddRow
    below: int  # how many records stand above it
    added_up: int


class TwoSums(NamedTuple):
    """What a column comes to without and with the rows that only their sum marks as totals."""

    lines: list[int]
    column: int
    without: str
    including: str


class _GroupHeads:
    """Finds totals that stand above their groups, with nothing but a blank cell to mark them.

    They count only if the table starts with one, and every row with that blank adds up the rows below it.
    """

    def __init__(self, sample: Sequence[Cells]) -> None:
        self._blank = self._summed = -1  # the column that a head leaves blank, and that of its amount
        self._skipped = 0  # A grand total may stand above the first head.
        self._outer: list[tuple[int, str]] = []  # Each has its line and its amount.
        self._heads: list[tuple[int, str]] = []
        self._rows = self._longest = 0
        self._sum = 0j
        for start in range(2):
            if self._starts_with_a_group(sample[start:]):
                self._skipped = start
                break

    def _starts_with_a_group(self, rows: Sequence[Cells]) -> bool:
        pairs = list(enumerate(zip(*rows[:2], strict=False)))[:200] if len(rows) > 1 else []
        blanks = [at for at, (head, row) in pairs if not head.strip(FILLER) and row.strip(FILLER)]
        amounts = [at for at, (head, row) in pairs if at and amount_in(head) and amount_in(row)]
        for blank in blanks[:1]:
            group = list(takewhile(partial(cell_at, at=blank), rows[1:]))
            for at in reversed(amounts):
                if is_near(rows[0][at], sum(map(amount_in, column_of(group, at))), 0):
                    self._blank, self._summed = blank, at
                    return True
        return False

    @property
    def is_possible(self) -> bool:
        return self._blank >= 0

    def add(self, line: int, cells: Cells) -> None:
        amount = cell_at(cells, self._summed)
        if self._skipped:
            self._skipped, self._outer = 0, [(line, amount)]
        elif cell_at(cells, self._blank):
            self._rows, self._sum = self._rows + 1, self._sum + amount_in(amount)
        elif IS_AMOUNT(amount):
            if self._heads and not self._is_whole():
                self._blank = -1
            self._heads.append((line, amount))
            self._longest, self._rows, self._sum = max(self._longest, self._rows), 0, 0j

    def _is_whole(self) -> bool:
        return self._rows > 0 and is_near(self._heads[-1][1], self._sum, self._rows)

    def lines(self) -> list[int]:
        """Those of the heads and of any grand total; none unless they account for the whole table."""
        heads, outer = self._heads, self._outer
        if not self._rows:
            heads, outer = heads[:-1], outer + heads[-1:]
        if not self.is_possible or len(heads) < 2 or (self._rows and not self._is_whole()):
            return []
        whole = sum(amount_in(amount) for _, amount in heads)
        is_proved = all(is_near(amount, whole, len(heads)) for _, amount in outer)
        return [line for line, _ in heads + outer] if is_proved and max(self._longest, self._rows) > 1 else []


class Totals:
    """Finds the totals among rows that are added in order.

    A row is one if it is shaped unlike the records and adds up those above it: since the start, or since an
    earlier total. A word such as "Total" makes up for one of the two, never for both. Small round amounts
    often add up by chance, so such a row also has to be the last, or be borne out by another total.
    """

    def __init__(self, sample: Sequence[Cells], summing_lines: Collection[int] = ()) -> None:
        columns = [column_of(sample, at) for at in range(min(max(map(len, sample), default=0), 200))]
        self._often_filled = [at for at, column in enumerate(columns) if 3 * filled(column) >= len(sample)]
        summed = (
            at for at, c in enumerate(columns) if not filled(c) or any(map(IS_AMOUNT, map(str.strip, c)))
        )
        zeros = dict.fromkeys(summed, 0j)
        self._summing_lines = summing_lines
        self._first = self._tally = _RunningSums(0, zeros, zeros)
        self._starts = deque([self._first], maxlen=1000)  # of the groups
        self._above: deque[Cells] = deque(maxlen=NEIGHBOURS)
        self._unsummed: list[Cells] = []
        self._found: dict[int, str] = {}
        self._doubts: dict[int, _Doubt] = {}
        self._labels: set[str] = set()  # of the totals so far,
        self._shapes: set[tuple[int, ...]] = set()  # and their columns of text
        self._follows_a_total = False
        self._last_record = 0
        self.group_heads = _GroupHeads(sample)
        self._headings: dict[int, int] = {}  # by line, how many records stand above
        self._head: tuple[int, Cells, _OddRow, _RunningSums] | None = None  # a total of the rows below it?
        self._last: tuple[int, Cells] = 0, ()
        self._left_out: dict[int, Cells] = {}  # by line, the rows that are not added up
        self._proving_column = -1

    def may_be_one(self, cells: Cells, above: Sequence[Cells]) -> bool:
        """Whether a row has the shape, and a label or amounts that the rows just above it do not rule out."""
        outline = self._outline(cells, above)
        if outline is None or label_says_total(outline.label):
            return outline is not None
        for at in outline.amounts:
            amounts = [amount_in(cell) for cell in reversed(column_of(above, at))]
            sums = list(accumulate(amounts))
            may_be_of_more = abs(amount_in(cells[at])) > abs(sum(amounts)) or any(a.real < 0 for a in amounts)
            if may_be_of_more and (
                outline.oddities or abs(amount_in(cells[at])) > max(map(abs, sums), default=0)
            ):
                return True
            if outline.oddities and any(total and is_near(cells[at], total, 0) for total in sums):
                return True
        return False

    def add(self, line: int, cells: Cells) -> None:
        if self.group_heads.is_possible:
            self.group_heads.add(line, cells)
        outline, self._last = self._outline(cells, self._above), (line, cells)
        if line in self._summing_lines:
            self._found[line] = "adds up its column"
        elif outline and (sign := self._sign(line, cells, outline)):
            self._accept(line, sign, outline)
        self._follows_a_total = line in self._found or line in self._doubts
        if self._found.get(line) == _A_NOTE:  # A page's footer, say, which ends no group.
            self._follows_a_total = False
        elif self._follows_a_total:
            self._left_out[line] = cells
            if self._starts[-1].rows == self._summed().rows and len(self._starts) > 1:
                self._starts.pop()
            self._starts.append(self._tally)
        elif outline and self._is_a_heading(outline):
            self._headings[line] = self._tally.rows
        elif not self._head or self._head[0] != line:
            self._last_record = self._last_record if outline and outline.oddities else line
            self._above.append(cells)
            self._unsummed.append(cells)
            if len(self._unsummed) >= 1000:
                self._summed()

    def found(self) -> dict[int, str]:
        """By line, what shows that each is no record. Groups that have totals may have headings too."""
        self._settle_the_head()
        found = dict(self._found)
        last = {
            line: doubt.outline.texts
            for line, doubt in self._doubts.items()
            if line > self._last_record and (doubt.added_up > 1 or not doubt.outline.texts)
        }
        for line, doubt in self._doubts.items():
            is_like_the_last = doubt.added_up > 1 and doubt.outline.texts in last.values()
            if line in last or is_like_the_last or self._is_like_the_totals(doubt.outline, doubt.added_up):
                found[line] = _ADDS_UP
        found |= dict.fromkeys(self.group_heads.lines(), "adds up the rows of its group")
        if not found and not self._doubts and self._ends_in_its_sum():
            found[self._last[0]] = _ADDS_UP
        headings = [line for line in self._headings if line < max(found, default=0)]
        if len(headings) + (_A_NOTE in found.values()) > 1 and not self._headings[headings[0]]:
            found |= dict.fromkeys(headings, "heads a group")
        return dict(sorted(found.items()))

    def two_sums(self, found: dict[int, str]) -> TwoSums | None:
        """None unless one of the rows that were found has a name, and could so be a record."""
        rows, at = {self._last[0]: self._last[1]} | self._left_out, self._proving_column
        lines = [
            line
            for line, sign in found.items()
            if sign == _ADDS_UP and line in rows and any(_texts_in(rows[line])) and not says_total(rows[line])
        ]
        if not lines or at < 0 or self.group_heads.lines():
            return None
        shown = [cell_at(cells, at) for cells in (*self._above, *map(rows.__getitem__, lines))]
        if any(":" in cell for cell in shown):
            return None
        added_back = (rows[line] for line in self._left_out if line not in found)
        without = sum((amount_in(cell_at(cells, at)) for cells in added_back), self._summed().sums[at])
        without -= sum(amount_in(cell_at(rows[line], at)) for line in lines if line not in self._left_out)
        including = sum((amount_in(cell_at(rows[line], at)) for line in lines), without)
        mark = "," if any(re.search(r",(\d\d?|\d{4,})\D*$", cell) for cell in shown) else "."
        places = max(len("".join(re.findall(rf"[{mark}](\d+)\D*$", cell))) for cell in shown)
        sums = (f"{total.imag if mark == ',' else total.real:.{places}f}" for total in (without, including))
        return TwoSums(lines, at, *sums)

    def _ends_in_its_sum(self) -> bool:
        """Whether the last row is full, but is one label and the sum of all the others, to many digits."""
        line, cells = self._last
        if line != self._last_record or not is_a_label_and_amounts(cells) or (now := self._summed()).rows < 4:
            return False
        amounts = [at for at in range(1, len(cells)) if at in now.sums and amount_in(cells[at])]
        sums = {at: now.sums[at] - amount_in(cells[at]) for at in amounts}
        is_new = cells[0] not in column_of(self._above, 0)[:-1]
        if not is_new or not amounts or not all(is_near(cells[at], sums[at], 0) for at in amounts):
            return False
        self._proving_column = amounts[-1]
        is_a_repeat = cells[amounts[-1]] in column_of(self._above, amounts[-1])[:-1]
        return not is_a_repeat and _most_digits(cells, amounts) > 3

    def _accept(self, line: int, sign: str, outline: _OddRow) -> None:
        self._found[line] = sign
        if outline.amounts:
            self._labels.add(outline.label)
            self._shapes.add(outline.texts)

    def _is_like_the_totals(self, outline: _OddRow, count: int) -> bool:
        """Repeating one amount proves little, so a new label then has to share a word with theirs."""
        words = set(outline.label.split())
        is_familiar = (
            count > 1 or not words or outline.is_labelled or bool(words & set(" ".join(self._labels).split()))
        )
        is_marked = bool(
            outline.oddities or outline.is_labelled or (count > 1 and label_says_total(outline.label))
        )
        return (
            outline.texts in self._shapes and is_marked and is_familiar
        ) or outline.label in self._labels - {""}

    def _is_a_heading(self, outline: _OddRow) -> bool:
        is_at_a_start = not self._unsummed and self._tally.rows == self._starts[-1].rows
        return is_at_a_start and bool(outline.oddities) and len(outline.texts) == 1 and not outline.amounts

    def _outline(self, cells: Cells, above: Sequence[Cells]) -> _OddRow | None:
        """None for a row that is plainly a record: it is full, has texts of its own, or an id like others."""
        before = above[-1] if above else ()
        amounts, texts, own = [], [], []
        for at, cell in enumerate(cells):
            if not cell.strip(FILLER):
                continue
            if IS_AMOUNT(cell := cell.strip()):
                amounts.append(at)
                continue
            texts.append(at)
            if at >= len(before) or cell != before[at].strip():
                own.append(at)
                if len(own) > 2 and not (IS_ONLY_A_TOTAL(cells[own[0]].strip()) and _IS_A_STAND_IN(cell)):
                    return None
        labels = {at: cells[at].strip(" \t*:") for at in own}
        worded = [at for at, label in labels.items() if label_says_total(label) or says_a_statistic(label)]
        if not worded and (len(own) > 1 or any(_is_an_id(cells[at], above, at) for at in own)):
            return None
        if worded[:1] == own[:1] and len(own) > 1 and _IS_A_STAND_IN(labels[own[-1]]):  # Total, N/A
            return self._outline(["" if at == own[-1] else cell for at, cell in enumerate(cells)], above)
        at = [*worded, *own, -1][0]
        if any(is_a_code(cells[other]) and holds_codes(above, other) for other in own if other != at):
            return None
        gaps = [at for at in self._often_filled if at >= len(cells) or not cells[at].strip(FILLER)]
        oddities = sum(10 * filled(column_of(above, gap)) >= 9 * len(above) for gap in gaps)
        oddities += at >= 0 and not is_a_code(cells[at]) and holds_codes(above, at)
        oddities += at == 0 and any(_is_a_count(cells[other], above, other) for other in amounts[:-1])
        label = labels.get(at, "")
        is_expected = bool(worded) or self._follows_a_total or label in self._labels
        has_one_label = len(set(labels.values())) == 1 and texts[-1] == own[-1]
        if not (oddities or gaps) and not (is_expected and has_one_label):
            return None
        return _OddRow(label, tuple(texts), amounts, bool(gaps), oddities)

    def _sign(self, line: int, cells: Cells, outline: _OddRow) -> str | None:
        """What shows that the row is no record, if it is none."""
        if not outline.amounts and not outline.is_labelled:
            if not outline.texts:
                return "is only a ruled line" if _RULE.search("".join(cells)) else None
            is_a_note = outline.is_bare and outline.oddities > 1 and " " in outline.label
            return _A_NOTE if is_a_note and holds_codes(self._above, outline.texts[0]) else None
        if count := self._rows_added_up(cells, outline.amounts, outline.is_labelled):
            if self._is_beyond_chance(cells, outline, count):
                return _ADDS_UP
            is_for_an_id = (
                outline.texts[:1] == (0,) and holds_codes(self._above, 0) and not is_a_code(cells[0])
            )
            if outline.is_labelled or (
                outline.oddities and (outline.is_bare or not outline.label or is_for_an_id)
            ):
                is_set_off = outline.texts[:1] in ((), (0,)) or outline.oddities > 1
                self._doubt(line, cells, _Doubt(outline, self._tally.rows, count if is_set_off else 1))
                return None
        if outline.is_labelled:
            return self._sign_in_the_label(line, cells, outline)
        is_a_statistic = says_a_statistic(outline.label)
        if not outline.is_bare or 0 in outline.amounts[:-1]:
            return None
        counts = (amount_in(cells[at]).real == self._summed().rows > 1 for at in outline.amounts)
        if is_a_statistic and (self._follows_a_total or (outline.oddities and any(counts))):
            return f'is labelled "{outline.label}"'
        may_average = outline.oddities and (is_a_statistic or self._follows_a_total)
        return "averages the rows above it" if may_average and self._is_an_average(cells, outline) else None

    def _is_beyond_chance(self, cells: Cells, outline: _OddRow, count: int) -> bool:
        """For a row that adds up `count` rows: whether its shape, label or digits leave no doubt."""
        label, is_odd, is_labelled = outline.label, outline.oddities > 0, outline.is_labelled
        if self._is_like_the_totals(outline, count):
            return True
        if _is_unlikely(cells, outline, count) and (is_odd or outline.has_gaps or self._follows_a_total):
            return True
        is_marked = (
            is_labelled or (outline.is_bare and label_says_total(label)) or (is_odd and not outline.texts)
        )
        if (is_marked or IS_ALL(label)) and (count > 1 or (is_odd and is_labelled)):
            return True
        twins = (doubt.outline for doubt in self._doubts.values() if doubt.outline.texts == outline.texts)
        has_a_twin = any(twin.label == label or is_labelled for twin in twins)
        return has_a_twin and outline.is_bare and (is_odd or is_labelled)

    def _sign_in_the_label(self, line: int, cells: Cells, outline: _OddRow) -> str | None:
        """For a row that says "Total" and does not add up the rows above it. It may be a firm's name."""
        label, now = outline.label, self._summed()
        is_no_name = bool(outline.amounts and _IS_NO_NAME(label))
        halves = {at: now.sums[at] / 2 for at in outline.amounts if now.sums.get(at)}
        is_half = now.rows > 3 and self._shows(cells, halves, now.rows // 2, True)
        if is_half and (outline.oddities or is_no_name or _is_unlikely(cells, outline, now.rows // 2)):
            return HALF_OF_THE_ROWS
        if not (outline.oddities or is_no_name) or not (
            outline.is_bare or self._found or outline.oddities > 1
        ):
            return None
        known = {
            cell.strip() for row in self._above for at, cell in enumerate(row) if at not in outline.texts
        }
        names_a_group = not known.isdisjoint(
            (label.partition(" ")[2], label.rpartition(" ")[0]) * (" " in label)
        )
        is_a_total = IS_ONLY_A_TOTAL(label) or is_no_name or names_a_group or outline.texts in self._shapes
        if is_a_total or holds_codes(self._above, outline.texts[0]):
            return f'is labelled "{label}"' + " (though the rows above come to another sum)" * bool(
                outline.amounts
            )
        self._head = line, cells, outline, now
        return None

    def _doubt(self, line: int, cells: Cells, doubt: _Doubt) -> None:
        self._doubts[line] = doubt
        amounts = {
            at: was + amount_in("".join(cells[at : at + 1])) for at, was in self._tally.doubtful.items()
        }
        self._tally = self._tally._replace(doubtful=amounts)

    def _rows_added_up(self, cells: Cells, amounts: list[int], is_labelled: bool) -> int:
        """How many rows the amounts are the sums of; 0 if of none. That may settle the doubts among them."""
        if is_labelled:
            self._settle_the_head()
        now = self._summed()
        reach = len(self._starts) if is_labelled or self._follows_a_total else 1 + min(len(self._doubts), 5)
        for start in (*islice(reversed(self._starts), reach), self._first):
            if not (count := now.rows - start.rows):
                continue
            sums = {at: now.sums[at] - start.sums[at] for at in amounts if at in now.sums}
            doubts = [line for line, doubt in self._doubts.items() if doubt.below > start.rows]
            if self._shows(cells, sums, count, is_labelled):
                for line in doubts if count > 1 else ():
                    self._accept(line, _ADDS_UP, self._doubts.pop(line).outline)
                return count
            sums = {at: total + now.doubtful[at] - start.doubtful[at] for at, total in sums.items()}
            if doubts and self._shows(cells, sums, count + len(doubts), is_labelled):
                self._doubts = {line: doubt for line, doubt in self._doubts.items() if line not in doubts}
                return count + len(doubts)
        return 0

    def _shows(self, cells: Cells, sums: dict[int, complex], count: int, is_labelled: bool) -> bool:
        """Whether a row has one of these sums. With no label, each other amount must be explained too."""
        proved = [at for at, total in sums.items() if is_near(cells[at], total, count if is_labelled else 0)]
        if not is_labelled:  # A whole number in the first column is an id, and anything adds up to 0.
            proved = [at for at in proved if (at or not cells[0].isdigit()) and (sums[at] or self._found)]
        before = self._above[-1] if self._above else ()
        self._proving_column = max(proved, default=self._proving_column)
        others = (
            at for at in sums if (at not in proved or (not at and len(sums) > 1 and cells[0].isdigit()))
        )
        return bool(proved) and all(
            amount_in(cells[at]).real == count
            or cells[at] in before[at : at + 1]
            or (is_labelled and cells[at].startswith("999") and not cells[at].strip("9"))  # a trailer's id
            or (at > 0 and (is_labelled or is_near(cells[at], sums[at] / count, 1)))
            for at in others
        )

    def _is_an_average(self, cells: Cells, outline: _OddRow) -> bool:
        now = self._summed()
        starts = [start for start in (self._first, *list(self._starts)[-2:]) if start.rows < now.rows - 1]
        return not (0 in outline.amounts and len(outline.amounts) > 1) and any(
            is_near(cells[at], (now.sums[at] - start.sums[at]) / (now.rows - start.rows), 1)
            and cells[at] not in column_of(self._above, at)
            for start in starts
            for at in outline.amounts
            if at in now.sums
        )

    def _settle_the_head(self) -> None:
        """The last labelled row did not add up the rows above it. Does it add up those below?"""
        if self._head is None:
            return
        (line, cells, outline, start), now = self._head, self._summed()
        sums = {at: now.sums[at] - start.sums[at] for at in outline.amounts if at in now.sums}
        self._head = None
        if now.rows > start.rows and self._shows(cells, sums, now.rows - start.rows, True):
            self._accept(line, "adds up the rows below it", outline)
        else:
            self._unsummed.append(cells)

    def _summed(self) -> _RunningSums:
        if rows := self._unsummed:
            sums = {at: sum(map(amount_in, column_of(rows, at)), was) for at, was in self._tally.sums.items()}
            self._tally, self._unsummed = (
                _RunningSums(self._tally.rows + len(rows), sums, self._tally.doubtful),
                [],
            )
        return self._tally


def _is_unlikely(cells: Cells, outline: _OddRow, count: int) -> bool:
    """Whether so many rows, or amounts with so many digits, would hardly add up by chance."""
    return count > 3 or (count > 1 and _most_digits(cells, outline.amounts) > 3)


def _most_digits(cells: Cells, amounts: list[int]) -> int:
    return max(len(re.sub(r"\D", "", cells[at]).strip("0")) for at in amounts)


def _texts_in(cells: Cells) -> list[bool]:
    return [bool(cell.strip(FILLER)) and not IS_AMOUNT(cell.strip()) for cell in cells]


def is_a_label_and_amounts(cells: Cells) -> bool:
    """Whether its first cell is plain words, and no other holds text."""
    return (
        len(cells) > 1 and _texts_in(cells) == [True, *[False] * (len(cells) - 1)] and not is_a_code(cells[0])
    )


def _is_an_id(cell: str, above: Sequence[Cells], at: int) -> bool:
    """Whether it is a code, and not one such as Q1 in a column of whole numbers."""
    return is_a_code(cell) and not (len(above) > 1 and all(cell_at(row, at).isdigit() for row in above))


def _is_a_count(cell: str, above: Sequence[Cells], at: int) -> bool:
    """Whether it is a whole number in a column that has held only words."""
    words = (cell_at(row, at) for row in reversed(above))
    return cell.isdigit() and len(above) > 1 and all(word and not HAS_A_MARK(word) for word in words)
