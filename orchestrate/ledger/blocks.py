"""Many batches in one row of the ledger. Only a loop that cannot write has such rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from orchestrate.batching import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.rows import SUM, TOTAL
from orchestrate.ledger.entries import BatchEntry, Members, members_of

Where = tuple[int, ...] | None


class BatchColumns(msgspec.Struct):
    """What a BatchEntry says of one batch, for each of several. This is a stored format."""

    counts: list[int]
    sizes: list[int]
    keys: list[list[Any]]  # A column for each group_by rule.
    sums: list[str]
    totals: dict[str, list[str]]


_encode = msgspec.json.Encoder(decimal_format="number").encode
decode_columns = msgspec.json.Decoder(BatchColumns, float_hook=Decimal).decode


def entry_of_batch(loop: str, batch: Batch, where: Where) -> BatchEntry:
    amounts = batch.sum, dict(batch.totals)
    return BatchEntry(
        loop, batch.number, batch.count, batch.size, where, _members(batch), batch.key, *amounts
    )


def entry_of_block(loop: str, block: BatchBlock, where: Where) -> BatchEntry:
    def sums(column: str) -> list[str]:
        return list(map(str, block.sums(column))) if column in block.rows else []

    totals = {name: sums(TOTAL + name) for name in block.rows.under(TOTAL)}
    columns = BatchColumns(block.counts(), block.sizes(), block.keys, sums(SUM), totals)
    entry = BatchEntry(loop, block.first, len(block.rows), max(columns.sizes), where, _members(block.whole))
    entry.batches, entry.columns = len(block), msgspec.Raw(_encode(columns))
    return entry


def _members(batch: Batch) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(Members(batch.numbers, batch.lines, batch.keys)))


def entries_in(row: BatchEntry, only: Sequence[int] | None = None) -> Iterator[BatchEntry]:
    """An entry for each batch of a stored row, or for those at these positions."""
    if row.batches == 1:
        yield row
        return
    columns, members = decode_columns(row.columns), members_of(row)
    starts = list(accumulate(columns.counts, initial=0))
    for at in only or range(row.batches):
        own = slice(starts[at], starts[at + 1])
        its_members = Members(members.numbers[own], members.lines[own], members.keys and members.keys[own])
        yield BatchEntry(
            row.loop,
            row.number + at,
            columns.counts[at],
            columns.sizes[at],
            row.spooled and (*row.spooled, at),
            msgspec.Raw(msgspec.json.encode(its_members)),
            [column[at] for column in columns.keys] or None,
            Decimal(columns.sums[at]) if columns.sums else None,
            {name: Decimal(sums[at]) for name, sums in columns.totals.items()},
        )
