"""The soap step."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, proxy

from orchestrate.batching import well_formed
from orchestrate.connectors import Client, Connection, Reply, Request, SoapCall, Verdict, Wsdl, redact_url
from orchestrate.connectors.soap.envelopes import bare, opening_of
from orchestrate.connectors.urls import is_absolute, without_wsdl
from orchestrate.connectors.workday.conventions import VALIDATE_ONLY, WD, address_for, is_import
from orchestrate.data import Document
from orchestrate.engine.context import Context
from orchestrate.errors import FlowError, InputError, StepError
from orchestrate.options import EXPRESSION, TEMPLATE, TEXT, Kind, beside_flow, choice, named, option
from orchestrate.steps.request import Prepared, RequestStep

_FROM_THE_SERVICE = "service"
_wsdls: WeakKeyDictionary[Client, dict[str | Path, Wsdl]] = WeakKeyDictionary()
_loading = threading.Lock()


def _location(value: Any) -> str | Path:
    is_remote = isinstance(value, str) and (is_absolute(value) or value == _FROM_THE_SERVICE)
    location = TEXT.convert(value) if is_remote else beside_flow(value)
    if isinstance(location, Path) and not location.is_file():
        raise ValueError(f"there is no file {location}.")
    return location


def _argument(value: Any) -> Any:
    if isinstance(value, Mapping):
        return named(ARGUMENT).convert(value)
    return [_argument(member) for member in value] if isinstance(value, list) else EXPRESSION.convert(value)


WSDL = Kind("path, URL or `service`", {"type": "string"}, _location)
ARGUMENT: Kind[Any] = Kind("expressions, nested", {}, _argument)


class Soap(RequestStep, keyword="soap"):
    """Make a SOAP call. The body is the payload; the envelope and the credentials go on as it leaves.

    `response` is the reply's payload. For a Workday import, `handle` is what `await_import` takes.
    """

    wsdl = option(
        WSDL, "The WSDL to check requests against; `service` fetches it from the service's own URL.", None
    )
    operation = option(TEXT, "The WSDL's operation, if the payload's root does not tell.", None)
    arguments = option(named(ARGUMENT), "Instead of `body`: build the payload from these and the WSDL.", None)
    service = option(
        TEXT, "The Workday service, such as `Recruiting`, that follows the tenant in the URL.", None
    )
    version = option(TEXT, "The Workday version, if not the payload's `wd:version`.", None)
    validate_only = option(EXPRESSION, "If true, Workday checks the import and stores nothing.", None)
    soap_version = option(choice("1.1", "1.2"), "By default the WSDL's, else 1.1.", None)
    action = option(TEXT, "The SOAPAction, if not the WSDL's.", None)
    soap_header = option(TEMPLATE, "Entries for the SOAP header.", None)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("body" if "text" not in self.given else "text", "arguments")
        if self.arguments is not None and not (self.wsdl and self.operation):
            yield "give wsdl and operation, from which arguments become a payload."

    def is_evident_read(self) -> bool:
        """Not by the operation's name: only Workday's `Get_*` are known to change nothing."""
        source = self.text.source if self.text else None
        return isinstance(source, str) and opening_of(source.encode()).element.startswith(f"{WD}Get_")

    def response(self, reply: Reply) -> Document:
        return reply.payload

    def prepare(self, context: Context, connection: Connection) -> Prepared:
        scope, document = context.scope, self.document(context, "xml")
        address = {"url": self.rendered_url(context), "service": self.service, "version": self.version}
        wsdl = self._wsdl(context, connection, document, address)
        if wsdl is not None and self.arguments is not None:
            payload = wsdl.payload(self.operation or "", _evaluated(self.arguments, context))
            document = Document(payload, "xml")
        request = soap_request(
            connection,
            document.utf8 if document is not None else b"",
            operation=self.operation,
            wsdl=wsdl,
            headers=self.rendered_headers(context),
            validate_only=self.validate_only is not None and self.validate_only.holds(scope),
            soap_version=self.soap_version,
            action=self.action,
            soap_header=self.soap_header.render(scope, "xml").encode() if self.soap_header else b"",
            **address,
        )
        return Prepared(request, "xml", wsdl.check if wsdl else None)

    def _wsdl(
        self, context: Context, connection: Connection, document: Document | None, address: Any
    ) -> Wsdl | None:
        clients, location = context.session.clients, self.wsdl
        if location == _FROM_THE_SERVICE:
            payload = document.utf8 if document is not None else b"<_/>"
            location = f"{soap_request(connection, payload, **address).url}?wsdl"
        if isinstance(location, str):
            location = clients.routed(location)
        client = clients.of(self.declared_connection(context))
        return None if location is None else load_wsdl(location, client)


def _evaluated(value: Any, context: Context) -> Any:
    if isinstance(value, dict):
        return {name: _evaluated(member, context) for name, member in value.items()}
    if isinstance(value, list):
        return [_evaluated(member, context) for member in value]
    return value.evaluate(context.scope)


def soap_request(
    connection: Connection,
    payload: bytes,
    *,
    url: str | None = None,
    service: str | None = None,
    version: str | None = None,
    operation: str | None = None,
    wsdl: Wsdl | None = None,
    headers: Mapping[str, str] | None = None,
    validate_only: bool = False,
    soap_version: str | None = None,
    action: str | None = None,
    soap_header: bytes = b"",
) -> Request:
    """Build the request for a payload, bare or in an envelope. Only the payload's first tags are read."""
    payload = bare(payload)
    opening = opening_of(payload)
    if not (opening.element or opening.version):
        cause = well_formed(payload, "xml") or ["it cannot be read."]
        raise InputError(f"a SOAP payload must be XML. This is {cause[0]}")
    if soap_header and (problems := well_formed(b"<Header>%b</Header>" % bare(soap_header), "xml")):
        raise InputError(f"the SOAP header is {problems[0]}")
    if validate_only and not is_import(opening.element):
        raise FlowError("validate_only is for Workday imports. Another operation may store what it is sent.")
    soap_version = opening.version or soap_version
    if wsdl is None:
        call = SoapCall(soap_version or "1.1", element=opening.element)
    else:
        call = wsdl.call_for(opening.element, operation, soap_version)
    call = call._replace(action=call.action if action is None else action, header=bare(soap_header))
    target = address_for(payload, without_wsdl(connection.url_for(url)), service, version)
    asked = {VALIDATE_ONLY: "1"} if validate_only else {}
    return Request("POST", target, {**(headers or {}), **asked}, payload, call)


def load_wsdl(location: str | Path, client: Client | None = None) -> Wsdl:
    """Read a WSDL from a file or a URL, once for each client."""
    client = client or Client(Connection())
    with _loading:
        known = _wsdls.setdefault(client, {})
        if location not in known:
            # A weak reference, or the cache would keep its own key alive.
            known[location] = Wsdl.load(location, partial(_download, proxy(client)))
        return known[location]


def _download(client: Client, url: str) -> bytes:
    attempt = client.attempt(Request("GET", url))
    if attempt.verdict is not Verdict.DELIVERED or attempt.reply is None:
        raise StepError(f"the WSDL cannot be fetched. {attempt.message}", redact_url(url), code="wsdl")
    return attempt.reply.body
