"""Times Orchestrate against scripts that do the same jobs, and prints the results as Markdown."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import halving
import importing
import interfaces
import one_by_one
import workbook
from jobs import JOBS
from timing import HERE, ORCHESTRATE, OUT, Bench, Contender, figures, report, row, table

PARTS = [*JOBS, "workbook", "startup", "import", "requests", "halving", "tenfold", "wide", "afterwards"]
PEER_LIBRARIES = {"pugixml_dom": "pugixml", "ijson_loop": "ijson", "calamine": "python-calamine"}


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--jobs", nargs="+", choices=PARTS, default=PARTS[:-3], help="what to time")
    add("--interfaces", nargs="+", choices=interfaces.TITLES, default=[*interfaces.TITLES], help="for A to E")
    add("--cases", nargs="+", metavar="CASE", help="only these cases of wide or afterwards")
    add("--scale", type=float, default=1, help="multiplies the number of records")
    add("--repeats", type=int, default=5, help="runs of each program, of which the median counts")
    add("--concurrency", type=int, default=8, help="batches at once in the import")
    add("--one-peer", action="store_true", help="race only the streaming script, which needs no install")
    add("--peers", type=Path, default=HERE.parents[2] / "shared" / "bench", help="the peers' folder")
    add("--folder", type=Path, help="keep data and libraries here, for the next run")
    return parser.parse_args()


def install(bench, peer):
    """A library that only a peer needs goes into the bench's folder, at the version that the peers pin."""
    target, name = str(bench.folder / "libraries"), PEER_LIBRARIES.get(peer)
    if name and not any(distributions(name=name, path=[*sys.path, target])):
        pins = bench.peers / "requirements.txt"
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", target]
        subprocess.run([*pip, "--constraint", pins, name], check=True, stdout=sys.stderr)


def source_for(bench, job, records):
    """The generator writes all three formats. Those that this job does not read are thrown away."""
    path = bench.folder / f"{records}-{job.file}"
    if not path.exists():
        making = bench.folder / "making"
        making.mkdir(exist_ok=True)
        for unread in {other.file for other in JOBS.values()} - {job.file}:
            (making / unread).unlink(missing_ok=True)
            (making / unread).symlink_to(os.devnull)
        generator = [sys.executable, bench.peers / "make_data.py", making, "--records", str(records)]
        subprocess.run(generator, check=True)
        (making / job.file).rename(path)
        shutil.rmtree(making)
    return path


def peer(bench, script, name, source):
    install(bench, script)
    command = [sys.executable, bench.peers / "peers" / f"{script}.py", name, source, OUT]
    return Contender(f"`{script}`", command, is_peer=True)


def race_job(bench, name, options):
    job = JOBS[name]
    records = bench.scaled(job.records)
    source = source_for(bench, job, records)
    peers = [peer(bench, script, name, source) for script in job.peers[: 1 if options.one_peer else None]]
    ways = [way for way in options.interfaces if interfaces.applies(way, name)]
    ours = [interfaces.ours(way, name, job, source, bench.folder) for way in ways]
    report(f"{name}: {job.title}, {records:,} records", bench.race(peers + ours))


def start_up(bench):
    batch = interfaces.batch_command(JOBS["A"], source_for(bench, JOBS["A"], 11), bench.folder)
    contenders = [
        Contender("Importing lxml", [sys.executable, "-c", "import lxml.etree"]),
        Contender("`orchestrate --help`", [*ORCHESTRATE, "--help"]),
        Contender("`orchestrate batch`, 11 records", batch),
    ]
    report("Start-up", bench.race(contenders))


def tenfold(bench, names):
    """The command line alone, checked against the streaming script at the larger size too."""
    table("Ten times the records", "Job", "Records", "Wall s", "CPU s", "Peak MB", "Time grew by")
    for name in names:
        job, records = JOBS[name], bench.scaled(JOBS[name].records)
        small, large = source_for(bench, job, records), source_for(bench, job, 10 * records)
        [before] = bench.race([interfaces.ours("cli", name, job, small, bench.folder)])
        after = interfaces.ours("cli", name, job, large, bench.folder)
        bench.race([after, peer(bench, job.peers[0], name, large)], peers_once=True)
        row(name, f"{10 * records:,}", *figures(after.cost), f"{after.cost.wall / before.cost.wall:.1f}")
        if all(JOBS[later].file != job.file for later in names if later > name):
            large.unlink()


def hardware():
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.machine())
    return f"{os.cpu_count()} cores ({model}), {platform.system()}, Python {platform.python_version()}"


def main():
    options = arguments()
    if not (options.peers / "compare.py").is_file():
        sys.exit(f"The peers are not in {options.peers}. Give their folder with --peers.")
    with nullcontext(options.folder) if options.folder else TemporaryDirectory() as folder:
        bench = Bench(options.peers.resolve(), Path(folder).resolve(), options.scale, options.repeats)
        bench.folder.mkdir(parents=True, exist_ok=True)
        bench.warm_up()
        print(f"Measured on {hardware()}. Medians of {options.repeats}.")
        names = [name for name in JOBS if name in options.jobs]
        for name in names:
            race_job(bench, name, options)
        if "workbook" in options.jobs:
            install(bench, "calamine")
            workbook.run(bench, source_for(bench, JOBS["D"], bench.scaled(50_000)), bench.scaled(50_000))
        if "startup" in options.jobs:
            start_up(bench)
        if "import" in options.jobs:
            importing.run(bench, options.concurrency)
        if "requests" in options.jobs:
            one_by_one.run(bench)
        if "halving" in options.jobs:
            halving.run(bench)
        if "tenfold" in options.jobs:
            tenfold(bench, names or list(JOBS))
        if "wide" in options.jobs:
            import wide

            wide.run(bench, [name for name in options.cases or wide.CASES if name in wide.CASES])
        if "afterwards" in options.jobs:
            import afterwards

            afterwards.run(bench, options.cases)


if __name__ == "__main__":
    main()
