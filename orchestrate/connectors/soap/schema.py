"""A request's schema as a tree. It unfolds as it is read, since a type may hold itself."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from orchestrate.connectors.soap.wsdl import XSD
from orchestrate.data import Element, local_name
from orchestrate.errors import FlowError

_DERIVED = f"{XSD}*/{XSD}extension", f"{XSD}*/{XSD}restriction", f"{XSD}restriction"
_PARTS = ("element", "attribute", "sequence", "choice", "all", "group")
MAX_NODES = 200_000
MAX_DEPTH = 100


@dataclass(eq=False, repr=False)
class SchemaNode:
    """An element, an attribute, or a sequence or choice of them, at one place in a request."""

    schema: Schema
    declaration: Element
    parent: SchemaNode | None
    kind: str
    name: str = ""
    namespace: str = ""
    required: bool = True
    most: int = 1
    fixed: str | None = None
    types: list[Element] = field(default_factory=list)  # Its type, then the types that this derives from.
    base: str | None = None  # The built-in type of its text, if it holds text.

    @cached_property
    def children(self) -> list[SchemaNode]:
        return self.schema.children_of(self)

    @cached_property
    def ancestors(self) -> tuple[SchemaNode, ...]:
        """From the root down."""
        return (*self.parent.ancestors, self.parent) if self.parent else ()

    @cached_property
    def path(self) -> tuple[SchemaNode, ...]:
        """The elements from the root down, and this."""
        return tuple(node for node in (*self.ancestors, self) if node.name)

    @property
    def holder(self) -> SchemaNode:
        """The element that it stands in. The root stands for its own."""
        return self.path[-2] if len(self.path) > 1 else self

    @property
    def is_needed(self) -> bool:
        """Whether the element around it cannot do without it: it is required, and in no choice."""
        steps = (*self.ancestors[len(self.holder.ancestors) + 1 :], self)
        return all(step.required and step.kind != "choice" for step in steps)

    @property
    def members(self) -> list[SchemaNode]:
        """Its attributes and elements, through any sequences and choices."""
        return [member for child in self.children for member in ([child] if child.name else child.members)]

    @property
    def elements(self) -> list[SchemaNode]:
        return [member for member in self.members if member.kind == "element"]

    @property
    def is_recursive(self) -> bool:
        return any(
            above.declaration is self.declaration or (self.types and above.types[:1] == self.types[:1])
            for above in self.ancestors
        )

    @property
    def repeats(self) -> bool:
        """Whether it can repeat, by itself or as the only member of a repeating group."""
        group = self.parent
        return self.most > 1 or bool(group and not group.name and len(group.members) == 1 and group.repeats)

    @cached_property
    def values(self) -> list[str]:
        """The values that its type enumerates, in facets or in appinfo."""
        simple = (type for type in self.types if type.tag == f"{XSD}simpleType")
        listed = ([option.get("value", "") for option in type.iter("{*}enumeration")] for type in simple)
        return next(filter(None, listed), [])

    def holds(self, other: SchemaNode) -> bool:
        return other is self or self in other.ancestors


class Schema:
    """Makes the nodes of a WSDL's schemas."""

    def __init__(self, schemas: Iterable[tuple[str, Element]]) -> None:
        self._made = 0
        self._namespaces = {schema: namespace for namespace, schema in schemas}
        self._definitions = {
            (_symbol_space(definition), namespace, definition.get("name")): definition
            for schema, namespace in self._namespaces.items()
            for definition in schema.iterchildren(f"{XSD}*")
        }

    def root(self, name: str) -> SchemaNode:
        namespace = name.rpartition("}")[0].removeprefix("{")
        return self.node(self._definition("element", namespace, local_name(name)), None)

    def node(self, use: Element, parent: SchemaNode | None) -> SchemaNode:
        self._made += 1
        if self._made > MAX_NODES or (parent and len(parent.ancestors) > MAX_DEPTH):
            limits = f"{MAX_NODES:,} parts or {MAX_DEPTH} levels"
            raise FlowError(f"the request is past the limit of {limits}. Write its template yourself.")
        kind, most = local_name(use.tag), use.get("maxOccurs", "1")
        declaration = self._referred(use, "ref", kind) if use.get("ref") else use
        if kind == "group":
            declaration = next(declaration.iterchildren(f"{XSD}sequence", f"{XSD}choice", f"{XSD}all"))
        node = SchemaNode(self, use, parent, local_name(declaration.tag))
        node.required = use.get("use") == "required" if kind == "attribute" else use.get("minOccurs") != "0"
        node.most = int(most) if most.isdecimal() else sys.maxsize
        if kind in ("element", "attribute"):
            self._declare(node, declaration)
            node.fixed = use.get("fixed", declaration.get("fixed"))
        else:
            node.types = [declaration]
        return node

    def children_of(self, node: SchemaNode) -> list[SchemaNode]:
        attributes: dict[str, Element] = {}
        particles: list[Element] = []
        for type in reversed(node.types):
            derivation = _derivation(type)
            if derivation is not None and derivation.tag == f"{XSD}restriction":
                particles = []  # A restriction spells out its elements again.
            for part in self._parts(type if derivation is None else derivation):
                if part.tag == f"{XSD}attribute":
                    attributes[part.get("name") or part.get("ref", "")] = part
                else:
                    particles.append(part)
        return [self.node(use, node) for use in (*attributes.values(), *particles) if _may_occur(use)]

    def _parts(self, holder: Element) -> Iterator[Element]:
        for part in holder.iterchildren(f"{XSD}*"):
            kind = local_name(part.tag)
            if kind == "attributeGroup":
                yield from self._parts(self._referred(part, "ref", kind))
            elif kind in _PARTS and not part.get("ref", "").startswith("xml:"):
                yield part

    def _declare(self, node: SchemaNode, declaration: Element) -> None:
        schema = _schema_of(declaration)
        form = declaration.get("form") or schema.get(f"{node.kind}FormDefault")
        if form == "qualified" or declaration.getparent() is schema:
            node.namespace = self._namespaces[schema]
        node.name = declaration.get("name", "")
        user: Element | None = declaration
        attribute, base = "type", "string"
        while user is not None and len(node.types) < MAX_DEPTH:
            if not user.get(attribute):
                type = next(user.iterchildren(f"{XSD}complexType", f"{XSD}simpleType"), None)
            elif (named := self._resolved(user, attribute))[0] == XSD.strip("{}"):
                type, base = None, named[1]
            else:
                type = self._definition("type", *named)
            if type is None:
                break
            node.types.append(type)
            user, attribute = _derivation(type), "base"
        own = node.types[0] if node.types else None
        if own is None or own.tag == f"{XSD}simpleType" or own.find(f"{XSD}simpleContent") is not None:
            node.base = base

    def _resolved(self, element: Element, attribute: str) -> tuple[str, str]:
        prefix, _, name = element.get(attribute, "").rpartition(":")
        schema = _schema_of(element)
        inherited = "" if schema.get("targetNamespace") else self._namespaces[schema]
        return element.nsmap.get(prefix or None) or inherited, name

    def _referred(self, element: Element, attribute: str, space: str) -> Element:
        return self._definition(space, *self._resolved(element, attribute))

    def _definition(self, space: str, namespace: str, name: str) -> Element:
        if (found := self._definitions.get((space, namespace, name))) is None:
            raise FlowError(f"the WSDL does not define the {space} {name}. Does it lack a schema file?")
        return found


def _may_occur(use: Element) -> bool:
    return use.get("use") != "prohibited" and use.get("maxOccurs") != "0"


def _symbol_space(definition: Element) -> str:
    kind = local_name(definition.tag)
    return "type" if kind.endswith("Type") else kind


def _schema_of(element: Element) -> Element:
    return next(element.iterancestors(f"{XSD}schema"))


def _derivation(type: Element) -> Element | None:
    return next((found for path in _DERIVED if (found := type.find(path)) is not None), None)
