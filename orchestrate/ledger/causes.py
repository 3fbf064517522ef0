"""Rejected and invalid records, counted by what is wrong with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from orchestrate import lazy
from orchestrate.errors import counted

_EXAMPLES = 3
# What differs between records that have one fault: a quoted value, an address, a word with a digit.
_VALUE = lazy.pattern(
    r"""((?<!\w)'[^']{0,200}'(?!\w)|"[^"]{0,200}"|“[^”]{0,200}”"""
    r"|(?<![\w.+@-])[\w.+-]{0,64}[@\d](?:[\w.+@-]{0,200}\w)?)"
)
# These look like values, but say what is wrong: a field, a kind of id, a status.
_BEFORE_A_NAME = lazy.pattern(
    r"\b(type|column|field|element|attribute|sheet|map|HTTP|status|code)\W{0,3}$", re.I
)
_BETWEEN_VALUES = lazy.pattern(r"[\s,]*")
_MOST_COMPARED = 2000  # Past so many causes, their records are not read.
_WORDING = {"rejected": "rejected", "invalid": "set aside"}


class RejectCause(msgspec.Struct):
    """One reason, with … where its records differ. `outcome` is rejected or invalid."""

    loop: str
    outcome: str
    reason: str
    count: int = 0
    examples: list[str] = []  # The first few records, by key or else by number.

    def __str__(self) -> str:
        return self.told_as(_WORDING[self.outcome])

    def told_as(self, fate: str) -> str:
        return f"{self.loop}: {counted(self.count, 'record')} {fate} ({self.for_example}): {self.reason}"

    @property
    def for_example(self) -> str:
        return ", ".join(self.examples) + ", …" * (self.count > len(self.examples))


class Causes:
    """Gathers failures whose reasons differ only in their values."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, ...], tuple[RejectCause, list[str], Callable[[], Iterable[str]]]] = {}

    def add(
        self,
        loop: str,
        outcome: str,
        reason: str,
        records: Sequence[str],
        values: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`values` gives the texts in the first of the records, and is called only if they are needed."""
        self._count(
            RejectCause(loop, outcome, reason, len(records), list(records[:_EXAMPLES])),
            _pieces(reason, records[0]),
            values,
        )

    def _count(
        self, more: RejectCause, pieces: list[str], values: Callable[[], Iterable[str]] = tuple
    ) -> None:
        fresh = RejectCause(more.loop, more.outcome, more.reason), pieces, values
        cause, shared, _ = self._found.setdefault((more.loop, more.outcome, *pieces[::2]), fresh)
        shared[:] = (ours if ours == theirs else "…" for ours, theirs in zip(shared, pieces, strict=True))
        cause.reason = "".join(shared)
        cause.count += more.count
        cause.examples += more.examples[: _EXAMPLES - len(cause.examples)]

    def listed(self) -> list[RejectCause]:
        """The commonest first."""
        # A record's words only join causes. Used at once, a surname such as Long would split "Too Long".
        joined = Causes() if len(self._found) > 1 else self
        for at, (cause, pieces, values) in enumerate(self._found.values() if joined is not self else ()):
            joined._count(cause, _with_own_words(pieces, values() if at < _MOST_COMPARED else ()))
        return sorted((found[0] for found in joined._found.values()), key=lambda cause: -cause.count)


def _with_own_words(pieces: list[str], values: Iterable[str]) -> list[str]:
    """Take a record's own texts for values too. Values side by side, such as two names, are one."""
    reason = "".join(pieces)
    own = sorted({text for text in values if len(text) > 1 and text in reason}, key=len, reverse=True)
    parts = re.split(rf"(?<!\w)({'|'.join(map(re.escape, own))})(?!\w)", reason) if own else []
    spans: list[tuple[int, int]] = []
    for split in (pieces, parts):
        start = 0
        for at, piece in enumerate(split):
            spans += [(start, start + len(piece))] * (at % 2)
            start += len(piece)
    joined, done = [""], 0
    for start, end in sorted(spans):
        if len(joined) > 1 and (start <= done or _BETWEEN_VALUES.fullmatch(reason, done, start)):
            joined[-2] += reason[done:end]
        else:
            joined[-1:] = reason[done:start], reason[start:end], ""
        done = max(done, end)
    return [*joined[:-1], reason[done:]]


def _pieces(reason: str, key: str) -> list[str]:
    """Wording and values by turns, starting and ending with wording."""
    first, *rest = _VALUE.split(reason)
    pieces = _around(key, first)
    for value, wording in zip(rest[::2], rest[1::2], strict=True):
        if _BEFORE_A_NAME.search(pieces[-1][-15:]):
            pieces[-1:] = _around(key, pieces[-1] + value + wording)
        else:
            pieces += [value, *_around(key, wording)]
    return pieces


def _around(key: str, wording: str) -> list[str]:
    """A key of letters alone looks like any other word."""
    if len(key) < 3 or key not in wording or any(map(str.isdigit, key)):
        return [wording]
    return re.split(rf"\b({re.escape(key)})\b", wording)
