"""An expression's value for every record of a chunk, a column at a time.

A column holds a value for each record, or the EvaluationError that `evaluate` would have raised.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, partial
from itertools import accumulate, compress, repeat
from operator import attrgetter, is_, is_not, itemgetter, methodcaller, not_
from typing import Any, TypeVar

from orchestrate.data import Chunk, Field, Record, Row, picked, to_number, to_numbers
from orchestrate.data.convert import to_texts
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.dates import could_be_a_date, is_date_out_of_order
from orchestrate.expressions.dialect import has_inner_default_namespace, has_unprefixed_names
from orchestrate.expressions.evaluation import (
    ABSENT,
    Binary,
    Bound,
    Choice,
    Concatenation,
    Invocation,
    Lenient,
    ListOf,
    Member,
    Not,
    Term,
    text_literal,
)
from orchestrate.expressions.evidence import any_needs_its_column, distinct_texts
from orchestrate.expressions.functions import is_method, method_of
from orchestrate.expressions.functions.paths import LEAF_READERS
from orchestrate.expressions.functions.signatures import Function
from orchestrate.expressions.numbers import has_decimal_comma
from orchestrate.expressions.operators import ARITHMETIC, COMPARISONS, could_be_numbers
from orchestrate.expressions.origins import Place
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import RecordUsage, wanted_as
from orchestrate.expressions.values import as_number, condition

Column = list[Any]
T = TypeVar("T")


class Numbers(list[Decimal]):
    """A column that is known to hold only valid numbers."""


class Flags(list[bool]):
    """A column that is known to hold only true and false."""


class Texts(list[str]):
    """A column that is known to hold only plain texts."""

    field: tuple[str, ...] = ()  # In passes: the field of the loop's records that it is, if any.


class Markup(list[bytes]):
    """A column that is known to hold only written text, none of it blank."""


_KNOWN: dict[type, set[type]] = {Numbers: {Decimal}, Flags: {bool}, Markup: {bytes}, Texts: {str}}
_READY: dict[str, type] = {"String": str, "Text": str, "Number": Decimal, "Whole": int, "Moment": date}
_SAMPLE = 256


def kinds_in(column: Column) -> set[type]:
    return _KNOWN.get(type(column)) or set(map(type, column))


def picked_from(column: Column, positions: Sequence[int]) -> Column:
    values = picked(column, positions)
    if type(column) in _KNOWN:
        vars(values := type(column)(values)).update(vars(column))
    return values


def in_lengths(values: Column, lengths: Iterable[int]) -> list[Column]:
    """The values, cut into consecutive lists."""
    ends = list(accumulate(lengths, initial=0))
    return list(map(values.__getitem__, map(slice, ends, ends[1:])))


def where(tests: Column, wanted: bool) -> list[int]:
    found = tests if wanted and type(tests) is Flags else map(is_, tests, repeat(wanted))
    return list(compress(range(len(tests)), found))


def put(column: Column, positions: Sequence[int], values: Column) -> None:
    deque(map(column.__setitem__, positions, values), maxlen=0)


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except EvaluationError as error:
        return error.with_traceback(None)


def each_text(read: Callable[[str], Any], column: Column) -> Column:
    """The column with what `read` makes of each text, which is called once for equal ones."""
    results = {text: attempt(read, text) for text in distinct_texts(column)}
    return [results[value] if isinstance(value, str) else value for value in column]


def has_errors(column: Column) -> bool:
    return any(issubclass(kind, EvaluationError) for kind in kinds_in(column))


def mapped(function: Callable[..., Any], *columns: Column) -> Column:
    """The function of each row. A row's first error stands for its result."""
    if not any(map(has_errors, columns)):
        return list(map(attempt, repeat(function), *columns))
    rows = zip(*columns, strict=True)
    return [
        next((v for v in row if isinstance(v, EvaluationError)), None) or attempt(function, *row)
        for row in rows
    ]


def _kind_of_all(column: Column) -> str | None:
    kinds = {kind for kind in set(map(type, column)) if not issubclass(kind, EvaluationError)}
    if not kinds:
        return None
    return "Number" if kinds <= {int, Decimal} else "Moment" if kinds <= {date, datetime} else None


class Columns:
    def __init__(self, chunk: Chunk, scope: Scope, reads: RecordUsage) -> None:
        self.chunk, self.scope, self.reads, self.count = chunk, scope, reads, len(chunk)

    def of(self, node: Term) -> Column:
        """The column of a node. It may be the chunk's own list, so it is never changed in place."""
        reads = self.reads
        if not self.count:
            return []
        if not reads.varies(node):
            return [attempt(node.evaluate, self.scope)] * self.count
        if reads.is_record(node):
            return self._placed(self.chunk.records())
        if isinstance(node, PythonFunction) and self._takes_only_the_record(node):
            return node.each(self.chunk)
        if reads.needs_own_scope(node) or isinstance(node, Bound):
            return self.for_each_record(node, node.evaluate)
        if (field := reads.field(node)) is not None:
            found = self.chunk.column(field)
            if field.kind == "named" and isinstance(found[0], Row | Record | list):
                for each in found:
                    self._placed(each, field.parts)
            return (
                self._leaves(node, found) if isinstance(node, Invocation) else self._named(node, field, found)
            )
        if isinstance(node, Choice):
            test, *arms = node.parts
            return self.branch(self.tests(test), [methodcaller("of", arm) for arm in arms])
        if isinstance(node, Lenient):
            return self._lenient(node)
        if isinstance(node, ListOf) and self.scope.conventions:
            return self._applied(node, list(map(self._with_origins, node.parts)))
        return self._applied(node, self._converted(node, [self.of(part) for part in node.parts]))

    def joined(self, node: Term) -> bytes | None:
        """A field's column as `Chunk.joined` gives it. No record lacks it then, so it needs no default."""
        if isinstance(node, Lenient) and node.name == ".orElse":
            node = node.parts[0]
        field = None if isinstance(node, Invocation) else self.reads.field(node)
        return self.chunk.joined(field) if field and self.count else None

    def before_xml_escaping(self, node: Term) -> list[str] | None:
        """The texts that `xmlString` escapes, if the node is that and every record has one."""
        if not (isinstance(node, Invocation) and node.name.startswith(".xmlString") and self.count):
            return None
        found: Column = self.chunk.column(field) if (field := self.reads.field(node)) else [None]
        defaults_to_empty = [*map(text_literal, node.parts[2:])] == [""]
        if defaults_to_empty:
            found = ["" if isinstance(value, MissingValue) else value for value in found]
        return found if set(map(type, found)) == {str} and not self._may_find_more(node) else None

    def _may_find_more(self, node: Invocation) -> bool:
        """Whether the dialect may give a leaf where the source, which knows only standard XPath, has none."""
        field = self.reads.field(node)
        if not (self.scope.dialect.finds_inner_namespaces and field and field.kind == "xpath"):
            return False
        if not has_unprefixed_names(field.parts[0]) or kinds_in(found := self.chunk.column(field)) == {str}:
            return False
        positions = [at for at, leaf in enumerate(found) if type(leaf) is not str]
        if self.chunk.format == "xml":
            lacking = self.chunk.markup_at(positions)
        else:
            lacking = [each.content for each in self.chunk.records_at(positions) if isinstance(each, Record)]
        return b"xmlns=" in b"".join(lacking) and any(map(has_inner_default_namespace, lacking))

    def for_each_record(self, node: Term, evaluate: Callable[[Scope], Any]) -> Column:
        """The slow way, for what has no column form: a scope for each record."""
        if not self.reads.varies(node):
            return [attempt(evaluate, self.scope)] * self.count
        return [attempt(evaluate, scope) for scope in self.scopes()]

    def scopes(self) -> Iterator[Scope]:
        return map(self.scope.with_record, self._placed(self.chunk.records()), repeat(self.reads.loop_name))

    def _with_origins(self, node: Term) -> Column:
        """A column whose texts go on one by one, each as it would if its record were read alone."""
        field, column = self.reads.field(node), self.of(node)
        if not (field and field.kind == "named" and any_needs_its_column(distinct_texts(column))):
            return column
        return each_text(partial(Place(self.scope.origins.loops[-1]).traced, field.parts), column)

    def _placed(self, records: T, part: tuple[str, ...] = ()) -> T:
        """The loop's records, or a part of one, told where they come from."""
        return Place(self.scope.origins.loops[-1], part).given(records) if self.scope.conventions else records

    def some(self, positions: Sequence[int]) -> Columns:
        return _SomeRecords(self, positions)

    def tests(self, node: Term) -> Column:
        column = self.of(node)
        if type(column) is Flags:
            return column
        return Flags(column) if kinds_in(column) == {bool} else mapped(condition, column)

    def branch(self, tests: Column, arms: Sequence[Callable[[Columns], Column]]) -> Column:
        """The first arm for the records that pass the test, and the second for those that do not."""
        column = list(tests)
        for arm, wanted in zip(arms, (True, False), strict=True):
            self._fill(column, where(tests, wanted), arm)
        return column

    def _fill(self, column: Column, positions: list[int], arm: Callable[[Columns], Column]) -> None:
        if len(positions) == self.count:
            column[:] = arm(self)
        elif positions:
            put(column, positions, arm(self.some(positions)))

    def _takes_only_the_record(self, node: PythonFunction) -> bool:
        sources = attempt(node.sources, {*self.scope.names, "item", "data"})
        return node.positional == 1 and isinstance(sources, dict) and list(sources.values()) == ["item"]

    def _named(self, node: Term, field: Field, found: Column) -> Column:
        """Read again where a field is missing, since `item.length` on a text is a function."""
        if any(map(is_method, field.parts)) and has_errors(found):
            return self._evaluated_again(node, found, lambda error: True)
        return found

    def _evaluated_again(
        self, node: Term, found: Column, is_doubtful: Callable[[EvaluationError], bool]
    ) -> Column:
        column = list(found)
        positions = [at for at, v in enumerate(found) if isinstance(v, EvaluationError) and is_doubtful(v)]
        self._fill(column, positions, lambda taken: taken.for_each_record(node, node.evaluate))
        return column

    def _leaves(self, node: Invocation, found: Column) -> Column:
        """Finish a typed read. Where the record is a text, the source fails, so it is parsed here."""
        if self._may_find_more(node):
            return self.for_each_record(node, node.evaluate)
        column = self._finished(node, found)
        if has_errors(column):
            return self._evaluated_again(node, column, lambda error: not isinstance(error, MissingValue))
        return column

    def _finished(self, node: Invocation, found: Column) -> Column:
        reader = LEAF_READERS[node.name]
        path = text_literal(node.parts[1])
        defaults = [self.of(default) for default in node.parts[2:]]
        if reader.keeps_text and all(set(map(type, default)) == {str} for default in defaults):
            if set(map(type, found)) == {str}:
                return found
            rows = zip(found, *defaults, strict=True)
            finish = partial(attempt, reader.finish, self.scope)
            return [row[0] if type(row[0]) is str else finish(row[0], path, *row[1:]) for row in rows]
        if reader.convert is to_number and not defaults and set(map(type, found)) == {str}:
            with suppress(EvaluationError):
                return to_numbers(found)
        boxed = list(zip(found))  # A missing leaf is the reader's business, not yet an error.
        finish_leaf = partial(reader.finish, self.scope)
        return mapped(lambda leaf, *default: finish_leaf(leaf[0], path, *default), boxed, *defaults)

    def _lenient(self, node: Lenient) -> Column:
        column = list(self.of(node.parts[0]))
        if node.name != ".orElse":
            test = node.candidates[0].run
            return [
                v if isinstance(v, EvaluationError) and not isinstance(v, MissingValue) else test(v)
                for v in column
            ]
        absent = compress(range(self.count), map(is_not, map(type, column), repeat(str)))
        positions = [at for at in absent if isinstance(column[at], ABSENT)]
        self._fill(column, positions, methodcaller("of", node.parts[1]))
        return column

    def _converted(self, node: Term, columns: list[Column]) -> list[Column]:
        """The operands, with each column of texts that is needed as numbers or dates read as a whole."""
        if not self._reads_whole_columns:
            return columns
        for at, part in enumerate(node.parts):
            if not self.reads.varies(part):
                continue
            wanted = wanted_as(node, at)
            if wanted is None and isinstance(node, Binary):
                wanted = _kind_of_all(
                    columns[1 - at] if self.reads.varies(node.parts[1 - at]) else columns[1 - at][:1]
                )
            if wanted is None and at == 0 and isinstance(node, Invocation) and node.name == ".toNumber":
                wanted = "Typed"
            columns[at] = self._as_a_whole(wanted, part, columns[at]) if wanted else columns[at]
        return columns

    @property
    def _reads_whole_columns(self) -> bool:
        return self.scope.conventions is not None

    def _as_a_whole(self, wanted: str, node: Term, column: Column) -> Column:
        reader = self.scope.conventions
        assert reader
        read = {"Number": reader.numbers, "Moment": reader.dates, "Typed": reader.typed_numbers}[wanted]
        return read(node, column, self.chunk)

    def _applied(self, node: Term, columns: list[Column]) -> Column:
        if isinstance(node, Not) and kinds_in(columns[0]) == {bool}:
            return Flags(map(not_, columns[0]))
        with suppress(EvaluationError, ArithmeticError):  # Going one by one then finds the record at fault.
            if (column := self._all_at_once(node, columns)) is not None:
                return column
        if not columns:
            return [attempt(node.apply, self.scope) for _ in range(self.count)]
        return mapped(partial(node.apply, self.scope), *columns)

    def _all_at_once(self, node: Term, columns: list[Column]) -> Column | None:
        """Operators and functions over columns of one plain type, with no dispatch for each value."""
        varies = list(map(self.reads.varies, node.parts))
        kinds = [
            kinds_in(column if each else column[:1]) for column, each in zip(columns, varies, strict=True)
        ]
        if isinstance(node, Invocation) and kinds[:1] == [{Row}] and varies == [True, False]:
            wanted, which = node.candidates[0].gives_a_cell, columns[1][0]
            if not (wanted and isinstance(which, str | int) and self.reads.is_record(node.parts[0])):
                return None
            read, field = self.chunk.columns, Field(f"{wanted} cell", (repr(which),))
            if field not in read and (cells := self._cells(wanted, columns[0], which)) is not None:
                read[field] = cells
            return read.get(field)
        if not any(varies) or not all(kind in ({str}, {date}) or kind <= {int, Decimal} for kind in kinds):
            return None
        if isinstance(node, Binary):
            return self._operated(node, columns, kinds)
        if isinstance(node, Concatenation):
            return Texts(map("".join, zip(*map(to_texts, columns), strict=True)))
        if isinstance(node, ListOf):
            return list(map(list, zip(*columns, strict=True)))
        if isinstance(node, Member) and not node.quoted:
            function = method_of(columns[0][0], f".{node.name}", 0)
        elif isinstance(node, Invocation) and node.is_method:
            function = method_of(columns[0][0], node.name, len(node.arguments))
        else:
            function = node.candidates[0] if isinstance(node, Invocation) else None
        if function and function.name == ".toNumber" and len(columns) == 1:
            return self._numbers(columns[0])
        return self._called(function, columns, kinds, varies) if function else None

    def _cells(self, wanted: str, rows: list[Row], which: object) -> Column | None:
        """A cell of each row, as an export reads it."""
        is_named = isinstance(which, str) and len(set(map(attrgetter("header"), rows))) == 1
        position = rows[0].header.position(str(which)) if is_named else which
        if type(position) is not int or position < 0:
            return None
        with suppress(IndexError):
            cells = list(map(itemgetter(position), map(attrgetter("cells"), rows)))
            if kinds_in(cells) == {str} and wanted in ("String", "Number"):
                return Texts(cells) if wanted == "String" else self._numbers(Texts(cells))
        return None

    def _operated(self, node: Binary, columns: list[Column], kinds: list[set[type]]) -> Column | None:
        if kinds in ([{str}, {str}], [{date}, {date}]):
            if node.symbol not in COMPARISONS or (str in kinds[0] and self._may_not_be_texts(node, columns)):
                return None
            return Flags(map(COMPARISONS[node.symbol], *columns))
        if {date} in kinds or (node.symbol == "+" and self.scope.dialect.joins(columns[0][0], columns[1][0])):
            return None
        operands = (
            self._numbers(column) if self.reads.varies(part) else repeat(as_number(column[0], self.scope))
            for part, column in zip(node.parts, columns, strict=True)
        )
        if node.symbol in COMPARISONS:
            return Flags(map(COMPARISONS[node.symbol], *operands))
        return Numbers(map(ARITHMETIC[node.symbol], *operands))

    def _called(
        self, function: Function, columns: list[Column], kinds: list[set[type]], varies: list[bool]
    ) -> Column | None:
        """Dates and codes repeat, so a function of one such column is called once for each value."""
        first, distinct = columns[0], None
        is_of_one = (
            kinds[0] in ({str}, {date}) and not any(varies[1:]) and not function.name.startswith("random.")
        )
        if is_of_one and self.count > _SAMPLE and len(set(first[:_SAMPLE])) < 0.9 * _SAMPLE:
            distinct = list(dict.fromkeys(first))
            columns = [distinct, *columns[1:]]
        wanted = zip(function.types, kinds, strict=False)
        ready = [name == "Any" or kind == {_READY.get(name)} for name, kind in wanted]
        results = function.call_all(self.scope, columns, ready)
        if results is None or distinct is None:
            return results
        return list(map(dict(zip(distinct, results, strict=True)).__getitem__, first))

    def _may_not_be_texts(self, node: Binary, columns: list[Column]) -> bool:
        """Whether a comparison of texts could meet two numbers, or two dates of which one is not ISO."""
        sides = [
            column if self.reads.varies(part) else column[:1]
            for part, column in zip(node.parts, columns, strict=True)
        ]
        if not node.shows_its_type and could_be_numbers(node.symbol, self.scope, *sides):
            return True
        if any(len(side) == 1 and not could_be_a_date(side[0]) for side in sides):
            return False
        return any(is_date_out_of_order(text) for side in sides for text in set(side))

    def _numbers(self, column: Column) -> Column:
        if (numbers := self.plain_numbers(column)) is not None:
            return numbers
        return [as_number(value, self.scope) for value in column]

    def plain_numbers(self, column: Column) -> Column | None:
        """The numbers of a column in which none needs a locale, or its neighbours, to be read."""
        if type(column) is Numbers:
            return column
        kinds = kinds_in(column)
        is_plain = kinds == {str} and not has_decimal_comma(self.scope.locale)
        if kinds <= {int, Decimal} or (is_plain and not self.scope.origins.may_doubt_a_point(column)):
            with suppress(EvaluationError):
                return Numbers(to_numbers(column))
        return None


class _SomeRecords(Columns):
    """Some records of a chunk, which are only taken from it if an arm reads them."""

    def __init__(self, whole: Columns, positions: Sequence[int]) -> None:
        self.scope, self.reads, self.count = whole.scope, whole.reads, len(positions)
        self._whole, self._positions = whole, positions

    @cached_property
    def chunk(self) -> Chunk:  # type: ignore[override]
        return self._whole.chunk.take(self._positions)
