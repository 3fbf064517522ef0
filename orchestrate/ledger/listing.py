"""A loop's batches as its summary lists them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import count, groupby, repeat
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from orchestrate.data import to_json
from orchestrate.ledger.blocks import decode_columns
from orchestrate.outcomes import Outcome


class BatchSummary(msgspec.Struct, gc=False):
    number: int
    count: int
    bytes: int
    key: list[Any] | None
    sum: Decimal | None
    outcome: str


class UnsentBatches(NamedTuple):
    """Batches that no write touched, left as the ledger packed them until they are looked at."""

    first: int
    batches: int
    bytes: int  # Of the largest.
    columns: Any

    def unpacked(self, printed: bool = False) -> Iterator[BatchSummary]:
        """To be `printed`, keys and sums stay in the form that is quickest to write."""
        columns = decode_columns(self.columns)
        keys: Any = zip(*map(_exactly, columns.keys) if printed else columns.keys, strict=True)
        keys = (keys if printed else map(list, keys)) if columns.keys else repeat(None)
        sums: Any = (
            (columns.sums if printed else map(Decimal, columns.sums)) if columns.sums else repeat(None)
        )
        outcomes = repeat(Outcome.NOT_SENT.value)
        return map(BatchSummary, count(self.first), columns.counts, columns.sizes, keys, sums, outcomes)


Listed = BatchSummary | UnsentBatches


def each_batch(listed: Iterable[Listed]) -> Iterator[BatchSummary]:
    for some in listed:
        if isinstance(some, BatchSummary):
            yield some
        else:
            yield from some.unpacked()


def json_pieces(listed: Iterable[Listed]) -> Iterator[bytes]:
    """A JSON array. Sums are text, so that no reader takes them for floats; a number in a key stays one."""
    opening = b"["
    for batches in _printed(listed):
        yield opening
        yield msgspec.json.encode(batches)[1:-1]
        opening = b","
    yield b"[]" if opening == b"[" else b"]"


def _printed(listed: Iterable[Any]) -> Iterator[list[BatchSummary]]:
    for kind, alike in groupby(listed, type):
        if kind is BatchSummary:
            yield [replace(batch, key=_exactly(batch.key)) if batch.key else batch for batch in alike]
        else:
            yield from (list(some.unpacked(printed=True)) for some in alike)


def _exactly(values: list[Any]) -> list[Any]:
    return values if set(map(type, values)) <= {str, int} else [msgspec.Raw(to_json(one)) for one in values]
