"""The options that the http and soap steps share, and the request that is made of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from orchestrate.batching import Check, Selecting
from orchestrate.connectors import VENDORS, Connection, Paging, Reply, Request, Results, Retry
from orchestrate.connectors.lookup import LOOKUP_AFTER, Lookup
from orchestrate.connectors.messages import ignored_headers
from orchestrate.connectors.polling import JOB, JobCall, PolledJob
from orchestrate.connectors.soap.envelopes import opening_of, root_pattern
from orchestrate.data import Document
from orchestrate.engine.context import Context
from orchestrate.engine.sketch import programs_in
from orchestrate.engine.step import ON_A_WRITE, Step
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
from orchestrate.options.model import opened
from orchestrate.steps.template import FORMAT, as_document, rendered

_OF_THE_BODY = ("body", "text", "multipart", "arguments")
_COMPARABLE = ("xml", "json", "csv")  # Documents of any other format may each have their own media type.
_UNCHANGING = (str, int, Decimal, date)
_NOT_OF_A_REQUEST = ("when", "on_error", "results", "job", "lookup", "destination")
_NOT_OF_A_DESTINATION = ("content-type", "accept", "user-agent", "x-validate-only")
ONLY_FOR_WRITES = "tells the outcome of a write, and this call only reads. Remove it, or set effect: write."
JOB_ID = "JOB-ID"  # In the URL of a job that is still to be made, so that every job is one destination.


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


def _has_keys(step: RequestModel, around: Sequence[Options]) -> bool:
    """A flow that stands in no loop here may be the child of one that does."""
    loops = [part for part in around if isinstance(part, Selecting)]
    return step.writes and (not loops or any(loop.key for loop in loops))


_ON_KEYED_RECORDS = Where("on a write in a loop that has a `key`", _has_keys)
_UNPAGED = Where("without `paging`", lambda step, _: not step.paging)


class RequestModel(Step):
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
            yield f"job {ONLY_FOR_WRITES}"
        if isinstance(self.job, PolledJob) and self.results:
            yield "the reply is a job's receipt. Move results into job."
        if self.creation and not (self.url and self.url.usage.reads("job")):
            yield "give a url that holds {{job.id}}, the job that create makes."
        if self.results and not self.writes:
            yield f"results {ONLY_FOR_WRITES}"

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
            values = passes.checked(passes.with_bodies(self.body.tree))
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
        scope = context.scope.child(job={"id": JOB_ID}) if self.creation else context.scope
        return self.url.render(scope, "url").strip() if self.url else ""

    @property
    def is_to_workdays_gateway(self) -> bool:
        return False

    @property
    def creation(self) -> JobCall | None:
        """The call that makes a job for each attempt at the write, if there is one."""
        return self.job.create if isinstance(self.job, PolledJob) else None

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
