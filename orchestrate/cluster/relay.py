"""Carrying workers' calls to the coordinator, which opens no port. This runs on the scheduler.

A line is open until `hang_up`, the end of the task that it is named for, or the loss of the client that
opened it. Nothing is kept.
"""

from __future__ import annotations

import asyncio
from typing import Any

from distributed import Scheduler, SchedulerPlugin

ENDED = "ended"  # In place of a call: the task that the line is named for is over.


class _OpenLine:
    def __init__(self, client: str) -> None:
        self.client = client
        self.calls: asyncio.Queue[tuple[bytes | str, asyncio.Future[bytes] | None]] = asyncio.Queue()
        self.caller: asyncio.Future[bytes] | None = None
        self.closed: asyncio.Future[Any] = asyncio.Future()


class Relay(SchedulerPlugin):
    name = "orchestrate"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lines: dict[object, _OpenLine] = {}
        for handler in (self.open, self.call, self.answer, self.watch, self.hang_up):
            scheduler.handlers[f"orchestrate_{handler.__name__}"] = handler

    def open(self, line: str, client: str) -> None:
        if client in self._scheduler.clients:
            self._lines[line] = _OpenLine(client)

    async def call(self, line: str, worker: str, message: bytes) -> bytes | None:
        """The coordinator's reply. None if it has gone, or the worker has been given up for lost."""
        if line not in self._lines or worker not in self._scheduler.workers:
            return None
        reply: asyncio.Future[Any] = asyncio.Future()
        self._lines[line].calls.put_nowait((message, reply))
        await asyncio.wait([reply, self._lines[line].closed], return_when=asyncio.FIRST_COMPLETED)
        return reply.result() if reply.done() else None

    async def answer(self, line: str, said: bytes | None, wait: float) -> bytes | str | None:
        """Pass on what is said to the last call, and give the next; None if none comes in time."""
        if (open_line := self._lines.get(line)) is None:
            return ENDED
        if said is not None and open_line.caller is not None:
            open_line.caller.set_result(said)
        try:
            async with asyncio.timeout(wait):
                message, open_line.caller = await open_line.calls.get()
        except TimeoutError:
            return None
        return message

    async def watch(self, line: str) -> None:
        """Returns when the line is closed."""
        if line in self._lines:
            await asyncio.wait([self._lines[line].closed])

    def hang_up(self, line: object) -> None:
        if (open_line := self._lines.pop(line, None)) is not None:
            open_line.closed.set_result(None)
            open_line.calls.put_nowait((ENDED, None))

    def transition(self, key: object, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if finish in ("memory", "erred", "forgotten"):
            self.hang_up(key)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for name in [name for name, line in self._lines.items() if line.client == client]:
            self.hang_up(name)
