"""Requests and replies, apart from the socket that carries them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from email.message import Message
from typing import Any, NamedTuple

import msgspec

TENANT_PATH = "/ccx/service/sandbox"

_decoder = msgspec.json.Decoder(float_hook=Decimal)
_encoder = msgspec.json.Encoder(decimal_format="number")


class Received(NamedTuple):
    """A request as the sandbox remembers it, without credentials."""

    method: str
    path: str
    query: dict[str, str]
    operation: str | None
    headers: dict[str, str]
    body: bytes  # For SOAP, the exact bytes inside the Body element.
    status: int | None  # None if the reply was dropped.


@dataclass
class Incoming:
    """A request being answered. Its handler fills in the fields that have defaults."""

    method: str
    origin: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    operation: str | None = None
    payload: bytes = b""  # The part of the body that is known to hold no credentials.
    drop_reply: bool = False

    def json(self) -> Any:
        self.payload = self.body
        try:
            return _decoder.decode(self.body)
        except (ValueError, ArithmeticError, RecursionError, msgspec.DecodeError) as error:
            raise refusal(400, f"The body is not readable JSON: {error}") from None

    def window(self, default: int, most: int) -> slice:
        """The rows that the `offset` and `limit` parameters ask for."""
        offset = self._whole_number("offset", 0, range(10**12))
        return slice(offset, offset + self._whole_number("limit", default, range(1, most + 1)))

    def _whole_number(self, name: str, default: int, allowed: range) -> int:
        text = self.query.get(name, str(default))
        if text.isdecimal() and len(text) < 20 and int(text) in allowed:
            return int(text)
        raise refusal(400, f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}.")

    def received(self, status: int) -> Received:
        headers = {name: value for name, value in self.headers.items() if not _is_credential(name)}
        query = {name: value for name, value in self.query.items() if not _is_credential(name)}
        sent = None if self.drop_reply else status
        return Received(self.method, self.path, query, self.operation, headers, self.payload, sent)


def _is_credential(name: str) -> bool:
    words = ("authorization", "cookie", "token", "secret", "password", "apikey")
    letters = name.lower().replace("-", "").replace("_", "")
    return any(word in letters for word in words)


@dataclass
class Outgoing:
    body: bytes
    content_type: str
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class ErrorReply(Exception):
    """Ends the handling of a request with this reply."""

    def __init__(self, answer: Outgoing) -> None:
        self.answer = answer


def json_answer(value: object, status: int = 200) -> Outgoing:
    return Outgoing(_encoder.encode(value), "application/json", status)


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> ErrorReply:
    answer = json_answer({"error": message}, status)
    answer.headers = headers or {}
    return ErrorReply(answer)
