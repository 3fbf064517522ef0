"""Putting off work that few runs need, and that would slow the start of all."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def pattern(text: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, on first use. Call the result's own methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _Uncompiled(text, flags))


def is_a(value: object, kind: str) -> bool:
    """Like `isinstance`, without importing the class. `kind` is "module:Class", below `orchestrate`."""
    return any(f"{base.__module__}:{base.__name__}" == f"orchestrate.{kind}" for base in type(value).__mro__)
