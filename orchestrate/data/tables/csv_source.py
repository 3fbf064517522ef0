"""The rows of a CSV file. The csv module defines them; blocks that are plainly regular are split at once."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

from orchestrate import lazy
from orchestrate.data import limits, streams
from orchestrate.data.convert import CSV_SEPARATORS
from orchestrate.data.document import ItemsPath
from orchestrate.data.row import Header
from orchestrate.data.search import count_in
from orchestrate.data.source import Chunk, Layout, Needs, ReadRange, moved_down
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.tables.csv_blocks import BlockReader
from orchestrate.data.tables.eib import HEAD_IN_CSV
from orchestrate.data.tables.margins import FoundRow, is_header, usual_width
from orchestrate.data.tables.nested import SheetTable
from orchestrate.data.tables.source import SAMPLE_ROWS, TableSource, csv
from orchestrate.errors import InputError, Place, reading_option

BLOCK_BYTES = 1 << 18  # The cells of a larger block fall out of the processor's cache.
_FEW_LINES = 200  # The csv module is as quick for these.
_SAMPLE_BYTES = 1 << 16
_NO_TABLE = lazy.pattern(rb'\s*(\[?\s*\{\s*"[^"]*"\s*:|<(!doctype|html|\?xml))', re.I)
_header = lru_cache(maxsize=16)(Header)


def _first_lines(text: bytes, count: int) -> bytes:
    lines = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n|\Z)){0,%d}+" % min(count, len(text)), text)
    return lines[0] if lines else b""


def _whole_rows(head: bytes, margin: int, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Blocks that are likely to end outside quotes. The first has only the lines above the records."""
    cut, rest = len(_first_lines(head, margin)), b""
    for fresh in chain([head[:cut], head[cut:]], blocks):
        block = rest + fresh
        end = len(block)
        if count_in(block, b'"') % 2:
            end = block.rfind(b"\n", 0, block.rfind(b'"')) + 1 or end
        rest = block[end:]
        if end:
            yield block[:end]
    if rest:
        yield rest


def _has_a_blank_after_each_separator(header: list[str]) -> bool:
    if len(header) < 2 or header[0].startswith(" "):
        return False
    return all(re.match(r" +\S(.*\S)?$", name) for name in header[1:])


def _may_be_ditto_marks(lines: list[str], cells: list[str], separator: str) -> bool:
    """Whether a row of several lines is as likely to be several rows. A TSV often quotes nothing."""
    if len(cells) < 2 or any(line.count(separator) != len(cells) - 1 for line in lines):
        return False
    edges = f"{separator}\r\n"
    tall = (cell for cell in cells if "\n" in cell or "\r" in cell)
    return separator == "\t" or any(cell[0] in edges and cell[-1] in edges for cell in tall)


def chunk_of_lines(lines: list[bytes], layout: Layout, *, as_text: bool) -> Chunk:
    if len(lines) > _FEW_LINES:
        read = BlockReader(
            _header(layout.columns), [], layout.separator, as_text=as_text, doubts_quotes=False
        )
        if (found := read(b"\n".join(lines))) and len(chunk := found[0]) == len(lines):
            chunk.lines = [0] * len(lines)
            return chunk
    rows = list(csv.reader(map(bytes.decode, lines), delimiter=layout.separator))
    return RowsChunk(_header(layout.columns), rows, [0] * len(rows), layout.separator)


class CsvSource(TableSource):
    has_exact_markup = True
    _is_spaced = False  # whether a blank follows each separator, as in "id, name"

    @property
    def _quote(self) -> str:
        return '"' if self.options.quote is None or self.is_reject_file else self.options.quote

    def nested_tables(self) -> list[SheetTable] | None:
        if self.options.child_sheets:
            raise InputError("child_sheets is for a workbook, and this is CSV. Remove it.", self.name)
        is_eib = self.may_be_eib and HEAD_IN_CSV.search(
            next(self.document.utf8_blocks(_SAMPLE_BYTES), b"")[:_SAMPLE_BYTES]
        )
        if not (is_eib or self.options.nest_by):
            return None
        return [self.table_in(CsvSource(self.document, ItemsPath(None, {}, False)), "", bool(is_eib))]

    def rows(self, needs: Needs) -> Iterator[Chunk]:
        blocks = streams.whole_lines(self.document.utf8_blocks(BLOCK_BYTES))
        head = b""
        while len(head) < _SAMPLE_BYTES and (block := next(blocks, b"")):
            head += block
        streams.check_last_line(head, self.name, 1)
        ahead = self._rest_of_the_sample(head, blocks)
        last_skipped, blocks = self._study(b"".join([head, *ahead])), chain(ahead, blocks)
        line, unfinished, quote = 1, bytearray(), self._quote.encode()
        for block, regular in self._read_quickly(_whole_rows(head, last_skipped, blocks), needs):
            streams.check_last_line(block, self.name, line)
            if regular is not None and not unfinished and line > last_skipped:
                yield moved_down(regular[0], line)
                line += regular[1]
                continue
            found: list[FoundRow] = []
            if unfinished and quote not in block.replace(2 * quote, b""):
                unfinished += block
            else:
                found, line, rest = self._parse(bytes(unfinished) + block, line, self.layout.separator)
                unfinished = bytearray(rest)
            if len(unfinished) > limits.MAX_RECORD_BYTES:
                hint = " Is a quote on this line never closed?"
                raise limits.record_too_large(Place(self.name, line), hint)
            yield self.chunk_of([row for row in found if row.number > last_skipped])
        if unfinished:
            raise self._stray_quote("is never closed", line)

    def _rest_of_the_sample(self, head: bytes, blocks: Iterator[bytes]) -> list[bytes]:
        """The header is judged by so many lines, however long they are and wherever a block ends."""
        ahead, size = list[bytes](), len(head)
        lacking = 4 * SAMPLE_ROWS + (self.options.skip or 0) - len(head[:_SAMPLE_BYTES].splitlines())
        while lacking > 0 and size < limits.MAX_RECORD_BYTES and (block := next(blocks, b"")):
            ahead.append(block)
            lacking, size = lacking - len(block.splitlines()), size + len(block)
        return ahead

    def _read_quickly(
        self, blocks: Iterator[bytes], needs: Needs
    ) -> Iterator[tuple[bytes, ReadRange | None]]:
        """Each block with its rows, or with None if it needs the careful reader."""
        if self._quote != '"' or self.is_reject_file or self._is_spaced:
            return zip(blocks, repeat(None))
        reader = BlockReader(
            self.header,
            self.header_cells,
            self.layout.separator,
            as_text=needs.records,
            doubts_quotes=self.options.quote is None,
        )
        return self.range_reading(reader, needs, glance=self.marked_rows)(blocks)

    def _study(self, head: bytes) -> int:
        """Find the separator and the header. Returns the line of the last row that is not a record."""
        self._is_spaced = False
        if b"\0" in b"".join(head[:200].splitlines()[:1]):
            fix = "If it is UTF-16, state the encoding (utf-16-le); if it is a workbook, name it .xlsx."
            raise InputError(f"this is not UTF-8 text. {fix}", Place(self.name, 1), code="bad_encoding")
        if self.document.path and self.options.skip is None and _NO_TABLE.match(head):
            cause = (
                "it holds JSON or markup, not a table. Is it an error reply, saved in place of the export?"
            )
            fix = f"If it is the data, state its format, as in {reading_option('format', 'json')}."
            raise InputError(f"{cause} {fix}", Place(self.name, 1))
        start = _first_lines(head, 4 * SAMPLE_ROWS + (self.options.skip or 0))
        declared = re.match(rb'"?sep=([^\r\n])"?[,;\t]*(\r\n?|\n)', start, re.I)
        separator = self.options.separator or (declared[1].decode("latin-1") if declared else None)
        start, first_line = (start[declared.end() :], 2) if declared else (start, 1)
        self.layout.separator = separator or self._evident_separator(start, first_line)
        sample, line, unfinished = self._parse(start, first_line, self.layout.separator)
        if unfinished and not sample:
            raise self._stray_quote("is never closed", line)
        last_skipped = self.find_header(sample)
        if _has_a_blank_after_each_separator(self.header_cells):
            self._is_spaced = True
            self.note("spaced_cells", "the header has a blank after each separator, so those are not data.")
            last_skipped = self.find_header(self._parse(start, first_line, self.layout.separator)[0])
        return max(last_skipped, bool(declared))

    def _evident_separator(self, start: bytes, line: int) -> str:
        """The one that gives most rows the same width, if it also splits a row that could be the header."""
        scores: dict[str, tuple[int, int]] = {}
        present = [separator for separator in CSV_SEPARATORS if separator.encode() in start]
        for separator in reversed(present):
            if separator == "," and not scores:
                return ","
            found = self._parse(start, line, separator, lenient=True)[0]
            rows = [
                row for row in found if "".join(row.cells).strip() and row.number > (self.options.skip or 0)
            ]
            width = usual_width([row for row in rows if len(row.cells) > 1])
            fitting = [row for row in rows if len(row.cells) == width]

            may_have_title = self.options.skip is None and 2 * len(fitting) >= len(rows) - 3
            if width and (len(rows[0].cells) > 1 or (may_have_title and is_header(fitting[0].cells))):
                scores[separator] = (len(fitting) + (len(rows[0].cells) > 1), width)
        best = sorted(scores, key=scores.__getitem__)[::-1]
        if len(best) > 1 and scores[best[0]] == scores[best[1]]:
            cause = f"the separator could be {best[0]!r} or {best[1]!r}."
            fix = f"State it: {reading_option('separator', 'CHAR')}."
            raise InputError(f"{cause} {fix}", Place(self.name, line))
        return best[0] if best else ","

    def _parse(
        self, block: bytes, line: int, separator: str, *, lenient: bool = False
    ) -> tuple[list[FoundRow], int, bytes]:
        """The rows; the line after them; and the start of a row whose quote is still open."""
        texts = io.StringIO(streams.decoded(block, self.name, line), newline="").readlines()
        quote = self._quote
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        reader = csv.reader(
            texts,
            delimiter=separator,
            quotechar=quote or None,
            quoting=quoting,
            skipinitialspace=self._is_spaced,
            strict=not lenient,
        )
        found, done, is_standard = [], 0, quote == '"' and not self._is_spaced
        try:
            for cells in reader:
                if len(cells) > limits.MAX_COLUMNS:
                    cause = f"the row has more than the limit of {limits.MAX_COLUMNS:,} cells."
                    raise InputError(cause, Place(self.name, line + done), code="limit")
                written, end = texts[done], reader.line_num
                if end > done + 1:
                    written, may_doubt = "".join(texts[done:end]), not lenient and self.options.quote is None
                    if may_doubt and _may_be_ditto_marks(texts[done:end], cells, separator):
                        raise self._ditto_marks(line + done, line + end - 1)
                as_written = written.rstrip("\r\n").encode() if is_standard else None
                found.append(tuple.__new__(FoundRow, (line + done, cells, as_written, None)))
                done = end
        except csv.Error as error:
            if "unexpected end" not in str(error):
                closes = line + reader.line_num - 1
                raise self._stray_quote(
                    f"text follows where it closes (line {closes})", line + done
                ) from None
        return found, line + done, "".join(texts[done:]).encode()

    def _stray_quote(self, fault: str, line: int) -> InputError:
        fix = 'Write a quote that is text as "" inside quotes.'
        fix += f" If no cell is quoted, give {reading_option('quote', 'none')}."
        return InputError(f"a quote opens in this row, and {fault}. {fix}", Place(self.name, line))

    def _ditto_marks(self, first: int, last: int) -> InputError:
        cause = (
            f"lines {first} to {last} are one row if quotes enclose cells, and whole rows if they are text."
        )
        fix = f'If they are text, give {reading_option("quote", "none")}. If not, set quote to ".'
        return InputError(f"{cause} {fix}", Place(self.name, first))
