"""When a call may leave: the clock, the rate limit and the waits between attempts."""

from __future__ import annotations

import random
import re
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC
from decimal import Decimal
from typing import Any

from orchestrate.options import (
    DURATION,
    NUMBER,
    SHARE,
    Kind,
    Options,
    Where,
    everything_in,
    many,
    option,
    whole,
)
from orchestrate.waiting import blocking


class Clock:
    """The real clock. Tests pass their own."""

    longest_sleep = 0.2  # Seconds between looks, during a wait, at whether to stop.

    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        blocking(lambda: time.sleep(seconds))


def _per_second(value: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(?: ?/ ?(s|m|h))?", str(value).strip())
    if not match or not float(match[1]):
        raise ValueError(f"expected a rate above zero such as 5/s, 300/m or 1000/h, not {value!r}.")
    return float(match[1]) / {"s": 1, "m": 60, "h": 3600}[match[2] or "s"]


RATE = Kind("rate", {"type": ["string", "number"]}, _per_second)


class Pacer:
    """Gives all workers of a connection their turns, `rate_limit` to the second and evenly spaced."""

    def __init__(self, rate_limit: float | None = None, clock: Clock | None = None) -> None:
        self._spacing = 1 / rate_limit if rate_limit else 0.0
        self._clock = clock or Clock()
        self._next_turn = float("-inf")
        self._lock = threading.Lock()

    def hold(self, seconds: float) -> None:
        """Give nobody a turn for this long."""
        with self._lock:
            self._next_turn = max(self._next_turn, self._clock.time() + seconds)

    def turn(self) -> float:
        """Take a turn and give 0, or give the seconds to wait before asking again."""
        with self._lock:
            now = self._clock.time()
            if now < self._next_turn:
                return self._next_turn - now
            if self._spacing:
                self._next_turn = now + self._spacing
            return 0.0


_ON_A_CALL = Where("on an HTTP or SOAP call, or its connection", lambda _, around: "url" in around[0].options)


def _governs_a_single_write(around: Sequence[Any]) -> bool:
    """Whether these are a connection and its flow, in which a write that must not be repeated follows it."""
    known = getattr(around[1], "connections", {}) if around[1:] else {}
    names = {None, *(name for name in known if known[name] is around[0])}
    return len(names) > 1 and any(
        part.writes and not (part.safe_to_repeat or part.retry) and part.connection in names
        for part in everything_in(around[1])
        if hasattr(part, "trust_status")
    )


class Retry(Options):
    """How a call is tried again when nothing was applied, or when it is safe to repeat."""

    shorthand = "attempts"

    attempts: int = option(whole(), "Attempts in all, the first included.", 5)
    backoff: float = option(DURATION, "The wait after the first attempt.", "1s")
    factor: Decimal = option(NUMBER, "Each wait is this many times the one before.", 2)
    max_backoff: float = option(DURATION, "The wait grows no further than this.", "1m")
    jitter: Decimal = option(SHARE, "Each wait is shortened at random by up to this share.", "25%")
    statuses: list[int] = option(
        many(whole(100)), "Refusals that are tried again too, such as 409.", [], only=_ON_A_CALL
    )

    def mistakes(self) -> Iterator[str]:
        if self.factor < 1:
            yield f"factor must be at least 1, not {self.factor}."

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        for name in filter(self.departs, ("backoff", "factor", "max_backoff", "jitter", "statuses")):
            if self.attempts < (fewest := 3 if name == "factor" else 2):
                yield name, f"with {fewest} or more `attempts`"
        if any(not 400 <= status < 600 or status in (401, 407) for status in self.statuses):
            yield "statuses", "for statuses from 400 to 599, other than a refused sign-in (401, 407)"
        failures = [status for status in self.statuses if status > 500]
        if failures and _governs_a_single_write(around):
            cause = f"a write that gets {failures[0]} may have been applied"
            yield "statuses", f"where each write is `safe_to_repeat`, as {cause}"

    def delay(self, attempt_number: int, retry_after: float | None = None) -> float:
        """Seconds to wait after that attempt, which counts from 1."""
        if retry_after is not None:
            return retry_after
        grown = self.backoff * float(self.factor) ** min(attempt_number - 1, 30)
        return min(grown, self.max_backoff) * (1 - float(self.jitter) * random.random())


def seconds_asked(retry_after: str, now: float) -> float | None:
    """The wait in a Retry-After header, as seconds or as a date; None if it names no time to come."""
    from email.utils import parsedate_to_datetime

    try:
        if re.fullmatch(r"\d*\.?\d+", retry_after.strip()):
            seconds = float(retry_after)
        else:
            moment = parsedate_to_datetime(retry_after)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None
