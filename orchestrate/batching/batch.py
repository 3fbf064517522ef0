"""A batch: some records, and the header and footer that make them one body."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self
from zlib import crc32

import msgspec

from orchestrate.batching import rows as column
from orchestrate.batching.rows import ORIGINAL, Rows, exact_sum
from orchestrate.batching.written import Written
from orchestrate.data import (
    Document,
    all_for_python,
    decode,
    encode,
    for_python,
    to_json,
    to_markup,
    to_python,
)
from orchestrate.errors import MissingValue, did_you_mean
from orchestrate.expressions import BATCH_FIELDS

if TYPE_CHECKING:
    import polars

# The attributes behind the fields that Python spells otherwise.
_ATTRIBUTES = {"isLast": "is_last", "bytes": "size", "items": "records", "first": "first_record"}
_UNKNOWN_WHILE_STREAMING = "is not known until the source has been read. Turn streaming off to read it."
_WHY_ABSENT = {
    "total": _UNKNOWN_WHILE_STREAMING,
    "isLast": _UNKNOWN_WHILE_STREAMING,
    "sum": "has no value, since the loop has no sum option.",
}


class Frame(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """All of a body but its records."""

    format: str = ""
    header: bytes = b""
    separator: bytes = b""
    footer: bytes = b""
    namespaces: tuple[tuple[str, str], ...] = ()  # What copied XML records inherit in their source.
    written: Written | None = None  # Set if the records are kept as markup.
    parts: tuple[tuple[str, Written], ...] = ()  # The same for each field of joined records.

    def around(self, fragments: Iterable[bytes]) -> bytes:
        parts = list(fragments) or [b""]  # The ends go onto their neighbours, to spare a copy of the whole.
        parts[0] = self.header + parts[0]
        parts[-1] += self.footer
        return self.separator.join(parts)

    def document(self, fragments: Iterable[bytes]) -> Document:
        if self.format == "csv" and not self.header:
            return Document(self.around(fragments), "csv", header=False)
        return Document(self.around(fragments), self.format or "text")


class JoinedRecord(dict[str, Any]):
    """A joined record: one field for the primary record, and one for each side that matched."""

    holds_records = True

    def __getstate__(self) -> None:
        """Where it comes from is not stored."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def flattened(stored: list[Any]) -> list[bytes]:
    """A side's matches, one after another. Each joined record has one, a list of them, or None."""
    return list(
        chain.from_iterable([some] if type(some) is bytes else some for some in stored if some is not None)
    )


def add_matches(items: list[JoinedRecord], name: str, stored: list[Any], records: list[Any]) -> None:
    """Give each joined record its own among the records of the `flattened` matches."""
    found = iter(records)
    for item, some in zip(items, stored, strict=True):
        if some is not None:
            item[name] = next(found) if type(some) is bytes else list(islice(found, len(some)))


class Batch(msgspec.Struct, eq=False, dict=True):
    """Records that travel together. Positions count from 0 within the batch."""

    rows: Rows
    frame: Frame
    key: list[Any] | None = None
    key_names: tuple[str | None, ...] = ()
    primary: str | None = None  # In a join, the field that holds the source's own record.
    number: int = 1
    total: int | None = None
    is_last: bool | None = None

    def __repr__(self) -> str:
        return f"Batch(number={self.number}, count={self.count}, key={self.key})"

    @property
    def index(self) -> int:
        return self.number - 1

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def numbers(self) -> list[int]:
        return self.rows[column.NUMBER]

    @property
    def origins(self) -> list[int]:
        """Each record's number in the source. Records that a join made from one record share it."""
        return self.rows[column.ORIGIN if column.ORIGIN in self.rows else column.NUMBER]

    @property
    def lines(self) -> list[int]:
        return self.rows[column.LINE]

    @property
    def keys(self) -> list[str] | Any:  # None without a key. `Any` spares a loop that has one from testing.
        """Each record's key, if the loop declares one."""
        return self.rows.columns.get(column.KEY)

    @property
    def groups(self) -> list[int]:
        """The number of each record's group; empty if records are not grouped."""
        return self.rows.columns.get(column.GROUP, [])

    def group_members(self) -> Counter[int]:
        """For each group, a sum that tells which keys it has here. Those of several batches add up."""
        members: Counter[int] = Counter()
        for group, key in zip(self.groups, self.keys or (), strict=False):
            members[group] += member_weight(key)
        return members

    @property
    def has_items(self) -> bool:
        return self.frame.written is not None or bool(self.frame.parts) or column.ITEM in self.rows

    @property
    def records(self) -> list[Any]:
        """The records as expressions read them."""
        if self.frame.written:
            return self.frame.written.records(
                self.rows[column.MARKUP if column.MARKUP in self.rows else column.FRAGMENT]
            )
        if self.frame.parts:
            items = [JoinedRecord() for _ in range(self.count)]
            for name, written in self.frame.parts:
                stored = self.rows[column.PART + name]
                add_matches(items, name, stored, written.records(flat) if (flat := flattened(stored)) else [])
            return items
        if column.ITEM not in self.rows:
            raise MissingValue("this batch's records were not kept, only its body.")
        return (
            [JoinedRecord(item) for item in self.rows[column.ITEM]]
            if self.primary
            else self.rows[column.ITEM]
        )

    def part_at(self, value: object) -> tuple[str, ...] | None:
        """The names that lead to this very object in a record that it keeps. The record itself has none."""
        return () if id(value) in self._kept else self._parts.get(id(value))

    @cached_property
    def _kept(self) -> frozenset[int]:
        return frozenset(map(id, self.rows.columns.get(column.ITEM, ())))

    @cached_property
    def _parts(self) -> dict[int, tuple[str, ...]]:
        return dict(_parts_in(self.rows.columns.get(column.ITEM, ()), ()))

    @cached_property
    def contents(self) -> frozenset[bytes]:
        """Each record as JSON, by which a copy of it is known."""
        return frozenset(map(to_json, self.records if self.has_items else ()))

    @property
    def originals(self) -> list[Any]:
        """The records as the source gave them, before any join or map: what a reject file holds."""
        if ORIGINAL in self.rows:
            return self.rows[ORIGINAL]
        return [item[self.primary] for item in self.records] if self.primary else self.records

    @property
    def first_record(self) -> Any:
        return (self if self.count == 1 else self.with_rows(self.rows.between(0, 1))).records[0]

    @property
    def items(self) -> list[Any]:
        """The records. Each is a mapping of its fields, unless it is a plain value."""
        return list(all_for_python(self.records))

    @property
    def first(self) -> Any:
        """The first record."""
        return for_python(self.first_record)

    def to_dicts(self, decimals: Callable[[Decimal], Any] = Decimal) -> list[dict[str, Any]]:
        """The records as plain dicts, as for `executemany`. For sqlite3, pass `decimals=str`."""
        values = (to_python(record, decimals) for record in self.records)
        return [value if isinstance(value, dict) else {"item": value} for value in values]

    def to_frame(self) -> polars.DataFrame:
        """The records as a polars frame."""
        import polars

        return polars.DataFrame(self.to_dicts(), infer_schema_length=None)

    def to_json(self) -> bytes:
        """The records as a JSON array in UTF-8, with every digit of their numbers."""
        return b"[%b]" % b",".join(to_markup(record, "json") for record in self.records)

    @property
    def sum(self) -> Decimal | None:
        return exact_sum(self.rows[column.SUM]) if column.SUM in self.rows else None

    @property
    def totals(self) -> Mapping[str, Decimal]:
        return {name: exact_sum(amounts) for name, amounts in self.rows.under(column.TOTAL).items()}

    @property
    def format(self) -> str:
        return self.frame.format

    @property
    def header(self) -> bytes:
        return self.frame.header

    @property
    def footer(self) -> bytes:
        return self.frame.footer

    @property
    def fragments(self) -> list[bytes]:
        return self.rows.columns.get(column.FRAGMENT, [])

    @property
    def payload(self) -> bytes:
        return self.frame.separator.join(self.fragments)

    @property
    def body(self) -> bytes:
        return self.frame.around(self.fragments)

    @property
    def size(self) -> int:
        frame = self.frame
        separators = len(frame.separator) * (self.count - 1)
        return len(frame.header) + sum(map(len, self.fragments)) + separators + len(frame.footer)

    @property
    def document(self) -> Document:
        return self.frame.document(self.fragments)

    def field(self, name: str) -> Any:
        """What `batch.NAME` is in an expression."""
        if self.key is not None and name in self.key_names:
            return self.key[self.key_names.index(name)]
        if name == "key" and self.key is not None and len(self.key) == 1:
            return self.key[0]
        if name not in BATCH_FIELDS:
            known = [*BATCH_FIELDS, *filter(None, self.key_names)]
            hint = did_you_mean(name, known) or f" It has: {', '.join(known)}."
            raise MissingValue(f'a batch has no "{name}".{hint}')
        value = getattr(self, _ATTRIBUTES.get(name, name))
        if name == "isLast" and value is None and self.total is not None:
            return self.number == self.total
        if value is None and name in _WHY_ABSENT:
            raise MissingValue(f"batch.{name} {_WHY_ABSENT[name]}")
        return value

    def with_rows(self, rows: Rows) -> Self:
        """The same batch with other records; its header and footer are not rendered again."""
        return msgspec.structs.replace(self, rows=rows)

    def pack(self) -> bytes:
        plain, amounts, others = self.rows.by_type()
        rest = encode([self.key, others]) if self.key or others else b""
        counters = self.number, self.total, self.is_last
        return _pack((self.frame, self.key_names, self.primary, *counters, plain, amounts, rest))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        frame, key_names, primary, number, total, is_last, plain, amounts, rest = _unpack(packed)
        key, others = decode(rest) if rest else (None, {})
        return cls(Rows(plain | amounts | others), frame, key, key_names, primary, number, total, is_last)


# The ledger stores packed batches, so their shape only ever grows at the end of Frame.
_Packed = tuple[
    Frame,
    tuple[str | None, ...],
    str | None,
    int,
    int | None,
    bool | None,
    dict[str, list[Any]],
    dict[str, list[Decimal]],
    bytes,
]
_pack = msgspec.msgpack.encode
_unpack = msgspec.msgpack.Decoder(_Packed).decode


def _parts_in(values: Iterable[Any], names: tuple[str, ...]) -> Iterator[tuple[int, tuple[str, ...]]]:
    for value in values:
        if isinstance(value, dict):
            yield id(value), names
            for name, member in value.items():
                if isinstance(member, dict | list):
                    yield from _parts_in(member if isinstance(member, list) else [member], (*names, name))


def member_weight(key: str) -> int:
    """What a record adds to the sum that tells which keys its group has."""
    return 2**64 + crc32(key.encode(errors="replace"))


def amounts_in(batch: Batch, sum_as: str = column.SUM) -> dict[str, list[Decimal]]:
    """Each record's amount, under the loop's `sum` and under each of its named totals."""
    rows = batch.rows
    return ({sum_as: rows[column.SUM]} if column.SUM in rows else {}) | rows.under(column.TOTAL)
