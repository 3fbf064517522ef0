"""Where records wait when they may not fit in memory. Every file is nameless and its owner's alone."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import IO, TYPE_CHECKING, Any

from msgspec import msgpack

from orchestrate.batching.rows import AMOUNTS, FRAGMENT, MARKUP, PLAIN, Columns, Rows
from orchestrate.data import decode, encode

if TYPE_CHECKING:
    import sqlite3

MEMORY_BYTES = 16_000_000
_PIECE_BYTES = 1_000_000
_ROW_BYTES = 300  # A rough cost of a row in memory, apart from its fragment.


class Spool:
    """A list of byte strings in a temporary file. Add them all, then read them in any order."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets = array("Q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __iter__(self) -> Iterator[bytes]:
        return self.read(range(len(self)))

    def extend(self, entries: Sequence[bytes]) -> None:
        if self._file is None:
            from tempfile import TemporaryFile

            self._file = TemporaryFile(buffering=0)  # noqa: SIM115 - closed with this object
            weakref.finalize(self, self._file.close)
        end = self._offsets.pop()
        self._offsets.extend(accumulate(map(len, entries), initial=end))
        self._file.seek(end)
        unwritten = memoryview(b"".join(entries))
        while unwritten:
            unwritten = unwritten[self._file.write(unwritten) :]

    def read(self, positions: Iterable[int]) -> Iterator[bytes]:
        file, offsets = self._file, self._offsets
        if file is not None:
            for at in positions:
                file.seek(offsets[at])
                yield file.read(offsets[at + 1] - offsets[at])


class Shelf:
    """Rows to be taken back in another order: in memory while they are few, then on disk."""

    def __init__(self) -> None:
        self._held: Columns = {}
        self._spool = Spool()
        self._count = self._weight = 0

    @property
    def piece_size(self) -> int:
        """How many rows to take at a time."""
        return 1 + _PIECE_BYTES * self._count // (self._weight or 1)

    def add(self, rows: Rows) -> None:
        self._count += len(rows)
        self._weight += _ROW_BYTES * len(rows)
        self._weight += sum(sum(map(len, rows[name])) for name in (FRAGMENT, MARKUP) if name in rows)
        for name, column in rows.columns.items():
            self._held.setdefault(name, []).extend(column)
        if self._weight > MEMORY_BYTES:
            columns = (c if _is_direct(name) else map(encode, c) for name, c in self._held.items())
            self._spool.extend(list(map(msgpack.encode, zip(*columns, strict=True))))
            self._held = {name: [] for name in self._held}

    def take(self, positions: Sequence[int]) -> Rows:
        if not self._spool:
            return Rows(self._held).take(positions)
        columns = zip(*map(msgpack.decode, self._spool.read(positions)), strict=True)
        return Rows({name: _restored(name, c) for name, c in zip(self._held, columns, strict=True)})


def _is_direct(name: str) -> bool:
    """Whether msgpack can take a column as it is. It writes an amount as text."""
    return name in PLAIN or name.startswith(AMOUNTS)


def _restored(name: str, column: Iterable[Any]) -> list[Any]:
    return list(column if name in PLAIN else map(Decimal if name.startswith(AMOUNTS) else decode, column))


def scratch_database(table: str) -> sqlite3.Connection:
    """A database that SQLite keeps in memory up to its cache size, and then in a temporary file."""
    import sqlite3

    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -48000; CREATE TABLE {table}")
    return database
