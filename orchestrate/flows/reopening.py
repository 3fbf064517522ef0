"""Going on with a stored run, whose flow is built again from where it came."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from orchestrate.errors import FlowError
from orchestrate.flows.loading import load
from orchestrate.flows.one_file import batch_flow
from orchestrate.ledger.history import Run
from orchestrate.steps import Flow

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions
    from orchestrate.ledger.summary import Summary


def flow_of(run: str, home: str | Path | None) -> Flow:
    stored = Run(run, home)
    if stored.child is not None:
        raise FlowError(f"{run} is a child. Go on with its parent, {stored.id}.", code="not_resumable")
    origin = stored.details.origin
    if "batch" in origin:
        return batch_flow(origin["batch"])
    if not origin:
        cause = (
            f'Run {stored.id} was built in Python. Build its flow again, and call flow.resume("{stored.id}").'
        )
        raise FlowError(cause, code="not_resumable")
    return load(**origin)


def resume(run: str, **options: Unpack[RunOptions]) -> Summary:
    """Go on with a run that came from a flow file or from `orchestrate batch`."""
    return flow_of(run, options.get("home")).resume(run, **options)


def retry(run: str, *, batch: int | str | None = None, **options: Unpack[RunOptions]) -> Summary:
    """Send such a run's rejected and unsent records again, or those of one batch."""
    return flow_of(run, options.get("home")).retry(run, batch=batch, **options)
