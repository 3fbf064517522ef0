"""Times a nightly feed under skip_unchanged: the first night's plan and run, then a night with 1% changed.

python tests/benchmarks/nightly.py [RECORDS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from servers import Server

TEMPLATE = '{"id": "{{item.id}}", "name": "{{item.name}}", "unit": "{{item.unit}}", "pay": "{{item.pay}}"}'


def write_source(path, count, raise_every):
    choose = random.Random(1)
    with path.open("w") as file:
        file.write("id,name,unit,pay\n")
        for number in range(count):
            pay = choose.randint(1000, 9000) + bool(raise_every and number % raise_every == 0)
            file.write(f"E{number:07},Person {number},U{number % 500},{pay}.50\n")


def timed(title, folder, *options):
    command = [sys.executable, "-m", "orchestrate", "batch", "people.csv", "--template", "person.json"]
    command += ["--key", "item.id", "--size", "1000", "--skip-unchanged", "--json", *options]
    started, environment = time.perf_counter(), os.environ | {"ORCHESTRATE_HOME": str(folder / "home")}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        (loop,) = json.load(process.stdout)["loops"]
        usage = os.wait4(process.pid, 0)[2]
    cost = f"{time.perf_counter() - started:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    counts = f"{loop['accepted']:,} accepted in {len(loop['batches']):,} batches"
    print(f"{title}: {cost}, {usage.ru_maxrss / 1024:.0f} MB; {counts}", flush=True)


def main(folder, count):
    (folder / "person.json").write_text(TEMPLATE)
    with Server(lambda request: server.requests.clear() or {}) as server:
        write_source(folder / "people.csv", count, 0)
        timed("First night, plan", folder, "--post", server.url, "--plan")
        timed("First night", folder, "--post", server.url)
        write_source(folder / "people.csv", count, 100)
        timed("Second night", folder, "--post", server.url)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
