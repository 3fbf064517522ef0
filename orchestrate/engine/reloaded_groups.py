"""Telling a group that reject files have completed from one that has gained or lost a record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from orchestrate.batching import member_weight
from orchestrate.ledger.repeats import GROUP_BYTES, HASH_BYTES, Reloads


def group_hash(members: int) -> bytes:
    """The part of a record's content that stands for its group, given the sum of the members' weights."""
    return blake2b(b"%d" % members, digest_size=HASH_BYTES).digest()[:GROUP_BYTES]


class Member(NamedTuple):
    """A record that one write finds reloaded, or else refused since it was last accepted."""

    group: int
    number: int
    key: str
    reloads: Reloads | None


def changed_among(members: Iterable[Member]) -> set[int]:
    """The numbers of the reloaded records whose groups must go again.

    A group is as delivered only if its reloaded records were refused in this very group, all that it
    refused have been reloaded, and each record that they were reloaded with is still in it.
    """
    groups: dict[int, list[Member]] = defaultdict(list)
    for member in members:
        groups[member.group].append(member)
    changed = (group for group in groups.values() if not _is_as_delivered(group))
    return {member.number for group in changed for member in group if member.reloads}


def _is_as_delivered(group: list[Member]) -> bool:
    keys_by_hash: dict[bytes, set[str]] = defaultdict(set)
    refused_here = set()  # The write that refused a record shows that, and its later writes cannot.
    for _, _, key, reloads in group:
        if reloads is None:
            return False
        for each in reloads.groups:
            keys_by_hash[each].add(key)
        if reloads.was_refused_here:
            refused_here.add(key)
    is_whole = all(group_hash(sum(map(member_weight, keys))) == each for each, keys in keys_by_hash.items())
    return is_whole and refused_here == {member.key for member in group}
