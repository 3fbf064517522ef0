"""A record of a table, and the header that names its cells."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from typing import Any

from orchestrate import lazy
from orchestrate.errors import EvaluationError, MissingValue, did_you_mean

PLAIN_NUMBER = lazy.pattern(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?\s*")
STRICT_NUMBER = lazy.pattern(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # With a leading zero or a plus, it is a code.
GROUPED_OR_DECIMAL = lazy.pattern(r"\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*")  # 1.200 is also a German 1200.

ROWS_DIFFER = "rows_differ"  # The code of reading a column that has no one value in a nested record.


class MissingField(MissingValue, KeyError, AttributeError):
    """A missing field, in the forms that `in`, `get` and `hasattr` understand too."""

    __str__ = Exception.__str__


def missing_field(name: str, known: Iterable[str]) -> MissingField:
    return MissingField(lack_of("field", name, tuple(known)))


@lru_cache(maxsize=1024)
def lack_of(noun: str, name: str, known: tuple[str, ...]) -> str:
    names = list(dict.fromkeys(known))
    listing = f" The fields are {', '.join(names[:12])}{', ...' * (len(names) > 12)}." if names else ""
    return f'there is no {noun} "{name}".{did_you_mean(name, names) or listing}'


def loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


class Header:
    """Column names. A name is found exactly or else whatever its case and blanks; so is `column_3`."""

    link = ""  # In a part of a nested record: the column that ties its rows to the record.

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(name.strip() or f"column_{at}" for at, name in enumerate(names, 1))
        self.positions = _Positions(self.names)

    def position(self, name: str) -> int:
        return self.positions[name]


class _Positions(dict[str, int]):
    """Each name is searched for once."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def __missing__(self, name: Any) -> int:
        self[name] = position = name if type(name) is int else self._search(name)
        return position

    def _search(self, name: str) -> int:
        found = [at for at, known in enumerate(self.names) if known == name]
        found = found or [at for at, known in enumerate(self.names) if loosely(known) == loosely(name)]
        found = found or [at for at in range(len(self.names)) if name == f"column_{at + 1}"]
        if not found:
            raise missing_field(name, self.names)
        if len(found) > 1:
            columns = " and ".join(f'column_{at + 1} ("{self.names[at]}")' for at in found)
            raise EvaluationError(f'"{name}" could be {columns}. Rename one, or read it by that number.')
        return found[0]


class Untyped(set[str]):
    """The texts such as 1.200 in a workbook's text cells.

    Of a text that is in number cells too, it holds which kind came first, and each cell of the other kind.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        super().__init__(texts)
        self._numbers: set[str] = set()  # that were in a number cell first

    def note(self, texts: Iterable[str], are_numbers: bool) -> set[str]:
        """Gives those that were first in a cell of the other kind."""
        texts = set(texts)
        unlike = (texts & self) - self._numbers if are_numbers else texts & self._numbers
        if are_numbers:
            self._numbers |= texts - unlike
        else:
            self.update(texts, map(_as_a_number_first, unlike))
        self.update(map(as_both, unlike))
        return unlike


def cell_key(within: int | Sequence[str], line: int, at: int) -> str:
    """How `Untyped` holds a cell: within a nested record's sheet at this position, or under these names."""
    if isinstance(within, int):
        return f"{line}:{at}:{within}"
    # By name, as the columns of several files are put in one order.
    return f"{line}:{within[:at].count(within[at])}:{within[at]}" if 0 <= at < len(within) else f"{line}:{at}"


def was_a_number(untyped: Set[str], text: str, within: int | Sequence[str], line: int, at: int) -> bool:
    """Whether a workbook's cell with this text was a number such as 1.125."""
    if text not in untyped:
        return bool(GROUPED_OR_DECIMAL.fullmatch(text))
    is_unlike = as_both(text) in untyped and cell_key(within, line, at) in untyped
    return bool(GROUPED_OR_DECIMAL.fullmatch(text)) and (_as_a_number_first(text) in untyped) != is_unlike


def _as_a_number_first(text: str) -> str:
    return f"#{text}"


def as_both(text: str) -> str:
    """What `Untyped` also holds for a text that is in cells of both kinds."""
    return f"={text}"


class Cell(str):
    """A field's text such as 1.200, with where it comes from. Any copy of it is a plain text."""

    __slots__ = ("names", "place")
    names: tuple[str, ...]
    place: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str.__str__(self),)


def with_origin(text: str, place: Any, names: tuple[str, ...]) -> Cell:
    cell = Cell(text)
    cell.place, cell.names = place, names
    return cell


class WithCells:
    """A list or a map that holds cells, with the same in plain texts."""

    plain: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.plain), (self.plain,)


class ListWithCells(WithCells, list[Any]):
    pass


class MapWithCells(WithCells, dict[Any, Any]):
    pass


def untraced(value: Any) -> Any:
    """A value as it may leave the expressions, where other code takes only a plain `str` for a text."""
    if type(value) is Cell:
        return str.__str__(value)
    return value.plain if isinstance(value, WithCells) else value


def all_untraced(value: Any) -> Any:
    """The same for each member of a list or a map, at any depth."""
    if type(value) is dict:
        return {name: all_untraced(member) for name, member in value.items()}
    return list(map(all_untraced, value)) if type(value) is list else untraced(value)


class Row(Mapping[str, Any]):
    """Cells by column name: `row["Last Name"]`, `row.get("Email", "")`, `row.Status`."""

    __slots__ = ("_place", "cells", "header")
    _place: Any  # Where it comes from, once something says so.

    def __init__(self, header: Header | Iterable[str], cells: Sequence[Any]) -> None:
        self.header = header if isinstance(header, Header) else Header(header)
        self.cells = cells

    def __getitem__(self, name: str) -> Any:
        try:
            return self.cells[self.header.positions[name]]
        except IndexError:
            raise MissingField(f'the row ends before the column "{name}".') from None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.header.names[: len(self.cells)])

    def __len__(self) -> int:
        return min(len(self.header.names), len(self.cells))

    def __reduce__(self) -> tuple[Any, ...]:
        return Row, (self.header, self.cells)

    def __repr__(self) -> str:
        return f"Row({dict(zip(self.header.names, self.cells, strict=False))})"


def rows_under(header: Header, table: Sequence[Sequence[Any]]) -> list[Row]:
    """A Row for each, in less than half the time that calling the class takes."""
    rows: list[Row] = list(map(object.__new__, repeat(Row, len(table))))
    for row, cells in zip(rows, table, strict=True):
        row.header, row.cells = header, cells
    return rows


def named_texts(record: Any) -> Iterator[tuple[str, str]]:
    """Give each text and number in a row or an object, at any depth, with its field's name."""
    if isinstance(record, Mapping):
        cells = zip(record, record.cells, strict=False) if isinstance(record, Row) else record.items()
        for name, value in cells:
            for member in value if isinstance(value, list) else [value]:
                if isinstance(member, Mapping):
                    yield from named_texts(member)
                elif isinstance(member, str | int | Decimal) and not isinstance(member, bool):
                    yield name, str(member).strip()


class NestedRow(Row):
    """A record made of several rows. A repeated part is a list of Rows."""

    __slots__ = ("_differing", "_rows")

    def __init__(
        self, header: Header, cells: Sequence[Any], rows: list[Any], differing: dict[str, str]
    ) -> None:
        super().__init__(header, cells)
        self._rows = rows  # As they were found, for a reject file.
        self._differing = differing  # Why a column has no one value.

    def __getitem__(self, name: str) -> Any:
        try:
            return super().__getitem__(name)
        except MissingField:
            for column, cause in self._differing.items():
                if loosely(column) == loosely(str(name)):
                    raise EvaluationError(cause, code=ROWS_DIFFER) from None
            raise

    def rows_on(self, sheet: int) -> list[tuple[int, list[str]]]:
        """Give the number and the cells of each of its rows on the sheet at that position."""
        return [(row[1], row[2]) for row in self._rows if row[0] == sheet]

    def with_only(self, entry: Row, likely_at: int) -> tuple[NestedRow, int] | None:
        """The record with no other entry in any part, and that one's line. None unless it is a whole row."""
        for part in (cell for cell in self.cells if isinstance(cell, list)):
            if not (part and part[0].header.names == entry.header.names):
                continue
            cells = [cell if str(cell).strip() else "" for cell in entry.cells]
            rows = [row for row in self._rows if [each if each.strip() else "" for each in row[2]] == cells]
            if len({row[0] for row in rows}) != 1:
                continue
            on_its_sheet = [row for row in self._rows if row[0] == rows[0][0]]
            row = next((each for each in on_its_sheet[likely_at : likely_at + 1] if each in rows), rows[0])
            above = [each for each in self._rows if each[0] == 0] if row[0] else []
            # A cell that only another row fills in would be lost.
            if row[0] or all(entry[name] or not self[name] for name in entry if name in self.header.names):
                return NestedRow(self.header, self.cells, [*above, row], self._differing), row[1]
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return NestedRow, (self.header, self.cells, self._rows, self._differing)
