"""The manual's YAML flows, against servers that answer as three bulk APIs are documented to."""

import json
import re
from email import message_from_bytes
from pathlib import Path

import pytest
from lxml import etree
from servers import Answer, Server, soap

import orchestrate as o

PEOPLE = 'id,name\nA,Ana\nB,\nC,"Cé ""C"" <&>"\nD,Dov\nE,\nF,Fay\nG,Gil\n'
NAMES = {"A": "Ana", "C": 'Cé "C" <&>', "D": "Dov", "F": "Fay", "G": "Gil"}
MANUAL = (Path(__file__).parents[2] / "docs/replies.md").read_text()


def from_the_manual(name):
    flow = re.search(rf"`{name}.yaml`.*?```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    return re.sub(r"size: \d+", "size: 3\n    on_failure: continue", flow)


def salesforce(stored):
    """One UpsertResult for each object, in order, under a 200."""

    def result(record):
        id_, name = record.findtext("{*}Ref__c"), record.findtext("{*}Name")
        if not name:
            error = "<message>no name</message><statusCode>REQUIRED_FIELD_MISSING</statusCode>"
            nil = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"'
            return f"<created>false</created><errors>{error}</errors><id {nil}/><success>false</success>"
        stored[id_] = name
        return f"<created>true</created><id>id-{id_}</id><success>true</success>"

    def answer(request):
        results = "".join(
            f"<result>{result(r)}</result>" for r in etree.fromstring(request.body).iter("{*}sObjects")
        )
        return soap(f'<upsertResponse xmlns="urn:partner.soap.sforce.com">{results}</upsertResponse>')

    return answer


def elasticsearch(stored):
    """One item for each action, in order, under a 200. The queue is full the first time that it sees D."""
    busy = {"D"}

    def item(action, source):
        id_ = action["index"]["_id"]
        if id_ in busy or not source["name"]:
            status, _ = 429 if id_ in busy else 400, busy.discard(id_)
            return {"_id": id_, "status": status, "error": {"type": "an_exception", "reason": "no name"}}
        stored[id_] = source["name"]
        shards = {"total": 2, "successful": 1, "failed": 0}
        return {"_id": f"id-{id_}", "result": "created", "_shards": shards, "status": 201}

    def answer(request):
        assert request.text.endswith("\n")
        assert request.headers["Content-Type"].startswith("application/x-ndjson")
        lines = [json.loads(line) for line in request.text.splitlines()]
        items = [item(*pair) for pair in zip(lines[::2], lines[1::2], strict=True)]
        return {"took": 3, "errors": any("error" in i for i in items), "items": [{"index": i} for i in items]}

    return answer


def odata(stored):
    """It stops at the first error. A change set is all or nothing, and is answered in any order."""

    def part(boundary, content_id, rest):
        headers = f"Content-Type: application/http\r\nContent-ID: {content_id}\r\n"
        return f"--{boundary}\r\n{headers}\r\nHTTP/1.1 {rest}\r\n"

    def answer(request):
        head, out = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode(), ""
        for member in message_from_bytes(head + request.body).get_payload():
            operations = [each.get_payload(decode=True) for each in member.walk() if not each.is_multipart()]
            people = [json.loads(each.partition(b"\r\n\r\n")[2]) for each in operations]
            if bad := [person["id"] for person in people if not person["name"]]:
                error = json.dumps({"error": {"code": "1", "message": "no name"}})
                out += part("r", bad[0], f"400 Bad Request\r\nContent-Type: application/json\r\n\r\n{error}")
                break
            stored.update({person["id"]: person["name"] for person in people})
            boundary = "s" if member.is_multipart() else "r"
            made = "".join(
                part(boundary, person["id"], f"204 No Content\r\nLocation: id-{person['id']}\r\n\r\n")
                for person in reversed(people)
            )
            out += (
                made
                if boundary == "r"
                else f"--r\r\nContent-Type: multipart/mixed; boundary=s\r\n\r\n{made}--s--\r\n"
            )
        return Answer(200, f"{out}--r--\r\n", {"Content-Type": "multipart/mixed; boundary=r"})

    return answer


SERVICES = {
    each.__name__: (from_the_manual(each.__name__), each) for each in (salesforce, elasticsearch, odata)
}


@pytest.fixture
def load(write):
    def load(flow, service, people=PEOPLE):
        stored = {}
        with Server(service(stored)) as server:
            flow = o.load(
                write("flow.yaml", flow.replace("{env: API_URL}", f"'{server.url}', retry: {{backoff: 1ms}}"))
            )
            summary = flow.run({"source": write("people.csv", people)})
        assert server.requests, summary.errors
        return stored, {record.key: record for record in o.Run(summary.run).records()}

    return load


@pytest.mark.parametrize("name", SERVICES)
def test_each_record_gets_its_own_outcome_reason_and_id(load, name):
    stored, records = load(*SERVICES[name])
    assert stored == NAMES
    accepted = {key: record.server_id for key, record in records.items() if record.outcome == "accepted"}
    assert accepted == {key: f"id-{key}" for key in NAMES}
    assert [key for key, r in records.items() if r.outcome == "rejected" and "no name" in r.message] == [
        "B",
        "E",
    ]


@pytest.mark.parametrize("name", SERVICES)
def test_with_no_results_a_batch_with_a_refusal_is_unknown_and_told_how_to_read_it(load, name):
    flow, service = SERVICES[name]
    _, records = load(flow.partition("        results:")[0], service)
    assert "".join(record.outcome[0] for record in records.values()) == "uuuuuua"
    assert re.search(r"`results: \{.*accepted: item\.(index\.status|status|success)", records["B"].message)


def test_one_error_refuses_a_whole_change_set(load):
    header = r'header: "--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n"'
    flow = from_the_manual("odata").replace('item: "--b', f'{header}\n      item: "--c')
    flow = flow.replace('footer: "', r'footer: "--c--\r\n')
    stored, records = load(flow, odata, "id,name\nA,Ana\nB,\nC,Cy\nD,Dov\nE,Eve\n")
    assert stored == {"D": "Dov", "E": "Eve"}
    told = [(record.outcome, record.server_id) for record in records.values()]
    assert told == [*[("rejected", None)] * 3, ("accepted", "id-D"), ("accepted", "id-E")]
