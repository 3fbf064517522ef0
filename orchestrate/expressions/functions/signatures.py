"""Adding a function to the table, with `function` or `define`.

A signature is the one source of a function's name, receiver, arity and conversions:

    String.leftPad(size: Whole, pad?: String)      a method; `?` marks an optional argument
    list.stringList(*members: String)              a qualified function; `*` takes any number

An implementation whose first parameter is called `scope` is handed the scope.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import DecimalException
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

from orchestrate.data.row import Cell
from orchestrate.errors import EvaluationError, FlowError, InputError
from orchestrate.expressions.numbers import out_of_range
from orchestrate.expressions.origins import as_traced_as
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.values import CONVERSIONS, taken_from

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

DEFINED: dict[str, list[Function]] = {}


class Function:
    """One signature of a function. A method's name starts with a dot: ".trim", but "math.plus"."""

    gives_a_cell = ""  # If it only takes a cell of a row, by name or index: the type that it gives it as.

    def __init__(self, signature: str, doc: str, run: Callable[..., Any], addition: bool) -> None:
        self.signature, self.doc, self.run, self.addition = signature, doc, run, addition
        self.is_built_in = _is_defined_by_us()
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
        # Whether it could cut or respell a secret. A path only picks a value out, and a hash is no secret.
        self._may_reword = self.receiver in ("String", "Text", "Any") or name.startswith(
            ("base64", "fromHex")
        )
        inner, bound = (run.func, len(run.args)) if isinstance(run, partial) else (run, 0)
        self._takes_scope = hasattr(inner, "__code__") and inner.__code__.co_varnames[bound:][:1] == (
            "scope",
        )

    def takes(self, count: int) -> bool:
        return self.fewest <= count and (self.most is None or count <= self.most)

    def call(self, scope: Scope, values: Sequence[Any]) -> Any:
        """Run on the receiver, if there is one, and the arguments."""
        conversions = self._conversions
        if len(values) > len(conversions):
            conversions = conversions + conversions[-1:] * len(values)
        try:
            converted = [convert(value, scope) for convert, value in zip(conversions, values, strict=False)]
            if self._selects_xml:
                converted[1] = scope.dialect.xpath(*converted[:2])
            result = self.run(scope, *converted) if self._takes_scope else self.run(*converted)
            if scope.secrets is not None and self._may_reword:
                scope.secrets.follow(
                    partial(self.run, scope) if self._takes_scope else self.run, converted, result
                )
            if type(result) is not str or not values:
                return result
            return (
                as_traced_as(values[0], result) if type(values[0]) is Cell else taken_from(values[0], result)
            )
        except EvaluationError:
            raise
        except DecimalException:
            raise out_of_range() from None
        except (ValueError, OverflowError, InputError, FlowError) as error:
            raise EvaluationError(f"{self.name.lstrip('.')}: {str(error).rstrip('.')}.") from None

    def call_all(
        self, scope: Scope, columns: Sequence[Iterable[Any]], are_ready: Sequence[bool]
    ) -> list[Any] | None:
        """`call` for each row, or None if that fails for any. A column that is ready needs no conversion."""
        if self._selects_xml or len(columns) > len(self._conversions):
            return None
        if scope.secrets is not None and self._may_reword and any(map(scope.secrets.are_in, columns)):
            return None
        converted = [
            column if is_ready else map(convert, column, repeat(scope))
            for column, is_ready, convert in zip(columns, are_ready, self._conversions, strict=False)
        ]
        try:
            return list(map(partial(self.run, scope) if self._takes_scope else self.run, *converted))
        except (ValueError, ArithmeticError, EvaluationError, InputError, FlowError):
            return None


def _is_defined_by_us() -> bool:
    """Told by the caller, since one of ours and a plug-in's may both be run by the standard library."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("orchestrate.expressions.")


def define(signature: str, doc: str, run: Callable[..., Any], *, addition: bool = False) -> Function:
    """Add a function to the table. `addition` marks one that Workday's language does not have."""
    defined = Function(signature, doc, run, addition)
    DEFINED.setdefault(defined.name, []).append(defined)
    return defined


def function(*signatures: str, addition: bool = False) -> Callable[[Implementation], Implementation]:
    """Add the decorated function under each signature, with its docstring as the manual's line."""

    def register(run: Implementation) -> Implementation:
        for signature in signatures:
            define(signature, (run.__doc__ or "").partition("\n")[0], run, addition=addition)
        return run

    return register
