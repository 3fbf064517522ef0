"""A request, its reply, and what one attempt came to."""

from __future__ import annotations

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar, cast

from orchestrate import lazy
from orchestrate.connectors.multipart import is_multipart, mtom_root
from orchestrate.connectors.soap.envelopes import (
    XML_TYPE,
    Fault,
    SoapCall,
    enveloped,
    fault_in,
    opening_of,
    unwrapped,
)
from orchestrate.connectors.urls import origin_of
from orchestrate.data import Document, declared_encoding, evident_format, format_of, is_well_formed
from orchestrate.errors import FlowError, InputError, StepError
from orchestrate.expressions import Scope, TextTemplate

T = TypeVar("T")
WEB_PAGE = "The reply is a web page, perhaps for sign-in or maintenance. Check the URL."
UNASKED_PAGE = f"{WEB_PAGE} If a page is the right answer, send the header Accept: text/html."
FRAMING = ("content-length", "transfer-encoding")
_FIRST_TAG = lazy.pattern(
    r"(?:\s|<\?xml.*?>|<!--.*?-->)*+<(!doctype\s+html|[\w:.-]+)", re.IGNORECASE | re.DOTALL
)
_CHARSET = lazy.pattern(r"charset\s*=\s*[\"']?(?!utf-?8|binary)([\w.:-]+)", re.IGNORECASE)
_ONLY_HTML = lazy.pattern(
    r"!doctype\s+html|html|head|script|noscript|meta|style|i?frame(set)?|br|div|center|h[1-6]"
)
_ALSO_HTML = lazy.pattern(r"body|title|form|link|table|section|main|span|font|strong|pre|img|hr|[abp]")


def accepts_a_page(request: Request) -> bool:
    return "html" in (header_in(request.headers, "Accept") or "")


def header_in(headers: Mapping[str, str], name: str) -> str | None:
    name = name.lower()
    for key, value in headers.items():
        if key.lower() == name:
            return value
    return None


def without_header(headers: Mapping[str, str], name: str) -> dict[str, str]:
    return {key: value for key, value in headers.items() if key.lower() != name.lower()}


@dataclass(frozen=True)
class Request:
    """It holds no credentials, so it can be stored. For SOAP, the envelope goes on when it is sent."""

    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    soap: SoapCall | None = None
    follows_redirects: bool = True  # Not for a GET that writes: it may have been applied before the redirect.
    connect_timeout: float | None = None  # If not the connection's.
    response_timeout: float | None = None  # How long the server may stay silent.
    trusts_validation: bool = False  # Asking only to validate is taken to hold for any operation.

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", self.method.upper())
        if not self.method.isalpha():
            raise InputError(f'"{self.method}" is not an HTTP method. Use one such as GET, POST or PUT.')
        origin_of(self.url)
        _checked(self.headers)

    def sent_to(self, url: str) -> Request:
        """This request for an address that a server gave. Its headers do not follow to another origin."""
        at_home = origin_of(url) == origin_of(self.url)
        kept = {name: value for name, value in self.headers.items() if at_home or name.lower() == "accept"}
        return replace(self, url=url, headers=kept)

    def with_headers(self, headers: Mapping[str, str]) -> Request:
        """This request with these headers, in place of any of the same name."""
        if not headers:
            return self
        kept = {name: value for name, value in self.headers.items() if header_in(headers, name) is None}
        return self.but(headers={**kept, **_checked(headers)})

    def with_body(self, template: TextTemplate, scope: Scope) -> Request:
        """This request with a JSON or XML body, and the content type for it."""
        format = template.format or evident_format(template.render(scope, "text")) or "json"
        body = Document(template.render(scope, format), format)
        content_type = XML_TYPE if format == "xml" else body.media_type
        return self.but(body=body.content).with_headers({"Content-Type": content_type})

    def but(self, **changes: Any) -> Request:
        """This request with changes that need no check, at a tenth of the cost of `replace`."""
        vars(changed := object.__new__(Request)).update(vars(self), **changes)
        return changed

    def in_envelope(self) -> Request:
        """A SOAP request as it leaves, with its envelope and its HTTP headers. Any other is unchanged."""
        if not (call := self.soap_call()):
            return self
        body, headers = enveloped(self.body, call), _checked(call.http_headers())
        whole = self.but(headers=headers, body=body, soap=call._replace(header=b"") if call.header else call)
        return whole.with_headers(self.headers)

    def soap_call(self) -> SoapCall | None:
        """The SOAP call that was declared, or that a body in an envelope implies."""
        if self.soap or not (opening := opening_of(self.body)).version:
            return self.soap
        return SoapCall(opening.version, element=opening.element)


def ignored_headers(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The option `headers` as an ignored one, if it has a header that follows from the body."""
    for name in names:
        if name.lower() in FRAMING:
            yield "headers", f"without {name}, which is worked out from the body"


@lru_cache(maxsize=256)
def check_header(name: str, value: str) -> None:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise InputError(f"{name!r} cannot be a header's name. Use letters, digits and hyphens.")
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
        raise InputError(f"the header {name} holds a line break or a control character. Remove it.")


def _checked(headers: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in headers.items():
        check_header(name, value)
    return headers


class _remembered(Generic[T]):  # noqa: N801
    """`cached_property`, less the one lock that Python 3.11 has all threads share."""

    def __init__(self, read: Callable[[Any], T]) -> None:
        self._read, self.__doc__ = read, read.__doc__

    def __get__(self, reply: Any, _: object = None) -> T:
        if reply is None:
            return cast(T, self)
        value = reply.__dict__[self._read.__name__] = self._read(reply)
        return value


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)

    def header(self, name: str) -> str | None:
        return header_in(self.headers, name)

    def with_headers_spelled(self, headers: Mapping[str, str]) -> Reply:
        """This reply with its headers under other names. What has been read of it is not read again."""
        vars(respelled := object.__new__(Reply)).update(vars(self), headers=headers)
        return respelled

    @_remembered
    def is_web_page(self) -> bool:
        """Going by the first tag, and by the label only if that is unclear: many APIs call anything HTML."""
        label = self.content_type.lower()
        if "html" not in label and (self.body[:1] in b"{[" or opening_of(self.body).version):
            return False
        is_utf16 = self.body.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
        start = self.body[:20_000].decode("utf-16" if is_utf16 else "utf-8-sig", "replace").lower()
        tag = (first := _FIRST_TAG.match(start)) and first[1]
        if tag and (_ONLY_HTML.fullmatch(tag) or (_ALSO_HTML.fullmatch(tag) and format_of(label) != "xml")):
            return True
        if "html" not in label or evident_format(start) == "json":
            return False
        return bool(re.search(r"</\w+>|<br\b", start)) and not (tag and is_well_formed(self.body.strip()))

    @_remembered
    def content_type(self) -> str:
        return self.header("Content-Type") or ""

    @_remembered
    def charset(self) -> str | None:
        """The one that the content type names, unless that is UTF-8."""
        found = _CHARSET.search(self.content_type)
        return found[1] if found else None

    def readable(self, is_soap: bool) -> Reply:
        """The reply with an MTOM package opened, and SOAP in UTF-8. Raises InputError if it is broken."""
        reply, label = self, self.content_type.lower()
        if is_multipart(label) and (is_soap or "xop+xml" in label):
            root = mtom_root(self.content_type, self.body)
            reply = Reply(self.status, root.headers, root.body)
        elif not self.body or not (is_soap or format_of(label) not in ("binary", None) or "text/" in label):
            return self
        if (document := reply.document).format == "binary" and reply.charset:
            raise InputError(f'its charset "{reply.charset}" is not known.')
        if reply is self and not (is_soap and (reply.charset or not opening_of(reply.body).version)):
            return self
        # Servers often name a charset by default, so an XML declaration that names one wins.
        document = (
            Document(reply.body, "xml") if declared_encoding(reply.body) else document.relabelled("xml")
        )
        headers = without_header(self.headers, "Content-Type")
        opened = Reply(self.status, {**headers, "Content-Type": "text/xml"}, document.utf8)
        return opened if reply is not self or opening_of(opened.body).version else self

    @property
    def words(self) -> str:
        """The start of the body, for a message. Of a web page, its title."""
        try:
            text = self.body[:100_000].decode(self.charset or "utf-8", "replace").strip()
        except (LookupError, UnicodeError):
            text = self.body[:100_000].decode(errors="replace").strip()
        title = re.search(r"<(?:title|h1)>([^<]*)", text, re.IGNORECASE)
        return (title[1] if title else "") if self.is_web_page else text

    @_remembered
    def fault(self) -> Fault | None:
        return fault_in(self.body)

    @_remembered
    def document(self) -> Document:
        """The body. In a charset that is not known it is just bytes."""
        options = {"encoding": self.charset} if self.charset else {}
        try:
            return Document(self.body, format_of(self.content_type) or "text", "reply", (), **options)
        except FlowError:
            return Document(self.body, "binary", "reply")

    def labelled(self, format: str | None) -> Reply:
        """Give the reply under the content type of this format, if one is given."""
        if not format or self.is_web_page:
            return self
        charset = f"; charset={self.charset}" if self.charset else ""
        others = without_header(self.headers, "Content-Type")
        return replace(self, headers={**others, "content-type": Document(b"", format).media_type + charset})

    @_remembered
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
    renews: bool = False  # Only the session had ended, so this is not one of the retry's attempts.
    is_final: bool = False  # Another attempt would end the same way.
    may_be_applied: bool = False  # The server failed, or the connection broke, once the request had left.

    @property
    def status(self) -> int | None:
        return self.reply.status if self.reply else None

    @property
    def message_of_a_write(self) -> str:
        """The message, with the doubt that only a write leaves."""
        return f"{self.message} The request may have been applied." if self.may_be_applied else self.message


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
