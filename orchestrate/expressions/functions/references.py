"""A tenant's integration maps, and references to its objects. `tenant.py` describes their shapes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lxml import etree

from orchestrate.data import Document
from orchestrate.data.xpaths import WELL_KNOWN
from orchestrate.errors import MissingValue
from orchestrate.expressions.functions import define, function
from orchestrate.expressions.functions.tenant import entry, first_id, ids_of, listed, section
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_text


def _map(scope: Scope, name: str) -> tuple[Mapping[str, Any], Any]:
    """Its entries, and its default or None."""
    found = entry(section(scope, "maps"), name, "map", "the tenant's maps")
    if isinstance(found.get("entries"), Mapping):
        return found["entries"], found.get("default")
    return found, None


def _or_default(scope: Scope, name: str, found: Any, sought: str, id_type: str) -> str:
    found = _map(scope, name)[1] if found is None else found
    if found is None:
        raise MissingValue(f'the map "{name}" has nothing for "{sought}", and no default.')
    return first_id(scope, found, id_type) if isinstance(found, Mapping | list) else as_text(found)


@function("intsys.mapLookup(map: String, key: String, idType?: String)")
def lookup(scope: Scope, name: str, key: str, id_type: str = "WID") -> str:
    """The value of a key, or else the map's own default."""
    return _or_default(scope, name, _map(scope, name)[0].get(key), key, id_type)


@function(
    "intsys.mapLookupWithDefault(map: String, key: String, default: String)",
    "intsys.mapLookupWithDefault(map: String, key: String, idType: String, default: String)",
)
def lookup_with_default(scope: Scope, name: str, key: str, *rest: str) -> str:
    """The value of a key, or else this default."""
    return lookup(scope, name, key, *rest[:-1]) if key in _map(scope, name)[0] else rest[-1]


def _keys_for(scope: Scope, name: str, value: str) -> list[str]:
    return [key for key, found in _map(scope, name)[0].items() if value in ids_of(scope, found, "WID")]


@function("intsys.mapReverseLookup(map: String, value: String, index: Whole, idType?: String)")
def reverse_lookup(scope: Scope, name: str, value: str, index: int, id_type: str = "") -> str:
    """Of the keys that have this value, the one at a position from 0."""
    keys = _keys_for(scope, name, value)
    if not 0 <= index < len(keys):
        raise MissingValue(f'the map "{name}" has no key at position {index} for "{value}".')
    return keys[index]


@function(
    "intsys.mapReverseLookupWithDefault(map: String, value: String, index: Whole, default: String)",
    "intsys.mapReverseLookupWithDefault(map: String, value: String, index: Whole, idType: String, "
    "default: String)",
)
def reverse_with_default(scope: Scope, name: str, value: str, index: int, *rest: str) -> str:
    """A key that has this value, or else this default."""
    return reverse_lookup(scope, name, value, index) if _keys_for(scope, name, value) else rest[-1]


@function(
    "intsys.mapReverseLookupWithIntMapDefault(map: String, value: String, index: Whole, idType?: String)"
)
def reverse_with_map_default(scope: Scope, name: str, value: str, index: int, id_type: str = "WID") -> str:
    """A key that has this value, or else the map's own default."""
    found = reverse_lookup(scope, name, value, index) if _keys_for(scope, name, value) else None
    return _or_default(scope, name, found, value, id_type)


for _signature, _doc, _run in (
    ("mapNames()", "The names of the maps.", lambda scope: list(section(scope, "maps"))),
    (
        "mapExists(map: String)",
        "Whether the map is there.",
        lambda scope, name: name in section(scope, "maps"),
    ),
    ("mapIsEmpty(map: String)", "Whether it has no entries.", lambda scope, name: not _map(scope, name)[0]),
    (
        "mapHasDefaultValue(map: String)",
        "Whether it has a default.",
        lambda scope, m: _map(scope, m)[1] is not None,
    ),
    ("mapDefaultValue(map: String)", "Its default.", lambda scope, m: _or_default(scope, m, None, "", "WID")),
    (
        "mapContains(map: String, key: String, idType?: String)",
        "Whether it has the key.",
        lambda scope, name, key, *_: key in _map(scope, name)[0],
    ),
    (
        "mapReverseLookupCount(map: String, value: String)",
        "How many keys have this value.",
        lambda scope, name, value: len(_keys_for(scope, name, value)),
    ),
    (
        "stringMapIterator(map: String)",
        "Its entries that hold text, as a map.",
        lambda scope, name: {key: v for key, v in _map(scope, name)[0].items() if isinstance(v, str)},
    ),
):
    define(f"intsys.{_signature}", _doc, _run)


@function(
    "instanceRef.createReference(idTypes: Strings, ids: Strings)",
    "instanceRef.integrationReference(idTypes: Strings, ids: Strings)",
    "instanceRef.createReference(idTypes: Strings, parentIds: Strings, parentTypes: Strings, ids: Strings)",
)
def reference(id_types: list[str], *rest: list[str]) -> dict[str, str]:
    """A reference with an id for each type. Parents are not kept."""
    return dict(zip(id_types, rest[-1], strict=True))


define("instanceRef.integrationReference(id: String)", "A reference to an integration system: its id.", str)


@function(
    "instanceRef.createReferenceList(idTypes: Strings, ids: Strings, parents?: Strings, types?: Strings)"
)
def reference_list(id_types: list[str], ids: list[str], *_: list[str]) -> list[dict[str, str]]:
    """A reference for each id, all of one type or each of its own. Parents are not kept."""
    id_types = id_types * len(ids) if len(id_types) == 1 else id_types
    return [{id_type: found} for id_type, found in zip(id_types, ids, strict=True)]


def _typed_ids(references: Any) -> list[tuple[str, str]]:
    typed = (found if isinstance(found, Mapping) else {"WID": found} for found in listed(references))
    return [(id_type, as_text(found)) for reference in typed for id_type, found in reference.items()]


@function("Any.getIDValues(idType?: String)")
def id_values(references: Any, wanted: str = "") -> list[str]:
    """The ids in one or more references, of any type unless given one."""
    return [found for id_type, found in _typed_ids(references) if wanted in ("", id_type)]


@function("Any.toXml(enclosing: String, element: String)", "Any.toXML(enclosing: String, element: String)")
def references_as_xml(scope: Scope, references: Any, enclosing: str, element: str) -> Document:
    """Each reference as an enclosing element, with an element inside for each id."""
    known = {**WELL_KNOWN, **scope.namespaces}
    used = {name.partition(":")[0] for name in (enclosing, element) if ":" in name}
    if unknown := used - known.keys():
        raise ValueError(f'the prefix "{unknown.pop()}" is not declared')

    def qualified(name: str) -> str:
        prefix, _, local = name.rpartition(":")
        return f"{{{known[prefix]}}}{local}" if prefix else local

    def written(reference: Any) -> bytes:
        outer = etree.Element(qualified(enclosing), nsmap={prefix: known[prefix] for prefix in used})
        for id_type, found in _typed_ids(reference):
            attribute = qualified(f"{element.rpartition(':')[0]}:type")
            etree.SubElement(outer, qualified(element), {attribute: id_type}).text = found
        return etree.tostring(outer, encoding="utf-8")

    return Document(b"".join(map(written, listed(references))), "xml")
