"""Loads from YAML alone, against servers that answer as three well-known bulk APIs are documented to."""

import json
import re
from email import message_from_bytes

import pytest
from lxml import etree
from servers import Answer, Server, soap

import orchestrate as o

PEOPLE = 'id,name\nA,Ana\nB,\nC,"Cé ""C"" <&>"\nD,Dov\nE,\nF,Fay\nG,Gil\n'
NAMES = {"A": "Ana", "C": 'Cé "C" <&>', "D": "Dov", "F": "Fay", "G": "Gil"}
START = """
inputs: {source: {type: file}}
connections: {api: {url: "%s", retry: {backoff: 1ms}}}
steps:
  - batch_loop: Load
    items: inputs.source.iterator()
    key: item.id
    size: 3
    on_failure: continue
"""

SALESFORCE = """
    fold:
      header: <upsert xmlns="urn:partner.soap.sforce.com"><externalIDFieldName>Ref__c</externalIDFieldName>
      item: <sObjects><type>Contact</type><Ref__c>{{item.id}}</Ref__c><Name>{{item.name}}</Name></sObjects>
      footer: </upsert>
    steps:
      - soap: Upsert
        body: batch
        results:
          items: //*[local-name()="result"]
          accepted: item.success == true
          id: item.id
"""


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


ELASTICSEARCH = """
    fold:
      format: jsonl
      item: |
        {"index": {"_index": "people", "_id": "{{item.id}}"}}
        {"name": "{{item.name}}"}
    steps:
      - http: Bulk
        url: /_bulk
        content_type: application/x-ndjson
        body: batch
        results:
          items: $.items[*].*
          accepted: item.status < 300
          rejected: item.status >= 400 && item.status < 500
          try_again: item.status == 429
          message: item.error.reason
          id: item._id
"""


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


OPERATION = (
    r"Content-Type: application/http\r\nContent-ID: {{item.id}}\r\n\r\n"
    r"POST People HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{{item.toJson()}}\r\n"
)
ODATA_STEP = """
    steps:
      - http: Batch
        url: /$batch
        content_type: multipart/mixed; boundary=b
        body: batch
        results:
          accepted: item.status < 300
          rejected: item.status >= 400 && item.status < 500
          others: try_again
          message: item.body.error.message
          id: item.headers.location
"""
ODATA = rf"""
    fold:
      format: text
      item: "--b\r\n{OPERATION}"
      separator: ""
      footer: "--b--\r\n"{ODATA_STEP}"""
ODATA_CHANGE_SET = rf"""
    fold:
      format: text
      header: "--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n"
      item: "--c\r\n{OPERATION}"
      separator: ""
      footer: "--c--\r\n--b--\r\n"{ODATA_STEP}"""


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
    "salesforce": (SALESFORCE, salesforce),
    "elasticsearch": (ELASTICSEARCH, elasticsearch),
    "odata": (ODATA, odata),
}


@pytest.fixture
def load(write):
    def load(flow, service, people=PEOPLE):
        stored = {}
        with Server(service(stored)) as server:
            flow = o.load(write("flow.yaml", START % server.url + flow.lstrip("\n")))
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
    stored, records = load(ODATA_CHANGE_SET, odata, "id,name\nA,Ana\nB,\nC,Cy\nD,Dov\nE,Eve\n")
    assert stored == {"D": "Dov", "E": "Eve"}
    told = [(record.outcome, record.server_id) for record in records.values()]
    assert told == [*[("rejected", None)] * 3, ("accepted", "id-D"), ("accepted", "id-E")]
