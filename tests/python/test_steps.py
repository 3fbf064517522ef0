"""Python functions as steps, and runs inside a host program."""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from servers import Server

import orchestrate as o
from orchestrate import RecordResult
from orchestrate.testing import FlowTester

ROWS = [{"id": n} for n in (1, 2, 3)]


def loading(function, size=3, **options):
    save = o.Python("Save", function=function, **options)
    return o.Flow("test", steps=[o.BatchLoop("Load", items=ROWS, key="item.id", size=size, steps=[save])])


def outcomes(summary):
    return [record.outcome for record in o.Run(summary.run).records()]


def test_each_record_gets_its_own_outcome_reason_and_id():
    sent, closed = [], {2}

    def save(batch):
        sent.append([item["id"] for item in batch.items])
        return [
            RecordResult("rejected", "closed") if n in closed else RecordResult("accepted", id=f"S-{n}")
            for n in sent[-1]
        ]

    first = loading(save).run()
    records = [(r.outcome, r.message, r.server_id) for r in o.Run(first.run).records()]
    assert records == [("accepted", "", "S-1"), ("rejected", "closed", None), ("accepted", "", "S-3")]
    closed.clear()
    assert (loading(save).retry(first.run).status, sent) == ("succeeded", [[1, 2, 3], [2]])


ACCEPTED = RecordResult("accepted")


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ({1: ACCEPTED, "2": o.Rejected("no")}, "accepted rejected unknown"),
        (["accepted", "rejected", "unknown"], "accepted rejected unknown"),
        ([ACCEPTED, ValueError("boom"), o.Rejected("no")], "accepted unknown rejected"),
        (o.Rejected("returned, not raised"), "rejected rejected rejected"),
        (RecordResult("rejected", "all"), "rejected rejected rejected"),
        ([ACCEPTED, ACCEPTED], "unknown unknown unknown"),
        ([None, o.Rejected("no"), False], "accepted rejected unknown"),
        ([None, o.Rejected("no"), ACCEPTED], "unknown unknown unknown"),
        ({9: ACCEPTED}, "unknown unknown unknown"),
        ([RecordResult("acepted")] * 3, "unknown unknown unknown"),
        ([True, False, True], "unknown unknown unknown"),
        (map(print, ROWS), "unknown unknown unknown"),
        ({"status": "rejected", "ids": [7, 8, 9]}, "accepted accepted accepted"),
        ([7, 8, 9], "accepted accepted accepted"),
    ],
)
def test_what_a_write_returns_is_never_misread_as_success(returned, expected):
    assert outcomes(loading(lambda: returned).run()) == expected.split()


def test_only_the_records_to_try_again_are_sent_again():
    sent = []

    def save(batch):
        sent.append(batch.keys)
        return [o.TryAgain("busy") if key == "2" and len(sent) == 1 else ACCEPTED for key in batch.keys]

    with FlowTester() as tester:
        assert tester.run(loading(save)).status == "succeeded"
    assert sent == [["1", "2", "3"], ["2"]]


@pytest.mark.parametrize(
    ("lookup", "after", "resent"),
    [
        (lambda keys: {"1"}, 0, [["2", "3"]]),
        (lambda wanted: [(1,)], 0, [["2", "3"]]),
        (lambda keys: {key: key == "1" for key in keys}, 0, [["2", "3"]]),
        (lambda keys: {"1"}, None, []),
        (lambda keys: None, 0, []),
        (lambda keys: [{"id": 1}], 0, []),
        (lambda keys: 1 / 0, 0, []),
    ],
)
def test_a_lookup_settles_what_is_unknown_and_a_doubtful_one_resends_nothing(lookup, after, resent):
    sent = []

    def save(batch):
        sent.append(batch.keys)
        if len(sent) == 1:
            raise TimeoutError

    flow = loading(save, lookup=lookup, lookup_after=after)
    resumed = flow.resume(flow.run().run)
    assert (resumed.status, sent[1:]) == ("succeeded" if resent else "unknown", resent)


def test_an_async_step_is_awaited_even_inside_a_running_event_loop():
    saved = []

    async def save(batch):
        await asyncio.sleep(0)
        if "2" in batch.keys:
            raise o.Rejected("no")
        saved.extend(batch.keys)

    async def notebook():
        return loading(save, size=1).run()

    assert (outcomes(asyncio.run(notebook())), saved) == (["accepted", "rejected", "not_sent"], ["1"])


def test_an_async_step_that_exits_leaves_the_event_loop_working():
    async def leave():
        sys.exit(3)

    with pytest.raises(SystemExit):
        loading(leave).run()
    assert loading(lambda: asyncio.sleep(0)).run(again=True).status == "succeeded"


def test_an_async_filter_is_awaited():
    async def is_odd(item):
        return item["id"] % 2 == 1

    assert next(o.batches(ROWS, filter=is_odd)).body == b'[{"id":1},{"id":3}]'


def test_a_context_manager_that_was_never_entered_is_not_accepted():
    @contextmanager
    def save(batch):
        yield

    summary = loading(save).run()
    assert (summary.loops[0].accepted, "has not run" in summary.errors[0].message) == (0, True)


def test_a_generator_function_is_refused(write):
    def save(batch):
        yield batch

    with pytest.raises(o.FlowError, match="generator"):
        loading(save)
    write("rules.py", "async def save():\n    yield 1\n")
    summary = o.load(write("flow.yaml", "steps: [{python: Save, function: 'rules.py:save'}]")).run()
    assert (summary.status, "generator" in summary.errors[0].message) == ("invalid", True)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_sandbox_run_holds_a_python_write_back_unless_the_step_allows_it(allowed):
    saved = []
    with o.Sandbox() as sandbox:
        summary = loading(lambda batch: saved.extend(batch.keys), size=2, in_sandbox=allowed).run(
            sandbox=sandbox
        )
    assert summary.status == "succeeded", summary
    assert saved == (["1", "2", "3"] if allowed else [])
    assert set(outcomes(summary)) == {"accepted" if allowed else "not_sent"}
    assert [warning.code for warning in summary.warnings] == ([] if allowed else ["held_back"])


def test_a_run_logs_and_a_steps_exception_keeps_its_traceback(caplog):
    def deep_in_the_sdk():
        raise KeyError("region")

    flow = o.Flow("nightly", steps=[o.Log("Say", message="100% ready"), lambda: deep_in_the_sdk()])
    with caplog.at_level(logging.INFO, "orchestrate"):
        summary = flow.run()
    assert {(record.name, record.run) for record in caplog.records} == {("orchestrate", summary.run)}
    assert "Say: 100% ready" in caplog.messages
    assert caplog.messages[-1] == f"nightly: run {summary.run}: unknown."
    assert "in deep_in_the_sdk" in caplog.text
    with pytest.raises(o.OrchestrateError) as raised:
        summary.raise_for_status()
    assert traceback.extract_tb(raised.value.__cause__.__traceback__)[-1].name == "deep_in_the_sdk"


def test_a_secret_in_a_steps_exception_reaches_no_log(caplog, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "t0ken-of-the-crm")

    def leak():
        raise PermissionError(os.environ["CRM_TOKEN"])

    with Server(200) as server:
        crm = {"url": server.url, "token": {"env": "CRM_TOKEN"}}
        summary = o.Flow("test", connections={"crm": crm}, steps=[o.Http("Get"), leak]).run()
    assert "in leak" in caplog.text
    assert "t0ken" not in f"{caplog.text} {summary} {summary.exception}"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("at", ["1", "3"])
def test_ctrl_c_reaches_the_caller_once_the_write_in_flight_has_ended(number, at):
    saved = []

    def save(batch):
        if batch.keys == [at]:
            os.kill(os.getpid(), number)
        saved.extend(batch.keys)

    with pytest.raises(KeyboardInterrupt) as stopped:
        loading(save, size=1).run()
    assert saved[-1] == at
    assert stopped.value.summary.loop("Load").accepted == int(at)
    assert (loading(save, size=1).resume("last").status, saved) == ("succeeded", ["1", "2", "3"])


def test_a_summary_shows_as_a_table_and_gives_a_frame():
    summary = loading(lambda: [ACCEPTED, o.Rejected("<b>no</b>"), ACCEPTED]).run()
    headline, heading, row, error = repr(summary).splitlines()
    assert headline == f"Run {summary.run}: failed"
    assert dict(zip(heading.split(), row.split(), strict=True))["rejected"] == "1"
    assert "<b>no</b>" in error
    assert "<td>Load</td>" in summary._repr_html_()
    assert "&lt;b&gt;no" in summary._repr_html_()
    assert summary.frame().select("loop", "read", "accepted").rows() == [("Load", 3, 2)]


def test_approving_a_run_built_in_python_says_what_it_did(cli):
    flow = o.Flow("test", steps=[o.Approval("Check")])
    paused = flow.run()
    approved = cli("approve", paused.run)
    assert (approved.returncode, "The answer is recorded" in approved.stdout) == (0, True)
    assert flow.resume(paused.run).status == "succeeded"


def test_an_approval_after_which_the_run_cannot_go_on_says_that_it_stands(cli, write):
    flow = write("flow.yaml", text := "steps: [{approval: Check}]")
    assert cli("run", flow).returncode == 4
    write("flow.yaml", text + " # edited")
    approved = cli("approve", "last")
    assert (approved.returncode, "The answer is recorded" in approved.stderr) == (2, True)
    write("flow.yaml", text)
    assert cli("resume", "last").returncode == 0


def test_an_output_that_has_no_text_does_not_hide_the_result(cli, write):
    write("rules.py", "def save():\n    return 1j\n")
    flow = write(
        "flow.yaml", "steps: [{python: Save, function: 'rules.py:save'}]\noutputs: {x: data.Save.result}"
    )
    ran = cli("run", flow, "--json").json
    assert (ran["status"], ran["warnings"][0]["code"]) == ("succeeded", "output_not_shown")


def test_the_host_is_left_alone(write):
    import polars

    polars.DataFrame({"id": [1]}).write_excel(book := write("a.xlsx", ""))
    script = """if True:
        import csv, decimal, gc, logging, os, signal, sys, warnings

        def state():
            filters = [each for each in warnings.filters if each[2] is Warning or "orchestrate" in repr(each)]
            signals = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
            limits = csv.field_size_limit(), sys.getrecursionlimit(), decimal.getcontext().prec
            return filters, signals, limits, logging.root.handlers[:], gc.isenabled(), gc.get_threshold()

        before = state()
        import orchestrate as o
        for file in sys.argv[1:]:
            loop = o.Loop("Each", items=o.read(file), steps=[lambda item: 1])
            o.Flow("f", steps=[loop]).run().raise_for_status()
        assert state() == before, (before, state())
    """
    table = write("a.csv", f'id,note\n1,"{"x" * 200_000}"\n')
    done = subprocess.run([sys.executable, "-c", script, table, book], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_tester_gives_canned_replies_a_fake_clock_and_its_own_ledger(home):
    post = o.Http("Post", url="/people", body="batch", headers={"X-Day": "{{date.now()}}"})
    crm = {"url": "https://crm.example/api", "token": {"env": "CRM_TOKEN"}}
    flow = o.Flow("test", connections={"crm": crm}, steps=[o.BatchLoop("Load", items=ROWS, steps=[post])])
    replies = [{"status": 429, "headers": {"Retry-After": "50"}}, {"body": {"ok": True}}]
    with FlowTester(replies, now="2027-01-31T09:00:00Z") as tester:
        started = tester.clock.time()
        assert tester.run(flow).status == "succeeded"
        assert [(request.path, request.json) for request in tester.requests] == [("/api/people", ROWS)] * 2
        assert tester.requests[0].headers["x-day"] == "2027-01-31"
        assert tester.clock.time() - started >= 50
        assert len(list(tester.last_run.records("accepted"))) == 3
    assert (tester.home.exists(), list(home.iterdir())) == (False, [])


def test_a_request_that_fits_no_reply_fails_the_test():
    flow = o.Flow("test", steps=[o.Http("Get", url="https://crm.example/people")])
    with (
        pytest.raises(AssertionError, match="No reply fits 1 request"),
        FlowTester([{"when": "/orders"}]) as t,
    ):
        t.run(flow)


def test_the_sqlite_sample_is_killed_and_resumed_and_ends_exact(samples, tmp_path):
    import sqlite3

    script = samples / "sqlite-load/load.py"
    assert len(script.read_text().splitlines()) < 20
    subprocess.run([sys.executable, script.with_name("make_databases.py")], cwd=tmp_path, check=True)
    killing = f"""if True:
        import os, runpy, sqlite3
        class Dying(sqlite3.Connection):
            commits = 0
            def __exit__(self, *details):
                Dying.commits += 1
                if Dying.commits == 2 and os.environ["DIE"] == "before":
                    os.kill(os.getpid(), 9)
                super().__exit__(*details)
                if Dying.commits == 2:
                    os.kill(os.getpid(), 9)
        connect = sqlite3.connect
        sqlite3.connect = lambda to, **more: connect(to, **{{"factory": Dying}} if to == "new.db" else more)
        runpy.run_path({str(script)!r})
    """
    for moment in ("before", "after"):
        killed = subprocess.run(
            [sys.executable, "-c", killing], cwd=tmp_path, env=os.environ | {"DIE": moment}
        )
        assert (killed.returncode, o.Run("last").summary().loop("Load").unknown) == (-9, 100)
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)

    due = sqlite3.connect(tmp_path / "old.db").execute("SELECT * FROM payments WHERE cents > 0").fetchall()
    assert (
        sqlite3.connect(tmp_path / "new.db").execute("SELECT * FROM payments ORDER BY id").fetchall() == due
    )
    loop = o.Run("last").summary().loop("Load")
    assert (len(o.runs()), loop.accepted, loop.rejected, loop.unknown) == (1, len(due), 1000 - len(due), 0)
    assert Path(o.Run("last").summary().reject_files[0]).exists()


def store(stored, item):
    if item["id"] == 2:
        raise o.Rejected("closed")
    stored.append(item["id"])


async def store_later(stored, item):
    await asyncio.sleep(0)
    store(stored, item)


@pytest.mark.parametrize("way", ["coroutines", "futures", "tasks", "gather", "handed_on"])
def test_work_that_a_write_only_started_is_waited_for_and_judged_by_record(way):
    stored = []

    def coroutines(batch):
        return [store_later(stored, item) for item in batch.items]

    def futures(batch):
        return {item["id"]: pool.submit(store, stored, item) for item in batch.items}

    async def tasks(batch):
        return list(map(asyncio.create_task, coroutines(batch)))

    async def gather(batch):
        return await asyncio.gather(*coroutines(batch), return_exceptions=True)

    async def handed_on(batch):
        return gather(batch)

    with ThreadPoolExecutor(1) as pool:
        summary = loading(locals()[way]).run()
    assert (outcomes(summary), stored) == (["accepted", "rejected", "accepted"], [1, 3])


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        (False, "unknown"),
        ({"success": False}, "unknown"),
        (SimpleNamespace(status_code=500, headers={}), "unknown"),
        ([SimpleNamespace(status=422, headers={})], "unknown"),
        (subprocess.CompletedProcess([], 1), "unknown"),
        ({"results": [RecordResult("rejected", "closed")] * 3}, "unknown"),
        ({"saved": map(print, ROWS)}, "unknown"),
        (0, "accepted"),
        ({"success": True, "created": False}, "accepted"),
        (SimpleNamespace(status_code=201, headers={}), "accepted"),
        (SimpleNamespace(id=7, status=500), "accepted"),
        (subprocess.CompletedProcess([], 0), "accepted"),
    ],
)
def test_a_write_whose_value_shows_a_failure_is_not_accepted(value, outcome):
    assert outcomes(loading(lambda batch: value).run()) == [outcome] * 3


def add_tax(item):
    item["lines"][0]["tax"] = 5
    return item


def tax_all(batch):
    for item in batch.items:
        item["tax"] = 5


def tax_the_copy(data):
    data["Copy"]["result"]["tax"] = 5


def invoices():
    return [{"id": n, "lines": [{"net": 100}]} for n in (1, 2, 3)]


@pytest.mark.parametrize("effect", ["read", "none"])
@pytest.mark.parametrize(
    ("loop", "function", "body", "changed"),
    [
        (o.Loop, add_tax, "item", "item.lines"),
        (o.Loop, add_tax, "data.Load.item.lines", "item.lines"),
        (o.Loop, add_tax, lambda invoice: invoice, "item.lines"),
        (o.Loop, tax_the_copy, "data.Copy.result", "data.Copy"),
        (o.BatchLoop, tax_all, "batch", "batch"),
    ],
)
def test_a_change_in_place_that_a_request_would_lack_is_refused(loop, function, body, changed, effect):
    with Server() as server:
        steps = [
            o.Python("Copy", function=lambda: {"net": 100}, effect="none"),
            o.Python("Tax", function=function, effect=effect),
            o.Http("Send", method="POST", url=server.url, body=body),
        ]
        summary = o.Flow("test", steps=[loop("Load", items=invoices(), steps=steps)]).run()
    assert (summary.status, server.requests) == ("invalid", [])
    assert f"changed {changed} in place" in summary.errors[0].message
    assert "data.Tax.result" in summary.errors[0].message


@pytest.mark.parametrize(
    ("name", "text", "options", "lines"),
    [
        ("a.json", '[{"id": 1, "bill": {"rows": [1, 2]}}]', {}, lambda item: item["bill"]["rows"]),
        ("a.xml", "<a><b><rows>1</rows><rows>2</rows></b></a>", {"items": "/a/b"}, lambda item: item.rows),
        ("a.csv", "id,net\nA1,10\nA1,20\n", {"nest_by": "id"}, lambda item: item.rows),
    ],
)
def test_a_change_to_a_list_of_a_files_record_is_refused(write, name, text, options, lines):
    def statuses(function):
        steps = [o.Python("Trim", function=function, effect="read"), o.Python("Save", function=save)]
        load = o.Loop("Load", items=o.read(write(name, text), **options), steps=steps)
        return [error.code for error in o.Flow("test", steps=[load]).run().errors]

    def save(item):
        saved.append(len(lines(item)))

    saved = []
    assert statuses(lambda item: lines(item).pop()) == ["changed_in_place"]
    assert (statuses(lambda item: len(lines(item))), saved) == ([], [2])


def test_a_function_may_change_its_record_and_return_it():
    with Server() as server:
        steps = [
            o.Python("Tax", function=add_tax, effect="read"),
            o.Http("Send", method="POST", url=server.url + "/{{item.id}}", body="data.Tax.result"),
        ]
        o.Flow("test", steps=[o.Loop("Load", items=invoices(), steps=steps)]).run().raise_for_status()
    assert [each.json["lines"] for each in server.requests] == [[{"net": 100, "tax": 5}]] * 3


def test_what_a_write_changes_in_place_stops_the_next_write_and_its_resume():
    created, linked = [], []

    def create(item):
        created.append(item["id"])
        item["id"] = 77

    steps = [o.Python("Create", function=create), o.Python("Link", function=lambda item: linked.append(item))]
    flow = o.Flow("test", steps=[o.Loop("Load", items=invoices(), steps=steps)])
    first = flow.run()
    for summary in (first, flow.resume(first.run)):
        assert summary.status == "failed"
        assert "create changed item.id in place" in summary.errors[0].message
    assert (created, linked) == ([1], [])


def test_the_halves_of_a_refused_batch_do_not_get_a_change_twice():
    saved = []

    def save(batch):
        for item in batch.items:
            item["id"] *= 100
        if batch.count > 1:
            raise o.Rejected("too many")
        saved.append(batch.items[0]["id"])

    o.Flow("test", steps=[o.BatchLoop("Load", items=invoices(), halve=True, steps=[save])]).run()
    assert saved == [100, 200, 300]
