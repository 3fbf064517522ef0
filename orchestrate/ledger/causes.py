"""Rejected and invalid records, counted by what is wrong with them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import msgspec

from orchestrate.errors import counted

_EXAMPLES = 3
# What differs between records that have one fault: a quoted value, an address, a word with a digit.
_VALUE = re.compile(
    r"""((?<!\w)'[^']{0,200}'(?!\w)|"[^"]{0,200}"|“[^”]{0,200}”"""
    r"|(?<![\w.+@-])[\w.+-]{0,64}[@\d](?:[\w.+@-]{0,200}\w)?)"
)
# These look like values, but say what is wrong: a field, a kind of id, a status.
_BEFORE_A_NAME = re.compile(
    r"\b(type|column|field|element|attribute|sheet|map|HTTP|status|code)\W{0,3}$", re.I
)
_WORDING = {"rejected": "rejected", "invalid": "set aside"}


class RejectCause(msgspec.Struct):
    """One reason, with … where its records differ. `outcome` is rejected or invalid."""

    loop: str
    outcome: str
    reason: str
    count: int = 0
    examples: list[str] = []  # The first few records, by key or else by number.

    def __str__(self) -> str:
        some = ", ".join(self.examples) + ", …" * (self.count > len(self.examples))
        return (
            f"{self.loop}: {counted(self.count, 'record')} {_WORDING[self.outcome]} ({some}): {self.reason}"
        )


class Causes:
    """Gathers failures whose reasons differ only in their values."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, ...], tuple[RejectCause, list[str]]] = {}

    def add(self, loop: str, outcome: str, reason: str, records: Sequence[str]) -> None:
        pieces = _pieces(reason, records[0])
        fresh = RejectCause(loop, outcome, reason), pieces
        cause, shared = self._found.setdefault((loop, outcome, *pieces[::2]), fresh)
        shared[:] = (ours if ours == theirs else "…" for ours, theirs in zip(shared, pieces, strict=True))
        cause.reason = "".join(shared)
        cause.count += len(records)
        cause.examples += records[: _EXAMPLES - len(cause.examples)]

    def listed(self) -> list[RejectCause]:
        """The commonest first."""
        return sorted((cause for cause, _ in self._found.values()), key=lambda cause: -cause.count)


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
