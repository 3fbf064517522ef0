"""One request for each record: writes share their commits, and each is built once where that is safe."""

import json
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime

import pytest
from servers import STALL, Answer, Server

import orchestrate as o
from orchestrate.ledger.database import Database
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.steps.http import Http

pytestmark = pytest.mark.in_process


def load(server, count, *before, text='{"id": {{item.id}}}', inputs=None, **options):
    steps = [*before, o.Http("Put", url=server.url, text=text)]
    items = options.pop("items", None) or [{"id": n} for n in range(1, count + 1)]
    loop = o.Loop("Load", items=items, key="item.id", steps=steps, **options)
    return o.Flow("load", inputs=inputs or {}, steps=[loop])


def committed(path, query):
    with closing(sqlite3.connect(path)) as database:
        return [value for (value,) in database.execute(query)]


@pytest.fixture
def builds(monkeypatch):
    built, prepare = [], Http.prepare
    monkeypatch.setattr(Http, "prepare", lambda *given: built.append(1) or prepare(*given))
    return built


def test_each_request_is_in_both_ledgers_as_it_arrives_and_no_more_are_unknown_than_run_at_once():
    with Home() as home:
        folder, seen = home.folder, []

    def look(request):
        number = request.json["id"]
        [own] = folder.glob("runs/*/ledger.sqlite")
        writes = map(json.loads, committed(own, "SELECT entry FROM writes"))
        unknown = [write["batch"] for write in writes if write["judgement"]["outcome"] == "unknown"]
        held = committed(folder / "ledger.sqlite", f"SELECT 1 FROM register WHERE record = '{number}'")
        seen.append((number in unknown, len(unknown) <= 4, held))
        return {}

    with Server(look) as server:
        summary = load(server, 60, concurrency=4).run()
    assert (summary.loops[0].accepted, seen) == (60, [(True, True, [1])] * 60)
    assert committed(folder / "ledger.sqlite", "SELECT DISTINCT outcomes FROM sendings") == [b"a"]


def test_writes_that_wait_for_a_slow_disk_share_a_commit(monkeypatch):
    groups, commit = [], Journal._commit_for_good

    def slowly(journal, leaving):
        groups.append(len(leaving))
        time.sleep(0.03)
        commit(journal, leaving)

    monkeypatch.setattr(Journal, "_commit_for_good", slowly)
    with Server({}) as server:
        load(server, 24, concurrency=6).run().raise_for_status()
    assert sum(groups) == 24
    assert 1 < max(groups) <= 6


def test_no_request_of_a_group_leaves_if_its_commit_fails(monkeypatch):
    claimed, commit = [], Journal._commit_for_good

    def until_the_disk_is_full(journal, leaving):
        if len(claimed) >= 10:
            raise o.errors.LedgerError("the disk is full.", code="ledger_unwritable")
        commit(journal, leaving)
        claimed.extend(each.write.batch for each in leaving)

    with Server({}) as server:
        flow = load(server, 40, concurrency=6)
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "_commit_for_good", until_the_disk_is_full)
            first = flow.run()
        assert [error.code for error in first.errors] == ["ledger_unwritable"]
        assert sorted(request.json["id"] for request in server.requests) == sorted(claimed)
        assert flow.resume(first.run).status == "succeeded"
        assert sorted(request.json["id"] for request in server.requests) == list(range(1, 41))


def test_a_request_that_waits_holds_up_no_other():
    """One gets no reply, and one is told to come back, until all the rest have arrived."""
    arrived, rest_arrived = set(), threading.Event()

    def answer(request):
        arrived.add(number := request.json["id"])
        if len(arrived) == 30:
            rest_arrived.set()
        if number == 2 and not rest_arrived.is_set():
            return 429
        return {} if number != 1 or rest_arrived.wait(30) else 500

    with Server(answer) as server:
        put = o.Http(
            "Put", url=server.url, body="item", retry={"attempts": 999, "backoff": 0.01, "factor": 1}
        )
        loop = o.Loop("Load", items=[{"id": n} for n in range(1, 31)], steps=[put], concurrency=3)
        assert o.Flow("load", steps=[loop]).run().loops[0].accepted == 30


def test_a_timeout_falls_only_on_the_request_that_had_no_reply_in_time(monkeypatch):
    commit = Journal._commit_for_good

    def stuck_for_a_while(journal, leaving):
        time.sleep(1.2 * any(each.write.batch == 4 for each in leaving))
        commit(journal, leaving)

    monkeypatch.setattr(Journal, "_commit_for_good", stuck_for_a_while)
    answers = {1: STALL, 2: Answer(200, {}, delay=0.2)}
    with Server(lambda request: answers.get(request.json["id"], {})) as server:
        put = o.Http("Put", url=server.url, body="item", timeout=1)
        items = [{"id": n} for n in range(1, 5)]
        loop = o.Loop("Load", items=items, steps=[put], concurrency=3, on_failure="continue")
        batches = o.Flow("load", steps=[loop]).run().loops[0].batches
    assert [batch.outcome for batch in batches] == ["unknown", "accepted", "accepted", "accepted"]


def test_an_outcome_is_committed_while_other_requests_still_wait():
    with Home() as home:
        folder = home.folder

    def once_the_first_is_recorded(request):
        for _ in range(3000 * (request.json["id"] == 2)):
            if b"a" in committed(folder / "ledger.sqlite", "SELECT outcomes FROM sendings"):
                return {}
            time.sleep(0.01)
        return {} if request.json["id"] == 1 else 500

    with Server(once_the_first_is_recorded) as server:
        assert load(server, 2, concurrency=2).run().loops[0].accepted == 2


def test_the_ledger_asks_for_syncs_that_reach_the_disk(tmp_path):
    with closing(Database(tmp_path / "ledger.sqlite", ["CREATE TABLE t (a)"])) as database:
        assert database.sql("PRAGMA fullfsync") == [(1,)]


def test_a_loop_that_cannot_start_its_passes_does_not_wait_for_them(monkeypatch):
    def out_of_files():
        raise OSError(24, "Too many open files")

    monkeypatch.setattr("socket.socketpair", out_of_files)
    with Server({}) as server, pytest.raises(OSError, match="Too many open files"):
        load(server, 3, concurrency=2).run().raise_for_status()
    assert not server.requests


def test_a_request_is_built_once(builds):
    with Server({}) as server:
        load(server, 5).run().raise_for_status()
    assert (len(builds), [request.json["id"] for request in server.requests]) == (5, [1, 2, 3, 4, 5])


def test_a_request_that_reads_the_clock_reads_it_when_its_turn_comes():
    answered = []
    with Server(lambda _: answered.append(time.time()) or time.sleep(0.02) or {}) as server:
        load(server, 2, text='{"id": {{item.id}}, "at": "{{datetime.now()}}"}').run().raise_for_status()
    stated = server.requests[1].json["at"].partition("[")[0]
    assert datetime.fromisoformat(stated).timestamp() > answered[0]


def test_a_request_is_built_again_where_a_function_may_have_changed_what_it_reads(builds):
    with Server({}) as server:
        load(server, 2, o.Python("Look", function=lambda item: None, effect="read")).run().raise_for_status()
    assert len(builds) == 4


def test_records_that_are_cut_again_keep_their_own_requests():
    items = [{"id": 1, "pay": 10}, {"id": 2}, {"id": 3, "pay": 30}]
    with Server({}) as server:
        load(server, 3, items=items, text='{"pay": {{item.pay}}}', skip_invalid=True).run()
    assert [request.json for request in server.requests] == [{"pay": 10}, {"pay": 30}]
