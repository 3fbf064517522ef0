"""Promises that several packages keep together, tried from the source to the server."""

import threading

import pytest
from loads import QUICK, messages, records, sent, tally
from servers import Server

import orchestrate as o

MARK = b"\xef\xbb\xbf"


def posting(server, items, post=None, **loop):
    step = o.Http("Post", url=server.url, body="batch", **(post or {}))
    return o.Flow("load", steps=[o.BatchLoop("Load", items=items, steps=[step], **loop)])


def test_the_reject_file_never_replaces_the_source_through_a_hard_link(write):
    source = write("people.csv", "id\n1\n")
    rejects = source.with_name("rejects.csv")
    rejects.hardlink_to(source)
    with Server(400) as server:
        summary = posting(server, o.read(source)).run(rejects=rejects)
    assert (summary.status, server.requests, source.read_text()) == ("invalid", [], "id\n1\n")


def test_a_refusal_is_pinned_on_its_own_line_behind_a_record_that_was_set_aside(write):
    rows = ["id,day,note", "A,2027-01-01,", 'B,soon,"two\nlines"', *(f"{id_},2027-01-01," for id_ in "CDE")]
    source = o.read(write("days.csv", "\n".join(rows)))
    fold = {"item": '{"id": {{item.id}}, "day": {{item.day.toDate()}}}', "format": "json"}
    results = {"items": "$[*]", "accepted": 'item.is == "ok"', "message": "item.is"}
    with Server([{"is": word} for word in ("ok", "ok", "closed", "ok")]) as server:
        flow = posting(server, source, {"results": results}, key="item.id", fold=fold, skip_invalid=True)
        summary = flow.run()
    assert (sent(server), tally(summary)) == ([list("ACDE")], {"invalid": 1, "accepted": 3, "rejected": 1})
    failed = [record for record in o.Run(summary.run).records() if record.outcome != "accepted"]
    invalid, rejected = sorted(failed, key=lambda record: record.record)
    assert (invalid.record, invalid.line, "soon" in invalid.message) == (2, 3, True)
    assert (rejected.record, rejected.line, rejected.message) == (4, 6, "closed")


def test_pages_that_shift_fail_the_read_though_they_add_up_to_the_total():
    pages = [{"total": 6, "data": records(*ids)} for ids in ((1, 2), (4, 5), (6, 1))]
    paging = {"style": "offset", "items": "$.data", "total": "$.total", "page_size": 2, "key": "item.id"}
    with Server(*pages) as source, Server() as target:
        steps = [o.Http("Get", url=source.url, paging=paging), *posting(target, "data.Get.iterator").steps]
        summary = o.Flow("copy", steps=steps).run()
    assert (summary.status, target.requests) == ("invalid", [])
    assert "5 distinct" in messages(summary)


def test_no_byte_order_mark_of_a_source_or_a_template_reaches_a_request(write):
    write("people.csv", MARK + b'"id",name\n1,Ada\n')
    write("header.xml", MARK + b"<People>")
    write("person.xml", MARK + b'<Person id="{{item.id}}"/>')
    with Server() as server:
        flow = f"""
            name: load
            inputs:
              source: {{type: file, default: people.csv}}
            steps:
              - batch_loop: Load
                items: inputs.source.iterator()
                fold: {{header: {{file: header.xml}}, item: {{file: person.xml}}, footer: </People>}}
                steps: [{{http: Post, url: "{server.url}", body: batch}}]
            """
        o.load(write("flow.yaml", flow)).run().raise_for_status()
    assert [request.body for request in server.requests] == [b'<People><Person id="1"/></People>']


def workers_behind_as_many_others(count):
    worker = b"<Worker><Note>" + b"x" * 165 + b"</Note><ID>%d</ID></Worker>\n"
    yield b"<Export>\n"
    yield from (b"<Other>%d</Other>\n" % number for number in range(count))
    yield from (worker % number for number in range(count))


@pytest.mark.parametrize(("count", "batches"), [(50_000, 100), (500_000, 1000)])
def test_a_large_file_gives_every_record_behind_a_section_that_is_not_selected(tmp_path, count, batches):
    with (path := tmp_path / "workers.xml").open("wb") as file:
        file.writelines([*workers_behind_as_many_others(count), b"</Export>"])
    cut = o.batches(o.read(path, "/Export/Worker"), size=500)
    assert [batch.count for batch in cut] == [500] * batches
    assert cut.tally.read == count
    path.unlink()


def test_the_first_batch_comes_before_the_file_is_read_to_its_end(write):
    unfinished = write("workers.xml", b"".join(workers_behind_as_many_others(50_000)))
    cut = iter(o.batches(o.read(unfinished, "/Export/Worker"), size=500))
    assert next(cut).count == 500
    with pytest.raises(o.InputError):
        list(cut)


@pytest.mark.parametrize(
    ("own", "order"), [({}, ["Zorn", "Öberg"]), ({"locale": "de_DE"}, ["Öberg", "Zorn"])]
)
def test_a_loops_locale_overrides_the_flows(own, order):
    loop = o.Loop("Each", items=["Zorn", "Öberg"], sort_by="item", aggregate={"all": {"list": "item"}}, **own)
    flow = o.Flow("sort", locale="sv_SE", steps=[loop], outputs={"all": "data.Each.all"})
    assert flow.run().outputs == {"all": order}


def test_children_side_by_side_are_given_an_earlier_steps_value_and_count_in_the_loops_summary():
    with Server(lambda request: 400 if request.json == records(3) else 200) as server:
        post = o.Http("Post", url=server.url + "/{{inputs.period}}", body="document")
        child = o.Flow("child", inputs={"period": "text"}, steps=[post])
        send = o.Trigger("Send", flow=child, document="batch", inputs={"period": "data.Pay.period"})
        options = {"size": 2, "concurrency": 2, "on_failure": "continue"}
        load = o.BatchLoop("Load", items=records(1, 2, 3), steps=[send], **options)
        steps = [o.Values("Pay", set={"period": '"may"'}), load]
        found = o.Flow("load", steps=steps, outputs={"load": "data.Load.summary"}).run().outputs["load"]
    assert [request.path for request in server.requests] == ["/may", "/may"]
    assert (found["accepted"], found["rejected"]) == (2, 1)


def test_for_each_runs_five_at_once_and_still_does_with_a_retry_for_each_pass():
    five, lock, looks, busy = threading.Barrier(5), threading.Lock(), [], {"now": 0, "most": 0}

    def answer(request):
        with lock:
            looks.append(request.path)
            is_first = looks.count(request.path) == 1
            busy["now"] += 1
            busy["most"] = max(busy.values())
        if is_first:
            five.wait(30)
        with lock:
            busy["now"] -= 1
        return {"ready": not (is_first and request.path == "/7")}

    with Server(answer) as server:
        look = o.Http("Look", url=server.url + "/{{item}}")
        steps = [look, o.Assert("Ready", that="data.Look.response.ready")]
        each = o.Parallel("Each", for_each=range(10), retry={"attempts": 2, **QUICK}, steps=steps)
        o.Flow("look", steps=[each]).run().raise_for_status()
    assert (busy["most"], sorted(looks)) == (5, sorted(f"/{n}" for n in [*range(10), 7]))


def test_more_than_a_thousand_children_run_in_order_and_one_more_takes_all_their_results():
    double = o.Flow("double", inputs={"n": "number"}, steps=[], outputs={"n": "inputs.n * 2"})
    trigger = o.Trigger("Double", flow=double, inputs={"n": "item"})
    each = o.Loop("Each", items=range(1001), steps=[trigger], aggregate={"all": {"list": "data.Double.n"}})
    with Server() as server:
        report = o.Flow("report", steps=[o.Http("Post", url=server.url, body="document")])
        done = o.Trigger("Done", flow=report, document={"document": "data.Each.all"})
        o.Flow("load", steps=[each, done]).run().raise_for_status()
    assert [request.json for request in server.requests] == [list(range(0, 2002, 2))]


def test_a_while_loop_goes_past_a_thousand_passes():
    count = {"n": {"reduce": "accumulator + 1", "initial": 0}}
    loop = o.While("Count", condition="data.Count.n < 1500", max_passes=2000, aggregate=count)
    assert o.Flow("count", steps=[loop], outputs={"n": "data.Count.passes"}).run().outputs == {"n": 1500}


def test_pages_stream_into_a_final_total():
    with Server(*({"data": records(*ids)} for ids in ((1, 2), (3, 4), (5,), ()))) as server:
        get = o.Http("Get", url=server.url, paging={"style": "page", "items": "$.data"})
        each = o.Loop("Each", items="data.Get.iterator", stream=True, aggregate={"sum": {"sum": "item.id"}})
        summary = o.Flow("total", steps=[get, each], outputs={"sum": "data.Each.sum"}).run()
    assert (summary.status, summary.outputs) == ("succeeded", {"sum": 15})
