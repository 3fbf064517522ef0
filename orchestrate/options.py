"""Options, each declared once.

The Python API, the YAML loader, the checker, the JSON Schema and the reference pages all read these
declarations. A YAML file gives every scalar as text, so each kind also takes its value's text form.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, overload

from orchestrate.errors import FlowError, OrchestrateError, Place, Problem, did_you_mean
from orchestrate.expressions import Expression, Template

T = TypeVar("T")
Model = TypeVar("Model", bound="Options")
REQUIRED: Any = object()


class PlacedText(str):
    """Text that knows where in a flow file it stands."""

    place: Place
    is_bare = False  # Written without quotes, so that `1` and `true` may stand for more than text.


class PlacedMapping(dict[str, Any]):
    place: Place | None


class PlacedList(list[Any]):
    place: Place


def placed(text: str, place: Place, is_bare: bool = False) -> PlacedText:
    result = PlacedText(text)
    result.place, result.is_bare = place, is_bare
    return result


def place_of(value: object) -> Place | None:
    return value.place if isinstance(value, PlacedText | PlacedMapping | PlacedList) else None


def unplaced(value: Any) -> Any:
    """Plain data, from what a flow file holds."""
    if isinstance(value, PlacedMapping):
        return {unplaced(name): unplaced(member) for name, member in value.items()}
    if isinstance(value, PlacedList):
        return [unplaced(member) for member in value]
    return str.__str__(value) if isinstance(value, PlacedText) else value


_collected: ContextVar[list[Problem] | None] = ContextVar("collected", default=None)
_left_out: ContextVar[list[object]] = ContextVar("left out")


@contextmanager
def collecting() -> Iterator[list[Problem]]:
    """Gather the mistakes in all that is built inside, leaving out each wrong part instead of raising."""
    problems: list[Problem] = []
    token, other_token = _collected.set(problems), _left_out.set([])
    try:
        yield problems
    finally:
        _collected.reset(token)
        _left_out.reset(other_token)


def words_left_out() -> set[str]:
    """All names and texts in the wrong parts. A reference to one of them is not a further mistake."""

    def words(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple):
            for member in value.items() if isinstance(value, dict) else value:
                yield from words(member)

    return set(words(_left_out.get([])))


def report(error: OrchestrateError) -> None:
    """Raise a mistake, unless mistakes are being collected."""
    problems = _collected.get()
    if problems is None:
        raise error from None
    problems.extend(error.problems)


@contextmanager
def _noting(place: Place | None, label: str, *written: object) -> Iterator[None]:
    """Turn a mistake into a placed problem. A kind says what is wrong with a plain ValueError."""
    try:
        yield
    except (ValueError, OrchestrateError) as error:
        _left_out.get([]).append(written)
        worded = FlowError(f"{label}: {error}" if label else str(error), place)
        report(error if isinstance(error, OrchestrateError) else worded)


class Kind(Generic[T]):
    """What an option takes: its name in the manual, its JSON Schema and its conversion."""

    def __init__(
        self, label: str, schema: Mapping[str, Any], convert: Callable[[Any], T], inner: object = None
    ) -> None:
        self.label, self.schema, self.convert = label, schema, convert
        self.inner = inner  # The Kind inside a list or a mapping, or the Options class of a nested part.


class Option(NamedTuple):
    kind: Kind[Any]
    doc: str
    default: Any
    per: str


@overload
def option(kind: Kind[T], doc: str, default: None, *, per: str = "") -> T | None: ...
@overload
def option(kind: Kind[T], doc: str, default: object = REQUIRED, *, per: str = "") -> T: ...
def option(kind: Kind[Any], doc: str, default: object = REQUIRED, *, per: str = "") -> Any:
    """Declare an option. A default is written as a user would write it.

    `per` says when its expressions are evaluated, if not once as the step starts, and so which names
    they see: for each "record", "batch" or "pass", for each "result" in a reply, or for each "key" looked up.
    """
    return Option(kind, doc, default, per)


class Options:
    """A part of a flow. Subclasses declare their options with `option`."""

    options: ClassVar[dict[str, Option]] = {}
    shorthand: ClassVar[str] = ""  # The option that a bare value stands for.
    place: Place | None = None

    def __init_subclass__(cls) -> None:
        declared = {name: value for name, value in vars(cls).items() if isinstance(value, Option)}
        for base in cls.__bases__:
            declared |= {n: o for n, o in getattr(base, "options", {}).items() if n not in declared}
        cls.options = declared

    def __init__(self, value: object = None, /, **given: Any) -> None:
        self._take(given if value is None else {self.shorthand or "value": value, **given})

    @classmethod
    def of(cls, value: object) -> Self:
        """Build from a mapping of options or the shorthand; pass a finished part through."""
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping) or (cls.shorthand and set(value) == {"file"} - set(cls.options)):
            if not cls.shorthand:
                raise ValueError(
                    f"give options such as {', '.join(list(cls.options)[:3])}, not {_described(value)}."
                )
            given: Mapping[str, Any] = {cls.shorthand: value}
        else:
            given = value
        part = cls.__new__(cls)
        part.place = place_of(value)
        part._take(given)
        return part

    def _take(self, given: Mapping[str, Any]) -> None:
        self.given = {name: value for name, value in given.items() if value is not None}
        problems = _collected.get() or []
        before = len(problems)
        for name, declared in self.options.items():
            default = declared.default
            setattr(self, name, None if default in (None, REQUIRED) else declared.kind.convert(default))
        for name, value in self.given.items():
            known = name in self.options
            place = (known and place_of(value)) or place_of(name) or self.place
            with _noting(place, self._label(name), value):
                if not known:
                    hint = did_you_mean(name, self.options) or f" It takes: {', '.join(self.options)}."
                    raise ValueError(f"there is no such option.{hint}")
                setattr(self, name, self.options[name].kind.convert(value))
        for name, declared in self.options.items():
            lacking = declared.default is REQUIRED and name not in self.given
            if lacking and not did_you_mean(name, self.given.keys() - self.options.keys()):
                with _noting(self.place, self._label(name)):
                    raise ValueError(f"this option is missing. {declared.doc}")
        if all(getattr(self, n) is not None for n, o in self.options.items() if o.default is REQUIRED):
            wrong_already = len(_collected.get() or []) > before
            for mistake in self.mistakes():
                if not (wrong_already and mistake.startswith("give ")):
                    with _noting(self.place, self.called()):
                        raise ValueError(mistake)

    def _label(self, name: str) -> str:
        return f'{self.called()}, "{name}"'

    def called(self) -> str:
        """What messages call this part."""
        return re.sub(r"(?<!^)(?=[A-Z])", " ", type(self).__name__).lower()

    def mistakes(self) -> Iterator[str]:
        """What is wrong with these options taken together. Start with "give " where one is lacking."""
        return iter(())

    def one_of(self, *names: str, required: bool = True) -> Iterator[str]:
        """The mistake, if more than one of these options is given, or none where one is required."""
        chosen = [name for name in names if name in self.given]
        if len(chosen) > 1:
            yield f"{' and '.join(chosen)} exclude each other. Keep one."
        elif required and not chosen:
            yield f"give one of {', '.join(names)}."

    def parts(self) -> Iterator[tuple[Option, Any]]:
        """Each value that these options hold, with lists and mappings opened."""
        for name, declared in self.options.items():
            for value in opened(getattr(self, name)):
                yield declared, value


def opened(value: object) -> Iterator[object]:
    if type(value) is dict or type(value) is list:
        for member in value.values() if isinstance(value, dict) else value:
            yield from opened(member)
    elif value is not None:
        yield value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text, not {_described(value)}.")
    return str.__str__(value)


def _described(value: object) -> str:
    if isinstance(value, Mapping):
        return "a mapping (put text that starts with { or holds a colon in quotes)"
    return "a list" if isinstance(value, list) else "nothing" if value is None else repr(value)


def _flag(value: object) -> bool:
    spelled = str(value).strip().lower()
    if spelled not in ("true", "false", "yes", "no", "on", "off"):
        raise ValueError(f"expected true or false, not {_described(value)}.")
    return spelled in ("true", "yes", "on")


def _number(value: object) -> Decimal:
    if not re.fullmatch(r"[+-]?\d+(\.\d+)?", spelled := str(value).strip()):
        raise ValueError(f"expected a number such as 1000 or 0.5, not {_described(value)}.")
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
        raise ValueError(f"expected a duration such as 500ms, 30s, 5m, 2h or 1d, not {_described(value)}.")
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
        raise ValueError(f"expected an expression, not {_described(value)}.")
    return Expression.constant(unplaced(value) if isinstance(value, PlacedList) else value)


def _template(value: Any) -> Template:
    if isinstance(value, Template):
        return value
    if isinstance(value, Mapping) and set(value) == {"file"}:
        value = beside_flow(value["file"])
    if isinstance(value, Path):
        return Template.from_file(value)
    return Template(value if callable(value) else _text(value), place_of(value))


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
            raise ValueError(f"expected one of {', '.join(words)}, not {_described(value)}.{hint}")
        return word

    return Kind(" \\| ".join(words), {"enum": list(words)}, convert)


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
            with _noting(place_of(member) or place_of(value), "", member):
                converted.append(kind.convert(_or_empty(member, kind, place_of(value))))
        return converted

    schema = {"anyOf": [{"type": "array", "items": kind.schema}, kind.schema]}
    return Kind(f"list of {kind.label}", schema, convert, kind)


def named(kind: Kind[T]) -> Kind[dict[str, T]]:
    """A mapping from names that the user chooses."""

    def convert(value: object) -> dict[str, T]:
        if not isinstance(value, Mapping):
            raise ValueError(f"expected a mapping of names, not {_described(value)}.")
        converted = {}
        for name, member in value.items():
            with _noting(place_of(member) or place_of(name), f'"{name}"', name, member):
                converted[_text(name)] = kind.convert(_or_empty(member, kind, place_of(name)))
        return converted

    schema = {"type": "object", "additionalProperties": kind.schema}
    return Kind(f"names and {kind.label}", schema, convert, kind)
