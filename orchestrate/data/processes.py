"""Worker processes: each is given a job, and then answers one task after another.

A worker is a fresh Python that never imports the user's script, and it talks only through its two pipes.
On both sides a thread does the writing, so neither can block the other.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NoReturn, cast

from orchestrate.errors import OrchestrateError

SETTING = "ORCHESTRATE_WORKERS"
_JOB, _TASK = b"j", b"t"
_ANSWER, _PULSE = b"a", b"p"
_HEAD_BYTES = 9  # The kind of a message, and its length.
_GREETING = b"\0orchestrate\0"  # Python's start-up hooks may have printed something before it.
_PULSE_SECONDS = 0.25
_PIPE_BYTES = 1 << 20
# Ctrl-C is for the main process, which ends its workers. What a function prints goes to standard error.
_START = """\
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
answers = os.dup(1)
os.dup2(2, 1)
module, *sys.path = sys.argv[1:]
__import__(module)
from orchestrate.data.processes import serve
serve(answers)
"""


class WorkerProcess:
    """The main process's end of a worker. There is one answer to each job and each task, in order."""

    def __init__(self, module: str) -> None:
        """The worker imports `module` at once, while the main process is still finding what to ask of it."""
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, module, *map(str, sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if sys.__stderr__ else subprocess.DEVNULL,
            env=os.environ | {SETTING: "0"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._tasks, self._answers = cast(FileIO, self._process.stdin), cast(FileIO, self._process.stdout)
        _widen(self._tasks, self._answers)
        self._outgoing: SimpleQueue[tuple[bytes, bytes] | None] = SimpleQueue()
        self._has_greeted = False
        self._writer = Thread(target=self._write, name="orchestrate-worker", daemon=True)
        self._writer.start()

    def give_job(self, job: bytes) -> None:
        """`job` is the pickle of a function, which gives the answer to a task as bytes."""
        self._outgoing.put((_JOB, job))

    def give_task(self, task: object) -> None:
        self._outgoing.put((_TASK, pickle.dumps(task)))

    def answer(self, *, wait: bool) -> bytes | None:
        """The next answer, which is empty if the worker could not do it. None if it has not come yet."""
        try:
            while wait or _is_readable(self._answers):
                if not self._has_greeted:
                    self._await_greeting()
                elif (message := _received(self._answers))[0] == _ANSWER:
                    return message[1]
        except EOFError:
            raise self._death() from None
        return None

    def close(self) -> None:
        self._process.kill()
        self._outgoing.put(None)
        self._process.wait()
        self._answers.close()

    def _write(self) -> None:
        with suppress(OSError), self._tasks:  # Its death is reported when an answer is due.
            while message := self._outgoing.get():
                _send(self._tasks, *message)

    def _await_greeting(self) -> None:
        heard = b""
        while not heard.endswith(_GREETING):
            heard += _read(self._answers, 1)
        self._has_greeted = True

    def _death(self) -> OrchestrateError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        cause = f"a worker process {how} while the source was being read. The machine may be short of memory."
        return OrchestrateError(f"{cause} Try again, or set {SETTING}=0 to use none.", code="worker_died")


def serve(answers: int) -> None:
    """A worker's life. It ends when either pipe does, so it never outlives the main process."""
    outgoing: SimpleQueue[bytes] = SimpleQueue()
    Thread(target=_answer, args=(FileIO(answers, "w"), outgoing), daemon=True).start()
    tasks = FileIO(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    gc.freeze()
    gc.set_threshold(50_000)
    job: Callable[[Any], bytes] | None = None
    while True:
        try:
            kind, message = _received(tasks)
        except (EOFError, OSError):
            _end()
        answer = b""
        with suppress(BaseException):  # The main process then does the task, and meets the same error.
            if kind == _JOB:
                job = None
                job = pickle.loads(message)
            elif job:
                answer = job(pickle.loads(message))
            sys.stdout.flush()
        outgoing.put(answer)


def _answer(pipe: FileIO, outgoing: SimpleQueue[bytes]) -> None:
    """During a long task, only a pulse can show that nobody is listening any more."""
    with suppress(OSError):
        pipe.write(_GREETING)
        while True:
            try:
                _send(pipe, _ANSWER, outgoing.get(timeout=_PULSE_SECONDS))
            except Empty:
                _send(pipe, _PULSE, b"")
    _end()


def _end() -> NoReturn:
    os._exit(0)


def _send(pipe: FileIO, kind: bytes, message: bytes) -> None:
    for part in (kind + len(message).to_bytes(_HEAD_BYTES - 1), message):
        unwritten = memoryview(part)
        while unwritten:
            unwritten = unwritten[pipe.write(unwritten) :]


def _received(pipe: FileIO) -> tuple[bytes, bytes]:
    head = _read(pipe, _HEAD_BYTES)
    return head[:1], _read(pipe, int.from_bytes(head[1:]))


def _read(pipe: FileIO, size: int) -> bytes:
    parts = []
    while size:
        if not (part := pipe.read(size)):
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _widen(*pipes: FileIO) -> None:
    """Let a whole range pass at once, where the system allows that."""
    if sys.platform == "linux":
        import fcntl

        for pipe in pipes:
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


if sys.platform == "win32":
    import _winapi
    import msvcrt

    def _is_readable(pipe: FileIO) -> bool:
        try:
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0])
        except OSError:  # It has ended, as reading it will show.
            return True

else:

    def _is_readable(pipe: FileIO) -> bool:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        return bool(poll.poll(0))
