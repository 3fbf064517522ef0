"""What the coordinator keeps back from its pickles, and hands out to a worker that asks."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from orchestrate.cluster import ClusterError
from orchestrate.cluster.cargo import Cargo, Manifest
from orchestrate.cluster.connecting import versions
from orchestrate.cluster.shipping import Reference, pack, unpack, with_state
from orchestrate.connectors import Clock
from orchestrate.connectors.connection import Setting
from orchestrate.data import Document
from orchestrate.engine.clients import Clients
from orchestrate.engine.context import Gathered
from orchestrate.errors import InputError
from orchestrate.expressions import Scope
from orchestrate.ledger.journal import Shared
from orchestrate.options import Options

_BLOCK = 4 << 20


class Holdings:
    def __init__(self, cargo: Cargo, executor: object) -> None:
        self._cargo, self._executor = cargo, executor
        self._lock = threading.Lock()
        self._held: list[Any] = list(cargo.parts)
        self._numbers = {id(part): number for number, part in enumerate(cargo.parts)}
        self.manifest: Manifest = cargo.manifest(versions())
        self.flow = pack((cargo.parts, cargo.destinations), self._in_flow)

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
        """Without what all the passes of its loop see, which each worker fetches once."""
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
                return file.read(_BLOCK)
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
        if self._cargo.is_secret(value):
            return Setting, (None, value.variable, value.place)
        if not isinstance(value, Options):
            return self._in_data(value)
        files = self._cargo.files_of(value).items()
        state = vars(value) | self._cargo.changes_to(value)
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
