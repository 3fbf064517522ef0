"""The pipeline of every loop: source, join, filter, cut, sort, fold, check."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain, compress
from typing import Any

from msgspec.structs import replace

from orchestrate.batching.batch import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.check import ExpectChecker, Finisher, checks_passed, with_unique_keys
from orchestrate.batching.cut import Cutting, one_by_one, refilled
from orchestrate.batching.fold import WATCHER, Folding, FoldWatcher, frame_reads
from orchestrate.batching.for_passes import Keeping
from orchestrate.batching.group import Groups
from orchestrate.batching.join import Joiner, OnResiduals
from orchestrate.batching.origin import key_fields, origin_of
from orchestrate.batching.rows import SUM, Rows, exact_sum
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.select import Selector
from orchestrate.batching.sharing import NotedClock
from orchestrate.batching.sift import mapped_again
from orchestrate.batching.spill import spilled
from orchestrate.batching.tally import Account, Aside, Cause, LeftOut, Tally, WithCell
from orchestrate.data import SAME_CONTENT, Needs, Source, source_of
from orchestrate.data.row import NestedRow
from orchestrate.errors import FlowError, OrchestrateError
from orchestrate.expressions import Conventions, Scope
from orchestrate.expressions.origins import Origin, Origins
from orchestrate.options import ignored_options

FOLD_KEYWORDS = {"template": "item", **{name: name for name in ("header", "separator", "footer", "format")}}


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
        watcher: FoldWatcher | None = None,
        pass_needs: Needs | None = None,
        on_residuals: OnResiduals = None,
        origin: Origin | None = None,  # That of its records, if the caller needs it too.
    ) -> None:
        self._pass_needs, self._on_residuals, self._origin = pass_needs, on_residuals, origin
        self._reading = ExitStack()  # An error that is kept would keep its worker processes too.
        scope = scope.replace(now=NotedClock(scope.now))
        self._watcher, scope = watcher, scope.child(**{WATCHER: watcher}) if watcher else scope
        self._rules, self._scope, self._name = rules, scope, name
        self._keep_items, self._will_write, self._lazy = keep_items, will_write, lazy
        self._locale = rules.locale or scope.locale
        self._reads_total = isinstance(rules, Batching) and frame_reads(rules, "total", surely=lazy)
        whole_groups = isinstance(rules, Batching) and rules.whole_groups
        self._account = Account(name, skip_invalid=rules.skip_invalid, whole_groups=whole_groups, lazy=lazy)

    @property
    def tally(self) -> Tally:
        return self._account.tally

    @property
    def left_out(self) -> dict[Cause, LeftOut]:
        """The records that were filtered or dropped, by cause."""
        return self._account.left_out

    def checks_passed(self) -> list[str]:
        """What has been shown of a source that was cut to its end, in an auditor's words."""
        return list(checks_passed(self._rules, self.tally))

    def name_cells(self, with_cell: WithCell) -> None:
        self._account.with_cell = with_cell

    def set_aside(self) -> Iterator[Aside]:
        return self._account.asides()

    def cut(self, source: Source) -> Iterator[Batch]:
        for block in self.blocks(source):
            yield from block

    def join_only(self, source: Source) -> None:
        """Read the source just for what its join leaves over."""
        assert self._rules.join
        self._begin(source)
        joiner = Joiner(self._rules.join, self._scope, self._name, self._account, self._on_residuals)
        deque(joiner.chunks(source, Needs(namespaces=self._scope.namespaces)), maxlen=0)

    def _begin(self, source: Source) -> None:
        self._account.source = source.name or self._name
        origin = self._origin or origin_of(self._rules, self._scope, source)
        keys = key_fields(self._rules, self._name)
        self._scope = self._scope.replace(
            origins=self._scope.origins.in_loop(origin, self._scope.locale, self._locale, keys)
        )
        if self._scope.dialect.reads_any_spelling:
            scope = self._scope.replace(locale=self._locale)
            mapped = partial(mapped_again, self._rules, scope, self._name, source)
            self._scope = scope.replace(conventions=Conventions(scope, self._name, mapped))

    def blocks(self, source: Source) -> Iterator[BatchBlock]:
        """Finished batches in order. Problems are raised together at the end, or at once if lazy."""
        self._begin(source)
        with self._accounting() as expectations:
            if isinstance(self._rules, Batching):
                folding = Folding(self._rules, self._scope, self._name, source, self._keep_items)
                drafts = self._drafts(self._rules, source, folding, expectations)
            else:
                folding = None
                keeping = Keeping(self._pass_needs, source, bool(self._rules.join or self._rules.map))
                rows = self._valid_rows(source, keeping, None)
                drafts = one_by_one(rows, self._rules, self._locale, keeping)
                drafts = _singly(drafts) if self._lazy else drafts
            yield from self._finished(drafts, folding, expectations)
            self._report_watched()
            self.tally.is_of_rejects = source.is_reject_file
            # A few rejects may well lack a field that the rest of their source had.
            tell = self._account.warn if source.is_reject_file else self._account.report
            for problem in self._watcher.never_seen() if self._watcher else ():
                tell(*problem)
            expectations.check_totals(self._rules.sum)
            for note in source.notes:
                if note.code == SAME_CONTENT and self._will_write:
                    self.tally.warnings.remove(note)
                    self._account.report(note.code, note.message)

    def _report_watched(self) -> None:
        for problem in self._watcher.problems() if self._watcher else ():
            self._account.report(*problem)

    def subset(self, batch: Batch, positions: Sequence[int]) -> Batch:
        """Some of a batch's records, under their own header and footer."""
        part = batch.with_rows(batch.rows.take(positions))
        return self._finisher.refolded_within_cap(part) if self._finisher else part

    def without(
        self, batches: Iterable[Batch], tally: Tally, aside: Mapping[int, Cause], held_before: int = 0
    ) -> Iterator[Batch]:
        """The same batches less some records, given by number with the cause of each.

        Those that the destination holds, now or `held_before`, still count towards what the loop expects.
        """
        account, held_amounts = self._account, list[Decimal]()
        account.tally = replace(tally, batched=0, batches=0, warnings=list(tally.warnings))

        def lessened(batch: Batch) -> Batch:
            if self._rules.expect.sum:
                are_held = (n in aside and aside[n].column != "invalid" for n in batch.numbers)
                held_amounts.append(exact_sum(compress(batch.rows[SUM], are_held)))
            return account.less_numbered(batch, aside)

        with self._accounting() as expectations:
            kept = account.with_whole_groups(map(lessened, batches))
            if isinstance(self._rules, Batching) and any(
                cause.column != "invalid" for cause in aside.values()
            ):
                kept = refilled(kept, self._rules, self._scope)
            yield from chain.from_iterable(self._finished(map(BatchBlock.of, kept), None, expectations))
            if invalid := account.tally.invalid - tally.invalid:
                remaining = exact_sum([account.tally.sum or Decimal(0), *held_amounts])
                lost = exact_sum([tally.sum or Decimal(0), remaining.copy_negate()])
                expectations.check_the_rest(tally.batched + held_before - invalid, lost)

    @cached_property
    def _finisher(self) -> Finisher | None:
        if not isinstance(self._rules, Batching):
            return None
        return Finisher(self._rules, self._scope, self._account)

    @contextmanager
    def _accounting(self) -> Iterator[ExpectChecker]:
        account = self._account
        account.tally.sum = None if self._rules.sum is None else exact_sum([])
        try:
            yield ExpectChecker(self._rules.expect, self._scope, account, self._locale)
            account.tally.check()
        finally:
            self._reading.close()
            # After an error or an early stop, the records that were still on their way count as unread.
            account.tally.read = account.tally.accounted
            account.explain()
        account.raise_problems()

    def _drafts(
        self, rules: Batching, source: Source, folding: Folding, expect: ExpectChecker
    ) -> Iterator[BatchBlock]:
        groups = Groups(rules, self._locale) if rules.group_by or rules.keep_together else None
        pieces = self._valid_rows(source, folding, groups)
        if groups:
            gathered = groups.gather(pieces, self._account, will_write=self._will_write)
            pieces = (self._account.less_broken_groups(self._uncut(rows, folding)).rows for rows in gathered)
        cutting = Cutting(rules, self._scope, self._account, folding, groups)
        drafts = cutting.drafts(pieces, reads_total=self._reads_total)
        if self._lazy:
            reports_early = rules.expect.same_in_batch or rules.skip_invalid or self._watcher
            drafts = _singly(drafts) if reports_early else _with_the_last_apart(drafts)
        if rules.expect.same_in_batch:
            drafts = map(expect.agreeing, drafts)
        if self._finisher and rules.skip_invalid:
            return self._finisher.less_spoiling_records(drafts, folding)
        return drafts

    def _valid_rows(
        self, source: Source, folding: Folding | Keeping, groups: Groups | None
    ) -> Iterator[Rows]:
        selector = Selector(
            self._rules, self._scope, self._name, self._account, folding, groups, self._on_residuals
        )
        less_invalid, selected = self._account.less_invalid, selector.select(source, is_lazy=self._lazy)
        self._reading.callback(selected.close)
        pieces = (less_invalid(self._uncut(rows, folding), faults).rows for rows, faults in selected)
        return with_unique_keys(pieces, self._account) if self._rules.key else pieces

    def _uncut(self, rows: Rows, folding: Folding | Keeping) -> Batch:
        """Wrap rows that are not cut yet as a batch, so that records can be set aside from them."""
        return Batch(rows, folding.frame, primary=self._rules.primary)

    def _finished(
        self, drafts: Iterator[BatchBlock], folding: Folding | None, expect: ExpectChecker
    ) -> Iterator[BatchBlock]:
        tally, finisher, total = self.tally, self._finisher, None
        if self._reads_total:
            total, drafts = spilled(drafts)
        # The source of a streaming plain loop may depend on the pass before, so it is never read ahead.
        for block in _with_last_marked(drafts) if finisher or not self._lazy else drafts:
            block.whole.number, block.whole.total = tally.batches + 1, total
            is_finished = (finisher is None or finisher.finish_all(block, folding)) and expect.passes_all(
                block
            )
            if not self._lazy:
                sound = [block] if is_finished else self._sound_among(block, folding, expect)
                self._count(block.rows, len(block))
                yield from sound
                continue
            for batch in block:  # A stream counts each, and stops at its problems, only when it is asked for.
                sound = [one := BatchBlock(batch, (len(batch.rows),))]
                if not is_finished or self._watcher:
                    sound = self._sound_among(one, folding, expect)
                self._count(batch.rows, 1)
                yield from sound

    def _count(self, rows: Rows, batches: int) -> None:
        tally, columns = self._account.tally, rows.columns
        tally.batches += batches
        tally.batched += len(rows)
        if tally.sum is not None:
            tally.sum = exact_sum([tally.sum, *columns[SUM]])

    def _sound_among(
        self, block: BatchBlock, folding: Folding | None, expect: ExpectChecker
    ) -> list[BatchBlock]:
        """Finish and check the batches one by one."""
        finisher, sound = self._finisher, []
        for batch in block:
            if finisher is None or finisher.finish(batch, folding):
                sound.append(batch)
            if self._lazy:
                self._report_watched()
            expect.check_batch(batch)
        if len(block) == 1 or len(sound) < len(block):
            return list(map(BatchBlock.of, sound))
        if sound[0].frame is not block.whole.frame:
            block.frames = [batch.frame for batch in sound]
        return [block]


def _singly(blocks: Iterator[BatchBlock]) -> Iterator[BatchBlock]:
    return map(BatchBlock.of, chain.from_iterable(blocks))


def _with_the_last_apart(blocks: Iterator[BatchBlock]) -> Iterator[BatchBlock]:
    """In a stream, only one batch may wait for the source to show whether it is the last."""
    for block in blocks:
        if len(block) > 1:
            yield block.less_the_last()
        yield BatchBlock.of(block.batch(len(block) - 1))


def _with_last_marked(blocks: Iterator[BatchBlock]) -> Iterator[BatchBlock]:
    current = next(blocks, None)
    while current is not None:
        current.whole.is_last = False
        try:
            following = next(blocks, None)
        except OrchestrateError:
            if len(current) > 1:  # Only the last had to wait, so the tally shows how far the source was read.
                yield current.less_the_last()
            raise
        current.whole.is_last = following is None
        yield current
        current = following


def _with_cell(source: Source, reason: str, record: Any, _number: int) -> str:
    if not isinstance(record, NestedRow):
        return reason
    from orchestrate.data.tables.locating import with_its_cell

    return with_its_cell(reason, source.layout, record)


class Batches(Iterator[Batch]):
    """Batches as they are cut. The tally and its warnings are complete after the last."""

    def __init__(self, cutter: Cutter, source: Source) -> None:
        self._cutter, self._batches = cutter, cutter.cut(source)
        cutter.name_cells(partial(_with_cell, source))

    def __next__(self) -> Batch:
        return next(self._batches)

    @property
    def tally(self) -> Tally:
        return self._cutter.tally

    def set_aside(self) -> Iterator[Aside]:
        """The records that `skip_invalid` has left out, each with its reason."""
        return self._cutter.set_aside()


def batches(
    source: object,
    *,
    inputs: Mapping[str, Any] | None = None,
    namespaces: Mapping[str, str] | None = None,
    **options: Any,
) -> Batches:
    """Cut any source, iterable or frame lazily, with the options of a batch loop.

    `header`, `template`, `separator`, `footer` and `format` stand for the fold's. A wrong option raises
    FlowError at once; bad data raises InputError when it is reached.
    """
    fold = {part: options.pop(keyword) for keyword, part in FOLD_KEYWORDS.items() if keyword in options}
    if fold and "fold" in options:
        raise FlowError("give the fold's parts either in fold or as keywords, not both.")
    if isinstance(source, str) and os.path.isfile(source):
        raise FlowError(f"that is a file's name. For its records, pass orchestrate.read({source!r}).")
    rules = Batching(**{"fold": fold, **options})
    if problems := ignored_options(rules):
        raise FlowError(problems)
    scope = Scope({"inputs": inputs or {}}, namespaces=namespaces or {}, origins=Origins({}, {}))
    cutter = Cutter(rules, scope, "batches", keep_items=True, will_write=False, lazy=True)
    return Batches(cutter, source_of(source))
