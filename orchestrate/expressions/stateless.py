"""What a Python function's own code shows: that its calls need no order, and which fields it reads."""

from __future__ import annotations

import builtins
import dis
import re
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any

from orchestrate import lazy
from orchestrate.expressions.purity import is_pure

_MODULES = {"decimal", "math", "re", "datetime", "json", "string", "html", "unicodedata"}
_BUILTINS = lazy.pattern(
    "abs|all|any|bool|chr|dict|divmod|enumerate|filter|float|format|frozenset|int|isinstance|len|list|map|max|"
    "min|ord|pow|range|repr|reversed|round|set|sorted|str|sum|tuple|zip|.*Error"
)
_FIXED = (str, bytes, int, float, Decimal, date, time, timedelta, re.Pattern, type(None))
_MUTABLE = frozenset({dict, list, set})
_TABLES = _MUTABLE | {tuple, frozenset}
_CHANGING = lazy.pattern("(STORE|DELETE)_(GLOBAL|DEREF|ATTR|SUBSCR|SLICE)|IMPORT_NAME")
_CHANGING_METHODS = lazy.pattern(
    "add|append|clear|discard|extend|insert|pop|popitem|remove|reverse|setdefault|sort|.*update|"
    "[gs]etcontext|dump|.*now|today|__.*"
)
_SEEING_ALL = frozenset({"locals", "vars", "eval", "exec", "breakpoint", "set_trace", "f_locals"})


def has_no_order(function: Any) -> bool:
    """Whether it may be called in any order, and again for a record, if it is given only plain data."""
    return is_pure(function) or Footprint([function]).is_stateless


class Footprint:
    """What some functions, and those that they call, name outside themselves, and whether they change it."""

    def __init__(self, functions: Iterable[Any]) -> None:
        self.functions: set[FunctionType] = set()
        self.tables: list[Any] = []
        self._works_in_place = False  # As by +=, which changes a list for all who hold it.
        self._takes_accumulator = False
        self.is_stateless = (
            all(map(self._follow, functions))
            and self.cannot_change(self.tables)
            and not (self._works_in_place and self._takes_accumulator)
        )

    def cannot_change(self, values: Iterable[Any], depth: int = 8) -> bool:
        """Whether these are plain data, which holds no object that could keep state for the functions."""
        values = list(values)
        kinds = set(map(type, values))
        if self._works_in_place and kinds & _MUTABLE:
            return False
        if not all(issubclass(kind, _FIXED) or _is_ours(kind) for kind in kinds - _TABLES):
            return False
        return not kinds & _TABLES or (depth > 0 and self.cannot_change(_members_of(values), depth - 1))

    def _follow(self, function: Any) -> bool:
        if type(function) is not FunctionType:
            return _only_computes(function)
        if function in self.functions:
            return True
        self.functions.add(function)
        try:
            outside = [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:  # A name that is not bound yet.
            return False
        outside += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        outside += vars(function).values()
        names = vars(builtins) | function.__globals__
        self._takes_accumulator |= "accumulator" in function.__code__.co_varnames
        for step in _instructions(function.__code__):
            name = step.argval if step.opcode in dis.hasname else ""
            if _CHANGING.match(step.opname) or _CHANGING_METHODS.fullmatch(name):
                return False
            if step.opname == "LOAD_GLOBAL":
                outside.append(names.get(step.argval, names))
            self._works_in_place |= step.opname == "BINARY_OP" and step.argrepr.endswith("=")
        self.tables += [value for value in outside if type(value) in _TABLES]
        return all(
            type(value) in _TABLES or isinstance(value, _FIXED) or self._follow(value) for value in outside
        )


def _members_of(values: Iterable[Any]) -> Iterator[Any]:
    """All that the lists, dicts and the like among these values hold."""
    tables = (value for value in values if type(value) in _TABLES)
    return chain.from_iterable(table.values() if type(table) is dict else table for table in tables)


def fields_named_in(function: Any) -> Iterator[str]:
    """The fields that a function is seen to take from its record, as in `item["id"]`. It may read more."""
    return (name for name, _ in _uses_of_the_record(function) if name)


def only_fields_of(function: Any) -> tuple[str, ...]:
    """The fields, if a function does nothing with its record but `item["id"]` and `item.get("id")`."""
    uses = list(_uses_of_the_record(function))
    if not (uses and all(is_by_key for _, is_by_key in uses)):
        return ()
    return () if _SEEING_ALL & {*function.__code__.co_names} else tuple(dict.fromkeys(dict(uses)))


def _uses_of_the_record(function: Any) -> Iterator[tuple[str, bool]]:
    """For each, the field that it takes, if any, and whether a dict of that field would do."""
    if type(function) is not FunctionType:
        return
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    record = "item" if len(names) != 1 or names[0] in ("data", "inputs", "accumulator") else names[0]
    steps = list(_instructions(function.__code__))
    for at, step in enumerate(steps):
        *before, last = step.argval if isinstance(step.argval, tuple) and step.argval else [step.argval]
        if step.opcode in (*dis.haslocal, *dis.hasfree) and record in (*before, last):
            is_loaded = ("LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF") and record not in before
            yield _field_taken(steps[at + 1 : at + 5]) if is_loaded else ("", False)


def _field_taken(steps: list[dis.Instruction]) -> tuple[str, bool]:
    """What the steps after the loading of a record take from it."""
    is_attribute = steps[0].opname in ("LOAD_ATTR", "LOAD_METHOD")
    is_by_get = is_attribute and steps[0].argval == "get"
    if is_attribute and not is_by_get:
        return "" if hasattr(dict, steps[0].argval) else steps[0].argval, False
    key, *rest = steps[is_by_get:]
    if key.opname != "LOAD_CONST" or not isinstance(key.argval, str) or not rest:
        return "", False
    if not is_by_get:
        return key.argval, rest[0].opname == "BINARY_SUBSCR" or rest[0].argrepr == "[]"
    defaults = int(rest[0].opname == "LOAD_CONST")
    calls = (step for step in rest[defaults : defaults + 1] if step.opname in ("PRECALL", "CALL"))
    return key.argval, any(call.arg == 1 + defaults for call in calls)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_ours(kind: type) -> bool:
    """A record, a document or a source, which can only be read."""
    return kind.__module__.startswith("orchestrate.")


def _only_computes(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _MODULES
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module == "builtins":
        return bool(_BUILTINS.fullmatch(name))
    return module in _MODULES and callable(value) and not _CHANGING_METHODS.fullmatch(name)
