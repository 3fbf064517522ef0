"""One run of a feed in a process of its own, which may be killed or find its disk full."""

import os
import resource
import signal
import sys
import threading

import orchestrate as o

RESULTS = {"items": "$[*]", "accepted": "item.ok", "rejected": "!item.ok"}


def build(url, mode, size, concurrency):
    options = {"key": "item.id"} if mode != "no key" else {}
    options |= {mode: True} if mode.startswith("skip") else {}
    post = o.Http("Post", body="batch", results=RESULTS)
    items = "inputs.source.iterator()"
    load = o.BatchLoop(
        "Load",
        items=items,
        size=size,
        concurrency=concurrency,
        steps=[post],
        on_failure="continue",
        **options,
    )
    connection = {"url": url, "retry": {"attempts": 2, "backoff": "1ms"}}
    return o.Flow("feed", inputs={"source": {"type": "file"}}, connections={"api": connection}, steps=[load])


def die_at(moment):
    """Kill this process at the nth line that runs inside the code that sends and records."""
    left = [moment]

    def on_line(*_):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        return on_line

    def on_call(frame, *_):
        return on_line if frame.f_code.co_filename.endswith(("journal.py", "home.py", "sending.py")) else None

    threading.settrace(on_call)
    sys.settrace(on_call)


def in_a_process(flow, method, arguments, options, mishap):
    kind, amount = mishap
    if kind == "kill":
        die_at(amount)
    if kind == "disk":
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (amount, amount))
    sys.exit(10 + getattr(build(*flow), method)(*arguments, **options).exit_code)
