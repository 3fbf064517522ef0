"""A flow's steps, reduced to what tells where their outputs come from. Workers get this in their place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from orchestrate.expressions import Expression, TextTemplate, usage_of
from orchestrate.options import Options, everything_in


class StepSketch(NamedTuple):
    name: str
    kind: Literal["loop", "computes", "writes", "reads"]
    in_a_loop: bool
    outputs: Mapping[str, list[Any]]  # What it computes each from. The empty name stands for any output.
    child: str  # The flow that it runs.
    inputs: Mapping[str, list[Any]]  # What it hands that flow. The empty name stands for the documents.
    chooses: bool = False  # Of a loop: which writes a record gets may depend on that record.


class Sketch:
    """The steps of a flow and of the flows that it runs, by flow name."""

    def __init__(self, flows: Iterable[Any]) -> None:
        self.steps: dict[str, list[StepSketch]] = {}
        for flow in flows:
            self.steps.setdefault(flow.name, []).extend(_sketches(flow, in_a_loop=False))


def programs_in(part: Any) -> list[Any]:
    inner = everything_in(part) if isinstance(part, Options) else [part]
    return [each for each in inner if isinstance(each, Expression | TextTemplate) or callable(each)]


def _as_text(parts: Iterable[Any]) -> list[Any]:
    """Their expressions and templates; none if one is a function or a constant, whose value must do."""
    programs = [program for part in parts for program in programs_in(part)]
    return programs if all(isinstance(getattr(each, "source", None), str) for each in programs) else []


def _sketches(part: Options, in_a_loop: bool) -> Iterator[StepSketch]:
    for _, value in part.parts():
        if hasattr(value, "is_quiet"):
            yield _sketch(value, in_a_loop)
        if isinstance(value, Options) and value is not getattr(part, "flow", None):
            yield from _sketches(value, in_a_loop or hasattr(value, "carries_records"))


def _chooses(loop: Options) -> bool:
    """A condition on the run's inputs alone is the same for every record. A child's inputs may not be."""
    parts = [part for part in everything_in(loop) if isinstance(part, Options) and part is not loop]
    usage = usage_of(getattr(part, "when", None) for part in parts)
    of_the_run = () if any(getattr(part, "flow", None) for part in parts) else ("inputs",)
    return bool(usage.functions) or any(path[0] not in of_the_run for path in usage.paths)


def _sketch(step: Any, in_a_loop: bool) -> StepSketch:
    if hasattr(step, "carries_records"):
        return StepSketch(step.name, "loop", in_a_loop, {}, "", {}, _chooses(step))
    if step.is_quiet:
        outputs = {name: _as_text([each]) for name, each in getattr(step, "set", {}).items()}
        return StepSketch(step.name, "computes", in_a_loop, {"": _as_text([step]), **outputs}, "", {})
    child, inputs = getattr(getattr(step, "flow", None), "name", ""), {}
    if child:
        inputs = {name: _as_text([each]) for name, each in getattr(step, "inputs", {}).items()}
        inputs[""] = _as_text(attachment.document for attachment in getattr(step, "document", ()))
    return StepSketch(step.name, "writes" if step.may_write else "reads", in_a_loop, {}, child, inputs)
