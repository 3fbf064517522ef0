"""One call of an http or soap step: checking its body, and judging its reply."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from orchestrate import lazy
from orchestrate.batching import Batching, schema_check, well_formed
from orchestrate.connectors import Attempt, Connection, Reply, Request, target_of
from orchestrate.connectors.jobs import PendingJob, Receipt, automatic_jobs
from orchestrate.connectors.judging import Judge
from orchestrate.connectors.messages import header_in
from orchestrate.connectors.polling import PolledJob
from orchestrate.connectors.receipts import unread_job
from orchestrate.data import Document
from orchestrate.data.streams import gunzipped
from orchestrate.engine.calls.call import Addressing, read
from orchestrate.engine.calls.jobs import new_job
from orchestrate.engine.calls.web import WebCall, asking, reply_of
from orchestrate.engine.context import Context
from orchestrate.expressions.passes import Passes
from orchestrate.options.functions import loaded
from orchestrate.outcomes import Judgement, Outcome
from orchestrate.steps.request_model import JOB_ID, Prepared, RequestModel

_schema_check = cache(schema_check)
_OF_ONE_REQUEST = lazy.pattern(r"content-|if-|(x-)?idempotency", re.IGNORECASE)


@cache
def _extension_of(format: str) -> str:
    return Document(b"", format).extension


class StepCall(WebCall):
    def __init__(
        self, step: RequestModel, context: Context, connection: Connection, prepared: Prepared
    ) -> None:
        super().__init__(context, connection, prepared.request)
        self.request = self.request.but(
            follows_redirects=step.effect != "write",
            connect_timeout=step.connect_timeout,
            response_timeout=step.response_timeout,
            trusts_validation=context.scope.dialect.trusts_validation,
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
        if not (current and step.body and isinstance(current.loop, Batching)):
            return False
        # Only these names, so that the answer holds for the calls that are modelled on this one.
        if step.body.tree.path not in (("batch",), ("data", current.loop.name, "batch"), ("document",)):
            return False
        whole, value = current.whole, step.body.evaluate(self._context.scope)
        is_handed_down = isinstance(value, Document) and not value.path and value.content == whole.body
        asks_more = self.prepared.check or step.schema or (step.results and step.results.function)
        return (value is whole or is_handed_down) and whole.format == self.prepared.format and not asks_more

    def bodies_of_its_like(self, passes: Passes) -> list[bytes]:
        return self._step.bodies_like(self.prepared._replace(request=self.request), passes)

    def keep_its_like(self, address: str, body: bytes) -> None:
        if (built := self._context.session.built).has_room_for(body) and (model := self._model):
            built.keep(address, body, model)

    @cached_property
    def _model(self) -> StepCall | None:
        context, prepared = self._context, self.prepared
        if not self._step.is_settled(context):
            return None
        bare = prepared._replace(request=prepared.request.but(body=b""))

        def make() -> StepCall:
            model = self.with_body(b"", context)
            model.prepared = bare
            del model._context  # It holds a batch.
            return model

        return context.session.built.model_for(context.step_path, (bare, self.traits), make)

    def with_body(self, body: bytes, context: Context) -> StepCall:
        """This call, for another pass whose request differs in no more than that."""
        call = object.__new__(StepCall)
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
            self.request = replace(self.request, url=self._url.replace(JOB_ID, quote(self._job_id, safe="")))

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
        if self.prepared.format != "binary":
            if (plain := gunzipped(body)) is None:
                return ["not well-formed gzip."]
            body = plain
        checks = [self.prepared.check, self._step.schema and _schema_check(self._step.schema)]
        found = [message for check in checks if check for message in check(body)]
        return found if any(checks) or not body else well_formed(body, self.prepared.format)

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


class Pages:
    """Reads each page once. The recorded pages are the source's snapshot."""

    def __init__(self, step: RequestModel, context: Context, connection: Connection) -> None:
        self._step, self._context, self._connection = step, context, connection
        self._first: Request | None = None
        self._number = 0

    def __call__(self, request: Request) -> Reply:
        self._first = self._first or request
        self._number = 1 if request == self._first else self._number + 1
        call = StepCall(self._step, self._context, self._connection, Prepared(request, "text"))
        return reply_of(read(self._context, call, f" page {self._number}"))
