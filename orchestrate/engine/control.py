"""What all the threads and workers of a run share: stopping, the concurrency budget, pacing and a cache."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum, auto
from math import inf
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from orchestrate.connectors import Clock, Connection, Pacer, holds_placeholder
from orchestrate.data import decode, encode
from orchestrate.engine.built import BuiltRequests
from orchestrate.engine.clients import Clients
from orchestrate.engine.sketch import Sketch
from orchestrate.errors import Problem
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import CANCELLED, LogEntry, Mode, is_inside
from orchestrate.ledger.evidence import undelivered
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox
from orchestrate.ledger.reject_ages import Overtaken, RejectAges
from orchestrate.outcomes import Outcome
from orchestrate.waiting import Shared

T = TypeVar("T")
_FRESH = 0.005  # Seconds.


class Interruption(BaseException):
    """Ends work in a way that no error handler may catch."""


class Halted(Interruption):
    """The run is stopping: Ctrl-C, `cancel`, or a refused sign-in."""


class Paused(Interruption):
    """The run waits for an approval or a signal."""


class Cancelled(Interruption):
    """The batch at `args[0]` is to go no further."""


class Executor:
    """Where loop bodies run: here, unless a subclass says. It is called from a thread for each pass."""

    slots = 1  # How many passes it can usefully run at once.
    is_local = True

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

    def raised(self, step: str, error: BaseException) -> None:
        """A Python step raised this exception, which still has its traceback."""


class Cached(StrEnum):
    """What a session keeps in memory and never stores. Each is about a step's address, unless it says."""

    ANSWER = auto()  # To a read: one that holds a secret, or its failure in a rehearsal.
    CHECKED = auto()  # The request with this hash passed its checks in a rehearsal.
    COMPUTED = auto()  # The outputs of this loop, which only computed, and did so before any write.
    GAVE_UP = auto()  # This write's job was polled in vain.
    HAS_WRITTEN = auto()  # An earlier session wrote inside this loop.
    KEEPS_STATE = auto()  # Whether a function in the loop with this path can reach something that does.
    LOOKED_UP = auto()  # The lookup was asked about this write.
    MET_REFERENCES = auto()  # Of the run: a write was of a kind whose references can be checked.
    FOLDS = auto()  # The aggregates of the outermost loops, which a later write may carry.
    READ_THE_CLOCK = auto()  # Of the run: a step read the time or a random number.
    REHEARSED = auto()  # A rehearsal built and checked every request of this loop.
    RESIDUALS = auto()  # What this loop's join left over.
    SET_ASIDE = auto()  # The records that a rehearsal wants taken out of this loop.
    WARNED_OF_ONE_VALUE = auto()  # About this read of a batch.


class Control(Shared):
    def __init__(
        self, journal: Journal, clock: Clock, budget: int, observer: Observer, files: Sequence[str]
    ) -> None:
        self._journal, self._clock, self._observer = journal, clock, observer
        self._lock = threading.Lock()
        self._slots = budget - 1  # The run's own thread is the first.
        self._pacers: dict[str, Pacer] = {}
        self._abandoned: set[str] = set()
        self._cancelled: tuple[int, float, set[str]] = 0, -inf, set()
        self._cache: dict[str, Any] = {}
        self._undelivered: dict[str, dict[tuple[str, int], Outcome]] = {}
        self._reject_ages = RejectAges(journal, files)
        self.halted_by: Problem | None = None
        self.has_written = self.was_interrupted = False

    def halt(self, problem: Problem) -> None:
        self.halted_by = self.halted_by or problem

    def abandon(self, batch: str) -> None:
        """Stop a batch at its next call or wait, in this session only."""
        with self._lock:
            self._abandoned = self._abandoned | {batch}

    def reinstate(self, loop: str) -> None:
        """The loop has ended. Should the pass around it be tried again, its batches may run."""
        with self._lock:
            self._abandoned = {batch for batch in self._abandoned if batch.rpartition("/")[0] != loop}

    def check(self, address: str, writing: bool = False) -> None:
        """Raise if work at this address is to stop."""
        reader, when, cancelled = self._cancelled
        # What another thread has only just read will do, but not for a write that is about to leave.
        if writing or reader == threading.get_ident() or time.monotonic() - when > _FRESH:
            when, cancelled = time.monotonic(), self._journal.cancelled()
            self._cancelled = threading.get_ident(), when, cancelled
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
        with self._lock:
            is_free = self._slots > 0
            self._slots -= is_free
        return is_free

    def return_slot(self) -> None:
        with self._lock:
            self._slots += 1

    def _pacer(self, client: str, rate_limit: Any) -> Pacer:
        return self._pacers.get(client) or self._pacers.setdefault(client, Pacer(rate_limit, self._clock))

    def turn(self, client: str, rate_limit: Any) -> float:
        """Seconds until a request may start on this connection; 0 takes the turn."""
        return self._pacer(client, rate_limit).turn()

    def hold(self, client: str, rate_limit: Any, seconds: float) -> None:
        self._pacer(client, rate_limit).hold(seconds)

    def cached(self, key: str) -> Any:
        return self._cache.get(key)

    def cache(self, key: str, value: Any) -> None:
        self._cache[key] = value

    def outcome_in(self, run: str, loop: str, number: int) -> Outcome:
        """What became of a record in an earlier run, over all of its writes."""
        if run not in self._undelivered:
            home = self._journal.home
            if (earlier := home.run(run)).status == "succeeded":
                self._undelivered[run] = {}
            else:
                with Journal(home, earlier) as journal:
                    self._undelivered[run] = undelivered(journal)
        return self._undelivered[run].get((loop, number), Outcome.ACCEPTED)

    def overtaken_rejects(self, loop: str, there: Destination, senders: Mapping[str, str]) -> list[Overtaken]:
        return self._reject_ages.overtaken(loop, there, senders)

    def tell(self, event: str, *details: Any) -> None:
        getattr(self._observer, event)(*details)


class FlowOutline(Protocol):
    """What a step may ask about the flow that it is in."""

    name: str
    max_depth: int

    @property
    def may_write(self) -> bool: ...
    @property
    def sketch(self) -> Sketch: ...
    @property
    def every_connection(self) -> list[Connection]: ...
    @property
    def every_environment(self) -> Mapping[str, object]: ...


class SecretSources(NamedTuple):
    inputs: set[str]
    replies: dict[str, set[str]]  # By step: the fields of its reply that are used as credentials.
    suspects: dict[str, set[str]]  # Those that go in other headers or parameters: secrets if they look it.


class Session(msgspec.Struct, frozen=True):
    """One process's work on a run: its start, a resume or a retry."""

    run: str
    number: int
    mode: Mode
    flow: FlowOutline
    seed: str
    journal: Journal
    control: Control
    outbox: Outbox
    clients: Clients
    clock: Clock
    executor: Executor
    secrets: SecretSources
    concurrency: int | None = None  # For outermost loops, in place of the flow's.
    again: bool = False
    group_parts: str | None = None  # For the loops that do not say.
    check_references: bool = False
    skip_sent_by: tuple[str, ...] = ()
    environment: str = ""
    retrying: bool = False  # Rejected records are sent again.
    only: str | None = None  # The one batch that may be sent again.
    built: BuiltRequests = msgspec.field(default_factory=BuiltRequests)

    def packed(self, value: Any) -> bytes:
        """A value for the ledger, with a placeholder for each secret in it."""
        if not self.clients.needs_placeholders(packed := encode(value)):
            return packed
        return encode(self.clients.with_placeholders(decode(packed), self.seed))

    def unpacked(self, packed: bytes) -> Any:
        return self.restored(decode(packed)) if holds_placeholder(packed) else decode(packed)

    def restored(self, value: Any) -> Any:
        """Put the secrets back. One that has changed since keeps its placeholder, which is never sent."""
        return self.clients.without_placeholders(value, self.seed) if holds_placeholder(value) else value
