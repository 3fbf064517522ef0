"""What workers get of a flow: its loops, its connections without their secrets, and the files they need."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from orchestrate.batching.checks import parsed
from orchestrate.cluster import ClusterError
from orchestrate.connectors import Connection, redact_url
from orchestrate.connectors.connection import Setting
from orchestrate.connectors.redaction import names_a_secret
from orchestrate.engine.clients import StandIn, address_of
from orchestrate.engine.flow import Flow
from orchestrate.engine.inputs import Input
from orchestrate.engine.loop.looping import Looping
from orchestrate.engine.step import everything_in
from orchestrate.errors import InputError
from orchestrate.expressions import Expression
from orchestrate.options import Options

_SOURCES = ("items", "for_each")
_IMPORTED = "//*[local-name()='import']/@location | //@schemaLocation"


class Manifest(NamedTuple):
    """What a worker needs before it can unpack the flow."""

    versions: dict[str, str]
    files: dict[str, bytes]
    sandbox: StandIn | None
    host: str


class Cargo:
    def __init__(self, flow: Flow, stand_in: StandIn | None, plan: bool) -> None:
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
        around = [part for part in everything_in(flow) if isinstance(part, Flow | Connection | Looping)]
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
            for name, connection in flow.connections.items() if isinstance(flow, Flow) else ():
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
        if isinstance(part, Flow) and not is_inside:
            bare: dict[str, Any] = {"steps": [], "inputs": {}, "outputs": {}, "on_error": None}
            return bare | {"origin": {}, "every_connection": part.every_connection}
        if isinstance(part, Looping) and not is_inside:  # Only the coordinator reads its records.
            sources = {name: vars(part).get(name) for name in _SOURCES}
            return {n: Expression.constant(None) for n, s in sources.items() if s and s.is_constant}
        if isinstance(part, Input) and part.type == "file" and part.default is not None:
            with suppress(InputError):  # A default that is never used need not exist.
                return {"default": part.value_of(part.default, from_a_flow=False)}
        return {}


def destination_of(connection: Connection) -> str:
    return redact_url(connection.base_url()) if connection.url else ""


def _written_secrets(connection: Connection) -> Iterator[tuple[str, Setting]]:
    """Those that stand in the flow itself, be it as a variable's default."""
    credentials = {"password": connection.password, "token": connection.token}
    if oauth := connection.oauth:
        credentials |= {"client_secret": oauth.client_secret, "refresh_token": oauth.refresh_token}
    for extras in (connection.headers, connection.query):
        credentials |= {name: setting for name, setting in extras.items() if names_a_secret(name)}
    for name, address in (("url", connection.url), ("proxy", connection.proxy)):
        if address and address.text and redact_url(address.text) != address.text:
            credentials[name] = address
    return ((name, setting) for name, setting in credentials.items() if setting and setting.text)


def _gather(path: Path, files: dict[str, bytes]) -> None:
    """A file, and the WSDLs and schemas that it imports. The step that reads a bad one says what is wrong."""
    name = os.path.abspath(path)
    if name not in files and path.is_file():
        files[name] = path.read_bytes()
        with suppress(etree.XMLSyntaxError):
            for location in parsed(files[name]).xpath(_IMPORTED):
                _gather(path.parent / unquote(location), files)
