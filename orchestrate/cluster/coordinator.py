"""The executor that gives passes to Dask, and answers the calls that they make."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar

from distributed import Client, KilledWorker

from orchestrate.cluster import ClusterError, worker
from orchestrate.cluster.cargo import Cargo
from orchestrate.cluster.holdings import Holdings
from orchestrate.cluster.shipping import Outcome
from orchestrate.cluster.sign_in import SignIns
from orchestrate.cluster.switchboard import ENDED, Switchboard
from orchestrate.engine.control import Control, Halted, Interruption
from orchestrate.ledger.journal import Shared

T = TypeVar("T")
_LOOK_UP_EVERY = 1.0  # Seconds of silence between looks at whether any worker is left.
_WITHOUT_WORKERS = 20.0  # Seconds in which a lost worker may be replaced.
_GO_ON = "`orchestrate resume` goes on with the run."


class _NoWorkers(Exception):
    pass


class _Desk:
    """Answers the calls on one line, one at a time. A call names a method that starts with `on_`."""

    def __init__(self, holdings: Holdings) -> None:
        self.holdings = holdings

    def reply_to(self, message: bytes) -> bytes:
        try:
            caller, request, arguments = self.holdings.unpack(message)
            self.admit(caller, request)
            return self.holdings.pack(Outcome(getattr(self, f"on_{request}")(*arguments)))
        except (Exception, Interruption) as error:
            return self.holdings.pack(Outcome(error=error))

    def admit(self, caller: str, request: str) -> None:
        """Raise to refuse a call."""

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        if name.startswith("_") or not isinstance(target, Shared):
            raise AttributeError(f"A worker cannot call {type(target).__name__}.{name}.")
        return getattr(target, name)(*arguments, **keywords)


class _RunDesk(_Desk):
    """For what a worker keeps from pass to pass. No write goes through here, as nothing here is fenced."""

    def __init__(self, holdings: Holdings, sign_ins: SignIns) -> None:
        super().__init__(holdings)
        self._sign_ins = sign_ins

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        if name in ("claim", "conclude"):
            raise Halted
        return super().on_method(target, name, arguments, keywords)

    def on_manifest(self) -> Any:
        return self.holdings.manifest, self._sign_ins

    def on_time(self) -> float:
        return time.time()

    def on_flow(self) -> bytes:
        return self.holdings.flow

    def on_scope(self, number: int) -> bytes:
        return self.holdings.scope(number)

    def on_name(self, number: int) -> str:
        return os.path.abspath(str(self.holdings[number]))

    def on_block(self, number: int, offset: int) -> bytes:
        return self.holdings.block(number, offset)


class _PassDesk(_Desk):
    """Dask silently starts a task again when its worker is lost. Only the latest try is then heard."""

    def __init__(self, holdings: Holdings, work: Callable[[], Any]) -> None:
        super().__init__(holdings)
        self._work = work
        self._latest = ""
        self._slots: list[Control] = []
        self.outcome: Outcome | None = None

    def admit(self, caller: str, request: str) -> None:
        if self.outcome is not None:
            raise Halted
        if request == "begin":
            self._latest = caller
            self.free_slots()
        elif caller != self._latest:
            raise Halted

    def on_begin(self) -> bytes:
        return self.holdings.pack_pass(self._work)

    def on_method(self, target: Shared, name: str, arguments: Any, keywords: Any) -> Any:
        value = super().on_method(target, name, arguments, keywords)
        if isinstance(target, Control) and name == "take_slot" and value:
            self._slots.append(target)
        elif name == "return_slot":
            self._slots.pop()
        return value

    def on_end(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def free_slots(self) -> None:
        """Those that the inner loops of a lost try took from the run's budget."""
        while self._slots:
            self._slots.pop().return_slot()


class ClusterExecutor:
    def __init__(self, client: Client, cargo: Cargo) -> None:
        self._client = client
        self._holdings = Holdings(cargo, self)
        self._stack = ExitStack()
        self._open_lines: set[str] = set()
        self.slots = sum(client.nthreads().values())

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._client.register_plugin(Switchboard())
            stack.callback(self._hang_up_all)
            self._run_line = self._open("run")
            desk = _RunDesk(self._holdings, SignIns(self._client.nthreads))
            threading.Thread(target=self._serve_run, args=(desk,), daemon=True).start()
            with self._explained():
                for refusal in filter(None, self._client.run(worker.check, self._run_line).values()):
                    raise refusal
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, work: Callable[[], T]) -> T:
        desk = _PassDesk(self._holdings, work)
        with self._explained(getattr(work, "address", "A pass")):
            line = self._open("pass")
            task = self._client.submit(worker.run_pass, self._run_line, line, key=line, retries=0)
            try:
                self._serve(line, desk, needs_workers=True)
                if desk.outcome is None:
                    task.result()
                    raise ClusterError(f"A worker lost touch with the coordinator. {_GO_ON}")
            finally:
                desk.free_slots()
                task.release()  # Which closes its line.
                self._open_lines.discard(line)
        result: T = desk.outcome.get()
        return result

    def _open(self, kind: str) -> str:
        line = f"orchestrate-{kind}-{os.urandom(16).hex()}"
        self._open_lines.add(line)
        self._switchboard("open", line=line, client=self._client.id)
        return line

    def _hang_up_all(self) -> None:
        with suppress(OSError, CancelledError):
            for line in list(self._open_lines):
                self._switchboard("hang_up", line=line)

    def _switchboard(self, request: str, **arguments: Any) -> Any:
        scheduler = self._client.scheduler
        if scheduler is None or self._client.status != "running":
            raise ConnectionError("the connection is closed")
        return self._client.sync(getattr(scheduler, f"orchestrate_{request}"), **arguments)

    def _serve(self, line: str, desk: _Desk, needs_workers: bool) -> None:
        """Until the line is closed."""
        reply, worker_seen = None, time.monotonic()
        while (call := self._switchboard("answer", line=line, said=reply, wait=_LOOK_UP_EVERY)) != ENDED:
            reply = call and desk.reply_to(call)
            if call or not needs_workers or self._client.nthreads():
                worker_seen = time.monotonic()
            elif time.monotonic() - worker_seen > _WITHOUT_WORKERS:
                raise _NoWorkers

    def _serve_run(self, desk: _RunDesk) -> None:
        try:
            with suppress(OSError, CancelledError):  # The passes meet the same trouble, and report it.
                self._serve(self._run_line, desk, needs_workers=False)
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
