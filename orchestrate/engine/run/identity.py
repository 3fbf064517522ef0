"""What a run was started with, so that it is never resumed with anything else."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from orchestrate.connectors import redact_url
from orchestrate.data import Document, Source
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import FlowError, Problem
from orchestrate.expressions import Expression, TextTemplate
from orchestrate.ledger.entries import RunEntry
from orchestrate.options import Options, everything_in
from orchestrate.options.model import REQUIRED, Option, opened


def flow_hash(flow: FlowModel) -> str:
    """Hash the flow's structure and wording, less credentials and the records of in-memory sources."""
    return hashlib.sha256("\0".join(_words(flow, set())).encode()).hexdigest()


def stored_name(kind: type) -> str:
    """What the hash calls a class. One that is renamed keeps its first name in `stored_as`."""
    return str(vars(kind).get("stored_as", kind.__name__))


@cache
def _first_options() -> dict[str, dict[str, list[str]]]:
    """The options that each part had in ledger format 1, in order, each with the words of its default."""
    return dict(json.loads((resources.files("orchestrate.ledger") / "format1_options.json").read_bytes()))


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
    default = None if option.default in (None, REQUIRED) else option.kind.convert(option.default)
    return [word for member in opened(default) for word in _words(member, set())]


def files_of(flow: FlowModel, inputs: Mapping[str, Any]) -> list[str]:
    """The flow's own files, and the local sources that can be told before it runs."""
    found = (path for part in (*inputs.values(), *everything_in(flow)) for path in _files_in(part))
    return [str(path.absolute()) for path in dict.fromkeys(found) if path.is_file()]


def _files_in(part: Any) -> Iterator[Path]:
    if isinstance(part, Options | Expression | TextTemplate) and part.place is not None:
        yield Path(part.place.file)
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


def hashes_of(files: list[str]) -> dict[str, str]:
    hashes = {}
    for path in files:
        with open(path, "rb") as file:
            hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def destinations_of(flow: FlowModel) -> dict[str, str]:
    return {
        f"{part.name}: {name}": redact_url(url)
        for part in everything_in(flow)
        if isinstance(part, FlowModel)
        for name, connection in part.connections.items()
        if connection.url and (url := connection.url.if_set())
    }


def refuse_changes(run: RunEntry, flow: FlowModel, in_its_environment: FlowModel) -> None:
    """Raise if a file, the flow or a connection's URL is not what the run started with."""
    before = run.files or {}
    now = hashes_of([path for path in before if Path(path).is_file()])
    changed = (path for path in before if now.get(path) != before[path])
    changes = [f"{path} has changed" if path in now else f"{path} is gone" for path in changed]
    if not changes and flow_hash(flow) != run.flow_hash:
        changes.append("the flow has changed")
    for name, url in destinations_of(in_its_environment).items():
        if run.mode == "live" and run.destinations.get(name, url) != url:
            changes.append(f'the connection "{name}" now leads to {url}, not {run.destinations[name]},')
    if changes:
        fix = "Put it back as it was to go on. To load corrected records, start a new run on just those."
        since = f"since run {run.id} started"
        raise FlowError(Problem("changed", f"{change} {since}. {fix}") for change in changes)
