"""Naming a WSDL, and loading it from a file or a URL."""

from __future__ import annotations

import threading
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, proxy

from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.client import Client
from orchestrate.connectors.messages import Request, Verdict
from orchestrate.connectors.pacing import Clock
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.soap.wsdl import Wsdl
from orchestrate.connectors.urls import is_absolute
from orchestrate.errors import StepError
from orchestrate.options import TEXT, Kind, beside_flow
from orchestrate.waiting import blocking

FROM_THE_SERVICE = "service"
_wsdls: WeakKeyDictionary[Client, dict[str | Path, Wsdl]] = WeakKeyDictionary()
_loading = threading.Lock()


def _location(value: Any) -> str | Path:
    is_remote = isinstance(value, str) and (is_absolute(value) or value == FROM_THE_SERVICE)
    location = TEXT.convert(value) if is_remote else beside_flow(value)
    if isinstance(location, Path) and not location.is_file():
        raise ValueError(f"there is no file {location}.")
    return location


WSDL = Kind("path, URL or `service`", {"type": "string"}, _location)


def load_wsdl(location: str | Path, client: Client | None = None, clock: Clock | None = None) -> Wsdl:
    """Read a WSDL from a file or a URL, once for each client. A run gives its `clock`."""
    client = client or Client(Connection())
    return _wsdls.get(client, {}).get(location) or blocking(partial(_loaded, location, client, clock))


def _loaded(location: str | Path, client: Client, clock: Clock | None) -> Wsdl:
    with _loading:
        known = _wsdls.setdefault(client, {})
        if location not in known:
            # A weak reference, or the cache would keep its own key alive.
            known[location] = Wsdl(location, partial(_download, proxy(client), clock))
        return known[location]


def _download(client: Client, clock: Clock | None, url: str) -> bytes:
    retry = client.connection.retry
    for number in range(1, retry.attempts + 1):
        attempt = client.attempt(Request("GET", url))
        # Outside a run, someone is waiting, and an address that does not answer is likely mistyped.
        may_pass = attempt.verdict in (Verdict.TRY_AGAIN, Verdict.UNKNOWN) and (clock or attempt.reply)
        is_a_page = attempt.reply and attempt.reply.status < 400
        if not may_pass or is_a_page or number == retry.attempts:
            break
        (clock or Clock()).sleep(retry.delay(number, attempt.retry_after))
    if attempt.verdict is not Verdict.DELIVERED or attempt.reply is None:
        raise StepError(f"the WSDL cannot be fetched. {attempt.message}", redact_url(url), code="wsdl")
    return attempt.reply.body
