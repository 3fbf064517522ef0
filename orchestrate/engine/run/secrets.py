"""Which of a flow's inputs and replies are secrets, found from how they are marked and where they go."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from orchestrate import lazy
from orchestrate.connectors import Connection, is_like_a_token, names_a_credential
from orchestrate.connectors.redaction import is_made_like_a_token, names_an_id
from orchestrate.engine.calls.logins import is_plainly_a_login, sends_a_password
from orchestrate.engine.clients import Clients
from orchestrate.engine.control import SecretSources
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import Input, is_from_a_variable
from orchestrate.engine.loop.model import LoopModel
from orchestrate.engine.step import Step
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, usage_of
from orchestrate.expressions.usage import Names
from orchestrate.options import Options, everything_in, opened

# Under these names goes a credential or else an id, so the value or its origin has to tell which.
_MAY_SIGN_IN = lazy.pattern(
    r"(?!.*idempoten)(.*[-_])?(auth(entication)?|session|sid|ticket|sig(nature)?|(app|client)?key)",
    re.IGNORECASE,
)
_SIGNS_IN = lazy.pattern(r"(.*[-_])?(auth(entication)?|(app|auth)[-_]?key|pass(code)?|pin)", re.IGNORECASE)
_FILLED_FIELD = lazy.pattern(r"""([\w-]{1,60})["']?\s{0,9}[:=>][\s"'{]{0,40}inputs\.(\w+)""")


def learn_declared_secrets(clients: Clients, parts: Iterable[object]) -> None:
    """Know the secrets of a flow's parts from the start, since a reply may echo one before it is used."""
    for part in parts:
        if isinstance(part, Connection) and not clients.has_a_stand_in:
            clients.of(part)
        elif isinstance(part, Input) and part.type == "text" and part.secret is not False:
            variable = part.default["env"] if part.default and is_from_a_variable(part.default) else ""
            clients.learn(os.environ.get(str(variable), "").strip(), lasting=True)


def secret_sources(flow: FlowModel, given: Mapping[str, Any], is_new: bool) -> SecretSources:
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
    loops = (step for step in steps if isinstance(step, LoopModel))
    repeated = {id(part) for loop in loops for part in everything_in(loop)}
    single = [step for step in steps if id(step) not in repeated]
    logins = {step.name for step in single if _is_a_login(step)}
    pending += [("data", name) for name in logins]
    signing_in = logins | {step.name for step in single if sends_a_password(_body_of(step))}
    pending += [path for step in steps for path in _credentials_in(step, given, signing_in)]
    plain = {name for name, each in inputs if each.secret is False or each.type not in ("text", "any")}
    plain -= {name for name, each in inputs if each.secret}
    found = SecretSources(set(), {}, {})
    for path in _origins(pending, steps, plain):
        if path[0] == "data":
            found.replies.setdefault(path[1], set()).update(name.lower() for name in path[2:][-1:])
        else:
            found.inputs.add(path[1])
    values = {name: each.default for name, each in inputs} | dict(given)
    cleared = {step.name for step in steps if "secret" in step.given and not getattr(step, "secret", True)}
    for path in _origins([path for step in steps for path in _suspects_in(step)], steps, plain):
        if names_an_id(path[-1]):
            continue
        if path[0] == "data" and path[1] not in cleared:
            found.suspects.setdefault(path[1], set()).update(name.lower() for name in path[2:][-1:])
        elif path[0] == "inputs":
            value = values.get(path[1])
            found.inputs.update(path[1:2] if isinstance(value, str) and is_made_like_a_token(value) else ())
    if is_new:  # A run that has begun must be able to finish.
        _refuse_storing(steps, found, {name for name, each in inputs if each.secret})
    return found


def _origins(pending: list[Names], steps: list[Step], plain: Container[str] = ()) -> Iterator[Names]:
    """The inputs and the replies that these values are made from. A `plain` input ends the trail."""
    seen = set[Names]()
    while pending:
        if (path := pending.pop()) in seen or len(path) < 2:
            continue
        seen.add(path)
        if path[0] == "inputs" and path[1] not in plain:
            yield path
            pending += usage_of(getattr(step, "inputs", {}).get(path[1]) for step in steps).paths
        for step in (step for step in steps if path[:2] == ("data", step.name)):
            if hasattr(step, "effect"):
                yield path
            else:
                pending += _made_from(step, path[2:])


def _suspects_in(step: Step) -> Iterator[Names]:
    """What the step sends in any header or parameter that is not named as an id."""
    for name, _, paths in _headers_and_parameters(step):
        yield from () if names_an_id(name) else paths


def _wording(program: Any) -> str:
    return source if isinstance(source := getattr(program, "source", None), str) else ""


def _body_of(step: Step) -> str:
    """How a request's body is worded, with each named part as `name: expression`."""
    if not hasattr(step, "url"):
        return ""
    parts = [getattr(step, name, None) for name in ("body", "text", "arguments")]
    named = (pair for part in parts if isinstance(part, Mapping) for pair in part.items())
    return "\n".join([*map(_wording, parts), *(f"{name}: {_wording(part)}" for name, part in named)])


def _is_a_login(step: Step) -> bool:
    return hasattr(step, "url") and is_plainly_a_login(step.name, _wording(step.url), _body_of(step))


def _credentials_in(step: Step, given: Mapping[str, Any], signing_in: set[str]) -> Iterator[Names]:
    """What the step sends as a credential. `signing_in` are the steps that send a password."""
    for name, wording, paths in _headers_and_parameters(step):
        is_evident = names_a_credential(name) or wording.startswith(("Bearer ", "Basic "))
        for path in paths:
            if path[0] == "inputs" and path[1:]:
                is_likely = _SIGNS_IN.fullmatch(name) or (
                    _MAY_SIGN_IN.fullmatch(name) and is_like_a_token(str(given.get(path[1], "")))
                )
            else:
                is_named = _MAY_SIGN_IN.fullmatch(name) or names_a_credential(path[-1])
                is_likely = bool(is_named and signing_in.intersection(path[1:2]))
            if is_evident or is_likely:
                yield path
    for field, name in _FILLED_FIELD.findall(_body_of(step)):
        if names_a_credential(field):
            yield "inputs", name


def _headers_and_parameters(step: Step) -> Iterator[tuple[str, str, list[Names]]]:
    """Each one's name and wording, and what it reads."""
    for name, value in {**getattr(step, "headers", {}), **getattr(step, "query", {})}.items():
        yield name, _wording(value), list(usage_of([value]).paths)
    url = getattr(step, "url", None)
    for name, wording in re.findall(r"[?&]([\w.-]+)=([^&]*)", _wording(url)):
        yield name, wording, [path for path in usage_of([url]).paths if ".".join(path) in wording]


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


def _refuse_storing(steps: list[Step], found: SecretSources, marked: set[str]) -> None:
    """A fold's secrets are spooled as placeholders. Refuse the uses that a placeholder cannot serve."""
    for loop in (step for step in steps if isinstance(step, LoopModel)):
        fold = getattr(loop, "fold", None)
        stored = _read_by([getattr(loop, name, None) for name in ("key", "group_by", "map")])
        of_items = _read_by([getattr(fold, name, None) for name in ("item", "value")])
        refused = [
            (
                f'input "{path[1]}"',
                "" if path[1] in marked else " If it is no secret, set secret: false on it.",
            )
            for paths, secrets in ((stored, found.inputs), (_read_by([fold]), marked))
            for path in _origins(list(paths), steps)
            if path[0] == "inputs" and path[1] in secrets
        ]
        # A later session has another token, and cannot fold the records again.
        refused += [
            (f'"{path[-1]}" from step "{path[1]}"', "")
            for path in _origins([*stored, *of_items], steps)
            if path[0] == "data" and path[1] in found.replies and path[2:] and names_a_credential(path[-1])
        ]
        for what, way_out in sorted(refused):
            cause = f"{loop.called()} puts the secret {what} in its batches, which the ledger keeps."
            fix = f"Add it in the step that sends them, or on the connection.{way_out}"
            raise FlowError(f"{cause} {fix}", loop.place)


def _read_by(rules: list[Any]) -> list[Names]:
    parts = (everything_in(rule) if isinstance(rule, Options) else [rule] for rule in opened(rules))
    return list(usage_of(part for each in parts for part in each).paths)
