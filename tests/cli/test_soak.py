"""Kills at seeded random moments. SOAK_KILLS=200 runs the long form."""

import os
import random
import subprocess
import sys
import threading
from collections import Counter

from servers import sign_in_to

import orchestrate as o

KILLS = int(os.environ.get("SOAK_KILLS", "20"))
KILLS_IN_A_LOAD = 5
RECORDS = 1500


def applicants(load, chance):
    rows = (
        f"L{load}-{n},Ada,Eze,{'bad' if chance.random() < 0.02 else 'a@example.com'},US\n"
        for n in range(RECORDS)
    )
    return "id,first_name,last_name,email,country\n" + "".join(rows)


def kill_at_a_random_moment(arguments, sandbox, chance):
    """Mostly amid its requests, sometimes as it starts or replays. True if it was still alive."""
    pause = threading.Event().wait
    with subprocess.Popen(
        [sys.executable, "-m", "orchestrate", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        target = len(sandbox.requests) + (0 if chance.random() < 0.2 else chance.randint(1, 40))
        delay = chance.uniform(0, 0.6 if target == len(sandbox.requests) else 0.01)
        while len(sandbox.requests) < target and process.poll() is None:
            pause(0.001)
        pause(delay)
        was_alive = process.poll() is None
        process.kill()
    return was_alive


def test_no_kill_doubles_a_record_or_loses_count_of_one(cli, write, samples, monkeypatch, tmp_path):
    chance, kills, load = random.Random(4), 0, 0
    trouble = {"throttle_share": 0.1, "retry_after": 0, "drop_share": 0.05, "delay": 0.003}
    flow = tmp_path / "flow.yaml"
    for name in ("flow.yaml", "send-batch.yaml", "applicant.xml"):
        text = (samples / "import-applicants" / name).read_text()
        write(name, text.replace("    password:", "    retry: {backoff: 5ms}\n    password:"))
    while kills < KILLS:
        load += 1
        monkeypatch.setenv("ORCHESTRATE_HOME", str(tmp_path / f"home-{load}"))
        source = write(f"load-{load}.csv", applicants(load, chance))
        start = ["run", str(flow), "--input", f"source={source}", "--input", "size=10"]
        with o.Sandbox(seed=load, **trouble) as sandbox:
            sign_in_to(sandbox, monkeypatch)

            def next_command(start=start):
                return [*(["resume", "last"] if o.runs() else start), "--concurrency", "4"]

            kills += sum(
                kill_at_a_random_moment(next_command(), sandbox, chance) for _ in range(KILLS_IN_A_LOAD)
            )
            loop = cli(*next_command(), "--json").loop
            stored, repeated = {applicant.id for applicant in sandbox.applicants}, sandbox.repeated_ids
        records = list(o.Run("last").records())
        outcomes = {record.key: record.outcome for record in records}
        assert repeated == []
        assert len(records) == len(outcomes) == loop["read"] == RECORDS
        assert Counter(outcomes.values()) == +Counter(
            {n: loop[n] for n in ("accepted", "rejected", "unknown", "not_sent")}
        )
        assert {key for key, outcome in outcomes.items() if outcome == "accepted"} <= stored
        assert {outcomes[key] for key in stored} <= {"accepted", "unknown"}
        assert loop["accepted"] > RECORDS / 2
        assert loop["rejected"] > 0
