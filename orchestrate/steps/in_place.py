"""Noticing that a Python step changed its arguments in place.

A replay gives back what the function returned without calling it, and a batch's body is folded before it
runs. So no later step may count on such a change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import Any

from orchestrate.batching import Batch
from orchestrate.batching.batch import JoinedRecord
from orchestrate.batching.rows import ITEM, Rows
from orchestrate.data import Record, Row, plain
from orchestrate.data.values import RecordFields
from orchestrate.engine.context import Context
from orchestrate.engine.outputs import present_in
from orchestrate.engine.step import Step
from orchestrate.expressions import usage_of
from orchestrate.expressions.callables import PythonFunction
from orchestrate.expressions.functions import is_method
from orchestrate.expressions.usage import Names
from orchestrate.options import everything_in
from orchestrate.options.functions import loaded

_RECORDS = ("item", "batch")
_ABOUT_A_BATCH = {"number", "index", "count", "total", "isLast", "key"}
_MAPPINGS = {dict, JoinedRecord}
_CHANGEABLE = {*_MAPPINGS, list, set}


class WatchedArguments:
    """The arguments for one call. Its records are copies, so that each attempt starts from the same."""

    def __init__(self, arguments: Mapping[str, Any], sources: Mapping[str, str], context: Context) -> None:
        self._context, self.given = context, dict(arguments)
        self._pairs: list[tuple[Names, Any, Any]] = []  # Each value as it was, and as the function has it.
        for name, source in sources.items():
            value = arguments[name]
            if source == "item" and type(value) in _CHANGEABLE:
                self.given[name] = _copied(value)
                self._pairs.append((("item",), value, self.given[name]))
            elif source == "item" and isinstance(value, RecordFields | Row):
                self.given[name] = self._watching_its_lists(value)
            elif isinstance(value, Batch) and (items := value.rows.columns.get(ITEM)):
                self.given[name] = value.with_rows(Rows(value.rows.columns | {ITEM: (own := _copied(items))}))
                self._pairs.append((("batch",), items, own))
            elif source == "data":
                self._watch_outputs(value)

    def _watching_its_lists(self, item: RecordFields | Row) -> Any:
        """A file's record takes no assignment, but the lists that it gives out can be changed."""
        if isinstance(record := plain(item), Row):
            for name, cell in zip(record.header.names, record.cells, strict=False):
                self._watch_part(name, cell)
            return item
        twin = copy(record)
        twin._watch = self._watch_part
        return RecordFields(twin)

    def _watch_part(self, field: str, value: Any) -> None:
        if type(value) is list:
            self._pairs.append((("item",), {field: _copied(value)}, {field: value}))
            for member in value:
                self._watch_part(field, member)
        elif type(value) is RecordFields and type(record := plain(value)) is Record:
            record._watch = lambda _, inner: self._watch_part(field, inner)

    def _watch_outputs(self, data: Mapping[str, Any]) -> None:
        """Those from outside the loop may be large, so only its first pass compares them."""
        current = self._context.current
        outer = current.scope.names["data"] if current else data
        with_outer = self._context.session.flow.may_write and (not current or current.batch.number == 1)
        for step, outputs in data.items():
            for name, value in present_in(outputs).items() if with_outer or step not in outer else ():
                if type(value) in _CHANGEABLE:
                    path = ("item",) if name == "item" else ("data", step)
                    self._pairs.append((path, _copied(value), value))

    def lost_change(self, step: Step) -> str:
        """What the function changed that is read after its step, if anything."""
        for path, before, after in self._pairs:
            if _are_alike(before, after):
                continue
            fields = _changed_fields(before, after) if path == ("item",) else None
            if any(_reaches(read, path, fields) for read in self._read_after(step, path)):
                return ".".join([*path, *sorted(fields or ())[:1]])
        return ""

    def _read_after(self, step: Step, changed: Names) -> Iterator[Names]:
        loops: list[Any] = [level.loop for level in self._context.passes_around()]
        is_a_record = bool(loops) and changed[0] in _RECORDS
        around: Any = loops[-1] if is_a_record else self._context.session.flow
        parts = list(everything_in(around))
        own = {id(part) for part in everything_in(step)}
        later: list[Any] = parts[next((at for at, part in enumerate(parts) if part is step), 0) :]
        later += [loop.result for loop in loops]
        later += (part for loop in loops for rule in loop.aggregate.values() for part in everything_in(rule))
        later = [part for part in later if id(part) not in own]
        usage = usage_of(part for part in later if not callable(part))
        for path in usage.paths:
            yield path[2:] if path[0] == "data" and path[2:3] in (("item",), ("batch",)) else path
        called = (
            loaded(part.function) for part in later if isinstance(part, Step) and hasattr(part, "function")
        )
        for function in (*usage.functions, *called):
            yield from _taken_by(function)


def _taken_by(function: Callable[..., Any]) -> Iterator[Names]:
    parameters = PythonFunction(function)
    texts = getattr(getattr(function, "__code__", None), "co_consts", ())
    yield from ((name,) for name in parameters.names_read)
    has_a_stranger = len(parameters.required) == 1 and parameters.required[0] not in parameters.names_read
    if has_a_stranger or any(name in texts for name in _RECORDS):
        yield ("item",)


def _reaches(read: Names, changed: Names, fields: set[str] | None) -> bool:
    if changed[0] == "data":
        return read[:2] == changed[: len(read)]
    if read[0] == "batch":
        return not _ABOUT_A_BATCH.intersection(read[1:2])
    return read[0] == "item" and (fields is None or not read[1:] or read[1] in fields or is_method(read[1]))


def _changed_fields(before: Any, after: Any) -> set[str] | None:
    if type(before) not in _MAPPINGS:
        return None
    changed = (name for name in before.keys() & after if not _are_alike([before[name]], [after[name]]))
    return set(map(str, (*changed, *before.keys() ^ after)))


def _are_alike(before: Any, after: Any) -> bool:
    try:
        return bool(before == after)
    except (ValueError, TypeError):  # An array took a value's place. One that stayed is not compared.
        return False


def _copied(value: Any) -> Any:
    """A copy of the lists, dicts and sets in a value, which shares all else."""
    twin = value.copy() if type(value) is dict else copy(value)
    is_a_mapping = isinstance(twin, dict)
    if not _CHANGEABLE.isdisjoint(map(type, twin.values() if is_a_mapping else twin)):
        for key, member in twin.items() if is_a_mapping else enumerate(twin):
            if type(member) in _CHANGEABLE:
                twin[key] = _copied(member)
    return twin
