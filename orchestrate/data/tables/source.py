"""What CSV and Excel share: finding the header, and telling records from the rows around them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from itertools import chain
from operator import itemgetter
from typing import Any

from orchestrate import lazy
from orchestrate.data.document import Document, ItemsPath
from orchestrate.data.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from orchestrate.data.records import DocumentSource
from orchestrate.data.rejects import TYPES_FIELD, restored, take_notes, unescaped
from orchestrate.data.row import Header, Row, loosely
from orchestrate.data.source import LINE_FIELD, REASON_FIELD, Chunk, Needs
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.tables.eib import KEY, eib_record, eib_table, head_height
from orchestrate.data.tables.margins import (
    FoundRow,
    filled,
    has_the_shape_of,
    is_a_second_header,
    is_like_a_record,
    kind_of,
    named_lines,
    titles,
    usual_width,
)
from orchestrate.data.tables.marked_rows import MarkedRows
from orchestrate.data.tables.nested import Nesting, SheetTable, plain_record
from orchestrate.data.tables.non_records import FIRST_ROWS, OR_KEEP, NonRecords, NotARecord, last_rows
from orchestrate.data.tables.total_cells import says_total
from orchestrate.data.tables.totals import NEIGHBOURS
from orchestrate.errors import InputError, Place, counted, reading_option

SAMPLE_ROWS = 60
_UNIT = lazy.pattern(r"\s*([-–$€£¥%#]|\([^\d()]{1,12}\)|\[[^\d\]]{1,12}\])?\s*")


def _own_csv_module() -> Any:
    """The limit on a cell's size is the module's, so a copy of it leaves the host program's alone."""
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2 * MAX_RECORD_BYTES)
    return module


csv = _own_csv_module()


def _unpadded(cells: list[str], least: int) -> list[str]:
    """A spreadsheet saves a separator for each empty column that was ever touched."""
    end = len(cells)
    while end > least and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


class TableSource(DocumentSource):
    takes_a_trailer = True

    def __init__(self, document: Document, items: ItemsPath) -> None:
        super().__init__(document, "csv")
        self.options = document.options
        self.header = Header(())
        self.added_columns = 0  # A reject file has some of ours before the source's.
        self.margin = 0  # Empty columns to the left of the table.
        self.header_cells: list[str] = []
        self.summing_lines: set[int] = set()  # where a formula says that the row is a total
        self.marked_rows = MarkedRows(())
        self._flat_tables: dict[str, TableSource] = {}
        self._label_lines: dict[int, str] = {}  # more labels below the header, with why each is no record
        self.is_one_of_many = False  # Other files or sheets are read with the same options.
        self.cut_off: dict[str, tuple[int, bool]] = {}  # by option, a line and whether it is like a record
        self._padded_width = 0  # of the rows, with any empty cells at their end that belong to no column

    def rows(self, needs: Needs) -> Iterator[Chunk]:
        """The records, and the trailer as if it were records."""
        raise NotImplementedError

    def nested_tables(self) -> list[SheetTable] | None:
        """The tables of its nested records; None if each row is a record."""
        return None

    def read(self, needs: Needs) -> Iterator[Chunk]:
        tables = self.nested_tables()
        refuse_uneven_margins(list(self._flat_tables.values()))
        self.layout.untyped = self.untyped if self.layout.format == "excel" else None
        yield from self._flat(needs) if tables is None else self._nested(tables)

    def _nested(self, tables: list[SheetTable]) -> Iterator[Chunk]:
        self.format, self.has_exact_markup = "json", False
        if not tables:
            return
        if tables[0].is_eib:
            record = eib_record(tables)
            if self.options.nest_by and loosely(self.options.nest_by.rstrip("*")) != loosely(KEY):
                raise InputError(f"it is in EIB layout, whose rows nest by {KEY}. Remove nest_by.", self.name)
            for name in filter(self.options._asdict().get, ("trailer", "header_rows", "total_rows")):
                fix = f"Remove {name}, or give skip to read its rows as they stand."
                raise InputError(
                    f"it is in EIB layout, where each row below Fields is data. {fix}", self.name
                )
        else:
            children = self.options.child_sheets or ()
            repeats = not children or tables[0].name in children
            record = plain_record(tables, str(self.options.nest_by), repeats, self.name)
        nesting = Nesting(tables, record)
        nesting.describe(self.layout)
        if not self.is_reject_file and (lines := nesting.carry_keys_down()):
            cause = "with no key and no header cells continues the record above"
            self.note("keys_carried_down", f"a row {cause}: {named_lines(lines, 'row')}.")
        if not any(table.rows for table in tables):
            self.note("no_records", "it has a header, and no rows below it.")
        yield from nesting.chunks()

    @property
    def may_be_eib(self) -> bool:
        """Options that say where the header is ask for the rows as they stand."""
        options = self.options
        return options.header and options.skip is None and not (options.columns or options.ragged)

    def table_in(self, flat: TableSource, name: str, is_eib: bool) -> SheetTable:
        """Read a source of the same document whole, with this one's options for single rows."""
        flat.options = flat.options._replace(nest_by=None, child_sheets=None)
        if is_eib:
            flat.options = flat.options._replace(header=False, skip=0, total_rows="keep", header_rows=None)
        flat.is_one_of_many = self.is_one_of_many or bool(self.options.child_sheets)
        self._flat_tables[name] = flat
        flat.untyped, flat.noted, rows = self.untyped, self.noted, list[FoundRow]()
        for chunk in flat._flat(Needs(records=True)):
            width = len(flat.header.names)
            for at, (line, row) in enumerate(zip(chunk.lines, chunk.records(), strict=True)):
                cells = [*row.cells, *[""] * (width - len(row.cells))]
                rows += [] if at in chunk.dropped else [FoundRow(line, cells, None, chunk.invalid.get(at))]
        self.notes += [note for note in flat.notes if note.code != "no_records" and note not in self.notes]
        self.trailer, self.layout.separator = flat.trailer or self.trailer, flat.layout.separator
        self.is_reject_file |= flat.is_reject_file or (
            is_eib and any(REASON_FIELD in r.cells for r in rows[:8])
        )
        self.holds_parts |= flat.holds_parts
        for found in rows if is_eib and self.is_reject_file else ():
            take_notes(self, " ".join(found.cells), flat.layout)
        if is_eib and not head_height(rows):
            fix = "Keep its rows Area, Restrictions, Format and Fields, and hide none of them."
            raise InputError(f"its head is not whole, as the EIB layout needs. {fix}", flat.name)
        if is_eib:
            return eib_table(name, rows)
        return SheetTable(name, [list(flat.header.names)], rows, margin=flat.margin + flat.added_columns)

    def _flat(self, needs: Needs) -> Iterator[Chunk]:
        chunks, first = filter(len, self.rows(needs)), list[Chunk]()
        while sum(map(len, first)) < FIRST_ROWS and (chunk := next(chunks, None)):
            labels = self._label_lines
            chunk.invalid |= {at: labels[line] for at, line in enumerate(chunk.lines[:5]) if line in labels}
            first.append(chunk)
        if not first and self.header_cells and self.document.path:
            self.note("no_records", "it has a header, and no rows below it.")
        is_checked = not (self.is_reject_file or self.options.ragged or self.options.total_rows == "keep")
        others = NonRecords(self, first, self.rows, self.summing_lines, is_checked, self.is_one_of_many)
        held: deque[Chunk] = deque()
        for chunk in chain(first, chunks):
            others.look_at(chunk, self.marked_rows)
            held.append(chunk)
            while sum(map(len, held)) - len(held[0]) >= (self.options.trailer or 0) + 2 * NEIGHBOURS:
                yield others.applied(held.popleft())
        last = self._without_trailer(list(held))
        others.look_at_the_end(last)
        yield from map(others.applied, last)

    def _without_trailer(self, last: list[Chunk]) -> list[Chunk]:
        wanted = 0 if self.is_reject_file else self.options.trailer or 0
        rows = last_rows(last, wanted)
        if len(rows) < wanted:
            raise InputError(f"it ends before its trailer of {counted(wanted, 'row')}.", self.name)
        if rows and self.is_one_of_many:
            above = last_rows(last, wanted + NEIGHBOURS)[:-wanted]
            self._note_cut_off("trailer", rows[0], above)
        names = self.header.names
        self.trailer = [Row([*names, *[""] * (len(row.cells) - len(names))], row.cells) for row in rows]
        while wanted:
            chunk = last.pop()
            if wanted < len(chunk):
                return [*last, chunk.take(range(len(chunk) - wanted))]
            wanted -= len(chunk)
        return last

    def _note_cut_off(self, option: str, row: FoundRow, records: Sequence[FoundRow]) -> None:
        """A table with no other rows has nothing to compare the row with, but for its header."""
        cells, others = row.cells, [record.cells for record in records]
        is_full = len(cells) == filled(cells) >= len(self.header.names) and any(map(kind_of, cells))
        is_alike = has_the_shape_of(cells, others) if others else is_full
        self.cut_off[option] = row.number, is_alike and not says_total(cells[:2])

    def find_header(self, sample: list[FoundRow]) -> int:
        """Set the header from the first rows. Returns the line of the last row that is not a record."""
        sample = [line for line in sample if "".join(line.cells).strip()]
        last_skipped = self._take_header(sample)
        records = [row.cells[self.margin :] for row in sample if row.number > last_skipped][:NEIGHBOURS]
        self.marked_rows = MarkedRows([cells[: len(self.header.names)] for cells in records])
        return last_skipped

    def _take_header(self, sample: list[FoundRow]) -> int:
        self.is_reject_file = bool(sample) and tuple(sample[0].cells[:2]) == (LINE_FIELD, REASON_FIELD)
        is_typed = self.is_reject_file and sample[0].cells[2:3] == [TYPES_FIELD]
        self.added_columns = 2 * self.is_reject_file + is_typed
        self.has_exact_markup &= not is_typed
        skip = 0 if self.is_reject_file else self.options.skip
        has_header = self.options.header and not self.options.columns
        if has_header and skip and sample and sample[-1].number <= skip:
            cause = f"skip is {skip}, but its last row is on line {sample[-1].number}. No header is left."
            raise InputError(f"{cause} Skip only the lines above the header.", self.name)
        sample = [line for line in sample if line.number > (skip or 0)]
        if not has_header and not self.is_reject_file:
            self._name_columns(self.options.columns or [""] * usual_width(sample))
            self._padded_width = usual_width(sample)
            return skip or 0
        if not sample:
            raise InputError("it is empty, where a header row was expected.", self.name)
        at = self._header_among(sample) if skip is None else 0
        self.header_cells = sample[at].cells
        self._find_columns(sample[at + 1 :])
        rows = 1 if self.is_reject_file else self.options.header_rows
        if rows is None and not self.options.ragged:
            self._suspect_more_labels(sample[at + 1 :], may_be_units=skip is None)
        if rows and rows > 1 and self.is_one_of_many and len(sample) >= at + rows:
            self._note_cut_off("header_rows", sample[at + rows - 1], sample[at + rows :])
        return sample[at : at + (rows or 1)][-1].number

    def _suspect_more_labels(self, below: list[FoundRow], may_be_units: bool) -> None:
        kinds = {}
        for at, row in enumerate(below[:5]):
            if may_be_units and len(row.cells) > 1 and all(map(_UNIT.fullmatch, row.cells)):
                kinds[row.number] = "units"
            elif any(is_a_second_header(self.header_cells, row, below[start:]) for start in {at + 1, at + 2}):
                kinds[row.number] = "labels"
            else:
                break
        option = reading_option("header_rows", 1 + len(kinds))
        fix = (
            f"Keep {named_lines(list(kinds))} out with {option}. If it is a record, set header_rows to 1."
            if kinds
            else ""
        )
        self._label_lines = {
            line: f"the row holds only {kind}, like a second header. {fix}" for line, kind in kinds.items()
        }

    def _header_among(self, sample: list[FoundRow]) -> int:
        at, is_plain = titles(sample)
        first = sample[0].number
        if not is_plain:
            fix = f"If it is a title, give {reading_option('skip', sample[at].number - 1)}."
            fix += f" If it is the header, set skip to {first - 1}."
            raise InputError(f"this could be a title or the header. {fix}", Place(self.name, first))
        if at:
            cause = f"the header is taken from line {sample[at].number}, below {counted(at, 'title row')}."
            self.note("title_skipped", f"{cause} Set skip to choose another line.")
        elif self.document.path and is_like_a_record(sample[0], sample[1:]):
            raise InputError(
                "this looks like a record, where a header was expected. If the file has none, give "
                f"{reading_option('header', False)}. "
                f"If this is the header, give {reading_option('skip', first - 1)}.",
                Place(self.name, first),
            )
        return at

    def _find_columns(self, rows: list[FoundRow]) -> None:
        """The header's cells, less those that only pad it."""
        names = self.header_cells
        width = max(len(_unpadded(cells, 1)) for cells in (names, *(row.cells for row in rows)))
        columns = names[self.added_columns : width]
        self._name_columns(list(map(unescaped, columns)) if self.added_columns == 3 else columns)
        self._padded_width = len(names) - self.added_columns
        if width <= len(names) and {len(row.cells) for row in rows} == {len(names) + 1}:
            self._padded_width += 1
            self.note("padded_rows", "each row ends in one separator more than the header. It is ignored.")

    def _name_columns(self, names: Sequence[str]) -> None:
        self.header = Header(names)
        self.layout.columns, self.layout.margins = self.header.names, [self.margin + self.added_columns]

    def are_all_records(self, rows: list[list[str]]) -> bool:
        """Whether `chunk_of` would keep all of these, which are below the header and as wide as it."""
        may_hold_the_header = self.header_cells and self.header_cells[-1] in map(itemgetter(-1), rows)
        is_filled = any(all(map(str.strip, map(some, rows))) for some in (itemgetter(0), "".join))
        return is_filled and not may_hold_the_header and len(rows[0]) <= MAX_COLUMNS

    def chunk_of(self, lines: Sequence[FoundRow]) -> Chunk:
        """The rows that are records: not blank, and not the header again."""
        last_name = self.header_cells[-1:]
        kept = [
            line
            for line in lines
            if (any(map(str.strip, line.cells)) or line.fault)
            and not (line.cells[-1:] == last_name and self._repeats_header(line))
        ]
        types = ["".join(line.cells[2:3]) for line in kept] if self.added_columns == 3 else None
        if self.is_reject_file:
            kept = list(map(self._without_reason, kept))
        width = len(self.header.names)
        if width < self._padded_width:
            kept = [
                FoundRow(line.number, _unpadded(line.cells, width), None, line.fault)
                if len(line.cells) <= self._padded_width
                else line
                for line in kept
            ]
        numbers, rows, written, faults = map(list, zip(*kept, strict=True)) if kept else ([], [], [], [])
        for position, kinds in enumerate(types or ()):
            try:
                rows[position] = restored(self.header.names, rows[position], kinds)
            except ValueError as error:
                faults[position] = faults[position] or str(error)
        chunk = RowsChunk(self.header, rows, numbers, self.layout.separator, written)
        for position, (cells, fault) in enumerate(zip(rows, faults, strict=True)):
            if fault or (len(cells) != width and not self.options.ragged):
                chunk.invalid[position] = fault or self._wrong_width(len(cells), width)
        return chunk

    def _without_reason(self, row: FoundRow) -> FoundRow:
        """A row of a reject file. A total that was set aside adds up nothing there, but is still one."""
        take_notes(self, "".join(row.cells[1:2]), self.layout)
        was_a_total = OR_KEEP in "".join(row.cells[1:2]) and self.options.total_rows != "keep"
        cause = f"the row was set aside as a total or a note. Delete it. {OR_KEEP}"
        fault = NotARecord(cause) if was_a_total else row.fault
        return FoundRow(row.number, row.cells[self.added_columns :], None, fault)

    def _wrong_width(self, found: int, width: int) -> str:
        is_wider = found > width
        fix = "Quote any cell that holds the separator." if is_wider else "Is it cut short, or a trailer?"
        return f"the row has {counted(found, 'cell')}, but the header has {width}. {fix}"

    def _repeats_header(self, line: FoundRow) -> bool:
        names = self.header_cells  # Files that were joined also bring their byte order marks.
        if len(names) < 2 or line.cells[1:] != names[1:]:
            return False
        if line.cells[0].strip('\ufeff"') != names[0]:
            return False
        if all(note.code != "header_repeated" for note in self.notes):
            self.note("header_repeated", f"line {line.number} repeats the header. Such rows are not records.")
        return True


def refuse_uneven_margins(sources: Sequence[TableSource]) -> None:
    """An option that keeps a total or labels out of one table must not cost another a record."""
    for option, fix in (
        (
            "trailer",
            "If it is one, give total_rows: drop in place of trailer, or load this table on its own.",
        ),
        ("header_rows", "If it is one, give each table the same head, or load this one on its own."),
    ):
        cuts = [(source, *source.cut_off[option]) for source in sources if option in source.cut_off]
        other = next((source for source, _, is_a_record in cuts if not is_a_record), None)
        for source, line, is_a_record in cuts:
            if other and is_a_record and source.options.total_rows != "keep":
                cause = (
                    f"{option} leaves this row out, but it looks like a record, unlike that of {other.name}."
                )
                otherwise = "If it is none, set total_rows to keep."
                raise InputError(f"{cause} {fix} {otherwise}", Place(source.name, line), code="files_differ")
