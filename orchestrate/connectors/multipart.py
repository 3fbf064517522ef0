"""Multipart bodies: the HTTP messages in a batch, and the XML in an MTOM package."""

from __future__ import annotations

import re
from base64 import b64encode
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from orchestrate import lazy
from orchestrate.data import limits
from orchestrate.errors import InputError

if TYPE_CHECKING:
    from email.message import Message

_INCLUDE = lazy.pattern(
    rb"""<((?:[\w.-]+:)?Include)\s[^<>]*?href\s*=\s*["']cid:([^"']*)["'][^<>]*>(?:\s*</\1>)?"""
)


class BatchPart(NamedTuple):
    """One request or reply in a batch. Header names are in lower case."""

    status: int | None  # None for a request, and for a part that is no HTTP message.
    headers: dict[str, str]
    body: bytes


def is_multipart(content_type: str) -> bool:
    return content_type.lstrip().lower().startswith("multipart/")


def _package(content_type: str, body: bytes) -> Message:
    from email import message_from_bytes

    try:
        package = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
        is_broken = any(part.defects for part in package.walk() if part.get_content_maintype() == "multipart")
    except RecursionError:
        raise InputError(limits.TOO_DEEP, code="limit") from None
    if is_broken:
        raise InputError("a multipart boundary is missing. It may have been cut short.")
    return package


def _leaves(message: Message) -> list[Message]:
    return [part for part in message.walk() if not part.is_multipart()]


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _headers(part: Message) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in part.items()}


def _batch_part(part: Message) -> BatchPart:
    from email.parser import BytesHeaderParser

    if part.get_content_type() != "application/http":
        return BatchPart(None, _headers(part), _content(part))
    first_line, _, rest = _content(part).lstrip().partition(b"\n")
    inner, status = BytesHeaderParser().parsebytes(rest), re.match(rb"HTTP/[\d.]+ +(\d{3})", first_line)
    outer = {name: value for name, value in _headers(part).items() if name == "content-id"}
    return BatchPart(int(status[1]) if status else None, _headers(inner) | outer, _content(inner).strip())


def change_sets(content_type: str, body: bytes) -> list[list[BatchPart]]:
    """The parts of a batch, with those of one change set together and any other alone."""
    members = _package(content_type, body).get_payload()
    return [[_batch_part(part) for part in _leaves(member)] for member in members]  # type: ignore[arg-type]


def in_request_order(replies: list[list[BatchPart]], requests: list[list[BatchPart]]) -> list[BatchPart]:
    """One reply for each request, as far as the replies go.

    As OData has it, one error answers a whole change set, and a set's successes may come in any order.
    """
    ordered: list[BatchPart] = []
    for at, answers in enumerate(replies):
        ids = [part.headers.get("content-id", "") for part in requests[at]] if at < len(requests) else []
        by_id = {answer.headers.get("content-id"): answer for answer in answers}
        if len(answers) == 1 < len(ids) and (answers[0].status or 0) >= 400:
            ordered += [answers[0]._replace(headers=answers[0].headers | {"content-id": id_}) for id_ in ids]
        else:
            is_named = len(by_id) == len(answers) and by_id.keys() == set(ids)
            ordered += [by_id[id_] for id_ in ids] if is_named else answers
    return ordered


def mtom_root(content_type: str, body: bytes) -> BatchPart:
    """The XML of an MTOM package, with each attachment put back in its place as base64."""
    package = _package(content_type, body)
    if not (parts := _leaves(package)):
        raise InputError("it has no parts.")
    by_id = {unquote(str(part.get("Content-ID", ""))).strip("<> "): part for part in parts}
    root = by_id.get(str(package.get_param("start", "?")).strip("<> "), parts[0])

    def attachment(include: re.Match[bytes]) -> bytes:
        if (name := unquote(include[2].decode(errors="replace"))) not in by_id:
            raise InputError(f"its attachment {name} is missing.")
        return b64encode(_content(by_id[name]))

    return BatchPart(None, _headers(root), _INCLUDE.sub(attachment, _content(root)))
