"""How a Workday request holds its records: as a list, or as the lines of one document."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.connectors.messages import Request
from orchestrate.connectors.soap.envelopes import SchemaMember, bare, opening_of, own_payload
from orchestrate.connectors.workday.conventions import FLAGS, WD
from orchestrate.connectors.workday.references import data_subject
from orchestrate.data import Element, local_name

# A receipt's details, so they are stored.
RECORDS, DOCUMENT, OTHER = "records", "document", "other"

LINES = lazy.pattern(r"(?<!Address)_Lines?(_Replacement)?_Data$|_Replacement_Data$")
_KNOWN_TO_TAKE_SUBMIT = lazy.pattern(
    r"(Import|Submit)_(Accounting_Journal|Ad_hoc_Bank_Transaction|Supplier_Invoice|Budget|Budget_Amendment"
    r"|Position_Budget|Headcount_Plan)(_High_Volume)?_Request"
)
_SUBMITS = lazy.pattern(rb"<(?:[\w.-]+:)?Submit(?:\s[^>]*)?>\s*(?:1|true)\s*<")
_LAST_END_TAGS = lazy.pattern(rb"</([^\s<>]+)>\s*</[^<>]+>\s*\Z")


class ImportData(NamedTuple):
    element: str
    is_document: bool  # It loads or fails whole. Otherwise each occurrence does so on its own.


def import_data(members: Sequence[SchemaMember]) -> ImportData | None:
    """Find the element that holds an import's data, among the members of its request.

    Settings, references and the business process's parameters may stand before it. It is a list if it
    repeats, unless the request can name it by one reference.
    """
    blocks = [member for member in members if not (member.is_text or _is_setting(member.name))]
    if not blocks:
        return None
    data = blocks[-1]
    reference = f"{data_subject(data.name)}_Reference"
    return ImportData(data.name, not data.repeats or any(member.name == reference for member in members))


def _is_setting(name: str) -> bool:
    return name.endswith("Reference") or name == "Business_Process_Parameters"


def shape_of(request: Request, record_count: int) -> str:
    """Tell how an import's messages bear on the records: an element each, all alike, or in no known way."""
    abridged, left_out = _abridged(bare(request.body))
    payload = own_payload(abridged)
    if payload is None or FLAGS.get(payload.get(f"{WD}Create_Journal_with_Errors", "").strip()):
        return OTHER
    declared = request.soap.members if request.soap else ()
    if (data := import_data(declared or _members_seen(payload))) is None:
        return OTHER
    occurrences = len(payload.findall(tag := WD + data.element))
    if left_out and payload[-1].tag == tag:
        occurrences += left_out
    if occurrences == 1 and (data.is_document or record_count > 1):
        return DOCUMENT
    return RECORDS if occurrences == record_count and not data.is_document else OTHER


def _abridged(body: bytes) -> tuple[bytes, int]:
    """Cut the list that ends a payload down to its first and last members, and count those left out.

    The tags alone prove them siblings: each end tag of that name but the last is followed by its start tag.
    """
    ending = _LAST_END_TAGS.search(body, max(len(body) - 1000, 0))
    if not ending or b"<!" in body or b"<?" in body or opening_of(body).version:
        return body, 0
    name = re.escape(ending[1])
    *joints, _ = re.finditer(rb"</%b\s*>(\s*<%b>)?" % (name, name), body)
    if not (joints and all(joint[1] for joint in joints)):
        return body, 0
    return body[: joints[0].start()] + body[joints[-1].start() :], len(joints) - 1


def _members_seen(payload: Element) -> list[SchemaMember]:
    """With no schema, a lone element is taken for a list of one unless it holds lines."""
    counts = Counter(str(child.tag) for child in payload.iterchildren("*"))
    members = []
    for tag, count in counts.items():
        first = next(payload.iterchildren(tag))
        inside = [local_name(child.tag) for child in first.iterchildren("*")]
        repeats = count > 1 or not any(map(LINES.search, inside))
        members.append(
            SchemaMember(local_name(tag), repeats, not inside and bool((first.text or "").strip()))
        )
    return members


def record_at(xpath: str, payload: Element, record_count: int) -> int | None:
    """Give the position of the record that a fault's path leads into, if each record is one element."""
    steps = re.findall(r"/(?:[\w.-]+:)?([\w.-]+)(?:\[(\d{1,9})\])?", xpath)
    names, root = [name for name, _ in steps], local_name(payload.tag)
    element = payload
    # Deeper lists are the details of one record, however many they are.
    for name, number in steps[names.index(root) + 1 :][:2] if root in names else ():
        alike = element.findall(WD + name)
        if not 0 <= (position := int(number or 1) - 1) < len(alike) or (len(alike) > 1 and not number):
            break
        if len(alike) > 1:
            is_detail = name.endswith("Reference") or "Attachment" in name
            return position if len(alike) == record_count and not is_detail else None
        element = alike[0]
    return None


def saves_a_draft(request: Request) -> bool:
    """Whether the request can say `Submit`, and does not."""
    if not (root := opening_of(request.body).element).startswith(WD):
        return False
    if declared := request.soap.members if request.soap else ():
        takes_submit = any(inner.name == "Submit" for member in declared for inner in member.members)
    else:
        takes_submit = bool(_KNOWN_TO_TAKE_SUBMIT.fullmatch(root.removeprefix(WD)))
    return takes_submit and not _SUBMITS.search(request.body)
