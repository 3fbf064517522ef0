"""Nested records as a reject file: the sheets that they came from, with all of their rows and no others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from orchestrate.data.rejects import cells_as_stored
from orchestrate.data.source import LINE_FIELD, REASON_FIELD, Layout, Rejected
from orchestrate.data.tables.non_records import OR_KEEP


def rows_by_sheet(layout: Layout, rejects: Iterable[Rejected]) -> list[list[Rejected]]:
    """For each sheet, the cells, line and reason of each row."""
    sheets: list[list[Rejected]] = [[] for _ in layout.sheets]
    seen: dict[int, object] = {}  # An inner loop's rejects may share their record's first row.
    stored = cells_as_stored(layout)
    for record, _, reason in rejects:
        for row in (row for row in record._rows if id(row) not in seen):
            sheet, line, cells, is_a_total = seen[id(row)] = row
            why = reason if is_a_total else reason.replace(OR_KEEP, "")
            sheets[sheet].append((stored(sheet, line, cells), line, why))
    return sheets


def reject_sheets(layout: Layout, rejects: Iterable[Rejected]) -> dict[str | None, list[list[Any]]]:
    """Each sheet's rows. An EIB sheet has the two added columns last, so that its own stay in place."""
    sheets: dict[str | None, list[list[Any]]] = dict(layout.cover_sheets.items())
    for (name, head), rows in zip(layout.sheets.items(), rows_by_sheet(layout, rejects), strict=True):
        *above, names = head
        table: list[list[Any]]
        if above:
            table = [[*names, LINE_FIELD, REASON_FIELD], *([*cells, line, why] for cells, line, why in rows)]
        else:
            table = [[LINE_FIELD, REASON_FIELD, *names], *([line, why, *cells] for cells, line, why in rows)]
        sheets[name or None] = [*above, *table]
    return sheets
