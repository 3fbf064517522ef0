"""What a loop gathers from its passes. Their values come as columns, and are added in order."""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse, islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from orchestrate.batching.batch import Batch
from orchestrate.batching.bodies import well_formed
from orchestrate.batching.collation import key_texts
from orchestrate.batching.frames import (
    bound_inside,
    default_frame,
    fragments_of,
    lacking,
    rendered,
    templates_of,
)
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.tally import SHOWN_EXAMPLES, examples
from orchestrate.data import LINE_ENDINGS, CsvWriter, Document, format_of, picked, to_text
from orchestrate.data.convert import cell_texts, markups_of
from orchestrate.data.document import are_plain_utf8
from orchestrate.errors import EvaluationError, OrchestrateError, Problem, StepError, counted, did_you_mean
from orchestrate.expressions import Expression, Scope, TextTemplate, Usage, usage_of
from orchestrate.expressions.columns import Column, Texts, attempt, has_errors, kinds_in
from orchestrate.expressions.copies import Copies, as_output
from orchestrate.expressions.copying import Copying
from orchestrate.expressions.passes import Messages, Passes
from orchestrate.expressions.values import number_by
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    PATH,
    TEMPLATE,
    TEXT,
    Kind,
    Options,
    Where,
    many,
    named,
    option,
    report,
)

if TYPE_CHECKING:
    from orchestrate.data.tables.fixed_layout import FixedLayout

Cells = dict[str, Expression] | list[Expression] | Expression

# The options that only some kinds take.
_ONLY_FOR = {
    "header": ("xml", "json", "text"),
    "footer": ("xml", "json", "text"),
    "separator": ("xml", "json", "text", "csv"),
    "format": ("text",),
    "columns": ("csv",),
    "header_row": ("csv",),
    "quote": ("csv",),
    "escape": ("csv",),
    "exact": ("csv",),
    "layout": ("fixed",),
    "values": ("fixed",),
    "key": ("map",),
    "path": ("zip",),
    "initial": ("reduce",),
}
_PLAIN_PATH = re.compile(r"(?:[^/\\:.][^/\\:]*/)*[^/\\:.][^/\\:]*")
_NEEDS = {"fixed": "layout", "map": "key", "zip": "path", "reduce": "initial"}


def _counting(value: object) -> bool:
    if str(value).strip().lower() not in ("count", "true", "yes", "on"):
        raise ValueError(f'expected the word "count" or options such as {{list: …}}, not {value!r}.')
    return True


def _cells(value: object) -> Cells:
    if isinstance(value, Mapping):
        return named(EXPRESSION).convert(value)
    return many(EXPRESSION).convert(value) if isinstance(value, list | tuple) else EXPRESSION.convert(value)


_COUNTING = Kind("true", {"enum": [True, "count"]}, _counting)
_CELLS = Kind("names and expression", {"type": ["object", "array", "string"]}, _cells, EXPRESSION)


_WITH_BARE_CELLS = Where("where `csv` gives only cells", lambda rule, _: not isinstance(rule.csv, Mapping))


class Aggregation(Options):
    """One value gathered from a loop's passes, in their order. The bare word `count` counts them."""

    shorthand = "count"

    count = option(_COUNTING, "Count the passes.", None)
    sum = option(EXPRESSION, "Add up this amount exactly.", None, per="pass")
    min = option(EXPRESSION, "The least of these numbers or dates.", None, per="pass")
    max = option(EXPRESSION, "The greatest of these numbers or dates.", None, per="pass")
    list = option(EXPRESSION, "A list of these values.", None, per="pass")
    xml = option(EXPRESSION, "An XML document that holds these values.", None, per="pass")
    json = option(EXPRESSION, "A JSON array of these values.", None, per="pass")
    text = option(EXPRESSION, "A text with these values, one to a line.", None, per="pass")
    csv = option(_CELLS, "A CSV table: each column's name and value, or a row's cells.", None, per="pass")
    fixed = option(named(EXPRESSION), "A fixed-width file: each detail field's value.", None, per="pass")
    map = option(EXPRESSION, "A map of these values, by `key`.", None, per="pass")
    zip = option(EXPRESSION, "A zip archive of these documents, by `path`.", None, per="pass")
    reduce = option(EXPRESSION, "The next value, given `accumulator`, the one so far.", None, per="pass")

    when = option(EXPRESSION, "Take only the passes for which this is true.", None, per="pass")
    fail_on_empty = option(FLAG, "Fail if no pass was taken.", False)
    header = option(TEMPLATE, "What comes before the values.", None)
    separator = option(TEMPLATE, "What comes between two values; in CSV, between two cells.", None)
    footer = option(TEMPLATE, "What comes after the values.", None)
    format = option(TEXT, "The format or media type of a text.", None)
    columns = option(many(TEXT), "The names of the columns.", [], only=_WITH_BARE_CELLS)
    header_row = option(FLAG, "Start the table with the names of its columns.", True)
    quote = option(TEXT, "The character that quotes a cell.", '"')
    escape = option(TEXT, "The character that marks a quote inside a cell, if not a second quote.", None)
    exact = option(FLAG, "Leave cells as they are, even those a spreadsheet would run as formulas.", False)
    key = option(EXPRESSION, "A value's key in the map. No two may share one.", None, per="pass")
    path = option(EXPRESSION, "A document's path in the archive. No two may share one.", None, per="pass")
    layout = option(PATH, "The layout of a fixed-width file.", None)
    values = option(named(EXPRESSION), "The value of each named field in its header and trailer.", {})
    initial = option(EXPRESSION, "The value that `reduce` starts from.", None)

    @cached_property
    def kind(self) -> str:
        return next(kind for kind in KINDS if kind in self.given)

    @cached_property
    def usage(self) -> Usage:
        """All that is read after a pass."""
        return usage_of(value for declared, value in self.parts() if declared.per == "pass")

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of(*KINDS)
        if len(self.given.keys() & KINDS) != 1:
            return
        for name, kinds in _ONLY_FOR.items():
            if name in self.given and self.kind not in kinds:
                yield f"{name} goes with {', '.join(kinds)}, not with {self.kind}."
        if self.kind in _NEEDS and _NEEDS[self.kind] not in self.given:
            yield f"give {_NEEDS[self.kind]}, which {self.kind} needs."
        marks = [self.quote, self.escape or self.quote, *(part.source for part in templates_of(self))]
        if self.kind == "csv" and not all(isinstance(mark, str) and len(mark) == 1 for mark in marks):
            yield "a table's separator, quote and escape are one character each."
        if self.fixed is not None and self.layout:
            try:
                yield from self._unmatched_fields()
            except OrchestrateError as error:
                report(error)

    @property
    def amounts(self) -> Any:
        """The expressions whose values a pass takes as numbers."""
        fields = self.fixed_layout.named("detail") if self.fixed else []
        numbers = [(self.fixed or {})[field.name] for field in fields if field.is_number]
        return [self.sum, self.min, self.max, *numbers]

    @cached_property
    def fixed_layout(self) -> FixedLayout:
        from orchestrate.data.tables.fixed_layout import load_layout

        return load_layout(self.layout or "")

    def _unmatched_fields(self) -> Iterator[str]:
        for name, kinds in ("fixed", ["detail"]), ("values", ["header", "trailer"]):
            declared, given = [field.name for field in self.fixed_layout.named(*kinds)], getattr(self, name)
            for field in sorted(given.keys() - declared):
                yield f'the layout\'s {" or ".join(kinds)} takes no "{field}".{did_you_mean(field, declared)}'
            if lacking := [field for field in dict.fromkeys(declared) if field not in given]:
                yield f"give a value for {', '.join(lacking)}, under {name}."

    def take(self, scope: Scope) -> Taken:
        """What one pass adds. The condition comes first, as it may guard the value."""
        if self.when is not None and not self.when.holds(scope):
            return Taken(1, [], [])
        return Taken(1, [0], KINDS[self.kind].take(self, _OnePass(scope)))

    def chosen(self, passes: Passes) -> Passes:
        return passes if self.when is None else passes.some(passes.split(self.when.tree)[0])

    def take_all(self, passes: Passes) -> Taken:
        """What many passes add. Those with a value that it cannot take are left to run alone."""
        chosen, take = self.chosen(passes), KINDS[self.kind].take
        read = _ManyPasses(chosen)
        if isinstance(columns := attempt(take, self, read), EvaluationError):
            read = read.at(read.sound(lambda some: take(self, some)))
            chosen.alone.update({*chosen.positions}.difference(read.positions))
            columns = take(self, read) if read.count else []
        return Taken(passes.count, read.positions, columns)

    def traced(self, result: Any, copying: Copying) -> Any:
        """Its result, in which a text such as 1.200 is read as the column that it was copied from shows."""
        given = getattr(self, self.kind)
        if self.kind == "list":
            return as_output(copying.with_origins(given.tree, result))
        if self.kind == "map":
            values = copying.with_origins(given.tree, list(result.values()))
            return as_output(dict(zip(result, values, strict=True)))
        if self.kind in ("xml", "json", "text", "csv", "fixed"):
            names = given if isinstance(given, Mapping) and self.header_row else {}
            named = {id(names[name]): name for name in names}
            parts = [part for _, part in self.parts() if part is not self.when]
            programs = [part for part in parts if isinstance(part, Expression | TextTemplate)]
            result._copies = Copies(
                lambda: (copy for each in programs for copy in copying.copies(each.tree, named.get(id(each))))
            )
        return result

    def start(self, scope: Scope) -> Accumulator:
        return KINDS[self.kind](self, scope)


class Taken(NamedTuple):
    """What a run of passes gives one aggregation."""

    passes: int
    positions: Sequence[int]  # Of the passes that meet its condition, in order.
    columns: list[Column]  # Each has a value for each of those.

    def among(self, start: int, end: int) -> tuple[int, int]:
        """Where the values of these passes start and end in the columns."""
        return bisect_left(self.positions, start), bisect_left(self.positions, end)

    def between(self, start: int, end: int) -> Taken:
        if end - start == self.passes:
            return self
        low, high = self.among(start, end)
        positions = [at - start for at in self.positions[low:high]]
        columns = [
            column.like(column[low:high]) if isinstance(column, Messages) else column[low:high]
            for column in self.columns
        ]
        return Taken(end - start, positions, columns)


class _Reader(Protocol):
    """Gives a value for each of some passes, and raises if any has none."""

    scope: Scope
    count: int

    def values(self, expression: Expression) -> Column: ...

    def numbers(self, values: Column) -> Column: ...

    def messages(self, expression: Expression) -> Messages | None: ...


class _OnePass:
    count = 1

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def values(self, expression: Expression) -> Column:
        return [expression.traced(self.scope)]

    def numbers(self, values: Column) -> Column:
        return [number_by(value, self.scope) for value in values]

    def messages(self, expression: Expression) -> Messages | None:
        return None


class _ManyPasses(_OnePass):
    def __init__(self, passes: Passes) -> None:
        self.scope, self.count, self.positions = passes.scope, passes.count, passes.positions
        self._passes = passes
        self._columns: dict[Expression, Column] = {}
        self._only: Sequence[int] | None = None

    def at(self, only: Sequence[int]) -> _ManyPasses:
        """Some of the passes. No expression is evaluated again."""
        some = _ManyPasses(self._passes)
        some._columns, some._only = self._columns, only
        some.count, some.positions = len(only), picked(self._passes.positions, only)
        return some

    def sound(self, take: Callable[[_ManyPasses], object]) -> list[int]:
        """Those that can be taken, when not all can. They are found by halving."""
        only = self._only or list(range(self.count))
        halves = map(self.at, (only[: len(only) // 2], only[len(only) // 2 :]) if len(only) > 1 else ())
        return [
            at
            for half in halves
            for at in (
                half.sound(take) if isinstance(attempt(take, half), EvaluationError) else half._only or ()
            )
        ]

    def values(self, expression: Expression) -> Column:
        if expression not in self._columns:
            self._columns[expression] = self._passes.of(expression.tree)
        column = self._columns[expression]
        column = column if self._only is None else picked(column, self._only)
        if has_errors(column):
            raise EvaluationError("a pass has no value.")
        return column

    def numbers(self, values: Column) -> Column:
        if has_errors(numbers := self._passes.numbers(values)):
            raise EvaluationError("a pass has no number.")
        return numbers if kinds_in(numbers) <= {int, Decimal} else super().numbers(numbers)

    def messages(self, expression: Expression) -> Messages | None:
        column = self._passes.as_published(expression.tree) if expression.tree.path[:1] == ("data",) else None
        return column if isinstance(column, Messages) and self._only is None else None


class Accumulator:
    """Gathers a list. The other kinds change what is taken, how it is added, or what it ends as."""

    def __init__(self, rule: Aggregation, scope: Scope) -> None:
        self._rule, self._scope = rule, scope
        self.current = self._initial()
        self.taken = self.skipped = 0
        self._first_skipped: list[str] = []

    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        return [_values(rule, read)]

    def add(self, taken: Taken) -> None:
        if (skipped := taken.passes - len(taken.positions)) and self.skipped < SHOWN_EXAMPLES:
            others = filterfalse({*taken.positions}.__contains__, range(taken.passes))
            first = self.taken + self.skipped + 1
            self._first_skipped += [f"pass {first + at:,}" for at in islice(others, SHOWN_EXAMPLES)]
        self.skipped += skipped
        self.taken += len(taken.positions)
        if taken.positions:
            self._add(*taken.columns)

    def result(self) -> Any:
        if self._rule.fail_on_empty and not self.taken:
            cause = "its condition held for no pass" if self.skipped else "the loop had no passes"
            raise StepError(
                f"this aggregation has fail_on_empty, and {cause}.",
                self._rule.place,
                code="empty_aggregation",
            )
        return self._result()

    def warnings(self, name: str) -> list[Problem]:
        if not self.skipped:
            return []
        share = f"{self.skipped:,} of {counted(self.taken + self.skipped, 'pass', 'passes')}"
        message = (
            f'"{name}" leaves out {share} by its condition: {examples(self._first_skipped, self.skipped)}. '
            "Change its `when` if they should be included."
        )
        return [Problem("aggregation_condition", message)]

    def _initial(self) -> Any:
        return []

    def _add(self, *columns: Column) -> None:
        self.current += columns[0]

    def _result(self) -> Any:
        return self.current


def _values(rule: Aggregation, read: _Reader) -> Column:
    values = read.values(getattr(rule, rule.kind))
    if Batch in kinds_in(values):
        return [value.document if isinstance(value, Batch) else value for value in values]
    return values


class _Sum(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        return [read.numbers(_values(rule, read))]

    def _initial(self) -> Decimal:
        return Decimal(0)

    def _add(self, *columns: Column) -> None:
        self.current = exact_sum([self.current, *columns[0]])


class _Count(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        return []

    def _add(self, *columns: Column) -> None:
        pass

    def _result(self) -> int:
        return self.taken


class _Extreme(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        values = _values(rule, read)
        if not any(issubclass(kind, date) for kind in kinds_in(values)):
            return [read.numbers(values)]
        return [[value if isinstance(value, date) else read.numbers([value])[0] for value in values]]

    def _initial(self) -> None:
        return None

    def _add(self, *columns: Column) -> None:
        choose = min if self._rule.kind == "min" else max
        try:
            best = choose(columns[0])
            self.current = best if self.current is None else choose(self.current, best)
        except TypeError:
            cause = f"{self._rule.kind} cannot compare values of different kinds. Convert them to one."
            raise EvaluationError(cause, self._rule.place) from None


class _Reduce(Accumulator):
    def _initial(self) -> Any:
        return self._rule.initial and self._rule.initial.evaluate(self._scope)

    def _add(self, *columns: Column) -> None:
        self.current = columns[0][-1]


class _Body(Accumulator):
    """Holds the fragments of each run of passes as one piece."""

    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        return [read.messages(getattr(rule, rule.kind)) or _values(rule, read)]

    def _initial(self) -> list[bytes]:
        self._frame = rendered(default_frame(self._rule, self._rule.kind), self._rule, self._scope)
        self._bound = bound_inside(self._frame) if self._rule.kind == "xml" else None
        return []

    def _add(self, *columns: Column) -> None:
        if fragments := self._fragments(columns[0], self._rule.kind):
            self.current.append(self._frame.separator.join(fragments))

    def _fragments(self, values: Column, kind: str) -> list[bytes]:
        if isinstance(values, Messages):
            is_bare = not (kind == "xml" and lacking({}, self._bound))
            if is_bare and kind == "xml" and values.are_serialised:
                return values
            if is_bare and are_plain_utf8(values):
                if kind == values.format == "json":
                    return _members(values)
                if fragments := markups_of(values, values.format, kind):
                    return fragments
            values = values.documents
        if kind == "json" and any(issubclass(each, Document) for each in kinds_in(values)):
            return _members(Document.utf8_of_each(values, "json") or list(map(_json_members, values)))
        return fragments_of(values, kind, self._bound)

    def _result(self) -> Document:
        frame, kind, format = self._frame, self._rule.kind, self._rule.format
        body = frame.around(self.current)
        if kind == "text" and not self.current and self._rule.separator is None:
            body = frame.header + frame.footer.removeprefix(b"\n")
        # Every XML fragment is an element that has been parsed, so any two will do to try the frame.
        is_sure = self._bound is not None and not frame.separator.strip()
        is_sure = is_sure and not well_formed(frame.around([b"<a/>"] * min(self.taken, 2)), kind)
        for fault in () if is_sure else well_formed(body, kind):
            raise EvaluationError(f"the fold is {fault} Check its header and footer.", self._rule.place)
        named = format and (format_of(format) or format_of(f"a.{format}"))  # A media type, or an extension.
        return Document(body, named or kind)


def _members(contents: list[bytes]) -> list[bytes]:
    return list(filter(None, map(bytes.strip, contents)))


def _json_members(value: Any) -> bytes:
    """A document may be a run of values, so only the whole fold is parsed."""
    is_json = isinstance(value, Document) and value.format == "json"
    return value.utf8 if is_json else fragments_of([value], "json", None)[0]


class _Table(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        """A column for each cell, or else one of whole rows."""
        given = rule.csv.values() if isinstance(rule.csv, Mapping) else rule.csv or ()
        if isinstance(given, Expression):
            rows = read.values(given)
            _check_widths(rule, rows)
            return [list(map(cell_texts, rows))]
        columns = list(map(read.values, given))
        _check_widths(rule, [columns][: read.count])
        return [each if type(each) is Texts else cell_texts(each) for each in columns] or [[[]] * read.count]

    def _initial(self) -> CsvWriter:
        rule = self._rule
        separator = rule.separator.render(self._scope, "text") if rule.separator else ","
        writer = CsvWriter(separator, rule.quote, rule.escape, exact=rule.exact)
        if rule.header_row and (names := list(rule.csv) if isinstance(rule.csv, Mapping) else rule.columns):
            writer.add(names)
        return writer

    def _add(self, *columns: Column) -> None:
        if isinstance(columns[0][0], str):
            self.current.add_columns(columns)
        else:
            self.current.add_rows(columns[0])

    def _result(self) -> Any:
        return self.current.document()

    def warnings(self, name: str) -> list[Problem]:
        return [*super().warnings(name), *self.current.warnings(name)]


def _check_widths(rule: Aggregation, rows: Column) -> None:
    for cells in rows:
        if not isinstance(cells, list | tuple) or (rule.columns and len(cells) != len(rule.columns)):
            raise EvaluationError("csv needs a list with one cell for each column.", rule.place)


class _FixedWidth(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        """The lines, then each amount that the header or the trailer adds up."""
        layout = rule.fixed_layout
        values = _field_values(rule.fixed or {}, layout, read, "detail")
        return [
            layout.lines("detail", values, read.count),
            *map(values.__getitem__, layout.new_totals().sums),
        ]

    def _initial(self) -> list[str]:
        self._totals = self._rule.fixed_layout.new_totals()
        return []

    def _add(self, *columns: Column) -> None:
        lines, *amounts = columns
        self.current.append(LINE_ENDINGS[self._rule.fixed_layout.line_ending].join(lines))
        self._totals.add_all(dict(zip(self._totals.sums, amounts, strict=True)), len(lines))

    def _result(self) -> Document:
        layout, path = self._rule.fixed_layout, self._rule.layout
        values = _field_values(self._rule.values, layout, _OnePass(self._scope), "header", "trailer")
        header, trailer = (layout.lines(kind, values, 1, self._totals) for kind in ("header", "trailer"))
        text = LINE_ENDINGS[layout.line_ending].join([*header, *self.current, *trailer, ""])
        return Document(text.encode(layout.encoding), "fixed", encoding=layout.encoding, layout=path)


def _field_values(
    given: Mapping[str, Expression], layout: FixedLayout, read: _Reader, *kinds: str
) -> dict[str, Column]:
    """Each named field's values, with a number read as the flow's locale writes it."""
    columns = {}
    for field in layout.named(*kinds):
        values = columns[field.name] = read.values(given[field.name])
        try:
            if field.is_number and (all(values) or not any(value in (None, "") for value in values)):
                columns[field.name] = read.numbers(values)
            elif field.is_number:
                numbers = iter(read.numbers([value for value in values if value not in (None, "")]))
                columns[field.name] = [None if value in (None, "") else next(numbers) for value in values]
        except EvaluationError as error:
            raise EvaluationError(f'the field "{field.name}": {error}', code="does_not_fit") from None
    return columns


class _Map(Accumulator):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        key: Expression = next(filter(None, (rule.key, rule.path)))
        return [key_texts(read.values(key)), _values(rule, read)]

    def _initial(self) -> dict[str, Any]:
        return {}

    def _add(self, *columns: Column) -> None:
        before, keys = len(self.current), columns[0]
        self.current.update(zip(*columns, strict=True))
        if len(self.current) < before + len(keys):
            seen = set(islice(self.current, before))
            for key in keys:
                if key in seen:
                    cause = f'two passes give "{key}", so one value would be lost. Make it unique.'
                    raise EvaluationError(cause, self._rule.place, code="duplicate_key")
                seen.add(key)


class _Archive(_Map):
    @staticmethod
    def take(rule: Aggregation, read: _Reader) -> list[Column]:
        paths, values = _Map.take(rule, read)
        paths = [path if _PLAIN_PATH.fullmatch(path) else _inside(path, rule) for path in paths]
        return [
            paths,
            [each.content if isinstance(each, Document) else to_text(each).encode() for each in values],
        ]

    def _result(self) -> Document:
        from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for path, entry in self.current.items():
                # A bare ZipInfo has a fixed date, so a resumed run makes the same bytes.
                archive.writestr(ZipInfo(path), entry, ZIP_DEFLATED)
        return Document(content.getvalue(), "binary", "archive.zip")


def _inside(spelled: str, rule: Aggregation) -> str:
    path = PurePosixPath(spelled.replace("\\", "/"))
    if not path.parts or path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
        raise EvaluationError(
            f'"{spelled}" is not a path inside an archive. Give a relative one.', rule.place
        )
    return str(path)


KINDS: dict[str, type[Accumulator]] = {
    "count": _Count,
    "sum": _Sum,
    "min": _Extreme,
    "max": _Extreme,
    "list": Accumulator,
    "xml": _Body,
    "json": _Body,
    "text": _Body,
    "csv": _Table,
    "fixed": _FixedWidth,
    "map": _Map,
    "zip": _Archive,
    "reduce": _Reduce,
}
