"""What a table's cells look like, and so how its header differs from titles, further labels and records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from orchestrate import lazy

Cells = Sequence[str]
HAS_A_MARK = re.compile(r"[\d@]").search
_KINDS = {
    "date": r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([T ][\d:.]+Z?)?",
    "number": r"[-+(]?[$€£]?\s?\d[\d\s.,']*[$€£%)]?",
    "address": r"[^\s@]+@[^\s@]+\.\w+",
}
_NO_VALUE = lazy.pattern(r"\W*|n/?a|tb[acd]|none|null|nil|nan|unknown|pending|missing", re.I)
_NAMES_AMOUNTS = lazy.pattern(
    "amount|salary|quantity|betrag|gehalt|menge|montant|salaire|quantité|importe|importo|monto|cantidad|"
    "sal[aá]rio|valor|bedrag|belopp|bel[øö]b|beløp|kwota|částka|összeg|tutar|summa|сумма|金[額额]|금액",
    re.I,
)
_DESCRIBES_A_COLUMN = lazy.pattern(
    r"(text|string|n?(var)?char|number|numeric|int(eger)?|decimal|float|date(time)?|bool(ean)?)"
    r"( ?\([\d, ]+\))?|required|optional|mandatory|e\.g\..+|max\.? \d+ \w+|\d+ (decimals|digits|char\w*)",
    re.I,
)
_NAMES_A_COLUMN = lazy.pattern(r"(name|id|code|type|status|key|date)s?\b|_", re.I)
HEAD_LABELS = ("Area", "Restrictions", "Format", "Fields")  # Down the first column of Workday's workbooks.


class FoundRow(NamedTuple):
    """A row as it was found."""

    number: int
    cells: list[str]
    written: bytes | None = None
    fault: str | None = None


def filled(cells: Sequence[str]) -> int:
    return len(cells) - list(map(str.strip, cells)).count("")


def named_lines(numbers: Sequence[int], noun: str = "line") -> str:
    """Such as "line 4" or "lines 4, 7 and 9 to 12". A long list ends with how many there are."""
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    names = [name for run in runs for name in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run))]
    if len(names) > 12:
        names[10:] = [f"more, {len(numbers):,} in all"]
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(names[:-1])}{' and ' * (len(names) > 1)}{names[-1]}"


def usual_width(lines: Sequence[FoundRow]) -> int:
    widths = Counter(len(line.cells) for line in lines)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_header(cells: Sequence[str]) -> bool:
    """Whether these could be names: none is a number or a date."""
    return not any(re.fullmatch(r"[\d\s.,/:+-]*\d", cell) for cell in cells)


def kind_of(cell: str) -> str:
    """One of _KINDS, the pattern of a code such as E-1001, or "" for plain text."""
    cell = cell.strip()[:100]
    named = next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, cell)), None)
    return named or (re.sub(r"\d+", "0", cell) if re.search(r"\d\d", cell) else "")


def column_of(rows: Iterable[Cells], at: int) -> list[str]:
    return [row[at] for row in rows if at < len(row)]


def is_a_code(cell: str) -> bool:
    """Whether it is a number, a date, an address, or one word with a digit in it."""
    if not HAS_A_MARK(cell := cell.strip()[:100]):
        return False
    return " " not in cell or kind_of(cell) in ("date", "number")


def holds_codes(rows: Iterable[Cells], at: int) -> bool:
    cells = (row[at] for row in rows if at < len(row) and row[at].strip())
    return is_a_code(next(cells, "")) and all(map(is_a_code, cells))


def _columns(first: FoundRow, below: Sequence[FoundRow]) -> list[tuple[str, set[str]]]:
    """Each filled cell of a row, with the kinds of the cells under it."""
    rows = [line.cells for line in below if line.cells != first.cells]
    return [
        (cell.strip(), {kind_of(row[at]) for row in rows if at < len(row) and row[at].strip()})
        for at, cell in enumerate(first.cells[:200])
        if cell.strip()
    ]


def names_a_column(first: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether it has plain text over a column of numbers, dates or codes of one pattern."""
    under_text = (kinds for cell, kinds in _columns(first, below) if not kind_of(cell))
    return any(kinds and "" not in kinds and (len(kinds) == 1 or kinds <= {*_KINDS}) for kinds in under_text)


def is_like_a_record(first: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether it has a number, date or code where the rows below do, and no sign of being their header."""
    columns = _columns(first, below) if any(map(kind_of, first.cells[:200])) else []
    alike = [
        cell for cell, kinds in columns if kind_of(cell) and kind_of(cell) in (kinds if below else _KINDS)
    ]
    is_alike = not _are_periods(alike) if alike else _recurs_below(first, below)
    return is_alike and not names_a_column(first, below)


def _recurs_below(first: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether a row of plain words has no usual name of a column, and a value that its own column has too."""
    if len(first.cells) < 2 or any(map(_NAMES_A_COLUMN.search, first.cells)):
        return False
    rows = (row.cells for row in below if not "".join(row.cells).endswith("".join(first.cells)))
    return any(
        ours == theirs and ours[1:] for row in rows for ours, theirs in zip(first.cells, row, strict=False)
    )


def has_the_shape_of(cells: Sequence[str], records: Sequence[Sequence[str]]) -> bool:
    """Whether each cell is blank, plain text, or a number, date or code as in one of these records."""

    def shape(row: Sequence[str]) -> list[tuple[bool, bool]]:
        return [(bool(cell.strip()), any(map(str.isdigit, cell))) for cell in row]

    return shape(cells) in map(shape, records)


def _are_periods(cells: list[str]) -> bool:
    """Such as 2025 and 2026, or 1 to 12: columns may well be called that."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"[0-9]{1,6}", cell)]
    if len(numbers) < max(len(cells), 2):
        return False
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return all(1900 < number < 2100 for number in numbers) or (len(numbers) > 2 and steps == {1})


def labelled_height(rows: Sequence[FoundRow], labels: Sequence[str] = HEAD_LABELS) -> int:
    """How many rows there are down to the last of these labels in the first column; 0 if it lacks them."""
    found = ["".join(row.cells[:1]).strip().capitalize() for row in rows[:8]]
    end = found.index(labels[-1]) + 1 if labels[-1] in found else 0
    return end if found[:end][-len(labels) :] == list(labels) else 0


def titles(sample: list[FoundRow]) -> tuple[int, bool]:
    """How many rows seem to stand above the header, and whether that is beyond doubt."""
    if height := labelled_height(sample, HEAD_LABELS[1:]):
        return height - 1, True
    if len(sample) > 1 and (unnamed := _unnamed_index(sample[0], sample[1])):
        if not is_header(sample[1].cells) or not names_a_column(sample[1], sample[2:]):
            return 0, True
        if unnamed == 1:
            return 1, False
    if at := _sparse_titles(sample):
        return at, _is_plainly_a_title(sample, at)
    if len(sample) < 3 or not is_header(sample[1].cells):
        return 0, True
    title, header, *below = sample
    is_sparser, heads = filled(title.cells) < filled(header.cells), names_a_column(header, below)
    is_narrower = len(title.cells) < len(header.cells) == usual_width(below)
    if is_sparser and (is_narrower or not is_header(title.cells)):
        return 1, heads and bool(title.cells[0].strip())
    is_dated = "date" in map(kind_of, title.cells)
    return (1, False) if heads and (is_sparser or is_dated) else (0, True)


def _unnamed_index(first: FoundRow, second: FoundRow) -> int:
    """How many blank cells a row starts with, if the rest could be names, as pandas writes them."""
    blanks = len(first.cells) - filled(first.cells)
    is_above = second.number == first.number + 1 and len(second.cells) == len(first.cells)
    return blanks if is_above and not filled(first.cells[:blanks]) else 0


def is_a_second_header(header: Sequence[str], row: FoundRow, below: Sequence[FoundRow]) -> bool:
    """Whether a row has only words, which resemble the header's or stand over numbers, dates and codes."""
    cells = [cell.strip() for cell in row.cells]
    if below and _describes_columns(header, cells) and not _describes_columns(header, below[-1].cells):
        return True
    if len(cells) < 2 or cells[1:] == [name.strip() for name in header[1:]] or any(map(kind_of, cells)):
        return False
    names, labels = ([re.sub(r"[\W_]", "", cell).casefold() for cell in some] for some in (header, cells))
    pairs = [
        (name, label) for name, label in zip(names, labels, strict=False) if min(len(name), len(label)) > 1
    ]
    if 2 * sum(name == label for name, label in pairs) > filled(header):
        return True
    words = {
        cell
        for cell, kinds in _columns(row, below)
        if len(kinds) == 1
        and "" not in kinds
        and not re.search(r"\d", cell)
        and not _NO_VALUE.fullmatch(cell)
    }
    resembles = any(name in label or label in name for name, label in pairs)
    resembles |= any(map(_NAMES_AMOUNTS.fullmatch, words))
    are_units = not cells[0] and words == set(cells) - {""}  # such as EUR, over the amounts alone
    return ((len(words) > 1 or (are_units and bool(words))) and len(below) > 1) or (bool(words) and resembles)


def _describes_columns(header: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether each cell gives its column's type or rule, or is a longer form of its name."""
    pairs = [(name.strip().lower(), cell.strip().lower()) for name, cell in zip(header, cells, strict=False)]
    return sum(name != cell for name, cell in pairs) > 1 and all(
        _DESCRIBES_A_COLUMN.fullmatch(cell) or (name[2:] and name in cell and not re.search(r"\d", cell))
        for name, cell in pairs
    )


def _is_plainly_a_title(sample: list[FoundRow], at: int) -> bool:
    """Without some sign, it may be the header of one column whose cells hold the separator."""
    title, header = sample[0], sample[at]
    is_padded = len(title.cells) > 1 and len(header.cells) > 2
    is_set_apart = at > 1 or is_padded or header.number > title.number + 1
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
