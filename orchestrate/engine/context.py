"""Where a step is running: its address, what it can see, and the run it belongs to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from random import Random
from typing import Any, ClassVar, Protocol, TypeVar, cast

import msgspec

from orchestrate.batching import Batch, Selecting
from orchestrate.connectors import Connection, Retry
from orchestrate.data import Document
from orchestrate.engine.control import Cached, FlowOutline, Session
from orchestrate.engine.effects import Effects
from orchestrate.errors import StepError
from orchestrate.expressions import Scope, Usage
from orchestrate.ledger.entries import PartEntry, WriteEntry, is_inside, step_path

T = TypeVar("T")


class TimedOut(StepError):
    code = "timeout"


class LoopRules(Protocol):
    """What a write may ask about the loop that it is in."""

    name: str
    stream: bool
    carries_records: bool
    skip_delivered: bool
    skip_unchanged: bool
    resend_delivered: bool
    group_parts: str | None

    @property
    def usage(self) -> Usage: ...
    def rules(self) -> Selecting: ...


class Pass(msgspec.Struct):
    """The innermost batch, to which writes belong."""

    part: PartEntry
    batch: Batch
    whole: Batch  # Of which `batch` may be a part.
    loop: LoopRules
    replay_only: bool  # Later parts have taken over its failures.
    inherited: Mapping[str, WriteEntry]  # By site: what earlier parts did with these very records.
    outer: Pass | None  # The pass that its loop runs in.
    flow: str  # These three are those of its loop.
    scope: Scope
    write_follows: bool
    is_rehearsed: bool  # Its loop has not begun to send, so records can still be left out.
    is_noted_unfinished: bool = False  # The ledger says that it has a write still to come.
    retry: Retry | None = None  # That of a write whose server has asked for some records again.
    positions_by_record: dict[bytes | None, int] | None = None  # Made when an inner loop first writes.
    folds: dict[tuple[str, str], Any] = {}  # Those of inner loops, which a later write may carry.


class Gathered(msgspec.Struct):
    """What a pass or a child run leaves behind for whoever started it."""

    documents: list[Document | None] | None = None  # Kept inside a child only; None for one that is held.
    children: list[str] = []
    due: set[str] = set()  # The addresses of the steps whose writes are still to come.

    def fresh(self) -> Gathered:
        return Gathered(None if self.documents is None else [])

    def absorb(self, other: Gathered) -> None:
        self.children += other.children
        if self.documents is not None:
            self.documents += other.documents or ()


class Context(msgspec.Struct, frozen=True):
    session: Session
    effects: Effects
    flow: FlowOutline
    scope: Scope
    connections: Mapping[str, Connection]
    gathered: Gathered
    run_id: str
    address: str = ""
    order: tuple[int, ...] = ()
    current: Pass | None = None
    deadline: float | None = None
    depth: int = 0
    write_follows: bool = False  # A later step of the same pass may write.
    salvaged: dict[str, Any] | None = None  # Outputs that this step gives even if it fails.
    survives_failed_reads: bool = False  # A handler goes on past them, so a replay must fail alike.
    reads_ahead: bool = False  # A rehearsal may make this read, as it decides which records are left out.
    held_calls: dict[str, Any] | None = None  # By step: its last held write that the guard had no say in.
    tries: str = ""  # Tells apart the reads of a pass that is being tried again.

    but: ClassVar[Callable[..., Context]] = cast(Any, msgspec.Struct).__replace__

    def address_of(self, step: str) -> str:
        return f"{self.address}/{step}" if self.address else step

    def inside(self, name: str, *order: int) -> Context:
        """One level down, with a clock and a source of randomness of its own."""
        inner = self.but(address=self.address_of(name), order=self.order + order, salvaged=None)
        scope, moment = self.scope, _Moment(inner)
        names = {**scope.names, "logs": moment.log_file}
        scope = Scope(
            names,
            scope.locale,
            scope.namespaces,
            moment.now,
            scope.dialect,
            moment.random,
            scope.conventions,
            scope.secrets,
            scope.origins,
        )
        return inner.but(scope=scope)

    def seeing(self, **names: Any) -> Context:
        return self.but(scope=self.scope.child(**names))

    @property
    def data(self) -> Mapping[str, Mapping[str, Any]]:
        data: Mapping[str, Mapping[str, Any]] = self.scope.names["data"]
        return data

    def publishing(self, name: str, outputs: Mapping[str, Any], **names: Any) -> Context:
        return self.seeing(data={**self.data, name: outputs}, **names)

    @property
    def keys(self) -> Sequence[str]:
        """The declared keys of the innermost batch's records, if it has any."""
        return (self.current and self.current.batch.keys) or ()

    def passes_around(self) -> Iterator[Pass]:
        """The passes that this step runs in, innermost first."""
        level = self.current
        while level is not None:
            yield level
            level = level.outer

    @property
    def step_path(self) -> str:
        return step_path(self.address)

    @property
    def own_write(self) -> WriteEntry | None:
        """What this step has recorded at this address."""
        journal = self.session.journal
        if self.current is None:
            return journal.get(WriteEntry, self.address)
        part = self.current.part
        for write in journal.writes_in(part.loop, part.batch, [part.number]):
            if write.address == self.address:
                return write
        return None

    @property
    def inherited_write(self) -> WriteEntry | None:
        """What this step did with these records in an earlier part of their batch."""
        current = self.current
        return current.inherited.get(self.address.removeprefix(current.part.address)) if current else None

    @property
    def secret_fields(self) -> set[str] | None:
        """If this step's reply is a secret: the fields of it that are used as credentials."""
        return self.session.secrets.replies.get(self.address.rpartition("/")[2])

    @property
    def suspect_fields(self) -> set[str] | None:
        """The fields of this step's reply that are secrets if they look like tokens."""
        return self.session.secrets.suspects.get(self.address.rpartition("/")[2])

    def record_pass_so_far(self) -> None:
        """Record a pass that is about to write, so that after a crash it does not count as whole."""
        if (current := self.current) is None or self.effects.rehearsal is not None:
            return
        is_new_or_cut_off = current.part.state in ("running", "paused")
        if is_new_or_cut_off and (is_due := self.has_other_writes_due) != current.is_noted_unfinished:
            self.effects.record(msgspec.structs.replace(current.part, unfinished=is_due))
            current.is_noted_unfinished = is_due

    @property
    def has_other_writes_due(self) -> bool:
        return self.write_follows or not all(is_inside(self.address, step) for step in self.gathered.due)

    def warn(self, code: str, message: str, subject: str = "") -> None:
        """Warn once for each step, however often it runs."""
        self.effects.warn(code, self.step_path + subject, message)

    def cached(self, what: Cached, subject: str) -> Any:
        return self.session.control.cached(f"{what} {subject}")

    def cache(self, what: Cached, subject: str, value: Any = True) -> None:
        self.session.control.cache(f"{what} {subject}", value)

    def remember(self, what: str, make: Callable[[], T]) -> T:
        """The value that this address gave before, else a new one, recorded."""
        return self.effects.remember(f"{self.address}#{what}", make)

    def within(self, seconds: float | None) -> Context:
        if seconds is None:
            return self
        deadline = self.session.clock.time() + seconds
        return self.but(deadline=min(deadline, self.deadline or deadline))

    @property
    def is_out_of_time(self) -> bool:
        return self.deadline is not None and self.session.clock.time() >= self.deadline

    def time_left(self) -> float | None:
        """The seconds until the deadline, if there is one. Raises once it has passed."""
        if self.deadline is None:
            return None
        if (left := self.deadline - self.session.clock.time()) <= 0:
            raise TimedOut("the time ran out. Raise the timeout of the loop around it.")
        return left

    def sleep(self, seconds: float) -> None:
        clock = self.session.clock
        until = clock.time() + seconds
        while (remaining := until - clock.time()) > 0:
            self.session.control.check(self.address)
            clock.sleep(min(remaining, clock.longest_sleep, self.time_left() or remaining))

    def wait(self, seconds: float, what: str = "wait") -> None:
        self.effects.wait(f"{self.address}#{what}{self.tries}", seconds, self.sleep)


class _Moment:
    """The clock, the random numbers and the logs as a step sees them, the same on every replay."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def now(self) -> datetime:
        return self._now

    def random(self) -> Random:
        return self._random

    def log_file(self, name: str) -> Document:
        """The rows that were logged under this name before this step."""
        context = self._context
        own = (row for row in context.effects.logged(name) if row.run in ("", context.run_id))
        rows = sorted((row for row in own if tuple(row.order) < context.order), key=lambda row: row.order)
        lines = [*filter(None, (row.heading for row in rows[:1])), *(row.message for row in rows)]
        return Document("".join(f"{line}\n" for line in lines), "csv", name)

    @cached_property
    def _now(self) -> datetime:
        context = self._context
        context.cache(Cached.READ_THE_CLOCK, context.session.run)
        return context.remember("now", lambda: datetime.fromtimestamp(context.session.clock.time(), UTC))

    @cached_property
    def _random(self) -> Random:
        context = self._context
        context.cache(Cached.READ_THE_CLOCK, context.session.run)
        return Random(f"{context.session.seed} {context.address}")
