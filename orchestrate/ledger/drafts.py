"""Stored documents that wait in the run's folder until the whole source has passed its checks."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from orchestrate.batching.spill import MEMORY_BYTES, SpillFile
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import DocumentEntry

Draft = tuple[DocumentEntry, Callable[[str], None]]  # With the function that puts it at a free path.
_ONLY_IF_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_SMALL = 1 << 16  # Smaller drafts wait in one file, as writing them twice costs less than moving each.


class Drafts:
    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)  # Left by a process that was killed.
        with storing(folder):
            folder.mkdir(0o700)
        self._folder = folder
        self._entries: list[DocumentEntry] = []
        self._small = SpillFile(in_memory=MEMORY_BYTES)

    def add(self, entry: DocumentEntry, content: bytes) -> None:
        if entry.bytes < _SMALL:
            self._small.extend([content])
        else:
            create(f"{self._folder}/{len(self._entries)}", content)
        self._entries.append(entry)

    def __iter__(self) -> Iterator[Draft]:
        """Of a document that was stored twice, only the last draft counts."""
        last, small = {entry.path: entry for entry in self._entries}, iter(self._small)
        for number, entry in enumerate(self._entries):
            content = next(small) if entry.bytes < _SMALL else None
            if last[entry.path] is entry:
                draft = f"{self._folder}/{number}"
                yield entry, partial(_move, draft) if content is None else partial(create, content=content)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def create(path: str, content: bytes) -> None:
    file = os.open(path, _ONLY_IF_NEW, 0o666)  # `open` makes more system calls, and threads wait after each.
    try:
        unwritten = memoryview(content)
        while unwritten:
            unwritten = unwritten[os.write(file, unwritten) :]
    finally:
        os.close(file)


def _move(draft: str, path: str) -> None:
    if os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    shutil.move(draft, path)
