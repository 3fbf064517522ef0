"""All that a report says, read from the ledger and packed for the page."""

from __future__ import annotations

import base64
import gzip
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec

from orchestrate.batching.batch import amounts_in
from orchestrate.data import decode, to_text
from orchestrate.errors import EvaluationError
from orchestrate.ledger.accounts import BatchAccount
from orchestrate.ledger.entries import (
    AsideEntry,
    BatchEntry,
    LeftOutEntry,
    LoopEntry,
    PauseEntry,
    RunEntry,
    Settlement,
    members_of,
    step_path,
)
from orchestrate.ledger.evidence import Evidence
from orchestrate.ledger.history import Run
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outer import why_contents_are_gone
from orchestrate.ledger.reconciled import FINDINGS, Finding, findings_in
from orchestrate.ledger.rejects import aside_address
from orchestrate.ledger.settling import SETTLED_BY
from orchestrate.ledger.summary import LoopSummary, Summary
from orchestrate.outcomes import Outcome
from orchestrate.report.activity import Owner, Row, activity, owner_of
from orchestrate.report.markup import amount
from orchestrate.report.records import AMOUNT, RecordList, totals_of

_PARCEL_BYTES = 500_000


class BatchFacts(msgspec.Struct, gc=False):
    """A row of the batch browser. The script reads these fields by name."""

    loop: str
    number: int
    count: int
    bytes: int
    key: str
    sum: str
    amounts: dict[str, Decimal]
    outcome: str
    counts: dict[str, int]  # Records, by outcome.
    ids: list[str]  # Of its child runs, imports and jobs.
    span: tuple[float, float] | None  # When its first pass began and its last one ended.
    parcel: tuple[int, int]  # Where the rest of it is.

    @property
    def address(self) -> str:
        return f"{self.loop}/{self.number}"


@dataclass
class LoopFacts:
    """One loop of the flow, with all its executions added up."""

    path: str
    listed: RecordList
    executions: list[LoopSummary] = field(default_factory=list)
    sources: dict[str, None] = field(default_factory=dict)
    batches: list[BatchFacts] = field(default_factory=list)
    asides: list[Row] = field(default_factory=list)
    checks: dict[str, None] = field(default_factory=dict)
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)  # Of filtering and dropping.
    complete: bool = True
    writes: bool = False
    is_vouched_for: bool = False  # Some record is accepted on a person's word.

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
    pauses: list[PauseEntry]
    settlements: list[Settlement]
    findings: list[Finding]
    last_write: float

    @property
    def has_contents(self) -> bool:
        return self.contents_asked and not self.contents_gone


def read_facts(stored: Run, contents: bool) -> Facts:
    summary = stored.summary()
    with stored.journal() as journal:
        gone = why_contents_are_gone(journal)
        reader = _FactReader(journal, summary, contents and not gone)
        loops: dict[str, LoopFacts] = {}
        for execution in summary.loops:
            path = step_path(execution.address)
            if path not in loops:
                loops[path] = LoopFacts(path, RecordList(summary.status == "running", reader.files))
            reader.add_execution(loops[path], execution)
        reader.list_records()
        pauses, findings = journal.find(PauseEntry), findings_in(journal.kept(FINDINGS))
    return Facts(
        journal.run,
        summary,
        list(loops.values()),
        outside=reader.activity.tables[None],
        destinations=reader.activity.destinations,
        parcels=reader.parcels.sealed(),
        contents_asked=contents,
        contents_gone=gone,
        pauses=pauses,
        settlements=[*reader.undated_settlements(), *journal.run.settlements],
        findings=findings,
        last_write=reader.activity.last_write,
    )


class _FactReader:
    def __init__(self, journal: Journal, summary: Summary, contents: bool) -> None:
        self._journal, self._contents = journal, contents
        self._evidence = Evidence(journal)
        self._accounts = self._evidence.accounts
        self._entries = {loop.address: loop for loop in self._accounts.loops if loop.listed}
        self._inner: dict[Owner, list[tuple[str, int, int]]] = defaultdict(list)
        for loop in summary.loops:
            inner = loop.address, loop.read, len(loop.batches)
            self._inner[owner_of(loop.address, self._entries)].append(inner)
        self._is_kept = not why_contents_are_gone(journal)
        self._lists: dict[str, RecordList] = {}  # By the address of each execution.
        self._amounts: dict[tuple[str, int | None], dict[int, Decimal]] = {}  # By batch, then by record.
        self.files = {name for loop in self._entries.values() if loop.tally for _, name in loop.tally.files}
        self._settled: Counter[str] = Counter()
        self.activity = activity(journal, self._entries, contents)
        self.parcels = Parcels()

    def add_execution(self, loop: LoopFacts, execution: LoopSummary) -> None:
        entry = self._entries[execution.address]
        loop.executions.append(execution)
        loop.sources[entry.source] = None
        loop.complete &= entry.complete
        loop.checks |= dict.fromkeys(entry.checks)
        self._lists[entry.address] = loop.listed
        # A run that is still going may have gained batches since its summary was made.
        for summarised, (batch, account) in zip(execution.batches, self._accounts.of(entry), strict=False):
            loop.batches.append(self._batch(batch, account, summarised.outcome))
            loop.writes |= bool(account.writes)
            loop.is_vouched_for |= self._note_settled(account) > 0
            if self._evidence.lists(entry, account):
                self._count(loop.listed, entry, batch, account)
        self._add_left_out(loop, entry)

    def list_records(self) -> None:
        for (address, batch), rows in groupby(self._evidence, attrgetter("loop", "batch")):
            if listed := self._lists.get(address):
                hands_on = self._evidence.hands_on(address, batch or 0)
                listed.add(self._entries[address], rows, hands_on, self._amounts.pop((address, batch), {}))

    def _count(self, listed: RecordList, loop: LoopEntry, batch: BatchEntry, account: BatchAccount) -> None:
        kept = None
        if not totals_of(batch):
            kept = self._evidence.around.behind(batch)
        elif self._is_kept and batch.spooled and (self._contents or len(account.counts()) > 1):
            kept = self._journal.load_batch(batch.spooled)
        listed.count_batch(loop, batch, account, self._evidence.hands_on(batch.loop, batch.number), kept)
        if kept and self._contents and (amounts := amounts_in(kept, AMOUNT).get(AMOUNT)):
            self._amounts[batch.loop, batch.number] = dict(
                zip(members_of(batch).numbers, amounts, strict=True)
            )

    def _note_settled(self, account: BatchAccount) -> int:
        total = 0
        for write in account.writes:
            for basis in (each for each in write.judgement.every_basis if each.startswith(SETTLED_BY)):
                settled = (at for at in range(write.count) if write.judgement.basis_of(at) == basis)
                found = sum(write.outcome_of(at) is Outcome.ACCEPTED for at in settled)
                self._settled[basis.removeprefix(SETTLED_BY)] += found
                total += found
        return total

    def undated_settlements(self) -> list[Settlement]:
        """A ledger of format 1 kept who settled a write, but not when."""
        dated = {each.user for each in self._journal.run.settlements if not each.by_reconciling}
        return [Settlement(0, user, n, 0) for user, n in self._settled.items() if n and user not in dated]

    def _add_left_out(self, loop: LoopFacts, entry: LoopEntry) -> None:
        for left_out in self._journal.find(LeftOutEntry, loop=entry.address):
            loop.causes[left_out.column, left_out.cause] += len(left_out.numbers)
            loop.listed.counts[left_out.column] += len(left_out.numbers)
        for aside in self._journal.find(AsideEntry, loop=entry.address):
            loop.listed.counts["invalid"] += 1
            kept = self._journal.kept(aside_address(aside.loop, aside.number)) if self._contents else None
            record = _as_text(decode(kept)) if kept else ""
            loop.asides.append(
                (aside.loop, aside.number, aside.line or None, aside.key, aside.reason, record)
            )

    def _batch(self, batch: BatchEntry, account: BatchAccount, outcome: str) -> BatchFacts:
        owner = batch.loop, batch.number
        tables = self.activity.tables.pop(owner, {})
        details = {
            "tables": tables,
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
            sum="" if batch.sum is None else amount(batch.sum),
            amounts=totals_of(batch),
            outcome=outcome,
            counts={outcome.value: count for outcome, count in account.counts().items()},
            ids=[str(child[1]) for child in tables.get("Child runs", ())]
            + [write.receipt for write in account.writes if write.receipt],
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
