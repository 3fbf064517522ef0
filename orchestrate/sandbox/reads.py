"""Any `Get_*`: the stored records of its kind, by reference or by criteria, a page at a time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import partial

from lxml import etree

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.ids import referred_ids, subject_of
from orchestrate.data import local_name
from orchestrate.sandbox.replies import Mould
from orchestrate.sandbox.rules import KindRules
from orchestrate.sandbox.soap import WD, Element, first, invalid, leaf, look_up, page, reference, text, wd
from orchestrate.sandbox.store import RecordStore, StoredRecord

_BOUND = re.compile(r"(\w+)_(From|To)_Date")


class Listing:
    """The reply of one `Get_*`, whose `Response_Data` lists a reference and data for each record."""

    def __init__(self, reply: Mould, item: Mould, store: RecordStore, rules: Mapping[str, KindRules]) -> None:
        self._reply, self._item, self._store, self._rules = reply, item, store, rules
        members = [] if item.node.name.endswith("_Data") else list(item.members.values())
        self._reference = next((each for each in members if each.is_reference), None)
        blocks = [each for each in members if each.node.name.endswith("_Data")]
        self._data = next((each for each in blocks if subject_of(each.tag) == item.node.name), None) or next(
            iter(blocks), item
        )

    @classmethod
    def of(
        cls, reply: SchemaNode | None, store: RecordStore, rules: Mapping[str, KindRules]
    ) -> Listing | None:
        """None if the reply has another shape. A few list their data with no `Response_Data` around it."""
        if reply is None:
            return None
        mould = Mould(reply)
        listed = mould.members.get("Response_Data")
        bare = (each for name, each in mould.members.items() if name.endswith("_Data") and each.node.repeats)
        item = next(
            (each for each in (listed.members.values() if listed else bare) if not each.node.base), None
        )
        return cls(mould, item, store, rules) if item else None

    @property
    def kind(self) -> str:
        names = [subject_of(each.tag) for each in (self._data, self._item, self._reference) if each]
        names += [kind for kind, rules in self._rules.items() if rules.read_as in names]
        called = self._reply.node.name.removeprefix("Get_").removesuffix("_Response")
        names += [called, called.removesuffix("s")]
        return next((name for name in names if self._store.of_kind(name)), names[0])

    def get(self, request: Element) -> Element:
        kind = self.kind
        found = look_up(request, partial(self._store.find, kind))
        criteria = request.find(f"{WD}Request_Criteria")
        if found:
            found = self._meeting(found, criteria)
        else:  # Each page asks the same.
            question = self._reply.node, b"" if criteria is None else etree.tostring(criteria)
            if question not in (known := self._store.selections):
                known[question] = self._meeting(self._store.of_kind(kind).values(), criteria)
            found = known[question]
        made, members = self._reply.new(), self._reply.members
        if "Response_Data" not in members:
            made.extend(map(self._render, found))
            return made
        paged = page(request, found, self._render)
        for name, member in members.items():
            if (part := paged.find(WD + name)) is not None:
                made.append(part)
            elif member.node.required and member.node.parent and member.node.parent.kind != "choice":
                asked = request.find(WD + name)  # A reply may have to repeat what it was asked.
                made.append(member.cast(member.new() if asked is None else asked, self._store.wid_of))
        return made

    def _meeting(self, records: Iterable[StoredRecord], criteria: Element | None) -> list[StoredRecord]:
        if criteria is None or not len(criteria):
            return list(records)
        return [each for each in records if _meets(self._render(each), criteria)]

    def _render(self, record: StoredRecord) -> Element:
        rules = self._rules.get(record.kind)
        source = (
            rules.published(record)
            if rules and self._data.node.name == f"{rules.read_as}_Data"
            else record.data
        )
        fields = {local_name(child.tag) for child in source.iterchildren("*")}
        if self._data is self._item:
            return self._item.cast(source, self._store.wid_of, record=self._item)
        item = self._item.new()
        item.extend(map(etree.fromstring, record.beside))
        if len(fields & self._item.members.keys()) > len(fields & self._data.members.keys()):
            item.extend(source)  # What was sent as its data is here the item itself.
        else:
            source.tag = self._data.tag
            item.append(source)
        if self._reference and item.find(self._reference.tag) is None:
            item.append(self._reference.naming(record.ids))
        return self._item.cast(item, self._store.wid_of, record=self._data)


def _meets(record: Element, criteria: Element) -> bool:
    """References of one name are alternatives. A criterion that names no field of the record is passed."""
    held = {value for _, value, _ in referred_ids(record)}
    for tag in dict.fromkeys(str(each.tag) for each in criteria):
        name, wanted = local_name(tag), (criteria.findtext(tag) or "").strip()
        named = {value for each in criteria.iterchildren(tag) for _, value, _ in referred_ids(each)}
        if named and name.endswith("Reference") and not named & held:
            return False
        if (bound := _BOUND.fullmatch(name)) and (day := text(record, f"{bound[1]}_Date")[:10]):
            if day < wanted[:10] if bound[2] == "From" else day > wanted[:10]:
                return False
        elif wanted and (name == "Email_Address" or first(record, name) is not None):
            values = {(each.text or "").strip().lower() for each in record.iter(tag)}
            if not {wanted.lower(), {"true": "1", "false": "0"}.get(wanted)} & values:
                return False
    return True


def get_references(store: RecordStore, request: Element) -> Element:
    id_type = text(request, "Reference_ID_Type")
    if not id_type:
        raise invalid("The sandbox lists references by type. Give Request_Criteria/Reference_ID_Type.")
    if (ids := store.ids_of(id_type)) is None:
        raise invalid(f"The sandbox knows no ids of the type '{id_type}'. List them with --references.")

    def render(id_: str) -> Element:
        named = reference("Reference_ID_Reference", {"WID": store.wid_of(id_type, id_), id_type: id_})
        data = wd("Reference_ID_Data", leaf("ID", id_), leaf("Reference_ID_Type", id_type))
        return wd("Reference_ID", named, data)

    return page(request, ids, render)
