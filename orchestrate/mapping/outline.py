"""A mapping table held against a request's schema, which gives the request's parts in schema order."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from orchestrate.connectors import Wsdl
from orchestrate.connectors.soap.envelopes import SchemaMember
from orchestrate.connectors.soap.schema import Schema, SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE, WD, is_import
from orchestrate.connectors.workday.references import id_of, type_attribute
from orchestrate.connectors.workday.shapes import import_data
from orchestrate.errors import EvaluationError, FlowError, OrchestrateError, Problem, did_you_mean
from orchestrate.expressions import Expression, Scope
from orchestrate.mapping import table
from orchestrate.mapping.cells import kind_of, written
from orchestrate.mapping.table import (
    COLUMN,
    CONSTANT,
    EXPRESSION,
    FOR_EACH,
    ID_TYPE,
    PATH,
    VALUE_MAP,
    TableRow,
)

_STEP = re.compile(r"(@?)(?:[\w.-]+:)?([\w.-]+)(?:\[([1-9]\d{0,3})\])?")
_CONTACTS_COUNTRY = ("Address_Data/Country_Reference", "Phone_Data/Country_ISO_Code")
_SEARCHED_NODES = 20_000
_VALUES = (COLUMN, CONSTANT, EXPRESSION)


@dataclass
class MappedValue:
    """Where the text of one element or attribute comes from. Its repr is what a run's content hashes."""

    heading: str  # COLUMN, CONSTANT, EXPRESSION or FOR_EACH.
    text: str
    base: str = "string"
    value_map: str = ""
    cell: str = field(default="", repr=False)
    part: tuple[MappedValue, ...] = field(default=(), repr=False)  # The "For each" of each part around it.
    is_second_use: bool = False

    @property
    def is_expression(self) -> bool:
        is_list = self.heading == FOR_EACH and re.match(r"(item|part)[.\[]", self.text)
        return self.heading == EXPRESSION or bool(is_list)

    @property
    def is_column(self) -> bool:
        return self.heading != CONSTANT and not self.is_expression

    def __str__(self) -> str:
        if not self.is_column:
            return f"the {'expression' if self.is_expression else 'constant'} in {self.cell}"
        name = f'{"column" if self.heading == COLUMN else "part"} "{self.text}"'
        return f'{name} of "{self.part[-1].text}"' if self.part else name


@dataclass
class RequestPart:
    """An element or an attribute, or a group of elements if it has no name."""

    name: str
    is_optional: bool
    is_attribute: bool = False
    is_record: bool = False
    is_id: bool = False  # The `ID` of a reference.
    each: MappedValue | None = None
    value: MappedValue | None = None
    parts: list[RequestPart] = field(default_factory=list)

    def walk(self) -> Iterator[RequestPart]:
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass
class _Use:
    """What the table says of one occurrence of an element or an attribute."""

    row: TableRow | None  # The first that leads here.
    inside: dict[SchemaNode, dict[int, _Use]] = field(default_factory=dict)
    value: MappedValue | None = None
    each: MappedValue | None = None
    is_open: bool = False


class _Mistake(Exception):
    def __init__(self, heading: str, cause: str, code: str = "mapping") -> None:
        self.heading, self.cause, self.code = heading, cause, code


def request_of(wsdl: Wsdl, operation: str) -> SchemaNode:
    if (element := wsdl.request_element(operation)) is None:
        cause = f"{operation} does not take one document/literal element, so no schema gives its request."
        raise FlowError(f"{cause} Write a soap step with `arguments` instead.", wsdl.name)
    return Schema(wsdl.schemas()).root(element)


def imported(root: SchemaNode) -> tuple[SchemaNode, bool] | None:
    """For an import, give the element that holds its data, and whether that is one document."""
    members = [SchemaMember(node.name, node.repeats, node.base is not None) for node in root.elements]
    if not is_import(f"{{{root.namespace}}}{root.name}") or (data := import_data(members)) is None:
        return None
    return next(node for node in root.elements if node.name == data.element), data.is_document


def path_of(node: SchemaNode, numbers: Mapping[SchemaNode, int] = {}) -> str:
    """Write a node's path as a table does: from below the root, and with no `ID` of a reference."""
    steps = [step for step in node.path[1:] if not (type_attribute(step) and id_of(step.holder))]
    names = (step.name + (f"[{numbers[step]}]" if step in numbers else "") for step in steps)
    marked = ("@" * (step.kind == "attribute") + name for step, name in zip(steps, names, strict=True))
    return "/".join(marked).lstrip("@")  # A spreadsheet would take a cell that starts with @ for a formula.


def shallowest_first(root: SchemaNode) -> Iterator[SchemaNode]:
    """Give the first elements and attributes. A type is not opened again inside itself."""
    for node in islice(waiting := [root], _SEARCHED_NODES):
        yield node
        waiting.extend(member for member in node.members if not member.is_recursive)


class RequestOutline:
    """The request that a table describes. Raises a FlowError with every mistake in the table."""

    def __init__(self, rows: Iterable[TableRow], root: SchemaNode, maps: Collection[str] | None) -> None:
        self.namespaces: dict[str, str] = {}  # The prefix of each.
        self.not_sent: list[str] = []
        self.references: dict[tuple[tuple[str, ...], str], list[MappedValue]] = {}  # By path and kind of ID.
        problems = _TableReader(self, root, maps).read(rows)
        if problems:
            raise FlowError(dict.fromkeys(problems))

    request: RequestPart

    @property
    def values(self) -> list[MappedValue]:
        return [value for part in self.request.walk() for value in (part.each, part.value) if value]


class _TableReader:
    def __init__(self, outline: RequestOutline, root: SchemaNode, maps: Collection[str] | None) -> None:
        self._outline, self._root, self._maps = outline, root, maps
        self._top = _Use(None)
        self._record: list[_Use] = []  # From the root down to the element that a record becomes.
        self._in_table_order: list[MappedValue] = []
        self._countries: list[MappedValue] = []  # Of addresses and phones.
        self._problems: list[Problem] = []
        self._table = ""
        self._lost_a_path = False

    def read(self, rows: Iterable[TableRow]) -> list[Problem]:
        for row in rows:
            self._table = row.table
            try:
                self._row(row)
            except _Mistake as mistake:
                self._lost_a_path |= mistake.heading in (PATH, FOR_EACH) and mistake.code == "mapping"
                self._problems.append(Problem(mistake.code, f"{row.cell(mistake.heading)}: {mistake.cause}"))
        if not (self._top.inside or self._problems):
            return [Problem("mapping", f"{self._table or 'the mapping table'}: no row has a path. Add some.")]
        self._record = self._record or self._usual_record()
        self._add_version()
        self._outline.request = self._element(self._root, self._top, False, ())
        uses: dict[tuple[str, ...], list[MappedValue]] = {}
        for value in self._in_table_order:
            if value.heading == COLUMN:
                uses.setdefault(tuple(each.text for each in (*value.part, value)), []).append(value)
        for first, *others in uses.values():
            # A country that serves several contacts is a reason to send none of them.
            first.is_second_use = bool(others) and any(first is country for country in self._countries)
            for value in others:
                value.is_second_use = True
        return self._problems

    def _row(self, row: TableRow) -> None:
        cells = row.cells
        path, given = cells[PATH], [heading for heading in _VALUES if cells[heading]]
        if not any(cells[heading] for heading in table.HEADINGS[:-1]):
            return
        if path == table.NOT_SENT:
            self._outline.not_sent.append(cells[COLUMN] or cells[FOR_EACH])
            return
        if path in ("", table.OPEN):
            what = f'the column "{cells[COLUMN]}"' if cells[COLUMN] else "this row"
            raise _open(row, PATH, f"Give {what} a path, or {table.NOT_SENT} if it is not to be sent.")
        steps = self._steps(path, row)
        node, use = steps[-1]
        if cells[FOR_EACH]:
            self._repeat(row, steps)
        if inner := id_of(node):
            node, use = inner, use.inside.setdefault(inner, {}).setdefault(1, _Use(row))
        if cells[FOR_EACH] and not given and steps[-1][0].base is None and not inner:
            return
        # It is open until it is found sound, so that it is not called lacking.
        was_open, use.is_open = use.is_open, True
        if not given or table.OPEN in (cells[heading] for heading in given):
            fix = f"Give {node.holder.name if inner else node.name} a column, a constant or an expression."
            raise _open(row, given[0] if given else COLUMN, fix)
        if len(given) > 1:
            raise _Mistake(given[1], f"the row has a {given[0].lower()} too. Keep one of the two.")
        if node.base is None:
            inside = ", ".join(member.name for member in node.members[:8])
            raise _Mistake(PATH, f"{node.name} holds no value of its own. Go on to one of: {inside}.")
        if use.value or was_open:
            fix = "For another occurrence, number the element that repeats, as in Name[2]."
            raise _Mistake(PATH, f"an earlier row has this path. {fix}", "mapping_twice")
        use.value = self._value(row, given[0], node)
        self._id_type(row, node, use)

    def _steps(self, path: str, row: TableRow) -> list[tuple[SchemaNode, _Use]]:
        found: list[tuple[SchemaNode, int]] = []
        node, written_steps = self._root, [step.strip() for step in path.strip("/").split("/")]
        for text in written_steps[1:] if written_steps[0] == node.name else written_steps:
            if not (step := _STEP.fullmatch(text)):
                raise _Mistake(PATH, f'"{text}" is no name. Write a path such as Data/Email[2]/@Public.')
            member = _member(node, step[2], bool(step[1]))
            if member is None and (inner := id_of(node)) and (member := _member(inner, step[2], True)):
                found.append((inner, 1))
            if member is None:
                raise _Mistake(PATH, f'{node.name} has no "{step[2]}".{self._nearest(node, step[2], path)}')
            if (number := int(step[3] or 1)) > 1 and not (member.repeats and not 1 < member.most < number):
                raise _Mistake(PATH, f"{member.name} cannot occur {number} times.")
            found.append((node := member, number))
        steps = [(self._root, self._top)]
        for node, number in found:
            steps.append((node, steps[-1][1].inside.setdefault(node, {}).setdefault(number, _Use(row))))
        return steps

    def _nearest(self, node: SchemaNode, name: str, path: str) -> str:
        names = [member.name for member in node.members]
        ending = "/" + "/".join(re.sub(r"\[\d+\]", "", path).split("/")[-2:])
        for other in shallowest_first(self._root):
            if other.name == ending.rpartition("/")[2] and (found := path_of(other)).endswith(ending):
                return f' Did you mean "{found}"?'
        return did_you_mean(name, names) or (
            f" It has: {some_of(names)}." if names else " The path must end there."
        )

    def _repeat(self, row: TableRow, steps: list[tuple[SchemaNode, _Use]]) -> None:
        (node, use), name = steps[-1], row.cells[FOR_EACH]
        if name == table.OPEN:
            raise _open(row, FOR_EACH, f"Name the part for whose rows {node.name} repeats.")
        if not node.repeats and not (name == table.RECORD and node is self._root):
            above = next((path_of(other) for other in reversed(node.path) if other.repeats), None)
            fix = f"The nearest that does is {above}." if above else "Clear this cell."
            raise _Mistake(FOR_EACH, f"{node.name} does not repeat. {fix}")
        if use.each or (name == table.RECORD and self._record):
            raise _Mistake(FOR_EACH, "an earlier row says that already. Keep one of the two.")
        if name == table.RECORD:
            self._record = [each for _, each in steps]
        else:
            use.each = _checked(MappedValue(FOR_EACH, name, cell=row.cell(FOR_EACH)), node)

    def _value(self, row: TableRow, heading: str, node: SchemaNode) -> MappedValue:
        name = row.cells[VALUE_MAP]
        if name and self._maps is None:
            raise _Mistake(VALUE_MAP, "the flow names no value maps. Give the mapping `value_maps`.")
        if name and self._maps is not None and name not in self._maps:
            hint = did_you_mean(name, self._maps) or f" There are: {', '.join(self._maps) or 'none'}."
            raise _Mistake(VALUE_MAP, f'there is no value map "{name}".{hint}')
        value = MappedValue(heading, row.cells[heading], node.base or "", name, row.cell(heading))
        self._in_table_order.append(_checked(value, node))
        if node.namespace == NAMESPACE and path_of(node).endswith(_CONTACTS_COUNTRY):
            self._countries.append(value)
        return value

    def _id_type(self, row: TableRow, node: SchemaNode, use: _Use) -> None:
        name, attribute = row.cells[ID_TYPE], type_attribute(node)
        if attribute is None:
            if name:
                raise _Mistake(
                    ID_TYPE, f"{node.name} is no reference, so it has no ID type. Clear this cell."
                )
            return
        listed = attribute.values
        own = [kind for kind in listed if kind != "WID"] or listed
        name = name or (own[0] if len(own) == 1 and attribute not in use.inside else "")
        if not name:
            return  # A row of its own may give it.
        kind = use.inside.setdefault(attribute, {}).setdefault(1, _Use(row, is_open=True))
        if name == table.OPEN:
            raise _open(row, ID_TYPE, f"Give the kind of ID that {node.holder.name} is.")
        if listed and name not in listed:
            hint = f"{did_you_mean(name, listed)} It takes: {some_of(listed)}."
            raise _Mistake(ID_TYPE, f'{node.holder.name} takes no ID of the type "{name}".{hint}')
        kind.value = MappedValue(CONSTANT, name, cell=row.cell(ID_TYPE))

    def _usual_record(self) -> list[_Use]:
        data, is_document = imported(self._root) or (self._root, True)
        uses = self._top.inside.get(data, {})
        is_list = not is_document and list(uses) == [1] and not uses[1].each
        return [self._top, uses[1]] if is_list else [self._top]

    def _add_version(self) -> None:
        attribute = _member(self._root, "version", True)
        if attribute and attribute.namespace == NAMESPACE and attribute not in self._top.inside:
            declared = attribute.declaration.getroottree().iterfind(f".//*[@name='version'][@{WD}fixed]")
            if version := attribute.fixed or next((each.get(f"{WD}fixed") for each in declared), None):
                self._top.inside[attribute] = {1: _Use(None, value=MappedValue(CONSTANT, version))}

    def _element(
        self, node: SchemaNode, use: _Use, is_optional: bool, around: tuple[MappedValue, ...]
    ) -> RequestPart:
        holds_the_record = any(use is each for each in self._record)
        if use.each:
            use.each.part, around = around, (*around, use.each)
            if holds_the_record:
                self._problems.append(Problem("mapping", f"{use.each.cell}: a part cannot hold the records."))
        if node.types and node.types[0].get("abstract") in ("true", "1"):
            self._lacks(
                use, f"{node.name} has an abstract type, which only a template can give, by xsi:type."
            )
        part = RequestPart(self._name(node), is_optional and not holds_the_record, node.kind == "attribute")
        part.is_record, part.is_id = use is self._record[-1], type_attribute(node) is not None
        part.each, part.value = use.each, use.value
        if use.value:
            use.value.part = around
        elif node.fixed is not None:
            part.value = MappedValue(CONSTANT, node.fixed)
        elif node.base is not None and not use.is_open:
            self._lacks(use, f"this needs {path_of(node)} too. Add a row for it.")
        part.parts = list(self._inside(node, use, around))
        if (attribute := type_attribute(node)) and use.value:
            self._note_reference(node, use.value, use.inside.get(attribute, {}).get(1), use.row)
        return part

    def _note_reference(
        self, node: SchemaNode, value: MappedValue, kind: _Use | None, row: TableRow | None
    ) -> None:
        if kind is None and row and (attribute := type_attribute(node)):
            listed = f" It takes: {some_of(attribute.values)}." if attribute.values else ""
            cause = f"give the kind of ID that {node.holder.name} is.{listed}"
            self._problems.append(Problem("mapping", f"{row.cell(ID_TYPE)}: {cause}"))
        name = kind.value.text if kind and kind.value and kind.value.heading == CONSTANT else ""
        path = tuple(step.name for step in node.path[1:-1])
        self._outline.references.setdefault((path, name), []).append(value)

    def _inside(self, group: SchemaNode, use: _Use, around: tuple[MappedValue, ...]) -> Iterator[RequestPart]:
        def is_used(node: SchemaNode) -> bool:
            return node in use.inside if node.name else any(map(use.inside.__contains__, node.members))

        children, is_either = group.children, False
        if group.kind == "choice":
            children = [child for child in children if is_used(child)] or self._branch(group, use)
            is_either = len(children) > 1
        for child in children:
            is_optional = is_either or not child.required
            if not is_used(child) and (is_optional or child is type_attribute(group)):
                continue
            if not child.name:
                yield RequestPart("", is_optional, parts=list(self._inside(child, use, around)))
                continue
            uses = sorted(use.inside.get(child, {1: _Use(use.row)}).items())
            for _, each in uses:
                yield self._element(child, each, is_optional or len(uses) > 1, around)

    def _branch(self, choice: SchemaNode, use: _Use) -> list[SchemaNode]:
        """For a choice of which the table names no branch, one that needs no value."""
        if free := [child for child in choice.children if not needs_a_value(child)]:
            return [min(free, key=lambda child: child.required)]
        if choice.children:
            self._lacks(
                use, f"this needs {' or '.join(map(path_of, choice.members))} too. Add a row for one."
            )
        return []

    def _lacks(self, use: _Use, cause: str) -> None:
        if not self._lost_a_path:  # That row may be the one that seems to be lacking.
            place = use.row.cell(PATH) if use.row else self._table
            self._problems.append(Problem("mapping_lacks", f"{place}: {cause}"))

    def _name(self, node: SchemaNode) -> str:
        if not node.namespace:
            return node.name
        known = self._outline.namespaces
        prefix = "wd" if node.namespace == NAMESPACE else f"ns{len(known) + 1}"
        return f"{known.setdefault(node.namespace, prefix)}:{node.name}"


def needs_a_value(node: SchemaNode) -> bool:
    """Whether a valid request must say something here, once the element around it is sent."""
    if not node.required or node.fixed is not None:
        return False
    if node.base is not None or (node.name and node.is_recursive):
        return True
    return (all if node.kind == "choice" and node.children else any)(map(needs_a_value, node.children))


def _member(node: SchemaNode, name: str, is_attribute: bool) -> SchemaNode | None:
    named = [member for member in node.members if member.name == name]
    kind = "attribute" if is_attribute else "element"
    return next((member for member in named if member.kind == kind), named[0] if named else None)


def some_of(names: list[str], most: int = 16) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def _open(row: TableRow, heading: str, fix: str) -> _Mistake:
    notes = f" Its notes say: {row.cells[table.NOTES]}" if row.cells[table.NOTES] else ""
    return _Mistake(heading, f"this row is open. {fix}{notes}", "open_row")


def _checked(value: MappedValue, node: SchemaNode) -> MappedValue:
    try:
        if value.is_expression:
            Expression(value.text)
        elif value.heading == CONSTANT and not value.value_map:
            text = written(value.text, value.base, kind_of(value.base), Scope())
            if node.values and text not in node.values:
                raise EvaluationError(f"{node.name} takes one of: {some_of(node.values)}.")
    except OrchestrateError as error:
        raise _Mistake(value.heading, str(error)) from None
    return value
