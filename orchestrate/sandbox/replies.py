"""Replies built to a schema, with values spelled as Workday spells them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property

from lxml import etree

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.ids import subject_of
from orchestrate.connectors.workday.references import id_of, id_types
from orchestrate.data import local_name
from orchestrate.sandbox.soap import (
    WD,
    WORKDAY,
    Element,
    identifier,
    is_true,
    reference,
    timestamp,
    type_and_value,
)
from orchestrate.sandbox.store import StoredRecord

OFFSET = "-08:00"
_ID = f"{WD}ID"
WidOf = Callable[[str, str], str]


class Mould:
    """One element of a reply's schema. It keeps the fields that the schema has, in the schema's order."""

    def __init__(self, node: SchemaNode) -> None:
        self.node = node
        self.tag = f"{{{node.namespace}}}{node.name}" if node.namespace else node.name

    @cached_property
    def members(self) -> dict[str, Mould]:
        return {node.name: Mould(node) for node in self.node.elements}

    @cached_property
    def is_reference(self) -> bool:
        return id_of(self.node) is not None

    @cached_property
    def id_types(self) -> list[str]:
        return id_types(self.node)

    @cached_property
    def _takes_a_wid(self) -> bool:
        return self.is_reference and "WID" in (self.id_types or ["WID"])

    @cached_property
    def _attributes(self) -> dict[str, SchemaNode]:
        return {Mould(node).tag: node for node in self.node.members if node.kind == "attribute"}

    @cached_property
    def _choice(self) -> SchemaNode | None:
        """The choice that it is one of."""
        group = self.node.parent
        return group if group and group.kind == "choice" else None

    def new(self, parent: Element | None = None) -> Element:
        """Making an element in its parent costs a fraction of moving it there."""
        if parent is not None:
            return etree.SubElement(parent, self.tag)
        return etree.Element(self.tag, nsmap={"wd": WORKDAY} if self.node.namespace == WORKDAY else None)

    def naming(self, ids: Mapping[str, str]) -> Element:
        """Make this reference, with those of the ids that it takes."""
        taken = {name: value for name, value in ids.items() if name in (self.id_types or ids)}
        return reference(self.node.name, taken)

    def cast(
        self, source: Element, wid_of: WidOf, record: Mould | None = None, parent: Element | None = None
    ) -> Element:
        """The `record`'s data also shows each of its yes/no fields that was never set."""
        made = self.new(parent)
        for name, value in source.items():
            if name in self._attributes:
                made.set(name, _spelled(value, self._attributes[name].base))
        if self.node.base:
            made.text = _spelled(source.text or "", self.node.base)
            return made
        if self._takes_a_wid:
            ids = [type_and_value(each) for each in source if each.tag == _ID]
            if ids and ids[0][1] and "WID" not in dict(ids):
                etree.SubElement(made, _ID, {f"{WD}type": "WID"}).text = wid_of(*ids[0])
        found: dict[str, list[Element]] = {}
        for child in source:
            is_cleared = not (len(child) or child.text or child.attrib)
            if not is_cleared or (record and child.tag == record.tag):
                found.setdefault(local_name(child.tag), []).append(child)
        chosen: set[SchemaNode] = set()
        for name, member in self.members.items():
            if member._choice in chosen:
                continue
            children = found.get(name) or (self._renamed(member, found) if member._is_needed else [])
            if children:
                for each in children[:: -1 if member.is_reference else 1]:  # Workday promises no order.
                    member.cast(each, wid_of, record, made)
                if member._choice and member._choice.most == 1:
                    chosen.add(member._choice)
            elif member._is_needed:
                made.append(member.receipt([], ""))
            elif self is record and member.node.base == "boolean" and not member._choice:
                etree.SubElement(made, member.tag).text = "0"
        return made

    @cached_property
    def _is_needed(self) -> bool:
        return self.node.is_needed

    def _renamed(self, member: Mould, found: Mapping[str, list[Element]]) -> list[Element]:
        """A write may call a reference otherwise: the one that has no place here, and an ID of its type."""
        strays = (each for name, each in found.items() if name not in self.members and member.is_reference)
        alike = [each for each in strays if identifier(each[0])[0] in set(member.id_types) - {"WID"}]
        return alike[0] if len(alike) == 1 else []

    def receipt(self, records: Sequence[StoredRecord], wid: str) -> Element:
        """Make the reply to a write: references to what it stored, and whatever else is required."""
        made = self.new()
        for name, node in self._attributes.items():
            if node.required:
                made.set(name, _filler(node, wid))
        if self.node.base:
            made.text = _filler(self.node, wid)
        for member in self.members.values():
            named = list(member._references_to(records, wid)) if member.is_reference else []
            if member._choice and member._choice.members[0] is not member.node:
                continue
            if named:
                made.extend(named if member.node.repeats else named[:1])
            elif all(
                node.required
                for node in (*member.node.ancestors[len(self.node.ancestors) + 1 :], member.node)
            ):
                made.append(member.receipt(records, wid))
        return made

    def _references_to(self, records: Sequence[StoredRecord], wid: str) -> Iterator[Element]:
        subject = subject_of(self.node.name)
        for record in records:
            if subject in (record.kind, subject_of(record.id_type)) or record.id_type in self.id_types:
                yield self.naming(record.ids)
            elif subject.endswith("Event"):
                yield self.naming({"WID": wid})


def _spelled(value: str, base: str | None) -> str:
    if base == "boolean":
        return str(int(is_true(value)))
    if base == "date" and re.fullmatch(r"\s*\d{4}-\d\d-\d\d\s*", value):
        return value.strip() + OFFSET
    if base == "decimal" and "." in value:
        return value.strip().rstrip("0").removesuffix(".").removeprefix("+") if value.strip(" +-.0") else "0"
    return value


def _filler(node: SchemaNode, wid: str) -> str:
    if node.fixed is not None or node.values:
        return node.fixed or node.values[0]
    if node.base == "boolean":
        return "false" if re.search("error|fail", node.name, re.IGNORECASE) else "true"
    if node.base in ("string", "token", "normalizedString", "anyURI"):
        return wid if node.name.lower().endswith(("id", "number")) else ""
    moments = {"date": str(date.today()), "dateTime": timestamp(), "time": "00:00:00"}
    return moments.get(node.base or "", "1" if node.base == "positiveInteger" else "0")
