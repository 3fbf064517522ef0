"""What a loop gathers from its passes. Each pass gives a plain value, and these are added in order."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from orchestrate.batching.batch import Batch
from orchestrate.batching.bodies import well_formed
from orchestrate.batching.collation import key_text
from orchestrate.batching.fold import fragment_of
from orchestrate.batching.frames import bound_inside, default_frame, rendered, templates_of
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.tally import SHOWN_EXAMPLES, examples
from orchestrate.data import LINE_ENDINGS, CsvWriter, Document, format_of, to_text
from orchestrate.errors import EvaluationError, OrchestrateError, Problem, StepError, counted, did_you_mean
from orchestrate.expressions import Expression, Scope, Usage, number_in, usage_of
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

    @property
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

    def take(self, scope: Scope) -> Any:
        """What a pass adds, or SKIPPED. The condition comes first, as it may guard the value."""
        if self.when is not None and not self.when.holds(scope):
            return SKIPPED
        return KINDS[self.kind].take(self, scope)

    def start(self, scope: Scope) -> Accumulator:
        return KINDS[self.kind](self, scope)


class Skipped(Enum):
    SKIPPED = "skipped"


SKIPPED = Skipped.SKIPPED


class Accumulator:
    """Gathers a list. The other kinds change what is taken, how it is added, or what it ends as."""

    def __init__(self, rule: Aggregation, scope: Scope) -> None:
        self._rule, self._scope = rule, scope
        self.current = self._initial()
        self.taken = self.skipped = 0
        self._first_skipped: list[str] = []

    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Any:
        value = getattr(rule, rule.kind).evaluate(scope)
        return value.document if isinstance(value, Batch) else value

    def add(self, value: Any) -> None:
        if value is SKIPPED:
            self.skipped += 1
            if self.skipped <= SHOWN_EXAMPLES:
                self._first_skipped.append(f"pass {self.taken + self.skipped:,}")
        else:
            self.taken += 1
            self._add(value)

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

    def _add(self, value: Any) -> None:
        self.current.append(value)

    def _result(self) -> Any:
        return self.current


class _Sum(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Decimal:
        return number_in(Accumulator.take(rule, scope), scope.locale)

    def _initial(self) -> Decimal:
        return Decimal(0)

    def _add(self, value: Decimal) -> None:
        self.current = exact_sum([self.current, value])


class _Count(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> bool:
        return True

    def _add(self, value: bool) -> None:
        pass

    def _result(self) -> int:
        return self.taken


class _Extreme(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> Decimal | date:
        value = Accumulator.take(rule, scope)
        return value if isinstance(value, date) else number_in(value, scope.locale)

    def _initial(self) -> None:
        return None

    def _add(self, value: Decimal | date) -> None:
        choose = min if self._rule.kind == "min" else max
        try:
            self.current = value if self.current is None else choose(self.current, value)
        except TypeError:
            cause = f"{self._rule.kind} cannot compare values of different kinds. Convert them to one."
            raise EvaluationError(cause, self._rule.place) from None


class _Reduce(Accumulator):
    def _initial(self) -> Any:
        return self._rule.initial and self._rule.initial.evaluate(self._scope)

    def _add(self, value: Any) -> None:
        self.current = value


class _Body(Accumulator):
    def _initial(self) -> list[bytes]:
        self._frame = rendered(default_frame(self._rule, self._rule.kind), self._rule, self._scope)
        self._bound = bound_inside(self._frame) if self._rule.kind == "xml" else None
        return []

    def _add(self, value: Any) -> None:
        if not (isinstance(value, Document) and value.format == self._rule.kind == "json"):
            self.current.append(fragment_of(value, self._rule.kind, self._bound))
        elif members := value.utf8.strip():  # It may be a run of values, so only the whole fold is parsed.
            self.current.append(members)

    def _result(self) -> Document:
        frame, kind, format = self._frame, self._rule.kind, self._rule.format
        body = frame.around(self.current)
        if kind == "text" and not self.current and self._rule.separator is None:
            body = frame.header + frame.footer.removeprefix(b"\n")
        for fault in well_formed(body, kind):
            raise EvaluationError(f"the fold is {fault} Check its header and footer.", self._rule.place)
        named = format and (format_of(format) or format_of(f"a.{format}"))  # A media type, or an extension.
        return Document(body, named or kind)


class _Table(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[str]:
        given = rule.csv.values() if isinstance(rule.csv, Mapping) else rule.csv or ()
        cells = given.evaluate(scope) if isinstance(given, Expression) else [c.evaluate(scope) for c in given]
        if not isinstance(cells, list | tuple) or (rule.columns and len(cells) != len(rule.columns)):
            raise EvaluationError("csv needs a list with one cell for each column.", rule.place)
        return ["" if cell is None else to_text(cell) for cell in cells]

    def _initial(self) -> CsvWriter:
        rule = self._rule
        separator = rule.separator.render(self._scope, "text") if rule.separator else ","
        writer = CsvWriter(separator, rule.quote, rule.escape, exact=rule.exact)
        if rule.header_row and (names := list(rule.csv) if isinstance(rule.csv, Mapping) else rule.columns):
            writer.add(names)
        return writer

    def _add(self, value: list[str]) -> None:
        self.current.add(value)

    def _result(self) -> Any:
        return self.current.document()

    def warnings(self, name: str) -> list[Problem]:
        return [*super().warnings(name), *self.current.warnings(name)]


class _FixedWidth(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[Any]:
        values = _field_values(rule.fixed or {}, rule.fixed_layout, scope, "detail")
        amounts = {name: value for name, value in values.items() if isinstance(value, Decimal | None)}
        return [rule.fixed_layout.line("detail", values), amounts]

    def _initial(self) -> list[str]:
        self._totals = self._rule.fixed_layout.new_totals()
        return []

    def _add(self, value: list[Any]) -> None:
        self.current.append(value[0])
        self._totals.add(value[1])

    def _result(self) -> Document:
        layout, path = self._rule.fixed_layout, self._rule.layout
        values = _field_values(self._rule.values, layout, self._scope, "header", "trailer")
        header, trailer = (layout.line(kind, values, self._totals) for kind in ("header", "trailer"))
        ending = LINE_ENDINGS[layout.line_ending]
        text = "".join(line + ending for line in (header, *self.current, trailer) if line)
        return Document(text.encode(layout.encoding), "fixed", encoding=layout.encoding, layout=path)


def _field_values(
    given: Mapping[str, Expression], layout: FixedLayout, scope: Scope, *kinds: str
) -> dict[str, Any]:
    """Each named field's value, with a number read as the flow's locale writes it."""
    values = {}
    for field in layout.named(*kinds):
        value = given[field.name].evaluate(scope)
        try:
            values[field.name] = (
                (None if value in (None, "") else number_in(value, scope.locale))
                if field.is_number
                else value
            )
        except EvaluationError as error:
            raise EvaluationError(f'the field "{field.name}": {error}', code="does_not_fit") from None
    return values


class _Map(Accumulator):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[Any]:
        key: Expression = next(filter(None, (rule.key, rule.path)))
        return [key_text(key.evaluate(scope)), Accumulator.take(rule, scope)]

    def _initial(self) -> dict[str, Any]:
        return {}

    def _add(self, value: list[Any]) -> None:
        key, member = value
        if key in self.current:
            cause = f'two passes give "{key}", so one value would be lost. Make it unique.'
            raise EvaluationError(cause, self._rule.place, code="duplicate_key")
        self.current[key] = member


class _Archive(_Map):
    @staticmethod
    def take(rule: Aggregation, scope: Scope) -> list[Any]:
        spelled, value = _Map.take(rule, scope)
        path = PurePosixPath(spelled.replace("\\", "/"))
        if not path.parts or path.is_absolute() or ".." in path.parts or path.parts[0].endswith(":"):
            raise EvaluationError(
                f'"{spelled}" is not a path inside an archive. Give a relative one.', rule.place
            )
        return [str(path), value.content if isinstance(value, Document) else to_text(value).encode()]

    def _result(self) -> Document:
        from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for path, entry in self.current.items():
                # A bare ZipInfo has a fixed date, so a resumed run makes the same bytes.
                archive.writestr(ZipInfo(path), entry, ZIP_DEFLATED)
        return Document(content.getvalue(), "binary", "archive.zip")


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
