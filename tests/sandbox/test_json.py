"""The endpoints that are not SOAP."""

import csv

import pytest
import requests
from lxml import etree

LOGIN = ("demo@sandbox", "demo")
WQL = "/ccx/api/wql/v1/sandbox/data"
REST = "/ccx/api/v1/sandbox/workers"
REPORT = "/ccx/service/customreport2/sandbox/demo/Workers"


def get(sandbox, path, **query):
    return requests.get(sandbox.origin + path, query, auth=LOGIN)


def test_wql_selects_fields_by_get_or_post(sandbox):
    query = "SELECT firstName, employeeID\n from allWorkers limit 20"
    posted = requests.post(f"{sandbox.origin}{WQL}?offset=19&limit=5", json={"query": query}, auth=LOGIN)

    assert posted.json() == {"total": 20, "data": [{"firstName": "Iker", "employeeID": "21020"}]}
    assert get(sandbox, WQL, query=query, offset=19, limit=5).json() == posted.json()


def test_a_bulk_job_takes_a_cell_longer_than_128_kb(sandbox):
    jobs, long = f"{sandbox.origin}/services/data/v60.0/jobs/ingest", "x" * 200_000
    job = f"{jobs}/{requests.post(jobs, json={'object': 'Contact'}, auth=LOGIN).json()['id']}"
    requests.put(f"{job}/batches", f"LastName,Note\nLee,{long}\n", auth=LOGIN).raise_for_status()
    requests.patch(job, json={"state": "UploadComplete"}, auth=LOGIN)
    assert f'"Lee","{long}"' in requests.get(f"{job}/successfulResults", auth=LOGIN).text


def test_rest_and_every_report_format_list_the_same_workers(sandbox):
    pages = [get(sandbox, REST, offset=offset, limit=100).json() for offset in (0, 100, 200)]
    as_json = get(sandbox, REPORT, format="json").json()["Report_Entry"]
    as_csv = list(csv.DictReader(get(sandbox, REPORT, format="csv").text.splitlines()))
    entries = etree.fromstring(get(sandbox, REPORT).content)

    assert as_json == as_csv == [{etree.QName(cell).localname: cell.text for cell in row} for row in entries]
    assert [row["workerId"] for page in pages for row in page["data"]] == [
        row["Employee_ID"] for row in as_csv
    ]
    assert pages[0]["total"] == len(as_csv) == 250


@pytest.mark.parametrize("path", [WQL, REST, REPORT])
def test_workers_need_credentials(sandbox, path):
    assert requests.get(sandbox.origin + path, auth=("demo@sandbox", "wrong")).status_code == 401


@pytest.mark.parametrize(
    ("path", "query", "status", "reason"),
    [
        (WQL, {"query": "SELECT firstNam FROM allWorkers"}, 400, 'Did you mean "firstName"?'),
        (WQL, {"query": "SELECT email FROM allWorkers WHERE country = 'US'"}, 400, "of the form"),
        (REST, {"limit": 101}, 400, "from 1 to 100"),
        (REPORT, {"format": "pdf"}, 400, "csv, json or xml"),
        ("/api/orders", {"offset": "-1"}, 400, "whole number"),
        ("/api/order", {}, 404, 'Did you mean "orders"?'),
        ("/api/orders/none", {}, 404, "No record"),
        ("/ccx/service/sandbox/Payroll", {"wsdl": ""}, 404, "The services are Recruiting"),
        ("/ccx/service/other/Recruiting", {"wsdl": ""}, 404, "Nothing is served"),
    ],
)
def test_a_wrong_read_is_told_why(sandbox, path, query, status, reason):
    reply = get(sandbox, path, **query)

    assert reply.status_code == status
    assert reason in reply.json()["error"]


def test_posted_records_come_back_with_their_digits(sandbox):
    for body in '[{"n":1.10},{"n":2}]', '{"records":[{"n":3}],"batch":2}', '{"n":4,"lines":[5]}':
        assert requests.post(f"{sandbox.url}/api/rows", body).status_code == 201

    assert '[{"n":1.10},{"n":2},{"n":3},{"n":4,"lines":[5]}]' in get(sandbox, "/api/rows").text


@pytest.mark.parametrize("body", [b"[1,", b'["\xff"]', b"[" * 100_000], ids=["cut", "not UTF-8", "deep"])
def test_unreadable_json_is_refused(sandbox, body):
    assert requests.post(f"{sandbox.origin}/api/rows", body).status_code == 400
    assert "rows" not in sandbox.collections


def test_next_links_lead_through_a_whole_collection(sandbox):
    link, seen = f"{sandbox.origin}/api/orders?limit=15", []
    while link:
        page = requests.get(link).json()
        link = page["next"]
        seen += [order["id"] for order in page["data"]]

    assert len(seen) == len(set(seen)) == page["total"] == 45
    assert len(sandbox.requests) == 3


@pytest.mark.parametrize(("method", "path"), [("POST", "/v2/people"), ("PUT", "/api/orders/ORD-001")])
def test_a_write_that_it_lacks_is_forbidden_so_that_no_record_is_blamed(sandbox, method, path):
    reply = requests.request(method, sandbox.origin + path, json=[])

    assert reply.status_code == 403
    assert f"The sandbox has no {method} {path}" in reply.json()["error"]
