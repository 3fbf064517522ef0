"""How a cluster scales, and what each batch costs it. Run on a quiet machine with two cores or more:

    python tests/benchmarks/cluster.py

It fails unless a CPU-bound body is at least 1.7 times as fast on two workers as on one.
"""

import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

import orchestrate as o

sys.path[0] = str(Path(__file__).resolve().parent.parent)  # In place of this folder, where `cluster` is this.
from cluster.daemons import Daemons  # noqa: E402

TARGET = 1.7
ROUNDS = 3
PASSES = 12
BATCHES = 50
RECORD = "x" * 230


def crunch(item):
    return sum(n * n % 7 for n in range(item, item + 15_000_000))


def deliver(batch):
    """A write, so it is rehearsed, claimed and concluded, with no server whose time would count."""


def timed(flow, **options):
    with TemporaryDirectory() as home:
        started = time.perf_counter()
        summary = flow.run(home=home, **options).raise_for_status()
        return time.perf_counter() - started, summary


def speed_up(one, two):
    step = o.Python("Crunch", function=crunch, effect="none")
    loop = o.Loop(
        "Each", items=range(PASSES), steps=[step], aggregate={"all": {"list": "data.Crunch.result"}}
    )
    flow = o.Flow("crunch", steps=[loop], outputs={"all": "data.Each.all"})
    rounds = [[timed(flow, cluster=each.client) for each in (one, two)] for _ in range(ROUNDS)]
    assert all(first.outputs == second.outputs for (_, first), (_, second) in rounds)
    slow, fast = (median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    print(f"CPU-bound body, {PASSES} passes, median of {ROUNDS}:")
    print(f"  1 worker {slow:.2f} s, 2 workers {fast:.2f} s: {slow / fast:.2f} times as fast\n")
    return slow / fast


def load(batches, size):
    records = [{"id": n, "text": f"{n}{RECORD}"} for n in range(batches * size)]
    return o.Flow("load", steps=[o.BatchLoop("Load", items=records, size=size, steps=[deliver])])


def cpu_seconds(daemons):
    members = [os.getpid()], [daemons.scheduler.pid], [worker.pid for worker in daemons.workers]
    return [sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids) for pids in members]


def costs(daemons):
    print(f"One write for each batch, {BATCHES} batches, one at a time. Milliseconds for each batch:")
    print("| Batch | Elapsed, no cluster | Elapsed | Coordinator CPU | Scheduler CPU | Worker CPU | Most/s |")
    print("|---" * 7 + "|")
    for size in (1, 1000):
        flow = load(BATCHES, size)
        alone, summary = timed(flow)
        before = cpu_seconds(daemons)
        elapsed, _ = timed(flow, cluster=daemons.client)
        used = [after - earlier for earlier, after in zip(before, cpu_seconds(daemons), strict=True)]
        cells = " | ".join(f"{seconds / BATCHES * 1000:.0f}" for seconds in (alone, elapsed, *used))
        name = f"{size:,} x {summary.loops[0].batches[-1].bytes // size} bytes"
        print(f"| {name} | {cells} | {BATCHES / max(used[:2]):.0f} |")
    print("\nMost/s is the batches a second at which the coordinator or the scheduler fills its one core.")


def main():
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}\n")
    with Daemons(workers=1, threads=1) as one, Daemons(workers=2, threads=1) as two:
        for daemons in (one, two):
            timed(load(4, 1), cluster=daemons.client, concurrency=2)  # Workers import on first use.
        ratio = speed_up(one, two)
        costs(two)
    print(f"Starting and stopping --cluster local: {timed(load(1, 1), cluster='local')[0]:.1f} s")
    sys.exit(0 if ratio >= TARGET else f"{ratio:.2f} is below the target of {TARGET}.")


if __name__ == "__main__":
    main()
