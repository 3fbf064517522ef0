"""What all the threads and workers of a run share: stopping, the concurrency budget and pacing."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from orchestrate.connectors import Clock, Pacer
from orchestrate.errors import Problem
from orchestrate.ledger.entries import CANCELLED, LogEntry, is_inside
from orchestrate.ledger.journal import Journal, Shared

T = TypeVar("T")


class Interruption(BaseException):
    """Ends work in a way that no error handler may catch."""


class Halted(Interruption):
    """The run is stopping: Ctrl-C, `cancel`, or a refused sign-in."""


class Paused(Interruption):
    """The run waits for an approval or a signal."""


class Cancelled(Interruption):
    """The batch at `args[0]` is to go no further."""


class Executor(Protocol):
    """Where loop bodies run. The engine calls it from one thread for each pass in flight."""

    slots: int  # How many passes it can usefully run at once.

    def run(self, work: Callable[[], T]) -> T: ...


class LocalExecutor:
    slots = 1

    def run(self, work: Callable[[], T]) -> T:
        return work()


class Observer:
    """Told how a run is going. Override what you want to hear of; calls come from any thread."""

    def started(self, run: str) -> None:
        """The run has an id, and can be cancelled."""

    def reading(self, loop: str, records: int) -> None:
        """An outermost loop has read this many records."""

    def working(self, loop: str, done: int, total: int | None) -> None:
        """An outermost loop has finished this many batches."""

    def stopping(self) -> None:
        """A stop was asked for, and the requests in flight are being let finish."""

    def logged(self, entry: LogEntry) -> None:
        """A log step ran."""


class Control(Shared):
    def __init__(self, journal: Journal, clock: Clock, budget: int, observer: Observer) -> None:
        self._journal, self._clock, self._observer = journal, clock, observer
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(budget - 1)  # The run's own thread is the first.
        self._pacers: dict[str, Pacer] = {}
        self._abandoned: set[str] = set()
        self._memos: dict[str, Any] = {}
        self.halted_by: Problem | None = None
        self.has_written = False

    def halt(self, problem: Problem) -> None:
        self.halted_by = self.halted_by or problem

    def abandon(self, batch: str) -> None:
        """Stop a batch at its next call or wait, for this go at the run only."""
        with self._lock:
            self._abandoned = self._abandoned | {batch}

    def reinstate(self, loop: str) -> None:
        """The loop has ended. Should the pass around it be tried again, its batches may run."""
        with self._lock:
            self._abandoned = {batch for batch in self._abandoned if batch.rpartition("/")[0] != loop}

    def check(self, address: str, writing: bool = False) -> None:
        """Raise if work at this address is to stop."""
        cancelled = self._journal.cancelled()
        if "" in cancelled:
            self.halt(CANCELLED)
        if self.halted_by:
            raise Halted
        for batch in cancelled | self._abandoned:
            if is_inside(address, batch):
                raise Cancelled(batch)
        self.has_written |= writing

    def take_slot(self) -> bool:
        """Never blocks. A loop that gets none runs one pass at a time on its own, so nothing deadlocks."""
        return self._slots.acquire(blocking=False)

    def return_slot(self) -> None:
        self._slots.release()

    def _pacer(self, lane: str, rate_limit: Any) -> Pacer:
        with self._lock:
            if lane not in self._pacers:
                self._pacers[lane] = Pacer(rate_limit, self._clock)
            return self._pacers[lane]

    def turn(self, lane: str, rate_limit: Any) -> float:
        """Seconds until a request may start on this connection; 0 takes the turn."""
        return self._pacer(lane, rate_limit).turn()

    def hold(self, lane: str, rate_limit: Any, seconds: float) -> None:
        self._pacer(lane, rate_limit).hold(seconds)

    def memo(self, key: str) -> Any:
        """Memos last for this go at the run and never reach the disk."""
        return self._memos.get(key)

    def set_memo(self, key: str, value: Any) -> None:
        self._memos[key] = value

    def tell(self, event: str, *details: Any) -> None:
        getattr(self._observer, event)(*details)
