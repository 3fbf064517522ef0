"""What Workday asks of a request, but says only in annotations."""

from __future__ import annotations

import re
from functools import lru_cache

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import ALPHA_2, ALPHA_3, id_of, id_types, is_for_updates, stem
from orchestrate.scaffold.words import meaning, spellings, squashed

USAGE_TYPE = "Usage_Data/Type_Data/Type_Reference"
USAGES = {"home": "HOME", "personal": "HOME", "work": "WORK", "office": "WORK", "mobile": "", "business": ""}
# What a sheet gives of an address, an email or a phone without saying that it is one's.
CONTACT_FIELDS = re.compile(
    r"Address_Line_Data|Country(_Region)?_Reference|Municipality|Postal_Code|\w*Phone_Number"
)

_REQUIRED = {
    "Address_Data/Country_Reference",
    "Email_Address_Data/Email_Address",
    "Phone_Data/Country_ISO_Code",
    "Phone_Data/Phone_Number",
    "Phone_Data/Phone_Device_Type_Reference",
    "Phone_Data/Country_Code_Reference",
    "Ledger_Account_Reference/ID/parent_id",
}
_USUAL = {
    "Usage_Data/Public": "false",
    "Usage_Data/Type_Data/Primary": "true",
    "Ledger_Account_Reference/ID/parent_type": "Account_Set_ID",
}
_QUESTIONS = {
    "Auto_Complete": "Should the business process complete with no approvals or notifications? Write Y or N.",
    "Submit": "Should it be submitted? Write Y, or N to save a draft.",
}
_USUAL_ID_TYPES = {"Company": "Company_Reference_ID", "Worker": "Employee_ID"}


def ends_with(node: SchemaNode, *endings: str) -> bool:
    path = "".join(f"/{step.name}" for step in node.path)
    return node.namespace == NAMESPACE and path.endswith(tuple(f"/{ending}" for ending in endings))


def is_required(node: SchemaNode) -> bool:
    is_a_usage = node.name == "Usage_Data" and node.namespace == NAMESPACE
    return is_a_usage or (bool(node.name) and ends_with(node, *_REQUIRED))


def usual_value(node: SchemaNode) -> str | None:
    return next((value for ending, value in _USUAL.items() if ends_with(node, ending)), None)


def label_of(node: SchemaNode) -> str:
    """What a column would be called to go here; empty if none may."""
    if node.namespace != NAMESPACE:
        return node.name
    if ends_with(node, "Ledger_Account_Reference/ID/parent_id"):
        return "Account_Set"
    is_a_remark = node.holder.name.endswith("Comment_Data") and node.name == "Worker_Reference"
    if is_a_remark or is_only_returned(node) or node.name.startswith("parent_") or id_of(node.holder):
        return ""
    return "" if node.kind == "attribute" and node.name.lower() in ("type", "version") else node.name


@lru_cache(maxsize=8)
def other_names(request: SchemaNode) -> frozenset[str]:
    """The words of the ID types of a request's own record: a Resource_Category has a Spend_Category_ID."""
    own = (node for node in request.elements if (inner := id_of(node)) and is_for_updates(inner))
    kinds = [kind for node in own for kind in id_types(node) if kind != "WID"]
    return frozenset(meaning(_subject(kinds[0])) if len(kinds) == 1 else ())


def is_only_returned(node: SchemaNode) -> bool:
    if node.kind != "attribute" or node.namespace != NAMESPACE or node.required:
        return False
    return node.name == "Descriptor" or "not used in inbound requests" in "".join(node.declaration.itertext())


def contact_around(node: SchemaNode) -> SchemaNode | None:
    """The email, phone or address that a node is part of, which says how it is used."""
    repeating = (step for step in reversed(node.path) if step.repeats and step.namespace == NAMESPACE)
    return next((step for step in repeating if any(e.name == "Usage_Data" for e in step.elements)), None)


def stated_usage(node: SchemaNode) -> str:
    """The usage of all contacts in a request such as Change_Work_Contact_Information's."""
    found = re.search(r"(Home|Work)_Contact", node.path[0].name)
    return found[1].upper() if found else ""


def questions_in(block: SchemaNode) -> list[tuple[SchemaNode, str]]:
    """The flags in an element that decide what becomes of a request, each with its question."""
    settings = (e for e in block.elements if re.fullmatch("Business_(Sub_)?Process_Parameters", e.name))
    flags = [flag for each in settings for flag in each.elements if flag.name == "Auto_Complete"]
    flags += [flag for flag in block.elements if flag.name == "Submit" and len(block.path) <= 3]
    return [(flag, _QUESTIONS[flag.name]) for flag in flags if flag.namespace == NAMESPACE]


def id_type_named(reference: SchemaNode, name: str) -> str | None:
    """The kind of ID that a column's name spells, as "cost center" does Cost_Center_Reference_ID."""
    wanted, kinds = squashed(name), id_types(reference)
    exact = (kind for kind in kinds if squashed(kind) == wanted)
    bare = re.sub("(id|code|number)$", "", wanted)
    return next(exact, None) or next((kind for kind in kinds if squashed(_subject(kind)) == bare), None)


def _subject(kind: str) -> str:
    return stem(kind.removesuffix("_Code")) if kind != "Currency_Numeric_Code" else kind


def id_type(reference: SchemaNode, name: str, sample: list[str]) -> str | None:
    """The kind of ID that a column holds; None if it could as well be another."""
    listed, subject = [kind for kind in id_types(reference) if kind != "WID"], stem(reference.name)
    if sample and all(re.fullmatch(r"[0-9a-f]{32}", value) for value in sample):
        return "WID"
    takes_iso_codes = ALPHA_2 in listed if listed else "Region" not in subject
    if re.search("Country|Nationalit", subject) and takes_iso_codes:
        return ALPHA_3 if 2 * sum(len(value.strip()) == 3 for value in sample) > len(sample) else ALPHA_2
    usual = [kind for word, kind in _USUAL_ID_TYPES.items() if subject.endswith(word)]
    if ends_with(reference, USAGE_TYPE) and not listed:
        return "Communication_Usage_Type_ID"
    if not listed:
        return "WID" if id_types(reference) else [*usual, f"{subject}_ID"][0]
    rest = " ".join(word for word in meaning(name) if word not in meaning(reference.name))
    names = (id_type_named(reference, each) for each in (*spellings(name), rest))
    if named := next(filter(None, names), None) or (len(listed) == 1 and listed[0]):
        return named
    said = f" {' '.join(meaning(subject))}"
    alike = [
        kind for kind in listed if said.endswith(f" {' '.join(meaning(_subject(kind)))}") or kind in usual
    ]
    return max(alike, key=len, default=None)
