"""A chunk of JSON records, whose fields are all fetched in one msgspec decode."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from orchestrate.data.document import Record
from orchestrate.data.fields import Field, field_or_error
from orchestrate.data.jsonpaths import plain_keys
from orchestrate.data.row import missing_field
from orchestrate.data.source import Chunk, Needs
from orchestrate.data.writing import REASON_KEY

_PAIR = REASON_KEY + rb'\s*:\s*"(?:[^"\\]|\\.)*+"'
_REASON = re.compile(rb"(?<=\{)\s*" + _PAIR + rb"\s*,?|,\s*" + _PAIR)
_ESCAPED_ASCII = re.compile(rb"\\u00[2-7]")
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SCALARS = frozenset({str, int, Decimal, bool, type(None)})


class JsonChunk(Chunk):
    def __init__(self, values: list[bytes], lines: Sequence[int], needs: Needs, array: bytes = b"") -> None:
        """`array` is the values as one JSON array, if that is at hand."""
        super().__init__(0, lines, "json", needs.namespaces)
        array = array or b"[" + b",".join(values) + b"]"
        if REASON_KEY in array:
            values, array = [_REASON.sub(b"", value) for value in values], _REASON.sub(b"", array)
        self._values = values
        self._records: list[Any] | None = None
        if needs.fields:
            self._fetch(needs.fields, array)

    def markup(self) -> list[bytes]:
        return self._values

    def records(self) -> list[Any]:
        if self._records is None:
            self._records = list(map(_record, self._values))
        return self._records

    def _fetch(self, fields: Sequence[Field], array: bytes) -> None:
        paths = {field: keys for field in fields if (keys := _keys_of(field))}
        names = tuple(dict.fromkeys(keys[0] for keys in paths.values()))
        try:
            structs = _decoder(names).decode(array)
        except (ValueError, ArithmeticError):  # Not every record is an object.
            return
        columns, counts = {}, {}
        for field, keys in paths.items():
            column = list(map(attrgetter(f"f{names.index(keys[0])}"), structs))
            counts[keys[:1]] = len(column) - column.count(UNSET)
            for depth, key in enumerate(keys[1:], 2):
                column = [value.get(key, UNSET) if type(value) is dict else UNSET for value in column]
                counts[keys[:depth]] = len(column) - column.count(UNSET)
            columns[field] = column
        if _each_once(array, counts) or not _repeats_a_key(array):
            self.columns |= {field: self._completed(field, column) for field, column in columns.items()}

    def _completed(self, field: Field, column: list[Any]) -> list[Any]:
        """What is missing or is not a scalar is read the slow way."""
        if {*map(type, column)} <= _SCALARS:
            return column
        return [
            value if type(value) in _SCALARS else _slowly(raw, field, value)
            for value, raw in zip(column, self._values, strict=True)
        ]


def _slowly(raw: bytes, field: Field, value: Any) -> Any:
    if value is UNSET and field.kind == "named" and len(field.parts) == 1:
        return missing_field(field.parts[0], _KEYS.decode(raw))
    return field_or_error(Record(raw, "json"), field, None)


def _record(value: bytes) -> Any:
    """An object or an array stays as it was written. A scalar is its value."""
    record = Record(value, "json")
    return record if value[0] in b"{[" else record.tree


def _keys_of(field: Field) -> tuple[str, ...] | None:
    return field.parts if field.kind == "named" else plain_keys(field.parts[0])


@lru_cache(maxsize=128)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    renamed = {f"f{at}": name for at, name in enumerate(names)}
    struct = msgspec.defstruct("Fields", [(name, Any, UNSET) for name in renamed], rename=renamed, gc=False)
    return msgspec.json.Decoder(list[struct], float_hook=Decimal)  # type: ignore[valid-type]


def _each_once(array: bytes, counts: dict[tuple[str, ...], int]) -> bool:
    """Whether each key is written only as often as it was read. msgspec keeps the last of a repeated key."""
    if b"\\u" in array and _ESCAPED_ASCII.search(array):
        return False
    return all(
        keys[-1].isascii() and "/" not in keys[-1] and array.count(f'"{keys[-1]}"'.encode()) == count
        for keys, count in counts.items()
    )


def _repeats_a_key(array: bytes) -> bool:
    repeats = []
    json.loads(
        array, parse_int=len, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs))
    )
    return any(repeats)
