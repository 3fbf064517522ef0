"""Any write: finding the records in its request, judging them, and storing those that pass."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from itertools import count

from msgspec import Struct

from orchestrate.connectors.soap.envelopes import SchemaMember
from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.ids import UNNAMED_IDS, referred_ids, subject_of
from orchestrate.connectors.workday.references import PEOPLE, id_of, id_types
from orchestrate.connectors.workday.shapes import LINES, import_data
from orchestrate.data import local_name
from orchestrate.sandbox.imports import ProcessMessage, ProcessResult
from orchestrate.sandbox.rules import KindRules, Objection
from orchestrate.sandbox.soap import (
    WD,
    WORKDAY,
    Element,
    Envelope,
    identifier,
    is_true,
    text,
    unknown_id,
    validation_fault,
)
from orchestrate.sandbox.store import RecordStore, StoredRecord, UncutRequest, markup_of

_DEEPER_IDS = {
    "Hire_Employee": "Hire_Employee_Event_Data/Employee_ID",
    "Contract_Contingent_Worker": "Contract_Contingent_Worker_Event_Data/Contingent_Worker_ID",
}
_CHANGES = re.compile(r"(Change|Maintain|Update|Edit|Manage)_")


def id_paths(kind: str) -> list[str]:
    """Where a record's own id may stand in its data."""
    deeper = _DEEPER_IDS.get(kind, "Organization_Data/ID")
    return [f"{kind}_ID", f"{kind}_Reference_ID", *UNNAMED_IDS, "Organization_Reference_ID", deeper]


class RecordShape:
    """Where an operation's request holds its records, and what names each."""

    def __init__(self, request: SchemaNode) -> None:
        self.holder, self.is_list = _holder_in(request)
        inside = [node for node in self.holder.elements if not id_of(node)]
        is_wrapper = len(inside) == 1 and inside[0].name.endswith("_Data") and not inside[0].base
        self.data = inside[0] if is_wrapper and not self.holder.name.endswith("_Data") else self.holder
        self.kind = subject_of(re.sub(r"^Put_|_Request(?=(_Data)?$)", "", self.data.name))
        self.id_path = next((path for path in id_paths(self.kind) if self._has_text_at(path)), "")
        beside = [node for node in self.data.holder.elements if id_of(node) and self.data is not request]
        own = [node for node in (*beside, *self.data.elements) if node.name == f"{self.kind}_Reference"]
        # A lone reference under another name is the record's own if it can have an id, else its subject.
        lone = beside[0] if len(beside) == 1 and not self.data.repeats else None
        self.reference = own[0] if own else lone if lone and self.id_path and not lone.required else None
        self._subject = lone if self.reference is None else None
        self.id_type = self._id_type()
        around = [] if self.data is request else self.data.holder.elements
        self._beside = [WD + n.name for n in around if (n.base or id_of(n)) and n is not self.reference]
        self._id_tags = [f"{{*}}{name}" for name in self.id_path.split("/") if name]
        # With no reference to update by, the id does that. A hire makes a new worker every time.
        self.updates_by_id = self.reference is None and self.kind not in _DEEPER_IDS

    def _has_text_at(self, path: str) -> bool:
        node: SchemaNode | None = self.data
        for name in path.split("/"):
            node = node and _member(node, name)
        return bool(node and node.base)

    def _id_type(self) -> str:
        listed = [name for name in (id_types(self.reference) if self.reference else ()) if name != "WID"]
        named = (name for name in listed if subject_of(name) == self.kind)
        field = self.id_path.rpartition("/")[2]
        evident = field if field and field not in UNNAMED_IDS else f"{self.kind}_ID"
        return evident if evident in listed or not listed else next(named, listed[0])

    def records_in(self, request: Element) -> list[Element]:
        return _elements_at(self.holder, request)

    def data_in(self, request: Element) -> list[Element]:
        return _elements_at(self.data, request)

    def beside(self, data: Element) -> tuple[bytes, ...]:
        """The fields and references that stand beside a record's data."""
        holder = data.getparent() if self._beside else None
        return () if holder is None else tuple(map(markup_of, holder.iterchildren(*self._beside)))

    def references_to(self, data: list[Element], request: Element) -> list[Element | None]:
        """For each record's data, the reference to what it updates."""
        if self.reference is None:
            return [None] * len(data)
        found = _children_by_parent(request, WD + self.reference.name)
        filled = {holder: reference for holder, reference in found.items() if identifier(reference)[1]}
        holders = data if self.reference.holder is self.data else [each.getparent() for each in data]
        return list(map(filled.get, holders))

    def ids_in(self, data: list[Element], request: Element) -> list[str]:
        fields: Iterable[Element | None] = data if self._id_tags else [None] * len(data)
        for tag in self._id_tags:
            fields = map(_children_by_parent(request, tag).get, fields)
        return ["" if field is None else (field.text or "").strip() for field in fields]

    def subject_in(self, data: Element) -> tuple[str, str] | None:
        """A change to a worker or the like has no id, and takes the place of the last such change."""
        if self.id_path:
            return None
        found = data.itersiblings(WD + self._subject.name, preceding=True) if self._subject else iter(())
        people = data.iterchildren(*(WD + name for name in PEOPLE)) if _CHANGES.match(self.kind) else ()
        return next((key for key in map(identifier, (*found, *people)) if key[1]), None)


def _elements_at(node: SchemaNode, request: Element) -> list[Element]:
    path = "/".join(f"{{*}}{step.name}" for step in node.path[1:])
    return request.findall(path) if path else [request]


def _children_by_parent(request: Element, tag: str) -> dict[Element | None, Element]:
    """The first child of this name that each element has. One search costs far less than one a record."""
    return {child.getparent(): child for child in reversed(list(request.iter(tag)))}


def _member(node: SchemaNode, name: str) -> SchemaNode | None:
    return next((member for member in node.elements if member.name == name), None)


def _holder_in(request: SchemaNode) -> tuple[SchemaNode, bool]:
    """Find the element that one record is, and tell whether each stands alone."""
    members = [SchemaMember(node.name, node.repeats, bool(node.base)) for node in request.elements]
    named = [each for each in members if request.name.endswith(f"_{subject_of(each.name)}_Request")]
    found = import_data(named) or import_data(members)
    if found is None or (found.is_document and request.namespace != WORKDAY):
        return request, False
    holder = _member(request, found.element) or request
    inner = holder.elements[0] if len(holder.elements) == 1 and not holder.name.endswith("_Data") else None
    if (
        inner
        and inner.repeats
        and found.is_document
        and any(e.name.endswith("_Data") for e in inner.elements)
    ):
        return inner, False  # The holder only wraps a list, as Escheatment_Item does.
    return holder, not found.is_document


def put_reference(store: RecordStore, request: Element) -> None:
    data = request.find(f"{WD}Reference_ID_Data")
    old = text(data, "ID") or identifier(request.find(f"{WD}Reference_ID_Reference"))[1]
    if new := text(data, "New_ID"):
        store.rename(text(data, "Reference_ID_Type"), old, new)


class _Given(Struct, gc=False):
    """A record as its request gives it."""

    position: int  # Of its data, among the request's.
    data: Element
    id: str
    reference: Element | None
    objections: Iterable[Objection]  # Of its kind's rules, to the data as it stands.


class _Judged(Struct, gc=False):
    element: Element
    given_id: str
    record: StoredRecord | None  # None if it is refused.
    objections: list[Objection]


class Submission:
    """One request's records. Each is judged as if those before it that passed were stored."""

    def __init__(
        self, store: RecordStore, shape: RecordShape, rules: Mapping[str, KindRules], envelope: Envelope
    ) -> None:
        self._store, self._shape, self._request = store, shape, envelope.request
        own = rules.get(shape.kind)
        self._rules = own if own and _member(shape.data, own.marked_by) else KindRules()
        self._records = shape.records_in(self._request)
        self._is_whole_request = len(self._records) == 1
        is_cut_now = self._is_whole_request or store.checks_references
        self._uncut = None if is_cut_now else UncutRequest(envelope.message, shape.data_in)
        self._passed: dict[str, StoredRecord] = {}
        self._created: set[tuple[str, str]] = set()

    def as_import(self, validate_only: bool) -> ProcessResult:
        """A list loads record by record, and a document whole or not at all."""
        judged, is_list = self._judged(), self._shape.is_list
        messages = [
            ProcessMessage(objection.text, line, each.given_id) if is_list else _at_its_line(objection)
            for line, each in enumerate(judged, 1)
            for objection in each.objections
        ]
        if messages and not is_list:
            return ProcessResult("Failed", messages)
        stored = [] if validate_only else self._stored(judged)
        header = stored[0].wid if stored and not is_list else ""
        return ProcessResult("CompletedWithErrors" if messages else "Completed", messages, header)

    def as_call(self, validate_only: bool) -> list[StoredRecord]:
        """Store every record, or none and raise a fault."""
        judged = self._judged()
        errors = [
            (objection.text, self._xpath(each.element if objection.element is None else objection.element))
            for each in judged
            for objection in each.objections
        ]
        if errors:
            raise validation_fault(errors)
        return [each.record for each in judged if each.record] if validate_only else self._stored(judged)

    def _judged(self) -> list[_Judged]:
        shape, request = self._shape, self._request
        data = shape.data_in(request)
        columns = shape.ids_in(data, request), shape.references_to(data, request)
        by_record: dict[Element | None, _Given | None] = {}
        for given in map(_Given, count(), data, *columns, self._rules.objections(data)):
            record = given.data if shape.data is shape.holder else given.data.getparent()
            by_record[record] = None if record in by_record else given
        return list(map(self._judge, self._records, map(by_record.get, self._records)))

    def _stored(self, judged: list[_Judged]) -> list[StoredRecord]:
        records = [each.record for each in judged if each.record]
        for record in records:
            self._store.put(record)
        return records

    def _find(self, key: tuple[str, str]) -> StoredRecord | None:
        return self._passed.get(key[1]) or self._store.find(self._shape.kind, key)

    def _judge(self, element: Element, sent: _Given | None) -> _Judged:
        shape, store = self._shape, self._store
        if sent is None:
            return _Judged(element, "", None, [Objection(f"A record needs exactly one {shape.data.name}.")])
        data, given, named, subject = sent.data, sent.id, sent.reference, shape.subject_in(sent.data)
        key = identifier(named) if named is not None else subject or (shape.id_type, given)
        old = self._find(key) if named is not None or subject or shape.updates_by_id else None
        is_unseen = named is not None and old is None  # It updates a record that was not sent here.
        if is_unseen and not store.is_listed(*key) and (self._rules.marked_by or store.lacks(*key)):
            return _Judged(element, given, None, [Objection(unknown_id(*key), named)])
        whole = _merged(old.data, data, shape.data) if old else data
        [found] = self._rules.objections([whole]) if old else [sent.objections]
        objections = [] if is_unseen else list(found)
        if store.checks_references:
            objections += self._unknown_references(self._request if self._is_whole_request else element)
        id_ = given or (old.id if old else key[1]) or self._new_id()
        namesake = self._find((shape.id_type, id_))
        if (namesake and namesake is not old) or (old and is_true(self._request.get(f"{WD}Add_Only"))):
            store.repeated.append(id_)
            objections.append(Objection(f"The {shape.id_type} '{id_}' is already in use."))
        if objections:
            return _Judged(element, given, None, objections)
        id_type, wid = subject[0] if subject else shape.id_type, old.wid if old else store.new_wid()
        markup = markup_of(whole) if old or not self._uncut else self._uncut
        record = StoredRecord(shape.kind, id_, id_type, wid, markup, shape.beside(data), sent.position)
        self._passed[id_] = record
        if store.checks_references:
            self._created.update(record.created)
        return _Judged(element, given, record, [])

    def _new_id(self) -> str:
        return next(id_ for id_ in self._store.new_ids(self._shape.kind) if id_ not in self._passed)

    def _unknown_references(self, data: Element) -> Iterator[Objection]:
        for id_type, value, element in referred_ids(data):
            if self._store.lacks(id_type, value) and (subject_of(id_type), value) not in self._created:
                yield Objection(unknown_id(id_type, value), element.getparent())

    def _xpath(self, element: Element) -> str:
        steps = []
        for each in (element, *element.iterancestors()):
            steps.append(f"/wd:{local_name(each.tag)}[{_place_of(each)}]")
            if each is self._request:
                break
        return "".join(reversed(steps))


def _place_of(element: Element) -> int:
    return 1 + len(list(element.itersiblings(str(element.tag), preceding=True)))


def _at_its_line(objection: Objection) -> ProcessMessage:
    """A message about a document has a line if it is about one of the lines."""
    parts = () if objection.element is None else (objection.element, *objection.element.iterancestors())
    for part in parts:
        if LINES.search(str(part.tag)):
            return ProcessMessage(objection.text, _place_of(part), text(part, "Line_Order"))
    return ProcessMessage(objection.text)


def _merged(old: Element, new: Element, node: SchemaNode) -> Element:
    """An update leaves what it does not mention, and replaces a list whole."""
    merged = deepcopy(new)
    for member in node.elements:
        kept, given = old.findall(f"{{*}}{member.name}"), merged.find(f"{{*}}{member.name}")
        if given is None and not (member.parent and member.parent.kind == "choice"):
            merged.extend(kept)
        elif given is not None and kept and len(given) and not (member.repeats or id_of(member)):
            merged.replace(given, _merged(kept[0], given, member))
    return merged
