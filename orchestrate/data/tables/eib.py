"""The layout of Workday's EIB workbooks: four labelled rows that say what each column is and belongs to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from orchestrate import lazy
from orchestrate.data.row import loosely
from orchestrate.data.source import LINE_FIELD, REASON_FIELD
from orchestrate.data.tables.margins import HEAD_LABELS, FoundRow, labelled_height
from orchestrate.data.tables.nested import RecordPart, SheetTable, TableColumn
from orchestrate.data.tables.sheet import column_letters

KEY = "Spreadsheet Key"
# A glance at CSV text, to spare other files a parse. It lacks "Area", so that a broken head is reported.
HEAD_IN_CSV = lazy.pattern(
    "".join(rf'\n"?{label}\b.*' for label in HEAD_LABELS[1:-1]).encode()
    + rf'\n"?{HEAD_LABELS[-1]}"?[,;\t|]"?{KEY}\b'.encode()
)
_ID_TYPE = lazy.pattern(r"[WI]ID|(?:[A-Z][a-z]+){3,}|[A-Za-z][\w-]*_[\w-]+")
_AREA = lazy.pattern(r"(.*?)(?:\s*\((All\b.*)\))?", re.S)  # "Usage Data+ (All > Phone Data+)"


def _name(cell: str) -> str:
    return cell.strip().rstrip("*+ ")


def _is_key(cell: str) -> bool:
    return loosely(_name(cell)) == loosely(KEY)


def mentions_the_key(rows: Sequence[FoundRow]) -> bool:
    return any(_is_key(cell) for row in rows[:8] for cell in row.cells[:3])


def head_height(rows: Sequence[FoundRow]) -> int:
    """How many of a sheet's first rows are its head; 0 if it is in another layout."""
    end = labelled_height(rows)
    return end if end and any(map(_is_key, rows[end - 1].cells)) else 0


def eib_table(name: str, rows: list[FoundRow]) -> SheetTable:
    """From all of a sheet's rows. The two columns that a reject file adds are taken out."""
    height, width = head_height(rows), max(len(row.cells) for row in rows)
    names = rows[height - 1].cells
    added = {at for at, cell in enumerate(names) if cell in (LINE_FIELD, REASON_FIELD)}
    kept = [at for at in range(width) if at not in added]
    rows = [row._replace(cells=[row.cells[at] if at < len(row.cells) else "" for at in kept]) for row in rows]
    head, names = [row.cells for row in rows[:height]], rows[height - 1].cells
    unnamed = [at for at, cell in enumerate(names) if not _name(cell)]
    body = []
    for row in rows[height:]:
        if strays := [at for at in unnamed if row.cells[at].strip()]:
            row = row._replace(
                fault=f"column {column_letters(strays[0])} has a value, but no name in Fields."
            )
        if row.fault or "".join(row.cells[1:]).strip():
            body.append(row)
    return SheetTable(
        name, head, body, next(at for at, cell in enumerate(names) if _is_key(cell)), is_eib=True
    )


def eib_record(tables: list[SheetTable]) -> RecordPart:
    record = RecordPart(columns=[TableColumn(KEY, tables[0], tables[0].key)])
    for table in tables:
        _add_columns(record, table)
    _name_apart(record)
    return record


def _add_columns(record: RecordPart, table: SheetTable) -> None:
    areas, _, formats, names = table.head[-4:]
    repeated: dict[tuple[str, ...], RecordPart] = {}  # By their paths. An area goes on after those inside it.
    path: tuple[str, ...] = ("",)
    owner = record
    for at in range(1, len(names)):
        name = _name(names[at])
        is_row_id = loosely(name) == "row_id"
        if (label := areas[at].strip()) and (found := _AREA.fullmatch(label)):
            path = (*map(_name, found[2].split(">") if found[2] else ()), _name(found[1]))
            around = (repeated[path[:end]] for end in range(len(path) - 1, 0, -1) if path[:end] in repeated)
            owner = next(around, record)
            goes_on = path in repeated and not is_row_id
            if not goes_on and (is_row_id or found[1].rstrip("* ").endswith("+")):
                repeated[path] = RecordPart(path[-1], table)
                owner.parts.append(repeated[path])
            owner = repeated.get(path, owner)
        if not name or at == table.key:
            continue
        if is_row_id:
            if owner is record or owner.row_id is not None:  # Its area has no label of its own.
                record.parts.append(owner := RecordPart(table.name or path[-1], table))
            owner.row_id = at
        format = formats[at].strip()
        id_type = format if _ID_TYPE.fullmatch(format) else ""
        column = TableColumn(name, table, at, format.upper() == "Y/N", path[-1], id_type)
        if names[at].rstrip("* ").endswith("+"):  # It takes several values, one a row.
            owner.parts.append(RecordPart(name, table, [column]))
        else:
            owner.columns.append(column)


def _name_apart(part: RecordPart) -> None:
    """Namesakes are told apart by their area, then by their sheet, and then by a number."""
    members: list[TableColumn | RecordPart] = [*part.columns, *part.parts]
    for by in ("area", "table"):
        counts = Counter(member.name for member in members)
        prefixes = [getattr(m, "area", "") if by == "area" else m.table and m.table.name for m in members]
        alike = Counter(zip((member.name for member in members), prefixes, strict=True))
        for member, prefix in zip(members, prefixes, strict=True):
            if prefix and counts[member.name] > alike[member.name, prefix]:
                member.name = f"{prefix}: {member.name}"
    seen: Counter[str] = Counter()
    for member in members:
        seen[member.name] += 1
        member.name += f" {seen[member.name]}" if seen[member.name] > 1 else ""
    for inner in part.parts:
        _name_apart(inner)
