"""What a run read is what it sends, and it never goes on with anything else."""

import os

import pytest
from loads import codes, flow_to, post, posting, records
from servers import Server

import orchestrate as o


def test_a_run_does_not_go_on_once_a_childs_default_file_is_edited(write):
    rows = write("rows.json", '[{"id": 1}]')
    write(
        "child.yaml",
        "{inputs: {rows: {type: file, default: rows.json}}, steps: [{http: Post, body: inputs.rows}]}",
    )
    with Server(401, {}) as server:
        flow = write(
            "flow.yaml", f"connections: {{api: '{server.url}'}}\nsteps: [{{call: Child, flow: child.yaml}}]"
        )
        o.load(flow).run()
        rows.write_text('[{"id": 2}]')
        assert "rows.json has changed" in o.resume("last").errors[0].message
    assert len(server.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_nothing_of_a_source_is_sent_after_it_is_rewritten(write, name, stream):
    def text(word):
        if name == "rows.csv":
            return "id,word\n" + "".join(f"A{n},{word}\n" for n in range(40_000))
        return "".join(f'{{"id": "A{n}", "word": "{word}{" " * 200}"}}\n' for n in range(40_000))

    path = write(name, text("old"))

    def rewriting(item):
        if item["id"] == "A5":
            path.write_text(text("new"))
        return True

    with Server({}) as server:
        load = o.BatchLoop(
            "Load", items=o.read(path), filter=rewriting, size=5000, stream=stream, steps=[post("Post")]
        )
        assert "source_changed" in codes(flow_to(server, load).run().errors)
    assert not any("new" in request.text for request in server.requests)
    assert stream or not server.requests


def test_a_file_that_changes_before_the_step_that_sends_it_is_refused(write):
    path = write("body.json", "[1]")
    with Server({}) as server:
        steps = [
            o.Python("Edit", function=lambda: path.write_text("[22]"), effect="read"),
            post("Post", body="inputs.body"),
        ]
        assert codes(flow_to(server, *steps, inputs={"body": "file"}).run({"body": path}).errors) == [
            "source_changed"
        ]
    assert not server.requests


def test_a_source_may_be_moved_away_once_it_has_been_read(write):
    path = write("rows.json", '[{"id": 1}, {"id": 2}]')
    with Server(lambda request: path.unlink(missing_ok=True) or {}) as server:
        load = o.BatchLoop("Load", items=o.read(path), size=1, steps=[post("Post")])
        assert flow_to(server, load).run().status == "succeeded"


def test_a_damaged_spool_is_not_sent(home):
    with Server(401, {}) as server:
        flow = posting(server, 3, 3)
        flow.run()
        (spool,) = home.glob("runs/*/spool")
        spool.write_bytes(spool.read_bytes().replace(b'"id":2', b'"id":9').replace(b'"id": 2', b'"id": 9'))
        assert "ledger_damaged" in codes(flow.resume("last").errors)
    assert len(server.requests) == 1


def test_a_python_file_that_is_edited_within_one_process_runs_anew(write):
    flow = write(
        "flow.yaml",
        "{steps: [{python: Rate, function: 'rate.py:rate', effect: none}], outputs: {it: data.Rate.result}}",
    )
    for rate in (1, 2):
        os.utime(write("rate.py", f"def rate(): return {rate}"), (rate, rate))
        assert o.load(flow).run().outputs == {"it": rate}


@pytest.mark.parametrize(("first", "then"), [(1, 2), ({"rate": 1}, {"rate": 2})])
def test_a_retry_is_refused_once_a_closures_value_has_changed(first, then):
    def paying(rate):
        return flow_to(server, post("Post", body=lambda: [rate]))

    with Server(400, {}) as server:
        paying(first).run()
        assert 'the value "rate"' in paying(then).retry("last").errors[0].message
        assert paying(first).retry("last").status == "succeeded"


def test_a_function_may_keep_count_between_a_run_and_its_retry():
    calls, seen = 0, ["first"]

    def body(batch):
        nonlocal calls
        calls += 1
        seen.append(calls)
        return batch

    with Server(400, {}) as server:
        flow = flow_to(server, o.BatchLoop("Load", items=records(1), steps=[post("Post", body=body)]))
        flow.run()
        assert flow.retry("last").status == "succeeded"


def test_records_has_no_row_for_a_turn_or_for_an_inner_loop_that_only_reads():
    with Server({}) as server:
        turns = o.While("Turns", until="data.Turns.itemNumber == 2", max_passes=2)
        inner = o.Loop("Lines", items="batch.items", steps=[o.Log("Note", message="seen")])
        load = o.BatchLoop("Load", items=records(1, 2), steps=[inner, turns, post("Post")])
        flow_to(server, turns, load).run()
    assert [(row.loop, row.outcome) for row in o.Run("last").records()] == [("Load", "accepted")] * 2
