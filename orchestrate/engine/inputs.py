"""A flow's inputs: declared, given, and turned into values."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from orchestrate.data import FORMATS, Document
from orchestrate.errors import FlowError, Problem, did_you_mean
from orchestrate.options import (
    AS_WRITTEN,
    FLAG,
    NUMBER,
    TEXT,
    Kind,
    Options,
    beside_flow,
    choice,
    many,
    nested,
    option,
    unplaced,
    whole,
)

_KINDS: dict[str, Kind[Any]] = {"text": TEXT, "number": NUMBER, "boolean": FLAG}


class Reading(Options):
    """How to read a file, where it cannot say so itself."""

    format = option(choice(*FORMATS), "Its format, if its extension does not tell.", None)
    encoding = option(TEXT, "Its encoding, if it is not UTF-8 and has no mark or declaration.", None)
    separator = option(TEXT, "The CSV separator, if it cannot be told from the first rows.", None)
    quote = option(TEXT, "The CSV quote; empty if quotes are plain text.", None)
    header = option(FLAG, "Whether a table has a header row.", None)
    columns = option(many(TEXT), "The names of the columns, for a table with no header row.", None)
    sheet = option(TEXT, "The Excel sheet, where several hold data.", None)
    skip = option(whole(0), "How many lines stand above the header.", None)
    trailer = option(whole(0), "How many rows at the end are not records.", None)

    def open(self, path: str | Path) -> Document:
        return Document.from_file(path, **{name: getattr(self, name) for name in self.given})


class Input(Options):
    """Something that a run is given, read as `inputs.<name>`."""

    shorthand = "type"

    type = option(choice("text", "number", "boolean", "date", "file", "any"), "What it holds.", "text")
    default = option(AS_WRITTEN, "Its value when none is given. A file is relative to the flow.", None)
    optional = option(FLAG, "Whether it may be left out. It is then missing, for `.orElse` to fill.", False)
    description = option(TEXT, "What it is for.", None)
    read = option(nested(Reading), "For a file: how to read it.", {})
    labels = option(many(TEXT), "For a file: its labels among the run's `documents`.", [])

    def value_of(self, given: Any, from_a_flow: bool) -> Any:
        if self.type == "file" and isinstance(given, str | Path):
            if from_a_flow:  # Text from the data must never open a file.
                raise ValueError("a flow passes a document, not the name of a file.")
            path = given if given == "-" else beside_flow(given)
            return self.read.open(path).relabelled(labels=self.labels)
        if self.type == "date" and not isinstance(given, date):
            return _date(given)
        if self.type == "text" and isinstance(given, list | Mapping):
            raise ValueError("expected text, not a list or a mapping. For those, declare its type as any.")
        kind = _KINDS.get(self.type)
        is_taken_as_it_is = kind is TEXT and not isinstance(given, str)
        return unplaced(given) if kind is None or is_taken_as_it_is else kind.convert(given)


def _date(given: object) -> date:
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise ValueError(f"expected a date as year-month-day, such as 2027-01-31, not {given!r}.") from None


def bind_inputs(
    flow: str, declared: Mapping[str, Input], given: Mapping[str, Any], from_a_flow: bool = False
) -> dict[str, Any]:
    """Every input's value, or every mistake at once."""
    values, mistakes = {}, []
    for name in given.keys() - declared.keys():
        hint = did_you_mean(name, declared) or f" It takes: {', '.join(declared) or 'none'}."
        mistakes.append(f'has no input "{name}".{hint}')
    for name, declaration in declared.items():
        value = given.get(name, declaration.default)
        if value is None and declaration.optional:
            continue
        try:
            if value is None and name not in given:
                how = "in inputs." if from_a_flow else f"as --input {name}=…"
                raise ValueError(f"it has no default. Give it {how}")
            values[name] = declaration.value_of(value, from_a_flow and name in given)
        except ValueError as error:
            mistakes.append(f'input "{name}": {error}')
    if mistakes:
        raise FlowError(Problem("bad_input_value", f'Flow "{flow}" {mistake}') for mistake in mistakes)
    return values
