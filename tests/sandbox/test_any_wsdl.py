"""A WSDL that the sandbox has never seen, and changing what it holds."""

import json
import shutil
from pathlib import Path

import pytest
import requests
from lxml import etree
from sandbox.messages import journal, line, post, ref, request, result, tag, texts

from orchestrate.data.soap import NAMESPACES
from orchestrate.errors import OrchestrateError
from orchestrate.sandbox import Sandbox

WSDL = Path(__file__).with_name("sites.wsdl")


@pytest.fixture
def tenant(tmp_path):
    (tmp_path / "ids.csv").write_text("type,id\nRegion_ID,007\nRegion_ID,North\nSite_ID,HQ\n")
    with Sandbox(wsdl=[WSDL], references=tmp_path / "ids.csv") as running:
        yield running


def put_site(tenant, site, *fields, updates=""):
    named = updates and ref("Site_Reference", "Site_ID", updates)
    return post(
        tenant, "Facilities", request("Put_Site", named, tag("Site_Data", tag("Site_ID", site), *fields))
    )


def desk(name, site):
    grade = ref("Grade_Reference", "Grade_ID", "any")
    return tag("Desk_Data", tag("Desk_ID", name), ref("Site_Reference", "Site_ID", site), grade)


def get_sites(tenant, *content):
    return post(tenant, "Facilities", request("Get_Sites", *content))


def listed(tenant, id_type):
    criteria = tag("Request_Criteria", tag("Reference_ID_Type", id_type))
    return post(tenant, "Integrations", request("Get_References", criteria))


def test_a_record_comes_back_as_workday_would_spell_it(tenant):
    regions = [ref("Region_Reference", "Region_ID", name) for name in ("007", "North")]
    receipt = put_site(tenant, "S1", tag("Opened", "2026-03-01"), tag("Rent", "1200.50"), *regions)
    reply = get_sites(
        tenant, tag("Request_References", ref("Site_Reference", "WID", texts(receipt, "wd:ID")[0]))
    )

    assert texts(receipt, "wd:Site_Reference/wd:ID")[1] == "S1"
    assert texts(reply, "wd:Site_Data/*")[:4] == ["S1", "2026-03-01-08:00", "1200.5", "0"]
    assert texts(reply, "wd:Region_Reference/wd:ID[2]") == ["North", "007"]


def test_a_get_of_another_shape_gives_what_stood_beside_the_data_and_repeats_its_criteria(tenant):
    site, day = ref("Site_Reference", "Site_ID", "HQ"), tag("Effective_Date", "2027-01-31")
    permit = tag("Site_Permit_Data", tag("Purpose", "Shop"))
    post(tenant, "Facilities", request("Put_Site_Permit", site, day, permit))
    reply = post(tenant, "Facilities", request("Get_Site_Permits", tag("Request_Criteria", tag("Year", "1"))))

    assert texts(reply, "wd:Request_Criteria/wd:Year") == ["1"]
    assert texts(reply, "wd:Grant/wd:Site_Reference/wd:ID[2]") == ["HQ"]
    assert texts(reply, "wd:Grant/wd:Effective_Date") == ["2027-01-31-08:00"]
    assert texts(reply, "wd:Terms_Data/wd:Purpose") == ["Shop"]


def test_records_come_a_page_at_a_time_and_an_unknown_id_faults(tenant):
    for number in range(5):
        put_site(tenant, f"S{number}")
    page = get_sites(tenant, tag("Response_Filter", tag("Page", "2"), tag("Count", "3")))
    unknown = get_sites(tenant, tag("Request_References", ref("Site_Reference", "Site_ID", "S9")))

    assert (texts(page, "wd:Site_ID"), texts(page, "wd:Total_Results")) == (["S3", "S4"], ["5"])
    assert "'S9' is not a valid ID value" in texts(unknown, "faultstring")[0]


def test_an_id_in_use_is_refused_unless_a_reference_updates_its_record(tenant):
    put_site(tenant, "S1", tag("Name", "Dock"), tag("Rent", "5"))

    assert "'S1' is already in use" in texts(put_site(tenant, "S1", tag("Name", "Other")), "faultstring")[0]
    assert put_site(tenant, "", tag("Name", "Quay"), updates="S1").status_code == 200
    assert texts(get_sites(tenant), "wd:Site_Data/*") == ["S1", "Quay", "5", "0"]


def test_a_request_that_breaks_the_schema_gets_a_validation_fault(tenant):
    reply = put_site(tenant, "S1", tag("Opened", "soon"))

    assert (texts(reply, "faultcode"), tenant.records("Site")) == (["SOAP-ENV:Client.validationError"], {})


def test_an_import_refuses_only_the_records_with_an_id_that_is_neither_listed_nor_stored(tenant):
    put_site(tenant, "S1")
    receipt = post(
        tenant, "Facilities", request("Import_Desk", desk("A", "S1"), desk("B", "S2"), desk("C", "HQ"))
    )

    reason = "Invalid ID value. 'S2' is not a valid ID value for type = 'Site_ID'"
    assert result(tenant, receipt) == ("CompletedWithErrors", [("2", "B", reason)])
    assert list(tenant.records("Desk")) == ["A", "C"]


def test_a_call_that_is_no_import_fails_whole_with_the_path_of_the_bad_reference(tenant):
    reply = post(tenant, "Facilities", request("Submit_Desk", desk("A", "HQ"), desk("B", "S2")))

    assert texts(reply, "wd:Xpath") == ["/wd:Submit_Desk_Request[1]/wd:Desk_Data[2]/wd:Site_Reference[1]"]
    assert tenant.records("Desk") == {}


def test_references_are_those_listed_and_those_stored_until_a_refresh(tenant):
    put_site(tenant, "S1")
    assert texts(listed(tenant, "Site_ID"), "wd:Reference_ID_Data/wd:ID") == ["HQ", "S1"]
    assert "knows no ids of the type 'Grade_ID'" in texts(listed(tenant, "Grade_ID"), "faultstring")[0]

    requests.post(f"{tenant.origin}/refresh")
    assert texts(listed(tenant, "Site_ID"), "wd:Reference_ID_Data/wd:ID") == ["HQ"]
    assert texts(get_sites(tenant), "wd:Total_Results") == ["0"]


def test_a_test_can_delete_change_and_add_records(tenant):
    for name in "AB":
        put_site(tenant, name, tag("Name", "Dock"))
    tenant.put("Site", "C", tenant.records("Site")["A"])
    tenant.delete("Site", "A")
    tenant.change("Site", "B", "Name", "Quay")

    reply = get_sites(tenant)
    assert (texts(reply, "wd:Site_ID"), texts(reply, "wd:Name")) == (["B", "C"], ["Quay", "Dock"])
    assert texts(listed(tenant, "Site_ID"), "wd:Reference_ID_Data/wd:ID") == ["HQ", "B", "C"]
    with pytest.raises(OrchestrateError, match=r'holds no Sites "B"\. Did you mean "Site"'):
        tenant.delete("Sites", "B")


def test_a_journal_is_read_back_in_the_shape_of_get_journals(sandbox):
    post(sandbox, "Financial_Management", journal("J", line("1", "10.50"), line("2", "", "10.50")))
    reply = post(sandbox, "Financial_Management", request("Get_Journals"))

    assert texts(reply, "wd:Journal_Entry_Data/wd:Journal_Entry_Reference/wd:ID")[1] == "J"
    assert texts(reply, "wd:Journal_Entry_Line_Data/wd:Debit_Amount") == ["10.5"]
    assert texts(reply, "wd:Journal_Entry_Line_Data/wd:Worktags_Reference/wd:ID[2]") == ["CC-1", "CC-1"]
    assert texts(reply, "wd:Ledger_Type_Reference") == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [("kind,id\nA,1\n", "needs the columns type and id"), ("type,id\nA,1\n,2\n", "record 2 has no type")],
)
def test_a_wrong_references_file_is_a_clear_error(tmp_path, content, reason):
    (tmp_path / "ids.csv").write_text(content)
    with pytest.raises(OrchestrateError, match=reason):
        Sandbox(references=tmp_path / "ids.csv")


FLOW = """\
name: Sites
inputs: {source: {type: file, default: sites.csv}}
connections: {workday: {url: {env: WORKDAY_URL}, username: {env: USER_NAME}, password: {env: PASS_WORD}}}
steps:
  - loop: Sites
    items: inputs.source.iterator()
    key: item.id
    steps:
      - soap: Put
        %s
        text: >-
          <wd:Put_Site_Request xmlns:wd="urn:com.workday/bsvc"><wd:Site_Data>
          <wd:Site_ID>{{item.id}}</wd:Site_ID></wd:Site_Data></wd:Put_Site_Request>
"""


@pytest.mark.parametrize(
    ("option", "outcome"), [("wsdl: sites.wsdl", "accepted"), ("service: Facilities", "not_sent")]
)
def test_sandbox_serves_the_flows_wsdl_and_rejects_no_record_for_an_operation_that_it_lacks(
    cli, tmp_path, option, outcome
):
    shutil.copy(WSDL, tmp_path)
    (tmp_path / "sites.csv").write_text("id,name\nA,Dock\nB,Quay\n")
    (tmp_path / "flow.yaml").write_text(FLOW % option)
    summary = json.loads(cli("run", tmp_path / "flow.yaml", "--sandbox", "--json").stdout)

    assert (summary["loops"][0][outcome], summary["loops"][0]["rejected"]) == (2, 0)
    assert ("the sandbox has no Put_Site" in str(summary["errors"])) == (outcome == "not_sent")


def test_an_update_of_a_record_that_was_never_sent_is_refused_only_where_the_ids_are_listed(tenant):
    assert [put_site(tenant, "", tag("Name", "Dock"), updates=name).status_code for name in ("HQ", "S9")] == [
        200,
        500,
    ]
    with Sandbox(wsdl=WSDL) as unlisted:
        assert put_site(unlisted, "", tag("Name", "Dock"), updates="S9").status_code == 200


@pytest.mark.parametrize("namespace", NAMESPACES.values(), ids=NAMESPACES)
def test_a_service_that_is_not_workdays_is_served_at_any_path_in_either_version(namespace):
    order = (
        '<o:Order xmlns:o="urn:example:orders"><o:Line><Name>Nut</Name><Price>2</Price></o:Line></o:Order>'
    )
    envelope = f'<e:Envelope xmlns:e="{namespace}"><e:Body>{order}</e:Body></e:Envelope>'
    with Sandbox(wsdl=WSDL.parents[1] / "connectors/orders.wsdl") as shop:
        good, bad = (
            requests.post(f"{shop.origin}/shop/orders", body)
            for body in (envelope, envelope.replace(">2<", ">x<"))
        )

    assert (good.status_code, bad.status_code, len(shop.records("Line"))) == (200, 500, 1)
    assert etree.fromstring(good.content).find(f"{{{namespace}}}Body/{{*}}Placed/{{*}}Names") is not None
