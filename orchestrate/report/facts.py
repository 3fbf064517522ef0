"""All that a report says, read from the ledger and packed for the page."""

from __future__ import annotations

import base64
import gzip
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from orchestrate.data import decode, to_text
from orchestrate.errors import EvaluationError
from orchestrate.ledger.accounts import Accounts, BatchAccount
from orchestrate.ledger.entries import (
    AsideEntry,
    BatchEntry,
    LeftOutEntry,
    LoopEntry,
    RunEntry,
    members_of,
    step_path,
)
from orchestrate.ledger.history import Run
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.rejects import aside_address
from orchestrate.ledger.summary import LoopSummary, Summary
from orchestrate.report.activity import Owner, Row, activity, owner_of

_PARCEL_BYTES = 500_000


class BatchFacts(msgspec.Struct, gc=False):
    """A row of the batch browser. The script reads these fields by name."""

    loop: str
    number: int
    count: int
    bytes: int
    key: str
    sum: str
    outcome: str
    counts: dict[str, int]  # Records, by outcome.
    names: list[str] | list[int]  # The records' keys, else their numbers.
    span: tuple[float, float] | None  # When its first pass began and its last one ended.
    parcel: tuple[int, int]  # Where the rest of it is.

    @property
    def address(self) -> str:
        return f"{self.loop}/{self.number}"


@dataclass
class LoopFacts:
    """One loop of the flow, with all its executions added up."""

    path: str
    executions: list[LoopSummary] = field(default_factory=list)
    sources: dict[str, None] = field(default_factory=dict)
    batches: list[BatchFacts] = field(default_factory=list)
    asides: list[Row] = field(default_factory=list)
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)  # Of filtering and dropping.
    complete: bool = True
    writes: bool = False

    def total(self, column: str) -> int:
        return sum(getattr(execution, column) for execution in self.executions)

    @property
    def name(self) -> str:
        return self.path.replace("/", " › ")


@dataclass
class Facts:
    run: RunEntry
    summary: Summary
    loops: list[LoopFacts]
    outside: dict[str, list[Row]]  # What ran in no batch.
    destinations: list[str]
    parcels: list[str]
    contents_asked: bool
    contents_gone: str


def why_contents_are_gone(journal: Journal) -> str:
    """Say why the run's records are no longer kept; empty if they are."""
    if journal.run.mode == "plan":
        return "A plan does not keep its records."
    if journal.run.purged:
        return "This run has been purged, so its records are gone."
    if not (journal.folder / "spool").exists():
        return "This run kept no records, as it had none to send again."
    return ""


def read_facts(stored: Run, contents: bool) -> Facts:
    summary = stored.summary()
    with stored.journal() as journal:
        gone = why_contents_are_gone(journal)
        reader = _FactReader(journal, summary, contents and not gone)
        loops: dict[str, LoopFacts] = {}
        for execution in summary.loops:
            path = step_path(execution.address)
            reader.add_execution(loops.setdefault(path, LoopFacts(path)), execution)
    return Facts(
        journal.run,
        summary,
        list(loops.values()),
        outside=reader.activity.tables[None],
        destinations=reader.activity.destinations,
        parcels=reader.parcels.sealed(),
        contents_asked=contents,
        contents_gone=gone,
    )


class _FactReader:
    def __init__(self, journal: Journal, summary: Summary, contents: bool) -> None:
        self._journal, self._contents = journal, contents
        self._accounts = Accounts(journal)
        self._entries = {loop.address: loop for loop in self._accounts.loops if loop.listed}
        self._inner: dict[Owner, list[tuple[str, int, int]]] = defaultdict(list)
        for loop in summary.loops:
            inner = loop.address, loop.read, len(loop.batches)
            self._inner[owner_of(loop.address, self._entries)].append(inner)
        self.activity = activity(journal, self._entries, contents)
        self.parcels = Parcels()

    def add_execution(self, loop: LoopFacts, execution: LoopSummary) -> None:
        entry = self._entries[execution.address]
        loop.executions.append(execution)
        loop.sources[entry.source] = None
        loop.complete &= entry.complete
        # A run that is still going may have gained batches since its summary was made.
        for summarised, (batch, account) in zip(execution.batches, self._accounts.of(entry), strict=False):
            loop.batches.append(self._batch(batch, account, summarised.outcome))
            loop.writes |= bool(account.writes)
        self._add_left_out(loop, entry)

    def _add_left_out(self, loop: LoopFacts, entry: LoopEntry) -> None:
        for left_out in self._journal.find(LeftOutEntry, loop=entry.address):
            loop.causes[left_out.column, left_out.cause] += len(left_out.numbers)
        for aside in self._journal.find(AsideEntry, loop=entry.address):
            kept = self._journal.kept(aside_address(aside.loop, aside.number)) if self._contents else None
            record = _as_text(decode(kept)) if kept else ""
            loop.asides.append(
                (aside.loop, aside.number, aside.line or None, aside.key, aside.reason, record)
            )

    def _batch(self, batch: BatchEntry, account: BatchAccount, outcome: str) -> BatchFacts:
        members, owner = members_of(batch), (batch.loop, batch.number)
        details = {
            "numbers": members.numbers,
            "lines": members.lines,
            "marks": [
                (mark.outcome, mark.basis, mark.message, list(positions))
                for mark, positions in account.runs()
            ],
            "tables": self.activity.tables.pop(owner, {}),
            "inner": self._inner.get(owner, ()),
            "contents": self._body(batch) if self._contents else None,
        }
        ran = [part for part in account.parts if part.ended]
        return BatchFacts(
            loop=batch.loop,
            number=batch.number,
            count=batch.count,
            bytes=batch.bytes,
            key=", ".join(_as_text(part) or '""' for part in batch.key or ()),
            sum="" if batch.sum is None else to_text(batch.sum),
            outcome=outcome,
            counts={outcome.value: count for outcome, count in account.counts().items()},
            names=members.keys or members.numbers,
            span=(min(part.started for part in ran), max(part.ended for part in ran)) if ran else None,
            parcel=self.parcels.add(details),
        )

    def _body(self, entry: BatchEntry) -> str:
        if entry.spooled is None:
            return ""
        batch = self._journal.load_batch(entry.spooled)
        if batch.fragments or not batch.has_items:
            return batch.body.decode(errors="replace")
        return "\n".join(map(_as_text, batch.records))


def _as_text(value: Any) -> str:
    try:
        return "null" if value is None else to_text(value)
    except EvaluationError:  # It may be invalid for that very reason.
        return repr(value)


def packed(json: bytes) -> str:
    """Compress JSON into Base64, which has no character that could end its element."""
    return base64.b64encode(gzip.compress(json, compresslevel=5, mtime=0)).decode()


class Parcels:
    """The details of batches in compressed parcels, so that a browser unpacks only what is opened."""

    def __init__(self) -> None:
        self._sealed: list[str] = []
        self._open: list[bytes] = []
        self._bytes = 0

    def add(self, value: object) -> tuple[int, int]:
        """Add a value, and give its parcel's number and its place there."""
        if self._bytes > _PARCEL_BYTES:
            self._seal()
        self._open.append(msgspec.json.encode(value))
        self._bytes += len(self._open[-1])
        return len(self._sealed), len(self._open) - 1

    def sealed(self) -> list[str]:
        if self._open:
            self._seal()
        return self._sealed

    def _seal(self) -> None:
        self._sealed.append(packed(b"[%s]" % b",".join(self._open)))
        self._open, self._bytes = [], 0
