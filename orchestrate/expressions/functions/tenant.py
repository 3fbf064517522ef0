"""What a Workday tenant would supply: launch parameters, attributes, maps and references.

Launch parameters are the flow's inputs. The rest is under the scope's `tenant`:

    attributes    name -> value
    maps          name -> {key: value}, or {entries: {key: value}, default: value}
    references    a list of {id type: id}, each naming one thing in several ways
    context       tenant, appReferenceId, integrationEventWid and the like
    csv_formats   id -> reading options
    types         name -> text, number or boolean, for a parameter or an attribute that declares one
    services      name -> the attributes of that service alone

A reference is {id type: id}, or a bare id that serves for any type. An id's parent is under the keys
`TYPE@parent_id` and `TYPE@parent_type`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any

from lxml import etree

from orchestrate.data import WELL_KNOWN, Document
from orchestrate.errors import EvaluationError, MissingValue, did_you_mean
from orchestrate.expressions.functions.dates import day_of
from orchestrate.expressions.functions.signatures import define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_flag, as_moment, as_number, as_text, unexpected

Convert = Callable[[Any, Scope], Any]
_ID_TYPE = "idType: String"
_OF_A_PARENT = ("parent_id", "parent_type")
SEQUENCED = "sequencedValue"  # The input for a sequence that has no name.
IS_LIVE = "is_live"  # In the scope's tenant, where the run is neither a plan nor against a sandbox.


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


def _attributes(scope: Scope) -> Mapping[str, Any]:
    """The system's own, and those of its services where it has none of that name."""
    of_services = {
        name: value for each in section(scope, "services").values() for name, value in each.items()
    }
    return {**of_services, **section(scope, "attributes")}


def attribute(scope: Scope, name: str) -> Any:
    return entry(_attributes(scope), name, "attribute", "the tenant's attributes")


def _within_service(scope: Scope, service: str) -> Scope:
    """The scope in which a service's attributes hide the system's, and other services have none."""
    own = section(scope, "services").get(service, {})
    attributes = {**section(scope, "attributes"), **own}
    return scope.child(tenant={**(scope.names.get("tenant") or {}), "attributes": attributes, "services": {}})


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value in ("", None) else [value]


def all_ids(scope: Scope, reference: Mapping[str, Any]) -> dict[str, Any]:
    """A reference with the further ids that the tenant's references know for it."""
    same = (
        known
        for known in section(scope, "references")
        if any(p in known.items() for p in reference.items() if "@" not in p[0])
    )
    return {**next(same, {}), **reference}


def ids_of(scope: Scope, references: Any, id_type: str, any_type: bool = True) -> list[str]:
    """An id of another type is translated if the tenant's references can. Else `any_type` passes it on."""
    ids: list[str] = []
    for reference in listed(references):
        if isinstance(reference, Mapping):
            other = next(iter(reference.values()), None) if any_type else None
            reference = all_ids(scope, reference).get(id_type, other)
        ids += map(as_text, listed(reference))
    return ids


def lacks_type(scope: Scope, references: Any, id_type: str) -> bool:
    """Whether one of them has only ids of other types."""
    return ids_of(scope, references, id_type) != ids_of(scope, references, id_type, any_type=False)


def _ids_asked(scope: Scope, name: str, references: Any, id_type: str, any_type: bool = True) -> list[str]:
    """Only a tenant can translate an id of another type, so a live run does not go on with one."""
    if any_type and section(scope, IS_LIVE) and lacks_type(scope, references, id_type):
        cause = f'"{name}" is asked for its {id_type}, but holds an id of another type.'
        raise EvaluationError(f"{cause} List both ids under the tenant's references.")
    return ids_of(scope, references, id_type, any_type)


def _first(ids: list[str], id_type: str) -> str:
    for found in ids:
        return found
    raise MissingValue(f"there is no reference of the type {id_type}.")


def _is_strict(scope: Scope) -> bool:
    """Whether an attribute or a map gives only ids of the type that is asked for."""
    return scope.dialect.follows_reference


def _text(value: Any, scope: Scope) -> str:
    if isinstance(value, list | Mapping) and _is_strict(scope):
        raise unexpected(value, "text")
    return as_text(value)


def _zoned(value: Any, scope: Scope) -> datetime:
    moment = as_moment(value)
    found = moment if isinstance(moment, datetime) else datetime.combine(day_of(moment), time())
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def _day(value: Any, scope: Scope) -> date:
    return day_of(as_moment(value))


_TYPES: dict[str, Convert] = {
    "string": _text,
    "number": as_number,
    "boolean": lambda value, _: as_flag(value),
}


def _define_launch(name: str, doc: str, run: Callable[..., Any], *more: str) -> None:
    """Each also takes a provider before the label. An input that is named by both comes first."""
    parameters = ", ".join(("label: String", *more))
    define(f"lp.{name}({parameters})", doc, run)
    define(
        f"lp.{name}(provider: String, {parameters})",
        doc,
        lambda scope, provider, label, *rest: run(scope, _label_under(scope, provider, label), *rest),
    )


def of_provider(provider: str, label: str) -> str:
    """The input's name, where the label alone does not tell launch parameters apart."""
    return f"{provider}/{label}"


def _label_under(scope: Scope, provider: str, label: str) -> str:
    return both if _input(scope, both := of_provider(provider, label)) is not None else label


def _define_parameter(name: str, noun: str, convert: Convert, kind: str = "") -> None:
    def read(scope: Scope, label: str) -> Any:
        return convert(_parameter(scope, label), scope)

    doc = f"The input with this label, as {noun}."
    _define_launch(name, doc, partial(_declared_as, kind, read) if kind else read)


def _declared_as(kind: str, run: Callable[..., Any], scope: Scope, name: str, *rest: Any) -> Any:
    declared, wanted = section(scope, "types").get(name), kind.replace("string", "text")
    if declared not in (None, wanted):
        raise EvaluationError(f'"{name}" is declared as {declared}, so it cannot be read as {wanted}.')
    return run(scope, name, *rest)


def _input(scope: Scope, label: str) -> Any:
    return scope.names.get("inputs", {}).get(label)


for _name, _convert in _TYPES.items():
    _define_parameter(f"{_name}Param", f"a {_name}", _convert, _name)
_define_parameter("simpleData", "a string", _TYPES["string"])
_define_parameter("dateParam", "a date", _day)
_define_parameter("dateTimeParam", "a zoned date-time", _zoned)
_define_parameter(
    "date",
    "an ISO date with an offset",
    lambda v, scope: f"{_zoned(v, scope):%Y-%m-%d}{_zoned(v, scope).isoformat()[-6:]}",
)
_define_parameter("getInstanceReferenceList", "references", lambda value, _: listed(value))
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


def _parameter_ids(scope: Scope, label: str, id_type: str) -> list[str]:
    return _ids_asked(scope, label, _parameter(scope, label), id_type)


def _parameter_id(scope: Scope, label: str, id_type: str) -> str:
    return _first(_ids_asked(scope, label, listed(_parameter(scope, label))[:1], id_type), id_type)


_define_launch("referenceData", "The first id in the input.", _parameter_id, _ID_TYPE)
_define_launch("referenceDataList", "Every id in the input.", _parameter_ids, _ID_TYPE)
_define_launch(
    "wids",
    "The input with this label, as a list of WIDs.",
    lambda scope, label: _parameter_ids(scope, label, "WID"),
)


@function(
    "lp.descriptor(label: String, wid: String)", "lp.descriptor(provider: String, label: String, wid: String)"
)
def descriptor(scope: Scope, *given: str) -> str:
    """The `Descriptor` of the reference in the input that has this WID."""
    label, wid = _label_under(scope, *given[:2]) if given[2:] else given[0], given[-1]
    for reference in listed(_parameter(scope, label)):
        known = all_ids(scope, reference if isinstance(reference, Mapping) else {"WID": reference})
        if known.get("WID") == wid:
            return as_text(entry(known, "Descriptor", f"id of {wid} named", "the tenant's references"))
    raise MissingValue(f'the launch parameter "{label}" holds no reference with the WID {wid}.')


@function("lp.sequencedValue(name?: String)", "lp.sequencedValue(idType: String, id: String)")
def sequenced_value(scope: Scope, *given: str) -> str:
    """The input that is named as the sequence, or else `sequencedValue`."""
    return as_text(_parameter(scope, given[-1] if given else SEQUENCED))


def define_attribute(
    name: str, doc: str, run: Callable[..., Any], *more: str, of_a_service: Callable[..., Any] | None = None
) -> None:
    """Each also takes a service after the name."""
    define(f"intsys.{name}({', '.join(('name: String', *more))})", doc, run)
    signature = f"intsys.{name}({', '.join(('name: String', 'service: String', *more))})"
    define(
        signature,
        doc,
        lambda scope, named, service, *rest: (of_a_service or run)(
            _within_service(scope, service), named, *rest
        ),
    )


def _attribute_as(convert: Convert, absent: tuple[Any, ...], scope: Scope, name: str, *default: Any) -> Any:
    is_absent = _attributes(scope).get(name) in absent
    return convert(default[0] if is_absent else attribute(scope, name), scope)


for _name, _convert in _TYPES.items():
    _doc, _read = f"An attribute, as a {_name}", partial(_attribute_as, _convert, ())
    define(f"attrstore.{_name}Value(name: String)", f"{_doc}.", partial(_declared_as, _name, _read))
    define_attribute(f"{_name}AttributeValue", f"{_doc}.", _read)
    for _suffix, _state, _absent in (("WithDefault", "absent", (None,)), ("OrDefault", "empty", (None, ""))):
        _or, _read = f"{_doc}, or the default if it is {_state}.", partial(_attribute_as, _convert, _absent)
        define_attribute(f"{_name}AttributeValue{_suffix}", _or, _read, "default: Any")


def _attribute_ids(scope: Scope, name: str, id_type: str, default: Any = ()) -> list[str]:
    return _ids_asked(scope, name, attribute(scope, name), id_type, not _is_strict(scope)) or list(default)


def _attribute_id(scope: Scope, name: str, id_type: str, *default: str) -> str:
    return _first(_attribute_ids(scope, name, id_type, default), id_type)


def _ids_in_a_service(scope: Scope, name: str, id_type: str) -> list[str]:
    if _is_strict(scope):  # Only this form fails where there is none.
        _attribute_id(scope, name, id_type)
    return _attribute_ids(scope, name, id_type)


define_attribute(
    "referenceAttributeValues",
    "Every id in an attribute.",
    _attribute_ids,
    _ID_TYPE,
    of_a_service=_ids_in_a_service,
)
for _name, _doc, _pick, *_default in (
    ("Value", "The first id in an attribute.", _attribute_id),
    ("ValueOrDefault", "Its first id, or the default.", _attribute_id, "default: String"),
    ("ValuesOrDefault", "Its ids, or the default.", _attribute_ids, "default: Strings"),
):
    define_attribute(f"referenceAttribute{_name}", _doc, _pick, _ID_TYPE, *_default)
define_attribute(
    "attributeExists",
    "Whether the attribute is there.",
    lambda scope, name: name in _attributes(scope),
)
define(
    "intsys.attributeNames()",
    "The names of the attributes.",
    lambda scope: list(_attributes(scope)),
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
    """What has been written to a named log so far. In an export, a log with no row is an error."""
    if "logs" not in scope.names:
        raise EvaluationError("logs exist only while a flow runs.")
    log = scope.names["logs"](name)
    if scope.dialect.follows_reference and not log.size:
        raise MissingValue(f'nothing has been written to the log "{name}".')
    return log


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
    if not isinstance(found, Mapping | list):
        return as_text(found)
    if not id_type:
        return _first(ids_of(scope, found, "WID"), "WID")
    return _first(_ids_asked(scope, name, found, id_type, not _is_strict(scope)), id_type)


def _contains(scope: Scope, name: str, key: str, id_type: str = "") -> bool:
    entries = entries_of(scope, name)
    is_typed = id_type and isinstance(entries.get(key), Mapping | list) and _is_strict(scope)
    return bool(ids_of(scope, entries[key], id_type, any_type=False)) if is_typed else key in entries


def entries_of(scope: Scope, name: str) -> Mapping[str, Any]:
    return _map(scope, name)[0]


@function("intsys.mapLookup(map: String, key: String, idType?: String)")
def lookup(scope: Scope, name: str, key: str, id_type: str = "") -> str:
    """The value of a key, or else the map's own default."""
    found = entries_of(scope, name)[key] if _contains(scope, name, key, id_type) else None
    return _or_default(scope, name, found, key, id_type)


@function(
    "intsys.mapLookupWithDefault(map: String, key: String, default: String)",
    "intsys.mapLookupWithDefault(map: String, key: String, idType: String, default: String)",
)
def lookup_with_default(scope: Scope, name: str, key: str, *rest: str) -> str:
    """The value of a key, or else this default."""
    return lookup(scope, name, key, *rest[:-1]) if _contains(scope, name, key, *rest[:-1]) else rest[-1]


def _keys_for(scope: Scope, name: str, value: str) -> list[str]:
    return [key for key, found in entries_of(scope, name).items() if value in ids_of(scope, found, "WID")]


@function("intsys.mapReverseLookup(map: String, value: String, index: Whole, idType?: String)")
def reverse_lookup(scope: Scope, name: str, value: str, index: int, id_type: str = "") -> str:
    """Of the keys that have this value, the one at a position from 0."""
    keys = _keys_for(scope, name, value)
    if not 0 <= index < len(keys):
        raise MissingValue(f'the map "{name}" has no key at position {index} for "{value}".')
    if id_type:  # A key that is an id, of whatever type, is given in this one if the references know it.
        same = (known for known in section(scope, "references") if keys[index] in known.values())
        return next((as_text(known[id_type]) for known in same if id_type in known), keys[index])
    return keys[index]


@function(
    "intsys.mapReverseLookupWithDefault(map: String, value: String, index: Whole, default: String)",
    "intsys.mapReverseLookupWithDefault(map: String, value: String, index: Whole, idType: String, "
    "default: String)",
)
def reverse_with_default(scope: Scope, name: str, value: str, index: int, *rest: str) -> str:
    """A key that has this value, or else this default."""
    return (
        reverse_lookup(scope, name, value, index, *rest[:-1]) if _keys_for(scope, name, value) else rest[-1]
    )


@function(
    "intsys.mapReverseLookupWithIntMapDefault(map: String, value: String, index: Whole, idType?: String)"
)
def reverse_with_map_default(scope: Scope, name: str, value: str, index: int, id_type: str = "") -> str:
    """A key that has this value, or else the map's own default."""
    found = reverse_lookup(scope, name, value, index, id_type) if _keys_for(scope, name, value) else None
    return _or_default(scope, name, found, value, id_type)


for _signature, _doc, _run in (
    ("mapNames()", "The names of the maps.", lambda scope: list(section(scope, "maps"))),
    (
        "mapExists(map: String)",
        "Whether the map is there.",
        lambda scope, name: name in section(scope, "maps"),
    ),
    (
        "mapIsEmpty(map: String)",
        "Whether it has no entries.",
        lambda scope, name: not entries_of(scope, name),
    ),
    (
        "mapHasDefaultValue(map: String)",
        "Whether it has a default.",
        lambda scope, m: _map(scope, m)[1] is not None,
    ),
    ("mapDefaultValue(map: String)", "Its default.", lambda scope, m: _or_default(scope, m, None, "", "")),
    (
        "mapContains(map: String, key: String, idType?: String)",
        "Whether it has the key.",
        _contains,
    ),
    (
        "mapReverseLookupCount(map: String, value: String)",
        "How many keys have this value.",
        lambda scope, name, value: len(_keys_for(scope, name, value)),
    ),
    (
        "stringMapIterator(map: String)",
        "Its entries that hold no reference, as a map of text.",
        lambda scope, name: {
            key: as_text(v)
            for key, v in entries_of(scope, name).items()
            if not isinstance(v, Mapping | list | None)
        },
    ),
):
    define(f"intsys.{_signature}", _doc, _run)


@function(
    "instanceRef.createReference(idTypes: Strings, ids: Strings)",
    "instanceRef.integrationReference(idTypes: Strings, ids: Strings)",
    "instanceRef.createReference(idTypes: Strings, parentIds: Strings, parentTypes: Strings, ids: Strings)",
)
def reference(id_types: list[str], *rest: list[str]) -> dict[str, str]:
    """A reference with an id for each type, each perhaps with its parent."""
    found = dict(zip(id_types, rest[-1], strict=True))
    for attribute, values in zip(_OF_A_PARENT, rest[:-1], strict=False):
        found |= {
            f"{id_type}@{attribute}": each for id_type, each in zip(id_types, values, strict=True) if each
        }
    return found


define("instanceRef.integrationReference(id: String)", "A reference to an integration system: its id.", str)


@function(
    "instanceRef.createReferenceList(idTypes: Strings, ids: Strings, parents?: Strings, types?: Strings)"
)
def reference_list(id_types: list[str], ids: list[str], *parents: list[str]) -> list[dict[str, str]]:
    """A reference for each id, all of one type or each of its own, and perhaps with its parent."""
    id_types = id_types * len(ids) if len(id_types) == 1 else id_types
    return [reference(*([one] for one in each)) for each in zip(id_types, *parents, ids, strict=True)]


def _typed_ids(references: Any) -> Iterator[tuple[str, dict[str, str]]]:
    """Each id, with its type and its parent as Workday's XML names them."""
    for each in listed(references):
        reference = each if isinstance(each, Mapping) else {"WID": each}
        for id_type in (key for key in reference if "@" not in key):
            parent = {name: reference.get(f"{id_type}@{name}") for name in _OF_A_PARENT}
            yield (
                as_text(reference[id_type]),
                {"type": id_type} | {k: as_text(v) for k, v in parent.items() if v},
            )


@function("Any.getIDValues(idType?: String, parent?: String)")
def id_values(references: Any, wanted: str = "", parent: str | None = None) -> list[str]:
    """The ids in one or more references, of any type unless given one, and under a parent's id or type."""
    return [
        found
        for found, about in _typed_ids(references)
        if wanted in ("", about["type"]) and (parent is None or parent in map(about.get, _OF_A_PARENT))
    ]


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
        for found, about in _typed_ids(reference):
            attributes = {
                qualified(f"{element.rpartition(':')[0]}:{name}"): each for name, each in about.items()
            }
            etree.SubElement(outer, qualified(element), attributes).text = found
        return etree.tostring(outer, encoding="utf-8")

    return Document(b"".join(map(written, listed(references))), "xml")
