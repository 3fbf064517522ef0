"""The job that a flow describes itself: poll a URL until it has ended, then read each record's result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, cast
from urllib.parse import urljoin

import msgspec

from orchestrate import lazy
from orchestrate.connectors.jobs import JOBS, Job, JobOptions, JobResult, PendingJob, Receipt
from orchestrate.connectors.messages import Reply, Request, ignored_headers, served
from orchestrate.connectors.receipts import last_segment, location_in, top_fields
from orchestrate.connectors.redaction import redact_url, shortened
from orchestrate.connectors.remainder import Remainder, next_link
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.results import Results, combined
from orchestrate.connectors.signs import failure_in, failures_in, names_failures, objects_in, plain
from orchestrate.data import to_text
from orchestrate.data.signs import is_filled, number_in
from orchestrate.errors import InputError, OrchestrateError, did_you_mean
from orchestrate.expressions import Expression, Scope
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    TEMPLATE,
    TEXT,
    Kind,
    Options,
    Where,
    choice,
    given_with,
    many,
    named,
    nested,
    option,
)
from orchestrate.outcomes import Outcome, RecordResult, judgement_of

BASIS = "job result"
_SUCCEEDED = ("succeeded", "successful", "successcount", "success")
_SENT = ("total", "totalcount", "totalrecords", "submitted", "received")
_ERROR_FILE = lazy.pattern(
    r"(errors?|failures?|failed|rejects?|rejected)(records?|rows?|items?|results?)?"
    r"((file|report|log|csv)(id|name|path)?|(file|report|log|csv)?(url|uri|link|href))"
)


class JobCall(Options):
    """One of a job's calls. It has the step's headers too. Its templates see `job.id`."""

    shorthand = "url"

    url = option(TEMPLATE, "A path under the connection's URL, or a full URL.", None, per="job")
    link = option(EXPRESSION, "Or the URL that the last `reply` gives.", None, per="reply")
    method = option(choice("get", "post", "put", "patch"), "GET for a read with no body, else POST.", None)
    body = option(TEMPLATE, "A JSON or XML body.", None, per="job")
    headers = option(named(TEMPLATE), "Further headers.", {}, per="job")

    def called(self) -> str:
        return "job"

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("url", "link", required=False)

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        yield from ignored_headers(self.headers)

    def request(self, job: PendingJob, scope: Scope, link: str = "", method: str = "get") -> Request:
        """Build the call, to `link` if one is given. The step's headers go only to the step's origin."""
        own = self.url.render(scope, "url") if self.url else ""
        url = urljoin(job.url, link) if link else job.connection.url_for(own)
        request = Request("GET", job.url, job.headers).sent_to(url)
        request = request.with_body(self.body, scope) if self.body else request
        given = {name: value.render(scope, "header") for name, value in self.headers.items()}
        method = self.method or ("post" if request.body else method)
        return replace(request, method=method).with_headers(given)


class JobResults(JobCall, Results):
    """One list of a job's results, read as `results` are. With no `url` or `link`, it is in the last poll."""

    shorthand = Results.shorthand

    format = option(
        choice("csv", "json", "jsonl", "xml"), "Its format, if its content type does not tell.", None
    )
    next = option(
        EXPRESSION, "The URL of the list's next page, if `Link` does not give it.", None, per="reply"
    )

    def mistakes(self) -> Iterator[str]:
        yield from JobCall.mistakes(self)
        reading = copy(self)
        reading.given = {name: value for name, value in self.given.items() if name in Results.options}
        yield from Results.mistakes(reading)
        if self.saved or self.others:
            yield "saved and others are for a write's own reply. A job has failures and all_or_nothing."
        if not (self.url or self.link) and (self.method or self.body or self.headers):
            yield "give url or link, the call that method, body and headers belong to."

    def pages(self, job: PendingJob, last: Reply, scope: Scope) -> Iterator[Reply]:
        """Give each page of the list. One that may go on where we cannot follow is an error."""
        reply, url, seen = last, job.url, set[str]()
        link = _text(self.link, _seeing(scope, last))
        if self.link and not link:
            return
        if self.url or link:
            url = (request := self.request(job, scope, link)).url
            reply = served(job.fetch(request), f"reading the results of job {job.receipt.id}")
        count = 0
        while True:
            if reply.status == 202 and reply is not last:
                raise InputError(f"the results of job {job.receipt.id} are not ready (HTTP 202).", self.place)
            if not (reply.body.strip() or self.function or self.items):
                return
            yield (reply := reply.labelled(self.format))
            reader = ReplyReader(reply, scope.namespaces)
            rest = Remainder(reader, self.items or "")
            if reply is not last and not self.function and rest.total_above(0, is_paged=True):
                count += len((reader.records(self.items) if self.items else reader.rows()) or ())
            link = _text(self.next, _seeing(scope, reply)) if self.next else next_link(reply) or ""
            if not link:
                break
            if (url := urljoin(url, link)) in seen:
                raise InputError(f"the job's results lead back to {redact_url(url)}.", self.place)
            seen.add(url)
            reply = served(job.fetch(self.request(job, scope, url)), f"reading {redact_url(url)}")
        if name := rest.more or (not self.next and rest.pointer):
            raise InputError(f"the job's results go on ({name}). Give next, the next page's URL.", self.place)
        # A bare total may be that of the job's records.
        if count and (
            name := rest.total_above(count, is_paged=not rest.total_above(job.record_count - 1, True))
        ):
            raise InputError(f"the job's list has {count:,} results, and its {name} states more.", self.place)


_WITH_FAILURES_ONLY = Where(
    "where `results` list only failures", lambda job, _: all(each.failures_only for each in job.results)
)


class PolledJob(JobOptions, kind="poll"):
    """Polls until the job ends, then settles each record. It sees `reply`, `status` and `headers`."""

    id = option(EXPRESSION, "The job's id, in the reply to the write or to `create`.", None, per="reply")
    status = option(nested(JobCall), "The call that gives its state. By default, a GET of `Location`.", {})
    done = option(EXPRESSION, "True once it has run to its end.", per="reply")
    failed = option(EXPRESSION, "True if it has ended in any other way.", None, per="reply")
    results = option(many(nested(JobResults)), "The lists that tell each record's outcome.", [])
    failures = option(
        EXPRESSION,
        "How many records it refused. `results` must agree.",
        None,
        per="reply",
        only=_WITH_FAILURES_ONLY,
    )
    all_or_nothing = option(
        FLAG, "A job that has failed has stored nothing.", False, only=given_with("failed")
    )
    create = option(nested(JobCall), "A call that makes the job first. The step's `url` has `job.id`.", None)
    close = option(nested(JobCall), "A call that starts it. Until then the server must store nothing.", None)
    open = option(EXPRESSION, "True while it waits for `close`.", None, per="reply")

    def mistakes(self) -> Iterator[str]:
        if bool(self.close) != bool(self.open):
            yield "give both close and open, which tells after an interruption whether it was closed."
        for name, call in (("create", self.create), ("close", self.close)):
            if call and not call.url:
                yield f"give {name} a url."
        if self.create and not (self.id and (self.status.url or self.status.link)):
            yield "give id and status, by which the job that create makes is found."
        if self.create and self.status.link:
            yield "with create, status takes a url and no link."

    def created(self, job: PendingJob) -> str:
        """Make an empty job, and give its id. If the reply is lost, no more is lost than that empty job."""
        assert self.create
        reply = served(job.fetch(self.create.request(job, job.scope, method="post")), "creating the job")
        return self._id_in(reply, job.scope)

    def _id_in(self, reply: Reply, scope: Scope) -> str:
        if not (id_ := _text(self.id, _seeing(scope, reply))):
            raise InputError(f"it gives no id for the job: {_quoted(reply)}")
        return id_

    def receipt(self, request: Request, reply: Reply, record_count: int, scope: Scope) -> Receipt:
        link = _text(self.status.link, _seeing(scope, reply)) if self.status.link else location_in(reply)
        if not (link or self.status.url):
            raise InputError(f"it does not say where to poll the job: {_quoted(reply)}")
        if self.create:
            id_ = scope.names["job"]["id"]
        elif self.id or not link:
            id_ = self._id_in(reply, scope)
        else:
            id_ = last_segment(link)
        sign = failure_in(reply, request)  # Only its name is kept: the value may hold a secret.
        doubt = f'its receipt shows a failure under "{(sign.keys or ["text"])[-1]}".' if sign else ""
        details = {"link": "" if self.status.url else link, "sign": doubt}
        return Receipt(id_, msgspec.json.encode(details).decode())

    def poll(self, job: PendingJob) -> JobResult | str:
        details, scope = msgspec.json.decode(job.receipt.details), job.scope.child(job={"id": job.receipt.id})
        request = self.status.request(job, scope, details["link"])
        reply = served(job.fetch(request), f"reading job {job.receipt.id}")
        state = _seeing(scope, reply)
        if reply.status == 202 and not reply.body.strip():
            return "202 Accepted"
        has_failed = bool(self.failed and self.failed.holds(state))
        if has_failed or self.done.holds(state):
            results = self._results(job, reply, scope, has_failed, details["sign"])
            judgement = replace(judgement_of(results, BASIS), try_again=frozenset())
            return JobResult(judgement, {"id": job.receipt.id, "response": state.names["reply"]})
        is_open = self.open and not job.notes.get("closed") and self.open.holds(state)
        # If no answer comes, the next poll shows whether it arrived.
        if is_open and self.close and (answer := job.send(self.close.request(job, scope, method="post"))):
            job.notes["closed"] = served(answer, f"closing job {job.receipt.id}").status
        return _quoted(reply)

    def _results(
        self, job: PendingJob, reply: Reply, scope: Scope, has_failed: bool, sign: str
    ) -> list[RecordResult]:
        try:
            listed = self._listed(job, reply, scope)
        except OrchestrateError:
            if not has_failed:
                raise
            listed = {}  # A job that has failed may have no lists.
        name = f"job {job.receipt.id}"
        refused = sum(result.outcome is not Outcome.ACCEPTED for result in listed.values())
        if has_failed and self.all_or_nothing:
            listed = {at: result for at, result in listed.items() if result.outcome is Outcome.REJECTED}
            rest = RecordResult(Outcome.REJECTED, f"{name} failed: {_quoted(reply)}")
        elif has_failed:
            rest = RecordResult(Outcome.UNKNOWN, f"{name} failed, and may have stored it: {_quoted(reply)}")
        elif not all(results.failures_only for results in self.results):
            rest = RecordResult(Outcome.UNKNOWN, f"{name} has no result for it.")
        elif doubt := sign or self._doubt(reply, scope, refused, job.record_count):
            rest = RecordResult(Outcome.UNKNOWN, f"{name} does not say which records it stored: {doubt}")
        else:
            rest = RecordResult(Outcome.ACCEPTED)
        return [listed.get(position, rest) for position in range(job.record_count)]

    def _listed(self, job: PendingJob, last: Reply, scope: Scope) -> dict[int, RecordResult]:
        """Give the result of each record that a list names. Lists that disagree leave it unknown."""
        listed: dict[int, RecordResult] = {}
        for results in self.results:
            for page in results.pages(job, last, scope):
                for at, result in results.read(page, job.record_count, job.keys or None, scope).items():
                    listed[at] = combined(listed[at], result) if at in listed else result
        return listed

    def _doubt(self, reply: Reply, scope: Scope, refused: int, count: int) -> str:
        """Say why the records that no list names may not all be stored."""
        if self.failures:
            stated = number_in(self.failures.evaluate(_seeing(scope, reply)))
            return (
                "" if stated == refused else f"it counts {stated} failures, and its lists name {refused:,}."
            )
        for sign in failures_in(ReplyReader(reply, scope.namespaces)):
            is_a_count = sign.kind == "failed" and len(sign.keys) < 4
            if not refused or (is_a_count and (number_in(sign.value) or 0) > refused):
                return shortened(str(sign), 200)
        fields = {name: number_in(value) for name, value in top_fields(reply)}
        stored = next((fields[name] for name in _SUCCEEDED if fields.get(name)), None)
        if stored and any(fields.get(name) == count for name in _SENT) and stored + refused < count:
            return f"it counts {stored} of {count:,} as stored, and its lists name {refused:,} failures."
        if not (self.results or stored == count) and (name := _error_file_in(reply)):
            return f'it links a list of errors under "{name}". Read that with `results: {{link: …}}` in job.'
        return ""


def _error_file_in(reply: Reply) -> str:
    """Name the member that points at a job's errors, unless the reply also says that there are none."""
    linked = ""
    for keys, members in objects_in(ReplyReader(reply, {}).values):
        is_links = any(plain(str(key)) == "links" for key in keys[-1:])
        for name in members if len(keys) < 3 else ():
            if _ERROR_FILE.fullmatch(plain(name)) or (is_links and names_failures(name)):
                linked = linked or (name if is_filled(members[name]) else "")
            elif names_failures(name) and members[name] in (0, "0", "false", []):
                return ""
    return linked


def _seeing(scope: Scope, reply: Reply) -> Scope:
    payload = ReplyReader(reply, scope.namespaces).payload
    return scope.child(reply=payload, status=reply.status, headers=dict(reply.headers))


def _text(expression: Expression | None, scope: Scope) -> str:
    value = expression.evaluate(scope) if expression else None
    return "" if value is None else to_text(value).strip()


def _quoted(reply: Reply) -> str:
    return shortened(reply.payload.content[:100_000].decode(errors="replace"), 300) or f"HTTP {reply.status}"


def _job(value: Any) -> Job:
    """Build a job from its kind, or from a mapping of its options and, unless it is polled, its `kind`."""
    if isinstance(value, JobOptions):
        return cast(Job, value)
    given = copy(value) if isinstance(value, dict) else {"kind": value}
    kind = TEXT.convert(given.pop("kind", PolledJob.kind))
    if kind not in JOBS:
        hint = did_you_mean(kind, JOBS) or f" Give kind as one of: {', '.join(JOBS)}."
        raise ValueError(f'there is no kind of job "{kind}".{hint}')
    return cast(Job, JOBS[kind].of(given))


_NAMED_KIND = {"type": ["string", "object"], "required": ["kind"]}
JOB = Kind("PolledJob", {"if": _NAMED_KIND, "else": nested(PolledJob).schema}, _job, PolledJob)
