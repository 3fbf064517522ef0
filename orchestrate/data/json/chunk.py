"""A chunk of JSON records, of which only the fields that a loop reads are decoded."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache, partial
from itertools import chain, compress, count
from operator import attrgetter, not_
from typing import Any

import msgspec
from msgspec import UNSET

from orchestrate import lazy
from orchestrate.data.document import Known, Record
from orchestrate.data.fields import field_or_error
from orchestrate.data.json.scanner import ArrayPart
from orchestrate.data.json_tree import JSON_STRING
from orchestrate.data.jsonpaths import plain_keys
from orchestrate.data.records import RecordsChunk
from orchestrate.data.row import missing_field
from orchestrate.data.search import count_in, holds
from orchestrate.data.source import REASON_FIELD, RECORD_FIELD, Field, Needs, picked
from orchestrate.data.values import SCALARS, fields_by_column

_PAIR = f'"{REASON_FIELD}"'.encode() + rb"\s*:\s*" + JSON_STRING
_REASON = lazy.pattern(rb"(?<=\{)\s*" + _PAIR + rb"\s*,?|,\s*" + _PAIR)
_WRAPPED = lazy.pattern(rb'\s*\{\s*"%s"\s*:(.*)\}\s*' % RECORD_FIELD.encode(), re.DOTALL)
_KEYS_OF_EACH = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_PLAIN_NAME = lazy.pattern(r'[^\\"\0-\x1f]*')  # msgspec takes no other for a field.
_MOST_NAMES = 1000


def _without_reason(value: bytes) -> bytes:
    wrapped = _WRAPPED.fullmatch(plain := _REASON.sub(b"", value))
    return wrapped[1].strip() if wrapped else plain


class JsonChunk(RecordsChunk):
    makes_records_late = True

    def __init__(self, members: ArrayPart, lines: Sequence[int], reader: FieldReader) -> None:
        super().__init__(0, lines, "json", reader.needs.namespaces)
        if holds(members.array, REASON_FIELD.encode()):
            members = ArrayPart.joining(list(map(_without_reason, members.values)), reader.structs)
        self._members, self._reader, self._structs = members, reader, members.decoded or []
        self._records: list[Any] | None = None
        self._mappings: list[Any] | None = None
        self._taken: tuple[Sequence[int] | None, list[Any]] = None, self._structs

    @classmethod
    def of(cls, values: list[bytes], needs: Needs) -> JsonChunk:
        reader = FieldReader(needs)
        return cls(ArrayPart.joining(values, reader.structs), [0] * len(values), reader)

    def markup(self) -> list[bytes]:
        return self._members.values

    def records(self) -> list[Any]:
        if self._records is None:
            records = list(map(_record, self.markup()))
            needs = self._reader.needs
            self._records = self.prefetched(records, needs if self._structs else needs._replace(fields=()))
        return self._records

    def as_mappings(self) -> list[Any] | None:
        needs = self._reader.needs
        if self._mappings is None and self._structs and needs.asked is not None:
            known = self.known_to_python(needs)
            record_at = partial(_record_at, ArrayPart(self._members.array, 0, None), known)
            self._mappings = fields_by_column(known.columns, len(self), cache(record_at))
        return self._mappings

    def release(self) -> None:
        self._records = self._mappings = None

    def read_column(self, field: Field) -> list[Any]:
        return self._from_structs(field, None) if self._has(field) else super().read_column(field)

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        if self._has(field):
            return self._from_structs(field, positions)
        return super().column_at(field, positions)

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        try:
            if self._has(field):
                return "\0".join(self._reader.values(field, self._at(positions))).encode()
        except TypeError:
            pass  # Some value is not a text.
        return None

    def _has(self, field: Field) -> bool:
        return bool(self._structs) and field in self._reader

    def _at(self, positions: Sequence[int] | None) -> list[Any]:
        if self._taken[0] is not positions:
            self._taken = positions, self._structs if positions is None else picked(self._structs, positions)
        return self._taken[1]

    def _from_structs(self, field: Field, positions: Sequence[int] | None) -> list[Any]:
        column = list(self._reader.values(field, self._at(positions)))
        with suppress(TypeError):
            "".join(column)  # The quickest test that all are texts.
            return column
        for at in compress(count(), map(not_, map(SCALARS.__contains__, map(type, column)))):
            column[at] = self._slowly(at if positions is None else positions[at], field, column[at])
        return column

    def _slowly(self, position: int, field: Field, value: Any) -> Any:
        """What is missing or is not a scalar."""
        if value is UNSET and field.kind == "named" and len(field.parts) == 1:
            return missing_field(field.parts[0], _keys_in(self._structs[position]))
        return field_or_error(Record(self.markup()[position], "json"), field, None)


def _record(value: bytes) -> Any:
    """An object or an array stays as it was written. A scalar is its value."""
    record = Record(value, "json")
    return record if value[0] in b"{[" else record.tree


def _record_at(members: ArrayPart, known: Known, at: int) -> Record:
    record = Record(members.values[at], "json")
    record._known, record._at = known, at
    return record


class FieldReader:
    """Decodes records to structs that hold the needed members as values, and the others as written.

    msgspec takes the last of a repeated key. Writing the structs back shows that no member was lost so.
    """

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self._paths = {field: keys for field in needs.fields if (keys := _keys_of(field))}
        self._needed = tuple(dict.fromkeys(keys[0] for keys in self._paths.values()))
        self._names = self._needed

    def __contains__(self, field: Field) -> bool:
        return field in self._paths

    def structs(self, array: bytes) -> list[Any] | None:
        """None unless the array is well-formed, and holds only objects that repeat no key."""
        if not self._paths:
            return None
        try:
            structs: list[Any] = _decoder(self._names, self._needed).decode(array)
            if _holds_every_member(_ENCODER.encode(structs), array):
                return structs
            if self._learn_names(array):
                return self.structs(array)
            return None if _repeats_a_key(array) else structs
        except (ValueError, ArithmeticError, RecursionError):
            return None

    def _learn_names(self, array: bytes) -> bool:
        fullest_first = sorted(_KEYS_OF_EACH.decode(array), key=len, reverse=True)
        names = tuple(dict.fromkeys(chain(*fullest_first, self._names)))
        if not len(self._names) < len(names) <= _MOST_NAMES or not all(map(_PLAIN_NAME.fullmatch, names)):
            return False
        self._names = names
        return True

    def values(self, field: Field, structs: list[Any]) -> Iterable[Any]:
        """The field of each struct, or UNSET."""
        first, *inner = self._paths[field]
        values: Iterable[Any] = map(attrgetter(f"f{self._needed.index(first)}"), structs)
        for key in inner:
            values = [value.get(key, UNSET) if type(value) is dict else UNSET for value in values]
        return values


def _keys_in(struct: Any) -> list[str]:
    members = zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True)
    return [key for key, value in members if value is not UNSET]


def _keys_of(field: Field) -> tuple[str, ...] | None:
    return field.parts if field.kind == "named" else plain_keys(field.parts[0])


@lru_cache(maxsize=128)
def _decoder(names: tuple[str, ...], needed: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    renamed = {
        f"f{needed.index(name)}" if name in needed else f"raw{at}": name for at, name in enumerate(names)
    }
    fields = [(short, Any if name in needed else msgspec.Raw, UNSET) for short, name in renamed.items()]
    struct = msgspec.defstruct("Fields", fields, rename=renamed, gc=False)
    return msgspec.json.Decoder(list[struct], float_hook=Decimal)  # type: ignore[valid-type]


def _holds_every_member(rewritten: bytes, array: bytes) -> bool:
    """Each member has a colon. Those in texts are kept too, and none is added unless it was escaped."""
    return rewritten == array or (
        count_in(rewritten, b":") == count_in(array, b":") and not holds(array, b"\\u003")
    )


def _repeats_a_key(array: bytes) -> bool:
    repeats = []
    json.loads(
        array, parse_int=len, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs))
    )
    return any(repeats)
