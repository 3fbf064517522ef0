"""A record's content: what is sent for it, less the clock, random values and its place in a batch.

Where a piece of the request depends on none of those, its bytes count. Otherwise its wording counts, with the
other values that it reads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import takewhile
from typing import Any

from orchestrate import lazy
from orchestrate.batching import Batch, Batching
from orchestrate.data import Document, Source, encode
from orchestrate.engine.calls.spelling import elements_by_name, header_of, rows_spelled_alike, spelled_alike
from orchestrate.engine.context import Context, Pass
from orchestrate.engine.outputs import NeedsResult
from orchestrate.engine.sketch import Sketch, StepSketch, programs_in
from orchestrate.errors import OrchestrateError
from orchestrate.expressions import Scope, usage_of
from orchestrate.ledger.repeats import GROUP_BYTES, HASH_BYTES, SENT_BYTES

_OF_THE_MOMENT = lazy.pattern(
    r"\w+\.now|random\..*|lp\.(sentOn|sequencedValue|\w+EventWid).*|context\.orchestrateId"
)
_PLACE_IN_A_LOOP = {
    "number",
    "index",
    "count",
    "total",
    "totals",
    "sum",
    "bytes",
    "isFirst",
    "isLast",
    "itemNumber",
}
_API_VERSION = lazy.pattern(rb"""version=(["'])v\d+(?:\.\d+)*\1""")
_Value = Callable[[Scope], Any]


def digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=HASH_BYTES).digest()


def less_api_version(body: bytes) -> bytes:
    return _API_VERSION.sub(b"", body)


class Dependence:
    """What some expressions depend on, followed through the steps and the parent flows that they read."""

    def __init__(self, sketch: Sketch, loop: str, sees_item: bool) -> None:
        self._sketch, self._loop, self._sees_item = sketch, loop, sees_item
        self._following: set[int] = set()
        self.varies = False  # With the clock, chance, a write's reply or the place in a loop.
        self.is_opaque = False  # A Python function hides what it reads.
        self.reads_a_reply = False
        self.wording: list[str] = []
        self.values: list[tuple[_Value, str]] = []  # Each with the flow in whose scope it is read.
        self.loop_values: list[tuple[_Value, str]] = []  # Those that an outer loop or a group gives.
        self.fields: dict[str, None] = {}  # Of the record. The empty name is all of it.

    def follow(self, programs: Sequence[Any], flow: str) -> None:
        programs = [each for each in programs if id(each) not in self._following]  # A flow may run itself.
        self._following.update(map(id, programs))
        usage = usage_of(programs)
        self.wording += [each.source for each in programs if isinstance(getattr(each, "source", 0), str)]
        if usage.functions:
            self.is_opaque, self.fields[""] = True, None
        for call in usage.calls:
            if _OF_THE_MOMENT.fullmatch(call.name):
                self.varies = True
            elif call.name.startswith(("intsys.", "lp.")):
                self.values += [(call.evaluate, flow), (_tenant_maps, flow)]
        for path, node in usage.paths.items():
            self._follow_path(path, partial(_named, path) if len(path) == 1 else node.evaluate, flow)
        self._following.difference_update(map(id, programs))

    def _follow_path(self, path: tuple[str, ...], value: _Value, flow: str) -> None:
        is_own = path[:2] == ("data", self._loop)
        root, *rest = path[2:] or ("item",) if is_own else path
        if root in _PLACE_IN_A_LOOP or (root == "batch" and rest[:1] and rest[0] in _PLACE_IN_A_LOOP):
            self.varies = True
        elif root == "item" and (is_own or self._sees_item):
            self.fields[rest[0] if rest else ""] = None
        elif root == "batch" and rest[:1] in (["first"], ["items"]):
            # Which record is first depends on the cut, so each record's own value stands for the first's.
            self.varies |= rest[0] == "first"
            self.fields[rest[1] if rest[0] == "first" and rest[1:] else ""] = None
        elif root == "data":
            for step in self._sketch.steps.get(flow, ()):
                if rest[:1] in ([], [step.name]) and step.name != self._loop:
                    self._follow_step(
                        step, rest[1:], value if rest[1:] else partial(_result, step.name), flow
                    )
        elif root in ("inputs", "document", "documents"):
            self._follow_callers(root, rest[:1], value, flow)
        elif root != "batch" or rest:
            self.loop_values.append((value, flow))

    def _follow_step(self, step: StepSketch, output: list[str], value: _Value, flow: str) -> None:
        if step.kind == "loop":
            if _PLACE_IN_A_LOOP.intersection(output[:2] if output[:1] == ["batch"] else output[:1]):
                self.varies = True
            elif output and output[0] != "summary":
                self.loop_values.append((value, flow))
        elif step.kind == "writes":
            self.varies = True
            self.fields |= {"": None} if step.in_a_loop else {}  # Its reply may be about the record.
        elif programs := step.outputs.get(output[0] if output else "", step.outputs.get("")):
            self.follow(programs, flow)
        else:
            self.reads_a_reply |= step.kind == "reads"
            self.values.append((value, flow))

    def _follow_callers(self, root: str, name: list[str], value: _Value, flow: str) -> None:
        """What a parent hands over counts as it is, unless the parent's own expression varies."""
        before, self.varies = self.varies, False
        for parent, steps in self._sketch.steps.items():
            for step in (step for step in steps if step.child == flow):
                for each in (name or filter(None, step.inputs)) if root == "inputs" else [""]:
                    self.follow(step.inputs.get(each, ()), parent)
        if root == "inputs" and not self.varies:
            self.values.append((value, flow))
        self.varies |= before


@lru_cache(maxsize=256)
def _dependence(
    programs: tuple[Any, ...], flow: str, sketch: Sketch, loop: str, sees_item: bool
) -> Dependence:
    found = Dependence(sketch, loop, sees_item)
    found.follow([program for part in programs for program in programs_in(part)], flow)
    return found


def dependence_of(programs: Sequence[Any], context: Context, level: Pass | None) -> Dependence:
    """For expressions of the step at hand, whose records are those of this pass."""
    loop, sees_item = (level.loop.name, not level.batch.fragments) if level else ("", False)
    return _dependence(tuple(programs), context.flow.name, context.session.flow.sketch, loop, sees_item)


def _named(path: tuple[str, ...], scope: Scope) -> Any:
    found = scope.names.get(path[0])
    if path == ("inputs",) and isinstance(found, Mapping):  # The source is among them.
        return {
            name: value for name, value in found.items() if not isinstance(value, Document | Source | list)
        }
    return found


def _result(step: str, scope: Scope) -> Any:
    outputs = scope.names["data"].get(step, {})
    return [outputs[name] for name in ("response", "result") if name in outputs]


def _tenant_maps(scope: Scope) -> Any:
    return scope.names.get("tenant", {}).get("maps")


def values_of(values: Sequence[tuple[_Value, str]], context: Context, level: Pass | None) -> Iterator[Any]:
    """Those that cannot be read here are left out: the request was built without them."""
    for value, flow in values:
        scope = level.scope if level and flow != context.flow.name else context.scope
        with suppress(OrchestrateError, NeedsResult):
            yield value(scope)


def _packed(value: Any) -> bytes:
    if isinstance(value, Batch | Source):
        return b""
    if isinstance(value, Document):  # Its name says nothing of what is sent.
        return value.content
    with suppress(OrchestrateError):
        return encode(value)
    return b""


def _fields_of(record: Any, names: Sequence[str]) -> bytes:
    """A name that is not a field may be a function of the whole record."""
    with suppress(OrchestrateError, LookupError, TypeError):
        return encode([record[name] for name in names]) if "" not in names else _whole(record)
    return _whole(record)


def _whole(record: Any) -> bytes:
    if isinstance(record, Document):
        return spelled_alike([record.content], record.format)[0]
    return _packed(
        {name: record[name] for name in sorted(record, key=str)} if isinstance(record, Mapping) else record
    )


class _ContentParts:
    """Gathers what a batch's records share, and the fields that count for each."""

    def __init__(self, context: Context, level: Pass, is_keyed: bool) -> None:
        self._context, self._level, self._is_keyed = context, level, is_keyed
        self.shared: list[bytes] = []
        self.fields: dict[str, None] = {}

    def add(self, dependence: Dependence, sent: bytes | None) -> None:
        """A Python function may read the clock unseen. That may show as a change, but hides no repeat."""
        if sent is not None and not dependence.varies and (self._is_keyed or not dependence.is_opaque):
            self.shared.append(unversioned := less_api_version(sent))
            if unversioned != sent:  # What looked like the API's version may have been the record's.
                self.fields |= dependence.fields
            return
        self.fields |= dependence.fields
        self.shared += (less_api_version(text.encode(errors="replace")) for text in dependence.wording)
        self.add_values(dependence.loop_values)
        if self._is_keyed or not dependence.is_opaque:
            self.add_values(dependence.values)

    def add_values(self, values: Sequence[tuple[_Value, str]]) -> None:
        self.shared += map(_packed, values_of(values, self._context, self._level))


def contents_of(
    context: Context, level: Pass, body: bytes, sent: Sequence[Any], route: Sequence[Any], is_keyed: bool
) -> list[bytes]:
    """Hash each record of a pass, given the request's body and what makes that body and its address."""
    batch, rules, content = level.batch, level.loop.rules(), _ContentParts(context, level, is_keyed)
    of_body, of_route = (dependence_of(programs, context, level) for programs in (sent, route))
    fragments, is_copied = batch.fragments, False
    if level is not context.current:  # An inner loop makes the requests, from any part of the record.
        content.shared += (text.encode(errors="replace") for text in _inner_wording(context, level, of_body))
        content.add_values(of_body.values)
        content.fields[""] = None
    elif fragments:
        own_body = batch.body
        before, found, after = (b"", body, b"") if body == own_body else body.partition(own_body)
        content.add(of_body, before + after if found else None)
    else:
        format = {b"{": "json", b"<": "xml"}.get(body[:1], "")
        content.add(of_body, spelled_alike([body], format)[0] if batch.count == 1 else None)
    if fragments and isinstance(rules, Batching):
        fold = rules.fold
        place = level.flow, context.session.flow.sketch, level.loop.name
        of_item = _dependence((fold.item, fold.value), *place, True)
        of_frame = _dependence((fold.header, fold.footer), *place, False)
        is_copied, written = not (fold.item or fold.value), batch.frame.written
        is_a_table = is_copied and batch.format == "csv"
        separator = written.separator if written and written.format == "csv" else ","
        # Cells are known by their columns' names only where those are sent with them.
        columns = header_of(batch.header, separator) if is_a_table and not fold.header else []
        content.add(of_frame, (encode(sorted(columns)) if columns else batch.header) + batch.footer)
        if of_item.varies:
            content.add(of_item, None)
            fragments = []
        elif is_a_table:
            fragments = rows_spelled_alike(fragments, separator, columns)
        elif is_copied and batch.format == "xml" and written and written.format == "csv":
            fragments = spelled_alike(elements_by_name(fragments, written.columns), "xml")
        elif is_copied:
            fragments = spelled_alike(fragments, batch.format)
    if level is context.current:
        content.fields |= of_route.fields
        content.add_values(of_route.loop_values)
    if context.write_follows or of_route.reads_a_reply:  # What a later request takes cannot be seen yet.
        content.fields[""] = None
    own: Sequence[bytes] = fragments or [b""] * batch.count
    if content.fields and not is_copied:
        names = list(content.fields)
        own = [digest(each) + _fields_of(item, names) for each, item in zip(own, batch.records, strict=True)]
    shared = digest(b"".join(map(digest, content.shared)))
    # Copying a hasher costs a third less than making one.
    begun, no_group, contents = blake2b(shared, digest_size=SENT_BYTES).copy, bytes(GROUP_BYTES), []
    for each in own:
        (hasher := begun()).update(each)
        contents.append(hasher.digest() + no_group)
    return contents


def _inner_wording(context: Context, level: Pass, of_body: Dependence) -> Iterator[str]:
    yield from of_body.wording
    for inner in takewhile(lambda each: each is not level, context.passes_around()):
        if isinstance(rules := inner.loop.rules(), Batching):
            yield from (each.source for each in programs_in(rules.fold) if isinstance(each.source, str))
