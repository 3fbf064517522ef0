"""Running tests, each with a server, a ledger and a clock of its own."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from orchestrate.errors import OrchestrateError
from orchestrate.flows.flow import Flow
from orchestrate.flows.loading import load
from orchestrate.ledger.summary import Summary
from orchestrate.sandbox import Sandbox
from orchestrate.testing.comparing import typed
from orchestrate.testing.expectations import Observed
from orchestrate.testing.suite import Answer, InlineFile, Scenario, Suite, read_suites
from orchestrate.testing.tester import FlowTester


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
            failures = _ScenarioRun(suite, test).failures()
            yield ScenarioResult(str(file), test.name, time.monotonic() - started, failures)


class _ScenarioRun:
    def __init__(self, suite: Suite, test: Scenario) -> None:
        self._test, self._setting = test, partial(suite.setting, test)
        self._failures: list[str] = []
        self._tester = FlowTester(
            test.replies + suite.replies,
            sandbox=self._sandbox(),
            now=self._setting("now"),
            environment=self._setting("environment"),
        )

    def failures(self) -> list[str]:
        tester, found = self._tester, None
        try:
            with tester:
                summary = self._summary()
                logs = [entry.message for entry in tester.last_run.logs()] if summary.run else []
                expected = self._test.expect.failures(Observed(summary, tester.requests, logs))
                found = [*self._failures, *self._unused_replies(summary), *expected]
        except AssertionError as error:
            if found is None:
                raise
            found.insert(0, str(error))
        return found

    def _sandbox(self) -> Sandbox | None:
        settings = self._setting("sandbox")
        if self._test.replies or not settings:
            return None
        return Sandbox(**{name: getattr(settings, name) for name in getattr(settings, "given", ())})

    def _summary(self) -> Summary:
        try:
            flow, tester = load(self._setting("flow"), self._setting("tenant")), self._tester
        except OrchestrateError as error:
            return Summary.refused(error)
        inputs = {name: self._input(flow, name, value) for name, value in self._setting("inputs").items()}
        summary = (tester.plan if self._setting("mode") == "plan" else tester.run)(flow, inputs)
        for answer in [each for each in self._test.answers for _ in range(each.times)]:
            if not (summary.run and self._give(answer, summary)):
                break
            summary = (
                tester.retry(flow, inputs, batch=answer.batch)
                if answer.retry
                else tester.resume(flow, inputs)
            )
        return summary

    def _input(self, flow: Flow, name: str, value: Any) -> Any:
        if isinstance(value, InlineFile):
            path = (
                self._tester.home.parent
                / f"input-{list(self._setting('inputs')).index(name)}"
                / Path(value.name).name
            )
            path.parent.mkdir()
            path.write_bytes(value.content)
            return path
        is_data = isinstance(value, dict | list) and name in flow.inputs and flow.inputs[name].type == "any"
        return typed(value) if is_data else value

    def _give(self, answer: Answer, summary: Summary) -> bool:
        if answer.is_for_a_pause and not summary.pauses:
            self._failures.append(f"{answer.place}: the run does not wait for this. It is {summary.status}.")
            return False
        self._tester.clock.sleep(answer.wait or 0)
        run = self._tester.last_run
        try:
            if answer.settle:
                run.settle(delivered=answer.settle == "delivered", batch=answer.batch, records=answer.records)
            elif name := answer.signal or answer.approve or answer.reject:
                kind = "signal" if answer.signal else "approval"
                run.answer(
                    kind, name, answer.batch, not answer.reject, answer.payload, self._tester.clock.time()
                )
        except OrchestrateError as error:
            self._failures.append(f"{answer.place}: {error}")
            return False
        return True

    def _unused_replies(self, summary: Summary) -> Iterator[str]:
        server = self._tester.server
        if self._test.replies and not server.unmatched and summary.status == self._test.expect.status:
            for reply in self._test.replies:
                if not server.uses[reply]:
                    yield f"{reply.place}: no request got this reply. Correct its `when`, or remove it."
