"""What expressions and templates read, found without running them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from orchestrate.data import Field, PathUse
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.evaluation import (
    RECORD_CONVERSIONS,
    Binary,
    Bound,
    Index,
    Invocation,
    Lenient,
    Member,
    Term,
    text_literal,
)
from orchestrate.expressions.functions import is_method, overloads
from orchestrate.expressions.functions.paths import LEAF_READERS
from orchestrate.expressions.numbers import is_number_pattern

Names = tuple[str, ...]  # A chain of names, such as ("data", "Send", "handle").
_OWN_RECORD = (("item",), ("batch", "first"))


class Usage:
    """The names, fields and functions that some trees use."""

    def __init__(self, *trees: Term, functions: Iterable[object] = ()) -> None:
        self.trees = trees
        self._nodes = [node for tree in trees for node in tree.walk()]
        self.calls = [node for node in self._nodes if isinstance(node, Invocation)]
        self.functions = [node.function for node in self._nodes if isinstance(node, PythonFunction)]
        self.functions += filter(callable, functions)

    @cached_property
    def paths(self) -> dict[Names, Term]:
        """Each longest chain of names, with the node at which it is first read."""
        found: dict[Names, Term] = {}
        pending = list(reversed(self.trees))
        while pending:
            node = pending.pop()
            if isinstance(node, PythonFunction):
                found |= {(name,): node for name in node.names_read}
            elif node.path:
                found.setdefault(node.path, node)
            else:
                pending += reversed(node.parts)
        return found

    @cached_property
    def is_constant(self) -> bool:
        """Whether the value is the same in every scope."""
        return not (self.functions or self.paths) and all(call.is_method for call in self.calls)

    @cached_property
    def outputs(self) -> list[Names]:
        """The (step, output) of each `data.step.output`, sorted. Where all of a step is read, (step,)."""
        return sorted({path[1:3] for path in self.paths if path[0] == "data" and path[1:]})

    def reads(self, *start: str) -> bool:
        """Whether some chain of names starts with these."""
        return any(path[: len(start)] == start for path in self.paths)

    def uses(self, *names: str) -> bool:
        """Whether a field or a method of one of these names is taken from any value but `inputs`."""
        return any(
            node.name.lstrip(".") in names and node.path[:-1] != ("inputs",)
            for node in self._nodes
            if isinstance(node, Invocation | Member)
        )

    def may_use(self, *names: str) -> bool:
        """Like `uses`, but also true if a Python function or a computed key hides what is read."""
        keys = (text_literal(node) for node in self._nodes)
        is_indexed = any(isinstance(node, Index) for node in self._nodes)
        return bool(self.functions) or self.uses(*names) or (is_indexed and any(key in names for key in keys))

    def reads_of_batch(self, names: Collection[str], surely: bool) -> bool:
        """Whether one of these fields of `batch` is read. Unless `surely`, a Python function may read any."""
        in_code = (
            getattr(getattr(function, "__code__", None), "co_names", ()) for function in self.functions
        )
        if any(not surely or {*names} & {*found} for found in in_code):
            return True
        return any(self.reads("batch", name) for name in names)

    def allows_absence(self, path: Names) -> bool:
        """Whether a chain is tested for, as with `.orElse` or `isDataDefined`."""
        guarded = Usage(*(call.parts[0] for call in self.calls if isinstance(call, Lenient))).paths
        asked = (("data", *map(text_literal, c.parts)) for c in self.calls if c.name == "isDataDefined")
        return any(path[: len(tested)] == tested for tested in (*guarded, *asked))

    def first_value_reads(self) -> Iterator[tuple[Invocation, str]]:
        """Each call that takes the first value at a literal path, with that path."""
        for call in self.calls:
            is_read = call.name in LEAF_READERS and not call.name.startswith(".is")
            if is_read and (path := text_literal(call.arguments[0])) is not None:
                yield call, path

    def document_paths(self) -> dict[Field, PathUse]:
        """Each literal XPath and JSONPath that is read from any value, and each field with a default."""
        reads: dict[Field, list[Invocation]] = {}
        for call in self.calls:
            path = text_literal(call.parts[1]) if call.is_method and call.arguments else None
            if path and (kinds := {"XPath", "JsonPath"}.intersection(call.candidates[0].types[1:2])):
                reads.setdefault(Field(kinds.pop().lower(), (path,)), []).append(call)
        tests = [call.parts[0] for call in self.calls if isinstance(call, Lenient) and call.name != ".orElse"]
        tests += [call for call in self.calls if call.name.startswith((".is", ".exists", ".count"))]
        tested = tuple(field.parts[0] for field, calls in reads.items() if {*calls} & {*tests})
        return self._defaulted_fields() | {
            field: PathUse(
                all(call.name in LEAF_READERS for call in calls),
                not field.parts[0].startswith(tested) and any(c.parts[0].path in _OWN_RECORD for c in calls),
            )
            for field, calls in reads.items()
        }

    def _defaulted_fields(self) -> dict[Field, PathUse]:
        """The record's fields that have a default, which would hide that they are never there."""
        lenient = [call for call in self.calls if isinstance(call, Lenient)]
        tested = {call.parts[0].path for call in lenient if call.name != ".orElse"}
        return {
            Field.named(*path[len(record) :]): PathUse(True, True)
            for path in (call.parts[0].path for call in lenient)
            for record in _OWN_RECORD
            if path[: len(record)] == record and path != record and path not in tested
        }

    def date_patterns(self) -> Iterator[tuple[Term, str, bool]]:
        """Each literal date pattern, with its node, and whether it reads a date with no century given."""
        for call in self.calls:
            reads = call.name == ".toDate" or call.name.endswith(".parse")
            pattern = text_literal(call.parts[1]) if call.parts[1:] else None
            if pattern and (reads or (call.name == ".format" and not is_number_pattern(pattern))):
                last = text_literal(call.parts[-1])
                yield call.parts[1], pattern, reads and last is not None and not last.isdigit()

    def fields(self, loop_name: str) -> tuple[tuple[Field, ...], bool]:
        """The fields that a loop's source must give for a chunk, and whether it must give whole records."""
        record = RecordUsage(loop_name)
        needs = dict.fromkeys(need for tree in self.trees for need in record.needs(tree))
        return tuple(need for need in needs if need is not None), None in needs

    def additions(self) -> Iterator[str]:
        """The names, fields and functions that Workday's own language lacks."""
        yield from (f'the name "{root}"' for root in ("item", "batch", "inputs") if self.reads(root))
        for node in self._nodes:
            if isinstance(node, Invocation) and all(candidate.addition for candidate in node.candidates):
                yield f"the function {node.name.lstrip('.')}"
            elif isinstance(node, Member) and not (node.path[:1] == ("data",) and len(node.path) <= 3):
                candidates = overloads(f".{node.name}", 0)
                if all(candidate.addition for candidate in candidates):
                    yield f"the {'function' if candidates else 'field'} {node.name}"


def wanted_as(node: Term, at: int) -> str | None:
    """Whether a node always takes its part at this position as a "Number", or as a "Moment"."""
    if isinstance(node, Binary):
        return "Number" if node.symbol in "-*/%" else None
    if not isinstance(node, Invocation | Member) or (isinstance(node, Member) and node.is_field()):
        return node.wants
    name = node.name if isinstance(node, Invocation) else f".{node.name}"
    if at == 0 and name == ".toNumber" and len(node.parts) == 1:
        return "Number"
    if (
        at == 0
        and name == ".format"
        and (pattern := text_literal(node.parts[-1 if len(node.parts) < 3 else 1]))
    ):
        return "Number" if is_number_pattern(pattern) else "Moment"
    candidates = overloads(name, len(node.parts) - name.startswith("."))
    types = {found.types[min(at, len(found.types) - 1)].replace("Whole", "Number") for found in candidates}
    return types.pop() if types in ({"Number"}, {"Moment"}) else None


def stands_for(node: Term, chains: Collection[Names]) -> bool:
    """Whether a node is one of these chains, perhaps taken as XML or JSON, or picked from `documents`."""
    node = _without(node, "asXML", "asJSON")
    picked = _without(node, "labels", "name", "get")
    return node.path in chains or (picked.path == ("documents",) and picked.path in chains)


def _without(node: Term, *methods: str) -> Term:
    while isinstance(node, Invocation | Member) and node.name.lstrip(".") in methods:
        node = node.parts[0]
    return node


class RecordUsage:
    """How the nodes of a tree depend on the record of one loop."""

    def __init__(self, loop_name: str) -> None:
        self.loop_name = loop_name
        self._roots = (("item",), ("data", loop_name, "item"))

    def is_record(self, node: Term) -> bool:
        return node.path in self._roots

    def needs_own_scope(self, node: Term) -> bool:
        """Whether a node may reach the record by a way that cannot be seen in the tree."""
        if isinstance(node, Invocation):
            return node.name in ("data", "isDataDefined")
        return isinstance(node, PythonFunction) or node.path in (("data",), ("data", self.loop_name))

    def varies(self, node: Term) -> bool:
        if node.path:
            return self.needs_own_scope(node) or node.path[:1] in self._roots or node.path[:3] in self._roots
        is_random = isinstance(node, Invocation) and node.name.startswith("random.")
        return is_random or self.needs_own_scope(node) or any(map(self.varies, node.parts))

    def field(self, node: Term) -> Field | None:
        """The one read from the record that a node starts with, if a source can do it for a chunk."""
        if isinstance(node, Invocation) and node.name in LEAF_READERS and self.is_record(node.parts[0]):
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

    def needs(self, node: Term) -> Iterator[Field | None]:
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
