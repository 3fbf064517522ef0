"""A scriptable HTTP server on the loopback interface, which logs every request.

with Server(Answer(429, headers={"Retry-After": "1"}), DROP, {"ok": True}) as server:
    ...  # send to server.url
assert [request.path for request in server.requests] == [...]
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

DROP = object()  # Read the request, then close the connection without a word.
STALL = object()  # Read the request, then stay silent until the server stops.

SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    port: int  # The client's: requests with the same port shared a connection.

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    """A reply. A dict or a list is sent as JSON, and text that starts with < as XML."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    delay: float = 0  # Seconds before the reply starts.
    drip: float = 0  # Seconds between the bytes of the reply, its headers included.
    hang_up: bool = False  # Close the connection afterwards, without having said so.

    def wire(self, with_body):
        if isinstance(self.body, dict | list):
            body, kind = json.dumps(self.body).encode(), "application/json"
        else:
            body = self.body.encode() if isinstance(self.body, str) else self.body
            kind = "text/xml; charset=utf-8" if body.startswith(b"<") else "text/plain"
        headers = {"Content-Type": kind, "Content-Length": len(body), **self.headers}
        lines = [f"{name}: {value}\r\n" for name, value in headers.items() if value is not None]
        head = f"HTTP/1.1 {self.status} Scripted\r\n{''.join(lines)}\r\n".encode()
        return head + body if with_body else head


def soap(payload, status=200):
    """A SOAP 1.1 reply around this payload."""
    return Answer(
        status, f'<env:Envelope xmlns:env="{SOAP_11}"><env:Body>{payload}</env:Body></env:Envelope>'
    )


def soap_fault(code, message, detail="", status=500):
    parts = f"<faultcode>env:{code}</faultcode><faultstring>{message}</faultstring><detail>{detail}</detail>"
    return soap(f"<env:Fault>{parts}</env:Fault>", status)


def unused_url():
    """A loopback address where nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        received = Received(self.command, self.path, self.headers, body, self.client_address[1])
        answer, stopping = self.server.answer(received), self.server.stopping
        if answer is STALL:
            stopping.wait()
        if answer is STALL or answer is DROP:
            self.close_connection = True
            return
        stopping.wait(answer.delay)
        wire = answer.wire(with_body=self.command != "HEAD")
        step = 1 if answer.drip else len(wire)
        for start in range(0, len(wire), step):
            self.wfile.write(wire[start : start + step])
            stopping.wait(answer.drip)
        self.close_connection = self.close_connection or answer.hang_up

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = serve  # noqa: N815

    def handle(self):
        with suppress(OSError):  # Clients that give up or refuse our certificate are part of the tests.
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Gives the scripted answers in order, and the last one from then on.

    An answer is an Answer, a status, a body, DROP, STALL, or a function from a Received to one of those.
    `tls` is a server-side ssl.SSLContext.
    """

    request_queue_size = 128

    def __init__(self, *script, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.script = list(script) or [200]
        self.requests = []
        self.hung_up = threading.Event()  # Set whenever a connection has been closed.
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._connections = set()

    def answer(self, received):
        with self._lock:
            self.requests.append(received)
            answer = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if callable(answer):
            answer = answer(received)
        if isinstance(answer, Answer) or answer is DROP or answer is STALL:
            return answer
        return Answer(answer) if isinstance(answer, int) else Answer(200, answer)

    def process_request(self, request, client_address):
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        self._connections.discard(request)
        super().shutdown_request(request)
        self.hung_up.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        for connection in list(self._connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        self.server_close()


def sign_in_to(sandbox, monkeypatch):
    """Set the variables by which a flow finds Workday."""
    for name in ("url", "username", "password"):
        monkeypatch.setenv(f"WORKDAY_{name.upper()}", getattr(sandbox, name))
