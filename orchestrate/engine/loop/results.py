"""What passes come to: each batch's result, the loop's aggregates and its summary."""

from __future__ import annotations

import re
from collections import Counter, UserDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching import Aggregation, Batch
from orchestrate.engine.calls.carrying import is_followed, note_fold
from orchestrate.engine.context import Context, Gathered
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.outputs import NeedsResult
from orchestrate.errors import OrchestrateError
from orchestrate.expressions import Scope, usage_of
from orchestrate.ledger.accounts import Accounts, BatchAccount
from orchestrate.ledger.blocks import decode_columns
from orchestrate.ledger.entries import PassState, WriteEntry, is_inside
from orchestrate.ledger.journal import stored_pages
from orchestrate.ledger.summary import WRITE_FAILED
from orchestrate.options import everything_in
from orchestrate.outcomes import Outcome


class BatchResult(msgspec.Struct):
    number: int
    gathered: Gathered
    state: PassState = "succeeded"
    error: OrchestrateError | None = None
    failed_records: int = 0
    seen_before: bool = False  # It had failed just so before this session.
    taken: list[tuple[str, Any]] = []  # For the aggregations; NeedsResult stands for a value that is held.
    stop: bool = False
    result: Any = None
    data: Mapping[str, Any] | None = None
    seconds: float = 0
    only_refused: bool = False  # It failed just because a reply's results refused each of its records.
    doubt: str = ""  # How its writes ended, if that was unknown for all of their records.

    def note_failures(
        self, account: BatchAccount, errors: Mapping[int, OrchestrateError], session: int
    ) -> None:
        """Fail the batch if a part failed or a record did not get through. `errors` is by part."""
        failed_parts = [part for part in account.last_parts() if part.state != "succeeded"]
        failed = {position for part in failed_parts for position in account.positions_of(part)}
        failed_just_now = False
        for mark, positions in account.runs():
            if mark.write is not None and mark.is_failure and not mark.write.pending:
                failed_just_now |= mark.write.session == session
                failed.update(positions)
        if failed:
            raised = [errors[part.number] for part in failed_parts if part.number in errors]
            self.state = failed_parts[0].state if failed_parts else "failed"
            self.error, self.failed_records = next(iter(raised), None), len(failed)
            self.seen_before = not failed_just_now and all(error.seen_before for error in raised)
            marks = [mark for mark, _ in account.runs() if mark.write is not None and mark.is_failure]
            self.only_refused = all(code == WRITE_FAILED for e in raised for code, _ in e.problems) and all(
                mark.outcome is Outcome.REJECTED and mark.write and not mark.write.refused for mark in marks
            )

    def note_doubt(self, writes: Iterable[WriteEntry], session: int) -> None:
        """Note how a step ended, if it has just left every record that it sent unknown."""
        by_step = defaultdict(list)
        for write in writes:
            if write.session == session and not write.receipt:
                is_lost = write.outcomes == {Outcome.UNKNOWN}
                # What follows the first colon is the server's own words, which may differ each time.
                by_step[write.step].append(
                    re.split(r": |\. ", write.judgement.of(0)[1])[0] if is_lost else ""
                )
        self.doubt = next((endings[0] for endings in by_step.values() if all(endings)), "")


class PassValues:
    """Takes what the loop asks of a pass from each part of a batch that gets to the end of the body."""

    def __init__(self, loop: LoopModel, batch: Batch, result: BatchResult, reduced: dict[str, Any]) -> None:
        self._loop, self._batch, self._result = loop, batch, result
        self.reduced = reduced  # Where each reduce stands, but for those that wait for a held write.
        self._is_counted = False

    def take(self, after: Context, aggregated: bool) -> None:
        """Take one pass's values. If its batch is `aggregated` already, only what it resent is new."""
        loop, result = self._loop, self._result
        resent = self._resent(after) if aggregated and loop.aggregate else None
        taken = [
            (name, self._value_for(name, aggregation, after.scope))
            for name, aggregation in loop.aggregate.items()
            if self._is_new(aggregation, resent)
        ]
        if loop.keeps_pass_data:
            result.data = {step.name: after.data[step.name] for step in loop.body(self._batch)}
        try:
            result.result = loop.pass_result(after.scope)
            result.stop = loop.stop_when is not None and loop.stop_when.holds(after.scope)
        except NeedsResult:
            result.stop = not loop.carries_records  # Passes that no data bounds cannot be planned further.
        # Only now can nothing more fail, and a pass that fails adds to no aggregation.
        result.taken += taken
        self._is_counted = True
        for name, value in taken:
            if name in self.reduced and value is not NeedsResult and value.positions:
                self.reduced[name] = value.columns[0][0]

    def _resent(self, after: Context) -> set[str]:
        """The steps of the body that wrote in this part, rather than replayed, and those that read them."""
        inherited = after.current.inherited if after.current else {}
        resent: set[str] = set()
        for step in self._loop.steps:
            earlier = [write for site, write in inherited.items() if is_inside(site, f"/{step.name}")]
            is_replayed = bool(earlier) and all(write.may_have_landed for write in earlier)
            read = usage_of(everything_in(step))
            follows = any(path[0] == "data" and resent.issuperset(path[1:2]) for path in read.paths)
            if not is_replayed and (step.may_write or (resent and follows)):
                resent.add(step.name)
        return resent

    def _is_new(self, aggregation: Aggregation, resent: set[str] | None) -> bool:
        if aggregation.count and self._is_counted:
            return False
        return resent is None or any(step in resent for step, *_ in aggregation.usage.outputs)

    def _value_for(self, name: str, aggregation: Aggregation, scope: Scope) -> Any:
        try:
            if not aggregation.reduce:
                return aggregation.take(scope)
            if name not in self.reduced:
                return NeedsResult
            return aggregation.take(scope.child(accumulator=self.reduced[name]))
        except NeedsResult:
            return NeedsResult


class Aggregates:
    """A loop's aggregations while it runs."""

    def __init__(self, loop: LoopModel, context: Context) -> None:
        self._loop, self._context = loop, context
        self._accumulators = {name: rule.start(context.scope) for name, rule in loop.aggregate.items()}
        self._held: set[str] = set()
        kinds = {name: rule.kind for name, rule in loop.aggregate.items() if loop.carries_records}
        folds = (name for name, kind in kinds.items() if is_followed(context, loop.name, name, kind))
        self._batches_in: dict[str, list[int]] = {name: [] for name in folds}

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    def reduced(self) -> dict[str, Any]:
        """Where each reduce stands, but for those that wait for a held write."""
        return {
            name: self._accumulators[name].current for name in self._loop.reducing if name not in self._held
        }

    def add(self, first: int, taken: Iterable[tuple[str, Any]]) -> None:
        """Add what some passes give, of which the first has this number."""
        for name, value in taken:
            if value is NeedsResult:
                self._held.add(name)
            elif name not in self._held:
                self._accumulators[name].add(value)
                if name in self._batches_in:
                    self._batches_in[name] += [first + at for at in value.positions]

    def finish(self) -> None:
        for name, accumulator in self._accumulators.items():
            if name not in self._held:
                for code, message in accumulator.warnings(name):
                    self._context.warn(code, f"{self._context.step_path}: {message}", subject=name)

    def result(self, name: str) -> Any:
        if name in self._held:
            raise NeedsResult
        result = self._accumulators[name].result()
        if batches := self._batches_in.get(name):
            note_fold(self._context, name, result, batches)
        return result


def to_the_millisecond(seconds: float) -> Decimal:
    return Decimal(f"{seconds:.3f}")


class PassLine(NamedTuple):
    number: int
    state: str
    child: str | None = None
    error: str | None = None
    seconds: float = 0
    result: Any = None
    data: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, done: BatchResult) -> PassLine:
        child = next(iter(done.gathered.children), None)
        error = None if done.state == "succeeded" else str(done.error or f"it ended as {done.state}")
        return cls(done.number, done.state, child, error, done.seconds, done.result, done.data)

    @property
    def duration(self) -> Decimal:
        return to_the_millisecond(self.seconds)


class PassLines:
    """How each pass has ended so far. Only one that ran alone has a line of its own."""

    def __init__(self) -> None:
        self.count = 0
        self.own: list[PassLine] = []
        self._results: dict[int, Any] = {}

    def add(self, line: PassLine) -> None:
        self.count += 1
        self.own.append(line)

    def add_succeeded(self, count: int, results: Iterable[Any] | None) -> None:
        self._results.update(enumerate(results or (), self.count + 1))
        self.count += count

    def __iter__(self) -> Iterator[PassLine]:
        own = {line.number: line for line in self.own}
        for number in range(1, self.count + 1):
            yield own.get(number) or PassLine(number, "succeeded", result=self._results.get(number))


class LoopTotals(UserDict[str, Any]):
    """What later steps read as `data.<loop>.summary`. It is worked out when first read."""

    def __init__(self, context: Context, lines: PassLines, has_body: bool, timed_out: bool) -> None:
        self._journal = context.session.journal
        self._id, self._address = f"{context.session.run}:{context.address}", context.address
        self._lines, self._has_body, self._timed_out = lines, has_body, timed_out

    @cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        accounts = Accounts(self._journal, self._address)
        records: Counter[str] = Counter()
        counts: list[int] = []
        for row in chain.from_iterable(stored_pages(self._journal, self._address)):
            counts += decode_columns(row.columns).counts if row.batches > 1 else [row.count]
        for _, account in accounts.singled_out(accounts.loops[0]):
            records.update(account.counts())
        records["not_sent"] += sum(counts) - records.total()
        lines, unrun = self._lines, "not_dispatched" if self._has_body else "succeeded"
        states = Counter(line.state for line in lines.own)
        states.update(succeeded=lines.count - len(lines.own))
        states[unrun] += len(counts) - lines.count
        return {
            "id": self._id,
            "total": records.total(),
            "size": max(counts, default=0),
            "batches": len(counts),
            "succeeded": states["succeeded"],
            "failed": states["failed"] + states["timed_out"],
            "timedOut": states["timed_out"],
            "waitTimedOut": self._timed_out,
            "stillRunning": states["timed_out"] if self._timed_out else 0,
            "cancelled": states["cancelled"],
            "notDispatched": states["not_dispatched"],
            "allSucceeded": states["succeeded"] == len(counts),
            "accepted": records["accepted"],
            "rejected": records["rejected"],
            "unknown": records["unknown"],
            "notSent": records["not_sent"],
            "passes": partial(_listed, lines, counts, unrun),
        }

    def __getitem__(self, name: str) -> Any:
        """The passes are listed only if they are read."""
        if isinstance(value := self.data[name], partial):
            value = self.data[name] = value()
        return value

    def __repr__(self) -> str:
        return repr(dict(self))


def _listed(lines: PassLines, counts: list[int], unrun: str) -> list[dict[str, Any]]:
    rest = (PassLine(number, unrun) for number in range(lines.count + 1, len(counts) + 1))
    return list(map(_described, chain(lines, rest), counts))


def _described(line: PassLine, records: int) -> dict[str, Any]:
    return {
        "number": line.number,
        "index": line.number - 1,
        "count": records,
        "outcome": line.state,
        "run": line.child,
        "result": line.result,
        "error": line.error,
        "seconds": line.duration,
    }
