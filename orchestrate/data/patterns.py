"""Users' regular expressions, under a time limit. One such as `(a|aa)+` can take years on a short text."""

from __future__ import annotations

import re
from functools import lru_cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any

from orchestrate.data import limits
from orchestrate.errors import StepError


class TimedPattern:
    """A compiled pattern with the usual methods. Running out of time stops the run, not just the record."""

    def __init__(self, compiled: Any) -> None:
        self.pattern, self.groups = compiled.pattern, compiled.groups
        for name in ("match", "fullmatch", "search", "split", "sub"):
            setattr(self, name, partial(self._timed, getattr(compiled, name)))

    def _timed(self, method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments, timeout=limits.MAX_PATTERN_SECONDS)
        except TimeoutError:
            raise StepError(
                f"the pattern {self.pattern} took more than the limit of {limits.MAX_PATTERN_SECONDS} "
                "seconds on one value. Rewrite it so that no repeat holds another, as (a+ ?)+ does.",
                code="limit",
            ) from None


@lru_cache(maxsize=256)
def timed_pattern(pattern: str, flags: int = 0) -> Any:
    """Like `re.compile`, and raises its error."""
    import regex

    try:
        return TimedPattern(regex.compile(pattern, flags))
    except regex.error as error:
        raise re.error(str(error)) from None


def with_timed_patterns(function: Any) -> Any:
    """A copy of a library's function that uses timed patterns for `re`. The library itself is left alone."""
    timed = SimpleNamespace(**vars(re))
    timed.compile = timed_pattern
    timed.search = lambda pattern, text, flags=0: timed_pattern(pattern, flags).search(text)
    names = function.__globals__ | {"re": timed}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
