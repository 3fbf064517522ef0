"""Nothing is sent until everything that can be checked has been."""

import gc

import pytest
from loads import messages, posting, records, sent, tally
from servers import Server

import orchestrate as o
from orchestrate.batching import Batch

XSD = """
    <xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
      <xs:element name="Pay"><xs:complexType><xs:sequence>
        <xs:element name="Amount" type="xs:decimal" maxOccurs="unbounded"/>
      </xs:sequence></xs:complexType></xs:element>
    </xs:schema>
"""


def paying(server, write, amounts, **loop):
    """The schema is known only to the child, which sees nothing but the folded batch."""
    source = write("pay.csv", "run,amount\n" + "".join(f"{n // 2},{a}\n" for n, a in enumerate(amounts)))
    post = o.Http("Post", url=server.url, body="document", schema=write("pay.xsd", XSD))
    trigger = o.Trigger("Send", flow=o.Flow("child", steps=[post]), document="batch")
    fold = {"header": "<Pay>", "item": "<Amount>{{item.amount}}</Amount>", "footer": "</Pay>"}
    load = o.BatchLoop("Load", items=o.read(source), fold=fold, steps=[trigger], **loop)
    return o.Flow("pay", steps=[load])


@pytest.mark.in_process
@pytest.mark.parametrize("taken", ["data.Send.answer", "data.Note.seen", "data.Skipped.x.orElse(0)"])
def test_a_rehearsal_lets_go_of_each_batch_though_its_outputs_are_lacking(taken):
    def batches_alive():
        return sum(issubclass(type(each), Batch) for each in gc.get_objects())

    with Server() as server:
        post = o.Http("Post", url=server.url, body="document")
        child = o.Flow("child", steps=[post], outputs={"answer": "data.Post.status"})
        steps = [
            o.Values("Skipped", set={"x": "1"}, when="false"),
            o.Trigger("Send", flow=child, document="batch"),
            *([o.Values("Note", set={"seen": "data.Send.answer"})] if "Note" in taken else []),
        ]
        load = o.BatchLoop(
            "Load", items=records(*range(30)), size=1, steps=steps, aggregate={"all": {"list": taken}}
        )
        gc.collect()
        gc.disable()
        try:
            before = batches_alive()
            assert o.Flow("load", steps=[load]).run().exit_code == 0
            assert batches_alive() - before < 10
        finally:
            gc.enable()


def test_a_broken_last_record_stops_the_run_before_the_first_request():
    with Server() as server:
        post = o.Http("Post", url=server.url, body="batch")
        load = o.BatchLoop("Load", items=[*records(1, 2, 3), {}], size=1, sum="item.id", steps=[post])
        summary = o.Flow("load", steps=[load]).run()
    assert (summary.exit_code, server.requests) == (2, [])
    assert "record 4" in messages(summary)


@pytest.mark.parametrize("on_failure", ["stop", "continue"])
def test_a_broken_record_of_the_last_inner_loop_stops_the_run_too(on_failure):
    companies = [{"workers": records(1, 2)}, {"workers": [{}]}]
    with Server() as server:
        post = o.Http("Post", url=server.url, body="batch")
        inner = o.BatchLoop("Workers", items="item.workers", sum="item.id", steps=[post])
        outer = o.Loop("Companies", items=companies, on_failure=on_failure, steps=[inner])
        summary = o.Flow("load", steps=[outer]).run()
    assert (summary.status, server.requests) == ("invalid", [])


def test_all_of_a_childs_schema_errors_come_at_once_with_their_lines(write):
    with Server() as server:
        summary = paying(server, write, [1, "x", 3, 4, 5, "y"], size=2).run()
    assert (summary.status, server.requests) == ("invalid", [])
    assert [problem.message.split(": ")[0] for problem in summary.errors] == ["pay.csv:3", "pay.csv:7"]


def test_skip_invalid_sets_aside_what_breaks_a_childs_schema_with_its_whole_group(write):
    with Server() as server:
        summary = paying(server, write, [1, "x", 3, 4], group_by="item.run", skip_invalid=True).run()
    assert [request.text for request in server.requests] == [
        "<Pay><Amount>3</Amount><Amount>4</Amount></Pay>"
    ]
    assert (summary.status, tally(summary)) == ("failed", {"invalid": 2, "accepted": 2})
    assert [row["amount"] for row in o.read(summary.reject_files[0])] == ["1", "x"]


def test_requests_that_depend_on_a_reply_are_checked_when_their_loop_starts():
    with Server({"id": "J1"}) as server:
        post = o.Http("Post", url=server.url + "/{{data.Job.response.id}}/{{item.id}}", body="item")
        job = o.Http("Job", url=server.url, method="post")
        summary = o.Flow("load", steps=[job, o.Loop("Each", items=[*records(1), {}], steps=[post])]).run()
    assert (summary.status, len(server.requests)) == ("failed", 1)


def test_a_streaming_loop_sends_before_its_source_is_read_to_the_end():
    def arriving():
        yield from records(*range(1, 3001))
        seen.append(len(server.requests))

    seen = []
    with Server() as server:
        post = o.Http("Post", url=server.url, body="batch")
        load = o.BatchLoop("Load", items=arriving(), size=500, stream=True, steps=[post])
        summary = o.Flow("load", steps=[load]).run()
    assert (tally(summary), len(server.requests)) == ({"accepted": 3000}, 6)
    assert seen[0] > 0


def test_a_read_happens_once_and_after_the_write_that_comes_before_it():
    with Server() as server:
        steps = [o.Http("Look", url=server.url), o.Http("Post", url=server.url, body="item")]
        o.Flow("load", steps=[o.Loop("Each", items=records(1, 2), steps=steps)]).run().raise_for_status()
    assert [request.method for request in server.requests] == ["GET", "POST", "GET", "POST"]


def test_a_plan_reads_holds_writes_back_and_lists_what_it_could_not_evaluate(tmp_path):
    called = []
    with Server({"n": 1}) as server:
        steps = [
            o.Http("Post", url=server.url, body="batch"),
            o.Http("Look", url=server.url),
            o.Assert("Check", that="data.Post.status == 200"),
            o.Python("Undeclared", function=lambda: called.append(1)),
        ]
        flow = o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2, 3), size=2, steps=steps)])
        summary = flow.plan(out=tmp_path)
    assert ([request.method for request in server.requests], called) == (["GET", "GET"], [])
    assert (summary.status, tally(summary)) == ("succeeded", {"not_sent": 3})
    assert [(w.code, "Load/Check" in w.message) for w in summary.warnings] == [("not_evaluated", True)]
    assert (tmp_path / "batch-00002.json").read_text() == '[{"id":3}]'


def test_a_plan_claims_nothing_and_warns_of_what_a_run_would_refuse():
    with Server() as server:
        flow = posting(server, 2, 2)
        assert flow.plan().warnings == []
        assert flow.run().status == "succeeded"
        assert [warning.code for warning in flow.plan().warnings] == ["repeat"]
    assert sent(server) == [[1, 2]]


def test_a_log_line_is_heard_once_though_the_flow_is_rehearsed():
    class Listener(o.Observer):
        def logged(self, entry):
            heard.append(entry.message)

    heard = []
    with Server() as server:
        steps = [o.Log("Say", message="batch {{batch.number}}"), o.Http("Post", url=server.url, body="batch")]
        o.Flow("load", steps=[o.BatchLoop("Load", items=records(1, 2), size=1, steps=steps)]).run(
            observer=Listener()
        )
    assert heard == ["batch 1", "batch 2"]


def test_nothing_is_folded_on_the_hope_that_a_write_will_succeed():
    with Server(400, 200) as server:
        post = o.Http("Post", url=server.url, body="batch")
        load = o.BatchLoop(
            "Load",
            items=records(1, 2),
            size=1,
            on_failure="continue",
            steps=[post],
            aggregate={"sent": "count"},
        )
        fold = {"header": '{"sent": {{data.Load.sent}}, "rows": [', "footer": "]}"}
        o.Flow("load", steps=[load, o.BatchLoop("Control", items=records(9), fold=fold, steps=[post])]).run()
    assert server.requests[-1].json["sent"] == 1


def test_a_body_that_reads_a_reduce_over_replies_gets_the_real_one():
    with Server({"token": "a"}, {"token": "b"}, {"token": "c"}) as server:
        post = o.Http("Post", url=server.url, body="batch")
        fold = {"header": '{"after": "{{data.Each.token}}", "rows": [', "footer": "]}"}
        inner = o.BatchLoop(
            "Send",
            items="[item]",
            fold=fold,
            steps=[post],
            aggregate={"tokens": {"list": "data.Post.response.token"}},
        )
        chained = {"token": {"reduce": "data.Send.tokens.get(0)", "initial": '"start"'}}
        o.Flow("load", steps=[o.Loop("Each", items=records(1, 2, 3), steps=[inner], aggregate=chained)]).run()
    assert [request.json["after"] for request in server.requests] == ["start", "a", "b"]
