"""Holding the records and batches to what the flow expects of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from typing import TYPE_CHECKING

from orchestrate.batching.batch import Batch
from orchestrate.batching.collation import loosely
from orchestrate.batching.grouping import quoted
from orchestrate.batching.rows import KEY, LINE, NUMBER, SAME, Rows
from orchestrate.batching.rules import Expect
from orchestrate.batching.spill import scratch_database
from orchestrate.batching.tally import Account, record_at
from orchestrate.errors import EvaluationError, counted
from orchestrate.expressions import Expression, Scope, number_in

if TYPE_CHECKING:
    from sqlite3 import Connection


def described(batch: Batch) -> str:
    key = f" for {quoted(*batch.key)}" if batch.key else ""
    return f"batch {batch.number:,}{key}, from {record_at(batch.numbers[0], batch.lines[0])}"


def with_unique_keys(pieces: Iterable[Rows], account: Account) -> Iterator[Rows]:
    """Pass rows on, reporting each key that an earlier record has."""
    with closing(scratch_database("seen (key TEXT PRIMARY KEY, number, line) WITHOUT ROWID")) as seen:
        for rows in pieces:
            entries = zip(rows[KEY], rows[NUMBER], rows[LINE], strict=True)
            if seen.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", entries).rowcount < len(rows):
                _report_repeated_keys(rows, seen, account)
            yield rows


def _report_repeated_keys(rows: Rows, seen: Connection, account: Account) -> None:
    for at, key in enumerate(rows[KEY]):
        number, line = seen.execute("SELECT number, line FROM seen WHERE key = ?", [key]).fetchone()
        if number != rows[NUMBER][at]:
            message = (
                f"the key {quoted(key)} is also that of {record_at(number, line)}. "
                "Remove one of the two, or choose a key that tells them apart."
            )
            account.report_record("duplicate_key", message, rows, at)


class Expectations:
    def __init__(self, expect: Expect, scope: Scope, account: Account, locale: str) -> None:
        self._expect, self._scope, self._account, self._locale = expect, scope, account, locale
        self._max_batches = self._number(expect.max_batches)

    def agreeing(self, batch: Batch) -> Batch:
        rows = batch.rows
        for value, values in zip(self._expect.same_in_batch, rows.under(SAME).values(), strict=True):
            at = next((at for at, other in enumerate(values) if other != values[0]), None)
            if at is not None:
                only = " only in case or blanks" if loosely(values[at]) == loosely(values[0]) else ""
                message = (
                    f"{_spelled(value)} differs{only} from that of "
                    f"{record_at(batch.numbers[0], batch.lines[0])}, which is in the same batch. "
                    "Make them agree."
                )
                self._account.report_record("batch_disagrees", message, rows, at)
        rows.discard(SAME)
        return batch

    def check_batch(self, batch: Batch) -> None:
        if self._max_batches is not None and batch.number == self._max_batches + 1:
            self._account.report(
                "too_many_batches",
                f"there are more batches than the {self._max_batches:,} that max_batches allows. "
                "Raise it, or make the batches larger.",
            )
        for condition in self._expect.each_batch:
            try:
                if not condition.holds(self._scope.child(batch=batch)):
                    totals = ", ".join(f"{name} {total:f}" for name, total in batch.totals.items())
                    message = f"{_spelled(condition)} is false" + (f", with {totals}." if totals else ".")
                    self._account.report("batch_check", f"{described(batch)}: {message}")
            except EvaluationError as error:
                self._account.report("batch_check", f"{described(batch)}: {error}")

    def check_totals(self) -> None:
        expect, tally, report = self._expect, self._account.tally, self._account.report
        if (count := self._number(expect.count)) not in (None, tally.read):
            found = counted(tally.read, "record")
            report("wrong_count", f"read {found}, but expected {count:,}. Check the file and the items path.")
        if (total := self._number(expect.sum)) not in (None, tally.sum):
            hint = "Check the amounts."
            if left := tally.read - tally.batched:
                hint = f"The sum leaves out {counted(left, 'record')} not batched."
            message = f"the batched records add up to {tally.sum:f}, but expected {total:f}. {hint}"
            report("wrong_sum", message)
        if (least := self._number(expect.at_least)) is not None and tally.batched < least:
            found = counted(tally.batched, "record")
            report("too_few", f"batched {found} of {tally.read:,} read, but expected at least {least:,}.")
        self._check_share("filtered", tally.filtered, expect.max_filtered)
        self.check_invalid_share()

    def check_invalid_share(self) -> None:
        self._check_share("invalid", self._account.tally.invalid, self._expect.max_invalid)

    def _check_share(self, column: str, count: int, most: Decimal | None) -> None:
        read = self._account.tally.read
        if most is not None and count > most * read:
            self._account.report(
                f"too_many_{column}",
                f"{count:,} of {counted(read, 'record')} {column}, over the {(most * 100).normalize():f}% "
                f"that max_{column} allows. Check the source, or raise the limit.",
            )

    def _number(self, expression: Expression | None) -> Decimal | None:
        return None if expression is None else number_in(expression.evaluate(self._scope), self._locale)


def _spelled(expression: Expression) -> str:
    source = expression.source
    return f"`{source if isinstance(source, str) else getattr(source, '__name__', source)}`"
