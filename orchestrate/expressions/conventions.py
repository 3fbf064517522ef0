"""Reading what a loop's expression gives for a chunk as numbers or dates, by its whole column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import filterfalse
from typing import Any, NamedTuple

from orchestrate import lazy
from orchestrate.data import Chunk, Needs, OnlyInTurn, Points, to_numbers
from orchestrate.data.row import Cell, Header, was_a_number
from orchestrate.data.tables.chunk import column_position
from orchestrate.errors import EvaluationError
from orchestrate.expressions.columns import Columns, Numbers, attempt, each_text, kinds_in
from orchestrate.expressions.copies import Copies
from orchestrate.expressions.copying import Copying
from orchestrate.expressions.dates import parse_evident
from orchestrate.expressions.evaluation import Lenient, Literal, Term, text_literal
from orchestrate.expressions.evidence import (
    Evidence,
    any_has_two_ways,
    distinct_texts,
    is_a_number_cell,
    orders_of,
    readings_in,
)
from orchestrate.expressions.numbers import (
    COMMA,
    EXACT,
    POINT,
    THREE_DECIMALS,
    has_decimal_comma,
    number_in,
    number_readings,
)
from orchestrate.expressions.origins import Origin, Place, knows_its_column
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.stateless import fields_named_in
from orchestrate.expressions.usage import RecordUsage, Usage

_A_DECIMAL_POINT = lazy.pattern(r"\.(?![0-9]{3}(?![0-9]))[0-9]")
_SAMPLE = 30
_Read = Callable[[str], Any]
_AsCell = Callable[[str, str], Any]  # Reads a cell under a locale.


class _Column(NamedTuple):
    evidence: Evidence
    origin: Origin | None  # None if the records are made as the loop goes, so that only its chunks tell.
    is_outer: bool = False  # Then the chunk does not know what kind of file a record comes from.


class Conventions:
    """Those of one loop's columns. An expression has its own, which is what it gives for every record."""

    def __init__(
        self,
        scope: Scope,
        loop_name: str,
        mapped: Callable[[Term], Iterable[Chunk]] = lambda _: (),
    ) -> None:
        """`mapped` gives all the records that the loop's map makes, if it can make them again."""
        self._mapped, self._mapped_for = mapped, set[Term]()
        self._scope, self._loop_name, self.origin = scope, loop_name, scope.origins.loops[-1]
        self._columns: dict[Term, _Column] = {}
        self._points: dict[Term, Points | None] = {}
        self._plain: set[tuple[Term, str]] = set()
        self._sums: dict[Term, str] = {}
        self._copies: dict[Term, Copies] = {}
        self._elsewhere: dict[Term, bool] = {}
        self.is_out_of_turn = False  # Then it goes by `whole_columns` alone, and learns nothing.

    def whole_columns(self) -> dict[Term, _Column]:
        """Those that were searched to their end, and so will not change."""
        return {term: column for term, column in self._columns.items() if column.origin}

    def add_columns(self, whole: Mapping[Term, _Column]) -> None:
        self._columns |= whole

    def numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        points = self._points[term] = self._points_of(term, chunk)
        values = self._less_cells(term, values, self._scope.origins.number)
        if not self._may_doubt_a_point(term, values, points):
            with suppress(EvaluationError):
                numbers = Numbers(to_numbers(values))
                self._note_a_plain_point(term, values, points)
                return numbers
        column = self._column(term, values, chunk)
        locale, values = self._locale_for(column), self._less_number_cells(term, values, chunk, points)
        own = self._points[term] = None if column.is_outer else points
        is_sure = self._is_alone(term, column) and (column.origin is None or column.origin.is_files())
        if is_sure and (plain := column.evidence.all_plainly(values, own)):
            return Numbers(plain)
        read = partial(column.evidence.number, locale=locale, points=own, totals=partial(self._totals, term))
        return self._each(term, column, read, self._scope.origins.number, values)

    def typed_numbers(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        """Convert only the cells that a workbook holds as numbers, since no locale applies to those."""
        points = self._points_of(term, chunk)
        if self._reads_elsewhere(term):
            return values
        if points.columns and points.untyped:
            values = self._less_number_cells(term, values, chunk, points)
        if points.usual == "typed":
            return each_text(lambda text: Decimal(text) if is_a_number_cell(text, points) else text, values)
        if self.origin.is_files() or not Place(self.origin).first().origin.has_any("typed"):
            return values
        kinds = self._column(term, values, chunk).evidence.kinds_of_cell
        return each_text(lambda text: Decimal(text) if kinds(text) == {True} else text, values)

    def dates(self, term: Term, values: list[Any], chunk: Chunk) -> list[Any]:
        values = self._less_cells(term, values, self._scope.origins.date)
        if not any(map(orders_of, distinct_texts(values))):
            return each_text(parse_evident, values)
        column = self._column(term, values, chunk)
        return self._each(term, column, column.evidence.date, self._scope.origins.date, values)

    def total(self, term: Term, value: object) -> Decimal:
        """A control total, read as the column that it adds up is."""
        if (
            not isinstance(value, str)
            or term not in self._points
            or len({*number_readings(value).values()}) < 2
        ):
            return number_in(value, self._scope.locale)
        column = self._column(term, [], None)
        points = None if column.is_outer else self._points[term]
        if (
            points and points.usual == "typed"
        ):  # The workbook does not have it, so it is as the user wrote it.
            points = Points("typed", points.untyped & {value})
        return column.evidence.number(value, self._locale_for(column), points, partial(self._totals, term))

    def _note_a_plain_point(self, term: Term, values: list[Any], points: Points) -> None:
        """A column of numbers such as 850.50 is never searched, but a corrected reject may need its mark."""
        if self.is_out_of_turn or points.usual == "typed" or (term, points.usual) in self._plain:
            return
        if _A_DECIMAL_POINT.search(" ".join(distinct_texts(values[:_SAMPLE]))):
            self._plain.add((term, points.usual))
            if self.origin.is_files() and points.usual != "decimal" and not self._reads_elsewhere(term):
                self.origin.search.note_a_point(self._name_of(term), points.usual)

    def _each(
        self, term: Term, column: _Column, read: _Read, as_cell: _AsCell, values: list[Any]
    ) -> list[Any]:
        origins, locale, is_alone = (
            self._scope.origins,
            self._locale_for(column),
            self._is_alone(term, column),
        )
        if is_alone and column.origin is None:  # Later chunks will show if it is mixed.
            return each_text(read, values)
        if not is_alone and self.is_out_of_turn:
            raise OnlyInTurn

        def read_one(text: str) -> Any:
            if not is_alone and (cell := self._original(term, text)):
                return as_cell(cell, locale)
            return origins.agreed(
                text, read(text), locale, column.origin if is_alone else None, column.evidence
            )

        return each_text(read_one, values)

    def _is_alone(self, term: Term, column: _Column) -> bool:
        """Whether its column is all there is to know. If not, each text is traced or checked."""
        if self._reads_elsewhere(term) or self._has_copies():
            return False
        return column.origin is not None or (self._has_one_file(term) and bool(column.evidence.conventions()))

    def _has_one_file(self, term: Term) -> bool:
        """Whether the chunks know what kind of file its texts are in."""
        sides = {field.parts[0] for field in Usage(term).fields(self._loop_name)[0]}
        is_of_sides = len(sides) > 1 and len(self.origin.sides) > 1
        origins = [self.origin, *self.origin.sides.values()]
        return not is_of_sides and all(Place(each).first().origin is each for each in origins)

    def _reads_elsewhere(self, term: Term) -> bool:
        """Whether it may give a text that is not of its record, as a lookup in another file does."""
        if term not in self._elsewhere:
            own = ("data", self._loop_name, "item")
            self._elsewhere[term] = any(path[0] != "item" and path[:3] != own for path in Usage(term).paths)
        return self._elsewhere[term]

    def _less_cells(self, term: Term, values: list[Any], as_cell: _AsCell) -> list[Any]:
        """The values, with each text read that knows a column of its own."""
        if self.is_out_of_turn and self._reads_elsewhere(term) and any_has_two_ways(distinct_texts(values)):
            raise OnlyInTurn  # A worker is given plain texts.
        if Cell not in kinds_in(values):
            return values
        return [
            attempt(as_cell, each, self._scope.locale) if knows_its_column(each) else each for each in values
        ]

    def _original(self, term: Term, text: str) -> str | None:
        """The cell that a text is, if the term only hands on fields."""
        if term not in self._copies:
            self._copies[term] = Copies(partial(Copying(Place(self.origin), self._loop_name).copies, term))
        cell = self._copies[term].traced((), text)
        return cell if knows_its_column(cell) else None

    def _has_copies(self) -> bool:
        return any(each.is_a_copy() for each in self.origin.sources())

    def _locale_for(self, column: _Column) -> str:
        locale = self._scope.locale
        return self._scope.origins.locale_for(column.origin, locale) if column.is_outer else locale

    def _may_doubt_a_point(self, term: Term, values: list[Any], points: Points) -> bool:
        is_sure = points.usual == "decimal" or (points.usual == "typed" and not points.untyped)
        is_of_its_file = self.origin.is_files() and not self._reads_elsewhere(term)
        if is_sure and is_of_its_file:
            return False
        try:
            texts = " ".join(values)
        except TypeError:
            texts = " ".join(distinct_texts(values))
        if not THREE_DECIMALS.search(texts):
            return False
        is_likely = points.usual == "likely" and not has_decimal_comma(self._scope.locale)
        if is_likely and is_of_its_file:
            return self.origin.may_group_by_points()
        is_open = not (is_sure or is_likely) or self._has_copies()
        return is_open or self._scope.origins.may_doubt_a_point([texts])

    def _points_of(self, term: Term, chunk: Chunk) -> Points:
        fields, _ = Usage(term).fields(self._loop_name)
        points = chunk.points_of(fields[0].parts[0] if fields else "")
        return points._replace(columns=()) if self._position_of(term, points) is None else points

    def _position_of(self, term: Term, points: Points) -> int | None:
        """That of the sheet's column, if the term gives its cells as they are, or else a blank."""
        if isinstance(term, Lenient) and term.name == ".orElse" and text_literal(term.parts[1]) == "":
            term = term.parts[0]
        field = RecordUsage(self._loop_name).field(term) if points.columns else None
        found = column_position(Header(points.columns), field) if field else None
        return found if isinstance(found, int) else None

    def _less_number_cells(self, term: Term, values: list[Any], chunk: Chunk, points: Points) -> list[Any]:
        """The values, with each text such as 1.125 read that its own cell holds as a number."""
        if not points.untyped or (at := self._position_of(term, points)) is None:
            return values
        return [
            Decimal(each)
            if isinstance(each, str) and was_a_number(points.untyped, each, points.columns, line, at)
            else each
            for each, line in zip(values, chunk.lines, strict=True)
        ]

    def _column(self, term: Term, values: list[Any], chunk: Chunk | None) -> _Column:
        if self.is_out_of_turn and term not in self.whole_columns():
            raise OnlyInTurn
        if term not in self._columns:
            self._columns[term] = self._whole_column(term) or _Column(Evidence(), None)
        if (column := self._columns[term]).origin is None and chunk is not None:
            if not self._has_one_file(term):
                values = [each for each in values if not (type(each) is str and self._original(term, each))]
            column.evidence.note(values, self._points_of(term, chunk))
            if not (column.evidence.conventions() or term in self._mapped_for or Usage(term).functions):
                self._mapped_for.add(term)
                for each in self._mapped(term):
                    column.evidence.note(self._reader(term)(each), self._points_of(term, each))
            self.origin.search.with_notes(self._name_of(term), column.evidence)
        return column

    def _whole_column(self, term: Term) -> _Column | None:
        usage, record, name = Usage(term), RecordUsage(self._loop_name), self._name_of(term)
        if usage.functions:  # A Python function may keep state.
            return None
        origin, part = Place(self.origin).first()
        is_outer, field = origin is not self.origin, record.field(term)
        if (is_outer or origin.sides) and field and field.kind == "named":
            origin, evidence = Place(self.origin).column(field.parts)
            is_outer |= self.origin.sides.get(field.parts[0]) is not origin
            return _Column(evidence, origin, is_outer) if origin.is_repeatable() else None
        if is_outer and origin.is_repeatable() and all(p[0] == "item" for p in usage.paths):
            scope = Scope({}, self._scope.locale, self._scope.namespaces, dialect=self._scope.dialect)
            read = name, self._needs(term), partial(_column_of, term, scope, self._loop_name), part
            key = part, term.source or id(term)
            return _Column(origin.once(key, lambda search: search.column(*read)), origin, True)
        if is_outer or not self.origin.is_repeatable():
            return None
        return _Column(self.origin.search.column(name, self._needs(term), self._reader(term)), self.origin)

    def _needs(self, term: Term) -> Needs:
        usage = Usage(term)
        fields, records = usage.fields(self._loop_name)
        return Needs(fields, records=records, namespaces=self._scope.namespaces, paths=usage.document_paths())

    def _reader(self, term: Term) -> Callable[[Chunk], list[Any]]:
        return partial(_column_of, term, self._scope.replace(conventions=self), self._loop_name)

    def _name_of(self, term: Term) -> str:
        """What a reject file's note calls its column. One such as `item[1]` goes by its literals."""
        usage = Usage(term)
        names = [field.parts[-1] for field in usage.fields(self._loop_name)[0]]
        if names := names or [name for function in usage.functions for name in fields_named_in(function)]:
            return "_or_".join(dict.fromkeys(names))
        literals = (str(node.value) for node in term.walk() if isinstance(node, Literal))
        return "" if usage.functions else "_".join(["item", *literals])

    def _totals(self, term: Term) -> str:
        """A sentence that gives the sum of the loop's own column under each convention."""
        if self._columns[term].origin is not self.origin:
            return ""
        if self.is_out_of_turn and term not in self._sums:
            raise OnlyInTurn
        if term not in self._sums:
            sums, count = {POINT: Decimal(0), COMMA: Decimal(0)}, 0
            for chunk in self.origin.search.chunks(self._needs(term)):
                for text in (value for value in self._reader(term)(chunk) if isinstance(value, str)):
                    readings, count = readings_in(text, chunk.points, self._scope.locale), count + 1
                    for name, so_far in sums.items():
                        sums[name] = EXACT.add(so_far, readings.get(name, next(iter(readings.values()), 0)))
            said = f" Its whole column adds up to {sums[POINT]:f} or {sums[COMMA]:f}."
            self._sums[term] = said if count > 1 else ""
        return self._sums[term]


def _column_of(term: Term, scope: Scope, loop_name: str, chunk: Chunk) -> list[Any]:
    values = Columns(chunk, scope, RecordUsage(loop_name)).of(term)
    return list(filterfalse(knows_its_column, values)) if Cell in kinds_in(values) else values
