"""Times, durations and outcomes in words."""

from __future__ import annotations

from datetime import UTC, datetime


def moment(seconds: float, precision: str = "seconds") -> str:
    """In UTC."""
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat(" ", precision)


def duration(seconds: float) -> str:
    if 0 < seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def words(outcome: str) -> str:
    return outcome.replace("_", " ")
