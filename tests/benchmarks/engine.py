"""What the engine itself costs: recorded batches, child runs, concurrency, joins. Prints Markdown."""

import argparse
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from timing import HERE, ORCHESTRATE, OUT, Bench, Contender, figures, row, table

DBOS = "dbos==3.9.0"

DBOS_STEPS = """
import sys, time
from dbos import DBOS

DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{sys.argv[1]}/dbos.sqlite"})

@DBOS.step()
def nothing():
    pass

@DBOS.workflow()
def steps(count):
    for _ in range(count):
        nothing()

DBOS.launch()
started = time.perf_counter()
steps(int(sys.argv[2]))
print(time.perf_counter() - started)
DBOS.destroy()
"""

# A body with one step that does nothing, since a loop with no steps at all records no pass.
PASSES = "steps: [{batch_loop: Load, items: 'range(0, %d)', size: 1, steps: [{values: Nothing, set: {}}]}]"
CHILDREN = "steps: [{loop: Each, items: 'range(0, %d)', steps: [{trigger: Child, flow: child.yaml}]}]"
CHILD = "steps: [{values: Nothing, set: {}}]"
REQUESTS = """
connections: {server: {url: {env: URL}}}
steps:
  - {batch_loop: Load, items: 'range(0, 200)', size: 1, concurrency: 20, steps: [{http: Post, body: batch}]}
"""
JOIN = """
inputs: {workers: {type: file, default: workers.csv}, pay: {type: file, default: pay.csv}}
steps:
  - batch_loop: Load
    items: inputs.workers.iterator()
    join: {primary: worker, key: item.id, sides: {pay: {items: inputs.pay.iterator()}}}
    size: 1000
    sum: item.pay.amount
    fold: {item: '<Pay id="{{item.worker.id}}">{{item.pay.amount}}</Pay>', format: xml}
"""


def flow(bench, name, text, count, column="batched", **more):
    """A contender that must account for `count` records."""
    path = bench.folder / f"{len(list(bench.folder.glob('*.yaml')))}.yaml"
    path.write_text(text)

    def finish(out, result):
        if result["loops"][0][column] != count:
            sys.exit(f"{name}: {json.dumps(result)[:1000]}")

    return Contender(name, [*ORCHESTRATE, "run", path, "--json"], finish, **more)


def against_dbos(bench):
    count, inner = bench.scaled(10_000), []
    target = ["--target", bench.folder / "libraries"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *target, DBOS], check=True, stdout=sys.stderr
    )
    ours = flow(bench, f"{count:,} recorded batches, whole process", PASSES % count, count)
    command = [sys.executable, "-c", DBOS_STEPS, OUT, count]
    theirs = Contender(
        f"{count:,} DBOS steps, whole process", command, lambda out, seconds: inner.append(seconds)
    )
    bench.race([ours, theirs])
    share = f"{ours.cost.wall / median(inner):.2f} of DBOS's steps alone, which took {median(inner):.2f} s"
    row(ours.name, *figures(ours.cost), share)
    row(theirs.name, *figures(theirs.cost), "")


def alone(bench, name, text, count):
    (ours,) = bench.race([flow(bench, f"{count:,} {name}", text, count)])
    row(ours.name, *figures(ours.cost), "")


def concurrent_requests(bench):
    sys.path.insert(0, str(HERE.parent))
    from servers import Answer, Server

    from orchestrate import Run

    spans = []

    @contextmanager
    def serving():
        with Server(Answer(delay=0.1)) as server:
            yield {"URL": server.url}
        stored = Run("last", bench.folder / "home")
        attempts = [attempt for number in range(1, 201) for attempt in stored.batch(number).attempts]
        spans.append(max(a.ended for a in attempts) - min(a.started for a in attempts))

    name = "200 writes of 100 ms, 20 at a time"
    (ours,) = bench.race([flow(bench, name, REQUESTS, 200, "accepted", setting=serving)])
    row(
        name,
        *figures(ours.cost),
        f"{median(spans):.2f} s from the first claim to the last reply; 1.00 is ideal",
    )


def join(bench):
    count = bench.scaled(1_000_000)
    with open(bench.folder / "workers.csv", "w") as workers, open(bench.folder / "pay.csv", "w") as pay:
        workers.write("id,name,email,department\n")
        pay.write("id,amount,currency\n")
        for number in range(count):
            workers.write(f"W{number:08},Name {number},w{number}@example.com,Team {number % 500}\n")
            pay.write(f"W{count - 1 - number:08},{number % 9000}.{number % 100:02},EUR\n")
    alone(bench, "records joined with as many", JOIN, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each, of which the median counts")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        bench = Bench(HERE, Path(folder), options.scale, options.repeats)
        bench.warm_up()
        (bench.folder / "child.yaml").write_text(CHILD)
        table("The engine", "Job", "Wall s", "CPU s", "Peak MB", "Note")
        alone(bench, "child runs", CHILDREN % bench.scaled(1000), bench.scaled(1000))
        for count in map(bench.scaled, (10_000, 100_000)):
            alone(bench, "batches", PASSES % count, count)
        concurrent_requests(bench)
        join(bench)
        against_dbos(bench)


if __name__ == "__main__":
    main()
