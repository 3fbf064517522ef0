"""A chunk of a table's rows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from operator import itemgetter
from typing import Any

from orchestrate.data.convert import csv_cells, csv_record
from orchestrate.data.records import RecordsChunk
from orchestrate.data.row import Header, Row, rows_under
from orchestrate.data.source import Field
from orchestrate.errors import EvaluationError


def column_position(header: Header, field: Field) -> int | EvaluationError | None:
    """None if the field is not simply a column."""
    if field.kind != "named" or len(field.parts) != 1:
        return None
    try:
        return header.position(field.parts[0])
    except EvaluationError as error:
        return error.with_traceback(None)


class RowsChunk(RecordsChunk):
    def __init__(
        self,
        header: Header,
        rows: list[list[Any]],
        lines: Sequence[int],
        separator: str,
        written: Sequence[bytes | None] | None = None,
    ) -> None:
        super().__init__(0, lines, "csv")
        self._header, self._rows, self._separator = header, rows, separator
        self._written = written or [None] * len(rows)
        self._records: list[Row] = []

    @cached_property
    def _is_even(self) -> bool:
        return len({*map(len, self._rows), len(self._header.names)}) == 1

    def records(self) -> list[Any]:
        if not self._records:
            self._records = rows_under(self._header, self._rows)
        return self._records

    def markup(self) -> list[bytes]:
        if not any(self._written):
            with suppress(TypeError, ValueError):  # Rows of one width that hold only texts go by the column.
                columns = [
                    csv_cells(list(c), self._separator, '"', None) for c in zip(*self._rows, strict=True)
                ]
                if len(columns) > 1:
                    return list(map(str.encode, map(self._separator.join, zip(*columns, strict=True))))
        pairs, names = zip(self._written, self._rows, strict=True), self._header.names
        return [written or csv_record(names, cells, self._separator).encode() for written, cells in pairs]

    def read_column(self, field: Field) -> list[Any]:
        position = column_position(self._header, field)
        if position is None or self.invalid or not self._is_even:
            return super().read_column(field)
        if isinstance(position, EvaluationError):
            return [position] * len(self)
        return list(map(itemgetter(position), self._rows))

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        cells = self.column(field) if positions is None else self.column_at(field, positions)
        if set(map(type, cells)) != {str} or (joined := "\0".join(cells)).count("\0") >= len(cells):
            return None
        with suppress(UnicodeEncodeError):
            return joined.encode()
        return None
