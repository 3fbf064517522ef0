"""Records held as columns, which is how they move through the pipeline."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, Inexact, localcontext
from functools import reduce
from itertools import chain, repeat, takewhile
from operator import iadd, is_
from typing import Any

from msgspec import msgpack

from orchestrate.data import decode, encode, picked
from orchestrate.errors import InputError

Columns = dict[str, list[Any]]

NUMBER = "number"
LINE = "line"
ORIGIN = "origin"  # In a join, the number of the primary record.
ITEM = "item"
ORIGINAL = "original"  # The record before `map` reshaped it.
MARKUP = "markup"  # In place of the item: the record as written, unless the fragment is just that.
FRAGMENT = "fragment"  # What stands for the record in a body.
KEY = "key"
GROUP = "group"  # The number of the group that the record is all or nothing with.
STRETCH = "stretch"  # Its group_by key, or the breaks before it. A batch never spans two stretches.
SUM = "sum"
# These are prefixes: each rule has its own column.
PART = "part:"  # In place of a joined item: the markup of each record that it is made of.
TOTAL = "total:"
SORT = "sort:"
SAME = "same:"

PLAIN = frozenset({NUMBER, LINE, ORIGIN, MARKUP, FRAGMENT, KEY, GROUP})  # These hold msgpack's own types.

_unpack = msgpack.Decoder(tuple[list[str], Columns, dict[str, list[Decimal] | str], bytes]).decode
_NATIVE = frozenset({str, bytes, type(None)})
_ZERO = Decimal(0)
_EXACT = Context(prec=1000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[Inexact])


def exact_sum(amounts: Iterable[Decimal]) -> Decimal:
    """Python's own sum rounds at 28 digits."""
    if len(amounts := list(amounts)) > 8:
        return _exactly(map(sum, [amounts], [_ZERO]))[0]
    try:  # For a few, changing the context costs more than it saves.
        return reduce(_EXACT.add, amounts, _ZERO)
    except Inexact:
        raise _too_long() from None


def exact_sums(amounts: list[Decimal], ends: Sequence[int]) -> list[Decimal]:
    """The sum of each stretch of amounts. Each ends where the next begins."""
    if len(ends) == len(amounts):
        return _exactly(map(_ZERO.__add__, amounts))
    return _exactly(map(sum, map(amounts.__getitem__, map(slice, chain([0], ends), ends)), repeat(_ZERO)))


def _exactly(sums: Iterable[Decimal]) -> list[Decimal]:
    try:
        with localcontext(_EXACT):
            return list(sums)
    except Inexact:
        raise _too_long() from None


def _too_long() -> InputError:
    return InputError(f"a sum needs more than {_EXACT.prec:,} digits. Check the amounts.")


def _first_alike(columns: Columns, name: str) -> str | None:
    """The name of an earlier column of the very same values. An amount is often sorted by and added up."""
    earlier = takewhile(name.__ne__, columns)
    return next((other for other in earlier if all(map(is_, columns[other], columns[name]))), None)


class Rows:
    """Lists of equal length, by name."""

    __slots__ = ("columns",)

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    @classmethod
    def joined(cls, pieces: Sequence[Rows]) -> Rows:
        if len(pieces) == 1:
            return pieces[0]
        names = pieces[0].columns
        return cls({name: reduce(iadd, [rows.columns[name] for rows in pieces], []) for name in names})

    def by_type(self) -> tuple[Columns, Columns, Columns]:
        """The columns of msgpack's own types, those of decimals, and the others."""
        plain: Columns = {}
        amounts: Columns = {}
        others: Columns = {}
        for name, column in self.columns.items():
            kinds = set() if name in PLAIN else set(map(type, column))
            (plain if kinds <= _NATIVE else amounts if kinds == {Decimal} else others)[name] = column
        return plain, amounts, others

    def pack(self) -> bytes:
        plain, amounts, others = self.by_type()
        once = {name: _first_alike(amounts, name) or column for name, column in amounts.items()}
        return msgpack.encode((list(self.columns), plain, once, encode(others)))

    @classmethod
    def unpack(cls, packed: bytes) -> Rows:
        names, plain, amounts, others = _unpack(packed)
        columns = plain | decode(others)
        for name, column in amounts.items():
            columns[name] = list(columns[column]) if isinstance(column, str) else column
        return cls({name: columns[name] for name in names})

    def __len__(self) -> int:
        return len(self.columns[NUMBER])

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def under(self, prefix: str) -> Columns:
        return {name.removeprefix(prefix): c for name, c in self.columns.items() if name.startswith(prefix)}

    def discard(self, prefix: str) -> None:
        self.columns = {name: c for name, c in self.columns.items() if not name.startswith(prefix)}

    def between(self, start: int, end: int) -> Rows:
        return Rows({name: column[start:end] for name, column in self.columns.items()})

    def take(self, positions: Sequence[int]) -> Rows:
        return Rows({name: picked(column, positions) for name, column in self.columns.items()})

    def without(self, positions: Container[int]) -> Rows:
        return self.take([at for at in range(len(self)) if at not in positions])


def for_travel(columns: Columns) -> tuple[list[str], bytes, Columns]:
    """A form that is quick to pickle. Unlike `Rows.pack`, it keeps every value's type."""
    plain, amounts, others = Rows(columns).by_type()
    return list(columns), Rows(plain | amounts).pack(), others


def from_travel(names: list[str], plain: bytes, others: Columns) -> Columns:
    columns = Rows.unpack(plain).columns | others
    return {name: columns[name] for name in names}
