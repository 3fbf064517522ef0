"""Python's values as ours, and our records as the mappings that Python code reads."""

from __future__ import annotations

import dataclasses
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, setitem
from os import PathLike, fspath
from types import SimpleNamespace
from typing import Any

import msgspec
from lxml import etree

from orchestrate.data.document import Document, Record, element_record, element_value
from orchestrate.data.json_tree import JsonText
from orchestrate.data.row import Header, MissingField, Row, untraced
from orchestrate.data.source import Chunk, Field, Source
from orchestrate.data.xml_tree import local_name
from orchestrate.errors import EvaluationError, MissingValue

_OURS = frozenset({str, int, bool, Decimal, type(None), list, dict, Row, Record, Document})
_WRITTEN_AS_TEXT = ("uuid", "ipaddress", "zoneinfo")  # Modules whose values have one usual spelling.
_MAPPING_METHODS = frozenset({"get", "items", "keys", "values"})
_CONTENT = attrgetter("_content")
SCALARS = frozenset({str, int, bool, Decimal, type(None)})
_Place = tuple[
    Mapping[Any, list[Any]], int, Any
]  # Its chunk's columns, its row in them, and it or its maker.
_header = lru_cache(maxsize=64)(Header)


def plain(value: Any) -> Any:
    """Give the value that a float, an enum or another library's scalar stands for. Any other stays."""
    kind = type(value)
    if kind in _OURS:
        return value
    if kind is RecordFields:
        return original(value)
    library = kind.__module__.partition(".")[0]
    if library in ("numpy", "pandas"):
        return _from_numpy(value)
    if isinstance(value, float):
        return Decimal(float.__repr__(value))
    if library == "pyarrow" and hasattr(value, "as_py"):
        return plain(value.as_py())
    if isinstance(value, timedelta):
        return msgspec.to_builtins(value)
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, set | frozenset):  # Its own order differs from one process to the next.
        return sorted(value, key=repr)
    if isinstance(value, Enum):
        return plain(value.value)
    if library in _WRITTEN_AS_TEXT:
        return str(value)
    return element_record(value) if etree.iselement(value) else value


def _from_numpy(value: Any) -> Any:
    """Their NaN, NA and NaT all mean that a value is missing."""
    numpy, name = sys.modules["numpy"], type(value).__name__
    if isinstance(value, numpy.void) and value.dtype.names:
        return {field: plain(value[field]) for field in value.dtype.names}
    if name in ("NAType", "NaTType", "MaskedConstant") or (
        isinstance(value, numpy.generic) and value != value
    ):
        return None
    if isinstance(value, numpy.floating):
        return Decimal(str(value))  # Widening a 32-bit 0.1 would give 0.10000000149011612.
    if isinstance(value, datetime):  # Python's own has no nanoseconds.
        stamp: Any = value
        return stamp.isoformat() if stamp.nanosecond else stamp.to_pydatetime()
    if isinstance(value, timedelta):
        span: Any = value
        return span.isoformat() if span.nanoseconds else plain(span.to_pytimedelta())
    if isinstance(value, numpy.datetime64 | numpy.timedelta64) and isinstance(value.item(), int):
        if value.dtype.str.endswith(("[M]", "[Y]")):  # Months and years have no fixed length.
            return value
        coarse = value.astype(f"{name}[us]")
        return plain(coarse.item()) if coarse == value else str(value)
    if isinstance(value, numpy.generic):
        item = value.item()
        return value if isinstance(item, numpy.generic) else plain(item)
    if isinstance(value, numpy.ndarray):
        return list(map(plain, value)) if value.ndim else plain(value[()])
    if name == "Series":
        return dict(zip(map(plain, value.index), series_values(value), strict=True))
    return value


def is_table(value: Any) -> bool:
    """Whether it is a pandas, polars or Arrow table."""
    kind: type = type(value)
    return _is_table(kind)


@lru_cache(maxsize=256)
def _is_table(kind: type) -> bool:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return hasattr(kind, "columns") and bool(libraries & {"pandas", "polars", "pyarrow"})


def series_values(series: Any) -> list[Any]:
    """Give the values of a pandas column."""
    is_narrow = series.dtype.kind == "f" and series.dtype.itemsize < 8  # `tolist` would widen these.
    values = series.array if is_narrow else series.tolist()
    return [None if gone else plain(value) for value, gone in zip(values, series.isna(), strict=True)]


def fields_of_object(value: Any) -> Mapping[str, Any] | None:
    """Give the fields of a dataclass, a named tuple, a database row or the like; None for anything else."""
    kind: type = type(value)
    if (names := _field_names(kind)) is not None:
        return Row(_header(names), [getattr(value, name) for name in names])
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if type(value).__module__ == "sqlite3" and hasattr(value, "keys"):
        return Row(_header(tuple(value.keys())), list(value))
    if hasattr(kind, "_asdict"):
        is_from_pandas = kind.__module__.startswith("pandas.")  # Its rows have NaN for what is missing.
        cells = (None if is_from_pandas and type(cell) is float and cell != cell else cell for cell in value)
        return Row(_header(tuple(value._fields)), list(cells))
    return None


@lru_cache(maxsize=256)
def _field_names(kind: type) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    if attributes := getattr(kind, "__attrs_attrs__", None):
        return tuple(attribute.name for attribute in attributes)
    names = getattr(kind, "__struct_fields__", None) or getattr(kind, "__pydantic_fields__", None)
    return tuple(names) if names else None


def as_record(value: Any) -> Any:
    """Give one member of a Python source as a record."""
    if type(value) in _OURS or type(value) is float:
        return value
    value = plain(value)
    if isinstance(value, Mapping) or type(value).__module__.startswith("orchestrate."):
        return value
    return value if (fields := fields_of_object(value)) is None else fields


class RecordFields(Mapping[str, Any]):
    """An XML or JSON record as a mapping. After a dot, a field comes before the document's own attributes."""

    __slots__ = ("_place",)

    def __init__(self, record: Record | Row) -> None:
        known = record._known.columns if type(record) is Record else None
        self._place: _Place = (known, record._at, record) if known else ({}, 0, record)

    def __getitem__(self, name: str) -> Any:
        columns, at, record = _place_of(self)
        if column := columns.get(name):
            if type(value := column[at]) in SCALARS:
                return value
            if type(value) is MissingField:
                raise MissingField(str(value))
        record = record(at) if callable(record) else record
        is_xml = type(record) is Record and record.format == "xml"
        if is_xml and (column := record._known.parts.get(name)):
            if (value := column[record._at]) is True:
                return RecordFields(record._child(name))
            if type(value) in (str, tuple):
                return value if type(value) is str else list(value)
        try:
            value = record[name]
        except MissingValue:
            raise
        except EvaluationError:
            if not is_xml:
                raise
            record._known.learn(Field("part", (*record._known.path, name)))
            value = [_nested(element_value(child)) for child in record.tree.iterchildren("{*}" + name)]
        if type(value) is str:
            return value
        if is_xml and type(value) is Record and record._known.asked is not None:
            value._known, value._at = record._known.inside(name), record._at
            record._known.learn(Field("part", value._known.path))
        value = _nested(value)
        if type(record) is Record and record._watch:
            record._watch(name, value)
        return value

    def __getattribute__(self, name: str) -> Any:
        """`__getattr__` would be simpler, but it costs a failed search for each field that is read."""
        if name in _MAPPING_METHODS or name[0] == "_":
            return object.__getattribute__(self, name)
        try:
            return self[name]
        except MissingValue:
            return getattr(original(self), name)

    def __iter__(self) -> Iterator[str]:
        record = original(self)
        if isinstance(record, Row) or record.format == "json":
            return iter(record if isinstance(record, Row) else record.tree)
        attributes = (f"@{local_name(name)}" for name in record.tree.attrib)
        children = (local_name(child.tag) for child in record.tree.iterchildren("*"))
        return iter(dict.fromkeys([*attributes, *children]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        is_ours = isinstance(other, RecordFields | Document)
        return original(self) == plain(other) if is_ours else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(original(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordFields, (original(self),)

    def __repr__(self) -> str:
        return repr(dict(self) or original(self))


_place_of: Callable[[RecordFields], _Place] = vars(RecordFields)["_place"].__get__


def original(fields: RecordFields) -> Any:
    _, at, record = _place_of(fields)
    return record(at) if callable(record) else record


def fields_by_column(
    columns: Mapping[Any, list[Any]], count: int, record_at: Callable[[int], Any]
) -> list[Any]:
    """A chunk's records for Python code. None of them is made unless more is read than these columns."""
    found: list[RecordFields] = list(map(object.__new__, repeat(RecordFields, count)))
    for fields, place in zip(found, zip(repeat(columns), range(count), repeat(record_at)), strict=True):
        fields._place = place
    return found


def as_dicts(chunk: Chunk, names: Sequence[str]) -> list[dict[str, Any]] | None:
    """Just these fields of each record, if all are single values and that spares making the records."""
    if not (names and chunk.makes_records_late) or chunk.invalid:
        return None
    columns = [chunk.column(Field.named(name)) for name in names]
    if not all(map(are_single_values, columns)):
        return None
    first = names[0]
    found = [{first: value} for value in columns[0]]
    for name, column in zip(names[1:], columns[1:], strict=True):
        deque(map(setitem, found, repeat(name), column), maxlen=0)
    return found


def are_single_values(column: list[Any]) -> bool:
    """Whether it holds only texts, numbers, booleans and nulls."""
    with suppress(TypeError):
        "".join(column)  # The quickest test that all are texts.
        return True
    return SCALARS.issuperset(map(type, column))


def _nested(value: Any) -> Any:
    if type(value) is not Record or value.format != "json" or not value.content.startswith(b"["):
        return for_python(value)
    text, members = JsonText(value.content), enumerate(value.tree)
    return [
        _nested(Record(text.at((at,))[0], "json")) if isinstance(member, dict | list) else member
        for at, member in members
    ]


def for_python(value: Any) -> Any:
    """Give a record, or a source of them, in the form that a user's code gets."""
    kind = type(value)
    if kind is Record:
        return RecordFields(value) if value.format == "xml" or value._content[:1] == b"{" else value
    if kind is Row:
        return RecordFields(value) if _hides_a_column(value.header) else value
    if getattr(kind, "holds_records", False):
        parts = value.items()
        return kind({n: list(map(for_python, p)) if type(p) is list else for_python(p) for n, p in parts})
    if isinstance(value, Source):
        value = copy(value)
        value.present = for_python
    return untraced(value)


Document._for_python = for_python


def all_for_python(records: list[Any]) -> list[Any]:
    """`for_python` of each. Most tables and plain values need no change."""
    kinds = set(map(type, records))
    if kinds == {Record} and all(map(bytes.startswith, map(_CONTENT, records), repeat((b"<", b"{")))):
        return list(map(RecordFields, records))
    are_plain_rows = kinds == {Row} and not any(map(_hides_a_column, set(map(attrgetter("header"), records))))
    return records if are_plain_rows or kinds <= {dict, str, int} else list(map(for_python, records))


@lru_cache(maxsize=64)
def _hides_a_column(header: Header) -> bool:
    return any(name.lower() in Row.__slots__ for name in header.names)
