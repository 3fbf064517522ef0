"""A sheet of a workbook, whichever way it is stored: its cells as rows of text."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import compress, groupby, islice
from operator import attrgetter, call, not_
from typing import NamedTuple

from orchestrate.data.row import GROUPED_OR_DECIMAL
from orchestrate.data.tables.cells import CellType, Unreadable
from orchestrate.data.tables.margins import FoundRow

_LAST_COLUMN = 16_384
_DECIMAL = re.compile(r"\s*[-+(]?[$€£]?\d[\d.,' ]*[.,]\d{1,2}\)?\s*")


class StoredCells(NamedTuple):
    """The cells of some whole rows, as parallel lists. Rows count from 1 and columns from 0."""

    rows: Sequence[str | int]
    columns: Sequence[int]
    types: Sequence[CellType]
    values: Sequence[str | None]


class Merge(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        return f"{column_letters(self.left)}{self.top}:{column_letters(self.right)}{self.bottom}"


@cache
def column_index(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(reversed(letters.upper()))) - 1


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(65 + index % 26)


class Sheet(ABC):
    """The sets grow as rows are read."""

    def __init__(self, name: str, is_hidden: bool) -> None:
        self.name, self.is_hidden = name, is_hidden
        self.hidden_rows: set[int] = set()
        self.hidden_columns: set[int] = set()
        self.summing_rows: set[int] = set()  # with a formula that adds up its own column
        self.merged_numbers: dict[int, list[Merge]] = {}  # by the rows that a number is merged into
        self.untyped: set[str] = set()  # the texts of text cells that look like 1.200
        self._amounts: set[tuple[int, int]] = set()

    @abstractmethod
    def stored_cells(self) -> Iterator[StoredCells]: ...

    @abstractmethod
    def merges(self) -> list[Merge]: ...

    def first_rows(self) -> list[FoundRow]:
        return list(islice(self._stored_rows(set()), 50))

    def rows(
        self, repeated: frozenset[int] | None, drops_hidden: bool, zeros: bool = False
    ) -> Iterator[FoundRow]:
        """The rows that are not blank. Merged numbers repeat in the `repeated` columns; None is all.

        In other columns the rows below the first are blank, or with `zeros` have 0.
        """
        merges = sorted(self.merges(), reverse=True)
        rows = self._stored_rows({merge[:2] for merge in merges if merge.bottom > merge.top})
        return self._unmerged(rows, merges, repeated, drops_hidden, zeros) if merges else rows

    def _stored_rows(self, merge_starts: set[tuple[int, int]]) -> Iterator[FoundRow]:
        for stored in self.stored_cells():
            if not all(stored.values):
                stored = StoredCells(*(list(compress(part, stored.values)) for part in stored))  # type: ignore[arg-type]
            rows, columns, types, values = stored
            texts: list[str] = list(map(call, map(attrgetter("text_of"), types), values))
            not_numbers = compress(texts, map(not_, map(attrgetter("is_amount"), types)))
            self.untyped.update(filter(GROUPED_OR_DECIMAL.fullmatch, set(not_numbers)))
            if merge_starts:
                places = compress(zip(map(int, rows), columns, strict=True), (t.is_amount for t in types))
                self._amounts |= merge_starts.intersection(places)
            if columns and not 0 <= min(columns) <= max(columns) < _LAST_COLUMN:
                raise ValueError(f"a cell is outside the {_LAST_COLUMN:,} columns of a sheet")
            faults = _faults(stored, texts) if Unreadable in set(map(type, texts)) else {}
            start, in_order = 0, list(range(max(columns, default=0) + 1))
            width = len(in_order)
            if not faults and columns == in_order * (len(columns) // width) and all(map(str.strip, texts)):
                table = map(list, zip(*[iter(texts)] * width, strict=True))  # No row has a blank cell.
                if rows[::width] == rows[width - 1 :: width]:
                    yield from map(FoundRow, map(int, rows[::width]), table)
                    continue
            for row, same in groupby(rows):
                end = start + len(list(same))
                cells, places_in_row = texts[start:end], columns[start:end]
                if places_in_row != in_order[: end - start]:
                    cells = _scattered(cells, places_in_row)
                while cells and not cells[-1]:
                    cells.pop()
                if row in faults or (cells and (cells[-1].strip() or "".join(cells).strip())):
                    yield FoundRow(int(row), cells, None, faults.get(row))
                start = end

    def _unmerged(
        self,
        rows: Iterator[FoundRow],
        merges: list[Merge],
        repeated: frozenset[int] | None,
        drops_hidden: bool,
        zeros: bool,
    ) -> Iterator[FoundRow]:
        """Each row gets what is merged down into it, and loses what a merge covers up."""
        open_merges: list[tuple[Merge, str]] = []
        given: set[Merge] = set()  # to a row that is read
        for row in rows:
            number, cells = row.number, row.cells
            open_merges = [found for found in open_merges if found[0].bottom >= number]
            while merges and merges[-1].top <= number:
                merge = merges.pop()
                has_text = merge.top == number and merge.left < len(cells)
                if merge.bottom >= number:
                    if any(
                        other.left <= merge.right and merge.left <= other.right for other, _ in open_merges
                    ):
                        raise ValueError(f"the merged cells {merge} overlap others")
                    open_merges.append((merge, cells[merge.left] if has_text else ""))
            for merge, _ in open_merges:
                for at in range(merge.left + (merge.top == number), min(merge.right + 1, len(cells))):
                    cells[at] = ""
            if not row.fault and not "".join(cells).strip():
                continue  # A row with nothing of its own is the lower half of the record above.
            for merge, text in open_merges:
                if text and merge.top < number:
                    is_number = merge[:2] in self._amounts or _DECIMAL.fullmatch(text)
                    if is_number:
                        self.merged_numbers.setdefault(number, []).append(merge)
                    has_it = not is_number or merge not in given or repeated is None or merge.left in repeated
                    if has_it or zeros:
                        cells += [""] * (merge.left + 1 - len(cells))
                        cells[merge.left] = text if has_it else "0"
            if not (drops_hidden and number in self.hidden_rows):
                given = {merge for merge, _ in open_merges}
            yield row


def _scattered(texts: list[str], columns: Sequence[int]) -> list[str]:
    cells = [""] * (max(columns) + 1)
    for at, text in zip(columns, texts, strict=True):
        cells[at] = text
    return cells


def _faults(stored: StoredCells, texts: list[str]) -> dict[str | int, str]:
    """The first fault of each row. The texts become plain ones."""
    faults: dict[str | int, str] = {}
    for at, text in enumerate(texts):
        if isinstance(text, Unreadable):
            row, texts[at] = stored.rows[at], str(text)
            faults.setdefault(row, f"cell {column_letters(stored.columns[at])}{row} holds {text.cause}")
    return faults
