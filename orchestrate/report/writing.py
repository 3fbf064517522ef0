"""Putting a report on disk."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from orchestrate.errors import FlowError
from orchestrate.ledger.history import Run
from orchestrate.ledger.outbox import refuse_overwriting
from orchestrate.report.facts import gather
from orchestrate.report.page import page


def write_report(
    run: str, out: str | Path, *, contents: bool = False, home: str | Path | None = None
) -> Path:
    """Write the report of a run (its id, or "last") to a file that only its owner can read.

    With `contents`, it also holds the records themselves, if the run still keeps them.
    """
    stored, target = Run(run, home), Path(out)
    if stored.child is not None:
        raise FlowError(f'"{run}" is a child run. The report of its parent, {stored.id}, includes it.')
    details = stored.details
    try:
        _refuse_replacing(target, [*(details.files or ()), *filter(None, details.inputs.values())])
        _write_privately(target, page(gather(stored, contents)))
    except OSError as error:
        cause = f"the report cannot be written ({error.strerror}). Choose another place."
        raise FlowError(cause, target) from None
    return target


def _refuse_replacing(target: Path, read: list[str]) -> None:
    refuse_overwriting(target, filter(os.path.isfile, read))
    if target.is_dir():
        raise FlowError(f"this is a folder. Name a file, such as {target / 'report.html'}.", target)
    # The ledger does not list a file whose name a step worked out, so data files are never replaced.
    if target.exists() and target.suffix.lower() not in (".html", ".htm"):
        raise FlowError("this file exists, and a report replaces only .html files. Choose another.", target)


def _write_privately(target: Path, text: str) -> None:
    """By way of a new file: it is whole or absent, and an old file's permissions do not carry over."""
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".report-")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
        os.replace(draft, target)
    finally:
        Path(draft).unlink(missing_ok=True)
