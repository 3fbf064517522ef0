"""Telling a request that signs in, by the names of its step and its path, and by what it sends."""

from __future__ import annotations

from orchestrate import lazy

_LOGIN = r"log.?[io]n|sign.?[io]n|authenticate"
_TOKEN = r"o?auth|(?:access)?.?token"
_ONLY_A_LOGIN = lazy.pattern(rf"(?i)(do|get|api)?.?({_LOGIN})")
_ONLY_A_TOKEN = lazy.pattern(rf"(?i)(get)?.?({_TOKEN}|sessions?)")
_AMONG_WORDS = lazy.pattern(rf"(?i:{_LOGIN})(?![a-z])|(?i:{_TOKEN})\b")  # Not so /catalog-info.
_PASSWORD = lazy.pattern(r"(?i)passw|client_?secret|api_?key|grant_type")


def sends_a_password(body: str) -> bool:
    return bool(_PASSWORD.search(body))


def is_plainly_a_login(step: str, url: str, body: str) -> bool:
    """By its name or its path. A session or a token may be an import's, so those need a password too."""
    return any(
        _ONLY_A_LOGIN.fullmatch(name) or (_ONLY_A_TOKEN.fullmatch(name) and sends_a_password(body))
        for name in _names(step, url)
    )


def mentions_a_login(step: str, url: str) -> bool:
    """Enough to tell one, where the reply is known to give a credential."""
    return any(map(_AMONG_WORDS.search, _names(step, url)))


def _names(step: str, url: str) -> tuple[str, str]:
    return step, url.partition("?")[0].rstrip("/").rpartition("/")[2]
