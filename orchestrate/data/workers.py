"""Sharing the ranges of a large source between the main process and worker processes.

A worker parses a range and does the loop's work on its records. What it gives back only spares the main
process that same work. So a range that a worker cannot do is done here, in its turn, and fails here.
"""

from __future__ import annotations

import atexit
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from orchestrate.data.ahead import until_failure
from orchestrate.data.document import format_of
from orchestrate.data.source import SMALL_DOCUMENT, WORKERS_SETTING, Chunk, Field, Glance, Parsed
from orchestrate.errors import FlowError, InputError

if TYPE_CHECKING:
    from orchestrate.data.processes import WorkerProcess

P = TypeVar("P")
WORTHWHILE_BYTES = 16 << 20  # For a smaller source, starting a worker costs more than it gains.
IN_RANGES = frozenset({"xml", "csv", "json", "jsonl"})
_HOME_OF_THE_WORK = "orchestrate.batching.sharing"  # A worker imports it while it waits for its job.
_MOST_WORKERS = 4  # More would only wait for the main process.
_BYTES_FOR_A_FILE = 1 << 17  # Beginning one costs as much as reading so many.
_QUEUED = 8  # Ranges for each process, so that none is idle while the main process writes.


_started_early: list[WorkerProcess] = []


class OnlyInTurn(BaseException):
    """The work needs the chunks before it, or what a worker was not given. No function may catch this."""


class Work(Protocol):
    """What a loop does with each chunk."""

    def is_worthwhile(self, size: int | None) -> bool:
        """Whether workers can do it, and gain on a source of this size. None stands for any size."""

    def packed(self) -> bytes | None:
        """The pickle of a function from a chunk to its `worked`. None while no worker could do it."""

    def out_of_turn(self, chunk: Chunk) -> object:
        """A chunk's `worked`, done here while the chunks before it are still with workers."""


class _WorkerJob:
    """What a worker does with each piece."""

    def __init__(self, parse: Callable[[Any], Parsed | None], glance: Glance, work: bytes) -> None:
        self._parse, self._glance, self._work = parse, glance, pickle.loads(work)

    def __call__(self, piece: object) -> tuple[Any, ...] | None:
        return _answer(self._parse(piece), self._glance, self._work)


def _answer(found: Parsed | None, glance: Glance, work: Callable[[Chunk], object]) -> tuple[Any, ...] | None:
    """All that is wanted of a piece, without its records."""

    def done(chunk: Chunk) -> tuple[Any, ...]:
        glimpsed, worked = glance(chunk) if glance else None, work(chunk) if len(chunk) else None
        return chunk.lines, chunk.format, chunk.namespaces, chunk.points, glimpsed, worked

    return found and (list(map(done, found[0])), found[1])


class PickledCall(NamedTuple):
    """Pickles as the result of a call, which is made by whoever reads the pickle."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


class _WorkedChunk(Chunk):
    """Records that a worker has done. They are parsed here too only if they are asked for."""

    makes_records_late = True

    def __init__(self, done: tuple[Any, ...], parse: Callable[[], Parsed | None], at: int) -> None:
        lines, format, namespaces, self.points, self.glimpsed, self.worked = done
        super().__init__(0, lines, format, namespaces)
        self._parse, self._at = parse, at

    @cached_property
    def _chunk(self) -> Chunk:
        chunks = found[0][self._at : self._at + 1] if (found := self._parse()) else []
        if [len(chunk) for chunk in chunks] != [len(self)]:
            raise InputError("it changed while the run was reading it.", self.file, code="source_changed")
        return chunks[0]

    def records(self) -> list[Any]:
        return self._chunk.records()

    def records_at(self, positions: Sequence[int]) -> list[Any]:
        return self._chunk.records_at(positions)

    def markup(self) -> list[bytes]:
        return self._chunk.markup()

    def read_column(self, field: Field) -> list[Any]:
        return self._chunk.column(field)

    def joined(self, field: Field, positions: Sequence[int] | None = None) -> bytes | None:
        return None if field in self.columns else self._chunk.joined(field, positions)


@dataclass
class _Turn:
    """One piece on its way: a range, or a small file."""

    piece: Any
    worker: _Worker | None = None  # Who has still to answer for it.
    answer: tuple[Any, ...] | None = None
    found: Parsed | None = None
    is_parsed: bool = False


@dataclass
class _Worker:
    process: WorkerProcess
    job: bytes = b""
    is_ready: bool = False
    owed: deque[_Turn | None] = field(default_factory=deque)  # None stands for a job.

    def collect(self, awaited: _Turn | None = None) -> None:
        while self.owed:
            has_come, answer = self.process.answer(wait=bool(awaited and awaited.worker))
            if not has_come:
                return
            self.is_ready = True
            if turn := self.owed.popleft():
                turn.worker, turn.answer = None, answer


class Workers:
    """The worker processes of one reading of a source. They start once it proves large enough."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._stated = _stated_number()
        self._bytes = 0
        self._workers: list[_Worker] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def close(self) -> None:
        workers, self._workers = self._workers or [], []
        for worker in workers:
            worker.process.close()

    def take_on(self, sizes: Sequence[int]) -> bool:
        size = _weight(sizes)
        if size < SMALL_DOCUMENT and not self._stated:
            return False
        self._bytes += size
        if self._workers is None and self._work.is_worthwhile(None if self._stated else self._bytes):
            self._workers = []
            with suppress(OSError):  # Where no process may start, this one gives the same results.
                for _ in range(_usual_number() if self._stated is None else self._stated):
                    self._workers.append(_Worker(_new_process()))
        return bool(self._workers)

    def read(
        self, parse: Callable[[P], Parsed | None], glance: Glance, pieces: Iterable[P]
    ) -> Iterator[tuple[P, Parsed | None]]:
        """It looks further ahead the longer it runs, since a reader may stop at a piece that it miscut."""
        workers, turns, failure = self._workers or [], deque[_Turn](), list[InputError]()
        remaining, given, work, job = until_failure(pieces, failure), 0, None, b""

        def next_turn() -> _Turn | None:
            has_room = len(turns) <= min(given, _QUEUED * (len(workers) + 1))
            if not has_room or (piece := next(remaining, None)) is None:
                return None
            turns.append(_Turn(piece))
            return turns[-1]

        while True:
            if (packed := self._work.packed()) is not work:
                work = packed
                job = pickle.dumps(PickledCall(_WorkerJob, (parse, glance, work))) if work else b""
            for worker in workers:
                worker.collect()
                if job:
                    self._feed(worker, job, next_turn)
            if turns and not turns[0].worker:
                given += 1
                yield turns[0].piece, _found_in(turns.popleft(), parse)
            elif (not turns or self._may_help(turns)) and (turn := next_turn()):
                turn.found, turn.is_parsed = parse(turn.piece), True
                if job and len(turns) > 1:  # Its records go at once, while the cache still holds them.
                    turn.answer, turn.found = _answer(turn.found, glance, self._work.out_of_turn), None
            elif turns and turns[0].worker:
                turns[0].worker.collect(turns[0])
            elif failure:
                raise failure[0]
            else:
                return

    def _may_help(self, turns: Iterable[_Turn]) -> bool:
        return not self._stated and sum(turn.is_parsed for turn in turns) < _QUEUED

    def _feed(self, worker: _Worker, job: bytes, next_turn: Callable[[], _Turn | None]) -> None:
        if not worker.process.has_started(wait=bool(self._stated)) or len(worker.owed) == _QUEUED:
            return
        if worker.job is not job and worker.job != job:
            worker.job = job
            worker.process.give_job(job)
            worker.owed.append(None)
        while (worker.is_ready or self._stated) and len(worker.owed) < _QUEUED and (turn := next_turn()):
            turn.worker = worker
            worker.process.give_task(turn.piece)
            worker.owed.append(turn)


def start_one_early(inputs: Iterable[object]) -> None:
    """If a command's inputs are large, let a worker start on the core that is idle meanwhile."""
    with suppress(OSError, ValueError):
        names = [name for name in inputs if isinstance(name, str)]
        folders = (
            os.path.join(name, each) for name in filter(os.path.isdir, names) for each in os.listdir(name)
        )
        files = [name for name in (*names, *folders) if format_of(name) in IN_RANGES and os.path.isfile(name)]
        is_large = _weight(list(map(os.path.getsize, files))) >= WORTHWHILE_BYTES
        if is_large and WORKERS_SETTING not in os.environ and _usual_number():
            _started_early.append(_new_process())
            atexit.register(_close_unused)


def _weight(sizes: Sequence[int]) -> int:
    return sum(sizes) + _BYTES_FOR_A_FILE * (len(sizes) - 1)


def _close_unused() -> None:
    while _started_early:
        _started_early.pop().close()


def _new_process() -> WorkerProcess:
    from orchestrate.data.processes import WorkerProcess

    with suppress(IndexError):
        return _started_early.pop()
    return WorkerProcess(_HOME_OF_THE_WORK, _QUEUED)


def _found_in(turn: _Turn, parse: Callable[[Any], Parsed | None]) -> Parsed | None:
    if not turn.answer:
        return turn.found if turn.is_parsed else parse(turn.piece)
    again = cache(partial(parse, turn.piece))
    return [_WorkedChunk(done, again, at) for at, done in enumerate(turn.answer[0])], turn.answer[1]


def _stated_number() -> int | None:
    stated = os.environ.get(WORKERS_SETTING, "").strip()
    if stated and not (stated.isdecimal() and int(stated) <= 64):
        fix = "Give a number of processes from 0 to 64, or unset it."
        raise FlowError(f'{WORKERS_SETTING} is "{stated}". {fix}')
    return int(stated) if stated else None


def _usual_number() -> int:
    """One for each core that this process may use, but its own. None if Python is part of another program."""
    if getattr(sys, "frozen", False) or not Path(sys.executable or "").name.lower().startswith("py"):
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container may have a share of the cores that it sees.
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return min(cores - 1, _MOST_WORKERS)
