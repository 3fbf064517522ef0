"""The errors that Orchestrate raises, and the parts their messages are made of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Place(NamedTuple):
    """A position in a file. Lines and columns count from 1; 0 means not known."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part)


class Problem(NamedTuple):
    """An error or a warning: a stable code, and a message with the place, the cause and the fix."""

    code: str
    message: str


class Problems:
    """A list that keeps the first few problems of each code, and counts the rest."""

    SHOWN = 20

    def __init__(self, problems: Iterable[Problem] = ()) -> None:
        self._kept: dict[Problem, None] = {}
        self._seen: Counter[str] = Counter()
        self.add(*problems)

    def has_room(self, code: str) -> bool:
        return self._seen[code] < self.SHOWN

    def add(self, *problems: Problem) -> None:
        for problem in problems:
            if problem not in self._kept:
                if self.has_room(problem.code):
                    self._kept[problem] = None
                self.count(problem.code)

    def count(self, code: str) -> None:
        """Count a problem for which there is no room, without wording it."""
        self._seen[code] += 1

    def listed(self, worded: Callable[[int], str]) -> list[Problem]:
        """The problems kept, then one for each code that had more. `worded` is given how many more."""
        return [*self._kept, *self.rest(worded)]

    def rest(self, worded: Callable[[int], str]) -> list[Problem]:
        more = ((code, seen - self.SHOWN) for code, seen in self._seen.items())
        return [Problem(code, worded(count)) for code, count in more if count > 0]


class OrchestrateError(Exception):
    """One or more problems that a user can act on. Never shown with a traceback."""

    code = "error"
    address = ""  # Of the innermost step that it came from.
    unplaced = ""  # Its text before that step was put in front, if it was.
    has_advice = False  # A loop has added what to do about its record.
    seen_before = False  # An earlier start of this run ended on it, and the user has asked to go on.

    def __init__(self, cause: str | Iterable[Problem], place: object = None, *, code: str = "") -> None:
        if isinstance(cause, str):
            cause = [Problem(code or self.code, f"{place}: {cause}" if place else cause)]
        self.problems = list(cause)
        super().__init__("\n".join(problem.message for problem in self.problems))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,), self.__dict__


class FlowError(OrchestrateError):
    """The flow or the command is wrong."""

    code = "bad_flow"


class InputError(OrchestrateError):
    """The data is wrong: unreadable, invalid, or not what the flow expects."""

    code = "bad_input"


class EvaluationError(InputError):
    """An expression or a template has no value. For a record, this makes that record invalid."""

    code = "bad_value"


class MissingValue(EvaluationError):
    """A field or a path is absent. `.orElse` gives a default for this error and no other."""

    code = "missing_value"


class StepError(OrchestrateError):
    """A step ran and failed: a refused call, a false assertion, a limit reached."""

    code = "step_failed"


class LedgerError(OrchestrateError):
    """The record of runs cannot be read or written, so nothing more may be sent."""

    code = "ledger"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading blank, that names the nearest known name; empty if none is near."""
    from difflib import get_close_matches

    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f' Did you mean "{by_lower_case[nearest[0]]}"?' if nearest else ""


def reading_option(name: str, value: object) -> str:
    """How to state one, in both places where a user may be. `plan` and `run` have no such flags."""
    flag = f"--{name.replace('_', '-')} {value}"
    if isinstance(value, bool):
        flag, value = f"--{'' if value else 'no-'}{name.replace('_', '-')}", str(value).lower()
    return f"`read: {{{name}: {value}}}` on a flow's input {as_a_flag(flag)}"


def as_a_flag(flag: str) -> str:
    """The same advice for the commands that read a file with no flow."""
    return f"(for batch, inspect, init or reconcile, {flag})"


def counted(number: int, noun: str, plural: str = "") -> str:
    """ "1 batch", "2,500 records"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
