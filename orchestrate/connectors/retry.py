"""When to try again. Nothing here sends or waits."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from datetime import UTC
from decimal import Decimal

from orchestrate.options import DURATION, NUMBER, SHARE, Options, many, option, whole


class Retry(Options):
    """How a call is tried again when nothing was applied, or when it is safe to repeat."""

    shorthand = "attempts"

    attempts: int = option(whole(), "Attempts in all, the first included.", 5)
    backoff: float = option(DURATION, "The wait after the first attempt.", "1s")
    factor: Decimal = option(NUMBER, "Each wait is this many times the one before.", 2)
    max_backoff: float = option(DURATION, "The wait grows no further than this.", "1m")
    jitter: Decimal = option(SHARE, "Each wait is shortened at random by up to this share.", "25%")
    statuses: list[int] = option(many(whole(100)), "Refusals that are tried again too, such as 409.", [])

    def mistakes(self) -> Iterator[str]:
        if self.factor < 1:
            yield f"factor must be at least 1, not {self.factor}."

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
