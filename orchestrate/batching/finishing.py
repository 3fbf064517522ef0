"""Giving a batch its own header and footer, and checking the body that results."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from orchestrate.batching.batch import Batch
from orchestrate.batching.checks import Check, blame, schema_check, well_formed
from orchestrate.batching.cutting import limit
from orchestrate.batching.expectations import described
from orchestrate.batching.fold import Folder, refolded
from orchestrate.batching.frames import varies
from orchestrate.batching.rules import Batching
from orchestrate.batching.sieve import Sieve
from orchestrate.batching.tally import Account
from orchestrate.errors import EvaluationError, FlowError, InputError
from orchestrate.expressions import Scope


class Finisher:
    def __init__(self, rules: Batching, scope: Scope, account: Account, sieve: Sieve) -> None:
        self._rules, self._scope, self._account, self._sieve = rules, scope, account, sieve
        self._varies = varies(rules.fold)
        self._max_bytes = limit(rules.max_bytes, scope, "max_bytes")
        self._reported: set[str] = set()
        self._passed: list[bytes] = []  # The latest bodies that sifting found sound, to spare a second check.

    @cached_property
    def _schema(self) -> Check | None:
        return schema_check(self._rules.schema) if self._rules.schema else None

    def sifted(self, drafts: Iterator[Batch], folder: Folder) -> Iterator[Batch]:
        """The drafts less the records that spoil their bodies. This comes first, as a batch may vanish."""
        rules = self._rules
        kept = (batch for at, draft in enumerate(drafts, 1) if (batch := self._sift(draft, at, folder)).count)
        may_split = (rules.group_by and not rules.keep_together) or rules.break_at or rules.break_after
        groups_span_batches = may_split and (rules.size or rules.max_bytes)
        yield from self._sieve.with_whole_groups(kept) if groups_span_batches and rules.whole_groups else kept

    def finish(self, batch: Batch, folder: Folder | None) -> bool:
        """Fold a numbered batch, report what is wrong with it, and say whether it is sound."""
        try:
            if self._varies:
                self.refolded_within_cap(batch)
        except InputError as error:
            self._account.report(error.problems[0].code, f"{described(batch)}: {error}")
            return False
        faults = self._faults(batch, folder)
        for position, message in faults:
            if position is not None:
                self._account.report_record("invalid_record", message, batch.rows, position)
            elif message not in self._reported:
                self._reported.add(message)
                fix = "No single record is the cause: check the header, the separator and the footer."
                self._account.report("bad_body", f"{described(batch)}: {message} {fix}")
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

    def _sift(self, draft: Batch, number: int, folder: Folder) -> Batch:
        draft = self._sieve.less_broken_groups(draft)
        while draft.count:
            trial = replace(draft, number=number, total=number, is_last=False)
            try:
                if self._varies:
                    trial.frame = refolded(trial, self._rules.fold, self._scope)
            except EvaluationError:
                break  # It fails again when the batch is finished, and is reported then.
            reasons: dict[int, str] = {}
            for position, message in self._faults(trial, folder):
                if position is not None:
                    reasons[position] = f"{reasons.get(position, '')} {message}".lstrip()
            if not reasons:
                break
            draft = self._sieve.less_broken_groups(self._sieve.less_invalid(draft, reasons))
        return draft

    def _faults(self, batch: Batch, folder: Folder | None) -> list[tuple[int | None, str]]:
        if self._schema is None and folder and folder.is_proven(batch):
            return []
        if self._schema and batch.format != "xml":
            raise FlowError(f"a schema checks XML, but these batches are {batch.format}.", self._rules.place)
        if (body := batch.body) in self._passed:
            return []
        faults = blame(body, batch, self._schema or partial(well_formed, format=batch.format))
        if not faults and self._rules.skip_invalid:
            self._passed = [*self._passed[-1:], body]
        return faults
