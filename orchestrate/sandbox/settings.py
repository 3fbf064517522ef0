"""What a sandbox accepts, and which writes it throttles or leaves unanswered."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from random import Random
from typing import Any

from orchestrate.errors import FlowError
from orchestrate.sandbox.wire import Incoming, refusal


@dataclass(slots=True)
class Settings:
    """Times are in seconds. A write is a SOAP call other than a `Get_*`, or a POST under /api/."""

    username: str = "demo@sandbox"
    password: str = "demo"
    client_id: str = "sandbox-client"
    client_secret: str = "sandbox-secret"
    refresh_token: str = "sandbox-refresh"
    token_lifetime: int = 3600

    delay: float = 0
    import_time: float = 0
    throttle_every: int = 0
    throttle_share: float = 0
    retry_after: int = 1
    drop_every: int = 0
    drop_share: float = 0
    seed: int = 0

    workers: int = 250
    max_request_bytes: int = 256 * 2**20
    keep_requests: bool = True

    wsdl: Sequence[str | Path] | str | Path = ()  # Files whose operations it serves too.
    references: str | Path | None = None  # A table of the ids that exist, with the columns `type` and `id`.
    reports: Mapping[str, Any] | None = None  # For each OWNER/NAME, the report's rows or a file of them.

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name.endswith("_share") and not 0 <= value <= 1:
                raise FlowError(f"{field.name} is {value}. Give a share from 0 to 1.", "sandbox")
            if field.type in (int, float) and not 0 <= value < float("inf"):
                raise FlowError(f"{field.name} is {value}. Give a number, 0 or more.", "sandbox")


class Trouble:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._random = Random(settings.seed)
        self._chances = Counter[str]()
        self._lock = threading.Lock()

    def before_write(self, call: Incoming) -> None:
        settings = self._settings
        if self._strikes("throttle", settings.throttle_every, settings.throttle_share):
            raise refusal(429, "Too many requests.", {"Retry-After": str(settings.retry_after)})
        call.drop_reply = self._strikes("drop", settings.drop_every, settings.drop_share)

    def _strikes(self, kind: str, every: int, share: float) -> bool:
        with self._lock:
            self._chances[kind] += 1
            return self._random.random() < share or (every > 0 and self._chances[kind] % every == 0)
