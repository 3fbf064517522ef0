"""Which of a user's functions may run in worker processes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from orchestrate.errors import FlowError

Marked = TypeVar("Marked", bound=Callable[..., Any])

# An attribute would be copied by `functools.wraps`, to a wrapper that may well keep state.
_PURE: WeakValueDictionary[int, Any] = WeakValueDictionary()


def pure(function: Marked) -> Marked:
    """Mark a function whose result depends on its arguments alone, and which changes nothing.

    On a large source it then runs in worker processes too: in any order, and perhaps twice for a record.
    """
    if not callable(function):
        raise FlowError(f"pure takes a function, not {function!r:.60}. An expression needs no mark.")
    try:
        _PURE[id(function)] = function
    except TypeError:  # A method of a built-in type, such as str.upper.
        return pure(cast(Marked, partial(function)))
    return function


def is_pure(function: object) -> bool:
    """Whether it is marked, or is a method or a `partial` of a function that is."""
    inner = function.func if isinstance(function, partial) else getattr(function, "__func__", None)
    return _PURE.get(id(function)) is function or (inner is not None and is_pure(inner))
