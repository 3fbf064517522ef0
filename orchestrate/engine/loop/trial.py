"""Trying the conversions of a loop that waits for a held write, on the records that it will have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial

from orchestrate.batching import Batch, Batching, Cutter, Selecting
from orchestrate.batching.batch import Frame
from orchestrate.batching.columns import Selection
from orchestrate.batching.join import Joiner
from orchestrate.batching.origin import origin_of
from orchestrate.batching.rows import ITEM, NUMBER, Rows
from orchestrate.batching.sift import mapped_chunk
from orchestrate.batching.tally import record_at
from orchestrate.data import Chunk, Needs, Source, source_of
from orchestrate.engine.loop.origin import outer_place
from orchestrate.engine.outputs import NeedsResult
from orchestrate.errors import EvaluationError, OrchestrateError, StepError
from orchestrate.expressions import Expression, Scope, Usage, usage_of
from orchestrate.expressions.columns import Columns, has_errors
from orchestrate.expressions.early import Trial, conversions_in, has_two_readings
from orchestrate.expressions.stateless import has_no_order
from orchestrate.expressions.usage import RecordUsage


class LoopTrial(Trial):
    def __init__(self, name: str, items: Expression, rules: Selecting, trials: Sequence[Trial]) -> None:
        self.subject, self.name, self.items, self.rules, self.trials = items.tree, name, items, rules, trials

    def attempt(self, scope: Scope) -> None:
        if source := _source_of(self.items, scope):
            _Reading(self, scope, source).run()


class _Reading(Cutter):
    """Joins, maps and filters as the loop will, as far as that needs no held write."""

    def __init__(self, trial: LoopTrial, scope: Scope, source: Source) -> None:
        rules = copy(trial.rules)
        if rules.join:
            rules.join = join = copy(rules.join)
            join.sides = {name: side for name, side in join.sides.items() if _source_of(side.items, scope)}
        origin = origin_of(rules, scope, source, find_outer=partial(outer_place, scope.origins, rules))
        super().__init__(rules, scope, trial.name, keep_items=False, will_write=False, origin=origin)
        self._source, self._trials = source, trial.trials
        self._begin(source)

    def run(self) -> None:
        rules = self._rules
        usage = Usage(*(each.subject for each in self._trials), *usage_of([rules.filter]).trees)
        gives_a_batch = isinstance(rules, Batching) and usage.may_use("items", "first", "batch")
        fields, records = usage.fields(self._name)
        needs = Needs(() if rules.map else fields, False, records or gives_a_batch, self._scope.namespaces)
        for chunk in self._chunks(needs):
            chunk.points = chunk.points._replace(columns=())  # A step is given a text without its cell.
            if rules.map:
                self._try(conversions_in([rules.map.tree]), Selection(chunk, self._scope, self._name))
            with suppress(NeedsResult):
                if _can_be_repeated(rules.map) and (selection := self._selected(chunk)):
                    self._try(self._trials, selection, gives_a_batch)

    def _chunks(self, needs: Needs) -> Iterator[Chunk]:
        if not self._rules.join:
            return self._source.again(needs)
        return Joiner(self._rules.join, self._scope, self._name, self._account, None).chunks(
            self._source, needs
        )

    def _selected(self, chunk: Chunk) -> Selection:
        rules = self._rules
        chunk = mapped_chunk(chunk, rules.map, self._scope, self._name) if rules.map else chunk
        selection, stays = Selection(chunk, self._scope, self._name), [True] * len(chunk)
        with suppress(NeedsResult):
            if rules.filter and _can_be_repeated(rules.filter):
                # One that it fails on stays, so that the filter's own conversions are tried on it.
                found = rules.filter.evaluate_chunk(chunk, self._scope, self._name)
                stays = [each is not False for each in found]
        left_out = chunk.invalid.keys() | chunk.dropped.keys()
        selection.keep([at for at, does in enumerate(stays) if does and at not in left_out])
        return selection

    def _in_a_batch(self, selection: Selection) -> Scope:
        rows = Rows({NUMBER: selection.numbers, ITEM: selection.chunk.records()})
        batch = Batch(rows, Frame(), primary=self._rules.primary)
        return self._scope.child(batch=batch).replace(origins=self._scope.origins.in_pass(batch))

    def _try(self, trials: Iterable[Trial], selection: Selection, in_a_batch: bool = False) -> None:
        scope = self._in_a_batch(selection) if in_a_batch else self._scope
        columns = Columns(selection.chunk, scope, RecordUsage(self._name))
        for trial in trials:
            is_for_each = columns.reads.varies(trial.subject)
            if is_for_each and self._rules.skip_invalid:  # Such a record is set aside.
                continue
            with suppress(NeedsResult, StepError):
                column = trial.column(columns)
                for at, found in enumerate(column if has_errors(column) else ()):
                    if has_two_readings(found):
                        raise self._placed(found, selection, at) if is_for_each else found

    def _placed(self, error: EvaluationError, selection: Selection, at: int) -> EvaluationError:
        if not self._source.documents():
            return error
        file, line = selection.chunk.file or self._source.name, selection.lines[at]
        number = selection.numbers[at]
        return EvaluationError(f"{file}, {record_at(number, line)}: {error}", code=error.problems[0].code)


def _can_be_repeated(expression: Expression | None) -> bool:
    """Whether evaluating it once more changes nothing."""
    return all(map(has_no_order, usage_of([expression]).functions))


def _source_of(items: Expression, scope: Scope) -> Source | None:
    """None if it waits too, or if reading it would use it up."""
    with suppress(NeedsResult, OrchestrateError):
        if _can_be_repeated(items) and (source := source_of(items.traced(scope))).is_repeatable:
            return source
    return None
