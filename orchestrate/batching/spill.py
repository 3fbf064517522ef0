"""Where records wait when they may not fit in memory. Every file is nameless and its owner's alone."""

from __future__ import annotations

import weakref
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, repeat
from typing import IO, TYPE_CHECKING

from orchestrate.batching.block import BatchBlock
from orchestrate.batching.rows import FRAGMENT, MARKUP, NUMBER, Rows
from orchestrate.errors import OrchestrateError

if TYPE_CHECKING:
    import sqlite3

MEMORY_BYTES = 48_000_000
CACHE_KIB = 48_000  # Of a scratch database.
_PIECE_BYTES = 2_000_000
_BLOCKS_IN_A_PIECE = 8
_ROW_BYTES = 300  # A rough cost of a row in memory, apart from its fragment.


class SpillFile:
    """A list of byte strings in a temporary file. Add them all, then read them in any order."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets = array("Q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return self.read(range(len(self)))

    def extend(self, entries: Sequence[bytes]) -> None:
        end = self._offsets[-1]
        try:
            file = self._file or self._opened()
            file.seek(end)
            unwritten = memoryview(b"".join(entries))
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
        except OSError as error:
            cause = f"records cannot be kept in a temporary file: {error.strerror}."
            raise OrchestrateError(f"{cause} Free some space, or set TMPDIR.", code="no_room") from None
        self._offsets.extend(accumulate(map(len, entries), initial=self._offsets.pop()))

    def _opened(self) -> IO[bytes]:
        from tempfile import TemporaryFile

        self._file = TemporaryFile(buffering=0)  # noqa: SIM115 - closed with this object
        weakref.finalize(self, self._file.close)
        return self._file

    def read(self, positions: Iterable[int]) -> Iterator[bytes]:
        file, offsets = self._file, self._offsets
        if file is not None:
            for at in positions:
                file.seek(offsets[at])
                yield file.read(offsets[at + 1] - offsets[at])

    def gathered(self, positions: Sequence[int]) -> list[bytes]:
        """As `read`, in one piece where the entries lie close together."""
        if self._file is None or not positions or max(positions) - min(positions) > 4 * len(positions):
            return list(self.read(positions))
        offsets = self._offsets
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
    """Rows to be taken back in another order: sorted in portions that each fit in memory."""

    def __init__(self, order: Callable[[Rows], Sequence[int]]) -> None:
        """`order` must put any portion of the rows in the order in which they will be taken."""
        self._order, self._file = order, SpillFile()
        self._held: list[Rows] = []
        self._portions: list[_SortedRows] = []
        self._ends: list[int] = []  # Of each portion: the position after its last row.
        self._count = self._weight = self._spilled = 0

    @property
    def piece_size(self) -> int:
        """How many rows to take at a time."""
        return 1 + _PIECE_BYTES * self._count // (self._weight or 1)

    def add(self, rows: Rows) -> None:
        self._count += len(rows)
        self._weight += _ROW_BYTES * len(rows)
        self._weight += sum(sum(map(len, rows[name])) for name in (FRAGMENT, MARKUP) if name in rows)
        self._held.append(rows)
        if self._weight - self._spilled > MEMORY_BYTES:
            self._spill()

    def _spill(self) -> None:
        rows, first = Rows.joined(self._held), len(self._file)
        self._held, self._spilled = [], self._weight
        order, size = self._order(rows), 1 + self.piece_size // _BLOCKS_IN_A_PIECE
        for start in range(0, len(rows), size):
            self._file.extend([rows.take(order[start : start + size]).pack()])
        self._portions.append(_SortedRows(map(Rows.unpack, self._file.read(range(first, len(self._file))))))
        self._ends.append(self._count)

    def take(self, positions: Sequence[int]) -> Rows:
        """The next rows, by the positions at which they were added."""
        if not self._portions:
            self._held = [Rows.joined(self._held)]
            return self._held[0].take(positions)
        if self._held:
            self._spill()
        portions = list(map(bisect_right, repeat(self._ends), positions))
        counts = sorted(Counter(portions).items())
        rows = Rows.joined([piece for at, count in counts for piece in self._portions[at].next(count)])
        by_portion = sorted(range(len(portions)), key=portions.__getitem__)
        return rows.take(sorted(range(len(portions)), key=by_portion.__getitem__))


class _SortedRows:
    """Rows that wait on disk in order, read back a block at a time."""

    def __init__(self, blocks: Iterator[Rows]) -> None:
        self._blocks, self._block, self._at = blocks, Rows({NUMBER: []}), 0

    def next(self, count: int) -> Iterator[Rows]:
        while count:
            if self._at == len(self._block):
                self._block, self._at = next(self._blocks), 0
            piece = self._block.between(self._at, self._at + count)
            self._at, count = self._at + len(piece), count - len(piece)
            yield piece


def scratch_database(table: str) -> sqlite3.Connection:
    """A database that SQLite keeps in memory up to its cache size, and then in a temporary file."""
    import sqlite3

    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{CACHE_KIB}")
    database.execute(f"CREATE TABLE {table}")
    return database
