"""Python functions in the place of expressions and templates."""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from decimal import Decimal
from functools import cache, cached_property
from os import PathLike
from os.path import basename
from typing import Any

from orchestrate.data import Chunk, all_for_python, as_dicts, for_python, plain, to_number
from orchestrate.errors import EvaluationError
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.stateless import only_fields_of

_WELL_KNOWN = ("item", "batch", "inputs", "data", "documents", "reply", "error", "accumulator")
_starting = threading.Lock()
_AS_THEY_ARE = frozenset({str, bool, int, Decimal, dict, list, type(None)})


class PythonFunction(Term):
    """A function that gets its arguments by name. A sole parameter of another name gets the item."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        self.title = getattr(function, "__name__", type(function).__name__)
        self.required, self.optional, self.positional = _parameters(function)

    @property
    def names_read(self) -> list[str]:
        return [name for name in self.required + self.optional if name in _WELL_KNOWN]

    @cached_property
    def only_fields(self) -> tuple[str, ...]:
        """The fields that it reads, if its one argument is the record and it does nothing else with that."""
        names = self.required + self.optional
        is_for_a_record = self.positional == len(names) == 1 and self.names_read in ([], ["item"])
        return only_fields_of(self.function) if is_for_a_record else ()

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

    def call(self, arguments: Mapping[str, Any]) -> Any:
        named = dict(arguments)
        leading = [named.pop(name) for name in self.required[: self.positional]]
        return awaited(self.function(*leading, **named))

    def arguments(self, available: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: _argument(source, available[source]) for name, source in self.sources(available).items()
        }

    def evaluate(self, scope: Scope) -> Any:
        arguments = self.arguments(scope.names)
        try:
            return _result(self.call(arguments))
        except Exception as error:
            raise self.failure(error) from error

    def each(self, chunk: Chunk) -> list[Any]:
        """The value or the error for each record, when the record is the one argument."""
        function = self.function
        values: list[Any] = []
        records = as_dicts(chunk, self.only_fields) or chunk.as_mappings() or all_for_python(chunk.records())
        for record in records:
            try:
                value = function(record)
                values.append(value if type(value) in _AS_THEY_ARE else _result(awaited(value)))
            except Exception as error:
                values.append(self.failure(error))
        return values

    def each_with(self, arguments: Mapping[str, Iterable[Any]], count: int) -> list[Any]:
        """The value or the error for each row of arguments."""
        values: list[Any] = []
        is_by_position = list(arguments) == self.required[: self.positional]
        call: Callable[..., Any] = (
            self.function
            if is_by_position
            else lambda *row: self.call(dict(zip(arguments, row, strict=True)))
        )
        for row in zip(*arguments.values(), strict=True) if arguments else [()] * count:
            try:
                value = call(*row)
                values.append(value if type(value) in _AS_THEY_ARE else _result(awaited(value)))
            except Exception as error:
                values.append(self.failure(error))
        return values

    def reducing(self, records: list[Any]) -> Callable[[Any, int], Any]:
        """The function of an accumulator and a position, when it takes just that and the record."""
        function, items, is_item_first = self.function, all_for_python(records), self.required[0] == "item"

        def following(value: Any, at: int) -> Any:
            try:
                value = value if type(value) is Decimal else for_python(value)
                value = function(items[at], value) if is_item_first else function(value, items[at])
                return value if type(value) in _AS_THEY_ARE else _result(awaited(value))
            except Exception as error:
                raise self.failure(error) from error

        return following

    def failure(self, error: Exception) -> EvaluationError:
        if isinstance(error, EvaluationError):
            return error
        if type(error).__module__.startswith("orchestrate."):  # A held write or a failed step, say.
            raise error
        failure = EvaluationError(f"{self.title} raised {type(error).__name__}: {error}{self._where(error)}")
        failure.__cause__ = error
        return failure

    def _where(self, error: Exception) -> str:
        """The last line that ran in the function's own file."""
        from traceback import walk_tb

        file = getattr(getattr(self.function, "__code__", None), "co_filename", None)
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
        return f" ({basename(file)}, line {lines[-1]})" if file and lines else ""


def _argument(name: str, value: Any) -> Any:
    if name == "data":
        return {step: _outputs(outputs) for step, outputs in value.items()}
    return {key: for_python(each) for key, each in value.items()} if name == "inputs" else for_python(value)


def _outputs(outputs: Any) -> Any:
    """Outputs of which some are lacking stay as they are, since they cannot be listed."""
    return {name: for_python(each) for name, each in outputs.items()} if type(outputs) is dict else outputs


def _result(value: Any) -> Any:
    """A path and a pandas column stay whole, since they may be a loop's items."""
    if type(value) is float:
        return to_number(value)
    return value if isinstance(value, PathLike) or hasattr(type(value), "iloc") else plain(value)


def awaited(value: Any) -> Any:
    """What an awaitable comes to. Any other value stays."""
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    async def ending() -> tuple[Any, BaseException | None]:
        try:
            return await value, None
        except (SystemExit, KeyboardInterrupt) as error:  # These would end the loop, and leave us waiting.
            return None, error

    with _starting:
        loop = _event_loop()
    result, error = asyncio.run_coroutine_threadsafe(ending(), loop).result()
    if error:
        raise error
    return awaited(result)  # An async function may hand on another's coroutine.


@cache
def _event_loop() -> Any:
    """One for the process, on its own thread: a client outlives a call, and a notebook's loop is busy."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="orchestrate-async", daemon=True).start()
    return loop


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
