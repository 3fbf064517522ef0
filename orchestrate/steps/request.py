"""What the http and soap steps share."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from http import HTTPStatus
from typing import Any, NamedTuple

from orchestrate.batching import Check, schema_check, well_formed
from orchestrate.connectors import Connection, Paging, Reply, Request, Results, Retry
from orchestrate.connectors.jobs import JOB, Receipt, automatic_jobs
from orchestrate.connectors.urls import is_absolute
from orchestrate.connectors.workday.conventions import is_read, is_validate_only
from orchestrate.connectors.workday.lookup import Lookup
from orchestrate.connectors.workday.shapes import saves_a_draft
from orchestrate.data import Document
from orchestrate.engine.calls.call import read
from orchestrate.engine.calls.jobs import await_job
from orchestrate.engine.calls.web import WebCall, asking, reply_of
from orchestrate.engine.calls.write import counts_of, lost_reply, write
from orchestrate.engine.context import Context
from orchestrate.engine.outputs import Outputs
from orchestrate.engine.step import Step
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.ledger.entries import NO_USABLE_REPLY
from orchestrate.options import (
    DURATION,
    EXPRESSION,
    FLAG,
    PATH,
    TEMPLATE,
    TEXT,
    choice,
    named,
    nested,
    option,
)
from orchestrate.outcomes import Judgement, Outcome
from orchestrate.steps.template import FORMAT, as_document, rendered

_NO_CONNECTION = Connection()
_schema_check = cache(schema_check)
_NEVER_CALLED = "https://unset.invalid/ccx/service/tenant"


class Prepared(NamedTuple):
    request: Request
    format: str  # Of its body.
    check: Check | None = None


class RequestStep(Step):
    connection = option(TEXT, "The connection to use. Not needed where the flow has just one.", None)
    url = option(TEMPLATE, "A path under the connection's URL, or a full URL.", None)
    headers = option(named(TEMPLATE), "HTTP headers. Credentials belong on the connection.", {})
    body = option(EXPRESSION, "What to send: a batch, a document or a value.", None)
    text = option(TEMPLATE, "Instead of `body`: a template for it.", None)
    schema = option(PATH, "An XSD file that the body must be valid against.", None)
    effect = option(choice("read", "write"), "Whether it changes anything, where that cannot be told.", None)
    safe_to_repeat = option(FLAG, "Sending it twice does no harm, so an unknown outcome is retried.", False)
    every_run = option(FLAG, "The same request is meant to go on every run, as a notification is.", False)
    results = option(nested(Results), "How the reply tells each record's outcome.", None)
    job = option(JOB, "The reply is a receipt: poll until the job ends, and settle each record.", None)
    lookup = option(
        nested(Lookup), "How `resume` and `retry` can settle unknown records by their `key`.", None
    )
    lookup_after = option(
        DURATION, "How old a write must be before a record that is not found counts as unsent.", "10m"
    )
    paging = option(nested(Paging), "Read all the pages. The output is then `iterator`, their records.", None)
    response_format = option(FORMAT, "The reply's format, if its content type does not tell.", None)
    fail_on_status = option(
        FLAG, "Whether a refusal fails the step. Its records count as refused either way.", True
    )
    retry = option(nested(Retry), "How it is tried again, if not as its connection says.", None)
    timeout = option(DURATION, "How long one attempt may take, if not as its connection says.", None)

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("body", "text", required=False)
        if self.paging and self.effect == "write":
            yield "paging only reads. Remove effect."

    @property
    def writes(self) -> bool:
        return self.effect == "write" or not (self.effect or self.paging or self.is_evident_read())

    def is_evident_read(self) -> bool:
        """Whether its options alone show that it changes nothing. Else the request itself decides."""
        raise NotImplementedError

    def prepare(self, context: Context, connection: Connection) -> Prepared:
        raise NotImplementedError

    def response(self, reply: Reply) -> Document:
        return reply.document

    def output_names(self) -> Set[str] | None:
        written = {"handle", "accepted", "rejected", "unknown", "notSent"} | ({"job"} if self.job else set())
        return {"iterator"} if self.paging else {"response", "status", "headers", "fault", *written}

    def document(self, context: Context, format: str | None) -> Document | None:
        if self.text is not None:
            return rendered(self.text, format, context)
        return None if self.body is None else as_document(self.body.evaluate(context.scope))

    def rendered_headers(self, context: Context) -> dict[str, str]:
        return {name: value.render(context.scope, "header") for name, value in self.headers.items()}

    def rendered_url(self, context: Context) -> str:
        return self.url.render(context.scope, "url").strip() if self.url else ""

    def run(self, context: Context) -> Mapping[str, Any]:
        declared = self.declared_connection(context)
        prepared = self.prepare(context, self._addressed(context, declared))
        call = _StepCall(self, context, declared, prepared)
        if self.paging is not None:
            pages = _Pages(self, context, declared)
            return {"iterator": self.paging.source(call.request, pages, context.scope, self.name)}
        if self.effect == "read" or (self.effect is None and is_read(call.request)):
            return self._outputs(reply_of(read(context, call)))
        if saves_a_draft(call.request) and not call.validate_only:
            fix = "To submit them, put <wd:Submit>true</wd:Submit> in the request."
            context.warn(
                "draft", f"Step {context.step_path} saves its documents as drafts, not submitted. {fix}"
            )
        entry, value = write(context, call)
        outcome: dict[str, Any] = {"handle": entry.receipt or entry.address, **counts_of(entry)}
        if self.job is not None:
            outcome["job"], counts = await_job(context, entry, self.job, declared)
            outcome |= counts
        if value is None:
            return Outputs(outcome, lost_reply(context))
        return outcome | self._outputs(reply_of(value))

    def _addressed(self, context: Context, declared: Connection) -> Connection:
        """The connection to build URLs on. A plan of a write needs no address and no credentials."""
        client = context.session.clients.of(declared)
        try:
            client.check()
        except FlowError as error:
            has_no_url = declared.url is not None and declared.url.if_set() is None
            if context.session.mode != "plan" or not self.writes:
                hint = " To try the flow without a server, add --sandbox." if has_no_url else ""
                raise FlowError(f"{error}{hint}") from None
            context.warn("connection_not_ready", f"A run would stop here: {error}")
            if has_no_url:
                return Connection(_NEVER_CALLED)
        return client.connection

    def declared_connection(self, context: Context) -> Connection:
        known = context.connections
        if self.connection is not None and self.connection not in known:
            hint = did_you_mean(self.connection, known) or " Declare it under connections."
            raise FlowError(f'there is no connection "{self.connection}".{hint}', self.place)
        if self.connection is None and len(known) > 1 and not is_absolute(self.rendered_url(context)):
            raise FlowError(f"say which connection to use: {', '.join(known)}.", self.place)
        if self.connection is None:
            return next(iter(known.values())) if len(known) == 1 else _NO_CONNECTION
        return known[self.connection]

    def _outputs(self, reply: Reply) -> dict[str, Any]:
        fault = reply.fault
        return {
            "response": self.response(reply).relabelled(self.response_format),
            "status": reply.status,
            "headers": reply.headers,
            "fault": fault and {"code": fault.code, "message": fault.message, "details": list(fault.details)},
        }


class _StepCall(WebCall):
    def __init__(
        self, step: RequestStep, context: Context, connection: Connection, prepared: Prepared
    ) -> None:
        super().__init__(context, connection, prepared.request)
        self.request = replace(self.request, follows_redirects=step.effect != "write")
        self._step, self._context, self._declared, self._prepared = step, context, connection, prepared
        self.retry, self.timeout = step.retry or self.retry, step.timeout or self.timeout
        self.safe_to_repeat, self.every_run = step.safe_to_repeat, step.every_run
        self.tolerates_refusal = not step.fail_on_status and step.paging is None
        self.has_lookup = step.lookup is not None
        self.validate_only = is_validate_only(self.request)
        self.extension = Document(b"", prepared.format).extension if self.body else ""
        every = context.session.flow.every_connection
        self.connection = every.index(connection) if connection in every else None

    def check(self, body: bytes) -> list[str]:
        checks = [self._prepared.check, self._step.schema and _schema_check(self._step.schema)]
        found = [message for check in checks if check for message in check(body)]
        return found if any(checks) or not body else well_formed(body, self._prepared.format)

    def judge(self, value: Any, count: int, keys: Sequence[str] | None) -> Judgement | tuple[str, Receipt]:
        reply = reply_of(value)
        for job in [self._step.job] if self._step.job else automatic_jobs().values():
            if receipt := job.receipt(self.request, reply, count, self._context.scope):
                return job.kind, receipt
        if self._step.results is not None:
            return self._step.results.judge(reply, count, keys, self._context.scope)
        if doubt := _doubt(reply):
            return Judgement(Outcome.UNKNOWN, doubt, NO_USABLE_REPLY)
        return super().judge(value, count, keys)

    def look_up(self, keys: Sequence[str], age: float) -> dict[int, bool | str]:
        lookup, context = self._step.lookup, self._context
        if lookup is None:
            return {}
        found = lookup.settle(asking(context, self._declared), self.request.url, keys, context.scope)
        if age < self._step.lookup_after and not all(found.values()):
            wait = f"{self._step.lookup_after - age:,.0f} s"
            missing = f"Step {context.step_path}: the server lacks some records, but may still be at work."
            context.warn("lookup_too_soon", f"{missing} Resume in {wait} to have them sent.")
            return {position: is_there for position, is_there in found.items() if is_there}
        return found


def _doubt(reply: Reply) -> str:
    """Why a good status does not show that every record was stored."""
    if reply.status == HTTPStatus.MULTI_STATUS:
        return "status 207 gives each record its own result. Have a flow read them with the option results."
    format = reply.document.format
    if not reply.body.strip() or format not in ("json", "xml"):
        return ""
    faults = well_formed(reply.body.removeprefix(BOM_UTF8), format)
    return f"the reply is {faults[0]}" if faults else ""


class _Pages:
    """Reads each page once. The recorded pages are the source's snapshot."""

    def __init__(self, step: RequestStep, context: Context, connection: Connection) -> None:
        self._step, self._context, self._connection = step, context, connection
        self._first: Request | None = None
        self._number = 0

    def __call__(self, request: Request) -> Reply:
        self._first = self._first or request
        self._number = 1 if request == self._first else self._number + 1
        call = _StepCall(self._step, self._context, self._connection, Prepared(request, "text"))
        return reply_of(read(self._context, call, f" page {self._number}"))
