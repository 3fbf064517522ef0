"""Runs with a name of the caller's, so that a scheduler can repeat its command without harm."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import Any

from orchestrate.data import Document, DocumentSource, Files, Source, encode, source_of
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.run.identity import destinations_of
from orchestrate.errors import EvaluationError, FlowError
from orchestrate.expressions import Expression
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.home import Home
from orchestrate.options import everything_in


def _identity(run: RunEntry) -> tuple[str, ...]:
    return run.name, run.flow, run.environment, run.mode


def holding_its_name(home: Home, run: RunEntry) -> AbstractContextManager[None]:
    """Keep a second process from starting a run of this name."""
    if run.name == "last" or not run.name.isprintable() or run.name != run.name.strip():
        raise FlowError(f"{run.name!r} cannot name a run. Give one line of text, such as the date.")
    return home.working_on(run.name, home.folder / "names" / sha256(encode(_identity(run))).hexdigest())


def earlier_of_its_name(home: Home, run: RunEntry, flow: FlowModel) -> RunEntry | None:
    """The earlier run of this name, flow and environment, unless it never began or has been forgotten."""
    for earlier in home.runs():
        counts = earlier.ending != "invalid" and earlier.files is not None and not earlier.forgotten
        if counts and _identity(earlier) == _identity(run):
            if difference := _difference(earlier, run, flow):
                cause = f'Run {earlier.id} has the name "{run.name}", and {difference}.'
                resuming = f", or finish that one with `orchestrate resume {earlier.id}`"
                fix = f"Give this run another name{'' if earlier.status == 'succeeded' else resuming}."
                raise FlowError(f"{cause} {fix}", code="name_taken")
            return earlier
    return None


def _difference(earlier: RunEntry, run: RunEntry, flow: FlowModel) -> str:
    if earlier.source_hash != run.source_hash:
        return "another source or other inputs"
    if earlier.flow_hash != run.flow_hash:
        return "other steps or options"
    is_elsewhere = run.mode == "live" and earlier.destinations != destinations_of(flow, earlier.seed)
    return "other URLs" if is_elsewhere else ""


def source_hash(flow: FlowModel, inputs: Mapping[str, Any]) -> str:
    """Hash the inputs, and the records that the flow holds, by their content alone."""
    held = [
        part.source
        for part in everything_in(flow)
        if isinstance(part, Expression) and not part.usage.functions
    ]
    records = [value for value in held if not isinstance(value, str)]
    return sha256(
        repr([sorted(inputs), _content([inputs[name] for name in sorted(inputs)] + records)]).encode()
    ).hexdigest()


def _content(value: Any) -> Any:
    if isinstance(value, DocumentSource):
        return value.document.digest(), value.path
    if isinstance(value, Source) and isinstance(files := getattr(value, "document", None), Files):
        return files.digest()
    if isinstance(value, Document):
        return value.digest()
    if isinstance(value, list) and any(isinstance(member, Document | Source | list) for member in value):
        return [_content(member) for member in value]
    if isinstance(value, Iterator) or value is None:  # An iterator can be read only once.
        return None
    try:
        return source_of(value).fingerprint()
    except EvaluationError:
        return None
