"""How a run is going, on standard error: a bar on a terminal, and log lines anywhere."""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from orchestrate.cli.output import printable
from orchestrate.engine.control import Observer
from orchestrate.ledger.entries import LogEntry
from orchestrate.ledger.evidence import timestamp

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_AT_FIRST = 0.3  # Seconds. A run that is over by then needs no bar, nor the time to import one.
_LINE_EVERY = 10.0


class LogLines(Observer):
    def __init__(self, as_json: bool) -> None:
        self._as_json, self._run = as_json, ""
        self._lock = threading.RLock()
        self._began = self._last_progress = time.monotonic()

    def started(self, run: str) -> None:
        self._run = run

    def working(self, loop: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._last_progress >= _LINE_EVERY:
            self._last_progress = time.monotonic()
            self._line("info", loop, f"{_batches(done, total)} done")

    def stopping(self) -> None:
        message = "Stopping once the requests in flight finish. Ctrl-C again leaves them unknown."
        self._line("warning", "", message)

    def logged(self, entry: LogEntry) -> None:
        if entry.level != "debug":
            self._line(entry.level, entry.address, entry.message)

    def _line(self, level: str, step: str, message: str) -> None:
        now = timestamp(time.time())
        if self._as_json:
            line = json.dumps(
                {"time": now, "level": level, "run": self._run, "step": step, "message": message}
            )
        else:
            words = [now, level.upper(), step and f"{step}:", *message.splitlines()]
            line = printable(" ".join(filter(None, words)))
        with self._lock:
            print(line, file=sys.stderr, flush=True)


def _batches(done: int, total: int | None) -> str:
    return f"{done:,} of {total:,} batches" if total else f"{done:,} batches"


class ProgressBar(LogLines):
    def __init__(self) -> None:
        super().__init__(as_json=False)
        self.progress: Progress | None = None

    def reading(self, loop: str, records: int) -> None:
        self._show(f"{loop}: {records:,} records read", 0, None)

    def working(self, loop: str, done: int, total: int | None) -> None:
        self._show(f"{loop}: {_batches(done, total)}", done, total)

    def _show(self, description: str, done: int, total: int | None) -> None:
        with self._lock:
            if self.progress is None and time.monotonic() - self._began > _QUIET_AT_FIRST:
                self.progress = _started_bar()
            if self.progress is not None:
                (task,) = self.progress.task_ids
                self.progress.update(task, description=description, completed=done, total=total)


def _started_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn())
    progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    progress.add_task("", total=None)
    progress.start()
    return progress


@contextmanager
def observing(log: str) -> Iterator[Observer]:
    observer = ProgressBar() if sys.stderr.isatty() and log == "plain" else LogLines(as_json=log == "json")
    try:
        yield observer
    finally:
        if isinstance(observer, ProgressBar) and observer.progress is not None:
            observer.progress.stop()
