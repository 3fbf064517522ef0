"""Functions of any value, Booleans, and the unqualified ones."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from datetime import datetime, time
from random import Random
from typing import Any

from orchestrate.data import FORMATS, Document, to_json
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.copies import ANY_TEXT, Copies, Copy
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.operators import compare
from orchestrate.expressions.origins import Place
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import MAX_MEMBERS, Raw, as_flag, as_text, described, field_of, unexpected

define("emptyString()", "Text with no characters.", str)
define("chars.space()", "A space.", lambda: " ")
define("chars.newline()", "A line feed.", lambda: "\n")
define("Boolean.not()", "The opposite.", operator.not_)
define("Boolean.and(other: Boolean)", "Whether both are true. Like &&, it stops at a false.", operator.and_)
define("Boolean.or(other: Boolean)", "Whether either is true. Like ||, it stops at a true.", operator.or_)
define("Any.equals(other: Any)", "The same as ==.", lambda scope, a, b: compare("==", scope, a, b))
define("Any.notEquals(other: Any)", "The same as !=.", lambda scope, a, b: compare("!=", scope, a, b))


@function("Any.toBoolean()")
def to_boolean(scope: Scope, value: Any) -> bool:
    """True for true or 1 and false for false or 0, in any case. An export takes only the words."""
    text = as_text(value)
    if scope.dialect.follows_reference and text.lower() not in ("true", "false"):
        raise EvaluationError(f'expected true or false, not "{text[:40]}".')
    return as_flag(text)


def _as_java_prints(moment: datetime | time) -> str:
    """With no more digits than it needs, and with its zone's name if it has one."""
    digits = "milliseconds" if moment.microsecond % 1000 == 0 else "microseconds"
    shown = digits if moment.microsecond else "seconds" if moment.second else "minutes"
    zone = getattr(moment.tzinfo, "key", None)
    return moment.isoformat(timespec=shown).replace("+00:00", "Z") + (f"[{zone}]" if zone else "")


@function("Any.toString()")
def to_string(scope: Scope, value: Any) -> str:
    """The value as text. Lists and maps print as JSON."""
    if isinstance(value, datetime | time) and scope.dialect.follows_reference:
        return _as_java_prints(value)
    if isinstance(value, Document) and not FORMATS[value.format].is_text:
        stated = value.options.media_type if scope.dialect.follows_reference else None
        with suppress(UnicodeDecodeError):
            if stated in (None, "application/x-www-form-urlencoded"):
                return value.content.decode()
        return f"{described(value)} of {value.size} bytes"
    return as_text(value)


@function("Any.raw()", addition=True)
def raw(value: Any) -> Raw:
    """Text that a template inserts without escaping."""
    return Raw(as_text(value))


@function("Any.orElse(default: Any)", addition=True)
def or_else(value: Any, default: Any) -> Any:
    """The value, or the default if it is missing or null. Empty text is kept."""
    return default if value is None or isinstance(value, MissingValue) else value


@function("Any.isMissing()", addition=True)
def is_missing(value: Any) -> bool:
    """Whether the field or path is absent. One that holds null is not."""
    return isinstance(value, MissingValue)


@function("Any.exists()", addition=True)
def exists(value: Any) -> bool:
    """Whether the field or path is there, even if it is null or empty."""
    return not isinstance(value, MissingValue)


define("Any.isNull()", "The same as == null.", lambda value: value is None, addition=True)


@function("Any.toJson(*repeating: String)", addition=True)
def as_json(scope: Scope, value: Any, *repeating: str) -> Document:
    """The value as JSON. The XML children named are arrays whether they occur never, once or often."""
    document = Document(to_json(value, repeating), "json")
    if origin := scope.origins.of_table(value):
        document._copies = Copies(lambda: [Copy(ANY_TEXT, Place(origin))])
    return document


@function("empty(value: Any)")
def empty(value: Any) -> bool:
    """Whether a text, a list or a map holds nothing."""
    if isinstance(value, Document):
        return not (value.tree if value.format == "json" else value.size)
    if value is None or isinstance(value, Sized):
        return not value
    raise unexpected(value, "a text, a list or a map")


@function("data(step: String, output: String)")
def data(scope: Scope, step: str, output: str) -> Any:
    """An output of an earlier step: the same as data.step.output."""
    return field_of(scope, field_of(scope, scope.names.get("data", {}), step), output)


@function("isDataDefined(step: String, output: String)")
def is_data_defined(scope: Scope, step: str, output: str) -> bool:
    """Whether the step has run and has this output."""
    steps = scope.names.get("data", {})
    return step in steps and output in steps[step] and steps[step][output] is not None


for _name, _doc in {
    "message": "An error's type, text and place.",
    "rawMessage": "An error's text alone.",
    "locationId": "The name of the step that failed.",
    "locationPath": "The full path of the step that failed.",
    "name": "The name of a failed validation.",
    "summary": "The text of a failed validation, or a line on a join's residuals.",
    "severity": "The severity of a failed validation.",
    "outputName": "The side of a join that a match is about.",
    "key": "A member's key.",
    "value": "A member's value.",
}.items():
    define(f"Object.{_name}()", _doc, lambda scope, value, name=_name: field_of(scope, value, name))


def _values_named(entries: Mapping[str, Any], name: str, fold: Callable[[str], str]) -> list[str]:
    found = [value for key, value in entries.items() if fold(key) == fold(name)]
    return [as_text(one) for value in found for one in (value if isinstance(value, list) else [value])]


def _define_lookups(noun: str, word: str, fold: Callable[[str], str]) -> None:
    def first(entries: Mapping[str, Any], name: str, default: str | None = None) -> str:
        found = [*_values_named(entries, name, fold), default][0]
        if found is None:
            raise MissingValue(f'there is no {noun} "{name}".')
        return found

    def every(entries: Mapping[str, Any], name: str) -> list[str]:
        return _values_named(entries, name, fold)

    define(f"Map.get{word}(name: String, default?: String)", f"The first value of a {noun}.", first)
    define(f"Map.get{word}WithDefault(name: String, default: String)", f"A {noun}, or the default.", first)
    define(f"Map.get{word}s(name: String)", f"Every value of a {noun}.", every)
    define(
        f"Map.has{word}(name: String)", f"Whether the {noun} is there.", lambda *given: bool(every(*given))
    )


_define_lookups("header", "Header", str.lower)
_define_lookups("query parameter", "Param", str)


@function("random.randomIntegerListInRange(count: Whole, origin: Whole, bound: Whole, seed?: String)")
def random_list(scope: Scope, count: int, origin: int, bound: int, seed: str | None = None) -> list[int]:
    """Random whole numbers, from the origin up to but excluding the bound."""
    if count > MAX_MEMBERS:
        raise EvaluationError(f"the limit is {MAX_MEMBERS:,} random numbers at a time.")
    generator = scope.random() if seed is None else Random(seed)
    return [generator.randrange(origin, bound) for _ in range(count)]


@function("random.randomIntegerList(count: Whole, seed?: String)")
def random_integers(scope: Scope, count: int, seed: str | None = None) -> list[int]:
    """Random 32-bit whole numbers."""
    return random_list(scope, count, -(2**31), 2**31, seed)


@function("random.randomIntegerInRange(origin: Whole, bound: Whole, seed?: String)")
def random_in_range(scope: Scope, origin: int, bound: int, seed: str | None = None) -> int:
    """A random whole number, from the origin up to but excluding the bound."""
    return random_list(scope, 1, origin, bound, seed)[0]


@function("random.randomInteger(seed?: String)")
def random_integer(scope: Scope, seed: str | None = None) -> int:
    """A random 32-bit whole number."""
    return random_integers(scope, 1, seed)[0]


@function("random.randomUUID()")
def random_uuid(scope: Scope) -> str:
    """A random UUID of version 4."""
    from uuid import UUID

    return str(UUID(int=scope.random().getrandbits(128), version=4))
