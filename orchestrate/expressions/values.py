"""The kinds of value in the language, and how one kind stands in for another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from orchestrate.data import (
    Document,
    Field,
    Record,
    Row,
    Source,
    jsonpath,
    read_field,
    source_of,
    to_json,
    to_number,
    to_text,
)
from orchestrate.data.row import Cell
from orchestrate.errors import EvaluationError, MissingValue, counted, did_you_mean
from orchestrate.expressions.copies import Copies
from orchestrate.expressions.dates import Moment, parse_iso
from orchestrate.expressions.evidence import needs_its_column
from orchestrate.expressions.numbers import has_decimal_comma
from orchestrate.expressions.origins import Place, can_be_told
from orchestrate.expressions.scope import Scope

MAX_MEMBERS = 1_000_000  # Of a list made from an iterator or a count, which may be of any size.
MARK = "\0"  # Follows a value in a URL's path, until its whole segment has been checked.


class Raw(str):
    """Text that a template inserts as it is."""


class XmlEscaped(str):
    """Text already escaped for XML, which an XML template must not escape again."""


class JsonEscaped(str):
    """Text already escaped for a JSON string."""


class UrlEscaped(str):
    """Text already percent-encoded."""


class Gapped(str):
    """Joined text in which a value was blank, `.` or `..`, and which would mislead as a URL's path."""

    marked: str  # The same, with MARK after each such value.


class Documents:
    """The documents attached to a run. Expressions narrow, sort and open them."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self.documents = list(documents)

    def __iter__(self) -> Iterator[Document]:
        return iter(self.documents)

    def __len__(self) -> int:
        return len(self.documents)


# The receivers whose functions a value can call, best fit first.
_TEXT = ("String", "Text", "Data", "Any", "Number", "Moment", "Xml", "Json")
_KINDS_BY_TYPE: list[tuple[Any, tuple[str, ...]]] = [
    (str, _TEXT),
    (bool, ("Boolean", "Any")),
    (int | Decimal | float, ("Number", "Any")),
    (date | time, ("Moment", "Any")),
    (Row, ("Row", "Map", "Any", "Json")),
    (Mapping, ("Map", "Object", "Any", "Json")),
    (list | tuple | range, ("List", "Any", "Iterator", "Json")),
    (Source, ("Iterator", "Any", "List")),
    (Documents, ("Documents", "Any")),
    (type(None), ("Any",)),
]
_KINDS_BY_FORMAT = {
    "xml": ("Xml", "Text", "Data", "Any"),
    "json": ("Json", "Text", "Data", "Any", "List"),
    "csv": ("Csv", "Text", "Data", "Any"),
    "text": ("Text", "Data", "Any", "String", "Xml", "Json", "Csv"),
}
_OTHER_DATA = ("Data", "Any", "Text", "Xml", "Json", "Csv")
OBJECT = ("Object", "Any")
WITH_FIELDS = ("Row", "Map", "Object", "Xml", "Json")
field_named = lru_cache(maxsize=4096)(Field.named)


@lru_cache(maxsize=512)
def _kinds_of_type(kind: type) -> tuple[str, ...]:
    return next((kinds for base, kinds in _KINDS_BY_TYPE if issubclass(kind, base)), OBJECT)


def kinds_of(value: object) -> tuple[str, ...]:
    if isinstance(value, Document):
        return _KINDS_BY_FORMAT.get(value.format, _OTHER_DATA)
    kind: type = type(value)
    return _kinds_of_type(kind)


def described(value: object) -> str:
    """What a message calls a value's kind."""
    if value is None:
        return "null"
    if isinstance(value, Document):
        return f"a document ({value.format})"
    kind = kinds_of(value)[0]
    special = {"String": "text", "Moment": "a date or time", "Documents": "a set of documents"}
    return special.get(kind, f"{'an' if kind[0] in 'IO' else 'a'} {kind.lower()}")


def unexpected(value: object, wanted: str) -> EvaluationError:
    return EvaluationError(f"expected {wanted}, not {described(value)}.")


def answers_fields(value: object) -> bool:
    """Whether this is an object, such as a batch, that gives its fields through `.field(name)`."""
    return callable(getattr(type(value), "field", None)) and kinds_of(value) is OBJECT


def unwrapped(value: Any) -> Any:
    """The document that an object such as a batch stands for; any other value as it is."""
    if kinds_of(value) is OBJECT and isinstance(document := getattr(value, "document", None), Document):
        return document
    return value


def scalar(value: Any) -> Any:
    """The one value in a document that holds no more: a text, a JSON scalar, an XML leaf."""
    if not isinstance(value, Document):
        return value
    if value.format == "json":
        return jsonpath(value, "$")[0]
    if value.format != "xml":
        return taken_from(value, value.text)
    try:
        return read_field(value, Field.xpath("/*"), {})
    except MissingValue:
        return value


def as_text(value: object) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Source | Documents):
        raise EvaluationError(f"{described(value)} has no text. Loop over it, or use .mkString(separator).")
    return str.__str__(to_text(unwrapped(value)))


def as_number(value: object, scope: Scope) -> Decimal:
    if type(value) is Decimal:
        return value
    if scope.dialect.reads_any_spelling or has_decimal_comma(scope.locale):
        return number_by(scalar(value), scope)
    return to_number(scalar(value))


def number_by(value: object, scope: Scope) -> Decimal:
    """A value as a number, and a text in any spelling as its column shows."""
    return scope.origins.number(value, scope.locale) if isinstance(value, str) else to_number(value)


def as_whole(value: object, scope: Scope) -> int:
    if type(value) is int:
        return value
    number = as_number(value, scope)
    if number.adjusted() > 30 or number != number.to_integral_value():
        raise EvaluationError(f"expected a whole number of at most 30 digits, not {number}.")
    return int(number)


def as_flag(value: object) -> bool:
    """A Boolean, or text that spells one as XML Schema does."""
    if isinstance(value, bool):
        return value
    if not isinstance(value, str):
        raise unexpected(value, "true or false")
    spelled = value.strip().lower()
    if spelled not in ("true", "false", "1", "0"):
        raise EvaluationError(f'expected true or false, not "{value[:40]}".')
    return spelled in ("true", "1")


def condition(value: object) -> bool:
    if not isinstance(value, bool):
        raise EvaluationError(
            f"a condition must be true or false, not {described(value)}. "
            "Compare it with ==, or use .toBoolean()."
        )
    return value


def as_moment(value: object) -> Moment:
    if isinstance(value, date | time):
        return value
    if not isinstance(value, str):
        raise unexpected(value, "a date or time")
    return parse_iso(value)


def as_date(value: object, scope: Scope) -> Moment:
    """Like `as_moment`, but text need not be ISO 8601 where the dialect allows."""
    if isinstance(value, str) and scope.dialect.reads_any_spelling:
        return scope.origins.date(value, scope.locale)
    return as_moment(value)


def as_document(value: object, format: str = "") -> Document:
    """A document, relabelled if a format is asked for."""
    value = unwrapped(value)
    if isinstance(value, Document):
        return value.relabelled(format=format) if format and value.format != format else value
    if format == "json" and isinstance(value, Mapping | list | tuple):
        return Document(to_json(value), format)
    if not isinstance(value, str):
        raise unexpected(value, "a document")
    return Document(str.__str__(value), format or "text")


def as_list(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, tuple | range | Source | Documents):
        members = list(islice(value, MAX_MEMBERS + 1))
        if len(members) > MAX_MEMBERS:
            raise EvaluationError(f"the limit for a list is {MAX_MEMBERS:,} members. Loop over it instead.")
        return members
    if isinstance(value, Document) and value.format == "json" and value.content.lstrip().startswith(b"["):
        members, place = jsonpath(value, "$[*]"), value._place if isinstance(value, Record) else None
        return place.given(members) if place else members
    raise unexpected(value, "a list")


def _as_map(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise unexpected(value, "a map")
    return value


def _as_strings(value: object) -> list[str]:
    return [value] if isinstance(value, str) else [as_text(member) for member in as_list(value)]


def _as_table(value: object) -> Document:
    document = as_document(value)
    return document if document.format in ("excel", "parquet", "fixed") else as_document(document, "csv")


# How a value becomes each type that a function's signature can name.
CONVERSIONS: dict[str, Callable[[Any, Scope], Any]] = {
    **dict.fromkeys(("Any", "Row", "Object", "Documents"), lambda value, _: value),
    **dict.fromkeys(("Text", "XPath", "JsonPath"), lambda value, _: as_text(value)),
    "String": lambda value, _: value if type(value) is Cell else as_text(value),
    "Number": as_number,
    "Whole": as_whole,
    "Boolean": lambda value, _: as_flag(value),
    "Moment": as_date,
    "List": lambda value, _: as_list(value),
    "Strings": lambda value, _: _as_strings(value),
    "Map": lambda value, _: _as_map(value),
    "Iterator": lambda value, _: source_of(value),
    "Data": lambda value, _: as_document(value),
    "Xml": lambda value, _: as_document(value, "xml"),
    "Json": lambda value, _: as_document(value, "json"),
    "Csv": lambda value, _: _as_table(value),
}


def field_of(scope: Scope, value: Any, name: str) -> Any:
    """A field of a record, an output of a step, an entry of a map. Never a function's result."""
    if isinstance(value, Mapping) and not isinstance(value, Row):
        try:
            found = value[name]
        except EvaluationError:
            raise
        except KeyError:
            raise MissingValue(f'there is no "{name}".{_nearest(name, value)}') from None
        if type(found) is float:
            return read_field(value, field_named(name), scope.namespaces)
        return traced(scope, value, (name,), found)
    if answers_fields(value):
        if name in ("items", "first"):
            return traced(scope, value, (), value.field(name))
        found = value.field(name)
        return (
            scope.origins.traced_key(value, name, found, scope.names) if type(found) in (str, list) else found
        )
    kinds = kinds_of(value)
    if kinds[0] in (*WITH_FIELDS, "Moment", "Csv") or (name == "trailer" and isinstance(value, Document)):
        return traced(scope, value, (name,), read_field(value, field_named(name), scope.namespaces))
    raise MissingValue(f'{described(value)} has no field or function "{name}".')


def traced(scope: Scope, holder: Any, names: tuple[str, ...], found: Any) -> Any:
    """What was found in a record or a batch, with its origin if it may need that."""
    is_text = type(found) is str
    is_due = (
        needs_its_column(found)
        if is_text
        else can_be_told(found[0] if isinstance(found, list) and found else found)
    )
    if is_due and (place := scope.origins.place_of(holder, scope.names)):
        return place.traced(names, found) if is_text else place.inside(*names).given(found)
    return taken_from(holder, found, names) if is_due else found


def taken_from(holder: Any, found: Any, names: tuple[str, ...] = ()) -> Any:
    """A text that a function takes out of a record, or out of a document that the run has made."""
    if type(found) is not str or not isinstance(holder, Document):
        return found
    if type(holder) is Record and isinstance(place := holder._place, Place) and needs_its_column(found):
        return Copies(partial(place.copies_in, holder)).traced(names, found)
    return holder._copies.traced(names, found) if holder._copies else found


def _nearest(name: str, known: Mapping[Any, Any]) -> str:
    names = [key for key in known if isinstance(key, str)]
    return did_you_mean(name, names) or (f" There is: {', '.join(names[:12])}." if names else "")


def at_index(members: list[Any], index: int) -> Any:
    if not 0 <= index < len(members):
        raise MissingValue(f"there is no position {index} among {counted(len(members), 'member')} (from 0).")
    return members[index]
