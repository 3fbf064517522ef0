"""Looking at stored runs, and the changes to one that need no flow."""

from __future__ import annotations

import getpass
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from orchestrate.data import to_json, write_table
from orchestrate.errors import FlowError, LedgerError, OrchestrateError, Place, did_you_mean
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import (
    CANCELLED,
    AttemptEntry,
    BatchEntry,
    ChildEntry,
    DocumentEntry,
    LogEntry,
    LoopEntry,
    PartEntry,
    PauseEntry,
    RunEntry,
    WriteEntry,
    is_inside,
    pass_address,
)
from orchestrate.ledger.evidence import Evidence, RecordEvidence
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.overwriting import refuse_overwriting, refuse_replacing
from orchestrate.ledger.settling import settle
from orchestrate.ledger.summarising import summarise
from orchestrate.ledger.summary import Summary
from orchestrate.options import DURATION, noting
from orchestrate.system import reachable

if TYPE_CHECKING:
    import polars


class BatchDetails(NamedTuple):
    address: str
    batch: BatchEntry
    parts: list[PartEntry]
    writes: list[WriteEntry]
    attempts: list[AttemptEntry]
    children: list[ChildEntry]
    logs: list[LogEntry]
    documents: list[DocumentEntry]


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # A container or a Windows service may have no user name.
        return "unknown"


def runs(home: str | Path | None = None) -> list[RunEntry]:
    """List the stored runs, newest first, each with its present status."""
    with Home(home) as opened:
        entries = opened.runs()
    for run in entries:
        if not run.ending or run.targets is None:
            with suppress(LedgerError):  # One damaged run does not hide the others.
                summary = Run(run.id, home).summary()
                run.status, run.targets = summary.status, summary.targets
    return entries


def purge_older_than(
    age: str, unfinished: bool, home: str | Path | None = None
) -> tuple[list[str], dict[str, str]]:
    """Purge the runs that ended longer ago than `age`. Gives their ids, and why each other one was left."""
    if age.strip()[-1:].isdigit():
        raise FlowError(f"give the age its unit, as in {age.strip()}d.", "--older-than")
    with noting(Place("--older-than"), ""):
        before = time.time() - DURATION.convert(age)
    purged, left = [], {}
    for run in runs(home):
        if run.purged or (run.ended or run.started) > before:
            continue
        if not (unfinished or run.mode == "plan" or run.status in ("succeeded", "invalid")):
            left[run.id] = f"its status is {run.status}, so it could still go on. --unfinished takes it too."
            continue
        try:
            Run(run.id, home).purge()
            purged.append(run.id)
        except OrchestrateError as error:
            left[run.id] = str(error)
    return purged, left


def batch_address(journal: Journal, batch: int | str) -> str:
    """Find a batch by an address such as `Load/3`, or by its number if the run has one outermost loop."""
    loop, _, number = str(batch).rpartition("/")
    outermost = [entry.address for entry in journal.find(LoopEntry) if entry.outer is None]
    writing = [address for address in outermost if journal.under(WriteEntry, address)]
    if not loop and len(candidates := writing or outermost) == 1:
        loop = candidates[0]
    if not number.isdecimal() or journal.batch_entry(loop, int(number)) is None:
        loops = ", ".join(outermost) or "none"
        cause = f'Run {journal.run.id} has no batch "{batch}". Give LOOP/NUMBER; its loops are: {loops}.'
        raise FlowError(cause, code="unknown_batch")
    return pass_address(loop, int(number))


class Run:
    """A stored run, by its id or "last". A child's id gives the part of its parent that it ran."""

    def __init__(self, run: str, home: str | Path | None = None) -> None:
        self._home = home
        found = re.fullmatch(r"(\d{8}-\d{6}-\w+)\.(.+)", run)
        root, child = found.groups() if found else (run, "")
        with Home(home) as opened:
            self.id = opened.run(root).id
        self.child: ChildEntry | None = None
        if child:
            with self.journal() as journal:
                self.child = next(iter(journal.find(ChildEntry, id=run)), None)
            if self.child is None:
                raise FlowError(f'Run {root} has no child run "{run}".', code="unknown_run")

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """The run's ledger, to read."""
        with Home(self._home) as home, Journal(home, home.run(self.id)) as journal:
            yield journal

    @contextmanager
    def changing(self) -> Iterator[Journal]:
        """The run's ledger, locked against other processes."""
        with Home(self._home) as home, home.working_on(self.id), Journal(home, home.run(self.id)) as journal:
            yield journal
            journal.commit()
            journal.run.status = summarise(journal).status
            home.save(journal.run)

    @property
    def details(self) -> RunEntry:
        """Its flow, mode, user, times, destinations, and the hashes of its flow and sources."""
        with Home(self._home) as home:
            return home.run(self.id)

    def summary(self) -> Summary:
        with self.journal() as journal:
            if self.child is None:
                return summarise(journal, running=not journal.run.ending and journal.home.is_busy(self.id))
            summary = summarise(journal, self.child.address)
        ledger_decides = self.child.status == "succeeded" or summary.status == "unknown"
        status = summary.status if ledger_decides else self.child.status
        errors = summary.errors or self.child.errors
        return replace(summary, run=self.child.id, flow=self.child.flow, status=status, errors=errors)

    def batch(self, batch: int | str) -> BatchDetails:
        with self.journal() as journal:
            loop, _, number = (address := batch_address(journal, batch)).rpartition("/")
            parts = journal.find(PartEntry, loop=loop, batch=int(number))
            if not parts and (owner := journal.get(LoopEntry, loop)) and int(number) <= owner.computed:
                parts = [PartEntry(loop, int(number), state="succeeded")]
            passes = sorted({address, *(part.address for part in parts)})
            kinds: list[Any] = [WriteEntry, AttemptEntry, ChildEntry, LogEntry, DocumentEntry]
            inside = ([entry for each in passes for entry in journal.under(kind, each)] for kind in kinds)
            entry = journal.batch_entry(loop, int(number))
            assert entry
            return BatchDetails(address, entry, parts, *inside)

    def logs(self) -> list[LogEntry]:
        with self.journal() as journal:
            found = journal.under(LogEntry, self.child.address) if self.child else journal.find(LogEntry)
        return sorted(found, key=lambda entry: entry.order)

    def records(
        self, outcome: str | None = None, record: str | int | None = None
    ) -> Iterator[RecordEvidence]:
        """What happened to each record, or to those with one outcome, or to one by its key or number."""
        with self.journal() as journal:
            for found in Evidence(journal):
                if outcome in (None, found.outcome) and (record is None or found.is_called(record)):
                    yield found

    def frame(self) -> polars.DataFrame:
        """`records` as a polars frame."""
        import polars

        numbers = ("record", "line", "batch")
        schema = {name: polars.Int64 if name in numbers else polars.String for name in RecordEvidence._fields}
        return polars.DataFrame(list(self.records()), schema=schema, orient="row")

    def write_records(self, path: str | Path, outcome: str | None = None) -> Path:
        """`records` as CSV or, by the extension, Excel."""
        refuse_overwriting(Path(path), self.details.files or ())
        if Path(path).suffix.lower() in (".json", ".jsonl", ".xml", ".xls", ".pdf", ".html", ".parquet"):
            raise FlowError("the records are written as .csv or .xlsx. For JSON, use --json.", path)
        refuse_replacing(Path(path), RecordEvidence._fields)
        return write_table(path, RecordEvidence._fields, self.records(outcome))

    def settle(
        self, *, delivered: bool, batch: int | str | None = None, records: Collection[str | int] = ()
    ) -> int:
        """Say that unknown records did arrive, or that they did not and are to be resent. Gives how many."""
        with self.changing() as journal:
            within = None if batch is None else str(batch)
            if within and not journal.get(WriteEntry, within):
                within = batch_address(journal, within)
            journal.run.settled = True
            return settle(journal, delivered, current_user(), within, {str(record) for record in records})

    def cancel(self, batch: int | str | None = None) -> None:
        """Stop the run or one batch, whether or not it is running. Requests in flight finish."""
        with self.journal() as journal:
            journal.cancel("" if batch is None else batch_address(journal, batch))
            is_waiting = journal.run.ending == "paused" and not journal.home.is_busy(self.id)
        if batch is None and is_waiting:
            with self.changing() as journal:
                journal.run.ending, journal.run.errors = "finished", [CANCELLED]

    def answer(
        self,
        kind: str,
        name: str | None,
        batch: int | str | None,
        approved: bool = True,
        payload: Any = None,
        at: float | None = None,
    ) -> None:
        """Record an approval, a refusal or a signal. The run acts on it when it is resumed."""
        with self.changing() as journal:
            pause = _pause_to_answer(journal, kind, name, batch)
            pause.answered, pause.answered_by = at or time.time(), current_user()
            pause.approved, pause.payload = approved, to_json(payload).decode()
            journal.put(pause)

    def purge(self) -> None:
        """Delete record contents, replies, and its own documents and reject files. Keep the evidence."""
        with self.changing() as journal, storing(journal.folder):
            for pause in journal.find(PauseEntry):
                journal.put(replace(pause, payload="null"))
            journal.drop_payloads(thoroughly=True)
            for folder in ("documents", "drafts"):
                shutil.rmtree(reachable(journal.folder / folder, within=255), ignore_errors=True)
            for path in (*journal.folder.glob("rejects-*"), *journal.folder.glob("input-*")):
                path.unlink()
            journal.run.reject_files = [path for path in journal.run.reject_files if Path(path).exists()]
            journal.run.purged = True


def _pause_to_answer(journal: Journal, kind: str, name: str | None, batch: int | str | None) -> PauseEntry:
    within = None if batch is None else batch_address(journal, batch)
    pauses = journal.find(PauseEntry) if journal.run.ending == "paused" else []
    waiting = [pause for pause in pauses if pause.answered is None and pause.kind == kind]
    named = [pause for pause in waiting if name in (None, pause.name)]
    chosen = [pause for pause in named if within is None or is_inside(pause.address, within)]
    if len(chosen) == 1:
        return chosen[0]
    cause = f"is not waiting for {'an approval' if kind == 'approval' else 'a signal'}."
    if waiting:
        hint = did_you_mean(name, {pause.name for pause in waiting} - {name}) if name else ""
        listed = ", ".join(f'"{pause.name}" at {pause.address}' for pause in waiting[:10])
        cause = f"is waiting for {listed}.{hint} Name one, with --batch if need be."
    raise FlowError(f"Run {journal.run.id} {cause}", code="not_waiting")
