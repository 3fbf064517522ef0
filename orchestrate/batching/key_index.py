"""Finding records by their keys, in a few dozen bytes for each."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from itertools import chain, compress, count, repeat
from operator import ne
from typing import TYPE_CHECKING, Protocol

from orchestrate.data import picked

if TYPE_CHECKING:
    import polars

POLARS_FROM_KEYS = 300_000  # Below this, importing polars takes longer than it saves.


class SortedKeys(Protocol):
    """The distinct keys, in some order. A key's slot is its place among them."""

    order: array[int]  # The records' positions, key after key.
    starts: array[int]  # For each slot, where its records start in that order.

    def slots(self, keys: Sequence[str | None]) -> list[int]:
        """A key that no record has gets the slot after the last."""

    def at(self, slots: list[int]) -> list[str]: ...


class KeyCollector:
    def __init__(self) -> None:
        self._keys: list[str] = []
        self._packed: list[polars.Series] = []

    def add(self, keys: list[str]) -> None:
        self._keys += keys
        if len(self._keys) >= POLARS_FROM_KEYS and not _address_space_is_capped():
            self._pack()

    def _pack(self) -> None:
        import polars

        self._packed.append(polars.Series("key", self._keys, polars.String))
        self._keys = []

    def sorted(self) -> SortedKeys:
        if not self._packed:
            return _KeysInPython(self._keys)
        self._pack()
        return _KeysInPolars(self._packed)


def _address_space_is_capped() -> bool:
    """polars reserves gigabytes that it never uses, and aborts the process if `ulimit -v` refuses them."""
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


class _KeysInPython:
    def __init__(self, keys: list[str]) -> None:
        self.order = array("I", sorted(range(len(keys)), key=keys.__getitem__))
        keys = picked(keys, self.order)
        self.starts = array("I", compress(count(), map(ne, keys, chain([None], keys))))
        self._keys = picked(keys, self.starts)
        self._slots: dict[str | None, int] = dict(zip(self._keys, count(), strict=False))

    def slots(self, keys: Sequence[str | None]) -> list[int]:
        return list(map(self._slots.get, keys, repeat(len(self._keys))))

    def at(self, slots: list[int]) -> list[str]:
        return picked(self._keys, slots)


class _KeysInPolars:
    def __init__(self, pieces: list[polars.Series]) -> None:
        import polars

        unsorted = polars.concat(pieces, rechunk=True)
        # Hashes sort and search three times as fast as texts. Another seed parts two keys that share one.
        for self._seed in count():
            frame = unsorted.hash(self._seed).to_frame().with_row_index().sort("key", maintain_order=True)
            hashes, keys = frame["key"], unsorted.gather(frame["index"])
            is_first = hashes.ne_missing(hashes.shift())
            if is_first.equals(keys.ne_missing(keys.shift())):
                break
        self._hashes, self._keys = hashes.filter(is_first).rechunk(), keys.filter(is_first).rechunk()
        self.order, self.starts = _as_array(frame["index"]), _as_array(is_first.arg_true())

    def slots(self, keys: Sequence[str | None]) -> list[int]:
        import polars

        wanted, known = polars.Series(keys, dtype=polars.String), self._keys
        slots = self._hashes.search_sorted(wanted.hash(self._seed), "left")
        is_absent = known.gather(slots.clip(0, len(known) - 1)).ne_missing(wanted)
        return (slots.set(is_absent, len(known)) if is_absent.any() else slots).to_list()

    def at(self, slots: list[int]) -> list[str]:
        return self._keys.gather(slots).to_list()


def _as_array(numbers: polars.Series) -> array[int]:
    whole, step = array("I"), 100_000
    for start in range(0, len(numbers), step):
        whole.fromlist(numbers.slice(start, step).to_list())
    return whole
