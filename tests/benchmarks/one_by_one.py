"""One request for each record, 8 at a time, to a server that answers at once."""

import asyncio
import re
import sys
import threading
from contextlib import contextmanager

from timing import HERE, ORCHESTRATE, Contender, report

FIELDS = ("id", "name", "unit", "pay")
TEMPLATES = {
    "json": "{" + ", ".join(f'"{name}": "{{{{item.{name}}}}}"' for name in FIELDS) + "}",
    "soap": "<Put_Person>" + "".join(f"<{n}>{{{{item.{n}}}}}</{n}>" for n in FIELDS) + "</Put_Person>",
}
FLOW = """name: people
inputs: {{source: {{type: file}}}}
steps:
  - loop: Load
    items: inputs.source.iterator()
    {key}
    concurrency: 8
    steps:
      - {step}: Put
        url: {url}
        text: {{file: {template}}}
"""
_SOAP_REPLY = (
    b'<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>'
    b"<Put_Person_Response><id>1</id></Put_Person_Response></e:Body></e:Envelope>"
)
_REFUSAL = b"HTTP/1.1 422 No\r\nContent-Type: text/plain\r\nContent-Length: 14\r\n\r\nA closed unit."


def run(bench, kinds=TEMPLATES):
    records, source = bench.scaled(5000), bench.folder / "people.csv"
    rows = (f"E{n:07},Person {n},U{n % 50},{1000 + n}.50\n" for n in range(records))
    source.write_text(",".join(FIELDS) + "\n" + "".join(rows))
    with instant_server() as (url, received):

        def write_what_arrived(out, result):
            if (accepted := result["loops"][0]["accepted"]) != records:
                sys.exit(f"{accepted:,} of {records:,} records were accepted.")
            values = (b" ".join(re.findall(rb"E\d+|Person \d+|U\d+|\d+\.50", body)) for body in received)
            (out / "people.txt").write_bytes(b"\n".join(sorted(values)))
            received.clear()

        for kind in kinds:
            script = [sys.executable, HERE / "requests_script.py", kind, source, url]
            contenders = [
                Contender(
                    "`requests_script`", [*script, bench.folder / "home/state"], write_what_arrived, True
                ),
                *(Contender(*way, write_what_arrived) for way in _ways(kind, source, url)),
            ]
            report(f"{records:,} one-record requests, {kind}", bench.race(contenders))


def _ways(kind, source, url):
    template = source.with_name("person.json" if kind == "json" else "person.xml")
    template.write_text(TEMPLATES[kind])
    for title, key in (("keyed", "item.id"), ("keyless", "")):
        options = ["--size", "1", "--concurrency", "8", "--header", "", "--footer", "", "--json"]
        options += ["--soap"] * (kind == "soap") + ["--key", key] * bool(key)
        yield (
            f"`batch`, {title}",
            [*ORCHESTRATE, "batch", source, "--template", template, "--post", url, *options],
        )
        flow, step = source.with_name(f"{kind}-{title}.yaml"), "http" if kind == "json" else "soap"
        flow.write_text(FLOW.format(key=key and f"key: {key}", step=step, url=url, template=template.name))
        yield f"YAML `loop`, {title}", [*ORCHESTRATE, "run", flow, "--input", f"source={source}", "--json"]


@contextmanager
def instant_server(refusing=None):
    """Give a URL, and the list that gathers the bodies posted to it, but those that hold `refusing`."""
    received, loop = [], asyncio.new_event_loop()

    class Answering(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.read = transport, b""

        def data_received(self, data):
            self.read += data
            head, ended, body = self.read.partition(b"\r\n\r\n")
            if ended and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
                self.read = b""
                if refusing and refusing in body:
                    self.transport.write(_REFUSAL)
                    return
                received.append(body)
                kind, reply = (
                    (b"text/xml", _SOAP_REPLY) if b"xml" in head else (b"application/json", b'{"id": 1}')
                )
                fields = b"Content-Type: %b\r\nContent-Length: %d\r\n" % (kind, len(reply))
                self.transport.write(b"HTTP/1.1 200 OK\r\n%b\r\n%b" % (fields, reply))

    server = loop.run_until_complete(loop.create_server(Answering, "127.0.0.1", 0))
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/people", received
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        loop.close()
