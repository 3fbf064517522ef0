"""The loopback server that gives a test's canned replies."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from orchestrate.connectors.messages import check_header, header_in
from orchestrate.connectors.soap.envelopes import SoapCall, enveloped, escaped, opening_of, unwrapped
from orchestrate.data.xml_tree import local_name
from orchestrate.errors import InputError
from orchestrate.options import FLAG, TEXT, Options, named, nested, option, unplaced, whole
from orchestrate.testing.contents import CONTENT
from orchestrate.testing.traffic import TENANT_PATH, Request, Seen

_MEDIA_TYPES = {b"<": "text/xml; charset=utf-8", b"{": "application/json", b"[": "application/json"}


class Fault(Options):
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


class Reply(Options):
    """A canned reply. A request gets the first that fits it and is not used up."""

    shorthand = "status"

    when = option(nested(Request), "The requests that it fits. By default, all.", {})
    times = option(whole(), "By default once if a later reply has the same `when`, else always.", None)
    status = option(whole(200), "The HTTP status: 200, or 500 with a fault.", None)
    headers = option(named(TEXT), "Its headers. The content type follows from the body.", {})
    body = option(CONTENT, "Its body. For a SOAP request, a bare payload gets an envelope.", None)
    fault = option(nested(Fault), "Instead of `body`: a SOAP fault.", None)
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


def _seen(method: str, target: str, headers: Mapping[str, str], body: bytes) -> Seen:
    parts, opening = urlsplit(target), opening_of(body)
    with suppress(InputError):
        body = unwrapped(body) or body
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    operation = local_name(opening.element) if opening.version else None
    return Seen.of(method, unquote(parts.path), query, headers, operation, body)


class StandIn(ThreadingHTTPServer):
    """Serves for the length of a `with` block, as a tenant would, and takes any password."""

    request_queue_size = 128
    username, password = "demo@sandbox", "demo"

    def __init__(self, replies: Sequence[Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{TENANT_PATH}"
        self.requests: list[Seen] = []
        self.unmatched: list[Seen] = []
        self.uses: Counter[Reply] = Counter()
        self._lock = threading.Lock()
        whens = [unplaced(reply.given.get("when")) for reply in replies]
        self._limits = {
            reply: reply.times or (1 if whens[index] in whens[index + 1 :] else float("inf"))
            for index, reply in enumerate(replies)
        }

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def reply_to(self, request: Seen) -> Reply:
        with self._lock:
            self.requests.append(request)
            for reply, limit in self._limits.items():
                if self.uses[reply] < limit and not any(reply.when.failures(request)):
                    self.uses[reply] += 1
                    return reply
            self.unmatched.append(request)
        return Reply(status=400, body="No reply of the test fits this request.")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.reply_to(_seen(self.command, self.path, dict(self.headers), body))
        if reply.drop:
            self.close_connection = True
            return
        content = reply.content(opening_of(body).version)
        headers = {**reply.headers, "Content-Length": str(len(content))}
        if header_in(headers, "Content-Type") is None:
            headers["Content-Type"] = _MEDIA_TYPES.get(content.lstrip()[:1], "text/plain; charset=utf-8")
        self.send_response_only(reply.status or (500 if reply.fault else 200))
        for name, value in headers.items():
            self.send_header(name, value.encode().decode("latin-1"))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def handle(self) -> None:
        with suppress(OSError):  # A client may give up.
            super().handle()

    def log_message(self, format: str, *arguments: Any) -> None:
        """What arrived is in `requests`."""
