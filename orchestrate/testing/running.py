"""Running tests, each with a server, a ledger and a clock of its own."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrate.connectors import Setting
from orchestrate.errors import OrchestrateError, counted
from orchestrate.flows.loading import load
from orchestrate.ledger.history import Run
from orchestrate.ledger.summary import Summary
from orchestrate.options import everything_in
from orchestrate.sandbox import Sandbox
from orchestrate.steps import Flow
from orchestrate.testing.comparing import excerpt, typed
from orchestrate.testing.expectations import Observed
from orchestrate.testing.isolation import FakeClock, confined_to, environment
from orchestrate.testing.server import ReplyServer, SeenRequest
from orchestrate.testing.suite import Answer, InlineFile, Scenario, Suite, read_suites

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions


class ScenarioResult(NamedTuple):
    file: str
    name: str
    seconds: float
    failures: list[str]


def run_tests(paths: Iterable[Path]) -> Iterator[ScenarioResult]:
    """Run the tests in these files and folders. A wrong file raises a FlowError before any test runs."""
    for file, suite in read_suites(paths).items():
        for test in suite.tests:
            started = time.monotonic()
            with TemporaryDirectory(prefix="orchestrate-test-") as folder:
                failures = _ScenarioRun(suite, test, Path(folder)).failures()
            yield ScenarioResult(str(file), test.name, time.monotonic() - started, failures)


class _ScenarioRun:
    def __init__(self, suite: Suite, test: Scenario, folder: Path) -> None:
        self._test, self._folder, self._home = test, folder, folder / "home"
        self._out = folder / "out"
        self._setting = partial(suite.setting, test)
        self._replies = test.replies + suite.replies
        self._clock = FakeClock(self._setting("now") or time.time())
        self._failures: list[str] = []

    def failures(self) -> list[str]:
        server = self._server()
        with server, confined_to(server.url) as refused:
            summary = self._summary(server)
        self._failures += (f"The flow tried to reach {address}, and was stopped." for address in set(refused))
        if isinstance(server, ReplyServer):
            requests = server.requests
            self._failures += self._mismatches(server, summary)
        else:
            requests = list(map(SeenRequest.of, server.requests))
        logs = [entry.message for entry in Run(summary.run, self._home).logs()] if summary.run else []
        return [*self._failures, *self._test.expect.failures(Observed(summary, requests, logs))]

    def _server(self) -> ReplyServer | Sandbox:
        settings = self._setting("sandbox")
        if self._test.replies or not settings:
            return ReplyServer(self._replies)
        if settings is True:
            return Sandbox()
        return Sandbox(**{name: getattr(settings, name) for name in settings.given})

    def _summary(self, server: ReplyServer | Sandbox) -> Summary:
        try:
            flow = load(self._setting("flow"), self._setting("tenant"))
        except OrchestrateError as error:
            return Summary.refused(error)
        options: RunOptions = {"sandbox": server, "home": self._home, "clock": self._clock, "out": self._out}
        inputs = {name: self._input(flow, name, value) for name, value in self._setting("inputs").items()}
        # What the shell happens to hold must not change a test.
        unset = {part.variable: None for part in everything_in(flow) if isinstance(part, Setting)}
        with environment(unset | self._setting("environment")):
            start = flow.plan if self._setting("mode") == "plan" else flow.run
            summary = start(inputs, **options)
            for answer in [each for each in self._test.answers for _ in range(each.times)]:
                if not (summary.run and self._give(answer, summary)):
                    break
                proceed = partial(flow.retry, batch=answer.batch) if answer.retry else flow.resume
                summary = proceed(summary.run, inputs, **options)
        return summary

    def _input(self, flow: Flow, name: str, value: Any) -> Any:
        if isinstance(value, InlineFile):
            path = self._folder / f"input-{list(self._setting('inputs')).index(name)}" / Path(value.name).name
            path.parent.mkdir()
            path.write_bytes(value.content)
            return path
        is_data = isinstance(value, dict | list) and name in flow.inputs and flow.inputs[name].type == "any"
        return typed(value) if is_data else value

    def _give(self, answer: Answer, summary: Summary) -> bool:
        if answer.is_for_a_pause and not summary.pauses:
            self._failures.append(f"{answer.place}: the run does not wait for this. It is {summary.status}.")
            return False
        self._clock.sleep(answer.wait or 0)
        run = Run(str(summary.run), self._home)
        try:
            if answer.settle:
                run.settle(delivered=answer.settle == "delivered", batch=answer.batch, records=answer.records)
            elif name := answer.signal or answer.approve or answer.reject:
                kind = "signal" if answer.signal else "approval"
                run.answer(kind, name, answer.batch, not answer.reject, answer.payload, self._clock.time())
        except OrchestrateError as error:
            self._failures.append(f"{answer.place}: {error}")
            return False
        return True

    def _mismatches(self, server: ReplyServer, summary: Summary) -> Iterator[str]:
        if server.unmatched:
            yield _unmatched(server.unmatched)
        elif summary.status == self._test.expect.status:
            for reply in self._test.replies:
                if not server.uses[reply]:
                    yield f"{reply.place}: no request got this reply. Correct its `when`, or remove it."


def _unmatched(requests: list[SeenRequest]) -> str:
    first = f"{requests[0]}\n  {excerpt(requests[0].body)}".strip()
    return f"No reply fits {counted(len(requests), 'request')}. Add one under `replies`. The first: {first}"
