"""A chunk of JSON records, whose fields are all fetched in one msgspec decode."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, compress, count
from operator import attrgetter, not_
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
_PLAIN_NAME = re.compile(r'[^\\"\0-\x1f]*')  # msgspec takes no other for a field.
_MOST_NAMES = 1000
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_KEYS_OF_EACH = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_SCALARS = frozenset({str, int, Decimal, bool, type(None)})


class JsonChunk(Chunk):
    def __init__(
        self, values: list[bytes], lines: Sequence[int], reader: FieldReader, array: bytes = b""
    ) -> None:
        """`array` is the values as one JSON array, if that is at hand."""
        super().__init__(0, lines, "json", reader.needs.namespaces)
        array = array or b"[" + b",".join(values) + b"]"
        if REASON_KEY in array:
            values, array = [_REASON.sub(b"", value) for value in values], _REASON.sub(b"", array)
        self._values = values
        self._records: list[Any] | None = None
        self.columns = {field: self._completed(field, found) for field, found in reader.columns(array)}

    def markup(self) -> list[bytes]:
        return self._values

    def records(self) -> list[Any]:
        if self._records is None:
            self._records = list(map(_record, self._values))
        return self._records

    def _completed(self, field: Field, column: list[Any]) -> list[Any]:
        """What is missing or is not a scalar is read the slow way."""
        if not _SCALARS.issuperset(map(type, column)):
            for at in compress(count(), map(not_, map(_SCALARS.__contains__, map(type, column)))):
                column[at] = _slowly(self._values[at], field, column[at])
        return column


class FieldReader:
    """Decodes the needed fields of one source's records, and keeps their other members as written.

    msgspec takes the last of a repeated key. Writing the records back shows that no member was lost so.
    """

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._paths = {field: keys for field in needs.fields if (keys := _keys_of(field))}
        self._needed = tuple(dict.fromkeys(keys[0] for keys in self._paths.values()))
        self._names = self._needed

    def columns(self, array: bytes) -> Iterator[tuple[Field, list[Any]]]:
        """With UNSET for what is missing. Nothing, if these records must be read one by one."""
        structs = self._decoded(array) if self._paths else None
        for field, keys in self._paths.items() if structs else ():
            column = list(map(attrgetter(f"f{self._names.index(keys[0])}"), structs or ()))
            for key in keys[1:]:
                column = [value.get(key, UNSET) if type(value) is dict else UNSET for value in column]
            yield field, column

    def _decoded(self, array: bytes) -> list[Any] | None:
        try:
            structs: list[Any] = _decoder(self._names, self._needed).decode(array)
        except (ValueError, ArithmeticError):  # Not every record is an object.
            return None
        if _holds_every_member(_ENCODER.encode(structs), array):
            return structs
        fullest_first = sorted(_KEYS_OF_EACH.decode(array), key=len, reverse=True)
        names = tuple(dict.fromkeys(chain(*fullest_first, self._names)))
        if len(self._names) < len(names) <= _MOST_NAMES and all(map(_PLAIN_NAME.fullmatch, names)):
            self._names = names
            return self._decoded(array)
        return None if _repeats_a_key(array) else structs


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
def _decoder(names: tuple[str, ...], needed: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    renamed = {f"f{at}": name for at, name in enumerate(names)}
    fields = [(short, Any if name in needed else msgspec.Raw, UNSET) for short, name in renamed.items()]
    struct = msgspec.defstruct("Fields", fields, rename=renamed, gc=False)
    return msgspec.json.Decoder(list[struct], float_hook=Decimal)  # type: ignore[valid-type]


def _holds_every_member(rewritten: bytes, array: bytes) -> bool:
    """Each member has a colon. Those in texts are kept too, and none is added unless it was escaped."""
    return rewritten == array or (
        rewritten.count(b":") == array.count(b":") and not (b"\\" in array and b"\\u003" in array)
    )


def _repeats_a_key(array: bytes) -> bool:
    repeats = []
    json.loads(
        array, parse_int=len, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs))
    )
    return any(repeats)
