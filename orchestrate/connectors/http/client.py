"""One attempt at a request: sign it, send it, and say what the result means."""

from __future__ import annotations

import os
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from orchestrate.connectors.auth import AccessToken, Auth, Login, Password, Setting, Signer, WsSecurity
from orchestrate.connectors.connection import Connection
from orchestrate.connectors.http.verdicts import judge_reply, refuses_credentials, refuses_permission
from orchestrate.connectors.login import LoginCall
from orchestrate.connectors.messages import Attempt, Request, Verdict
from orchestrate.connectors.pacing import Clock
from orchestrate.connectors.redaction import Redactor, names_a_secret, shortened
from orchestrate.connectors.urls import is_loopback, origin_of, with_query
from orchestrate.errors import FlowError, OrchestrateError
from orchestrate.options import everything_in
from orchestrate.waiting import blocking

if TYPE_CHECKING:
    from orchestrate.connectors.http.transport import Transport

MAX_REDIRECTS = 5


class _Tokens:
    """The token that a login gave, renewed once for all the threads that need it."""

    def __init__(self, login: Login, url: str, send: Callable[[Request], Attempt], clock: Clock) -> None:
        self.login, self._url, self._send, self._clock = login, url, send, clock
        self.seen: list[str] = []
        self._token: AccessToken | None = None
        self._good_until = float("-inf")
        self._on_trial = False  # The token replaces a refused one, and the server has not yet taken it.
        self._was_refused = False
        self._refusal: Attempt | None = None
        self._in_flight: Counter[str] = Counter()  # The calls that are out with each token.
        self._lock = threading.Condition()
        self._renewing = threading.Lock()

    def current(self) -> AccessToken | Attempt:
        """A token that has not run out, or the reason why there is none."""
        return self._good_token() or blocking(self._after_renewing)

    def _good_token(self) -> AccessToken | None:
        with self._lock:
            return None if self._was_refused or self._clock.time() >= self._good_until else self._token

    def _after_renewing(self) -> AccessToken | Attempt:
        with self._renewing:
            return self._good_token() or self._refusal or self._renewed()

    @contextmanager
    def in_use(self, token: AccessToken) -> Iterator[None]:
        """Count a call as out, until it has been noted whether the server took its token."""
        with self._lock:
            self._in_flight[token.value] += 1
        try:
            yield
        finally:
            with self._lock:
                self._in_flight[token.value] -= 1
                self._lock.notify_all()

    def note_taken(self, token: AccessToken) -> None:
        with self._lock:
            self._on_trial &= token is not self._token

    def may_renew(self, token: AccessToken) -> bool:
        """Note that the server refused a token, and say whether a new one is worth trying."""
        with self._renewing, self._lock:
            # A refusal is quick, and can overtake the reply that shows that this token was once good.
            self._lock.wait_for(lambda: not (self._on_trial and self._in_flight[token.value]))
            if token is not self._token:
                return True
            self._was_refused |= not self._on_trial
            return not self._on_trial

    def _renewed(self) -> AccessToken | Attempt:
        with self.login.alone():
            request, asked_at = self.login.login(self._url, self._token), self._clock.time()
            self.seen += self.login.secrets_in(request)
            attempt = self._send(request.in_envelope())
            reply = attempt.reply
            # Only an outage is tried again: a refusal that is repeated can lock the account.
            is_outage = attempt.verdict is Verdict.UNKNOWN and not attempt.fault
            if attempt.verdict is Verdict.TRY_AGAIN or (is_outage and (not reply or reply.status >= 500)):
                message = f"No access token: {attempt.message}"
                return Attempt(Verdict.TRY_AGAIN, message, None, attempt.retry_after)
            try:
                if reply is None or reply.status >= 400 or attempt.fault:
                    raise ValueError(attempt.message)
                token = self.login.token_in(reply, self._token)
            except ValueError as error:
                message = f"No access token: {str(error).rstrip('.')}. {self.login.fix}"
                self._refusal = Attempt(Verdict.SIGN_IN, message)
                return self._refusal
        self.seen += filter(None, [token.value, token.renewal])
        with self._lock:
            self._token, self._good_until = token, asked_at + token.seconds - min(token.seconds / 10, 30)
            self._on_trial, self._was_refused = self._was_refused, False
        return token


class Client:
    """Thread-safe. Share one among all workers of a connection: it remembers a refused sign-in."""

    def __init__(self, connection: Connection, clock: Clock | None = None, name: str = "") -> None:
        self.connection, self.name = connection, name
        self._clock = clock or Clock()
        self._auths = connection.auths()
        self._settings = [part for part in everything_in(connection) if isinstance(part, Setting)]
        self._variables = sorted({setting.variable for setting in self._settings} - {""})
        self._checked_with: list[str | None] | None = None  # The values of those variables.
        self._own_secrets: tuple[list[str | None] | None, list[str]] = None, []
        self._tokens: _Tokens | None = None
        self._signatures: deque[str] = deque(maxlen=16)  # The latest that a function gave.
        self._refusal: Attempt | None = None
        self._proven: list[Auth | None] = []  # The sign-ins that have worked.
        self._proving = threading.Lock()
        self._starting = threading.Lock()

    def close(self) -> None:
        for transport in vars(self).get("_transports", {}).values():
            transport.close()

    def secrets(self) -> list[str]:
        """The connection's credentials, and the tokens seen so far."""
        if self._own_secrets[0] != (values := self._environment()):
            passwords = (auth for auth in self._auths if isinstance(auth, Password))
            encoded = [auth.encoded() for auth in passwords if auth.password.if_set()]
            self._own_secrets = values, self.connection.secrets() + encoded
        signatures = (
            [value.rpartition(" ")[2] for value in self._signatures.copy()] if self._signatures else []
        )
        return self._own_secrets[1] + signatures + (self._tokens.seen if self._tokens else [])

    def _environment(self) -> list[str | None]:
        return list(map(os.environ.get, self._variables))

    def check(self) -> None:
        """Raise now, and send nothing, if a setting is missing or unsafe. `attempt` would raise the same."""
        if self._checked_with == (values := self._environment()):
            return
        connection, auth = self.connection, self._auths[0]
        for setting in self._settings:
            setting.value()
        if connection.url:
            self._require_privacy(url := connection.base_url())
            self._with_extras(Request("GET", url))
        with self._starting:
            if not self._tokens and isinstance(auth, Login):
                self._require_privacy(auth.login(url, None).url)
                send = partial(self._exchange, timeout=connection.timeout)
                self._tokens = _Tokens(auth, url, send, self._clock)
        self._checked_with = values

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
        if not self._is_own(request.url):
            return self._elsewhere(request, timeout)
        self.check()
        is_soap = request.soap_call() is not None
        auth = self._auths[is_soap]
        if not is_soap and auth and isinstance(auth, WsSecurity):
            auth = None
        if auth not in self._proven and isinstance(auth, Password):
            tried = blocking(lambda: self._proved(request, timeout, auth))
            return tried or self._signed(request, timeout, auth)
        return self._signed(request, timeout, auth)

    def _proved(self, request: Request, timeout: float, auth: Auth) -> Attempt | None:
        """Try a password alone, unless it has worked meanwhile. Many wrong ones can lock the account."""
        with self._proving:
            return None if auth in self._proven else self._signed(request, timeout, auth)

    def _elsewhere(self, request: Request, timeout: float) -> Attempt:
        attempt = self._exchange(request.in_envelope(), timeout)
        if self.connection.url and attempt.reply and refuses_credentials(attempt.reply, attempt.fault):
            note = "They were not sent, because this URL is not on the connection's own origin."
            return attempt._replace(message=f"{attempt.message} {note}")
        return attempt

    def _signed(self, request: Request, timeout: float, auth: Auth | None) -> Attempt:
        if self._refusal:
            return self._refusal
        try:
            token = self._tokens.current() if self._tokens else None
            if isinstance(token, Attempt):
                return token
            leaving = self._with_extras(request.in_envelope()).with_headers(request.headers)
            if auth:  # A header that the step sets itself wins.
                sign = partial(auth.sign, leaving, token)
                leaving = (blocking(sign) if isinstance(auth, Signer) else sign()).with_headers(
                    request.headers
                )
        except OrchestrateError as error:  # The request has not left, so its outcome is not in doubt.
            return Attempt(Verdict.SIGN_IN, Redactor(self.secrets).redacted(str(error)))
        if auth and isinstance(auth, Signer):
            self._signatures.extend(value for name, value in leaving.headers.items() if names_a_secret(name))
        with self._tokens.in_use(token) if self._tokens and token else nullcontext():
            attempt = self._exchange(leaving, timeout)
            refused = self._is_refusal(attempt)
            if self._tokens and token and attempt.reply and not refused:
                self._tokens.note_taken(token)
        if refused and self._tokens and token and blocking(partial(self._tokens.may_renew, token)):
            message = "The access token has expired."
            return Attempt(Verdict.TRY_AGAIN, message, attempt.reply, 0.0, attempt.fault, renews=True)
        return self._learn(request, attempt, auth, refused)

    def _with_extras(self, request: Request) -> Request:
        """The request with the connection's headers and query parameters."""
        if not (self.connection.query or self.connection.headers):
            return request
        url = with_query(request.url, {name: value.value() for name, value in self.connection.query.items()})
        headers = {name: value.value().strip() for name, value in self.connection.headers.items()}
        return replace(request, url=url).with_headers(headers)

    def _is_refusal(self, attempt: Attempt) -> bool:
        if not (reply := attempt.reply):
            return False
        refused = attempt.verdict is Verdict.SIGN_IN and refuses_credentials(reply, attempt.fault)
        return refused or bool(self._tokens and self._tokens.login.is_expired(reply))

    def _learn(self, request: Request, attempt: Attempt, auth: Auth | None, refused: bool) -> Attempt:
        """Note what the reply shows about the credentials."""
        if not (reply := attempt.reply):
            return attempt
        # Some servers answer a wrong password with 403.
        if refused or (reply.status == 403 and isinstance(auth, Password) and auth not in self._proven):
            self._refusal = Attempt(Verdict.SIGN_IN, attempt.message, fault=attempt.fault)
            return attempt._replace(verdict=Verdict.SIGN_IN)
        if attempt.verdict is not Verdict.DELIVERED:
            return attempt
        if self._tokens and isinstance(auth, LoginCall) and (doubt := auth.doubt_about(request, reply)):
            return Attempt(Verdict.UNKNOWN, doubt)
        if auth not in self._proven:
            self._proven.append(auth)
        return attempt

    def _exchange(self, request: Request, timeout: float) -> Attempt:
        result = self._transports[self._is_own(request.url)].exchange(request, timeout)
        redactor = Redactor(self.secrets)
        if isinstance(result, Attempt):
            return result._replace(message=shortened(redactor.redacted(result.message)))
        attempt = judge_reply(request, result, self._clock.time(), redactor)
        if attempt.verdict is Verdict.SIGN_IN and refuses_permission(result, attempt.fault):
            if self.connection.reject_unauthorized:
                return attempt._replace(verdict=Verdict.REJECTED)
            fix = "If that concerns single records, a flow can go on with reject_unauthorized."
            attempt = attempt._replace(message=f"{attempt.message} {fix}")
        return self._within_patience(attempt)

    def _within_patience(self, attempt: Attempt) -> Attempt:
        asked, limit = attempt.retry_after or 0, self.connection.max_retry_after
        if asked <= limit:
            return attempt
        message = (
            f"{attempt.message} It asks for a wait of {asked:,.0f} s, and max_retry_after is {limit:,.0f} s. "
            "Retry the run later, or raise that limit on the connection."
        )
        verdict = Verdict.SIGN_IN if attempt.verdict is Verdict.TRY_AGAIN else attempt.verdict
        return attempt._replace(verdict=verdict, message=message, retry_after=None)

    @cached_property
    def _transports(self) -> dict[bool, Transport]:
        from orchestrate.connectors.http.transport import Transport

        return {own: Transport(self.connection, identified=own) for own in (True, False)}

    def _is_own(self, url: str) -> bool:
        return bool(self.connection.url) and origin_of(url) == origin_of(self.connection.base_url())

    def _require_privacy(self, url: str) -> None:
        scheme, host, _ = origin_of(url)
        exposed = self.connection.sends_credentials and scheme == "http" and not is_loopback(host)
        if exposed and not self.connection.allow_plain_http:
            raise FlowError(
                f"credentials for {host} would cross the network unencrypted. "
                "Use https://, or set allow_plain_http on the connection.",
                self.connection.place,
            )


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
