"""The python step."""

from __future__ import annotations

import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import Future
from contextlib import AsyncContextDecorator, ContextDecorator, suppress
from datetime import date
from decimal import Decimal
from functools import cached_property
from inspect import isasyncgenfunction, isgeneratorfunction
from itertools import chain, starmap
from operator import itemgetter
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from orchestrate.connectors import Attempt, Retry, Verdict
from orchestrate.connectors.lookup import LOOKUP_AFTER
from orchestrate.data import encode, picked, to_text
from orchestrate.engine.calls.call import Addressing, OutgoingCall, read
from orchestrate.engine.calls.write import lost_reply, write
from orchestrate.engine.context import Context
from orchestrate.engine.control import Control
from orchestrate.engine.outputs import Outputs, present_in
from orchestrate.engine.step import ON_A_WRITE, Step
from orchestrate.errors import FlowError, InputError, OrchestrateError, StepError
from orchestrate.expressions import Expression
from orchestrate.expressions.callables import PythonFunction, awaited
from orchestrate.expressions.columns import kinds_in
from orchestrate.expressions.copies import as_output, with_cells
from orchestrate.expressions.copying import copies_by_function, digits_handed_back
from orchestrate.expressions.passes import Passes, StepColumns
from orchestrate.expressions.stateless import has_no_order
from orchestrate.options import FLAG, TEMPLATE, choice, nested, option
from orchestrate.options.functions import FUNCTION, loaded
from orchestrate.outcomes import (
    OUTCOMES,
    TRY_AGAIN,
    Judgement,
    Outcome,
    RecordResult,
    judgement_of,
    results_returned,
)
from orchestrate.steps.in_place import WatchedArguments

_YIELDS = "a generator, whose body runs only if someone iterates it. Return a list instead of yielding."
_GENERATORS = (GeneratorType, AsyncGeneratorType, ContextDecorator, AsyncContextDecorator)
_LAZY = (*_GENERATORS, map, filter, zip, enumerate, chain, starmap)
_PLAIN = {str, int, bool, Decimal, date, type(None)}
_CHANGED_IN_PLACE = "changed_in_place"
_PENDING = (Awaitable, Future)


class Rejected(Exception):
    """Raise in a Python step when the other system refused the records and kept none of them."""


class TryAgain(Exception):
    """Raise in a Python step when nothing was applied and a later attempt may work."""


class Python(Step, keyword="python"):
    """Call a Python function. Its parameters are filled by name: `item`, `batch`, `inputs`, `data`.

    What it returns is the output `result`; the keys of a returned dict are outputs too. A write can return
    an `orchestrate.RecordResult` for each record. When it raises `orchestrate.Rejected` its records are
    rejected, `orchestrate.TryAgain` is retried, and anything else leaves them unknown.
    """

    function = option(FUNCTION, "The function; in a flow file, `file.py:name` or `module:name`.")
    effect = option(
        choice("write", "read", "none"),
        "Whether it changes another system, only reads one, or just computes. A plan holds back writes.",
        "write",
    )
    secret = option(
        FLAG, "What it returns holds a secret, as a login's does. It is kept out of the ledger.", False
    )
    safe_to_repeat = option(
        FLAG, "Calling it twice for the same records does no harm.", False, only=ON_A_WRITE
    )
    destination = option(
        TEMPLATE,
        "A name for where it writes, without which no record is skipped as delivered.",
        None,
        only=ON_A_WRITE,
    )
    retry = option(
        nested(Retry), "How it is tried again. A read that raises is retried only if this is set.", None
    )
    lookup = option(
        FUNCTION, "A function that gets the keys of unknown records, and gives those that did arrive.", None
    )
    lookup_after: float = LOOKUP_AFTER
    in_sandbox = option(FLAG, "Make this write in a sandbox run too. The sandbox cannot catch it.", False)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if _is_a_generator(self.function):
            yield f"its function is {_YIELDS}"
        for name in ("lookup", "in_sandbox"):
            if name in self.given and not self.writes:
                yield f"{name} is for a write, and the effect is {self.effect}. Remove one."

    @property
    def writes(self) -> bool:
        return self.effect == "write"

    def output_names(self) -> Set[str] | None:
        return None

    def run(self, context: Context) -> Mapping[str, Any]:
        call = _FunctionCall(self, context)
        context.scope.origins.watch_tables(context.scope.names, call.reads)
        if self.writes:
            self._hold_in_a_sandbox(context)
            value = write(context, call).value
        else:
            # Outside a loop, what it computes from may differ after a retry.
            label = f" {context.session.number}" if self.effect == "none" and context.current is None else ""
            value = read(context, call, label, pure=self.effect == "none")
        if value is None:
            return Outputs({}, lost_reply(context))
        result, *more = value
        if self.writes and more:
            raise FlowError(more[0], self.place, code=_CHANGED_IN_PLACE)
        # Another system may spell dates its own way, so only a function that computes is taken to copy.
        if self.effect == "none" and "item" in context.scope.names:
            copies = copies_by_function(loaded(self.function), context.scope, handed_back=more)
            (traced,) = with_cells([result], copies)
            if traced is not result:
                return {name: as_output(each) for name, each in _outputs_of(traced).items()}
        return _outputs_of(result)

    @cached_property
    def only_computes(self) -> bool:  # type: ignore[override]
        return (
            self.effect == "none" and not (self.secret or self.retry) and has_no_order(loaded(self.function))
        )

    def computes_with(self) -> list[Expression]:
        return [Expression(loaded(self.function))] if self.only_computes else []

    def compute(self, passes: Passes) -> StepColumns:
        """A value that the ledger would not give back just as it is leaves its pass to run alone."""
        results = passes.of(self.computes_with()[0].tree)
        if kinds_in(results) <= _PLAIN:
            return {"result": results}
        if kinds_in(results) == {dict} and len(alike := set(map(tuple, results))) == 1:
            names = alike.pop()
            if {*map(type, names)} <= {str} and {
                *map(type, chain.from_iterable(map(dict.values, results)))
            } <= _PLAIN:
                return _columns_of(results, names)
        ways: dict[tuple[str, ...], list[int]] = {}
        for at, value in enumerate(results):
            if _is_plain(value):
                ways.setdefault(tuple(value) if type(value) is dict else (), []).append(at)
            else:
                passes.alone.add(passes.positions[at])
        return passes.merged(
            [(some, _columns_of(picked(results, some), keys)) for keys, some in ways.items()]
        )

    def _hold_in_a_sandbox(self, context: Context) -> None:
        session = context.session
        if session.mode == "sandbox" and not (self.in_sandbox or session.clients.is_a_test):
            cause = "the sandbox cannot stand in for a Python write, so it was held back."
            context.warn("held_back", f"Step {context.step_path}: {cause} To make it, set in_sandbox.")
            raise context.effects.hold()


def _outputs_of(result: Any) -> dict[str, Any]:
    return {"result": result, **(result if isinstance(result, dict) else {})}


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return {*map(type, value)} <= {str} and (
            {*map(type, value.values())} <= _PLAIN or all(map(_is_plain, value.values()))
        )
    return type(value) in _PLAIN or (type(value) is list and all(map(_is_plain, value)))


def _columns_of(results: list[Any], names: Sequence[str]) -> StepColumns:
    return {"result": results} | {name: list(map(itemgetter(name), results)) for name in names}


def _is_a_generator(function: object) -> bool:
    forms = (function, type(function).__call__)
    return any(isgeneratorfunction(form) or isasyncgenfunction(form) for form in forms)


def _members(value: Any) -> Iterable[Any]:
    is_plain = isinstance(value, list | tuple | set) and not isinstance(value, RecordResult)
    return value.values() if isinstance(value, dict) else value if is_plain else ()


def _holds(value: Any, kinds: Any) -> bool:
    return any(issubclass(kind, kinds) for kind in set(map(type, _members(value))))


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(member) for key, member in value.items()}
    return list(map(change, value))


def _finished(value: Any) -> Any:
    """Wait for the futures and coroutines that a function gave. A member that raises becomes its error."""

    def ending(member: Any) -> Any:
        try:
            return _finished(member)
        except Exception as error:
            return error

    value = value.result() if isinstance(value, Future) else awaited(value)
    return _each(ending, value) if _holds(value, _PENDING) else value


def _sign_of_failure(value: Any) -> str:
    """What a write's value is, if it shows that all may not be well."""
    if value is False:
        return "False"
    if isinstance(value, dict):
        return next((f"a false `{name}`" for name in ("success", "ok") if value.get(name) is False), "")
    if isinstance(value, Mapping) or type(value).__module__ == "builtins":
        return ""
    with suppress(Exception):  # An SDK's object may raise anything for a name that it lacks.
        if type(value).__name__ == "CompletedProcess" and value.returncode:
            return f"a process that exited with {value.returncode}"
        status = value.status_code if hasattr(value, "status_code") else value.status
        if hasattr(value, "headers") and status >= 400:
            return f"a response with the status {status}"
    return ""


class _FunctionCall(OutgoingCall):
    def __init__(self, step: Python, context: Context) -> None:
        function = loaded(step.function)
        if _is_a_generator(function):
            raise FlowError(f"its function is {_YIELDS}", step.place)
        if step.lookup is not None and not context.keys:
            raise FlowError("a lookup needs the records' keys. Give the loop a key.", step.place)
        self._step, self._context, names = step, context, context.scope.names
        self.has_lookup, self.lookup_after = step.lookup is not None, step.lookup_after
        self._function = PythonFunction(function)
        self._arguments, self._sources = self._function.arguments(names), self._function.sources(names)
        self.reads = self._sources.values()
        if step.writes and context.session.number > 1 and "data" in self._sources.values():
            replies = map(present_in, context.data.values())  # A replayed one may lack a secret.
            self.carried = [each.get(name) for each in replies for name in ("response", "result")]
        self.destination = f"python:{context.flow.name}/{step.name}"
        self.retry, self.safe_to_repeat = step.retry or Retry(), step.safe_to_repeat
        current = context.current if step.writes else None
        self.every_run = current is None or not current.loop.carries_records
        self.body = b"" if current is None else current.batch.body or encode(current.batch.records)
        self.extension = current.batch.document.extension if current and current.batch.body else ""

    @property
    def addressing(self) -> Addressing:
        return Addressing(self.destination, self._step.destination, [self._function.function])

    def attempt(self, timeout: float | None) -> Attempt:
        arguments = WatchedArguments(self._arguments, self._sources, self._context)
        try:
            value = _finished(self._function.call(arguments.given))
        except Rejected as error:
            return Attempt(Verdict.REJECTED, str(error))
        except TryAgain as error:
            return Attempt(Verdict.TRY_AGAIN, str(error))
        except Exception as error:
            verdict = Verdict.UNKNOWN if self._step.writes or self._step.retry else Verdict.REJECTED
            return Attempt(verdict, self._reported(self._function.title, error))
        if doubt := self._doubt_about(value):
            cause = f"{self._function.title} returned {doubt}"
            return Attempt(Verdict.UNKNOWN if self._step.writes else Verdict.REJECTED, cause)
        lost = [self._refusal_of(changed)] if (changed := arguments.lost_change(self._step)) else []
        if self._step.writes:  # It is recorded first, and stops every replay too.
            return Attempt(Verdict.DELIVERED, value=[self._with_plain_results(value), *lost])
        if lost:
            raise FlowError(lost[0], self._step.place, code=_CHANGED_IN_PLACE)
        items = [arguments.given[name] for name, source in self._sources.items() if source == "item"]
        copied = digits_handed_back(value, items[0]) if items and self._step.effect == "none" else ()
        return Attempt(Verdict.DELIVERED, value=[value, *copied])

    def _refusal_of(self, changed: str) -> str:
        cause = f"{self._function.title} changed {changed} in place, which the steps after it would not see."
        fix = f"Return a changed copy and read data.{self._step.name}.result, or use the loop's map."
        return f"{cause} {fix}"

    def _doubt_about(self, value: Any) -> str:
        """Why a value does not show that the work was done, with the fix."""
        if isinstance(value, _LAZY) or _holds(value, _LAZY):
            lazy = next(each for each in (value, *_members(value)) if isinstance(each, _LAZY))
            return f"a {type(lazy).__name__}, which has not run. Return a list."
        if not self._step.writes:
            return ""
        if any(_holds(member, RecordResult | BaseException) for member in _members(value)):
            return "results or exceptions inside another value. Return just their list, or a dict by key."
        # Members that are plain values are data, or else results that `judge` reads.
        replies = (member for member in _members(value) if not isinstance(member, bool | dict))
        if sign := next(filter(None, map(_sign_of_failure, (value, *replies))), ""):
            return f"{sign}, which may mean a refusal. Raise Rejected, or return a RecordResult."
        return ""

    def _with_plain_results(self, value: Any) -> Any:
        """Turn each record's result or exception into a dict, which the ledger can keep."""
        if isinstance(value, RecordResult | BaseException):
            return self._as_dict(value)
        if not _holds(value, RecordResult | BaseException):
            return value
        if isinstance(value, set):  # It has no order, so nothing says whose each result is.
            return self._as_dict(RecordResult("unknown", "its results came in a set. Return a list."))
        if not _holds(value, RecordResult):  # As from `gather`: the calls that did not raise were accepted.
            value = _each(_accepted_unless_it_tells, value)
        if isinstance(value, dict):
            return {str(key): self._as_dict(member) for key, member in value.items()}
        return list(map(self._as_dict, value))

    def _as_dict(self, result: Any) -> Any:
        if isinstance(result, Rejected | TryAgain):
            result = RecordResult("rejected" if isinstance(result, Rejected) else TRY_AGAIN, str(result))
        elif isinstance(result, BaseException):
            result = RecordResult("unknown", self._reported(self._function.title, result))
        return result._asdict() if isinstance(result, RecordResult) else result

    def judge(self, value: Any, count: int, keys: Sequence[str] | None) -> Judgement:
        returned = value[0]
        if _is_a_result(returned) and not isinstance(returned, str):
            returned = [returned] * count
        elif not _holds_results(returned, count, keys or ()):
            return Judgement(Outcome.ACCEPTED, basis="reply")
        results = results_returned(returned, count, keys)
        missing = RecordResult("unknown", f"{self._function.title} gave no result for it.")
        return judgement_of(
            [results.get(position, missing) for position in range(count)], "function's result"
        )

    def look_up(self, keys: Sequence[str]) -> dict[int, bool | str]:
        if self._step.lookup is None:
            return {}
        lookup = PythonFunction(loaded(self._step.lookup))
        try:
            found = lookup.call(
                lookup.arguments({**self._context.scope.names, "item": [*keys], "keys": [*keys]})
            )
            return _presence(found, keys)
        except OrchestrateError:
            raise
        except Exception as error:
            raise StepError(self._reported(lookup.title, error)) from error

    def _reported(self, title: str, error: BaseException) -> str:
        """Tell the run's observer of an exception, and word it for the ledger."""
        session, shown = self._context.session, "".join(traceback.format_exception(error))
        # Only its text is passed on if it holds a secret, or would have to travel from a worker.
        redacted = session.clients.redacted(shown)
        is_whole = redacted == shown and type(session.control) is Control
        session.control.tell("raised", self._context.address, error if is_whole else StepError(redacted))
        where = [f" ({line.filename}:{line.lineno})" for line in traceback.extract_tb(error.__traceback__)]
        return f"{title} raised {type(error).__name__}: {error}{''.join(where[-1:])}"


def _is_a_result(value: Any) -> bool:
    if isinstance(value, dict):
        return "outcome" in value and value.keys() <= set(RecordResult._fields)
    return isinstance(value, str) and value in (*OUTCOMES, TRY_AGAIN)


def _accepted_unless_it_tells(value: Any) -> Any:
    if isinstance(value, BaseException) or _is_a_result(value):
        return value
    if sign := _sign_of_failure(value):
        return RecordResult("unknown", f"its call gave {sign}, which may mean a refusal.")
    return RecordResult("accepted")


def _holds_results(value: Any, count: int, keys: Sequence[str]) -> bool:
    """Whether a write's value tells of each record. Any other is just its output."""
    if not isinstance(value, dict | list | tuple):
        return False
    members = list(value.values() if isinstance(value, dict) else value)
    if any(isinstance(member, dict) and _is_a_result(member) for member in members):
        return True
    is_for_each = set(map(str, value)) <= set(keys) if isinstance(value, dict) else len(members) == count
    if is_for_each and set(map(type, members)) == {bool} and not all(members):
        raise InputError(
            "False may mean a refusal, or something else. Return a RecordResult for each record."
        )
    return is_for_each and bool(members) and all(map(_is_a_result, members))


def _presence(found: Any, keys: Sequence[str]) -> dict[int, bool | str]:
    """Read a lookup's answer. One that is misread would have records sent twice, so any doubt is an error."""
    if isinstance(found, str | bytes) or not isinstance(found, Iterable):
        raise StepError("the lookup must return the keys that did arrive, as a list or a set.")
    if isinstance(found, Mapping):
        found = [key for key, is_there in found.items() if is_there is not None and is_there is not False]
    present = {to_text(key[0] if _is_a_row(key) else key) for key in found}
    if strays := present - set(keys):
        raise StepError(
            f'the lookup returned "{min(strays):.80}", which is not among the keys that it was given.'
        )
    return {position: key in present for position, key in enumerate(keys)}


def _is_a_row(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str) and len(value) == 1
