"""The tree that an expression is parsed into, and its value in one scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from orchestrate.data import Document
from orchestrate.errors import EvaluationError, MissingValue, did_you_mean
from orchestrate.expressions.functions import call_method, is_method, overloads
from orchestrate.expressions.members import field_of, indexed, member_of, names_in_xml
from orchestrate.expressions.operators import COMPARISONS, calculate, compare
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import as_text, condition

ABSENT = (MissingValue, type(None))


class Node:
    path: tuple[str, ...] = ()  # ("data", "Send", "handle"), if this is no more than a chain of names.

    def __init__(self, *parts: Node) -> None:
        self.parts = parts
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        self.weight: int = 1 + sum(part.weight for part in parts)

    def evaluate(self, scope: Scope) -> Any:
        return self.apply(scope, *[part.evaluate(scope) for part in self.parts])

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        """The value, given those of all the parts. A node that may skip a part has `evaluate` instead."""
        raise NotImplementedError

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def paths(self) -> Iterator[tuple[str, ...]]:
        """Each longest chain of names in this tree."""
        if self.path:
            yield self.path
        else:
            for part in self.parts:
                yield from part.paths()


class Literal(Node):
    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value

    def evaluate(self, scope: Scope) -> Any:
        return self.value


class Name(Node):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.path = name, (name,)

    def evaluate(self, scope: Scope) -> Any:
        try:
            return scope.names[self.name]
        except KeyError:
            hint = did_you_mean(self.name, scope.names)
            if not hint and "item" in scope.names:
                hint = f' A field is written item.{self.name}, and text goes in quotes: "{self.name}".'
            raise EvaluationError(f'there is no "{self.name}" here.{hint}') from None


class Local(Node):
    """A name that a template's block has bound, such as `this`."""

    def __init__(self, key: str) -> None:
        super().__init__()
        self.key = key

    def evaluate(self, scope: Scope) -> Any:
        return scope.names[self.key]


class Member(Node):
    """`target.name`, or `target["name"]`, which is `quoted` and can only be a field."""

    def __init__(self, target: Node, name: str, quoted: bool = False) -> None:
        super().__init__(target)
        self.name, self.quoted = name, quoted
        self.path = (*target.path, name) if target.path else ()
        self.of_record: bool = (
            isinstance(target, Local)
            or (isinstance(target, Member) and target.of_record)
            or target.path[-1:] in (("item",), ("batch",), ("this",))
        )

    def evaluate(self, scope: Scope) -> Any:
        pending: list[Member] = []  # The chain of members, with the next one last.
        target: Node = self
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
                value = names_in_xml(scope, value, names)
            else:
                value = member.apply(scope, value)
        return value

    def is_field(self) -> bool:
        return self.quoted or not is_method(self.name)

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if self.quoted:
            return field_of(scope, values[0], self.name)
        return member_of(scope, values[0], self.name, self.of_record)


class Index(Node):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        target, position = values
        path = self.parts[0].path
        is_key = (path[2:] if path[:1] == ("data",) else path) == ("batch", "key")
        if is_key and target is not None and not isinstance(target, list):
            target = [target]  # The key of one rule is its value, and is also the first of one.
        return indexed(scope, target, position)


class ListOf(Node):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return list(values)


class Joined(Node):
    """Its parts as one text: s"..", and + beside a text in quotes."""

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return "".join(map(as_text, values))


class Operation(Node):
    def __init__(self, symbol: str, left: Node, right: Node) -> None:
        super().__init__(left, right)
        self.symbol = symbol
        self._operate: Callable[..., Any] = compare if symbol in COMPARISONS else calculate

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return self._operate(self.symbol, scope, *values)


class Not(Node):
    def apply(self, scope: Scope, /, *values: Any) -> Any:
        return not condition(values[0])


class Call(Node):
    """A function of the table. A method's first part is its receiver."""

    def __init__(self, name: str, *parts: Node) -> None:
        super().__init__(*parts)
        self.name, self.is_method = name, name.startswith(".")
        self.arguments = parts[self.is_method :]
        self.candidates = overloads(name, len(self.arguments))

    def apply(self, scope: Scope, /, *values: Any) -> Any:
        if self.is_method:
            return call_method(scope, self.name, values)
        return self.candidates[0].call(scope, values)


class Lenient(Call):
    """A method such as `orElse`, whose receiver may be missing and whose argument waits until needed."""

    def evaluate(self, scope: Scope) -> Any:
        try:
            value = self.parts[0].evaluate(scope)
        except MissingValue as missing:
            value = missing
        if self.name != ".orElse":
            return self.candidates[0].run(value)
        return self.parts[1].evaluate(scope) if isinstance(value, ABSENT) else value


class Choice(Node):
    """`if (test) a else b`. Only the chosen arm is evaluated."""

    def evaluate(self, scope: Scope) -> Any:
        test, when_true, when_false = self.parts
        return (when_true if condition(test.evaluate(scope)) else when_false).evaluate(scope)


class Bound(Node):
    """A body evaluated with local names. The parts are the names' values, then the body."""

    def __init__(self, keys: Sequence[str], values: Sequence[Node], body: Node) -> None:
        super().__init__(*values, body)
        self.keys = keys

    def inner_scope(self, scope: Scope) -> Scope:
        values = [part.evaluate(scope) for part in self.parts[:-1]]
        return scope.child(**dict(zip(self.keys, values, strict=True)))

    def evaluate(self, scope: Scope) -> Any:
        return self.parts[-1].evaluate(self.inner_scope(scope))
