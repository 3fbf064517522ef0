"""Signing in: settings from the environment, the `Auth` seam, and the usual ways."""

from __future__ import annotations

import json
import math
import os
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, runtime_checkable
from urllib.parse import urlencode

from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.soap.envelopes import enveloped, username_token
from orchestrate.connectors.vendors import VENDORS
from orchestrate.errors import FlowError, Place
from orchestrate.options import TEXT, Kind, Options, PlacedMapping, choice, option, place_of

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
SECRET = Kind(SETTING.label, SETTING.schema, _setting)  # Masked in all output, and never sent to a cluster.


@dataclass(frozen=True, repr=False)
class AccessToken:
    """What a login gave: a token or a session's id. Both texts are masked in all output."""

    value: str
    seconds: float = math.inf  # How long it lasts.
    renewal: str = ""  # What the next login needs, such as a rotated refresh token.


class Auth(Protocol):
    """A way to sign in. It is an `Options` class too, and keeps no state: all threads share it."""

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        """Sign one attempt. The request is as it will leave, in its envelope. A `Login` gets its token."""


@runtime_checkable
class Login(Auth, Protocol):
    """A sign-in that first fetches a token. That is renewed when it runs out or is refused."""

    fix: ClassVar[str] = "Check the connection's credentials."

    def login(self, url: str, earlier: AccessToken | None) -> Request:
        """The request for a token. `url` is the connection's."""

    def token_in(self, reply: Reply, earlier: AccessToken | None) -> AccessToken:
        """The token in a login's reply. Raises ValueError, with the cause, if there is none."""

    def is_expired(self, reply: Reply) -> bool:
        """Whether a reply says that the token is no longer good. A 401 always does."""
        return False

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        return request.with_headers({"Authorization": f"Bearer {token and token.value}"})


def _basic(username: str, password: str) -> str:
    return b64encode(f"{username}:{password}".encode()).decode()


class Password(Options, Auth):
    """A user and a password. One call tries them for all, as many wrong tries can lock the account."""

    username: Setting = option(SETTING, "The user.")
    password: Setting = option(SECRET, "The user's password.")

    def encoded(self) -> str:
        return _basic(self.username.if_set() or "", self.password.if_set() or "")


class Basic(Password):
    def sign(self, request: Request, token: AccessToken | None) -> Request:
        return request.with_headers({"Authorization": f"Basic {self.encoded()}"})


class WsSecurity(Password):
    def sign(self, request: Request, token: AccessToken | None) -> Request:
        assert request.soap
        security = username_token(self.username.value(), self.password.value())
        return replace(request, body=enveloped(request.body, request.soap, security))


class Bearer(Options, Auth):
    token: Setting = option(SECRET, "A bearer token.")

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        return request.with_headers({"Authorization": f"Bearer {self.token.value().strip()}"})


class OAuth(Options, Login):
    """Sign-in by an OAuth refresh token."""

    fix = "Check the oauth token_url, client_id, client_secret and refresh_token."

    token_url: Setting | None = option(
        SETTING, "The token endpoint. For a Workday tenant it follows from the connection's URL.", None
    )
    client_id: Setting = option(SETTING, "The API client's id.")
    client_secret: Setting = option(SECRET, "The API client's secret.")
    refresh_token: Setting = option(SECRET, "The refresh token.")

    def called(self) -> str:
        return "oauth"

    def login(self, url: str, earlier: AccessToken | None) -> Request:
        known = [self.token_url.value()] if self.token_url else [each.token_url(url) for each in VENDORS]
        if not (endpoint := next(filter(None, known), None)):
            raise FlowError("give oauth a token_url: the connection's url implies none.", self.place)
        client = _basic(self.client_id.value().strip(), self.client_secret.value().strip())
        headers = {
            "Authorization": f"Basic {client}",
            "Content-Type": "application/x-www-form-urlencoded",
            "Accept": "application/json",
        }
        form = urlencode({"grant_type": "refresh_token", "refresh_token": self._refresh_token(earlier)})
        return Request("POST", endpoint.strip(), headers, form.encode())

    def token_in(self, reply: Reply, earlier: AccessToken | None) -> AccessToken:
        with suppress(ValueError, KeyError, TypeError):
            grant = json.loads(reply.body)
            if re.fullmatch(r"[!-~]+", value := grant["access_token"]):
                renewal = str(grant.get("refresh_token") or self._refresh_token(earlier))
                return AccessToken(value, float(grant.get("expires_in") or "inf"), renewal)
        raise ValueError("The reply holds no usable access_token.")

    def _refresh_token(self, earlier: AccessToken | None) -> str:
        return earlier.renewal if earlier else self.refresh_token.value().strip()


AUTHS: dict[str, Any] = {"basic": Basic, "ws_security": WsSecurity, "token": Bearer, "oauth": OAuth}
"""The class of each sign-in, by its `kind`."""


def _auth(value: Any) -> Any:
    """A sign-in. The bare name of one that takes a password stays a name: the connection has the password."""
    if isinstance(value, Options):
        return value
    given = PlacedMapping(value if isinstance(value, Mapping) else {"kind": value})
    given.place = place_of(value)
    name = choice(*AUTHS).convert(given.pop("kind", None))
    return name if issubclass(AUTHS[name], Password) and not given else AUTHS[name].of(given)


AUTH: Kind[Any] = Kind("basic \\| ws_security, or {kind: NAME, …}", {"type": ["string", "object"]}, _auth)
