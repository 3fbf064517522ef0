"""Mistakes in options: raised at once, or gathered so that `check` can list them all."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from orchestrate.errors import FlowError, OrchestrateError, Place, Problem

_collected: ContextVar[list[Problem] | None] = ContextVar("collected", default=None)
_left_out: ContextVar[list[object]] = ContextVar("left out")


@contextmanager
def collecting() -> Iterator[list[Problem]]:
    """Gather the mistakes in all that is built inside, leaving out each wrong part instead of raising."""
    problems: list[Problem] = []
    token, other_token = _collected.set(problems), _left_out.set([])
    try:
        yield problems
    finally:
        _collected.reset(token)
        _left_out.reset(other_token)


def words_left_out() -> set[str]:
    """All names and texts in the wrong parts. A reference to one of them is not a further mistake."""

    def words(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple):
            for member in value.items() if isinstance(value, dict) else value:
                yield from words(member)

    return set(words(_left_out.get([])))


def report(error: OrchestrateError) -> None:
    """Raise a mistake, unless mistakes are being collected."""
    problems = _collected.get()
    if problems is None:
        raise error from None
    problems.extend(error.problems)


@contextmanager
def noting(place: Place | None, label: str, *written: object) -> Iterator[None]:
    """Turn a mistake into a placed problem. A kind says what is wrong with a plain ValueError."""
    try:
        yield
    except (ValueError, OrchestrateError) as error:
        _left_out.get([]).append(written)
        worded = FlowError(f"{label}: {error}" if label else str(error), place)
        report(error if isinstance(error, OrchestrateError) else worded)


def mistakes_so_far() -> int:
    return len(_collected.get() or ())


def described(value: object) -> str:
    if isinstance(value, Mapping):
        return "a mapping (put text that starts with { or holds a colon in quotes)"
    return "a list" if isinstance(value, list) else "nothing" if value is None else repr(value)
