"""What a Python function's own code shows: that its calls need no order, and which fields it reads."""

from __future__ import annotations

import builtins
import dis
import re
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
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
_CHANGING = lazy.pattern("(STORE|DELETE)_(GLOBAL|DEREF|ATTR|SUBSCR|SLICE)|IMPORT_NAME")
_CHANGING_METHODS = lazy.pattern(
    "add|append|clear|discard|extend|insert|pop|popitem|remove|reverse|setdefault|sort|.*update|"
    "[gs]etcontext|dump|.*now|today|__.*"
)


def has_no_order(function: Any) -> bool:
    """Whether it may be called in any order, and again for a record."""
    return is_pure(function) or is_stateless(function)


def is_stateless(function: Any, callers: tuple[Any, ...] = ()) -> bool:
    """True only if it names just constants, tables that it reads, and functions that only compute."""
    if type(function) is not FunctionType:
        return _only_computes(function)
    if function in callers:
        return True
    try:
        outside = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:  # A name that is not bound yet.
        return False
    outside += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    names, works_in_place = vars(builtins) | function.__globals__, False
    for step in _instructions(function.__code__):
        name = step.argval if step.opcode in dis.hasname else ""
        if _CHANGING.match(step.opname) or _CHANGING_METHODS.fullmatch(name):
            return False
        if step.opname == "LOAD_GLOBAL":
            outside.append(names.get(step.argval, names))
        works_in_place |= step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    if works_in_place and any(isinstance(value, dict | list | set) for value in outside):  # As by +=.
        return False
    return all(_is_constant(value) or is_stateless(value, (*callers, function)) for value in outside)


def fields_named_in(function: Any) -> Iterator[str]:
    """The fields that a function is seen to take from its record, as in `item["id"]`. It may read more."""
    if type(function) is not FunctionType:
        return
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    record = "item" if len(names) != 1 or names[0] in ("data", "inputs", "accumulator") else names[0]
    steps = list(_instructions(function.__code__))
    for load, first, second in zip(steps, steps[1:], steps[2:], strict=False):
        loaded = load.argval[-1] if "FAST_LOAD_FAST" in load.opname else load.argval
        if load.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and loaded == record:
            step = second if first.argval == "get" else first
            is_field = step.opname == "LOAD_ATTR" and not hasattr(dict, step.argval)
            if is_field or (step.opname == "LOAD_CONST" and isinstance(step.argval, str)):
                yield step.argval


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_constant(value: Any, depth: int = 4) -> bool:
    if type(value) in (dict, list, set, tuple, frozenset):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_constant(member, depth - 1) for member in members)
    return isinstance(value, _FIXED)


def _only_computes(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _MODULES
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module == "builtins":
        return bool(_BUILTINS.fullmatch(name))
    return module in _MODULES and callable(value) and not _CHANGING_METHODS.fullmatch(name)
