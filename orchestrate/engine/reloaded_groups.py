"""Judging a group whose records are each as they were last accepted, but which last went in other company.

That is so of a group that has gained or lost a record, of one that a reject file has completed, and of
one whose last delivery was refused in part.
Before such a file is sent, the same deliveries show whether its groups are only parts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from hashlib import blake2b
from itertools import chain

from orchestrate.batching import member_weight
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.repeats import GROUP_BYTES, HASH_BYTES, Reached, Sent

_Histories = Mapping[str, Sequence[Sent]]  # By key, oldest first.
_Deliveries = dict[tuple[str, bytes], dict[str, Sent]]  # By run and group hash: each key's last write there.


class Held(Enum):
    """How the destination holds a group."""

    OTHERWISE = auto()  # With another record, or without one of these.
    WHOLE = auto()
    IN_PARTS_THAT_ADD_UP = auto()  # The run that sent the last part knew that the destination adds it.
    IN_PARTS = auto()  # The last part may have replaced the others.


def group_hash(members: int) -> bytes:
    """The part of a record's content that stands for its group, given the sum of the members' weights."""
    return blake2b(b"%d" % members, digest_size=HASH_BYTES).digest()[:GROUP_BYTES]


def how_held(
    journal: Journal, places: Reached, groups: Sequence[Sequence[str]], invalid: Collection[str | None]
) -> list[Held]:
    """Judge each group, given by its keys. The `invalid` keys are still in the source, and so not lost."""
    histories = journal.histories(places, list(chain.from_iterable(groups)))
    _drop_whole_refusals(journal, places, groups, histories)
    own = [_deliveries({key: histories.get(key, ()) for key in keys}) for keys in groups]
    everyone = _with_companions(journal, places, own, histories)

    def judged(keys: Sequence[str], deliveries: _Deliveries) -> Held:
        if not all(any(key in each for each in deliveries.values()) for key in keys):
            return Held.OTHERWISE
        last = [histories[key][-1] for key in keys]
        together = {name: everyone.get(name, {}) | each for name, each in deliveries.items()}
        gone = set(chain.from_iterable(together.values())).difference(keys)
        has_lost = any(not sent.is_refused for key in gone if key not in invalid for sent in histories[key])
        if has_lost or any(sent.is_refused for sent in last):
            return Held.OTHERWISE
        if len(parts := {(sent.run, sent.group) for sent in last}) == 1:
            (name,) = parts
            return Held.WHOLE if _hash_of(together.get(name, ())) == name[1] else Held.OTHERWISE
        return Held.IN_PARTS_THAT_ADD_UP if _adds_up(deliveries) else Held.IN_PARTS

    return list(map(judged, groups, own))


def are_parts(journal: Journal, places: Reached, groups: Sequence[Sequence[str]]) -> list[bool | None]:
    """Whether each group of a reject file could replace records that it lacks. None if it was never sent."""
    histories = journal.histories(places, list(chain.from_iterable(groups)))
    own = [
        _by_delivery({key: _since_the_last_whole(histories[key]) for key in keys if key in histories})
        for keys in groups
    ]
    everyone = _with_companions(journal, places, own, histories)

    def is_a_part(keys: Sequence[str], deliveries: _Deliveries) -> bool | None:
        if not deliveries:
            return None
        together = {name: everyone.get(name, {}) | each for name, each in deliveries.items()}
        others = set(chain.from_iterable(together.values())).difference(keys)
        # The register drops a record's earlier writes once it is accepted again.
        has_moved_on = any(_hash_of(each) != mark for (_, mark), each in together.items())
        return has_moved_on or any(not sent.is_refused for key in others for sent in histories[key])

    return [
        False if _adds_up(each) else is_a_part(keys, each) for keys, each in zip(groups, own, strict=True)
    ]


def _drop_whole_refusals(
    journal: Journal, places: Reached, groups: Sequence[Sequence[str]], histories: dict[str, list[Sent]]
) -> None:
    """Take out a group's last deliveries if nothing of them was taken, since they left it as it was."""
    refusals = [{key: _last_refusals(histories.get(key, [])) for key in keys} for keys in groups]
    own = list(map(_by_delivery, refusals))
    everyone = _with_companions(journal, places, own, histories)
    for refused, deliveries in zip(refusals, own, strict=True):
        together = [(name[1], everyone.get(name, {}) | each) for name, each in deliveries.items()]
        is_whole = all(_hash_of(each) == mark for mark, each in together)
        if is_whole and all(sent.is_refused for _, each in together for sent in each.values()):
            histories |= {key: histories[key][: -len(last)] for key, last in refused.items() if last}


def _last_refusals(history: Sequence[Sent]) -> Sequence[Sent]:
    """The writes of the runs after the last one that may have delivered the record."""
    delivering = {sent.run for sent in history if not sent.is_refused}
    ends = (at + 1 for at, sent in enumerate(history) if sent.run in delivering)
    return history[max(ends, default=len(history)) :]


def _with_companions(
    journal: Journal, places: Reached, own: Sequence[_Deliveries], histories: dict[str, list[Sent]]
) -> _Deliveries:
    """The deliveries of the keys that went in these groups and are not in them now. Adds their histories."""
    lacking = {mark for each in own for (_, mark), keys in each.items() if _hash_of(keys) != mark}
    companions = journal.keys_in_groups(places, lacking) if lacking else []
    histories |= journal.histories(places, [key for key in companions if key not in histories])
    return _by_delivery({key: histories.get(key, ()) for key in companions})


def _adds_up(deliveries: _Deliveries) -> bool:
    return any(sent.adds_up for each in deliveries.values() for sent in each.values())


def _since_the_last_whole(history: Sequence[Sent]) -> Sequence[Sent]:
    return history[max((at for at, sent in enumerate(history) if not sent.is_reload), default=0) :]


def _hash_of(keys: Iterable[str]) -> bytes:
    return group_hash(sum(map(member_weight, keys)))


def _by_delivery(histories: _Histories) -> _Deliveries:
    found: _Deliveries = defaultdict(dict)
    for key, history in histories.items():
        for sent in history:
            found[sent.run, sent.group][key] = sent
    return found


def _deliveries(members: _Histories) -> _Deliveries:
    """Its last delivery from a whole source, and the reloads since. Empty if it was two groups then."""
    every = list(chain.from_iterable(members.values()))
    if whole := [sent for sent in every if not sent.is_reload]:
        run = max(whole).run
        last = [sent for sent in whole if sent.run == run]
        if len({sent.group for sent in last}) > 1:
            return {}
        since = min(last).write
        members = {key: [sent for sent in each if sent.write >= since] for key, each in members.items()}
    return _by_delivery(members)
