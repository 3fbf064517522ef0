"""Checking records and batches: unique keys, each finished body, and what the flow expects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain

from msgspec.structs import replace

from orchestrate.batching.batch import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.bodies import Check, blame, schema_check, well_formed
from orchestrate.batching.collation import loosely, quoted
from orchestrate.batching.conditions import is_false, spelled
from orchestrate.batching.cut import limit
from orchestrate.batching.fold import Folding, refolded
from orchestrate.batching.frames import rendered_for_each, templates_of, varies
from orchestrate.batching.rows import KEY, LINE, NUMBER, SAME, Rows
from orchestrate.batching.rules import Batching, Expect, Selecting
from orchestrate.batching.spill import SpillFile, scratch_database
from orchestrate.batching.subjects import as_columns
from orchestrate.batching.tally import Account, Tally, key_at
from orchestrate.errors import EvaluationError, FlowError, InputError, counted
from orchestrate.expressions import Conventions, Expression, Scope, number_in, usage_of


class Finisher:
    """Gives each batch its own header and footer, and checks the body that results."""

    def __init__(self, rules: Batching, scope: Scope, account: Account) -> None:
        self._rules, self._scope, self._account = rules, scope, account
        self._varies = varies(rules.fold)
        self._max_bytes = limit(rules.max_bytes, scope, "max_bytes")
        self._calls_functions = bool(usage_of(templates_of(rules.fold)).functions)
        self._reported: set[str] = set()
        self._passed: list[bytes] = []  # The latest bodies found sound, to spare a second check.

    @cached_property
    def _schema(self) -> Check | None:
        return schema_check(self._rules.schema) if self._rules.schema else None

    def finish_all(self, block: BatchBlock, folding: Folding | None) -> bool:
        """Fold a numbered block's batches, if all are sure to be sound. If not, each needs `finish`."""
        frame, fold = block.whole.frame, self._rules.fold
        if self._rules.schema or folding is None:
            return False
        if not self._varies:
            return all(folding.is_proven(frame, count) for count in set(block.counts()))
        if len(block) == 1 or self._calls_functions:
            return False
        frames = rendered_for_each(frame, fold, as_columns(block, self._scope))
        if frames is None or not folding.are_proven(frames, block.counts()):
            return False
        if self._rules.max_bytes and max(replace(block, frames=frames).sizes()) > self._max_bytes:
            return False
        block.frames = frames
        return True

    def less_spoiling_records(self, drafts: Iterator[BatchBlock], folding: Folding) -> Iterator[BatchBlock]:
        """Set aside the records that spoil a body. Call it before numbering, as a batch may vanish."""
        rules, kept = self._rules, self._all_sound(drafts, folding)
        may_split = (rules.group_by and not rules.keep_together) or rules.break_at or rules.break_after
        spans_batches = may_split and (rules.size or rules.max_bytes)
        if spans_batches and rules.whole_groups:
            kept = map(BatchBlock.of, self._account.with_whole_groups(chain.from_iterable(kept)))
        yield from kept

    def _all_sound(self, drafts: Iterator[BatchBlock], folding: Folding) -> Iterator[BatchBlock]:
        first = 1
        for block in drafts:
            trial = replace(block, whole=replace(block.whole, number=first, total=first, is_last=False))
            if not self._account.breaks_any(block.rows) and self.finish_all(trial, folding):
                yield block
            else:
                sound = (self._sound(draft, number, folding) for number, draft in enumerate(block, first))
                yield from (BatchBlock.of(batch) for batch in sound if batch.count)
            first += len(block)

    def finish(self, batch: Batch, folding: Folding | None) -> bool:
        """Fold a numbered batch, report what is wrong with it, and say whether it is sound."""
        try:
            if self._varies:
                self.refolded_within_cap(batch)
        except InputError as error:
            self._account.report(error.problems[0].code, f"{_described(batch, self._account.tally)}: {error}")
            return False
        faults = self._faults(batch, folding)
        for position, message in faults:
            if position is not None:
                self._account.report_record("invalid_record", message, batch.rows, position)
            elif message not in self._reported:
                self._reported.add(message)
                fix = "No single record is the cause: check the header, the separator and the footer."
                self._account.report("bad_body", f"{_described(batch, self._account.tally)}: {message} {fix}")
        return not faults

    def refolded_within_cap(self, batch: Batch) -> Batch:
        batch.frame = refolded(batch, self._rules.fold, self._scope)
        if self._rules.max_bytes and batch.size > self._max_bytes:
            raise InputError(
                f"with its own header and footer the body needs {batch.size:,} bytes, "
                f"but max_bytes is {self._max_bytes:,}. Raise the limit.",
                code="over_cap",
            )
        return batch

    def _sound(self, draft: Batch, number: int, folding: Folding) -> Batch:
        draft = self._account.less_broken_groups(draft)
        while draft.count:
            trial = replace(draft, number=number, total=number, is_last=False)
            try:
                if self._varies:
                    trial.frame = refolded(trial, self._rules.fold, self._scope)
            except EvaluationError:
                break  # It fails again when the batch is finished, and is reported then.
            reasons: dict[int, str] = {}
            for position, message in self._faults(trial, folding):
                if position is not None:
                    reasons[position] = f"{reasons.get(position, '')} {message}".lstrip()
            if not reasons:
                break
            draft = self._account.less_broken_groups(self._account.less_invalid(draft, reasons))
        return draft

    def _faults(self, batch: Batch, folding: Folding | None) -> list[tuple[int | None, str]]:
        if self._schema is None and folding and folding.is_proven(batch.frame, batch.count):
            return []
        if self._schema and batch.format != "xml":
            raise FlowError(f"a schema checks XML, but these batches are {batch.format}.", self._rules.place)
        if (body := batch.body) in self._passed:
            return []
        faults = blame(body, batch, self._schema or partial(well_formed, format=batch.format))
        if not faults and self._rules.skip_invalid:
            self._passed = [*self._passed[-1:], body]
        return faults


def _described(batch: Batch, tally: Tally) -> str:
    first = tally.record_at(batch.numbers[0], batch.lines[0])
    if batch.key:
        return f"batch {batch.number:,} for {quoted(*batch.key)}, from {first}"
    return f"batch {batch.number:,}, from {first}{key_at(batch.rows, 0)}"


_MOST_HASHES = 600_000  # They take about 50 MB.


def with_unique_keys(pieces: Iterable[Rows], account: Account) -> Iterator[Rows]:
    """Pass rows on, reporting each key that an earlier record has."""
    hashes: set[int] = set()
    earlier, pieces = SpillFile(in_memory=1 << 20), iter(pieces)
    # Hashes that all differ settle it. The keys themselves are looked up only from the first that do not.
    for rows in pieces:
        expected = len(hashes) + len(rows)
        hashes.update(map(hash, rows[KEY]))
        if len(hashes) < expected or expected > _MOST_HASHES:
            hashes.clear()
            yield from _with_keys_looked_up(map(Rows.unpack, earlier), chain([rows], pieces), account)
            return
        earlier.extend([Rows({name: rows[name] for name in (NUMBER, LINE, KEY)}).pack()])
        yield rows


def _with_keys_looked_up(earlier: Iterable[Rows], pieces: Iterable[Rows], account: Account) -> Iterator[Rows]:
    with closing(scratch_database("seen (key TEXT PRIMARY KEY, number, line) WITHOUT ROWID")) as seen:
        for rows in earlier:
            seen.executemany(
                "INSERT INTO seen VALUES (?, ?, ?)", zip(rows[KEY], rows[NUMBER], rows[LINE], strict=True)
            )
        for rows in pieces:
            entries = zip(rows[KEY], rows[NUMBER], rows[LINE], strict=True)
            if seen.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", entries).rowcount < len(rows):
                for at, key in enumerate(rows[KEY]):
                    [first] = seen.execute("SELECT number, line FROM seen WHERE key = ?", [key])
                    if first[0] != rows[NUMBER][at]:
                        cause = f"the key {quoted(key)} is also that of {account.tally.record_at(*first)}."
                        fix = "Remove one of the two, or choose a key that tells them apart."
                        account.report_record("duplicate_key", f"{cause} {fix}", rows, at)
            yield rows


class ExpectChecker:
    """Holds the batches and the tally to a loop's `expect`."""

    def __init__(self, expect: Expect, scope: Scope, account: Account, locale: str) -> None:
        self._expect, self._scope, self._account, self._locale = expect, scope, account, locale
        self._max_batches = self._number(expect.max_batches)
        self._calls_functions = bool(usage_of(expect.each_batch).functions)

    def agreeing(self, block: BatchBlock) -> BatchBlock:
        for batch in block if len(block) < len(block.rows) else ():
            self._check_agreement(batch)
        block.rows.discard(SAME)
        return block

    def _check_agreement(self, batch: Batch) -> None:
        rows = batch.rows
        for value, values in zip(self._expect.same_in_batch, rows.under(SAME).values(), strict=True):
            at = next((at for at, other in enumerate(values) if other != values[0]), None)
            if at is not None:
                first = self._account.tally.record_at(batch.numbers[0], batch.lines[0])
                only = " only in case or blanks" if loosely(values[at]) == loosely(values[0]) else ""
                message = (
                    f"{spelled(value)} differs{only} from that of "
                    f"{first}, which is in the same batch. Make them agree."
                )
                self._account.report_record("batch_disagrees", message, rows, at)

    def passes_all(self, block: BatchBlock) -> bool:
        """Whether `check_batch` is sure to find nothing in any of them."""
        if self._max_batches is not None and 0 <= self._max_batches + 1 - block.first < len(block):
            return False
        if not self._expect.each_batch:
            return True
        if len(block) == 1 or self._calls_functions:
            return False
        batches = as_columns(block, self._scope)
        for condition in self._expect.each_batch:
            batches.leave_unless(condition.tree, True)
        return not batches.alone

    def check_batch(self, batch: Batch) -> None:
        if self._max_batches is not None and batch.number == self._max_batches + 1:
            self._account.report(
                "too_many_batches",
                f"there are more batches than the {self._max_batches:,} that max_batches allows. "
                "Raise it, or make the batches larger.",
            )
        for condition in self._expect.each_batch:
            try:
                message = self._why_unmet(condition, batch)
            except EvaluationError as error:
                message = str(error)
            if message:
                self._account.report("batch_check", f"{_described(batch, self._account.tally)}: {message}")

    def _why_unmet(self, condition: Expression, batch: Batch) -> str | None:
        if condition.holds(scope := self._scope.child(batch=batch)):
            return None
        if totals := ", ".join(f"{name} {total:f}" for name, total in batch.totals.items()):
            cause = f"{spelled(condition)} is false, with {totals}."
        else:
            cause = is_false(condition, [side.evaluate(scope) for side in condition.sides()])
        if batch.count > 1:
            return f"{cause} Correct its records: a failed `expect` always stops the run."
        return f"{cause} Correct it. To set such a record aside, check it in valid_if, with skip_invalid."

    def check_totals(self, amount: Expression | None) -> None:
        """`amount` is what the loop adds up."""
        expect = self._expect
        of_the_whole = (expect.count, expect.sum, expect.at_least, expect.max_filtered)
        if not self._account.tally.is_of_rejects:
            self._check_whole_source(amount)
        elif any(each is not None for each in of_the_whole):
            cause = "it is a reject file, so the totals expected of a whole source are not checked."
            self._account.warn("reject_file", cause)
        self._check_invalid_share()

    def _check_whole_source(self, amount: Expression | None) -> None:
        expect, tally, report = self._expect, self._account.tally, self._account.report
        if (count := self._number(expect.count)) not in (None, tally.read):
            found = counted(tally.read, "record")
            report("wrong_count", f"read {found}, but expected {count:,}. Check the file and the items path.")
        if (total := self._control_total(amount)) not in (None, tally.sum):
            hint = "Check the amounts."
            if left := tally.read - tally.batched:
                hint = f"The sum leaves out {counted(left, 'record')} not batched."
            message = f"the batched records add up to {tally.sum:f}, but expected {total:f}. {hint}"
            report("wrong_sum", message)
        self._check_least(tally.batched)
        self._check_share("filtered", tally.filtered, expect.max_filtered)

    def check_the_rest(self, count: int, lost: Decimal) -> None:
        """Steps have set records aside, which add up to `lost`, and `count` remain."""
        if not self._account.tally.is_of_rejects:
            if self._expect.sum and lost:
                cause = (
                    f"the records that were set aside add up to {lost:f}, so the rest miss the expected sum."
                )
                self._account.report("wrong_sum", f"{cause} Correct them.")
            self._check_least(count)
        self._check_invalid_share()

    def _check_least(self, count: int) -> None:
        if (least := self._number(self._expect.at_least)) is not None and count < least:
            found = f"{counted(count, 'record')} of {self._account.tally.read:,} read"
            self._account.report("too_few", f"batched {found}, but expected at least {least:,}.")

    def _check_invalid_share(self) -> None:
        self._check_share("invalid", self._account.tally.invalid, self._expect.max_invalid)

    def _check_share(self, column: str, count: int, most: Decimal | None) -> None:
        read = self._account.tally.read
        if most is not None and count > most * read:
            self._account.report(
                f"too_many_{column}",
                f"{count:,} of {counted(read, 'record')} {column}, over the {_percent(most)} "
                f"that max_{column} allows. Check the source, or raise the limit.",
            )

    def _control_total(self, amount: Expression | None) -> Decimal | None:
        conventions, expected = self._scope.conventions, self._expect.sum
        if not (expected and amount and isinstance(conventions, Conventions)):
            return self._number(expected)
        try:
            return conventions.total(amount.tree, expected.evaluate(self._scope))
        except EvaluationError as error:
            self._account.report(error.problems[0].code, f"the expected sum: {error}")
            return None

    def _number(self, expression: Expression | None) -> Decimal | None:
        return None if expression is None else number_in(expression.evaluate(self._scope), self._locale)


def checks_passed(rules: Selecting, tally: Tally) -> Iterator[str]:
    """A sentence for each check of a loop whose source was cut with no problem."""
    expect = rules.expect
    if rules.key:
        yield f"No two records share the key {spelled(rules.key)}."
    yield from (f"Every batched record met {spelled(condition)}." for condition in rules.valid_if)
    if not tally.is_of_rejects:
        if expect.count:
            yield f"The source held the expected {counted(tally.read, 'record')}."
        if expect.sum:
            yield f"The amounts added up to the control total, {tally.sum:,f}."
        if expect.at_least:
            yield f"The records were no fewer than {spelled(expect.at_least)}."
        if expect.max_filtered is not None:
            yield f"The filter left out no more than {_percent(expect.max_filtered)} of the records."
    if expect.max_invalid is not None:
        yield f"No more than {_percent(expect.max_invalid)} of the records were invalid."
    if expect.max_batches:
        yield f"The batches were no more than {spelled(expect.max_batches)}."
    yield from (f"Every batch met {spelled(condition)}." for condition in expect.each_batch)
    yield from (f"The records of each batch agreed on {spelled(value)}." for value in expect.same_in_batch)
    if isinstance(rules, Batching) and rules.schema:
        yield f"Every batch was valid against {rules.schema.name}."


def _percent(share: Decimal) -> str:
    return f"{(share * 100).normalize():f}%"
