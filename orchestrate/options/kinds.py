"""What an option can take. A YAML file gives every scalar as text, so each kind takes that form too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from orchestrate.errors import Place, did_you_mean
from orchestrate.expressions import Expression, TextTemplate
from orchestrate.options.mistakes import described, noting
from orchestrate.options.model import Kind, Options
from orchestrate.options.places import PlacedList, PlacedMapping, place_of, unplaced

T = TypeVar("T")
Model = TypeVar("Model", bound=Options)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, not {described(value)}.")
    return str.__str__(value)


def _flag(value: object) -> bool:
    spelled = str(value).strip().lower()
    if spelled not in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError(f"expected true or false, not {described(value)}.")
    return spelled in ("true", "yes", "on")


def _number(value: object) -> Decimal:
    if not re.fullmatch(r"[+-]?\d+(\.\d+)?", spelled := str(value).strip()):
        raise ValueError(f"expected a number such as 1000 or 0.5, not {described(value)}.")
    return Decimal(spelled)


def to_whole(value: object, minimum: int = 1) -> int:
    """A whole number from any of its forms, or a ValueError that says what is wrong."""
    number = _number(value)
    if number != int(number) or number < minimum:
        raise ValueError(f"expected a whole number of at least {minimum}, not {number}.")
    return int(number)


def _share(value: object) -> Decimal:
    spelled = str(value).strip()
    share = _number(spelled[:-1]) / 100 if spelled.endswith("%") else _number(spelled)
    if not 0 <= share <= 1:
        raise ValueError(f"expected a share such as 5% or 0.05, not {spelled}.")
    return share


_SECONDS_IN = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|)", str(value).strip())):
        raise ValueError(f"expected a duration such as 500ms, 30s, 5m, 2h or 1d, not {described(value)}.")
    return float(match[1]) * _SECONDS_IN[match[2]]


def beside_flow(value: object) -> Path:
    """A path in a flow file is relative to that file."""
    place = place_of(value)
    path = value if isinstance(value, Path) else Path(_text(value))
    return Path(place.file).parent / path if place else path


def _expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, str) or callable(value):
        return Expression(value, place_of(value))
    if isinstance(value, PlacedMapping):
        raise ValueError(f"expected an expression, not {described(value)}.")
    return Expression.constant(unplaced(value) if isinstance(value, PlacedList) else value)


def _template(value: Any) -> TextTemplate:
    if isinstance(value, TextTemplate):
        return value
    if isinstance(value, Mapping) and set(value) == {"file"}:
        value = beside_flow(value["file"])
    if isinstance(value, Path):
        return TextTemplate.from_file(value)
    return TextTemplate(value if callable(value) else _text(value), place_of(value))


_SCALAR = {"type": ["string", "number", "boolean"]}
_FILE = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}

TEXT = Kind("text", _SCALAR, _text)
FLAG = Kind("true or false", {"type": "boolean"}, _flag)
NUMBER = Kind("number", {"type": "number"}, _number)
SHARE = Kind("share", {"type": ["string", "number"]}, _share)
DURATION = Kind("duration", {"type": ["string", "number"]}, _seconds)
PATH = Kind("path", {"type": "string"}, beside_flow)
EXPRESSION = Kind("expression", {"type": ["string", "number", "boolean", "array"]}, _expression)
TEMPLATE = Kind("template", {"anyOf": [_SCALAR, _FILE]}, _template)
ANYTHING: Kind[Any] = Kind("any value", {}, unplaced)
AS_WRITTEN: Kind[Any] = Kind("any value", {}, lambda value: value)


def whole(minimum: int = 1) -> Kind[int]:
    return Kind("whole number", {"type": "integer", "minimum": minimum}, lambda v: to_whole(v, minimum))


def choice(*words: str) -> Kind[str]:
    def convert(value: object) -> str:
        word = str(value).strip().lower()
        if word not in words:
            hint = did_you_mean(word, words)
            raise ValueError(f"expected one of {', '.join(words)}, not {described(value)}.{hint}")
        return word

    return Kind(" \\| ".join(words), {"enum": list(words)}, convert)


class LiveChoice(Kind[str]):
    """One of the names in a table, which a plug-in may add to later."""

    def __init__(self, table: Mapping[str, object]) -> None:
        self._table = table

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(choice(*self._table), name)


def nested(model: type[Model]) -> Kind[Model]:
    return Kind(model.__name__, {"$ref": f"#/$defs/{model.__name__}"}, model.of, model)


def _or_empty(member: object, kind: Kind[Any], place: Place | None) -> object:
    """A part that is left blank has no options, and its mistakes need a place all the same."""
    if member is not None or not isinstance(kind.inner, type):
        return member
    empty = PlacedMapping()
    empty.place = place
    return empty


def many(kind: Kind[T]) -> Kind[list[T]]:
    """A list; a lone value is a list of one."""

    def convert(value: object) -> list[T]:
        converted = []
        for member in value if isinstance(value, list | tuple) else [value]:
            with noting(place_of(member) or place_of(value), "", member):
                converted.append(kind.convert(_or_empty(member, kind, place_of(value))))
        return converted

    schema = {"anyOf": [{"type": "array", "items": kind.schema}, kind.schema]}
    return Kind(f"list of {kind.label}", schema, convert, kind)


def named(kind: Kind[T]) -> Kind[dict[str, T]]:
    """A mapping from names that the user chooses."""

    def convert(value: object) -> dict[str, T]:
        if not isinstance(value, Mapping):
            raise ValueError(f"expected a mapping of names, not {described(value)}.")
        converted = {}
        for name, member in value.items():
            with noting(place_of(member) or place_of(name), f'"{name}"', name, member):
                converted[_text(name)] = kind.convert(_or_empty(member, kind, place_of(name)))
        return converted

    schema = {"type": "object", "additionalProperties": kind.schema}
    return Kind(f"names and {kind.label}", schema, convert, kind)
