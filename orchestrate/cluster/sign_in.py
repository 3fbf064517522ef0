"""Letting one worker try the credentials for all, as a wrong password sent by many can lock the account."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Container
from typing import Literal

from orchestrate.connectors import Attempt, Auth, Client, Clock, Connection, Request, Verdict
from orchestrate.connectors.auth import Bearer
from orchestrate.waiting import Shared

_ASK_EVERY = 0.05  # Seconds.


class SignIns(Shared):
    def __init__(self, living_workers: Callable[[], Container[str]]) -> None:
        self._living_workers = living_workers
        self._trying: dict[str, tuple[str, float]] = {}  # By whom, and until when.
        self._known: dict[str, Literal["proven"] | Attempt] = {}

    def ask(
        self, credentials: str, worker: str, timeout: float
    ) -> Literal["proven", "try", "wait"] | Attempt:
        """An attempt is the refusal that another worker got."""
        if credentials in self._known:
            return self._known[credentials]
        # A try lapses, since its report may be lost, or its worker replaced by one at the same address.
        trier, until = self._trying.get(credentials, ("", -math.inf))
        if time.monotonic() < until and trier in self._living_workers():
            return "wait"
        self._trying[credentials] = worker, time.monotonic() + timeout
        return "try"

    def report(self, credentials: str, verdict: Verdict, message: str) -> None:
        self._trying.pop(credentials, None)
        if verdict is Verdict.DELIVERED:
            self._known[credentials] = "proven"
        elif verdict is Verdict.SIGN_IN:
            self._known[credentials] = Attempt(verdict, message)


class WorkerClient(Client):
    def __init__(self, connection: Connection, clock: Clock, name: str, sign_ins: SignIns, worker: str):
        super().__init__(connection, clock, name)
        self._sign_ins, self._worker = sign_ins, worker
        self._cleared: set[str] = set()

    def _signed(self, request: Request, timeout: float, auth: Auth | None) -> Attempt:
        credentials = f"{self.name} {type(auth).__name__}"
        if credentials in self._cleared or auth is None or isinstance(auth, Bearer):
            return super()._signed(request, timeout, auth)
        while (word := self._sign_ins.ask(credentials, self._worker, timeout)) == "wait":
            time.sleep(_ASK_EVERY)
        if isinstance(word, Attempt):
            return word
        if word == "proven":
            self._cleared.add(credentials)
            return super()._signed(request, timeout, auth)
        attempt = Attempt(Verdict.UNKNOWN, "")
        try:
            attempt = super()._signed(request, timeout, auth)
        finally:
            self._sign_ins.report(credentials, attempt.verdict, attempt.message)
        return attempt
