"""Worker processes: each is given a job, and then answers one task after another.

A worker is a fresh Python that never imports the user's script. A task and then its answer lie in one slot of
shared memory, and the pipes only say when. So neither side waits for the other to read.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from io import FileIO
from itertools import cycle
from mmap import mmap
from threading import Thread
from typing import Any, NoReturn, cast

from orchestrate.data.source import WORKERS_SETTING
from orchestrate.data.streams import write_all
from orchestrate.errors import OrchestrateError

_SLOT_BYTES = 16 << 20  # Only what is written takes memory.
_JOB, _TASK = b"j", b"t"
_DONE, _UNDONE, _PULSE = b"d", b"u", b"p"
_GREETING = b"\0orchestrate\0"  # Python's start-up hooks may have printed something before it.
_PULSE_SECONDS = 0.25
# Ctrl-C is for the main process, which ends its workers. What a function prints goes to standard error.
_START = """\
import gc, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
answers = os.dup(1)
os.dup2(2, 1)
module, memory, slots, *sys.path = sys.argv[1:]
__import__(module)
from orchestrate.data.processes import serve
serve(answers, memory, int(slots))
"""


class WorkerProcess:
    """The main process's end of a worker. There is one answer to each job and each task, in order."""

    def __init__(self, module: str, slots: int) -> None:
        """The worker imports `module` at once. No more than `slots` answers may be due at a time."""
        with ExitStack() as opened:
            memory, inherited = _new_memory(slots, opened)
            self._slots = _slots_of(memory, slots)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, module, memory, str(slots), *map(str, sys.path)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if sys.__stderr__ else subprocess.DEVNULL,
                pass_fds=inherited,
                env=os.environ | {WORKERS_SETTING: "0"},
                process_group=0,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        self._tasks, self._answers = cast(FileIO, self._process.stdin), cast(FileIO, self._process.stdout)
        self._to_fill, self._to_read = cycle(self._slots), cycle(self._slots)
        self._heard = b""

    def has_started(self, *, wait: bool) -> bool:
        while not self._heard.endswith(_GREETING) and (wait or _is_readable(self._answers)):
            self._heard += self._next_byte()
        return self._heard.endswith(_GREETING)

    def give_job(self, job: bytes) -> None:
        """`job` is the pickle of a function from a task to its answer."""
        next(self._to_fill)
        self._say(_JOB + len(job).to_bytes(8) + job)

    def give_task(self, task: object) -> None:
        slot = next(self._to_fill)
        if not _put(task, slot):
            _put(None, slot)
        self._say(_TASK)

    def answer(self, *, wait: bool) -> tuple[bool, Any]:
        """Whether the next answer has come, and what it is. None stands for a task that was not done."""
        while wait or _is_readable(self._answers):
            if (sign := self._next_byte()) != _PULSE:
                slot = next(self._to_read)
                with suppress(Exception):  # It may name a class that only the worker has.
                    return True, pickle.loads(slot) if sign == _DONE else None
                return True, None
        return False, None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._tasks.close()
        self._answers.close()
        for slot in self._slots:
            slot.close()

    def _say(self, message: bytes) -> None:
        try:
            write_all(self._tasks, message)
        except OSError:
            raise self._death() from None

    def _next_byte(self) -> bytes:
        if not (byte := self._answers.read(1)):
            raise self._death()
        return byte

    def _death(self) -> OrchestrateError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        cause = f"a worker process {how} while the source was being read. The machine may be short of memory."
        fix = f"Try again, or set {WORKERS_SETTING}=0 to use none."
        return OrchestrateError(f"{cause} {fix}", code="worker_died")


def serve(answers: int, memory: str, slots: int) -> None:
    """A worker's life. It ends when either pipe does, so it never outlives the main process."""
    tasks = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _tell(answers, _GREETING)
    Thread(target=_pulse, args=[answers], daemon=True).start()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    job: Callable[[Any], Any] | None = None
    for slot in cycle(_slots_of(memory, slots)):
        if not (kind := tasks.read(1)):
            _end()
        is_done = False
        with suppress(BaseException):  # The main process then does the task, and meets the same error.
            if kind == _JOB:
                job = None
                job = pickle.loads(tasks.read(int.from_bytes(tasks.read(8))))
            elif job and (task := pickle.loads(slot)) is not None:
                is_done = _put(job(task), slot)
            sys.stdout.flush()
        _tell(answers, _DONE if is_done else _UNDONE)


def _put(value: object, slot: mmap) -> bool:
    slot.seek(0)
    try:
        pickle.dump(value, slot, pickle.HIGHEST_PROTOCOL)
    except ValueError:  # It is too large.
        return False
    return True


def _pulse(answers: int) -> None:
    """During a long task, only this can show that nobody is listening any more."""
    while True:
        time.sleep(_PULSE_SECONDS)
        _tell(answers, _PULSE)


def _tell(answers: int, sign: bytes) -> None:
    try:
        os.write(answers, sign)
    except OSError:
        _end()


def _end() -> NoReturn:
    os._exit(0)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _new_memory(slots: int, opened: ExitStack) -> tuple[str, list[int]]:
        return f"orchestrate-{os.urandom(16).hex()}", []

    def _slots_of(memory: str, slots: int) -> list[mmap]:
        return [mmap(-1, _SLOT_BYTES, f"{memory}-{at}") for at in range(slots)]

    def _is_readable(pipe: FileIO) -> bool:
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0])
        except OSError:  # It has ended, as reading it will show.
            return True

else:

    def _new_memory(slots: int, opened: ExitStack) -> tuple[str, list[int]]:
        """What a worker knows it by, and the files that the worker must inherit. It has no name on disk."""
        if hasattr(os, "memfd_create"):
            file = opened.enter_context(FileIO(os.memfd_create("orchestrate"), "r+"))
        else:
            from tempfile import TemporaryFile

            file = opened.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
        file.truncate(slots * _SLOT_BYTES)
        return str(file.fileno()), [file.fileno()]

    def _slots_of(memory: str, slots: int) -> list[mmap]:
        return [mmap(int(memory), _SLOT_BYTES, offset=at * _SLOT_BYTES) for at in range(slots)]

    def _is_readable(pipe: FileIO) -> bool:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        return bool(poll.poll(0))
