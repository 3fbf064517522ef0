"""The source column of each field, read from the template or the mapping table that writes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from orchestrate.expressions import Expression, TextTemplate, Usage
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.templates.parser import Each, Hole, If, Pieces, Text, With
from orchestrate.mapping.outline import MappedValue, RequestPart
from orchestrate.reconcile.trees import FieldPath

_HOLE = re.compile("\0([^\0]*)\0")
_XML = re.compile(r"""<(/?)(?:[\w.-]+:)?([\w.-]+)((?:"[^"]*"|'[^']*'|[^>"'])*)>|\0[^\0]*\0""")
_ATTRIBUTE = re.compile(r"""([\w.-]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
_JSON = re.compile(r'"((?:[^"\\\0]|\\.)*)"\s*:|"(?:[^"\\]|\\.)*"|[{}]|\0[^\0]*\0')
_NOT_OF_A_RECORD = ("inputs", "data", "tenant", "documents")


def columns_in(templates: Iterable[TextTemplate | None], groups: dict[str, str]) -> dict[FieldPath, str]:
    """By a field's path from the top, the columns that it is made from. `groups` has each named key's."""
    text = "".join(piece for each in templates if each for piece in _marked(each.tree, groups))
    found: dict[FieldPath, dict[str, None]] = {}
    for path, written in _in_xml(text) if text.lstrip().startswith("<") else _in_json(text):
        for names in _HOLE.findall(written):
            found.setdefault(path, {}).update(dict.fromkeys(filter(None, names.split("\1"))))
    return {path: ", ".join(names) for path, names in found.items() if names}


def mapped_columns(request: RequestPart) -> dict[FieldPath, str]:
    """The same for a mapping table, from the request down and from the record's element down."""
    found: dict[FieldPath, dict[str, None]] = {}
    for top in (request, *(part for part in request.walk() if part.is_record)):
        for path, value in _mapped(top, ()):
            parts = "".join(f"{each.text}/" for each in value.part if each.is_column)
            named = [parts + value.text] if value.is_column else []
            if value.is_expression:
                named = list(columns_read(Expression(value.text).tree, {}))
            found.setdefault(path, {}).update(dict.fromkeys(filter(None, named)))
    return {path: ", ".join(names) for path, names in found.items() if names}


def _mapped(part: RequestPart, above: FieldPath) -> Iterator[tuple[FieldPath, MappedValue]]:
    name = "@" * part.is_attribute + part.name.rpartition(":")[2]
    types = (each.value for each in part.parts if each.name.rpartition(":")[2] == "type")
    if part.is_id and (id_type := next(types, None)):
        name = f"ID[{id_type.text}]"
    path = (*above, name) if name else above
    if part.value:
        yield path, part.value
    for inner in part.parts:
        yield from _mapped(inner, path)


def columns_read(tree: Term, groups: dict[str, str]) -> Iterator[str]:
    for path in Usage(tree).paths:
        if path[0] == "batch" and path[1:2] != ("first",):
            yield groups.get(path[-1], "")
        elif "item" in path[:3] or path[0] not in _NOT_OF_A_RECORD:
            start = path.index("item") + 1 if "item" in path[:3] else 1 + (path[0] == "batch")
            yield "/".join(path[start:])


def _marked(node: Term, groups: dict[str, str]) -> Iterator[str]:
    """The template's text, with each block's body once, and each hole's columns between NULs."""
    if isinstance(node, Text):
        yield node.text
    elif isinstance(node, Hole):
        yield "\0{}\0".format("\1".join(columns_read(node.parts[0], groups)).replace('"', ""))
    elif isinstance(node, Pieces | If | Each | With):
        bodies = (
            node.parts[1:]
            if isinstance(node, If)
            else node.parts
            if type(node) is Pieces
            else node.parts[-1:]
        )
        for body in bodies:
            yield from _marked(body, groups)


def _in_xml(text: str) -> Iterator[tuple[FieldPath, str]]:
    path: list[str] = []
    for token in _XML.finditer(text):
        closes, name, rest = token.groups()
        if name is None:
            yield tuple(path), token[0]
        elif closes:
            del path[-1:]
        else:
            attributes = {each: value for each, _, value in _ATTRIBUTE.findall(rest)}
            path.append(f"ID[{attributes['type']}]" if name == "ID" and "type" in attributes else name)
            yield from (((*path, f"@{each}"), value) for each, value in attributes.items())
            if rest.endswith("/"):
                path.pop()


def _in_json(text: str) -> Iterator[tuple[FieldPath, str]]:
    path: list[str] = []
    for token in _JSON.finditer(text):
        if token[0] == "{":
            path.append("")
        elif token[0] == "}":
            del path[-1:]
        elif token[1] is not None and path:
            path[-1] = token[1]
        else:
            yield tuple(path), token[0]
