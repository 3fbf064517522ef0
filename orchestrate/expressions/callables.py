"""Python functions in the place of expressions and templates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from orchestrate.data import to_number
from orchestrate.errors import EvaluationError
from orchestrate.expressions.nodes import Node
from orchestrate.expressions.scope import Scope

_WELL_KNOWN = ("item", "batch", "inputs", "data", "documents", "reply", "error", "accumulator")


class PythonFunction(Node):
    """A function that gets its arguments by name. A sole parameter of another name gets the item."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        self.title = getattr(function, "__name__", type(function).__name__)
        self.required, self.optional, self.positional = _parameters(function)

    def paths(self) -> Iterator[tuple[str, ...]]:
        return iter((name,) for name in self.required + self.optional if name in _WELL_KNOWN)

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

    def evaluate(self, scope: Scope) -> Any:
        arguments = {name: scope.names[source] for name, source in self.sources(scope.names).items()}
        leading = [arguments.pop(name) for name in self.required[: self.positional]]
        try:
            value = self.function(*leading, **arguments)
        except Exception as error:
            raise self.failure(error) from error
        return to_number(value) if type(value) is float else value

    def each(self, records: list[Any]) -> list[Any]:
        """The value or the error for each record, when the record is the one argument."""
        function = self.function
        values: list[Any] = []
        for record in records:
            try:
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
