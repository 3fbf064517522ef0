"""Where calls go and how they sign in, as a flow declares it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from orchestrate import lazy
from orchestrate.connectors.auth import AUTH, AUTHS, SECRET, SETTING, Auth, Bearer, Setting
from orchestrate.connectors.login import LoginCall
from orchestrate.connectors.messages import ignored_headers
from orchestrate.connectors.oauth import OAuth
from orchestrate.connectors.pacing import RATE, Retry
from orchestrate.connectors.redaction import is_like_a_token, names_a_secret
from orchestrate.connectors.urls import below, checked_url, is_absolute
from orchestrate.connectors.vendors import VENDORS, target_of
from orchestrate.errors import FlowError
from orchestrate.options import DURATION, FLAG, PATH, Options, named, nested, opened, option, whole

SIGN_INS = ("password", "token", "oauth", "login")  # The options that each sign in, beside `auth`.
_NAMES_OF_AN_ACCOUNT = ("username", "client_id", "subject", "token", "refresh_token")
_PASSWORD_IN_URL = lazy.pattern(r"(?:\w+://)?+[^:]*:(.*)@")


@lru_cache(maxsize=64)
def _private_parts(url: str) -> tuple[str, str, str]:
    if not (parts := re.match(r"(\w+://[^/?#]*)([^?#]*)\??([^#]*)", url)):
        return "", "", ""
    with suppress(ValueError):  # A malformed URL is reported when it is called.
        if target_of(url).tenant:
            return parts[1], "", parts[3]
    return parts[1], parts[2].rstrip("/"), parts[3]


class Connection(Options):
    """A server, and how to sign in to it. Credentials go to the origin of `url` and nowhere else."""

    shorthand = "url"

    url: Setting | None = option(SETTING, "The base URL. For Workday, up to and including the tenant.", None)
    username: Setting | None = option(SETTING, "The user. For Workday, `user@tenant`.", None)
    password: Setting | None = option(SECRET, "The user's password.", None)
    auth: str | Auth | None = option(
        AUTH,
        "How the password is sent: by default, WS-Security on SOAP calls and Basic on the others. "
        "Or any sign-in, as its `kind` with its own options. "
        "In Python, also a function that signs each attempt.",
        None,
    )
    token: Setting | None = option(SECRET, "A bearer token.", None)
    oauth: OAuth | None = option(nested(OAuth), "Sign-in by OAuth.", None)
    login: LoginCall | None = option(nested(LoginCall), "Sign-in by a call that gives a session.", None)
    headers: dict[str, Setting] = option(named(SETTING), "Headers for every call, such as an API key.", {})
    query: dict[str, Setting] = option(named(SETTING), "Query parameters for every call.", {})
    ca_bundle: Path | None = option(PATH, "The only certificate authorities to trust, as a PEM file.", None)
    client_cert: Path | None = option(PATH, "A client certificate, as a PEM file.", None)
    client_key: Path | None = option(PATH, "Its unencrypted key, if that is in another file.", None)
    allow_plain_http: bool = option(
        FLAG, "Let a password or a token go to another machine over http://, unencrypted.", False
    )
    proxy: Setting | None = option(
        SETTING, "A proxy's URL. By default, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` decide.", None
    )
    timeout: float = option(DURATION, "The time from a request's first byte to its reply's last.", "5m")
    connect_timeout: float = option(DURATION, "The time to open a connection.", "10s")
    reject_unauthorized: bool = option(
        FLAG, "A refused permission rejects its records, and does not stop the run.", False
    )
    max_reply_bytes: int = option(whole(), "The largest reply to read, once decompressed.", 256 * 2**20)
    rate_limit: float | None = option(RATE, "The most calls by all workers, such as `5/s` or `300/m`.", None)
    max_retry_after: float = option(DURATION, "The longest `Retry-After`. A longer one stops the run.", "1h")
    retry: Retry = option(nested(Retry), "How calls are tried again.", {})

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of(*SIGN_INS, required=False)
        if (self.username is None) != (self.password is None):
            yield "give both username and password."
        if isinstance(self.auth, Options):
            for other in SIGN_INS:
                yield from self.one_of("auth", other, required=False)
        elif self.auth and not self.password:
            yield "give username and password, or leave out auth."
        if self.client_key and not self.client_cert:
            yield "give the client_cert that client_key belongs to."
        if not self.url and (self.signs_in or self.headers or self.query or self.client_cert):
            yield "give url: credentials, headers and query parameters are sent only there."
        if not (self.timeout and self.connect_timeout):
            yield "a timeout must be above zero."
        for vendor in VENDORS:
            yield from vendor.header_mistakes(self.headers)
        if self.url and not self.url.variable:
            try:
                self.base_url()
            except FlowError as error:
                yield str(error)

    @property
    def signs_in(self) -> bool:
        return bool(self.password or self.token or self.oauth or self.login or self.auth)

    def auths(self) -> tuple[Auth | None, Auth | None]:
        """The sign-in for plain HTTP calls, and the one for SOAP calls."""
        if self.password:
            user = {"username": self.username, "password": self.password}
            plain, soap = (AUTHS[str(self.auth or name)].of(user) for name in ("basic", "ws_security"))
            return plain, plain if self.auth else soap
        auth = Bearer(token=self.token) if self.token else self.oauth or self.login or self.auth
        return (None, None) if isinstance(auth, str) else (auth, auth)

    @property
    def sends_credentials(self) -> bool:
        return self.signs_in or any(map(names_a_secret, [*self.headers, *self.query]))

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        yield from ignored_headers(self.headers)

    def base_url(self) -> str:
        if self.url is None:
            raise FlowError("the connection has no url. Give it one, or call a full URL.", self.place)
        return checked_url(self.url.value())

    def url_for(self, path: str | None) -> str:
        """A full URL as it is; anything else is a path under the base URL."""
        path = (path or "").strip()
        return checked_url(path) if is_absolute(path) else below(self.base_url(), path)

    def pointed_at(self, url: str, username: str, password: str) -> Connection:
        """This connection's limits with another server and user. None of its credentials come along."""
        limits = ("timeout", "connect_timeout", "max_reply_bytes", "rate_limit", "max_retry_after", "retry")
        kept = {name: value for name, value in self.given.items() if name in (*limits, "reject_unauthorized")}
        return Connection(url=url, username=username, password=password, **kept)

    def identity(self) -> list[str]:
        """The values that may choose a tenant or an account.

        A password only proves one, and may change. So may a refresh token, where the URL names the tenant.
        """
        return [
            f"{name}: {setting.if_set()}"
            for name, setting in self._identifying
            if name != "refresh_token" or not target_of((self.url and self.url.if_set()) or "").tenant
        ]

    @cached_property
    def _identifying(self) -> list[tuple[str, Setting]]:
        ways = [part for part in (self, self.oauth, self.login, self.auth) if isinstance(part, Options)]
        named = [(name, getattr(part, name, None)) for part in ways for name in _NAMES_OF_AN_ACCOUNT]
        for part in ways:
            if isinstance(part, LoginCall) and not part.username:  # Then its key is all that tells.
                named += sorted(part.secrets.items())
        named += sorted([*self.headers.items(), *self.query.items()], key=lambda pair: pair[0].lower())
        return [(name.lower(), value) for name, value in named if isinstance(value, Setting)]

    def credentials(self) -> Iterator[tuple[str, Setting]]:
        """Each setting that holds a secret, with its name."""
        for part in (self, self.oauth, self.login, self.auth):
            for name, declared in part.options.items() if isinstance(part, Options) else ():
                if SECRET in (declared.kind, declared.kind.inner):
                    values = opened(getattr(part, name))
                    yield from ((name, value) for value in values if isinstance(value, Setting))
        yield from (pair for pair in (*self.headers.items(), *self.query.items()) if names_a_secret(pair[0]))

    def private_url(self) -> tuple[str, str, str]:
        """Split a URL from the environment into its origin, and the path and query that may be secrets."""
        url = ((self.url and self.url.variable and os.environ.get(self.url.variable)) or "").strip()
        return _private_parts(url)

    def shown(self, url: str) -> str:
        """A URL on this connection, with the variable's name in the place of what came from it."""
        origin, path, query = self.private_url()
        if not (self.url and (path or query) and url.startswith(origin)):
            return url
        name = f"{{env:{self.url.variable}}}"
        url = (
            re.sub(rf"^{re.escape(origin + path)}(?=[/?#]|$)", lambda _: f"{origin}/{name}", url)
            if path
            else url
        )
        return url.replace(f"?{query}", f"?{name}", 1) if query else url

    def real(self, shown: str) -> str:
        """Undo `shown`."""
        (_, path, query), name = self.private_url(), f"{{env:{self.url and self.url.variable}}}"
        return shown.replace(f"/{name}", path, 1).replace(f"?{name}", f"?{query}", 1)

    def secrets(self) -> list[str]:
        """The values of the credentials that are set, and of headers and parameters from the environment."""
        settings = [setting for _, setting in self.credentials()]
        settings += [
            setting for setting in (*self.headers.values(), *self.query.values()) if setting.variable
        ]
        found = [(setting.if_set() or "").strip() for setting in settings]
        found += [value.partition(" ")[2] for value in found if value.startswith(("Bearer ", "Basic "))]
        if self.url:
            query = (self.url.if_set() or "").partition("?")[2]
            found += [value for name, value in parse_qsl(query) if names_a_secret(name)]
        _, path, query = self.private_url()
        found += filter(is_like_a_token, (*path.split("/"), *(value for _, value in parse_qsl(query))))
        found += [part for part in (path, query) if len(part) >= 8]
        if self.proxy and (login := _PASSWORD_IN_URL.match(self.proxy.if_set() or "")):
            found.append(unquote(login[1]))
        return [secret for secret in found if secret]
