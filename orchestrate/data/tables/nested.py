"""Rows and sheets that share a key, as one record with repeated parts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from orchestrate.data.records import ValuesChunk
from orchestrate.data.row import Header, NestedRow, Row
from orchestrate.data.source import CHUNK_RECORDS, Chunk, Layout
from orchestrate.data.tables.margins import FoundRow, named_lines
from orchestrate.data.tables.non_records import NotARecord
from orchestrate.data.tables.sheet import column_letters
from orchestrate.errors import EvaluationError, InputError
from orchestrate.portions import in_portions

ROWS = "rows"  # The part that holds all of a record's rows, where nothing says which columns repeat.
_YES_OR_NO = dict.fromkeys(("y", "yes", "true", "1"), True) | dict.fromkeys(("n", "no", "false", "0"), False)
_header = lru_cache(maxsize=64)(Header)


class SheetTable(Struct, eq=False):
    """One sheet. `head` is the rows above its records, as a reject file repeats them."""

    name: str
    head: list[list[str]]
    rows: list[FoundRow]
    key: int = 0
    is_eib: bool = False
    margin: int = 0  # The columns to its left.

    def cell(self, row: FoundRow, at: int) -> str:
        place = f"cell {column_letters(self.margin + at)}{row.number}"
        return f'{place} of "{self.name}"' if self.name else place

    def place(self, rows: Sequence[FoundRow]) -> str:
        lines = named_lines([row.number for row in rows], "row")
        return f'{lines} of "{self.name}"' if self.name else lines


class TableColumn(Struct):
    name: str
    table: SheetTable
    at: int
    is_yes_or_no: bool = False
    area: str = ""
    id_type: str = ""


class RecordPart(Struct, eq=False, dict=True):
    """The record itself, or a part of it that repeats. `row_id` is the column that numbers its entries."""

    name: str = ""
    table: SheetTable | None = None
    columns: list[TableColumn] = []
    parts: list[RecordPart] = []
    row_id: int | None = None

    @cached_property
    def header(self) -> Header:
        return Header(each.name for group in (self.columns, self.parts) for each in group)

    @cached_property
    def own(self) -> list[int]:
        return [column.at for column in self.columns]

    @cached_property
    def within(self) -> list[int]:
        return [*self.own, *(at for part in self.parts for at in part.within)]

    def every_column(self, path: str = "") -> Iterator[tuple[str, TableColumn]]:
        """Each with its path, such as `Emails/Type`."""
        yield from ((path + column.name, column) for column in self.columns)
        for part in self.parts:
            yield from part.every_column(f"{path}{part.name}/")

    def every_part(self, path: str = "") -> Iterator[tuple[str, list[str]]]:
        """The path of each part inside it, with that part's columns."""
        for part in self.parts:
            yield path + part.name, [column.name for column in part.columns]
            yield from part.every_part(f"{path}{part.name}/")

    def entries(self, rows: list[FoundRow]) -> list[list[FoundRow]]:
        """The rows of each entry. With no id, a row starts an entry if it has cells of the part's own."""
        entries: dict[str | int, list[FoundRow]] = {}
        label: str | int | None = None
        for row in rows:
            if _has_any(row, self.within):
                if self.row_id is not None and (stated := row.cells[self.row_id].strip()):
                    label = stated
                elif label is None or _has_any(row, self.own):
                    label = row.number
                entries.setdefault(label, []).append(row)
        return list(entries.values())


def _has_any(row: FoundRow, columns: list[int]) -> bool:
    return any(row.cells[at].strip() for at in columns)


def plain_record(tables: list[SheetTable], key: str, repeats: bool, label: str) -> RecordPart:
    """The first table's columns, with a part for each other table, and for its own rows if it `repeats`."""
    parts: list[RecordPart] = []
    for table in tables:
        header = Header(table.head[0])
        try:
            table.key = header.position(key)
        except EvaluationError as error:
            place = f'{label}, sheet "{table.name}"' if table.name else label
            raise InputError(f"nest_by: {error} Each sheet needs that column.", place) from None
        columns = [TableColumn(name, table, at) for at, name in enumerate(header.names)]
        parts.append(RecordPart(table.name if parts else ROWS, table, columns))
        parts[-1].header.link = header.names[table.key]
    return RecordPart(columns=parts[0].columns, parts=parts[not repeats :])


class Nesting:
    """Makes the records of some tables. The first has a row for each record, and decides their order."""

    def __init__(self, tables: list[SheetTable], record: RecordPart) -> None:
        self._tables, self._record, self._main = tables, record, tables[0]
        self._key_name = self._main.head[-1][self._main.key].strip("* ")
        self._has_rows = not self._main.is_eib and any(part.table is self._main for part in record.parts)

    def describe(self, layout: Layout) -> None:
        columns = dict(self._record.every_column())
        layout.columns = tuple(column.name for column in self._record.columns)
        layout.parts = dict(self._record.every_part())
        layout.areas = {path: column.area for path, column in columns.items() if column.area}
        layout.id_types = {path: column.id_type for path, column in columns.items() if column.id_type}
        layout.places = {path: [self._tables.index(c.table), c.at] for path, c in columns.items()}
        layout.margins = [table.margin for table in self._tables]
        layout.sheets = {table.name: table.head for table in self._tables}

    def carry_keys_down(self) -> list[int]:
        """Give the key above to rows that leave it out with other header cells. Returns their numbers."""
        table, key = self._main, self._main.key
        keyless = [row for row in table.rows if not row.cells[key].strip()]
        if not keyless or keyless[0] is table.rows[0] or not (table.is_eib or self._has_rows):
            return []
        keyed = [row for row in table.rows if row.cells[key].strip()]
        own = [column.at for column in self._record.columns if column.table is table]
        once = [at for at in own if at != key and all(row.cells[at].strip() for row in keyed)]
        given_once = [at for at in once if not any(row.cells[at].strip() for row in keyless)]
        if not given_once or any(row.fault for row in keyless):
            return []
        for above, row in zip(table.rows, table.rows[1:], strict=False):
            row.cells[key] = row.cells[key].strip() or above.cells[key]
        return [row.number for row in keyless]

    def chunks(self) -> Iterator[Chunk]:
        for some in in_portions(self._groups().items(), CHUNK_RECORDS):
            faults: list[list[str]] = [[] for _ in some]
            records = [self._made(*group, found) for group, found in zip(some, faults, strict=True)]
            lines = [rows[self._main][0].number if self._main in rows else 0 for _, rows in some]
            chunk = ValuesChunk(records, 0, lines, format="json")
            chunk.invalid = {at: " ".join(found[:3]) for at, found in enumerate(faults) if found}
            yield chunk

    def _groups(self) -> dict[str, dict[SheetTable, list[FoundRow]]]:
        """A row with no key stays with the one above, so that no record is sent without a row of its own."""
        groups: dict[str, dict[SheetTable, list[FoundRow]]] = {}
        for table in self._tables:
            key = ""
            for row in table.rows:
                key = row.cells[table.key].strip() or key
                groups.setdefault(key, {}).setdefault(table, []).append(row)
        return groups

    def _made(self, key: str, rows: dict[SheetTable, list[FoundRow]], faults: list[str]) -> NestedRow:
        for table, its in rows.items():
            faults += [f"{table.place([row])}: {row.fault}" for row in its if row.fault]
            if keyless := [row for row in its if not row.cells[table.key].strip()]:
                cause = (
                    f"{self._key_name} is empty in {table.place(keyless)}, which may belong to this record."
                )
                faults.append(f"{cause} Fill it in.")
        if key and self._main not in rows:
            places = " and ".join(table.place(its) for table, its in rows.items())
            cause = f'"{self._main.name}" has no {self._key_name} "{key}", which is in {places}.'
            faults.append(f"{cause} Add its row there, or correct the key.")
        elif not (self._main.is_eib or self._has_rows or faults) and len(rows[self._main]) > 1:
            cause = f'{self._key_name} "{key}" is in {self._main.place(rows[self._main])}.'
            faults.append(f"{cause} Keep one. If a record has several rows there, list it in child_sheets.")
        differing: dict[str, str] = {}
        cells = self._cells(self._record, rows, faults, differing if self._has_rows else None)
        header = self._record.header
        if differing:
            kept = [at for at, name in enumerate(header.names) if name not in differing]
            header, cells = _header(tuple(header.names[at] for at in kept)), [cells[at] for at in kept]
        found = [
            [self._tables.index(table), row.number, row.cells, isinstance(row.fault, NotARecord)]
            for table, its in rows.items()
            for row in its
        ]
        return NestedRow(header, cells, found, differing)

    def _cells(
        self,
        part: RecordPart,
        rows: dict[SheetTable, list[FoundRow]],
        faults: list[str],
        differing: dict[str, str] | None = None,
    ) -> list[object]:
        cells: list[object] = []
        for column in part.columns:
            table, at = column.table, column.at
            first = other = None
            value: str | bool = ""
            for row in rows.get(table, ()):
                if row.cells[at].strip():
                    given = _value(column, row, faults)
                    if first is None:
                        first, value = row, given
                    elif other is None and _differ(given, value):
                        other = row
            cells.append(value)
            if first and other:
                places = f"{table.cell(first, at)} and {table.cell(other, at)}"
                cause = f'column "{column.name}" differs between {places}, which are one record.'
                if differing is None:
                    faults.append(f"{cause} Give it once, or alike on each row.")
                else:
                    differing[column.name] = f'{cause} Make them agree, or read it from each of "{ROWS}".'
        for inner in part.parts:
            assert inner.table
            entries = inner.entries(rows.get(inner.table, []))
            cells.append([Row(inner.header, self._cells(inner, {inner.table: e}, faults)) for e in entries])
        return cells


def _differ(one: str | bool, other: str | bool) -> bool:
    return one != other and str(one).strip() != str(other).strip()


def _value(column: TableColumn, row: FoundRow, faults: list[str]) -> str | bool:
    text = row.cells[column.at]
    if not column.is_yes_or_no or text.strip() == "{empty}":
        return text
    if (answer := _YES_OR_NO.get(text.strip().lower())) is None:
        place = column.table.cell(row, column.at)
        faults.append(f'column "{column.name}" takes Y or N, and {place} holds "{text[:40]}".')
    return text if answer is None else answer
