"""Keeping secrets out of messages, logs and the ledger."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "***"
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


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)  # One secret may contain another.

    def text(self, message: str) -> str:
        for spelling in self._spellings:
            message = message.replace(spelling, MASK)
        return message

    def data(self, content: bytes) -> bytes:
        for spelling in self._spellings:
            content = content.replace(spelling.encode(), MASK.encode())
        return content


def shortened(words: str, limit: int = 600) -> str:
    """One printable line. Redact first: a secret that has been cut in two is no longer recognised."""
    line = " ".join("".join(c if c.isprintable() else " " for c in words[: limit * 20]).split())
    return clipped(line, limit)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
