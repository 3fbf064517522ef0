"""Records of any format as plain values, which is how they are compared.

An XML element is a dict by local name, with a list where a name repeats. An attribute is `@name`, text beside
attributes is `#`, and a reference's id is `ID[type]`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from orchestrate.batching.collation import key_text
from orchestrate.connectors.workday.conventions import WD
from orchestrate.data import Chunk, Element, Field, Layout, declarations, local_name, parse_xml, to_python
from orchestrate.data.tables.source import csv
from orchestrate.errors import InputError

FieldPath = tuple[str, ...]
TEXT = "#"
_XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
_ID, _TYPE = f"{WD}ID", f"{WD}type"
_DECLARATION = re.compile(rb"""\sxmlns(?::([\w.-]+))?\s*=\s*("[^"]*"|'[^']*')""")
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_local = lru_cache(maxsize=10_000)(local_name)


class Spelling(NamedTuple):
    """What it takes to read some records from their bytes."""

    format: str  # xml, json or csv.
    namespaces: bytes = b""  # The declarations around XML records.
    columns: tuple[str, ...] = ()
    separator: str = ","

    @classmethod
    def inside(cls, header: bytes) -> Spelling:
        """For XML records that follow this header."""
        found = {declaration[1]: declaration[0] for declaration in _DECLARATION.finditer(header)}
        return cls("xml", b"".join(found.values()))

    def trees(self, contents: Sequence[bytes], along: FieldPath = ()) -> list[Any]:
        """An XML record's tree holds its root, by name. With `along`, it may hold only that path."""
        if self.format == "xml":
            markup = b"<all%b><one>%b</one></all>" % (self.namespaces, b"</one><one>".join(contents))
            return (
                [_tree_along(record, along) for record in parse_xml(markup, "a record")] if contents else []
            )
        if self.format == "csv":
            rows = csv.reader(map(bytes.decode, contents), delimiter=self.separator)
            return [dict(zip(self.columns, row, strict=False)) for row in rows]
        try:
            trees: list[Any] = _decode(b"[%b]" % b",".join(contents))
        except (msgspec.DecodeError, RecursionError):
            trees = []
        if len(trees) != len(contents):
            raise InputError(
                "a record is not one JSON value, so it cannot be compared.", code="not_comparable"
            )
        return trees


def _tree_along(element: Element, path: FieldPath) -> Any:
    if not path or path[0].startswith(("@", TEXT, "ID")):
        return tree_of(element)
    return {path[0]: [_tree_along(child, path[1:]) for child in element.iterchildren(f"{{*}}{path[0]}")]}


def tree_of(element: Element) -> Any:
    attributes = element.items()
    if not (attributes or len(element)):
        return element.text or ""
    tree: dict[str, Any] = {}
    for name, value in attributes:
        if not name.startswith(_XSI):
            tree[f"@{_local(name)}"] = value
    has_elements, text = False, element.text or ""
    for child in element:
        text += child.tail or ""
        if type(tag := child.tag) is not str:
            continue
        has_elements = True
        if tag == _ID and (id_type := child.get(_TYPE)):
            name, member = f"ID[{id_type}]", (child.text or "").strip()
        else:
            name, member = _local(tag), tree_of(child) if len(child) or child.keys() else child.text or ""
        if name not in tree:
            tree[name] = member
        elif type(earlier := tree[name]) is list:
            earlier.append(member)
        else:
            tree[name] = [earlier, member]
    if not (tree or has_elements):
        return text
    return tree | {TEXT: text} if text and not text.isspace() else tree


def spelling_of(chunk: Chunk, layout: Layout) -> Spelling | None:
    """None where its records are not markup."""
    if chunk.format == "xml":
        return Spelling("xml", declarations(layout.namespaces).encode())
    return Spelling("json") if chunk.format in ("json", "jsonl") else None


def trees_in(chunk: Chunk, layout: Layout) -> list[Any]:
    columns = layout.columns
    if spelling := spelling_of(chunk, layout):
        return spelling.trees(chunk.markup())
    if chunk.format == "csv" and columns and len(set(columns)) == len(columns):
        rows = zip(*(chunk.column(Field.named(name)) for name in columns), strict=True)
        return [dict(zip(columns, row, strict=False)) for row in rows]
    return [to_python(record) for record in chunk.records()]


def leaves(tree: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Each value with its path. The members of a list share one."""
    if type(tree) is dict:
        for name, member in tree.items():
            yield from leaves(member, (*path, name))
    elif type(tree) is list:
        for member in tree:
            yield from leaves(member, path)
    else:
        yield path, tree


def at_path(tree: Any, path: FieldPath) -> Any:
    """None if it is absent. A path through a list gives a list, unless that has just one member."""
    for depth, name in enumerate(path):
        if type(tree) is list:
            found = (at_path(member, path[depth:]) for member in tree)
            values = [each for value in found for each in as_list(value)]
            return values[0] if len(values) == 1 else values or None
        if type(tree) is not dict:
            return None
        tree = tree.get(name)
    return tree


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [] if value is None or value == "" else [value]


def path_in(text: str) -> FieldPath:
    """A path as a user writes it: names between slashes, with or without prefixes."""
    return tuple(re.sub(r"^(@?)[\w.-]+:(?=\w)", r"\1", name) for name in text.strip().strip("/").split("/"))


def shown(path: FieldPath) -> str:
    return "/".join(name for name in path if name != TEXT)


def key_at(tree: Any, path: FieldPath) -> str:
    """Empty where the record has nothing there that could be a key."""
    value = next(iter(as_list(at_path(tree, path))), "")
    value = value.get(TEXT, "") if type(value) is dict else value
    return "" if value is None or type(value) in (list, dict) else key_text(value)
