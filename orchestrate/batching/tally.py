"""The count of what became of every record that was read, and why."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching.batch import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.rows import GROUP, KEY, LINE, NUMBER, Rows
from orchestrate.batching.spill import SpillFile, spilled
from orchestrate.data import decode, encode, picked
from orchestrate.errors import InputError, OrchestrateError, Problem, Problems, counted

SHOWN_EXAMPLES = 3
_LEFT_OUT_ON_A_PAGE = 100_000
WithCell = Callable[
    [str, Any, int], str
]  # Adds the cell at fault to a reason, given a record and its number.


class Tally(msgspec.Struct):
    read: int = 0
    filtered: int = 0
    dropped: int = 0
    invalid: int = 0
    batched: int = 0
    batches: int = 0
    sum: Decimal | None = None
    warnings: list[Problem] = []
    files: list[tuple[int, str]] = []  # Of a source with several: each one's first record, and its name.
    is_of_rejects: bool = False  # The source is a reject file, and so holds only a part of the load.
    holds_parts: bool = False  # That file says so of some groups too.
    splits_groups: bool = False  # `size` or `max_bytes` has cut a group in two.

    def file_of(self, number: int) -> str:
        """The file that holds this record. Empty if the source is not made of several."""
        at = bisect_right(self.files, number, key=itemgetter(0))
        return self.files[at - 1][1] if at else ""

    def record_at(self, number: int, line: int, key: str = "") -> str:
        return record_at(number, line, self.file_of(number), key)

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
    names_keys: bool = False  # The records are to be looked for elsewhere, so the warning gives their keys.


def record_at(number: int, line: int, file: str = "", key: str = "") -> str:
    where = ", ".join(filter(None, (" ".join(key.split()), file, f"line {line:,}" if line else "")))
    return f"record {number:,} ({where})" if where else f"record {number:,}"


def key_at(rows: Rows, position: int) -> str:
    """What follows a record's place in a message, if it has a key."""
    key = rows[KEY][position] if KEY in rows else None
    return f', key "{" ".join(key.split())}"' if key and key.strip() else ""


def examples(first: Sequence[str], count: int) -> str:
    shown = first[:SHOWN_EXAMPLES]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


class Mentions:
    """A count of records, with the places of the first few."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self.count = 0
        self._first: list[str] = []

    def add(
        self,
        positions: Sequence[int],
        numbers: Sequence[int],
        lines: Sequence[int],
        keys: Sequence[str] | None = None,
    ) -> None:
        self.count += len(positions)
        room = SHOWN_EXAMPLES - len(self._first)
        for at in positions[:room]:
            self._first.append(self._tally.record_at(numbers[at], lines[at], keys[at] if keys else ""))

    def __str__(self) -> str:
        return examples(self._first, self.count)


class LeftOut:
    """The records that were left out for one cause. Their lines and keys are kept if the loop has a key."""

    def __init__(self, tally: Tally) -> None:
        self.numbers = array("Q")
        self.mentions = Mentions(tally)
        self._packed: list[bytes] = []
        self._lines: list[int] = []
        self._keys: list[str] = []

    def name(self, lines: Iterable[int], keys: Iterable[str]) -> None:
        self._lines += lines
        self._keys += keys
        while len(self._keys) >= _LEFT_OUT_ON_A_PAGE:
            self._packed.append(self._first_page())
            del self._lines[:_LEFT_OUT_ON_A_PAGE], self._keys[:_LEFT_OUT_ON_A_PAGE]

    def _first_page(self) -> bytes:
        return msgspec.msgpack.encode((self._lines[:_LEFT_OUT_ON_A_PAGE], self._keys[:_LEFT_OUT_ON_A_PAGE]))

    def pages(self) -> Iterator[tuple[list[int], int, bytes]]:
        """Some of the numbers at a time, with how many came before them and their packed lines and keys."""
        packed = iter([*self._packed, self._first_page() if self._keys else b""])
        for start in range(0, len(self.numbers), _LEFT_OUT_ON_A_PAGE):
            yield list(self.numbers[start : start + _LEFT_OUT_ON_A_PAGE]), start, next(packed, b"")


class Account:
    """Takes records out of batches, and keeps their tally and the problems found so far."""

    def __init__(self, source: str, *, skip_invalid: bool, whole_groups: bool, lazy: bool) -> None:
        self.source = source
        self.tally = Tally()
        self.with_cell: WithCell = lambda reason, _record, _number: reason
        self._skip_invalid, self._whole_groups, self._lazy = skip_invalid, whole_groups, lazy
        self._problems = Problems()
        self._broken: dict[int, str] = {}  # For each group, the place of its first invalid record.
        self.left_out: dict[Cause, LeftOut] = {}
        self._aside = SpillFile()

    def report(self, code: str, message: str, place: str = "") -> None:
        """Note a problem that stops the run: at once when streaming, else with all the others."""
        self._problems.add(Problem(code, f"{place or self.source}: {message}"))
        if self._lazy:
            self.raise_problems()

    def report_record(self, code: str, message: str, rows: Rows, position: int) -> None:
        number = rows[NUMBER][position]
        file = self.tally.file_of(number) or self.source
        key = key_at(rows, position) if code == "invalid_record" else ""
        self.report(code, message, f"{file}, {record_at(number, rows[LINE][position])}{key}")

    def raise_problems(self) -> None:
        more = "{}: {:,} more like these, {:,} in all.".format
        if problems := self._problems.listed(lambda count: more(self.source, count, count + Problems.SHOWN)):
            raise InputError(problems)

    def warn(self, code: str, message: str) -> None:
        self.tally.warnings.append(Problem(code, f"{self.source}: {message}"))

    def leave_out(self, cause: Cause, numbers: list[int], lines: list[int], keys: list[str] | None) -> None:
        if cause not in self.left_out:
            self.left_out[cause] = LeftOut(self.tally)
        left = self.left_out[cause]
        left.numbers.fromlist(numbers)
        left.mentions.add(range(len(numbers)), numbers, lines, keys if cause.names_keys else None)
        if keys:
            left.name(lines, keys)
        setattr(self.tally, cause.column, getattr(self.tally, cause.column) + len(numbers))

    def less_invalid(self, batch: Batch, reasons: Mapping[int, str]) -> Batch:
        """Set aside the records at these positions, and return the batch without them."""
        if not reasons:
            return batch
        self.tally.invalid += len(reasons)
        positions = sorted(reasons)
        invalid = batch.with_rows(batch.rows.take(positions))
        absent = [None] * invalid.count
        records = invalid.originals if invalid.has_items else absent
        found = zip(positions, records, invalid.numbers, strict=True)
        reasons = {at: self.with_cell(reasons[at], record, number) for at, record, number in found}
        entries = zip(invalid.numbers, invalid.lines, invalid.keys or absent, records, positions, strict=True)
        self._aside.extend([encode([*entry, "invalid", reasons[at]]) for *entry, at in entries])
        if not self._skip_invalid:
            for at in positions:
                self.report_record("invalid_record", reasons[at], batch.rows, at)
        elif self._whole_groups and GROUP in batch.rows:
            for at in positions:
                place = self.tally.record_at(batch.numbers[at], batch.lines[at])
                self._broken.setdefault(batch.rows[GROUP][at], place)
        return batch.with_rows(batch.rows.without(reasons))

    def breaks_any(self, rows: Rows) -> bool:
        """Whether the group of one of these has an invalid record."""
        return bool(self._broken) and not self._broken.keys().isdisjoint(rows.columns.get(GROUP, ()))

    def less_broken_groups(self, batch: Batch) -> Batch:
        """Set aside the records whose group has an invalid record."""
        broken = self._broken
        groups = enumerate(batch.rows.columns.get(GROUP, ()) if broken else ())
        reason = "its group is set aside whole, since {} is invalid."
        return self.less_invalid(batch, {at: reason.format(broken[g]) for at, g in groups if g in broken})

    def less_numbered(self, batch: Batch, aside: Mapping[int, Cause]) -> Batch:
        """Take out the records with these numbers, each for its cause."""
        by_cause: dict[Cause | None, list[int]] = defaultdict(list)
        causes, start = list(map(aside.get, batch.numbers)), 0
        for _, alike in groupby(map(id, causes)):  # Told apart by identity, which is quicker.
            end = start + len(list(alike))
            by_cause[causes[start]] += range(start, end)
            start = end
        kept, invalid = by_cause.pop(None, []), dict[int, str]()
        for cause, positions in by_cause.items():
            if cause and cause.column == "invalid":
                invalid |= dict.fromkeys(positions, cause.text)
            elif cause:
                numbers, lines = picked(batch.numbers, positions), picked(batch.lines, positions)
                self.leave_out(cause, numbers, lines, batch.keys and picked(batch.keys, positions))
        self.less_invalid(batch, invalid)
        return batch.with_rows(batch.rows.take(kept)) if by_cause else batch

    def with_whole_groups(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Apply `less_broken_groups` once every batch has been seen, since a group may span batches."""
        _, again = spilled(map(BatchBlock.of, batches))
        return (batch for (one,) in again if (batch := self.less_broken_groups(one)).count)

    def asides(self) -> Iterator[Aside]:
        return (Aside(*decode(entry)) for entry in self._aside)

    def explain(self) -> None:
        """Name each cause of missing records in a warning."""
        for cause, left in self.left_out.items():
            if cause.fix:
                mentions = left.mentions
                share = f"{mentions.count:,} of {counted(self.tally.read, 'record')}"
                self.warn(cause.code, f"{share} left out, {cause.text}: {mentions}. {cause.fix}")
