"""The flow as users run it, in this process or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Unpack

from orchestrate.cluster import ClusterError
from orchestrate.engine.control import Executor, LocalExecutor
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.run.runner import RunOptions, go_on, start
from orchestrate.errors import FlowError
from orchestrate.ledger.summary import Summary


class Flow(FlowModel):
    """An integration: steps that run in order."""

    def plan(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Run it with every write held back."""
        return start(self, inputs or {}, options, _executor(self, options, True), plan=True)

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Check everything, then run it. Failures are in the summary; they are not raised."""
        return start(self, inputs or {}, options, _executor(self, options, False), plan=False)

    def resume(
        self, run: str, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]
    ) -> Summary:
        """Go on with a run that was cut off or paused, repeating no finished write."""
        return go_on(self, run, inputs or {}, options, _executor(self, options, False))

    def retry(
        self,
        run: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        batch: int | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Send a run's rejected and unsent records again, or those of one batch."""
        return go_on(
            self, run, inputs or {}, options, _executor(self, options, False), retrying=True, batch=batch
        )


@contextmanager
def _executor(flow: Flow, options: RunOptions, plan: bool) -> Iterator[Executor]:
    if (cluster := options.get("cluster")) is None:
        yield LocalExecutor()
        return
    if options.get("clock"):
        raise FlowError("Workers keep the real time. Leave out clock or cluster.")
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise ClusterError("A cluster needs the cluster extra: pip install 'orchestrate-bulk[cluster]'.")
    from orchestrate.cluster.coordinator import executor_on

    with executor_on(cluster, flow, options.get("sandbox"), plan) as executor:
        yield executor
