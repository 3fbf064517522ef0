"""Blocks of a CSV file in which every row is plainly a record, split a whole block at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, compress, repeat
from operator import add, itemgetter, not_
from typing import Any

from orchestrate import lazy
from orchestrate.data import limits
from orchestrate.data.records import RecordsChunk
from orchestrate.data.row import Header, Row, rows_under
from orchestrate.data.search import holds, holds_any_of
from orchestrate.data.source import Field, JoinedTexts, ReadRange, picked
from orchestrate.data.streams import is_utf8
from orchestrate.data.tables.chunk import column_position

_ROW = lazy.pattern(rb'(?:[^"\r\n]++|"[^"]*+")++')
_HIDDEN = b"\1\2\3"  # While a block is split, these stand for a separator, LF and CR inside quotes.
_MAY_BE_BLANK = bytes([*range(1, 33), *range(128, 256)])
_FIRST_BYTE, _LAST_BYTE = itemgetter(slice(1)), itemgetter(slice(-1, None))


class BlockReader:
    """Gives the rows that the csv module would, or None if the block needs the careful reader."""

    def __init__(
        self, header: Header, header_cells: list[str], separator: str, *, as_text: bool, doubts_quotes: bool
    ) -> None:
        """`as_text` suits whole rows. With `doubts_quotes`, a row of several lines may be several rows."""
        self._header, self._header_cells, self._separator = header, header_cells, separator.encode()
        self._as_text, self._doubts_quotes = as_text, doubts_quotes
        self._edges = self._separator + b"\n\r"

    def __call__(self, block: bytes) -> ReadRange | None:
        is_usable = len(self._separator) == 1 and 0 < len(self._header.names) <= limits.MAX_COLUMNS
        if not is_usable or len(block) > limits.MAX_RECORD_BYTES or holds_any_of(block, b"\0" + _HIDDEN):
            return None
        block += b"" if block.endswith((b"\n", b"\r")) else b"\n"
        if (unquoted := self._unquoted(block)) is None:
            return None
        text, is_tall = unquoted
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if (cells := self._cells(block, text)) is None:
            return None
        chunk = _BlockChunk(self._header, block, cells, self._edges, is_tall)
        if self._holds_other_rows(chunk) or (is_tall and self._may_hold_ditto_marks(text)):
            return None
        if not is_tall:
            return chunk, len(chunk)
        if b"\3" in text:
            text = text.replace(b"\3\2", b"\2").replace(b"\3", b"\2")
        breaks = map(bytes.count, text.split(b"\n")[:-1], repeat(2))
        *chunk.lines, height = accumulate(map(add, breaks, repeat(1)), initial=0)
        return chunk, height

    def _unquoted(self, block: bytes) -> tuple[bytes, bool] | None:
        """The block less its quotes, with what they shielded hidden; and whether that is a line break."""
        if b'"' not in block:
            return block, False
        first_row = block[: block.find(b"\n") + 1]  # Trying the whole block in vain would cost more.
        if self._all_quoted(first_row) and (unquoted := self._all_quoted(block)):
            return unquoted
        parts = block.split(b'"')
        if not len(parts) % 2 or holds(block, b'\r""\n'):  # Two line breaks would become one.
            return None
        beside_quotes = b"".join([*map(_LAST_BYTE, parts[:-1:2]), *map(_FIRST_BYTE, parts[2::2])])
        if beside_quotes.translate(None, self._edges):
            return None
        inside = b'"'.join(parts[1::2])
        if holds_any_of(inside, self._edges):
            parts[1::2] = inside.translate(bytes.maketrans(self._edges, _HIDDEN)).split(b'"')
        if not all(between := parts[2:-1:2]):
            parts[2:-1:2] = [part or b'"' for part in between]
        return b"".join(parts), b"\n" in inside or b"\r" in inside

    def _all_quoted(self, rows: bytes) -> tuple[bytes, bool] | None:
        """The same in a third of the time, if every cell is quoted and none holds a quote."""
        ending = b"\r\n" if rows.endswith(b"\r\n") else b"\n"
        if not rows.startswith(b'"') or 4 in rows:
            return None
        marked = (rows[1:] + b'"').replace(b'"%b"' % self._separator, b"\0").replace(b'"%b"' % ending, b"\4")
        if b'"' in marked or not marked.endswith(b"\4"):
            return None
        shown = bytes.maketrans(self._edges + b"\0\4", _HIDDEN + self._separator + b"\n")
        return marked.translate(shown), b"\n" in marked or b"\r" in marked

    def _cells(self, block: bytes, text: bytes) -> list[Any] | None:
        """All the cells in a row, with an LF after each row's, if the rows are UTF-8 and have full width."""
        separator, width = self._separator, len(self._header.names)
        marked = text.replace(b"\n", b"%b\n%b" % (separator, separator))
        try:
            if self._as_text:
                shown = bytes.maketrans(separator + b"\n" + _HIDDEN, b"\0\1" + self._edges)
                cells: list[Any] = marked.translate(shown).decode().split("\0")
            elif is_utf8(block):
                cells = marked.split(separator)
            else:
                return None
        except UnicodeDecodeError:
            return None
        cells.pop()
        count, mark = (len(marked) - len(text)) // 2, "\1" if self._as_text else b"\n"
        is_even = len(cells) == count * (width + 1) and cells[width :: width + 1].count(mark) == count
        return cells if is_even else None

    def _holds_other_rows(self, chunk: _BlockChunk) -> bool:
        """Whether some row is blank, or is the header again."""
        marks = b"\0%b\0" % chunk.first_cells.translate(None, _MAY_BE_BLANK)
        if b"\0\0" in marks and self._has_a_blank_row(chunk):
            return True
        names = self._header_cells[1 : len(self._header.names)]
        return bool(names) and all(chunk.has(at, name) for at, name in enumerate(names, 1))

    def _has_a_blank_row(self, chunk: _BlockChunk) -> bool:
        suspects: Sequence[int] | None = None
        for at in range(len(self._header.names)):
            if all(filled := list(map(str.strip, chunk.texts(at, suspects)))):
                return False
            suspects = list(compress(suspects or range(len(chunk)), map(not_, filled)))
        return True

    def _may_hold_ditto_marks(self, text: bytes) -> bool:
        if not self._doubts_quotes or self._separator == b"\t":
            return self._doubts_quotes
        marks = text.translate(bytes.maketrans(self._edges + _HIDDEN, b"\0\0\0\1\1\1"))
        return (b"\0\1" in marks or marks[0] == 1) and b"\1\0" in marks


class _BlockChunk(RecordsChunk):
    """A cell becomes text only when it is asked for, and only in the rows that were kept."""

    makes_records_late = True

    def __init__(self, header: Header, block: bytes, cells: list[Any], edges: bytes, is_tall: bool) -> None:
        self._header, self._block, self._cells, self._is_tall = header, block, cells, is_tall
        self._edges = edges
        self._stride, self._is_text = len(header.names) + 1, type(cells[0]) is str
        super().__init__(0, range(len(cells) // self._stride), "csv")

    @cached_property
    def first_cells(self) -> bytes:
        """They are looked at for blank rows and for totals, whatever the loop reads."""
        return self._joined_at(0, None)

    def has(self, column: int, text: str) -> bool:
        hidden = text.encode().translate(bytes.maketrans(self._edges, _HIDDEN))
        return (text if self._is_text else hidden) in self._at(column, None)

    def texts(self, column: int, positions: Sequence[int] | None) -> list[str]:
        cells = self._at(column, positions)
        return cells if self._is_text or not cells else self._joined(cells).decode().split("\0")

    def _joined(self, cells: list[bytes]) -> bytes:
        joined = JoinedTexts(b"\0".join(cells))
        joined.texts = cells
        if holds_any_of(joined, _HIDDEN):
            return joined.translate(bytes.maketrans(_HIDDEN, self._edges))
        return joined

    def _at(self, column: int, positions: Sequence[int] | None) -> list[Any]:
        cells = self._cells[column :: self._stride]
        return cells if positions is None else picked(cells, positions)

    @cached_property
    def _rows(self) -> list[Row]:
        return self._rows_of(self._cells)

    def _rows_of(self, cells: list[Any]) -> list[Row]:
        texts = cells if self._is_text or not cells else self._joined(cells).decode().split("\0")
        columns = (texts[at :: self._stride] for at in range(self._stride - 1))
        return rows_under(self._header, list(zip(*columns, strict=True)))

    def records(self) -> list[Any]:
        return self._rows

    def release(self) -> None:
        vars(self).pop("_rows", None)

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        if 2 * len(positions) > len(self) or "_rows" in vars(self):
            return super().records_at(positions)
        rows = (self._cells[at * self._stride : (at + 1) * self._stride] for at in positions)
        return self._rows_of(list(chain.from_iterable(rows)))

    def markup(self) -> list[bytes]:
        return _ROW.findall(self._block) if self._is_tall else self._block.splitlines()

    def read_column(self, field: Field) -> list[Any]:
        position = column_position(self._header, field)
        if isinstance(position, int):
            return self.texts(position, None)
        return super().read_column(field) if position is None else [position] * len(self)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        position = column_position(self._header, field)
        if field in self.columns or not isinstance(position, int):
            return super().column_at(field, positions)
        return self.texts(position, positions)

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        if not isinstance(position := column_position(self._header, field), int):
            return None
        return self._joined_at(position, positions) if position or positions is not None else self.first_cells

    def _joined_at(self, column: int, positions: Sequence[int] | None) -> bytes:
        cells = self._at(column, positions)
        return "\0".join(cells).encode() if self._is_text else self._joined(cells)
