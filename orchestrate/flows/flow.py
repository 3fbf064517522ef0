"""The flow as users run it, in this process or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Unpack

from orchestrate.cluster import ClusterError
from orchestrate.engine.control import Executor
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.run.execution import Interrupted
from orchestrate.engine.run.logs import LoggingObserver
from orchestrate.engine.run.runner import Runner, RunOptions
from orchestrate.errors import FlowError, OrchestrateError
from orchestrate.flows.checking import check_flow
from orchestrate.ledger.summary import Summary


class Flow(FlowModel):
    """An integration: steps that run in order."""

    def check(self) -> None:
        """Raise a FlowError that lists every wrong reference and template. `plan` and `run` do this first."""
        check_flow(self)

    def plan(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Run it with every write held back."""
        return self._through(lambda runner: self._start(runner, inputs, plan=True), options, plan=True)

    def run(self, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
        """Check everything, then run it. Failures are in the summary; they are not raised."""
        return self._through(lambda runner: self._start(runner, inputs, plan=False), options)

    def resume(
        self, run: str, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]
    ) -> Summary:
        """Go on with a run that was cut off or paused, repeating no finished write."""
        return self._through(lambda runner: runner.go_on(run, inputs or {}, False, None), options)

    def retry(
        self,
        run: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        batch: int | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Send a run's rejected and unsent records again, or those of one batch."""
        return self._through(lambda runner: runner.go_on(run, inputs or {}, True, batch), options)

    def _start(self, runner: Runner, inputs: Mapping[str, Any] | None, plan: bool) -> Summary:
        if not self.origin:  # A flow that was loaded has been checked.
            self.check()
        return runner.start(inputs or {}, plan=plan)

    def _through(
        self, begin: Callable[[Runner], Summary], options: RunOptions, plan: bool = False
    ) -> Summary:
        logs, interruption = LoggingObserver(self.name, options.get("observer")), None
        observed: RunOptions = {**options, "observer": logs}
        try:
            summary = begin(Runner(self, observed, lambda flow: _executor(flow, options, plan)))
        except OrchestrateError as error:
            summary = Summary.refused(error)
        except Interrupted as stop:
            summary, interruption = stop.summary, stop
        summary.exception = logs.exception
        logs.ended(summary)
        if interruption:
            raise interruption
        return summary


@contextmanager
def _executor(flow: FlowModel, options: RunOptions, plan: bool) -> Iterator[Executor]:
    if (cluster := options.get("cluster")) is None:
        yield Executor()
        return
    if options.get("clock"):
        raise FlowError("Workers keep the real time. Leave out clock or cluster.")
    if not all(map(find_spec, ("distributed", "cryptography"))):
        raise ClusterError('A cluster needs the cluster extra: pip install "orchestrate-bulk[cluster]".')
    from orchestrate.cluster.coordinator import executor_on

    with executor_on(cluster, flow, options.get("sandbox"), plan) as executor:
        yield executor
