"""The clock, and how fast a connection may be called."""

from __future__ import annotations

import re
import threading
import time

from orchestrate.options import Kind


class Clock:
    """The real clock. Tests pass their own."""

    longest_sleep = 0.2  # Seconds between looks, during a wait, at whether to stop.

    def time(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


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
        """0 takes a turn: go now. Anything else is the seconds to wait before asking again."""
        with self._lock:
            now = self._clock.time()
            if now < self._next_turn:
                return self._next_turn - now
            if self._spacing:
                self._next_turn = now + self._spacing
            return 0.0
