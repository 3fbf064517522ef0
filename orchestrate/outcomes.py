"""What becomes of records: their outcomes in one write, and the columns of a loop's tally."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from orchestrate.errors import InputError, counted

LEFT_OUT = ("filtered", "dropped", "invalid")
OUTCOMES = ("accepted", "rejected", "unknown", "not_sent")
COLUMNS = ("read", *LEFT_OUT, "batched", *OUTCOMES)


class Outcome(StrEnum):
    """In order of precedence: where several writes bear on a record, the first of these wins."""

    UNKNOWN = "unknown"
    REJECTED = "rejected"
    NOT_SENT = "not_sent"
    ACCEPTED = "accepted"


ON_THE_SERVER = frozenset({Outcome.ACCEPTED, Outcome.UNKNOWN})  # Or it may be, which comes to the same.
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
    # Not sent, and the server wants them again.
    try_again: frozenset[int] = frozenset()
    ids: Mapping[int, str] = field(default_factory=dict)  # What the server calls each record.
    warnings: Mapping[int, str] = field(default_factory=dict)
    bases: Mapping[int, str] = field(default_factory=dict)  # Of those whose outcome came out later.

    def basis_of(self, position: int) -> str:
        return self.bases.get(position, self.basis)

    @property
    def every_basis(self) -> list[str]:
        return list(dict.fromkeys([self.basis, *self.bases.values()]))

    def of(self, position: int) -> tuple[Outcome, str]:
        return self.exceptions.get(position, (self.outcome, self.message))

    def outcomes(self, count: int) -> set[Outcome]:
        """Every outcome that one of the `count` records has."""
        if count and not self.exceptions:
            return {self.outcome}
        found = {outcome for outcome, _ in self.exceptions.values()}
        return found | {self.outcome} if len(self.exceptions) < count else found


IN_FLIGHT = Judgement(Outcome.UNKNOWN, "the run ended while the request was on its way.", "no reply")
TRY_AGAIN = "try_again"
NO_USABLE_REPLY = "no usable reply"  # A basis. Such a reply is dropped once the write is settled.


class RecordResult(NamedTuple):
    """What became of one record: "accepted", "rejected", "unknown", or "try_again" to have it sent again."""

    outcome: str
    message: str = ""  # The reason, if it was not accepted.
    id: str = ""  # The id that the server gave it.
    warning: str = ""


NO_RESULT = RecordResult(Outcome.UNKNOWN, "the reply has no result for it.")


def judgement_of(results: Sequence[RecordResult], basis: str) -> Judgement:
    """Put together the results of all the records of a request."""
    said = [
        (Outcome.NOT_SENT if outcome == TRY_AGAIN else Outcome(outcome), message * (outcome != "accepted"))
        for outcome, message, _, _ in results
    ]
    usual = said[0] if len(set(said)) == 1 else (Outcome.ACCEPTED, "")
    return Judgement(
        *usual,
        basis,
        {at: each for at, each in enumerate(said) if each != usual},
        frozenset(at for at, result in enumerate(results) if result.outcome == TRY_AGAIN),
        {at: result.id for at, result in enumerate(results) if result.id},
        {at: result.warning for at, result in enumerate(results) if result.warning},
    )


def results_returned(value: object, count: int, keys: Sequence[str | None] | None) -> dict[int, RecordResult]:
    """By position, the results that a user's function gave: a list in order, or a dict by key."""
    if isinstance(value, Mapping):
        positions = {key: at for at, key in enumerate(keys or ())}
        if strays := [key for key in value if str(key) not in positions]:
            cause = "no record of this request" if keys else "no key: the loop declares none"
            raise InputError(f'the function gave a result for "{strays[0]}", which is {cause}.')
        return {positions[str(key)]: _as_result(each) for key, each in value.items()}
    if isinstance(value, str | bytes | RecordResult) or not isinstance(value, Iterable):
        raise InputError("the function must give a list with a result for each record, or a dict by key.")
    if len(results := [_as_result(each) for each in value]) != count:
        given = counted(len(results), "result")
        raise InputError(f"the function gave {given} for {counted(count, 'record')}.")
    return dict(enumerate(results))


def _as_result(value: Any) -> RecordResult:
    if isinstance(value, bool):
        value = Outcome.ACCEPTED if value else Outcome.REJECTED
    if isinstance(value, str):
        value = RecordResult(value)
    elif isinstance(value, Mapping) and "outcome" in value and set(value) <= set(RecordResult._fields):
        value = RecordResult(**value)
    if not isinstance(value, RecordResult) or value.outcome not in (*OUTCOMES, TRY_AGAIN):
        raise InputError(
            "a record's result must be True, False, one of accepted, rejected, unknown and try_again, or a "
            "RecordResult or dict with that as its outcome and any of message, id and warning."
        )
    return RecordResult(*("" if part is None else str(part) for part in value))
