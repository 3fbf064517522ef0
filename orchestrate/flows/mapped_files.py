"""Holding a flow's mapping tables against the heads of the files that it names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from orchestrate.data import Layout, Needs, source_of
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import OrchestrateError, Problem
from orchestrate.expressions import Scope
from orchestrate.options import everything_in
from orchestrate.steps.loops import BatchLoop


def lacking_columns(flow: FlowModel) -> Iterator[Problem]:
    """Name each cell of a mapping whose column is not in an input's default file, or an environment's."""
    children = {id(part) for child in flow.every_flow[1:] for part in everything_in(child)}
    for loop in everything_in(flow):
        if not isinstance(loop, BatchLoop) or id(loop) in children or loop.join or loop.map:
            continue
        if loop.mapping and not loop.items.usage.functions:
            for given in ({}, *(environment.inputs for environment in flow.every_environment.values())):
                if (layout := _layout(flow, loop, given)) and layout.format in ("csv", "excel"):
                    yield from loop.mapping.findings("", flow.every_environment).lacking_in(layout)


def _layout(flow: FlowModel, loop: BatchLoop, given: dict[str, Any]) -> Layout | None:
    """None if only a run can tell, as for a file that is given then, or that an earlier step makes."""
    with suppress(OrchestrateError, ValueError):
        named = {name: given.get(name, each.default) for name, each in flow.inputs.items()}
        inputs = {
            name: flow.inputs[name].value_of(value, False)
            for name, value in named.items()
            if value not in (None, "-") and loop.items.usage.reads("inputs", name)
        }
        source = source_of(loop.items.evaluate(Scope({"inputs": inputs})))
        next(source.chunks(Needs()), None)
        return source.layout
    return None
