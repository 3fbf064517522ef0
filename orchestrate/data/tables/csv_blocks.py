"""Blocks of a large CSV file, read by polars once a pattern has proved that it cannot misread them."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, repeat
from operator import add
from typing import Any

import polars as pl

from orchestrate import lazy
from orchestrate.data.records import RecordsChunk
from orchestrate.data.row import Header, Row
from orchestrate.data.source import Field, Needs, picked
from orchestrate.data.tables.chunk import column_position
from orchestrate.data.tables.source import BlockRows, csv

_ROW = lazy.pattern(rb'(?:[^"\r\n]++|"[^"]*+")++')
_BLANKS = r"[\s\x1c-\x1f\x{feff}]*"  # All that Python strips, and the byte order mark.


class BlockReader:
    def __init__(self, header: Header, separator: str, needs: Needs) -> None:
        self.header, self.separator = header, separator
        positions = (column_position(header, field) for field in needs.fields)
        self._wanted = sorted({0, *(position for position in positions if isinstance(position, int))})
        self._schema = {str(at): pl.String for at in range(len(header.names))}
        self._one_line_rows, self._taller_rows = self._pattern(r'[^"\r\n]'), self._pattern(r'[^"\r]|\r\n')

    def _pattern(self, quoted: str) -> str:
        """Every row has the full width, and every quote opens, closes or is doubled."""
        mark = f"\\x{{{ord(self.separator):x}}}"
        cell = f'(?:[^"{mark}\\r\\n]*|"(?:{quoted}|"")*")'
        return rf"\A(?:{cell}(?:{mark}{cell}){{{len(self.header.names) - 1}}}\r?\n)+\z"

    def read(self, block: bytes) -> BlockRows | None:
        """None if the block needs the careful reader."""
        if len(self._schema) < 2 or not self.separator.isascii() or block.startswith(codecs.BOM_UTF8):
            return None
        try:
            text = pl.Series([block]).cast(pl.String).str
            is_tall = not text.contains(self._one_line_rows).item()
            if is_tall and (self._may_hold_ditto_marks(block) or not text.contains(self._taller_rows).item()):
                return None
            frame = self.frame(block, self._wanted)
        except pl.exceptions.PolarsError:  # It is not UTF-8, or is too wide for the pattern.
            return None
        if self._may_hold_other_rows(frame):
            return None
        chunk, height = _BlockChunk(self, block, frame, is_tall), frame.height
        if is_tall:
            breaks = map(bytes.count, chunk.markup(), repeat(b"\n"))
            *chunk.lines, height = accumulate(map(add, breaks, repeat(1)), initial=0)
        return chunk, height

    def _may_hold_ditto_marks(self, block: bytes) -> bool:
        lone_quote = rb'(?:^|%b)"(?:%b|\r?$)' % ((re.escape(self.separator.encode()),) * 2)
        return self.separator == "\t" or bool(re.search(lone_quote, block, re.M))

    def frame(self, block: bytes, columns: list[int] | None = None) -> pl.DataFrame:
        frame = pl.scan_csv(block, has_header=False, separator=self.separator, schema=self._schema)
        return frame.select(pl.nth(columns or range(len(self._schema))).fill_null("")).collect().rechunk()

    def _may_hold_other_rows(self, frame: pl.DataFrame) -> bool:
        """Whether some row is blank, or is the header, in every column that was read."""
        suspects = frame
        for name in frame.columns:
            header = pl.escape_regex(self.header.names[int(name)])
            is_suspect = suspects[name].str.contains(rf"\A{_BLANKS}(?:{header})?{_BLANKS}\z")
            if not is_suspect.any():
                return False
            suspects = suspects.filter(is_suspect)
        return True


class _BlockChunk(RecordsChunk):
    """A column becomes a Python list only when it is asked for, and only for the rows that were kept."""

    def __init__(self, reader: BlockReader, block: bytes, frame: pl.DataFrame, is_tall: bool) -> None:
        super().__init__(0, range(frame.height), "csv")
        self._reader, self._block, self._frame, self._is_tall = reader, block, frame, is_tall
        self._taken: tuple[Sequence[int], pl.DataFrame] | None = None

    @cached_property
    def _rows(self) -> list[Row]:
        return self._parsed(self.markup())

    def _parsed(self, lines: list[bytes]) -> list[Row]:
        table = csv.reader(map(bytes.decode, lines), delimiter=self._reader.separator)
        return list(map(Row, repeat(self._reader.header), table))

    def records(self) -> list[Any]:
        return self._rows

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        if 10 * len(positions) > len(self) or "_rows" in vars(self):
            return super().records_at(positions)
        return self._parsed(picked(self.markup(), positions))

    def markup(self) -> list[bytes]:
        return _ROW.findall(self._block) if self._is_tall else self._block.splitlines()

    def read_column(self, field: Field) -> list[Any]:
        position = column_position(self._reader.header, field)
        if not isinstance(position, int):
            return super().read_column(field) if position is None else [position] * len(self)
        frame = self._frame if str(position) in self._frame else self._reader.frame(self._block, [position])
        return frame[str(position)].to_list()

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        name = str(column_position(self._reader.header, field))
        if field in self.columns or name not in self._frame:
            return picked(self.column(field), positions)
        return self._at(positions)[name].to_list()

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        name = str(column_position(self._reader.header, field))
        if name not in self._frame:
            return None
        frame = self._frame if positions is None else self._at(positions)
        joined: bytes = frame[name].str.join("\0").cast(pl.Binary).item()
        return joined

    def _at(self, positions: Sequence[int]) -> pl.DataFrame:
        if self._taken is None or self._taken[0] is not positions:
            self._taken = positions, self._frame[pl.Series(positions, dtype=pl.UInt32)]
        return self._taken[1]
