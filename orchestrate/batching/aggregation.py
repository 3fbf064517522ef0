"""What a loop gathers from its passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrate.batching.accumulators import KINDS, SKIPPED, Accumulator
from orchestrate.batching.frames import templates_of
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, TEMPLATE, TEXT, Kind, Options, many, named, option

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
    "exact": ("csv",),
    "key": ("map",),
    "path": ("zip",),
    "initial": ("reduce",),
}
_NEEDS = {"map": "key", "zip": "path", "reduce": "initial"}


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
    map = option(EXPRESSION, "A map of these values, by `key`.", None, per="pass")
    zip = option(EXPRESSION, "A zip archive of these documents, by `path`.", None, per="pass")
    reduce = option(EXPRESSION, "The next value, given `accumulator`, the one so far.", None, per="pass")

    when = option(EXPRESSION, "Take only the passes for which this is true.", None, per="pass")
    fail_on_empty = option(FLAG, "Fail if no pass was taken.", False)
    header = option(TEMPLATE, "What comes before the values.", None)
    separator = option(TEMPLATE, "What comes between two values; in CSV, between two cells.", None)
    footer = option(TEMPLATE, "What comes after the values.", None)
    format = option(TEXT, "The format or media type of a text.", None)
    columns = option(many(TEXT), "The names of the columns, where `csv` gives only cells.", [])
    header_row = option(FLAG, "Start the table with the names of its columns.", True)
    quote = option(TEXT, "The character that quotes a cell.", '"')
    exact = option(FLAG, "Leave cells as they are, even those a spreadsheet would run as formulas.", False)
    key = option(EXPRESSION, "A value's key in the map. No two may share one.", None, per="pass")
    path = option(EXPRESSION, "A document's path in the archive. No two may share one.", None, per="pass")
    initial = option(EXPRESSION, "The value that `reduce` starts from.", None)

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if kind in self.given)

    @property
    def references(self) -> set[tuple[str, ...]]:
        """All that is read after a pass."""
        readers = (value for declared, value in self.parts() if declared.per == "pass")
        return {path for reader in readers for path in reader.references}

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of(*KINDS)
        if len(self.given.keys() & KINDS) != 1:
            return
        for name, kinds in _ONLY_FOR.items():
            if name in self.given and self.kind not in kinds:
                yield f"{name} goes with {', '.join(kinds)}, not with {self.kind}."
        if self.kind in _NEEDS and _NEEDS[self.kind] not in self.given:
            yield f"give {_NEEDS[self.kind]}, which {self.kind} needs."
        marks = [self.quote, *(part.source for part in templates_of(self))]
        if self.kind == "csv" and not all(isinstance(mark, str) and len(mark) == 1 for mark in marks):
            yield "a table's separator and quote are one character each."

    def take(self, scope: Scope) -> Any:
        """What a pass adds, or SKIPPED. The condition comes first, as it may guard the value."""
        if self.when is not None and not self.when.holds(scope):
            return SKIPPED
        return KINDS[self.kind].take(self, scope)

    def start(self, scope: Scope) -> Accumulator:
        return KINDS[self.kind](self, scope)
