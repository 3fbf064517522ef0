"""A loop's batches as its summary lists them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import compress, count, groupby, repeat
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


class PackedBatches(NamedTuple):
    """Batches that are left as the ledger packed them until they are looked at."""

    first: int
    batches: int
    bytes: int  # Of the largest.
    columns: Any
    outcomes: list[str]  # Empty if none was sent.

    def records_with(self, outcome: str, records: int) -> int:
        """How many of all its records are in batches with this outcome."""
        if records == self.batches:
            return self.outcomes.count(outcome)
        return sum(compress(decode_columns(self.columns).counts, map(outcome.__eq__, self.outcomes)))

    def printed(self) -> Any:
        """The members of a JSON array. Those of a plain loop differ only in number, so one is copied."""
        columns, alike = decode_columns(self.columns), {*self.outcomes}
        if columns.keys or columns.sums or max(len({*columns.counts}), len({*columns.sizes}), len(alike)) > 1:
            return msgspec.json.encode(list(self.unpacked(printed=True)))[1:-1]
        outcome = alike.pop() if alike else Outcome.NOT_SENT.value
        sample = BatchSummary(0, columns.counts[0], columns.sizes[0], None, None, outcome)
        before, _, after = msgspec.json.encode(sample).partition(b"0")
        numbers = msgspec.json.encode(list(range(self.first, self.first + self.batches)))[1:-1]
        return b"".join((before, numbers.replace(b",", b"%b,%b" % (after, before)), after))

    def unpacked(self, printed: bool = False) -> Iterator[BatchSummary]:
        """To be `printed`, keys and sums stay in the form that is quickest to write."""
        columns = decode_columns(self.columns)
        keys: Any = zip(*map(_exactly, columns.keys) if printed else columns.keys, strict=True)
        keys = (keys if printed else map(list, keys)) if columns.keys else repeat(None)
        sums: Any = (
            (columns.sums if printed else map(Decimal, columns.sums)) if columns.sums else repeat(None)
        )
        outcomes = self.outcomes or repeat(Outcome.NOT_SENT.value)
        return map(BatchSummary, count(self.first), columns.counts, columns.sizes, keys, sums, outcomes)


Listed = BatchSummary | PackedBatches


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
        yield batches
        opening = b","
    yield b"[]" if opening == b"[" else b"]"


def _printed(listed: Iterable[Any]) -> Iterator[bytes]:
    for kind, alike in groupby(listed, type):
        if kind is BatchSummary:
            exact = [replace(batch, key=_exactly(batch.key)) if batch.key else batch for batch in alike]
            yield msgspec.json.encode(exact)[1:-1]
        else:
            yield from (some.printed() for some in alike)


def _exactly(values: list[Any]) -> list[Any]:
    return values if set(map(type, values)) <= {str, int} else [msgspec.Raw(to_json(one)) for one in values]
