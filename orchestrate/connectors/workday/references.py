"""References and ids in a Workday schema."""

from __future__ import annotations

import re

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE

ALPHA_2, ALPHA_3 = "ISO_3166-1_Alpha-2_Code", "ISO_3166-1_Alpha-3_Code"
PEOPLE = ("Person_Reference", "Worker_Reference", "Employee_Reference")  # Whom a request may be about.


def data_subject(name: str) -> str:
    """What a data element is about: Applicant_High_Volume_Data gives Applicant."""
    return re.sub(r"(_High_Volume|_HV)?_Data$", "", name)


def stem(name: str) -> str:
    """Strip the endings of a name: Company_Reference_ID gives Company."""
    return re.sub(r"(_Reference)?(_ID)?$", "", name.removesuffix("_Data"))


def type_attribute(node: SchemaNode) -> SchemaNode | None:
    """If the node is the `ID` of a reference, the attribute that says which kind of ID."""
    if node.namespace != NAMESPACE or node.name != "ID":
        return None
    return next((member for member in node.members if member.name == "type"), None)


def id_of(reference: SchemaNode) -> SchemaNode | None:
    """If the node is a reference, its `ID`."""
    elements = reference.elements if reference.namespace == NAMESPACE and reference.base is None else []
    return elements[0] if len(elements) == 1 and type_attribute(elements[0]) else None


def is_a_block(node: SchemaNode) -> bool:
    """Whether it holds fields, and is neither a value nor a reference."""
    return node.base is None and not id_of(node)


def id_types(reference: SchemaNode) -> list[str]:
    """The kinds of ID that a reference takes. Empty if the WSDL does not list them."""
    attribute = (node := id_of(reference)) and type_attribute(node)
    return attribute.values if attribute else []


def own_id(document: SchemaNode) -> SchemaNode | None:
    """Find the id that a sender may give a document: Accounting_Journal_ID in Accounting_Journal_Data."""
    name = f"{data_subject(document.name)}_ID"
    ids = (node for node in document.elements if node.name in (name, "ID") and node.base)
    return next(ids, None) if document.namespace == NAMESPACE else None


def is_for_updates(node: SchemaNode) -> bool:
    """Whether an `ID` names an existing record, as Applicant_Reference's does beside Applicant_Data."""
    if not type_attribute(node) or len(node.path) < 3 or node.holder.required:
        return False
    holder, subject = node.holder.holder, re.escape(stem(node.holder.name))
    if len(holder.elements) == 1:  # With no data beside it, it only names a member of a list.
        return False
    names = [holder.name, *(element.name for element in holder.elements)]
    return any(re.fullmatch(f"{subject}(_Address|_High_Volume)?_Data", name) for name in names)
