"""Results for each record in a reply, and lookups that settle what a reply left open."""

import json
import re

import pytest
from servers import Answer, Server, soap, soap_fault

from orchestrate.connectors import Reply, Results
from orchestrate.connectors.lookup import Lookup
from orchestrate.errors import FlowError, StepError
from orchestrate.expressions import Scope

KEYS = ["A", "C", "D", "E"]
BY_POSITION = {"items": "$.results", "accepted": "item.ok", "message": "item.why"}
BY_KEY = {**BY_POSITION, "key": "item.id"}
FAILURES = {"items": "$.results[*]", "key": "item.id", "failures_only": True}
WD = 'xmlns="urn:com.workday/bsvc" xmlns:wd="urn:com.workday/bsvc"'


def judge(options, body, keys=KEYS):
    content = body.encode() if isinstance(body, str) else json.dumps(body).encode()
    return Results(**options).judge(Reply(200, {}, content), 4, keys, Scope())


def letters(judgement):
    return "".join(judgement.of(position)[0][0] for position in range(4))


def results(ids, bad=""):
    return {"results": [{"id": id_, "ok": id_ not in bad, "why": f"{id_} is bad"} for id_ in ids]}


@pytest.mark.parametrize(
    ("options", "body", "outcomes"),
    [
        (BY_POSITION, results("ACDE", bad="D"), "aara"),
        (BY_POSITION, results("ACD"), "uuuu"),
        (BY_POSITION, {"results": [{"fine": True}] * 4}, "uuuu"),
        (BY_POSITION, "<html><title>Sign in</title></html>", "uuuu"),
        (BY_POSITION, '{"results": [', "uuuu"),
        (BY_POSITION, "", "uuuu"),
        (BY_KEY, results("EDCA", bad="D"), "aara"),
        (BY_KEY, results("ACD"), "aaau"),
        (BY_KEY, results("ACDEZ"), "uuuu"),
        (BY_KEY, {"results": results("ACDE")["results"] + results("A", bad="A")["results"]}, "uaaa"),
        (FAILURES, {"results": []}, "aaaa"),
        (FAILURES, {"results": {"id": "C", "why": "alone"}}, "araa"),
        (FAILURES, {"error": "try later"}, "uuuu"),
        ({**FAILURES, "items": "$.results[?@.ok == false]"}, results("ACDE"), "aaaa"),
        ({**FAILURES, "saved": "$.saved"}, {"results": [{"id": "C"}], "saved": 2}, "uuuu"),
        ({"items": "$", "index": "item.at", "failures_only": True}, [{"at": 3}], "aaar"),
        ({**FAILURES, "items": "/R/r"}, "<R><r><id>C</id></r></R>", "araa"),
        ({**FAILURES, "items": "/R/r"}, "<R/>", "aaaa"),
        ({**FAILURES, "items": "/R/r"}, "<Error>try later</Error>", "uuuu"),
        ({"saved": "$.saved"}, {"saved": 4}, "aaaa"),
        ({"saved": "$.saved"}, {"success": True, "saved": 3}, "uuuu"),
        ({"saved": "$.saved"}, {"success": True}, "uuuu"),
        (
            {"items": "/R/r", "accepted": 'item.s == "ok"', "rejected": 'item.s == "no"'},
            soap("<R>" + "".join(f"<r><s>{s}</s></r>" for s in ("ok", "no", "queued", "ok")) + "</R>").body,
            "arua",
        ),
    ],
)
def test_a_record_is_accepted_only_if_the_reply_shows_it(options, body, outcomes):
    assert letters(judge(options, body)) == outcomes


def test_the_messages_say_why():
    assert judge(BY_KEY, results("EDCA", bad="D")).of(2) == ("rejected", "D is bad")
    assert "sent 4, but the reply says saved 3" in judge({"saved": "$.saved"}, {"saved": 3}).message
    assert "declares no key" in judge(BY_KEY, results("ACDE"), keys=None).message


def test_records_marked_try_again_are_not_sent_and_named():
    judgement = judge({**BY_KEY, "try_again": 'item.id != "E"'}, results("ACDE", bad="CE"))
    assert (letters(judgement), judgement.try_again) == ("anar", {1})


def workday_holding(known, operation, quote="'"):
    def answer(request):
        asked = re.findall(r'<wd:ID wd:type="(\w+)">(.*?)<', request.text)
        if unknown := [id_ for _, id_ in asked if id_ not in known]:
            return soap_fault("Client.validationError", f"{quote}{unknown[0]}{quote} is not a valid ID value")
        found = "".join(f'<R><Ref><ID wd:type="{id_type}">{id_}</ID></Ref></R>' for id_type, id_ in asked)
        return soap(
            f"<{operation}_Response {WD}><Response_Data>{found}</Response_Data></{operation}_Response>"
        )

    return answer


@pytest.fixture
def settle(fetch_from):
    def settle(server, lookup, keys):
        url = f"{server.url}/ccx/service/acme/Recruiting/v45.0"
        return lookup.settle(fetch_from(server.url), url, keys, Scope())

    return settle


@pytest.mark.parametrize("quote", ["'", ""])
def test_one_unknown_id_does_not_hide_the_others(settle, quote):
    with Server(workday_holding({"A", "E"}, "Get_Applicants", quote)) as server:
        settled = settle(server, Lookup("applicants"), [*KEYS, None])
    assert settled == {0: True, 1: False, 2: False, 3: True}


def test_a_journal_is_looked_up_once_for_all_its_lines(settle):
    with Server(workday_holding({"J1"}, "Get_Journals")) as server:
        settled = settle(server, Lookup("journals", id=lambda key: key[:2]), ["J1-1", "J1-2"])
    assert settled == {0: True, 1: True}
    assert [request.path for request in server.requests] == ["/ccx/service/acme/Financial_Management/v45.0"]


@pytest.mark.parametrize(
    "message", ["Invalid version for APP-1.", "Invalid ID type.", "APP-10 is not a valid ID."]
)
def test_another_fault_does_not_mean_that_a_record_is_absent(settle, message):
    fault = soap_fault("Client.validationError", message)
    with Server(fault) as server, pytest.raises(StepError, match=message):
        settle(server, Lookup("applicants"), ["APP-1"])


def test_an_id_that_is_neither_faulted_nor_returned_stays_unsettled(settle):
    with Server(soap(f"<Get_Applicants_Response {WD}/>")) as server:
        assert settle(server, Lookup("applicants"), KEYS) == {}


def test_a_record_with_its_own_url_is_there_unless_that_is_a_404(settle):
    with Server({"id": 1}, 404) as server:
        assert settle(server, Lookup(url="/orders/{{ key }}"), ["a/1", "b"]) == {0: True, 1: False}
    assert [request.target for request in server.requests] == ["/orders/a%2F1", "/orders/b"]


@pytest.mark.parametrize("how", [{"items": "$.hits"}, {"found": "reply.total > 0"}])
def test_a_search_is_judged_by_what_it_finds(settle, how):
    lookup = Lookup(url="/search", body='{"id": "{{ key }}"}', **how)
    with Server({"hits": [{}], "total": 1}, {"hits": [], "total": 0}, Answer(404)) as server:
        assert settle(server, lookup, ['a"', "b"]) == {0: True, 1: False}
        with pytest.raises(StepError, match="HTTP 404"):
            settle(server, lookup, ["c"])
    assert server.requests[0].json == {"id": 'a"'}


def test_a_search_that_answers_with_another_document_does_not_show_a_record_absent(settle):
    lookup = Lookup(url="/orders?id={{ key }}", items="/Orders/Order")
    with Server("<Orders/>", "<Notice>try later</Notice>") as server:
        assert settle(server, lookup, ["a"]) == {0: False}
        with pytest.raises(FlowError, match="has nothing at /Orders/Order"):
            settle(server, lookup, ["a"])


def test_a_search_must_say_what_counts_as_found(settle):
    with Server([]) as server, pytest.raises(FlowError, match="give items or found"):
        settle(server, Lookup(url="/orders?id={{ key }}"), ["a"])
