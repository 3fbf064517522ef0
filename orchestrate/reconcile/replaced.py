"""The delivered records that a later delivery of their whole group has left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, groupby, pairwise

from orchestrate.ledger.entries import AsideEntry
from orchestrate.outcomes import ON_THE_SERVER, Outcome
from orchestrate.reconcile.load import Load, Shipment

_Group = tuple[str, str]  # Its name, or else one of its keys.


def left_out_later(load: Load) -> dict[int, dict[int, str]]:
    """By a shipment's `id`, their keys by position. A group with no name is known by any key of it."""
    groups_of = cache(load.register.groups_of)
    invalid = cache(lambda run: {aside.key for aside in load.journal(run).find(AsideEntry)})
    later: dict[_Group, list[tuple[str, frozenset[str]]]] = defaultdict(list)
    is_left_out: dict[str, bool] = {}
    found: dict[int, dict[int, str]] = defaultdict(dict)
    for shipment in load.shipments if load.runs[1:] else ():
        run, write, keys = shipment.run.id, shipment.write, shipment.keys()
        whole = groups_of(run).get(write.address)
        whole = whole if whole and sum(whole.sizes) == len(keys) else None
        for positions in _ranges(whole.sizes) if whole else _ranges_in(shipment, len(keys)):
            members = frozenset(keys[positions.start : positions.stop])
            names = [(whole.name, "")] if whole and whole.name else []
            names = names or [("", key) for key in members]
            since = {each for name in names for each in later.get(name, ()) if each[0] != run}
            outcomes = list(map(write.outcome_of, positions))
            for at, outcome in zip(positions, outcomes, strict=True):
                if outcome not in ON_THE_SERVER:
                    continue
                if (key := keys[at]) not in is_left_out:  # Its last delivery decides.
                    lacking = (key not in kept and key not in invalid(by) for by, kept in since)
                    is_left_out[key] = outcome is Outcome.ACCEPTED and any(lacking)
                if is_left_out[key]:
                    found[id(shipment)][at] = key
            if whole and Outcome.ACCEPTED in outcomes:
                for name in {*names, *(("", key) for key in members)}:
                    later[name].append((run, members))
    return found


def _ranges(sizes: list[int]) -> Iterator[range]:
    return (range(*ends) for ends in pairwise(accumulate(sizes, initial=0)))


def _ranges_in(shipment: Shipment, count: int) -> Iterator[range]:
    """The groups of a write that replaced nothing, as a reload. Once it is purged, each record is alone."""
    batch = shipment.batch()
    sizes = [len(list(each)) for _, each in groupby(batch.groups)] if batch else []
    return _ranges(sizes if sum(sizes) == count else [1] * count)
