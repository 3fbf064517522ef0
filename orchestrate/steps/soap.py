"""The soap step, and await_import, which reads the result of a Workday import that it sent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

from orchestrate.batching import well_formed
from orchestrate.connectors import (
    Connection,
    Reply,
    Request,
    SoapCall,
    Wsdl,
)
from orchestrate.connectors.jobs import JobOptions
from orchestrate.connectors.soap.envelopes import bare, opening_of
from orchestrate.connectors.urls import without_wsdl
from orchestrate.connectors.workday.conventions import VALIDATE_ONLY, WD, address_for, is_import
from orchestrate.connectors.workday.imports import WorkdayImport
from orchestrate.connectors.wsdls import FROM_THE_SERVICE, WSDL, load_wsdl
from orchestrate.data import Document, to_text
from orchestrate.engine.calls.jobs import await_job
from orchestrate.engine.context import Context
from orchestrate.engine.step import ON_A_WRITE, Step
from orchestrate.errors import FlowError, InputError
from orchestrate.ledger.entries import WriteEntry
from orchestrate.options import (
    EXPRESSION,
    TEMPLATE,
    TEXT,
    Kind,
    Where,
    choice,
    given_with,
    named,
    option,
)
from orchestrate.steps.request import RequestStep
from orchestrate.steps.request_model import Prepared, made_as


def _argument(value: Any) -> Any:
    if isinstance(value, Mapping):
        return named(ARGUMENT).convert(value)
    return [_argument(member) for member in value] if isinstance(value, list) else EXPRESSION.convert(value)


ARGUMENT: Kind[Any] = Kind("expressions, nested", {}, _argument)


_ON_A_PAYLOAD = Where(
    "on a payload that has no envelope yet",
    lambda step, _: not (step.text and opening_of(str(step.text.source).encode()).version),
)


class Soap(RequestStep, keyword="soap"):
    """Make a SOAP call. The body is the payload; the envelope and the credentials go on as it leaves.

    `response` is the reply's payload. For a Workday import, `handle` is what `await_import` takes.
    """

    wsdl = option(
        WSDL, "The WSDL to check requests against; `service` fetches it from the service's own URL.", None
    )
    operation = option(
        TEXT, "The WSDL's operation, if the payload's root does not tell.", None, only=given_with("wsdl")
    )
    arguments = option(named(ARGUMENT), "Instead of `body`: build the payload from these and the WSDL.", None)
    service = option(
        TEXT, "The Workday service, such as `Recruiting`, that follows the tenant in the URL.", None
    )
    version = option(TEXT, "The Workday version, if not the payload's `wd:version`.", None)
    validate_only = option(
        EXPRESSION, "If true, Workday checks the import and stores nothing.", None, only=ON_A_WRITE
    )
    soap_version = option(choice("1.1", "1.2"), "By default the WSDL's, else 1.1.", None, only=_ON_A_PAYLOAD)
    action = option(TEXT, "The SOAPAction, if not the WSDL's.", None)
    soap_header = option(TEMPLATE, "Entries for the SOAP header.", None)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        yield from self.one_of("body" if "text" not in self.given else "text", "arguments")
        if self.arguments is not None and not (self.wsdl and self.operation):
            yield "give wsdl and operation, from which arguments become a payload."

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        if self.text:
            yield from self._ignored_for(opening_of(str(self.text.source).encode()).element)
        if self.response_format not in (None, "xml", "text"):
            yield "response_format", "on an http step, since a SOAP reply is XML"
        if self.action is not None and "soapaction" in map(str.lower, self.headers):
            yield "action", "with no SOAPAction among `headers`"

    def _ignored_for(self, element: str) -> Iterator[tuple[str, str]]:
        """The options that have no effect on a payload with this root."""
        if self.results and is_import(element):
            yield "results", "on a call that is no Workday import, since its own messages settle one"
        if self.version and element and not (self.service or element.startswith(WD)):
            yield "version", "on a call to Workday"

    def is_evident_read(self) -> bool:
        """Not by the operation's name: only Workday's `Get_*` are known to change nothing."""
        source = self.text.source if self.text else None
        return isinstance(source, str) and opening_of(source.encode()).element.startswith(f"{WD}Get_")

    def response(self, reply: Reply) -> Document:
        return reply.payload

    def body_of(self, document: Document) -> bytes:
        return bare(document.utf8)

    def prepare(self, context: Context, connection: Connection) -> Prepared:
        scope, document = context.scope, self.document(context, "xml")
        payload = self.body_of(document) if document is not None else b""
        url = without_wsdl(connection.url_for(self.rendered_url(context)))
        wsdl = self._wsdl(context, payload, url)
        if wsdl is not None and self.arguments is not None:
            payload = wsdl.payload(self.operation or "", _evaluated(self.arguments, context))
        header = self.soap_header.render(scope, "xml").encode() if self.soap_header else b""
        call, headers = self._call(payload, wsdl, bare(header)), self.rendered_headers(context)
        for name, where in self._ignored_for(opening_of(payload).element):
            if context.session.number == 1:  # A run that was started with it can still be finished.
                raise FlowError(f"{name} would be ignored here. It applies only {where}.", self.place)
        if self.validate_only is not None and self.validate_only.holds(scope):
            if not is_import(opening_of(payload).element):
                raise FlowError(
                    "validate_only is for Workday imports. Another operation may store what it is sent."
                )
            headers[VALIDATE_ONLY] = "1"
        request = Request(
            "POST", address_for(payload, url, self.service, self.version, wsdl), headers, payload, call
        )
        return Prepared(request, "xml", wsdl.check if wsdl else None, made_as(document))

    def _call(self, payload: bytes, wsdl: Wsdl | None, header: bytes) -> SoapCall:
        """Tell how to send a payload, bare or in an envelope. Only its first tags are read."""
        opening = opening_of(payload)
        if not (opening.element or opening.version):
            cause = well_formed(payload, "xml") or ["it cannot be read."]
            raise InputError(f"a SOAP payload must be XML. This is {cause[0]}")
        if header and (problems := well_formed(b"<Header>%b</Header>" % header, "xml")):
            raise InputError(f"the SOAP header is {problems[0]}")
        version = opening.version or self.soap_version
        plain = SoapCall(version or "1.1", element=opening.element)
        call = wsdl.call_for(opening.element, self.operation, version) if wsdl else plain
        return call._replace(action=call.action if self.action is None else self.action, header=header)

    def _wsdl(self, context: Context, payload: bytes, url: str) -> Wsdl | None:
        clients, location = context.session.clients, self.wsdl
        if location == FROM_THE_SERVICE:
            location = f"{address_for(payload, url, self.service, self.version, None)}?wsdl"
        if isinstance(location, str):
            location = clients.routed(location)
        if location is None:
            return None
        return load_wsdl(location, clients.of(self.declared_connection(context)), context.session.clock)


class AwaitImport(Step, keyword="await_import"):
    """Poll a Workday import until it ends, and settle its records from its messages.

    Rejected records do not make the step fail; an outcome that stays unknown does. Each of `messages`
    has a `severity`, a `text`, a `line` and an `identifier`.
    """

    waits_as_fiber = True

    handle = option(EXPRESSION, "The `handle` output of the step that sent the import.")
    deadline: Any = JobOptions.options["deadline"]
    interval: Any = JobOptions.options["interval"]

    def output_names(self) -> Set[str] | None:
        return {"status", "messages", "header", "accepted", "rejected", "unknown", "notSent"}

    def only_awaits(self, write: Step) -> bool:
        return self.when is None and self.handle.tree.path == ("data", write.name, "handle")

    def run(self, context: Context) -> Mapping[str, Any]:
        outputs, counts = await_job(context, self._write(context), self._job)
        return {"status": "", "messages": [], "header": "", **outputs, **counts}

    @cached_property
    def _job(self) -> WorkdayImport:
        job = WorkdayImport()
        job.deadline, job.interval = self.deadline, self.interval
        return job

    def _write(self, context: Context) -> WriteEntry:
        journal, handle = context.session.journal, to_text(self.handle.evaluate(context.scope)).strip()
        part = context.current and context.current.part
        own = journal.writes_in(part.loop, part.batch, [part.number]) if part and handle else []
        found = [write for write in own if handle in (write.receipt, write.address)]
        found = found or (journal.find(WriteEntry, receipt=handle) if handle else [])
        found = found or journal.find(WriteEntry, address=handle)
        if not (found := [write for write in found if write.job == WorkdayImport.kind or not write.pending]):
            cause = f'"{handle[:80]}" is not the handle of an import that this run sent.'
            raise InputError(cause, self.handle.place)
        # Should a server give one receipt twice, this batch's own write is the one meant.
        mine = context.current.part.address + "/" if context.current else ""
        return max(found, key=lambda write: (write.address.startswith(mine), write.pending))


def _evaluated(value: Any, context: Context) -> Any:
    if isinstance(value, dict):
        return {name: _evaluated(member, context) for name, member in value.items()}
    if isinstance(value, list):
        return [_evaluated(member, context) for member in value]
    return value.evaluate(context.scope)
