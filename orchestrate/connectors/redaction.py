"""Keeping secrets out of messages, logs and the ledger."""

from __future__ import annotations

import binascii
import hmac
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from math import inf
from operator import eq
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any
from urllib.parse import quote, quote_plus

from orchestrate import lazy
from orchestrate.data import Document, Record, holds

MASK = "***"
# A shorter secret could stand in real data by chance, and data is never to be altered.
_SHORTEST_MASKED_IN_DATA = 8
_SHORTEST_WITH_A_PLACEHOLDER = 4  # A placeholder is undone again, so a match by chance does no harm.
_PLACEHOLDER = "ORCHESTRATE0SECRET0"  # No escaping changes it.
_ALPHABETS = (ascii_lowercase, ascii_uppercase, digits)
_SHIFTED = str.maketrans("".join(_ALPHABETS), "".join(each[1:] + each[0] for each in _ALPHABETS))
_CREDENTIAL_NAME = lazy.pattern(
    r"(?!.*(page|next|continuation|sync|idempoten|request|cursor))"
    r".*(authorization|cookie|token|secret|password|passwd|pwd|passphrase|jwt|session.?id"
    r"|(api|access|subscription).?key)",
    re.IGNORECASE,
)
_ID_WORD = lazy.pattern(
    r"([wg]?id|[ug]uid|ref(erence)?|job|batch|import|upload|request|correlation|trace|idempoten\w+|etag|match"
    r"|page|next|cursor|after|before|since|offset|marker|continuation|sync|delta|skip|scroll|locator|location"
    r"|handle|name|file|version|hash|digest|md|checksum|number|filter)s?"
)
_TOKEN_MARK = lazy.pattern(r"^(eyJ|(sk|tok|pat|gh[ops]|xox[abp])[-_])|(?i:token|secret)")
_TURN = lazy.pattern(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z]{2})|[a-z](?=[A-Z][a-z][A-Z])")
_SECRET_NAME = lazy.pattern(r"token|secret|passw|pwd|credential|auth|cookie|key$|^sig|^code$", re.IGNORECASE)


def names_a_secret(name: str) -> bool:
    """Whether a header or a query parameter of this name is likely to hold a credential."""
    return bool(_SECRET_NAME.search(name))


@lru_cache(256)
def names_a_credential(name: str) -> bool:
    """Whether what goes by this name signs a call in. Narrower than `names_a_secret`: an id is none."""
    return bool(_CREDENTIAL_NAME.fullmatch(name))


def is_like_a_token(text: str) -> bool:
    is_a_word = len(text) >= 8 and not re.search(r"\s|://", text)
    return is_a_word and (len(text) >= 16 or any(map(str.isdigit, text)))


def names_an_id(name: str) -> bool:
    """Whether what goes by this name says which thing or which page is meant, and so signs nobody in."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return not names_a_credential(name) and any(map(_ID_WORD.fullmatch, words))


def is_made_like_a_token(text: str) -> bool:
    """Whether it looks generated, as a code, a date or a name that a person chose does not."""
    if len(text) < 12 or re.search(r"\s|://|@|\.[a-z]{3,4}$", text):
        return False
    if _TOKEN_MARK.search(text):
        return any(map(str.isdigit, text)) or len(text) >= 20
    turns = (len(_TURN.findall(word)) for word in re.findall(r"[A-Za-z\d]+", text))
    return len(text) >= 16 and any(count >= 4 for count in turns)


@lru_cache(256)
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
    import html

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
        *(_encodings(secret.encode()) if len(secret) >= _SHORTEST_MASKED_IN_DATA else ()),
    }


def _encodings(secret: bytes) -> Iterator[str]:
    """In hex and Base64. There it may start at any of three offsets, and its ends mix with its neighbours."""
    yield secret.hex()
    for before, mixed in ((0, 0), (1, 2), (2, 3)):
        encoded = binascii.b2a_base64(bytes(before) + secret).decode()
        yield encoded[mixed : (before + len(secret)) * 4 // 3]


@lru_cache(64)
def _spellings_of_all(secrets: tuple[str, ...], shortest: int) -> list[str]:
    """Longest first, as one secret may contain another."""
    long_enough = (secret for secret in secrets if len(secret) >= shortest)
    return sorted(
        {spelling for secret in long_enough for spelling in _spellings(secret)}, key=len, reverse=True
    )


@lru_cache(4096)
def _placeholder(secret: str, salt: str) -> str:
    return f"{_PLACEHOLDER}{hmac.digest(salt.encode(), secret.encode(), 'sha256').hex()[:16]}"


class Redactor:
    """Masks secrets. It asks for them each time, since a sign-in brings new ones."""

    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        self._secrets = secrets

    def redacted(self, message: str) -> str:
        """A message without any secret, however short."""
        present = [*filter(message.__contains__, self._spellings(1))] if message else None
        return str(_masked(message, present)) if present else message

    def masked(self, value: Any) -> Any:
        """A copy of some data that is fit to be shown. It is never sent."""
        spellings = self._spellings(_SHORTEST_MASKED_IN_DATA)
        return _masked(value, spellings) if spellings else value

    def with_placeholders(self, value: Any, salt: str) -> Any:
        """A copy of some data that is fit for the ledger, with a salted hash in the place of each secret."""
        return _replaced(value, self._placeholders(salt))

    def without_placeholders(self, value: Any, salt: str) -> Any:
        """The data as it was, but for the secrets that this process does not know."""
        return _replaced(value, {stand_in: secret for secret, stand_in in self._placeholders(salt).items()})

    def _placeholders(self, salt: str) -> dict[str, str]:
        return {
            secret: _placeholder(secret, salt) for secret in self._spellings(_SHORTEST_WITH_A_PLACEHOLDER)
        }

    def holds_secret(self, content: bytes) -> bool:
        return self._is_any_in(content, _SHORTEST_MASKED_IN_DATA)

    def needs_placeholders(self, content: bytes) -> bool:
        return self._is_any_in(content, _SHORTEST_WITH_A_PLACEHOLDER)

    def _is_any_in(self, content: bytes, shortest: int) -> bool:
        return any(map(content.__contains__, map(str.encode, self._spellings(shortest))))

    def are_in(self, values: Iterable[Any]) -> bool:
        """Whether one of these texts or documents holds a secret. A short one must be all of it."""
        texts = list(map(_text_of, values))
        joined = "\0".join(texts)
        is_long = any(spelling in joined for spelling in self._spellings(_SHORTEST_MASKED_IN_DATA))
        return is_long or not set(self._secrets()).isdisjoint(texts)

    def made_of_secrets(self, run: Callable[..., Any], arguments: list[Any], result: Any) -> Iterator[str]:
        """The stretches of a function's result that change when the secrets among its arguments do."""
        spellings, given = self._spellings(_SHORTEST_WITH_A_PLACEHOLDER), "\0".join(_texts_of(arguments))
        shifted = {each: each.translate(_SHIFTED) for each in spellings if each in given}
        whole = [each for each in spellings if len(each) >= max(map(len, shifted), default=inf)]
        others: list[str] | None = None
        for at, text in enumerate(_texts_of(result) if shifted else ()):
            unwrapped = text.replace("\r\n", "")
            if known := [each for each in whole if each in unwrapped]:
                wrapped = ("(?:\r\n)?".join(map(re.escape, each)) for each in known if unwrapped != text)
                yield from {found for pattern in wrapped for found in re.findall(pattern, text)} - {*known}
                continue
            if others is None:
                others = []
                with suppress(Exception):  # Then nothing shows a part of the result to be harmless.
                    others = _texts_of(run(*_replaced(arguments, shifted)))
            stretch = _less_what_is_alike(text, "".join(others[at : at + 1]))
            if len(stretch) >= _SHORTEST_WITH_A_PLACEHOLDER:
                yield stretch

    def _spellings(self, shortest: int) -> list[str]:
        return _spellings_of_all(tuple(self._secrets()), shortest)


def _text_of(value: Any) -> str:
    """Empty for what is no text, and for a file, which no expression made."""
    if isinstance(value, Document) and not value.path:
        with suppress(UnicodeDecodeError):
            return value.content.decode()
    return value if isinstance(value, str) else ""


def _texts_of(value: Any) -> list[str]:
    return list(map(_text_of, value if isinstance(value, list) else [value]))


def _less_what_is_alike(text: str, other: str) -> str:
    """The text without the start and the end that it shares with the other."""
    for _ in ("start", "end"):
        alike = sum(takewhile(bool, map(eq, text, other)))
        text, other = text[alike:][::-1], other[alike:][::-1]
    return text


def holds_placeholder(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(holds_placeholder, value.items() if isinstance(value, dict) else value))
    text = value.content if isinstance(value, Document) else value
    if isinstance(text, bytes):
        return holds(text, _PLACEHOLDER.encode())
    return isinstance(text, str) and _PLACEHOLDER in text


def _masked(value: Any, spellings: Iterable[str]) -> Any:
    return _replaced(value, dict.fromkeys(spellings, MASK))


def _replaced(value: Any, replacements: Mapping[str, str]) -> Any:
    """Replace in one pass, so that no replacement is taken for a secret in its turn."""

    def replace(text: Any) -> Any:
        if isinstance(text, str):
            present: Any = {old: new for old, new in replacements.items() if old in text}
        else:
            present = {
                old.encode(): new.encode() for old, new in replacements.items() if old.encode() in text
            }
        if not present:
            return text
        either: Any = "|" if isinstance(text, str) else b"|"
        return re.sub(either.join(map(re.escape, present)), lambda found: present[found[0]], text)

    return _changed(value, replace) if replacements else value


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of some data, with each text in it changed."""
    if isinstance(value, str | bytes):
        return change(value)
    if isinstance(value, Document) and (content := change(value.content)) != value.content:
        return Document(content, value.format, "" if isinstance(value, Record) else value.name, value.labels)
    if type(value) is dict:
        return {_changed(name, change): _changed(member, change) for name, member in value.items()}
    return (
        type(value)(_changed(member, change) for member in value) if type(value) in (list, tuple) else value
    )


def shortened(words: str, limit: int = 600) -> str:
    """One printable line. Redact first: a secret that has been cut in two is no longer recognised."""
    line = " ".join("".join(c if c.isprintable() else " " for c in words[: limit * 20]).split())
    return clipped(line, limit)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
