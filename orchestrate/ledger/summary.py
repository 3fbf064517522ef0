"""A run's status, tallies and problems, as the command line prints them and the API returns them."""

from __future__ import annotations

from collections import Counter
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from orchestrate.batching import Tally
from orchestrate.batching.outcomes import Outcome
from orchestrate.data import to_json, to_text
from orchestrate.errors import LedgerError, OrchestrateError, Problem
from orchestrate.ledger.accounts import Accounts, BatchAccount, Mark
from orchestrate.ledger.entries import (
    SIGN_IN_REFUSED,
    AsideEntry,
    AttemptEntry,
    BatchEntry,
    DocumentEntry,
    LogEntry,
    LoopEntry,
    NoteEntry,
    PauseEntry,
    WriteEntry,
)
from orchestrate.ledger.journal import Journal, members_of

EXIT_CODES = {"succeeded": 0, "failed": 1, "invalid": 2, "unknown": 3, "paused": 4}
SHOWN = 20  # Problems of one kind; the rest are counted.
WRITE_FAILED = "write_failed"  # The summary words these itself, from the ledger, record by record.


class BatchSummary(msgspec.Struct, gc=False):
    number: int
    count: int
    bytes: int
    key: list[Any] | None
    sum: Decimal | None
    outcome: str


class LoopSummary(msgspec.Struct):
    name: str
    address: str
    read: int
    filtered: int
    dropped: int
    invalid: int
    batched: int
    accepted: int
    rejected: int
    unknown: int
    not_sent: int
    sum: Decimal | None
    batches: list[BatchSummary]
    may_write: bool = False


class Summary(msgspec.Struct):
    """What a run came to. `status` is succeeded, failed, invalid, unknown or paused."""

    run: str | None
    status: str
    warnings: list[Problem] = []
    errors: list[Problem] = []
    loops: list[LoopSummary] = []
    flow: str = ""
    mode: str = ""
    requests: int = 0  # Attempts at writes, which is not a count of batches.
    documents: list[DocumentEntry] = []
    reject_files: list[str] = []
    pauses: list[PauseEntry] = []
    outputs: dict[str, Any] = {}

    @classmethod
    def refused(cls, error: OrchestrateError) -> Summary:
        """For a run that could not start."""
        return cls(None, "invalid", errors=error.problems)

    def raise_for_status(self) -> Summary:
        """Raise an OrchestrateError with the run's errors unless it succeeded."""
        if self.status != "succeeded":
            raise OrchestrateError(self.errors or [Problem(self.status, f"Run {self.run} is {self.status}.")])
        return self

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 1)

    def loop(self, name: str) -> LoopSummary:
        """The first execution of the loop with this name."""
        return {loop.name: loop for loop in reversed(self.loops)}[name]

    def to_json(self) -> bytes:
        """The object that `--json` prints."""
        document: dict[str, Any] = {
            "run": self.run,
            "status": self.status,
            "warnings": [problem._asdict() for problem in self.warnings],
            "errors": [problem._asdict() for problem in self.errors],
            "loops": list(map(_printed, self.loops)),
        }
        if self.reject_files:
            document["reject_files"] = self.reject_files
        if self.outputs:
            document["outputs"] = msgspec.Raw(to_json(self.outputs))
        return msgspec.json.encode(document)


def _printed(loop: LoopSummary) -> dict[str, Any]:
    """Sums are text, so that no reader takes them for floats. A key that is a number stays one."""
    fields = {name: value for name, value in asdict(loop).items() if name not in ("address", "may_write")}
    batches = [
        replace(batch, key=msgspec.Raw(to_json(batch.key))) if batch.key else batch for batch in loop.batches
    ]
    return fields | {"sum": None if loop.sum is None else to_text(loop.sum), "batches": batches}


class _Problems:
    """Keeps the first few of each code, and counts the rest."""

    def __init__(self) -> None:
        self._kept: dict[Problem, None] = {}
        self._seen: Counter[str] = Counter()

    def has_room(self, code: str) -> bool:
        return self._seen[code] < SHOWN

    def add(self, *problems: Problem) -> None:
        for problem in problems:
            if problem not in self._kept and problem.code != WRITE_FAILED:
                if self.has_room(problem.code):
                    self._kept[problem] = None
                self.count(problem.code)

    def count(self, code: str) -> None:
        self._seen[code] += 1

    def listed(self, where_to_look: str) -> list[Problem]:
        more = [
            Problem(code, f"… and {seen - SHOWN:,} more like that. {where_to_look}")
            for code, seen in self._seen.items()
            if seen > SHOWN
        ]
        return [*self._kept, *more]


class _Summariser:
    def __init__(self, journal: Journal, within: str | None) -> None:
        self.journal, self.within = journal, within
        self.errors, self.warnings = _Problems(), _Problems()
        self.unknown = self.failed = False

    def entries(self, kind: Any) -> list[Any]:
        return self.journal.find(kind) if self.within is None else self.journal.under(kind, self.within)

    def loop(self, accounts: Accounts, loop: LoopEntry) -> LoopSummary:
        totals: Counter[Outcome] = Counter()
        batches = []
        for batch, account in accounts.of(loop):
            outcome: str = Outcome.NOT_SENT.value
            if account.touched:
                counts = account.counts()
                totals += counts
                outcome = next(iter(counts)).value if len(counts) == 1 else "partial"
                self.name_failed_records(loop, batch, account)
            if len(account.parts) > 1 or (account.parts and account.parts[0].state != "succeeded"):
                self.name_failed_passes(loop, account)
            batches.append(
                BatchSummary(batch.number, batch.count, batch.bytes, batch.key, batch.sum, outcome)
            )
        spooled = sum(batch.count for batch in batches)
        tally = loop.tally or Tally(read=spooled, batched=spooled)
        if loop.complete:
            tally.check()
            if spooled != tally.batched:
                cause = f"loop {loop.address} batched {tally.batched:,} records but holds {spooled:,}."
                raise LedgerError(cause, self.journal.folder, code="ledger_damaged")
        self.warnings.add(*tally.warnings)
        if tally.invalid:
            self.failed = True
            self.name_invalid_records(loop)
        reached = {outcome.value: totals[outcome] for outcome in Outcome if outcome is not Outcome.NOT_SENT}
        columns = {
            name: getattr(tally, name)
            for name in ("read", "filtered", "dropped", "invalid", "batched", "sum")
        }
        columns |= reached | {"not_sent": tally.batched - sum(reached.values())}
        return LoopSummary(loop.name, loop.address, batches=batches, may_write=loop.may_write, **columns)

    def name_invalid_records(self, loop: LoopEntry) -> None:
        stopped_on_them = any(problem.code == "invalid_record" for problem in self.journal.run.errors)
        for aside in (
            self.journal.find(AsideEntry, loop=loop.address) if loop.complete or not stopped_on_them else ()
        ):
            where = record_place(loop.source, aside.number, aside.line, aside.key)
            self.errors.add(Problem("invalid_record", f"{where} was set aside: {aside.reason}"))

    def name_failed_records(self, loop: LoopEntry, batch: BatchEntry, account: BatchAccount) -> None:
        members = None
        for mark, positions in account.runs():
            self.failed |= mark.is_failure
            self.unknown |= mark.outcome is Outcome.UNKNOWN
            if mark.write is None or not mark.is_failure or mark.basis == SIGN_IN_REFUSED:
                continue
            if not self.errors.has_room(mark.outcome):
                self.errors.count(mark.outcome)
                continue
            members = members or members_of(batch)
            first = positions[0]
            key = members.keys[first] if members.keys else None
            where = record_place(loop.source, members.numbers[first], members.lines[first], key)
            if len(positions) > 1:
                group = f" ({', '.join(map(str, batch.key))})" if batch.key else ""
                where = f"{where} and {len(positions) - 1:,} more of batch {batch.number}{group}"
            self.errors.add(_failure(where, mark))

    def name_failed_passes(self, loop: LoopEntry, account: BatchAccount) -> None:
        for part in account.last_parts():
            if part.state in ("failed", "timed_out", "cancelled"):
                self.failed = True
                self.errors.add(*part.errors)

    def name_lone_writes(self) -> None:
        for write in self.journal.find(WriteEntry, loop="") if self.within is None else ():
            mark = Mark(*write.judgement.of(0), write.judgement.basis, write)
            self.unknown |= mark.outcome is Outcome.UNKNOWN
            if mark.is_failure and mark.basis != SIGN_IN_REFUSED:
                self.errors.add(_failure(f"Step {write.address}", mark))


def record_place(source: str, number: int, line: int, key: str | None) -> str:
    return f"{source}{f':{line}' if line else ''}: record {number:,}{f' ({key})' if key else ''}"


def _failure(where: str, mark: Mark) -> Problem:
    wording = {Outcome.REJECTED: "rejected", Outcome.UNKNOWN: "outcome unknown", Outcome.NOT_SENT: "not sent"}
    can_ask = mark.outcome is Outcome.UNKNOWN and mark.write and (mark.write.pending or mark.write.has_lookup)
    fix = " `orchestrate resume` asks the server." if can_ask else ""
    return Problem(mark.outcome.value, f"{where}: {wording[mark.outcome]}: {mark.message}{fix}")


def _awaited(run: str, pause: PauseEntry) -> str:
    asked = f"{pause.address} is waiting{f': {pause.message}' if pause.message else '.'}"
    if pause.kind == "approval":
        return f"{asked} Answer with `orchestrate approve {run}` or `orchestrate reject {run}`."
    return f"{asked} Go on with `orchestrate signal {run} {pause.name}`."


def summarise(journal: Journal, within: str | None = None, running: bool = False) -> Summary:
    """The whole run, or what ran inside one address."""
    run, found = journal.run, _Summariser(journal, within)
    accounts = Accounts(journal, within)
    every_loop = [(loop.listed, found.loop(accounts, loop)) for loop in accounts.loops]
    loops = [summary for listed, summary in every_loop if listed]
    found.name_lone_writes()
    for log in found.entries(LogEntry):
        if log.level == "error":
            found.errors.add(Problem("logged", f"{log.address}: {log.message}"))
    pauses = [pause for pause in found.entries(PauseEntry) if pause.answered is None]
    raised = []
    if within is None:
        found.warnings.add(*(Problem(note.code, note.message) for note in journal.find(NoteEntry)))
        raised = [problem for problem in run.errors if problem.code != WRITE_FAILED]
        found.failed |= bool(run.errors)
        if not run.ending and not running:
            raised.append(
                Problem("interrupted", f"The run was cut off. Go on with `orchestrate resume {run.id}`.")
            )
        if run.ending == "paused":
            found.warnings.add(*(Problem("paused", _awaited(run.id, pause)) for pause in pauses))
    where_to_look = f"`orchestrate records {run.id}` lists every record."
    errors = list(dict.fromkeys(raised + found.errors.listed(where_to_look)))
    if running:
        status = "running"
    elif found.unknown:
        status = "unknown"
    elif run.ending in ("paused", "invalid") and within is None:
        status = run.ending
    else:
        status = "failed" if found.failed or errors else "succeeded"
    return Summary(
        run.id,
        status,
        found.warnings.listed(""),
        errors,
        loops,
        run.flow,
        run.mode,
        requests=journal.count(AttemptEntry) if within is None else len(found.entries(AttemptEntry)),
        documents=found.entries(DocumentEntry),
        reject_files=run.reject_files,
        pauses=pauses if run.ending == "paused" else [],
    )
