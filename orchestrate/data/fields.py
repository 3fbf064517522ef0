"""What it means to read a field from one record. Every faster way must give the same answer."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from lxml import etree

from orchestrate.data import jsonpaths, xpaths
from orchestrate.data.convert import to_json
from orchestrate.data.document import Document, Record
from orchestrate.data.json_tree import Parts
from orchestrate.data.row import Row, missing_field
from orchestrate.data.xml_tree import Element, element_value, leaf_text, named_child
from orchestrate.errors import EvaluationError, MissingValue


class Field(NamedTuple):
    """One read from a record: a chain of names, or the first leaf at a path."""

    kind: str
    parts: tuple[str, ...]

    @classmethod
    def named(cls, *names: str) -> Field:
        return cls("named", names)

    @classmethod
    def xpath(cls, path: str) -> Field:
        return cls("xpath", (path,))

    @classmethod
    def jsonpath(cls, path: str) -> Field:
        return cls("jsonpath", (path,))

    def __str__(self) -> str:
        return ".".join(self.parts)


def read_field(value: Any, field: Field, namespaces: Mapping[str, str] | None = None) -> Any:
    """Raises MissingValue if it is absent, and EvaluationError if it is repeated."""
    if field.kind == "xpath":
        return first_leaf(xpaths.matches(value, field.parts[0], namespaces), field.parts[0])
    if field.kind == "jsonpath":
        return _first_scalar(value, field.parts[0])
    for at, name in enumerate(field.parts):
        if isinstance(value, Document) and value.format == "xml":
            return read_element(value.tree, field.parts[at:])
        value = read_name(value, name)
    return value


def field_or_error(value: Any, field: Field, namespaces: Mapping[str, str] | None) -> Any:
    try:
        return read_field(value, field, namespaces)
    except EvaluationError as error:
        return error.with_traceback(None)


def read_name(value: Any, name: str) -> Any:
    if isinstance(value, Document):
        return _read_document(value, name)
    if isinstance(value, Row):
        return exact(value[name])
    if isinstance(value, Mapping):
        if name not in value:
            raise missing_field(name, map(str, value))
        return exact(value[name])
    if value is None or isinstance(value, str | int | float | Decimal | list):
        raise missing_field(name, ())
    found = read_name if name.startswith("_") else getattr(value, name, read_name)
    if callable(found):
        raise missing_field(name, (known for known in dir(value) if not known.startswith("_")))
    return exact(found)


def exact(value: Any) -> Any:
    """A float as the decimal that it prints as."""
    return Decimal(repr(float(value))) if isinstance(value, float) else value


def read_element(element: Element, names: tuple[str, ...]) -> Any:
    found: Element | str = element
    for name in names:
        if isinstance(found, str):
            raise missing_field(name, ())
        found = named_child(found, name)
    return found if isinstance(found, str) else element_value(found)


def _read_document(document: Document, name: str) -> Any:
    if document.format == "xml":
        return read_element(document.tree, (name,))
    if document.format == "json":
        members = document.tree if isinstance(document.tree, dict) else {}
        if name not in members:
            raise missing_field(name, members)
        value = members[name]
        return Parts(document).value(value, (name,)) if isinstance(value, dict | list) else value
    if name == "trailer":
        rows = document.trailer_rows()
        return rows[0] if len(rows) == 1 else rows
    raise EvaluationError(f'{document.label} has no field "{name}" of its own. Loop over its records.')


def first_leaf(found: list[Any], path: str) -> Any:
    if not found:
        raise MissingValue(f"nothing matches {path}.")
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
