"""Working ahead of a reader, without changing which error comes first."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from orchestrate.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def until_failure(parts: Iterable[T], failure: list[InputError]) -> Iterator[T]:
    """The parts up to an error, which goes into `failure` to wait for its turn."""
    try:
        yield from parts
    except InputError as error:
        failure.append(error)


def on_threads(work: Callable[[T], R], tasks: Iterable[T]) -> Iterator[tuple[T, R]]:
    """Each task with its result, in order, working a few tasks ahead. A small job starts no thread."""
    tasks = iter(tasks)
    for task in islice(tasks, 3):
        yield task, work(task)
    following = list(islice(tasks, 1))
    if not following:
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    threads, failure = min(os.cpu_count() or 1, 4), list[InputError]()
    running: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(threads, "orchestrate-read") as pool:
        for task in chain(following, until_failure(tasks, failure)):
            running.append((task, pool.submit(work, task)))
            if len(running) > 2 * threads:
                task, future = running.popleft()
                yield task, future.result()
        for task, future in running:
            yield task, future.result()
    if failure:
        raise failure[0]
