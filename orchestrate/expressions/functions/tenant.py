"""What a Workday tenant would supply: launch parameters, attributes, maps and references.

Launch parameters are the flow's inputs. The rest is under the scope's `tenant`:

    attributes    name -> value
    maps          name -> {key: value}, or {entries: {key: value}, default: value}
    references    a list of {id type: id}, each naming one thing in several ways
    context       tenant, appReferenceId, integrationEventWid and the like
    csv_formats   id -> reading options

A reference is {id type: id}, or a bare id that serves for any type.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any

from lxml import etree

from orchestrate.data import WELL_KNOWN, Document
from orchestrate.errors import EvaluationError, MissingValue, did_you_mean
from orchestrate.expressions.functions.dates import day_of
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_flag, as_moment, as_number, as_text

Convert = Callable[[Any, Scope], Any]
_ID_TYPE = "idType: String"


def section(scope: Scope, name: str) -> Any:
    return (scope.names.get("tenant") or {}).get(name) or {}


def entry(entries: Mapping[str, Any], name: str, noun: str, home: str) -> Any:
    if entries.get(name) is None:
        raise MissingValue(
            f'there is no {noun} "{name}". Give it under {home}.{did_you_mean(name, entries.keys() - {name})}'
        )
    return entries[name]


def _parameter(scope: Scope, label: str) -> Any:
    return entry(scope.names.get("inputs", {}), label, "launch parameter", "the inputs")


def _attribute(scope: Scope, name: str) -> Any:
    return entry(section(scope, "attributes"), name, "attribute", "the tenant's attributes")


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value in ("", None) else [value]


def ids_of(scope: Scope, references: Any, id_type: str) -> list[str]:
    """An id of another type is translated if the tenant's references can, and else passed on as it is."""
    ids: list[str] = []
    for reference in listed(references):
        if isinstance(reference, Mapping):
            same = (
                known
                for known in section(scope, "references")
                if any(p in known.items() for p in reference.items())
            )
            reference = {**next(same, {}), **reference}.get(id_type, next(iter(reference.values()), None))
        ids += map(as_text, listed(reference))
    return ids


def first_id(scope: Scope, references: Any, id_type: str) -> str:
    for found in ids_of(scope, references, id_type):
        return found
    raise MissingValue(f"there is no reference of the type {id_type}.")


def _zoned(value: Any, scope: Scope) -> datetime:
    moment = as_moment(value)
    found = moment if isinstance(moment, datetime) else datetime.combine(day_of(moment), time())
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _day(value: Any, scope: Scope) -> date:
    return day_of(as_moment(value))


_TYPES: dict[str, Convert] = {
    "string": lambda value, _: as_text(value),
    "number": as_number,
    "boolean": lambda value, _: as_flag(value),
}


def _define_launch(name: str, doc: str, run: Callable[..., Any], *more: str) -> None:
    """Each also takes a provider before the label. Inputs are found by label alone."""
    parameters = ", ".join(("label: String", *more))
    define(f"lp.{name}({parameters})", doc, run)
    define(f"lp.{name}(provider: String, {parameters})", doc, lambda scope, _, *rest: run(scope, *rest))


def _define_parameter(name: str, noun: str, convert: Convert) -> None:
    doc = f"The input with this label, as {noun}."
    _define_launch(name, doc, lambda scope, label: convert(_parameter(scope, label), scope))


def _input(scope: Scope, label: str) -> Any:
    return scope.names.get("inputs", {}).get(label)


for _name, _convert in _TYPES.items():
    _define_parameter(f"{_name}Param", f"a {_name}", _convert)
_define_parameter("simpleData", "a string", _TYPES["string"])
_define_parameter("dateParam", "a date", _day)
_define_parameter("dateTimeParam", "a zoned date-time", _zoned)
_define_parameter(
    "date",
    "an ISO date with an offset",
    lambda v, scope: f"{_zoned(v, scope):%Y-%m-%d}{_zoned(v, scope).isoformat()[-6:]}",
)
_define_parameter("getInstanceReferenceList", "references", lambda value, _: listed(value))
_define_parameter("wids", "a list of WIDs", lambda value, scope: ids_of(scope, value, "WID"))
_define_launch(
    "exists", "Whether the input was given.", lambda scope, label: _input(scope, label) is not None
)
_define_launch(
    "existsAndHasValue",
    "Whether it is given and not empty.",
    lambda scope, label: bool(listed(_input(scope, label))),
)
_define_launch(
    "numberParamWithDefault",
    "The input as a number, or the default.",
    lambda scope, label, default: as_number([*listed(_input(scope, label)), default][0], scope),
    "default: Any",
)


def _parameter_ids(pick: Callable[..., Any], scope: Scope, label: str, id_type: str) -> Any:
    return pick(scope, _parameter(scope, label), id_type)


_define_launch("referenceData", "The first id in the input.", partial(_parameter_ids, first_id), _ID_TYPE)
_define_launch("referenceDataList", "Every id in the input.", partial(_parameter_ids, ids_of), _ID_TYPE)


def _define_attribute(name: str, doc: str, run: Callable[..., Any], *more: str) -> None:
    """Each also takes a service after the name. Attributes are found by name alone."""
    define(f"intsys.{name}({', '.join(('name: String', *more))})", doc, run)
    signature = f"intsys.{name}({', '.join(('name: String', 'service: String', *more))})"
    define(signature, doc, lambda scope, attribute, _, *rest: run(scope, attribute, *rest))


def _attribute_as(convert: Convert, absent: tuple[Any, ...], scope: Scope, name: str, *default: Any) -> Any:
    is_absent = section(scope, "attributes").get(name) in absent
    return convert(default[0] if is_absent else _attribute(scope, name), scope)


for _name, _convert in _TYPES.items():
    _doc, _read = f"An attribute, as a {_name}", partial(_attribute_as, _convert, ())
    define(f"attrstore.{_name}Value(name: String)", f"{_doc}.", _read)
    _define_attribute(f"{_name}AttributeValue", f"{_doc}.", _read)
    for _suffix, _state, _absent in (("WithDefault", "absent", (None,)), ("OrDefault", "empty", (None, ""))):
        _or, _read = f"{_doc}, or the default if it is {_state}.", partial(_attribute_as, _convert, _absent)
        _define_attribute(f"{_name}AttributeValue{_suffix}", _or, _read, "default: Any")


def _attribute_ids(scope: Scope, name: str, id_type: str, default: Any = ()) -> list[str]:
    return ids_of(scope, _attribute(scope, name), id_type) or list(default)


def _attribute_id(scope: Scope, name: str, id_type: str, *default: str) -> str:
    return first_id(scope, _attribute_ids(scope, name, id_type, default), id_type)


for _name, _doc, _pick, *_default in (
    ("Value", "The first id in an attribute.", _attribute_id),
    ("Values", "Every id in an attribute.", _attribute_ids),
    ("ValueOrDefault", "Its first id, or the default.", _attribute_id, "default: String"),
    ("ValuesOrDefault", "Its ids, or the default.", _attribute_ids, "default: Strings"),
):
    _define_attribute(f"referenceAttribute{_name}", _doc, _pick, _ID_TYPE, *_default)
_define_attribute(
    "attributeExists",
    "Whether the attribute is there.",
    lambda scope, name: name in section(scope, "attributes"),
)
define(
    "intsys.attributeNames()",
    "The names of the attributes.",
    lambda scope: list(section(scope, "attributes")),
)


def _define_context(function_name: str, name: str, as_what: str, convert: Convert) -> None:
    def value(scope: Scope) -> Any:
        return convert(entry(section(scope, "context"), name, "value for", "the tenant's context"), scope)

    define(f"{function_name}()", f'"{name}" in the tenant\'s context{as_what}.', value)


for _qualifier, _names in {
    "bp": "actionEvent",
    "context": "appReferenceId orchestrateId subject tenant",
    "system": "apiGatewayEndpoint apiGatewayHost",
    "lp": "integrationEventWid integrationSystemId integrationSystemWid integrationTemplateName "
    "integrationTemplateWid parentEventWid sentOn userName userWid",
}.items():
    for _name in _names.split():
        _define_context(f"{_qualifier}.{_name}", _name, "", _TYPES["string"])
_define_context("lp.sentOnAsDateTime", "sentOn", ", as a zoned date-time", _zoned)
_define_context("bp.eventInitiationDateTime", "eventInitiationDateTime", ", as a zoned date-time", _zoned)
for _name in ("eventTarget", "initiatingPerson", "aboutPerson"):
    _define_context(f"bp.{_name}", _name, ", as a reference", lambda value, _: value)


@function("context.subjectWithDefault(default: String)")
def subject(scope: Scope, default: str) -> str:
    """The subject in the tenant's context, or the default."""
    return as_text(section(scope, "context").get("subject", default))


@function("resource.csvFormat(id: String)")
def csv_format(scope: Scope, name: str) -> Any:
    """The reading options of a CSV format."""
    return entry(section(scope, "csv_formats"), name, "CSV format", "the tenant's csv_formats")


@function("system.namedLogFile(name: String)")
def log_file(scope: Scope, name: str) -> Any:
    """What has been written to a named log so far."""
    if "logs" not in scope.names:
        raise EvaluationError("logs exist only while a flow runs.")
    return scope.names["logs"](name)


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
