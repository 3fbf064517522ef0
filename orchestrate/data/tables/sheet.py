"""A sheet of a workbook, whichever way it is stored: its cells as rows of text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, compress, count, islice, repeat
from operator import itemgetter, not_
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.data.row import GROUPED_OR_DECIMAL, Untyped
from orchestrate.data.source import picked
from orchestrate.data.tables.cells import CellType, PartlyStruck, Unreadable
from orchestrate.data.tables.margins import FoundRow

ROWS_AT_ONCE = 100
_LAST_COLUMN = 16_384
_DECIMAL = lazy.pattern(r"\s*[-+(]?[$€£]?\d[\d.,' ]*[.,]\d{1,2}\)?\s*")
_THREE_DECIMALS = lazy.pattern(r"\.[0-9]{3}(?!\S(?<!\0))")

StoredCell = tuple[int, int, CellType, str]  # Its row from 1, its column from 0, its type and its value.


class StoredCells(NamedTuple):
    """Filled cells of one column and one type."""

    column: int
    type: CellType
    positions: Sequence[int]  # among the rows that they come with, in order
    values: Sequence[str]


class StoredRows(NamedTuple):
    """Some whole rows."""

    numbers: Sequence[int]
    cells: Iterable[StoredCells]


def rows_of(cells: Iterable[StoredCell]) -> StoredRows:
    numbers: list[int] = []
    kinds: dict[tuple[int, CellType], dict[int, str]] = {}
    for number, column, kind, value in cells:
        if not numbers or numbers[-1] != number:
            numbers.append(number)
        if value:
            kinds.setdefault((column, kind), {})[len(numbers) - 1] = value
    return StoredRows(numbers, [StoredCells(*key, [*got], [*got.values()]) for key, got in kinds.items()])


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
        self.struck_rows: dict[int, bool] = {}  # with text that is struck through, and whether all of it is
        self.has_struck_runs = False  # whether a text may be `PartlyStruck`
        self.hidden_columns: set[int] = set()
        self.summing_rows: set[int] = set()  # with a formula that adds up its own column
        self.merged_numbers: dict[int, list[Merge]] = {}  # by the rows that a number is merged into
        self.untyped = Untyped()
        self.unlike_cells: dict[int, set[int]] = {}  # by row, the columns that `Untyped.note` finds unlike
        self._amounts: set[tuple[int, int]] = set()

    @abstractmethod
    def stored_rows(self) -> Iterator[StoredRows]: ...

    @abstractmethod
    def merges(self) -> list[Merge]: ...

    def first_rows(self) -> list[FoundRow]:
        return list(islice(self._shown_rows(set()), 50))

    def rows(
        self, repeated: frozenset[int] | None, is_dropped: Callable[[int], bool], zeros: bool = False
    ) -> Iterator[FoundRow]:
        """The rows that are not blank. Merged numbers repeat in the `repeated` columns; None is all.

        In other columns the rows below the first are blank, or with `zeros` have 0.
        """
        merges = sorted(self.merges(), reverse=True)
        rows = self._shown_rows({merge[:2] for merge in merges if merge.bottom > merge.top})
        return self._unmerged(rows, merges, repeated, is_dropped, zeros) if merges else rows

    def _shown_rows(self, merge_starts: set[tuple[int, int]]) -> Iterator[FoundRow]:
        return chain.from_iterable(map(self._shown, self.stored_rows(), repeat(merge_starts)))

    def _shown(self, stored: StoredRows, merge_starts: set[tuple[int, int]]) -> Iterable[FoundRow]:
        """The rows that are not blank, each without the empty cells at its end."""
        numbers = stored.numbers
        shown: list[tuple[StoredCells, Sequence[str]]] = []
        faults: dict[int, str] = {}  # the first of each row
        for cells in sorted(stored.cells, key=lambda cells: cells.column):
            if not 0 <= cells.column < _LAST_COLUMN:
                raise ValueError(f"a cell is outside the {_LAST_COLUMN:,} columns of a sheet")
            texts = cells.type.texts_of(cells.values)
            if not cells.type.is_text and Unreadable in set(map(type, texts)):
                faults = _faults(cells, texts, numbers) | faults
                texts = list(map(str, texts))
            if "." in (joined := "\0".join(texts)) and _THREE_DECIMALS.search(joined):
                self._note_kinds(cells, texts, numbers)
            if cells.type.is_amount and merge_starts:
                places = zip(picked(numbers, cells.positions), repeat(cells.column))
                self._amounts |= merge_starts.intersection(places)
            shown.append((cells, texts))
        if self.has_struck_runs or any(cells.type.is_struck for cells, _ in shown):
            self._note_struck_rows(shown, numbers)
        table = _table(shown, len(numbers))
        is_kept = [True] * len(table)
        for at in compress(count(), map(not_, map(str.strip, map(itemgetter(-1), table)))):
            row = table[at]
            while row and not row[-1]:
                row.pop()
            is_kept[at] = at in faults or bool("".join(row).strip())
        fields = zip(numbers, table, repeat(None), map(faults.get, count()))
        return compress(map(tuple.__new__, repeat(FoundRow), fields), is_kept)  # Calling the class is slower.

    def _note_kinds(self, cells: StoredCells, texts: Sequence[str], numbers: Sequence[int]) -> None:
        unlike = self.untyped.note(filter(GROUPED_OR_DECIMAL.fullmatch, texts), cells.type.is_amount)
        for at in compress(cells.positions, map(unlike.__contains__, texts)) if unlike else ():
            self.unlike_cells.setdefault(numbers[at], set()).add(cells.column)

    def _note_struck_rows(
        self, shown: list[tuple[StoredCells, Sequence[str]]], numbers: Sequence[int]
    ) -> None:
        struck, standing = set(), set()
        for cells, texts in shown:
            for at, text in zip(cells.positions, texts, strict=True):
                is_partly = isinstance(text, PartlyStruck)
                if (is_partly or cells.type.is_struck) and text.strip():
                    struck.add(at)
                if (is_partly or not cells.type.is_struck) and text.strip():
                    standing.add(at)
        self.struck_rows |= {numbers[at]: at not in standing for at in struck}

    def _unmerged(
        self,
        rows: Iterator[FoundRow],
        merges: list[Merge],
        repeated: frozenset[int] | None,
        is_dropped: Callable[[int], bool],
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
                    if merge.left in self.unlike_cells.get(merge.top, ()):
                        self.unlike_cells.setdefault(number, set()).add(merge.left)
            if not is_dropped(number):
                given = {merge for merge, _ in open_merges}
            yield row


def _table(shown: list[tuple[StoredCells, Sequence[str]]], height: int) -> list[list[str]]:
    """The texts as rows. A stray cell far to the right widens its own row alone."""
    near = [cells.column for cells, _ in shown if cells.column < 2 * len(shown) + 50]
    blank = [""] * height
    columns: list[Sequence[str]] = [blank] * (max(near, default=0) + 1)
    for cells, texts in shown[: len(near)]:
        if len(texts) < height:
            column = list(columns[cells.column])
            for at, text in zip(cells.positions, texts, strict=True):
                column[at] = text
            texts = column
        columns[cells.column] = texts
    table = list(map(list, zip(*columns, strict=True)))
    for cells, texts in shown[len(near) :]:
        for at, text in zip(cells.positions, texts, strict=True):
            table[at][cells.column :] = [*[""] * (cells.column - len(table[at])), text]
    return table


def _faults(cells: StoredCells, texts: Sequence[str], numbers: Sequence[int]) -> dict[int, str]:
    return {
        at: f"cell {column_letters(cells.column)}{numbers[at]} holds {text.cause}"
        for at, text in zip(cells.positions, texts, strict=True)
        if isinstance(text, Unreadable)
    }
