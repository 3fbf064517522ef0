"""A flow's inputs: declared, given, and turned into values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from orchestrate.connectors import SETTING
from orchestrate.data import FORMATS, Document, ReadOptions, format_of, is_open_file, open_files
from orchestrate.data.options import FOR_SHEETS
from orchestrate.data.row import Cell
from orchestrate.errors import FlowError, Problem, did_you_mean
from orchestrate.options import (
    AS_WRITTEN,
    FLAG,
    NUMBER,
    PATH,
    TEXT,
    Kind,
    Option,
    Options,
    Where,
    beside_flow,
    choice,
    many,
    nested,
    option,
    unplaced,
    whole,
)

_KINDS: dict[str, Kind[Any]] = {"text": TEXT, "number": NUMBER, "boolean": FLAG}


_READING_KINDS: dict[Any, Kind[Any]] = {
    Path: PATH,
    str: TEXT,
    bool: FLAG,
    int: whole(0),
    Sequence: many(TEXT),
}
# Plug-ins add formats, so a name is looked up only when a flow gives it.
_FORMAT = Kind(choice(*FORMATS).label, {"type": "string"}, lambda name: choice(*FORMATS).convert(name))


# An .xml file may be an XML Spreadsheet 2003.
_OF_A_SHEET = ("sheet", *FOR_SHEETS)
_READ_BY = {
    "encoding": ("xml", "json", "jsonl", "csv", "text", "fixed"),
    **dict.fromkeys(("separator", "quote"), ("csv",)),
    **dict.fromkeys(("header", "columns", "header_rows", "total_rows", "trailer"), ("csv", "excel")),
    "skip": ("csv", "excel", "text", "fixed"),
    **dict.fromkeys(_OF_A_SHEET, ("excel",)),
    "nest_by": ("csv", "excel"),
    "layout": ("fixed",),
    "mixed_columns": ("csv", "excel", "parquet", "fixed"),
}
_FORMATS_WITH_KNOWN_OPTIONS = {format for formats in _READ_BY.values() for format in formats}


class Reading(Options):
    """How to read a file, where it cannot say so itself."""

    format = option(_FORMAT, "Its format, if its extension does not tell.", None)

    @classmethod
    def among(cls, flags: Mapping[str, Any]) -> dict[str, Any]:
        """The reading options among a command's flags. One that is on by default has the flag `no_NAME`."""
        turned_off = [name for name in cls.options if getattr(ReadOptions(), name, None) is True]
        given = (name for name in cls.options if name not in turned_off and flags.get(name) is not False)
        plain = {name: flags.get(name) for name in given}
        return plain | {name: False for name in turned_off if flags.get(f"no_{name}")}

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        """By the stated format, or else by that of the input's default file. A plug-in's may take any."""
        default = getattr(around[0], "default", None)
        format = self.format or ("fixed" if "layout" in self.given else format_of(str(default or "")))
        for name, formats in _READ_BY.items() if format in _FORMATS_WITH_KNOWN_OPTIONS else ():
            is_a_workbook = (
                format == "xml"
                and not self.format
                and "excel" in formats
                and name in (*_OF_A_SHEET, "nest_by")
            )
            if self.departs(name) and format not in formats and not is_a_workbook:
                yield name, f"on {', '.join(formats)} files, and this is {format}"

    def open(self, paths: Any) -> Document:
        return open_files(paths, **{name: getattr(self, name) for name in self.given})


Reading.options |= {
    name: Option(_READING_KINDS.get(kind) or choice(*kind), help, None, "")
    for name, (kind, help) in ReadOptions.offered().items()
}


_OF_A_FILE = Where("for the type `file`", lambda input, _: input.type == "file")


class Input(Options):
    """Something that a run is given, read as `inputs.<name>`."""

    shorthand = "type"

    type = option(
        choice("text", "number", "boolean", "date", "file", "any"),
        "What it holds. A file may be many.",
        "text",
    )
    default = option(
        AS_WRITTEN,
        "Its value if none is given: for text, also `{env: NAME}`. A file is relative to the flow.",
        None,
    )
    optional = option(FLAG, "Whether it may be left out. It is then missing, for `.orElse` to fill.", False)
    secret = option(
        FLAG,
        "Whether it is kept out of the ledger and all output. It is by default if it comes from a variable, "
        "or is used or named as a credential.",
        None,
    )
    description = option(TEXT, "What it is for.", None)
    read = option(nested(Reading), "How to read it.", {}, only=_OF_A_FILE)
    labels = option(many(TEXT), "Its labels among the run's `documents`.", [], only=_OF_A_FILE)

    def mistakes(self) -> Iterator[str]:
        if self.secret and self.type not in ("text", "any"):
            yield "only text can be a secret. Remove type, or secret."

    def value_of(self, given: Any, from_a_flow: bool) -> Any:
        names = given if isinstance(given, list | tuple) else [given]
        are_names = all(isinstance(name, str | Path) for name in names) and (names or not from_a_flow)
        if self.type == "file" and are_names:
            if from_a_flow:  # Text from the data must never open a file.
                raise ValueError("a flow passes a document, not the name of a file.")
            paths = [name if name == "-" else beside_flow(name) for name in names]
            return self.read.open(paths).relabelled(labels=self.labels)
        if self.type == "text" and is_from_a_variable(given) and not from_a_flow:
            return SETTING.convert(given).value()
        if self.type == "file" and (isinstance(given, bytes) or is_open_file(given)):
            return self.read.open(given).relabelled(labels=self.labels)
        if self.type == "date" and not isinstance(given, date):
            return _date(given)
        if self.type == "text" and isinstance(given, list | Mapping):
            raise ValueError("expected text, not a list or a mapping. For those, declare its type as any.")
        if self.type in ("text", "any") and type(given) is Cell:
            return given
        kind = _KINDS.get(self.type)
        is_taken_as_it_is = kind is TEXT and not isinstance(given, str)
        return unplaced(given) if kind is None or is_taken_as_it_is else kind.convert(given)


def is_from_a_variable(given: object) -> bool:
    return isinstance(given, Mapping) and "env" in given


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
