"""Reading `value.name` and `value[key]`: a field, or a function written without parentheses."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from orchestrate.data import Document, Field, Row, read_field
from orchestrate.errors import EvaluationError, MissingValue, counted, did_you_mean
from orchestrate.expressions.functions import all_functions, call_method, method_of
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import (
    answers_fields,
    as_list,
    as_whole,
    described,
    kinds_of,
    unwrapped,
)

# The only functions that a record answers without parentheses: exports write them so, and none can be
# taken for a field's value.
RECORD_CONVERSIONS = frozenset(("asXML", "asJSON", "asCSV", "asTEXT", "toString", "toJson", "toStringList"))
_WITH_FIELDS = ("Row", "Map", "Object", "Xml", "Json")
_named = lru_cache(maxsize=4096)(Field.named)


def field_of(scope: Scope, value: Any, name: str) -> Any:
    """A field of a record, an output of a step, an entry of a map. Never a function's result."""
    if isinstance(value, Mapping) and not isinstance(value, Row):
        try:
            found = value[name]
        except EvaluationError:
            raise
        except KeyError:
            raise MissingValue(f'there is no "{name}".{_nearest(name, value)}') from None
        return read_field(value, _named(name), scope.namespaces) if type(found) is float else found
    if answers_fields(value):
        return value.field(name)
    kinds = kinds_of(value)
    if kinds[0] in (*_WITH_FIELDS, "Moment", "Csv") or (name == "trailer" and isinstance(value, Document)):
        return read_field(value, _named(name), scope.namespaces)
    hint = did_you_mean(name, [known.name[1:] for known in all_functions() if known.receiver in kinds])
    raise MissingValue(f'{described(value)} has no field or function "{name}".{hint}')


def _nearest(name: str, known: Mapping[Any, Any]) -> str:
    names = [key for key in known if isinstance(key, str)]
    return did_you_mean(name, names) or (f" There is: {', '.join(names[:12])}." if names else "")


def member_of(scope: Scope, value: Any, name: str, of_record: bool) -> Any:
    """A field wins over a function. On a record or a map, a missing field stays missing."""
    if kinds_of(value)[0] not in _WITH_FIELDS:
        found = method_of(value, f".{name}", 0)
        return found.call(scope, [value]) if found else field_of(scope, value, name)
    if name in RECORD_CONVERSIONS and isinstance(value, Document):  # No need to parse it for that.
        return call_method(scope, f".{name}", [value])
    try:
        return field_of(scope, value, name)
    except MissingValue:
        document = unwrapped(value)
        allowed = name in RECORD_CONVERSIONS or (
            isinstance(document, Document) and (scope.as_workday or not of_record)
        )
        if allowed and (found := method_of(document, f".{name}", 0)):
            return found.call(scope, [document])
        raise


def names_in_xml(scope: Scope, document: Document, names: list[str]) -> Any:
    """Several names in one read, since a leaf that is read alone is text and has lost its attributes."""
    return read_field(document, _named(*names), scope.namespaces)


def at_index(members: list[Any], index: int) -> Any:
    if not 0 <= index < len(members):
        raise MissingValue(f"there is no position {index} among {counted(len(members), 'member')} (from 0).")
    return members[index]


def indexed(scope: Scope, value: Any, key: Any) -> Any:
    if isinstance(key, str):
        return field_of(scope, value, key)
    return at_index(list(value.values()) if isinstance(value, Row) else as_list(value), as_whole(key, scope))
