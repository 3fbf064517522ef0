"""Where a text such as 1.200 or 03/04/2027 comes from, so that it is read as its whole column shows.

A record knows its origin, and so does a text that is read from it. The origin searches a column once, when
a text first needs it. What the run makes of such texts knows its `Copies`. A text that still has no origin
is refused if any column that holds the same digits would read it otherwise.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from operator import is_not
from typing import Any, NamedTuple, TypeGuard, TypeVar

from orchestrate.data import (
    GROUPED_OR_DECIMAL,
    Chunk,
    Document,
    Field,
    Needs,
    OnlyInTurn,
    Record,
    Row,
    Source,
)
from orchestrate.data.row import Cell, with_origin
from orchestrate.expressions.copies import Copy, Names
from orchestrate.expressions.dates import Moment, parse_evident
from orchestrate.expressions.evidence import Evidence, both_kinds, needs_its_column, two_way_part
from orchestrate.expressions.numbers import (
    THREE_DECIMALS,
    has_decimal_comma,
    number_in,
    settled_by,
    two_readings,
)
from orchestrate.expressions.search import Search, files_of, texts_in, with_named_members

T = TypeVar("T")
_TABLES = ("csv", "excel")
_searching = threading.RLock()


class Origin:
    """A source's records, and what has been found in their columns."""

    def __init__(self, find: Callable[[], Source], earlier: Iterable[Origin] = ()) -> None:
        self._search: Search | None = Search(find)  # None in a worker process, which goes by what is known.
        self.earlier = tuple(earlier)  # Those that it may have been copied from, unless it is files.
        self.known: dict[Hashable, Any] = {}
        self.sides: Mapping[str, Origin] = {}  # By the field of a joined record. "" is what a map is given.
        self.find_outer: Callable[[], Place | None] | None = None  # For records that may be an outer loop's.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"outer": self.outer, "find_outer": None, "known": dict(self.known)}

    @property
    def search(self) -> Search:
        if self._search is None:
            raise OnlyInTurn
        return self._search

    @cached_property
    def outer(self) -> Place | None:
        found = self.find_outer() if self.find_outer else None
        return None if found and self in found.origin.sides.values() else found  # Its own join has read them.

    def once(self, key: Hashable, find: Callable[[Search], T]) -> T:
        if key not in self.known:
            with _searching:
                if key not in self.known:
                    self.known[key] = find(self.search)
        found: T = self.known[key]
        return found

    def is_files(self) -> bool:
        return self.once("files", lambda search: search.is_files())

    def is_repeatable(self) -> bool:
        return self.once("repeatable", lambda search: search.is_repeatable())

    def remade(self, key: Hashable, make: Callable[[Chunk], Chunk], part: Names) -> Origin:
        """That of what a map makes of all these records, or of a part of each."""

        def find(search: Search) -> Origin:
            origin = Origin(Source, [self])
            origin._search, origin.sides = search.remade(make, part), {"": self}
            return origin

        return self.once((key, part), find)

    def is_a_copy(self) -> bool:
        return self.once("copy", lambda search: search.is_a_copy())

    def sources(self) -> list[Origin]:
        """Those that its records are made of."""
        origin = Place(self).first().origin
        return [each for side in origin.sides.values() for each in side.sources()] or [origin]

    def said(self) -> dict[str, str]:
        """What the columns of its source have shown so far, as `Layout.conventions`."""
        outer = vars(self).get("outer")  # Nothing has been read by an outer loop that was never looked for.
        behind = [outer.origin] if outer else list(self.sides.values())[:1]
        return {name: words for each in behind for name, words in each.said().items()} | self.search.said()

    def has_any(self, *kinds: str) -> bool:
        return not self.once("kinds", lambda search: search.kinds()).isdisjoint(kinds)

    def may_group_by_points(self) -> bool:
        """If not, its 1.200 is 1.2 under a locale that agrees, and no column needs to be searched."""
        return self.has_any("unknown", "typed") or self.once("commas", lambda s: s.may_show_a_comma())

    def columns(self) -> dict[Names, Evidence]:
        return self.once("columns", lambda search: search.columns())

    def holders(self) -> dict[str, list[Evidence]]:
        """For all the digits with two readings, the columns that hold them."""
        return self.once("holders", lambda _: _by_digits(self.columns().values()))

    def doubts_a_point(self) -> bool:
        """Whether some text such as 1.200 in it may be other than 1.2, under a locale that agrees."""
        if not self.may_group_by_points():
            return False
        return self.once("doubts", lambda _: any(map(Evidence.doubts_a_point, self.columns().values())))


class Place(NamedTuple):
    """The records of an origin, or a part of each, such as its rows."""

    origin: Origin
    part: Names = ()

    def inside(self, *names: str) -> Place:
        return Place(self.origin, self.part + names)

    def given(self, found: T) -> T:
        """Tell some records that they come from here. A plain dict is found in its batch instead."""
        records = found if isinstance(found, list) else [found]
        if (
            self.origin.find_outer
            and records
            and can_be_told(first := records[0])
            and hasattr(first, "_place")
        ):
            _ = first._place and self.origin.outer  # It is found by the places that they have until now.
        for record in records:
            if can_be_told(record):
                record._place = self
        return found

    def traced(self, names: Names, text: str) -> str:
        """The text of a field here, which knows that if it may need its column."""
        return with_origin(text, self, names) if needs_its_column(text) else text

    def copies_in(self, record: Any) -> Iterator[Copy]:
        """The two-way texts of one of these records."""
        for names, text in texts_in(record):
            yield Copy(two_way_part(text), self.inside(*names[:-1]), names[-1:])

    def first(self) -> Place:
        """Where these records were before a join or an outer loop handed them on."""
        origin, part = self
        if part and part[0] in origin.sides:
            return Place(origin.sides[part[0]], part[1:]).first()
        return origin.outer.inside(*part).first() if origin.outer else self

    def _having(self, names: Names) -> tuple[Place, Names]:
        """The records that first had a field, with its names there."""
        origin, part = first = self.first()
        is_of_a_side = not part and names[1:] and names[0] in origin.sides
        return Place(origin, names[:1])._having(names[1:]) if is_of_a_side else (first, names)

    def original(self, names: Names, text: str) -> Copy:
        """The field that a text here was copied from, if that is certain, or else its own."""
        origin = self._having(names)[0].origin
        found = origin.is_a_copy() and origin.search.original(names, str.__str__(text))
        return found or Copy("", self, names)

    def column(self, names: Names) -> tuple[Origin, Evidence]:
        """That of a field, and the origin that has it."""
        (origin, part), names = self._having(names)
        needs = Needs((Field.named(*names),)) if names else Needs(records=True)
        read = "".join(names[-1:]) or "item", needs, partial(_column_in, names), part
        return origin, origin.once((part, names), lambda search: search.column(*read))

    def columns(self, names: Names) -> Iterator[tuple[Names, Evidence | None]]:
        """That of a field and those under it, by their names. None stands for any that cannot be searched."""
        origin, part = self.inside(*names).first()
        if origin.sides and not part and "" not in origin.sides:
            yield from (found for side in origin.sides for found in self.columns((*names, side)))
        elif origin.is_repeatable() and part in (columns := origin.columns()):
            under = (each for each in columns if each[: len(part)] == part)
            yield from ((names + each[len(part) :], columns[each]) for each in under)
        else:
            yield names, None


class Origins(NamedTuple):
    """Those that the texts in a scope may come from."""

    watched: dict[Hashable, Origin] | None = None  # The documents that the run has opened so far.
    opened: dict[Hashable, Origin] | None = None  # The same, kept for steps that start again.
    loops: tuple[Origin, ...] = ()  # Those of the loops around, the innermost last.
    keys: tuple[Names, ...] = ()  # The field of each of the innermost's grouping rules, if it is no more.
    batches: tuple[tuple[Any, Origin, tuple[Names, ...]], ...] = ()  # The passes around, with both of those.
    locales: tuple[tuple[Origin, str, str], ...] = ()  # A loop around, its flow's locale and its own.

    def of(self, find: Callable[[], Source], key: Hashable = None) -> Origin:
        """The origin of a source. With a key, the run watches it from now on."""
        if not key or self.watched is None or self.opened is None:
            return Origin(find, self._all())
        if key not in self.opened or not isinstance(self.opened[key].search, Search):  # Or it is remote.
            self.opened[key] = Origin(find, self._all())
        origin = self.watched[key] = self.opened[key]
        return origin

    def of_source(self, source: Source, key: Hashable = None) -> Origin:
        """A file is watched under its own key."""
        return self.of(lambda: source, files_of(source) or (key if source.documents() else None))

    def watching(self, source: Source) -> Source:
        """A source whose texts an expression may take anywhere, if no loop reads it."""
        self.of_source(source)
        return source

    def of_table(self, value: object) -> Origin | None:
        """That of a table or its records, which the run watches from now on."""
        source = value.records() if isinstance(value, Document) and value.format in _TABLES else value
        return self.of_source(source) if isinstance(source, Source) and source.documents() else None

    def watch_tables(self, names: Mapping[str, Any], read: Iterable[str]) -> None:
        """A function that is given the inputs may copy from any table among them."""
        for value in names.get("inputs", {}).values() if "inputs" in read else ():
            self.of_table(value)

    def in_loop(self, origin: Origin, flow_locale: str, locale: str, keys: tuple[Names, ...]) -> Origins:
        stated = [(origin, flow_locale, locale)] if locale else []
        return self._replace(loops=(*self.loops, origin), keys=keys, locales=(*self.locales, *stated))

    def in_pass(self, batch: object) -> Origins:
        return self._replace(batches=(*self.batches, (batch, self.loops[-1], self.keys)))

    def locale_for(self, origin: Origin | None, locale: str) -> str:
        """A loop's locale holds for its records wherever they go, unless another is stated there."""
        for loop, flow_locale, stated in reversed(self.locales):
            if locale in ("", flow_locale) and (origin is loop or origin in loop.sources()):
                return stated
        return locale

    def count_known(self) -> int:
        """It grows whenever more has been found out."""
        return sum(len(origin.known) for origin in {*_sources_of(self._all()), *self.loops})

    def place_of(self, value: Any, names: Mapping[str, Any]) -> Place | None:
        """That of a record, or of the records of a batch."""
        place = getattr(value, "_place", None) if can_be_told(value) else None
        if isinstance(place, Source):  # No loop reads it.
            place.origin = place.origin or self.of_source(place)
            return Place(place.origin)
        if isinstance(place, Place) or not self.loops or isinstance(value, Row | Record):
            return place
        for batch, origin, _ in self._batches(names):
            if (part := () if batch is value else batch.part_at(value)) is not None:
                return Place(origin, part)
        return None

    def traced_key(self, batch: Any, name: str, found: Any, names: Mapping[str, Any]) -> Any:
        """A field of a batch. A group's key knows the column that it was taken from."""
        for each, origin, fields in self._batches(names):
            if (
                each is batch
                and len(batch.key or ()) == len(fields) > 0
                and name in ("key", *batch.key_names)
            ):
                key = [
                    Place(origin).traced(field, value) if field and type(value) is str else value
                    for field, value in zip(fields, batch.key, strict=True)
                ]
                return key[batch.key_names.index(name)] if name != "key" else key if key[1:] else key[0]
        return found

    def _batches(self, names: Mapping[str, Any]) -> list[tuple[Any, Origin, tuple[Names, ...]]]:
        """Those of the passes around, innermost first, and then the one being cut."""
        being_cut = [(names.get("batch"), origin, self.keys) for origin in self.loops[-1:]]
        found = (*reversed(self.batches), *being_cut)
        return [each for each in found if hasattr(type(each[0]), "part_at")]

    def may_doubt_a_point(self, texts: Iterable[str]) -> bool:
        """Whether one of these may be other than it seems, where the locale has a decimal point."""
        if not (self.watched or self.loops) or not THREE_DECIMALS.search(" ".join(texts)):
            return False
        return any(origin.doubts_a_point() for origin in _sources_of(self._all()))

    def number(self, text: str, locale: str) -> Decimal:
        text = original_of(text)
        is_plain = GROUPED_OR_DECIMAL.fullmatch(text) and not has_decimal_comma(locale)
        if is_plain and not self._may_doubt(text):
            return Decimal(text)
        if found := _column_of(text):
            locale = self.locale_for(found[0], locale)
            return self.agreed(text, found[1].number(text, locale), locale, *found)
        if not (is_plain or locale) or not (holders := _holders(self._all(), text, locale)):
            return number_in(text, locale)
        # Alone, a text means what its digits or the locale say. No other column makes it mean more.
        numbers = {holder.number(text, locale) for holder in holders}
        plainly = Decimal(text) if GROUPED_OR_DECIMAL.fullmatch(text) else None
        if len(numbers) > 1 or not numbers <= {plainly, settled_by(locale, text)}:
            raise two_readings(text, by_locale=len(numbers) == 1 and locale in ("", "C"))
        return numbers.pop()

    def date(self, text: str, locale: str) -> Moment:
        if found := _column_of(original_of(text)):
            return self.agreed(text, found[1].date(text), locale, *found)
        return parse_evident(str(text))

    def is_a_number_cell(self, text: str) -> bool:
        """Whether a workbook holds it as a number, to which no locale applies."""
        if not GROUPED_OR_DECIMAL.fullmatch(text):
            return False
        text = original_of(text)
        own = text.place.first().origin if isinstance(text, Cell) else None
        if not any(origin.has_any("typed") for origin in _sources_of([*self._all(), *filter(None, [own])])):
            return False
        found = _column_of(text)
        columns = [found[1]] if found and found[0].is_files() else _holders(self._all(), text, None)
        if len(kinds := {kind for column in columns for kind in column.kinds_of_cell(text)}) > 1:
            raise both_kinds(text)
        return kinds == {True}

    def agreed(self, text: str, value: T, locale: str, origin: Origin | None, column: Evidence) -> T:
        """A column's reading. That of one which may be a copy stands only if its original agrees."""
        earlier = self._all() if origin is None else [] if origin.is_files() else list(origin.earlier)
        if origin and "" in origin.sides:  # A map may look into any file.
            earlier += filter(Origin.is_files, self._all())
        for holder in _holders(earlier, text, locale):
            read = partial(holder.number, locale=locale) if isinstance(value, Decimal) else holder.date
            if holder.may_be_copied_in(column) and read(text) != value:
                raise two_readings(text, by_locale=False)
        return value

    def _may_doubt(self, text: str) -> bool:
        own: Origin | None = text.place.first().origin if isinstance(text, Cell) else None
        if own and (own.may_group_by_points() or own.is_files()):
            return own.may_group_by_points()
        return self.may_doubt_a_point([text])

    def _all(self) -> list[Origin]:
        return [*(self.watched or {}).copy().values(), *self.loops]


def can_be_told(value: object) -> TypeGuard[Row | Record]:
    """Whether it is a record that can keep where it comes from."""
    kind: type = type(value)
    return _can_be_told(kind)


@lru_cache(maxsize=256)
def _can_be_told(kind: type) -> bool:
    return issubclass(kind, Row | Record) or hasattr(kind, "holds_records")


def original_of(text: str) -> str:
    """A copied text as a cell of its source. One that may be no copy keeps the column that it has, if any."""
    if type(text) is not Cell:
        return text
    found = text.place.original(text.names, text)
    if found and found.place is text.place:
        return text
    return with_origin(text, found.place, found.names) if found else str.__str__(text)


def knows_its_column(value: Any) -> bool:
    return type(value) is Cell and _column_of(original_of(value)) is not None


def as_traced_as(cell: Cell, changed: str) -> str:
    """What a function makes of a cell, as by trimming it, keeps its origin if it keeps its digits."""
    is_the_same = two_way_part(changed) == two_way_part(cell) != ""
    return with_origin(changed, cell.place, cell.names) if is_the_same else changed


def _sources_of(origins: Iterable[Origin]) -> list[Origin]:
    return list(dict.fromkeys(each for origin in origins for each in origin.sources()))


def _by_digits(columns: Iterable[Evidence]) -> dict[str, list[Evidence]]:
    found = defaultdict(list)
    for column in columns:
        for part in column.held():
            found[part].append(column)
    return dict(found)


def _holders(origins: Sequence[Origin], text: str, locale: str | None) -> list[Evidence]:
    """The columns that have a text's digits. Files that are sure to agree with a locale are not read."""
    if not (origins and (part := two_way_part(text))):
        return []
    sources = _sources_of(origins)
    if locale is None:
        sources = [origin for origin in sources if origin.has_any("unknown", "typed")]
    elif GROUPED_OR_DECIMAL.fullmatch(text) and not has_decimal_comma(locale):
        sources = [origin for origin in sources if origin.may_group_by_points()]
    return [column for origin in sources for column in origin.holders().get(part, ())]


def _column_of(text: str) -> tuple[Origin, Evidence] | None:
    """A source that cannot be read again has no column to show."""
    found = text.place.column(text.names) if isinstance(text, Cell) else None
    part = two_way_part(text) if found else ""
    return found if found and (not part or found[1].holds(part)) else None


def _column_in(names: Names, chunk: Chunk) -> list[Any]:
    """With no names, the records are the texts."""
    records = chunk.records() if not names or names[0].startswith("column_") else []
    named = list(map(with_named_members, records)) if names else []
    if named and all(map(is_not, named, records)):
        return [each.get(names[0]) for each in named]
    return chunk.column(Field.named(*names)) if names else records
