"""Signing in: settings from the environment, the `Auth` seam, and the usual ways."""

from __future__ import annotations

import math
import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, runtime_checkable

from orchestrate import lazy
from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.soap.envelopes import enveloped, username_token
from orchestrate.errors import FlowError, Place
from orchestrate.expressions.callables import awaited
from orchestrate.options import ANYTHING, TEXT, Kind, Options, PlacedMapping, choice, option, place_of

_SHELL_VARIABLE = lazy.pattern(r"\$\{(?:env[:.])?([A-Za-z_]\w*)(?::?-[^}]*)?\}")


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
    renewal: str = ""  # What the next login needs, such as a new refresh token.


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

    def secrets_in(self, login: Request) -> list[str]:
        """What the request for a token holds that must be masked, other than its `SECRET` options."""
        return login.headers.get("Authorization", "").split()[1:]

    def alone(self) -> AbstractContextManager[None]:
        """Held from `login` to `token_in`, for a sign-in that two processes must not make at once."""
        return nullcontext()

    def is_expired(self, reply: Reply) -> bool:
        """Whether a reply says that the token is no longer good. A 401 always does."""
        return False

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        return request.with_headers({"Authorization": f"Bearer {token and token.value}"})


def basic(username: str, password: str) -> str:
    return b64encode(f"{username}:{password}".encode()).decode()


class Password(Options, Auth):
    """A user and a password. One call tries them for all, as many wrong tries can lock the account."""

    username: Setting = option(SETTING, "The user.")
    password: Setting = option(SECRET, "The user's password.")

    def encoded(self) -> str:
        return basic(self.username.if_set() or "", self.password.if_set() or "")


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


class Signer(Options, Auth):
    """A Python function that is given each attempt's `Request`, and gives headers to add or a new request."""

    function: Callable[[Request], object] = option(ANYTHING, "The function.")

    def sign(self, request: Request, token: AccessToken | None) -> Request:
        name = getattr(self.function, "__name__", "the function")
        try:
            signed = awaited(self.function(request))
        except Exception as error:
            raise FlowError(f"{name} could not sign: it raised {type(error).__name__}: {error}") from error
        if isinstance(signed, Request):
            return signed
        if isinstance(signed, Mapping) and all(isinstance(value, str) for value in signed.values()):
            return request.with_headers(signed)
        fix = "Return the headers to add, with text for their values, or a Request."
        raise FlowError(f"{name} did not sign: it gave a {type(signed).__name__}. {fix}")


AUTHS: dict[str, Any] = {"basic": Basic, "ws_security": WsSecurity, "token": Bearer}
"""The class of each sign-in, by its `kind`."""


def _auth(value: Any) -> Any:
    """A sign-in. The bare name of one that takes a password stays a name: the connection has the password."""
    if isinstance(value, Options):
        return value
    if callable(value):
        return Signer(function=value)
    given = PlacedMapping(value if isinstance(value, Mapping) else {"kind": value})
    given.place = place_of(value)
    name = choice(*AUTHS).convert(given.pop("kind", None))
    return name if issubclass(AUTHS[name], Password) and not given else AUTHS[name].of(given)


AUTH: Kind[Any] = Kind(
    "basic \\| ws_security, {kind: NAME, …} or a function", {"type": ["string", "object"]}, _auth
)
