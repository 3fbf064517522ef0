"""Stopping a run on Ctrl-C and SIGTERM."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from orchestrate.engine.control import Control
from orchestrate.errors import Problem


@contextmanager
def stopping_on_signals(control: Control, stopped: Problem) -> Iterator[None]:
    """The first Ctrl-C lets requests in flight finish. The second leaves at once, and they stay unknown."""

    def stop(*_: object) -> None:
        at_once = control.halted_by is stopped or not control.has_written
        control.halt(stopped)
        if at_once:
            raise KeyboardInterrupt
        control.tell("stopping")

    usual: dict[signal.Signals, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
    }
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in usual if in_main_thread and signal.getsignal(number) == usual[number]]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, usual[number])
