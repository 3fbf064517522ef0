"""Values as bytes and back, exactly. The ledger stores these, so a type's number never changes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from msgspec import msgpack

from orchestrate.data.document import Document, ReadOptions, Record
from orchestrate.data.row import Header, Row
from orchestrate.data.source import Source
from orchestrate.errors import EvaluationError

DECIMAL, INTEGER, DATE, DATETIME, DOCUMENT, RECORD, ROW, TUPLE, PICKLED = range(1, 10)
_NATIVE = frozenset({str, bytes, bool, float, type(None)})


def encode(value: Any) -> bytes:
    try:
        return msgpack.encode(_packable(value))
    except UnicodeEncodeError:  # A record with half of a surrogate pair is invalid, but is kept.
        return msgpack.encode(msgpack.Ext(PICKLED, encode(pickle.dumps(value))))


def decode(packed: bytes) -> Any:
    """Only for bytes that `encode` made: they may hold a pickle."""
    return _DECODER.decode(packed)


def _packable(value: Any) -> Any:
    kind = type(value)
    if kind in _NATIVE or (kind is int and -(2**63) <= value < 2**63):
        return value
    if kind is list or isinstance(value, Source):
        return [member if type(member) is str else _packable(member) for member in value]
    if isinstance(value, Mapping) and kind is not Row:
        return {_packable(name): _packable(member) for name, member in value.items()}
    if isinstance(value, str) and kind.__module__.startswith("orchestrate."):
        return str.__str__(value)
    code, parts = _extension(value)
    return msgpack.Ext(code, encode(parts))


def _extension(value: Any) -> tuple[int, Any]:
    kind = type(value)
    if kind is Row:
        return ROW, ["\0".join(value.header.names), list(value.cells)]
    if kind is Record:
        return RECORD, [value.content, value.format]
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
        return PICKLED, pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        fix = "Use plain values, or a class defined at the top of a module."
        raise EvaluationError(f"a {kind.__name__} cannot be stored ({error}). {fix}") from None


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
    RECORD: lambda parts: Record(*parts),
    ROW: lambda parts: Row(_header(parts[0]), parts[1]),
    TUPLE: tuple,
    PICKLED: pickle.loads,
}
_DECODER = msgpack.Decoder(ext_hook=lambda code, packed: _BUILDERS[code](decode(bytes(packed))))
