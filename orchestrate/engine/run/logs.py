"""What a run tells the logger `orchestrate`."""

from __future__ import annotations

import logging
from typing import Any

from orchestrate.engine.control import Observer
from orchestrate.ledger.entries import LogEntry
from orchestrate.ledger.summary import Summary
from orchestrate.outcomes import COLUMNS

logger = logging.getLogger("orchestrate")
logger.addHandler(logging.NullHandler())


class LoggingObserver(Observer):
    """Logs each event, and passes it on to the caller's own observer."""

    def __init__(self, flow: str, own: Observer | None) -> None:
        self._flow, self._own, self._run = flow, own or Observer(), ""
        self.exception: BaseException | None = None  # The first that a step raised.

    def _log(self, level: int, step: str, message: str, **details: Any) -> None:
        extra = {"run": self._run, "flow": self._flow, "step": step}
        logger.log(level, "%s: %s", step or self._flow, message, extra=extra, **details)

    def started(self, run: str) -> None:
        self._run = run
        self._log(logging.INFO, "", f"run {run} started.")
        self._own.started(run)

    def reading(self, loop: str, records: int) -> None:
        self._own.reading(loop, records)

    def working(self, loop: str, done: int, total: int | None) -> None:
        if logger.isEnabledFor(logging.DEBUG):
            self._log(logging.DEBUG, loop, f"{done:,} of {total or 'its'} batches done.")
        self._own.working(loop, done, total)

    def stopping(self) -> None:
        self._log(logging.WARNING, "", "stopping once the requests in flight finish.")
        self._own.stopping()

    def logged(self, entry: LogEntry) -> None:
        self._log(logging.getLevelNamesMapping()[entry.level.upper()], entry.address, entry.message)
        self._own.logged(entry)

    def raised(self, step: str, error: BaseException) -> None:
        self.exception = self.exception or error
        self._log(logging.ERROR, step, "its function raised an exception.", exc_info=error)
        self._own.raised(step, error)

    def ended(self, summary: Summary) -> None:
        for loop in summary.loops if logger.isEnabledFor(logging.INFO) else ():
            counts = (f"{getattr(loop, name):,} {name}" for name in COLUMNS if getattr(loop, name))
            self._log(logging.INFO, loop.address, ", ".join(counts).replace("_", " ") or "0 read")
        for level, problems in ((logging.WARNING, summary.warnings), (logging.ERROR, summary.errors)):
            for problem in problems:
                self._log(level, "", problem.message)
        level = logging.INFO if summary.status in ("succeeded", "paused") else logging.ERROR
        self._log(level, "", f"run {summary.run}: {summary.status}." if summary.run else "it did not start.")
