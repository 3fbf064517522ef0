"""What a reply says became of a write's records: by the step's `results`, else by its status and signs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from orchestrate.connectors.advice import Block, advice
from orchestrate.connectors.messages import UNASKED_PAGE, Attempt, Reply, Request, Verdict, accepts_a_page
from orchestrate.connectors.redaction import shortened
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.results import BASIS, Results
from orchestrate.connectors.signs import failures_in, successes_in
from orchestrate.connectors.vendors import VENDORS
from orchestrate.data.signs import Sign
from orchestrate.errors import OrchestrateError
from orchestrate.expressions import Scope
from orchestrate.outcomes import (
    NO_RESULT,
    NO_USABLE_REPLY,
    ON_THE_SERVER,
    Judgement,
    Outcome,
    RecordResult,
    judgement_of,
)

_UNREAD = "unread reply"
_BY_STATUS = Judgement(Outcome.ACCEPTED, basis="status")
_BY_REPLY = Judgement(Outcome.ACCEPTED, basis="reply")
_TRUST = "If the status alone decides, set trust_status (for batch, --trust-status)."


@dataclass
class Judge:
    """Judges the replies to one request."""

    request: Request
    count: int
    keys: Sequence[str]
    scope: Scope
    redacted: Callable[[str], str]
    results: Results | None = None
    trusts_status: bool = False

    def success(self, reply: Reply) -> Judgement:
        """The outcomes, given a 2xx."""
        if self.trusts_status:
            return _BY_STATUS
        if reply.is_web_page and not accepts_a_page(self.request):
            return Judgement(Outcome.UNKNOWN, UNASKED_PAGE, NO_USABLE_REPLY)
        if self.results:
            return self.results.judge(reply, self.count, self.keys, self.scope, self.request)
        try:
            reader = ReplyReader(reply, self.scope.namespaces, self.request)
            if signs := failures_in(reader, self.request):
                return self._unread(
                    f"HTTP {reply.status}, but the reply shows a sign of failure", reader, signs
                )
            if reply.status == HTTPStatus.MULTI_STATUS:
                signs = successes_in(reader, self.request, self.count)
                return self._unread("status 207 gives each record its own result", reader, signs)
            return self._by_vendor(reply) or _BY_REPLY
        except OrchestrateError as error:
            return Judgement(Outcome.UNKNOWN, f"the reply cannot be read: {error}", NO_USABLE_REPLY)

    def _by_vendor(self, reply: Reply) -> Judgement | None:
        return next(filter(None, (vendor.judge(self.request, reply, self.count) for vendor in VENDORS)), None)

    def failure(self, attempt: Attempt, reply: Reply) -> Judgement | None:
        """The outcomes, if the reply to a failed attempt says more of the records than its status does."""
        if self.trusts_status:
            is_good = reply.status // 100 == 2 and attempt.verdict is Verdict.UNKNOWN
            return _BY_STATUS if is_good and not (attempt.fault or self.request.soap_call()) else None
        if reply.is_web_page or reply.status // 100 == 3:
            return None
        if self.results and (reply.status >= 400 or attempt.fault):
            with suppress(OrchestrateError):
                results = self.results.settle(reply, self.count, self.keys, self.scope, self.request)
                return self._by_results(attempt, results)
        with suppress(OrchestrateError):
            reader = ReplyReader(reply, self.scope.namespaces, self.request)
            if attempt.verdict is not Verdict.UNKNOWN and (
                stored := successes_in(reader, self.request, self.count)
            ):
                cause = f"HTTP {reply.status}, but the reply says that records were stored"
                return self._unread(cause, reader, stored, failures_in(reader, self.request))
            if attempt.verdict is Verdict.REJECTED and attempt.fault:
                return self._by_vendor(reply)
        return None

    def _by_results(self, attempt: Attempt, results: list[RecordResult]) -> Judgement | None:
        """Where the results show no record stored, the status still speaks for those that they leave out."""
        if not any(result.outcome in ON_THE_SERVER and result is not NO_RESULT for result in results):
            if attempt.verdict in (Verdict.TRY_AGAIN, Verdict.SIGN_IN):
                return None
            outcome = Outcome.REJECTED if attempt.verdict is Verdict.REJECTED else Outcome.UNKNOWN
            results = [
                RecordResult(outcome, attempt.message_of_a_write) if r is NO_RESULT else r for r in results
            ]
        return judgement_of(results, BASIS)

    def _unread(
        self, cause: str, reader: ReplyReader, signs: list[Sign], more: Sequence[Sign] = ()
    ) -> Judgement:
        def fits(block: Block) -> bool:
            with suppress(OrchestrateError):
                results = Results.of(block).settle(
                    reader.reply, self.count, self.keys, self.scope, self.request
                )
                return reader.reply.status == HTTPStatus.MULTI_STATUS or any(
                    result.outcome != Outcome.ACCEPTED for result in results
                )
            return False

        quoted = f": {shortened(self.redacted(str(signs[0])), 200)}" if signs else ""
        fix = advice(reader, [*more, *signs], self.count, self.keys, fits)
        if self.results:
            return Judgement(
                Outcome.UNKNOWN, f"{cause}{quoted}. The step's results do not fit it. {fix}", _UNREAD
            )
        return Judgement(Outcome.UNKNOWN, f"{cause}{quoted}. {fix} {_TRUST}", _UNREAD)
