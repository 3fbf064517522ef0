"""Finding the cell of a table that one of a record's values came from."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from orchestrate.data.row import NestedRow, Row, loosely
from orchestrate.data.source import Layout
from orchestrate.data.tables.nested import ROWS
from orchestrate.data.tables.sheet import column_letters


def cell_with(
    layout: Layout, record: Row, line: int, texts: Collection[str], columns: Collection[str]
) -> str:
    """Name the first cell that holds one of the texts, as in `cell D4 of "Emails"`. Empty if none does.

    The cell is in one of `columns`, which are paths such as "Emails/Type", or in any if there are none.
    """
    wanted, folded = {_comparable(path) for path in columns}, {text.casefold() for text in texts}
    found = [
        (text not in texts, sheet, number, at)
        for path, sheet, number, at, text in _cells(layout, record, line)
        if text.casefold() in folded and (not wanted or _comparable(path) in wanted)
    ]
    if not (found and layout.margins):
        return ""
    _, sheet, number, at = min(found)
    name = list(layout.sheets)[sheet] if layout.sheets else layout.sheet
    cell = f"cell {column_letters(layout.margins[sheet] + at)}{number}"
    return f'{cell} of "{name}"' if name else cell


def _comparable(path: str) -> str:
    return loosely(path).removeprefix(f"{ROWS}/")


def _cells(layout: Layout, record: Row, line: int) -> Iterator[tuple[str, int, int, int, str]]:
    if isinstance(record, NestedRow):
        for path, (sheet, at) in layout.places.items():
            yield from ((path, sheet, row, at, cells[at].strip()) for row, cells in record.rows_on(sheet))
    elif line and record.header.names == tuple(layout.columns):  # Not so after a `map`.
        for at, (name, cell) in enumerate(zip(layout.columns, record.cells, strict=False)):
            yield name, 0, line, at, str(cell).strip()
