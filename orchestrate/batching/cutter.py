"""The pipeline of every loop: source, join, filter, cut, sort, fold, check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from msgspec.structs import replace

from orchestrate.batching.batch import Batch, Frame
from orchestrate.batching.cutting import Cutting, one_by_one
from orchestrate.batching.expectations import Expectations, with_unique_keys
from orchestrate.batching.finishing import Finisher
from orchestrate.batching.fold import Folder, frame_reads
from orchestrate.batching.grouping import Groups
from orchestrate.batching.rows import SUM, Rows, exact_sum
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.selection import Selector
from orchestrate.batching.sieve import Sieve, spooled
from orchestrate.batching.tally import Account, Aside, Cause, Tally
from orchestrate.data import Source
from orchestrate.expressions import Scope


class Cutter:
    """Cuts one source by one loop's rules, and accounts for its records."""

    def __init__(
        self,
        rules: Selecting,
        scope: Scope,
        name: str,
        *,
        keep_items: bool,
        will_write: bool,
        lazy: bool = False,
    ) -> None:
        self._rules, self._scope, self._name = rules, scope, name
        self._keep_items, self._will_write, self._lazy = keep_items, will_write, lazy
        self._locale = rules.locale or scope.locale
        self._reads_total = isinstance(rules, Batching) and frame_reads(rules, "total", surely=lazy)
        self._account = Account(name, skip_invalid=rules.skip_invalid, lazy=lazy)
        whole_groups = isinstance(rules, Batching) and rules.whole_groups and rules.skip_invalid
        self._sieve = Sieve(self._account, whole_groups=whole_groups)

    @property
    def tally(self) -> Tally:
        return self._account.tally

    @property
    def left_out(self) -> dict[Cause, Sequence[int]]:
        """The numbers of the records that were filtered or dropped, by cause."""
        return self._account.left_out()

    def set_aside(self) -> Iterator[Aside]:
        return self._account.asides()

    def cut(self, source: Source) -> Iterator[Batch]:
        """Finished batches in order. Problems are raised together at the end, or at once if lazy."""
        self._account.source = source.name or self._name
        with self._accounting() as expectations:
            if isinstance(self._rules, Batching):
                folder = Folder(self._rules, self._scope, self._name, source, self._keep_items)
                drafts = self._drafts(self._rules, source, folder, expectations)
            else:
                folder = None
                drafts = one_by_one(self._valid_rows(source, None, None), self._rules, self._locale)
            yield from self._finished(drafts, folder, expectations)
            expectations.check_totals()

    def subset(self, batch: Batch, positions: Sequence[int]) -> Batch:
        """Some of a batch's records, under their own header and footer."""
        part = batch.with_rows(batch.rows.take(positions))
        return self._finisher.refolded_within_cap(part) if self._finisher else part

    def without(
        self, batches: Iterable[Batch], tally: Tally, aside: Mapping[int, tuple[str, str]]
    ) -> Iterator[Batch]:
        """The same batches less some records, given by number with a column of the tally and a reason."""
        self._account.tally = replace(tally, batched=0, batches=0, warnings=list(tally.warnings))
        with self._accounting() as expectations:
            lessened = (self._sieve.less_numbered(batch, aside) for batch in batches)
            yield from self._finished(self._sieve.with_whole_groups(lessened), None, expectations)
            expectations.check_invalid_share()

    @cached_property
    def _finisher(self) -> Finisher | None:
        if not isinstance(self._rules, Batching):
            return None
        return Finisher(self._rules, self._scope, self._account, self._sieve)

    @contextmanager
    def _accounting(self) -> Iterator[Expectations]:
        account = self._account
        account.tally.sum = None if self._rules.sum is None else exact_sum([])
        try:
            yield Expectations(self._rules.expect, self._scope, account, self._locale)
            account.tally.check()
        finally:
            # After an error or an early stop, the records that were still on their way count as unread.
            account.tally.read = account.tally.accounted
            account.explain()
        account.raise_problems()

    def _drafts(
        self, rules: Batching, source: Source, folder: Folder, expect: Expectations
    ) -> Iterator[Batch]:
        groups = Groups(rules, self._locale) if rules.group_by or rules.keep_together else None
        pieces = self._valid_rows(source, folder, groups)
        if groups:
            gathered = groups.gather(pieces, self._account, will_write=self._will_write)
            pieces = (self._sieve.less_broken_groups(self._loose(rows, folder)).rows for rows in gathered)
        cutting = Cutting(rules, self._scope, self._account, folder, groups)
        drafts = cutting.drafts(pieces, reads_total=self._reads_total)
        if rules.expect.same_in_batch:
            drafts = map(expect.agreeing, drafts)
        return self._finisher.sifted(drafts, folder) if self._finisher and rules.skip_invalid else drafts

    def _valid_rows(self, source: Source, folder: Folder | None, groups: Groups | None) -> Iterator[Rows]:
        selector = Selector(self._rules, self._scope, self._name, self._account, folder, groups)
        less_invalid, selected = self._sieve.less_invalid, selector.select(source)
        pieces = (less_invalid(self._loose(rows, folder), faults).rows for rows, faults in selected)
        return with_unique_keys(pieces, self._account) if self._rules.key else pieces

    def _loose(self, rows: Rows, folder: Folder | None) -> Batch:
        """Rows that are not cut yet, in the form from which records can be set aside."""
        join = self._rules.join
        return Batch(rows, folder.frame if folder else Frame(), primary=join.primary if join else None)

    def _finished(
        self, drafts: Iterator[Batch], folder: Folder | None, expect: Expectations
    ) -> Iterator[Batch]:
        tally, finisher, total = self.tally, self._finisher, None
        if self._reads_total:
            total, drafts = spooled(drafts)
        # The source of a streaming plain loop may depend on the pass before, so it is never read ahead.
        for batch in _with_last_marked(drafts) if finisher or not self._lazy else drafts:
            batch.number, batch.total = tally.batches + 1, total
            is_sound = finisher is None or finisher.finish(batch, folder)
            expect.check_batch(batch)
            tally.batches += 1
            tally.batched += batch.count
            if tally.sum is not None:
                tally.sum = exact_sum([tally.sum, *batch.rows[SUM]])
            if is_sound:
                yield batch


def _with_last_marked(batches: Iterator[Batch]) -> Iterator[Batch]:
    current = next(batches, None)
    while current is not None:
        following = next(batches, None)
        current.is_last = following is None
        yield current
        current = following
