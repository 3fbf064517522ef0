"""The folder that holds every run, and the index they share: the runs, and what each has sent."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from orchestrate.errors import FlowError, InputError, did_you_mean
from orchestrate.ledger.database import Database, storing, table_of
from orchestrate.ledger.entries import RunEntry

# A claim stands for as long as its request, or its keyed record, may be on the server.
_SCHEMA = (
    *table_of(RunEntry),
    "CREATE TABLE claims (fingerprint, run, address, PRIMARY KEY (fingerprint, run, address)) WITHOUT ROWID",
)


def repeat_of(what: str, earlier: str) -> InputError:
    return InputError(
        f"{what} would repeat what run {earlier} delivered to the same destination, or left unknown there. "
        f"Use `orchestrate resume {earlier}` to finish that run or `orchestrate retry {earlier}` to resend "
        "its rejected records. To send it all a second time, add --again.",
        code="repeat",
    )


class Home:
    def __init__(self, folder: str | Path | None = None) -> None:
        if not (folder := folder or os.environ.get("ORCHESTRATE_HOME")):
            import platformdirs

            folder = platformdirs.user_data_path("orchestrate")
        self.folder = Path(folder).expanduser().absolute()
        with storing(self.folder):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            (self.folder / "runs").mkdir(0o700, exist_ok=True)
        self._index = Database(self.folder / "ledger.sqlite", _SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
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

    def claimed(self, fingerprints: Sequence[str], other_than: str) -> dict[str, str]:
        """Of these fingerprints, those that another run has claimed, each with that run."""
        query = "SELECT fingerprint, run FROM json_each(?) JOIN claims ON fingerprint = value WHERE run != ?"
        return dict(self._index.sql(query, [json.dumps(fingerprints), other_than]))

    def claim(self, run: str, address: str, fingerprints: Sequence[str], exclusive: Sequence[str]) -> None:
        """Claim them all, unless another run holds one of `exclusive`: one step, so two runs cannot race."""
        with self._index.durably():
            if earlier := self.claimed(exclusive, run):
                raise repeat_of(address, next(iter(earlier.values())))
            rows = ((fingerprint, run, address) for fingerprint in fingerprints)
            self._index.sql("REPLACE INTO claims VALUES (?, ?, ?)", rows, each=True)

    def release(self, run: str, address: str, fingerprints: Sequence[str]) -> None:
        with self._index.lock:
            rows = ((fingerprint, run, address) for fingerprint in fingerprints)
            self._index.sql(
                "DELETE FROM claims WHERE (fingerprint, run, address) = (?, ?, ?)", rows, each=True
            )
            self._index.commit()
