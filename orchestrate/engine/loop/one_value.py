"""A way to lose records that no tally shows: a body that reads one value from a whole batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from orchestrate.batching import Batch, Batching
from orchestrate.data import Document, jsonpath, xpath
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.step import Step
from orchestrate.errors import InputError, OrchestrateError, Place, counted
from orchestrate.expressions.expression import Expression, Program, usage_of
from orchestrate.expressions.usage import stands_for
from orchestrate.options import Options, everything_in

Names = set[tuple[str, ...]]  # The ways in which the batch is written at some point of a flow.
_EXAMPLES = 3
_COUNTS = ("number", "index", "count", "total", "isLast", "bytes")


class _Read(NamedTuple):
    function: str
    path: str
    place: Place | None
    namespaces: Mapping[str, str] | None  # Those of a child; None in the loop's own flow.


def warn_of_one_value(loop: LoopModel, context: Context, batch: Batch) -> None:
    """Once for each such read, at the first batch in which it passes over other values.

    Raises if those records would count as delivered without being sent.
    """
    if batch.count == 1 or context.effects.are_held:
        return
    for read in _reads_of(loop):
        subject = f" {read.place} {read.path}"
        if context.cached(Cached.WARNED_OF_ONE_VALUE, context.step_path + subject):
            continue
        values = _matches(read, batch.document, context)
        if len(set(values)) > 1:
            message = _warning(read, context, batch, len(values))
            if _sends_only_first_values(loop):
                raise InputError(
                    f"{message} As it is, the other records would not be sent.", code="one_value"
                )
            context.cache(Cached.WARNED_OF_ONE_VALUE, context.step_path + subject)
            context.warn("one_value", message, subject)


def reads_one_value(loop: LoopModel) -> bool:
    return bool(_reads_of(loop))


def _sends_only_first_values(loop: LoopModel) -> bool:
    """Whether a write holds such a read, and the body has no other way to the batch's records."""
    names: Names = {("batch",), ("data", loop.name, "batch")}
    usage = usage_of(part for step in loop.steps for part in everything_in(step))
    own = {id(node) for call, _ in usage.first_value_reads() for node in call.parts[0].walk()}
    programs = (part for step in loop.steps for part in everything_in(step) if isinstance(part, Program))
    nodes = [node for program in programs for node in program.tree.walk()]
    own |= {
        id(node.parts[0]) for node in nodes if node.path[-2:-1] == ("batch",) and node.path[-1] in _COUNTS
    }
    if usage.functions or any(node.path in names and id(node) not in own for node in nodes):
        return False
    return any(step.may_write and any(_reads_in(step, names, None, set())) for step in loop.steps)


def _warning(read: _Read, context: Context, batch: Batch, matches: int) -> str:
    place = f"{read.place}: " if read.place else ""
    records = ", ".join(f"{number:,}" for number in batch.origins[:_EXAMPLES])
    more = f" and {batch.count - _EXAMPLES:,} more" if batch.count > _EXAMPLES else ""
    return (
        f'{place}{context.step_path}: {read.function}("{read.path}") '
        f"reads one value from a whole batch. In batch {batch.number:,} (records {records}{more}) "
        f"it matches {matches:,} and passes over {counted(matches - 1, 'value')}. "
        "Send the batch itself, or loop over its records. If the first is meant, select it in the path."
    )


def _matches(read: _Read, document: Document, context: Context) -> list[object]:
    namespaces = context.scope.namespaces if read.namespaces is None else read.namespaces
    try:
        if "Json" in read.function:
            return jsonpath(document, read.path)
        return xpath(document, read.path, namespaces)
    except OrchestrateError:  # The step that makes this read will say why.
        return []


@lru_cache(maxsize=256)
def _reads_of(loop: LoopModel) -> list[_Read]:
    if not isinstance(loop, Batching):
        return []
    names: Names = {("batch",), ("data", loop.name, "batch")}
    body = [*loop.steps, *loop.aggregate.values()]
    return [read for part in body for read in _reads_in(part, names, None, set())]


def _reads_in(
    part: Options, names: Names, namespaces: Mapping[str, str] | None, entered: Set[FlowModel]
) -> Iterator[_Read]:
    """Adds to `names` those under which a values step keeps the batch."""
    if isinstance(part, Step):
        kept = getattr(part, "set", {}).items()
        names.update(("data", part.name, name) for name, value in kept if stands_for(value.tree, names))
    for declared, value in part.parts():
        is_rebound = isinstance(part, Batching) and (declared.per or isinstance(value, Options))
        seen = names - {("batch",)} if is_rebound else names
        if isinstance(value, FlowModel):
            if value not in entered and (handed := _handed_over(part, seen)):
                yield from _reads_in(value, handed, value.namespaces, {*entered, value})
        elif isinstance(value, Options):
            yield from _reads_in(value, seen, namespaces, entered)
        elif isinstance(value, Program):
            for call, path in value.usage.first_value_reads():
                if stands_for(call.parts[0], seen):
                    yield _Read(call.name[1:], path, value.place, namespaces)


def _handed_over(step: Options, names: Names) -> Names:
    """What a child calls the batch."""
    given: dict[tuple[str, ...], Expression] = {
        ("inputs", name): value for name, value in getattr(step, "inputs", {}).items()
    }
    if attachments := getattr(step, "document", []):
        given["document",] = attachments[0].document
    if len(attachments) == 1:
        given["documents",] = attachments[0].document
    return {name for name, value in given.items() if stands_for(value.tree, names)}
