"""Running an http or soap step: as a read, as pages or as a write."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any
from urllib.parse import unquote

from orchestrate import lazy
from orchestrate.connectors import Connection, Reply, Request
from orchestrate.connectors.remainder import doubt_about, positions_in
from orchestrate.connectors.urls import is_absolute
from orchestrate.engine.calls.call import read
from orchestrate.engine.calls.jobs import await_job
from orchestrate.engine.calls.web import reply_of
from orchestrate.engine.calls.write import counts_of, lost_reply, write
from orchestrate.engine.context import Context
from orchestrate.engine.group_parts import refuse_split_documents
from orchestrate.engine.outputs import Outputs
from orchestrate.errors import FlowError, did_you_mean
from orchestrate.steps.references import note_references
from orchestrate.steps.request_call import Pages, StepCall
from orchestrate.steps.request_model import ONLY_FOR_WRITES, RequestModel
from orchestrate.steps.while_loop import While

_LIMIT = lazy.pattern(r"(?i)(?<![a-z])(limit|top|per_?page|page_?size)\W{1,3}\d")
_NO_CONNECTION = Connection()
_NEVER_CALLED = "https://unset.invalid/ccx/service/tenant"


class RequestStep(RequestModel):
    def run(self, context: Context) -> Mapping[str, Any]:
        call = self._built_once(context)
        if self.paging is not None:
            pages = Pages(self, context, call.declared)
            source = self.paging.source(call.request, pages, context.scope, self.name, self.trust_status)
            return {"iterator": source}
        if call.traits.only_reads:
            return self.read_once(context, call)
        for code, caution in call.traits.cautions:
            context.warn(code, f"Step {context.step_path} {caution}")
        refuse_split_documents(context, call.body)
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

    def _built_once(self, context: Context) -> StepCall:
        """A write is built in its rehearsal, and again later only if it could come out otherwise."""
        is_rehearsed = context.effects.rehearsal is not None
        if (kept := context.session.built.take(context.address)) and not is_rehearsed:
            body, model = kept
            return StepCall.with_body(model, body, context)
        declared = self.declared_connection(context)
        call = StepCall(self, context, declared, self.prepare(context, self._addressed(context, declared)))
        if is_rehearsed:
            call.keep_its_like(context.address, call.body)
        return call

    def read_once(self, context: Context, call: StepCall) -> dict[str, Any]:
        if self.results or self.job:
            raise FlowError(f"{'job' if self.job else 'results'} {ONLY_FOR_WRITES}", self.place)
        reply = reply_of(read(context, call))
        outputs = self._outputs(reply)
        is_trusted = self.trust_status or self.response_format == "text"
        labelled = reply.labelled(self.response_format)
        if not is_trusted and (
            doubt := doubt_about(labelled, not self._pages_by_hand(context, call.request))
        ):
            cause = f"the reply to {context.step_path} {doubt[0]}, so its records may not be all there."
            fix = "If such a reply is normal here, set trust_status."
            outputs["response"] = outputs["response"].doubted(f"{cause} {fix}", doubt[1])
        return outputs

    def _pages_by_hand(self, context: Context, request: Request) -> bool:
        """Whether one page may be all that is wanted, as in a `while` or a loop that varies the page."""
        current, may_pick = context.current, context.scope.dialect.picks_pages
        if current is None and not may_pick:
            return False
        if current and isinstance(current.loop, While):
            return True
        sent = f"{unquote(request.url)} {request.headers} {request.body[:20_000].decode(errors='replace')}"
        if may_pick and (positions_in(sent) or _LIMIT.search(sent)):
            return True
        written = [self.given.get(name) for name in ("url", "query", "headers", "body", "arguments")]
        return bool(
            current and positions_in(sent) - positions_in(f"{written} {self.text and self.text.source}")
        )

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

    def connection_mistake(self, known: Collection[str], is_a_path: Callable[[], bool]) -> str:
        """Why it cannot tell which of these connections to use, if it cannot. A whole URL needs none."""
        if (name := self.connection) is not None and name not in known:
            listed = f" There are: {', '.join(sorted(known))}." if known else " Declare it under connections."
            return f'there is no connection "{name}".{did_you_mean(name, known) or listed}'
        if name is None and len(known) > 1 and is_a_path():
            return f"say which connection to use: {', '.join(sorted(known))}."
        return ""

    def declared_connection(self, context: Context) -> Connection:
        known = context.connections
        if cause := self.connection_mistake(known, lambda: not is_absolute(self.rendered_url(context))):
            raise FlowError(cause, self.place)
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
