"""A request, its reply, and what one attempt came to."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

from orchestrate.connectors.soap.envelopes import Fault, SoapCall, enveloped, fault_in, opening_of, unwrapped
from orchestrate.connectors.urls import origin_of
from orchestrate.data import Document, format_of
from orchestrate.errors import InputError, StepError

_WEB_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*|<!--[^>]*>\s*)*<(?:!doctype\s+html|html)[\s>]", re.IGNORECASE
)


def header_in(headers: Mapping[str, str], name: str) -> str | None:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), None)


@dataclass(frozen=True)
class Request:
    """It holds no credentials, so it can be stored. For SOAP, the envelope goes on when it is sent."""

    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    soap: SoapCall | None = None
    follows_redirects: bool = True  # Not for a GET that writes: it may have been applied before the redirect.

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method.upper())
        if not self.method.isalpha():
            raise InputError(f'"{self.method}" is not an HTTP method. Use one such as GET, POST or PUT.')
        origin_of(self.url)
        for name, value in self.headers.items():
            check_header(name, value)

    def sent_to(self, url: str) -> Request:
        """This request for an address that a server gave. Its headers do not follow to another origin."""
        at_home = origin_of(url) == origin_of(self.url)
        kept = {name: value for name, value in self.headers.items() if at_home or name.lower() == "accept"}
        return replace(self, url=url, headers=kept)

    def with_headers(self, headers: Mapping[str, str]) -> Request:
        """This request with these headers, in place of any of the same name."""
        kept = {name: value for name, value in self.headers.items() if header_in(headers, name) is None}
        return replace(self, headers={**kept, **headers})

    def in_envelope(self) -> Request:
        """A SOAP request as it leaves, with its envelope and its HTTP headers. Any other is unchanged."""
        if not (call := self.soap_call()):
            return self
        whole = Request(self.method, self.url, call.http_headers(), enveloped(self.body, call))
        return replace(whole.with_headers(self.headers), soap=call._replace(header=b""))

    def soap_call(self) -> SoapCall | None:
        """The SOAP call that was declared, or that a body in an envelope implies."""
        if self.soap or not (opening := opening_of(self.body)).version:
            return self.soap
        return SoapCall(opening.version, element=opening.element)


def check_header(name: str, value: str) -> None:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise InputError(f"{name!r} cannot be a header's name. Use letters, digits and hyphens.")
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise InputError(f"the header {name} holds a line break or a control character. Remove it.")


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)

    def header(self, name: str) -> str | None:
        return header_in(self.headers, name)

    @property
    def is_web_page(self) -> bool:
        return bool(_WEB_PAGE.match(self.body[:2000]))

    @property
    def words(self) -> str:
        """The start of the body, for a message. Of a web page, its title."""
        text = self.body[:100_000].decode(errors="replace").strip()
        title = re.search(r"<(?:title|h1)>([^<]*)", text, re.IGNORECASE)
        return (title[1] if title else "") if self.is_web_page else text

    @property
    def fault(self) -> Fault | None:
        return fault_in(self.body)

    @property
    def document(self) -> Document:
        content_type = self.header("Content-Type") or ""
        charset = re.search(r"charset=\"?(?!utf-8)([\w-]+)", content_type, re.IGNORECASE)
        options = {"encoding": charset[1]} if charset else {}
        return Document(self.body, format_of(content_type) or "text", "reply", (), **options)

    @property
    def payload(self) -> Document:
        """The document, out of its envelope if it has one."""
        payload = unwrapped(self.body)
        return Document(payload, "xml", "reply") if payload else self.document


class Verdict(StrEnum):
    DELIVERED = "delivered"
    TRY_AGAIN = "try_again"  # Nothing was applied.
    # Nothing was applied, and the run must stop. Not only for refused credentials or rights: also for a
    # TLS failure, and for a Retry-After longer than the connection's max_retry_after.
    SIGN_IN = "sign_in"
    REJECTED = "rejected"
    UNKNOWN = "unknown"


class Attempt(NamedTuple):
    """What one attempt at a call came to. The message holds no secrets; the reply is as it came."""

    verdict: Verdict
    message: str = ""
    reply: Reply | None = None
    retry_after: float | None = None
    fault: Fault | None = None
    value: Any = None  # What the step makes its outputs from, if anything came back.

    @property
    def status(self) -> int | None:
        return self.reply.status if self.reply else None


Fetch = Callable[[Request], Reply]
"""Makes a read, with retries. A refusal (a 4xx or a client fault) comes back as its reply."""


def served(reply: Reply, doing: str) -> Reply:
    """The reply to a read that has to succeed. Any other becomes an error in the server's words."""
    if reply.status >= 300 or reply.fault or reply.is_web_page:
        raise refusal(reply, doing)
    return reply


def refusal(reply: Reply, doing: str) -> StepError:
    """The secrets are not known here, so the server's words stay uncut for the engine to redact."""
    if reply.is_web_page:
        said = f"HTTP {reply.status} and a web page, perhaps for sign-in or maintenance. Check the URL."
    elif fault := reply.fault:
        said = f"SOAP fault {fault}"
    else:
        said = ": ".join(
            filter(None, [f"HTTP {reply.status}", reply.words if len(reply.body) < 1000 else ""])
        )
    return StepError(f"{doing}: the server answered with {said}", code="call_failed")
