"""What a batch's passes come to: their values for the loop, and whether the batch failed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from orchestrate.batching import SKIPPED, Aggregation, Batch
from orchestrate.engine.context import Context, Gathered
from orchestrate.engine.outputs import NeedsResult
from orchestrate.errors import OrchestrateError
from orchestrate.expressions import Scope
from orchestrate.ledger.accounts import BatchAccount
from orchestrate.ledger.entries import PassState

if TYPE_CHECKING:
    from orchestrate.engine.loop.looping import Looping


class BatchResult(msgspec.Struct):
    number: int
    gathered: Gathered
    state: PassState = "succeeded"
    error: OrchestrateError | None = None
    failed_records: int = 0
    seen_before: bool = False  # It had failed just so before this go at the run.
    taken: list[tuple[str, Any]] = []  # For the aggregations; NeedsResult stands for a value that is held.
    stop: bool = False
    result: Any = None
    data: Mapping[str, Any] | None = None
    seconds: float = 0

    def note_failures(self, account: BatchAccount, errors: Mapping[int, OrchestrateError], go: int) -> None:
        """A batch fails by a part that failed or a record that did not get through. `errors` is by part."""
        failed_parts = [part for part in account.last_parts() if part.state != "succeeded"]
        failed = {position for part in failed_parts for position in account.positions_of(part)}
        failed_in_this_go = False
        for mark, positions in account.runs():
            if mark.write is not None and mark.is_failure and not mark.write.pending:
                failed_in_this_go |= mark.write.session == go
                failed.update(positions)
        if failed:
            raised = [errors[part.number] for part in failed_parts if part.number in errors]
            self.state = failed_parts[0].state if failed_parts else "failed"
            self.error, self.failed_records = next(iter(raised), None), len(failed)
            self.seen_before = not failed_in_this_go and all(error.seen_before for error in raised)


class Harvest:
    """Takes what the loop asks of a pass from each part of a batch that gets to the end of the body."""

    def __init__(self, loop: Looping, batch: Batch, result: BatchResult, reduced: dict[str, Any]) -> None:
        self._loop, self._batch, self._result = loop, batch, result
        self.reduced = reduced  # Where each reduce stands, but for those that wait for a held write.
        self._is_counted = False

    def take(self, after: Context, covered: bool) -> None:
        """`covered`: these records' batch has been aggregated, so only what the body has just made is new."""
        loop, result = self._loop, self._result
        for name, aggregation in loop.aggregate.items():
            if self._is_new(aggregation, covered):
                result.taken.append((name, self._value_for(name, aggregation, after.scope)))
        self._is_counted = True
        if loop.keeps_pass_data:
            result.data = {step.name: after.data[step.name] for step in loop.body(self._batch)}
        try:
            result.result = loop.pass_result(after.scope)
            result.stop = loop.stop_when is not None and loop.stop_when.holds(after.scope)
        except NeedsResult:
            result.stop = not loop.carries_records  # Passes that no data bounds cannot be planned further.

    def _is_new(self, aggregation: Aggregation, covered: bool) -> bool:
        if aggregation.count and self._is_counted:
            return False
        return not covered or any(
            path[:1] == ("data",) and self._loop.body_names.intersection(path[1:2])
            for path in aggregation.references
        )

    def _value_for(self, name: str, aggregation: Aggregation, scope: Scope) -> Any:
        try:
            if not aggregation.reduce:
                return aggregation.take(scope)
            if name not in self.reduced:
                return NeedsResult
            value = aggregation.take(scope.child(accumulator=self.reduced[name]))
        except NeedsResult:
            return NeedsResult
        if value is not SKIPPED:
            self.reduced[name] = value
        return value
