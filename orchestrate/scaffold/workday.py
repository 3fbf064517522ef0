"""What Workday asks of a request, but says only in annotations."""

from __future__ import annotations

import re

from orchestrate.connectors.soap.envelopes import Member
from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import DEFAULT_VERSION, NAMESPACE, WD, is_import
from orchestrate.connectors.workday.references import stem, type_attribute
from orchestrate.connectors.workday.shapes import import_data
from orchestrate.scaffold.words import squashed

ALPHA_2, ALPHA_3 = "ISO_3166-1_Alpha-2_Code", "ISO_3166-1_Alpha-3_Code"

_CONTACTS = ("Address_Data", "Phone_Data", "Email_Address_Data", "Instant_Messenger_Data", "Web_Address_Data")
_REQUIRED = {
    *(f"{contact}/Usage_Data" for contact in _CONTACTS),
    "Address_Data/Country_Reference",
    "Email_Address_Data/Email_Address",
    "Phone_Data/Country_ISO_Code",
    "Phone_Data/Phone_Number",
    "Phone_Data/Phone_Device_Type_Reference",
}
_FIXED = {
    "Usage_Data/Public": "false",
    "Usage_Data/Type_Data/Primary": "true",
    "Usage_Data/Type_Data/Type_Reference/ID/type": "Communication_Usage_Type_ID",
    "Address_Line_Data/Type": "ADDRESS_LINE_1",
    "Ledger_Account_Reference/ID/parent_type": "Account_Set_ID",
}
_USUAL_ID_TYPES = {"Company": "Company_Reference_ID", "Worker": "Employee_ID"}


def adjust(node: SchemaNode) -> None:
    if node.namespace != NAMESPACE or not node.name:
        return
    names = [part.name for part in node.path]
    tails = {"/".join(names[-length:]) for length in range(2, 6)}
    node.required |= bool(tails & _REQUIRED)
    for tail in tails & _FIXED.keys():
        node.required, node.fixed = True, _FIXED[tail]
    if names[1:] == ["version"]:
        node.required, node.fixed = True, _version(node)
    if "Usage_Data/Type_Data/Type_Reference/ID" in tails:  # A supplier or a site has no home.
        node.required = True
        node.label, node.fixed = ("", "HOME") if "Personal_Data" in names else ("Usage_Type", None)
    elif "Usage_Data" in names or _takes_no_data(node):
        node.label = ""
    elif "Ledger_Account_Reference/ID/parent_id" in tails:
        node.required, node.label = True, "Account_Set"
    elif node.name.startswith("parent_"):
        node.label = ""
    elif node.name == "ID" and names[-2].endswith("Reference"):
        node.required, node.label = True, names[-2]


def _takes_no_data(node: SchemaNode) -> bool:
    if node.kind != "attribute":
        return False
    said = "".join(node.declaration.itertext())
    return node.name.lower() in ("type", "descriptor") or "not used in inbound requests" in said


def imported(root: SchemaNode) -> tuple[SchemaNode, bool] | None:
    """For an import, give the element that holds its data, and whether that is one document."""
    members = [Member(node.name, node.repeats, node.base is not None) for node in root.elements]
    if not is_import(f"{{{root.namespace}}}{root.name}") or (data := import_data(members)) is None:
        return None
    return next(node for node in root.elements if node.name == data.element), data.is_document


def submit_in(root: SchemaNode) -> SchemaNode | None:
    """Find the flag without which the document is saved as a draft."""
    inside = (node for block in root.elements for node in block.elements)
    return next((node for node in inside if (node.namespace, node.name) == (NAMESPACE, "Submit")), None)


def stands_in_for(given: SchemaNode, required: SchemaNode) -> bool:
    """Whether one element makes another needless, as a dialling code does a phone's country."""
    is_pair = (given.name, required.name) == ("International_Phone_Code", "Country_ISO_Code")
    return is_pair and given.holder is required.holder


def _version(attribute: SchemaNode) -> str:
    declared = attribute.declaration.getroottree().iterfind(f".//*[@name='version'][@{WD}fixed]")
    return next((declaration.get(f"{WD}fixed", "") for declaration in declared), DEFAULT_VERSION)


def id_type_named(node: SchemaNode, name: str) -> str | None:
    """The kind of ID that a column's name spells, as "cost center" does Cost_Center_Reference_ID."""
    attribute, wanted = type_attribute(node), squashed(name)
    types = attribute.values if attribute else ()
    return next((type for type in types if wanted in (squashed(type), squashed(stem(type)))), None)


def id_type(node: SchemaNode, name: str, sample: list[str]) -> str | None:
    """The kind of ID that a column or an input holds; None if it could as well be another."""
    attribute = type_attribute(node)
    listed = [type for type in attribute.values if type != "WID"] if attribute else []
    subject = stem(node.label)
    if sample and all(re.fullmatch(r"[0-9a-f]{32}", value) for value in sample):
        return "WID"
    takes_iso_codes = ALPHA_2 in listed if listed else "Region" not in subject
    if re.search("Country|Nationalit", subject) and takes_iso_codes:
        return ALPHA_3 if 2 * sum(len(value.strip()) == 3 for value in sample) > len(sample) else ALPHA_2
    usual = [type for word, type in _USUAL_ID_TYPES.items() if word in subject]
    if not listed:  # The sandbox's WSDLs list none.
        return "WID" if attribute and attribute.values else [*usual, f"{subject}_ID"][0]
    alike = [type for type in listed if subject.endswith(stem(type)) or type in usual or len(listed) == 1]
    return id_type_named(node, name) or next(iter(alike), None)
