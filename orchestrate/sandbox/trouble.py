"""Decides which writes are throttled, and which are stored but never answered."""

import threading
from collections import Counter
from random import Random

from orchestrate.sandbox.settings import Settings
from orchestrate.sandbox.wire import Call, refusal


class Trouble:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._random = Random(settings.seed)
        self._chances = Counter[str]()
        self._lock = threading.Lock()

    def before_write(self, call: Call) -> None:
        settings = self._settings
        if self._strikes("throttle", settings.throttle_every, settings.throttle_share):
            raise refusal(429, "Too many requests.", {"Retry-After": str(settings.retry_after)})
        call.drop_reply = self._strikes("drop", settings.drop_every, settings.drop_share)

    def _strikes(self, kind: str, every: int, share: float) -> bool:
        with self._lock:
            self._chances[kind] += 1
            return self._random.random() < share or (every > 0 and self._chances[kind] % every == 0)
