"""Taking many things some at a time, as `itertools.batched` does from Python 3.12 on."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def in_portions(things: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of that size, and then one of the rest. Nothing is taken before its list is asked for."""
    remaining = iter(things)
    return iter(lambda: list(islice(remaining, size)), [])
