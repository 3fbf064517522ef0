"""This process's clients for a run's connections, and the secrets that they hold."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from types import SimpleNamespace
from typing import Any, Protocol
from urllib.parse import urlsplit

from orchestrate.connectors import VENDORS, Client, Clock, Connection, Redactor, redact_url
from orchestrate.data import Document
from orchestrate.options import Options, everything_in

_ADDRESS = ("url", "username", "password", "is_a_test")

_TOKENS_KEPT = 256  # A loop may sign in for each of a million records.


class StandIn(Protocol):
    """A local server that takes the place of every connection, such as the sandbox."""

    @property
    def url(self) -> str: ...
    @property
    def username(self) -> str: ...
    @property
    def password(self) -> str: ...


def address_of(stand_in: StandIn | None) -> StandIn | None:
    """The stand-in's address without the server itself, which cannot be pickled."""
    return stand_in and SimpleNamespace(**{name: getattr(stand_in, name, False) for name in _ADDRESS})


@lru_cache(maxsize=64)
def _name_of(connection: Connection) -> str:
    values = (part for part in everything_in(connection) if not isinstance(part, Options))
    spelled = (getattr(value, "text", None) or repr(value) for value in values)
    return sha256("\0".join([*connection.headers, *connection.query, *spelled]).encode()).hexdigest()


class Clients(Redactor):
    """One client for each connection. It masks the secrets of them all."""

    def __init__(
        self,
        clock: Clock,
        stand_in: StandIn | None,
        new_client: Callable[[Connection, Clock, str], Client] = Client,
    ) -> None:
        super().__init__(self.secrets)
        self._clock, self._stand_in, self._new_client = clock, address_of(stand_in), new_client
        self._lock = threading.Lock()
        self._clients: dict[str, Client] = {}
        self._inputs: set[str] = set()
        self._tokens: deque[str] = deque(maxlen=_TOKENS_KEPT)
        self.learnt = Redactor(lambda: [*self._inputs, *self._tokens.copy()])  # Those of no connection.

    @property
    def is_a_test(self) -> bool:
        """Whether the stand-in belongs to a test, which guards the process's other connections itself."""
        return getattr(self._stand_in, "is_a_test", False)

    @property
    def has_learnt(self) -> bool:
        return bool(self._inputs or self._tokens)

    @property
    def has_a_stand_in(self) -> bool:
        return self._stand_in is not None

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def secrets(self) -> list[str]:
        found: list[str] = []
        for client in () if self._stand_in else list(self._clients.values()):
            found += client.secrets()
        return [*found, *self._inputs, *self._tokens.copy()]

    def learn(self, *secrets: str, lasting: bool = False) -> None:
        """Treat these as secrets from here on. Unless they are `lasting`, only the latest are kept."""
        with self._lock:
            if lasting:
                self._inputs = self._inputs | set(filter(None, secrets))
            else:
                self._tokens += {secret for secret in secrets if secret and secret not in self._tokens}

    def are_in(self, values: Any) -> bool:
        return self.has_learnt and self.learnt.are_in(values)

    def follow(self, run: Callable[..., Any], arguments: list[Any], result: Any) -> None:
        """Treat what a function of an expression made of a secret as one too."""
        if isinstance(result, str | list | Document) and self.are_in(arguments):
            self.learn(*self.learnt.made_of_secrets(run, arguments, result), lasting=True)

    def of(self, connection: Connection) -> Client:
        """Connections declared alike, as in a parent and its child, share a token and a rate limit."""
        if known := self._clients.get(name := _name_of(connection)):
            return known
        with self._lock:
            if name not in self._clients:
                self._clients[name] = self._new_client(self._pointed(connection), self._clock, name)
            return self._clients[name]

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
        path = theirs.path
        for vendor in VENDORS:
            path = vendor.path_on_stand_in(path, ours.path)
        return theirs._replace(scheme=ours.scheme, netloc=ours.netloc, path=path).geturl()

    def destination(self, url: str) -> str:
        """As the ledger names it. A stand-in's port is not the same when a run is resumed."""
        return redact_url(urlsplit(url)._replace(netloc="sandbox").geturl() if self._stand_in else url)
