"""An operation's fields, as a list and as a blank workbook in EIB layout."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import id_of, id_types, is_a_block, stem, type_attribute
from orchestrate.data.row import loosely
from orchestrate.data.tables.eib import KEY
from orchestrate.data.tables.margins import HEAD_LABELS
from orchestrate.data.tables.writing import write_sheets
from orchestrate.errors import FlowError
from orchestrate.mapping.cells import is_number
from orchestrate.mapping.outline import imported, needs_a_value, path_of, some_of
from orchestrate.mapping.table import HEADINGS, RECORD, rows_of
from orchestrate.scaffold import workday
from orchestrate.scaffold.rows import MappingRow

MAPPING_SHEET = "Mapping"
_COLUMNS_IN_A_SHEET = 16_000  # Excel's limit, less room for a reject file's two.
_FORMATS = {"boolean": "Y/N", "date": "YYYY-MM-DD", "dateTime": "YYYY-MM-DDThh:mm:ss"}


class RequestField(NamedTuple):
    """An element or attribute that takes a value, or a reference."""

    node: SchemaNode
    path: str

    @property
    def type(self) -> str:
        return "reference" if id_of(self.node) else self.node.base or ""

    @property
    def choices(self) -> list[str]:
        """A reference's ID types, or the values that the schema lists."""
        return id_types(self.node) if id_of(self.node) else self.node.values

    @property
    def is_required(self) -> bool:
        """Whether every request needs it."""
        return self.required_with is not None and self.required_with.parent is None

    @property
    def required_with(self) -> SchemaNode | None:
        """The optional element that cannot be sent without it, or the root. None if it is optional."""
        node = self.node
        while (
            node.parent and node.required and (node.parent.kind != "choice" or len(node.parent.children) == 1)
        ):
            node = node.parent
        if node is self.node:
            return None
        return node if node.name else None


def fields_of(node: SchemaNode) -> Iterator[RequestField]:
    """Give the fields in schema order. A type is not opened again inside itself."""
    for member in node.members:
        is_automatic = member.fixed is not None or (member.name == "version" and node.parent is None)
        if is_automatic and (member.fixed is not None or member.namespace == NAMESPACE):
            continue
        if member.is_recursive or workday.is_only_returned(member) or member is type_attribute(node):
            continue
        if id_of(member) or (member.base is not None and not id_of(node)):
            yield RequestField(member, path_of(member))
        yield from fields_of(member)


def blank_workbook(root: SchemaNode, operation: str) -> bytes:
    """Write a column for each field, and a sheet that maps those columns back to their paths."""
    data, is_document = imported(root) or (root, True)
    record = root if is_document else data
    parts: dict[SchemaNode | None, list[RequestField]] = {None: []}
    for field in fields_of(root):
        if _is_usable(field.node):
            parts.setdefault(_part_of(field.node, record), []).append(field)
    own = _distinct_names([field.node for field in parts[None]] + [part for part in parts if part])
    mapping = [MappingRow(path_of(record), RECORD)] * (record is not root)
    sheets: list[list[tuple[str, ...]]] = [[]]
    for part, fields in parts.items():
        names = _distinct_names([field.node for field in fields]) if part else own
        columns: list[tuple[str, ...]] = [(f"{own[part]}+", "Required", "Text", "Row ID*")] if part else []
        mapping += [MappingRow(path_of(part), own[part])] if part else []
        area = None
        for field in fields:
            kind = _id_type(field.node)
            mapping.append(
                MappingRow(field.path, column=names[field.node], id_type=kind, notes=_notes(field, kind))
            )
            label = "" if part or field.node.holder is area else _spaced(field.node.holder.name)
            area, is_required = field.node.holder, field.required_with is not None
            format = kind or _FORMATS.get(field.type, "Number" if is_number(field.type) else "Text")
            name = names[field.node] + "*" * is_required
            columns.append((label, "Required" if is_required else "Optional", format, name))
        if sheets[-1] and len(sheets[-1]) + len(columns) > _COLUMNS_IN_A_SHEET:
            sheets.append([])
        sheets[-1] += columns
    title, book = _spaced(operation), dict[str | None, list[tuple[str, ...]]]()
    for number, columns in enumerate(sheets, 1):
        lead = [HEAD_LABELS, ("All", "Required", "Text", f"{KEY}*")]
        book[f"{title[:28]} {number}" if number > 1 else title] = [
            (title,),
            *zip(*lead, *columns, strict=True),
        ]
    file = io.BytesIO()
    write_sheets(file, {**book, MAPPING_SHEET: [HEADINGS, *mapping]})
    return file.getvalue()


def paths_in(workbook: Path) -> dict[tuple[str, ...], str]:
    """Give what a workbook's own mapping sheet says: the path of each column and part, by its names."""
    try:
        cells = [[*row.cells.values()][:3] for row in rows_of(workbook, MAPPING_SHEET, HEADINGS, 3)]
    except FlowError:  # The sheet is the client's own, and only has that name.
        return {}
    parts = {path: each for path, each, _ in cells if each not in ("", RECORD)}
    found: dict[tuple[str, ...], str] = {(name,): path for path, name in parts.items()}
    for path, _, column in cells:
        around = (path.rsplit("/", up)[0] for up in range(path.count("/"), -1, -1))
        found |= {(*(parts[each] for each in around if each in parts), column): path} if column else {}
    return found


def _is_usable(node: SchemaNode) -> bool:
    """Whether it can be sent with no type inside itself."""
    blocked = (
        each for step in node.ancestors[1:] for each in step.children if each.is_recursive and each.name
    )
    return not any(needs_a_value(each) and each.parent and each.parent.kind != "choice" for each in blocked)


def _part_of(node: SchemaNode, record: SchemaNode) -> SchemaNode | None:
    """The outermost element that repeats inside a record, other than the one that holds all its data."""
    below = node.path[len(record.path) : -1] if record.holds(node) else ()
    blocks = (step for step in below if step.repeats and is_a_block(step))
    return next((step for step in blocks if step.name != f"{record.name}_Data"), None)


def _distinct_names(nodes: list[SchemaNode]) -> dict[SchemaNode, str]:
    """Name each by its own name, and by as many of those around it as tell it from the others."""
    steps = {node: [_label(step) for step in node.path if not type_attribute(step)] for node in nodes}
    lengths = dict.fromkeys(nodes, 1)
    while True:
        names = {node: " > ".join(steps[node][-lengths[node] :]) for node in nodes}
        counts = Counter(map(loosely, [*names.values(), KEY, "Row ID"]))
        alike = [node for node in nodes if counts[loosely(names[node])] > 1]
        if not (growing := [node for node in alike if lengths[node] < len(steps[node])]):
            return names | {node: f"{names[node]} {number}" for number, node in enumerate(alike, 1)}
        lengths |= {node: lengths[node] + 1 for node in growing}


def _label(node: SchemaNode) -> str:
    has_a_namesake = any(
        member.name in (stem(node.name), f"{stem(node.name)}_Data") for member in node.holder.members
    )
    return _spaced(node.name.removesuffix("_Reference") if id_of(node) and not has_a_namesake else node.name)


def _spaced(name: str) -> str:
    return " ".join(name.replace("_", " ").split())


def _id_type(node: SchemaNode) -> str:
    if not id_of(node):
        return ""
    usual = workday.id_type(node, node.name, ["USA"])
    return usual or next(kind for kind in id_types(node) if kind != "WID")


def _notes(field: RequestField, id_type: str) -> str:
    others = [choice for choice in field.choices if choice != id_type]
    return f"{'Other ID types' if id_type else 'Values'}: {some_of(others, 40)}." if others else ""
