"""The rows of a first mapping table: what the columns fill, and what the request needs besides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.references import id_of, id_types, type_attribute
from orchestrate.data.tables.nested import ROWS
from orchestrate.mapping.cells import EMPTY, is_number
from orchestrate.mapping.outline import needs_a_value, path_of, shallowest_first
from orchestrate.mapping.table import NOT_SENT, OPEN, RECORD
from orchestrate.scaffold import workday
from orchestrate.scaffold.matching import CANDIDATES, Matching, Spot
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.shape import RequestShape

_DAY_PATTERNS = {
    "d.M.yyyy": "%d.%m.%Y",
    "d/M/yyyy": "%d/%m/%Y",
    "M/d/yyyy": "%m/%d/%Y",
    "yyyy/M/d": "%Y/%m/%d",
}
_NUMBER_SPELLINGS = {"de_DE": r"-?\d+(\.\d{3})*(,\d+)?", "en_US": r"-?\d+(,\d{3})*(\.\d+)?"}


class MappingRow(NamedTuple):
    """In the order of the table's headings."""

    path: str
    for_each: str = ""
    column: str = ""
    constant: str = ""
    expression: str = ""
    id_type: str = ""
    value_map: str = ""
    notes: str = ""

    @property
    def is_open(self) -> bool:
        return OPEN in self


class FirstRows:
    """The rows in schema order, and then one for each column that has no place."""

    def __init__(
        self, root: SchemaNode, matching: Matching, shape: RequestShape, columns: list[Column]
    ) -> None:
        self.doubts: dict[str, str] = {}  # By a column's label.
        self.uses: list[tuple[Column, MappingRow]] = []
        self.grounds: dict[str, str] = {}  # By path, where less than a field's own name placed a column.
        self._matching, self._record = matching, shape.record
        self._lists = {node: part[-1] for part, node in matching.parts.items()} | dict.fromkeys(
            matching.row_lists, ROWS
        )
        self._occurrences: dict[SchemaNode, dict[Spot, None]] = {}
        self._questions: dict[SchemaNode, str] = {}
        for spot in (*matching.placed, Spot(shape.record)):
            self._open_up_to(spot)
        for block in [node for node in self._occurrences if node.name and node.base is None]:
            for flag, question in workday.questions_in(block):
                self._questions[flag] = question
                self._open_up_to(Spot(flag))
        self.rows = list(self._element(Spot(root), ()))
        for part in dict.fromkeys(column.part for column in columns if column.part):
            if part not in matching.parts:
                self.rows.append(MappingRow(OPEN, part[-1], notes=self._note_for_a_part(root)))
        sent = {column.label for column, _ in self.uses}
        for column in (column for column in columns if column.label not in sent and not column.is_a_link):
            if column is shape.key and (shape.kind == "lines" or matching.row_lists):
                self.rows.append(
                    MappingRow(NOT_SENT, column=column.label, notes="It only ties rows together.")
                )
            else:
                reason = matching.unplaced[column.label]
                notes = f"{reason[0].upper()}{reason[1:]}."
                self.rows.append(MappingRow(OPEN, **_reading(column, column.part, ""), notes=notes))

    def _note_for_a_part(self, root: SchemaNode) -> str:
        blocks = (n for n in shallowest_first(root) if n.repeats and n.base is None)
        free = (n for n in blocks if n.name and not (id_of(n) or n in self._lists or n.holds(self._record)))
        paths = [path_of(node) for node in islice(free, CANDIDATES + 1)]
        if not paths:
            return "No element of the request is left to repeat for this part."
        if len(paths) > CANDIDATES:
            return "Give the element that repeats for this part. `orchestrate describe` lists those that do."
        return f"Give the element that repeats for this part. It could be {' or '.join(paths)}."

    def _open_up_to(self, spot: Spot) -> None:
        for node in (*spot.node.ancestors, spot.node):
            self._occurrences.setdefault(node, {})[spot.at(node)] = None

    def _element(self, spot: Spot, part: tuple[str, ...]) -> Iterator[MappingRow]:
        node = spot.node
        each = RECORD if node is self._record and node.parent else self._lists.get(node, "")
        part = (*part, each) if node in self._lists else part
        if (node.base is not None and not type_attribute(node)) or id_of(node):
            if node.fixed is None:
                yield self._value(spot, part)._replace(for_each=each)
        elif each:
            yield MappingRow(spot.path, each)
        yield from self._inside(id_of(node) or node, spot, part)

    def _inside(self, group: SchemaNode, around: Spot, part: tuple[str, ...]) -> Iterator[MappingRow]:
        used = {
            child: [spot for spot in self._occurrences.get(child, ()) if spot.at(around.node) == around]
            for child in group.children
        }
        if group.kind == "choice" and not any(used.values()):
            if needs_a_value(group):
                either = " or ".join(map(path_of, group.members))
                yield MappingRow(OPEN, notes=f"The request needs {either}.")
            return
        for child, spots in used.items():
            is_needed = group.kind != "choice" and self._is_needed(child, around)
            for spot in sorted(spots, key=lambda spot: spot.path) or [around.at(child)] * is_needed:
                yield from self._element(spot, part) if child.name else self._inside(child, around, part)

    def _is_needed(self, node: SchemaNode, around: Spot) -> bool:
        if node is type_attribute(node.holder):
            return False
        has_a_code = any(s.node.name == "International_Phone_Code" for s in self._matching.placed)
        if node.name == "Country_ISO_Code" and has_a_code:
            return False
        is_usual = workday.usual_value(node) or workday.ends_with(node, "Address_Line_Data/Type")
        return bool(is_usual) or workday.is_required(node) or node.required

    def _value(self, spot: Spot, part: tuple[str, ...]) -> MappingRow:
        node, row = spot.node, MappingRow(spot.path)
        column = self._matching.placed.get(spot) or self._matching.second_use(node)
        if id_of(node):
            name, sample = (column.names[-1], column.sample) if column else ("", [])
            kind = (column and column.id_type) or workday.id_type(node, name, sample) or OPEN
            kinds = id_types(node)
            listed = ", ".join(kinds[:40]) + ", and more that `describe --json` lists" * (len(kinds) > 40)
            row = row._replace(id_type=kind, notes=f"Its ID types are {listed}." if kind == OPEN else "")
        if column is None:
            constant, notes = self._constant(spot, part)
            return row._replace(constant=constant, notes=f"{notes} {row.notes}".strip())
        call, doubt = _conversion(column, node, row.id_type)
        self.doubts |= {column.label: doubt} if doubt else {}
        if ground := self._matching.grounds.get((column.label, node), "a second use of the column"):
            self.grounds[row.path] = ground
            row = row._replace(notes=f"Check this: placed by {ground}. {row.notes}".strip())
        self.uses.append((column, row := row._replace(**_reading(column, part, call))))
        return row

    def _constant(self, spot: Spot, part: tuple[str, ...]) -> tuple[str, str]:
        node = spot.node
        if part and workday.contact_around(node) in self._lists and node.name == "Primary":
            return OPEN, "Only one of each usage may be the primary one. Give a column with Y or N."
        if usual := workday.usual_value(node) or (len(node.values) == 1 and node.values[0]):
            is_second = node.name == "Primary" and self._shares_its_usage(spot)
            return "false" if is_second else usual, ""
        if workday.ends_with(node, "Address_Line_Data/Type"):
            return f"ADDRESS_LINE_{dict(spot.numbers).get(node.holder, 1)}", ""
        if workday.ends_with(node, workday.USAGE_TYPE):
            return self._usage(spot), "How it is used: HOME, WORK or, for a site or a company, BUSINESS."
        listed = f" It takes {', '.join(node.values)}." if node.values else ""
        return OPEN, self._questions.get(node, f"The request needs this, and no column gives it.{listed}")

    def _usage(self, spot: Spot) -> str:
        contact = workday.contact_around(spot.node)
        told = self._matching.usages.get(spot.at(contact), "") if contact else ""
        is_an_applicants = "Applicant_Data" in spot.path.split("/")  # It has no work contact yet.
        return workday.stated_usage(spot.node) or told or ("HOME" if is_an_applicants else OPEN)

    def _shares_its_usage(self, spot: Spot) -> bool:
        """Whether an earlier contact of its kind is used in the same way, and so is the primary one."""
        contact = workday.contact_around(spot.node)
        number = dict(spot.numbers).get(contact, 1) if contact else 1
        earlier = (Spot(spot.node).numbered(contact, at) for at in range(1, number)) if contact else ()
        return self._usage(spot) != OPEN and self._usage(spot) in map(self._usage, earlier)


def _reading(column: Column, part: tuple[str, ...], call: str) -> dict[str, str]:
    """Give the cell that reads a column from inside a part: its name, or else an expression."""
    is_in_reach = column.part == part or (part == (ROWS,) and not column.part)
    if is_in_reach and not call and column.is_plain:
        return {"column": column.names[-1]}
    read = f"part{column.own_accessor}" if part and is_in_reach else f"item{column.accessor}"
    read += "" if column.is_plain else '.orElse("")'
    return {
        "expression": f'if ({read}.orElse("").toString().isBlank()) "" else {read}{call}' if call else read
    }


def _conversion(column: Column, node: SchemaNode, id_type: str) -> tuple[str, str]:
    """Give the call that turns the cells into what the schema takes, or else why there is none."""
    sample = [value.strip() for value in column.sample if value.strip() != EMPTY]
    if id_type.startswith("ISO_3166-1_Alpha") or node.name == "Country_ISO_Code":
        if 2 * sum(len(value) > 3 for value in sample) > len(sample):
            return "", "does not hold ISO country codes, such as DE or DEU. Give it a value map."
        return (".upperCase()" if any(value.islower() for value in sample) else ""), ""
    if node.base == "date" and not all(re.match(r"\d{4}-", value) for value in sample):
        fitting = [java for java, python in _DAY_PATTERNS.items() if all(_is_day(v, python) for v in sample)]
        return _one_of([f'.toDate("{pattern}")' for pattern in fitting], "dates such as 2027-01-31")
    if is_number(node.base or "") and any("," in value for value in sample):
        spellings = _NUMBER_SPELLINGS.items()
        fitting = [locale for locale, form in spellings if all(re.fullmatch(form, v) for v in sample)]
        return _one_of([f'.toNumber("{locale}")' for locale in fitting], "numbers such as 1234.5")
    return "", ""


def _one_of(calls: list[str], wanted: str) -> tuple[str, str]:
    if len(calls) < 2:
        return "".join(calls), ""
    return "", f"must give {wanted}. Read it by an expression that ends in {' or '.join(calls)}."


def _is_day(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True
