"""Python functions in the place of expressions and templates."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from orchestrate.data import Record, Row, to_number
from orchestrate.errors import EvaluationError
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.scope import Scope

_WELL_KNOWN = ("item", "batch", "inputs", "data", "documents", "reply", "error", "accumulator")
# After a dot, these are the record's own attributes, which hide any field of the same name.
_OWN_ATTRIBUTES: dict[str, type[Record | Row]] = {
    **dict.fromkeys(("text", "size", "format", "path", "content", "tree"), Record),
    **dict.fromkeys(("label", "labels", "options", "extension", "media_type"), Record),
    **dict.fromkeys(("header", "cells"), Row),
}


class PythonFunction(Term):
    """A function that gets its arguments by name. A sole parameter of another name gets the item."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        self.title = getattr(function, "__name__", type(function).__name__)
        self.required, self.optional, self.positional = _parameters(function)
        self._hiding = _own_attributes_read(function, self.required + self.optional)

    @property
    def names_read(self) -> list[str]:
        return [name for name in self.required + self.optional if name in _WELL_KNOWN]

    def sources(self, available: Any) -> dict[str, str]:
        """The name in the scope that each parameter is filled from."""
        sources = {name: name for name in self.required + self.optional if name in available}
        lacking = [name for name in self.required if name not in sources]
        subject = next((name for name in ("item", "batch") if name in available), None)
        is_sole_stranger = len(lacking) == len(self.required) == 1 and lacking[0] not in _WELL_KNOWN
        if subject and is_sole_stranger:
            return {lacking[0]: subject} | sources
        if lacking:
            raise EvaluationError(
                f'{self.title} has the parameter "{lacking[0]}", but there is no such value here. '
                f"It can take: {', '.join(available) or 'nothing'}."
            )
        return sources

    def _refuse_hidden_fields(self, arguments: dict[str, Any]) -> None:
        """`item.size` would quietly give the record's bytes, where its field "size" is likely meant."""
        for parameter, name in self._hiding:
            record = arguments.get(parameter)
            if isinstance(record, _OWN_ATTRIBUTES[name]) and name in record:
                raise EvaluationError(
                    f"{self.title} reads {parameter}.{name}, which is an attribute of the record itself and "
                    f'hides its field "{name}". Write {parameter}["{name}"].'
                )

    def arguments(self, available: Mapping[str, Any]) -> dict[str, Any]:
        arguments = {name: available[source] for name, source in self.sources(available).items()}
        self._refuse_hidden_fields(arguments)
        return arguments

    def call(self, arguments: Mapping[str, Any]) -> Any:
        named = dict(arguments)
        leading = [named.pop(name) for name in self.required[: self.positional]]
        return self.function(*leading, **named)

    def evaluate(self, scope: Scope) -> Any:
        arguments = self.arguments(scope.names)
        try:
            value = self.call(arguments)
        except Exception as error:
            raise self.failure(error) from error
        return to_number(value) if type(value) is float else value

    def each(self, records: list[Any]) -> list[Any]:
        """The value or the error for each record, when the record is the one argument."""
        function = self.function
        values: list[Any] = []
        for record in records:
            try:
                if self._hiding:
                    self._refuse_hidden_fields({(self.required + self.optional)[0]: record})
                value = function(record)
                values.append(to_number(value) if type(value) is float else value)
            except Exception as error:
                values.append(self.failure(error))
        return values

    def failure(self, error: Exception) -> EvaluationError:
        if isinstance(error, EvaluationError):
            return error
        if type(error).__module__.startswith("orchestrate."):  # A held write or a failed step, say.
            raise error
        return EvaluationError(f"{self.title} raised {type(error).__name__}: {error}")


def _own_attributes_read(function: Callable[..., Any], parameters: list[str]) -> list[tuple[str, str]]:
    """Each `parameter.attribute` in the function's own code that could hide a field."""
    from dis import get_instructions

    code = getattr(function, "__code__", None)
    if code is None or _OWN_ATTRIBUTES.keys().isdisjoint(code.co_names):
        return []
    reads = [
        (load.argval[-1] if isinstance(load.argval, tuple) else load.argval, then.argval)
        for load, then in pairwise(get_instructions(code))
        if ("LOAD_FAST" in load.opname or load.opname == "LOAD_DEREF") and then.opname == "LOAD_ATTR"
    ]
    return [
        (variable, name) for variable, name in reads if variable in parameters and name in _OWN_ATTRIBUTES
    ]


def _parameters(function: Callable[..., Any]) -> tuple[list[str], list[str], int]:
    """The required and the optional names, and how many of the required can go by position."""
    from inspect import Parameter, signature

    try:
        parameters = list(signature(function).parameters.values())
    except ValueError:  # Built-ins such as str have no signature.
        return ["value"], [], 1
    named = [p for p in parameters if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
    required = [p for p in named if p.default is Parameter.empty]
    optional = [p.name for p in named if p not in required and p.kind is not Parameter.POSITIONAL_ONLY]
    takes_a_position = parameters and parameters[0].kind < Parameter.KEYWORD_ONLY
    if takes_a_position and not (required or optional):
        return ["value"], [], 1
    return [p.name for p in required], optional, sum(p.kind < Parameter.KEYWORD_ONLY for p in required)
