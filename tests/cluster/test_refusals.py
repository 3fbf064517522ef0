"""A cluster that cannot do the work says why, before anything is sent."""

import subprocess
import sys

import pytest
from cluster.daemons import Daemons
from loads import messages, posting, records
from servers import Server, unused_url

import orchestrate as o


def refusal(cluster, **connection):
    """The flow's first write is outside its loop, so only a check made beforehand holds it back."""
    with Server() as server:
        load = posting(server, 2, 2).steps[0]
        steps = [o.Http("Begin", url=server.url, method="post"), load]
        flow = o.Flow("load", connections={"server": {"url": server.url, **connection}}, steps=steps)
        summary = flow.run(cluster=cluster)
    assert (summary.exit_code, summary.run, server.requests) == (2, None, [])
    return messages(summary)


def test_an_unreachable_scheduler_is_named(cli, write):
    address = unused_url().replace("http", "tcp")
    done = cli("batch", write("a.json", '[{"id": 1}]'), "--cluster", address, "--json")
    assert (done.returncode, done.json["run"]) == (2, None)
    assert done.json["errors"][0]["message"].startswith(f"{address}: no Dask scheduler can be reached")


@pytest.mark.parametrize("cluster", ["", "locl", "tcp://127.0.0.1", 7])
def test_what_is_no_address_is_refused(cluster):
    assert "local" in refusal(cluster)


def test_an_address_on_another_machine_must_say_whether_it_is_encrypted(monkeypatch):
    monkeypatch.setattr("orchestrate.cluster.connecting.is_loopback", lambda host: False)
    with Server() as server:
        address = server.url.removeprefix("http://")
        assert f"Give tls://{address}, or tcp://{address}" in refusal(address)


def test_no_workers_and_then_a_worker_with_another_version(write, tmp_path):
    write("old/orchestrate_bulk-0.0.1.dist-info/METADATA", "Name: orchestrate-bulk\nVersion: 0.0.1\n")
    with Daemons(workers=0) as daemons:
        assert f"has no workers. Start one with `dask worker {daemons.address}`" in refusal(daemons.address)
        daemons.add_workers(PYTHONPATH=str(tmp_path / "old"))
        assert "has orchestrate-bulk 0.0.1, and the coordinator has" in refusal(daemons.address)


def test_a_missing_extra_says_how_to_install_it(write):
    without = "import sys; sys.modules['distributed'] = None; from orchestrate.cli import main; main()"
    command = [sys.executable, "-c", without, "batch", write("a.json", "[1]"), "--cluster", "local"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install "orchestrate-bulk[cluster]"' in done.stderr


def test_a_variable_that_only_the_coordinator_has_is_missed(daemons, monkeypatch):
    monkeypatch.setenv("LOAD_TOKEN", "only-here")
    message = refusal(daemons.client, token={"env": "LOAD_TOKEN"})
    assert message.startswith("Worker tcp://127.0.0.1:")
    assert "the environment variable LOAD_TOKEN is not set" in message


@pytest.mark.parametrize(
    "connection",
    [
        {"username": "ann", "password": "written-down"},
        {"token": {"env": "LOAD_PASSWORD", "default": "written-down"}},
        {"headers": {"X-Api-Key": "written-down"}},
    ],
)
def test_a_secret_written_in_the_flow_is_not_shipped(daemons, connection):
    assert "is written in the flow, and no secret is sent" in refusal(daemons.client, **connection)


def test_a_worker_whose_url_leads_elsewhere_is_refused(daemons, monkeypatch):
    monkeypatch.setenv("LOAD_ELSEWHERE", unused_url())
    assert "leads to http://127.0.0.1:9" in refusal(daemons.client, url={"env": "LOAD_ELSEWHERE"})


def test_a_function_that_cannot_travel_is_refused(daemons):
    with Server() as server:
        step = o.Python("Count", function=lambda: len(server.requests))
        summary = o.Flow("load", steps=[o.Loop("Each", items=records(1), steps=[step])]).run(
            cluster=daemons.client
        )
    assert (summary.status, summary.run) == ("invalid", None)
    assert "cannot travel between the coordinator and a worker" in messages(summary)
