"""Passes that only compute, worked out a block at a time by the column evaluator.

A pass that fails, logs or stops the loop is left to run alone, so it ends just as any pass does.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from orchestrate.batching import Batch
from orchestrate.batching.aggregate import Taken
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.columns import collector_paused
from orchestrate.batching.rows import ITEM
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.loop.results import Aggregates
from orchestrate.engine.outputs import NeedsResult, present_in
from orchestrate.engine.sequence import computed
from orchestrate.engine.step import Step
from orchestrate.errors import OrchestrateError
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.passes import Passes, Reduction, Stored
from orchestrate.expressions.purity import is_pure
from orchestrate.expressions.stateless import Footprint
from orchestrate.ledger.entries import PartEntry, pass_address

Done = Callable[[int, list[Any] | None], None]  # Told how many passes have succeeded, with their results.


class Computation:
    def __init__(self, loop: LoopModel, context: Context, aggregates: Aggregates, done: Done) -> None:
        self._loop, self._context, self._aggregates, self._done = loop, context, aggregates, done
        self._needs = loop.pass_needs(context.scope)._replace(fields=())
        self._recorded = {
            part.batch for part in context.session.journal.find(PartEntry, loop=context.address)
        }
        self._unmarked = [function for function in loop.pass_usage.functions if not is_pure(function)]

    def left_alone(self, block: BatchBlock) -> Iterator[Batch]:
        """Give each batch whose pass must run alone, once all the passes before it have been added."""
        self._context.session.control.check(self._context.address)
        if self._context.is_out_of_time or self._aggregates.is_held or self._keeps_state(block):
            yield from block
            return
        try:
            with collector_paused():
                worked = _WorkedBlock(self._loop, self._passes(block), self._set_apart(block))
        except (OrchestrateError, NeedsResult):  # All that read an earlier step that failed or is held.
            yield from block
            return
        for stored in worked.stored:
            if not self._only_stores(stored.step):
                worked.alone.update(stored.positions)
        start = 0
        for stop in (*sorted(worked.alone), len(block)):
            while start <= stop:
                end = start if self._aggregates.is_held else self._add(worked, block, start, stop)
                if end < len(block):
                    yield block.batch(end)
                start = end + 1

    @cached_property
    def _footprint(self) -> Footprint:
        return Footprint(self._unmarked)

    def _keeps_state(self, block: BatchBlock) -> bool:
        """Whether a function that is not marked as pure could keep state in something that it is given."""
        if not self._unmarked:
            return False
        context = self._context
        subject = f"{context.step_path} {context.effects.are_held}"  # A held step may yet set something up.
        if (known := context.cached(Cached.KEEPS_STATE, subject)) is None:
            known = not (
                self._footprint.is_stateless and self._footprint.cannot_change(self._shared_values())
            )
            context.cache(Cached.KEEPS_STATE, subject, known)
        records = block.rows.columns.get(ITEM, ())
        return bool(known) or not self._footprint.cannot_change(self._fields_of(records))

    @staticmethod
    def _fields_of(records: Iterable[Any]) -> Iterator[Any]:
        for record in records:
            yield from record.values() if type(record) is dict else (record,)

    def _shared_values(self) -> list[Any]:
        """What functions can read of earlier steps and the inputs."""
        read = {name for function in self._unmarked for name in PythonFunction(function).names_read}
        if not read & {"data", "inputs", "accumulator"}:
            return []
        names = self._context.scope.names
        steps = map(present_in, names.get("data", {}).values())
        return [value for each in (names.get("inputs", {}), *steps) for value in each.values()]

    def _only_stores(self, step: Step) -> bool:
        """Whether there is no more to it, as there is in a branch, a child or a rehearsal."""
        context, loop = self._context, self._loop
        if context.gathered.documents is not None or context.effects.are_held:
            return False
        usage = loop.pass_usage
        is_read = usage.functions or ("data",) in usage.paths or usage.reads("data", step.name)
        return any(step is own for own in loop.steps) and not is_read

    def _passes(self, block: BatchBlock) -> Passes:
        return Passes(self._loop.subjects(block, self._needs), self._context.scope, self._loop.name)

    def _set_apart(self, block: BatchBlock) -> set[int]:
        """The passes that have a row in the ledger, which must be kept up, or that were cancelled."""
        cancelled = (address.rpartition("/") for address in self._context.session.journal.cancelled())
        numbers = {
            int(name) for loop, _, name in cancelled if loop == self._context.address and name.isdigit()
        }
        own = range(block.first, block.first + len(block))
        return {
            number - block.first
            for known in (numbers, self._recorded)
            if known
            for number in own
            if number in known
        }

    @collector_paused()
    def _add(self, worked: _WorkedBlock, block: BatchBlock, start: int, stop: int) -> int:
        """Add the passes from `start` on, and give the position of the first that was not added."""
        reduced, end = worked.reduced(self._aggregates.reduced(), start, stop)
        if worked.stored and (failed := self._store(worked.stored, block, start, end)) < end:
            reduced, end = worked.reduced(self._aggregates.reduced(), start, failed)
        if end > start:
            taken = {name: each.between(start, end) for name, each in worked.taken.items()}
            for name, value in reduced.items():
                taken[name] = taken[name]._replace(columns=[[value]])
            self._done(end - start, worked.results and worked.results[start:end])
            self._aggregates.add(block.first + start, taken.items())
        return end

    def _store(self, stored: list[Stored], block: BatchBlock, start: int, end: int) -> int:
        """Store what these passes store, in order. Give the position of the first that fails, or `end`."""
        context, first = self._context, block.first
        documents = [
            (each.positions[at], place, each.step.name, each.titles[at], each.contents[at])
            for place, each in enumerate(stored)
            for at in range(bisect_left(each.positions, start), bisect_left(each.positions, end))
        ]
        for position, _, step, title, content in sorted(documents):
            try:
                address = f"{pass_address(context.address, first + position)}/{step}"
                context.effects.store(address, title, content, (), before_a_write=False)
            except OrchestrateError:
                return position
        return end


class _WorkedBlock:
    """All that a block's passes give, but for where each reduce stands."""

    def __init__(self, loop: LoopModel, passes: Passes, set_apart: set[int]) -> None:
        after = computed(loop.steps, passes)
        self.taken: dict[str, Taken] = {}
        self._reductions: dict[str, Reduction] = {}
        for name, rule in loop.aggregate.items():
            if rule.reduce is None:
                self.taken[name] = rule.take_all(after)
            else:
                chosen = rule.chosen(after)
                self.taken[name] = Taken(passes.count, chosen.positions, [])
                self._reductions[name] = Reduction(rule.reduce.tree, chosen)
        self.results = after.checked(after.of(loop.result.tree)) if loop.result else None
        if loop.stop_when is not None:
            after.leave_unless(loop.stop_when.tree, False)
        self.alone, self.stored = passes.alone | set_apart, passes.stored

    def reduced(self, before: dict[str, Any], start: int, end: int) -> tuple[dict[str, Any], int]:
        """Each reduce after these passes, or after those that come before the first to fail."""
        values = {}
        for name, reduction in self._reductions.items():
            low, high = self.taken[name].among(start, end)
            values[name], reached = reduction.over(before[name], low, high)
            if reached < high:
                return self.reduced(before, start, self.taken[name].positions[reached])
        return values, end
