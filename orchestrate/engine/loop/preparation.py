"""Getting a loop's batches: cut and spooled the first time, and taken from the spool ever after."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain, groupby
from typing import Any

from orchestrate.batching import Batch, Batching, Cutter
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.origin import all_mapped, key_fields, origin_of
from orchestrate.batching.rules import per_record
from orchestrate.batching.sift import FILTERED
from orchestrate.data import Document, Layout, Source, encode, source_of
from orchestrate.engine.calls.carrying import taken_up_by
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.effects import SetAside
from orchestrate.engine.loop.concealing import all_revealed, concealed, may_conceal, revealed
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.loop.origin import in_the_spool, outer_place
from orchestrate.engine.loop.used_filters import note_use_in_vain, refuse_if_used_up
from orchestrate.engine.preflight import with_cell_in
from orchestrate.engine.sequence import placed
from orchestrate.errors import InputError, OrchestrateError
from orchestrate.expressions import Expression, Scope, usage_of
from orchestrate.expressions.origins import Origin
from orchestrate.ledger.entries import AsideEntry, BatchEntry, Changes, LeftOutEntry, LoopEntry, WriteEntry
from orchestrate.ledger.journal import stored_pages
from orchestrate.ledger.layouts import FileLayouts, StreamedLayout, keep_layout, kept_layout
from orchestrate.ledger.rejects import aside_address
from orchestrate.options import everything_in, opened

_FEWEST_TOGETHER = 16  # Batches in a block of a loop that writes. Fewer are large, and gain from threads.


def cutter_for(loop: LoopModel, context: Context, origin: Origin | None = None) -> Cutter:
    rules = loop.rules()
    keep_items = loop.may_write or rules.skip_invalid or _reads_items(loop)
    keep_items |= any(isinstance(step, LoopModel) for step in loop.steps_inside)
    will_write = loop.may_write and context.session.mode != "plan"
    return Cutter(
        rules,
        context.scope,
        loop.name,
        keep_items=keep_items,
        will_write=will_write,
        lazy=loop.stream,
        watcher=loop.watcher(context),
        pass_needs=loop.pass_needs(context.scope) if loop.computes_in_blocks else None,
        on_residuals=loop.on_residuals(context),
        origin=origin,
    )


def _reads_items(loop: LoopModel) -> bool:
    """Whether a pass needs its batch's records, and not only the body that they were folded into."""
    # A function that is called for each record is not given the batch.
    of_records = [*per_record(loop)] if isinstance(loop, Batching) else []
    usage = usage_of(part for part in everything_in(loop) if not any(part is each for each in of_records))
    if not isinstance(loop, Batching) or usage.functions:
        return loop.has_work
    hands_the_batch_on = usage.reads("data", loop.name, "batch") and bool(loop.steps)
    return hands_the_batch_on or usage.may_use("first", "items")


def _outputs_read_by(condition: Expression, context: Context) -> Iterator[Any]:
    """The plain values that it reads from earlier steps. A held one raises, so the loop waits for it."""
    for step, *output in condition.usage.outputs:
        with suppress(LookupError, OrchestrateError):
            if isinstance(value := context.data[step][output[0]], list | dict | str | Decimal | int):
                yield value


def _may_run_as_cut(loop: LoopModel, source: Source, context: Context) -> bool:
    """Whether its passes only gather or store a document's records, and need not wait for the last.

    The outbox keeps what is stored out of sight until that has passed its checks.
    """
    if context.current or not isinstance(getattr(source, "document", None), Document):
        return False
    if context.session.flow.may_write and not (loop.computes_in_blocks and context.address == loop.name):
        return False
    usage = loop.pass_usage
    if usage.functions and loop.computes_in_blocks and not isinstance(loop, Batching):
        reads_the_total = ("data",) in usage.paths or usage.reads("data", loop.name)
    else:
        reads_the_total = usage.may_use("total", "isLast")
    needs_the_total = reads_the_total or loop.tolerate is not None
    return loop.has_quiet_passes and not (loop.stream or loop.rules().skip_invalid or needs_the_total)


class Preparation:
    def __init__(self, loop: LoopModel, context: Context) -> None:
        self.loop, self.context = loop, context
        self.journal = context.session.journal
        self.address = context.address
        self._source = loop.source(context)
        outer = partial(outer_place, context.scope.origins, loop.rules())
        watched_as = self.address if context.current is None else ""
        self._origin = origin_of(loop.rules(), context.scope, self._source, watched_as, outer)
        self.runs_as_cut = _may_run_as_cut(loop, self._source, context)
        self.is_spooled = context.session.flow.may_write or not self.runs_as_cut
        self.entry = self._opened()
        self._streamed_layout = StreamedLayout(self.journal, self.address)
        self._is_cut_again = False  # From the spool, so the source has not shown its layout.

    @cached_property
    def _cutter(self) -> Cutter:
        cutter, source = cutter_for(self.loop, self.context, self._origin), self._source
        cutter.name_cells(partial(with_cell_in, self.context, lambda: source.layout))
        return cutter

    def scope_of_passes(self) -> Scope:
        scope = self.context.scope
        locale = self.loop.rules().locale or scope.locale
        keys = key_fields(self.loop.rules(), self.loop.name)
        return scope.replace(origins=scope.origins.in_loop(self.origin_of_passes, scope.locale, locale, keys))

    @cached_property
    def origin_of_passes(self) -> Origin:
        rules = self.loop.rules()
        if (given := self._origin.sides.get("")) and (place := all_mapped(rules, self.context.scope, given)):
            return place.origin
        is_made_once = rules.map or not (rules.join or self._source.is_repeatable)
        is_whole = self.is_spooled and not (self.loop.stream or self.runs_as_cut)
        return in_the_spool(self._origin, self._with_layouts) if is_made_once and is_whole else self._origin

    def _with_layouts(self) -> Iterator[tuple[Batch, Layout]]:
        """Its spooled records, with the layout of their file."""
        layouts = FileLayouts(self.entry, kept_layout(self.journal, self.address) or Layout())
        for block in self._loaded(self._spooled()):
            yield block.whole, layouts.layout_of(block.whole.numbers[0])

    def note_conventions(self) -> None:
        """Leave what has been found in the columns for the reject files."""
        said = self._origin.said() | self.origin_of_passes.said()
        layout = kept_layout(self.journal, self.address) if said else None
        if layout and not said.items() <= layout.conventions.items():
            keep_layout(self.journal, self.address, replace(layout, conventions=layout.conventions | said))

    def _opened(self) -> LoopEntry:
        """The entry of an earlier session, if its batches still hold, else a new one."""
        fingerprint = self._fingerprint()
        if (earlier := self.journal.get(LoopEntry, self.address)) is not None:
            has_changed = earlier.fingerprint != fingerprint
            if self.is_spooled and not has_changed and (earlier.complete or self.loop.stream):
                return earlier
            if has_changed and self.journal.under(WriteEntry, self.address):
                raise InputError(
                    "its items have changed since it sent some of them, so it cannot tell which are new. "
                    "What it sent stands. Load the others in a new run.",
                    code="source_changed",
                )
            self.journal.forget_loop(self.address)
            self.context.session.built.clear()
        entry = self._new_entry(fingerprint)
        self.journal.put(entry)
        return entry

    def _fingerprint(self) -> str | None:
        """Hash what decides which records belong: the source, and the outputs that the filter reads.

        A retry can change those outputs, by mending the steps that give them.
        """
        fingerprint, condition = self._source.fingerprint(), self.loop.rules().filter
        if condition is None or self.context.current is not None:
            return fingerprint
        outputs = list(_outputs_read_by(condition, self.context))
        of_outputs = source_of(outputs).fingerprint() if outputs else None
        return f"{fingerprint} {of_outputs}" if of_outputs else fingerprint

    def _new_entry(self, fingerprint: str | None) -> LoopEntry:
        loop, outer = self.loop, self.context.current
        takes_up, takes_all = taken_up_by(self.context, self._source)
        return LoopEntry(
            self.address,
            loop.name,
            list(self.context.order),
            source=self._source.name or loop.name,
            outer=(outer.part.loop, outer.part.batch, outer.part.number) if outer else None,
            may_write=loop.may_write,
            listed=loop.carries_records or outer is None,
            has_records=loop.carries_records,
            fingerprint=fingerprint,
            takes_up=takes_up,
            takes_all=takes_all,
            writes_last=not self.context.has_other_writes_due,
            group_parts=loop.group_parts,
        )

    def blocks(self) -> Generator[BatchBlock, None, None]:
        """Unless the loop streams or runs as it is cut, everything is cut and checked before this returns."""
        if not self.entry.complete:
            cut = self._spooling(self._cutter.blocks(self._source))
            if self.loop.stream or (self.loop.has_work and self.runs_as_cut):
                return cut
            deque(cut, maxlen=0)
        if aside := self.context.cached(Cached.SET_ASIDE, self.address):
            self.context.cache(Cached.SET_ASIDE, self.address, None)
            self._set_aside(aside)
        if (
            self.loop.skip_unchanged
            and self.entry.tally
            and not (self.entry.tally.batches or self.entry.changes)
        ):
            self._count_all_as_gone()
        return self._loaded(self._spooled())

    def _count_all_as_gone(self) -> None:
        """With no batch there is no write to rehearse, which is what counts the changes otherwise."""
        session = self.context.session
        if self.entry.outer or session.again or session.mode == "sandbox":
            return
        routes = (
            getattr(part, name, None)
            for part in everything_in(self.loop)
            for name in ("url", "query", "headers", "destination")
        )
        paths = usage_of(opened(list(routes))).paths
        inputs = {path[1] for path in paths if path[0] == "inputs" and path[1:]}
        step = self.context.step_path
        gone = None if self.entry.is_of_rejects else self.journal.count_keys_sent_from(step, inputs)
        self.entry.changes = Changes(0, 0, 0, gone)
        self.journal.put(self.entry)

    def is_in_blocks(self) -> bool:
        """Whether its batches are many and small, and so came out of the spool in blocks."""
        tally = self.entry.tally
        return bool(tally and tally.batches >= _FEWEST_TOGETHER) and any(n > 1 for _, n in self._spooled())

    def _spooled(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each place in the spool, with the number of batches there."""
        rows = (row for page in stored_pages(self.journal, self.address) for row in page if row.spooled)
        for where, together in groupby(rows, lambda row: (row.spooled or ())[:3]):
            yield where, sum(row.batches for row in together)

    def _loaded(self, spooled: Iterable[tuple[tuple[int, ...], int]]) -> Generator[BatchBlock, None, None]:
        total = self.entry.tally.batches if self.entry.tally else None
        for where, batches in spooled:
            block = self.journal.load_block(where, batches)
            block.whole.total = total
            yield from all_revealed(block, self.loop.rules(), self.context)

    def _set_aside(self, aside: SetAside) -> None:
        """Take out the records that a rehearsal found wanting."""
        if self.journal.under(WriteEntry, self.address) or self.entry.tally is None:
            reason = next(iter(aside.values())).text
            raise InputError(f"a record can no longer be set aside, as sending has begun: {reason}")
        spooled = list(self._spooled())
        filtered = self.journal.find(LeftOutEntry, loop=self.address) if self.entry.is_sifted else []
        held = sum(len(e.numbers) for e in filtered if e.column == "filtered" and e.code != FILTERED.code)
        self.entry.complete = False
        self.entry.is_sifted |= any(cause.column != "invalid" for cause in aside.values())
        self.journal.put(self.entry)
        self.journal.forget_loop(self.address, keep_left_out=True)
        self.context.session.built.clear()
        self._cutter = cutter_for(self.loop, self.context, self._origin)
        self._is_cut_again = True
        kept = self._cutter.without(chain.from_iterable(self._loaded(spooled)), self.entry.tally, aside, held)
        deque(self._spooling(map(BatchBlock.of, kept)), maxlen=0)

    def _spooling(self, blocks: Iterator[BatchBlock]) -> Generator[BatchBlock, None, None]:
        control, outermost = self.context.session.control, self.context.current is None
        try:
            for block in blocks:
                self._spool_all(block)
                if outermost and not self.loop.stream and (len(block.rows) > 100 or block.first % 100 == 0):
                    control.check(self.address)
                    control.tell("reading", self.loop.name, self._cutter.tally.read)
                yield block
            self._check_the_filter(has_failed=False)
            self.entry.complete = True
            # Cutting again, less what is set aside or held already, does not repeat the checks.
            self.entry.checks = self.entry.checks or self._cutter.checks_passed()
        except OrchestrateError as error:
            self._check_the_filter(has_failed=True)
            raise placed(error, self.context, prefix=not outermost) from None
        finally:
            self._record_tally()

    def _check_the_filter(self, has_failed: bool) -> None:
        if self.context.current is not None or self._is_cut_again:
            return
        use = self.loop.rules().filter, self.entry.source, self._cutter.tally
        is_a_plan = self.context.session.mode == "plan"
        if not has_failed:
            refuse_if_used_up(*use, will_run=not is_a_plan)
        if is_a_plan or (has_failed and not self.loop.stream):
            note_use_in_vain(*use)

    def _spool_all(self, block: BatchBlock) -> None:
        conceals = self.is_spooled and may_conceal(self.loop.rules(), self.context)
        is_held_together = len(block) >= _FEWEST_TOGETHER and self.loop.holds_in_blocks
        if len(block) == 1 or (self.loop.may_write and not is_held_together) or conceals:
            for batch in block:
                self._spool(batch)
        else:
            will_write = self.loop.may_write and self.context.session.mode != "plan"
            self.journal.add_block(self.address, block, self.is_spooled, will_write)

    def _spool(self, batch: Batch) -> None:
        earlier = self.journal.get(BatchEntry, self.address, batch.number) if self.loop.stream else None
        if earlier is None:
            spooled = concealed(batch, self.loop.rules(), self.context) if self.is_spooled else None
            self.journal.add_batch(self.address, batch, spooled)
            if self.loop.stream:
                self._streamed_layout.update(self._source.layout)
        elif earlier.spooled and self._as_spooled(earlier.spooled).pack() != batch.pack():
            cause = f"batch {batch.number} is not what it was before, so the source has changed."
            raise InputError(f"{cause} Start a new run.", self.entry.source, code="source_changed")
        if self.loop.stream:
            self._note_tally()
            self.journal.put(self.entry)

    def _as_spooled(self, where: tuple[int, ...]) -> Batch:
        return revealed(self.journal.load_batch(where), self.loop.rules(), self.context)

    def _note_tally(self) -> None:
        """An earlier session may have streamed further than this one has."""
        earlier, tally = self.entry.tally, self._cutter.tally
        if self.loop.stream and not self.entry.complete:  # Records that were read ahead are in no column yet.
            tally = copy(tally)
            tally.read = tally.accounted
        if not (self.loop.stream and earlier and earlier.batched > tally.batched):
            self.entry.tally = tally

    def _record_tally(self) -> None:
        cutter, journal = self._cutter, self.journal
        self._note_tally()
        for aside in cutter.set_aside():
            journal.put(AsideEntry(self.address, aside.number, aside.line, aside.reason, aside.key))
            if aside.record is not None:
                journal.keep(aside_address(self.address, aside.number), encode(aside.record))
        for cause, left in cutter.left_out.items():
            for page in left.pages():
                journal.put(LeftOutEntry(self.address, cause.text, cause.column, *page, code=cause.code))
        is_furthest = not self.entry.tally or cutter.tally.batched >= self.entry.tally.batched
        has_read = cutter.tally.read and not self._is_cut_again
        if has_read and (is_furthest or kept_layout(journal, self.address) is None):
            layout = self._source.layout
            # Where an earlier session has streamed further, this one has not met all the text cells.
            keep = (
                self._streamed_layout.keep
                if self.loop.stream
                else partial(keep_layout, journal, self.address)
            )
            keep(layout if is_furthest else replace(layout, untyped=None))
        self.note_conventions()
        journal.put(self.entry)
