"""Keeping secrets out of messages, logs and the ledger."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

from orchestrate.data import Document

MASK = "***"
# A shorter secret could stand in real data by chance, and data is never to be altered.
_SHORTEST_MASKED_IN_DATA = 8
_SECRET_NAME = re.compile(r"token|secret|passw|pwd|credential|auth|cookie|key$|^sig|^code$", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    """Whether a header or a query parameter of this name is likely to hold a credential."""
    return bool(_SECRET_NAME.search(name))


def redact_url(url: str) -> str:
    """The URL without its user, its password and the values of parameters that look like credentials."""
    url = re.sub(r"(?<=//)[^/?#]*@", "", url, count=1)
    return re.sub(
        r"(?<=[?&])([^=&#?]+)=[^&#]*",
        lambda pair: f"{pair[1]}={MASK}" if names_a_secret(pair[1]) else pair[0],
        url,
    )


def _spellings(secret: str) -> set[str]:
    """A server that echoes a secret may have escaped it for XML, HTML, JSON or a URL."""
    in_xml, in_json = html.escape(secret, quote=False), json.dumps(secret)[1:-1]
    return {
        secret,
        in_xml,
        in_xml.replace('"', "&quot;").replace("'", "&apos;"),
        html.escape(secret),
        in_json,
        in_json.replace("/", r"\/"),
        json.dumps(secret, ensure_ascii=False)[1:-1],
        quote(secret, safe=""),
        quote_plus(secret),
    }


@lru_cache(64)
def _spellings_of_all(secrets: tuple[str, ...]) -> list[str]:
    """Longest first, as one secret may contain another."""
    return sorted({spelling for secret in secrets for spelling in _spellings(secret)}, key=len, reverse=True)


class Redactor:
    """Masks secrets. It asks for them each time, since a sign-in brings new ones."""

    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        self._secrets = secrets

    def redacted(self, message: str) -> str:
        """A message without any secret, however short."""
        return str(_masked(message, self._spellings(1))) if message else message

    def masked(self, value: Any) -> Any:
        """A copy of some data that is fit for the ledger."""
        spellings = self._spellings(_SHORTEST_MASKED_IN_DATA)
        return _masked(value, spellings) if spellings else value

    def holds_secret(self, content: bytes) -> bool:
        return bool(self.masked(content) != content)

    def _spellings(self, shortest: int) -> list[str]:
        return _spellings_of_all(tuple(secret for secret in self._secrets() if len(secret) >= shortest))


def _masked(value: Any, spellings: list[str]) -> Any:
    if isinstance(value, str | bytes):
        for one in spellings:
            if isinstance(value, str):
                value = value.replace(one, MASK)
            else:
                value = value.replace(one.encode(), MASK.encode())
    elif isinstance(value, Document) and (content := _masked(value.content, spellings)) != value.content:
        return Document(content, value.format)
    elif type(value) is dict:
        return {name: _masked(member, spellings) for name, member in value.items()}
    return [_masked(member, spellings) for member in value] if type(value) is list else value


def shortened(words: str, limit: int = 600) -> str:
    """One printable line. Redact first: a secret that has been cut in two is no longer recognised."""
    line = " ".join("".join(c if c.isprintable() else " " for c in words[: limit * 20]).split())
    return clipped(line, limit)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
