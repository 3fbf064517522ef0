"""The commands that look at a large source or run, each against its script in afterwards_plain.py."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from random import Random

from timing import HERE, ORCHESTRATE, OUT, Contender, figures, row, table

sys.path.insert(0, str(HERE.parent))
from servers import Server

SMALLER = 4
RECORDS = 400_000
LINES_IN_AN_ORDER = 20
AS_JSON = '{"id": "{{item.id}}", "who": {"name": "{{item.name}}"}, "pay": {{item.pay.toNumber()}}}'
AS_XML = '<person><id>{{item.id}}</id><who unit="{{item.unit}}"><name>{{item.name}}</name></who><pay>{{item.pay}}</pay></person>'  # noqa: E501
AS_LINE = "<line><id>{{item.id}}</id><name>{{item.name}}</name><pay>{{item.pay}}</pay></line>"
IN_ORDERS = ["--group-by=item.order", "--header=<order><no>{{batch.key}}</no>", "--footer=</order>"]
LOADS = {
    "json": (AS_JSON, "json", ["--size=1000"]),
    "xml": (AS_XML, "xml", ["--size=1000"]),
    "orders": (AS_LINE, "xml", IN_ORDERS),
}
# Each case: the load that it looks at, its share of the records, and the command.
CASES = {
    "records": ("json", 1, ["records", "last", "--out", "{out}/records.csv"]),
    "records-json": ("json", 1, ["records", "last", "--json"]),
    "records-table": ("json", 1, ["records", "last"]),
    "show": ("json", 1, ["show", "last"]),
    "report": ("json", 1, ["report", "last", "--out", "{out}/report.html"]),
    "inspect-csv": ("json", 1, ["inspect", "people.csv"]),
    "inspect-json": ("json", 1, ["inspect", "held.json"]),
    "inspect-xml": ("xml", 1, ["inspect", "held.xml"]),
    "reconcile-json": ("json", 1, ["reconcile", "last", "--against", "held.json", "--json"]),
    "reconcile-xml": ("xml", 1, ["reconcile", "last", "--against", "held.xml", "--json"]),
    "reconcile-orders": ("orders", 1 / 4, ["reconcile", "last", "--against", "held.xml", "--json"]),
}


def people(count):
    rng = Random(3)
    for n in range(count):
        pay = f"{rng.randrange(10**6) / 100:.2f}"
        yield (
            f"E{n:07}",
            f"Person {rng.randrange(10**5)}",
            f"U{n % 500}",
            pay,
            f"O{n // LINES_IN_AN_ORDER:06}",
        )


def held(load, rows):
    """The server's records: in another order, and with a field of its own."""
    if load == "orders":
        orders = {}
        for id, name, _, pay, order in rows:
            line = f"<line><id>{id}</id><name>{name}</name><pay>{pay}</pay><made>today</made></line>"
            orders.setdefault(order, []).append(line)
        return [f"<order><no>{order}</no>{''.join(lines)}</order>" for order, lines in orders.items()]
    if load == "json":
        return [
            f'{{"id": "{r[0]}", "who": {{"name": "{r[1]}"}}, "pay": {r[3]}, "made": "today"}}' for r in rows
        ]
    who = '<who unit="{2}"><name>{1}</name></who>'
    return [
        f"<person><id>{{0}}</id>{who}<pay>{{3}}</pay><made>today</made></person>".format(*r) for r in rows
    ]


def prepare(folder, load, count):
    """Write the source and the read-back, load them, and keep the log that a script would have kept."""
    template, format, options = LOADS[load]
    folder.mkdir()
    rows = list(people(count))
    (folder / "people.csv").write_text("id,name,unit,pay,order\n" + "".join(f"{','.join(r)}\n" for r in rows))
    with closing(sqlite3.connect(folder / "log.sqlite")) as log, log:
        log.execute("CREATE TABLE sent (record, key, line, batch, outcome, time, url, hash)")
        entries = ((n + 1, r[0], n + 2, n // 1000 + 1, "accepted") for n, r in enumerate(rows))
        same = "'2027-01-02T03:04:05+00:00', 'http://127.0.0.1:8000', hex(zeroblob(32))"
        log.executemany(f"INSERT INTO sent VALUES (?, ?, ?, ?, ?, {same})", entries)
    Random(4).shuffle(rows)
    records = held(load, rows)
    text = f"[{','.join(records)}]" if format == "json" else f"<all>{''.join(records)}</all>"
    (folder / f"held.{format}").write_text(text)
    (folder / f"item.{format}").write_text(template)
    with Server(lambda request: server.requests.clear() or {}) as server:
        command = [*ORCHESTRATE, "batch", "people.csv", f"--template=item.{format}", "--key=item.id"]
        command += ["--sum=item.pay", "--post", server.url, *options]
        environment = os.environ | {"ORCHESTRATE_HOME": str(folder / "home")}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def run(bench, names):
    columns = "Records", "Script s", "Wall s", "CPU s", "Peak MB", "Against the script"
    table("Afterwards", "Case", *columns, f"Growth over 1/{SMALLER}")
    for name in [name for name in names or CASES if name in CASES]:
        records = bench.scaled(RECORDS * CASES[name][1])
        *_, small = _race(bench, name, records // SMALLER)
        *script, ours = _race(bench, name, records)
        wall, share = (f"{script[0].wall:.2f}", f"{script[0].wall / ours.wall:.2f}") if script else ("", "")
        row(name, f"{records:,}", wall, *figures(ours), share, f"{ours.wall / small.wall:.1f}")


def _race(bench, name, records):
    load, _, arguments = CASES[name]
    if not (folder := bench.folder / f"loaded-{load}-{records}").exists():
        prepare(folder, load, records)

    @contextmanager
    def after_the_load():
        shutil.copytree(folder / "home", bench.folder / "home", dirs_exist_ok=True)
        yield {}

    def all_matched(_, result):
        assert result["matched"] == len(held(load, people(records))), json.dumps(result)[:1000]

    out = str(bench.folder / "out")
    arguments = [folder / each if (folder / each).is_file() else each.replace(OUT, out) for each in arguments]
    finish = all_matched if name.startswith("reconcile") else None
    contenders = [Contender(name, [*ORCHESTRATE, *arguments], finish, setting=after_the_load)]
    if name != "show":  # A script has nothing like it.
        command = [sys.executable, HERE / "afterwards_plain.py", name, folder]
        contenders.insert(0, Contender("The script", command, is_peer=True))
    return [each.cost for each in bench.race(contenders)]
