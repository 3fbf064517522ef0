"""All that a step does but call a server: logging, storing and waiting, either live or rehearsed."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from orchestrate.batching import Cause
from orchestrate.connectors import holds_placeholder
from orchestrate.data import decode, encode
from orchestrate.engine.control import Session
from orchestrate.engine.outputs import Held, NeedsResult
from orchestrate.engine.survey import Survey
from orchestrate.errors import FlowError, Problem
from orchestrate.ledger.database import Entry
from orchestrate.ledger.entries import LogEntry, NoteEntry, PauseEntry
from orchestrate.waiting import Shared

T = TypeVar("T")
SetAside = dict[int, Cause]  # By record number.


class Rehearsal(Shared):
    """What one rehearsal has found, shared by all its threads and workers."""

    def __init__(self) -> None:
        self._lock, self._catching_up = threading.Lock(), threading.Lock()
        self._holding = False
        self._missed = 0
        self.defects: list[Problem] = []
        self.aside: dict[str, SetAside] = {}
        self._survey = Survey()
        self.checks: dict[type, Any] = {}
        self.put_off: deque[Callable[[], None]] = deque()  # Work that awaits the register's answer.

    def check(self, kind: type[T]) -> T:
        """Give this rehearsal's one check of a kind, which is concluded when the rehearsal ends."""
        with self._lock:
            found: T = self.checks.get(kind) or self.checks.setdefault(kind, kind())
            return found

    def catch_up(self, leaving: int = 0) -> None:
        """Do the work that was put off, oldest first."""
        with self._catching_up:
            while len(self.put_off) > leaving:
                self.put_off.popleft()()

    def survey(self) -> Survey:
        return self._survey

    def start_holding(self) -> None:
        self._holding = True

    def is_holding(self) -> bool:
        return self._holding

    def miss_a_write(self) -> None:
        """A request could not be built yet, so its loop is to be rehearsed again as it starts."""
        with self._lock:
            self._holding = True
            self._missed += 1

    def missed_writes(self) -> int:
        return self._missed

    def add_defects(self, problems: list[Problem]) -> None:
        self._holding = True
        self.defects += problems

    def set_aside(self, loop: str, records: SetAside) -> None:
        with self._lock:
            self._holding = True
            self.aside.setdefault(loop, {}).update(records)


def refuse_placeholders(leaving: Any) -> None:
    if holds_placeholder(leaving):
        raise FlowError(
            "it would send a secret from an earlier reply, which the ledger does not keep and which this "
            "session lacks. Give the run the variables and inputs that it started with. If the reply was a "
            "login's, mark that step `effect: read` and start a new run: each resume then signs in anew.",
            code="secret_unknown",
        )


class Effects:
    """Live effects. A plan has them too, except that it neither writes nor waits."""

    rehearsal: Rehearsal | None = None

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def are_held(self) -> bool:
        """Whether a rehearsal has held a write back, after which nothing takes effect."""
        return False

    def defer(self) -> bool:
        """Whether the work at hand must wait for the checks. If so, all effects are held from here on."""
        return False

    def hold(self) -> Held:
        """What a step raises when it cannot go on until a write has really been made."""
        self.defer()
        return Held()

    def before_write(self, address: str, destination: str, body: bytes, extension: str) -> None:
        """Raise unless the request may leave. A plan shows it instead."""
        if self.defer():
            raise Held
        if self._session.mode == "plan":
            self._session.journal.plan_to_write(destination)
            if extension:
                self.show_request(address, body, extension)
            raise Held

    def show_request(self, address: str, body: bytes, extension: str) -> None:
        self._session.outbox.show_request(address, self._session.clients.learnt.masked(body), extension)

    def unevaluated(self, step: str, may_write: bool = False) -> None:
        """Note a step that needs the result of a held write."""
        self.warn("not_evaluated", step, f"Step {step} was not evaluated: it needs a write's result.")

    def record(self, entry: Entry) -> None:
        if not self.are_held:
            self._session.journal.put(entry)

    def warn(self, code: str, subject: str, message: str) -> None:
        self.record(NoteEntry(code, subject, self._session.clients.redacted(message)))

    def tell(self, event: str, *details: Any) -> None:
        if not self.are_held:
            self._session.control.tell(event, *details)

    def log(self, entry: LogEntry) -> None:
        """Log an entry, unless this is a replay that has logged it before."""
        if self.are_held:
            return
        earlier = self._session.journal.get(LogEntry, entry.address)
        if earlier is None or (earlier.level, earlier.message) != (entry.level, entry.message):
            self.record(entry)
            if not entry.log:
                self.tell("logged", entry)

    def logged(self, name: str) -> list[LogEntry]:
        """The rows of a log file so far."""
        if self.are_held:
            raise NeedsResult
        rows = self._session.journal.find(LogEntry, log=name)
        return [replace(row, message=self._session.restored(row.message)) for row in rows]

    def store(
        self, address: str, title: str, content: bytes, labels: Iterable[str], before_a_write: bool
    ) -> None:
        """Store a document. One that precedes a write waits, as the write's checks may refuse the run."""
        outbox, clients = self._session.outbox, self._session.clients
        if not (self.are_held or (before_a_write and self.defer())):
            refuse_placeholders(content)
            outbox.store(
                address,
                clients.learnt.masked(title),
                clients.masked(content) if outbox.is_private() else content,
                labels,
            )

    def remember(self, key: str, make: Callable[[], T]) -> T:
        """The value that was recorded under this key, or else a new one, recorded."""
        if (kept := self._session.journal.kept(key)) is not None:
            recorded: T = decode(kept)
            return recorded
        value = make()
        if not self.are_held:
            self._session.journal.keep(key, encode(value))
        return value

    def wait(self, key: str, seconds: float, sleep: Callable[[float], None]) -> None:
        """Wait as the flow asks. A resumed run waits only for what is left."""
        if self._session.mode != "plan" and not self.are_held:
            now = self._session.clock.time
            sleep(float(self.remember(key, lambda: str(now() + seconds))) - now())

    def pause(self, address: str, begin: Callable[[], PauseEntry]) -> PauseEntry:
        """The pause at this address, which begins now if it is new."""
        journal = self._session.journal
        pause = journal.get(PauseEntry, address)
        if self._session.mode == "plan" or (self.are_held and not (pause and pause.answered)):
            raise self.hold()
        if pause is None:
            pause = begin()
            journal.rely_on_reads()
            journal.put(pause)
        return pause


class Rehearsed(Effects):
    """Effects that are live until the first write, which is held back with all that follows it."""

    rehearsal: Rehearsal

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.rehearsal = Rehearsal()

    @property
    def are_held(self) -> bool:
        return self.rehearsal.is_holding()

    def defer(self) -> bool:
        self.rehearsal.start_holding()
        return True

    def unevaluated(self, step: str, may_write: bool = False) -> None:
        if may_write:
            self.rehearsal.miss_a_write()
