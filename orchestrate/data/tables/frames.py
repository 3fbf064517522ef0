"""The rows of a polars frame or a Parquet file. Cells keep their types, and floats become decimals."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta
from typing import Any

import polars as pl

from orchestrate.data.document import Document, ItemsPath
from orchestrate.data.records import DocumentSource
from orchestrate.data.row import Header
from orchestrate.data.source import Chunk, Needs, Source
from orchestrate.data.streams import is_gzip
from orchestrate.data.tables.chunk import RowsChunk
from orchestrate.data.values import plain
from orchestrate.errors import InputError

_ROWS = 10_000


def _values(column: pl.Series) -> list[Any]:
    if column.dtype.is_float():
        return list(map(plain, column))
    if (
        column.dtype.is_nested()
        and (coarse := _retyped(column.dtype, _in_microseconds)) != column.dtype
        and not column.cast(coarse).cast(column.dtype).equals(column)
    ):
        raise ValueError(f'"{column.name}" has nanoseconds inside a list or a struct. Make those text.')
    values = column.to_list()
    if (
        column.dtype in (pl.Time, pl.Datetime, pl.Duration)
        and getattr(column.dtype, "time_unit", "ns") == "ns"
    ):
        # Python's times end at microseconds, so one with more digits becomes its text.
        nanoseconds = column.to_physical()
        for at in (nanoseconds % 1000).ne(0).arg_true():
            values[at] = _to_the_nanosecond(values[at], nanoseconds[at])
    return values


def _retyped(dtype: Any, change: Callable[[Any], Any]) -> Any:
    """The type with each of its plain parts changed, however deep they lie."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _retyped(field.dtype, change) for field in dtype.fields})
    if isinstance(dtype, pl.Array):
        return pl.Array(_retyped(dtype.inner, change), dtype.size)
    return pl.List(_retyped(dtype.inner, change)) if isinstance(dtype, pl.List) else change(dtype)


def _in_microseconds(dtype: Any) -> Any:
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", dtype.time_zone)
    return pl.Duration("us") if isinstance(dtype, pl.Duration) else dtype


def _widened(frame: pl.LazyFrame, dtypes: list[Any]) -> pl.LazyFrame:
    """32-bit floats go by way of their text. Widening 0.1 directly would give 0.10000000149011612."""
    for at, dtype in enumerate(dtypes):
        if (text := _retyped(dtype, lambda part: pl.String if part == pl.Float32 else part)) != dtype:
            wide = _retyped(dtype, lambda part: pl.Float64 if part == pl.Float32 else part)
            frame = frame.with_columns(pl.nth(at).cast(text).cast(wide))
    return frame


def _to_the_nanosecond(value: datetime | time | timedelta, nanoseconds: int) -> str:
    if isinstance(value, timedelta):
        seconds, fraction = divmod(abs(nanoseconds), 10**9)
        sign = "-" * (nanoseconds < 0)
        return f"{sign}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
    return re.sub(r"\.\d{6}", f".{nanoseconds % 10**9:09}", value.isoformat(timespec="microseconds"))


def _chunks(frame: pl.LazyFrame, source: Source) -> Iterator[Chunk]:
    try:
        schema = frame.collect_schema()
        header = Header(schema.names())
        source.layout.columns = header.names
        frame = _widened(frame, schema.dtypes())
        first = 1
        for part in frame.collect_batches(chunk_size=_ROWS):
            columns = list(map(_values, part))
            chunk = RowsChunk(header, list(map(list, zip(*columns, strict=True))), [0] * part.height, ",")
            chunk.first, first = first, first + part.height
            if part.height:
                yield chunk
    except (pl.exceptions.PolarsError, OSError, ValueError, OverflowError) as error:
        raise InputError(f"it cannot be read: {str(error).splitlines()[0]}", source.name) from None


class FrameSource(Source):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        super().__init__("the frame", "csv")
        self._frame = frame

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        return _chunks(self._frame.lazy(), self)

    def fingerprint(self) -> str | None:
        if isinstance(self._frame, pl.LazyFrame):
            return None
        digest = hashlib.sha256(repr(self._frame.columns).encode())
        for part in self._frame.iter_slices(_ROWS):
            digest.update(repr(part.rows()).encode())
        return digest.hexdigest()


class ParquetSource(DocumentSource):
    def __init__(self, document: Document, items: ItemsPath) -> None:
        super().__init__(document, "csv")

    def read(self, needs: Needs) -> Iterator[Chunk]:
        path = self.document.path
        file = str(path) if path and not is_gzip(path) else io.BytesIO(self.document.content)
        return _chunks(pl.scan_parquet(file, glob=False), self)
