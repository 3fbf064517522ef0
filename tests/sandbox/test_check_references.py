"""--check-references, against the sandbox."""

import json
import shutil
from pathlib import Path

import openpyxl
import pytest

from orchestrate import Sandbox, load

WSDL = Path(__file__).with_name("sites.wsdl")
FLOW = """\
name: Facilities
inputs:
  sites: {type: file, default: sites.csv}
  desks: {type: file, default: desks.csv}
connections: {workday: {url: %s, username: demo@sandbox, password: {env: WORKDAY_PASSWORD}}}
steps:
  - batch_loop: Sites
    items: inputs.sites.iterator()
    key: item.id
    mapping: {table: mapping.csv, wsdl: sites.wsdl, operation: Put_Site}
    steps: [{soap: Put, wsdl: sites.wsdl, body: batch}]
  - batch_loop: Desks
    items: inputs.desks.iterator()
    key: item.id
    size: 2
    fold:
      header: <wd:Import_Desk_Request xmlns:wd="urn:com.workday/bsvc">
      item: >-
        <wd:Desk_Data><wd:Desk_ID>{{item.id}}</wd:Desk_ID>
        <wd:Site_Reference><wd:ID wd:type="Site_ID">{{item.site}}</wd:ID></wd:Site_Reference>
        <wd:Grade_Reference><wd:ID wd:type="Grade_ID">G1</wd:ID></wd:Grade_Reference></wd:Desk_Data>
      footer: </wd:Import_Desk_Request>
    steps: [{soap: Import, wsdl: sites.wsdl, body: batch}]
"""
MAPPING = "Path,Column,ID type\nSite_Data/Site_ID,id,\nSite_Data/Region_Reference,region,Region_ID\n"


@pytest.fixture
def tenant(tmp_path, monkeypatch):
    regions = "".join(f"Region_ID,R{number}\n" for number in range(1200))
    (tmp_path / "ids.csv").write_text(f"type,id\n{regions}Site_ID,HQ\n")
    (tmp_path / "mapping.csv").write_text(MAPPING)
    (tmp_path / "sites.csv").write_text("id,region\nS1,R1\nS2,R1199\n")
    (tmp_path / "desks.csv").write_text("id,site\nA,S1\nB,HQ\n")
    shutil.copy(WSDL, tmp_path)
    monkeypatch.setenv("WORKDAY_PASSWORD", "demo")
    with Sandbox(wsdl=WSDL, references=tmp_path / "ids.csv") as running:
        (tmp_path / "flow.yaml").write_text(FLOW % running.url)
        yield running


@pytest.mark.parametrize("command", ["plan", "run"])
def test_each_lacking_id_is_listed_with_its_column_count_and_cell_and_nothing_is_sent(
    cli, tenant, tmp_path, command
):
    (tmp_path / "sites.csv").write_text("id,region\nS1,R1199\nS2,R&D\n")
    (tmp_path / "desks.csv").write_text("id,site\nA,S1\nB,S9\nC,HQ\nD,S9\n")
    done = cli(command, tmp_path / "flow.yaml", "--check-references", "--json")
    regions, sites = (error["message"].splitlines()[1:] for error in json.loads(done.stdout)["errors"])

    assert done.returncode == 2
    assert regions == ['"R&D", 1 time, from column "region", at sites.csv: record 2 (S2), cell B3']
    assert sites == ['"S9", 2 times, from column "site", first at desks.csv: record 2 (B), cell B3']
    # Each of the three types once, and a second page of regions.
    assert [request.operation for request in tenant.requests] == ["Get_References"] * 4


def test_a_type_that_the_tenant_will_not_list_is_not_checked_and_the_load_goes_on(tenant, tmp_path):
    summary = load(tmp_path / "flow.yaml").run(check_references=True)

    [warning] = [each.message for each in summary.warnings if each.code == "references_not_checked"]
    assert warning.startswith("Grade_ID: 1 id not checked, as the tenant would not list them")
    assert (summary.status, list(tenant.records("Desk"))) == ("succeeded", ["A", "B"])


def test_a_user_who_may_not_list_references_can_still_load(tenant, tmp_path, monkeypatch):
    from orchestrate.sandbox import soap

    def refuse(store, request):
        raise soap.processing_fault("The task submitted is not authorized.")

    monkeypatch.setattr("orchestrate.sandbox.tenant.get_references", refuse)
    summary = load(tmp_path / "flow.yaml").run(check_references=True)

    assert [each.code for each in summary.warnings].count("references_not_checked") == 3
    assert summary.status == "succeeded"


def test_a_streaming_loop_says_that_it_was_not_checked(tenant, tmp_path):
    flow = tmp_path / "flow.yaml"
    flow.write_text(flow.read_text().replace("    size: 2\n", "    size: 2\n    stream: true\n"))
    summary = load(flow).plan(check_references=True)

    assert any("not checked, as its loop streams" in each.message for each in summary.warnings)


def test_a_tenant_that_cannot_be_asked_stops_the_plan(tenant, tmp_path, monkeypatch):
    monkeypatch.delenv("WORKDAY_PASSWORD")
    summary = load(tmp_path / "flow.yaml").plan(check_references=True)

    assert summary.status == "invalid"
    assert "WORKDAY_PASSWORD" in summary.errors[0].message


def test_a_runs_own_sandbox_takes_the_ids_and_a_mapped_id_is_named_by_its_cell(cli, tenant, tmp_path):
    book = openpyxl.Workbook()
    for row in ([], [None, "id", "note", "region"], [None, "S1", "North", "North"]):
        book.active.append(row)
    book.save(tmp_path / "sites.xlsx")
    (tmp_path / "maps.csv").write_text("Map,From,To\nregions,North,N\n")
    (tmp_path / "mapping.csv").write_text(
        "Path,Column,ID type,Value map\nSite_Data/Site_ID,id,,\n"
        "Site_Data/Region_Reference,region,Region_ID,regions\n-,note,,\n"
    )
    flow = tmp_path / "flow.yaml"
    flow.write_text(flow.read_text().replace("mapping.csv,", "mapping.csv, value_maps: maps.csv,"))
    given = flow, "--input", "sites=sites.xlsx", "--check-references", "--references", "ids.csv"

    done = cli("run", *given, "--sandbox")
    assert done.returncode == 2
    assert (
        '"N", 1 time, from column "region", at sites.xlsx: record 1 (S1), cell D3 of "Sheet"' in done.stderr
    )
    assert "Add --sandbox" in cli("run", *given).stderr
    assert tenant.requests == []


def test_a_validation_fault_gives_its_message_once(tenant, tmp_path):
    (tmp_path / "sites.csv").write_text("id,region\nS1,Nowhere\n")
    error, *_ = load(tmp_path / "flow.yaml").run().errors
    assert error.message.count("'Nowhere' is not a valid") == 1
    assert "Region_Reference" in error.message
