"""The column evaluator inside #each: a row for each member of each record's list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from orchestrate.data import Document, Row, picked
from orchestrate.errors import EvaluationError
from orchestrate.expressions.columns import Column, Columns, kinds_in, picked_from
from orchestrate.expressions.evaluation import Local, Member, Term
from orchestrate.expressions.evidence import any_needs_its_column
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.usage import RecordUsage
from orchestrate.expressions.values import traced


class _MemberUsage(RecordUsage):
    """No source gives the fields of a member, so nothing counts as a field or a record."""

    def __init__(self, outer: RecordUsage, key: str) -> None:
        self._outer, self._key, self.loop_name = outer, key, outer.loop_name

    def is_record(self, node: Term) -> bool:
        return False

    def needs_own_scope(self, node: Term) -> bool:
        return self._outer.needs_own_scope(node)

    def varies(self, node: Term) -> bool:
        names = (part.name for part in node.walk() if isinstance(part, Local))
        return self._key in names or self._outer.varies(node)


class Members(Columns):
    """Each value is what its member would give alone."""

    def __init__(self, outer: Columns, owners: Sequence[int], key: str, members: Column) -> None:
        """`owners` has the position in `outer` of each member's record."""
        self._outer, self._owners, self._key, self._members = outer, owners, key, members
        self.scope, self.count = outer.scope.replace(conventions=None), len(members)
        self.reads = _MemberUsage(outer.reads, key)
        self._known: dict[Term, Column] = {}

    def some(self, positions: Sequence[int]) -> Members:
        return Members(
            self._outer, picked(self._owners, positions), self._key, picked(self._members, positions)
        )

    def scopes(self) -> Iterator[Scope]:
        outer = picked(list(self._outer.scopes()), self._owners)
        return (
            scope.child(**{self._key: member}) for scope, member in zip(outer, self._members, strict=True)
        )

    def of(self, node: Term) -> Column:
        if node not in self._known:
            self._known[node] = self._worked_out(node)
        return self._known[node]

    def _worked_out(self, node: Term) -> Column:
        outer = self._outer
        if not (self.count and self.reads.varies(node)):
            return super().of(node)
        if isinstance(node, Local) and node.name == self._key:
            return self._members
        if isinstance(node, Local) or node.path == ("item",) or (node.path and isinstance(outer, Members)):
            return picked_from(outer.of(node), self._owners)
        if node.path and node.path[0] != "item":
            return picked_from(outer.for_each_record(node, node.evaluate), self._owners)
        return self._field(node) if isinstance(node, Member) else super().of(node)

    def _matches(self, records: Column, side: str) -> Column | None:
        """A side's list of matches in each joined record, if all have one and come from one place."""
        if not all(hasattr(kind, "holds_records") for kind in kinds_in(records)):
            return None
        found, places = [each.get(side) for each in records], {getattr(e, "_place", None) for e in records}
        if kinds_in(found) != {list} or len(places) > 1 or None in places:
            return None
        traced(self.scope, records[0], (side,), list(chain.from_iterable(found)))
        return found

    def _field(self, node: Member) -> Column:
        target = node.parts[0]
        # Members of an XML document are read as one chain, not one after the other.
        if isinstance(target, Member) and any(
            issubclass(k, Document) for k in kinds_in(self.of(target.parts[0]))
        ):
            return self.for_each_record(node, node.evaluate)
        if kinds_in(rows := self.of(target)) == {Row}:
            with suppress(EvaluationError):
                cells = self._cells("String", rows, node.name)
                if cells is not None and not any_needs_its_column(cells):
                    return cells
        elif (matches := self._matches(rows, node.name)) is not None:
            return matches
        return self._applied(node, [rows])
