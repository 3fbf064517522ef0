"""The file in which a run's batches wait."""

from __future__ import annotations

import os
import sys
import threading
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from orchestrate.data import open_private
from orchestrate.errors import LedgerError
from orchestrate.ledger.database import storing

_READ_AHEAD = 1 << 16
_SYNC_EVERY = 16 << 20


def _sync(file: IO[bytes]) -> None:
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # There, that stops at the drive's cache.
        import fcntl

        with suppress(OSError):  # Some file systems can do no more.
            fcntl.fcntl(file, fcntl.F_FULLFSYNC)


class Spool:
    """Append-only, so that what the ledger points at never moves."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._end = 0
        self._last_read = 0, b""  # With its offset.
        self._appending = False
        self._synced = True
        self.syncs_early = True
        self._syncing: list[threading.Thread] = []

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = open_private(self.path, "a+b")
            self._end = self._file.seek(0, os.SEEK_END)
        return self._file

    def append(self, content: bytes) -> tuple[int, ...]:
        """Add a batch, and give its offset, its length and its checksum."""
        with self._lock, storing(self.path):
            file = self._opened()
            if not self._appending:
                file.seek(self._end)
            file.write(content)
            self._appending, self._synced = True, False
            self._end += len(content)
            if self.syncs_early and self._end % _SYNC_EVERY < len(content):
                self._syncing.append(threading.Thread(target=self._sync_early, daemon=True))
                self._syncing[-1].start()
            return self._end - len(content), len(content), zlib.crc32(content)

    def _sync_early(self) -> None:
        """Spare the first write a long wait for the disk. `flush` syncs again, and reports any failure."""
        with suppress(OSError), self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def read(self, offset: int, length: int, checksum: int | None = None) -> bytes:
        start, ahead = self._last_read
        if not start <= offset <= start + len(ahead) - length:
            with self._lock, storing(self.path):
                file = self._opened()
                file.seek(start := offset)
                self._appending = False
                ahead = file.read(max(length, _READ_AHEAD))
            self._last_read = start, ahead[:_READ_AHEAD]
        content = ahead[offset - start : offset - start + length]
        if len(content) != length:
            raise LedgerError("the run's batches are gone or cut short.", self.path, code="ledger_damaged")
        if checksum is not None and checksum != zlib.crc32(content):
            cause = (
                "a batch is not as it was stored, so it is not sent. Restore the file, or start a new run."
            )
            raise LedgerError(cause, self.path, code="ledger_damaged")
        return content

    def flush(self, durably: bool = False) -> None:
        if self._synced:
            return
        with self._lock, storing(self.path):
            if self._file is not None and not self._synced:
                self._file.flush()
                if durably:
                    _sync(self._file)
                    self._synced = True

    def close(self) -> None:
        while self._syncing:  # Windows deletes no file that is open.
            self._syncing.pop().join()
        file, self._file, self._last_read = self._file, None, (0, b"")
        if file is not None:
            with storing(self.path):
                file.close()
