"""What a document or a list that the run has made was copied from.

A text such as 1.200 in it is read as its original is, if nothing else that went in can have those digits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple

from orchestrate.data import GROUPED_OR_DECIMAL, Document, to_text
from orchestrate.data.row import Cell, ListWithCells, MapWithCells, all_untraced, with_origin
from orchestrate.errors import OrchestrateError
from orchestrate.expressions.evidence import (
    any_has_two_ways,
    distinct_texts,
    needs_its_column,
    two_way_part,
    two_way_parts,
)

Names = tuple[str, ...]
ANY_TEXT, ANY_NUMBER = "any text", "any number"


class Copy(NamedTuple):
    """Something that went in. One with no place is no copy: a reply, say, or the result of a calculation."""

    digits: str  # Those of one text, or else ANY_TEXT or ANY_NUMBER.
    place: Any = None
    names: Names = ()  # Of its field there. With ANY_TEXT, each field under them is meant too.
    name: str | None = None  # What the copy calls it: "" if not known, None if its fields keep theirs.


class Copies:
    """All that went into one value. Like a `Place`, it is where a cell may come from."""

    def __init__(self, find: Callable[[], Iterable[Copy]]) -> None:
        self._find, self._originals = find, dict[tuple[str, str], Copy | None]()

    @cached_property
    def _by_digits(self) -> Mapping[str, list[Copy]]:
        found = defaultdict(list)
        for given in dict.fromkeys(self._find()):
            for copy in _each_text(given) if given.place and given.digits == ANY_TEXT else [given]:
                found[copy.digits].append(copy)
        return found

    @cached_property
    def _names(self) -> set[str | None]:
        return {copy.name for copies in self._by_digits.values() for copy in copies if copy.name}

    def traced(self, names: Names, text: str) -> str:
        return with_origin(text, self, names) if needs_its_column(text) and two_way_part(text) else text

    def original(self, names: Names, text: str) -> Copy | None:
        """The field that a text comes from, if it can only come from columns that read it alike."""
        if (key := ("".join(names[-1:]), text)) not in self._originals:
            found = {copy.place and copy.place.original(copy.names, text) for copy in self._holding(*key)}
            is_open = None in found or (
                len(found) > 1 and len({each.place.column(each.names)[1].way(text) for each in found}) > 1
            )
            self._originals[key] = None if is_open else min(found, key=attrgetter("names"), default=None)
        return self._originals[key]

    def _holding(self, name: str, text: str) -> list[Copy]:
        part = two_way_part(text)
        kinds = [part, ANY_TEXT, *[ANY_NUMBER] * bool(GROUPED_OR_DECIMAL.fullmatch(part))] if part else []
        found = (copy for kind in kinds for copy in self._by_digits.get(kind, ()))
        return [copy for copy in found if copy.name in (None, "", name) or name not in self._names]


def _each_text(copy: Copy) -> Iterator[Copy]:
    """Those that the columns under a field hold."""
    for names, column in copy.place.columns(copy.names):
        name = "".join(names[len(copy.names) :][-1:]) if copy.name is None else copy.name
        if column is None or column.has_numbers:
            yield Copy(ANY_NUMBER if column else ANY_TEXT, name=name)
        place = copy.place.inside(*names[:-1])
        yield from (Copy(part, place, names[-1:], name) for part in (column.held() if column else ()))


def copies_in(values: Iterable[Any], place_of: Callable[[Any], Any] = lambda _: None) -> Iterator[Copy]:
    """What some values hold. `place_of` gives that of a record."""
    for value in values:
        if type(value) is Cell:
            yield Copy(two_way_part(value), value.place, value.names)
        elif place := place_of(value):
            yield Copy(ANY_TEXT, place)
        elif isinstance(value, list | dict):
            yield from copies_in(value.values() if isinstance(value, dict) else value, place_of)
        else:
            place = value._copies if isinstance(value, Document) else None
            try:
                yield from (Copy(part, place) for part in two_way_parts(to_text(value)))
            except OrchestrateError:
                yield from [Copy(ANY_TEXT)] if value is not None else ()


def with_cells(values: list[Any], copies: Copies) -> list[Any]:
    """The values with each two-way text in them, at any depth, as a cell of these copies."""
    if not any(any_has_two_ways(distinct_texts(level)) for level in levels(values)):
        return values
    traced = cache(partial(copies.traced, ()))

    def one(value: Any) -> Any:
        if type(value) is dict:
            return {name: one(member) for name, member in value.items()}
        return (
            list(map(one, value)) if type(value) is list else traced(value) if type(value) is str else value
        )

    return list(map(one, values))


def as_output(value: Any) -> Any:
    """A list or a map as a step gives it: expressions read its cells, and other code plain texts."""
    if type(value) not in (list, dict) or not has_cells([value]):
        return value
    both = ListWithCells(value) if type(value) is list else MapWithCells(value)
    both.plain = all_untraced(value)
    return both


def has_cells(values: list[Any], depth: int | None = None) -> bool:
    """Whether there is a `Cell` among them, or inside them."""
    return any(Cell in set(map(type, level)) for level in islice(levels(values), depth))


def levels(values: list[Any]) -> Iterator[list[Any]]:
    """The values, then the members of the lists and maps among them, and so on."""
    yield values
    if any(issubclass(kind, list | dict) for kind in set(map(type, values))):
        nested = (each for each in values if isinstance(each, list | dict))
        yield from levels(list(chain.from_iterable(e.values() if isinstance(e, dict) else e for e in nested)))
