"""Finding the place in a request that each column is named for."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday.conventions import NAMESPACE
from orchestrate.connectors.workday.references import is_for_updates, stem, type_attribute
from orchestrate.scaffold import workday
from orchestrate.scaffold.profile import Column
from orchestrate.scaffold.words import FILLERS, UNUSUAL, VAGUE, spellings, squashed, words

SEARCHED_NODES = 20_000
SAME_NAME, LIKE_NAME, ID_TYPE = range(3)


class _Cost(NamedTuple):
    """How poorly a column fits a place. The lowest wins."""

    likeness: int
    is_unusual: bool
    opened: int  # Optional elements around it that no other column needs.
    is_optional: bool
    depth: int


def where(node: SchemaNode) -> str:
    """Name a node by the end of its path. A reference stands for its ID."""
    path = node.path[:-1] if type_attribute(node) else node.path
    names = [f"@{part.name}" if part.kind == "attribute" else part.name for part in path[1:] or path]
    return "/".join(names if len(names) < 4 else ["...", *names[-3:]])


class Matching:
    """Gives each column at most one place, starting with the least doubtful."""

    def __init__(self, root: SchemaNode, columns: list[Column], records: int) -> None:
        self.placed: dict[SchemaNode, Column] = {}
        self.unplaced: dict[str, str] = {}  # The reason, by the column's label.
        self.essential = list(_essential(root))
        self._records, self._used = records, set(self.essential)
        self._columns = [column for column in columns if not column.repeats]
        for column in columns:
            if column.repeats:
                self.unplaced[column.label] = "it repeats inside a record, so it needs an {{#each}}"
        self.slots = [node for node in islice(_shallowest_first(root), SEARCHED_NODES) if _is_slot(node)]
        fits = [(column, self._fits(column)) for column in self._columns]
        for column, places in sorted(fits, key=lambda fit: _doubtfulness(*fit)):
            if reason := self._place(column, places):
                self.unplaced[column.label] = reason

    def second_use(self, node: SchemaNode) -> Column | None:
        """Find a column to use again for a required place, as one country serves a name and an address."""
        specific = (column for column in self._columns if not _is_vague(column))
        return next((c for c in specific if _likeness(c, node) in (SAME_NAME, LIKE_NAME)), None)

    def _fits(self, column: Column) -> dict[SchemaNode, int]:
        found = {slot: likeness for slot in self.slots if (likeness := _likeness(column, slot)) is not None}
        if not _is_vague(column):
            return found
        return {
            s: like for s, like in found.items() if like == SAME_NAME or not _opened(s, set(self.essential))
        }

    def _place(self, column: Column, places: dict[SchemaNode, int]) -> str | None:
        """Place a column, or give the reason why it has no place."""
        costs = {slot: self._cost(slot, likeness) for slot, likeness in places.items()}
        ranked = sorted(costs, key=costs.__getitem__)
        if not ranked:
            return "nothing in the request has such a name"
        free = [slot for slot in ranked if not self._rival(slot, column, costs[slot])]
        if rival := self._rival(ranked[0], column, costs[ranked[0]]):
            free = [slot for slot in free if not (costs[slot].opened or costs[slot].is_unusual)]
            if not free:
                return f'"{rival.label}" has taken {where(ranked[0])} or its alternative'
        best = free[0]
        equals = [s for s in free if costs[s] == costs[best] and _holder(s) is not _holder(best)]
        if _is_vague(column) and costs[best].opened:
            return "its name is too general to tell where it belongs"
        if equals:
            return f"it could be {' or '.join(map(where, [best, *equals[:2]]))}; name it more fully"
        if best in self.placed:
            best = next(member for member in best.holder.twin().members if member.name == best.name)
        self.placed[best] = column
        self._used.update(best.ancestors)
        return None

    def _cost(self, slot: SchemaNode, likeness: int) -> _Cost:
        is_unusual = any(not UNUSUAL.isdisjoint(words(node.name)) for node in slot.path)
        opened = _opened(slot, self._used)
        return _Cost(likeness, is_unusual, opened, not _subject(slot).required, len(_subject(slot).path))

    def _rival(self, slot: SchemaNode, column: Column, cost: _Cost) -> Column | None:
        """Find the column that has taken this place, or a branch of the same choice that excludes it."""
        if slot in self.placed and not (cost.likeness == ID_TYPE and _subject(slot).repeats):
            return self.placed[slot]
        for other, rival in self.placed.items():
            shared = [node for node in slot.ancestors if node in other.ancestors][-1]
            if shared.kind == "choice" and shared.most == 1 and column.filled + rival.filled > self._records:
                return rival
        return None


def _essential(node: SchemaNode) -> Iterator[SchemaNode]:
    """Give the elements that every request has."""
    yield node
    blocks = [child for child in node.elements if child.base is None and not _is_reference(child)]
    is_only = len(blocks) == 1 and (node.parent is None or all(e.base is None for e in node.elements))
    for block in blocks:
        is_required = all(n.required and n.kind != "choice" for n in _down_to(block, node))
        if (is_only or is_required) and not block.is_recursive:
            yield from _essential(block)


def _down_to(node: SchemaNode, top: SchemaNode) -> tuple[SchemaNode, ...]:
    return (*node.ancestors[len(top.ancestors) + 1 :], node)


def _shallowest_first(root: SchemaNode) -> Iterator[SchemaNode]:
    waiting = deque([root])
    while waiting:
        yield (node := waiting.popleft())
        waiting.extend(member for member in node.members if not member.is_recursive)


def _is_slot(node: SchemaNode) -> bool:
    return bool(node.label) and node.fixed is None


def _is_reference(node: SchemaNode) -> bool:
    return any(map(type_attribute, node.elements))


def _subject(slot: SchemaNode) -> SchemaNode:
    return slot.holder if type_attribute(slot) else slot


def _holder(slot: SchemaNode) -> SchemaNode:
    return _subject(slot).holder


def _opened(slot: SchemaNode, used: set[SchemaNode]) -> int:
    return sum(not node.required and node not in used for node in _subject(slot).path[:-1])


def _doubtfulness(column: Column, places: dict[SchemaNode, int]) -> tuple[bool, int, int]:
    return _is_vague(column), -len(words(column.label)), len(places)


def _is_vague(column: Column) -> bool:
    return len(column.names) == 1 and squashed(column.label) in VAGUE


def _likeness(column: Column, slot: SchemaNode) -> int | None:
    name = column.names[-1]
    if is_for_updates(slot):
        return SAME_NAME if squashed(slot.label) in map(squashed, column.names) else None
    is_reference = type_attribute(slot) is not None
    holder = stem(_holder(slot).name)
    is_to_another = is_reference and len(slot.path) == 4 and stem(slot.label) != holder
    if is_to_another and squashed(name) == f"{squashed(holder)}id":
        return None  # "Position Budget ID" is the budget's own, and not that of its Position_Reference.
    own = {
        squashed(slot.label),
        squashed(stem(slot.label)) if is_reference else "",
        squashed(slot.label.removesuffix("_Data")),
    }
    is_everywhere = slot.namespace == NAMESPACE and slot.label == "ID"
    if len(column.names) > 1 and _reads_as(column.label, slot):
        return SAME_NAME
    if not is_everywhere and not own.isdisjoint(filter(None, map(squashed, spellings(name)))):
        return SAME_NAME if len(column.names) == 1 else LIKE_NAME
    if any(_reads_as(spelling, slot) for spelling in spellings(name)):
        return LIKE_NAME
    # An optional Referred_by_Worker_Reference takes an Employee_ID too, but is not what that column means.
    is_open = is_reference and (_subject(slot).required or "worktag" in slot.label.lower())
    return ID_TYPE if is_open and not _is_vague(column) and workday.id_type_named(slot, name) else None


def _reads_as(name: str, slot: SchemaNode) -> bool:
    """Whether the two names differ only in words that the elements around the place already say."""
    theirs, ours = set(words(name)), set(words(slot.label))
    if not (shared := theirs & ours):
        return False
    around = _subject(slot).path[:-1]
    context = {word for node in around for word in words(node.name)} - {"request"}
    if shared <= FILLERS and not theirs <= ours:
        context = set(words(_holder(slot).name))
    extra = {"code", "id"} if type_attribute(slot) and not shared <= FILLERS else set()
    return theirs <= ours | context | extra and ours <= theirs | context | FILLERS
