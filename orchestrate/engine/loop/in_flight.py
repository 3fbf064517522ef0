"""The passes of one loop that are running, and their share of the run's concurrency budget."""

from __future__ import annotations

import threading
from collections.abc import Callable
from queue import SimpleQueue

from orchestrate.engine.context import Session
from orchestrate.engine.loop.pass_results import BatchResult

Work = Callable[[], BatchResult]


class InFlight:
    """The loop's own thread is idle while passes run, so the first of them takes no slot."""

    def __init__(self, session: Session, limit: int) -> None:
        self.numbers: set[int] = set()
        self.limit = limit
        self._control, self._executor = session.control, session.executor
        self._in_threads = limit > 1
        self._slots = 0
        self._finished: SimpleQueue[tuple[int, BatchResult | BaseException]] = SimpleQueue()

    def make_room(self) -> bool:
        """Take a slot for one more pass, unless there is none, or a result should be looked at first."""
        if not self._finished.empty() or len(self.numbers) >= self.limit or not self._control.take_slot():
            return False
        self._slots += 1
        return True

    def start(self, number: int, work: Work) -> None:
        self.numbers.add(number)
        if self._in_threads:
            threading.Thread(target=self._run, args=(number, work), daemon=True).start()
        else:
            self._run(number, work)

    def _run(self, number: int, work: Work) -> None:
        try:
            self._finished.put((number, self._executor.run(work)))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._finished.put((number, error))

    def next_finished(self) -> BatchResult | BaseException:
        """Waits for a pass to end, and gives its result or what it raised."""
        number, result = self._finished.get()
        self.numbers.discard(number)
        while self._slots > max(len(self.numbers) - 1, 0):
            self._slots -= 1
            self._control.return_slot()
        return result
