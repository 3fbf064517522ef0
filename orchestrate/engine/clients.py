"""This process's clients for a run's connections, and the secrets that they hold."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from orchestrate.connectors import Client, Clock, Connection, Redactor, redact_url
from orchestrate.data import Document
from orchestrate.options import Options, everything_in

# A shorter secret could stand in real data by chance, and data is never to be altered.
_SHORTEST_MASKED_IN_DATA = 8


class StandIn(Protocol):
    """A local server that takes the place of every connection, such as the sandbox."""

    @property
    def url(self) -> str: ...
    @property
    def username(self) -> str: ...
    @property
    def password(self) -> str: ...


class _Address(NamedTuple):
    url: str
    username: str
    password: str


class Lane(NamedTuple):
    name: str
    client: Client


def address_of(stand_in: StandIn | None) -> StandIn | None:
    """Without the server itself, which cannot be pickled."""
    return stand_in and _Address(stand_in.url, stand_in.username, stand_in.password)


def _lane_name(connection: Connection) -> str:
    values = (part for part in everything_in(connection) if not isinstance(part, Options))
    spelled = (getattr(value, "text", None) or repr(value) for value in values)
    return sha256("\0".join([*connection.headers, *connection.query, *spelled]).encode()).hexdigest()


class Clients:
    def __init__(
        self,
        clock: Clock,
        stand_in: StandIn | None,
        new_client: Callable[[str, Connection, Clock], Client] = lambda _, *given: Client(*given),
    ) -> None:
        self._clock, self._stand_in, self._new_client = clock, address_of(stand_in), new_client
        self._lock = threading.Lock()
        self._lanes: dict[str, Lane] = {}
        self._redactors: dict[tuple[str, ...], Redactor] = {}

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.client.close()

    def lane(self, connection: Connection) -> Lane:
        """Connections declared alike, as in a parent and its child, share a token and a rate limit."""
        name = _lane_name(connection)
        with self._lock:
            if name not in self._lanes:
                self._lanes[name] = Lane(name, self._new_client(name, self._pointed(connection), self._clock))
            return self._lanes[name]

    def _pointed(self, connection: Connection) -> Connection:
        if self._stand_in is None:
            return connection
        url = self.routed((connection.url and connection.url.if_set()) or self._stand_in.url)
        return connection.pointed_at(url, self._stand_in.username, self._stand_in.password)

    def routed(self, url: str) -> str:
        """With a stand-in, the same path on it, and under its tenant. Nothing then goes anywhere else."""
        if self._stand_in is None:
            return url
        ours, theirs = urlsplit(self._stand_in.url), urlsplit(url)
        path = re.sub(r"^/ccx/service/(?!customreport2/)[^/]+", ours.path, theirs.path)
        return theirs._replace(scheme=ours.scheme, netloc=ours.netloc, path=path).geturl()

    def destination(self, url: str) -> str:
        """As the ledger names it. A stand-in's port is not the same when a run is resumed."""
        return redact_url(urlsplit(url)._replace(netloc="sandbox").geturl() if self._stand_in else url)

    def _redactor(self, shortest: int) -> Redactor | None:
        lanes = () if self._stand_in else list(self._lanes.values())
        every_secret = (secret for lane in lanes for secret in lane.client.secrets())
        secrets = tuple(secret for secret in every_secret if len(secret) >= shortest)
        if secrets and secrets not in self._redactors:
            self._redactors[secrets] = Redactor(secrets)
        return self._redactors.get(secrets)

    def redacted(self, message: str) -> str:
        redactor = self._redactor(1) if message else None
        return redactor.text(message) if redactor else message

    def holds_secret(self, content: bytes) -> bool:
        return bool(self.masked(content) != content)

    def masked(self, value: Any) -> Any:
        """A copy that is fit for the ledger."""
        redactor = self._redactor(_SHORTEST_MASKED_IN_DATA)
        if redactor is None:
            return value
        if isinstance(value, str | bytes):
            return redactor.text(value) if isinstance(value, str) else redactor.data(value)
        if isinstance(value, Document) and self.holds_secret(value.content):
            return Document(redactor.data(value.content), value.format)
        if type(value) is dict:
            return {name: self.masked(member) for name, member in value.items()}
        return [self.masked(member) for member in value] if type(value) is list else value
