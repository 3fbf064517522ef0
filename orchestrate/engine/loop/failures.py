"""A loop's failed passes, held against what it tolerates."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

from orchestrate.batching import Tally
from orchestrate.engine.loop.pass_results import BatchResult
from orchestrate.engine.preflight import capped
from orchestrate.errors import InputError, OrchestrateError, Problem, StepError, counted
from orchestrate.ledger.summary import WRITE_FAILED

if TYPE_CHECKING:
    from orchestrate.engine.loop.looping import Looping


class Failures:
    def __init__(self, loop: Looping, address: str) -> None:
        self._loop, self._address = loop, address
        self._results: list[BatchResult] = []
        self._records = 0

    def __bool__(self) -> bool:
        return bool(self._results)

    def add(self, result: BatchResult) -> None:
        if result.error is not None or self._loop.on_failure != "stop_on_error":
            self._results.append(result)
            self._records += result.failed_records

    def are_too_many(self, tally: Tally) -> bool:
        if not self._results:
            return False
        if (tolerance := self._loop.tolerate) is None:
            return self._loop.on_failure != "continue"
        in_records = _exceeds(self._records, tolerance.records, tally.batched)
        return in_records or _exceeds(len(self._results), tolerance.batches, tally.batches)

    def as_error(self, advice: list[Problem]) -> OrchestrateError:
        """The loop's own failure. It is one of bad input only if each of the passes' is."""
        results = sorted(self._results, key=lambda result: result.number)
        errors = [result.error for result in results if result.error is not None]
        is_bad_input = bool(errors) and all(isinstance(error, InputError) for error in errors)
        problems = capped(self._problems(errors, first=results[0].number)) + advice
        failure = InputError(problems) if is_bad_input else StepError(problems)
        failure.address = errors[0].address if errors else ""
        failure.seen_before = all(result.seen_before for result in results)
        return failure

    def _problems(self, errors: list[OrchestrateError], first: int) -> list[Problem]:
        if self._loop.tolerate is not None:
            records, batches = (
                counted(self._records, "record"),
                counted(len(self._results), "batch", "batches"),
            )
            cause = f"{records} in {batches} failed, which is more than `tolerate` allows."
            return [Problem("too_many_failures", f"Step {self._address}: {cause}")]
        if problems := [problem for error in errors for problem in error.problems]:
            return problems
        cause = f"not all the records of {self._loop.pass_name(first)} were accepted."
        return [Problem(WRITE_FAILED, f"Step {self._address}: {cause}")]


def _exceeds(failed: int, allowance: int | Decimal | None, whole: int) -> bool:
    """A decimal allowance is a share of the whole."""
    if allowance is None:
        return False
    return failed > (allowance * whole if isinstance(allowance, Decimal) else allowance)
