"""The folder that holds every run, and the index they share: the runs and the register."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from orchestrate.errors import FlowError, LedgerError, did_you_mean
from orchestrate.ledger.database import BackgroundReader, Database, storing, table_of
from orchestrate.ledger.entries import RunEntry, WriteEntry
from orchestrate.ledger.migration import migrate
from orchestrate.ledger.register import Register
from orchestrate.ledger.sendings import Claim
from orchestrate.ledger.upkeep import Places, Revision, Upkeep
from orchestrate.system import keep_private


class Home:
    def __init__(self, folder: str | Path | None = None) -> None:
        if not (folder := folder or os.environ.get("ORCHESTRATE_HOME")):
            import platformdirs

            folder = platformdirs.user_data_path("orchestrate")
        self.folder = Path(folder).expanduser().absolute()
        with storing(self.folder):
            for each in (self.folder, self.folder / "runs"):
                if not each.is_dir():
                    each.mkdir(0o700, parents=True, exist_ok=True)
                    keep_private(each)
        self._index = Database(self.folder / "ledger.sqlite", list(table_of(RunEntry)), self._upgrade)
        self.register, self.upkeep = Register(self._index), Upkeep(self._index)
        # A count reads the whole register, and would hold up the look-ups behind it.
        self.reader, self.counter = BackgroundReader(self._index.path), BackgroundReader(self._index.path)

    def _upgrade(self, index: Database, version: int) -> None:
        Register(index).create_tables()
        if version:
            with ExitStack() as locks:  # A process of the older version would send unseen.
                for run in index.find(RunEntry):
                    if not run.ending:
                        locks.enter_context(self.working_on(run.id))
                migrate(index, self.folder / "runs")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()
        self.counter.close()
        self._index.close()

    def folder_of(self, run: str) -> Path:
        return self.folder / "runs" / run

    def save(self, run: RunEntry) -> None:
        with self._index.lock:
            self._index.put(run)
            self._index.commit()

    def runs(self) -> list[RunEntry]:
        """Newest first."""
        return sorted(self._index.find(RunEntry), key=lambda run: run.started, reverse=True)

    def run(self, run: str) -> RunEntry:
        """The run with this id or name, or the newest for "last"."""
        if found := self._index.get(RunEntry, run):
            return found
        known = self.runs()
        if run == "last" and known:
            return known[0]
        named = [entry for entry in known if run and entry.name == run and entry.mode != "plan"]
        if len({(entry.flow, entry.environment, entry.mode) for entry in named}) > 1:
            raise FlowError(
                f'Several runs are named "{run}". Give the id of one: `orchestrate runs` lists them.'
            )
        if named:
            return named[0]
        hint = did_you_mean(run, (entry.id for entry in known))
        raise FlowError(
            f'There is no run "{run}" in {self.folder}.{hint} `orchestrate runs` lists them.',
            code="unknown_run",
        )

    @contextmanager
    def working_on(self, run: str, lock_file: Path | None = None) -> Iterator[None]:
        """Keep every other process off this run. The system lifts the lock if this one dies."""
        path = lock_file or self.folder_of(run) / "lock"
        with storing(path):
            path.parent.mkdir(0o700, exist_ok=True)
            path.touch(0o600)
            lock = sqlite3.connect(path, timeout=0.1, isolation_level=None)
        try:
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                raise FlowError(
                    f"Another process is working on run {run}. Wait for it, or stop it with "
                    f"`orchestrate cancel {run}`.",
                    code="run_busy",
                ) from None
            yield
        finally:
            lock.close()

    def is_busy(self, run: str) -> bool:
        try:
            with self.working_on(run):
                return False
        except FlowError:
            return True

    def enter(self, run: RunEntry, concluded: Mapping[str, WriteEntry], claims: Sequence[Claim] = ()) -> None:
        """Enter in the register what a run has recorded of some writes, and then claim others for good."""
        with self._index.lock:
            if not claims:
                self.register.conclude(run.id, concluded)
                self._index.commit()
                return
            try:
                with self._index.durably():
                    self.register.conclude(run.id, concluded)
                    self.register.claim(run, claims)
            except BaseException:
                self.register.rolled_back()
                raise

    def catch_up(self, own: str = "") -> None:
        """Conclude, from their own entries, the writes that runs left open when their process died.

        `own` is a run that the caller is working on. One whose ledger is lost leaves its writes unknown.
        """
        for run, addresses in self.register.open_writes().items():
            with suppress(FlowError), ExitStack() as stack:  # It is still running.
                if run != own:
                    stack.enter_context(self.working_on(run))
                stack.enter_context(self._index.lock)
                writes: dict[str, WriteEntry | None] = {}
                with (
                    suppress(LedgerError),
                    closing(Database(self.folder_of(run) / "ledger.sqlite")) as ledger,
                ):
                    writes = {address: ledger.get(WriteEntry, address) for address in addresses}
                self.register.conclude(run, writes)
                self._index.commit()

    def revise(self, places: Places, finding: Revision) -> None:
        with self._index.durably():
            self.upkeep.revise(places, finding)

    def forget(self, writes: Collection[int], runs: Collection[str], unfinished: Collection[str]) -> None:
        """Take writes out of the register and close the unfinished among their runs, in one step."""
        with self._index.durably():
            self.upkeep.forget(writes)
            for run in map(self.run, runs):
                run.forgotten, run.closed = True, run.closed or run.id in unfinished
                self._index.put(run)
