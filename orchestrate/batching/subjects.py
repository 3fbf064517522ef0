"""What each pass sees of its own loop, as columns for a block of passes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from orchestrate.batching.batch import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.for_passes import KeptChunk
from orchestrate.batching.rows import SUM, TOTAL
from orchestrate.data import Chunk, Needs
from orchestrate.expressions import Scope
from orchestrate.expressions.passes import Passes
from orchestrate.expressions.usage import Names


class Items:
    """The records of a plain loop."""

    name = "item"

    def __init__(self, block: BatchBlock, needs: Needs) -> None:
        self._block, self._needs = block, needs
        self._numbers = range(block.first, block.first + len(block))

    @cached_property
    def chunk(self) -> Chunk:
        return KeptChunk(self._block.whole, self._needs)

    def __len__(self) -> int:
        return len(self._block)

    def outputs(self) -> Sequence[str]:
        return ["item", "itemNumber", "index", "isFirst", *["isLast"] * bool(self._block.whole.total)]

    def column(self, names: Names) -> list[Any] | None:
        numbers, total = self._numbers, self._block.whole.total
        match names:
            case ("item",):
                return self.chunk.records()
            case ("itemNumber",):
                return list(numbers)
            case ("index",):
                return list(range(numbers.start - 1, numbers.stop - 1))
            case ("isFirst",):
                return [number == 1 for number in numbers]
            case ("isLast",) if total:
                return [number == total for number in numbers]
        return None


class BatchesOfALoop(Items):
    """The batches of a batch loop. Their keys, counts and sums need no object for each."""

    name = "batch"

    @cached_property
    def _batches(self) -> list[Batch]:
        return list(self._block)

    @cached_property
    def _keys(self) -> dict[str, list[Any]]:
        block = self._block
        columns = block.keys or [[key] for key in block.whole.key or ()]
        named = {name: keys for name, keys in zip(block.whole.key_names, columns, strict=False) if name}
        return ({"key": columns[0]} if len(columns) == 1 else {}) | named

    def outputs(self) -> Sequence[str]:
        return [*(name for name in self._block.whole.key_names if name in self._keys), "batch"]

    def column(self, names: Names) -> list[Any] | None:
        block = self._block
        match names:
            case ("batch",):
                return self._batches
            case (name,) if name in self.outputs():
                return self._keys[name]
            case ("batch", name) if name in self._keys:
                return self._keys[name]
            case ("#body",):
                return block.documents()
            case ("batch", "count"):
                return block.counts()
            case ("batch", "number"):
                return list(self._numbers)
            case ("batch", "sum") if SUM in block.rows:
                return block.sums(SUM)
            case ("batch", "totals", name) if TOTAL + name in block.rows:
                return block.sums(TOTAL + name)
        return None


def as_columns(block: BatchBlock, scope: Scope) -> Passes:
    """The batches, for what is rendered or checked before the loop has any outputs."""
    return Passes(BatchesOfALoop(block, Needs(namespaces=scope.namespaces)), scope, "#no loop")
