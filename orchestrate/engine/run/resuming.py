"""What it takes to go on with a run: its inputs kept, its state checked, and its ledger made ready."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrate.data import Document, Files, open_private, to_text
from orchestrate.engine.flow import FlowModel
from orchestrate.errors import FlowError
from orchestrate.ledger.database import storing
from orchestrate.ledger.entries import LogEntry, PartEntry, RunEntry
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.rejects import reloaded_by


def store_inputs(
    journal: Journal, flow: FlowModel, given: Mapping[str, Any], values: Mapping[str, Any], secrets: set[str]
) -> None:
    # An optional input given as None is as good as left out, unless that would bring its default in.
    names = [name for name in given if name in values or flow.inputs[name].default is not None]
    journal.run.inputs = {
        name: None if name in secrets else _stored_input(journal, given[name], values.get(name))
        for name in names
    }


def _stored_input(journal: Journal, given: Any, value: Any) -> str | list[str] | None:
    """As text that gives the same value again, where there is such text."""
    if isinstance(value, Files) and value is not given:
        return value.paths
    if isinstance(value, Document) and isinstance(given, str | Path | list | tuple):
        return str(value.path if value.is_lasting else _copy_of(value, journal))
    is_text = isinstance(value, str) or (type(value) in (Decimal, bool, date) and isinstance(given, str))
    declared_number = isinstance(value, Decimal) and not isinstance(given, Decimal)
    return to_text(value) if is_text or declared_number else None


def _copy_of(document: Document, journal: Journal) -> Path:
    """Standard input will not come a second time. A plan never asks for it again."""
    number = len(list(journal.folder.glob("input-*")))
    copy = journal.folder / f"input-{number}{document.extension}"
    with storing(copy), open_private(copy) as file:
        file.writelines(() if journal.run.mode == "plan" else document.blocks())
    return copy


def inputs_again(run: RunEntry, given: Mapping[str, Any]) -> dict[str, Any]:
    lacking = [name for name, stored in run.inputs.items() if stored is None and name not in given]
    if lacking:
        fix = f"Pass it again, as with --input {lacking[0]}=…"
        raise FlowError(
            f"Run {run.id} could not store its input {', '.join(lacking)}. {fix}", code="input_needed"
        )
    # A stored input wins, and one left to its default stays so: a run never changes its inputs.
    return {name: given[name] if stored is None else stored for name, stored in run.inputs.items()}


def why_not_resumable(journal: Journal, in_a_sandbox: bool, retrying: bool, again: bool) -> str | None:
    run = journal.run
    if run.mode == "plan":
        return "is a plan, which sends nothing. Use `orchestrate run`."
    if run.closed:
        return "was closed when its destination was forgotten. Start a new run."
    if run.purged:
        return "has been purged, so its records are gone."
    if run.files is None and not run.ending:
        return "was cut off, and had sent nothing. Start a new run."
    if run.ending == "invalid" or run.files is None:
        return "stopped before it sent anything. Correct what it named, and start a new run."
    if "" in journal.cancelled() and not retrying:
        return f"was cancelled. `orchestrate retry {run.id}` sends what it left."
    if retrying and not (again or run.again) and (reloaded := reloaded_by(journal)):
        return (
            f"had its rejects corrected in {reloaded[1]}, which run {reloaded[0]} has loaded. They have no "
            "key, so a retry could store them twice. Go on with that run, or add --again."
        )
    if run.mode == "sandbox" and not in_a_sandbox:
        return "ran against a sandbox, and must go on against one."
    if run.mode == "live" and in_a_sandbox:
        return "is live, and cannot go on against a sandbox."
    return None


def clear_the_way(journal: Journal) -> None:
    """Drop what the last session left that a replay must find out again."""
    for log in journal.find(LogEntry):
        if log.level == "error":  # The replay raises it again, if it still holds.
            journal.put(replace(log, level="warning"))
    journal.forget_last_reads()
    for part in journal.find(PartEntry):
        if part.state in ("failed", "timed_out"):
            journal.forget_reads(part.address)
