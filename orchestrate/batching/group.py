"""Gathering the records that share a key. Keys stay in memory; records may wait on disk."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import compress, count
from operator import itemgetter
from typing import Any

from orchestrate.batching.collation import Comparable, all_loosely, caseless, loosely, ordered, quoted
from orchestrate.batching.rows import GROUP, SORT, STRETCH, Rows
from orchestrate.batching.rules import Batching, SortRule
from orchestrate.batching.spill import ExternalSort, inverse
from orchestrate.batching.tally import SHOWN_EXAMPLES, Account, examples
from orchestrate.data import picked
from orchestrate.errors import counted

_POSITION = "position"
_KEYS_AT_A_TIME = 20_000


class Groups:
    """Numbers each distinct key as it is first seen. A key is the group_by values, then keep_together's."""

    def __init__(self, rules: Batching, locale: str) -> None:
        self._rules, self._together, self._locale = rules.group_by, rules.keep_together, locale
        self._distinct = rules.distinct_keys
        self.expressions = [rule.value for rule in self._rules] + [*filter(None, [self._together])]
        self._spellings: dict[tuple[Comparable, ...], tuple[Comparable, ...]] = {}
        self._numbers: dict[Any, Any] = defaultdict(count().__next__, {None: None})
        self._keys: list[Any] = []  # As first spelled. One rule's key is bare: a tuple would double its cost.

    def number(self, columns: Sequence[list[Comparable | None]]) -> list[int | None]:
        """Each record's group, or None where a part of its key could not be read."""
        folded = list(columns)
        for at, rule in enumerate(self._rules):
            if rule.ignore_case:
                folded[at] = [part and caseless(part) for part in columns[at]]
        keys, known = _keys(columns), len(self._keys)
        identities = _keys(folded) if any(rule.ignore_case for rule in self._rules) else keys
        found = list(map(self._numbers.__getitem__, identities))
        new = range(known, len(self._numbers) - 1)
        if len(new) == len(keys):
            self._keys += keys
        elif new:
            self._keys += map(dict(zip(reversed(found), reversed(keys), strict=True)).__getitem__, new)
        return found

    def key(self, group: int) -> tuple[Comparable, ...]:
        key = self._keys[group]
        return key if isinstance(key, tuple) else (key,)

    def gather(self, pieces: Iterable[Rows], account: Account, *, will_write: bool) -> Iterator[Rows]:
        """The same rows with each group together: group_by's in key order, the others as first seen."""
        sorter = ExternalSort(GROUP, self._order_of)
        for rows in pieces:
            sorter.add(rows)
        self._numbers.clear()
        self._report_torn(account)
        if not self._distinct and (alike := self._look_alikes()):
            (account.report if will_write else account.warn)(
                "similar_keys",
                f"keys that differ only in case or blanks make separate groups, in {alike}. Correct them, "
                "or use ignore_case or .trim(); if they are meant to differ, set distinct_keys.",
            )
        for rows in sorter.merged(inverse(self._order(self._keys)), keep_ties=bool(self._together)):
            if self._together:
                stretches = {group: self._stretch(group) for group in dict.fromkeys(rows[GROUP])}
                rows.columns[STRETCH] = list(map(stretches.__getitem__, rows[GROUP]))
            else:
                rows.columns[STRETCH] = picked(self._keys, rows[GROUP])
            yield rows

    def _stretch(self, group: int) -> tuple[Comparable, ...]:
        """The group_by key. Where its case is ignored, every group under it gets the first spelling."""
        key = self.key(group)[:-1]
        identity = tuple(caseless(k) if r.ignore_case else k for k, r in zip(key, self._rules, strict=True))
        return self._spellings.setdefault(identity, key)

    def _order(self, keys: list[Any]) -> list[int]:
        columns = (self._column(keys, at) for at in range(len(self._rules)))
        return ordered([len(keys)], columns, self._rules, self._locale)

    def _order_of(self, rows: Rows) -> list[int]:
        """Order these rows by group. Groups that are seen later cannot change that order."""
        groups = sorted(set(rows[GROUP]))
        order = self._order(picked(self._keys, groups))
        if groups == rows[GROUP]:
            return order
        ranks = dict(zip(picked(groups, order), count(), strict=False))
        return sorted(range(len(rows)), key=list(map(ranks.__getitem__, rows[GROUP])).__getitem__)

    def _column(self, keys: list[Any], at: int) -> list[Comparable]:
        return keys if len(self.expressions) == 1 else list(map(itemgetter(at), keys))

    def _look_alikes(self) -> str:
        """The keys that differ only in case or blanks, in words; empty if there are none."""
        sets: list[list[str]] = []
        for at in range(len(self.expressions)):
            keys = self._column(self._keys, at)
            if len(self.expressions) > 1:
                ignores_case = at < len(self._rules) and self._rules[at].ignore_case
                identities = map(caseless, keys) if ignores_case else keys
                keys = list(dict(zip(identities, keys, strict=True)).values())
            sets += _alike_among(keys)
        shown = [" / ".join(alike[:SHOWN_EXAMPLES]) for alike in sets[:SHOWN_EXAMPLES]]
        return f"{counted(len(sets), 'set')}: {examples(shown, len(sets))}" if sets else ""

    def _report_torn(self, account: Account) -> None:
        """Report each keep_together key whose records group_by puts in several groups."""
        if self._rules and self._together:
            for key, groups in Counter(self._column(self._keys, -1)).items():
                if groups > 1:
                    account.report(
                        "torn_group",
                        f"the records of {quoted(key)} must be kept together, but group_by puts them in "
                        f"{groups} groups. Make their group_by values agree.",
                    )


def sorted_whole(pieces: Iterable[Rows], rules: Sequence[SortRule], locale: str) -> Iterator[Rows]:
    """All the rows in order, with only what they are sorted by held in memory."""
    sorter = ExternalSort(
        _POSITION, lambda rows: ordered([len(rows)], rows.under(SORT).values(), rules, locale)
    )
    columns: list[list[Comparable]] = [[] for _ in rules]
    for rows in pieces:
        rows.columns[_POSITION] = list(range(len(columns[0]), len(columns[0]) + len(rows)))
        for column, values in zip(columns, rows.under(SORT).values(), strict=True):
            column += values
        sorter.add(rows)
    ranks = inverse(ordered([len(columns[0])], columns, rules, locale))
    columns.clear()
    for rows in sorter.merged(ranks):
        rows.discard(SORT)
        rows.discard(_POSITION)
        yield rows


def _keys(columns: Sequence[list[Any]]) -> list[Any]:
    if len(columns) == 1:
        return columns[0]
    keys = list(zip(*columns, strict=True))
    return [None if None in key else key for key in keys] if any(None in each for each in columns) else keys


def _alike_among(keys: list[Comparable]) -> list[list[str]]:
    """The sets among distinct keys that differ only in case or blanks."""
    pieces = [keys[at : at + _KEYS_AT_A_TIME] for at in range(0, len(keys), _KEYS_AT_A_TIME)]
    if set(map(type, keys)) <= {int, Decimal} or all(all_loosely(piece) == piece for piece in pieces):
        return []
    # Hashes, so that a million keys need no second million strings.
    hashes = array("q")
    for piece in pieces:
        hashes.extend(map(hash, all_loosely(piece)))
    if len(set(hashes)) == len(hashes):
        return []
    repeated = {value for value, times in Counter(hashes).items() if times > 1}
    sets: dict[str, list[str]] = {}
    for key in compress(keys, map(repeated.__contains__, hashes)):
        sets.setdefault(loosely(key), []).append(quoted(key))
    return [alike for alike in sets.values() if len(alike) > 1]
