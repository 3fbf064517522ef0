"""What the http and soap steps share."""

from __future__ import annotations

import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache, cached_property
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from orchestrate import lazy
from orchestrate.batching import Check, Selecting, schema_check, well_formed
from orchestrate.connectors import (
    VENDORS,
    Attempt,
    Connection,
    Paging,
    Reply,
    Request,
    Results,
    Retry,
    target_of,
)
from orchestrate.connectors.jobs import PendingJob, Receipt, automatic_jobs
from orchestrate.connectors.judging import Judge
from orchestrate.connectors.lookup import LOOKUP_AFTER, Lookup
from orchestrate.connectors.messages import header_in, ignored_headers
from orchestrate.connectors.polling import JOB, JobCall, PolledJob
from orchestrate.connectors.receipts import unread_job
from orchestrate.connectors.remainder import doubt_about, positions_in
from orchestrate.connectors.soap.envelopes import opening_of, root_pattern
from orchestrate.connectors.urls import is_absolute
from orchestrate.data import Document
from orchestrate.engine.calls.call import Addressing, read
from orchestrate.engine.calls.jobs import await_job, new_job
from orchestrate.engine.calls.web import WebCall, asking, reply_of
from orchestrate.engine.calls.write import counts_of, lost_reply, write
from orchestrate.engine.context import Context
from orchestrate.engine.outputs import Outputs
from orchestrate.engine.sketch import programs_in
from orchestrate.engine.step import ON_A_WRITE, Step
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.expressions import usage_of
from orchestrate.expressions.passes import Passes
from orchestrate.options import (
    DURATION,
    EXPRESSION,
    FLAG,
    PATH,
    TEMPLATE,
    TEXT,
    Options,
    Where,
    choice,
    named,
    nested,
    option,
)
from orchestrate.options.functions import loaded
from orchestrate.options.model import opened
from orchestrate.outcomes import Judgement, Outcome
from orchestrate.steps.references import note_references
from orchestrate.steps.template import FORMAT, as_document, rendered
from orchestrate.steps.while_loop import While

_OF_THE_BODY = ("body", "text", "multipart", "arguments")
_COMPARABLE = ("xml", "json", "csv")  # Documents of any other format may each have their own media type.
_UNCHANGING = (str, int, Decimal, date)
_NOT_OF_A_REQUEST = ("when", "on_error", "results", "job", "lookup", "destination")
_NOT_OF_A_DESTINATION = ("content-type", "accept", "user-agent", "x-validate-only")
_NO_CONNECTION = Connection()
_schema_check = cache(schema_check)
_ONLY_FOR_WRITES = "tells the outcome of a write, and this call only reads. Remove it, or set effect: write."
_JOB_ID = "JOB-ID"  # In the URL of a job that is still to be made, so that every job is one destination.
_OF_ONE_REQUEST = lazy.pattern(r"content-|if-|(x-)?idempotency", re.IGNORECASE)
_NEVER_CALLED = "https://unset.invalid/ccx/service/tenant"


class Prepared(NamedTuple):
    request: Request
    format: str  # Of its body.
    check: Check | None = None
    made_as: str = ""  # The format of the document that is all of its body, if that is in memory.


class _Traits(NamedTuple):
    """All that a request's body has a say in."""

    only_reads: bool
    only_validates: bool
    cautions: list[tuple[str, str]]
    opening: object  # What its address and its envelope are taken from.


def made_as(document: Document | None) -> str:
    return document.format if document is not None and not document.path else ""


@cache
def _extension_of(format: str) -> str:
    return Document(b"", format).extension


def _has_keys(step: RequestStep, around: Sequence[Options]) -> bool:
    """A flow that stands in no loop here may be the child of one that does."""
    loops = [part for part in around if isinstance(part, Selecting)]
    return step.writes and (not loops or any(loop.key for loop in loops))


_ON_KEYED_RECORDS = Where("on a write in a loop that has a `key`", _has_keys)
_UNPAGED = Where("without `paging`", lambda step, _: not step.paging)


class RequestStep(Step):
    waits_as_fiber = True

    connection = option(TEXT, "The connection to use. Not needed where the flow has just one.", None)
    url = option(TEMPLATE, "A path under the connection's URL, or a full URL.", None)
    headers = option(named(TEMPLATE), "HTTP headers. Credentials belong on the connection.", {})
    body = option(EXPRESSION, "What to send: a batch, a document or a value.", None)
    text = option(TEMPLATE, "Instead of `body`: a template for it.", None)
    schema = option(PATH, "An XSD file that the body must be valid against.", None, only=ON_A_WRITE)
    effect = option(choice("read", "write"), "Whether it changes anything, where that cannot be told.", None)
    safe_to_repeat = option(
        FLAG, "Sending it twice does no harm, so an unknown outcome is retried.", False, only=ON_A_WRITE
    )
    every_run = option(
        FLAG, "The same request is meant to go on every run, as a notification is.", False, only=ON_A_WRITE
    )
    destination = option(
        TEMPLATE,
        "A name for where it writes, which settles whether an earlier run wrote there too.",
        None,
        only=ON_A_WRITE,
    )
    secret = option(FLAG, "The reply holds a secret, as a login's does. It is kept out of the ledger.", False)
    results = option(nested(Results), "How the reply tells each record's outcome.", None)
    trust_status = option(
        FLAG, "The status alone decides: a 2xx is a success, whatever signs of failure it shows.", False
    )
    job = option(JOB, "The reply is a receipt: poll until the job ends, and settle each record.", None)
    lookup = option(
        nested(Lookup),
        "How `resume` and `retry` can settle unknown records by their `key`.",
        None,
        only=_ON_KEYED_RECORDS,
    )
    lookup_after: float = LOOKUP_AFTER
    paging = option(nested(Paging), "Read all the pages. The output is then `iterator`, their records.", None)
    response_format = option(
        FORMAT, "The reply's format, if its content type does not tell.", None, only=_UNPAGED
    )
    fail_on_status = option(
        FLAG,
        "Whether a refusal fails the step. Its records count as refused either way.",
        True,
        only=_UNPAGED,
    )
    retry = option(nested(Retry), "How it is tried again, if not as its connection says.", None)
    timeout = option(DURATION, "How long one attempt may take, if not as its connection says.", None)
    connect_timeout = option(DURATION, "The time to open a connection, if not as that says.", None)
    response_timeout = option(DURATION, "How long the server may stay silent within an attempt.", None)

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("body", "text", required=False)
        if self.paging and self.effect == "write":
            yield "paging only reads. Remove effect."
        if self.trust_status and (self.results or self.job):
            yield "trust_status leaves the reply unread. Remove it, or results and job."
        if self.job and not self.writes:
            yield f"job {_ONLY_FOR_WRITES}"
        if isinstance(self.job, PolledJob) and self.results:
            yield "the reply is a job's receipt. Move results into job."
        if self.creation and not (self.url and self.url.usage.reads("job")):
            yield "give a url that holds {{job.id}}, the job that create makes."
        if self.results and not self.writes:
            yield f"results {_ONLY_FOR_WRITES}"

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        yield from ignored_headers(self.headers)
        # A 500 may carry a SOAP fault that blames the request, which is a refusal.
        failures = [status for status in self.retry.statuses if status > 500] if self.retry else []
        if failures and self.writes and not self.safe_to_repeat:
            yield "retry", f"with `safe_to_repeat`, as a write that gets {failures[0]} may have been applied"
        if self.writes and self.matches_by_key and not _has_keys(self, around):
            yield (
                "results" if self.results else "job",
                "in a loop that has a `key`, which its results are matched by",
            )

    @cached_property
    def matches_by_key(self) -> bool:
        lists = self.job.results if isinstance(self.job, PolledJob) else [self.results]
        return any(results and (results.key or results.by_key) for results in lists)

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

    def body_of(self, document: Document) -> bytes:
        return document.content

    def bodies_like(self, model: Prepared, passes: Passes) -> list[bytes]:
        """As `OutgoingCall.bodies_of_its_like`."""
        rest = self._programs(but=(*_NOT_OF_A_REQUEST, "body", "text"))
        format = model.made_as
        if format not in _COMPARABLE or self.creation or any(passes.reads.varies(p.tree) for p in rest):
            return []
        if self.text is not None:
            texts = passes.checked(self.text.render_columns(passes, format))
            documents = [Document(text.decode() if type(text) is bytes else "", format) for text in texts]
        else:
            assert self.body is not None
            values = passes.checked(passes.of(self.body.tree))
            documents = [as_document("" if at in passes.alone else each) for at, each in enumerate(values)]
        bodies = (self.body_of(each) if made_as(each) == format else b"" for each in documents)
        return list(map(self._unless_unlike(model.request), bodies))

    def _unless_unlike(self, model: Request) -> Callable[[bytes], bytes]:
        """Keeps a body that would give the request the same traits, and empties any other."""
        usual, element = self.traits_of(model), opening_of(model.body).element
        root = root_pattern(model.body) if element and not any(v.knows(element) for v in VENDORS) else None

        def kept(body: bytes) -> bytes:
            return (
                body if (root and root.match(body)) or self.traits_of(model.but(body=body)) == usual else b""
            )

        return kept

    def traits_of(self, request: Request) -> _Traits:
        opening, only_reads, only_validates = opening_of(request.body), self.effect == "read", False
        for vendor in VENDORS:
            only_reads |= self.effect is None and vendor.only_reads(request)
            only_validates |= vendor.only_validates(request, self.is_to_workdays_gateway)
        cautions = [each for vendor in VENDORS for each in vendor.cautions(request, only_validates)]
        qualified = [each for each in opening.attributes.items() if each[0][0] == "{"]
        return _Traits(only_reads, only_validates, cautions, (opening.version, opening.element, qualified))

    def rendered_headers(self, context: Context) -> dict[str, str]:
        return {name: value.render(context.scope, "header") for name, value in self.headers.items()}

    def rendered_url(self, context: Context) -> str:
        scope = context.scope.child(job={"id": _JOB_ID}) if self.creation else context.scope
        return self.url.render(scope, "url").strip() if self.url else ""

    @property
    def is_to_workdays_gateway(self) -> bool:
        return False

    @property
    def creation(self) -> JobCall | None:
        """The call that makes a job for each attempt at the write, if there is one."""
        return self.job.create if isinstance(self.job, PolledJob) else None

    def run(self, context: Context) -> Mapping[str, Any]:
        call = self._built_once(context)
        if self.paging is not None:
            pages = _Pages(self, context, call.declared)
            source = self.paging.source(call.request, pages, context.scope, self.name, self.trust_status)
            return {"iterator": source}
        if call.traits.only_reads:
            return self._read(context, call)
        for code, caution in call.traits.cautions:
            context.warn(code, f"Step {context.step_path} {caution}")
        if context.session.check_references:
            note_references(context, call.declared, call.prepared.request.but(body=call.body))
        if self.matches_by_key and not context.keys and context.session.number == 1:
            raise FlowError("results are matched by key. Give the loop around this step a key.", self.place)
        entry, value = write(context, call)
        outcome: dict[str, Any] = {"handle": entry.receipt or entry.address, **counts_of(entry)}
        if self.job is not None:
            outcome["job"], counts = await_job(context, entry, self.job, call.job_calls)
            outcome |= counts
        if value is None:
            return Outputs(outcome, lost_reply(context))
        return outcome | self._outputs(call.reply_in(value))

    def _built_once(self, context: Context) -> _StepCall:
        """A write is built in its rehearsal, and again later only if it could come out otherwise."""
        is_rehearsed = context.effects.rehearsal is not None
        if (kept := context.session.built.take(context.address)) and not is_rehearsed:
            body, model = kept
            return _StepCall.with_body(model, body, context)
        declared = self.declared_connection(context)
        call = _StepCall(self, context, declared, self.prepare(context, self._addressed(context, declared)))
        if is_rehearsed:
            call.keep_its_like(context.address, call.body)
        return call

    def is_settled(self, context: Context) -> bool:
        """Whether this write is made from nothing but the records at hand and the run's own inputs."""
        if (
            context.current is None
            or context.session.mode == "plan"
            or self._sources is None
            or self.creation
        ):
            return False
        loop, inputs = context.current.loop, context.scope.names.get("inputs", {})
        if loop.usage.functions:  # It may change a record in place.
            return False
        records = ("item",), ("batch",), ("data", loop.name, "item"), ("data", loop.name, "batch")
        return all(
            path in records
            or (path[0] == "inputs" and not context.depth and isinstance(inputs.get(path[-1]), _UNCHANGING))
            for path in self._sources
        )

    @cached_property
    def _sources(self) -> set[tuple[str, ...]] | None:
        """What a write's request is made from; None if that may be anything, as with a function."""
        usage = usage_of(self._programs(but=_NOT_OF_A_REQUEST))
        is_plain = all(call.is_method and all(f.is_built_in for f in call.candidates) for call in usage.calls)
        if usage.functions or not (is_plain and self.writes):
            return None
        return {path[: {"data": 3, "inputs": 2}.get(path[0], 1)] for path in usage.paths}

    def _programs(self, but: Sequence[str]) -> list[Any]:
        parts = (getattr(self, name) for name in self.options if name not in but)
        return [program for part in opened(list(parts)) for program in programs_in(part)]

    @cached_property
    def makers(self) -> tuple[list[Any], list[Any], dict[str, Any]]:
        """What makes the body, what makes the URL, and the headers that may choose a destination."""
        return (
            [part for name in _OF_THE_BODY for part in opened(getattr(self, name, None))],
            [part for name in ("url", "query") for part in opened(getattr(self, name, None))],
            {name: each for name, each in self.headers.items() if name.lower() not in _NOT_OF_A_DESTINATION},
        )

    def _read(self, context: Context, call: _StepCall) -> dict[str, Any]:
        if self.results or self.job:
            raise FlowError(f"{'job' if self.job else 'results'} {_ONLY_FOR_WRITES}", self.place)
        reply = reply_of(read(context, call))
        outputs = self._outputs(reply)
        is_trusted = self.trust_status or self.response_format == "text" or context.scope.dialect.is_hosted
        labelled = reply.labelled(self.response_format)
        if not is_trusted and (
            doubt := doubt_about(labelled, not self._pages_by_hand(context, call.request))
        ):
            cause = f"the reply to {context.step_path} {doubt[0]}, so its records may not be all there."
            fix = "If such a reply is normal here, set trust_status."
            outputs["response"] = outputs["response"].doubted(f"{cause} {fix}", doubt[1])
        return outputs

    def _pages_by_hand(self, context: Context, request: Request) -> bool:
        """Whether its loop may fetch the other pages: it is a `while`, or it varies the page asked for."""
        if context.current is None:
            return False
        if isinstance(context.current.loop, While):
            return True
        sent = f"{unquote(request.url)} {request.headers} {request.body[:20_000].decode(errors='replace')}"
        written = [self.given.get(name) for name in ("url", "query", "headers", "body", "arguments")]
        return bool(positions_in(sent) - positions_in(f"{written} {self.text and self.text.source}"))

    def _addressed(self, context: Context, declared: Connection) -> Connection:
        """The connection to build URLs on. A plan of a write needs no address and no credentials."""
        client = context.session.clients.of(declared)
        try:
            client.check()
        except FlowError as error:
            has_no_url = declared.url is not None and declared.url.if_set() is None
            if context.session.mode != "plan" or not self.writes or context.session.check_references:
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
        self.request = self.request.but(
            follows_redirects=step.effect != "write",
            connect_timeout=step.connect_timeout,
            response_timeout=step.response_timeout,
            trusts_validation=context.scope.dialect.is_hosted,
        )
        self._step, self._context, self.declared, self.prepared = step, context, connection, prepared
        self.retry, self.timeout = step.retry or self.retry, step.timeout or self.timeout
        self.lookup_after = step.lookup_after
        self.safe_to_repeat, self.every_run = step.safe_to_repeat, step.every_run
        self.tolerates_refusal = not step.fail_on_status and step.paging is None
        self.has_lookup = step.lookup is not None
        self.traits = step.traits_of(self.request)
        self.validate_only = self.traits.only_validates
        self.extension = _extension_of(prepared.format) if self.body else ""
        every = context.session.flow.every_connection
        self.connection = every.index(connection) if connection in every else None
        self._url, self._job_id = self.request.url, ""
        self.is_checked = self._is_the_batch_as_checked()
        self.awaits_close = isinstance(step.job, PolledJob) and step.job.close is not None
        # What the job is for, such as its object, is a part of the request and of its destination.
        templates = {"job url": step.creation.url, "job body": step.creation.body} if step.creation else {}
        self._creating = {
            name: (each, each.render(context.scope, "text")) for name, each in templates.items() if each
        }
        for _, text in self._creating.values():
            self.variant += " " + sha256(text.encode()).hexdigest()

    def _is_the_batch_as_checked(self) -> bool:
        """Whether the body is a whole batch, of which no more is asked than was when it was folded."""
        step, current = self._step, self._context.current
        if not (current and step.body and step.body.tree.path == ("batch",)):
            return False
        asks_more = self.prepared.check or step.schema or (step.results and step.results.function)
        is_whole = self._context.scope.names["batch"] is current.whole
        return is_whole and current.whole.format == self.prepared.format and not asks_more

    def bodies_of_its_like(self, passes: Passes) -> list[bytes]:
        return self._step.bodies_like(self.prepared._replace(request=self.request), passes)

    def keep_its_like(self, address: str, body: bytes) -> None:
        if (built := self._context.session.built).has_room_for(body) and (model := self._model):
            built.keep(address, body, model)

    @cached_property
    def _model(self) -> _StepCall | None:
        context, prepared = self._context, self.prepared
        if not self._step.is_settled(context):
            return None
        bare = prepared._replace(request=prepared.request.but(body=b""))

        def make() -> _StepCall:
            model = self.with_body(b"", context)
            model.prepared = bare
            del model._context  # It holds a batch.
            return model

        return context.session.built.model_for(context.step_path, (bare, self.traits), make)

    def with_body(self, body: bytes, context: Context) -> _StepCall:
        """This call, for another pass whose request differs in no more than that."""
        call = object.__new__(_StepCall)
        call.__dict__ = {**vars(self), "addressing": self.addressing, "_context": context, "_digest": ""}
        call.body, call.request = body, self.request.but(body=body)
        if self.tokens:
            context.session.clients.learn(*self.tokens)
        return call

    @cached_property
    def job_calls(self) -> PendingJob:
        headers = self.request.headers.items()
        shared = {name: value for name, value in headers if not _OF_ONE_REQUEST.match(name)}
        return new_job(self._context, self.declared, self._url, shared)

    def before_attempt(self) -> None:
        if isinstance(job := self._step.job, PolledJob) and job.create:
            self._job_id = job.created(self.job_calls)
            self.request = replace(self.request, url=self._url.replace(_JOB_ID, quote(self._job_id, safe="")))

    @cached_property
    def addressing(self) -> Addressing:
        step, request, connection = self._step, self.request, self.declared
        soap, (body, route, own) = request.soap_call(), step.makers
        headers = {name: (each, header_in(request.headers, name) or "") for name, each in own.items()}
        return Addressing(
            request.url,
            step.destination,
            body,
            route,
            headers | self._creating,
            target_of(request.url).tenant,
            f"{request.method} {soap.element if soap else ''}".strip(),
            connection.identity(),
        )

    def check(self, body: bytes) -> list[str]:
        if (results := self._step.results) and results.function:
            loaded(results.function)  # So that one which cannot be imported is found before anything leaves.
        if body.startswith(b"\x1f\x8b") and self.prepared.format != "binary":
            try:
                body = gzip.decompress(body)
            except (OSError, EOFError, zlib.error):
                return ["not well-formed gzip."]
        checks = [self.prepared.check, self._step.schema and _schema_check(self._step.schema)]
        found = [message for check in checks if check for message in check(body)]
        if any(checks) or not body or self._was_folded(body):
            return found
        return well_formed(body, self.prepared.format)

    def _was_folded(self, body: bytes) -> bool:
        """Whether these are the bytes of the batch, which are checked already, as when a child sends it."""
        whole = self._context.current.whole if self._context.current else None
        return bool(whole and whole.count > 1 and whole.format == self.prepared.format and whole.body == body)

    def judge(self, value: Any, count: int, keys: Sequence[str] | None) -> Judgement | tuple[str, Receipt]:
        reply = self.reply_in(value)
        step, scope = self._step, self._context.scope.child(job={"id": self._job_id})
        for job in [step.job] if step.job else automatic_jobs().values():
            if receipt := job.receipt(self.request, reply, count, scope):
                return job.kind, receipt
        judgement = self._judge(count, keys).success(reply.labelled(step.response_format))
        # That a receipt lists no failure is no evidence: its job has not run yet.
        results = step.results
        is_read = results is not None and any(
            (
                results.accepted,
                results.function,
                results.saved,
                judgement.outcomes(count) != {Outcome.ACCEPTED},
            )
        )
        may_be_a_receipt = reply.status == 202 or judgement.outcomes(count) == {Outcome.ACCEPTED}
        if is_read or step.trust_status or not may_be_a_receipt:
            return judgement
        current = self._context.current
        if receipt := unread_job(
            reply, self.request, count if current and current.loop.carries_records else 0
        ):
            return "unread", receipt
        return judgement

    def judge_failure(self, tried: Attempt, count: int, keys: Sequence[str]) -> Judgement | None:
        reply = tried.reply and tried.reply.labelled(self._step.response_format)
        return self._judge(count, keys).failure(tried, reply) if reply else None

    def _judge(self, count: int, keys: Sequence[str] | None) -> Judge:
        step, context = self._step, self._context
        redacted = context.session.clients.redacted
        return Judge(
            self.request, count, keys or (), context.scope, redacted, step.results, step.trust_status
        )

    def look_up(self, keys: Sequence[str]) -> dict[int, bool | str]:
        lookup, context = self._step.lookup, self._context
        if lookup is None:
            return {}
        return lookup.settle(asking(context, self.declared), self.request.url, keys, context.scope)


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
