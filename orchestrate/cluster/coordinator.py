"""The executor that gives passes to Dask, and answers the calls that they make."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from distributed import Client, KilledWorker

from orchestrate.cluster import ClusterError, worker
from orchestrate.cluster.connecting import connected
from orchestrate.cluster.pickling import Returned
from orchestrate.cluster.relay import ENDED, Relay
from orchestrate.cluster.sign_in import SignIns
from orchestrate.cluster.supplies import Supplies, WorkerFlow
from orchestrate.engine.clients import StandIn
from orchestrate.engine.control import Control, Executor, Halted, Interruption
from orchestrate.engine.flow import FlowModel
from orchestrate.waiting import Shared

T = TypeVar("T")
_LOOK_UP_EVERY = 1.0  # Seconds of silence between looks at whether any worker is left.
_WITHOUT_WORKERS = 20.0  # Seconds in which a lost worker may be replaced.
_GO_ON = "`orchestrate resume` goes on with the run."


@contextmanager
def executor_on(
    cluster: str | Client, flow: FlowModel, stand_in: StandIn | None, plan: bool
) -> Iterator[ClusterExecutor]:
    """Every worker has been checked, and holds the flow, by the time this is entered."""
    for_workers = WorkerFlow(flow, stand_in, plan)
    with connected(cluster) as client, ClusterExecutor(client, for_workers).serving() as executor:
        yield executor


class _NoWorkers(Exception):
    pass


class _Responder:
    """Answers the calls on one line, one at a time. A call names a method that starts with `on_`."""

    def __init__(self, supplies: Supplies) -> None:
        self.supplies = supplies

    def reply_to(self, message: bytes) -> bytes:
        try:
            caller, request, arguments = self.supplies.unpack(message)
            self.admit(caller, request)
            return self.supplies.pack(Returned(getattr(self, f"on_{request}")(*arguments)))
        except (Exception, Interruption) as error:
            return self.supplies.pack(Returned(error=error))

    def admit(self, caller: str, request: str) -> None:
        """Raise to refuse a call."""

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        if name.startswith("_") or not isinstance(target, Shared):
            raise AttributeError(f"A worker cannot call {type(target).__name__}.{name}.")
        return getattr(target, name)(*arguments, **keywords)


class _RunResponder(_Responder):
    """Serves what a worker keeps between passes. It refuses writes, as it cannot tell a lost try."""

    def __init__(self, supplies: Supplies, sign_ins: SignIns) -> None:
        super().__init__(supplies)
        self._sign_ins = sign_ins

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        if name in ("claim", "conclude"):
            raise Halted
        return super().on_method(target, name, arguments, keywords)

    def on_manifest(self) -> Any:
        return self.supplies.manifest, self._sign_ins

    def on_time(self) -> float:
        return time.time()

    def on_flow(self) -> bytes:
        return self.supplies.flow

    def on_scope(self, number: int) -> bytes:
        return self.supplies.scope(number)

    def on_name(self, number: int) -> str:
        return os.path.abspath(str(self.supplies[number]))

    def on_block(self, number: int, offset: int) -> bytes:
        return self.supplies.block(number, offset)


class _PassResponder(_Responder):
    """Dask silently starts a task again when its worker is lost. Only the latest try is then heard."""

    def __init__(self, supplies: Supplies, work: Callable[[], Any]) -> None:
        super().__init__(supplies)
        self._work = work
        self._latest = ""
        self._slots: list[Control] = []
        self.returned: Returned | None = None

    def admit(self, caller: str, request: str) -> None:
        if self.returned is not None:
            raise Halted
        if request == "begin":
            self._latest = caller
            self.free_slots()
        elif caller != self._latest:
            raise Halted

    def on_begin(self) -> bytes:
        return self.supplies.pack_pass(self._work)

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        value = super().on_method(target, name, arguments, keywords)
        if isinstance(target, Control) and name == "take_slot" and value:
            self._slots.append(target)
        elif name == "return_slot":
            self._slots.pop()
        return value

    def on_end(self, returned: Returned) -> None:
        self.returned = returned

    def free_slots(self) -> None:
        """Return the slots that the inner loops of a lost try took from the run's budget."""
        while self._slots:
            self._slots.pop().return_slot()


class ClusterExecutor(Executor):
    is_local = False

    def __init__(self, client: Client, for_workers: WorkerFlow) -> None:
        self._client = client
        self._supplies = Supplies(for_workers, self)
        self._open_lines: set[str] = set()
        self.slots = sum(client.nthreads().values())

    @contextmanager
    def serving(self) -> Iterator[Self]:
        self._client.register_plugin(Relay())
        try:
            self._run_line = self._open("run")
            responder = _RunResponder(self._supplies, SignIns(self._client.nthreads))
            threading.Thread(target=self._serve_run, args=(responder,), daemon=True).start()
            with self._explained():
                for refusal in filter(None, self._client.run(worker.check, self._run_line).values()):
                    raise refusal
            yield self
        finally:
            self._hang_up_all()

    def run(self, work: Callable[[], T]) -> T:
        responder = _PassResponder(self._supplies, work)
        with self._explained(getattr(work, "address", "A pass")):
            line = self._open("pass")
            task = self._client.submit(worker.run_pass, self._run_line, line, key=line, retries=0)
            try:
                self._serve(line, responder, needs_workers=True)
                if responder.returned is None:
                    task.result()
                    raise ClusterError(f"A worker lost touch with the coordinator. {_GO_ON}")
            finally:
                responder.free_slots()
                task.release()  # Which closes its line.
                self._open_lines.discard(line)
        result: T = responder.returned.get()
        return result

    def _open(self, kind: str) -> str:
        line = f"orchestrate-{kind}-{os.urandom(16).hex()}"
        self._open_lines.add(line)
        self._relay("open", line=line, client=self._client.id)
        return line

    def _hang_up_all(self) -> None:
        with suppress(OSError, CancelledError):
            for line in list(self._open_lines):
                self._relay("hang_up", line=line)

    def _relay(self, request: str, **arguments: Any) -> Any:
        scheduler = self._client.scheduler
        if scheduler is None or self._client.status != "running":
            raise ConnectionError("the connection is closed")
        return self._client.sync(getattr(scheduler, f"orchestrate_{request}"), **arguments)

    def _serve(self, line: str, responder: _Responder, needs_workers: bool) -> None:
        """Answer calls until the line is closed."""
        reply, worker_seen = None, time.monotonic()
        while (call := self._relay("answer", line=line, said=reply, wait=_LOOK_UP_EVERY)) != ENDED:
            reply = call and responder.reply_to(call)
            if call or not needs_workers or self._client.nthreads():
                worker_seen = time.monotonic()
            elif time.monotonic() - worker_seen > _WITHOUT_WORKERS:
                raise _NoWorkers

    def _serve_run(self, responder: _RunResponder) -> None:
        try:
            with suppress(OSError, CancelledError):  # The passes meet the same trouble, and report it.
                self._serve(self._run_line, responder, needs_workers=False)
        finally:
            self._hang_up_all()

    @contextmanager
    def _explained(self, work: str = "The run") -> Iterator[None]:
        try:
            yield
        except KilledWorker:
            cause = f"{work} was running each time that a worker died. It may need more memory."
            raise ClusterError(f"{cause} {_GO_ON}") from None
        except _NoWorkers:
            cause = f"{work} cannot finish: the cluster has had no workers for {_WITHOUT_WORKERS:.0f} s."
            raise ClusterError(f"{cause} If they died, it may need more memory. {_GO_ON}") from None
        except (OSError, CancelledError) as error:
            raise ClusterError(f"The cluster was lost ({error}). {_GO_ON}") from None
