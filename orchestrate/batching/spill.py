"""Where records wait when they may not fit in memory. Every file is nameless and its owner's alone."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import IO, TYPE_CHECKING

from msgspec import msgpack

from orchestrate.batching.rows import FRAGMENT, MARKUP, PLAIN, Columns, Rows
from orchestrate.data import decode, encode
from orchestrate.errors import OrchestrateError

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
            columns = (c if name in PLAIN else map(_stored, c) for name, c in self._held.items())
            self._spool.extend(list(map(msgpack.encode, zip(*columns, strict=True))))
            self._held = {name: [] for name in self._held}

    def take(self, positions: Sequence[int]) -> Rows:
        if not self._spool:
            return Rows(self._held).take(positions)
        columns = zip(*map(msgpack.decode, self._spool.read(positions)), strict=True)
        named = zip(self._held, columns, strict=True)
        return Rows({name: list(c if name in PLAIN else map(_restored, c)) for name, c in named})


def _stored(value: object) -> str | bytes:
    """Amounts are the commonest values here, and their text is the quickest exact form."""
    return str(value) if type(value) is Decimal else encode(value)


def _restored(cell: str | bytes) -> object:
    return Decimal(cell) if isinstance(cell, str) else decode(cell)


def scratch_database(table: str) -> sqlite3.Connection:
    """A database that SQLite keeps in memory up to its cache size, and then in a temporary file."""
    import sqlite3

    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -48000; CREATE TABLE {table}")
    return database
