"""Running a pass on a worker, which has nothing of the run but what it asks the coordinator for."""

from __future__ import annotations

import asyncio
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Worker, get_worker
from distributed.utils import sync

from orchestrate.cluster import ClusterError
from orchestrate.cluster.connecting import require_same, versions
from orchestrate.cluster.pickling import Reference, Returned, pack, unpack
from orchestrate.cluster.sign_in import WorkerClient
from orchestrate.cluster.supplies import Manifest, destination_of
from orchestrate.connectors import Clock, Connection
from orchestrate.engine.clients import Clients
from orchestrate.engine.control import Executor, Halted
from orchestrate.engine.effects import Rehearsal
from orchestrate.engine.run.secrets import learn_declared_secrets
from orchestrate.errors import OrchestrateError, Problem
from orchestrate.plugins import load_plugins

_runs: dict[tuple[str, str], _WorkerRun] = {}


async def check(run_line: str, dask_worker: Worker) -> OrchestrateError | None:
    """Why this worker cannot take part in the run, if it cannot."""
    try:
        await asyncio.to_thread(_joined, dask_worker, run_line)
    except OrchestrateError as error:
        return error
    except Halted:
        return ClusterError("this worker cannot reach the coordinator.", dask_worker.address)
    return None


def run_pass(run_line: str, pass_line: str) -> None:
    with suppress(Halted):  # Nobody is listening: the coordinator has gone, or a later try has taken over.
        run = _joined(get_worker(), run_line)
        line = _Caller(run, pass_line)
        try:
            returned = Returned(unpack(line.ask("begin"), line.resolve)())
        except BaseException as error:
            returned = Returned(error=error)
        try:
            line.ask("end", returned)
        except ClusterError as error:
            line.ask("end", Returned(error=error))


def _joined(worker: Worker, run_line: str) -> _WorkerRun:
    run = _runs.setdefault((worker.address, run_line), _WorkerRun(worker, run_line))
    try:
        load_plugins()
        run.prepare()
    except OrchestrateError as error:
        problems = [Problem(code, f"Worker {worker.address}: {text}") for code, text in error.problems]
        raise ClusterError(problems) from None
    return run


class _WorkerRun:
    """What a worker keeps of one run, from pass to pass."""

    def __init__(self, worker: Worker, run_line: str) -> None:
        self.worker = worker
        self.line = _Caller(self, run_line)
        self.clients = Clients(Clock(), None)
        self.secret_cache: dict[str, bytes] = {}
        self.references: dict[int, Reference] = {}  # By id, so that what came by name goes back by name.
        self._objects: dict[int, Any] = {}
        self._lock = threading.RLock()
        self._folder = Path(worker.local_directory, run_line)
        self._prepared = False

    def prepare(self) -> None:
        with self._lock:
            if self._prepared:
                return
            if not self._folder.exists():
                self._folder.mkdir(mode=0o700)
                self.worker.loop.add_callback(self._leave_at_the_end)
            manifest, sign_ins = self.line.ask("manifest")
            self._check_machine(manifest)
            for name, content in manifest.files.items():
                self._copy_of(name).parent.mkdir(parents=True, exist_ok=True)
                self._copy_of(name).write_bytes(content)
            self._clock = _CoordinatorClock(self.line.ask("time"))
            client = partial(WorkerClient, sign_ins=sign_ins, worker=self.worker.address)
            self.clients = Clients(self._clock, manifest.sandbox, client)
            parts, destinations = unpack(self.line.ask("flow"), self.line.resolve)
            for number, part in enumerate(parts):
                self._keep(Reference("part", number), part)
            learn_declared_secrets(self.clients, parts)
            for connection, destination in destinations:
                self._check_connection(connection, destination)
            self._prepared = True

    async def _leave_at_the_end(self) -> None:
        try:
            with suppress(OSError):
                await self.worker.scheduler.orchestrate_watch(line=self.line.name)
        finally:
            _runs.pop((self.worker.address, self.line.name), None)
            self.clients.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _check_machine(self, manifest: Manifest) -> None:
        for package, version in versions().items():
            require_same(package, manifest.versions[package], version, "")
        if manifest.sandbox and manifest.host != socket.gethostname():
            raise ClusterError("the sandbox cannot be reached from another machine. Use --cluster local.")

    def _check_connection(self, connection: Connection, destination: str) -> None:
        self.clients.of(connection).check()
        if (here := destination_of(connection)) != destination:
            cause = f"a connection leads to {here} here, and to {destination} on the coordinator."
            raise ClusterError(f"{cause} Set its URL alike on both.")
        for file in filter(None, (connection.ca_bundle, connection.client_cert, connection.client_key)):
            if not file.is_file():
                raise ClusterError(f"there is no file {file}. Each worker needs its own copy.")

    def _copy_of(self, name: str) -> Path:
        """Folders are mirrored, so that a schema finds those that it imports."""
        return self._folder.joinpath("files", *Path(name).parts[1:])

    def _keep(self, reference: Reference, value: Any) -> None:
        self._objects[reference.number], self.references[id(value)] = value, reference

    def object_for(self, reference: Reference) -> Any:
        number = reference.number
        makers: dict[str, Callable[[], Any]] = {
            "clients": lambda: self.clients,
            "clock": lambda: self._clock,
            "executor": Executor,
            "scope": lambda: unpack(self.line.ask("scope", number), self.line.resolve),
            "file": lambda: self._copy_of(self.line.ask("name", number)),
            "document": lambda: _FetchedPath(self.line, number, self._folder / str(number)),
        }
        with self._lock:
            if number not in self._objects:
                self._keep(reference, makers[reference.kind]())
            return self._objects[number]


class _Caller:
    """Calls to the coordinator. Each raises Halted if nobody is listening, so then no write is claimed."""

    def __init__(self, run: _WorkerRun, name: str) -> None:
        self.run, self.name = run, name
        self._caller = os.urandom(16).hex()

    def ask(self, request: str, *arguments: Any, cleared: bool = False) -> Any:
        worker = self.run.worker
        message = pack((self._caller, request, arguments), self._substitute)
        if not cleared and self.run.clients.holds_secret(message):
            raise ClusterError(
                "A pass would hand back a value that holds a credential, and no secret leaves a worker. "
                "Gather or store only the fields that are needed, or run without a cluster."
            )
        call = worker.scheduler.orchestrate_call
        try:
            reply = sync(worker.loop, call, line=self.name, worker=worker.address, message=message)
        except Exception:  # Whatever went wrong, the call may have been heard, so it is never made again.
            raise Halted from None
        if reply is None:
            raise Halted
        return unpack(reply, self.resolve).get()

    def resolve(self, reference: Reference) -> Any:
        return _Proxy(self, reference) if reference.kind == "shared" else self.run.object_for(reference)

    def _substitute(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, _Proxy):
            return value.reference
        if isinstance(value, _FetchedPath):
            return getattr, (self.run.references[id(value)], "path")
        if isinstance(value, Rehearsal):  # One that began and ended here, which a paged source remembers.
            return Rehearsal, (), {"_holding": value.is_holding()}
        return self.run.references.get(id(value))


class _Proxy:
    """Stands for one of the run's Shared objects."""

    def __init__(self, line: _Caller, reference: Reference) -> None:
        self._line, self.reference = line, reference
        self._holding = False

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._call, name)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        # The engine has cleared of secrets what is bound for the ledger, and records are never altered.
        cleared = name != "store"
        return self._line.ask("method", self, name, arguments, keywords, cleared=cleared)

    def is_holding(self) -> bool:
        """Asked at every step. A rehearsal that holds effects back goes on doing so."""
        self._holding = self._holding or self._call("is_holding")
        return self._holding

    def start_holding(self) -> None:
        if not self._holding:
            self._call("start_holding")
        self._holding = True

    def cached(self, key: str) -> Any:
        return self._line.run.secret_cache.get(key) or self._call("cached", key)

    def cache(self, key: str, value: Any) -> None:
        if isinstance(value, bytes) and self._line.run.clients.holds_secret(value):
            self._line.run.secret_cache[key] = value
        else:
            self._call("cache", key, value)


class _FetchedPath:
    """The path of a document on the coordinator's disk. The first use of it makes a copy here."""

    def __init__(self, line: _Caller, number: int, copy: Path) -> None:
        self._line, self._number, self._copy = line, number, copy
        self._lock = threading.Lock()

    def _fetched(self) -> Path:
        with self._lock:
            if not self._copy.exists():
                with (unfinished := self._copy.with_suffix(".part")).open("wb") as file:
                    while block := self._line.ask("block", self._number, file.tell()):
                        file.write(block)
                unfinished.rename(self._copy)
        return self._copy

    def __fspath__(self) -> str:
        return str(self._fetched())

    __str__ = __fspath__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fetched(), name)


class _CoordinatorClock(Clock):
    """Deadlines and the ledger's times are the coordinator's, whatever this machine's clock says."""

    def __init__(self, now: float) -> None:
        self._ahead = now - time.time()

    def time(self) -> float:
        return time.time() + self._ahead
