"""Many batches in one row of the ledger. Only a loop that will not write has such rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

import msgspec

from orchestrate.batching import Batch
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.rows import SUM, TOTAL
from orchestrate.ledger.entries import BatchEntry, Members, members_of, stored_members

Where = tuple[int, ...] | None


class BatchColumns(msgspec.Struct, omit_defaults=True):
    """What a BatchEntry says of one batch, for each of several. This is a stored format."""

    counts: list[int]
    sizes: list[int]
    keys: list[list[Any]]  # A column for each group_by rule.
    sums: list[str]
    totals: dict[str, list[str]]
    repeats: int = 0  # How many batches share the one count and size, if all do.
    run: tuple[int, int] | None = None  # The first number and line, in place of members that only count up.


_encode = msgspec.json.Encoder(decimal_format="number").encode
_decode = msgspec.json.Decoder(BatchColumns, float_hook=Decimal).decode


def decode_columns(stored: Any) -> BatchColumns:
    columns = _decode(stored)
    if columns.repeats:
        columns.counts, columns.sizes = columns.counts * columns.repeats, columns.sizes * columns.repeats
    return columns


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
    if all(column.count(column[0]) == len(block) for column in (columns.counts, columns.sizes)):
        columns.counts, columns.sizes, columns.repeats = columns.counts[:1], columns.sizes[:1], len(block)
    whole = block.whole
    if _counts_up(whole.numbers) and _counts_up(whole.lines):
        columns.run = whole.numbers[0], whole.lines[0]
    members = stored_members(Members([], [], whole.keys)) if columns.run else _members(whole)
    entry = BatchEntry(loop, block.first, whole.count, max(columns.sizes), where, members)
    entry.batches, entry.columns = len(block), msgspec.Raw(_encode(columns))
    return entry


def _counts_up(values: list[int]) -> bool:
    return values[-1] - values[0] == len(values) - 1 and values == list(range(values[0], values[-1] + 1))


def _members(batch: Batch) -> msgspec.Raw:
    return stored_members(Members(batch.numbers, batch.lines, batch.keys))


def entries_in(row: BatchEntry, only: Sequence[int] | None = None) -> Iterator[BatchEntry]:
    """An entry for each batch of a stored row, or for those at these positions."""
    if row.batches == 1:
        yield row
        return
    columns, members = decode_columns(row.columns), members_of(row)
    if columns.run:
        members.numbers, members.lines = (list(range(first, first + row.count)) for first in columns.run)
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
            stored_members(its_members),
            [column[at] for column in columns.keys] or None,
            Decimal(columns.sums[at]) if columns.sums else None,
            {name: Decimal(sums[at]) for name, sums in columns.totals.items()},
        )
