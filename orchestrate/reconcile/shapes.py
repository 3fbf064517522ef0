"""Matching XML records without parsing them.

The records of a load have few shapes. For each pair of shapes, the comparison is run once with a mark in
place of each text. That shows which texts it holds against each other, and other records need only those.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from orchestrate.reconcile.comparing import Comparison, Difference
from orchestrate.reconcile.pairing import Pairing
from orchestrate.reconcile.trees import FieldPath, Spelling, key_at
from orchestrate.reconcile.values import Typing, are_alike

_MOST_SHAPES = 2000
_FIRST_SHAPES = 60  # A shape costs several comparisons, so each further one must be earned by a match.
_OURS, _THEIRS = "\ue000", "\ue001"
_MARK = re.compile(f'(?<="[{_OURS}{_THEIRS}])[0-9]+')
_DESCRIPTOR = re.compile(rb':Descriptor="[^"<]*"(?=[^<]*>)')  # Workday's differs in each record.
Parts = list[bytes]  # Texts and tags in turn, from the text before the first tag.
_Pair = tuple[int, int, Typing]  # A place among the parts of each side.
_NO_TEXTS: _Pair = 0, 0, "text"


class _Texts:
    """The texts that are held against each other: in one row, or in a row for each of some like parts."""

    def __init__(self, rows: list[list[_Pair]]) -> None:
        pairs = list(chain.from_iterable(rows))
        self._ours, self._theirs = (itemgetter(*(pair[side] for pair in pairs)) for side in (0, 1))
        self._typings, self._width = [typing for _, _, typing in pairs], len(rows[0])

    def agree(self, ours: Parts, theirs: Parts) -> bool:
        sent, held = self._ours(ours), self._theirs(theirs)
        if sent == held:
            return True
        if len(sent) == self._width:
            return self._are_alike(sent, held)
        rows, their_rows = (sorted(zip(*[iter(side)] * self._width, strict=True)) for side in (sent, held))
        return (
            rows == their_rows
            or self._are_alike(sent, held)
            or self._are_alike(chain.from_iterable(rows), chain.from_iterable(their_rows))
        )

    def _are_alike(self, ours: Iterable[bytes], theirs: Iterable[bytes]) -> bool:
        for sent, held, typing in zip(ours, theirs, self._typings, strict=True):
            if sent != held and (b"&" in sent + held or not are_alike(sent.decode(), held.decode(), typing)):
                return False
        return True


class _Plan(NamedTuple):
    texts: list[_Texts]
    between: Callable[[Parts], Any]  # What was sent between elements, which must be blank.


class _Tracing(Comparison):
    def __init__(self, pairing: Pairing, record: Any) -> None:
        super().__init__(pairing, record)
        self.pairs: dict[_Pair, None] = {}
        self.repeated: list[list[list[_Pair]]] = []  # For each list of like parts, the pairs of each part.
        self._is_in_a_part = False

    def _between_parts(self, sent: list[Any], held: list[Any], path: FieldPath) -> Iterator[Difference]:
        """Parts of one shape can stand for each other, so their texts may be compared in any order."""
        is_uniform = all(len(side) > 1 and len(set(map(_shape, side))) == 1 for side in (sent, held))
        if self._is_in_a_part or not is_uniform or len(sent) != len(held):
            return super()._between_parts(sent, held, path)
        outer, rows, found, self._is_in_a_part = self.pairs, [], list[Difference](), True
        for ours, theirs in zip(sent, held, strict=True):
            self.pairs = {}
            found += self._between(ours, theirs, path)
            rows.append(list(self.pairs))
        self.pairs, self._is_in_a_part = outer, False
        self.repeated += [rows] if rows[0] else []
        return iter(found)

    def are_alike(self, sent: Any, held: Any, typing: Typing) -> bool:
        ours, theirs = _place(sent, _OURS), _place(held, _THEIRS)
        if ours is None or theirs is None:
            return not (ours or theirs) and are_alike(sent, held, typing)
        self.pairs[ours, theirs, typing] = None
        return True


def _shape(tree: Any) -> str:
    """A marked tree, less its places."""
    return _MARK.sub("", msgspec.json.encode(tree).decode())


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
        self._matched = 0

    @property
    def _most(self) -> int:
        return min(_FIRST_SHAPES + self._matched, _MOST_SHAPES)

    def key_of(self, shape: bytes, parts: Parts) -> str | None:
        """None if the record must be parsed for it."""
        if shape not in self._keys and len(self._keys) < self._most:
            self._keys[shape] = _place(key_at(_marked(parts, _THEIRS, self.theirs), self._key), _THEIRS)
        text = parts[at] if (at := self._keys.get(shape)) else b""
        return text.decode() if text and b"&" not in text and text.strip() == text else None

    def match(self, ours: Parts, theirs: Parts, shape: bytes) -> bool:
        shapes = b"<".join(ours[1::2]), shape
        if (plan := self._plans.get(shapes)) is None:
            if shapes in self._plans or len(self._plans) >= self._most or not all(shapes):
                return False
            if (plan := self._plans.setdefault(shapes, self._planned(ours, theirs))) is None:
                return False
        for texts in plan.texts:
            if not texts.agree(ours, theirs):
                return False
        self._matched += 1
        return not b"".join(plan.between(ours)).strip()

    def _planned(self, ours: Parts, theirs: Parts) -> _Plan | None:
        tracing = _Tracing(self._pairing, _marked(theirs, _THEIRS, self.theirs))
        if tracing.differences(_marked(ours, _OURS, self._ours)) or tracing.rare or not tracing.pairs:
            return None
        between = set(range(0, len(ours), 2)) - set(_leaves(ours))
        own = [_NO_TEXTS, *tracing.pairs]  # Given one place, `itemgetter` would give no tuple.
        return _Plan(list(map(_Texts, [[own], *tracing.repeated])), itemgetter(0, *between))
