"""What later steps read as `data.<loop>.summary`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrate.engine.context import Context
from orchestrate.ledger.accounts import Accounts
from orchestrate.ledger.journal import Journal

if TYPE_CHECKING:
    from orchestrate.engine.loop.pass_results import BatchResult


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
        return Decimal(f"{self.seconds:.3f}")


class LoopSummary(Mapping[str, Any]):
    """Worked out when first read, as most flows never read it."""

    def __init__(self, context: Context, lines: Sequence[PassLine], has_body: bool, timed_out: bool) -> None:
        self._journal: Journal = context.session.journal
        self._id, self._address = f"{context.session.run}:{context.address}", context.address
        self._lines, self._has_body, self._timed_out = lines, has_body, timed_out

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def _values(self) -> dict[str, Any]:
        accounts = Accounts(self._journal, self._address)
        records: Counter[str] = Counter()
        passes = []
        for batch, account in accounts.of(accounts.loops[0]):
            records.update(account.counts())
            passes.append(self._pass(batch.number, batch.count))
        states = Counter(line["outcome"] for line in passes)
        return {
            "id": self._id,
            "total": records.total(),
            "size": max((line["count"] for line in passes), default=0),
            "batches": len(passes),
            "succeeded": states["succeeded"],
            "failed": states["failed"] + states["timed_out"],
            "timedOut": states["timed_out"],
            "waitTimedOut": self._timed_out,
            "stillRunning": states["timed_out"] if self._timed_out else 0,
            "cancelled": states["cancelled"],
            "notDispatched": states["not_dispatched"],
            "allSucceeded": states["succeeded"] == len(passes),
            "accepted": records["accepted"],
            "rejected": records["rejected"],
            "unknown": records["unknown"],
            "notSent": records["not_sent"],
            "passes": passes,
        }

    def _pass(self, number: int, count: int) -> dict[str, Any]:
        unrun = PassLine(number, "not_dispatched" if self._has_body else "succeeded")
        line = self._lines[number - 1] if number <= len(self._lines) else unrun
        return {
            "number": number,
            "index": number - 1,
            "count": count,
            "outcome": line.state,
            "run": line.child,
            "result": line.result,
            "error": line.error,
            "seconds": line.duration,
        }
