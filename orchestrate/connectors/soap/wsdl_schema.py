"""One XML Schema out of all those that a WSDL holds, imports and includes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from lxml import etree

from orchestrate.connectors.soap.envelopes import parse
from orchestrate.data.xml_tree import Element

XSD = "{http://www.w3.org/2001/XMLSchema}"


class _Parts(etree.Resolver):
    """Serves lxml the schemas that are in memory. Any other address is empty, and so never fetched."""

    def __init__(self, parts: Mapping[str, bytes]) -> None:
        self._parts = parts

    def resolve(self, url: Any, public_id: Any, context: Any, /) -> Any:
        return self.resolve_string(self._parts.get(url, b"<none/>"), context, base_url=url)


def combined_schema(documents: Mapping[str, bytes]) -> Element:
    """libxml2 imports each namespace only once, so every import points at an index of all its schemas."""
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
    parser.resolvers.add(_Parts(parts))
    return etree.fromstring(etree.tostring(root), parser)


def schemas_by_namespace(documents: Mapping[str, bytes]) -> list[tuple[str, Element]]:
    """A file with no namespace of its own takes on that of the schema that includes it."""
    inherited: dict[str, str] = {}
    found = []
    for location, schema in _schemas_in(documents):
        namespace = schema.get("targetNamespace") or inherited.get(location, "")
        inherited |= {_target(link, location): namespace for link in schema.iterchildren(f"{XSD}include")}
        found.append((namespace, schema))
    return found


def _target(link: Element, location: str) -> str:
    from zeep.loader import absolute_location

    return str(absolute_location(link.get("schemaLocation", ""), location))  # type: ignore[no-untyped-call]


def _schemas_in(documents: Mapping[str, bytes]) -> Iterator[tuple[str, Element]]:
    for location, content in documents.items():
        for schema in parse(content).iter(f"{XSD}schema"):
            yield location, schema


def _schema(namespace: str) -> Element:
    return etree.Element(f"{XSD}schema", {"targetNamespace": namespace} if namespace else {})
