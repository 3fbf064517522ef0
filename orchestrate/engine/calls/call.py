"""Calls to the outside: their seam, one paced attempt, and the function that every read goes through."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from orchestrate.connectors import (
    Attempt,
    Retry,
    Verdict,
    holds_placeholder,
)
from orchestrate.connectors.jobs import Receipt
from orchestrate.data import encode
from orchestrate.engine.calls.logins import credentials_in, tokens_in
from orchestrate.engine.context import Context, TimedOut
from orchestrate.engine.control import Cached, Halted
from orchestrate.engine.effects import refuse_placeholders
from orchestrate.engine.outputs import NeedsResult
from orchestrate.errors import Problem, StepError
from orchestrate.expressions import TextTemplate
from orchestrate.expressions.passes import Passes
from orchestrate.ledger.destination import Destination, origin_in
from orchestrate.outcomes import Judgement, Outcome
from orchestrate.waiting import blocking

_MOST_RENEWALS = 20  # For one call. Other workers may use up a new session before its turn comes.


class Addressing(msgspec.Struct):
    """Where a write goes and what it is made from, for the register. Secrets in it are never stored."""

    url: str
    name: TextTemplate | None  # The step's `destination`.
    body: Sequence[Any]  # The expressions, templates or functions that make the body.
    route: Sequence[Any] = ()  # Those that make the URL.
    headers: Mapping[str, tuple[TextTemplate, str]] = {}  # The step's own, each with its value.
    tenant: str = ""
    operation: str = ""
    access: Sequence[str] = ()  # The connection's header values, parameters and static keys.
    destination: Destination | None = None  # The guard's, less its name. Like calls share it.


class OutgoingCall:
    """A request ready to leave. A subclass makes one attempt and classifies it; the engine does the rest."""

    destination: str  # Free of secrets.
    body: bytes
    retry: Retry
    hashed_as: str = ""  # What the request's hash calls it, if that is not the same.
    carried: Sequence[Any] = ()  # What leaves with the body.
    variant: str = ""  # What else makes it this request: the method, the whole address.
    extension: str = ""  # Of the body, for a plan's files; empty if there is nothing to show.
    connection: int | None = None  # Its place among the run's connections.
    account: str = ""
    client: str = ""  # Calls by one client share a rate limit and each other's Retry-After.
    rate_limit: Any = None
    safe_to_repeat = False
    every_run = False
    validate_only = False
    has_lookup = False
    awaits_close = False  # The server stores nothing until a later call closes the job.
    lookup_after = 0.0  # Until a write is this old, the server may still be at work on what it lacks.
    tolerates_refusal = False  # An answer of any kind is an output, not a failure of the step.
    is_checked = False  # Its body has passed all that `check` would ask of it.
    _digest = ""

    @property
    def may_repeat(self) -> bool:
        """Whether another run may send this very request again."""
        return self.safe_to_repeat or self.every_run

    @property
    def url(self) -> str:
        return self.addressing.url

    @property
    def addressing(self) -> Addressing:
        return Addressing(self.destination, None, ())

    def before_attempt(self) -> None:
        """Make any call that must come first and changes nothing that matters. Raising sends nothing."""

    def attempt(self, timeout: float | None) -> Attempt:
        raise NotImplementedError

    def check(self, body: bytes) -> list[str]:
        """What is wrong with this body, as far as can be told without sending it."""
        return []

    def bodies_of_its_like(self, passes: Passes) -> list[bytes]:
        """Each pass's body, or an empty one where its request would differ from this in more than that."""
        return []

    def keep_its_like(self, address: str, body: bytes) -> None:
        """Keep the request with one of those bodies, if it would be the same when its turn comes."""

    def judge(self, value: Any, count: int, keys: Sequence[str] | None) -> Judgement | tuple[str, Receipt]:
        """What the answer says of the records, or the kind of job that it starts and its receipt."""
        return Judgement(Outcome.ACCEPTED, basis="reply")

    def judge_failure(self, tried: Attempt, count: int, keys: Sequence[str]) -> Judgement | None:
        """What the answer to a failed attempt says of the records, if it says more than the verdict."""
        return None

    def look_up(self, keys: Sequence[str]) -> dict[int, bool | str]:
        """For each position that can be settled by asking: whether the server has that record."""
        return {}

    def digest(self, body: bytes | None = None) -> str:
        if body is None:
            self._digest = self._digest or self.digest(self.body)
            return self._digest
        digest = sha256(f"{self.hashed_as or self.destination} {self.variant}\n".encode())
        digest.update(body)
        return digest.hexdigest()


def await_turn(context: Context, call: OutgoingCall, writing: bool = False) -> float | None:
    """Wait for the rate limit, and give the time left. After this, no stop keeps the request back."""
    control = context.session.control
    while call.client and (seconds := control.turn(call.client, call.rate_limit)) > 0:
        context.sleep(seconds)
    try:
        timeout = context.time_left()
    except TimedOut:
        control.check(context.address)  # A stop comes first.
        raise
    control.check(context.address, writing)
    return timeout


def attempt(context: Context, call: OutgoingCall, timeout: float | None) -> Attempt:
    """One attempt, cut off at the timeout. A Retry-After holds back the whole connection."""
    tried = call.attempt(None) if timeout is None else _cut_off(call, timeout)
    if (fields := context.secret_fields) is not None and tried.value is not None:
        context.session.clients.learn(*credentials_in(tried.value, fields))
    elif (fields := context.suspect_fields) is not None and tried.value is not None:
        context.session.clients.learn(*tokens_in(tried.value, fields))
    control, message = context.session.control, context.session.clients.redacted(tried.message)
    if tried.retry_after and call.client:
        control.hold(call.client, call.rate_limit, tried.retry_after)
    if tried.verdict is Verdict.SIGN_IN:
        control.halt(Problem("retry_after" if tried.status in (429, 503) else "sign_in", message))
    return tried if message == tried.message else tried._replace(message=message)


def _cut_off(call: OutgoingCall, timeout: float) -> Attempt:
    """A thread cannot be killed, so one that overstays is left behind."""
    answer: Future[Attempt] = Future()

    def run() -> None:
        try:
            answer.set_result(call.attempt(timeout))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return blocking(lambda: answer.result(timeout))
    except TimeoutError:
        return Attempt(Verdict.UNKNOWN, "it was still running when the time ran out.")


def with_retries(
    context: Context, call: OutgoingCall, make: Callable[[int], Attempt], repeatable: bool
) -> tuple[Attempt, int]:
    """Make attempts, numbered from 1, until one is final. Give that one and its number.

    An attempt that may have been applied is final unless the call is `repeatable`.
    """
    number, renewals = 1, 0
    while (tried := make(number)).verdict is not Verdict.DELIVERED:
        if tried.verdict is Verdict.SIGN_IN:
            raise Halted
        context.time_left()
        is_refused = tried.verdict is Verdict.REJECTED and tried.status not in call.retry.statuses
        may_have_landed = tried.verdict is Verdict.UNKNOWN and not repeatable
        renewals += tried.renews and renewals < _MOST_RENEWALS
        if is_refused or may_have_landed or tried.is_final or number - renewals >= call.retry.attempts:
            break
        context.sleep(call.retry.delay(number - renewals, tried.retry_after))
        number += 1
    return tried, number


def unrecorded(context: Context, call: OutgoingCall, repeatable: bool) -> tuple[Attempt, int]:
    """`with_retries`, for a call whose attempts the ledger does not keep."""
    return with_retries(
        context, call, lambda _: attempt(context, call, await_turn(context, call)), repeatable
    )


def fetch(context: Context, call: OutgoingCall) -> Any:
    """Make a call that changes nothing, with retries. It is not recorded, so it is always asked afresh."""

    refuse_placeholders([call.body, *call.carried])
    tried, number = unrecorded(context, call, repeatable=True)
    if tried.verdict is Verdict.DELIVERED or (call.tolerates_refusal and tried.value is not None):
        return tried.value
    tries = f" (tried {number} times)" if number > 1 else ""
    raise StepError(f"{call.destination}: {tried.message}{tries}", code="call_failed")


def read(context: Context, call: OutgoingCall, label: str = "", pure: bool = False) -> Any:
    """Make a call that changes nothing, once: a replay gets the recorded answer.

    After a held write it is held too, as its answer may depend on that write, unless it is `pure`.
    """
    session = context.session
    key, digest = f"{context.address}#read{label}{context.tries}", call.digest().encode()
    cached = context.cached(Cached.ANSWER, key)
    if isinstance(cached, StepError):
        raise cached
    if context.effects.are_held and not pure:
        return _read_ahead(context, call)
    if context.survives_failed_reads and (failure := session.journal.kept(f"{key} failed")):
        raise StepError(failure.decode(), code="call_failed")
    kept = cached or session.journal.kept(key)
    if kept and kept.startswith(digest):
        value = session.unpacked(kept.removeprefix(digest))
        if not (holds_placeholder(kept) and holds_placeholder(value)):  # Else it is asked again.
            return value
    try:
        value = fetch(context, call)
    except StepError as error:  # It is recorded too, so that a replay fails alike without asking again.
        if not isinstance(error, TimedOut):
            if context.effects.rehearsal is not None:
                context.cache(Cached.ANSWER, key, error)
            if context.survives_failed_reads:
                session.journal.keep(f"{key} failed", str(error).encode())
        raise
    packed = session.packed(value)
    if context.secret_fields is not None or session.clients.holds_secret(packed):
        context.cache(Cached.ANSWER, key, digest + encode(value))  # Each session signs in anew.
    else:
        session.journal.keep(key, digest + packed)
    return value


def _read_ahead(context: Context, call: OutgoingCall) -> Any:
    """An answer that only serves to choose the records. Those that go ask again when their turn comes."""
    if context.reads_ahead and (current := context.current):
        is_counted = current.loop.skip_unchanged
        if is_counted or not context.session.journal.register_is_empty(origin_in(call.destination)):
            with suppress(StepError):  # It may need what an earlier record is still to write.
                return fetch(context, call)
    raise NeedsResult
