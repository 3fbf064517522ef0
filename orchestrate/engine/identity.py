"""What a run was started with, so that it is never resumed with anything else."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from orchestrate.connectors import redact_url
from orchestrate.data import Document, Source
from orchestrate.engine.flow import Flow
from orchestrate.engine.step import everything_in
from orchestrate.errors import FlowError, Problem
from orchestrate.expressions import Expression, Template
from orchestrate.ledger.entries import RunEntry
from orchestrate.options import Options


def flow_hash(flow: Flow) -> str:
    """Of the flow's structure and wording. Credentials and the records of in-memory sources are left out."""
    return hashlib.sha256("\0".join(map(_described, everything_in(flow))).encode()).hexdigest()


def _described(part: Any) -> str:
    if isinstance(part, Options):
        return f"{type(part).__name__}({', '.join(part.given)})"
    if isinstance(part, Expression | Template):
        return _described(part.source)
    if code := getattr(part, "__code__", None):
        constants = [constant for constant in code.co_consts if isinstance(constant, str | int | float)]
        return f"{code.co_qualname} {code.co_code.hex()} {code.co_names} {constants}"
    return str(part) if isinstance(part, str | int | float | Decimal) else type(part).__name__


def files_of(flow: Flow, inputs: Mapping[str, Any]) -> list[str]:
    """The flow's own files, and the local sources that can be told before it runs."""
    found = (path for part in (*inputs.values(), *everything_in(flow)) for path in _files_in(part))
    return [str(path.absolute()) for path in dict.fromkeys(found) if path.is_file()]


def _files_in(part: Any) -> Iterator[Path]:
    if isinstance(part, Options | Expression | Template) and part.place is not None:
        yield Path(part.place.file)
    if isinstance(part, Expression):
        yield from _files_in(part.source)
    elif isinstance(part, Source):
        yield from _files_in(getattr(part, "document", None))
    elif isinstance(part, Document) and part.path and part.is_lasting:
        yield part.path
    elif isinstance(part, Path):
        yield part
    elif isinstance(part, list) and part and isinstance(part[0], Document):
        yield from (path for member in part for path in _files_in(member))


def hashes_of(files: list[str]) -> dict[str, str]:
    hashes = {}
    for path in files:
        with open(path, "rb") as file:
            hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def destinations_of(flow: Flow) -> dict[str, str]:
    return {
        f"{part.name}: {name}": redact_url(url)
        for part in everything_in(flow)
        if isinstance(part, Flow)
        for name, connection in part.connections.items()
        if connection.url and (url := connection.url.if_set())
    }


def refuse_changes(run: RunEntry, flow: Flow) -> None:
    changes = _changed_files(run)
    if not changes and flow_hash(flow) != run.flow_hash:
        changes.append("the flow has changed")
    if run.mode == "live":
        changes += _changed_destinations(run, flow)
    if changes:
        fix = "Put it back as it was to go on. To load corrected records, start a new run on just those."
        since = f"since run {run.id} started"
        raise FlowError(Problem("changed", f"{change} {since}. {fix}") for change in changes)


def _changed_files(run: RunEntry) -> list[str]:
    before = run.files or {}
    now = hashes_of([path for path in before if Path(path).is_file()])
    changed = (path for path in before if now.get(path) != before[path])
    return [f"{path} has changed" if path in now else f"{path} is gone" for path in changed]


def _changed_destinations(run: RunEntry, flow: Flow) -> list[str]:
    return [
        f'the connection "{name}" now leads to {url}, not {run.destinations[name]},'
        for name, url in destinations_of(flow).items()
        if run.destinations.get(name, url) != url
    ]
