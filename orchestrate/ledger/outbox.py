"""Where stored documents and a plan's requests land: the `--out` folder, or else the run's own."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from orchestrate.data.ahead import on_threads
from orchestrate.errors import FlowError, StepError
from orchestrate.ledger.drafts import Draft, Drafts, create
from orchestrate.ledger.entries import DocumentEntry
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.overwriting import refuse_overwriting
from orchestrate.portions import in_portions
from orchestrate.system import legal_name, name_key, reachable, split_name, why_not
from orchestrate.waiting import Shared

_PLACED_AT_ONCE = 200  # By one thread. Several make files a third faster than one does.


def _is_empty(folder: Path) -> bool:
    try:
        with os.scandir(reachable(folder)) as entries:
            return next(entries, None) is None
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _created(path: str, content: bytes) -> bool:
    """False if something is there. Looking first would take half as long again."""
    try:
        create(path, content)
    except FileExistsError:
        return False
    return True


class Outbox(Shared):
    def __init__(self, journal: Journal, protected: list[str], stale: list[Path]) -> None:
        self._journal, self._protected, self._stale = journal, protected, stale
        self.chosen = journal.run.out is not None
        self._folder = Path(journal.run.out) if journal.run.out else journal.folder / "documents"
        self._prefix = f"{self._folder}{os.sep}"
        self._lock = threading.Lock()
        self._paths = {entry.address: entry.path for entry in journal.find(DocumentEntry)}
        self._taken = {name_key(Path(path).name) for path in self._paths.values()}
        self._copies: dict[str, count[int]] = {}
        self._ready = False
        self._drafts: Drafts | None = None
        self._was_empty = False  # While drafting: the folder held nothing, so no name needs looking up.

    def make_ready(self) -> None:
        """Make and clear the folder. It is done late, so that a run that fails its checks removes nothing."""
        if not self._ready:
            os.makedirs(reachable(self._folder), 0o777 if self.chosen else 0o700, exist_ok=True)
            for path in self._stale:
                path.unlink(missing_ok=True)
            self._ready = True

    def is_private(self) -> bool:
        return not self.chosen

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """What is stored inside waits in the run's folder, and is moved into place only if all goes well."""
        self._drafts = drafts = Drafts(self._journal.folder / "drafts")
        try:
            self._was_empty = _is_empty(self._folder)
            yield
            for _, placed in on_threads(self._placed, in_portions(drafts, _PLACED_AT_ONCE)):
                self._journal.put_documents(map(self._made_private, placed))
        finally:
            self._drafts, self._was_empty = None, False
            drafts.close()

    def _placed(self, drafts: list[Draft]) -> list[DocumentEntry]:
        # A file that has appeared since the folder was seen to be empty is not ours to replace.
        are_new = self._was_empty and not self._journal.run.overwrite
        for entry, put_at in drafts:
            try:
                self.make_ready()
                put_at(entry.path if are_new else self._clear(entry.path))
            except OSError as error:
                raise self._unwritable(entry.title, error) from None
        return [entry for entry, _ in drafts]

    def refuse_replacing(self, address: str, title: str) -> None:
        """Refuse early, while nothing has been sent, a title that `store` would refuse."""
        if self.chosen and self._journal.run.session == 1:
            with self._lock:
                if address not in self._paths and name_key(name := legal_name(title)) not in self._taken:
                    self._refuse_if_there(name, None)

    def _refuse_if_there(self, name: str, content: bytes | None) -> None:
        run = self._journal.run
        if self.chosen and not (run.overwrite or self._was_empty) and os.path.lexists(self._path_of(name)):
            refuse_overwriting(path := Path(self._path_of(name)), self._protected)
            # This run may have been killed between writing the file and recording it.
            if not (run.session > 1 and path.is_file() and path.read_bytes() == content):
                fix = "Move it away, choose another folder, or add --overwrite to replace it."
                raise FlowError(
                    f"this folder already holds {name}. {fix}", self._folder, code="out_not_empty"
                )

    def store(self, address: str, title: str, content: bytes, labels: Iterable[str] = ()) -> None:
        """Write a document. A second one with the same title is numbered."""
        with self._lock:
            try:
                name = None if address in self._paths else self._free_name(title)
                path = self._paths[address] if name is None else self._path_of(name)
                entry = DocumentEntry(address, title, path, len(content), list(labels))
                is_written = self._ready and self._drafts is None and _created(path, content)
                if name is not None:
                    if not is_written:
                        self._refuse_if_there(name, content)
                    self._taken.add(name_key(name))
                    self._paths[address] = path
                if self._drafts is not None:
                    return self._drafts.add(entry, content)
                if not is_written:
                    create(self._clear(path), content)
            except OSError as error:
                raise self._unwritable(title, error) from None
        return self._journal.put(self._made_private(entry))

    def _path_of(self, name: str) -> str:
        return reachable(self._prefix + name)

    def _clear(self, path: str) -> str:
        """Remove what is at the path, so that no link in the folder can lead a write outside it."""
        self.make_ready()
        if os.path.lexists(path):
            refuse_overwriting(Path(path), self._protected)
            os.unlink(path)
        return path

    def _made_private(self, entry: DocumentEntry) -> DocumentEntry:
        if not self.chosen:
            os.chmod(entry.path, 0o600)
        return entry

    def _unwritable(self, title: str, error: OSError) -> StepError:
        return StepError(f'"{title}" cannot be written ({why_not(error)}).', self._folder)

    def show_request(self, address: str, body: bytes, extension: str) -> None:
        """Write a plan's request, named for its batch, and for its step too where a batch makes several."""
        if self.chosen:
            *outer, step = address.split("/")
            numbers = "-".join([name.zfill(5) for name in outer if name[0].isdigit()])
            name = f"batch-{numbers}" if numbers else f"request-{step}"
            is_taken = name_key(f"{name}{extension}") in self._taken
            self.store(address, f"{name}-{step}{extension}" if is_taken else f"{name}{extension}", body)

    def _free_name(self, title: str) -> str:
        name = first = legal_name(title)
        while name_key(name) in self._taken:
            stem, dot, extension = split_name(first)
            name = f"{stem}-{next(self._copies.setdefault(name_key(first), count(2)))}{dot}{extension}"
        return name
