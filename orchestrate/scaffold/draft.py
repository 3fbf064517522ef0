"""A first flow, worked out from a WSDL's operation and a data file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from orchestrate.connectors import Wsdl
from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE, RECEIPT
from orchestrate.connectors.workday.references import PEOPLE, id_of, is_for_updates, own_id
from orchestrate.data import Document
from orchestrate.data.row import loosely
from orchestrate.data.tables.nested import ROWS
from orchestrate.errors import FlowError, InputError, Problem, did_you_mean
from orchestrate.expressions.parser import literal
from orchestrate.mapping.cells import is_number
from orchestrate.mapping.outline import request_of
from orchestrate.scaffold.describing import MAPPING_SHEET, paths_in
from orchestrate.scaffold.matching import Matching, Spot
from orchestrate.scaffold.profile import Column, Profile, profile_of
from orchestrate.scaffold.rows import FirstRows
from orchestrate.scaffold.shape import RequestShape, shape_of
from orchestrate.scaffold.words import IDENTIFIERS, meaning

_CREATING = ("add", "create", "insert")
_LOOKUPS = {
    ("Import_Applicant", "Applicant_ID"): "applicants",
    ("Import_Accounting_Journal", "Accounting_Journal_ID"): "journals",
}
_LINE_WORDS = IDENTIFIERS | {"journal", "line", "order"}


class Draft:
    def __init__(
        self, wsdl: Wsdl, operation: str, data: Document, items: str | None, key: Sequence[str] = ()
    ) -> None:
        root = request_of(wsdl, operation)
        if root.namespace == NAMESPACE and root.name.startswith(("Get_", "GetAll_")):
            cause = f"{operation} only reads. Name one that loads records: Import_…, Put_… or Submit_…."
            raise FlowError(cause, wsdl.name)
        self.wsdl, self.operation, self.data, self.items = wsdl, operation, data, items
        self.is_workday, self.is_import = (
            root.namespace == NAMESPACE,
            wsdl.reply_element(operation) == RECEIPT,
        )
        self.profile = profile = profile_of(data.records(items))
        if not profile.records:
            raise InputError("it holds no records to learn from. Give a file with at least one.", data.label)
        is_described = profile.layout.areas and MAPPING_SHEET in profile.sheets
        known = paths_in(data.path) if data.path and is_described else {}
        self._records = profile.records
        empty = list(_of_empty_parts(profile))
        self._match(root, [*profile.columns, *empty], known)
        # Most of a tenant's EIB areas never get a row, so none of them is worth a question before it does.
        unsure = {c.part for c in empty if profile.layout.areas and c.label in self.matching.unplaced}
        if unsure:
            self._match(root, [*profile.columns, *(c for c in empty if c.part not in unsure)], known)
        if not self.matching.placed:
            raise self._nothing_fits()
        self.shape = shape_of(root, self.matching, self.columns)
        self._send_the_key_as_id()
        self._nest_the_rows(root)
        self.is_key_guessed = False
        self.key = [self._named(name) for name in key] or self._own_key() or self._distinct_columns()
        self.table = FirstRows(root, self.matching, self.shape, self.columns)

    def _match(self, root: SchemaNode, columns: list[Column], known: Mapping[tuple[str, ...], str]) -> None:
        self.columns = _once_each(_without_ties(columns, self.data))
        matchable = [column for column in self.columns if not column.is_a_link]
        self.matching = Matching(root, matchable, self._records, known)

    def _send_the_key_as_id(self) -> None:
        """Give a document the id that groups its lines, so that Workday can refuse or find it again."""
        kind, lines, key = self.shape
        placed = self.matching.placed
        slot = own_id(lines.holder) if kind == "lines" else None
        # A bare "Key" or "No" may start at 1 in every file.
        is_free = key and slot and key not in placed.values() and Spot(slot) not in placed
        if key and slot and is_free and not (IDENTIFIERS.issuperset(meaning(key.label)) or key.is_a_link):
            placed[Spot(slot)] = key
            self.matching.grounds[key.label, slot] = "its tying the document's rows together"

    def _nest_the_rows(self, root: SchemaNode) -> None:
        """Read a document's rows as one record, where its lines have no keys of their own."""
        kind, lines, key = self.shape
        if kind == "lines" and key and self.profile.layout.format in ("csv", "excel"):
            if self.data.options.nest_by is None and key.filled == self._records and self._line_number:
                return
            link = next((column for column in self.columns if column.is_a_link), key)
            self.data = self.data.with_options(nest_by=self.data.options.nest_by or link.label)
            self.matching.row_lists, self.shape = [lines], RequestShape("single", root, key)
        else:
            for spot, column in self.matching.placed.items():
                below = spot.node.path[len(lines.path) :]
                lists = [step for step in below if step.repeats and step not in self.matching.essential]
                if column.differs and lists:
                    self.matching.row_lists.append(lists[0])

    def _named(self, name: str) -> Column:
        own = {column.label: column for column in self.columns if not column.repeats}
        if found := next((column for label, column in own.items() if loosely(label) == loosely(name)), None):
            return found
        raise InputError(f'it has no column "{name}" for --key.{did_you_mean(name, own)}', self.data.label)

    def _own_key(self) -> list[Column]:
        kind, _, key = self.shape
        if kind == "lines":
            return [key, self._line_number] if key and self._line_number else []
        is_whole = key and (key.filled == self._records or self.data.options.nest_by)
        # A Spreadsheet Key starts at 1 in every workbook, so it is the last resort.
        return [key] if key and is_whole and not key.is_a_link else []

    def _distinct_columns(self) -> list[Column]:
        """Take as many columns as tell the first records apart, starting with those that look like ids."""
        nodes = {column.label: spot.node for spot, column in self.matching.placed.items()}

        def rank(column: Column) -> tuple[bool, ...]:
            node = nodes.get(column.label)
            is_an_id = not (IDENTIFIERS.isdisjoint(meaning(column.label)) or column.is_a_link)
            is_the_subject = node and node.name in PEOPLE
            return (
                column is not self.shape.key or column.is_a_link,
                not is_an_id,
                not is_the_subject,
                not column.is_a_link,
            )

        def may_identify(column: Column) -> bool:
            base = (nodes[column.label].base or "") if column.label in nodes else ""
            is_whole = column.filled == self._records and not (column.repeats or column.differs)
            return is_whole and base != "boolean" and not is_number(base)

        chosen, distinct = list[Column](), 0
        for column in sorted(filter(may_identify, self.columns), key=rank):
            rows = list(zip(*(each.sample for each in (*chosen, column)), strict=True))
            if len(set(rows)) > distinct:
                chosen, distinct = [*chosen, column], len(set(rows))
            if distinct == len(rows):
                self.is_key_guessed = True
                return chosen
        cause = "no columns tell its records apart, so one that is loaded twice would not be noticed."
        raise InputError(
            f"{cause} Add a column with an id, or name some with --key.", self.data.label, code="no_key"
        )

    @property
    def _line_number(self) -> Column | None:
        named = ((column, set(meaning(column.label))) for column in self.columns)
        return next((column for column, name in named if {"line"} <= name <= _LINE_WORDS), None)

    @property
    def balance(self) -> dict[str, str]:
        """The debits and credits that must be equal in a journal, if its lines are in one currency."""
        placed = self.matching.placed
        amounts = {
            spot.node.name: spot for spot in placed if spot.node.holder.repeats and len(spot.node.path) == 4
        }
        is_journal = self.is_workday and "Journal" in self.operation and self.shape.kind != "list"
        if (
            not is_journal
            or "Currency_Reference" in amounts
            or not {"Debit_Amount", "Credit_Amount"} <= {*amounts}
        ):
            return {}
        debit, credit = placed[amounts["Debit_Amount"]], placed[amounts["Credit_Amount"]]
        return {"debits": self._amount(debit), "credits": self._amount(credit)}

    def _amount(self, column: Column) -> str:
        if self.shape.kind == "lines":
            as_text = "" if self.profile.layout.format in ("csv", "excel") else '.orElse("").toString()'
            return f'item{column.accessor}{as_text}.defaultIfBlank("0")'
        return f"item[{literal(column.part[0] if column.part else ROWS)}].sumOf({literal(column.names[-1])})"

    @property
    def _may_update(self) -> bool:
        ids = (id_of(spot.node) for spot, column in self.matching.placed.items() if column.filled)
        return any(map(is_for_updates, filter(None, ids)))

    @property
    def only_creates(self) -> bool:
        """Whether the operation never updates, so that a repeated key is refused or doubled."""
        creates = self.operation == "Import_Applicant" or meaning(self.operation)[0] in _CREATING
        is_sent = self.key == [self.shape.key] and self.shape.key in self.matching.placed.values()
        return creates and is_sent and not self._may_update

    @property
    def lookup(self) -> str | None:
        """The lookup that can settle a lost reply. An update has none: its record exists either way."""
        if not self.is_workday or self._may_update or self.key != self._own_key():
            return None
        names = (spot.node.name for spot, column in self.matching.placed.items() if column is self.shape.key)
        return next(filter(None, (_LOOKUPS.get((self.operation, name)) for name in names)), None)

    def warnings(self) -> Iterator[Problem]:
        kind, _, key = self.shape
        yield from self.profile.warnings
        yield from (Problem("values", f'"{label}" {doubt}') for label, doubt in self.table.doubts.items())
        if self.is_key_guessed:
            names = " and ".join(f'"{column.label}"' for column in self.key)
            cause = f"no column is the record's own id, so its key is {names}."
            yield Problem("guessed_key", f"{cause} Check the loop's `key`, or give --key.")
        has_lines = kind == "lines" or (self.data.options.nest_by and not self.profile.layout.parts)
        if key and has_lines and len(set(key.sample)) == self._records > 1:
            cause = f'each of the first rows has its own "{key.label}", and so a request to itself.'
            yield Problem("lone_lines", f"{cause} Check that it is the document's id.")
        elif (
            key
            and self.key == [key]
            and not self.data.options.nest_by
            and len({*key.sample}) < len(key.sample)
        ):
            cause = f'several rows have the same "{key.label}", which will stop the flow.'
            fix = f'If such rows are one record, run init again with --nest-by "{key.label}".'
            yield Problem("shared_key", f"{cause} {fix}")
        if kind == "list" and not self.is_import:
            cause = "a reply with no sign of failure accepts its whole batch."
            yield Problem(
                "whole_batch", f"{cause} If it answers for each record, add `results` to the soap step."
            )

    def _nothing_fits(self) -> InputError:
        found = ", ".join(column.label for column in self.columns[:8])
        fix = "Check the operation. `orchestrate describe` lists its fields, and can write a workbook for it."
        cause = f"none of its fields ({found}) has a place in {self.operation}. {fix}"
        return InputError(cause, self.data.label, code="no_place")


def _of_empty_parts(profile: Profile) -> Iterator[Column]:
    """A part with no rows today may have some tomorrow."""
    layout, seen = profile.layout, {"/".join(column.part) for column in profile.columns}
    for path, names in layout.parts.items():
        if path not in seen and (path in layout.sheets or (layout.areas and "/" not in path)):
            yield from (Column.of_part(path, name, layout) for name in names)


def _without_ties(columns: list[Column], data: Document) -> list[Column]:
    """Leave out each child sheet's copy of the record's key."""
    tie = loosely(data.options.nest_by or "")
    return [c for c in columns if c.part in ((), (ROWS,)) or loosely(c.names[-1]) != tie]


def _once_each(columns: list[Column]) -> list[Column]:
    """Where `nest_by` alone makes the records, every column is also in their one part. Give each once."""
    own = {column.label: column for column in columns if not column.part}
    if {column.part for column in columns} != {(), (ROWS,)}:
        return columns
    return [
        (own.get(name) or column._replace(names=(name,), accessor=column.own_accessor))._replace(
            part=(),
            repeats=False,
            differs=name not in own or own[name].filled < column.filled,
        )
        for column in columns
        if column.part and (name := column.names[-1])
    ]
