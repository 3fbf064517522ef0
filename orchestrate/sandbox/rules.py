"""What the sandbox knows of a kind of record beyond its schema."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from orchestrate.sandbox.soap import Element
from orchestrate.sandbox.store import StoredRecord


class Objection(NamedTuple):
    """Why a record is refused."""

    text: str
    element: Element | None = None  # The part of the request at fault, if not the whole record.


class KindRules:
    """A kind with no rules of its own is stored if it fits the schema, and read back as it was sent."""

    marked_by = ""  # A field of its data. A WSDL without it only uses the same name for something else.
    read_as = ""  # What `Get_*` calls the kind, if that is another name.

    def objections(self, records: Sequence[Element]) -> Iterable[Iterable[Objection]]:
        """Give those to each record's data. The records are all of one request."""
        return [()] * len(records)

    def published(self, record: StoredRecord) -> Element:
        """Give the fields that `Get_*` returns, in any order."""
        return record.data
