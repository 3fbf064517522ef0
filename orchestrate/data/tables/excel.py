"""The rows of one sheet of a workbook, as its author sees them."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, takewhile
from operator import not_

from orchestrate.data.document import ItemsPath
from orchestrate.data.row import cell_key
from orchestrate.data.source import CHUNK_RECORDS, REASON_FIELD, Chunk, Needs
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.tables.eib import KEY, head_height, mentions_the_key
from orchestrate.data.tables.margins import FoundRow, filled, named_lines
from orchestrate.data.tables.nested import SheetTable
from orchestrate.data.tables.sheet import Sheet, column_index, column_letters
from orchestrate.data.tables.source import SAMPLE_ROWS, TableSource
from orchestrate.data.tables.xlsx import Workbook
from orchestrate.data.tables.xml_spreadsheet import sheets_in
from orchestrate.errors import InputError, Place, did_you_mean, reading_option
from orchestrate.portions import in_portions

_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, OSError, RuntimeError)
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_NO_RECORDS = ("overview", "mapping", "value maps")  # Sheets that go with those in EIB layout.
_PARTLY_STRUCK = "only a part of the row is struck through. Delete that text, or strike the whole row."


class ExcelSource(TableSource):
    _opened: list[Sheet] | None = None  # Handed from one step of a reading to the next.
    _table: int | None = None  # Its position among the sheets of a nested record.

    def rows(self, needs: Needs) -> Iterator[Chunk]:
        found, self._opened = self._opened, None
        with self._readable():
            yield from self._rows_of(self._choose(found or self._sheets()))

    def nested_tables(self) -> list[SheetTable] | None:
        with self._readable():
            found = self._sheets()
            main, children = self.options.sheet, self.options.child_sheets or ()
            if main and all(sheet.name != main for sheet in found) and _holds_rejects(found):
                self.is_reject_file = True
                self.note("no_records", f'this reject file has no rows of "{main}".')
                return []
            looked_at = [sheet for sheet in found if sheet.name == main] if main else found
            is_eib = self.may_be_eib and any(
                head_height(s.first_rows()) for s in looked_at if main or not s.is_hidden
            )
            if is_eib:
                names = self._eib_sheets(found)
            elif self.options.nest_by:
                names = [
                    self._choose([s for s in found if main or s.name not in children] or found).name,
                    *children,
                ]
            elif children:
                fix = f"Name it: {reading_option('nest_by', 'COLUMN')}."
                raise InputError(f"child_sheets needs the column that ties the sheets. {fix}", self.name)
            else:
                self._opened = found
                return None
        self.sheets, self.layout.sheet = [sheet.name for sheet in found], names[0]
        return [
            self.table_in(self._flat_sheet(found, name, table), name, is_eib)
            for table, name in enumerate(dict.fromkeys(names))
        ]

    def _eib_sheets(self, found: list[Sheet]) -> list[str]:
        """The names that the options give, or else of all the sheets in that layout that show."""
        starts = {sheet: rows for sheet in found if not sheet.is_hidden and (rows := sheet.first_rows())}
        in_layout = [sheet.name for sheet, rows in starts.items() if head_height(rows)]
        main, children = self.options.sheet, self.options.child_sheets
        names = [main or in_layout[0], *(children or ())] if main or children else in_layout
        covers = takewhile(lambda sheet: sheet.name not in in_layout, starts)
        self.layout.cover_sheets = {
            sheet.name: [row.cells for row in sheet.rows(None, lambda _: False)]
            for sheet in covers
            if sheet.name.lower() == "overview"
        }
        unread = [s for s in found if s.name not in names and s.name.lower() not in _NO_RECORDS]
        unread = [s for s in unread if s in starts or head_height(s.first_rows())]
        for sheet in unread if not (main or children) else ():
            if sheet in starts and mentions_the_key(starts[sheet]):
                cause = f'sheet "{sheet.name}" has a {KEY}, but not the rows Area to Fields above it.'
                raise InputError(f"{cause} Put them back, or list those to read in child_sheets.", self.name)
        if unread:
            others = ", ".join(sheet.name for sheet in unread)
            self.note("sheet_chosen", f"the records are on {', '.join(names)}. Not read: {others}.")
        return names

    def _flat_sheet(self, found: list[Sheet], name: str, table: int) -> ExcelSource:
        document = self.document.with_options(sheet=name, **{"trailer": None} if table else {})
        flat = ExcelSource(document, ItemsPath(None, {}, False))
        flat._choose(found)
        flat._opened, flat._table, flat.name = found, table, f'{self.name}, sheet "{name}"'
        return flat

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGED as error:
            cause = f"it lacks the shared text {error}" if isinstance(error, KeyError) else error
            fix = "Save it again as .xlsx, with no password."
            raise InputError(f"it cannot be read as an Excel workbook ({cause}). {fix}", self.name) from None

    def _sheets(self) -> list[Sheet]:
        content = self.document.content
        if content.startswith(_OLD_OR_LOCKED):
            raise ValueError("it is an old .xls file, or has a password")
        if content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return sheets_in(self.document.relabelled(format="xml").tree)
        return Workbook(content, self.name).sheets

    def _choose(self, found: list[Sheet]) -> Sheet:
        sheets, wanted = {sheet.name: sheet for sheet in found}, self.options.sheet
        if not sheets:
            raise ValueError("it has no worksheet")
        self.sheets = list(sheets)
        if wanted is None:
            wanted = self._evident_sheet(found) if len(found) > 1 else found[0].name
        if wanted not in sheets:
            hint = did_you_mean(wanted, sheets) or f" Its sheets are {', '.join(sheets)}."
            raise InputError(f'it has no sheet "{wanted}".{hint}', self.name)
        self.layout.sheet = wanted
        return sheets[wanted]

    def _evident_sheet(self, sheets: list[Sheet]) -> str:
        """The only one that shows data. Hidden sheets, and instructions beside a table, do not count."""
        starts = {sheet: rows for sheet in sheets if (rows := sheet.first_rows())}
        shown = [sheet for sheet in starts if not sheet.is_hidden]
        if any(filled(row.cells) > 1 for sheet in shown for row in starts[sheet]):
            shown = [sheet for sheet in shown if not _is_prose(starts[sheet])]
        if len(shown) > 1 or (starts and not shown):
            cause = "several sheets hold data" if shown else "only hidden sheets hold data"
            names = ", ".join(sheet.name for sheet in shown or starts)
            fix = f"Name one: {reading_option('sheet', 'NAME')}."
            if shown and not self.options.nest_by:
                fix += " If the others hold its child rows, give nest_by and child_sheets."
            raise InputError(f"{cause}: {names}. {fix}", self.name)
        name = [*shown, *sheets][0].name
        if others := ", ".join(sheet.name for sheet in starts if sheet.name != name):
            self.note("sheet_chosen", f'the records are on "{name}". Hidden, or only notes, are: {others}.')
        return name

    def _rows_of(self, sheet: Sheet) -> Iterator[Chunk]:
        merged = self.options.merged
        letters = () if merged in (None, "once", "zero", "repeat") else str(merged).split(",")
        repeated = None if merged == "repeat" else frozenset(map(column_index, letters))
        rows = sheet.rows(repeated, partial(self._is_dropped, sheet), zeros=merged == "zero")
        sheet.summing_rows, sheet.untyped, sheet.unlike_cells = self.summing_lines, self.untyped, {}
        sample = list(islice(rows, SAMPLE_ROWS + (self.options.skip or 0)))
        self.margin = margin = _margin(sample) if self.options.header and not self.options.columns else 0
        if margin:
            sample = [_inside(row, margin) for row in sample]
            rows = (_inside(row, margin) for row in rows)
        widest = max((len(row.cells) for row in sample), default=0)
        last_skipped = self.find_header([row._replace(cells=_padded(row.cells, widest)) for row in sample])
        width = len(self.header.names) + self.added_columns
        if hidden := sorted(sheet.hidden_columns.intersection(range(margin, margin + width))):
            columns = ", ".join(map(column_letters, hidden))
            self.note("hidden_columns", f"hidden columns are read like the others: {columns}.")
        rows = chain([row for row in sample if row.number > last_skipped], rows)
        left_out, struck = list[int](), list[int]()
        for part in in_portions(rows, CHUNK_RECORDS):
            if sheet.hidden_rows and self.options.hidden_rows != "keep":
                left_out += [row.number for row in part if row.number in sheet.hidden_rows]
                part = [row for row in part if row.number not in sheet.hidden_rows]
            if left_out and not self.options.hidden_rows:
                raise self._hidden(left_out + [row.number for row in rows if row.number in sheet.hidden_rows])
            if sheet.struck_rows and self.options.struck_rows != "keep":
                found = [row.number for row in part if row.number in sheet.struck_rows]
                if found and not self.options.struck_rows:
                    raise self._struck(
                        found + [row.number for row in rows if row.number in sheet.struck_rows]
                    )
                struck += filter(sheet.struck_rows.get, found)
                part = [
                    row._replace(fault=row.fault or _PARTLY_STRUCK)
                    if row.number in sheet.struck_rows
                    else row
                    for row in part
                    if not sheet.struck_rows.get(row.number)
                ]
            if (
                not merged
                and sheet.merged_numbers
                and any(row.number in sheet.merged_numbers for row in part)
            ):
                raise self._merged(sheet, chain(part, rows))
            for row in part if sheet.unlike_cells else ():
                within = self.header.names if self._table is None else self._table
                for column in sheet.unlike_cells.get(row.number, ()):
                    self.untyped.add(cell_key(within, row.number, column - margin - self.added_columns))
            if part:
                yield self._chunk(part, width)
        if left_out:
            self.note("hidden_rows", f"hidden rows are left out: {named_lines(left_out, 'row')}.")
        if struck:
            self.note(
                "struck_rows", f"rows that are struck through are left out: {named_lines(struck, 'row')}."
            )

    def _is_dropped(self, sheet: Sheet, number: int) -> bool:
        is_hidden = self.options.hidden_rows == "drop" and number in sheet.hidden_rows
        return is_hidden or (self.options.struck_rows == "drop" and sheet.struck_rows.get(number, False))

    def _chunk(self, part: list[FoundRow], width: int) -> Chunk:
        numbers, rows, _, faults = map(list, zip(*part, strict=True))
        if min(map(len, rows)) < width:
            rows = [_padded(cells, width) for cells in rows]
        is_regular = max(map(len, rows)) == width and not any(faults) and not self.is_reject_file
        if is_regular and self.are_all_records(rows):
            return RowsChunk(self.header, rows, numbers, self.layout.separator)
        return self.chunk_of([row._replace(cells=cells) for row, cells in zip(part, rows, strict=True)])

    def _hidden(self, numbers: list[int]) -> InputError:
        return InputError(
            f"a filter or the author has hidden {named_lines(numbers, 'row')}. To load only those that "
            f"show, give {reading_option('hidden_rows', 'drop')}. For all, set hidden_rows to keep.",
            Place(self.name, numbers[0]),
            code="hidden_rows",
        )

    def _struck(self, numbers: list[int]) -> InputError:
        return InputError(
            f"text is struck through in {named_lines(numbers, 'row')}. To leave out the rows that are struck "
            f"whole, give {reading_option('struck_rows', 'drop')}. To load it all, set struck_rows to keep.",
            Place(self.name, numbers[0]),
            code="struck_rows",
        )

    def _merged(self, sheet: Sheet, rows: Iterator[FoundRow]) -> InputError:
        merges = sorted({merge for row in rows for merge in sheet.merged_numbers.get(row.number, ())})
        listed = ", ".join(map(str, merges[:8])) + ", ..." * (len(merges) > 8)
        fix = f"To have it on the first only, as for an amount, give {reading_option('merged', 'once')}."
        if len(columns := sorted({merge.left for merge in merges})) > 1:
            example = column_letters(columns[0])
            fix += f" To repeat it in columns of ids, set merged to their letters, such as {example}."
        else:
            fix += " If the other rows need a number, as for a sum, set merged to zero."
            fix += " To have it on each, as for an id, set merged to repeat."
        cause = f"a number is merged over several rows, in {listed}."
        return InputError(f"{cause} {fix}", Place(self.name, merges[0].top), code="merged_number")


def _holds_rejects(sheets: list[Sheet]) -> bool:
    return any(REASON_FIELD in row.cells for sheet in sheets for row in sheet.first_rows()[:8])


def _is_prose(rows: list[FoundRow]) -> bool:
    """Whether a sheet is one cell, or one column with a sentence or with no name above its phrases."""
    words = [len("".join(row.cells).split()) for row in rows]
    is_one_column = all(filled(row.cells) < 2 for row in rows)
    return is_one_column and (len(rows) == 1 or max(words) > 4 or min(words) > 2)


def _margin(sample: list[FoundRow]) -> int:
    """How many empty columns stand to the left of the table."""
    return min((len(list(takewhile(not_, row.cells))) for row in sample), default=0)


def _inside(row: FoundRow, margin: int) -> FoundRow:
    stray = "the row has a cell to the left of the table. Move it, or give its column a name."
    return row._replace(cells=row.cells[margin:], fault=stray if any(row.cells[:margin]) else row.fault)


def _padded(cells: list[str], width: int) -> list[str]:
    """A sheet does not store the empty cells that end a row."""
    return cells + [""] * (width - len(cells))
