"""What it means to read a field from one record. Every faster way must give the same answer."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from lxml import etree

from orchestrate.data import jsonpaths, xpaths
from orchestrate.data.convert import to_json
from orchestrate.data.document import Document, Record, element_field, element_value
from orchestrate.data.row import Row, missing_field
from orchestrate.data.source import Field
from orchestrate.data.values import RecordFields, plain
from orchestrate.data.xml_tree import is_nil, leaf_text, named_child
from orchestrate.errors import EvaluationError, MissingValue


def read_field(value: Any, field: Field, namespaces: Mapping[str, str] | None = None) -> Any:
    """Raises MissingValue if it is absent, and EvaluationError if it is repeated."""
    if field.kind == "xpath":
        return first_leaf(xpaths.matches(value, field.parts[0], namespaces), field.parts[0])
    if field.kind == "part":
        return _part_at(value.tree, field.parts)
    if field.kind == "only":
        found = xpaths.xpath(value, field.parts[0])
        return found[0] if len(found) == 1 and type(found[0]) is str else None
    if field.kind == "jsonpath":
        return _first_scalar(value, field.parts[0])
    for at, name in enumerate(field.parts):
        if isinstance(value, Document) and value.format == "xml":
            return element_field(value.tree, field.parts[at:])
        value = read_name(value, name)
    return value


def _part_at(element: Any, names: tuple[str, ...]) -> Any:
    """As in `Known.parts`, or None where it is something else."""
    *above, last = names
    for name in above:
        if isinstance(element := named_child(element, name), str):
            return None
    if last != "*" and len(repeated := list(element.iterchildren("{*}" + last))) > 1:
        texts = tuple(map(element_value, repeated))
        return texts if set(map(type, texts)) == {str} else None
    value = element_field(element, (last,))
    return isinstance(value, Record) or value


def field_or_error(value: Any, field: Field, namespaces: Mapping[str, str] | None) -> Any:
    try:
        return read_field(value, field, namespaces)
    except EvaluationError as error:
        return error.with_traceback(None)


def read_name(value: Any, name: str) -> Any:
    if type(value) is RecordFields:
        value = plain(value)
    if type(value) is Document:
        return value._member(name)
    if isinstance(value, Document | Row):
        return plain(value[name])
    if isinstance(value, Mapping):
        if name not in value:
            raise missing_field(name, map(str, value))
        return plain(value[name])
    if value is None or isinstance(value, str | int | float | Decimal | list):
        raise missing_field(name, ())
    found = read_name if name.startswith("_") else getattr(value, name, read_name)
    if callable(found):
        raise missing_field(name, (known for known in dir(value) if not known.startswith("_")))
    return plain(found)


def first_leaf(found: list[Any], path: str) -> Any:
    if not found:
        raise MissingValue(f"nothing matches {path}.")
    if etree.iselement(found[0]) and is_nil(found[0]):
        return None
    value = leaf_text(found[0]) if etree.iselement(found[0]) else found[0]
    if value is None:
        raise MissingValue(f"{path} matches an element with children, not a value. Name one of them.")
    return value


def _first_scalar(value: Any, path: str) -> Any:
    if isinstance(value, Mapping | list):
        value = Record(to_json(value), "json")
    found = jsonpaths.locate(value, path)
    if not found:
        raise MissingValue(f"nothing matches {path}.")
    if isinstance(found[0][0], dict | list):
        raise MissingValue(f"{path} matches an object or an array, not a value. Name one of its members.")
    return found[0][0]
