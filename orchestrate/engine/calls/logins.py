"""Telling a request that signs in, and the credentials in its reply."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from orchestrate import lazy
from orchestrate.connectors import is_like_a_token, names_a_credential
from orchestrate.connectors.redaction import is_made_like_a_token, names_an_id
from orchestrate.data import Document, evident_format, local_name
from orchestrate.errors import InputError

_LOGIN = r"log.?[io]n|sign.?[io]n|authenticate"
_TOKEN = r"o?auth|(?:access)?.?token"
_ONLY_A_LOGIN = lazy.pattern(rf"(?i)(do|get|api)?.?({_LOGIN})")
_ONLY_A_TOKEN = lazy.pattern(rf"(?i)(get)?.?({_TOKEN}|sessions?)")
_AMONG_WORDS = lazy.pattern(rf"(?i:{_LOGIN})(?![a-z])|(?i:{_TOKEN})\b")  # Not so /catalog-info.
_USUAL_HEADERS = ("content-", "connection", "cache-", "transfer-", "vary", "server", "pragma")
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


def credentials_in(reply: Any, fields: set[str]) -> list[str]:
    """The fields of a login's reply that are credentials. If the flow names none, all that could be one."""
    texts = [(name, text) for name, text in _texts_in(reply, "") if len(text) >= 4]
    used = [text for name, text in texts if name in fields]
    words = [(name, text) for name, text in texts if len(text) >= 8 and not re.search(r"\s|://", text)]
    return used + [
        text
        for name, text in words
        if names_a_credential(name) or name == "refresh" or not (used or name.startswith(_USUAL_HEADERS))
    ]


def tokens_in(reply: Any, fields: set[str]) -> list[str]:
    """Those of these fields that look like tokens. Where a path or a function picks one, any may be."""
    is_any = not fields or bool(fields & {"response", "headers", "result"})
    return [
        text
        for name, text in _texts_in(reply, "")
        if (name in fields or is_any) and not names_an_id(name)
        if (is_like_a_token if name in fields and names_a_credential(name) else is_made_like_a_token)(text)
    ]


def _texts_in(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, bytes):
        format, name = evident_format(value), "response"
        try:
            value = Document(value, format).tree if format else value.decode(errors="replace")
        except InputError:
            return
        if format == "xml":
            for element in value.iter("*"):
                yield from _texts_in({local_name(element.tag): element.text, **element.attrib}, name)
    if isinstance(value, dict | list | tuple):
        for key, member in (
            value.items() if isinstance(value, dict) else ((name or "result", m) for m in value)
        ):
            yield from _texts_in(member, str(key).lower())
    elif isinstance(value, str):
        yield name, value.strip()
