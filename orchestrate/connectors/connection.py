"""Where calls go and how they sign in, as a flow declares it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from orchestrate.connectors.pacing import RATE
from orchestrate.connectors.redaction import names_a_secret
from orchestrate.connectors.retry import Retry
from orchestrate.connectors.urls import below, checked_url, is_absolute
from orchestrate.errors import FlowError, Place
from orchestrate.options import (
    DURATION,
    FLAG,
    PATH,
    TEXT,
    Kind,
    Options,
    choice,
    named,
    nested,
    option,
    place_of,
    whole,
)

VALIDATE_ONLY = "X-Validate-Only"
_PASSWORD_IN_URL = re.compile(r"(?:\w+://)?+[^:]*:(.*)@")
_SHELL_VARIABLE = re.compile(r"\$\{(?:env[:.])?([A-Za-z_]\w*)(?::?-[^}]*)?\}")


@dataclass(frozen=True)
class Setting:
    """Text, or an environment variable that is read where and when it is used."""

    text: str | None = field(repr=False)  # With a variable, its default.
    variable: str = ""
    place: Place | None = field(default=None, compare=False, repr=False)

    def if_set(self) -> str | None:
        return (self.variable and os.environ.get(self.variable)) or self.text

    def value(self) -> str:
        if (value := self.if_set()) is None:
            cause = f"the environment variable {self.variable} is not set, or is empty. Set it and run again."
            raise FlowError(cause, self.place)
        return value


def _setting(value: Any) -> Setting:
    if isinstance(value, Setting):
        return value
    if isinstance(value, str):
        if found := _SHELL_VARIABLE.search(value):
            raise ValueError(f"${{…}} is not filled in here. For the whole value, write {{env: {found[1]}}}.")
        return Setting(TEXT.convert(value))
    if not isinstance(value, Mapping) or "env" not in value or set(value) - {"env", "default"}:
        raise ValueError("expected text, or {env: NAME} with an optional default.")
    default = TEXT.convert(value["default"]) if "default" in value else None
    return Setting(default, TEXT.convert(value["env"]), place_of(value))


_FROM_ENVIRONMENT = {
    "type": "object",
    "properties": {"env": {"type": "string"}, "default": TEXT.schema},
    "required": ["env"],
    "additionalProperties": False,
}
SETTING = Kind("text or {env: NAME}", {"anyOf": [TEXT.schema, _FROM_ENVIRONMENT]}, _setting)


class OAuth(Options):
    """Sign-in by an OAuth refresh token."""

    token_url: Setting | None = option(
        SETTING, "The token endpoint. For a Workday tenant it follows from the connection's URL.", None
    )
    client_id: Setting = option(SETTING, "The API client's id.")
    client_secret: Setting = option(SETTING, "The API client's secret.")
    refresh_token: Setting = option(SETTING, "The refresh token.")

    def called(self) -> str:
        return "oauth"


class Connection(Options):
    """A server, and how to sign in to it. Credentials go to the origin of `url` and nowhere else."""

    shorthand = "url"

    url: Setting | None = option(SETTING, "The base URL. For Workday, up to and including the tenant.", None)
    username: Setting | None = option(SETTING, "The user. For Workday, `user@tenant`.", None)
    password: Setting | None = option(SETTING, "The user's password.", None)
    auth: str | None = option(
        choice("basic", "ws_security"),
        "How the password is sent. By default, WS-Security on SOAP calls and Basic on the others.",
        None,
    )
    token: Setting | None = option(SETTING, "A bearer token.", None)
    oauth: OAuth | None = option(nested(OAuth), "Sign-in by a refresh token.", None)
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
    max_reply_bytes: int = option(whole(), "The largest reply to read, once decompressed.", 256 * 2**20)
    rate_limit: float | None = option(RATE, "The most calls by all workers, such as `5/s` or `300/m`.", None)
    max_retry_after: float = option(DURATION, "The longest `Retry-After`. A longer one stops the run.", "1h")
    retry: Retry = option(nested(Retry), "How calls are tried again.", {})

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("password", "token", "oauth", required=False)
        if (self.username is None) != (self.password is None):
            yield "give both username and password."
        if self.auth and not self.password:
            yield "give username and password, or leave out auth."
        if self.client_key and not self.client_cert:
            yield "give the client_cert that client_key belongs to."
        if not self.url and (self.signs_in or self.headers or self.query or self.client_cert):
            yield "give url: credentials, headers and query parameters are sent only there."
        if not (self.timeout and self.connect_timeout):
            yield "a timeout must be above zero."
        if VALIDATE_ONLY.lower() in map(str.lower, self.headers):
            yield f"{VALIDATE_ONLY} here would hide that nothing is stored. Set validate_only on the step."
        if self.url and not self.url.variable:
            try:
                self.base_url()
            except FlowError as error:
                yield str(error)

    @property
    def signs_in(self) -> bool:
        return bool(self.password or self.token or self.oauth)

    @property
    def sends_credentials(self) -> bool:
        return self.signs_in or any(map(names_a_secret, [*self.headers, *self.query]))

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
        kept = {name: value for name, value in self.given.items() if name in limits}
        return Connection(url=url, username=username, password=password, **kept)

    def secrets(self) -> list[str]:
        """The credentials that are set here and now."""
        settings = [self.password, self.token]
        if self.oauth:
            settings += [self.oauth.client_secret, self.oauth.refresh_token]
        extras = [*self.headers.items(), *self.query.items()]
        settings += [setting for name, setting in extras if setting.variable or names_a_secret(name)]
        found = [(setting.if_set() or "").strip() for setting in settings if setting]
        found += [value.partition(" ")[2] for value in found if value.startswith(("Bearer ", "Basic "))]
        if self.url:
            query = (self.url.if_set() or "").partition("?")[2]
            found += [value for name, value in parse_qsl(query) if names_a_secret(name)]
        if self.proxy and (login := _PASSWORD_IN_URL.match(self.proxy.if_set() or "")):
            found.append(unquote(login[1]))
        return [secret for secret in found if secret]
