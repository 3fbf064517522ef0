"""Reading each record's result from a reply that says more than its status does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from unicodedata import normalize

from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.remainder import Remainder
from orchestrate.connectors.reply_reader import REPLY_PATH, ReplyReader
from orchestrate.connectors.signs import counted_failures, failure_at_top, failures_of_a_form
from orchestrate.data import Document, Row, jsonpath, to_json, to_text
from orchestrate.errors import EvaluationError, InputError, OrchestrateError, counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, Options, choice, option
from orchestrate.options.functions import FUNCTION, loaded
from orchestrate.outcomes import (
    NO_RESULT,
    TRY_AGAIN,
    Judgement,
    Outcome,
    RecordResult,
    judgement_of,
    results_returned,
)

BASIS = "per-record results"
Keys = Sequence[str | None] | None
_IMPLIED = "implied"  # An outcome while a reply is read: nothing says that the record failed.
_NO_EVIDENCE = (
    "the request was refused, and the reply does not say whether this record was stored all the same. "
    "Say so in results, with others: rejected or others: accepted."
)


class Results(Options):
    """How to read what became of each record from a reply. The expressions see one result as `item`."""

    shorthand = "function"

    items: str | None = option(
        REPLY_PATH,
        "Where the results are. By default: the reply's rows, parts or array, or else the whole reply.",
        None,
    )
    key: Expression | None = option(
        EXPRESSION, "The key of the record that a result is about.", None, per="result"
    )
    index: Expression | None = option(
        EXPRESSION, "Or that record's position in the request, from 0.", None, per="result"
    )
    by_key: bool = option(
        FLAG, "Or `items` finds a JSON object, whose members are named by the records' keys.", False
    )
    accepted: Expression | None = option(EXPRESSION, "True if the record was stored.", None, per="result")
    rejected: Expression | None = option(EXPRESSION, "True if the record was refused.", None, per="result")
    try_again: Expression | None = option(
        EXPRESSION, "True if the record was not stored and should be sent again.", None, per="result"
    )
    message: Expression | None = option(EXPRESSION, "The reason. By default, the result.", None, per="result")
    failures_only: bool = option(FLAG, "Only failures are listed, so the other records were stored.", False)
    saved: str | None = option(REPLY_PATH, "Where the reply counts the records that it stored.", None)
    others: str | None = option(
        choice("accepted", "rejected", TRY_AGAIN),
        "What became of the records that have no result, once a reply lists a failure.",
        None,
    )
    id: Expression | None = option(EXPRESSION, "The id that the server gave the record.", None, per="result")
    warning: Expression | None = option(EXPRESSION, "A warning to keep with the record.", None, per="result")
    function = option(
        FUNCTION, "Instead of all these: a function of the `reply` that gives each record's result.", None
    )

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("key", "index", "by_key", required=self.failures_only)
        if self.by_key and not (self.items or "").startswith("$"):
            yield "give items, the JSONPath of the object that by_key reads."
        if self.function and len(self.given) > 1:
            yield "function reads the whole reply. Remove the other options."
        elif not (self.function or self._reads_entries or self.given.keys() == {"saved"}):
            yield "give accepted or rejected, or set failures_only."

    @property
    def _reads_entries(self) -> bool:
        return bool(self.accepted or self.rejected or self.failures_only)

    def judge(
        self, reply: Reply, count: int, keys: Keys, scope: Scope, request: Request | None = None
    ) -> Judgement:
        """A reply that cannot be read is no error: the write has happened, so its records are unknown."""
        try:
            return judgement_of(self.settle(reply, count, keys, scope, request), BASIS)
        except OrchestrateError as error:
            return Judgement(Outcome.UNKNOWN, f"the reply's results cannot be read: {error}", BASIS)

    def settle(
        self, reply: Reply, count: int, keys: Keys, scope: Scope, request: Request | None = None
    ) -> list[RecordResult]:
        """The result of every record. Raises InputError if the reply does not fit."""
        reader = _reader(reply, scope, request)
        is_good = reply.status < 300 and not reply.fault
        listed = self._listed(reader, count, keys, scope)
        has_failures = any(result.outcome not in (Outcome.ACCEPTED, _IMPLIED) for result in listed.values())
        is_implied = self.failures_only or not (self._reads_entries or self.function)
        unlisted = RecordResult(_IMPLIED) if is_implied else NO_RESULT
        if self.others and has_failures:
            unlisted = RecordResult(self.others, "another record of its request failed.")
        results = [listed.get(position, unlisted) for position in range(count)]
        outcomes = {result.outcome for result in results}
        if outcomes == {_IMPLIED} and not self.saved:
            if not is_good:
                raise InputError("it lists no failure.")
            of_a_form = iter(failures_of_a_form(reader, request) or ())
            if sign := next(of_a_form, None) or failure_at_top(reader, self._words):
                raise InputError(f"it lists no failure, and yet says {sign}.")
        self._check_saved(reader, results)
        implied = RecordResult(Outcome.ACCEPTED if is_good or self.saved else Outcome.UNKNOWN, _NO_EVIDENCE)
        if _IMPLIED in outcomes and has_failures and (doubt := self._unlisted_failures(reader, len(listed))):
            implied = RecordResult(Outcome.UNKNOWN, f"the reply may not list every failure: {doubt}.")
        elif self.others and has_failures and not (is_good or self.saved):
            implied = unlisted
        return [RecordResult(*implied[:2], *r[2:]) if r.outcome == _IMPLIED else r for r in results]

    def _unlisted_failures(self, reader: ReplyReader, listed: int) -> str:
        """What shows that a list of failures is cut short, as many are after the first hundred."""
        if self.saved or not self.failures_only:
            return ""
        entries = max(listed, len(reader.records(self.items) or ()) if self.items else 0)
        if (sign := counted_failures(reader)) and sign.value > entries:
            return f"it says {sign}, and lists {entries:,}"
        name = Remainder(reader, self.items or "").more
        return name and f"its {name} says that more follow"

    @property
    def _words(self) -> str:
        return " ".join(each for each in self.given.values() if isinstance(each, str))

    def read(self, reply: Reply, count: int, keys: Keys, scope: Scope) -> dict[int, RecordResult]:
        """By position, the results of just those records that a good reply names."""
        listed = self._listed(_reader(reply, scope, None), count, keys, scope)
        return {
            at: r._replace(outcome=Outcome.ACCEPTED) if r.outcome == _IMPLIED else r
            for at, r in listed.items()
        }

    def _listed(self, reader: ReplyReader, count: int, keys: Keys, scope: Scope) -> dict[int, RecordResult]:
        scope = scope.child(reply=reader.payload)
        if self.function:
            reply = reader.reply
            seen = scope.child(item=reader.payload, status=reply.status, headers=reply.headers, keys=keys)
            return results_returned(Expression(loaded(self.function)).evaluate(seen), count, keys)
        if not self._reads_entries:
            return {}
        entries = reader.records(self.items) if self.items else reader.rows()
        if entries is None and not self.items:
            whole = reader.values if reader.payload.format == "text" else reader.payload
            if not (self.key or self.index):
                result = self._result(scope.child(item=whole))
                if reader.reply.status >= 500 and result.outcome != Outcome.ACCEPTED:
                    raise InputError("a server that failed may have stored some records first.")
                return dict.fromkeys(range(count), result)
            entries = [whole]
        if entries is None and not self.saved:  # A count would show whether no list means no failures.
            raise InputError(f"the reply has nothing at {self.items}, where results were expected.")
        names = None
        if self.by_key:
            if not all(isinstance(each, Document) and isinstance(each.tree, dict) for each in entries or []):
                raise InputError(f"the reply has no object at {self.items}, where results were expected.")
            names = [name for each in entries or [] for name in each.tree]
            entries = [member for each in entries or [] for member in jsonpath(each, "$.*")]
        scopes = [scope.child(item=entry) for entry in entries or []]
        found = [self._result(entry) for entry in scopes]
        # A server that stops at the first failure answers only for the records up to there.
        stopped = (
            self.others and 0 < len(found) < count and found[-1].outcome not in (Outcome.ACCEPTED, _IMPLIED)
        )
        results: dict[int, RecordResult] = {}
        if self.key:
            names = [to_text(self.key.evaluate(entry)) for entry in scopes]
        for at, result in zip(self._positions(scopes, names, count, keys, bool(stopped)), found, strict=True):
            results[at] = combined(results[at], result) if at in results else result
        return results

    def _positions(
        self, entries: list[Scope], names: list[str] | None, count: int, keys: Keys, stopped: bool
    ) -> list[int]:
        if names is not None:
            known = {normalize("NFC", key): at for at, key in enumerate(keys or ()) if key is not None}
            if len(known) != count:
                raise InputError("results are matched by key, but the loop declares no key for each record.")
            named = [normalize("NFC", name) for name in names]
        elif self.index:
            known = {str(position): position for position in range(count)}
            named = [to_text(self.index.evaluate(entry)) for entry in entries]
        elif len(entries) == count or stopped:
            return list(range(len(entries)))
        else:
            fix = " If the server stops at a failure, set others: try_again." * (0 < len(entries) < count)
            given = counted(len(entries), "result")
            raise InputError(f"the reply has {given} for {counted(count, 'record')}.{fix}")
        if strays := [name for name in named if name not in known]:
            raise InputError(f'the reply has a result for "{strays[0]}", which is no record of this request.')
        return [known[name] for name in named]

    def _result(self, entry: Scope) -> RecordResult:
        outcome, doubt = self._outcome(entry)
        reason = ""
        if outcome not in (Outcome.ACCEPTED, _IMPLIED):
            reason = doubt + (_text(self.message, entry) or _as_text(entry.names["item"]))
        return RecordResult(outcome, reason, _text(self.id, entry), _text(self.warning, entry))

    def _outcome(self, entry: Scope) -> tuple[str, str]:
        accepted = self.accepted.holds(entry) if self.accepted else None
        if not accepted and self.try_again and self.try_again.holds(entry):
            return TRY_AGAIN, ""
        rejected = self.rejected.holds(entry) if self.rejected else None
        if accepted is not None and accepted == rejected:
            which = "both accepted and rejected" if accepted else "neither accepted nor rejected"
            return Outcome.UNKNOWN, f"its result is {which}: "
        return Outcome.ACCEPTED if accepted else _IMPLIED if rejected is False else Outcome.REJECTED, ""

    def _check_saved(self, reader: ReplyReader, outcomes: list[RecordResult]) -> None:
        if not self.saved:
            return
        if (saved := reader.count(self.saved)) is None:
            raise InputError(f"the reply has no count at {self.saved}.")
        accepted = sum(result.outcome in (Outcome.ACCEPTED, _IMPLIED) for result in outcomes)
        if saved != accepted:
            shown = f", while its results show {accepted:,} stored" if self._reads_entries else ""
            raise InputError(
                f"sent {len(outcomes):,}, but the reply says saved {saved:,}{shown}. "
                "It does not say which were kept."
            )


def _reader(reply: Reply, scope: Scope, request: Request | None) -> ReplyReader:
    if reply.is_web_page:
        raise InputError("the reply is a web page, perhaps for sign-in, where results were expected.")
    return ReplyReader(reply, scope.namespaces, request)


def _text(expression: Expression | None, entry: Scope) -> str:
    """Empty where this result has no such value, as a refused record has no id."""
    with suppress(EvaluationError):
        value = expression.evaluate(entry) if expression else None
        return "" if value is None or (text := _as_text(value)) in ("[]", "{}") else text
    return ""


def _as_text(value: object) -> str:
    if isinstance(value, Document):
        return value.text
    return to_json(value).decode() if isinstance(value, Mapping | list | Row) else to_text(value)


def combined(first: RecordResult, second: RecordResult) -> RecordResult:
    """Several results for one record: errors add up, but stored and not stored contradict each other."""
    outcomes = {first.outcome, second.outcome}
    if outcomes <= {Outcome.ACCEPTED, _IMPLIED}:
        outcome = min(outcomes)
    else:
        is_certain = outcomes <= {Outcome.REJECTED, TRY_AGAIN}
        outcome = min(outcomes) if is_certain else Outcome.UNKNOWN
    pairs = zip(first[1:], second[1:], strict=True)
    return RecordResult(outcome, *(" | ".join(filter(None, dict.fromkeys(pair))) for pair in pairs))
