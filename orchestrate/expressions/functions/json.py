"""Functions that select from, rewrite and convert JSON. Each gives a new document."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import urlencode

from lxml import etree

from orchestrate.data import (
    Document,
    Field,
    Source,
    jsonpath,
    local_name,
    locate,
    read_field,
    serialised,
    source_of,
    to_json,
)
from orchestrate.data.row import STRICT_NUMBER
from orchestrate.data.xml_tree import legal_tag
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_text, field_of, unexpected


def document_of(value: Any) -> Document:
    return Document(to_json(value), "json")


def json_type(value: Any) -> str:
    value = value.tree if isinstance(value, Document) else value
    names = {str: "string", bool: "boolean", list: "array", type(None): "null"}
    return "object" if isinstance(value, Mapping) else names.get(type(value), "number")


def _first(document: Document, path: str) -> Any:
    for found in jsonpath(document, path):
        return found
    raise MissingValue(f"nothing matches {path}.")


def _nulls(document: Document, path: str) -> list[bool]:
    """For each match, whether it is null."""
    return [value is None for value, _ in locate(document, path)]


def _container(wanted: str, document: Document, path: str, *default: Document) -> Any:
    if default and all(_nulls(document, path)):
        return default[0]
    if json_type(found := _first(document, path)) != wanted:
        raise EvaluationError(f"the value at {path} is a JSON {json_type(found)}, not an {wanted}.")
    return found


for _type in ("array", "object"):
    _read, _start = partial(_container, _type), f"Json.{_type}AtJsonPath"
    define(f"{_start}(path: JsonPath)", f"The {_type} at the path.", _read)
    define(f"{_start}WithDefault(path: JsonPath, default: Json)", f"The {_type}, or the default.", _read)

for _signature, _doc, _run in (
    ("jsonDataAtJsonPath", "The first value at the path, as JSON.", lambda *at: document_of(_first(*at))),
    ("textDataAtJsonPath", "The first value at the path, as text.", lambda *at: as_text(_first(*at))),
    ("valuesAtJsonPathAsArray", "Every match, in an array.", lambda *at: document_of(jsonpath(*at))),
    ("countItemsAtJsonPath", "How many values match.", lambda *at: len(locate(*at))),
    ("isValueAtJsonPath", "Whether it matches more than null.", lambda *at: not all(_nulls(*at))),
    ("isNullAtJsonPath", "Whether the first match is null.", lambda *at: any(_nulls(*at)[:1])),
    ("properties", "The key or index of each match, as text.", lambda *at: [*map(str, _keys(object, *at))]),
    ("propertyNames", "The key of each match in an object.", lambda *at: _keys(str, *at)),
    ("indices", "The index of each match in an array.", lambda *at: _keys(int, *at)),
):
    define(f"Json.{_signature}(path: JsonPath)", _doc, _run)


def _keys(kind: type, document: Document, path: str) -> list[Any]:
    return [place[-1] for _, place in locate(document, path) if place and isinstance(place[-1], kind)]


def _with_member(document: Document, name: str, value: Any) -> Document:
    tree = document.tree
    if isinstance(tree, list):
        return document_of([*tree, {name: value}])
    return document_of({**tree, name: value}) if isinstance(tree, dict) else document


for _type in ("String", "Number", "Boolean", "Json"):
    define(f"Json.add{_type}Value(name: String, value: {_type})", "With one more member.", _with_member)


@function("Json.remove(path: JsonPath)")
def remove(document: Document, path: str) -> Document:
    """Without the members at the path."""
    tree = deepcopy(document.tree)
    places = {place for _, place in locate(document, path) if place}
    for place in sorted(places, key=lambda place: (len(place), place), reverse=True):
        parent = tree
        for key in place[:-1]:
            parent = parent[key]
        del parent[place[-1]]
    return document_of(tree)


@function("Json.flatten()")
def flatten(document: Document) -> Document:
    """An array with the members of its inner arrays in their place."""
    members = _container("array", document, "$").tree
    return document_of(
        [inner for member in members for inner in (member if isinstance(member, list) else [member])]
    )


@function("Json.distinct(path: JsonPath, key: JsonPath)")
def distinct(document: Document, path: str, key: str) -> Document:
    """An array of the first match for each value of the key."""
    firsts: dict[bytes, Any] = {}
    for member in jsonpath(document, path):
        firsts.setdefault(to_json(read_field(document_of(member), Field.jsonpath(key))), member)
    return document_of(list(firsts.values()))


@function("Json.toXwwwFormUrlEncoded()")
def form_encoded(document: Document) -> str:
    """The strings, numbers and Booleans of an object, as the body of a form."""
    members = _container("object", document, "$").tree.items()
    return urlencode([(key, as_text(v)) for key, v in members if not isinstance(v, dict | list | None)])


@function("Json.jsonKeyValueIterator(path?: JsonPath)")
def key_values(document: Document, path: str = "$") -> Source:
    """An iterator over the members of an object, each with a key and a value."""
    found = _container("object", document, path)
    return source_of([{"key": key, "value": found[key]} for key in found.tree])


def _is_value(wanted: str, scope: Scope, member: Any) -> bool:
    return json_type(field_of(scope, member, "value")) == wanted


def _value(wanted: str, scope: Scope, member: Any) -> Any:
    if not _is_value(wanted, scope, member):
        raise unexpected(field_of(scope, member, "value"), f"a JSON {wanted}")
    return field_of(scope, member, "value")


for _type in ("string", "number", "boolean", "array", "object", "null"):
    _doc = f"Whether a member's value is a JSON {_type}."
    define(f"Object.is{_type.title()}Value()", _doc, partial(_is_value, _type))
    if _type != "null":
        _doc = f"A member's value, which must be a JSON {_type}."
        define(f"Object.{_type}Value()", _doc, partial(_value, _type))


@function(
    "Json.convertToXml()",
    "Json.convertToXml1(root: String)",
    "Json.convertToXml2(root: String, array: String)",
    "Json.convertToXml3(root: String, array: String, object: String)",
)
def to_xml(
    document: Document, root: str = "root", array: str = "array", object_name: str = "object"
) -> Document:
    """As XML, with an element for each key. The names are for the root and for values that have no key."""

    def fill(element: Any, value: Any) -> Any:
        if isinstance(value, dict):
            for key, member in value.items():
                for repeat in member if isinstance(member, list) else [member]:
                    fill(etree.SubElement(element, legal_tag(key)), repeat)
        elif isinstance(value, list):
            for member in value:
                fill(etree.SubElement(element, object_name if isinstance(member, dict) else array), member)
        elif value is not None:
            element.text = as_text(value)
        return element

    return Document(serialised(fill(etree.Element(root), document.tree)), "xml")


def _guessed(text: str) -> Any:
    if STRICT_NUMBER.fullmatch(text):
        return Decimal(text)
    return {"true": True, "false": False}.get(text, text)


def _from_xml(empty: str, document: Document, no_attributes: bool = False, typed: bool = False) -> Document:
    def tidied(value: Any) -> Any:
        if isinstance(value, list):
            return [tidied(member) for member in value if member != "" or empty != "removed"]
        if not isinstance(value, dict):
            return None if value == "" and empty == "null" else _guessed(value) if typed and value else value
        kept = {key: v for key, v in value.items() if not (no_attributes and key.startswith("@"))}
        if kept.keys() <= {"#text"}:
            return tidied(kept.get("#text", ""))
        return {key: tidied(member) for key, member in kept.items() if member != "" or empty != "removed"}

    return document_of({local_name(document.tree.tag): tidied(document_of(document).tree)})


for _suffix, _empty in {"": "kept", "NullEmptyTags": "null", "RemoveEmptyTags": "removed"}.items():
    define(
        f"Xml.convertToJson{_suffix}(ignoreAttributes?: Boolean, convertTypes?: Boolean)",
        f"As JSON under its root's name; empty elements are {_empty}. For arrays of one, use toJson.",
        partial(_from_xml, _empty),
    )


def with_texts(document: Document, change: Callable[[str], str]) -> Document:
    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if isinstance(value, str) else value

    return document_of(changed(document.tree))
