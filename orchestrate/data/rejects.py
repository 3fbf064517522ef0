"""What lets a reject file be read back as the records that went into it, under the same options."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from orchestrate import lazy
from orchestrate.data.convert import to_json
from orchestrate.data.document import Document
from orchestrate.data.row import loosely, was_a_number
from orchestrate.data.source import REASON_FIELD, Layout, Rejected, Source

# A third column, in a CSV file that has typed cells or ones that a spreadsheet would run.
TYPES_FIELD = "orchestrate_types"
_ESCAPED = lazy.pattern(r"'+([\t\r]|\s*[=+\-@])")
_TYPES: dict[str, tuple[Any, Callable[[str], Any]]] = {
    "boolean": (bool, lambda text: {"true": True, "false": False}[text.strip().lower()]),
    "integer": (int, int),
    "number": (Decimal | float, Decimal),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "json": (list | dict, lambda text: json.loads(text, parse_float=Decimal)),
    "null": (type(None), str),
}
_BRACKETS = lazy.pattern(r"""'[^']*'|"[^"]*"|[][]""")
_BY_POSITION = lazy.pattern(r"^\s*[-\d:][-\d:,\s]*$|position\(|last\(|preceding|following|ancestor|\.\./")
_ORDERS, _MARKS = ("day first", "month first"), ("decimal point", "decimal comma")
_NOTE = rf"\[(\w+) is read with (?:the|a) ({'|'.join(_ORDERS + _MARKS)})\]"
PART_NOTE = "[a part of its group was delivered]"


def noted_name(field: str) -> str:
    """A field's name in a note, where no format has to escape it."""
    return re.sub(r"\W+", "_", loosely(field))


def cells_as_stored(layout: Layout) -> Callable[[int | Sequence[str], int, Sequence[Any]], list[Any]]:
    """Gives the cells of a row, placed as for `cell_key`, with a workbook's 1.125 as a number if it was one.

    As a text it could be read as 1125.
    """
    if layout.untyped is None:
        return lambda _within, _line, cells: list(cells)
    untyped = set(layout.untyped)
    return lambda within, line, cells: [
        Decimal(cell) if isinstance(cell, str) and was_a_number(untyped, cell, within, line, at) else cell
        for at, cell in enumerate(cells)
    ]


def with_conventions(layout: Layout, rejects: Iterable[Rejected]) -> Iterator[Rejected]:
    """Say in each reason how a text such as 01/02/2027 is read, since the rows that showed it stay behind.

    Every row has all the notes, as a correction may need one, and any other row may be deleted.
    """
    notes = "".join(
        f" [{name} is read with {'the' if 'first' in convention else 'a'} {convention}]"
        for name, convention in dict.fromkeys(_conventions_of(layout))
    )
    return ((record, line, reason + notes) for record, line, reason in rejects)


def _conventions_of(layout: Layout) -> Iterator[tuple[str, str]]:
    """Those that hold in its own kind of file. Records from no file have only one kind."""
    for key, convention in layout.conventions.items():
        name, _, kind = key.partition(" ")
        if kind in ("", layout.usual_points) or layout.format == "values":
            # Both are noted of a column that mixes them, or the rows that are left would settle it.
            yield from (
                (name, each) for each in ([convention] if convention else _MARKS if kind else _ORDERS)
            )


def has_notes(reason: str) -> bool:
    return PART_NOTE in reason or bool(re.search(_NOTE, reason))


def take_notes(source: Source, text: str, layout: Layout) -> None:
    """Tell a source what the notes in some of its reasons say. `layout` is that of the file with them."""
    source.noted.update((name, said, layout.usual_points) for name, said in re.findall(_NOTE, text))
    source.holds_parts |= PART_NOTE in text


def is_reject_file(document: Document) -> bool:
    """Whether it is a text file that starts as ours do."""
    return bool(document.path) and REASON_FIELD.encode() in next(document.blocks(4096), b"")


def path_among_rejects(path: str, is_json: bool) -> str:
    """A path less the conditions that only the whole source could meet: positions, and those on parents."""
    kept, depth, start = "", 0, 0
    for found in _BRACKETS.finditer(path):
        depth += (found[0] == "[") - (found[0] == "]")
        if found[0] == "[" and depth == 1:
            kept, start = kept + path[start : found.start()], found.start()
        elif found[0] == "]" and depth == 0:
            condition, rest = path[start + 1 : found.start()], path[found.end() :]
            if is_json:
                is_on_a_parent = condition.lstrip().startswith("?") and bool(rest)
            else:  # A parent keeps its attributes.
                is_on_a_parent = rest.startswith("/") and not condition.lstrip().startswith("@")
            if is_on_a_parent or _BY_POSITION.search(condition):
                kept, start = kept + ("[*]" if is_json else ""), found.end()
    return kept + path[start:]


def types_of(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """For each row, the types of its cells that are not text. A null has its column's type."""
    named = [[_type_of(cell) for cell in row] for row in rows]
    usual = {at: kind for row in named for at, kind in enumerate(row) if kind not in (None, "null")}
    found = []
    for row in named:
        kinds = (
            (name, usual.get(at, kind) if kind == "null" else kind)
            for at, (name, kind) in enumerate(zip(columns, row, strict=False))
        )
        typed = {name: kind for name, kind in kinds if kind}
        found.append(to_json(typed).decode() if typed else "")
    return found


def _type_of(cell: Any) -> str | None:
    return next((name for name, (kind, _) in _TYPES.items() if isinstance(cell, kind)), None)


def escaped(text: str, inert: str) -> str:
    """A cell as it is written, given its inert form. One that only looks escaped is escaped too."""
    return f"'{text}" if _ESCAPED.match(text) else inert


def unescaped(text: str) -> str:
    return text[1:] if _ESCAPED.match(text) else text


def restored(columns: Sequence[str], cells: Sequence[str], types: str) -> list[Any]:
    """A row's values. Raises ValueError, naming the cell, if a correction is not of its type."""
    values: list[Any] = list(map(unescaped, cells))
    try:
        kinds = dict(json.loads(types)) if types.strip() else {}
    except (ValueError, TypeError):
        raise ValueError(f"its {TYPES_FIELD} cell has been changed. Put it back.") from None
    for at, name in enumerate(columns[: len(values)]):
        try:
            if name in kinds:
                values[at] = _TYPES[kinds[name]][1](values[at]) if values[at] else None
        except (ValueError, ArithmeticError, LookupError, TypeError):
            raise ValueError(
                f'{name} must be of the type {kinds[name]}, and "{values[at]}" is not.'
            ) from None
    return values
