"""Matching XML records without parsing them.

The records of a load have few shapes. For each pair of shapes, the comparison is run once with a mark in
place of each text. That shows which texts it holds against each other, and other records need only those.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from orchestrate.reconcile.comparing import Comparison
from orchestrate.reconcile.pairing import Pairing
from orchestrate.reconcile.trees import FieldPath, Spelling, key_at
from orchestrate.reconcile.values import Typing, are_alike

_MOST_SHAPES = 2000
_OURS, _THEIRS = "\ue000", "\ue001"
_DESCRIPTOR = re.compile(rb':Descriptor="[^"<]*"(?=[^<]*>)')  # Workday's differs in each record.
Parts = list[bytes]  # Texts and tags in turn, from the text before the first tag.


class _Plan(NamedTuple):
    pairs: list[tuple[int, int, Typing]]  # Places among the parts. Both sides have no text at 0.
    ours: Callable[[Parts], Any]
    theirs: Callable[[Parts], Any]
    between: Callable[[Parts], Any]  # What was sent between elements, which must be blank.


class _Tracing(Comparison):
    def __init__(self, pairing: Pairing, record: Any) -> None:
        super().__init__(pairing, record)
        self.pairs: dict[tuple[int, int, Typing], None] = {}

    def are_alike(self, sent: Any, held: Any, typing: Typing) -> bool:
        ours, theirs = _place(sent, _OURS), _place(held, _THEIRS)
        if ours is None or theirs is None:
            return not (ours or theirs) and are_alike(sent, held, typing)
        self.pairs[ours, theirs, typing] = None
        return True


def _place(value: Any, mark: str) -> int | None:
    """0 for no text, and None for a value that is not a marked text."""
    return 0 if value in (None, "") else int(value[1:]) if type(value) is str and value[0] == mark else None


def split(records: Sequence[bytes], are_theirs: bool) -> list[Parts]:
    """A record whose tags cannot be told by their brackets alone has no parts."""
    whole = b"\0".join(records)
    if whole.count(b"<") != whole.count(b">") or b"<!" in whole or b"<?" in whole:
        half = len(records) // 2
        return split(records[:half], are_theirs) + split(records[half:], are_theirs) if half else [[]]
    if are_theirs:
        whole = _DESCRIPTOR.sub(b':Descriptor="?"', whole)
    pieces = whole.replace(b">", b"<").split(b"\0")
    return [piece.split(b"<") for piece in pieces] if records else []


def _leaves(parts: Parts) -> list[int]:
    """The places of the texts between a start tag and its end tag."""
    starts = (at for at in range(2, len(parts) - 1, 2) if parts[at - 1][:1] != b"/" != parts[at - 1][-1:])
    return [at for at in starts if parts[at + 1][:1] == b"/"]


def _marked(parts: Parts, mark: str, spelling: Spelling) -> Any:
    texts = {at: f"{mark}{at}".encode() for at in _leaves(parts)}
    markup = (b"<%b>" % part if at % 2 else texts.get(at, b"") for at, part in enumerate(parts))
    return spelling.trees([b"".join(markup)])[0]


class ShapeMatcher:
    """It says only that records match. Any other is left to the full comparison."""

    def __init__(self, pairing: Pairing, ours: Spelling, theirs: Spelling, key: FieldPath) -> None:
        self._pairing, self._ours, self.theirs, self._key = pairing, ours, theirs, key
        self._keys: dict[bytes, int | None] = {b"": None}
        self._plans: dict[tuple[bytes, bytes], _Plan | None] = {}

    def key_of(self, shape: bytes, parts: Parts) -> str | None:
        """None if the record must be parsed for it."""
        if shape not in self._keys and len(self._keys) < _MOST_SHAPES:
            self._keys[shape] = _place(key_at(_marked(parts, _THEIRS, self.theirs), self._key), _THEIRS)
        text = parts[at] if (at := self._keys.get(shape)) else b""
        return text.decode() if text and b"&" not in text and text.strip() == text else None

    def match(self, ours: Parts, theirs: Parts, shape: bytes) -> bool:
        shapes = b"<".join(ours[1::2]), shape
        if (plan := self._plans.get(shapes)) is None:
            if shapes in self._plans or len(self._plans) >= _MOST_SHAPES or not all(shapes):
                return False
            if (plan := self._plans.setdefault(shapes, self._planned(ours, theirs))) is None:
                return False
        if b"".join(plan.between(ours)).strip():
            return False
        if plan.ours(ours) != plan.theirs(theirs):
            for at, there, typing in plan.pairs:
                if (sent := ours[at]) != (held := theirs[there]) and (
                    b"&" in sent + held or not are_alike(sent.decode(), held.decode(), typing)
                ):
                    return False
        return True

    def _planned(self, ours: Parts, theirs: Parts) -> _Plan | None:
        tracing = _Tracing(self._pairing, _marked(theirs, _THEIRS, self.theirs))
        if tracing.differences(_marked(ours, _OURS, self._ours)) or tracing.rare or not tracing.pairs:
            return None
        pairs, between = list(tracing.pairs), set(range(0, len(ours), 2)) - set(_leaves(ours))
        places = (itemgetter(*(pair[side] for pair in pairs)) for side in (0, 1))
        return _Plan(pairs, next(places), next(places), itemgetter(0, *between))
