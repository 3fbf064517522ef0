"""The sheets of an .xlsx workbook, Strict or not.

Libraries give either the number formats or the speed, and none says what a filter hides. So the parts are
read here: by one pattern for a row where they are laid out as Excel writes them, else by the XML parser.
"""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, compress, count
from urllib.parse import unquote

import msgspec

from orchestrate import lazy
from orchestrate.data import limits, streams
from orchestrate.data.search import holds
from orchestrate.data.source import picked
from orchestrate.data.tables import cells
from orchestrate.data.tables.cells import CellType, PartlyStruck
from orchestrate.data.tables.sheet import (
    Merge,
    Sheet,
    StoredCell,
    StoredCells,
    StoredRows,
    column_index,
    rows_of,
)
from orchestrate.data.xml_tree import Element, growing_tree, local_name, parse_xml

BLOCK_BYTES = 1 << 18
_KEPT_BYTES = 1 << 26  # A sheet up to this size is unpacked only once.
_POSITIONS = msgspec.json.Decoder(list[int])
_TRUE = ("1", "true")
# The formats that a workbook names by number only. Those from 27 on are East Asian and Thai.
_BUILT_IN = {
    **dict.fromkeys([2, 4, 7, 8, 39, 40, 43, 44, 60, 62], "0.00"),
    **dict.fromkeys([*range(14, 18), *range(27, 32), 36, *range(50, 59), *range(71, 75), 81], "y-m-d"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 45, 47, 75, 76, 78, 80], "h:m:s"),
    **dict.fromkeys([22, 77], "y-m-d h:m"),
    **dict.fromkeys([46, 79], "[h]:m:s"),
}
# An escape such as _x000D_ is a unit of UTF-16, so an emoji takes two. Half of a pair stays as it is written.
_ESCAPE = lazy.pattern(
    r"_x[Dd][89ABab][0-9A-Fa-f]{2}__x[Dd][C-Fc-f][0-9A-Fa-f]{2}_|_x(?![Dd][89A-Fa-f])[0-9A-Fa-f]{4}_"
)
_KEEP_BLANKS = '(?: xml:space="preserve")?'
_PLAIN_STRING = lazy.pattern(f"<si><t{_KEEP_BLANKS}>([^<]*+)</t></si>")
# What follows a cell's place: its other attributes, any formula, and its value.
_PLAIN_CELL = (
    r"([^>]*+)(?:>(?:(<f[ >/][^<]*+(?:</f>|))|)"
    r'(?:<(?:v|is><t)(?:>| xml:space="preserve">)([^<]*+)</(?:v|t></is)>|<v ?/>|)</c>|(?<=/)>)'
)
_PLAIN_ATTRIBUTES = lazy.pattern(r'(?: [a-z]+="\w*")* ?/?')
_EMPTY_CELL = lazy.pattern(r'<c r="\w+"[^<>]*+(?:(?<=/)>|></c>)')
_LETTERS = lazy.pattern(r'<c r="([A-Z]{1,3}+)[0-9]')
_EMPTY_ROWS = lazy.pattern(r'(?:<row r="[0-9]++"[^<>\']*+(?<=/)>|\s++)*+')
_HIDDEN_ROW = lazy.pattern(r'<row r="([0-9]+)"[^>]* (?:hidden="(?:1|true)"|ht="0")')
_MERGE = lazy.pattern(rb"""mergeCell\s[^>]*?ref\s*=\s*["']([A-Z]{1,3})([0-9]+):([A-Z]{1,3})([0-9]+)""")
_SUM = lazy.pattern(
    r"\+?(?:SUBTOTAL\(\d+,|SUM\()([A-Z]+)\d+(?:[:,]\1\d+)+\)|\+?([A-Z]+)\d+(?:\+\2\d+)+"
    r"|SUBTOTAL\(1\d\d,[\w.]*\[[^\]]*\]\)"
)


def _sums_its_column(formula: str, column: int) -> bool:
    """Such as SUM(C2:C9), SUM(C4,C8) or C4+C8 in column C, or the total of one of Excel's tables."""
    if not (total := _SUM.fullmatch(formula.replace("$", ""))):
        return False
    return not (letters := total[1] or total[2]) or column_index(letters) == column


class _NotPlain(Exception):
    """The rest of this sheet needs the XML parser."""


class _RowPattern:
    """Takes plain rows apart into columns. It learns which columns there are as it meets them."""

    def __init__(self) -> None:
        self.letters: list[str] = []
        self._pattern: re.Pattern[str] | None = None
        self._lessons = 0
        self._drops_empty_cells = False
        self._uniform: tuple[re.Pattern[str], list[str]] | None = None  # With each column's attributes.
        self._uniform_tries = 3

    def split(self, xml: str, is_all: bool) -> list[list[str]]:
        """The rows' numbers, and then for each column its attributes, formulas and values."""
        cells = _EMPTY_CELL.sub("", xml) if self._drops_empty_cells else xml
        if found := self._as_uniform(cells):
            return found
        if found := _matched(self._pattern, cells):
            self._learn_uniform(found)
            return found
        filled = _EMPTY_CELL.sub("", xml)
        letters = sorted({*self.letters, *_LETTERS.findall(filled)}, key=column_index)
        self._lessons += 1
        compiling_costs_more = is_all and len(letters) > 20 and xml.count("</row>") < 50
        if self._lessons > 20 or len(letters) > 1000 or compiling_costs_more:
            raise _NotPlain
        self.letters, self._pattern = letters, _row_of(letters, [_PLAIN_CELL] * len(letters))
        self._drops_empty_cells |= not set(_LETTERS.findall(xml)) <= set(letters)
        if not (found := _matched(self._pattern, filled)):
            raise _NotPlain
        return found

    def _learn_uniform(self, found: list[list[str]]) -> None:
        """Where each column has one style and no formula, a pattern for just that takes half the time."""
        if not self._uniform_tries or any(map(any, found[2::3])):
            return
        styles = [set(column) - {None} for column in found[1::3]]
        if all(len(each) < 2 for each in styles):
            attributes = [min(each, default="") for each in styles]
            cells = [f"{re.escape(each)}><v>([^<]*+)</v></c>" for each in attributes]
            self._uniform = _row_of(self.letters, cells), attributes
            self._uniform_tries -= 1

    def _as_uniform(self, xml: str) -> list[list[str]]:
        if not (self._uniform and (found := _matched(self._uniform[0], xml))):
            self._uniform = None
            return []
        numbers, *columns = found
        parts = (
            [[style] * len(numbers), [], values]
            for style, values in zip(self._uniform[1], columns, strict=True)
        )
        return [numbers, *chain.from_iterable(parts)]


def _row_of(letters: list[str], cells: list[str]) -> re.Pattern[str]:
    row = "".join(rf'(?:<c r="{column}\1"{cell}|)' for column, cell in zip(letters, cells, strict=True))
    return re.compile(rf"""<row r="([0-9]++)"[^<>']*+(?<!/)>{row}</row>""")


def _matched(pattern: re.Pattern[str] | None, xml: str) -> list[list[str]]:
    """A column for each of the pattern's groups, if it matches every row that has cells."""
    if not pattern:
        return []
    parts, step = pattern.split(xml), pattern.groups + 1
    return [parts[at::step] for at in range(1, step)] if _EMPTY_ROWS.fullmatch("".join(parts[::step])) else []


class Workbook:
    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        limits.check_expansion(sum(part.file_size for part in self._archive.infolist()), len(content), name)
        self._parts = {part.replace("\\", "/").lower().lstrip("/"): part for part in self._archive.namelist()}
        main = next((path for kind, path in self._related("").values() if kind == "officeDocument"), None)
        main = main or "xl/workbook.xml"
        if main.endswith(".bin"):
            raise ValueError("it is a binary workbook, .xlsb")
        root, related = self._tree(main), self._related(main)
        self._paths = dict(related.values())
        self._from_1904 = _flag(root.find("{*}workbookPr"), "date1904")
        # A program that cannot calculate writes 0 for each formula, and asks Excel to do it on opening.
        self.awaits_calculation = _flag(root.find("{*}calcPr"), "fullCalcOnLoad")
        self.cell_type = cache(self._cell_type)
        self.sheets: list[Sheet] = []
        for sheet in root.iterfind("{*}sheets/{*}sheet"):
            kind, path = related.get({local_name(k): v for k, v in sheet.items()}.get("id", ""), ("", ""))
            if kind == "worksheet":
                is_hidden = sheet.get("state", "visible") != "visible"
                self.sheets.append(_XlsxSheet(_unescaped(sheet.get("name", "")), is_hidden, self, path))

    def blocks(self, path: str) -> Iterator[bytes]:
        """A part, in UTF-8."""
        if path.lower() not in self._parts:
            raise ValueError(f"it lacks the part {path}")
        with self._archive.open(self._parts[path.lower()]) as part:
            yield from streams.as_utf8(iter(lambda: part.read(BLOCK_BYTES), b""), None, True, self.name)

    def size_of(self, path: str) -> int:
        return (
            self._archive.getinfo(self._parts[path.lower()]).file_size if path.lower() in self._parts else 0
        )

    def _tree(self, path: str) -> Element:
        return parse_xml(b"".join(self.blocks(path)), f"{self.name}, {path}")

    def _related(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that this one refers to, by its id."""
        folder, file = posixpath.split(path)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        related = {}
        for link in self._tree(listing).iterchildren("*") if listing.lower() in self._parts else ():
            target = posixpath.join("/", folder, unquote(link.get("Target", "")).replace("\\", "/"))
            related[link.get("Id", "")] = link.get("Type", "").split("/")[-1], posixpath.normpath(target)[1:]
        return related

    @cached_property
    def _strings(self) -> tuple[str, ...]:
        path = self._paths.get("sharedStrings", "xl/sharedStrings.xml")
        xml = b"".join(self.blocks(path)).decode() if path.lower() in self._parts else "<sst/>"
        texts = _PLAIN_STRING.findall(xml)
        if len(texts) == xml.count("<si") > 0 and "<!" not in xml:
            texts = list(map(_parsed, texts)) if "&" in xml or xml.count("\r") > 1 else texts
        else:
            texts = list(map(_rich_text, parse_xml(xml.encode(), self.name).iterfind("{*}si")))
            for sheet in self.sheets if PartlyStruck in map(type, texts) else ():
                sheet.has_struck_runs = True
        return tuple(map(_unescaped, texts) if "_x" in xml else texts)

    def _shared_texts(self, stored: Sequence[str]) -> list[str]:
        if "".join(stored).isdecimal():
            with suppress(msgspec.DecodeError, IndexError):  # As JSON, they take a third of the time.
                return picked(self._strings, _POSITIONS.decode(f"[{','.join(stored)}]"))
            with suppress(IndexError):  # JSON takes no leading zero.
                return picked(self._strings, list(map(int, stored)))
        raise KeyError(next(at for at in stored if not at.isdecimal() or int(at) >= len(self._strings)))

    @cached_property
    def _styles(self) -> list[tuple[str, bool]]:
        """By the number of a cell's style: its number format, and whether its font is struck through."""
        path = self._paths.get("styles", "xl/styles.xml")
        if path.lower() not in self._parts:
            return []
        root = self._tree(path)
        own = root.iterfind("{*}numFmts/{*}numFmt")
        codes = _BUILT_IN | {int(code.get("numFmtId", 0)): code.get("formatCode", "") for code in own}
        struck = {at for at, font in enumerate(root.iterfind("{*}fonts/{*}font")) if _is_struck(font)}
        return [
            (codes.get(int(xf.get("numFmtId") or 0), ""), int(xf.get("fontId") or 0) in struck)
            for xf in root.iterfind("{*}cellXfs/{*}xf")
        ]

    def _cell_type(self, attributes: str) -> CellType:
        given = dict(re.findall(r'(\w+)="(\w+)"', attributes))
        style = int(given.get("s", 0))
        number_format, is_struck = self._styles[style] if style < len(self._styles) else ("", False)
        return self._stored_as(given.get("t"), number_format)._replace(is_struck=is_struck)

    def _stored_as(self, kind: str | None, number_format: str) -> CellType:
        match kind:
            case "s":
                return CellType(self._shared_texts, is_text=True)
            case "str" | "inlineStr":
                return CellType(_own_texts, is_text=True)
            case "b":
                return cells.BOOLEAN
            case "e":
                return cells.ERROR
            case "d":
                return cells.iso_date_type(number_format)
        return cells.number_type(number_format, self._from_1904)


class _XlsxSheet(Sheet):
    def __init__(self, name: str, is_hidden: bool, book: Workbook, path: str) -> None:
        super().__init__(name, is_hidden)
        self._book, self._path = book, path
        self._unpacked: list[bytes] = []  # from the search for merges, for the next reading of the cells

    def merges(self) -> list[Merge]:
        """They are listed below the cells, so the whole sheet is unpacked before its first row is read."""
        found, rest, blocks = set[Merge](), b"", self._book.blocks(self._path)
        self._unpacked = list(blocks) if self._book.size_of(self._path) <= _KEPT_BYTES else []
        for block in self._unpacked or blocks:
            if holds(block := rest + block, b"mergeCell"):
                for left, top, right, bottom in _MERGE.findall(block[: block.rfind(b">")]):
                    columns = column_index(left.decode()), column_index(right.decode())
                    found.add(Merge(int(top), columns[0], int(bottom), columns[1]))
            rest = block[-200:]
        return list(found)

    def stored_rows(self) -> Iterator[StoredRows]:
        done = 0
        try:
            for stored in self._plain_rows():
                done = stored.numbers[-1] if stored.numbers else done
                yield stored
        except _NotPlain:
            yield from self._parsed_rows(done)

    def _plain_rows(self) -> Iterator[StoredRows]:
        blocks = iter(self._unpacked or self._book.blocks(self._path))
        self._unpacked, pattern = [], _RowPattern()
        head, found, first = next(blocks, b"").partition(b"<sheetData>")
        if not found or b"<!" in head:
            raise _NotPlain
        self._note_hidden_columns(parse_xml(head + b"</worksheet>", self._book.name))
        rest = b""
        for block in chain([first], blocks):
            if end := holds(rows := rest + block, b"</sheetData>"):
                rows = rows.partition(b"</sheetData>")[0]
            else:
                rows, row_end, rest = rows.rpartition(b"</row>")
                rows += row_end
            if len(rest) > limits.MAX_MARKUP_BYTES:
                break
            yield self._matched(pattern, rows.decode(), end and block is first)
            if end:
                return
        raise _NotPlain

    def _matched(self, pattern: _RowPattern, xml: str, is_all: bool) -> StoredRows:
        rows, *parts = pattern.split(xml, is_all)
        numbers, found = list(map(int, rows)), list[StoredCells]()
        if "h" in xml and ("hidden" in xml or ' ht="0"' in xml):  # One letter is far quicker to rule out.
            self.hidden_rows.update(map(int, _HIDDEN_ROW.findall(xml)))
        for at, letters in enumerate(pattern.letters):
            found += self._column(column_index(letters), numbers, *parts[3 * at : 3 * at + 3])
        return StoredRows(numbers, found)

    def _column(
        self, column: int, numbers: list[int], attributes: list[str], formulas: list[str], values: list[str]
    ) -> Iterator[StoredCells]:
        """Each list has None for a row that lacks the cell, or that part of it."""
        for at in compress(count(), formulas):
            formula = formulas[at].partition(">")[2].removesuffix("</f>")
            if not _PLAIN_ATTRIBUTES.fullmatch(attributes[at]):
                raise _NotPlain
            if self._lacks_a_result(formula, numbers[at], column, attributes[at], values[at]):
                if 't="array"' in formulas[at]:
                    raise _NotPlain
                values[at] = ""
                yield StoredCells(column, cells.NOT_CALCULATED, [at], ["0"])
        positions: Sequence[int] = range(len(values))
        if not all(values):
            positions = list(compress(positions, values))
            attributes, values = picked(attributes, positions), picked(values, positions)
        if "&" in (joined := "".join(values)) or "\r" in joined:
            values = list(map(_parsed, values))
        styles: dict[str, list[int]] = {}
        if attributes and attributes.count(attributes[0]) == len(attributes):
            yield StoredCells(column, self._plain_type(attributes[0]), positions, values)
            return
        for at, style in enumerate(attributes):
            styles.setdefault(style, []).append(at)
        for style, some in styles.items():
            yield StoredCells(column, self._plain_type(style), picked(positions, some), picked(values, some))

    def _plain_type(self, attributes: str) -> CellType:
        if not _PLAIN_ATTRIBUTES.fullmatch(attributes):
            raise _NotPlain
        return self._book.cell_type(attributes)

    def _parsed_rows(self, done: int) -> Iterator[StoredRows]:
        number = 0
        for root, _, is_all in growing_tree(self._book.blocks(self._path), self._book.name):
            if (data := root.find("{*}sheetData")) is None:
                continue
            if not number:
                self._note_hidden_columns(root)
            rows = list(data.iterchildren("{*}row"))
            found: list[StoredCell] = []
            for row in rows if is_all else rows[:-1]:  # The last may be unfinished.
                number = int(row.get("r") or number + 1)
                if _flag(row, "hidden") or row.get("ht") == "0":
                    self.hidden_rows.add(number)
                found += self._cells_of(row, number) if number > done else ()
                row.clear()
                data.remove(row)
            yield rows_of(found)

    def _cells_of(self, row: Element, number: int) -> Iterator[StoredCell]:
        column = -1
        for cell in row.iterchildren("{*}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column = column_index(letters) if letters else column + 1
            attributes = f's="{cell.get("s", "")}" t="{cell.get("t", "")}"'
            parts = {local_name(part.tag): part for part in cell}
            value = _rich_text(parts["is"]) if "is" in parts else parts["v"].text if "v" in parts else None
            if "f" in parts and self._lacks_a_result(
                parts["f"].text or "", number, column, attributes, value
            ):
                if parts["f"].get("t") == "array" and ":" in (span := parts["f"].get("ref", "")):
                    # All its cells are 0.
                    raise ValueError(f"the array formula in {span} was never calculated")
                yield number, column, cells.NOT_CALCULATED, "0"
            elif value and (value.strip() or "tr" in attributes):
                kind = self._book.cell_type(f'{attributes} t="str"' if "is" in parts else attributes)
                self.has_struck_runs |= isinstance(value, PartlyStruck)
                yield number, column, kind, value if "tr" in attributes or "is" in parts else value.strip()

    def _lacks_a_result(
        self, formula: str, row: int, column: int, attributes: str, value: str | None
    ) -> bool:
        """Whether a formula was saved without one. A formula that sums its own column is noted on the way."""
        if _sums_its_column(formula, column):
            self.summing_rows.add(row)
        if 't="str"' in attributes:
            return False
        is_zero = value == "0" and 't="s"' not in attributes and 't="b"' not in attributes
        return not value or (is_zero and self._book.awaits_calculation)

    def _note_hidden_columns(self, root: Element) -> None:
        for span in root.iterfind("{*}cols/{*}col"):
            if _flag(span, "hidden"):
                self.hidden_columns.update(
                    range(int(span.get("min", 1)) - 1, min(int(span.get("max", 0)), 16_384))
                )


def _flag(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in _TRUE


def _parsed(text: str) -> str:
    """Character data as the XML parser would give it."""
    return (parse_xml(f"<t>{text}</t>".encode()).text or "") if "&" in text or "\r" in text else text


def _rich_text(item: Element) -> str:
    """The runs of a text joined, without the phonetic guide that East Asian workbooks keep beside them."""
    text = "".join(text.text or "" for text in chain(item.iterfind("{*}t"), item.iterfind("{*}r/{*}t")))
    return PartlyStruck(text) if any(map(_is_struck, item.iterfind("{*}r/{*}rPr"))) else text


def _is_struck(font: Element | None) -> bool:
    line = None if font is None else font.find("{*}strike")
    return line is not None and line.get("val", "1") in _TRUE


def _own_texts(stored: Sequence[str]) -> Sequence[str]:
    return list(map(_unescaped, stored)) if "_x" in "".join(stored) else stored


def _unescaped(text: str) -> str:
    return type(text)(_ESCAPE.sub(_character, text)) if "_x" in text else text


def _character(escape: re.Match[str]) -> str:
    return bytes.fromhex(escape[0].replace("_x", "").replace("_", "")).decode("utf-16-be")
