"""What a run was started with, so that it is never resumed with anything else."""

from __future__ import annotations

import dis
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from pkgutil import get_data
from typing import Any, TypeVar

from orchestrate.connectors import names_a_credential, redact_url
from orchestrate.data import Document, Source, file_hash
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import FlowError, InputError, Problem
from orchestrate.expressions import Expression, TextTemplate
from orchestrate.ledger.entries import RunEntry
from orchestrate.options import Options, everything_in
from orchestrate.options.model import Option, opened

F = TypeVar("F", bound=FlowModel)


def flow_hash(flow: FlowModel) -> str:
    """Hash the flow's structure and wording, less credentials and the records of in-memory sources."""
    return hashlib.sha256("\0".join(_words(flow, set())).encode()).hexdigest()


def as_started(flow: FlowModel, run: RunEntry) -> FlowModel:
    """The flow in the form that the run began with. Exports were once translated otherwise."""
    if flow.as_format_1 and flow_hash(flow) != run.flow_hash:
        return if_it_started(run, flow.as_format_1) or flow
    return flow


def if_it_started(run: RunEntry, build: Callable[[], F]) -> F | None:
    """The flow, if it can be built and is the one that the run began with."""
    with suppress(FlowError):
        if flow_hash(flow := build()) == run.flow_hash:
            return flow
    return None


def stored_name(kind: type) -> str:
    """What the hash calls a class. One that is renamed keeps its first name in `stored_as`."""
    return str(vars(kind).get("stored_as", kind.__name__))


@cache
def _first_options() -> dict[str, dict[str, list[str]]]:
    """The options that each part had in ledger format 1, in order, each with the words of its default."""
    return dict(json.loads(get_data("orchestrate.ledger", "format1_options.json") or b""))


def _words(part: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(part, Expression | TextTemplate):
        part = part.source
    if isinstance(part, Options):
        if id(part) not in seen:
            seen.add(id(part))
            yield f"{stored_name(type(part))}({', '.join(part.given)})"
            yield from _option_words(part, seen)
    elif code := getattr(part, "__code__", None):
        constants = [constant for constant in code.co_consts if isinstance(constant, str | int | float)]
        yield f"{code.co_qualname} {code.co_code.hex()} {code.co_names} {constants}"
    else:
        yield str(part) if isinstance(part, str | int | float | Decimal) else stored_name(type(part))


def _option_words(part: Options, seen: set[int]) -> Iterator[str]:
    """A later option counts only where it is given, and a default counts as what it first was."""
    ours = [kind for kind in type(part).__mro__ if kind.__module__.startswith("orchestrate.")]
    first = next(filter(None, (_first_options().get(stored_name(kind)) for kind in ours)), {})
    declared = getattr(ours[0], "options", {})
    added_outside = [name for name, option in part.options.items() if option is not declared.get(name)]
    for name in dict.fromkeys([*added_outside, *first, *part.given]):
        words = [word for member in opened(getattr(part, name)) for word in _words(member, seen)]
        is_set = name in part.given or name in added_outside or words != _default_words(part.options[name])
        yield from words if is_set else first[name]


def _default_words(option: Option) -> list[str]:
    return [word for member in opened(option.usual) for word in _words(member, set())]


def files_of(flow: FlowModel, inputs: Mapping[str, Any]) -> list[str]:
    """The flow's own files, and the local sources that can be told before it runs."""
    found = (path for part in (*inputs.values(), *everything_in(flow)) for path in _files_in(part))
    return [str(path.absolute()) for path in dict.fromkeys(found) if path.is_file()]


def _files_in(part: Any) -> Iterator[Path]:
    if isinstance(part, Options | Expression | TextTemplate) and part.place is not None:
        yield Path(part.place.file)
    if isinstance(child := getattr(part, "flow", None) if isinstance(part, Options) else None, FlowModel):
        for name, declared in child.inputs.items():
            if declared.type == "file" and declared.default is not None and name not in part.inputs:
                with suppress(InputError):  # The step says so, if it is ever reached.
                    yield from _files_in(declared.value_of(declared.default, from_a_flow=False))
    if isinstance(part, Expression):
        yield from _files_in(part.source)
    elif isinstance(part, Source):
        yield from _files_in(getattr(part, "document", None))
    elif isinstance(part, Document):
        yield from part.files
    elif isinstance(part, Path):
        yield part
    elif isinstance(part, list) and part and isinstance(part[0], Document | Path):
        yield from (path for member in part for path in _files_in(member))


def closures_of(flow: FlowModel, salt: str) -> dict[str, str]:
    """Hash each plain value that the flow's Python functions close over, or take as a default."""
    found = {}
    for number, part in enumerate(everything_in(flow)):
        shapes_data = isinstance(part, Expression | TextTemplate)
        function = part.source if shapes_data else part
        for name, value in _closed_over(function, set()) if callable(function) else ():
            # The lists and dicts of a step's function are mostly where it works, and not what it sends.
            if _is_plain(value, shapes_data) and not names_a_credential(name):
                found[f"{number} {name}"] = hashlib.sha256(f"{salt}{value!r}".encode()).hexdigest()[:16]
    return found


def _closed_over(function: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(function, partial):
        yield from ((f"argument {at}", value) for at, value in enumerate(function.args, 1))
        yield from function.keywords.items()
        function = function.func
    if (code := getattr(function, "__code__", None)) is None or id(function) in seen:
        return
    seen.add(id(function))
    yield from zip(
        reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
    )
    yield from (function.__kwdefaults__ or {}).items()
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            if name not in assigned:
                yield name, cell.cell_contents
                yield from _closed_over(cell.cell_contents, seen)


def _is_plain(value: Any, may_be_mutable: bool) -> bool:
    if type(value) is tuple or (may_be_mutable and type(value) in (list, dict) and value):
        members = value.items() if type(value) is dict else value
        return all(_is_plain(member, may_be_mutable) for member in members)
    return isinstance(value, str | bytes | int | float | Decimal | date)


def hashes_of(files: list[str]) -> dict[str, str]:
    return {path: file_hash(path) for path in files}


def destinations_of(flow: FlowModel, salt: str | None) -> dict[str, str]:
    """Each connection's URL. With a salt, a hash stands for the part that came from the environment."""
    found = {}
    for part in flow.every_flow:
        for name, connection in part.connections.items():
            if connection.url and (url := connection.url.if_set()):
                plain, shown = redact_url(url), redact_url(connection.shown(url.strip()))
                if salt is not None and any(connection.private_url()[1:]):
                    plain = f"{shown}#{hashlib.sha256(f'{salt}{plain}'.encode()).hexdigest()[:16]}"
                found[f"{part.name}: {name}"] = plain
    return found


def refuse_changes(run: RunEntry, flow: FlowModel, in_its_environment: FlowModel) -> None:
    """Raise if a file, the flow or a connection's URL is not what the run started with."""
    before = run.files or {}
    now = hashes_of([path for path in before if Path(path).is_file()])
    changed = (path for path in before if now.get(path) != before[path])
    changes = [f"{path} has changed" if path in now else f"{path} is gone" for path in changed]
    if not changes and flow_hash(flow) != run.flow_hash:
        changes.append("the flow has changed")
    if not changes and run.closures:
        values = closures_of(flow, run.seed)
        names = {key.partition(" ")[2] for key, hashed in run.closures.items() if values.get(key) != hashed}
        changes += [
            f'the value "{name}", which a Python function of the flow uses, has changed'
            for name in sorted(names)
        ]
    in_full = destinations_of(in_its_environment, None)  # As ledger format 1 has them.
    for name, url in destinations_of(in_its_environment, run.seed).items():
        if run.mode == "live" and run.destinations.get(name, url) not in (url, in_full[name]):
            changes.append(f'the connection "{name}" now leads to {url}, not {run.destinations[name]},')
    if changes:
        fix = "Put it back as it was to go on. To load corrected records, start a new run on just those."
        since = f"since run {run.id} started"
        raise FlowError(Problem("changed", f"{change} {since}. {fix}") for change in changes)
