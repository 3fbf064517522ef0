"""OAuth access tokens, renewed once for all the threads that need one."""

from __future__ import annotations

import json
import re
import threading
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from orchestrate.connectors.connection import OAuth
from orchestrate.connectors.messages import Attempt, Request, Verdict
from orchestrate.connectors.pacing import Clock


def basic(username: str, password: str) -> str:
    return b64encode(f"{username}:{password}".encode()).decode()


@dataclass
class Token:
    value: str = field(repr=False)
    good_until: float
    on_trial: bool  # It replaces a refused token, and the server has not yet taken it.
    refused: bool = False


class Tokens:
    def __init__(self, oauth: OAuth, url: str, send: Callable[[Request], Attempt], clock: Clock) -> None:
        self._url, self._send, self._clock = url, send, clock
        self._client = basic(oauth.client_id.value().strip(), oauth.client_secret.value().strip())
        self._refresh_token = oauth.refresh_token.value().strip()
        self._token: Token | None = None
        self._refusal: Attempt | None = None
        self._lock = threading.Lock()
        self.seen = [self._client]

    def current(self) -> Token | Attempt:
        """A token that has not run out, or the reason why there is none."""
        with self._lock:
            token = self._token
            if token and not token.refused and self._clock.time() < token.good_until:
                return token
            return self._refusal or self._renew(on_trial=bool(token and token.refused))

    def _renew(self, on_trial: bool) -> Token | Attempt:
        headers = {
            "Authorization": f"Basic {self._client}",
            "Content-Type": "application/x-www-form-urlencoded",
            "Accept": "application/json",
        }
        form = urlencode({"grant_type": "refresh_token", "refresh_token": self._refresh_token})
        asked_at = self._clock.time()
        attempt = self._send(Request("POST", self._url, headers, form.encode()))
        if attempt.verdict is not Verdict.DELIVERED or attempt.reply is None:
            return self._failed(attempt)
        try:
            grant = json.loads(attempt.reply.body)
            value, life = grant["access_token"], float(grant.get("expires_in") or "inf")
            if not re.fullmatch(r"[!-~]+", value):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            return self._failed(Attempt(Verdict.SIGN_IN, "The reply holds no usable access_token."))
        self._refresh_token = str(grant.get("refresh_token") or self._refresh_token)
        self.seen += [value, self._refresh_token]
        self._token = Token(value, asked_at + life - min(life / 10, 30), on_trial)
        return self._token

    def _failed(self, attempt: Attempt) -> Attempt:
        """Whatever became of the token request, the call that needed the token has not left."""
        attempt = replace(attempt, message=f"No access token: {attempt.message}", reply=None, fault=None)
        if attempt.verdict in (Verdict.TRY_AGAIN, Verdict.UNKNOWN):
            return replace(attempt, verdict=Verdict.TRY_AGAIN)
        fix = "Check the oauth token_url, client_id, client_secret and refresh_token."
        self._refusal = Attempt(Verdict.SIGN_IN, f"{attempt.message.rstrip('.')}. {fix}")
        return self._refusal
