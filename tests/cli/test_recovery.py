"""Killing, stopping and going on with real processes."""

import os
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
from servers import STALL, Answer, Server

CSV = 'id,note\n1,a\n2,"two\nlines"\n3,c\n4,d\n5,e\n6,f\n7,g\n'

# Windows sends Ctrl-C to a whole console, and raises it on a new thread. This thread stands in for that one.
WITH_A_KEYBOARD = """
import os, runpy, signal, threading, time

def listen(key=os.environ["ORCHESTRATE_HOME"] + "-ctrl-c"):
    while not time.sleep(0.02):
        if os.path.exists(key):
            os.rmdir(key)
            signal.raise_signal(signal.SIGINT)

threading.Thread(target=listen, daemon=True).start()
runpy.run_module("orchestrate", run_name="__main__")
"""


def press_ctrl_c(process):
    if sys.platform == "win32":
        os.mkdir(os.environ["ORCHESTRATE_HOME"] + "-ctrl-c")
    else:
        process.send_signal(signal.SIGINT)


def first_cells(server):
    return [[line[0] for line in r.text.splitlines()[1:] if line[0].isdigit()] for r in server.requests]


@contextmanager
def started(*arguments):
    program = ["-c", WITH_A_KEYBOARD] if sys.platform == "win32" else ["-m", "orchestrate"]
    command = [sys.executable, *program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


class Gate:
    """An answer that tells the test when its request has come, and waits to be let go."""

    def __init__(self, answer=200):
        self.answer, self.reached, self.open = answer, threading.Event(), threading.Event()

    def __call__(self, request):
        self.reached.set()
        self.open.wait(30)
        return self.answer


def test_a_kill_between_batches_resumes_at_the_next_and_only_with_the_same_file(cli, write):
    source = write("in.csv", CSV)
    with Server(200, Answer(429, headers={"Retry-After": "60"}), 200) as server:
        with started("batch", source, "--size", 3, "--post", server.url) as process:
            while "try_again" not in cli("show", "last", "--batch", 2, "--json").stdout:
                assert process.poll() is None
        assert cli("runs", "--json").json[0]["status"] == "failed"
        write("in.csv", CSV + "8,h\n")
        refused = cli("resume", "last")
        assert (refused.returncode, "in.csv has changed" in refused.stderr) == (2, True)
        write("in.csv", CSV)
        for _ in range(2):
            done = cli("resume", "last", "--json")
            assert (done.returncode, done.loop["read"], done.loop["accepted"]) == (0, 7, 7)
    assert first_cells(server)[2:] == [["4", "5", "6"], ["7"]]


def test_a_kill_during_a_request_leaves_it_unknown_until_it_is_settled(cli, write):
    with Server(200, gate := Gate(STALL), 200) as server:
        with started("batch", write("in.csv", CSV), "--size", 3, "--post", server.url):
            gate.reached.wait(30)
            assert "Another process" in cli("resume", "last").stderr
            assert cli("runs", "--json").json[0]["status"] == "running"
        gate.open.set()
        done = cli("resume", "last", "--json")
        assert (done.returncode, done.loop["accepted"], done.loop["unknown"]) == (3, 4, 3)
        assert [r["record"] for r in cli("records", "last", "--outcome", "unknown", "--json").json] == [
            4,
            5,
            6,
        ]
        cli("settle", "last", "--record", 5, "--resend")
        cli("settle", "last", "--batch", 2, "--delivered")
        assert cli("resume", "last").returncode == 0
    assert first_cells(server)[2:] == [["7"], ["5"]]


@pytest.mark.parametrize(("presses", "code", "column"), [(1, 1, "accepted"), (2, 3, "unknown")])
def test_the_first_ctrl_c_lets_requests_finish_and_the_second_does_not(cli, write, presses, code, column):
    with Server(gate := Gate()) as server:
        with started("batch", write("in.csv", CSV), "--size", 3, "--post", server.url) as process:
            gate.reached.wait(30)
            press_ctrl_c(process)
            assert "Stopping" in process.stderr.readline()
            press_ctrl_c(process) if presses == 2 else gate.open.set()
            assert process.wait(20) == code
        gate.open.set()
    loop = cli("show", "last", "--json").loop
    assert (loop[column], loop["not_sent"], len(server.requests)) == (3, 4, 1)


def test_two_ctrl_cs_among_eight_requests_at_once_lose_and_double_no_record(cli, write):
    gate, held = Gate(), threading.Semaphore(0)

    def answer(request):
        if int(request.text.split()[1]) <= 20:
            return 200
        held.release()
        return gate(request)

    def stored():
        return sorted(int(request.text.split()[1]) for request in server.requests)

    def having(outcome):
        return [each["record"] for each in cli("records", "last", "--outcome", outcome, "--json").json]

    source = write("in.csv", "id\n" + "".join(f"{number}\n" for number in range(1, 51)))
    options = "--size", 1, "--key", "item.id", "--concurrency", 8
    with Server(answer) as server:
        with started("batch", source, *options, "--post", server.url) as process:
            assert all(held.acquire(timeout=30) for _ in range(8))
            press_ctrl_c(process)
            assert "Stopping" in process.stderr.readline()
            press_ctrl_c(process)
            assert (process.wait(20), "Traceback" in process.stderr.read()) == (3, False)
        gate.open.set()
        assert stored() == [*range(1, 29)]
        assert (having("accepted"), having("unknown")) == ([*range(1, 21)], [*range(21, 29)])
        loop = cli("resume", "last", "--json").loop
    assert (loop["accepted"], loop["unknown"], stored()) == (42, 8, [*range(1, 51)])


def test_a_kill_inside_a_branch_inside_a_batch_inside_a_child_repeats_no_finished_write(cli, write):
    gate = Gate()
    with Server(lambda request: gate(request) if request.path == "/look/2" else 200) as server:
        write(
            "child.yaml",
            f"""
            connections: {{server: {server.url}}}
            steps:
              - batch_loop: Inner
                items: range(0, 3)
                size: 1
                steps:
                  - parallel: Both
                    concurrency: 1
                    branches:
                      - name: left
                        steps: [{{http: Post, url: "left/{{{{batch.number}}}}", body: batch}}]
                      - name: right
                        steps:
                          - {{http: First, url: "first/{{{{batch.number}}}}", body: batch}}
                          - {{http: Look, url: "look/{{{{batch.number}}}}"}}
                          - {{http: Second, url: "second/{{{{batch.number}}}}", body: batch}}
            """,
        )
        with started("run", write("flow.yaml", "steps: [{trigger: Child, flow: child.yaml}]")):
            gate.reached.wait(30)
        gate.open.set()
        assert cli("show", "last", "--json").loop["accepted"] == 1
        done = cli("resume", "last", "--json")
    posted = [request.path for request in server.requests if request.method == "POST"]
    assert posted == [f"/{name}/{n}" for n in (1, 2, 3) for name in ("left", "first", "second")]
    assert (done.returncode, done.loop["accepted"]) == (0, 3)


def test_approve_reject_and_signal_go_on_from_the_pause(cli, write):
    flow = write(
        "flow.yaml",
        """
        steps:
          - loop: Each
            items: range(0, 2)
            on_failure: continue
            steps: [{approval: Check}]
          - signal: Funded
        outputs: {amount: data.Funded.payload.amount}
        """,
    )
    assert cli("run", flow).returncode == 4
    assert cli("signal", "last", "Funded").returncode == 2
    assert cli("approve", "last").returncode == 4
    assert cli("reject", "last", "--reason", "too much").returncode == 4
    done = cli("signal", "last", "Funded", "--payload", '{"amount": 10.50}', "--json")
    assert (done.returncode, '"outputs":{"amount":10.50}' in done.stdout) == (1, True)
    assert "too much" in done.json["errors"][0]["message"]


def test_the_reject_file_holds_exact_values_and_can_be_fed_back(cli, write, tmp_path):
    text = 'id,note\n001,a\n002,=b\n003,c\n004,d\n005,"x, ""y""\nz"\n006,f\n'
    source = write("in.csv", text)
    link = os.link if sys.platform == "win32" else os.symlink  # Windows lets few users make a symbolic one.
    link(source, tmp_path / "link.csv")
    with Server(
        lambda request: Answer(400, "no good") if b"002" in request.body or b"005" in request.body else 200
    ) as server:
        options = ["--size", 2, "--post", server.url, "--halve", "--continue-on-failure"]
        assert (cli("batch", source, *options, "--rejects", "link.csv").returncode, server.requests) == (
            2,
            [],
        )
        assert cli("batch", source, *options, "--rejects", "rejects.csv").returncode == 1
    assert (source.read_text(), (tmp_path / "rejects.csv").read_text().count("no good")) == (text, 2)
    with Server() as server:
        cli("batch", "rejects.csv", "--post", server.url)
    assert server.requests[0].text.replace("\r\n", "\n") == 'id,note\n002,=b\n005,"x, ""y""\nz"\n'


def test_no_password_or_token_reaches_the_run_folder_or_any_output(cli, write, home, tmp_path, monkeypatch):
    secrets = {"PASSWORD": "pass&word-7731", "REFRESH": "refresh-5519", "KEY": "key-in-url-9"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)

    def echoing(request):
        if request.path == "/token":
            return {"access_token": "access-token-4410"}
        echo = f"{request.target} {request.headers} {request.text} {' '.join(secrets.values())}"
        return Answer(400 if request.path == "/refuse" else 200, echo)

    with Server(echoing) as server:
        flow = write(
            "flow.yaml",
            f"""
            connections:
              basic:
                url: {server.url}
                username: me
                password: {{env: PASSWORD}}
                query: {{key: {{env: KEY}}}}
              oauth:
                url: {server.url}
                oauth:
                  token_url: {server.url}/token
                  client_id: a
                  client_secret: {{env: PASSWORD}}
                  refresh_token: {{env: REFRESH}}
            steps:
              - {{http: Read, connection: oauth}}
              - {{http: Write, connection: basic, text: hello}}
              - {{log: Say, message: "{{{{data.Read.response}}}} {{{{data.Write.response}}}}"}}
              - {{store: Keep, document: data.Write.response}}
              - loop: Each
                items: range(0, 1)
                steps: [{{soap: Refused, connection: basic, url: refuse, text: <a/>}}]
            """,
        )
        commands = [
            ("run", flow),
            ("retry", "last", "--json"),
            ("show", "last"),
            ("show", "last", "--batch", 1),
            ("records", "last"),
        ]
        printed = "".join(done.stdout + done.stderr for done in (cli(*command) for command in commands))
    files = [path for path in home.rglob("*") if path.is_file()]
    everything = printed.encode() + b"".join(path.read_bytes() for path in files)
    assert b"HTTP 400" in everything
    for secret in (*secrets.values(), "pass&amp;word-7731", "access-token-4410", "bWU6cGFzcyZ3b3JkLTc3MzE"):
        assert secret.encode() not in everything
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in home.rglob("*")} == {0}


def test_an_unknown_run_id_is_a_clear_error(cli):
    for command in ("show", "resume", "retry", "cancel", "records", "purge"):
        done = cli(command, "../nope")
        assert (done.returncode, "There is no run" in done.stderr) == (2, True)


@pytest.mark.parametrize("which", ["ledger.sqlite", "runs/*/ledger.sqlite"])
@pytest.mark.parametrize("harm", ["damaged", "newer"])
def test_a_damaged_or_newer_ledger_is_refused_and_nothing_leaves(cli, write, home, which, harm):
    with Server(400) as server:
        cli("batch", write("in.csv", CSV), "--post", server.url)
        (path,) = home.glob(which)
        if harm == "damaged":
            path.write_bytes(os.urandom(8192))
        else:
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA user_version = 99")
        done = cli("retry", "last", "--json")
    assert (done.returncode, done.json["errors"][0]["code"], len(server.requests)) == (2, f"ledger_{harm}", 1)
    assert cli("runs").returncode == (2 if which == "ledger.sqlite" else 0)


@pytest.mark.posix
@pytest.mark.parametrize("room", [4_000, 150_000, 400_000, 900_000])
def test_on_a_full_disk_no_request_leaves_unrecorded(cli, write, room):
    import resource

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    source = write("in.csv", "id\n" + "".join(f"{n}\n" for n in range(60)))
    with Server() as server:
        done = cli("batch", source, "--size", 1, "--post", server.url, "--json", preexec_fn=with_little_room)
        assert "ledger_unwritable" in [error["code"] for error in done.json["errors"]]
        if server.requests:
            loop = cli("show", "last", "--json").loop
            assert loop["accepted"] + loop["unknown"] == len(server.requests)
            cli("resume", "last")
            assert sorted(int(cells) for r in server.requests for cells in r.text.split()[1:]) == list(
                range(60)
            )
