"""The report's one list of records, and what they add up to for each outcome."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import repeat
from typing import NamedTuple

from orchestrate.batching import Batch, exact_sum
from orchestrate.batching.rows import SUM, TOTAL
from orchestrate.ledger.accounts import UNTOUCHED, UNTRACED, BatchAccount, Mark
from orchestrate.ledger.entries import AsideEntry, BatchEntry, LeftOutEntry, LoopEntry, Members
from orchestrate.ledger.evidence import remarks
from orchestrate.outcomes import IN_FLIGHT
from orchestrate.report.markup import amount

AMOUNT = "Amount"  # The loop's `sum`, among its named totals.
UNSPLIT = "partial"  # Batches with several outcomes, whose records' amounts have been purged.
HANDED_ON = "handed_on"
NOT_TRACED = "Not traced"
ON_ITS_WAY = "the request is on its way."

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

    def __init__(self, is_running: bool) -> None:
        self.records: list[ListedRecord] = []
        self.counts: Counter[str] = Counter()
        self.amounts: dict[str, dict[str, Decimal]] = defaultdict(dict)  # By name, then by outcome.
        self._fates: dict[Fate, int] = {}
        self._is_running = is_running

    @property
    def fates(self) -> list[Fate]:
        return list(self._fates)

    def total(self, name: str) -> Decimal:
        return exact_sum(self.amounts[name].values())

    def add_batch(
        self,
        loop: LoopEntry,
        entry: BatchEntry,
        members: Members,
        account: BatchAccount,
        hands_on: bool,
        kept: Batch | None,
    ) -> None:
        """Add its records. `kept` is the batch itself, if each record's amount may be shown."""
        address = f"{entry.loop}/{entry.number}"
        has_remarks = any(write.judgement.ids or write.judgement.warnings for write in account.writes)
        amounts = _amounts_in(kept).get(AMOUNT) if kept else None
        for mark, positions in account.runs():
            shared = self._fate_of(mark, loop, hands_on)
            self.counts[shared.outcome] += len(positions)
            for at in positions:
                fate, server_id, number = shared, None, members.numbers[at]
                if has_remarks:
                    server_id, warning = remarks(account.marks(at).values())
                    fate = fate._replace(reason=fate.reason or (f"Warning: {warning}" if warning else ""))
                key = members.keys[at] if members.keys else ""
                extras = _file_of(loop, number), server_id or "", amount(amounts[at]) if amounts else ""
                self._add(number, members.lines[at], key, address, fate, *extras)

    def add_amounts(
        self, loop: LoopEntry, entry: BatchEntry, account: BatchAccount, hands_on: bool, kept: Batch | None
    ) -> None:
        """Add its amounts to their outcomes. A batch with several outcomes is split if it is `kept`."""
        runs = [(self._fate_of(mark, loop, hands_on).outcome, some) for mark, some in account.runs()]
        outcomes = {outcome for outcome, _ in runs}
        if kept is None:
            for name, total in totals_of(entry).items():
                self._add_amount(name, min(outcomes) if len(outcomes) == 1 else UNSPLIT, [total])
            return
        for name, amounts in _amounts_in(kept).items():
            for outcome, positions in runs:
                self._add_amount(name, outcome, [amounts[at] for at in positions])

    def add_left_out(self, loop: LoopEntry, entry: LeftOutEntry) -> None:
        members, fate = entry.members(), Fate(entry.column, _HOW_KNOWN["never left"], entry.cause)
        self.counts[entry.column] += len(members.numbers)
        for number, line, key in zip(
            members.numbers, members.lines, members.keys or repeat(""), strict=False
        ):
            self._add(number, line, key, "", fate, _file_of(loop, number))

    def add_invalid(self, loop: LoopEntry, aside: AsideEntry) -> None:
        self.counts["invalid"] += 1
        fate = Fate("invalid", _HOW_KNOWN["never left"], aside.reason)
        self._add(aside.number, aside.line, aside.key or "", "", fate, _file_of(loop, aside.number))

    def leave_to(self, inner: set[str]) -> None:
        """Drop the records that were handed on and that an inner loop lists under the same key."""
        if not inner <= {each.key for each in self.records}:
            return  # Keys that only overlap are those of other things, such as an order's lines.
        handed = {index for fate, index in self._fates.items() if fate.outcome == HANDED_ON}
        self.records = [each for each in self.records if not (each.fate in handed and each.key in inner)]

    def having(self, outcomes: Sequence[str]) -> Iterator[tuple[ListedRecord, Fate]]:
        fates = self.fates
        for outcome in filter(self.counts.get, outcomes):
            yield from ((each, fates[each.fate]) for each in self.records if fates[each.fate][0] == outcome)

    def _add(self, number: int, line: int, key: str, batch: str, fate: Fate, *extras: str) -> None:
        index = self._fates.setdefault(fate, len(self._fates))
        self.records.append(ListedRecord(number, line, key, batch, index, *extras))

    def _add_amount(self, name: str, outcome: str, amounts: list[Decimal]) -> None:
        self.amounts[name][outcome] = exact_sum([self.amounts[name].get(outcome, Decimal(0)), *amounts])

    def _fate_of(self, mark: Mark, loop: LoopEntry, hands_on: bool) -> Fate:
        if hands_on and mark.write is None:
            return Fate(HANDED_ON, "", "")
        if mark is UNTOUCHED and not loop.may_write:
            return Fate("only_read", "", "")
        how = _HOW_KNOWN.get(mark.basis) or mark.basis[:1].upper() + mark.basis[1:]
        is_on_its_way = self._is_running and mark.message == IN_FLIGHT.message
        return Fate(
            mark.outcome.value, *(("No reply yet", ON_ITS_WAY) if is_on_its_way else (how, mark.message))
        )


def totals_of(entry: BatchEntry) -> dict[str, Decimal]:
    """A batch's amounts, by name."""
    return ({} if entry.sum is None else {AMOUNT: entry.sum}) | entry.totals


def _amounts_in(batch: Batch) -> Mapping[str, list[Decimal]]:
    return ({AMOUNT: batch.rows[SUM]} if SUM in batch.rows else {}) | batch.rows.under(TOTAL)


def _file_of(loop: LoopEntry, number: int) -> str:
    return loop.tally.file_of(number) if loop.tally else ""
