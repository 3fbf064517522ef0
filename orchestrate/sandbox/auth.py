"""Who may call: a user with a password, or the bearer of a token that has not expired."""

import time
from base64 import b64decode
from urllib.parse import parse_qsl
from uuid import uuid4

from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.wire import Incoming, Outgoing, json_answer, refusal


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.token_deadlines: dict[str, float] = {}

    def admits(self, call: Incoming, login: tuple[str, str] | None = None) -> bool:
        """Whether the credentials are right. A stale token is refused with 401, so that it gets renewed."""
        token = _authorization(call, "bearer")
        if login or token is None:
            return (login or _basic(call)) == (self._settings.username, self._settings.password)
        if time.monotonic() >= self.token_deadlines.get(token, 0):
            challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
            raise refusal(401, "The access token is unknown or has expired.", challenge)
        return True

    def require(self, call: Incoming) -> None:
        if not self.admits(call):
            raise refusal(401, "Invalid username or password.", {"WWW-Authenticate": 'Basic realm="sandbox"'})

    def issue_token(self, call: Incoming) -> Outgoing:
        settings = self._settings
        form = dict(parse_qsl(call.body.decode(errors="replace")))
        client = _basic(call) or (form.get("client_id"), form.get("client_secret"))
        if client != (settings.client_id, settings.client_secret):
            raise refusal(401, "invalid_client")
        if form.get("grant_type") != "refresh_token":
            raise refusal(400, "unsupported_grant_type")
        if form.get("refresh_token") != settings.refresh_token:
            raise refusal(400, "invalid_grant")
        token = uuid4().hex
        self.token_deadlines[token] = time.monotonic() + settings.token_lifetime
        return json_answer(
            {"access_token": token, "token_type": "Bearer", "expires_in": settings.token_lifetime}
        )


def _authorization(call: Incoming, scheme: str) -> str | None:
    given, _, credentials = call.headers.get("Authorization", "").partition(" ")
    return credentials.strip() if given.lower() == scheme else None


def _basic(call: Incoming) -> tuple[str, str] | None:
    try:
        name, password = b64decode(_authorization(call, "basic") or "").decode().split(":", 1)
    except ValueError:
        return None
    return name, password
