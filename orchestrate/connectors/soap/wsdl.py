"""A WSDL: its operations, its schema, and payloads built from arguments. Its addresses are never called."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from lxml import etree

from orchestrate.batching import Check, schema_check, well_formed
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.soap.envelopes import (
    SchemaMember,
    SoapCall,
    opening_of,
    own_payload,
    parse,
)
from orchestrate.connectors.urls import is_absolute
from orchestrate.data import Element, local_name, serialised, to_text
from orchestrate.data.soap import payload_in
from orchestrate.errors import FlowError, InputError, OrchestrateError, did_you_mean

XSD = "{http://www.w3.org/2001/XMLSchema}"
BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0"), "false"),
    "": None,  # A blank cell sends nothing.
}


class _Operation(NamedTuple):
    name: str
    call: SoapCall
    message: Any  # zeep's
    has_schema: bool  # The root of an RPC-style payload is in no schema.
    reply: str


class Wsdl:
    """Read with all that it imports, from files or with `download`."""

    def __init__(
        self, location: str | Path, download: Callable[[str], bytes], read: Mapping[str, bytes] = {}
    ) -> None:
        import zeep

        is_remote = is_absolute(str(location))
        location = str(location if is_remote else Path(location).absolute())
        self._location, self.name, self._documents = location, redact_url(location), dict(read)
        self._hints: dict[tuple[str, str], str | None] = {}

        def load(address: str) -> bytes:
            if address not in self._documents:
                self._documents[address] = (
                    download(address) if is_absolute(address) else _file(address, is_remote)
                )
            return self._documents[address]

        transport: Any = SimpleNamespace(load=load)
        try:
            definitions = zeep.wsdl.Document(location, transport)
        except OrchestrateError:
            raise
        except Exception as error:  # zeep has no one type for a WSDL that it cannot make sense of.
            raise FlowError(f"this cannot be read as a WSDL: {error}", self.name) from None
        ports = [port for service in definitions.services.values() for port in service.ports.values()]
        self.ports = [port.name for port in ports]
        bindings = [port.binding for port in ports] or definitions.bindings.values()
        found = [operation for binding in bindings for operation in _operations_of(binding)]
        self._operations = sorted(found, key=lambda operation: operation.call.version)
        if not found:
            raise FlowError("this holds no SOAP operations. Give the service's WSDL.", self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Wsdl, (self._location, self._documents.__getitem__, self._documents)

    @property
    def operations(self) -> list[str]:
        return list(dict.fromkeys(operation.name for operation in self._operations))

    @property
    def documents(self) -> list[bytes]:
        """The WSDL as it was read, then whatever it imports."""
        return list(self._documents.values())

    def schemas(self) -> list[tuple[str, Element]]:
        """Give each schema with its namespace, or else that of the schema that includes it."""
        inherited: dict[str, str] = {}
        found = []
        for location, schema in _schemas_in(self._documents):
            namespace = schema.get("targetNamespace") or inherited.get(location, "")
            inherited |= {_target(link, location): namespace for link in schema.iterchildren(f"{XSD}include")}
            found.append((namespace, schema))
        return found

    def combined_schema(self) -> Element:
        """Give one schema of all that it holds, ready to compile."""
        return _combined_schema(self._documents)

    def request_element(self, operation: str) -> str | None:
        """The root of its payload, if a schema declares that: in the document/literal style."""
        found = self._named(operation, None)
        return found.call.element if found.has_schema and found.call.element else None

    def reply_element(self, operation: str) -> str:
        return self._named(operation, None).reply

    def call_for(self, root: str, operation: str | None, soap_version: str | None) -> SoapCall:
        """Tell how to send a payload with this root. SOAP 1.1 is preferred where both are offered."""
        found = self._named(operation or self._taking(root), soap_version)
        if (element := found.call.element) not in ("", root):
            raise FlowError(f"{operation} takes {element}, but the payload's root is {root}.", self.name)
        return found.call._replace(members=_members_of(found.message.body, 2) if element else ())

    def attribute_hint(self, name: str, hint: str) -> str | None:
        """Give what the declaration of a global attribute says in `hint`, an attribute of its own."""
        if (name, hint) not in self._hints:
            declared = (schema.find(f"{XSD}attribute[@name='{name}']") for _, schema in self.schemas())
            self._hints[name, hint] = next((found.get(hint) for found in declared if found is not None), None)
        return self._hints[name, hint]

    def _taking(self, root: str) -> str:
        """Name the one operation that takes this root."""
        names = list(dict.fromkeys(op.name for op in self._operations if op.call.element == root))
        if len(names) == 1:
            return names[0]
        if names:
            raise FlowError(f"{' and '.join(names)} both take {root}. Name the operation.", self.name)
        roots = {local_name(op.call.element): op.call.element for op in self._operations}
        if namesake := roots.get(local_name(root)):
            hint = f" Its namespace is wrong: it must be {namesake}."
        else:
            hint = did_you_mean(local_name(root), roots)
        raise FlowError(f"no operation takes the element {root or '(none)'}.{hint}", self.name)

    def check(self, payload: bytes) -> list[str]:
        """What is wrong with a payload, bare or in an envelope, by this WSDL's schema."""
        opening = opening_of(payload)
        if any(op.call.element == opening.element and not op.has_schema for op in self._operations):
            return well_formed(payload, "xml")
        if not opening.version:
            return self._check(payload)
        if problems := well_formed(payload, "xml"):
            return problems
        inside = own_payload(payload)
        return self._check(b"" if inside is None else serialised(inside))

    def payload(self, operation: str, arguments: Mapping[str, Any]) -> bytes:
        """A small payload from nested mappings and lists. Text beside attributes is named `_value_1`."""
        from zeep.exceptions import Error

        message = self._named(operation, None).message
        try:
            payload = payload_in(
                message.serialize(**_with_booleans(message.body, arguments, operation)).content
            )
        except (Error, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise InputError(f"these arguments do not fit {operation}: {error}") from None
        return b"" if payload is None else serialised(payload)

    @cached_property
    def _check(self) -> Check:
        try:
            return schema_check(self.combined_schema())
        except FlowError as error:
            raise FlowError(str(error), self.name) from None

    def _named(self, name: str, soap_version: str | None) -> _Operation:
        named = [operation for operation in self._operations if operation.name == name]
        if not named:
            raise FlowError(f'there is no operation "{name}".{_nearest(name, self.operations)}', self.name)
        for operation in named:
            if soap_version in (None, operation.call.version):
                return operation
        raise FlowError(f"{name} is offered for SOAP {named[0].call.version} only.", self.name)


def _nearest(name: str, operations: list[str]) -> str:
    from difflib import SequenceMatcher

    ranked = sorted(operations, key=lambda other: -SequenceMatcher(None, name.lower(), other.lower()).ratio())
    hint = did_you_mean(name, operations)
    if not hint:
        return f" {'The nearest are' if ranked[8:] else 'It has'}: {', '.join(ranked[:8])}."
    others = [other for other in ranked[:5] if f'"{other}"' not in hint]
    return f"{hint} The next nearest are: {', '.join(others)}." if others else hint


def _members_of(element: Any, depth: int) -> tuple[SchemaMember, ...]:
    """List the elements that one of zeep's may hold, through any choices."""
    members: list[SchemaMember] = []
    for name, inner in getattr(getattr(element, "type", element), "elements", ()) if depth else ():
        if getattr(inner, "type", None) is None:
            members += _members_of(inner, depth)
        else:
            is_text = not hasattr(inner.type, "elements")
            members.append(SchemaMember(name, inner.accepts_multiple, is_text, _members_of(inner, depth - 1)))
    return tuple(members)


def _with_booleans(declared: Any, value: Any, name: str) -> Any:
    """Read each boolean among the arguments. zeep would take any text but "false" and "0" for true."""
    from zeep.xsd import Boolean

    kind = getattr(declared, "type", declared)
    if isinstance(value, list):
        return [_with_booleans(declared, member, name) for member in value]
    inside = dict([*getattr(kind, "elements", ()), *getattr(kind, "attributes", ())])
    if isinstance(value, Mapping):
        return {key: _with_booleans(inside.get(key), member, key) for key, member in value.items()}
    if "_value_1" in inside:
        return _with_booleans(inside["_value_1"], value, name)
    if not isinstance(kind, Boolean) or value is None:
        is_falsy = isinstance(value, int | Decimal) and not value  # In a choice, zeep would leave it out.
        return to_text(value) if is_falsy or isinstance(value, bool) else value
    if (word := str(value).strip().lower()) not in BOOLEANS:
        raise ValueError(f'{name} takes true or false, not "{str(value)[:20]}".')
    return BOOLEANS[word]


def _root_of(message: Any) -> str:
    body = getattr(message, "body", None)
    return "" if body is None or message._is_body_wrapped else str(body.qname.text)


def _operations_of(binding: Any) -> list[_Operation]:
    from zeep.wsdl.bindings import Soap11Binding, Soap12Binding

    if not (version := {Soap11Binding: "1.1", Soap12Binding: "1.2"}.get(type(binding))):
        return []
    operations = []
    for name, operation in binding.all().items():
        root, reply = _root_of(operation.input), _root_of(operation.output)
        call = SoapCall(version, operation.soapaction or "", root, one_way=operation.output is None)
        operations.append(_Operation(name, call, operation.input, operation.style == "document", reply))
    return operations


def _file(address: str, is_remote: bool) -> bytes:
    if is_remote:
        raise FlowError(f"a WSDL from a server may not import the local file {address}.")
    try:
        return Path(address).read_bytes()
    except OSError as error:
        raise FlowError(f"the WSDL cannot be read: {error.strerror}. Check the path.", address) from None


class _SchemaResolver(etree.Resolver):
    """Serves lxml the schemas that are in memory. Any other address is empty, and so never fetched."""

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self._parts = parts

    def resolve(self, url: Any, public_id: Any, context: Any, /) -> Any:
        return self.resolve_string(self._parts.get(url, b"<none/>"), context, base_url=url)


def _combined_schema(documents: Mapping[str, bytes]) -> Element:
    """Make one schema of all that a WSDL holds, imports and includes."""
    # libxml2 imports each namespace only once, so every import points at an index of all its schemas.
    schemas = {f"part:{number}": found for number, found in enumerate(_schemas_in(documents))}
    files = {location: name for name, (location, schema) in schemas.items() if schema.getparent() is None}
    included = set()
    for location, schema in schemas.values():
        for link in schema.iterchildren(f"{XSD}include", f"{XSD}redefine"):
            link.set("schemaLocation", name := files.get(_target(link, location), "part:missing"))
            included.add(name)
    by_namespace = defaultdict(list)
    for name, (_, schema) in schemas.items():
        if schema.get("targetNamespace") or name not in included:  # Else it takes on its includer's.
            by_namespace[schema.get("targetNamespace", "")].append(name)
    indexes = {namespace: f"index:{number}" for number, namespace in enumerate(by_namespace)}

    parts = {}
    for name, (_, schema) in schemas.items():
        _enforce_listed_values(schema)
        for link in schema.iterchildren(f"{XSD}import"):
            link.attrib.pop("schemaLocation", "")
            if index := indexes.get(link.get("namespace", "")):
                link.set("schemaLocation", index)
        parts[name] = etree.tostring(schema, with_tail=False)
    root = _schema("urn:orchestrate:wsdl")
    for namespace, index in indexes.items():
        listing = _schema(namespace)
        for name in by_namespace[namespace]:
            etree.SubElement(listing, f"{XSD}include", schemaLocation=name)
        parts[index] = etree.tostring(listing)
        named = {"namespace": namespace} if namespace else {}
        etree.SubElement(root, f"{XSD}import", named, schemaLocation=index)
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
    parser.resolvers.add(_SchemaResolver(parts))
    return etree.fromstring(etree.tostring(root), parser)


def _enforce_listed_values(schema: Element) -> None:
    """Make facets of the values that an attribute's type lists only in appinfo, such as kinds of ID."""
    named = {kind.get("name"): kind for kind in schema.iterchildren(f"{XSD}simpleType")}
    for attribute in schema.iter(f"{XSD}attribute"):
        kind = named.pop(attribute.get("type", "").rpartition(":")[2], attribute)
        for restriction in kind.iter(f"{XSD}restriction"):
            for listed in restriction.findall(f"{XSD}annotation/{XSD}appinfo/{{*}}enumeration[@value]"):
                etree.SubElement(restriction, f"{XSD}enumeration", value=listed.get("value", ""))


def _target(link: Element, location: str) -> str:
    from zeep.loader import absolute_location

    return str(absolute_location(link.get("schemaLocation", ""), location))  # type: ignore[no-untyped-call]


def _schemas_in(documents: Mapping[str, bytes]) -> Iterator[tuple[str, Element]]:
    for location, content in documents.items():
        for schema in parse(content).iter(f"{XSD}schema"):
            yield location, schema


def _schema(namespace: str) -> Element:
    return etree.Element(f"{XSD}schema", {"targetNamespace": namespace} if namespace else {})
