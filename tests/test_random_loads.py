"""Random flows against a random server, stopped at random: the ledger must always tell the truth.

Every write of a flow posts its batch to an endpoint of its own, so a whole load leaves each record exactly
once at each endpoint. Set SEEDS=1000 for a longer search, or SEEDS=17,42 for some in particular.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random
from urllib.parse import urlsplit

import pytest
import requests
from loads import TWICE, ids, records
from servers import DROP, Server

import orchestrate as o
from orchestrate.ledger.entries import WriteEntry

WANTED = os.environ.get("SEEDS", "30")
SEEDS = [int(seed) for seed in WANTED.split(",") if seed] if "," in WANTED else range(int(WANTED))
RESULTS = {"items": "$[*]", "accepted": 'item.is == "stored"', "rejected": 'item.is == "bad"'}
RESULTS["try_again"] = 'item.is == "busy"'


class Design:
    """A random flow, and for each of its loops the endpoints inside it."""

    def __init__(self, random, url):
        self.random, self.numbers = random, count(1)
        self.endpoints, self.inside, self.nesting = [], {}, set()
        self.ids = range(1, random.randint(2, 9))
        load = self.loop(records(*self.ids), depth=0)
        self.flow = o.Flow("load", connections={"server": {"url": url, "retry": TWICE}}, steps=[load])

    def loop(self, items, depth):
        choice, name = self.random.choice, f"Loop{next(self.numbers)}"
        endpoints, loops = len(self.endpoints), len(self.inside)
        steps = self.body(depth)
        if len(self.inside) > loops:
            self.nesting.add(name)
        self.inside[name] = self.endpoints[endpoints:]
        options = choice([{}, {"on_failure": "continue"}, {"tolerate": 2}, {"retry": TWICE}])
        options |= {"size": choice([1, 2, 4, 8]), "concurrency": choice([1, 1, 3])}
        options |= {"halve": choice([False, True]), "stream": choice([False, False, False, True])}
        return o.BatchLoop(name, items=items, key="item.id", steps=steps, **options)

    def body(self, depth):
        steps = [self.write(depth) for _ in range(self.random.choice([1, 1, 2] if depth else [1, 2, 3]))]
        if self.random.random() < 0.5:
            steps.insert(self.random.randint(0, len(steps)), o.Http("Look", url="/look"))
        return steps

    def write(self, depth):
        choice, name = self.random.choice, f"Step{next(self.numbers)}"
        match choice(["post"] * 3 + ["loop", "branches", "child", "choice"] if depth < 2 else ["post"]):
            case "loop":
                return self.loop("batch.items", depth + 1)
            case "branches":
                branches = [{"name": side, "steps": self.body(depth + 1)} for side in ("Left", "Right")]
                mode = choice(["wait-all", "fail-fast"])
                return o.Parallel(name, branches=branches, mode=mode, concurrency=choice([1, 2]))
            case "choice":
                post = self.post(name, "batch")
                return o.Branch(name, cases=[{"when": "batch.count == 1", "steps": [post]}], otherwise=[post])
            case "child":
                child = o.Flow(name, steps=[self.post(name, "document")])
                return o.Trigger(name, flow=child, document="batch")
        return self.post(name, "batch")

    def post(self, name, body):
        options = self.random.choice([{}, {}, {}, {"on_error": "continue"}, {"fail_on_status": False}])
        each = self.random.random() < 0.5
        self.endpoints.append(path := f"/{'each' if each else 'whole'}/{name}")
        return o.Http(name, url=path, body=body, **options, **({"results": RESULTS} if each else {}))


class Destination:
    """Stores, refuses, throttles and drops, and stops the run at a chosen request."""

    def __init__(self, random):
        self.random, self.lock = random, threading.Lock()
        self.stored = Counter()
        self.trouble, self.countdown, self.stop = 0, 0, None

    def __call__(self, request):
        with self.lock:
            self.countdown -= 1
            if self.countdown == 0:
                self.stop()
            if request.method == "GET":
                return 404 if self.fails() else {}
            mishap = self.fails() and self.random.choice(["refused", "refused", "busy", "lost", "unanswered"])
            if mishap in ("refused", "busy", "lost"):
                return {"refused": 400, "busy": 429, "lost": 502}[mishap]
            results = [self.take(request.path, id_) for id_ in ids(request)]
            return DROP if mishap else results

    def fails(self):
        return self.random.random() < self.trouble

    def take(self, path, id_):
        is_odd = path.startswith("/each") and self.fails()
        word = self.random.choice(["bad", "busy", "busy", "unclear", "unsure"]) if is_odd else "stored"
        self.stored[path, id_] += word in ("stored", "unsure")
        return {"is": word}


class Load:
    def __init__(self, seed, server, destination):
        self.random, self.server, self.destination = Random(seed), server, destination
        self.design = Design(self.random, server.url)

    def go(self, how, stop=None):
        """In a process of its own, so that it can be killed."""
        arguments = () if how == "run" else ("last",)

        def work():
            with suppress(KeyboardInterrupt):  # An interrupted run raises it once its requests have ended.
                getattr(self.design.flow, how)(*arguments)

        process = multiprocessing.get_context("fork").Process(target=work)
        stops = {
            "kill": process.kill,
            "interrupt": lambda: os.kill(process.pid, signal.SIGTERM),
            "cancel": lambda: o.Run("last").cancel(),
        }
        self.destination.stop = stops.get(stop)
        self.destination.countdown = self.random.randint(1, 8) if stop else 0
        process.start()
        process.join(20)
        exit_code, self.destination.countdown = process.exitcode, 0
        process.kill()
        assert exit_code in ((0, -signal.SIGKILL, -signal.SIGTERM) if stop else (0,)), "it crashed or hung"
        requests.get(self.server.url)  # Whatever a killed process had sent is taken in before this.
        while self.server._connections:
            time.sleep(0.001)
        return self.checked()

    def checked(self):
        run, stored = o.Run("last"), self.destination.stored
        summary = run.summary()
        assert max(stored.values(), default=0) <= 1, "a record was stored twice"
        for loop in summary.loops:
            outcomes = (loop.accepted, loop.rejected, loop.unknown, loop.not_sent)
            assert min(outcomes) >= 0, "a count is negative"
            assert loop.read == loop.batched == sum(outcomes), "the sums do not hold"
        for record in run.records():
            name = record.loop.rpartition("/")[2]
            if name in self.design.inside:
                is_everywhere = all(stored[path, int(record.key)] for path in self.design.inside[name])
                if record.outcome == "accepted":
                    assert is_everywhere, f"accepted, but not stored: {record}"
                elif record.outcome != "unknown" and record.request_hash and name not in self.design.nesting:
                    assert not is_everywhere, f"stored, but not accepted: {record}"
        assert summary.status != "succeeded" or self.is_whole(), "it succeeded with records missing"
        return summary

    def is_whole(self):
        return self.destination.stored.total() == len(self.design.endpoints) * len(self.design.ids)

    def settle(self):
        run = o.Run("last")
        with run.journal() as journal:
            writes = [(write, journal.keys_of(write)) for write in journal.find(WriteEntry)]
        for write, keys in writes:
            for position, key in enumerate(keys):
                if write.judgement.of(position)[0] == "unknown":
                    is_there = self.destination.stored[urlsplit(write.destination).path, int(key)] > 0
                    run.settle(delivered=is_there, batch=write.address, records=[key])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_no_load_doubles_loses_or_misreports_a_record(seed):
    destination = Destination(Random(seed))
    with Server(destination) as server:
        load = Load(seed, server, destination)
        load.design.flow.plan()  # Imports what each process would otherwise import anew.
        choice = load.random.choice
        destination.trouble = choice([0.1, 0.25, 0.4])
        for how in ("run", choice(["resume", "retry"]), choice(["resume", "retry"])):
            load.go(how, stop=choice([None, None, None, "kill", "interrupt", "cancel"]))
            if choice([False, True]):
                load.settle()
        destination.trouble = 0
        load.settle()
        load.go("resume")
        summary = load.go("retry")
    if any("a loop inside it" in warning.message for warning in summary.warnings):
        return  # The run has said that it cannot resend these.
    assert load.is_whole(), f"a healthy server did not get it all: {summary.warnings}"
    assert summary.status == "succeeded", f"it is all there, yet the run failed: {summary.errors}"
