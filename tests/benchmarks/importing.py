"""The import sample against a zeep script. Each run gets a fresh sandbox, in this process."""

import csv
import sys
from contextlib import contextmanager

from timing import HERE, ORCHESTRATE, Contender, report

SAMPLE = HERE.parent.parent / "samples" / "import-applicants" / "flow.yaml"
DELAY = 0.05


def run(bench, concurrency):
    records, source = bench.scaled(200_000), bench.folder / "applicants.csv"
    _write_applicants(source, records)
    tenant = _Tenant(records)
    script = [sys.executable, HERE / "zeep_script.py", source, concurrency]
    sample = [
        *ORCHESTRATE,
        "run",
        SAMPLE,
        "--input",
        f"source={source}",
        "--concurrency",
        concurrency,
        "--json",
    ]
    contenders = [
        Contender("`zeep_script`", script, tenant.write_what_arrived, True, setting=tenant.serving),
        Contender("The sample", sample, tenant.write_what_arrived, False, setting=tenant.serving),
    ]
    report(f"Import, {records:,} records, {concurrency} batches at once", bench.race(contenders))


class _Tenant:
    def __init__(self, records):
        self._records = records

    @contextmanager
    def serving(self):
        from orchestrate import Sandbox

        with Sandbox(delay=DELAY, keep_requests=False) as self._sandbox:
            yield {f"WORKDAY_{n.upper()}": getattr(self._sandbox, n) for n in ("url", "username", "password")}
        del self._sandbox

    def write_what_arrived(self, out, result):
        if (accepted := result["loops"][0]["accepted"]) != self._records:
            sys.exit(f"{accepted:,} of {self._records:,} applicants were accepted.")
        stored = sorted(
            (a.id, a.first_name, a.last_name, a.email, a.country) for a in self._sandbox.applicants
        )
        (out / "applicants.txt").write_text("\n".join(map(repr, stored)), "utf-8")


def _write_applicants(path, records):
    firsts, lasts, countries = (
        ("Zoë", "Priya", "美咲"),
        ("O'Brien", "Müller", "Ash & Oak", "Liu"),
        ("US", "CA"),
    )
    with open(path, "w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "first_name", "last_name", "email", "country"])
        for n in range(records):
            rows.writerow([f"A{n:07}", firsts[n % 3], lasts[n % 4], f"a{n}@example.com", countries[n % 2]])
