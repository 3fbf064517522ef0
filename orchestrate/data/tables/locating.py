"""Finding the cell of a table that one of a record's values came from."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from orchestrate import lazy
from orchestrate.data.rejects import noted_name
from orchestrate.data.row import NestedRow, Row, loosely
from orchestrate.data.source import Layout
from orchestrate.data.tables.nested import ROWS
from orchestrate.data.tables.sheet import column_letters

_QUOTED = lazy.pattern(r'(?<![\w(\[])(?<!column )(?<!field )(?<!total )(?<!", )"([^"]*)"')
_CUT_AT = (20, 40)  # Messages quote no more of a long value.
_BLANK = lazy.pattern(r'is (empty|blank)|""')
_CELL = lazy.pattern(r"(?<!, )\bcell [A-Z]+\d|\brows? \d")  # Not as in "mapping.csv, cell C8".
_SHOWN = 3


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
    return _named(layout, *min(found)[1:])


def with_its_cell(reason: str, layout: Layout, record: NestedRow) -> str:
    """Add where the value stands that a reason is about, since a record's line is only its first row."""
    if not layout.margins or _CELL.search(reason):
        return reason
    cells, words = list(_cells(layout, record, 0)), f"_{noted_name(reason)}_"
    is_named = {path: f"_{noted_name(path.rpartition('/')[2])}_" in words for path in layout.places}
    cause = reason.partition(" (In `")[0]
    quoted = {text.strip() for text in _QUOTED.findall(cause)}
    found = [cell for cell in cells if cell[-1] and {cell[-1], *(cell[-1][:n] for n in _CUT_AT)} & quoted]
    if not found and _BLANK.search(cause):
        found = [cell for cell in cells if not cell[-1] and is_named[cell[0]]]
    places = sorted({cell[1:4] for cell in [cell for cell in found if is_named[cell[0]]] or found})
    if not places:
        return reason
    named = ", ".join(_named(layout, *place) for place in places[:_SHOWN])
    return f"{reason} See {named}{', ...' if places[_SHOWN:] else '.'}"


def _named(layout: Layout, sheet: int, number: int, at: int) -> str:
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
