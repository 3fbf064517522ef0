"""The report's one list of records, and what they add up to for each outcome."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from orchestrate.batching import Batch, exact_sum
from orchestrate.batching.batch import amounts_in
from orchestrate.ledger.accounts import UNTOUCHED, UNTRACED, BatchAccount
from orchestrate.ledger.entries import BatchEntry, LoopEntry
from orchestrate.ledger.evidence import RecordEvidence
from orchestrate.outcomes import IN_FLIGHT
from orchestrate.report.markup import amount

AMOUNT = "Amount"  # The loop's `sum`, among its named totals.
UNSPLIT = "partial"  # Batches with several outcomes, whose records' amounts have been purged.
HANDED_ON = "handed_on"
NOT_TRACED = "Not traced"
ON_ITS_WAY = "the request is on its way."
_SHARED = attrgetter("batch", "source", "outcome", "known_by", "message", "warning", "destination")

MEANINGS = {
    "accepted": "The destination confirmed them.",
    "rejected": "The destination refused them.",
    "unknown": "They were sent, and may or may not have arrived.",
    "not_sent": "They did not reach the destination.",
    HANDED_ON: "An inner loop took them over, and has their outcomes.",
    "only_read": "This loop sends nothing.",
    "invalid": "They failed a check, and were not sent.",
    "filtered": "They were left out on purpose.",
    "dropped": "They were left out by the loop's rules.",
}
_HOW_KNOWN = {
    "reply": "The server's reply",
    "status": "The reply's status alone",
    "refusal": "The server's refusal",
    "per-record results": "The server's result for this record",
    "import result": "The import's result",
    "job result": "The job's result",
    "receipt": "Only a receipt so far",
    "lookup": "Looked up on the server",
    "no reply": "No reply came",
    "no usable reply": "No usable reply came",
    "never taken in": "The server never took it in",
    "never left": "It never left",
    "no write": "It never left",
    UNTRACED: NOT_TRACED,
    "inner loop": "What ran inside its batch",
}


class Fate(NamedTuple):
    """What became of some records. Many share one."""

    outcome: str
    how: str
    reason: str


class ListedRecord(NamedTuple):
    """The script reads these by position."""

    number: int
    line: int
    key: str
    batch: str
    fate: int
    file: str = ""
    server_id: str = ""
    amount: str = ""


class RecordList:
    """The records of one loop, over all the times that it ran."""

    def __init__(self, is_running: bool, files: Container[str]) -> None:
        """`files` are the sources that a record names: those that are one of several."""
        self.records: list[ListedRecord] = []
        self.counts: Counter[str] = Counter()
        self.amounts: dict[str, dict[str, Decimal]] = defaultdict(dict)  # By name, then by outcome.
        self._fates: dict[Fate, int] = {}
        self._is_running, self._files = is_running, files

    @property
    def fates(self) -> list[Fate]:
        return list(self._fates)

    def total(self, name: str) -> Decimal:
        return exact_sum(self.amounts[name].values())

    def count_batch(
        self, loop: LoopEntry, entry: BatchEntry, account: BatchAccount, hands_on: bool, kept: Batch | None
    ) -> None:
        """Add its records and amounts to their outcomes. Several outcomes are split if it is `kept`."""
        runs = [
            (_outcome_of(loop, mark.outcome.value, mark.basis, hands_on and not mark.write), positions)
            for mark, positions in account.runs()
        ]
        for outcome, positions in runs:
            self.counts[outcome] += len(positions)
        if kept is None:
            outcomes = {outcome for outcome, _ in runs}
            for name, total in totals_of(entry).items():
                self._add_amount(name, min(outcomes) if len(outcomes) == 1 else UNSPLIT, [total])
            return
        for name, amounts in amounts_in(kept, AMOUNT).items():
            for outcome, positions in runs:
                self._add_amount(name, outcome, [amounts[at] for at in positions])

    def add(
        self, loop: LoopEntry, rows: Iterable[RecordEvidence], hands_on: bool, amounts: Mapping[int, Decimal]
    ) -> None:
        """List the records of one batch, or those of none. `amounts` are those to show, by record number."""
        for (number, source, *said), alike in groupby(rows, _SHARED):
            fate = self._fates.setdefault(self._fate_of(loop, hands_on, *said), len(self._fates))
            batch, file = f"{loop.address}/{number}" if number else "", source * (source in self._files)
            self.records += [
                ListedRecord(
                    row.record,
                    row.line or 0,
                    row.key or "",
                    batch,
                    fate,
                    file,
                    row.server_id or "",
                    amount(amounts[row.record]) if amounts else "",
                )
                for row in alike
            ]

    def having(self, outcomes: Sequence[str]) -> Iterator[tuple[ListedRecord, Fate]]:
        fates = self.fates
        for outcome in filter(self.counts.get, outcomes):
            yield from ((each, fates[each.fate]) for each in self.records if fates[each.fate][0] == outcome)

    def _add_amount(self, name: str, outcome: str, amounts: list[Decimal]) -> None:
        self.amounts[name][outcome] = exact_sum([self.amounts[name].get(outcome, Decimal(0)), *amounts])

    def _fate_of(self, loop: LoopEntry, hands_on: bool, *said: Any) -> Fate:
        outcome, basis, message, warning, destination = said
        if (shown := _outcome_of(loop, outcome, basis, hands_on and not destination)) != outcome:
            return Fate(shown, "", "")
        if self._is_running and basis == IN_FLIGHT.basis:
            return Fate(outcome, "No reply yet", ON_ITS_WAY)
        how = _HOW_KNOWN.get(basis) or basis[:1].upper() + basis[1:]
        return Fate(outcome, how, message or (f"Warning: {warning}" if warning else ""))


def _outcome_of(loop: LoopEntry, outcome: str, basis: str, is_handed_on: bool) -> str:
    """The ledger's outcome, or one of the two that only the report tells apart."""
    if is_handed_on:
        return HANDED_ON
    return "only_read" if basis == UNTOUCHED.basis and not loop.may_write else outcome


def totals_of(entry: BatchEntry) -> dict[str, Decimal]:
    """A batch's amounts, by name."""
    return ({} if entry.sum is None else {AMOUNT: entry.sum}) | entry.totals
