"""Values as bytes and back, exactly. The ledger stores these, so a type's number never changes."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from msgspec import msgpack

from orchestrate.data.document import Ancestors, Document, Record
from orchestrate.data.options import ReadOptions
from orchestrate.data.row import Header, NestedRow, Row
from orchestrate.data.source import Source
from orchestrate.data.values import RecordFields, fields_of_object, original
from orchestrate.errors import EvaluationError

DECIMAL, INTEGER, DATE, DATETIME, DOCUMENT, RECORD, ROW, TUPLE, PICKLED, NESTED_ROW = range(1, 11)
_NATIVE = frozenset({str, bytes, bool, float, type(None)})

# Our classes that a value may hold: what a pickle calls each, which never changes, and where it is now.
PICKLED_CLASSES = {
    "orchestrate.data.document:Ancestors": "orchestrate.data.document:Ancestors",
    "orchestrate.data.document:Document": "orchestrate.data.document:Document",
    "orchestrate.data.document:Known": "orchestrate.data.document:Known",
    "orchestrate.data.document:ReadOptions": "orchestrate.data.options:ReadOptions",
    "orchestrate.data.document:Record": "orchestrate.data.document:Record",
    "orchestrate.data.files:Files": "orchestrate.data.files:Files",
    "orchestrate.data.row:Header": "orchestrate.data.row:Header",
    "orchestrate.data.row:NestedRow": "orchestrate.data.row:NestedRow",
    "orchestrate.data.row:Row": "orchestrate.data.row:Row",
    "orchestrate.data.row:_Positions": "orchestrate.data.row:_Positions",
    "orchestrate.data.values:RecordFields": "orchestrate.data.values:RecordFields",
    "orchestrate.batching.batch:Batch": "orchestrate.batching.batch:Batch",
    "orchestrate.batching.batch:Frame": "orchestrate.batching.batch:Frame",
    "orchestrate.batching.batch:Joined": "orchestrate.batching.batch:JoinedRecord",
    "orchestrate.batching.rows:Rows": "orchestrate.batching.rows:Rows",
    "orchestrate.batching.written:Written": "orchestrate.batching.written:Written",
    "orchestrate.engine.loop_summary:PassLine": "orchestrate.engine.loop.results:PassLine",
    "orchestrate.expressions.values:JsonEscaped": "orchestrate.expressions.values:JsonEscaped",
    "orchestrate.expressions.values:Raw": "orchestrate.expressions.values:Raw",
    "orchestrate.expressions.values:UrlEscaped": "orchestrate.expressions.values:UrlEscaped",
    "orchestrate.expressions.values:XmlEscaped": "orchestrate.expressions.values:XmlEscaped",
}
_STORED_PATHS = {now: stored for stored, now in PICKLED_CLASSES.items() if now != stored}


def encode(value: Any) -> bytes:
    try:
        return msgpack.encode(_packable(value))
    except UnicodeEncodeError:  # A record with half of a surrogate pair is invalid, but is kept.
        return msgpack.encode(msgpack.Ext(PICKLED, encode(_pickled(value))))


def decode(packed: bytes) -> Any:
    """Only for bytes that `encode` made: they may hold a pickle."""
    return _DECODER.decode(packed)


def _packable(value: Any) -> Any:
    kind = type(value)
    if kind in _NATIVE or (kind is int and -(2**63) <= value < 2**63):
        return value
    if kind is list or isinstance(value, Source):
        return [member if type(member) is str else _packable(member) for member in value]
    if kind is RecordFields:
        return _packable(original(value))
    if isinstance(value, Mapping) and kind is not Row and kind is not NestedRow:
        return {_packable(name): _packable(member) for name, member in value.items()}
    if isinstance(value, str) and kind.__module__.startswith("orchestrate."):
        return str.__str__(value)
    code, parts = _extension(value)
    return msgpack.Ext(code, encode(parts))


def _extension(value: Any) -> tuple[int, Any]:
    kind = type(value)
    if kind is Row:
        return ROW, ["\0".join(value.header.names), list(value.cells)]
    if kind is NestedRow:
        return NESTED_ROW, ["\0".join(value.header.names), list(value.cells), value._rows, value._differing]
    if kind is Record:
        openings, kept = value._ancestors
        return RECORD, [value.content, value.format, *([list(openings), sorted(kept)] if openings else [])]
    if kind is Document:
        options = {k: v for k, v in value.options._asdict().items() if v != ReadOptions._field_defaults[k]}
        return DOCUMENT, [value.content, value.format, value.name, list(value.labels), options]
    if kind in (Decimal, int):
        return DECIMAL if kind is Decimal else INTEGER, str(value)
    if kind is date:
        return DATE, value.isoformat()
    if kind is datetime:
        return DATETIME, [value.isoformat(), getattr(value.tzinfo, "key", None)]
    if kind is tuple:
        return TUPLE, list(value)
    try:
        return PICKLED, _pickled(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        if isinstance(fields := fields_of_object(value), Row):
            return _extension(fields)
        fix = "Use plain values, or a class defined at the top of a module."
        raise EvaluationError(f"a {kind.__name__} cannot be stored ({error}). {fix}") from None


def _pickled(value: Any) -> bytes:
    pickled = pickle.dumps(value)
    if not any(now.partition(":")[0].encode() in pickled for now in _STORED_PATHS):
        return pickled
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Pickler(pickle._Pickler):
    """Writes a class under its stored path. The faster pickler has no hook for that."""

    def save_global(self, obj: Any, name: str | None = None) -> None:
        pickler: Any = self
        stored = isinstance(obj, type) and _STORED_PATHS.get(f"{obj.__module__}:{obj.__qualname__}")
        if not stored:
            super().save_global(obj, name)  # type: ignore[misc]
            return
        for text in stored.split(":"):
            pickler.save(sys.intern(text))
        pickler.write(pickle.STACK_GLOBAL)
        pickler.memoize(obj)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        now = PICKLED_CLASSES.get(f"{module}:{name}")
        return resolve_name(now) if now else super().find_class(module, name)


def _record(content: bytes, format: str, openings: Iterable[bytes] = (), kept: Iterable[str] = ()) -> Record:
    record = Record(content, format)
    if openings:
        record._ancestors = Ancestors(tuple(openings), frozenset(kept))
    return record


def _moment(written: str, zone: str | None) -> datetime:
    if zone is None:
        return datetime.fromisoformat(written)
    from zoneinfo import ZoneInfo

    return datetime.fromisoformat(written).astimezone(ZoneInfo(zone))


@lru_cache(maxsize=64)
def _header(names: str) -> Header:
    return Header(names.split("\0"))


_BUILDERS: dict[int, Callable[[Any], Any]] = {
    DECIMAL: Decimal,
    INTEGER: int,
    DATE: date.fromisoformat,
    DATETIME: lambda parts: _moment(*parts),
    DOCUMENT: lambda parts: Document(*parts[:4], **parts[4]),
    RECORD: lambda parts: _record(*parts),
    ROW: lambda parts: Row(_header(parts[0]), parts[1]),
    NESTED_ROW: lambda parts: NestedRow(_header(parts[0]), *parts[1:]),
    TUPLE: tuple,
    PICKLED: lambda pickled: _Unpickler(io.BytesIO(pickled)).load(),
}
_DECODER = msgpack.Decoder(ext_hook=lambda code, packed: _BUILDERS[code](decode(bytes(packed))))
