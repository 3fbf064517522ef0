"""What the ledger stores. This is a stored format: later releases must read what it writes.

An address names one execution of a step, such as `Load/3/Send/Import`: step names, with a pass number
after each loop. `Load/3.2` is a later part of batch 3, holding some of its records.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from contextlib import suppress
from decimal import Decimal
from itertools import accumulate
from operator import sub
from typing import Any, Literal

import msgspec

from orchestrate.batching import Tally
from orchestrate.connectors import Target
from orchestrate.errors import Problem
from orchestrate.ledger.database import Database, Entry
from orchestrate.ledger.reconciled import Reconciled
from orchestrate.outcomes import ON_THE_SERVER, Judgement, Outcome

CANCELLED = Problem("cancelled", "The run was cancelled.")
SIGN_IN_REFUSED = "sign-in refused"  # A basis. It stops the run, which says so once.
# The codes of a loop's warnings about records that it held back, and that keep the run from succeeding.
HELD_UNKNOWN = "held_unknown"
HELD_IN_PART = "held_in_part"
UNCHANGED = "unchanged"  # The code of the records that `skip_unchanged` left out.
_CASE = re.compile(r"case\d+|otherwise")  # What an address calls the way that a branch went.
_NO_COLUMNS = msgspec.Raw(b"null")
Mode = Literal["plan", "sandbox", "live"]
PassState = Literal["running", "succeeded", "failed", "timed_out", "cancelled", "paused"]


class Settlement(msgspec.Struct):
    """A person's word on records whose outcome was unknown."""

    time: float
    user: str
    delivered: int
    to_resend: int
    by_reconciling: bool = False


class RunEntry(Entry):
    table = "runs"
    identity = ("id",)

    id: str
    flow: str
    mode: Mode
    user: str
    started: float
    seed: str  # Makes random values repeat when the run is replayed.
    origin: dict[str, Any] = {}  # How to build the flow again.
    inputs: dict[str, str | list[str] | None] = {}  # None if it cannot be stored, and must be given again.
    flow_hash: str = ""
    destinations: dict[str, str] = {}  # Each connection's URL.
    files: dict[str, str] | None = None  # Path to SHA-256, of the flow's files and its sources.
    out: str | None = None
    rejects: str | None = None
    again: bool = False
    session: int = 0  # How often it has been started: 1, then once more for each resume or retry.
    ended: float | None = None
    ending: Literal["", "finished", "invalid", "paused"] = ""  # Empty while it runs, and after a crash.
    status: str = "running"  # The summary's, kept here for listing runs.
    errors: list[Problem] = []
    reject_files: list[str] = []
    reject_hashes: dict[str, str] = {}  # Of each file as it was written, by which an edit shows.
    settled: bool = False  # Outcomes have been settled since it last ran.
    purged: bool = False
    environment: str = ""
    production: bool = False
    targets: list[Target] | None = None  # Where it wrote, or a plan would. Kept here for listing runs.
    name: str = ""  # The caller's.
    source_hash: str = ""  # Of a named run's inputs and records.
    closures: dict[str, str] = {}  # A salted hash of each value that a Python function closes over.
    overwrite: bool = False  # Its documents may replace files that `out` already holds.
    skip_sent_by: list[str] = []  # The runs whose records it leaves out.
    forgotten: bool = False  # A destination of it was refreshed, so its name is free again.
    closed: bool = False  # It was unfinished then, and cannot go on.
    stages: list[str] = []  # The names of its flow's stages.
    reconciled: Reconciled | None = None  # The last time that it was.
    settlements: list[Settlement] = []

    @property
    def every_reject_file(self) -> list[str]:
        """Its present ones, and those that stay because they were edited."""
        return list(dict.fromkeys([*self.reject_files, *self.reject_hashes]))


class Changes(msgspec.Struct):
    """How a loop's records compare with what was last delivered. Only a whole source has a `gone`."""

    new: int
    changed: int
    unchanged: int
    gone: int | None


class FoldEntry(msgspec.Struct):
    runs: list[tuple[int, int]]  # Of the batches in it, from first to last.
    drawn_on_by: list[str]  # The names of the writes that may send some of it.
    is_folded_again: bool = False  # The loop around it folds it as it is.


class LoopEntry(Entry):
    table = "loops"
    identity = ("address",)

    address: str
    name: str
    order: list[int]  # Sorts executions into flow order.
    source: str
    outer: tuple[str, int, int] | None = None  # The loop, batch and part that it runs in.
    may_write: bool = False
    listed: bool = True  # False for branches and while passes that work on an outer loop's batch.
    has_records: bool = True  # False where its passes are branches or turns.
    fingerprint: str | None = None
    tally: Tally | None = None
    complete: bool = False  # All its batches are in the spool.
    is_sifted: bool = False  # What the destination holds has been taken out of them.
    skipped_at: list[tuple[dict[str, Any], bool]] = []  # Each such Destination, and if its address varies.
    awaits: list[str] = []  # The runs whose unknown records it held back.
    changes: Changes | None = None
    stage: Literal["", "passed", "stopped"] = ""  # Whether a stage that has ended let the run go on.
    takes_up: list[tuple[str, list[tuple[int, int]]]] = []  # The fold that it reads, as a write's `carries`.
    takes_all: bool = False  # Its records are the whole of that fold, however they are grouped.
    folds: dict[str, FoldEntry] = {}  # By name, those that a later write draws on.
    checks: list[str] = []  # A sentence for each that its records passed.
    computed: int = 0  # So many of its passes have ended. Those that have no part here only computed.
    writes_last: bool = False  # No other write of the outer pass is due after it.
    group_parts: str | None = None  # As its flow says.

    @property
    def is_of_rejects(self) -> bool:
        return bool(self.tally and self.tally.is_of_rejects)

    def source_of(self, number: int) -> str:
        """The file that a record came from, or else what the loop's source is called."""
        return (self.tally and self.tally.file_of(number)) or self.source


_FEW_MEMBERS = 50


class Members(msgspec.Struct):
    """Which records a batch holds. Outlives `purge`."""

    numbers: list[int]
    lines: list[int]
    keys: list[str] | None

    def at(self, positions: list[int]) -> Members:
        keys = self.keys and [self.keys[at] for at in positions]
        return Members([self.numbers[at] for at in positions], [self.lines[at] for at in positions], keys)


class _StoredMembers(msgspec.Struct, omit_defaults=True):
    """A list that rises in small steps is kept as its first value, and a byte for each step."""

    numbers: list[int]
    lines: list[int]
    keys: list[str] | None
    number_steps: bytes = b""
    line_steps: bytes = b""


class BatchEntry(Entry):
    """One batch. As stored, it may stand for a block of them: the journal gives those one by one."""

    table = "batches"
    identity = ("loop", "number")

    loop: str
    number: int
    count: int
    bytes: int
    spooled: tuple[int, ...] | None  # Offset, length, checksum (since format 2), and any place in a block.
    members: msgspec.Raw
    key: list[Any] | None = None
    sum: Decimal | None = None
    totals: dict[str, Decimal] = {}
    batches: int = 1
    columns: msgspec.Raw = _NO_COLUMNS  # Of a block: its BatchColumns.


class AsideEntry(Entry):
    """A record that was set aside as invalid."""

    table = "asides"
    identity = ("loop", "number")

    loop: str
    number: int
    line: int
    reason: str
    key: str | None = None


class LeftOutEntry(Entry):
    """The records that a loop filtered or dropped for one cause."""

    table = "left_out"
    identity = ("loop", "cause", "start")

    loop: str
    cause: str
    column: str
    numbers: list[int]
    start: int = 0  # Millions of records take several entries. This many are in the earlier ones.
    named: bytes = b""  # Their lines and keys, packed, if the loop has a key.
    code: str = ""  # The cause's.

    def members(self) -> Members:
        lines, keys = msgspec.msgpack.decode(self.named) if self.named else ([0] * len(self.numbers), None)
        return Members(self.numbers, lines, keys)


class PartEntry(Entry):
    """One run of a loop's body. Part 0 is the whole batch; later parts send some of its records again."""

    table = "parts"
    identity = ("loop", "batch", "number")

    loop: str
    batch: int
    number: int = 0
    parent: int = 0
    positions: list[int] | None = None
    reason: Literal["", "halving", "try again", "retry"] = ""
    state: PassState = "running"
    unfinished: bool = False  # It ended with a write still to come.
    errors: list[Problem] = []
    started: float = 0
    ended: float = 0
    session: int = 0

    @property
    def address(self) -> str:
        return pass_address(self.loop, self.batch, self.number)

    def index_of(self, position: int) -> int:
        """Where in this part the record stands that has this position in the batch."""
        return position if self.positions is None else bisect_left(self.positions, position)


def pass_address(loop: str, batch: int, part: int = 0) -> str:
    return f"{loop}/{batch}.{part}" if part else f"{loop}/{batch}"


def sent_address(write: str) -> str:
    """Where a request is kept that was made from one record, and is not in the spool."""
    return f"{write}#sent"


def is_inside(address: str, batch: str) -> bool:
    return address == batch or address.startswith((f"{batch}/", f"{batch}."))


def are_alternatives(address: str, other: str) -> bool:
    """Whether they are in different cases of one branch, so that a record takes only one of them."""
    for mine, theirs in zip(address.split("/"), other.split("/"), strict=False):
        if mine != theirs:
            return bool(_CASE.fullmatch(mine) and _CASE.fullmatch(theirs))
    return False


def is_in_a_handler(address: str) -> bool:
    return "/on_error/" in address


def step_path(address: str) -> str:
    """An address without its pass numbers."""
    return "/".join(name for name in address.split("/") if not name[:1].isdigit())


class WriteEntry(Entry):
    """One request that can change another system. It stands as unknown from before it leaves."""

    table = "writes"
    identity = ("address",)
    indexed = (("loop", "batch"), ("receipt",))

    address: str
    destination: str
    request_hash: str
    judgement: Judgement
    time: float
    session: int
    loop: str = ""
    batch: int = 0
    part: int = 0
    count: int = 1
    refused: bool = False  # The server turned the whole request down, so halving may find out why.
    validate_only: bool = False  # Not sent is then no failure.
    # Each earlier loop whose fold is in its body, with runs of the batches in that.
    carries: list[tuple[str, list[tuple[int, int]]]] = []
    has_lookup: bool = False
    receipt: str = ""
    awaited: bool = False
    import_shape: str = ""  # The receipt's details.
    connection: int | None = None  # Its place among the flow's connections.
    tenant: str = ""  # That its destination names.
    account: str = ""  # The user name it was sent under.
    stored_anyway: bool = False  # It was only to be validated, but the server stored it.
    fingerprints: list[str] = []  # These two are format 1's, and only the migration reads them.
    key_scope: str = ""
    job: str = "import"  # The kind of job that the receipt is for.

    @property
    def site(self) -> str:
        """Which write of the body this is: the same in every part of a batch."""
        return self.address.removeprefix(pass_address(self.loop, self.batch, self.part))

    @property
    def step(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def job_name(self) -> str:
        return f"{'import' if self.job == 'import' else 'job'} {self.receipt}"

    @property
    def pending(self) -> bool:
        return bool(self.receipt) and not self.awaited

    @property
    def outcomes(self) -> set[Outcome]:
        return self.judgement.outcomes(self.count)

    @property
    def may_have_landed(self) -> bool:
        """Whether the server may hold any of its records."""
        return not self.outcomes.isdisjoint(ON_THE_SERVER)

    @property
    def was_sent(self) -> bool:
        return self.outcomes != {Outcome.NOT_SENT}

    @property
    def is_in_doubt(self) -> bool:
        return Outcome.UNKNOWN in self.outcomes

    def outcome_of(self, at: int) -> Outcome:
        return self.judgement.of(at)[0]


class AttemptEntry(Entry):
    table = "attempts"
    identity = ("address", "started", "number")

    address: str
    started: float
    number: int
    ended: float | None = None
    verdict: str = "sending"
    status: int | None = None
    message: str = ""


class ChildEntry(Entry):
    table = "children"
    identity = ("address",)
    indexed = (("id",),)

    address: str
    id: str
    flow: str
    status: str
    started: float
    ended: float
    errors: list[Problem] = []


class LogEntry(Entry):
    table = "logs"
    identity = ("address",)
    indexed = (("log",),)

    address: str
    order: list[int]
    time: float
    level: str
    message: str
    log: str = ""  # The name of the log file it is a row of, if any.
    heading: str = ""  # That file's first row.
    run: str = ""  # The run or the child that has that file.


class NoteEntry(Entry):
    """A warning about the run as a whole."""

    table = "notes"
    identity = ("code", "subject")

    code: str
    subject: str
    message: str


class DocumentEntry(Entry):
    table = "documents"
    identity = ("address",)
    indexed = (("path",),)

    address: str
    title: str
    path: str
    bytes: int
    labels: list[str] = []


class PauseEntry(Entry):
    table = "pauses"
    identity = ("address",)

    address: str
    kind: Literal["approval", "signal"]
    name: str
    message: str
    since: float
    deadline: float | None = None
    answered: float | None = None
    answered_by: str = ""
    approved: bool = True
    payload: str = "null"  # JSON.


def members_of(batch: BatchEntry) -> Members:
    stored = msgspec.json.decode(batch.members, type=_StoredMembers)
    numbers, lines = _stepped(stored.numbers, stored.number_steps), _stepped(stored.lines, stored.line_steps)
    return Members(numbers, lines, stored.keys)


def stored_members(members: Members) -> msgspec.Raw:
    (numbers, number_steps), (lines, line_steps) = _in_steps(members.numbers), _in_steps(members.lines)
    stored = _StoredMembers(numbers, lines, members.keys, number_steps, line_steps)
    return msgspec.Raw(msgspec.json.encode(stored))


def _in_steps(values: list[int]) -> tuple[list[int], bytes]:
    if len(values) > _FEW_MEMBERS:
        with suppress(ValueError):
            return values[:1], bytes(map(sub, values[1:], values))
    return values, b""


def _stepped(start: list[int], steps: bytes) -> list[int]:
    return list(accumulate(steps, initial=start[0])) if steps else start


def members_in(ledger: Database, write: WriteEntry) -> Members | None:
    """The records in a write, in their order there; None for a write outside any loop."""
    if (batch := ledger.get(BatchEntry, write.loop, write.batch)) is None:
        return None
    positions = positions_in(ledger, write)
    return members_of(batch).at(positions) if positions else members_of(batch)


def positions_in(ledger: Database, write: WriteEntry) -> list[int] | None:
    """Where a write's records stand in their batch; None if it holds them all."""
    part = ledger.get(PartEntry, write.loop, write.batch, write.part) if write.part else None
    return part.positions if part else None


RUN_TABLES = [kind for kind in Entry.__subclasses__() if kind is not RunEntry]
