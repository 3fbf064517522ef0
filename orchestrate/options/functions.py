"""A user's Python function as an option's value."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrate.errors import FlowError, did_you_mean
from orchestrate.options.kinds import PATH, TEXT, beside_flow
from orchestrate.options.model import Kind, Options, option
from orchestrate.options.places import place_of


class FunctionName(Options):
    """`file.py:name` or `module:name`. It is imported when the flow runs, never by `check`."""

    file = option(PATH, "The Python file.", None)
    module = option(TEXT, "The installed module.", None)
    name = option(TEXT, "The function.")

    def load(self) -> Callable[..., Any]:
        file = self.file
        try:
            names = _names_in(file, file.read_bytes()) if file else vars(import_module(self.module or ""))
        except Exception as error:
            raise FlowError(f"{self.file or self.module} cannot be imported: {error}", self.place) from None
        if not callable(function := names.get(self.name)):
            hint = did_you_mean(self.name, names)
            raise FlowError(f'{self.file or self.module} has no function "{self.name}".{hint}', self.place)
        found: Callable[..., Any] = function
        return found


@cache
def _names_in(file: Path, source: bytes) -> dict[str, Any]:
    """Run a file once for each version of it."""
    module = ModuleType(file.stem)
    module.__file__ = str(file)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _function(value: Any) -> Callable[..., Any] | FunctionName:
    if callable(value):
        given: Callable[..., Any] = value
        return given
    where, colon, name = TEXT.convert(value).rpartition(":")
    if not colon:
        raise ValueError(f"expected file.py:function or module:function, not {value!r}.")
    file = beside_flow(value).parent / Path(where).name if where.endswith(".py") else None
    if file is not None and not file.is_file():
        raise ValueError(f"there is no file {file}.")
    named = FunctionName(name=name, file=file, module=None if file else where)
    named.place = place_of(value)
    return named


FUNCTION = Kind("function", {"type": "string"}, _function)


def loaded(function: Callable[..., Any] | FunctionName) -> Callable[..., Any]:
    return function.load() if isinstance(function, FunctionName) else function
