"""HTTP/1.1 on one connection: reads requests and writes answers."""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qsl

from orchestrate.sandbox import soap
from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.wire import ErrorReply, Incoming, Outgoing
from orchestrate.system import IS_WINDOWS

HOST = "127.0.0.1"
DRAIN_SECONDS = 5
_STOP_CHECK_SECONDS = 0.01


class Listener(ThreadingTCPServer):
    """Serves on 127.0.0.1 for the length of a `with` block."""

    allow_reuse_address = not IS_WINDOWS  # There it would let a second sandbox share the port.
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, port: int, settings: Settings, answer: Callable[[Incoming], Outgoing]) -> None:
        super().__init__((HOST, port), _SocketHandler)
        self.settings = settings
        self.answer = answer
        self.port = self.server_address[1]
        self.connections: set[socket.socket] = set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[_STOP_CHECK_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _SocketHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # A client may vanish at any moment.
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: object) -> None:
        """Says nothing: a request line can hold a secret."""

    def _exchange(self) -> None:
        try:
            call = self._read()
        except ErrorReply as refusal:
            self._refuse_unread(refusal.answer)
            return
        due = time.monotonic() + self.server.settings.delay
        answer = self.server.answer(call)
        if (remaining := due - time.monotonic()) > 0:
            time.sleep(remaining)
        if call.drop_reply:
            self.close_connection = True
        else:
            self._write(answer)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _exchange  # noqa: N815

    def _read(self) -> Incoming:
        if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
            body = self._read_chunks()
        else:
            body = self._read_part(self.headers.get("Content-Length", "0").strip(), 10)
        path, _, query = self.path.partition("?")
        # Links keep the name that the client used, so that they stay on its origin.
        host = "localhost" if self.headers.get("Host", "").startswith("localhost:") else HOST
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        return Incoming(
            self.command, f"http://{host}:{self.server.port}", path, parameters, self.headers, body
        )

    def _read_chunks(self) -> bytes:
        body = bytearray()
        while chunk := self._read_part(self._line().partition(";")[0], 16, len(body)):
            body += chunk
            self._line()
        while self._line():  # Trailers.
            pass
        return bytes(body)

    def _line(self) -> str:
        return self.rfile.readline(1024).decode("latin-1").strip()

    def _read_part(self, length: str, base: int, read_before: int = 0) -> bytes:
        if not re.fullmatch("[0-9]{1,18}" if base == 10 else "[0-9a-fA-F]{1,15}", length):
            raise soap.invalid("The request does not state a readable length.", 400)
        size, limit = int(length, base), self.server.settings.max_request_bytes
        if read_before + size > limit:
            raise soap.invalid(f"The request is larger than the limit of {limit:,} bytes.", 413)
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    def _refuse_unread(self, answer: Outgoing) -> None:
        """Answer, then drain the request: closing on unread bytes would reset the connection."""
        answer.headers = {"Connection": "close"}
        self._write(answer)
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(DRAIN_SECONDS)
        while self.connection.recv(2**16):
            pass

    def _write(self, answer: Outgoing) -> None:
        self.send_response_only(answer.status)
        is_typed = "content-type" in map(str.lower, answer.headers)
        headers = {} if is_typed else {"Content-Type": answer.content_type}
        for name, value in {**headers, **answer.headers, "Content-Length": str(len(answer.body))}.items():
            self.send_header(name, value.encode().decode("latin-1"))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer.body)
