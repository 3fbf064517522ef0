"""Which of the server's fields stands for each one that was sent, and how the two are compared."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from orchestrate.connectors.soap.schema import SchemaNode
from orchestrate.connectors.workday import read_back as workday
from orchestrate.reconcile.local import Spellings
from orchestrate.reconcile.trees import TEXT, FieldPath, as_list, at_path, leaves, shown
from orchestrate.reconcile.values import Typing

_DEEPEST_ROOT = 5
_TEXT_TYPES = ("string", "normalizedString", "token", "anyURI", "base64Binary", "NMTOKEN", "NCName", "ID")
_OF_A_CODE = {
    "id",
    "ids",
    "key",
    "code",
    "no",
    "number",
    "version",
    "ref",
    "reference",
    "account",
    "sku",
    "zip",
}
_OF_AN_AMOUNT = {
    "amount",
    "total",
    "price",
    "salary",
    "balance",
    "debit",
    "credit",
    "rate",
    "quantity",
    "qty",
}
_OF_A_TIME = {"date", "time", "at"}


class FieldRule(NamedTuple):
    paired: FieldPath | None  # The server's path for it, if that is not its own name.
    is_ignored: bool
    may_be_absent: bool  # The read-back has no such field, so it says nothing of it.
    is_id: bool  # One of a reference's ids.
    is_zero_if_absent: bool
    typing: Typing


class Sides(NamedTuple):
    """Some records of each side, from which the pairing is worked out."""

    sent: Sequence[Any]
    held: Sequence[Any]
    is_xml: bool  # What was sent.
    is_held_as_xml: bool
    is_workday: bool


def paths_in(trees: Sequence[Any], root: FieldPath = ()) -> set[FieldPath]:
    return {path for tree in trees for path, _ in leaves(at_path(tree, root))}


def _under(paths: Collection[FieldPath], root: FieldPath) -> set[FieldPath]:
    return {path[len(root) :] for path in paths if path[: len(root)] == root}


def _holders(trees: Sequence[Any], path: FieldPath) -> list[dict[str, Any]]:
    return [found for tree in trees if type(found := at_path(tree, path)) is dict]


def _roots(trees: Sequence[Any], root: FieldPath = ()) -> Iterator[FieldPath]:
    """Each place, from the top down, at which a record's own fields may start."""
    yield root
    members = [member for holder in _holders(trees, root) for member in holder.items()]
    repeated = {name for name, value in members if type(value) is list}
    names = {name: None for name, value in members if type(value) is dict and name not in repeated}
    for name in names if len(root) < _DEEPEST_ROOT else ():
        yield from _roots(trees, (*root, name))


def _only_wraps(sides: Sides, root: FieldPath) -> bool:
    """Whether the way down to this root passes no data."""
    for depth, name in enumerate(root):
        names = {each for holder in _holders(sides.sent, root[:depth]) for each in holder}
        is_data = sides.is_workday and workday.holds_the_data(root[: depth + 1])
        if not is_data and {each for each in names if each[0] != "@" and each != "Header"} != {name}:
            return False
    return True


class Pairing:
    """`ours` and `theirs` lead to where the record's own fields start on each side."""

    def __init__(
        self, sides: Sides, fields: Mapping[FieldPath, FieldPath], ignored: Collection[FieldPath]
    ) -> None:
        self._sides, self._fields, self._ignored = sides, dict(fields), set(ignored)
        self._passed_over: set[FieldPath] = set()
        self._rules: dict[FieldPath, FieldRule] = {}
        self.not_compared: dict[FieldPath, None] = {}
        self.spellings = Spellings()
        self.is_all_json = False  # Then what both sides give as a string is one.
        self.amounts: set[FieldPath] = set()
        self.schema: SchemaNode | None = None  # Of the element at `ours`.
        self.lacks_fields = bool(fields)  # The read-back is a report of some fields, not the whole record.
        self._every_sent, self.every_held = paths_in(sides.sent), paths_in(sides.held)
        self.is_journal = sides.is_workday and any(
            workday.JOURNAL_LINES_HELD in path for path in self.every_held
        )
        if self.is_journal:
            self._fields = workday.JOURNAL_FIELDS | self._fields
            self._ignored |= workday.NOT_IN_A_JOURNAL
        self.ours, self.theirs, self.shared = self._aligned()
        self.sent_paths = _under(self._every_sent, self.ours)
        self._held_paths = {
            path[: at + 1] for path in _under(self.every_held, self.theirs) for at in range(len(path))
        }
        for path in self._every_sent:
            if path[: len(self.ours)] != self.ours and (outside := self._outside(path)):
                self.not_compared[outside] = None

    def fields_not_compared(self) -> list[FieldPath]:
        """Workday's version is that of the service, and no field of a record."""
        return [path for path in self.not_compared if not (self._sides.is_workday and path == ("@version",))]

    def _outside(self, path: FieldPath) -> FieldPath:
        depth = next((at for at, name in enumerate(self.ours) if path[at : at + 1] != (name,)), 0)
        return path[depth : depth + 1]

    def _aligned(self) -> tuple[FieldPath, FieldPath, int]:
        """The roots under which the most fields are shared, and how many those are."""
        sides = self._sides
        ours = [root for root in _roots(sides.sent) if _only_wraps(sides, root)]
        theirs = list(_roots(sides.held))
        # An XML record's root is a name for the whole, and no field.
        ours = ours[1:] if sides.is_xml and ours[1:] else ours
        theirs = theirs[1:] if sides.is_held_as_xml and theirs[1:] else theirs
        sent = {root: {self.counterpart(path) for path in _under(self._every_sent, root)} for root in ours}
        held = {root: _under(self.every_held, root) for root in theirs}
        scores = {(mine, its): len(sent[mine] & held[its]) for mine in ours for its in theirs}
        best = max(scores, key=scores.__getitem__)
        return *best, scores[best]

    def pair_columns(self, columns: Mapping[FieldPath, str]) -> None:
        """For a flat read-back: pair each field with the one column that has its name, or its source's."""
        held = {_squashed(path[0]): path for path in self._held_paths if len(path) == 1}
        sent = {path for tree in self._sides.sent for path in _single_paths(at_path(tree, self.ours))}
        own = {path: next(name for name in reversed(path) if name != TEXT) for path in sent}
        for names in (own, {path: columns.get(path, "") for path in sent}):
            spelled = [_squashed(name) for name in names.values()]
            for path, name in zip(names, spelled, strict=True):
                is_open = path not in self._held_paths and self._paired(path) is None
                if is_open and name in held and spelled.count(name) == 1:
                    self._fields[path] = held[name]
                    self.shared += 1

    def pass_over(self, paths: Collection[FieldPath]) -> None:
        """Do not compare these very fields, though others may end like them."""
        self._passed_over.update(paths)

    @property
    def has_pairs(self) -> bool:
        return bool(self._fields)

    def _paired(self, path: FieldPath) -> FieldPath | None:
        return next((self._fields[path[at:]] for at in range(len(path)) if path[at:] in self._fields), None)

    def counterpart(self, path: FieldPath) -> FieldPath:
        """The server's path for one of ours."""
        theirs: FieldPath = ()
        for depth, name in enumerate(path, 1):
            paired = self._paired(path[:depth])
            is_under_a_pair = depth > 1 and self._paired(path[: depth - 1]) is not None
            theirs = (*theirs, name) if paired is None else theirs + paired if is_under_a_pair else paired
        return theirs

    def places_of(self, path: FieldPath) -> list[FieldPath]:
        """Where in a server's record the value of a field may be."""
        theirs, paired = self.counterpart(path), self._paired(path) or ()
        found = [self.theirs + theirs, self.theirs + self.counterpart(path[:-1]) + paired, paired]
        return [each for each in found[: 3 if paired else 1] if each in self.every_held]

    def rule(self, path: FieldPath) -> FieldRule:
        if (rule := self._rules.get(path)) is None:
            name, paired = path[-1] if path else "", self._paired(path)
            is_instruction = path in self._passed_over or (
                self._sides.is_workday and name in workday.INSTRUCTIONS
            )
            leads_to_a_pair = any(
                self._paired(each[: at + 1])
                for each in self._sent_below(path)
                for at in range(len(path), len(each))
            )
            is_absent = self.counterpart(path) not in self._held_paths
            rule = self._rules[path] = FieldRule(
                paired,
                any(path[at:] in self._ignored for at in range(len(path))) or (is_instruction and not paired),
                self.lacks_fields and is_absent and not (paired or leads_to_a_pair),
                name.startswith("ID["),
                self.is_journal and name in workday.JOURNAL_AMOUNTS,
                self._typing(path),
            )
        return rule

    def _sent_below(self, path: FieldPath) -> Iterator[FieldPath]:
        every = self.sent_paths if self.lacks_fields else ()
        return (each for each in every if each[: len(path)] == path)

    def _typing(self, path: FieldPath) -> Typing:
        names = [name for name in path if name != TEXT]
        if not names or names[-1].startswith("ID["):
            return "text"
        if (node := node_at(self.schema, names)) and node.base:
            return "text" if node.base in _TEXT_TYPES else "typed"
        words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", names[-1])]
        if words and words[-1] in _OF_A_CODE and path not in self.amounts:
            return "text"
        is_a_value = path in self.amounts or not (_OF_AN_AMOUNT | _OF_A_TIME).isdisjoint(words)
        return "string" if self.is_all_json and not is_a_value else "untyped"

    def objections(self, record: Any) -> Iterator[tuple[FieldPath, Any, Any, None, str]]:
        """What else shows that the server does not hold the record as it was sent."""
        if self.is_journal:
            ids = at_path(record, (*self.theirs, workday.JOURNAL_STATUS))
            statuses = (value for path, value in leaves(ids) if path[-1:] != ("ID[WID]",) and value)
            if (status := max(statuses, default="", key=workday.is_loaded)) and not workday.is_loaded(status):
                yield (workday.JOURNAL_STATUS,), None, status, None, "a journal in this status is not loaded"

    def unused(self, declared: Collection[FieldPath]) -> list[str]:
        """The declared paths that name no field of any record that was compared."""
        met = [*self._rules, *self._every_sent]
        ends = {path[at:end] for path in met for at in range(len(path)) for end in range(at, len(path) + 1)}
        return [shown(path) for path in declared if path not in ends]


def node_at(node: SchemaNode | None, names: Sequence[str]) -> SchemaNode | None:
    for name in names:
        members = node.members if node else ()
        node = next((each for each in members if "@" * (each.kind == "attribute") + each.name == name), None)
    return node


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _single_paths(tree: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The paths of the values that are in no repeated part."""
    for name, member in tree.items() if type(tree) is dict else ():
        if type(member) is dict:
            yield from _single_paths(member, (*path, name))
        elif len(as_list(member)) < 2:
            yield (*path, name)
