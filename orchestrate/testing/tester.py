"""Running flows in a test: a server with canned replies, a fake clock and a temporary ledger."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, Unpack

from orchestrate.connectors import Setting
from orchestrate.engine.run.runner import RunOptions
from orchestrate.errors import counted
from orchestrate.flows import load
from orchestrate.flows.flow import Flow
from orchestrate.ledger.history import Run
from orchestrate.ledger.summary import Summary
from orchestrate.options import Options, everything_in, many, nested, option
from orchestrate.sandbox import Sandbox
from orchestrate.testing.comparing import excerpt
from orchestrate.testing.isolation import MOMENT, FakeClock, confined_to, environment
from orchestrate.testing.server import CannedReply, ReplyServer, SeenRequest

FlowOrFile = Flow | str | PathLike[str]
Inputs = Mapping[str, Any] | None


class _Replies(Options):
    replies = option(many(nested(CannedReply)), "", [])

    def called(self) -> str:
        return "FlowTester"


class FlowTester:
    """Runs flows apart from the world, for the length of a `with` block.

    Every connection goes to a server that gives `replies`, written as in a test file, or else to `sandbox`.
    The block fails if a request fits no reply, or if a flow tries to reach any other server.
    """

    clock: FakeClock  # Waits take no time on it, and its `sleep` lets time pass.
    home: Path  # The temporary ledger.
    out: Path  # Where stored documents and a plan's requests go.

    def __init__(
        self,
        replies: Sequence[object] = (),
        *,
        sandbox: Sandbox | None = None,
        now: datetime | str | float | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.clock = FakeClock(
            now if isinstance(now, float | int) else MOMENT.convert(str(now)) if now else time.time()
        )
        self._replies, self._sandbox = _Replies(replies=replies).replies, sandbox
        self._environment, self._refused = dict(environment or {}), set[str]()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="orchestrate-test-")))
            self.home, self.out = folder / "home", folder / "out"
            self.server: Any = stack.enter_context(self._sandbox or ReplyServer(self._replies))
            vars(self.server)["is_a_test"] = True
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._stack.close()
        if kind is None and (failures := self._failures()):
            raise AssertionError("\n".join(failures))

    def _failures(self) -> list[str]:
        failures = [f"The flow tried to reach {address}, and was stopped." for address in self._refused]
        if unmatched := getattr(self.server, "unmatched", None):
            first = f"{unmatched[0]}\n  {excerpt(unmatched[0].body)}".strip()
            requests = counted(len(unmatched), "request")
            failures.append(f"No reply fits {requests}. Add one under `replies`. The first: {first}")
        return failures

    @property
    def requests(self) -> list[SeenRequest]:
        """The requests so far, in the order of arrival."""
        found = self.server.requests
        return list(found if self._sandbox is None else map(SeenRequest.of, found))

    def plan(self, flow: FlowOrFile, inputs: Inputs = None, **options: Unpack[RunOptions]) -> Summary:
        """Plan a flow, or the one in a file."""
        return self._apart(flow, lambda flow: flow.plan, inputs, **options)

    def run(self, flow: FlowOrFile, inputs: Inputs = None, **options: Unpack[RunOptions]) -> Summary:
        """Run a flow, or the one in a file."""
        return self._apart(flow, lambda flow: flow.run, inputs, **options)

    def resume(self, flow: FlowOrFile, inputs: Inputs = None, **options: Unpack[RunOptions]) -> Summary:
        """Go on with the last run."""
        return self._apart(flow, lambda flow: flow.resume, "last", inputs, **options)

    def retry(
        self,
        flow: FlowOrFile,
        inputs: Inputs = None,
        *,
        batch: int | str | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Send the last run's rejected and unsent records again."""
        return self._apart(flow, lambda flow: flow.retry, "last", inputs, batch=batch, **options)

    @property
    def last_run(self) -> Run:
        """The last run, to read its records and logs, or to settle or answer it."""
        return Run("last", self.home)

    def _apart(
        self,
        given: FlowOrFile,
        method: Callable[[Flow], Callable[..., Summary]],
        *arguments: Any,
        **options: Any,
    ) -> Summary:
        flow = given if isinstance(given, Flow) else load(Path(given))
        own = {"sandbox": self.server, "home": self.home, "clock": self.clock, "out": self.out}
        # What the shell happens to hold must not change a test.
        unset = {
            part.variable: None for part in everything_in(flow) if isinstance(part, Setting) and part.variable
        }
        with environment(unset | self._environment), confined_to(self.server.url) as refused:
            summary = method(flow)(*arguments, **own | options)
        self._refused.update(refused)
        return summary
