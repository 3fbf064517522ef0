"""The table of functions, and finding the one that a call means. The modules beside this one fill it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from orchestrate.data import Document
from orchestrate.errors import EvaluationError, MissingValue
from orchestrate.expressions.functions.paths import LIST_READERS, leaves_in_batch
from orchestrate.expressions.functions.signatures import DEFINED, Function, define, function
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import described, kinds_of, unwrapped

__all__ = ["Function", "define", "function"]

_MODULES = "general text numeric dates collections documents paths xml json tables tenant services residuals"
QUALIFIERS = {
    name: name
    for name in (
        *("attrstore", "bp", "chars", "context", "date", "datetime", "instanceRef", "intsys", "iterator"),
        *("list", "localtime", "lp", "map", "mapping", "math", "random", "resource", "system"),
        "zoneddatetime",
    )
} | {"List": "list", "Map": "map", "InstanceRef": "instanceRef"}


@cache
def table() -> dict[str, list[Function]]:
    """Loaded on the first call, so that an expression which only compares fields never pays for it."""
    for module in _MODULES.split():
        import_module(f"{__name__}.{module}")
    return DEFINED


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
    is_of_a_batch = name in LIST_READERS and count == 1 and hasattr(type(receiver), "fragments")
    if is_of_a_batch and (leaves := leaves_in_batch(scope, name, *values)):
        return leaves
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
