"""The options for reading a file. A flow's `read:` and the command line's flags are derived from these."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from orchestrate.errors import FlowError, did_you_mean

FOR_SHEETS = ("hidden_rows", "struck_rows", "merged", "child_sheets")


class ReadOptions(NamedTuple):
    """How to read a file, where it cannot say so itself. Users are offered the fields that have help."""

    encoding: Annotated[str | None, "Its encoding, if it is not UTF-8 and has no mark or declaration."] = None
    separator: Annotated[str | None, "The CSV separator, if it cannot be told from the first rows."] = None
    quote: Annotated[str | None, 'The CSV quote, if it is not "; none if quotes are plain text.'] = None
    header: Annotated[bool, "Whether a table has a header row."] = True
    columns: Annotated[Sequence[str] | None, "The names of the columns, for a table with no header row."] = (
        None
    )
    sheet: Annotated[str | None, "The Excel sheet, where several hold data."] = None
    skip: Annotated[int | None, "How many lines stand above the header."] = None
    trailer: Annotated[int | None, "How many rows at the end are not records."] = None
    ragged: bool = False  # Rows may differ in length, as in Workday's CSV functions.
    header_rows: Annotated[int | None, "How many rows the header has. The first names the columns."] = None
    total_rows: Annotated[Literal["drop", "keep"] | None, "What to do with rows that add up others."] = None
    hidden_rows: Annotated[Literal["drop", "keep"] | None, "What to do with a sheet's hidden rows."] = None
    merged: Annotated[str | None, "A number merged over rows: once, zero, repeat, or columns to repeat."] = (
        None
    )
    defused: bool | None = None  # We wrote it, and put an apostrophe before each cell that could run.
    layout: Annotated[Path | str | None, "The layout of a fixed-width file."] = None
    mixed_columns: Annotated[bool | None, "Let files differ in columns. Absent cells are null."] = None
    nest_by: Annotated[str | None, "The column whose value makes rows one record with repeated parts."] = None
    child_sheets: Annotated[Sequence[str] | None, "The sheets whose rows are parts of those records."] = None
    escape: str | None = None  # What marks a quote inside a quoted CSV cell, if not a second quote.
    media_type: str | None = None  # As it was stated, where the format does not tell it.
    struck_rows: Annotated[Literal["drop", "keep"] | None, "What to do with rows struck through."] = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Options at the end that are not set are left out, so that adding one changes no stored bytes."""
        count = max(at for at, value in enumerate(self, 1) if value is not None)
        return type(self), self[:count]

    @classmethod
    def offered(cls) -> dict[str, tuple[Any, str]]:
        """Each option for users: its type, or the words that it takes, and its help."""
        offered = {}
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if get_origin(hint) is Annotated:
                kind, help = get_args(hint)
                kind = get_args(kind)[0] if get_origin(kind) in (Union, UnionType) else kind
                offered[name] = (
                    get_args(kind) if get_origin(kind) is Literal else get_origin(kind) or kind,
                    help,
                )
        return offered

    @property
    def layout_file(self) -> Path | str | None:
        """The layout, unless it is given in place as JSON, as an export's is."""
        return None if str(self.layout).startswith('{"') else self.layout

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> ReadOptions:
        for name in given.keys() - cls._fields:
            raise FlowError(f'"{name}" is not an option for reading.{did_you_mean(name, cls._fields)}')
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if options.layout_file:
            options = options._replace(layout=str(Path(options.layout_file).absolute()))
        if options.separator in ("tab", "\\t"):
            options = options._replace(separator="\t")
        if isinstance(options.child_sheets, str):
            options = options._replace(child_sheets=[options.child_sheets])
        if len(set(options.child_sheets or ())) < len(options.child_sheets or ()):
            raise FlowError("child_sheets names a sheet twice, which would double its rows. Name it once.")
        if options.quote == "none":
            options = options._replace(quote="")
        quote = '"' if options.quote is None else options.quote
        if len(options.separator or "") > 1 or len(quote) > 1 or options.separator == quote:
            raise FlowError("separator and quote must be one character each, and differ.")
        if not all(isinstance(rows, int) and rows >= 0 for rows in (options.skip or 0, options.trailer or 0)):
            raise FlowError("skip and trailer must be whole numbers, 0 or more.")
        if options.header_rows is not None and not (
            type(options.header_rows) is int and options.header_rows > 0
        ):
            raise FlowError("header_rows must be a whole number, 1 or more.")
        if options.header_rows and (options.columns or not options.header):
            raise FlowError(
                "header_rows is for a table with a header. For lines above the records, give skip."
            )
        if not {options.total_rows, options.hidden_rows, options.struck_rows} <= {None, "drop", "keep"}:
            raise FlowError("total_rows, hidden_rows and struck_rows must each be drop or keep.")
        if not re.fullmatch(r"once|zero|repeat|[A-Z]{1,3}(,[A-Z]{1,3})*", str(options.merged or "once")):
            raise FlowError(
                "merged must be once, zero, repeat, or the letters of the columns to repeat, such as A,C."
            )
        if mistake := encoding_mistake(options.encoding or "utf-8"):
            raise FlowError(mistake)
        return options


def encoding_mistake(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        return f'"{name}" is not an encoding. Try utf-8, utf-8-sig or cp1252.'
    return ""
