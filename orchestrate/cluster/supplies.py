"""What workers get: the flow's loops, its connections without their secrets, and files on request."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import GeneratorType
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from orchestrate.batching import parsed
from orchestrate.cluster import ClusterError
from orchestrate.cluster.connecting import versions
from orchestrate.cluster.pickling import Reference, pack, unpack, with_state
from orchestrate.connectors import Clock, Connection, Setting, redact_url
from orchestrate.data import Document, unchanged
from orchestrate.engine.clients import Clients, StandIn, address_of
from orchestrate.engine.context import Gathered
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import Input
from orchestrate.engine.loop.looping import Looping
from orchestrate.errors import InputError
from orchestrate.expressions import Expression, Scope
from orchestrate.options import Options, everything_in
from orchestrate.waiting import Shared

_BLOCK = 4 << 20
_SOURCES = ("items", "for_each")
_IMPORTED = "//*[local-name()='import']/@location | //@schemaLocation"


class Manifest(NamedTuple):
    """What a worker needs before it can unpack the flow."""

    versions: dict[str, str]
    files: dict[str, bytes]
    sandbox: StandIn | None
    host: str


class WorkerFlow:
    """The parts of a flow that workers need."""

    def __init__(self, flow: FlowModel, stand_in: StandIn | None, plan: bool) -> None:
        self._stand_in = stand_in
        loops = [part for part in everything_in(flow) if isinstance(part, Looping)]
        inside = {
            id(part): part
            for loop in loops
            for _, member in loop.parts()
            if isinstance(member, Options)
            for part in everything_in(member)
            if isinstance(part, Options)
        }
        around = [part for part in everything_in(flow) if isinstance(part, FlowModel | Connection | Looping)]
        self._inside = set(inside)
        self.parts: list[Options] = list(({id(part): part for part in around} | inside).values())
        self._connections = flow.every_connection
        self._secrets = {id(setting) for each in self._connections for _, setting in _written_secrets(each)}
        used = [] if stand_in else list(self._used_connections())
        for connection in used:
            for name, _ in _written_secrets(connection):
                cause = f"the connection's {name} is written in the flow, and no secret is sent to a cluster."
                raise ClusterError(f"{cause} Give it as {{env: NAME}}, set on each worker.", connection.place)
        # Each with where it leads here, which is where it must lead on a worker. A plan may lack both.
        self.destinations = [] if plan else [(each, destination_of(each)) for each in used]

    def _used_connections(self) -> Iterator[Connection]:
        named = {vars(part)["connection"] for part in self.parts if "connection" in part.options}
        polls = any("handle" in part.options for part in self.parts)
        for flow in self.parts:
            for name, connection in flow.connections.items() if isinstance(flow, FlowModel) else ():
                if polls or name in named or None in named:
                    yield connection

    def manifest(self, versions: dict[str, str]) -> Manifest:
        files: dict[str, bytes] = {}
        for part in self.parts:
            for path in self.files_of(part).values():
                _gather(path, files)
        return Manifest(versions, files, address_of(self._stand_in), socket.gethostname())

    def files_of(self, part: Options) -> dict[str, Path]:
        """By option: schemas, WSDLs and Python files. Certificates and keys are each machine's own."""
        if isinstance(part, Connection | Input):
            return {}
        return {name: value for name in part.options if isinstance(value := vars(part)[name], Path)}

    def is_secret(self, value: object) -> bool:
        return id(value) in self._secrets

    def changes_to(self, part: Options) -> dict[str, Any]:
        """The attributes that a worker's copy has in place of the part's own."""
        is_inside = id(part) in self._inside
        if isinstance(part, FlowModel) and not is_inside:
            bare: dict[str, Any] = {"steps": [], "inputs": {}, "outputs": {}, "on_error": None}
            return bare | {"origin": {}, "every_connection": part.every_connection, "sketch": part.sketch}
        if isinstance(part, Looping) and not is_inside:  # Only the coordinator reads its records.
            sources = {name: vars(part).get(name) for name in _SOURCES}
            return {n: Expression.constant(None) for n, s in sources.items() if s and s.usage.is_constant}
        if isinstance(part, Input) and part.type == "file" and part.default is not None:
            with suppress(InputError):  # A default that is never used need not exist.
                return {"default": part.value_of(part.default, from_a_flow=False)}
        return {}


def destination_of(connection: Connection) -> str:
    return redact_url(connection.base_url()) if connection.url else ""


def _written_secrets(connection: Connection) -> Iterator[tuple[str, Setting]]:
    """The secrets that are written in the flow itself, even as a variable's default."""
    credentials = list(connection.credentials())
    for name, address in (("url", connection.url), ("proxy", connection.proxy)):
        if address and address.text and redact_url(address.text) != address.text:
            credentials.append((name, address))
    return ((name, setting) for name, setting in credentials if setting.text)


def _gather(path: Path, files: dict[str, bytes]) -> None:
    """A file, and the WSDLs and schemas that it imports. The step that reads a bad one says what is wrong."""
    name = os.path.abspath(path)
    if name not in files and path.is_file():
        files[name] = path.read_bytes()
        with suppress(etree.XMLSyntaxError):
            for location in parsed(files[name]).xpath(_IMPORTED):
                _gather(path.parent / unquote(location), files)


class Supplies:
    """What the coordinator keeps out of its pickles, and hands to a worker that asks."""

    def __init__(self, for_workers: WorkerFlow, executor: object) -> None:
        self._for_workers, self._executor = for_workers, executor
        self._lock = threading.Lock()
        self._held: list[Any] = list(for_workers.parts)
        self._numbers = {id(part): number for number, part in enumerate(for_workers.parts)}
        self.manifest: Manifest = for_workers.manifest(versions())
        self.flow = pack((for_workers.parts, for_workers.destinations), self._in_flow)

    def __getitem__(self, number: int) -> Any:
        return self._held[number]

    def refer(self, kind: Any, value: object) -> Reference:
        with self._lock:
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self._held)
                self._held.append(value)
            return Reference(kind, self._numbers[id(value)])

    def pack(self, value: Any) -> bytes:
        return pack(value, self._substitute)

    def pack_pass(self, work: Any) -> bytes:
        """Pickle a pass without the scope of its loop, which each worker fetches once."""
        return pack(work, lambda v: self.refer("scope", v) if type(v) is Scope else self._substitute(v))

    def unpack(self, packed: bytes) -> Any:
        return unpack(packed, lambda reference: self._held[reference.number])

    def scope(self, number: int) -> bytes:
        packed = self.pack(self._held[number])
        if any(isinstance(held, Clients) and held.holds_secret(packed) for held in self._held):
            raise ClusterError(
                "An input, or the output of a step before the loop, holds a credential, and no secret is "
                "sent to a cluster. Move that step into a flow that gives only what is needed."
            )
        return packed

    def block(self, number: int, offset: int) -> bytes:
        document: Document = self._held[number]
        try:
            with open(str(document.path), "rb") as file:
                file.seek(offset)
                return next(unchanged([file.read(_BLOCK)], document.path))
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}.", document.path) from None

    def _substitute(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, Options) and id(value) in self._numbers:
            return self.refer("part", value)
        if isinstance(value, Shared):
            return self.refer("shared", value)
        if value is self._executor:
            return self.refer("executor", value)
        if isinstance(value, Clients | Clock):
            return self.refer("clients" if isinstance(value, Clients) else "clock", value)
        if isinstance(value, Gathered):  # A pass starts afresh, and this grows with each that ends.
            return Gathered, (value.fresh().documents,)
        return self._in_data(value)

    def _in_data(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, Document) and value.path:
            state = {name: member for name, member in vars(value).items() if name not in ("tree", "_spool")}
            return with_state(value, state | {"path": self.refer("document", value)})
        return (_StayedBehind, ()) if isinstance(value, GeneratorType) else None

    def _in_flow(self, value: Any) -> tuple[Any, ...] | None:
        if self._for_workers.is_secret(value):
            return Setting, (None, value.variable, value.place)
        if not isinstance(value, Options):
            return self._in_data(value)
        files = self._for_workers.files_of(value).items()
        state = vars(value) | self._for_workers.changes_to(value)
        state |= {name: self.refer("file", path) for name, path in files}
        # What was given holds the same records and secrets over again.
        state["given"] = {
            name: given if isinstance(given, str) and not isinstance(state[name], Setting) else state[name]
            for name, given in value.given.items()
        }
        return with_state(value, state)


class _StayedBehind:
    def __iter__(self) -> Iterator[Any]:
        raise ClusterError("A loop's body reads a generator, which cannot travel to a worker. Pass a list.")
