"""Where a step is running: its address, what it can see, and the run it belongs to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from orchestrate.batching import Batch
from orchestrate.connectors import Clock, Connection, Retry
from orchestrate.data import Document, decode, encode
from orchestrate.engine.clients import Clients
from orchestrate.engine.control import Control, Executor
from orchestrate.engine.memos import Memo
from orchestrate.engine.outputs import Held, NeedsResult
from orchestrate.errors import StepError
from orchestrate.expressions import Scope
from orchestrate.ledger.entries import LogEntry, Mode, NoteEntry, PartEntry, WriteEntry, step_path
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox

if TYPE_CHECKING:
    from orchestrate.engine.flow import Flow
    from orchestrate.engine.loop.looping import Looping
    from orchestrate.engine.preflight import Rehearsal

T = TypeVar("T")


class TimedOut(StepError):
    code = "timeout"


class Session(msgspec.Struct, frozen=True):
    """One go at a run: its start, or a resume or retry."""

    run: str
    number: int
    mode: Mode
    flow: Flow
    seed: str
    journal: Journal
    control: Control
    outbox: Outbox
    clients: Clients
    clock: Clock
    executor: Executor
    concurrency: int | None = None  # For outermost loops, in place of the flow's.
    again: bool = False
    retrying: bool = False  # Rejected records are sent again.
    only: str | None = None  # The one batch that may be sent again.


class Pass(msgspec.Struct):
    """The innermost batch, to which writes belong."""

    part: PartEntry
    batch: Batch
    whole: Batch  # Of which `batch` may be a part.
    source: str
    loop: Looping
    frozen: bool  # Later parts have taken over its failures, so it only replays.
    inherited: Mapping[str, WriteEntry]  # By site: what earlier parts did with these very records.
    retry: Retry | None = None  # That of a write whose server has asked for some records again.
    delivered_before: list[bool] | None = None  # For each record, as the body's first write found it.


class Gathered(msgspec.Struct):
    """What a pass or a child run leaves behind for whoever started it."""

    documents: list[Document | None] | None = None  # Kept inside a child only; None for one that is held.
    children: list[str] = []
    unfinished: bool = False  # It ended with a write still to come, so its records are not yet delivered.

    def fresh(self) -> Gathered:
        return Gathered(None if self.documents is None else [])

    def absorb(self, other: Gathered) -> None:
        self.children += other.children
        if self.documents is not None:
            self.documents += other.documents or ()


class Context(msgspec.Struct, frozen=True):
    session: Session
    flow: Flow
    scope: Scope
    connections: Mapping[str, Connection]
    gathered: Gathered
    run_id: str
    address: str = ""
    order: tuple[int, ...] = ()
    current: Pass | None = None
    rehearsal: Rehearsal | None = None
    deadline: float | None = None
    depth: int = 0
    write_follows: bool = False  # A later step of the same pass may write.
    salvaged: dict[str, Any] | None = None  # Outputs that this step gives even if it fails.
    survives_failed_reads: bool = False  # A handler goes on past them, so a replay must fail alike.
    tries: str = ""  # Tells apart the reads of a pass that is being tried again.

    def but(self, **changes: Any) -> Context:
        return msgspec.structs.replace(self, **changes)

    def inside(self, name: str, *order: int) -> Context:
        """One level down, with a clock and a source of randomness of its own."""
        address = f"{self.address}/{name}" if self.address else name
        inner, scope = self.but(address=address, order=self.order + order, salvaged=None), self.scope
        moment = _Moment(inner)
        names = {**scope.names, "logs": moment.log_file}
        return inner.but(scope=scope.replace(names=names, now=moment.now, random=moment.random))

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

    @property
    def step_path(self) -> str:
        return step_path(self.address)

    @property
    def muted(self) -> bool:
        """In a rehearsal that has held a write back, so that nothing it does from here on may count."""
        return self.rehearsal is not None and self.rehearsal.is_muted()

    def hold(self) -> Held:
        if self.rehearsal is not None:
            self.rehearsal.mute()
        return Held()

    def warn(self, code: str, message: str, subject: str = "") -> None:
        """Once for each step, however often it runs."""
        if not self.muted:
            note = NoteEntry(code, self.step_path + subject, self.session.clients.redacted(message))
            self.session.journal.put(note)

    def leave_unfinished(self, if_so: bool = True) -> None:
        """Note that the work here ends before a write that its records are due."""
        self.gathered.unfinished |= if_so

    def memo(self, memo: Memo, subject: str) -> Any:
        return self.session.control.memo(f"{memo} {subject}")

    def set_memo(self, memo: Memo, subject: str, value: Any = True) -> None:
        self.session.control.set_memo(f"{memo} {subject}", value)

    def remember(self, what: str, make: Callable[[], T]) -> T:
        """The value that this address gave before, else a new one, recorded."""
        journal, key = self.session.journal, f"{self.address}#{what}"
        if (kept := journal.kept(key)) is not None:
            recorded: T = decode(kept)
            return recorded
        value = make()
        if not self.muted:
            journal.keep(key, encode(value))
        return value

    def within(self, seconds: float | None) -> Context:
        if seconds is None:
            return self
        deadline = self.session.clock.time() + seconds
        return self.but(deadline=min(deadline, self.deadline or deadline))

    @property
    def is_out_of_time(self) -> bool:
        return self.deadline is not None and self.session.clock.time() >= self.deadline

    def time_left(self) -> float | None:
        """Raises once there is none."""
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
        """A wait that the flow asks for: skipped in a plan, and on a resume only its rest is served."""
        if self.session.mode != "plan" and not self.muted:
            clock = self.session.clock
            until = self.remember(what + self.tries, lambda: str(clock.time() + seconds))
            self.sleep(float(until) - clock.time())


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
        if context.muted:
            raise NeedsResult
        logged = context.session.journal.find(LogEntry, log=name)
        own = (row for row in logged if row.run in ("", context.run_id))
        rows = sorted((row for row in own if tuple(row.order) < context.order), key=lambda row: row.order)
        lines = [*filter(None, (row.heading for row in rows[:1])), *(row.message for row in rows)]
        return Document("".join(f"{line}\n" for line in lines), "csv", name)

    @cached_property
    def _now(self) -> datetime:
        context = self._context
        context.set_memo(Memo.READ_THE_CLOCK, context.session.run)
        return context.remember("now", lambda: datetime.fromtimestamp(context.session.clock.time(), UTC))

    @cached_property
    def _random(self) -> Random:
        context = self._context
        context.set_memo(Memo.READ_THE_CLOCK, context.session.run)
        return Random(f"{context.session.seed} {context.address}")
