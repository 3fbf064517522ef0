"""What the tenant holds: records of any kind, and the ids that a reference may name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from hashlib import md5
from itertools import count
from pathlib import Path

from lxml import etree
from msgspec import Struct
from msgspec.structs import replace

from orchestrate.connectors.workday.ids import created_ids, subject_of
from orchestrate.data import read
from orchestrate.errors import FlowError
from orchestrate.sandbox.soap import Element, Envelope

_MADE_BY = {"Employee": "Hire_Employee", "Contingent_Worker": "Contract_Contingent_Worker"}


def markup_of(element: Element) -> bytes:
    return etree.tostring(element, with_tail=False)


class UncutRequest:
    """Holds many records as they arrived. Most loads read none back, so it is cut up only once one is."""

    def __init__(self, message: bytes, data_in: Callable[[Element], list[Element]]) -> None:
        self._held: bytes | list[bytes] = message
        self._data_in = data_in

    def markup_at(self, position: int) -> bytes:
        if isinstance(held := self._held, bytes):
            held = self._held = list(map(markup_of, self._data_in(Envelope(held).request)))
        return held[position]


class StoredRecord(Struct, frozen=True, gc=False):
    kind: str  # Its data element's name, less `_Data`.
    id: str
    id_type: str
    wid: str
    markup: bytes | UncutRequest  # A tree would take ten times the memory.
    beside: tuple[bytes, ...] = ()  # What its request says of it outside its data, such as the worker.
    position: int = 0  # In an uncut request.

    @classmethod
    def of(cls, kind: str, id_: str, id_type: str, wid: str, data: Element) -> StoredRecord:
        return cls(kind, id_, id_type, wid, markup_of(data))

    @property
    def created(self) -> set[tuple[str, str]]:
        """The ids that it gives out, as `created_ids` has them."""
        return {*created_ids(self.data), (subject_of(self.id_type), self.id)}

    @property
    def data(self) -> Element:
        markup = self.markup if isinstance(self.markup, bytes) else self.markup.markup_at(self.position)
        return etree.fromstring(markup, etree.XMLParser(huge_tree=True))

    @property
    def ids(self) -> dict[str, str]:
        return {"WID": self.wid, self.id_type: self.id}


class RecordStore:
    def __init__(self, references: str | Path | None) -> None:
        self._given = _read_references(Path(references)) if references else None
        self._numbers = count(1)
        self.empty()

    def empty(self) -> None:
        self.repeated: list[str] = []
        self.selections: dict[object, list[StoredRecord]] = {}  # What reads have found since the last change.
        self._by_wid: dict[str, StoredRecord] = {}
        self._by_kind: dict[str, dict[str, StoredRecord]] = defaultdict(dict)
        self._index: dict[str, Counter[str]] | None = None
        self._listed = deepcopy(self._given)

    @property
    def kinds(self) -> list[str]:
        return [kind for kind, records in self._by_kind.items() if records]

    def of_kind(self, kind: str) -> dict[str, StoredRecord]:
        return self._by_kind[kind]

    def find(self, kind: str, key: tuple[str, str]) -> StoredRecord | None:
        id_type, value = key
        found = (self._by_wid if id_type == "WID" else self._by_kind[kind]).get(value)
        return found if found and found.kind == kind else None

    def put(self, record: StoredRecord) -> None:
        self.selections.clear()
        if earlier := self._by_wid.get(record.wid):
            self._count_ids(earlier, -1)
            if earlier.id != record.id:
                del self._by_kind[earlier.kind][earlier.id]
        self._by_wid[record.wid] = self._by_kind[record.kind][record.id] = record
        self._count_ids(record, 1)

    def delete(self, record: StoredRecord) -> None:
        self.selections.clear()
        self._count_ids(record, -1)
        del self._by_wid[record.wid], self._by_kind[record.kind][record.id]

    def rename(self, id_type: str, old: str, new: str) -> None:
        """Give a listed id or a stored record another id."""
        if self._listed and self.is_listed(id_type, old):
            self._listed[id_type] = {new if each == old else each: None for each in self._listed[id_type]}
        elif record := self.find(_kind_named_by(id_type), (id_type, old)):
            data = record.data
            for field in data.iterchildren("*"):
                field.text = new if str(field.tag).endswith("ID") and field.text == old else field.text
            self.put(replace(record, id=new, markup=etree.tostring(data)))

    def _count_ids(self, record: StoredRecord, change: int) -> None:
        if self._index is not None:
            for subject, value in record.created:
                self._index[subject][value] += change

    @property
    def _created(self) -> dict[str, Counter[str]]:
        """The stored ids by subject. Most loads never ask, so they are counted only once one does."""
        if self._index is None:
            self._index = defaultdict(Counter)
            for record in self._by_wid.values():
                self._count_ids(record, 1)
        return self._index

    def new_wid(self) -> str:
        return f"5a4db0c5{next(self._numbers):024x}"

    def new_ids(self, kind: str) -> Iterator[str]:
        made = (f"{kind.upper()}-{number:06}" for number in self._numbers)
        return (id_ for id_ in made if id_ not in self._by_kind[kind])

    def wid_of(self, id_type: str, value: str) -> str:
        """A stored record's, or else one that is always the same for this id."""
        found = self.find(_kind_named_by(id_type), (id_type, value))
        return found.wid if found else md5(f"{id_type} {value}".encode(), usedforsecurity=False).hexdigest()

    @property
    def checks_references(self) -> bool:
        return self._listed is not None

    def lacks(self, id_type: str, value: str) -> bool:
        """Whether it knows the ids of this type, and this is not one."""
        if not (self.checks_references and self._knows(id_type)) or value in self._by_wid:
            return False
        return not (self.is_listed(id_type, value) or self._created[subject_of(id_type)][value])

    def is_listed(self, id_type: str, value: str) -> bool:
        return value in (self._listed or {}).get(id_type, ())

    def ids_of(self, id_type: str) -> list[str] | None:
        """None if it does not know the type."""
        listed = (self._listed or {}).get(id_type, ())
        return (
            list(dict.fromkeys([*listed, *+self._created[subject_of(id_type)]]))
            if self._knows(id_type)
            else None
        )

    def _knows(self, id_type: str) -> bool:
        return id_type in (self._listed or ()) or bool(self._by_kind[_kind_named_by(id_type)])


def _kind_named_by(id_type: str) -> str:
    return _MADE_BY.get(subject := subject_of(id_type), subject)


def _read_references(file: Path) -> dict[str, dict[str, None]]:
    listed: dict[str, dict[str, None]] = {}
    for number, row in enumerate(read(file), 1):
        cells = {str(name).strip().lower(): str(value or "").strip() for name, value in row.items()}
        if not {"type", "id"} <= cells.keys():
            raise FlowError(f"it needs the columns type and id, but has {', '.join(row)}.", file)
        if not cells["type"]:
            raise FlowError(f"record {number} has no type. Give one, such as Location_ID.", file)
        listed.setdefault(cells["type"], {}).update({cells["id"]: None} if cells["id"] else {})
    return listed
