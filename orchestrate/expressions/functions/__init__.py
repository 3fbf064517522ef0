"""The table of functions. Each module beside this one adds a family with `function` or `define`.

A signature is the one source of a function's name, receiver, arity and conversions:

    String.leftPad(size: Whole, pad?: String)      a method; `?` marks an optional argument
    list.stringList(*members: String)              a qualified function; `*` takes any number

An implementation whose first parameter is called `scope` is handed the scope.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from decimal import DecimalException
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, TypeVar

from orchestrate.data import Document
from orchestrate.errors import EvaluationError, FlowError, InputError, MissingValue
from orchestrate.expressions.functions.unprefixed import as_workday_reads
from orchestrate.expressions.numbers import out_of_range
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import CONVERSIONS, described, kinds_of, unwrapped

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

FAMILIES = (
    *("general", "strings", "text", "numeric", "dates", "collections", "documents"),
    *("paths", "xml", "json", "tables", "iterators", "tenant", "references"),
)
QUALIFIERS = {
    name: name
    for name in (
        *("attrstore", "bp", "chars", "context", "date", "datetime", "instanceRef", "intsys", "iterator"),
        *("list", "localtime", "lp", "map", "mapping", "math", "random", "resource", "system"),
        "zoneddatetime",
    )
} | {"List": "list", "Map": "map", "InstanceRef": "instanceRef"}

_defined: dict[str, list[Function]] = {}


class Function:
    """One signature of a function. A method's name starts with a dot: ".trim", but "math.plus"."""

    def __init__(self, signature: str, doc: str, run: Callable[..., Any], addition: bool) -> None:
        self.signature, self.doc, self.run, self.addition = signature, doc, run, addition
        head, _, listed = signature.removesuffix(")").partition("(")
        owner, _, name = head.rpartition(".")
        self.receiver = owner if owner in CONVERSIONS else ""
        self.name = f".{name}" if self.receiver else head
        parameters = [parameter.split(": ") for parameter in listed.split(", ") if parameter]
        self.types = [self.receiver] * bool(self.receiver) + [kind for _, kind in parameters]
        self.fewest = sum(name[0] != "*" and name[-1] != "?" for name, _ in parameters)
        self.most = None if "*" in listed else len(parameters)
        self._conversions = [CONVERSIONS[kind] for kind in self.types]
        self._selects_xml = self.types[:2] == ["Xml", "XPath"]
        self._takes_scope = hasattr(run, "__code__") and run.__code__.co_varnames[:1] == ("scope",)

    def takes(self, count: int) -> bool:
        return self.fewest <= count and (self.most is None or count <= self.most)

    def call(self, scope: Scope, values: Sequence[Any]) -> Any:
        """Run on the receiver, if there is one, and the arguments."""
        conversions = self._conversions
        if len(values) > len(conversions):
            conversions = conversions + conversions[-1:] * len(values)
        try:
            converted = [convert(value, scope) for convert, value in zip(conversions, values, strict=False)]
            if self._selects_xml and scope.as_workday:
                converted[1] = as_workday_reads(*converted[:2])
            return self.run(scope, *converted) if self._takes_scope else self.run(*converted)
        except EvaluationError:
            raise
        except DecimalException:
            raise out_of_range() from None
        except (ValueError, OverflowError, InputError, FlowError) as error:
            raise EvaluationError(f"{self.name.lstrip('.')}: {str(error).rstrip('.')}.") from None


def define(signature: str, doc: str, run: Callable[..., Any], *, addition: bool = False) -> None:
    """Add a function to the table. `addition` marks one that Workday's language does not have."""
    defined = Function(signature, doc, run, addition)
    _defined.setdefault(defined.name, []).append(defined)


def function(*signatures: str, addition: bool = False) -> Callable[[Implementation], Implementation]:
    """Add the decorated function under each signature, with its docstring as the manual's line."""

    def register(run: Implementation) -> Implementation:
        for signature in signatures:
            define(signature, (run.__doc__ or "").partition("\n")[0], run, addition=addition)
        return run

    return register


@cache
def table() -> dict[str, list[Function]]:
    """Loaded on the first call, so that an expression which only compares fields never pays for it."""
    for family in FAMILIES:
        import_module(f"{__name__}.{family}")
    return _defined


def all_functions() -> list[Function]:
    return sorted((f for overloads in table().values() for f in overloads), key=lambda f: f.signature)


def overloads(name: str, count: int) -> list[Function]:
    return [candidate for candidate in table().get(name, ()) if candidate.takes(count)]


@lru_cache(maxsize=4096)
def is_method(name: str) -> bool:
    """Whether `value.name`, with no parentheses, could be a call."""
    return bool(overloads(f".{name}", 0))


@lru_cache(maxsize=4096)
def _method_for(kinds: tuple[str, ...], name: str, count: int) -> Function | None:
    candidates = overloads(name, count)
    return next((found for kind in kinds for found in candidates if found.receiver == kind), None)


def method_of(value: object, name: str, count: int) -> Function | None:
    return _method_for(kinds_of(value), name, count)


@lru_cache(maxsize=1)
def _parsed_once(xml: bytes) -> Document:
    """A batch makes its document anew for each call, and a pass often makes several."""
    return Document(xml, "xml")


def call_method(scope: Scope, name: str, values: Sequence[Any]) -> Any:
    receiver, count = values[0], len(values) - 1
    document = unwrapped(receiver)
    if document is not receiver and (found := method_of(document, name, count)):
        if document.format == "xml":
            document = _parsed_once(document.content)
        return found.call(scope, [document, *values[1:]])
    if found := method_of(receiver, name, count):
        return found.call(scope, values)
    if receiver is None:
        raise MissingValue(f"cannot call {name}() on null. Give a default with .orElse(...).")
    receivers = " or ".join(sorted({candidate.receiver for candidate in overloads(name, count)}))
    raise EvaluationError(f"{name}() is for {receivers}, not for {described(receiver)}.")
