"""Keeping a test apart from the world: its own clock, its own environment, and one server."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from orchestrate.connectors import Clock
from orchestrate.options import TEXT, Kind


class FakeClock(Clock):
    """A clock on which sleeping is instant, and is the only way that time passes."""

    longest_sleep = float("inf")

    def __init__(self, start: float) -> None:
        self._now = start
        self._lock = threading.Lock()

    def time(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        with self._lock:
            self._now += max(seconds, 1e-6)  # Less would be lost in rounding, and a wait would never end.


@contextmanager
def environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for the length of a block. None unsets one."""
    kept = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    with patch.dict(os.environ, kept, clear=True):
        yield


class _SocketGuard:
    """Stops what the engine does not route to the stand-in: a redirect, or a Python step's own socket."""

    def __init__(self) -> None:
        self.allowed: tuple[str | None, int | None] | None = None
        self.refused: list[str] = []
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.allowed and event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
            address = arguments[:2] if event == "socket.getaddrinfo" else arguments[1]
            is_to_itself = sys._getframe(1).f_code is socket.socketpair.__code__  # As Windows makes a pair.
            if address != self.allowed and not is_to_itself:
                parts = address[:2] if isinstance(address, tuple) else [address]
                self.refused.append(":".join(map(str, parts)))
                raise PermissionError("a test reaches no server but its own")


_guard = cache(_SocketGuard)  # An audit hook cannot be removed, so there is one for the process.


@contextmanager
def confined_to(url: str) -> Iterator[list[str]]:
    """Refuse every other connection from this process. Gives the addresses that were tried."""
    guard, parts = _guard(), urlsplit(url)
    guard.allowed, guard.refused = (parts.hostname, parts.port), []
    try:
        yield guard.refused
    finally:
        guard.allowed = None


def _moment(value: Any) -> float:
    try:
        moment = datetime.fromisoformat(TEXT.convert(value))
    except ValueError:
        raise ValueError(f"expected a moment such as 2027-01-31T09:00:00Z, not {value!r}.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


MOMENT = Kind("date and time", {"type": "string"}, _moment)
