"""Finding the bad records in batches that a server refuses whole, against halving_script.py."""

import re
import sys

from one_by_one import FIELDS, TEMPLATES, instant_server
from timing import HERE, ORCHESTRATE, Contender, report

ONE_IN = 499  # Is bad, so each batch of 1,000 has two.


def run(bench):
    records, source, template = bench.scaled(100_000), bench.folder / "people.csv", bench.folder / "one.json"
    rows = (f"E{n:07},Person {n},{'U1' if n % ONE_IN else 'closed'},{n}.50\n" for n in range(records))
    source.write_text(",".join(FIELDS) + "\n" + "".join(rows))
    template.write_text(TEMPLATES["json"])
    with instant_server(refusing=b"closed") as (url, received):

        def write_what_was_stored(out, result):
            stored = sorted(re.findall(rb"E\d+", b"".join(received)))
            (out / "people.txt").write_bytes(b"\n".join([*stored, b"%d" % result["loops"][0]["rejected"]]))
            received.clear()

        script = [sys.executable, HERE / "halving_script.py", source, url, bench.folder / "home/state"]
        ours = [*ORCHESTRATE, "batch", source, "--template", template, "--post", url, "--key", "item.id"]
        ours += ["--size", "1000", "--halve", "--continue-on-failure", "--json"]
        contenders = [
            Contender("`halving_script`", script, write_what_was_stored, is_peer=True),
            Contender("`batch --halve`", ours, write_what_was_stored, exit_code=1),
        ]
        report(f"Halving {records:,} records, one in {ONE_IN} bad", bench.race(contenders))
