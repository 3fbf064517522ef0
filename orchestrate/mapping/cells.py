"""A cell's value as the text that a schema's type takes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any

from orchestrate.connectors.soap.wsdl import BOOLEANS
from orchestrate.errors import EvaluationError
from orchestrate.expressions import Scope
from orchestrate.expressions.values import as_text, number_by

EMPTY = "{empty}"  # Asks for an empty element, where a blank cell sends none.

LINKS = ("spreadsheet_key", "row_id")  # Columns that only tie rows together, spelt loosely.
_NUMBERS = re.compile(r"decimal|double|float|(unsigned)?(int|long|short|byte)|\w*integer", re.IGNORECASE)
_AS_THE_SCHEMA_WRITES = {
    "date": re.compile(r"\d{4}-\d\d-\d\d(Z|[+-]\d\d:\d\d)?"),
    "dateTime": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d.*"),
}


def is_number(base: str) -> bool:
    return bool(_NUMBERS.fullmatch(base))


def kind_of(base: str) -> str | None:
    """Whether a built-in type is read as a "Number" or a "Moment", by the convention of its column."""
    return "Number" if is_number(base) else "Moment" if base in _AS_THE_SCHEMA_WRITES else None


def is_filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None and value != []


def is_cleared(value: Any) -> bool:
    return isinstance(value, str) and value.strip() == EMPTY


def needs_reading(value: Any, base: str) -> bool:
    """Whether a number or a date is a text that may be spelt in its author's own way."""
    if not isinstance(value, str) or value.strip() in ("", EMPTY):
        return False
    return base not in _AS_THE_SCHEMA_WRITES or not _AS_THE_SCHEMA_WRITES[base].fullmatch(value)


def written(value: Any, base: str, kind: str | None, scope: Scope) -> str:
    """Give the text of a value that is not blank. `kind` is the `kind_of` its type."""
    if isinstance(value, list | Mapping):
        raise EvaluationError('it holds several values. Name it under "For each".')
    if is_cleared(value):
        if kind or base == "boolean":
            raise EvaluationError(f"{EMPTY} clears a text or a reference, and a {base} has no empty form.")
        return ""
    if kind == "Number":
        return as_text(number_by(value, scope))
    if kind == "Moment":
        return _moment(scope.origins.date(value, scope.locale) if needs_reading(value, base) else value, base)
    text = as_text(value)
    if base != "boolean":
        return text
    if not (flag := BOOLEANS.get(text.strip().lower())):
        raise EvaluationError(f'"{text[:20]}" is neither yes nor no. Write Y or N, or true or false.')
    return flag


def _moment(value: Any, base: str) -> str:
    if base == "date" and isinstance(value, datetime):
        if value.time() != time():
            raise EvaluationError("it has a time of day, where only a date can go. Remove the time.")
        return value.date().isoformat()
    return f"{value}T00:00:00" if base == "dateTime" and type(value) is date else as_text(value)
