"""Letting the threads or fibers that reach the ledger together share one commit."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from orchestrate.waiting import together

T = TypeVar("T")
_LINGER = 0.001  # Seconds that a group stays open, for each thread that is expected.
_LONGEST_LINGER = 0.01


class _Waiter:
    def __init__(self) -> None:
        self.done = threading.Lock()
        self.done.acquire()
        self.failure: BaseException | None = None


class GroupCommit(Generic[T]):
    """A thread that comes alone commits for itself. While several keep coming, a helper commits for all.

    The helper keeps a group open until as many wait as did last time, but only for some milliseconds.
    The fibers of a thread come as one, when none of them can go on.
    """

    def __init__(self, commit: Callable[[Sequence[T]], None]) -> None:
        self._commit = commit
        self._changed = threading.Condition(threading.Lock())
        self._items: list[T] = []
        self._waiters: list[_Waiter] = []
        self.is_busy = False
        self._expected = 0
        self._failure: BaseException | None = None  # A group's, of which perhaps no thread has heard.

    def submit(self, item: T, wait: bool = True) -> None:
        """Commit an item. Without `wait`, it may be left for the next group."""
        if not together(self._submit_for_fibers, item, wait):
            self._submit([item], wait)
        elif self._failure:
            raise self._failure

    def _submit_for_fibers(self, items: list[T]) -> None:
        try:
            self._submit(items, wait=True)
        except Exception as error:
            self._failure = error

    def _submit(self, items: list[T], wait: bool) -> None:
        with self._changed:
            if self._failure:
                raise self._failure
            is_alone, self.is_busy = not self.is_busy, True
            if not is_alone:
                self._items += items
                if not wait:
                    return None
                waiter = self._join()
        if not is_alone:
            return _await(waiter)
        try:
            self._commit(items)
        finally:
            if self._goes_on(served=1):
                threading.Thread(target=self._help, daemon=True).start()

    def finish(self) -> None:
        """Wait until all that has been submitted is committed."""
        with self._changed:
            self._expected = 0
            waiter = self._join() if self.is_busy else None
        if waiter:
            _await(waiter)
        if self._failure:
            raise self._failure

    def _join(self) -> _Waiter:
        self._waiters.append(waiter := _Waiter())
        if len(self._waiters) >= self._expected:
            self._changed.notify()
        return waiter

    def _goes_on(self, served: int) -> bool:
        with self._changed:
            self._expected = served + len(self._waiters)
            self.is_busy = bool(self._items or self._waiters or served > 1)
            return self.is_busy

    def _help(self) -> None:
        while True:
            with self._changed:
                if len(self._waiters) < self._expected:
                    self._changed.wait(min(_LINGER * self._expected, _LONGEST_LINGER))
                items, waiters, self._items, self._waiters = self._items, self._waiters, [], []
            try:
                if self._failure is None:
                    self._commit(items)
            except BaseException as error:
                self._failure = error
            goes_on = self._goes_on(served=len(waiters))
            for waiter in waiters:
                waiter.failure = self._failure
                waiter.done.release()
            if not goes_on:
                return


def _await(waiter: _Waiter) -> None:
    waiter.done.acquire()
    if waiter.failure:
        raise waiter.failure
