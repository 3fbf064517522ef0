"""One attempt at a request: sign it, send it, and say what the result means."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self
from urllib.parse import urljoin

from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.verdicts import judge_reply, refuses_credentials
from orchestrate.connectors.messages import Attempt, Request, Verdict, check_header, header_in
from orchestrate.connectors.pacing import Clock
from orchestrate.connectors.redaction import Redactor, shortened
from orchestrate.connectors.soap.envelopes import enveloped, username_token
from orchestrate.connectors.tokens import Token, Tokens, basic
from orchestrate.connectors.urls import checked_url, is_loopback, origin_of, with_query
from orchestrate.connectors.workday.conventions import token_url
from orchestrate.errors import FlowError

if TYPE_CHECKING:
    from orchestrate.connectors.http.transport import Transport

MAX_REDIRECTS = 5


class Client:
    """Thread-safe. Share one among all workers of a connection: it remembers a refused sign-in."""

    def __init__(self, connection: Connection, clock: Clock | None = None) -> None:
        self.connection = connection
        self._clock = clock or Clock()
        self._tokens: Tokens | None = None
        self._refusal: Attempt | None = None
        self._proven: set[str] = set()  # The ways of sending the password that have worked.
        self._proving = threading.Lock()
        self._starting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for transport in vars(self).get("_transports", {}).values():
            transport.close()

    def secrets(self) -> list[str]:
        """The connection's credentials, and the tokens seen so far."""
        username, password = self.connection.username, self.connection.password
        found = self.connection.secrets() + (self._tokens.seen if self._tokens else [])
        if username and password:
            found.append(basic(username.if_set() or "", password.if_set() or ""))
        return found

    def check(self) -> None:
        """Raise now, and send nothing, if a setting is missing or unsafe. `attempt` would raise the same."""
        connection = self.connection
        if connection.url:
            self._require_privacy(connection.base_url())
        settings = [connection.username, connection.password, connection.proxy, *connection.query.values()]
        for setting in filter(None, settings):
            setting.value()
        self._own_headers()
        with self._starting:
            if (oauth := connection.oauth) and not self._tokens:
                url = oauth.token_url.value() if oauth.token_url else token_url(connection.base_url())
                self._require_privacy(url := checked_url(url))
                send = partial(self._exchange, timeout=connection.timeout)
                self._tokens = Tokens(oauth, url, send, self._clock)

    def attempt(self, request: Request, timeout: float | None = None) -> Attempt:
        """Never raises for network trouble. An OrchestrateError means that nothing has left."""
        timeout = self.connection.timeout if timeout is None else max(timeout, 0.001)
        attempt = self._attempt(request, timeout)
        for _ in range(MAX_REDIRECTS):
            if (redirected := _redirected(request, attempt)) is None:
                break
            followed = self._attempt(request := redirected, timeout)
            if followed.reply and followed.reply.is_web_page:  # Sign-in or maintenance, not the data.
                break
            attempt = followed
        return attempt

    def _attempt(self, request: Request, timeout: float) -> Attempt:
        connection = self.connection
        if not self._is_own(request.url):
            return self._elsewhere(request, timeout)
        self.check()
        if not connection.password:
            return self._signed(request, timeout, "")
        scheme = connection.auth or ("ws_security" if request.soap_call() else "basic")
        if scheme == "ws_security" and not request.soap_call():
            return self._signed(request, timeout, "")
        # A wrong password sent by many workers at once can lock the account.
        with self._proving:
            if scheme not in self._proven:
                return self._signed(request, timeout, scheme)
        return self._signed(request, timeout, scheme)

    def _elsewhere(self, request: Request, timeout: float) -> Attempt:
        attempt = self._exchange(request, timeout)
        if self.connection.url and attempt.reply and refuses_credentials(attempt.reply, attempt.fault):
            note = "They were not sent, because this URL is not on the connection's own origin."
            return replace(attempt, message=f"{attempt.message} {note}")
        return attempt

    def _signed(self, request: Request, timeout: float, scheme: str) -> Attempt:
        if self._refusal:
            return self._refusal
        token = self._tokens.current() if self._tokens else None
        if isinstance(token, Attempt):
            return token
        connection, headers, security = self.connection, self._own_headers(), b""
        if token:
            headers["Authorization"] = f"Bearer {token.value}"
        elif connection.username and connection.password:
            user = connection.username.value(), connection.password.value()
            if scheme == "basic":
                headers["Authorization"] = f"Basic {basic(*user)}"
            elif scheme == "ws_security":
                security = username_token(*user)
        url = with_query(request.url, {name: value.value() for name, value in connection.query.items()})
        signed = replace(request, url=url, headers=_merged(headers, dict(request.headers)))
        return self._learn(self._exchange(signed, timeout, security), scheme, token)

    def _learn(self, attempt: Attempt, scheme: str, token: Token | None) -> Attempt:
        """Note what the reply shows about the credentials."""
        if not (reply := attempt.reply):
            return attempt
        refused = attempt.verdict is Verdict.SIGN_IN and refuses_credentials(reply, attempt.fault)
        if token and not refused:
            token.on_trial = False
        elif token and not token.on_trial:
            token.refused = True
            return Attempt(Verdict.TRY_AGAIN, "The access token has expired.", reply, 0.0, attempt.fault)
        # Some servers answer a wrong password with 403.
        if refused or (reply.status == 403 and scheme and scheme not in self._proven):
            self._refusal = Attempt(Verdict.SIGN_IN, attempt.message, fault=attempt.fault)
        elif attempt.verdict is Verdict.DELIVERED:
            self._proven.add(scheme)
        return attempt

    def _exchange(self, request: Request, timeout: float, security: bytes = b"") -> Attempt:
        headers, body = dict(request.headers), request.body
        if call := request.soap_call():
            headers, body = _merged(call.http_headers(), headers), enveloped(body, call, security)
        transport = self._transports[self._is_own(request.url)]
        result = transport.exchange(request.method, request.url, headers, body, timeout)
        redactor = Redactor(self.secrets())
        if isinstance(result, Attempt):
            return replace(result, message=shortened(redactor.text(result.message)))
        return self._within_patience(judge_reply(request, result, self._clock.time(), redactor))

    def _within_patience(self, attempt: Attempt) -> Attempt:
        asked, limit = attempt.retry_after or 0, self.connection.max_retry_after
        if asked <= limit:
            return attempt
        message = (
            f"{attempt.message} It asks for a wait of {asked:,.0f} s, and max_retry_after is {limit:,.0f} s. "
            "Retry the run later, or raise that limit on the connection."
        )
        verdict = Verdict.SIGN_IN if attempt.verdict is Verdict.TRY_AGAIN else attempt.verdict
        return replace(attempt, verdict=verdict, message=message, retry_after=None)

    @cached_property
    def _transports(self) -> dict[bool, Transport]:
        from orchestrate.connectors.http.transport import Transport

        return {own: Transport(self.connection, identified=own) for own in (True, False)}

    def _is_own(self, url: str) -> bool:
        return bool(self.connection.url) and origin_of(url) == origin_of(self.connection.base_url())

    def _own_headers(self) -> dict[str, str]:
        headers = {name: setting.value().strip() for name, setting in self.connection.headers.items()}
        if self.connection.token:
            headers["Authorization"] = f"Bearer {self.connection.token.value().strip()}"
        for name, value in headers.items():
            check_header(name, value)
        return headers

    def _require_privacy(self, url: str) -> None:
        scheme, host, _ = origin_of(url)
        exposed = self.connection.sends_credentials and scheme == "http" and not is_loopback(host)
        if exposed and not self.connection.allow_plain_http:
            raise FlowError(
                f"credentials for {host} would cross the network unencrypted. "
                "Use https://, or set allow_plain_http on the connection.",
                self.connection.place,
            )


def _merged(defaults: dict[str, str], headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in defaults.items() if header_in(headers, name) is None} | headers


def _redirected(request: Request, attempt: Attempt) -> Request | None:
    """The request to make next: only for GET and HEAD, and never from https down to http."""
    reply = attempt.reply
    may_follow = request.follows_redirects and request.method in ("GET", "HEAD")
    if not (may_follow and reply and reply.status in (301, 302, 303, 307, 308)):
        return None
    try:
        url = urljoin(request.url, reply.header("Location") or "")
        here, there = origin_of(request.url), origin_of(url)
    except (FlowError, ValueError):
        return None
    if url == request.url or (here[0], there[0]) == ("https", "http"):
        return None
    return request.sent_to(url)
