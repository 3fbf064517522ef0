"""A chunk of JSON records. It is split into records, and its structs into columns, only on demand."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress, count
from operator import not_
from typing import Any

from msgspec import UNSET

from orchestrate.data.document import Record
from orchestrate.data.fields import Field, field_or_error
from orchestrate.data.json_fields import FieldReader, keys_in
from orchestrate.data.json_scanner import Members
from orchestrate.data.row import missing_field
from orchestrate.data.source import Chunk, picked
from orchestrate.data.writing import REASON_KEY

_PAIR = REASON_KEY + rb'\s*:\s*"(?:[^"\\]|\\.)*+"'
_REASON = re.compile(rb"(?<=\{)\s*" + _PAIR + rb"\s*,?|,\s*" + _PAIR)
_SCALARS = frozenset({str, int, Decimal, bool, type(None)})


class JsonChunk(Chunk):
    def __init__(self, members: Members, lines: Sequence[int], reader: FieldReader) -> None:
        super().__init__(0, lines, "json", reader.needs.namespaces)
        if REASON_KEY[1:-1] in members.array:  # With its quotes, which JSON is full of, the search is slow.
            members = Members.joining([_REASON.sub(b"", value) for value in members.values], reader.structs)
        self._members, self._reader, self._structs = members, reader, members.decoded or []
        self._records: list[Any] | None = None
        self._taken: tuple[Sequence[int] | None, list[Any]] = None, self._structs

    def markup(self) -> list[bytes]:
        return self._members.values

    def records(self) -> list[Any]:
        if self._records is None:
            records = list(map(_record, self.markup()))
            needs = self._reader.needs
            self._records = self.primed(records, needs if self._structs else needs._replace(fields=()))
        return self._records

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
        for at in compress(count(), map(not_, map(_SCALARS.__contains__, map(type, column)))):
            column[at] = self._slowly(at if positions is None else positions[at], field, column[at])
        return column

    def _slowly(self, position: int, field: Field, value: Any) -> Any:
        """What is missing or is not a scalar."""
        if value is UNSET and field.kind == "named" and len(field.parts) == 1:
            return missing_field(field.parts[0], keys_in(self._structs[position]))
        return field_or_error(Record(self.markup()[position], "json"), field, None)


def _record(value: bytes) -> Any:
    """An object or an array stays as it was written. A scalar is its value."""
    record = Record(value, "json")
    return record if value[0] in b"{[" else record.tree
