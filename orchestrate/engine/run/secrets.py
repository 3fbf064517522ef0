"""Which of a flow's inputs and replies are secrets, found from how they are marked and where they go."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrate.connectors import names_a_credential
from orchestrate.engine.control import SecretSources
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import is_from_a_variable
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.step import Step
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, usage_of
from orchestrate.options import everything_in, opened

Names = tuple[str, ...]  # A chain of names, such as ("data", "Login", "response", "token").


def secret_sources(flow: FlowModel, given: Mapping[str, Any]) -> SecretSources:
    """Follow each credential back to the inputs and replies that it is made from.

    Steps and inputs are matched by name alone, in whichever child they are, which errs toward secrecy.
    """
    steps = [part for part in everything_in(flow) if isinstance(part, Step)]
    inputs = [(name, each) for child in flow.every_flow for name, each in child.inputs.items()]
    pending: list[Names] = [("inputs", name) for name, value in given.items() if is_from_a_variable(value)]
    for name, each in inputs:
        if each.secret or is_from_a_variable(each.default) or names_a_credential(name):
            pending.append(("inputs", name))
    pending += [("data", step.name) for step in steps if getattr(step, "secret", False)]
    pending += [path for step in steps for path in _credentials_in(step)]
    plain = {name for name, each in inputs if each.secret is False or each.type not in ("text", "any")}
    plain -= {name for name, each in inputs if each.secret}
    found, seen = SecretSources(set(), {}), set[Names]()
    while pending:
        if (path := pending.pop()) in seen or len(path) < 2:
            continue
        seen.add(path)
        if path[0] == "inputs" and path[1] not in plain:
            found.inputs.add(path[1])
            pending += usage_of(getattr(step, "inputs", {}).get(path[1]) for step in steps).paths
        for step in (step for step in steps if path[:2] == ("data", step.name)):
            if hasattr(step, "effect"):
                found.replies.setdefault(step.name, set()).update(name.lower() for name in path[2:][-1:])
            else:
                pending += _made_from(step, path[2:])
    _refuse_storing(steps, {name for name, each in inputs if each.secret})
    return found


def _credentials_in(step: Step) -> Iterator[Names]:
    """What the step reads for a header or a query parameter that carries a credential."""
    headers = {**getattr(step, "headers", {}), **getattr(step, "query", {})}
    yield from usage_of(value for name, value in headers.items() if names_a_credential(name)).paths
    if (url := getattr(step, "url", None)) and isinstance(url.source, str):
        for name, value in re.findall(r"[?&]([\w.-]+)=([^&]*)", url.source):
            if names_a_credential(name):
                yield from (path for path in url.usage.paths if ".".join(path) in value)


def _made_from(step: Step, output: Names) -> Iterator[Names]:
    """What a step that calls no server makes one of its outputs from."""
    child = getattr(step, "flow", None)
    values: Mapping[str, Expression] = (
        child.outputs if isinstance(child, FlowModel) else getattr(step, "set", {})
    )
    for name, value in values.items():
        if output[:1] in ((), (name,)):
            rest = output[1:] if value.tree.path else ()
            yield from (path + rest for path in value.usage.paths)
    yield from usage_of([getattr(step, "text", None)]).paths
    if not values and not step.repeats:  # A group or a branch gives the outputs of a last step.
        for part in (step, *getattr(step, "cases", ())):
            lasts = (inner[-1] for name in ("steps", "otherwise") if (inner := getattr(part, name, None)))
            yield from (("data", last.name, *output) for last in lasts)


def _refuse_storing(steps: list[Step], marked: set[str]) -> None:
    for loop in (step for step in steps if isinstance(step, LoopModel)):
        rules = (rule for name in ("fold", "key", "group_by") for rule in opened(getattr(loop, name, None)))
        usage = usage_of(part for rule in rules for part in _with_its_parts(rule))
        for name in sorted(name for name in marked if usage.reads("inputs", name)):
            cause = f'{loop.called()} puts the secret input "{name}" in its batches, which the ledger keeps.'
            raise FlowError(f"{cause} Add it in the step that sends them, or on the connection.", loop.place)


def _with_its_parts(rule: Any) -> Iterator[Any]:
    return everything_in(rule) if hasattr(rule, "options") else iter([rule])
