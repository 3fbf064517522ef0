"""Where only some records of a request are settled, each shows how its own outcome is known."""

import json

import pytest
from servers import Server


@pytest.fixture
def load(cli, write):
    """Leaves a, b and c unknown in one request. The server has only b."""

    def answer(request):
        return 500 if request.method == "POST" else {} if request.path.endswith("/b") else 404

    with Server(answer) as server:
        post = {"http": "Post", "url": server.url, "body": "batch"}
        post["lookup"] = {"url": f"{server.url}/{{{{key}}}}"}
        loop = {"batch_loop": "Load", "items": "inputs.source.iterator()", "key": "item.id", "size": 9}
        loop |= {"skip_unchanged": True, "fold": {"format": "json"}, "steps": [post]}
        write("flow.yaml", json.dumps({"name": "ids", "inputs": {"source": "file"}, "steps": [loop]}))
        write("ids.csv", "id,pay\na,1\nb,2\nc,3\n")
        yield lambda: cli("run", "flow.yaml", "--input", "source=ids.csv")


def evidence(cli):
    rows = json.loads(cli("records", "last", "--json").stdout)
    return [(row["outcome"], row["known_by"].partition(" by ")[0]) for row in rows]


UNKNOWN = ("unknown", "no usable reply")


def test_settling_by_key(load, cli):
    load()
    cli("settle", "last", "--record", "a", "--delivered")
    assert evidence(cli) == [("accepted", "settled"), UNKNOWN, UNKNOWN]


def test_a_lookup_and_then_a_word(load, cli):
    load()
    cli("resume", "last")
    assert evidence(cli) == [UNKNOWN, ("accepted", "lookup"), UNKNOWN]
    cli("settle", "last", "--delivered")
    assert evidence(cli) == [("accepted", "settled"), ("accepted", "lookup"), ("accepted", "settled")]


def test_reconciling(load, cli, write):
    load()
    write("held.json", '[{"id": "b", "pay": "2"}]')
    cli("reconcile", "last", "--against", "held.json", "--settle")
    assert evidence(cli) == [UNKNOWN, ("accepted", "reconciliation, settled"), UNKNOWN]


def test_records_that_are_held_back_are_named_by_key_and_line(load):
    load()
    done = load()
    assert "record 1 (a, line 2), record 2 (b, line 3)" in done.stdout + done.stderr
