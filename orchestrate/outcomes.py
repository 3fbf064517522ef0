"""What becomes of records: their outcomes in one write, and the columns of a loop's tally."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

LEFT_OUT = ("filtered", "dropped", "invalid")
OUTCOMES = ("accepted", "rejected", "unknown", "not_sent")
COLUMNS = ("read", *LEFT_OUT, "batched", *OUTCOMES)


class Outcome(StrEnum):
    """In order of precedence: where several writes bear on a record, the first of these wins."""

    UNKNOWN = "unknown"
    REJECTED = "rejected"
    NOT_SENT = "not_sent"
    ACCEPTED = "accepted"


PRECEDENCE = {outcome: rank for rank, outcome in enumerate(Outcome)}


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return min(outcomes, key=PRECEDENCE.__getitem__, default=Outcome.NOT_SENT)


@dataclass(frozen=True, slots=True)
class Judgement:
    """The outcome of every record in one request. Positions count from 0 within that request."""

    outcome: Outcome
    message: str = ""
    basis: str = ""  # How the outcome is known, for an auditor: "reply", "import result", ...
    exceptions: Mapping[int, tuple[Outcome, str]] = field(default_factory=dict)
    # Among the exceptions: not sent, and the server wants them again.
    try_again: frozenset[int] = frozenset()

    def of(self, position: int) -> tuple[Outcome, str]:
        return self.exceptions.get(position, (self.outcome, self.message))

    def outcomes(self, count: int) -> set[Outcome]:
        """Every outcome that one of the `count` records has."""
        found = {outcome for outcome, _ in self.exceptions.values()}
        return found | {self.outcome} if len(self.exceptions) < count else found
