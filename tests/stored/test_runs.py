"""Runs that the release made are shown, resumed, retried and guarded by today's code."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from loads import ids, sent
from servers import DROP, Server, sign_in_to

import orchestrate as o

FLOW = """
name: load
inputs:
  source: {{type: file, default: people.json}}
connections:
  api: {url}
steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    key: item.id
    size: 2
    steps:
{steps}
"""


@pytest.fixture
def then(python):
    """Runs a command of the release, and gives its result."""
    return lambda *arguments: python("-m", "orchestrate", *arguments, "--json", released=True)


@pytest.fixture
def people(write):
    return write("people.json", json.dumps([{"id": number} for number in range(1, 6)]))


def as_shown(result):
    columns = ("name", "read", "filtered", "invalid", "accepted", "rejected", "unknown", "not_sent")
    return result["status"], [[loop[column] for column in columns] for loop in result["loops"]]


def shown(run):
    return as_shown(json.loads(o.Run(run).summary().to_json()))


def codes(result):
    return {error["code"] for error in result["errors"]}


def test_a_paused_run_is_approved_and_sends_the_rest(then, cli, write, people):
    steps = "      - {approval: Ask, when: batch.number == 2}\n      - {http: Post, body: batch}"
    with Server({}) as server:
        old = then("run", write("flow.yaml", FLOW.format(url=server.url, steps=steps)))
        assert (old["status"], shown(old["run"])) == ("paused", as_shown(old))

        assert cli("approve", old["run"], "--json").json["status"] == "succeeded"
        assert sorted(sent(server)) == [[1, 2], [3, 4], [5]]
        assert codes(cli("run", "flow.yaml", "--json").json) == {"repeat"}


def test_unknown_records_stay_guarded_until_they_are_settled_and_resent(then, cli, people):
    with Server({}, DROP, {}) as server:
        command = ("batch", people, "--key", "item.id", "--post", server.url)
        old = then(*command, "--size", 2)
        assert (old["status"], shown(old["run"])) == ("unknown", as_shown(old))
        assert codes(cli(*command, "--size", 3, "--json").json) == {"repeat"}

        o.Run(old["run"]).settle(delivered=False)
        assert o.resume(old["run"]).status == "succeeded"
        assert sent(server) == [[1, 2], [3, 4], [3, 4], [5]]


def test_a_halved_run_retries_only_its_rejected_record(then, people):
    refused = {3}
    with Server(lambda request: 422 if refused & set(ids(request)) else {}) as server:
        old = then("batch", people, "--halve", "--post", server.url)
        assert shown(old["run"]) == as_shown(old) == ("failed", [["Load", 5, 0, 0, 4, 1, 0, 0]])
        assert [record["id"] for record in o.read(old["reject_files"][0])] == [3]

        refused.clear()
        server.requests.clear()
        assert o.retry(old["run"]).status == "succeeded"
        assert sent(server) == [[3]]


def test_a_nested_run_goes_on_inside_its_child_and_inner_loop(then, write, people):
    write(
        "child.yaml",
        """
        name: child
        steps:
          - loop: Each
            items: document.iterator()
            steps: [{http: Post, connection: api, body: "[item]"}]
        """,
    )
    steps = "      - {trigger: Send, flow: child.yaml, document: batch}"
    with Server({}, {}, {}, 422, {}) as server:
        old = then("run", write("flow.yaml", FLOW.format(url=server.url, steps=steps)))
        old["loops"][0] |= {"accepted": 3, "rejected": 1}  # It gave record 3 its neighbour's outcome.
        assert (old["status"], shown(old["run"])) == ("failed", as_shown(old))

        assert o.retry(old["run"]).status == "succeeded"
        assert sent(server) == [[1], [2], [3], [4], [4], [5]]


def test_an_import_that_was_not_read_is_polled_and_not_sent_again(then, release, write, monkeypatch):
    sample = release / "samples" / "import-applicants"
    for path in sample.iterdir():
        write(path.name, path.read_bytes())
    impatient = (sample / "flow.yaml").read_text().replace("handle\n", "handle\n        deadline: 1ms\n", 1)
    write("applicants.csv", "".join((sample / "applicants.csv").read_text().splitlines(keepends=True)[:4]))
    with o.Sandbox(import_time=0.5) as sandbox:
        sign_in_to(sandbox, monkeypatch)
        old = then("run", write("flow.yaml", impatient))
        assert (old["status"], shown(old["run"])) == ("unknown", as_shown(old))

        while (now := o.resume(old["run"])).status == "unknown":
            assert now.requests == len(old["loops"][0]["batches"])
        assert now.loops[0].accepted == len(sandbox.applicants) == old["loops"][0]["read"]
        assert sandbox.repeated_ids == []


def test_the_list_of_runs_names_the_tenant_of_an_old_run(python, then, write):
    with Server({}) as server:
        then("batch", write("in.json", '[{"id": 1}]'), "--post", f"{server.url}/ccx/api/v1/acme/workers")
    program = "import json, orchestrate; print(json.dumps(orchestrate.runs()[0].targets))"
    assert python("-c", program, released=False) == [[server.url.removeprefix("http://"), "acme"]]


def test_a_run_built_in_python_is_retried_with_its_pickled_values(python, write):
    write("people.csv", "id\n1\n2\n")
    with Server({}, 401, {}) as server:
        old = python("-m", "built", server.url, "run", released=True)
        assert shown(old["run"]) == as_shown(old) == ("failed", [["Load", 2, 0, 0, 1, 0, 0, 1]])

        now = python("-m", "built", server.url, "resume", old["run"], released=False)
        assert (now["status"], now["warnings"]) == ("succeeded", [])
        assert [request.json for request in server.requests[1:]] == [
            [{"id": "2", "team": "blue", "b": "2"}]
        ] * 2
        assert codes(python("-m", "built", server.url, "run", released=False)) == {"repeat"}


@pytest.mark.parametrize("key", [(), ("--key", "item.id")], ids=["request", "key"])
def test_a_purged_run_still_guards_what_it_delivered(python, then, cli, people, release, key):
    with Server({}) as server:
        command = ("batch", people, "--post", server.url, *key)
        old = then(*command)
        python("-c", f"import orchestrate as o; o.Run({old['run']!r}).purge(); print(0)", released=True)

        assert codes(cli(*command, "--size", 2 if key else 1000, "--json").json) == {"repeat"}
        assert len(server.requests) == 1


def test_migrated_keys_are_skipped_as_delivered_but_never_as_unchanged(then, cli, people):
    with Server({}, 422, {}) as server:
        command = ("batch", people, "--key", "item.id", "--post", server.url, "--size", 2, "--json")
        then(*command[:-1])

        assert cli(*command, "--skip-delivered").loop["filtered"] == 2
        assert cli(*command, "--skip-unchanged").loop["filtered"] == 3
        assert sent(server)[2:] == [[3, 4], [5], [1, 2]]
        assert cli(*command, "--skip-unchanged").loop["filtered"] == 5

        assert o.forget(server.url, yes=True).records == 5
        assert cli(*command).loop["accepted"] == 5


def test_the_migration_frees_a_claim_whose_request_never_left(then, cli, people, home):
    with Server({}) as server:
        command = ("batch", people, "--key", "item.id", "--post", server.url, "--size", 3, "--skip-delivered")
        old = then(*command)
        with closing(sqlite3.connect(home / "runs" / old["run"] / "ledger.sqlite")) as own, own:
            own.execute("DELETE FROM writes WHERE batch = 2")  # As after a kill between the two ledgers.

        assert (cli(*command).returncode, sent(server)[2:]) == (0, [[4, 5]])


def test_a_run_whose_own_ledger_was_lost_stays_guarded(then, cli, people, home):
    with Server({}) as server:
        command = ("batch", people, "--key", "item.id", "--post", server.url)
        shutil.rmtree(home / "runs" / then(*command)["run"])

        assert [codes(cli(*command, *more, "--json").json) for more in ([], ["--size", 2])] == [
            {"repeat"}
        ] * 2
        assert len(server.requests) == 1


def test_the_release_refuses_a_migrated_ledger(then, people):
    then("batch", people)
    assert len(o.runs()) == 1

    assert codes(then("batch", people)) == {"ledger_newer"}


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_reject_file_loads_unless_a_newer_run_has_sent_its_record(then, cli, write, people, is_overtaken):
    refused = {3}
    with Server(lambda request: 422 if refused & set(ids(request)) else {}) as server:
        options = "--key", "item.id", "--halve", "--post", server.url
        (rejects,) = then("batch", people, *options)["reject_files"]
        refused.clear()
        if is_overtaken:
            cli("batch", write("newer.json", '[{"id": 3, "pay": 7}]'), *options)
        server.requests.clear()
        done = cli("batch", rejects, *options, "--resend-delivered", "--json")
        assert (sent(server), "the newer run" in done.stdout) == ([] if is_overtaken else [[3]], is_overtaken)
