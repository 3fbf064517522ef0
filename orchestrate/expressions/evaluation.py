"""The tree that an expression is parsed into, and its value in one scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from orchestrate.data import Document, Row, read_field
from orchestrate.data.row import Cell
from orchestrate.errors import EvaluationError, MissingValue, did_you_mean
from orchestrate.expressions.functions import all_functions, call_method, is_method, method_of, overloads
from orchestrate.expressions.operators import COMPARISONS, calculate, compare, compare_values
from orchestrate.expressions.origins import as_traced_as
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import (
    MARK,
    WITH_FIELDS,
    Gapped,
    answers_fields,
    as_list,
    as_text,
    as_whole,
    at_index,
    condition,
    field_named,
    field_of,
    kinds_of,
    traced,
    unwrapped,
)

ABSENT = (MissingValue, type(None))
_MISSING = MissingValue("it is missing.")
# The only functions that a record answers without parentheses: exports write them so, and none can be
# taken for a field's value.
RECORD_CONVERSIONS = frozenset(("asXML", "asJSON", "asCSV", "asTEXT", "toString", "toJson", "toStringList"))


class Term:
    """One node of a parsed expression or template."""

    at = 0  # Where a name stands in the source.
    source = ""  # Its own text, if it is a whole expression, an argument or an operand.
    path: tuple[str, ...] = ()  # ("data", "Send", "handle"), if this is no more than a chain of names.
    wants: str | None = None  # "Number" or "Moment", if its parts are read as those by their column.

    def __init__(self, *parts: Term) -> None:
        self.parts = parts
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        self.weight: int = 1 + sum(part.weight for part in parts)

    def evaluate(self, scope: Scope) -> Any:
        return self.apply(scope, *[part.evaluate(scope) for part in self.parts])

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        """The value, given those of all the parts. A node that may skip a part has `evaluate` instead."""
        raise NotImplementedError

    def walk(self) -> Iterator[Term]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Literal(Term):
    def __init__(self, value: Any, at: int = 0) -> None:
        super().__init__()
        self.value, self.at = value, at

    def evaluate(self, scope: Scope) -> Any:
        return self.value


class Name(Term):
    def __init__(self, name: str, at: int) -> None:
        super().__init__()
        self.name, self.path, self.at = name, (name,), at

    def evaluate(self, scope: Scope) -> Any:
        try:
            return scope.names[self.name]
        except KeyError:
            hint = did_you_mean(self.name, scope.names)
            if not hint and "item" in scope.names:
                hint = f' A field is written item.{self.name}, and text goes in quotes: "{self.name}".'
            raise EvaluationError(f'there is no "{self.name}" here.{hint}') from None


class Local(Name):
    """A name that a template's block has bound, such as `this`. It is no chain that a flow could check."""

    def __init__(self, key: str) -> None:
        super().__init__(key, 0)
        self.path = ()


class Member(Term):
    """`target.name`, or `target["name"]`, which is `quoted` and can only be a field."""

    def __init__(self, target: Term, name: str, at: int, quoted: bool = False) -> None:
        super().__init__(target)
        self.name, self.at, self.quoted = name, at, quoted
        self.path = (*target.path, name) if target.path else ()
        self.of_record: bool = (
            isinstance(target, Local)
            or (isinstance(target, Member) and target.of_record)
            or target.path[-1:] in (("item",), ("batch",), ("this",))
        )

    def evaluate(self, scope: Scope) -> Any:
        pending: list[Member] = []  # The chain of members, with the next one last.
        target: Term = self
        while isinstance(target, Member):
            pending.append(target)
            target = target.parts[0]
        value = target.evaluate(scope)
        while pending:
            member = pending.pop()
            in_xml = pending and isinstance(value, Document) and value.format == "xml"
            if in_xml and member.is_field() and pending[-1].is_field():
                names = [member.name]
                while pending and pending[-1].is_field():
                    names.append(pending.pop().name)
                # In one read, since a leaf that is read alone is text and has lost its attributes.
                found = read_field(value, field_named(*names), scope.namespaces)
                value = traced(scope, value, tuple(names), found)
            else:
                value = member.apply(scope, value)
        return value

    def is_field(self) -> bool:
        return self.quoted or not is_method(self.name)

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if self.quoted:
            return field_of(scope, values[0], self.name)
        return member_of(scope, values[0], self.name, self.of_record)


class Index(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        target, position = values
        path = self.parts[0].path
        is_key = (path[2:] if path[:1] == ("data",) else path) == ("batch", "key")
        if is_key and target is not None and not isinstance(target, list):
            target = [target]  # The key of one rule is its value, and is also the first of one.
        if isinstance(position, str):
            return field_of(scope, target, position)
        at = as_whole(position, scope)
        if isinstance(target, Row):
            return traced(scope, target, (f"column_{at + 1}",), at_index(list(target.values()), at))
        found = at_index(as_list(target), at)
        return traced(scope, target, (f"column_{at + 1}",), found) if type(found) is str else found


class ListOf(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return list(values)


class Concatenation(Term):
    """Its parts as one text: s"..", and + beside a text in quotes."""

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        text, cells = "".join(map(as_text, values)), [each for each in values if type(each) is Cell]
        if "/" in text and (marked := self._with_gaps_marked(values)) != text:
            (gapped := Gapped(text)).marked = marked
            return gapped
        return as_traced_as(cells[0], text) if len(cells) == 1 else text

    def _with_gaps_marked(self, values: Sequence[Any]) -> str:
        marked = ""
        for part, value in zip(self.parts, values, strict=True):
            own = value.marked if type(value) is Gapped else as_text(value)
            is_a_gap = marked[-1:] == "/" and own.strip() in ("", ".", "..") and type(part) is not Literal
            marked += own + MARK if is_a_gap else own
        return marked


class Binary(Term):
    def __init__(self, symbol: str, left: Term, right: Term) -> None:
        super().__init__(left, right)
        self.symbol = symbol
        self.shows_its_type = any(map(_shows_its_type, self.parts))
        comparison = compare if self.shows_its_type else compare_values
        self._operate: Callable[..., Any] = comparison if symbol in COMPARISONS else calculate

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return self._operate(self.symbol, scope, *values)


class Not(Term):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return not condition(values[0])


class Invocation(Term):
    """A function of the table. A method's first part is its receiver."""

    def __init__(self, name: str, *parts: Term) -> None:
        super().__init__(*parts)
        self.name, self.is_method = name, name.startswith(".")
        self.arguments = parts[self.is_method :]
        self.candidates = overloads(name, len(self.arguments))

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if self.is_method:
            return call_method(scope, self.name, values)
        return self.candidates[0].call(scope, values)


class Lenient(Invocation):
    """A method such as `orElse`, whose receiver may be missing and whose argument waits until needed."""

    def evaluate(self, scope: Scope) -> Any:
        try:
            value = self.parts[0].evaluate(scope)
        except MissingValue:
            value = _MISSING  # The error itself would hold this frame, and the scope, in a cycle.
        if self.name != ".orElse":
            return self.candidates[0].run(value)
        return self.parts[1].evaluate(scope) if isinstance(value, ABSENT) else value


class Choice(Term):
    """`if (test) a else b`. Only the chosen arm is evaluated."""

    def evaluate(self, scope: Scope) -> Any:
        test, when_true, when_false = self.parts
        return (when_true if condition(test.evaluate(scope)) else when_false).evaluate(scope)


class Bound(Term):
    """A body evaluated with local names. The parts are the names' values, then the body."""

    def __init__(self, keys: Sequence[str], values: Sequence[Term], body: Term) -> None:
        super().__init__(*values, body)
        self.keys = keys

    def inner_scope(self, scope: Scope) -> Scope:
        values = [part.evaluate(scope) for part in self.parts[:-1]]
        return scope.child(**dict(zip(self.keys, values, strict=True)))

    def evaluate(self, scope: Scope) -> Any:
        return self.parts[-1].evaluate(self.inner_scope(scope))


def member_of(scope: Scope, value: Any, name: str, of_record: bool) -> Any:
    """A field wins over a function. On a record or a map, a missing field stays missing."""
    if (kinds := kinds_of(value))[0] not in WITH_FIELDS:
        if found := method_of(value, f".{name}", 0):
            return found.call(scope, [value])
        try:
            return field_of(scope, value, name)
        except MissingValue as missing:
            if answers_fields(value):
                raise
            methods = [known.name[1:] for known in all_functions() if known.receiver in kinds]
            raise MissingValue(f"{missing}{did_you_mean(name, methods)}") from None
    if name in RECORD_CONVERSIONS and isinstance(value, Document):  # No need to parse it for that.
        return call_method(scope, f".{name}", [value])
    try:
        return field_of(scope, value, name)
    except MissingValue:
        document = unwrapped(value)
        allowed = name in RECORD_CONVERSIONS or (
            isinstance(document, Document) and (scope.dialect.calls_without_parentheses or not of_record)
        )
        if allowed and (found := method_of(document, f".{name}", 0)):
            return found.call(scope, [document])
        raise


def _shows_its_type(node: Term) -> bool:
    is_converted = isinstance(node, Invocation) and node.name == ".toString"
    return is_converted or isinstance(node, Concatenation | Literal)


def text_literal(node: Term) -> str | None:
    return node.value if isinstance(node, Literal) and isinstance(node.value, str) else None
