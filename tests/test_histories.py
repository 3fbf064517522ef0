"""Random histories of one feed against one server, which keeps what it is sent.

ORCHESTRATE_HISTORIES sets how many are played. Each run is a process of its own, forked from a fresh
interpreter, so that it can be killed anywhere or be given a full disk.
"""

import json
import multiprocessing
import os
import random
import signal
import socket
from pathlib import Path

import pytest
from servers import DROP, Server

import orchestrate as o

in_a_process = pytest.importorskip("histories").in_a_process  # It needs a POSIX system.
HISTORIES = int(os.environ.get("ORCHESTRATE_HISTORIES", 8))
MODES = ["skip_unchanged", "skip_delivered", "key", "no key"]


def wait_until_idle(server):
    """The request of a killed process may still be on its way. A later connection is accepted after it."""
    with socket.create_connection(server.server_address) as probe:
        probe.shutdown(socket.SHUT_WR)
        probe.recv(1)
    while server._connections:
        server.hung_up.wait(0.01)
        server.hung_up.clear()


class History:
    def __init__(self, seed, folder, processes):
        self.random, self.folder, self.processes = random.Random(seed), folder, processes
        self.mode, self.home = MODES[seed % len(MODES)], folder / "home"
        self.source = [{"id": f"P{number}", "v": 0} for number in range(self.random.randint(3, 9))]
        self.stored, self.twice, self.trouble = [], [], 0
        self.flows, self.log, self.files = {}, [], 0

    def answer(self, request):
        """Store the records that are not marked bad. In a troubled run a reply or a request may be lost."""
        if not request.body.endswith(b"]"):  # Its sender was killed.
            return DROP
        luck = self.luck.random() / self.trouble if self.trouble else 1
        if luck < 0.2:
            return 429 if luck < 0.1 else DROP
        for record in request.json:
            if not record.get("bad"):
                if self.is_there(record):
                    self.twice.append(record)
                self.stored.append(record)
        return DROP if luck < 0.4 else [{"ok": not record.get("bad")} for record in request.json]

    def is_there(self, record):
        same_key = [each for each in self.stored if each["id"] == record["id"]]
        if self.mode == "no key":
            return record in same_key
        return same_key[-1:] == [record] if self.mode == "skip_unchanged" else bool(same_key)

    def perform(self, flow, method, arguments, options, calm=False):
        choose = self.random
        mishaps = [
            ("kill", choose.randint(1, 700)),
            ("disk", choose.randint(20, 400) * 1024),
            ("", 0),
            ("", 0),
        ]
        mishap = ("", 0) if calm else choose.choice(mishaps)
        self.trouble, self.luck = 0 if calm else choose.choice([0, 0, 1]), random.Random(choose.random())
        known = {run.id for run in o.runs(self.home)}
        options = {**options, "home": self.home}
        process = self.processes.Process(target=in_a_process, args=(flow, method, arguments, options, mishap))
        process.start()
        process.join()
        wait_until_idle(self.server)
        self.flows |= {run.id: flow for run in o.runs(self.home) if run.id not in known}
        self.log.append((method, arguments, options, flow[2:], mishap, process.exitcode))
        assert process.exitcode in (-signal.SIGKILL, 10, 11, 12, 13), self.log
        assert self.twice == [], self.log
        return process.exitcode - 10

    def start(self, records, calm=False, path=None):
        if path is None:
            self.files += 1
            (path := self.folder / f"{self.files}.json").write_text(json.dumps(records))
        flow = self.server.url, self.mode, self.random.randint(1, 4), self.random.choice([1, 1, 3])
        is_named = "key" in self.mode and (calm or self.random.random() < 0.6)
        named = [run.id for run in o.runs(self.home)] if is_named else []
        code = self.perform(flow, "run", ({"source": str(path)},), {"skip_sent_by": named}, calm)
        if code == 0:
            assert [record for record in records if not self.is_there(record)] == [], self.log
        return code

    def run(self):
        self.start(self.source)

    def edit(self):
        for record in self.source:
            if self.random.random() < 0.3:
                record["v"] = self.random.randint(0, 2)
                record.pop("bad", None)
                record |= {"bad": True} if self.random.random() < 0.25 else {}
        self.source.append({"id": f"N{self.files}-{len(self.log)}-{len(self.source)}", "v": 0})
        self.random.shuffle(self.source)
        self.run()

    def go_on(self):
        if unfinished := [run.id for run in o.runs(self.home) if run.status in ("failed", "unknown")]:
            run = self.random.choice(unfinished)
            self.perform(self.flows[run], self.random.choice(["resume", "retry"]), (run,), {})

    def reload_rejects(self):
        for path in [path for run in o.runs(self.home)[:1] for path in run.reject_files]:
            corrected = [{"id": record["id"], "v": 7} for record in o.read(path)]
            fixes = {record["id"]: record for record in corrected}
            self.source = [fixes.get(record["id"], record) for record in self.source]
            self.start(corrected)

    def settle(self):
        """Tell each run the truth about its unknown records."""
        for run in o.runs(self.home):
            stored = o.Run(run.id, self.home)
            for found in (
                list(stored.records("unknown")) if run.status == "unknown" and not run.closed else ()
            ):
                record = json.loads(Path(run.inputs["source"]).read_text())[found.record - 1]
                stored.settle(delivered=self.was_stored(record), records=[found.key or found.record])

    def was_stored(self, record):
        return self.is_there(record) if self.mode == "skip_unchanged" else record in self.stored

    def refresh(self):
        try:
            o.forget(self.server.url, yes=True, home=self.home)
        except o.FlowError:
            assert self.stored == []
        self.stored.clear()

    def play(self):
        actions = [self.run] * 3 + [self.edit] * 3 + [self.go_on] * 2 + [self.reload_rejects, self.settle]
        with Server(self.answer) as self.server:
            for _ in range(7):
                self.random.choice([*actions, self.refresh])()
            self.settle()
            self.source = [{"id": record["id"], "v": record["v"]} for record in self.source]
            assert self.start(self.source, calm=True) == 0, self.log


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["orchestrate.flows", "orchestrate.connectors.http.transport", "histories"]
    )
    return context


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_record_is_stored_twice_and_a_run_that_succeeds_has_delivered_its_source(
    seed, tmp_path, processes
):
    History(seed, tmp_path, processes).play()
