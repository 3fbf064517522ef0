"""Patterns that are compiled on first use. A run uses few of them, and compiling all would slow its start."""

import re
from typing import Any, AnyStr, cast


class _Uncompiled:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return found


def pattern(text: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Like `re.compile`. Call the result's own methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _Uncompiled(text, flags))
