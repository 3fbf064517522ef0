"""Where records wait when they may not fit in memory. Every file is nameless and its owner's alone."""

from __future__ import annotations

import weakref
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate
from math import ceil, inf
from typing import IO, TYPE_CHECKING

from orchestrate.batching.block import BatchBlock
from orchestrate.batching.rows import FRAGMENT, MARKUP, NUMBER, Rows
from orchestrate.data import picked, write_all
from orchestrate.errors import OrchestrateError

if TYPE_CHECKING:
    import sqlite3

MEMORY_BYTES = 48_000_000
CACHE_KIB = 48_000  # Of a scratch database.
_PORTIONS_HELD = 6  # At most, by a sort of long records.
_BLOCK_BYTES = 500_000
_ROW_BYTES = 300  # A rough cost of a row in memory, apart from its fragment.


class SpillFile:
    """A list of byte strings in a temporary file. Add them all, then read them in any order."""

    def __init__(self, in_memory: int = 0) -> None:
        """Up to `in_memory` bytes need no file."""
        self._file: IO[bytes] = BytesIO()
        self._offsets, self._in_memory = array("Q", [0]), in_memory

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return self.read(range(len(self)))

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self._file, BytesIO)

    def extend(self, entries: Sequence[bytes]) -> None:
        end, content = self._offsets[-1], b"".join(entries)
        try:
            if isinstance(self._file, BytesIO) and end + len(content) > self._in_memory:
                self._move_to_disk(self._file)
            self._file.seek(end)
            write_all(self._file, content)
        except OSError as error:
            cause = f"records cannot be kept in a temporary file: {error.strerror}."
            raise OrchestrateError(f"{cause} Free some space, or set TMPDIR.", code="no_room") from None
        self._offsets.extend(accumulate(map(len, entries), initial=self._offsets.pop()))

    def _move_to_disk(self, held: BytesIO) -> None:
        from tempfile import TemporaryFile

        self._file = TemporaryFile(buffering=0)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        write_all(self._file, held.getvalue())

    def read(self, positions: Iterable[int]) -> Iterator[bytes]:
        offsets = self._offsets
        for at in positions:
            self._file.seek(offsets[at])
            yield self._file.read(offsets[at + 1] - offsets[at])

    def gathered(self, positions: Sequence[int]) -> list[bytes]:
        """As `read`, in one piece where the entries are in memory or lie close together."""
        offsets = self._offsets
        if isinstance(self._file, BytesIO):
            held = self._file.getvalue()  # This is no copy.
            return [held[offsets[at] : offsets[at + 1]] for at in positions]
        if not positions or max(positions) - min(positions) > 4 * len(positions):
            return list(self.read(positions))
        self._file.seek(start := offsets[min(positions)])
        piece = self._file.read(offsets[max(positions) + 1] - start)
        return [piece[offsets[at] - start : offsets[at + 1] - start] for at in positions]


def spilled(blocks: Iterable[BatchBlock]) -> tuple[int, Iterator[BatchBlock]]:
    """Write all the batches to disk, and give their number and an iterator that reads them back."""
    file, count = SpillFile(), 0
    for block in blocks:
        file.extend([block.pack()])
        count += len(block)
    return count, map(BatchBlock.unpack, file)


class ExternalSort:
    """Rows to be taken back in another order: sorted in portions that each fit in memory, then merged."""

    def __init__(self, column: str, order: Callable[[Rows], Sequence[int]]) -> None:
        """`column` numbers the rows, or their groups. `order` must sort any portion as their ranks will."""
        self._column, self._order, self._file = column, order, SpillFile()
        self._held: list[Rows] = []
        self._portions: list[_SortedRows] = []
        self._unspilled: Iterator[Rows] = iter(())
        self._count = self._weight = self._closed = 0

    def add(self, rows: Rows) -> None:
        self._count += len(rows)
        self._weight += _ROW_BYTES * len(rows)
        self._weight += sum(sum(map(len, rows[name])) for name in (FRAGMENT, MARKUP) if name in rows)
        self._held.append(rows)
        self._spill(2 * len(rows))
        if self._weight - self._closed > MEMORY_BYTES:
            # Long records cost the most to spill, and take hardly more memory than their text.
            are_long = self._weight > 3 * _ROW_BYTES * self._count
            self._close_a_portion(spill=len(self._portions) >= (_PORTIONS_HELD - 1 if are_long else 1))

    def _spill(self, count: float = inf) -> None:
        """Write some of the last portion. All of it at once would leave the workers idle meanwhile."""
        while count > 0 and (block := next(self._unspilled, None)):
            self._file.extend([block.pack()])
            count -= len(block)

    @property
    def _block_size(self) -> int:
        return 1 + _BLOCK_BYTES * self._count // (self._weight or 1)

    def _close_a_portion(self, spill: bool) -> None:
        self._spill()
        rows, first, size = Rows.joined(self._held), len(self._file), self._block_size
        self._held, self._closed = [], self._weight
        order = self._order(rows)
        blocks: Iterator[Rows] = (rows.take(order[at : at + size]) for at in range(0, len(order), size))
        if spill:
            self._unspilled, places = blocks, range(first, first + ceil(len(order) / size))
            blocks = map(Rows.unpack, self._file.read(places))
        self._portions.append(_SortedRows(blocks, array("I", picked(rows[self._column], order))))

    def merged(self, ranks: Sequence[int], *, keep_ties: bool = False) -> Iterator[Rows]:
        """All the rows by the rank of their number, and as they came where that is the same.

        With `keep_ties`, the rows of one rank come in one piece.
        """
        if self._held:
            self._close_a_portion(spill=False)
        self._spill()
        portions, rank_of, step = self._portions, ranks.__getitem__, self._block_size
        while portions := [portion for portion in portions if portion.left]:
            # The portion that is least far on after one step says how far the others go.
            bound, slowest = min((rank_of(each.number_after(step)), at) for at, each in enumerate(portions))
            pieces: list[Rows] = []
            for at, portion in enumerate(portions):
                search = bisect_right if keep_ties or at <= slowest else bisect_left
                most = portion.left if keep_ties else min(step, portion.left)
                end = search(portion.numbers, bound, portion.at, portion.at + most, key=rank_of)
                pieces += portion.next(end - portion.at)
            rows = Rows.joined(pieces)
            if len(pieces) > 1:
                rows = rows.take(sorted(range(len(rows)), key=picked(ranks, rows[self._column]).__getitem__))
            yield rows


def inverse(order: Sequence[int]) -> Sequence[int]:
    """For each position, where it stands in the order."""
    ranks = array("I", [0]) * len(order)
    for rank, position in enumerate(order):
        ranks[position] = rank
    return ranks


class _SortedRows:
    """Rows that wait in order, read back a block at a time. Only their numbers are all in memory."""

    def __init__(self, blocks: Iterator[Rows], numbers: Sequence[int]) -> None:
        self._blocks, self._block, self._in_block = blocks, Rows({NUMBER: []}), 0
        self.numbers, self.at = numbers, 0

    @property
    def left(self) -> int:
        return len(self.numbers) - self.at

    def number_after(self, count: int) -> int:
        return self.numbers[self.at + min(count, self.left) - 1]

    def next(self, count: int) -> Iterator[Rows]:
        self.at += count
        while count:
            if self._in_block == len(self._block):
                self._block, self._in_block = next(self._blocks), 0
            piece = self._block.between(self._in_block, self._in_block + count)
            self._in_block, count = self._in_block + len(piece), count - len(piece)
            yield piece


def scratch_database(table: str) -> sqlite3.Connection:
    """A database that SQLite keeps in memory up to its cache size, and then in a temporary file."""
    import sqlite3

    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KIB}")
    database.execute(f"CREATE TABLE {table}")
    return database
