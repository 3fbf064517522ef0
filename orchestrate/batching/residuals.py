"""What a join leaves over, noted as it goes for the few loops that ask."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from orchestrate.batching.side_index import SideIndex
from orchestrate.data import Chunk, picked
from orchestrate.errors import counted


class Residuals:
    def __init__(self, indexes: list[SideIndex]) -> None:
        self._indexes, self._read = indexes, 0
        self._unmatched: list[dict[str, Any]] = []  # This also lists records that went on.
        self._skipped: list[dict[str, Any]] = []
        self._used = [bytearray(index.absent + 1) for index in indexes]  # By slot.
        self._ambiguous: list[dict[str, None]] = [{} for _ in indexes]

    def add(
        self, chunk: Chunk, keys: list[list[Any]], slots: list[list[int]], refused: Collection[int]
    ) -> None:
        """Note a chunk of the loop's records, with their keys and slots on each side."""
        self._read += len(chunk)
        counts = list(map(SideIndex.counts, self._indexes, slots))
        odd = {at for side in counts for at, count in enumerate(side) if count != 1}
        positions = sorted({*odd, *refused})
        records = chunk.records_at(positions) if positions else []
        found = {
            at: {"record": r, "missing": [], "multiple": []} for at, r in zip(positions, records, strict=True)
        }
        for side, index in enumerate(self._indexes):
            for at, count in zip(positions, picked(counts[side], positions), strict=True):
                if count != 1:
                    match = {"outputName": index.name, "key": keys[side][at] or ""}
                    found[at]["multiple" if count else "missing"].append(match)
                if count > 1 and index.side.multiple in ("skip", "error"):
                    self._ambiguous[side][keys[side][at]] = None
            used = self._used[side]
            for at, slot in enumerate(slots[side]):
                if at not in refused:
                    used[slot] = True
        self._unmatched += map(found.__getitem__, sorted(odd))
        self._skipped += map(found.__getitem__, sorted(refused))

    def value(self) -> dict[str, Any]:
        """What the functions of join residuals read."""
        unused, unused_keys = {}, {}
        for index, used in zip(self._indexes, self._used, strict=True):
            unused[index.name], unused_keys[index.name] = index.left_over(used)
        sides = (f'{counted(len(keys), "key")} of "{name}" unused' for name, keys in unused_keys.items())
        skipped = f"{len(self._skipped):,} of {counted(self._read, 'record')} skipped"
        return {
            "summary": f"{skipped}; {', '.join(sides)}.",
            "read": self._read,
            "skipped": self._skipped,
            "unmatched": self._unmatched,
            "unused": unused,
            "unused_keys": unused_keys,
            "ambiguous_keys": {
                i.name: list(keys) for i, keys in zip(self._indexes, self._ambiguous, strict=True)
            },
        }
