"""The ids in a Workday request: those that it refers to, and those that it gives to new objects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from orchestrate.connectors.workday.conventions import WD
from orchestrate.connectors.workday.references import stem
from orchestrate.data import Element, local_name

# Fields that hold the id of the object whose data they stand in, but are not named after it.
UNNAMED_IDS = ("ID", "Reference_ID", "Job_Code")


@lru_cache(4096)
def subject_of(name: str) -> str:
    """Name the kind of object that an element or an ID type is about: Location_Data gives Location."""
    return re.sub(r"_(High_Volume|HV)$", "", stem(local_name(name)))


def referred_ids(holder: Element) -> Iterator[tuple[str, str, Element]]:
    """Give the type, the value and the element of each id in a reference, and of any parent it names."""
    for element in holder.iter(f"{WD}ID"):
        for id_type, value in (
            (element.get(f"{WD}type"), element.text),
            (element.get(f"{WD}parent_type"), element.get(f"{WD}parent_id")),
        ):
            if id_type and value and value.strip():
                yield id_type, value.strip(), element


def created_ids(holder: Element) -> Iterator[tuple[str, str]]:
    """Give each id that the data gives to an object, after the `subject_of` that object's ID types."""
    for element in holder.iter("*"):
        tag = str(element.tag)
        if not tag.endswith(("ID", "}Job_Code")) or element.get(f"{WD}type"):
            continue
        if (data := element.getparent()) is None or not (value := (element.text or "").strip()):
            continue
        if _is_named_beside(data, value):
            continue
        if local_name(tag) not in UNNAMED_IDS:
            yield subject_of(tag), value
        if local_name(tag) in (*UNNAMED_IDS, "Organization_Reference_ID"):
            yield subject_of(str(data.tag)), value
            if data.tag == f"{WD}Organization_Data" and (outer := data.getparent()) is not None:
                yield subject_of(str(outer.tag)), value


def _is_named_beside(data: Element, value: str) -> bool:
    """Whether the data updates an object that has this id already."""
    references = data.itersiblings(f"{WD}{subject_of(str(data.tag))}_Reference", preceding=True)
    return any(found == value for reference in references for _, found, _ in referred_ids(reference))
