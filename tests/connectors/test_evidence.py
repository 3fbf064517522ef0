"""A record is accepted only on evidence, and a read is whole or an error."""

import gzip
import json
import re
import zlib
from dataclasses import dataclass

import pytest
import yaml
from loads import EACH, flow_to, get, messages, post, posting, records, routed, sent, tally
from servers import DROP, Answer, Server, soap

import orchestrate as o
from orchestrate.errors import FlowError
from orchestrate.outcomes import RecordResult

HTML = {"Content-Type": "text/html; charset=utf-8"}


def labelled(body, content_type, status=200, **headers):
    return Answer(status, body, {"Content-Type": content_type, **headers})


def outcomes(answer, items=None, loop=None, **step):
    """The first letter of each outcome, for one batch of three records, and the run's messages."""
    items = items or records("A", "B", "C")
    load = o.BatchLoop("Load", items=items, key="item.id", steps=[post("Post", **step)], **(loop or {}))
    with Server(answer) as server:
        summary = flow_to(server, load).run(again=True)
    return "".join(record.outcome[0] for record in o.Run(summary.run).records()), messages(summary)


def parts(*statuses):
    each = "".join(
        f"--b\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 {s} X\r\n\r\n\r\n" for s in statuses
    )
    return labelled(f"{each}--b--\r\n", "multipart/mixed; boundary=b")


@pytest.mark.parametrize(
    "answer",
    [
        {"success": False},
        {"Data": {"IsSuccess": "false"}},
        {"ok": 0},
        {"errors": True, "took": 3},
        {"error": {"message": "quota"}},
        {"failures": ["B"]},
        {"FailedRecordCount": 1},
        {"summary": {"number_records_failed": "2"}},
        {"status": "FAILED"},
        {"d": '{"success": false}'},
        "<SaveResult>&lt;r&gt;&lt;error&gt;no&lt;/error&gt;&lt;/r&gt;</SaveResult>",
        labelled('{"title": "No credit"}', "application/problem+json"),
        {"status": False, "message": "no such table"},
        {"code": 500, "msg": "try later"},
        {"data": {"create": {"userErrors": [{"message": "no"}]}}},
        {"partialSuccess": {"rejectedSpans": "1"}},
        labelled("ACK=Failure&L_ERRORCODE0=10002", "application/x-www-form-urlencoded"),
        {"statusCode": 500},
        {"RETURN": [{"TYPE": "S", "MESSAGE": "read"}, {"TYPE": "E", "MESSAGE": "locked"}]},
        "<R><RETURN><TYPE>A</TYPE><NUMBER>017</NUMBER><MESSAGE>locked</MESSAGE></RETURN></R>",
        {"messages": [{"severity": "error", "message": "locked"}]},
        Answer(200, b"\x1b\x03\x00", {"Content-Encoding": "compress"}),
        {"jobId": "7", "status": "pending"},
        {"job_id": "7"},
        {"job": {"id": 7, "state": "Queued"}},
        {"id": "7", "status": "queued"},
        {"statusUrl": "/imports/7"},
        Answer(201, {}, {"Operation-Location": "/operations/7"}),
        [{"status": "ok"}, {"status": "404 Not Found"}],
        labelled('{"success": false}', "text/html"),
        labelled('{"ok": true}\n{"ok": false}\n', "application/x-ndjson"),
        labelled("id,error\nA,\nB,too long\n", "text/csv"),
        labelled('{"success": false}'.encode("utf-16"), "application/json; charset=utf-16"),
        "ERROR: no such table",
        "Exception in thread main",
        labelled("false", "application/json"),
        '<r xmlns="urn:x"><success>false</success></r>',
        '<r status="error"/>',
        '<r><success type="boolean">false</success></r>',
        "<Error><Code>Denied</Code></Error>",
        parts(201, 400, 201),
        Answer(207, {}),
        Answer(200, "<script>location = '/login'</script>"),
        Answer(200, "<!-- a > b -->\n<head><title>Sign in</title></head>", HTML),
        Answer(200, "Warning: no database in <b>db.php</b>", HTML),
        Answer(200, "<app-root></app-root><script></script>", HTML),
    ],
)
def test_a_good_status_with_a_sign_of_failure_is_unknown_unless_the_status_is_trusted(answer):
    assert outcomes(answer)[0] == "uuu"
    assert outcomes(answer, trust_status=True)[0] == "aaa"


@pytest.mark.parametrize(
    "answer",
    [
        {"errors": [], "error": None, "failures": {}, "failed": 0, "success": True},
        {"errors": False, "error": "", "errorCode": "0", "status": 201},
        {"error": {"code": 0, "message": "OK"}, "errors": {"count": 0, "items": []}},
        {"error_rate": 0.5, "failed_logins": 3, "state": "Texas", "note": "failed once"},
        "<r><errors/><error>0</error><success>1</success></r>",
        "OK",
        {"d": '{"success": true}', "body": "{not JSON: error"},
        [{"id": "A", "code": 410, "status": False}, {"code": 200, "message": "saved"}],
        {"links": {"errors": "/imports/7/errors"}, "UnprocessedItems": {}, "maxErrors": 10},
        labelled('{"success": true}\n{"success": true}', "text/plain"),
        labelled('{"status": "ok", "note": 1, "note": 2}', "application/json"),
        Answer(200, "Saved", HTML),
        Answer(200, "<saved>3</saved>", HTML),
        "<body><saved>3</saved></body>",
        Answer(204),
        {"RETURN": [{"TYPE": "S", "MESSAGE": "saved"}, {"TYPE": "W", "NUMBER": 1, "MESSAGE": "late"}]},
        [{"type": "E", "name": "Ann"}, {"type": "A", "message": "saved"}],
        Answer(200, {"saved": 3}, {"Content-Encoding": "UTF-8"}),
        Answer(204, headers={"Content-Encoding": "compress"}),
        {"jobId": "7", "status": "completed", "statusUrl": "/jobs/7"},
        {"jobId": "7", "created": 3},
        {"batchId": "7"},
        Answer(201, {"id": "7", "status": "pending"}, {"Location": "/orders/7"}),
        parts(201, 204, 201),
    ],
)
def test_what_is_empty_false_or_zero_is_no_sign(answer):
    assert outcomes(answer)[0] == "aaa"


def test_an_echo_of_a_record_is_no_sign_but_the_servers_own_word_is():
    logged = [{"id": id_, "host": "db", "error": "disk full", "status": "failed"} for id_ in "ABC"]
    stored = [{**record, "_id": at} for at, record in enumerate(logged)]
    as_xml = "".join("<r>" + "".join(f"<{k}>{v}</{k}>" for k, v in each.items()) + "</r>" for each in stored)
    assert outcomes({"saved": stored}, logged)[0] == "aaa"
    assert outcomes(f"<saved>{as_xml}</saved>", logged)[0] == "aaa"
    assert outcomes({"status": "failed", "request": stored}, logged)[0] == "uuu"
    assert outcomes([{"id": "A", "status": "failed"}], logged)[0] == "uuu"
    assert outcomes([{**stored[0], "error": "too long"}], logged)[0] == "uuu"


def each(good, bad):
    return [bad if id_ == "B" else good for id_ in "ABC"]


@pytest.mark.parametrize(
    ("answer", "read_as"),
    [
        ({"success": False, "error": "bad key"}, "rrr"),
        ({"data": {"rows": each({"ok": True}, {"ok": False, "why": "no"})}}, "ara"),
        ([{"ref": id_, "success": id_ != "B"} for id_ in "CBA"], "ara"),
        ({"out": each({"errors": []}, {"errors": [{"message": "no"}]})}, "ara"),
        ({"out": each({}, {"the-error": {"error": "no"}})}, "ara"),
        ({"out": each({"status": "done"}, {"status": "failed"})}, "ara"),
        ({"errors": [{"id": "B", "message": "no"}]}, "ara"),
        ({"errors": [{"index": 2, "message": "no"}]}, "aar"),
        ({"failed": ["A", "C"]}, "rar"),
        ({"writeErrors": [{"index": 0, "errmsg": "twice"}]}, "raa"),
        ({"errors": [{"row": 2, "message": "no"}]}, "ara"),
        ({"errors": [{"index": 3, "message": "no"}]}, "aar"),
        ({"errors": [{"status": "error", "context": {"ids": ["B"]}}]}, "ara"),
        ({"errors": {"A": "no", "C": {"why": "no"}}}, "rar"),
        ({"results": {"C": {"ok": True}, "A": {"ok": False}, "B": {"ok": True}}}, "raa"),
        ({"UnprocessedItems": {"T": [{"Item": {"id": {"S": id_}}} for id_ in "BC"]}}, "arr"),
        ([{"id": 3, "result": 1}, {"id": 1, "error": {"code": -1}}, {"id": 2, "result": 1}], "raa"),
        ({"result": each({"status": "created"}, {"status": "skipped"})}, "ara"),
        (each({"code": 200, "body": "{}"}, {"code": 400, "body": "{}"}), "ara"),
        (each({"status": {"code": "201"}}, {"status": {"code": "409"}}), "ara"),
        ([{"status": status} for status in ("201 Created", "409 Conflict", "400 Bad Request")], "arr"),
        ([{"status": status} for status in ("error", "done", "failed")], "rar"),
        (Answer(400, {"imported": 2, "failed_records": [{"index": 1}]}), "ara"),
        (Answer(422, {"created": ["A", "C"], "errors": [{"id": "B"}]}), "ara"),
        ({"rows": [{"id": "C", "error": "no"}]}, "aar"),
        ("<R><errors><e><ref>B</ref></e></errors></R>", "ara"),
        ('<R xmlns="urn:x"><r ok="true"/><r ok="false"/><r ok="true"/></R>', "ara"),
        ("<R><status>error</status></R>", "rrr"),
        ("<Error>no</Error>", "rrr"),
        ({"RETURN": {"TYPE": "E", "MESSAGE": "locked"}}, "rrr"),
        ({"RETURN": [{"TYPE": "E", "MESSAGE": "locked", "MESSAGE_V1": "B"}]}, "ara"),
        ({"d": '{"success": false}'}, "rrr"),
        (labelled('{"title": "No credit"}', "application/problem+json"), "rrr"),
        (labelled("ACK=Failure&L_ERRORCODE0=10002", "application/x-www-form-urlencoded"), "rrr"),
        ("ERROR: no such table", "rrr"),
        (labelled("id,error\nC,\nB,no\nA,\n", "text/csv"), "ara"),
        (parts(201, 400, 201), "ara"),
        (Answer(207, each({"status": 201}, {"status": 201})), "aaa"),
        (Answer(422, {"results": each({"ok": True}, {"ok": False})}), "ara"),
    ],
)
def test_the_message_gives_a_results_block_that_reads_that_very_reply(answer, read_as):
    unread, message = outcomes(answer)
    assert unread == "uuu"
    block = yaml.load(re.search(r"`(results: .*?)`", message)[1], yaml.BaseLoader)
    assert outcomes(answer, **block)[0] == read_as


@pytest.mark.parametrize(
    "answer",
    [
        {"partialFailureError": {"message": "one is wrong"}},
        Answer(400, {"code": "invalid", "message": "partial write has occurred"}),
    ],
)
def test_a_partial_failure_is_never_advised_to_be_read_as_a_whole_one(answer):
    letters, message = outcomes(answer)
    assert letters == "uuu"
    assert "`results: " not in message


def test_a_quoted_sign_holds_no_part_of_a_secret():
    token = "s3cr3t" * 60
    with Server({"error": f"bad token {token}"}) as server:
        connections = {"api": {"url": server.url, "token": token}}
        message = messages(o.Flow("f", connections=connections, steps=[post("Post", text="a")]).run())
    assert 'error: "bad token ***"' in message
    assert "s3cr3t" not in message


FAILURES = {"items": "$.errors", "key": "item.id", "failures_only": True}
BY_KEY = {"items": "$.errors", "key": "item.id", "accepted": "item.ok"}
B_FAILED = {"errors": [{"id": "B", "ok": False}]}


@pytest.mark.parametrize(
    ("answer", "results", "expected"),
    [
        *((Answer(s, each({"is": "ok"}, {"is": "bad"})), EACH, "ara") for s in (400, 409, 429, 500, 503)),
        (Answer(400, {"message": "bad JSON"}), BY_KEY, "rrr"),
        (Answer(400, B_FAILED), BY_KEY, "rrr"),
        (Answer(500, B_FAILED), BY_KEY, "uru"),
        (Answer(500, {"ok": False}), {"accepted": "item.ok"}, "uuu"),
        (Answer(400, {"errors": []}), {**FAILURES, "others": "accepted"}, "rrr"),
        (Answer(400, B_FAILED), FAILURES, "uru"),
        (Answer(400, B_FAILED), {**FAILURES, "others": "accepted"}, "ara"),
        (Answer(400, B_FAILED), {**FAILURES, "others": "rejected"}, "rrr"),
        (Answer(400, {**B_FAILED, "saved": 2}), {**FAILURES, "saved": "$.saved"}, "ara"),
        (Answer(400, {"created": 2}), None, "uuu"),
        (Answer(429, {"created": 2}), None, "uuu"),
        (Answer(409, {"created": 1700000000, "status": "ok"}), None, "rrr"),
        ({"errors": []}, {**FAILURES, "others": "rejected"}, "aaa"),
        ({"errors": [], "success": False}, FAILURES, "uuu"),
        ({**B_FAILED, "failed": 1}, FAILURES, "ara"),
        ({**B_FAILED, "failed": 2}, FAILURES, "uru"),
        ({**B_FAILED, "truncated": True}, FAILURES, "uru"),
        (Answer(202, {"jobId": 7, "errors": []}), FAILURES, "uuu"),
        (Answer(202, {"errors": []}), FAILURES, "aaa"),
        (
            labelled('{"title": "Other"}', "application/problem+json"),
            {"rejected": 'item.title == "No"'},
            "uuu",
        ),
        ({"errors": "none"}, {"items": "$.errors", "by_key": True, "failures_only": True}, "uuu"),
        ({"errors": {}}, {"items": "$.errors", "by_key": True, "failures_only": True}, "aaa"),
        (
            labelled("id,ok\nC,true\nA,false\n", "text/csv"),
            {"key": "item.id", "accepted": "item.ok == true"},
            "rua",
        ),
        (labelled("", "text/csv"), {"key": "item.id", "failures_only": True}, "aaa"),
        (parts(201, 400), {"accepted": "item.status < 300"}, "uuu"),
    ],
)
def test_results_are_read_on_any_status_and_in_any_format(answer, results, expected):
    assert outcomes(answer, results=results)[0] == expected


@pytest.mark.parametrize("status", [409, 429])
def test_a_partly_stored_batch_is_never_sent_again_whole(status):
    step = {"results": EACH, "retry": {"statuses": [409], "backoff": "1ms"}}
    with Server(Answer(status, [{"is": "ok"}, {"is": "busy"}]), [{"is": "ok"}]) as server:
        summary = posting(server, 2, 2, step, halve=True).run()
    assert (tally(summary), sent(server)) == ({"accepted": 2}, [[1, 2], [2]])


def test_a_refusal_after_a_lost_reply_does_not_show_that_a_record_is_absent():
    with Server(DROP, [{"is": "ok"}, {"is": "bad"}]) as server:
        summary = posting(server, 2, 2, {"results": EACH, "safe_to_repeat": True}).run()
    assert tally(summary) == {"accepted": 1, "unknown": 1}


def test_records_shows_the_servers_id_and_warning(cli):
    reply = [{"is": "ok", "n": 71, "notes": []}, {"is": "ok", "n": 72, "notes": "cut"}, {"is": "bad"}]
    with Server(reply) as server:
        posting(server, 3, 3, {"results": {**EACH, "id": "item.n", "warning": "item.notes"}}).run()
    shown = [(each["server_id"], each["warning"]) for each in cli("records", "last", "--json").json]
    assert shown == [("71", None), ("72", "cut"), (None, None)]
    assert re.search(r"accepted.* 72 +cut", cli("records", "last").stdout)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda reply: [word == "Y" for word in reply.text.split()], "ara"),
        (lambda keys, status: {keys[0]: RecordResult("accepted", id=status), "C": "rejected"}, "aur"),
        (lambda reply: [True], "uuu"),
        (lambda reply: None, "uuu"),
        (lambda reply: ["fine"] * 3, "uuu"),
        (lambda reply: 1 / 0, "uuu"),
    ],
)
def test_results_can_be_a_function(function, expected):
    assert outcomes("Y N Y", results=function)[0] == expected


def test_a_results_function_is_imported_before_anything_is_sent(cli, write):
    write("read.py", "def each(reply):\n    return [{'outcome': 'accepted', 'id': reply['n']}]\n")
    with Server({"n": 7}) as server:
        flow = f"steps: [{{http: Post, url: '{server.url}', text: a, results: 'read.py:%s'}}]"
        assert 'no function "every"' in cli("run", write("bad.yaml", flow % "every")).stderr
        assert server.requests == []
        assert cli("run", write("good.yaml", flow % "each")).returncode == 0


def test_nothing_is_sent_whose_results_could_not_be_matched():
    with Server() as server:
        summary = flow_to(server, post("Post", text="a", results=FAILURES)).run()
    assert "Give the loop around this step a key" in messages(summary)
    assert server.requests == []


def test_results_are_refused_on_a_read():
    with pytest.raises(FlowError, match="only reads"):
        get("Look", results=EACH)


def test_batch_can_trust_the_status(cli, write):
    write("a.json", '[{"id": 1}]')
    with Server({"status": "failed"}) as server:
        assert cli("batch", "a.json", "--post", f"{server.url}/a", "--json").loop["unknown"] == 1
        assert (
            cli("batch", "a.json", "--post", f"{server.url}/b", "--trust-status", "--again").returncode == 0
        )


@pytest.mark.parametrize("status", [408, 421, 425])
def test_a_request_that_was_not_taken_in_is_tried_again(status):
    with Server(status, 200) as server:
        assert tally(posting(server, 1, 1).run()) == {"accepted": 1}


@dataclass
class Late(Answer):
    def wire(self, with_body):
        interim = b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        return interim + super().wire(with_body)


def test_interim_replies_are_passed_over():
    with Server(Late(200), Late(400), 200) as server:
        summary = posting(server, 3, 1, on_failure="continue").run()
    assert [record.outcome for record in o.Run(summary.run).records()] == ["accepted", "rejected", "accepted"]


PACKED = gzip.compress(json.dumps({"saved": list(range(3000))}).encode())
GZIP = {"Content-Encoding": "gzip"}


@pytest.mark.parametrize("results", [None, EACH])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (labelled("[" * 5000 + "]" * 5000, "application/json"), "limit of 256"),
        (labelled('{"a":' * 300 + "1" + "}" * 300, "application/json"), "limit of 256"),
        ("<a>" * 1500 + "<error/>" + "</a>" * 1500, "256|cannot be read"),
        ("<a>" * 5000 + "</a>" * 5000, "256|cannot be read"),
        (labelled('{"saved": [1, ', "application/json"), "cut short"),
        (labelled('{"saved": [1, ', "text/plain"), "cut short"),
        (labelled(PACKED[:-9], "application/json", **GZIP), "cut short"),
        (labelled(b"not gzip", "application/json", **GZIP), "cannot be unpacked"),
        (labelled(parts(201, 201).body[:-8], "multipart/mixed; boundary=b"), "cut short"),
        (labelled("{}", "application/json; charset=klingon"), 'charset "klingon"'),
        (labelled(b'["\xff"]', "application/json"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unreadable_reply_leaves_its_records_unknown_with_the_cause(answer, cause, results):
    letters, message = outcomes(answer, results=results)
    assert letters == "uuu"
    assert re.search(cause, message)


def test_a_reply_that_unpacks_past_the_limit_is_unknown():
    with Server(labelled(gzip.compress(b" " * 5_000_000), "application/json", **GZIP)) as server:
        connections = {"api": {"url": server.url, "max_reply_bytes": 100_000}}
        summary = o.Flow("f", connections=connections, steps=[post("Post", text="a")]).run()
    assert summary.status == "unknown"
    assert "max_reply_bytes" in messages(summary)


@pytest.mark.parametrize(
    ("body", "coding"),
    [(gzip.compress(b'{"n"') + gzip.compress(b": 7}"), "gzip"), (zlib.compress(b'{"n": 7}'), "deflate")],
    ids=["gzip", "deflate"],
)
def test_a_whole_compressed_reply_is_read(body, coding):
    with Server(labelled(body, "application/json", **{"Content-Encoding": coding})) as server:
        assert flow_to(server, get("Look"), outputs={"n": "data.Look.response.n"}).run().outputs == {"n": 7}


def test_a_compressed_body_is_checked_unpacked_and_sent_as_it_is():
    step = {"body": "batch.gzip()", "content_type": "application/json", "headers": GZIP}
    with Server() as server:
        flow_to(server, o.BatchLoop("Load", items=records(1), steps=[post("Post", **step)])).run()
    assert json.loads(gzip.decompress(server.requests[0].body)) == [{"id": 1}]


def mtom(envelope, status=200):
    root = (
        f'--m\r\nContent-Type: application/xop+xml; type="text/xml"\r\nContent-ID: <root>\r\n\r\n{envelope}'
    )
    body = f"--m\r\nContent-ID: <a@b>\r\n\r\nhello\r\n{root}\r\n--m--\r\n"
    return labelled(body, 'multipart/related; boundary=m; type="application/xop+xml"; start="<root>"', status)


INCLUDE = '<x:Include xmlns:x="http://www.w3.org/2004/08/xop/include" href="cid:a%40b"/>'
NAMED = soap("<R><name>日本</name></R>").body


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        (mtom(soap(f"<R><name>{INCLUDE}</name></R>").body), "aGVsbG8="),
        (labelled(NAMED.encode("shift_jis"), "text/xml; charset=Shift_JIS"), "日本"),
        (
            labelled(f'<?xml version="1.0" encoding="Shift_JIS"?>{NAMED}'.encode("shift_jis"), "text/xml"),
            "日本",
        ),
        (labelled(NAMED.encode("utf-16"), "text/xml"), "日本"),
        (labelled(f'<?xml version="1.0" encoding="UTF-8"?>{NAMED}', "text/xml; charset=ISO-8859-1"), "日本"),
        (labelled(NAMED.replace("日本", "Jörg").encode("latin-1"), "text/xml;charset=iso-8859-1"), "Jörg"),
    ],
)
def test_a_soap_reply_is_read_however_it_is_wrapped_or_encoded(answer, name):
    with Server(answer) as server:
        summary = flow_to(server, o.Soap("Put", text="<a/>"), outputs={"n": "data.Put.response.name"}).run()
    assert (summary.status, summary.outputs) == ("succeeded", {"n": name})


FAILED_CHECK = (
    '<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"><e:Body><e:Fault><e:Code>'
    "<e:Value>e:Sender</e:Value><e:Subcode><e:Value>wsse:FailedCheck</e:Value></e:Subcode></e:Code>"
    "<e:Reason><e:Text>署名</e:Text></e:Reason></e:Fault></e:Body></e:Envelope>"
)


@pytest.mark.parametrize(
    "answer",
    [
        Answer(400, FAILED_CHECK),
        mtom(FAILED_CHECK, 500),
        labelled(FAILED_CHECK.encode("shift_jis"), "application/soap+xml; charset=Shift_JIS", 500),
    ],
)
def test_a_sign_in_fault_stops_the_run_however_it_is_wrapped(answer):
    load = o.BatchLoop(
        "Load", items=records(1, 2), size=1, steps=[o.Soap("Put", text="<a>{{batch.number}}</a>")]
    )
    with Server(answer) as server:
        summary = flow_to(server, load).run()
    assert (tally(summary), len(server.requests)) == ({"not_sent": 2}, 1)
    assert "署名" in messages(summary)


@pytest.mark.parametrize(
    "answer",
    [
        {"error": "not found"},
        [],
        {"found": False},
        {"data": None},
        "Not found",
        Answer(202),
        Answer(200, "<script></script>"),
    ],
)
def test_a_lookup_needs_evidence_too(answer):
    step = {"lookup": {"url": "/p/{{key}}"}, "lookup_after": 0}
    with Server(502, answer) as server:
        flow = posting(server, 1, 1, step, key="item.id")
        assert tally(flow.resume(flow.run().run)) == {"unknown": 1}


def test_a_search_that_failed_does_not_have_a_record_sent_again():
    step = {"lookup": {"url": "/p?id={{key}}", "items": "$.hits"}, "lookup_after": 0}
    with Server(502, {"hits": [], "error": "timed out"}) as server:
        flow = posting(server, 1, 1, step, key="item.id")
        assert tally(flow.resume(flow.run().run)) == {"unknown": 1}
    assert [request.method for request in server.requests] == ["POST", "GET"]


def copying(server, items, **step):
    return flow_to(server, get("List", **step), o.BatchLoop("Load", items=items, steps=[post("Post")])).run()


FIRST = {"data": records(1, 2), "next": "b"}
OFFSET, CURSOR = {"style": "offset"}, {"style": "cursor", "next": "$.next"}


@pytest.mark.parametrize(
    ("pages", "paging"),
    [
        ([FIRST, {"data": None, "errors": [{"message": "slow down"}]}], OFFSET),
        ([FIRST, {"data": [], "status": "error"}], OFFSET),
        ([FIRST, {"data": None, "message": "slow down"}], OFFSET),
        ([FIRST, {"message": "slow down"}], {**OFFSET, "items_optional": True}),
        ([FIRST, {"data": records(3), "success": False}], CURSOR),
        ([FIRST, {"data": records(3), "timed_out": True}], CURSOR),
        ([FIRST, {"data": records(3), "has_more": True}], CURSOR),
        ([FIRST, {"data": records(3), "pageInfo": {"hasNextPage": True}}], CURSOR),
        ([FIRST, {"data": records(3), "_shards": {"failed": 1}}], CURSOR),
        ([FIRST, {"data": records(3), "meta": {"total": 5}}], CURSOR),
        ([FIRST, Answer(200, {"data": []}, {"X-Total-Count": "5"})], OFFSET),
        ([FIRST, {"data": [], "code": 500, "msg": "busy"}], OFFSET),
        ([FIRST, Answer(202, {"data": []})], OFFSET),
        ([records(1), [{"code": "LIMIT", "message": "slow down"}], []], {**OFFSET, "items": None}),
        ([records(1), [{"message": "slow down", "errorCode": "LIMIT"}], []], {**OFFSET, "items": None}),
        ([{"data": records(1), "next_cursor": "b"}], CURSOR),
        ([{"data": records(1), "@odata.nextLink": "/b"}], {"style": "link"}),
        (["<r><w>1</w></r>", "<r><error>slow down</error></r>"], {**OFFSET, "items": "/r/w"}),
        (["<r><w>1</w></r>", "<r><Message>slow down</Message></r>"], {**OFFSET, "items": "/r/w"}),
    ],
)
def test_a_page_that_reports_trouble_fails_the_read_before_anything_is_sent(pages, paging):
    paging = {"items": "$.data", **paging}
    with routed(list=list(pages)) as server:
        assert "the read is incomplete" in messages(copying(server, "data.List.iterator", paging=paging))
    assert {request.method for request in server.requests} == {"GET"}
    with routed(list=list(pages)) as server:
        assert copying(server, "data.List.iterator", paging=paging, trust_status=True).status == "succeeded"


def test_records_that_are_about_errors_are_read_like_any_others():
    pages = [{"errors": [{"id": 1, "status": "failed"}], "failed": 1}, {"errors": [], "message": "no more"}]
    with routed(list=pages) as server:
        summary = copying(server, "data.List.iterator", paging={**OFFSET, "items": "$.errors"})
    assert tally(summary) == {"accepted": 1}


@pytest.mark.parametrize(
    "answer",
    [
        labelled(gzip.compress(b"id\n" + b"1\n" * 5000)[:-12], "text/csv", **GZIP),
        labelled("id\n1\n", "text/csv", 206),
        Answer(200, "id\n1\n", {"Content-Type": "text/csv", "Content-Length": 99}, hang_up=True),
        Answer(200, "<html>\n<p>Sign in</p>\n</html>", HTML),
    ],
)
def test_a_reply_that_is_not_the_whole_list_is_never_loaded(answer):
    with routed(list=[answer]) as server:
        assert copying(server, "data.List.response.iterator()").status != "succeeded"
    assert {request.method for request in server.requests} == {"GET"}


@pytest.mark.parametrize("items", ['response.iterator("$.data.rows")', "response.data.rows"])
def test_records_that_come_beside_an_error_are_loaded_only_on_trust(items):
    partial = {"data": {"rows": records(1)}, "errors": [{"message": "shard 2 timed out"}]}
    with routed(list=[partial]) as server:
        assert "shard 2 timed out" in messages(copying(server, f"data.List.{items}"))
        assert {request.method for request in server.requests} == {"GET"}
        assert tally(copying(server, f"data.List.{items}", trust_status=True)) == {"accepted": 1}
        assert tally(copying(server, "data.List.response.errors")) == {"accepted": 1}


ONE = {"data": records(1)}


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, ONE, {"Link": '</list?page=2>; rel="next"'}),
        Answer(200, ONE, {"Sforce-Locator": "MTAw"}),
        Answer(200, ONE, {"Content-Range": "0-0/9"}),
        {**ONE, "has_more": True},
        {**ONE, "links": {"next": "/list?page=2"}},
        {**ONE, "total": 9},
        {**ONE, "timed_out": True},
        Answer(202, ONE),
    ],
)
def test_one_page_of_several_read_without_paging_is_loaded_only_on_trust(answer):
    items = 'data.List.response.iterator("$.data")'
    with routed(list=[answer]) as server:
        assert "may not be all there" in messages(copying(server, items))
        assert {request.method for request in server.requests} == {"GET"}
        assert tally(copying(server, items, trust_status=True)) == {"accepted": 1}


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, ONE, {"Sforce-Locator": "null", "X-Total-Count": "1"}),
        {**ONE, "has_more": False, "next_cursor": "b"},
        {**ONE, "total": 1, "links": {"next": None}, "done": False},
        {"data": [{"id": 1, "amount": "90.00", "next": 2}], "total": 90},
    ],
)
def test_a_whole_list_that_only_looks_like_a_page_is_loaded(answer):
    with routed(list=[answer]) as server:
        assert tally(copying(server, 'data.List.response.iterator("$.data")')) == {"accepted": 1}


def test_a_failed_status_is_no_empty_list_but_may_stand_beside_records():
    with routed(list=[{"status": "error", "data": []}]) as server:
        assert 'says status: "error"' in messages(copying(server, "data.List.response.data"))
    with routed(list=[{"status": "error", **ONE}]) as server:
        assert tally(copying(server, "data.List.response.data")) == {"accepted": 1}


def test_batches_that_end_unknown_alike_stop_a_loop_that_would_go_on():
    with Server(lambda r: Answer(503, f"request {r.text} failed")) as server:
        flow = posting(server, 8, 1, on_failure="continue")
        summary = flow.run()
        assert tally(summary) == {"unknown": 3, "not_sent": 5}
        assert "3 batches in a row ended unknown in the same way: HTTP 503" in messages(summary)
        server.script[:] = [200]
        assert tally(flow.resume(summary.run)) == {"unknown": 3, "accepted": 5}


def test_unknown_batches_that_are_apart_or_unlike_do_not_stop_it():
    with Server(503, 503, 200, 503, DROP, 503, 200) as server:
        assert tally(posting(server, 8, 1, on_failure="continue").run()) == {"unknown": 5, "accepted": 3}


def test_unknown_batches_of_inner_loops_stop_the_outer_loop():
    inner = o.Loop("Each", items="batch.items", on_failure="continue", steps=[post("Post", body="item")])
    outer = o.BatchLoop("Load", items=records(*range(20)), size=2, on_failure="continue", steps=[inner])
    with Server(503) as server:
        flow_to(server, outer).run()
    assert len(server.requests) == 6


def test_stop_on_error_goes_past_a_batch_whose_results_refuse_every_record():
    script = [{"is": "busy"}, {"is": "bad"}], [{"is": "ok"}], [{"is": "bad"}] * 2, [{"is": "ok"}] * 2
    with Server(*script) as server:
        summary = posting(server, 6, 2, {"results": EACH}, on_failure="stop_on_error").run()
    assert tally(summary) == {"accepted": 3, "rejected": 3}


def test_a_record_that_is_stored_with_a_state_of_its_own_is_no_receipt():
    rows = [{"id": id_, "status": "queued"} for id_ in "ABC"]
    assert outcomes({"id": 7, "status": "queued"}, rows)[0] == "aaa"
    assert outcomes({"taskId": 7, "status": "pending"}, records("A"))[0] == "a"
    assert outcomes({"jobId": 7}, [{"id": "A", "jobId": 7}])[0] == "a"


@pytest.mark.parametrize("paging", [OFFSET, CURSOR])
def test_an_empty_object_ends_a_read_only_where_the_list_is_optional(paging):
    paging = {"items": "$.data", **paging}
    with routed(list=[FIRST, {}]) as server:
        assert "nothing at $.data" in messages(copying(server, "data.List.iterator", paging=paging))
    with routed(list=[FIRST, {}]) as server:
        summary = copying(server, "data.List.iterator", paging={**paging, "items_optional": True})
    assert tally(summary) == {"accepted": 2}


MANY = [{"id": n, "text": "x" * 1000, "error": None} for n in range(700)]
ROWS = f"<w><text>{'x' * 1000}</text></w>" * 700


@pytest.mark.parametrize(
    ("answer", "path", "is_whole"),
    [
        ({"data": MANY, "errors": [{"message": "shard 2"}], "included": MANY}, '"$.data"', False),
        ({"data": MANY, "links": {"next": "/b"}, "included": MANY}, '"$.data"', False),
        ({"data": MANY * 2, "total": 5000}, '"$.data"', False),
        ([*MANY, {"error": "timed out"}, *MANY], "", False),
        ([{"errorCode": "LIMIT", "message": "slow down"}], "", False),
        (labelled('{"id": 1}\n{"error": "timed out"}\n', "application/x-ndjson"), "", False),
        (f"<r>{ROWS}<error>timed out</error>{ROWS}</r>", '"/r/w"', False),
        ({"data": MANY * 2, "errors": [], "total": 1400}, '"$.data"', True),
        ({"data": MANY * 2, "total": 2 * sum(range(700))}, '"$.data"', True),
        ([*MANY, {"id": 1, "error": "disk full"}, *MANY], "", True),
        (f"<r>{ROWS}<w><error>disk full</error></w>{ROWS}</r>", '"/r/w"', True),
    ],
    ids=range(11),
)
def test_trouble_is_seen_anywhere_in_a_reply_of_any_size(answer, path, is_whole):
    with routed(list=[answer]) as server:
        summary = copying(server, f"data.List.response.iterator({path})")
    assert (summary.status == "succeeded") == is_whole
    assert ("may not be all there" in messages(summary)) != is_whole


@pytest.mark.parametrize(
    ("query", "is_loaded"),
    [({"team": "{{item}}"}, False), ({"team": "{{item}}", "page": "1"}, False), ({"page": "{{item}}"}, True)],
)
def test_a_read_in_a_loop_may_be_one_page_only_if_the_loop_picks_the_page(query, is_loaded):
    load = o.BatchLoop("Load", items="data.List.response.data", steps=[post("Post")])
    with routed(list=[{**ONE, "has_more": True}]) as server:
        summary = flow_to(server, o.Loop("Each", items=[1], steps=[get("List", query=query), load])).run()
    assert ("more pages follow" in messages(summary)) != is_loaded
    assert ("POST" in {request.method for request in server.requests}) == is_loaded
