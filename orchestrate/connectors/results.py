"""Reading each record's result from a reply that says more than its status does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from unicodedata import normalize

from orchestrate.connectors.messages import Reply
from orchestrate.connectors.selection import REPLY_PATH, ReplyReader
from orchestrate.data import Document, to_text
from orchestrate.errors import EvaluationError, InputError, OrchestrateError, counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, Options, option
from orchestrate.outcomes import Judgement, Outcome, worst

BASIS = "per-record results"
_Result = tuple[Outcome, str]  # NOT_SENT: the server wants the record again.
_STORED = Outcome.ACCEPTED, ""
_NO_RESULT = Outcome.UNKNOWN, "the reply has no result for it."


class Results(Options):
    """How to read what became of each record from a reply. The expressions see one result as `item`."""

    items: str | None = option(
        REPLY_PATH, "Where the results are. By default, one for each record, in order.", None
    )
    key: Expression | None = option(
        EXPRESSION, "The key of the record that a result is about.", None, per="result"
    )
    index: Expression | None = option(
        EXPRESSION, "Or that record's position in the request, from 0.", None, per="result"
    )
    accepted: Expression | None = option(EXPRESSION, "True if the record was stored.", None, per="result")
    rejected: Expression | None = option(EXPRESSION, "True if the record was refused.", None, per="result")
    try_again: Expression | None = option(
        EXPRESSION, "True if the record was not stored and should be sent again.", None, per="result"
    )
    message: Expression | None = option(EXPRESSION, "The reason. By default, the result.", None, per="result")
    failures_only: bool = option(FLAG, "Only failures are listed, so the other records were stored.", False)
    saved: str | None = option(REPLY_PATH, "Where the reply counts the records that it stored.", None)

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("key", "index", required=self.failures_only)
        if not self.items and (not self.saved or len(self.given) > 1):
            yield "give items, the path of the results, or only saved."
        elif self.items and not (self.accepted or self.rejected or self.failures_only):
            yield "give accepted or rejected, or set failures_only."

    def judge(self, reply: Reply, count: int, keys: Sequence[str | None] | None, scope: Scope) -> Judgement:
        """A reply that cannot be read is no error: the write has happened, so its records are unknown."""
        try:
            if reply.is_web_page:
                raise InputError("the reply is a web page, perhaps for sign-in, where results were expected.")
            selection = ReplyReader(reply, scope.namespaces)
            results = self._read(selection, count, keys, scope) if self.items else {}
            unlisted = _NO_RESULT if self.items and not self.failures_only else _STORED
            outcomes = [results.get(position, unlisted) for position in range(count)]
            self._check_saved(selection, outcomes)
        except OrchestrateError as error:
            return Judgement(Outcome.UNKNOWN, f"the reply's results cannot be read: {error}", BASIS)
        exceptions = {at: result for at, result in enumerate(outcomes) if result[0] is not Outcome.ACCEPTED}
        again = frozenset(at for at, (outcome, _) in exceptions.items() if outcome is Outcome.NOT_SENT)
        return Judgement(Outcome.ACCEPTED, "", BASIS, exceptions, again)

    def _read(
        self, selection: ReplyReader, count: int, keys: Sequence[str | None] | None, scope: Scope
    ) -> dict[int, _Result]:
        entries = selection.records(self.items or "")
        if entries is None and not self.saved:  # A count would show whether no list means no failures.
            raise InputError(f"the reply has nothing at {self.items}, where results were expected.")
        scopes = [scope.child(item=entry, reply=selection.payload) for entry in entries or []]
        results: dict[int, _Result] = {}
        for position, entry in zip(self._positions(scopes, count, keys), scopes, strict=True):
            result = self._result(entry)
            results[position] = _combined(results[position], result) if position in results else result
        return results

    def _positions(self, entries: list[Scope], count: int, keys: Sequence[str | None] | None) -> list[int]:
        if self.key:
            known = {normalize("NFC", key): at for at, key in enumerate(keys or ()) if key is not None}
            if len(known) != count:
                raise InputError("results are matched by key, but the loop declares no key for each record.")
            named = [normalize("NFC", to_text(self.key.evaluate(entry))) for entry in entries]
        elif self.index:
            known = {str(position): position for position in range(count)}
            named = [to_text(self.index.evaluate(entry)) for entry in entries]
        elif len(entries) == count:
            return list(range(count))
        else:
            raise InputError(
                f"the reply has {counted(len(entries), 'result')} for {counted(count, 'record')}."
            )
        if strays := [name for name in named if name not in known]:
            raise InputError(f'the reply has a result for "{strays[0]}", which is no record of this request.')
        return [known[name] for name in named]

    def _result(self, entry: Scope) -> _Result:
        accepted = self.accepted.holds(entry) if self.accepted else None
        if not accepted and self.try_again and self.try_again.holds(entry):
            return Outcome.NOT_SENT, self._reason(entry)
        rejected = self.rejected.holds(entry) if self.rejected else None
        if accepted is not None and accepted == rejected:
            which = "both accepted and rejected" if accepted else "neither accepted nor rejected"
            return Outcome.UNKNOWN, f"its result is {which}: {self._reason(entry)}"
        if accepted or rejected is False:
            return _STORED
        return Outcome.REJECTED, self._reason(entry)

    def _reason(self, entry: Scope) -> str:
        with suppress(EvaluationError):
            if self.message:
                return to_text(self.message.evaluate(entry))
        result = entry.names["item"]
        return result.text if isinstance(result, Document) else str(result)

    def _check_saved(self, selection: ReplyReader, outcomes: list[_Result]) -> None:
        if not self.saved:
            return
        if (saved := selection.count(self.saved)) is None:
            raise InputError(f"the reply has no count at {self.saved}.")
        accepted = sum(outcome is Outcome.ACCEPTED for outcome, _ in outcomes)
        if saved != accepted:
            shown = f", while its results show {accepted:,} stored" if self.items else ""
            raise InputError(
                f"sent {len(outcomes):,}, but the reply says saved {saved:,}{shown}. "
                "It does not say which were kept."
            )


def _combined(first: _Result, second: _Result) -> _Result:
    """Several results for one record: errors add up, but stored and not stored contradict each other."""
    outcomes = {first[0], second[0]}
    outcome = Outcome.UNKNOWN if len(outcomes) > 1 and Outcome.ACCEPTED in outcomes else worst(outcomes)
    return outcome, " | ".join(filter(None, dict.fromkeys([first[1], second[1]])))
