"""Getting a loop's batches: cut and spooled the first time, and taken from the spool ever after."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from copy import copy
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING

from orchestrate.batching import Batch, Cutter
from orchestrate.data import Source, encode, source_of
from orchestrate.engine.context import Context
from orchestrate.engine.preflight import SetAside, aside_memo
from orchestrate.engine.sequence import placed
from orchestrate.errors import InputError, OrchestrateError
from orchestrate.ledger.accounts import pages
from orchestrate.ledger.entries import AsideEntry, BatchEntry, LeftOutEntry, LoopEntry, WriteEntry
from orchestrate.ledger.rejects import aside_address, layout_address

if TYPE_CHECKING:
    from orchestrate.engine.looping import Looping

_READ_FROM_THE_SPOOL = {"first", "items"}


def cutter_for(loop: Looping, context: Context) -> Cutter:
    rules = loop.rules()
    keep_items = loop.may_write or rules.skip_invalid or _reads_items(loop)
    will_write = loop.may_write and context.session.mode != "plan"
    return Cutter(
        rules, context.scope, loop.name, keep_items=keep_items, will_write=will_write, lazy=loop.stream
    )


def _reads_items(loop: Looping) -> bool:
    if not hasattr(loop, "fold") or loop.references is None:
        return loop.has_work
    return any(_READ_FROM_THE_SPOOL.intersection(path) for path in loop.references) or any(
        path[:3] == ("data", loop.name, "batch") for path in loop.references if loop.steps
    )


class Preparation:
    def __init__(self, loop: Looping, context: Context) -> None:
        self.loop, self.context = loop, context
        self.journal = context.session.journal
        self.address = context.address
        self._source = loop.source(context)
        self.entry = self._opened(self._source)

    @cached_property
    def _cutter(self) -> Cutter:
        return cutter_for(self.loop, self.context)

    def _opened(self, source: Source) -> LoopEntry:
        fingerprint = source.fingerprint()
        if self.context.current is None and (seen := self._seen_by_the_filter()):
            fingerprint = f"{fingerprint} {seen}"
        earlier = self.journal.get(LoopEntry, self.address)
        if earlier is not None and earlier.fingerprint != fingerprint:
            if self._has_written():
                raise InputError(
                    "its items have changed since it sent some of them, so it cannot tell which are new. "
                    "What it sent stands. Load the others in a new run.",
                    code="source_changed",
                )
        elif earlier is not None and (earlier.complete or self.loop.stream):
            return earlier
        if earlier is not None:
            self.journal.forget_loop(self.address)
        current = self.context.current
        entry = LoopEntry(
            self.address, self.loop.name, list(self.context.order), source.name or self.loop.name
        )
        entry.outer = (
            None if current is None else (current.part.loop, current.part.batch, current.part.number)
        )
        entry.listed = self.loop.carries_records or current is None
        entry.fingerprint, entry.may_write = fingerprint, self.loop.may_write
        self.journal.put(entry)
        return entry

    def _seen_by_the_filter(self) -> str:
        """A retry can change what earlier steps gave, and with that which records belong."""
        condition, data = self.loop.rules().filter, self.context.data
        paths = sorted(path for path in condition.references if path[:1] == ("data",)) if condition else []
        values = []
        for path in paths:
            with suppress(
                LookupError, OrchestrateError
            ):  # A held value is not caught: the loop waits for it.
                values.append(data[path[1]][path[2]])
        plain = [value for value in values if isinstance(value, list | dict | str | Decimal | int)]
        return (plain and source_of(plain).fingerprint()) or ""

    def _has_written(self) -> bool:
        return bool(self.journal.under(WriteEntry, self.address))

    def batches(self) -> Generator[Batch, None, None]:
        """Unless the loop streams, everything is cut and checked before this returns."""
        if not self.entry.complete:
            cut = self._spooling(self._cutter.cut(self._source))
            if self.loop.stream:
                return cut
            _exhaust(cut)
        if aside := self.context.session.control.memo(aside_memo(self.address)):
            self.context.session.control.set_memo(aside_memo(self.address), None)
            self._set_aside(aside)
        return self._loaded(entry.spooled for page in pages(self.journal, self.address) for entry in page)

    def _loaded(self, spooled: Iterable[tuple[int, int]]) -> Generator[Batch, None, None]:
        total = self.entry.tally.batches if self.entry.tally else None
        for where in spooled:
            batch = self.journal.load_batch(where)
            batch.total = total
            yield batch

    def _set_aside(self, aside: SetAside) -> None:
        """Take out the records that a rehearsal found wanting."""
        if self._has_written() or self.entry.tally is None:
            reason = next(iter(aside.values()))[1]
            raise InputError(f"a record can no longer be set aside, as sending has begun: {reason}")
        spooled = [entry.spooled for page in pages(self.journal, self.address) for entry in page]
        self.entry.complete = False
        self.journal.put(self.entry)
        self.journal.forget_loop(self.address, keep_left_out=True)
        self._cutter = cutter_for(self.loop, self.context)
        _exhaust(self._spooling(self._cutter.without(self._loaded(spooled), self.entry.tally, aside)))

    def _spooling(self, batches: Iterator[Batch]) -> Generator[Batch, None, None]:
        control, outermost = self.context.session.control, self.context.current is None
        try:
            for batch in batches:
                self._spool(batch)
                if outermost and not self.loop.stream and (batch.count > 100 or batch.number % 100 == 0):
                    control.check(self.address)
                    control.tell("reading", self.loop.name, self._cutter.tally.read)
                yield batch
            self.entry.complete = True
        except OrchestrateError as error:
            self.context.gathered.unfinished |= self.loop.may_write
            raise placed(error, self.context, prefix=not outermost) from None
        finally:
            self._record_tally()

    def _spool(self, batch: Batch) -> None:
        earlier = self.journal.get(BatchEntry, self.address, batch.number) if self.loop.stream else None
        if earlier is None:
            self.journal.add_batch(self.address, batch)
        elif self.journal.load_batch(earlier.spooled).pack() != batch.pack():
            cause = (
                f"batch {batch.number} is not what it was before, so the source has changed. Start a new run."
            )
            raise InputError(cause, self.entry.source, code="source_changed")
        if self.loop.stream:
            self._note_tally()
            self.journal.put(self.entry)

    def _note_tally(self) -> None:
        """An earlier go may have streamed further than this one has."""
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
        for cause, numbers in cutter.left_out.items():
            journal.put(LeftOutEntry(self.address, cause.text, cause.column, numbers))
        if cutter.tally.read and journal.kept(layout_address(self.address)) is None:
            journal.keep(layout_address(self.address), encode(vars(self._source.layout)))
        journal.put(self.entry)


def _exhaust(batches: Iterator[Batch]) -> None:
    for _ in batches:
        pass
