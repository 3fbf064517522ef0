"""The templates of a request: what the schema requires and what the columns fill, in schema order."""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime
from itertools import chain, count

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import stem, type_attribute
from orchestrate.data import declarations, quoted
from orchestrate.errors import FlowError
from orchestrate.scaffold import workday
from orchestrate.scaffold.matching import Matching, where
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.shape import RequestShape
from orchestrate.scaffold.words import VAGUE, words

_RECORDS = "\0"  # Stands where the header ends and the footer begins.
_INDENT = "  "
_DAY_PATTERNS = {
    "d.M.yyyy": "%d.%m.%Y",
    "d/M/yyyy": "%d/%m/%Y",
    "M/d/yyyy": "%m/%d/%Y",
    "yyyy/M/d": "%Y/%m/%d",
}
_NUMBER_SPELLINGS = {"de_DE": r"-?\d+(\.\d{3})*(,\d+)?", "en_US": r"-?\d+(,\d{3})*(\.\d+)?"}


class Markup:
    """The header, item and footer templates. A required value that no column gives becomes an input."""

    def __init__(self, root: SchemaNode, matching: Matching, shape: RequestShape, is_all_text: bool) -> None:
        self.columns = dict(matching.placed)
        self.inputs: dict[str, SchemaNode] = {}
        self.id_types: dict[SchemaNode, str] = {}
        self.doubts: dict[str, str] = {}
        self._matching, self._record = matching, shape.record
        self._as_text = "" if is_all_text else '.orElse("").toString()'
        self._needed = {node for slot in matching.placed for node in (*slot.ancestors, slot)}
        self.calls: dict[SchemaNode, str] = {}  # What converts each column.
        submit = workday.submit_in(root)
        self.submit = (
            submit if submit and submit.holder in self._needed and submit not in self._needed else None
        )
        self._needed.update((*self.submit.ancestors, self.submit) if self.submit else ())
        self._always = {node for node in matching.essential if all(map(node.holds, matching.placed))}
        self._always.update(shape.record.ancestors)
        self._prefixes: dict[str, str] = {}
        self._kept: dict[SchemaNode, list[SchemaNode]] = {}
        self._keep(root)
        self._uses = Counter(column.label for column in self.columns.values())
        self.item = _without_blank_lines("\n".join(self._element(shape.record, set())))
        around = _RECORDS if shape.record is root else "\n".join(self._element(root, set()))
        self.header, self.footer = (
            _without_blank_lines(part.strip("\n").rstrip()) for part in around.split(_RECORDS)
        )

    def _keep(self, node: SchemaNode) -> None:
        """Decide what stands in the request, and where each value comes from."""
        if node.types and node.name and node.types[0].get("abstract") in ("true", "1"):
            raise FlowError(
                f"{where(node)} has an abstract type. Write its template yourself, with xsi:type."
            )
        if node.namespace and node.namespace not in self._prefixes:
            number = len(self._prefixes) + 1
            self._prefixes[node.namespace] = "wd" if node.namespace == NAMESPACE else f"ns{number}"
        if node.base is not None and node.fixed is None and node is not self.submit:
            self._fill(node)
        if node.kind == "choice":
            needed = [child for child in node.children if child in self._needed]
            kept = needed or sorted(node.children, key=_effort)[:1]
            kept = [child for child in kept if child.required or child in needed]
        else:
            kept = [child for child in node.children if self._is_required(child) or child in self._needed]
        self._kept[node] = kept
        for child in kept:
            self._keep(child)

    def _is_required(self, node: SchemaNode) -> bool:
        return node.required and not any(workday.stands_in_for(slot, node) for slot in self._matching.placed)

    def _fill(self, node: SchemaNode) -> None:
        column = self.columns.get(node) or (self._matching.second_use(node) if node.label else None)
        if column:
            self.columns[node] = column
        elif len(node.values) == 1:
            node.fixed = node.values[0]
        else:
            self.inputs[self._input_name(node)] = node
        if (attribute := type_attribute(node)) and attribute.fixed is None:
            name, sample = (column.names[-1], column.sample) if column else ("", [])
            if id_type := workday.id_type(node, name, sample):
                attribute.fixed = self.id_types[node] = id_type

    def _input_name(self, node: SchemaNode) -> str:
        own = words(stem(node.label) if type_attribute(node) else node.label or node.name)
        if "".join(own) in VAGUE | {"source", "size", "submit"}:
            own = (*words(node.holder.label or stem(node.holder.name)), *own)
        name = "_".join(own)
        choices = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(choice for choice in choices if choice not in self.inputs)

    def _lines(self, node: SchemaNode, known: set[str], is_optional: bool) -> list[str]:
        """Give a node's lines, in an `#if` where it is optional. One of the tests in `known` holds here."""
        if node is self._record:
            return [_RECORDS]
        tests = self._tests(node) if is_optional and node not in self._always else []
        if not tests or set(tests) == known:
            return self._element(node, known)
        return _only_if(tests, self._element(node, set(tests)))

    def _element(self, node: SchemaNode, known: set[str]) -> list[str]:
        children = [child for child in self._kept[node] if child.kind != "attribute"]
        is_either = node.kind == "choice" and len(children) > 1
        inside = [line for c in children for line in self._lines(c, known, is_either or not c.required)]
        if not node.name:
            return inside
        attributes = "".join(self._attribute(c) for c in self._kept[node] if c.kind == "attribute")
        if node.parent is None:
            attributes = declarations({prefix: uri for uri, prefix in self._prefixes.items()}) + attributes
        opening, closing = f"<{self._name(node)}{attributes}>", f"</{self._name(node)}>"
        if node.base is not None:
            return [opening + self._value(node) + closing]
        if not inside or (len(inside) == 1 and node.name.endswith("_Reference")):
            return [opening + "".join(inside) + closing]
        return [opening, *(_INDENT + line for line in inside), closing]

    def _attribute(self, node: SchemaNode) -> str:
        written = f' {self._name(node)}="{self._value(node)}"'
        tests = [] if node.required else self._tests(node)
        return "".join(_only_if(tests[:1], [written])) if tests else written

    def _name(self, node: SchemaNode) -> str:
        return f"{self._prefixes[node.namespace]}:{node.name}" if node.namespace else node.name

    def _value(self, node: SchemaNode) -> str:
        if node.fixed is not None:
            return quoted(node.fixed)[1:-1].replace("{", "&#123;")
        if node is self.submit:
            return "{{inputs.submit}}"
        if node not in self.columns:
            return "{{inputs." + next(name for name, slot in self.inputs.items() if slot is node) + "}}"
        call, doubt = _conversion(self.columns[node], node, self.id_types.get(node))
        if doubt:
            self.doubts[self.columns[node].label] = doubt
        self.calls[node] = call
        return "{{" + self._read(node) + call + "}}"

    def amount(self, slot: SchemaNode) -> str:
        """Give the expression for a column's number, with a blank as zero."""
        return f'{self._read(slot)}{self._as_text}.defaultIfBlank("0"){self.calls[slot]}'

    def _read(self, slot: SchemaNode) -> str:
        return ("item" if self._record.holds(slot) else "batch.first") + self.columns[slot].accessor

    def _tests(self, node: SchemaNode) -> list[str]:
        """Give the tests for sending an element, preferring columns that are used nowhere else."""
        slots = [slot for slot in self.columns if node.holds(slot)]
        own = [slot for slot in slots if self._uses[self.columns[slot].label] == 1]
        return list(dict.fromkeys(f"!{self._read(slot)}{self._as_text}.isBlank()" for slot in own or slots))


def _only_if(tests: list[str], lines: list[str]) -> list[str]:
    return ["{{#if " + " || ".join(tests) + "}}", *lines, "{{/if}}"]


def _without_blank_lines(template: str) -> str:
    """Join each block's tag to the line above, so that it leaves no blank line in the request."""
    return re.sub(r"(?=\n *\{\{[#/]if)", r"\\\\", template)


def _effort(branch: SchemaNode) -> tuple[bool, bool, bool]:
    """Rank a branch of a choice by how much it asks for."""
    return branch.required, branch.is_recursive, branch.base is None


def _conversion(column: Column, slot: SchemaNode, id_type: str | None) -> tuple[str, str]:
    """Give the call that turns the cells into what the schema takes, or else why there is none."""
    sample = [value.strip() for value in column.sample]
    if (id_type or "").startswith("ISO_3166-1_Alpha") or slot.name == "Country_ISO_Code":
        if 2 * sum(len(value) > 3 for value in sample) > len(sample):
            return "", "does not hold ISO country codes, such as DE or DEU."
        return (".upperCase()" if any(value.islower() for value in sample) else ""), ""
    capitalised = (value.lower() for value in sample if not value.islower())
    if slot.base == "boolean" and not {"true", "false"}.isdisjoint(capitalised):
        return (".toBoolean()"), ""
    if slot.base == "date" and not all(re.match(r"\d{4}-", value) for value in sample):
        fitting = [java for java, python in _DAY_PATTERNS.items() if all(_is_day(v, python) for v in sample)]
        return _one_of([f'.toDate("{pattern}")' for pattern in fitting], "dates such as 2027-01-31")
    if slot.base in ("decimal", "double", "float") and any("," in value for value in sample):
        spellings = _NUMBER_SPELLINGS.items()
        fitting = [locale for locale, form in spellings if all(re.fullmatch(form, v) for v in sample)]
        return _one_of([f'.toNumber("{locale}")' for locale in fitting], "numbers such as 1234.5")
    return "", ""


def _one_of(calls: list[str], wanted: str) -> tuple[str, str]:
    if len(calls) == 1:
        return (calls[0]), ""
    fix = f"Add {' or '.join(calls)} to it in the template." if calls else "Correct its cells."
    return "", f"must give {wanted}. {fix}"


def _is_day(text: str, pattern: str) -> bool:
    try:
        datetime.strptime(text, pattern)
    except ValueError:
        return False
    return True
