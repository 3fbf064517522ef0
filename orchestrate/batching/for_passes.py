"""What a loop keeps of its records so that many passes can be worked out at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from orchestrate.batching.batch import Batch, Frame
from orchestrate.batching.rows import ITEM, MARKUP, Columns
from orchestrate.batching.written import Written, WrittenParts
from orchestrate.data import Chunk, Field, Needs, Source, are_single_values
from orchestrate.data.document import Known
from orchestrate.data.fields import field_or_error
from orchestrate.data.records import RecordsChunk, knowing
from orchestrate.data.values import SCALARS
from orchestrate.errors import MissingValue
from orchestrate.expressions.columns import Texts, picked_from, put
from orchestrate.expressions.passes import LACKING

_MISSING, _IN_THE_RECORD = b"", b"?"  # These stand for what a spool should not hold twice, or cannot.


def _name_of(field: Field) -> str:
    return "\0".join(("field", field.kind, *field.parts))


class Keeping:
    """A plain loop keeps the fields that its passes read as columns, and each record as its markup."""

    keeps_items = True
    readers = ()

    def __init__(self, needs: Needs | None, source: Source, is_reshaped: bool) -> None:
        """With no needs, each pass runs alone, and is better served by the record itself."""
        self._source, self._wants_markup = source, needs is not None and not is_reshaped
        self._keeps_parts, self.parts = needs is not None, WrittenParts()
        spares_a_parse = self.needs_markup and source.format in ("xml", "json")
        self.fields = (needs.so_far() if spares_a_parse else needs).fields if needs else ()

    @property
    def needs_markup(self) -> bool:
        return self._wants_markup and self._source.has_exact_markup

    @property
    def needs_records(self) -> bool:
        return not self.needs_markup

    @property
    def frame(self) -> Frame:
        """It is known once the first chunk is out."""
        parts = self.parts.for_a_frame() if self._keeps_parts else ()
        return Frame(written=Written.of(self._source) if self.needs_markup else None, parts=parts)

    def columns(self, chunk: Chunk, markup: list[bytes] | None = None) -> Columns:
        columns = {_name_of(field): _storable(chunk.column(field)) for field in self.fields}
        if self.frame.parts:
            return columns | self.parts.columns(chunk)
        return columns | (
            {MARKUP: markup or chunk.markup()} if self.needs_markup else {ITEM: chunk.records()}
        )


def _storable(column: list[Any]) -> list[Any]:
    if are_single_values(column):
        return column
    return [
        value if type(value) in SCALARS else _MISSING if isinstance(value, MissingValue) else _IN_THE_RECORD
        for value in column
    ]


class KeptChunk(RecordsChunk):
    """The records of a plain loop's batches. A field is just what a pass would read from its own record."""

    def __init__(self, batch: Batch, needs: Needs) -> None:
        super().__init__(0, batch.lines, "values", needs.namespaces)
        self._batch, self._needs, self.makes_records_late = batch, needs, bool(batch.frame.written)

    @cached_property
    def _records(self) -> list[Any]:
        """Python functions find the fields that they have asked for before without a parse."""
        batch, needs = self._batch, self._needs
        names = [name for name in needs.asked or () if isinstance(name, str)]  # Others need a parse anyway.
        if not (batch.frame.written and names) or batch.frame.written.format == "csv":
            return batch.records
        kept: dict[Any, Any] = {
            name: batch.rows.columns.get(_name_of(Field.named(name)), []) for name in names
        }
        if all(kept.values()):
            return knowing(batch.records, Known(kept, needs.asked))
        needs = needs._replace(fields=tuple(dict.fromkeys((*needs.fields, *map(Field.named, names)))))
        restored = batch.frame.written.chunk(batch.rows[MARKUP], needs)
        assert isinstance(restored, RecordsChunk)
        return restored.prefetched(restored.records(), needs)

    def records(self) -> list[Any]:
        return self._records

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        if "_records" in vars(self) or 4 * len(positions) > len(self):
            return super().records_at(positions)
        return self._batch.with_rows(self._batch.rows.take(positions)).records

    def read_column(self, field: Field) -> list[Any]:
        rows = self._batch.rows
        column = rows.columns.get(_name_of(field)) or super().read_column(field)
        kinds = set(map(type, column))
        if kinds == {str}:
            return Texts(column)
        if _name_of(field) in rows and bytes in kinds:
            column = [LACKING if value == _MISSING else value for value in column]
            unread = [at for at, value in enumerate(column) if type(value) is bytes]
            again = (field_or_error(record, field, self.namespaces) for record in self.records_at(unread))
            put(column, unread, list(again))
        return column

    def column_at(self, field: Field, positions: Sequence[int]) -> list[Any]:
        return picked_from(self.column(field), positions)
