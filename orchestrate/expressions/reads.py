"""What a tree reads from a loop's record, found without running it."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrate.data import Field
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.functions import is_method
from orchestrate.expressions.functions.paths import LEAF_READERS
from orchestrate.expressions.members import RECORD_CONVERSIONS
from orchestrate.expressions.nodes import Bound, Call, Member, Node
from orchestrate.expressions.parser import text_literal


class Reads:
    """How the nodes of a tree depend on the record of one loop."""

    def __init__(self, loop_name: str) -> None:
        self.loop_name = loop_name
        self._roots = (("item",), ("data", loop_name, "item"))

    def is_record(self, node: Node) -> bool:
        return node.path in self._roots

    def needs_own_scope(self, node: Node) -> bool:
        """Whether a node may reach the record by a way that cannot be seen in the tree."""
        if isinstance(node, Call):
            return node.name in ("data", "isDataDefined")
        return isinstance(node, PythonFunction) or node.path in (("data",), ("data", self.loop_name))

    def varies(self, node: Node) -> bool:
        if node.path:
            return self.needs_own_scope(node) or node.path[:1] in self._roots or node.path[:3] in self._roots
        is_random = isinstance(node, Call) and node.name.startswith("random.")
        return is_random or self.needs_own_scope(node) or any(map(self.varies, node.parts))

    def field(self, node: Node) -> Field | None:
        """The one read from the record that a node starts with, if a source can do it for a chunk."""
        if isinstance(node, Call) and node.name in LEAF_READERS and self.is_record(node.parts[0]):
            path = text_literal(node.parts[1])
            return None if path is None else LEAF_READERS[node.name].field(path)
        names: list[str] = []
        while isinstance(node, Member) and not self.is_record(node):
            names.insert(0, node.name)
            if self._may_be_function(node):
                return None
            node = node.parts[0]
        return Field.named(*names) if names and self.is_record(node) else None

    def _may_be_function(self, member: Member) -> bool:
        if member.quoted:
            return False
        if self.is_record(member.parts[0]):
            return member.name in RECORD_CONVERSIONS
        # `name` is a field far more often than a document's name. Where it is not, `Columns` tries again.
        return is_method(member.name) and member.name != "name"

    def needs(self, node: Node) -> Iterator[Field | None]:
        """The fields that a tree reads, and None if it needs whole records."""
        if not self.varies(node):
            return
        if (field := self.field(node)) is not None:
            yield field
            parts = node.parts[2:]
        elif self.is_record(node) or self.needs_own_scope(node) or isinstance(node, Bound):
            yield None
            return
        else:
            parts = node.parts
        for part in parts:
            yield from self.needs(part)
