"""An HTTP or SOAP request as a call that the engine can make."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from orchestrate.connectors import (
    Attempt,
    Connection,
    Fetch,
    Reply,
    Request,
    Verdict,
    is_like_a_token,
    names_a_credential,
)
from orchestrate.engine.calls.call import OutgoingCall, fetch, unrecorded
from orchestrate.engine.context import Context

_NEVER_KEPT = ("set-cookie", "authorization", "www-authenticate")


class WebCall(OutgoingCall):
    _last: tuple[object, Reply] | None = None

    def __init__(self, context: Context, connection: Connection, request: Request) -> None:
        clients = context.session.clients
        self._client = clients.of(connection)
        self.client = self._client.name
        url = clients.routed(request.url)
        self.request = request if url == request.url else replace(request, url=url)
        self.hashed_as, self.body = clients.destination(url), request.body
        self.destination = clients.learnt.masked(clients.destination(connection.shown(url)))
        self.carried = ["\n".join([url, *request.headers, *request.headers.values()])]
        credentials = filter(names_a_credential, request.headers)
        self.tokens = [*filter(is_like_a_token, (request.headers[n].rpartition(" ")[2] for n in credentials))]
        if self.tokens:
            clients.learn(*self.tokens)
        self.variant = request.method
        self.retry, self.rate_limit = connection.retry, connection.rate_limit
        self.timeout = connection.timeout
        self.account = (self._client.connection.username and self._client.connection.username.if_set()) or ""

    def attempt(self, timeout: float | None) -> Attempt:
        made = self._client.attempt(self.request, min(self.timeout, timeout or self.timeout))
        if (reply := made.reply) is None:
            return made
        headers = {
            name.lower(): text for name, text in reply.headers.items() if name.lower() not in _NEVER_KEPT
        }
        value = {"status": reply.status, "headers": headers, "body": reply.body}
        self._last = value, reply.with_headers_spelled(headers)
        return made._replace(value=value)

    def reply_in(self, value: Mapping[str, Any]) -> Reply:
        """`reply_of`, with what has been read of the last reply already."""
        return self._last[1] if self._last and self._last[0] is value else reply_of(value)

    @property
    def url(self) -> str:
        return self.request.url


def reply_of(value: Mapping[str, Any]) -> Reply:
    return Reply(value["status"], value["headers"], value["body"])


def asking(context: Context, connection: Connection) -> Fetch:
    """For polls and lookups: always asked afresh, and a refusal is the caller's to read."""

    def ask(request: Request) -> Reply:
        call = WebCall(context, connection, request)
        call.tolerates_refusal = True
        return reply_of(fetch(context, call))

    return ask


def sending_once(context: Context, connection: Connection) -> Callable[[Request], Reply | None]:
    """For a call that must not be repeated if it may have arrived. Gives None unless the answer is clear."""

    def send(request: Request) -> Reply | None:
        tried, _ = unrecorded(context, WebCall(context, connection, request), repeatable=False)
        return tried.reply if tried.verdict in (Verdict.DELIVERED, Verdict.REJECTED) else None

    return send
