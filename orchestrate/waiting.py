"""Work that mostly waits, on threads or on fibers, and the three ways in which it may wait.

Threads that each do a little between system calls spend more time handing the interpreter over than working.
Fibers share one thread, and change over only in `await_socket`, `blocking` and `together`. So no lock may be
held around one of those, except inside `blocking`.
"""

from __future__ import annotations

import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from queue import SimpleQueue
from typing import Any, TypeVar

from orchestrate.system import IS_WINDOWS

T = TypeVar("T")
Work = Callable[[], object]

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
_LONGEST_WAIT = 0.1 if IS_WINDOWS else 3600.0  # Seconds. On Windows, Ctrl-C wakes no socket or lock.
_LONGEST_NEGLECT = 0.02  # Seconds for which waiting fibers go unheard while others keep finishing.


class _ThisThread(threading.local):
    fibers: Fibers | None = None  # Set while one of them runs.


_here = _ThisThread()


def await_socket(number: int, writing: bool, deadline: float) -> bool:
    """Wait until a socket is ready; false if `time.monotonic` reaches the deadline first."""
    event = selectors.EVENT_WRITE if writing else selectors.EVENT_READ
    if _here.fibers:
        return _here.fibers.await_socket(number, event, deadline)
    with _Selector() as selector:
        selector.register(number, event)
        while not selector.select(min(left := deadline - time.monotonic(), _LONGEST_WAIT)):
            if left <= _LONGEST_WAIT:
                return False
    return True


def blocking(wait: Callable[[], T]) -> T:
    """Make a call that may wait for long. Other fibers go on meanwhile, and Ctrl-C is heard."""
    is_deaf = IS_WINDOWS and threading.current_thread() is threading.main_thread()
    if not (_here.fibers or is_deaf):
        return wait()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(wait())
        except BaseException as error:
            errors.append(error)

    if _here.fibers:
        _here.fibers.await_thread(run)
    else:
        (thread := threading.Thread(target=run, daemon=True)).start()
        while not (results or errors):
            thread.join(_LONGEST_WAIT)
    if errors:
        raise errors.pop()
    return results[0]


def together(do: Callable[[list[T]], None], item: T, wait: bool) -> bool:
    """On a fiber, have `do` called with the items of all of them once none can go on. Else give false."""
    if _here.fibers:
        _here.fibers.gather(do, item, wait)
    return _here.fibers is not None


class Threads:
    """Runs each piece of work on a thread of its own. None of them keeps the process alive."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Work | None] = SimpleQueue()
        self._idle: deque[None] = deque()
        self._count = 0

    def start(self, work: Work) -> None:
        if self._idle:
            self._idle.pop()
        else:
            self._count += 1
            threading.Thread(target=self._serve, daemon=True).start()
        self._work.put(work)

    def next_in(self, results: SimpleQueue[T]) -> T:
        """Wait for what some of the work puts in this queue."""
        return blocking(results.get)

    def close(self) -> None:
        for _ in range(self._count):
            self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # It may hold a large batch.
            self._idle.append(None)


class Fibers:
    """Runs pieces of work by turns on the calling thread, during `start` and `next_in` alone."""

    def __init__(self) -> None:
        import greenlet

        self._new, self._home = greenlet.greenlet, greenlet.getcurrent()
        self._all: list[Any] = []
        self._idle: list[Any] = []
        self._running: Any = None
        self._ready: deque[tuple[Any, object]] = deque()  # Each with what its wait gives.
        self._deadlines: dict[int, tuple[float, Any]] = {}  # By socket, with the fiber that awaits it.
        self._gathered: dict[Callable[[list[Any]], None], tuple[list[Any], list[Any]]] = {}
        self._looked = time.monotonic()
        self._threads, self._ringing = Threads(), threading.Lock()
        self._bell, self._rope = socket.socketpair()  # By which a thread says that it has finished.
        self._rope.setblocking(False)
        self._selector = _Selector()
        self._selector.register(self._bell, selectors.EVENT_READ)

    def start(self, work: Work) -> None:
        if not self._idle:
            self._idle.append(self._new(self._serve))
            self._all.append(self._idle[0])
        self._resume(self._idle.pop(), [work])

    def next_in(self, results: SimpleQueue[T]) -> T:
        """Run the fibers until one of them has put something in this queue."""
        if time.monotonic() - self._looked > _LONGEST_NEGLECT:
            self._look(0)
            self._do_what_is_gathered()
            for _ in range(len(self._ready)):
                self._resume(*self._ready.popleft())
        # All that are ready go on first: like work in a row finds its code in the processor's caches.
        while results.empty() or self._ready:
            if self._ready:
                self._resume(*self._ready.popleft())
            elif not self._gathered:
                self._look(_LONGEST_WAIT)
            elif not self._look(0):
                self._do_what_is_gathered()
        return results.get()

    def close(self) -> None:
        """End the fibers. Work that is still under way is interrupted, as by Ctrl-C."""
        if len(self._idle) == len(self._all):
            self._do_what_is_gathered()
        for fiber in self._all:
            with suppress(KeyboardInterrupt):
                fiber.throw(KeyboardInterrupt)
        self._threads.close()
        with self._ringing:
            self._bell.close()
            self._rope.close()

    def await_socket(self, number: int, event: int, deadline: float) -> bool:
        self._selector.register(number, event)
        self._deadlines[number] = deadline, self._running
        return bool(self._home.switch())

    def await_thread(self, work: Work) -> None:
        self._threads.start(partial(self._ring_after, work, self._running))
        self._home.switch()

    def gather(self, do: Callable[[list[T]], None], item: T, wait: bool) -> None:
        items, waiting = self._gathered.setdefault(do, ([], []))
        items.append(item)
        if wait:
            waiting.append(self._running)
            self._home.switch()

    def _serve(self, given: list[Work]) -> None:
        while True:
            given.pop()()  # Nothing holds on to it, as it may hold a large batch.
            self._idle.append(self._running)
            given = self._home.switch()

    def _resume(self, fiber: Any, value: object) -> None:
        try:
            _here.fibers, self._running = self, fiber
            fiber.switch(value)
        finally:
            _here.fibers = None

    def _ring_after(self, work: Work, fiber: Any) -> None:
        work()
        self._ready.append((fiber, None))
        with self._ringing, suppress(OSError):  # It is closed, or full of rings still to be heard.
            self._rope.send(b".")

    def _look(self, seconds: float) -> bool:
        """Wait so long for a fiber to become ready. A socket that is ready beats its deadline."""
        began = time.monotonic()
        soonest = min([deadline for deadline, _ in self._deadlines.values()], default=inf)
        for key, _ in self._selector.select(min(seconds, soonest - began)):
            if key.fileobj is self._bell:
                self._bell.recv(4096)
            else:
                self._wake(key.fd, True)
        if soonest <= began:
            for number in [number for number, (deadline, _) in self._deadlines.items() if deadline <= began]:
                self._wake(number, False)
        self._looked = time.monotonic()
        return bool(self._ready)

    def _wake(self, number: int, is_ready: bool) -> None:
        self._selector.unregister(number)
        self._ready.append((self._deadlines.pop(number)[1], is_ready))

    def _do_what_is_gathered(self) -> None:
        while self._gathered:
            do, (items, waiting) = self._gathered.popitem()
            do(items)
            self._ready.extend((fiber, None) for fiber in waiting)


class Shared:
    """Lives in the process that coordinates a run; a worker reaches it through its methods alone."""
