"""The loopback server that gives a test's canned replies, and the requests that it gets."""

from __future__ import annotations

import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from orchestrate.connectors.messages import check_header
from orchestrate.connectors.soap.envelopes import (
    XML_TYPE,
    SoapCall,
    enveloped,
    escaped,
    opening_of,
    unwrapped,
)
from orchestrate.data import Document, evident_format, local_name
from orchestrate.errors import InputError
from orchestrate.options import FLAG, TEXT, Options, choice, named, nested, option, unplaced, whole
from orchestrate.sandbox.listener import Listener
from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.wire import TENANT_PATH, Incoming, Outgoing, Received
from orchestrate.steps.http import METHODS
from orchestrate.testing.comparing import CONTENT, Content, shown

_MEDIA_TYPES = {
    "xml": XML_TYPE,
    "json": "application/json",
    None: "text/plain; charset=utf-8",
}


class SeenRequest(NamedTuple):
    """A request as the server got it. Its path leaves out the tenant, and its body any envelope."""

    method: str  # In capitals.
    path: str  # Without the query.
    query: Mapping[str, str]  # Its parameters, decoded.
    headers: Mapping[str, str]  # By their names in lower case.
    operation: str  # For SOAP, the payload's root without `_Request`.
    body: bytes  # For SOAP, what the envelope holds.

    @classmethod
    def of(cls, request: Received) -> SeenRequest:
        path = request.path.removeprefix(TENANT_PATH) or "/"
        headers = {name.lower(): value for name, value in request.headers.items()}
        operation = (request.operation or "").removesuffix("_Request")
        return cls(request.method, path, request.query, headers, operation, request.body)

    @property
    def json(self) -> Any:
        """The body, parsed as JSON with exact numbers."""
        return Document(self.body, "json").tree

    def __str__(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in self.query.items())
        return f"{self.method} {self.path}{query and '?'}{query} {self.operation}".strip()


class RequestPattern(Content):
    """A request, as a reply waits for it or a test expects it. What is left out may be anything."""

    shorthand = "path"

    method = option(choice(*METHODS), "Its method.", None)
    path = option(TEXT, "Its path, without `/ccx/service/TENANT`. A `*` stands for any text.", None)
    query = option(named(TEXT), "Query parameters that it has.", {})
    headers = option(named(TEXT), "Headers that it has.", {})
    operation = option(TEXT, "Its SOAP payload's root, with or without `_Request`.", None)

    def failures(self, seen: SeenRequest, what: str = "") -> Iterator[str]:
        yield from self.compare("method", seen.method.lower(), what)
        if self.path and not re.fullmatch(".*".join(map(re.escape, self.path.split("*"))), seen.path):
            yield from self.compare("path", seen.path, what)
        if self.operation != f"{seen.operation}_Request":
            yield from self.compare("operation", seen.operation, what)
        for option_name, actual in (("query", seen.query), ("headers", seen.headers)):
            for name, value in getattr(self, option_name).items():
                if (found := actual.get(name.lower() if option_name == "headers" else name)) != value:
                    detail = f"expected {shown(value)}, got {shown(found)}."
                    yield self.failure(option_name, f"{what}, {name}", detail)
        yield from self.content_failures(seen.body, f"{what}, body")


class CannedFault(Options):
    """A SOAP fault."""

    shorthand = "message"

    message = option(TEXT, "Its text.")
    code = option(TEXT, "`Client` rejects the records, and `Server` leaves them unknown.", "Client")
    detail = option(CONTENT, "The markup of its detail.", "")

    def payload(self) -> bytes:
        code, message = escaped(self.code), escaped(self.message)
        said = f"<faultcode>env:{code}</faultcode><faultstring>{message}</faultstring>"
        return b"<env:Fault>%b<detail>%b</detail></env:Fault>" % (said.encode(), self.detail)

    def mistakes(self) -> Iterator[str]:
        try:
            self.payload()
        except InputError as error:
            yield str(error)


class CannedReply(Options):
    """A canned reply. A request gets the first that fits it and is not used up."""

    shorthand = "status"

    when = option(nested(RequestPattern), "The requests that it fits. By default, all.", {})
    times = option(whole(), "By default once if a later reply has the same `when`, else always.", None)
    status = option(whole(200), "The HTTP status: 200, or 500 with a fault.", None)
    headers = option(named(TEXT), "Its headers. The content type follows from the body.", {})
    body = option(CONTENT, "Its body. For a SOAP request, a bare payload gets an envelope.", None)
    fault = option(nested(CannedFault), "Instead of `body`: a SOAP fault.", None)
    drop = option(FLAG, "Hang up without a reply.", False)

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("body", "fault", "drop", required=False)
        for name, value in self.headers.items():
            try:
                check_header(name, value)
            except InputError as error:
                yield str(error)

    def content(self, soap_version: str) -> bytes:
        if self.fault:
            return enveloped(self.fault.payload(), SoapCall())
        body = self.body or b""
        is_payload = soap_version and opening_of(body).element
        return enveloped(body, SoapCall(soap_version)) if is_payload else body


class ReplyServer(Listener):
    """Gives canned replies for the length of a `with` block, and takes any password."""

    username, password = "demo@sandbox", "demo"

    def __init__(self, replies: Sequence[CannedReply]) -> None:
        super().__init__(0, Settings(), self._answer)
        self.url = f"http://127.0.0.1:{self.port}{TENANT_PATH}"
        self.requests: list[SeenRequest] = []
        self.unmatched: list[SeenRequest] = []
        self.uses: Counter[CannedReply] = Counter()
        self._lock = threading.Lock()
        whens = [unplaced(reply.given.get("when")) for reply in replies]
        self._limits = {
            reply: reply.times or (1 if whens[index] in whens[index + 1 :] else float("inf"))
            for index, reply in enumerate(replies)
        }

    def _answer(self, call: Incoming) -> Outgoing:
        body, opening = call.body, opening_of(call.body)
        with suppress(InputError):
            body = unwrapped(body) or body
        operation = local_name(opening.element) if opening.version else None
        got = Received(call.method, unquote(call.path), call.query, operation, dict(call.headers), body, None)
        reply = self._reply_to(SeenRequest.of(got))
        call.drop_reply = reply.drop
        content = reply.content(opening.version)
        media_type = _MEDIA_TYPES[evident_format(content)]
        return Outgoing(content, media_type, reply.status or (500 if reply.fault else 200), reply.headers)

    def _reply_to(self, request: SeenRequest) -> CannedReply:
        with self._lock:
            self.requests.append(request)
            for reply, limit in self._limits.items():
                if self.uses[reply] < limit and not any(reply.when.failures(request)):
                    self.uses[reply] += 1
                    return reply
            self.unmatched.append(request)
        return CannedReply(status=400, body="No reply of the test fits this request.")
