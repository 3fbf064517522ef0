"""How an operation takes records: many to a request, as the lines of one document, or singly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import id_of, stem
from orchestrate.errors import FlowError
from orchestrate.mapping.outline import imported
from orchestrate.scaffold.matching import Matching
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import IDENTIFIERS, meaning, squashed, words

_LINES = ("line", "lines", "replacement")
_ITEMS = ("item", "items", "row", "rows")  # The lines of a document, or just as well the records of a batch.


class RequestShape(NamedTuple):
    kind: Literal["list", "lines", "single"]
    record: SchemaNode  # The element that one record becomes.
    key: Column | None  # What identifies a record or, with lines, their document.


def shape_of(root: SchemaNode, matching: Matching, columns: list[Column]) -> RequestShape:
    """Records that have parts of their own are never the lines of a document."""
    nodes = [spot.node for spot, column in matching.placed.items() if not column.part]
    holding = Counter(step for node in nodes for step in node.path[1:] if step.repeats and not id_of(step))
    lists = sorted(holding, key=lambda node: (-holding[node], len(node.path)))
    may_be_lines = [] if any(column.part for column in columns) else [n for n in lists if n.base is None]
    if data := imported(root):
        return _import_shape(root, *data, may_be_lines, matching, columns)
    everything = [node for node in lists if holding[node] == len(nodes)]
    whole = next((node for node in everything if _is_the_batch(node)), None)
    for lines in may_be_lines:
        key, is_named = _key(lines.path[:-1], matching, columns), _is_named(lines, _LINES + _ITEMS)
        is_foreign = lines not in everything and lines.namespace != NAMESPACE
        if key and (is_named or (is_foreign and _is_shared(key))):
            return RequestShape("lines", lines, key)
        if is_named and whole is None:
            raise _cannot_group(lines)
    holders = [*matching.essential, *(whole.path if whole else ())]
    return RequestShape("list" if whole else "single", whole or root, _key(holders, matching, columns))


def _import_shape(
    root: SchemaNode,
    data: SchemaNode,
    is_document: bool,
    lists: list[SchemaNode],
    matching: Matching,
    columns: list[Column],
) -> RequestShape:
    """Follow the rule by which the import's messages will be read."""
    key = _key([*matching.essential, data] if not is_document else data.path, matching, columns)
    if not is_document:
        return RequestShape("list", data, key)
    inside = (node for node in lists if node.holder is data)
    if (lines := next((node for node in inside if "attachment" not in words(node.name)), None)) is None:
        return RequestShape("single", root, key)
    if key is None:
        raise _cannot_group(lines)
    return RequestShape("lines", lines, key)


def _is_named(node: SchemaNode, names: tuple[str, ...]) -> bool:
    """Whether a list has one of these names, and is not merely a detail deep in a record."""
    is_a_detail = "address" in words(node.name) or (node.namespace == NAMESPACE and len(node.path) > 3)
    return not is_a_detail and not set(words(node.name)).isdisjoint(names)


def _is_shared(key: Column) -> bool:
    """Whether so many rows share a key that they cannot be mistakes."""
    return 3 * len(set(key.sample)) <= 2 * len(key.sample)


def _is_the_batch(node: SchemaNode) -> bool:
    """Whether its occurrences are records in their own right, and not, say, the emails of one person."""
    root, *wrappers = node.path[:-1]
    if any(len(wrapper.elements) > 1 for wrapper in wrappers):
        return False
    return len(root.elements) == 1 or (root.namespace != NAMESPACE and not _is_named(node, _LINES))


def _key(holders: Sequence[SchemaNode], matching: Matching, columns: list[Column]) -> Column | None:
    """The column that is the ID or number of one of these elements, whether or not it found a place."""
    subjects = {word for holder in holders for word in meaning(holder.name)}
    subjects |= {"accounting"} if "journal" in subjects else set()  # Any journal's id is called so.

    def identifies(name: str) -> bool:
        said, marks = set(meaning(name)), IDENTIFIERS | {"code"}
        return bool(said & marks) and said <= subjects | marks

    placed = [
        column
        for spot, column in matching.placed.items()
        if spot.node.holder in holders and identifies(spot.node.name) and column.filled and not column.part
    ]
    unplaced = [
        column
        for column in columns
        if column.label in matching.unplaced
        and not column.repeats
        and (identifies(column.label) or squashed(column.label) in subjects - {"data", "request"})
    ]
    ranked = (placed or unplaced) or [column for column in columns if column.is_a_link]
    return min(ranked, key=lambda column: "id" not in words(column.label), default=None)


def _cannot_group(lines: SchemaNode) -> FlowError:
    header = next(node for node in reversed(lines.path[:-1]) if len(node.members) > 1 or not node.parent)
    name = " ".join(word for word in words(stem(header.name)) if word not in ("request", "high", "volume"))
    return FlowError(
        f"a request holds one {header.name} with its lines ({lines.name}), but no column says which rows "
        f'belong together. Add a column "{name} id", or give that name to the column that does.',
        code="no_group",
    )
