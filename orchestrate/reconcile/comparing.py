"""Comparing one record that was sent with the server's record of its key."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

from orchestrate.connectors import holds_placeholder
from orchestrate.reconcile.pairing import Pairing
from orchestrate.reconcile.trees import TEXT, FieldPath, as_list, at_path, leaves
from orchestrate.reconcile.values import Typing, are_alike, is_cleared, outline_of

_MOST_WEIGHED = 10_000  # Pairs of unmatched parts. Past this, they are reported in the order that they stand.


class Difference(NamedTuple):
    path: FieldPath
    sent: Any
    held: Any
    part: tuple[FieldPath, int] | None = None  # Its outermost repeated part, and which of those.
    note: str = ""


class Comparison:
    def __init__(self, pairing: Pairing, record: Any) -> None:
        self._pairing, self._record = pairing, record
        self._held = at_path(record, pairing.theirs)
        self.rare: set[FieldPath] = set()  # Its fields that the server's first records all lacked.

    def differences(self, sent: Any) -> list[Difference]:
        found = list(self._between(at_path(sent, self._pairing.ours), self._held, ()))
        return found + [Difference(*each) for each in self._pairing.objections(self._record)]

    def are_alike(self, sent: Any, held: Any, typing: Typing) -> bool:
        return are_alike(sent, held, typing) or self._pairing.spellings.agree(sent, held, typing)

    def _between(self, sent: Any, held: Any, path: FieldPath) -> Iterator[Difference]:
        if type(sent) is list or type(held) is list:
            yield from self._between_parts(as_list(sent), as_list(held), path)
        elif type(sent) is dict:
            fields = held if type(held) is dict else {TEXT: held}
            has_pairs = self._pairing.has_pairs
            for name, value in sent.items():
                if not has_pairs and value == fields.get(name):
                    continue
                rule = self._pairing.rule(inner := (*path, name))
                theirs = fields.get(name) if rule.paired is None else self._paired(fields, rule.paired)
                if rule.may_be_absent and theirs is not None and not rule.is_ignored:
                    self.rare.add(inner)
                if rule.is_ignored or (theirs is None and rule.may_be_absent):
                    self._pairing.not_compared[inner] = None
                elif value != theirs and not (rule.is_id and type(theirs) is list and value in theirs):
                    yield from self._between(value, theirs, inner)
        else:
            if type(held) is dict and TEXT in held:
                held = held[TEXT]
            elif type(held) is dict and is_cleared(sent):
                held = {name: value for name, value in held.items() if name[0] != "@"}
            rule = self._pairing.rule(path)
            if rule.is_zero_if_absent and is_cleared(held) and are_alike(sent, "0", "typed"):
                return
            if holds_placeholder(sent):  # A secret, which the ledger did not keep.
                self._pairing.not_compared[path] = None
            elif not self.are_alike(sent, held, rule.typing):
                yield Difference(path, sent, held)

    def _paired(self, fields: dict[str, Any], path: FieldPath) -> Any:
        found = (at_path(start, path) for start in (fields, self._held, self._record))
        return next((value for value in found if value is not None), None)

    def _between_parts(self, sent: list[Any], held: list[Any], path: FieldPath) -> Iterator[Difference]:
        absent = None if self._pairing.lacks_fields else ""  # In a whole record, it matches a cleared value.
        if not self._pairing.has_pairs and _are_all_held(sent, held, absent):
            return

        @cache
        def fits(ours: int, theirs: int) -> bool:
            return next(self._between(sent[ours], held[theirs], path), None) is None

        if len(sent) == len(held) and all(fits(at, at) for at in range(len(sent))):
            return
        partners = _largest_pairing(self._candidates(sent, held, path), fits)
        lone = sorted(set(range(len(sent))) - set(partners.values()))
        surplus = [at for at in range(len(held)) if at not in partners]
        is_weighed = len(lone) * len(surplus) <= _MOST_WEIGHED
        options = [
            (list(self._between(sent[ours], held[theirs], path)), ours, theirs)
            for ours, theirs in (
                ((ours, theirs) for ours in lone for theirs in surplus)
                if is_weighed
                else zip(lone, surplus, strict=False)
            )
        ]
        unpaired, spare = dict.fromkeys(lone), dict.fromkeys(surplus)
        for found, ours, theirs in sorted(options, key=lambda option: len(option[0])):
            if ours in unpaired and theirs in spare:
                del unpaired[ours], spare[theirs]
                yield from (each._replace(part=(path, ours)) if sent[1:] else each for each in found)
        for ours in unpaired:
            if not is_cleared(sent[ours]):
                yield Difference(path, sent[ours], None, (path, ours), "the server lacks this part")
        for theirs in spare:
            twin = next((at for at in range(len(sent)) if is_weighed and fits(at, theirs)), None)
            note = "the server has one more of these" if twin is None else "the server has this part twice"
            yield Difference(path, None, held[theirs], None if twin is None else (path, twin), note)

    def _candidates(self, sent: list[Any], held: list[Any], path: FieldPath) -> Sequence[deque[int]]:
        """For each part that was sent, the server's that agree with it in the fields that all parts have."""
        shared = [inner for inner, _ in leaves(sent[:1]) if self._is_plain(sent, path, inner)]
        alike: dict[tuple[Any, ...], deque[int]] = defaultdict(deque)
        for at, part in enumerate(held):
            alike[tuple(outline_of(at_path(part, inner)) for inner in shared)].append(at)
        return [alike[tuple(outline_of(at_path(part, inner)) for inner in shared)] for part in sent]

    def _is_plain(self, sent: list[Any], path: FieldPath, inner: FieldPath) -> bool:
        rules = (self._pairing.rule(path + inner[: depth + 1]) for depth in range(len(inner)))
        is_special = any(
            rule.paired or rule.is_ignored or rule.may_be_absent or rule.is_zero_if_absent or rule.is_id
            for rule in rules
        )
        values = (at_path(part, inner) for part in sent)
        is_one_value = (type(each) not in (dict, list, type(None)) for each in values)
        return not (is_special or TEXT in inner) and all(is_one_value) and not holds_placeholder(sent[:1])


def _are_all_held(sent: list[Any], held: list[Any], absent: str | None) -> bool:
    """Whether the server has just these parts, in any order, with each field exactly as it was sent."""
    if len(sent) != len(held) or set(map(type, sent + held)) != {dict}:
        return False
    names = list(sent[0])

    def signature(part: dict[str, Any]) -> str:
        return repr(list(map(part.get, names, repeat(absent))))

    pairs = zip(sorted(sent, key=signature), sorted(held, key=signature), strict=True)
    return all(
        ours.items() <= theirs.items()
        or (absent == "" and ours.items() <= (dict.fromkeys(ours, "") | theirs).items())
        for ours, theirs in pairs
    )


def _largest_pairing(candidates: Sequence[deque[int]], fits: Callable[[int, int], bool]) -> dict[int, int]:
    """Give each of the server's parts the sent one that it matches, so that as many as possible have one."""
    partners: dict[int, int] = {}
    taken: dict[int, int] = {}
    for start in range(len(candidates)):
        if (choices := candidates[start]) and choices[0] not in partners and fits(start, choices[0]):
            partners[choices[0]], taken[start] = start, choices[0]
            choices.rotate(-1)  # So that a run of identical parts is paired without a search.
            continue
        # A part with fewer fields may have taken the only partner of one with more, and can then move on.
        reached_from: dict[int, int] = {}
        waiting, free = deque([start]), None
        while waiting and free is None:
            ours = waiting.popleft()
            for theirs in candidates[ours]:
                if theirs not in reached_from and fits(ours, theirs):
                    reached_from[theirs] = ours
                    if theirs not in partners:
                        free = theirs
                        break
                    waiting.append(partners[theirs])
        while free is not None:
            ours = reached_from[free]
            partners[free], given_up = ours, taken.get(ours)
            taken[ours], free = free, given_up
    return partners
