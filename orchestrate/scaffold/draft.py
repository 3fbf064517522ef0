"""A first flow, worked out from a WSDL's operation and a data file."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.connectors import Wsdl
from orchestrate.connectors.soap.schema import Schema
from orchestrate.connectors.workday.conventions import RECEIPT, WD
from orchestrate.connectors.workday.references import is_for_updates, own_id
from orchestrate.data import Document
from orchestrate.errors import FlowError, InputError, Problem
from orchestrate.scaffold import workday
from orchestrate.scaffold.markup import Markup
from orchestrate.scaffold.matching import Matching, where
from orchestrate.scaffold.profile import Column, profile_of
from orchestrate.scaffold.shape import shape_of
from orchestrate.scaffold.words import IDENTIFIERS, words

_CREATING = ("add", "create", "insert")
_LOOKUPS = {
    ("Import_Applicant", "Applicant_ID"): "applicants",
    ("Import_Accounting_Journal", "Accounting_Journal_ID"): "journals",
}
_LINE_WORDS = IDENTIFIERS | {"journal", "line", "order"}


class Draft:
    def __init__(self, wsdl: Wsdl, operation: str, data: Document, items: str | None) -> None:
        element = wsdl.request_element(operation)
        if element is None:
            cause = f"{operation} does not take one document/literal element, so no schema gives its request."
            raise FlowError(f"{cause} Write a soap step with `arguments` instead.", wsdl.name)
        if element.startswith(f"{WD}Get_"):
            cause = f"{operation} only reads. Name one that loads records: Import_…, Put_… or Submit_…."
            raise FlowError(cause, wsdl.name)
        self.wsdl, self.operation, self.data, self.items = wsdl, operation, data, items
        self.is_workday, self.is_import = element.startswith(WD), wsdl.reply_element(operation) == RECEIPT
        self.profile = profile = profile_of(data.records(items))
        if not profile.records:
            raise InputError("it holds no records to learn from. Give a file with at least one.", data.label)
        root = Schema(wsdl.schemas(), workday.adjust).root(element)
        self.matching = Matching(root, profile.columns, profile.records)
        if not self.matching.placed:
            raise self._nothing_fits()
        self.shape = shape_of(root, self.matching, profile.columns)
        self._send_the_key_as_id()
        self.markup = Markup(root, self.matching, self.shape, profile.layout.format in ("csv", "excel"))

    def _send_the_key_as_id(self) -> None:
        """Give a document the id that groups its lines, so that Workday can refuse or find it again."""
        kind, lines, key = self.shape
        placed = self.matching.placed
        slot = own_id(lines.holder) if kind == "lines" else None
        # A bare "Key" or "No" may start at 1 in every file.
        is_free = key not in placed.values() and slot not in placed
        if key and slot and is_free and not IDENTIFIERS.issuperset(words(key.label)):
            placed[slot] = key

    @property
    def balance(self) -> dict[str, str]:
        """The debits and credits that must be equal in a journal, if its lines are in one currency."""
        lines, slots = self.shape.record, self.markup.columns
        own = {slot.name: slot for slot in slots if slot.holder is lines}
        currencies = [slot for slot in slots if lines.holds(slot) and slot.label == "Currency_Reference"]
        is_journal = self.is_workday and self.shape.kind == "lines" and "Journal" in self.operation
        if not is_journal or currencies or not {"Debit_Amount", "Credit_Amount"} <= own.keys():
            return {}
        return {
            "debits": self.markup.amount(own["Debit_Amount"]),
            "credits": self.markup.amount(own["Credit_Amount"]),
        }

    def places(self) -> Iterator[tuple[str, str, str]]:
        """Give each column, a place that it went to, and the kind of ID that it is there."""
        for column in self.profile.columns:
            for slot, placed in self.markup.columns.items():
                if placed is column:
                    yield column.label, where(slot), self.markup.id_types.get(slot, "")

    def unplaced(self) -> dict[str, str]:
        """Give the reason for each column that is not sent."""
        sent, reasons = {label for label, _, _ in self.places()}, self.matching.unplaced
        return {c.label: reasons[c.label] for c in self.profile.columns if c.label not in sent}

    @property
    def only_creates(self) -> bool:
        """Whether the operation never updates, so that a repeated key is refused or doubled."""
        creates = self.operation == "Import_Applicant" or words(self.operation)[0] in _CREATING
        slots = self.markup.columns
        return creates and self.shape.key in slots.values() and not any(map(is_for_updates, slots))

    @property
    def lookup(self) -> str | None:
        """The lookup that can settle a lost reply. An update has none: its record exists either way."""
        slots = self.markup.columns
        if not self.is_workday or any(map(is_for_updates, slots)):
            return None
        keyed = ((self.operation, slot.name) for slot, column in slots.items() if column is self.shape.key)
        return next(filter(None, map(_LOOKUPS.get, keyed)), None)

    @property
    def line_number(self) -> Column | None:
        """The column that tells a document's lines apart, which a lookup needs for their keys."""
        named = ((column, set(words(column.label))) for column in self.profile.columns)
        return next((column for column, name in named if {"line"} <= name <= _LINE_WORDS), None)

    @property
    def is_mostly_unplaced(self) -> bool:
        return 2 * len(self.unplaced()) > len(self.profile.columns)

    def warnings(self) -> Iterator[Problem]:
        kind, _, key = self.shape
        yield from self.profile.warnings
        if self.is_mostly_unplaced:
            yield Problem(
                "unplaced",
                f"{len(self.unplaced())} of {len(self.profile.columns)} columns found no place, so this flow "
                "is not ready to load. Columns are matched by the WSDL's names and their English synonyms. "
                "Rename the columns and run init into a new folder, or add them to record.xml.",
            )
        yield from (Problem("values", f'"{label}" {doubt}') for label, doubt in self.markup.doubts.items())
        if key is None:
            cause = "no column identifies a record, so one that is there twice would be sent twice."
            yield Problem("no_key", f"{cause} Give the loop a `key`.")
        elif kind == "lines" and len(set(key.sample)) == len(key.sample) > 1:
            cause = f'each of the first rows has its own "{key.label}", and so a request to itself.'
            yield Problem("lone_lines", f"{cause} Check the loop's `group_by`.")
        if kind == "list" and not self.is_import:
            cause = "a reply that is no fault accepts its whole batch."
            yield Problem(
                "whole_batch", f"{cause} If it answers for each record, add `results` to the soap step."
            )

    def _nothing_fits(self) -> InputError:
        found = ", ".join(column.label for column in self.profile.columns[:8])
        names = ", ".join(list(dict.fromkeys(slot.label for slot in self.matching.slots))[:8])
        fix = f"Check the operation, or name them after its elements, such as {names}."
        cause = f"none of its fields ({found}) has a place in {self.operation}. {fix}"
        return InputError(cause, self.data.label, code="no_place")
