"""The count of what became of every record that was read, and why."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching.batch import Batch
from orchestrate.batching.rows import LINE, NUMBER, Rows
from orchestrate.batching.spill import Spool
from orchestrate.data import decode, encode, picked
from orchestrate.errors import InputError, OrchestrateError, Problem, counted

SHOWN_PROBLEMS = 20  # Of one kind; the rest are counted.
SHOWN_EXAMPLES = 3


class Tally(msgspec.Struct):
    read: int = 0
    filtered: int = 0
    dropped: int = 0
    invalid: int = 0
    batched: int = 0
    batches: int = 0
    sum: Decimal | None = None
    warnings: list[Problem] = []

    @property
    def accounted(self) -> int:
        return self.filtered + self.dropped + self.invalid + self.batched

    def check(self) -> None:
        if self.read != self.accounted:
            raise OrchestrateError(
                f"{self.read:,} records were read, but {self.accounted:,} are accounted for. "
                "This is a fault in Orchestrate; please report it.",
                code="miscount",
            )


class Aside(NamedTuple):
    """An invalid record, or one of its group. `record` is as the source gave it, if records are kept."""

    number: int
    line: int
    key: str | None
    record: Any
    column: str
    reason: str


class Cause(NamedTuple):
    """Why records were left out: the tally's column, and the code and advice of the warning."""

    column: str
    code: str
    text: str
    fix: str = ""


def record_at(number: int, line: int) -> str:
    return f"record {number:,} (line {line:,})" if line else f"record {number:,}"


def examples(first: Sequence[str], count: int) -> str:
    shown = first[:SHOWN_EXAMPLES]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


class Mentions:
    """A count of records, with the places of the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, positions: Sequence[int], numbers: Sequence[int], lines: Sequence[int]) -> None:
        self.count += len(positions)
        room = SHOWN_EXAMPLES - len(self._first)
        self._first += [record_at(numbers[at], lines[at]) for at in positions[:room]]

    def __str__(self) -> str:
        return examples(self._first, self.count)


class Account:
    """Keeps the tally, the records that were left out or set aside, and the problems found so far."""

    def __init__(self, source: str, *, skip_invalid: bool, lazy: bool) -> None:
        self.source = source
        self.tally = Tally()
        self._skip_invalid, self._lazy = skip_invalid, lazy
        self._problems: list[Problem] = []
        self._found: Counter[str] = Counter()
        self._left: dict[Cause, tuple[array[int], Mentions]] = {}
        self._aside = Spool()

    def report(self, code: str, message: str, place: str = "") -> None:
        """Note a problem that stops the run: at once when streaming, else with all the others."""
        self._found[code] += 1
        if self._found[code] <= SHOWN_PROBLEMS:
            self._problems.append(Problem(code, f"{place or self.source}: {message}"))
        if self._lazy:
            self.raise_problems()

    def report_record(self, code: str, message: str, rows: Rows, position: int) -> None:
        record = record_at(rows[NUMBER][position], rows[LINE][position])
        self.report(code, message, f"{self.source}, {record}")

    def raise_problems(self) -> None:
        unshown = [
            Problem(code, f"{self.source}: {count - SHOWN_PROBLEMS:,} more like these, {count:,} in all.")
            for code, count in self._found.items()
            if count > SHOWN_PROBLEMS
        ]
        if self._problems:
            raise InputError(self._problems + unshown)

    def warn(self, code: str, message: str) -> None:
        self.tally.warnings.append(Problem(code, f"{self.source}: {message}"))

    def leave_out(
        self, cause: Cause, positions: Sequence[int], numbers: Sequence[int], lines: Sequence[int]
    ) -> None:
        if cause not in self._left:
            self._left[cause] = array("Q"), Mentions()
        left, mentions = self._left[cause]
        left.fromlist(picked(numbers, positions))
        mentions.add(positions, numbers, lines)
        setattr(self.tally, cause.column, getattr(self.tally, cause.column) + len(positions))

    def set_aside(self, batch: Batch, reasons: Mapping[int, str]) -> None:
        """Count the records at these positions as invalid."""
        self.tally.invalid += len(reasons)
        positions = sorted(reasons)
        invalid = batch.with_rows(batch.rows.take(positions))
        absent = [None] * invalid.count
        records = invalid.originals if invalid.has_items else absent
        entries = zip(invalid.numbers, invalid.lines, invalid.keys or absent, records, positions, strict=True)
        self._aside.extend([encode([*entry, "invalid", reasons[at]]) for *entry, at in entries])
        if not self._skip_invalid:
            for at in positions:
                self.report_record("invalid_record", reasons[at], batch.rows, at)

    def asides(self) -> Iterator[Aside]:
        return (Aside(*decode(entry)) for entry in self._aside)

    def left_out(self) -> dict[Cause, Sequence[int]]:
        return {cause: numbers for cause, (numbers, _) in self._left.items()}

    def explain(self) -> None:
        """Name each cause of missing records in a warning."""
        for cause, (_, mentions) in self._left.items():
            if cause.fix:
                share = f"{mentions.count:,} of {counted(self.tally.read, 'record')}"
                self.warn(cause.code, f"{share} left out, {cause.text}: {mentions}. {cause.fix}")
