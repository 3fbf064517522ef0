"""Gathering the records that share a key. Keys stay in memory; records may wait on disk."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from orchestrate.batching.collation import Comparable, caseless, loosely, ordered, quoted
from orchestrate.batching.rows import GROUP, SORT, STRETCH, Rows
from orchestrate.batching.rules import Batching, SortRule
from orchestrate.batching.spill import ExternalSort
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples
from orchestrate.data import picked
from orchestrate.errors import counted


class Groups:
    """Numbers each distinct key as it is first seen. A key is the group_by values, then keep_together's."""

    def __init__(self, rules: Batching, locale: str) -> None:
        self._rules, self._together, self._locale = rules.group_by, rules.keep_together, locale
        self._distinct = rules.distinct_keys
        self.expressions = [rule.value for rule in self._rules] + [*filter(None, [self._together])]
        self._spellings: dict[tuple[Comparable, ...], tuple[Comparable, ...]] = {}
        self._numbers: dict[Any, int] = {}
        self._keys: list[Any] = []  # As first spelled. One rule's key is bare: a tuple would double its cost.

    def number(self, columns: Sequence[list[Comparable | None]]) -> list[int | None]:
        """Each record's group, or None where a part of its key could not be read."""
        folded = list(columns)
        for at, rule in enumerate(self._rules):
            if rule.ignore_case:
                folded[at] = [part and caseless(part) for part in columns[at]]
        identities, keys = _keys(folded), _keys(columns)
        numbers = self._numbers
        found = list(map(numbers.get, identities))
        if None not in found:
            return found
        for identity, key in zip(identities, keys, strict=True):
            if identity not in numbers and key is not None:
                numbers[identity] = len(numbers)
                self._keys.append(key)
        return list(map(numbers.get, identities))

    def key(self, group: int) -> tuple[Comparable, ...]:
        key = self._keys[group]
        return key if isinstance(key, tuple) else (key,)

    def gather(self, pieces: Iterable[Rows], account: Account, *, will_write: bool) -> Iterator[Rows]:
        """The same rows with each group together: group_by's in key order, the others as first seen."""
        sorter, groups = ExternalSort(self._order_of), array("L")
        for rows in pieces:
            groups.fromlist(rows[GROUP])
            sorter.add(rows)
        self._numbers.clear()
        self._report_torn(account)
        if not self._distinct and (alike := self._look_alikes()):
            (account.report if will_write else account.warn)(
                "similar_keys",
                f"keys that differ only in case or blanks make separate groups, in {alike}. Correct them, "
                "or use ignore_case or .trim(); if they are meant to differ, set distinct_keys.",
            )
        positions = _arranged(groups, self._order(self._keys))
        start = 0
        while start < len(positions):
            end = min(start + sorter.piece_size, len(positions))
            last = groups[positions[end - 1]]
            while self._together and end < len(positions) and groups[positions[end]] == last:
                end += 1
            rows = sorter.take(positions[start:end])
            stretches = {group: self._stretch(group) for group in dict.fromkeys(rows[GROUP])}
            rows.columns[STRETCH] = list(map(stretches.__getitem__, rows[GROUP]))
            yield rows
            start = end

    def _stretch(self, group: int) -> tuple[Comparable, ...]:
        """The group_by key. Where its case is ignored, every group under it gets the first spelling."""
        if not self._together:
            return self.key(group)
        key = self.key(group)[:-1]
        identity = tuple(caseless(k) if r.ignore_case else k for k, r in zip(key, self._rules, strict=True))
        return self._spellings.setdefault(identity, key)

    def _order(self, keys: list[Any]) -> list[int]:
        columns = (self._column(keys, at) for at in range(len(self._rules)))
        return ordered([len(keys)], columns, self._rules, self._locale)

    def _order_of(self, rows: Rows) -> list[int]:
        """Order these rows by group. Groups that are seen later cannot change that order."""
        groups = sorted(set(rows[GROUP]))
        ranks = {groups[at]: rank for rank, at in enumerate(self._order(picked(self._keys, groups)))}
        return sorted(range(len(rows)), key=[ranks[group] for group in rows[GROUP]].__getitem__)

    def _column(self, keys: list[Any], at: int) -> list[Comparable]:
        return keys if len(self.expressions) == 1 else [key[at] for key in keys]

    def _look_alikes(self) -> str:
        """The keys that differ only in case or blanks, in words; empty if there are none."""
        sets: list[list[str]] = []
        for at in range(len(self.expressions)):
            keys = self._column(self._keys, at)
            if len(self.expressions) > 1:
                ignores_case = at < len(self._rules) and self._rules[at].ignore_case
                keys = list({caseless(key) if ignores_case else key: key for key in keys}.values())
            sets += _alike_among(keys)
        shown = [" / ".join(alike[:SHOWN_EXAMPLES]) for alike in sets[:SHOWN_EXAMPLES]]
        return f"{counted(len(sets), 'set')}: {examples(shown, len(sets))}" if sets else ""

    def _report_torn(self, account: Account) -> None:
        """Report each keep_together key whose records group_by puts in several groups."""
        if self._rules and self._together:
            for key, count in Counter(self._column(self._keys, -1)).items():
                if count > 1:
                    account.report(
                        "torn_group",
                        f"the records of {quoted(key)} must be kept together, but group_by puts them in "
                        f"{count} groups. Make their group_by values agree.",
                    )


def sorted_whole(pieces: Iterable[Rows], rules: Sequence[SortRule], locale: str) -> Iterator[Rows]:
    """All the rows in order, with only what they are sorted by held in memory."""
    sorter = ExternalSort(lambda rows: ordered([len(rows)], rows.under(SORT).values(), rules, locale))
    columns: list[list[Comparable]] = [[] for _ in rules]
    for rows in pieces:
        for column, values in zip(columns, rows.under(SORT).values(), strict=True):
            column += values
        sorter.add(rows)
    positions = ordered([len(columns[0])], columns, rules, locale)
    for start in range(0, len(positions), sorter.piece_size):
        rows = sorter.take(positions[start : start + sorter.piece_size])
        rows.discard(SORT)
        yield rows


def _keys(columns: Sequence[list[Any]]) -> list[Any]:
    if len(columns) == 1:
        return columns[0]
    return [None if None in key else key for key in zip(*columns, strict=True)]


def _arranged(groups: array[int], order: list[int]) -> array[int]:
    """The records' positions, group after group. A counting sort needs no object for each record."""
    sizes = array("L", [0]) * len(order)
    for group in groups:
        sizes[group] += 1
    places = array("L", sizes)
    for group, start in zip(order, accumulate((sizes[group] for group in order), initial=0), strict=False):
        places[group] = start
    positions = array("L", groups)
    for position, group in enumerate(groups):
        positions[places[group]] = position
        places[group] += 1
    return positions


def _alike_among(keys: Sequence[Comparable]) -> list[list[str]]:
    # Hashes first, so that a million keys need no second million strings.
    hashes = array("q", map(hash, map(loosely, keys)))
    repeated = {value for value, count in Counter(hashes).items() if count > 1}
    sets: dict[str, list[str]] = {}
    for key, value in zip(keys, hashes, strict=True) if repeated else ():
        if value in repeated:
            sets.setdefault(loosely(key), []).append(quoted(key))
    return [alike for alike in sets.values() if len(alike) > 1]
