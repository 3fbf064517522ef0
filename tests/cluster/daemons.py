"""A real `dask scheduler` and `dask worker` processes, on the loopback interface alone."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
TESTS = Path(__file__).parent.parent


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


class Daemons:
    """`tls` is the command-line options for all members, and `security` is for the client."""

    def __init__(self, workers=2, threads=8, environment=None, tls=(), security=None):
        self._workers, self._threads, self._environment = workers, threads, environment or {}
        self._tls, self._security = tls, security
        self._temporary = TemporaryDirectory()
        self.folder = Path(self._temporary.name)
        self.workers = []

    def __enter__(self):
        contact = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", contact)
        try:
            self.address = json.loads(until(lambda: contact.exists() and contact.read_text()))["address"]
            self.client = Client(self.address, set_as_default=False, security=self._security)
            self.add_workers(self._workers)
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_):
        self.client.close()
        self._stop()

    def _stop(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()
        self._temporary.cleanup()

    def add_workers(self, count=1, **environment):
        wanted = len(self.client.nthreads()) + count
        options = ("--no-nanny", "--nthreads", self._threads, "--local-directory", self.folder)
        self.workers += [self._start("worker", self.address, *options, **environment) for _ in range(count)]
        until(lambda: len(self.client.nthreads()) >= wanted)

    def _start(self, role, *arguments, **environment):
        command = [sys.executable, "-m", "dask", role, *map(str, (*arguments, *LOOPBACK, *self._tls))]
        environment = os.environ | {"PYTHONPATH": str(TESTS)} | self._environment | environment
        with open(self.folder / f"{role}.log", "ab") as log:
            return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=log, stderr=log)
