"""Consecutive batches held as one, so that a million small ones need no object each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, repeat
from operator import add, mul, sub
from typing import Any

import msgspec

from orchestrate.batching.batch import Batch, Frame
from orchestrate.batching.rows import Rows, exact_sums
from orchestrate.data import Document, decode, encode


class BatchBlock(msgspec.Struct, eq=False):
    """`whole` has the records of all the batches, the first one's number and the last one's `is_last`."""

    whole: Batch
    ends: Sequence[int]  # For each batch, the position after its last record.
    keys: list[list[Any]] = []  # A column for each group_by rule, with a value for each batch.
    frames: list[Frame] = []  # For each batch, if they are not all the whole's.

    @classmethod
    def of(cls, batch: Batch) -> BatchBlock:
        return cls(batch, (batch.count,))

    def __len__(self) -> int:
        return len(self.ends)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.batch, range(len(self.ends)))

    @property
    def rows(self) -> Rows:
        return self.whole.rows

    @property
    def first(self) -> int:
        """The number of the first batch."""
        return self.whole.number

    def batch(self, at: int) -> Batch:
        whole, ends = self.whole, self.ends
        if len(ends) == 1 and not (self.keys or self.frames):
            return whole
        rows = whole.rows.between(ends[at - 1] if at else 0, ends[at])
        return Batch(
            rows,
            self.frames[at] if self.frames else whole.frame,
            [column[at] for column in self.keys] or None,
            whole.key_names,
            whole.primary,
            whole.number + at,
            whole.total,
            whole.is_last and at + 1 == len(ends),
        )

    def less_the_last(self) -> BatchBlock:
        whole = self.whole.with_rows(self.rows.between(0, self.ends[-2]))
        return BatchBlock(whole, self.ends[:-1], [column[:-1] for column in self.keys], self.frames[:-1])

    def counts(self) -> list[int]:
        if len(self.ends) == len(self.rows):
            return [1] * len(self.ends)
        return list(map(sub, self.ends, chain([0], self.ends)))

    def sums(self, column: str) -> list[Decimal]:
        return exact_sums(self.rows[column], self.ends)

    def documents(self) -> list[Document]:
        """The body of each batch."""
        own = map(self.whole.fragments.__getitem__, map(slice, chain([0], self.ends), self.ends))
        return list(map(Frame.document, self.frames or repeat(self.whole.frame), own))

    def sizes(self) -> list[int]:
        """The bytes in each body."""
        sizes = list(map(len, self.whole.fragments)) or [0] * len(self.rows)
        frames = self.frames or [self.whole.frame]
        around = [len(frame.header) + len(frame.footer) - len(frame.separator) for frame in frames]
        between = [len(frame.separator) for frame in frames]
        if len(sizes) > len(self.ends):
            sizes = list(map(sum, map(sizes.__getitem__, map(slice, chain([0], self.ends), self.ends))))
        if any(between):
            sizes = list(map(add, sizes, map(mul, self.counts(), _for_each(between))))
        return list(map(add, sizes, _for_each(around))) if any(around) else sizes

    def pack(self) -> bytes:
        ends = [] if len(self.ends) == len(self.rows) else self.ends
        return msgspec.msgpack.encode((self.whole.pack(), list(ends), encode(self.keys), self.frames))

    @classmethod
    def unpack(cls, packed: bytes) -> BatchBlock:
        content, ends, keys, frames = _unpack(packed)
        whole = Batch.unpack(content)
        return cls(whole, ends or range(1, whole.count + 1), decode(keys), frames)


def _for_each(values: list[int]) -> Iterator[int]:
    return repeat(values[0]) if len(values) == 1 else iter(values)


# The ledger stores packed blocks, so this shape is fixed.
_unpack = msgspec.msgpack.Decoder(tuple[bytes, list[int], bytes, list[Frame]]).decode
