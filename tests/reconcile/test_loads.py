import json
from decimal import Decimal

import openpyxl
import pytest
from servers import Answer, Server

import orchestrate
from orchestrate import OrchestrateError, reconcile_run


def counts(found):
    return found.matched, found.missing, found.different, found.extra


def test_it_names_each_missing_extra_and_different_record_and_only_reads(payroll, cli):
    payroll.load()
    assert cli("reconcile", "last").returncode == 0
    del payroll.held["E2"]
    payroll.held["E3"]["who"]["name"] = "Sy"
    payroll.held["E4"]["pay"] = 31
    payroll.held["X9"] = {"id": "X9", "pay": 5}
    payroll.server.requests.clear()

    done = cli("reconcile", "last", "--json")

    assert done.returncode == 1
    assert [done.json[name] for name in ("matched", "missing", "different", "extra")] == [2, 1, 2, 1]
    names = ("kind", "key", "field", "sent", "server", "column", "line")
    assert [tuple(each[name] for name in names) for each in done.json["details"]] == [
        ("different", "E3", "who/name", "Cy", "Sy", "Name", 4),
        ("different", "E4", "pay", "30", "31", "Pay", 5),
        ("missing", "E2", "", "", "", "", 3),
        ("extra", "X9", "", "", "", "", 0),
    ]
    assert done.json["totals"] == [{"name": "sum", "sent": "1300.50", "server": "1291.50", "extra": "5"}]
    assert {request.method for request in payroll.server.requests} == {"GET"}
    assert len(orchestrate.runs()) == 1
    assert orchestrate.Run("last").details.reconciled.missing == 1


def test_a_load_and_its_corrected_reloads_reconcile_as_one(payroll, write):
    payroll.refusing = {"E3"}
    first = payroll.load()
    payroll.refusing = set()
    second = payroll.load(first.reject_files[0])
    third = payroll.load(write("new.csv", "Id,Name,Pay\nE1,Anne,7\n"), "resend_delivered: true")
    payroll.load(write("other.csv", "Id,Name,Pay\nZ1,Zoe,1\n"))

    for run in (first, second, third):
        found = reconcile_run(run.run)
        assert (*counts(found), found.counts.of_other_loads) == (5, 0, 0, 0, 1)
        assert found.counts.totals[0].sent == 107


def test_unknown_records_are_settled_only_when_asked_and_an_absent_one_only_after_lookup_after(payroll):
    payroll.losing = {"E1": True, "E5": False}
    run = payroll.load().run
    payroll.losing = {}

    found = reconcile_run(run)
    assert (found.counts.unknown_found, found.counts.unknown_absent, found.exit_code) == (2, 1, 0)
    assert orchestrate.Run(run).summary().loops[0].unknown == 3
    assert found.settle() == 2
    assert reconcile_run(run, lookup_after=0).settle() == 1

    said = orchestrate.Run(run).details.settlements
    assert [(each.delivered, each.to_resend, each.by_reconciling) for each in said] == [
        (2, 0, True),
        (0, 1, True),
    ]
    assert orchestrate.resume(run).status == "succeeded"
    assert [request.json[0]["id"] for request in payroll.server.requests if request.body] == [
        *("E1", "E3", "E5", "E5")
    ]
    assert counts(reconcile_run(run)) == (5, 0, 0, 0)


def test_the_guard_lets_a_missing_record_through_only_after_lookup_after_and_the_users_word(
    payroll, tmp_path
):
    run = payroll.load().run
    del payroll.held["E5"]

    (no_word,) = reconcile_run(run, lookup_after=0).write_reload(tmp_path / "a.csv")
    (too_soon,) = reconcile_run(run).write_reload(tmp_path / "b.csv", resend_missing=True)
    assert [payroll.load(file).status for file in (no_word, too_soon)] == ["invalid", "invalid"]

    (again,) = reconcile_run(run, lookup_after=0).write_reload(tmp_path / "c.csv", resend_missing=True)
    assert payroll.load().status == "invalid"
    assert payroll.load(again).loops[0].accepted == 1
    assert payroll.load(again).status == "invalid"
    assert counts(reconcile_run(run)) == (5, 0, 0, 0)


@pytest.mark.parametrize("policy", ["resend_delivered: true", "skip_unchanged: true"])
def test_a_different_record_goes_again_only_to_a_loop_that_updates(payroll, tmp_path, policy):
    run = payroll.load().run
    payroll.held["E5"]["pay"] = 41

    (again,) = reconcile_run(run, lookup_after=0).write_reload(tmp_path / "again.csv", resend_missing=True)

    assert payroll.load(again).status == "invalid"
    assert payroll.load(again, "skip_delivered: true").requests == 0
    assert payroll.load(again, policy).loops[0].accepted == 1
    assert counts(reconcile_run(run)) == (5, 0, 0, 0)


def test_a_loop_that_updates_does_not_take_a_missing_record_along_unasked(payroll, tmp_path):
    run = payroll.load().run
    payroll.held["E5"]["pay"] = 41
    del payroll.held["E1"]

    different, held = reconcile_run(run, lookup_after=0).write_reload(tmp_path / "again.csv")

    assert held.name == "again-held.csv"
    assert payroll.load(held, "resend_delivered: true").status == "invalid"
    assert payroll.load(different, "resend_delivered: true").loops[0].accepted == 1
    assert counts(reconcile_run(run)) == (4, 1, 0, 0)


def test_a_missing_record_that_turns_up_is_held_back_no_longer(payroll, tmp_path, write):
    run = payroll.load().run
    awaiting = payroll.held.pop("E1")
    reconcile_run(run).write_reload(tmp_path / "again.csv")
    change = write("change.csv", "Id,Name,Pay\nE1,Anne,1\n")
    assert payroll.load(policy="skip_unchanged: true").loops[0].filtered == 5
    assert "may await approval" in payroll.load(change, "skip_unchanged: true").errors[0].message

    payroll.held["E1"] = awaiting
    reconcile_run(run)

    assert payroll.load(policy="skip_unchanged: true").loops[0].filtered == 5
    assert payroll.load(change, "skip_unchanged: true").loops[0].accepted == 1


def test_a_file_to_load_again_replaces_nothing(payroll, tmp_path):
    run = payroll.load().run
    del payroll.held["E5"]
    with pytest.raises(OrchestrateError, match="exists"):
        reconcile_run(run).write_reload(tmp_path / "pay.csv")
    assert (tmp_path / "pay.csv").read_text().count("\n") == 6


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.json", "[]", "empty"),
        ("a.json", '{"data": []}', "empty"),
        ("a.csv", "id,pay\n", "empty"),
        ("a.xml", "<Get_X_Response><Total_Results>0</Total_Results></Get_X_Response>", "empty"),
        ("a.json", '[{"id": "1", "pay": 3}]', "no key in common"),
        ("a.json", '[{"code": "E1"}]', "no key in common"),
        ("a.json", '{"total": 5, "data": [{"id": "E1"}]}', "incomplete"),
        ("a.json", '{"data": [{"id": "E1"}], "has_more": true}', "incomplete"),
        ("a.json", '{"data": [{"id": "E1"}], "next_cursor": "abc"}', "incomplete"),
        ("a.json", '{"data": [{"id": "E1"}], "continuationToken": "abc"}', "incomplete"),
        ("a.json", '{"isTruncated": true, "data": [{"id": "E1"}]}', "incomplete"),
        ("a.json", '[{"id": "E1"}, {"id": "E2"', "not valid JSON|cut short"),
        ("a.csv", "id,name,pay\nE1,Ann,1\nE2,Bo\n", "incomplete"),
    ],
)
def test_a_read_back_that_proves_nothing_is_an_error(payroll, write, name, content, said):
    run = payroll.load().run
    with pytest.raises(OrchestrateError, match=said):
        reconcile_run(run, write(name, content))
    assert orchestrate.Run(run).details.reconciled is None


def test_a_server_that_stops_giving_pages_is_an_error(payroll):
    run = payroll.load().run
    payroll.server.script = [{"total": 5, "data": [payroll.held["E1"]]}, {"total": 5, "data": []}]
    with pytest.raises(OrchestrateError, match="incomplete"):
        reconcile_run(run)


@pytest.mark.parametrize("policy", ["skip_unchanged: true", "skip_delivered: true"])
def test_a_night_with_no_changes_reconciles_all_that_its_destination_should_hold(payroll, write, policy):
    first = payroll.load(policy=policy).run
    second = payroll.load(write("new.csv", "Id,Name,Pay\nZ1,Zoe,1\n"), policy).run
    elsewhere = type(payroll)(write)
    with elsewhere.server:
        elsewhere.load(write("far.csv", "Id,Name,Pay\nF1,Fay,1\n"), policy)
    quiet = payroll.load(policy=policy).run
    del payroll.held["E2"]

    found = reconcile_run("last")

    assert (*counts(found), found.exit_code) == (5, 1, 0, 0, 1)
    assert (found.run, found.counts.runs) == (quiet, [first, second, quiet])


def test_a_feed_with_an_address_for_each_record_reconciles_all_its_nights_and_no_other_path(write):
    held = {}

    def answer(request):
        if request.method == "GET":
            return [record for path, record in held.items() if path.startswith(request.path)]
        held[request.path] = request.json
        return {}

    def night(company, rows):
        source = write("people.csv", f"id,name\n{rows}")
        return orchestrate.load(flow).run({"source": source, "company": company}).run

    with Server(answer) as server:
        flow = write(
            "flow.yaml",
            f"""
inputs: {{source: file, company: text}}
connections: {{api: "{server.url}"}}
steps:
  - loop: Load
    items: inputs.source.iterator()
    key: item.id
    skip_unchanged: true
    steps:
      - {{http: Put, method: PUT, url: "/{{{{inputs.company}}}}/{{{{item.id}}}}", body: item.toJson()}}
""",
        )
        night("north", "A,Ann\nB,Bo\nC,Cy\n")
        night("south", "X,Xi\nY,Yo\n")
        runs = [night("north", "A,Ann\nB,Bob\nC,Cy\nD,Di\n") for _ in range(2)]
        del held["/north/C"]

        assert [counts(reconcile_run(run, f"{server.url}/north")) for run in runs] == [(3, 1, 0, 0)] * 2


def test_a_run_that_read_nothing_names_the_last_one_that_sent(payroll, write):
    sent = payroll.load().run
    payroll.load(write("empty.csv", "Id,Name,Pay\n"))

    with pytest.raises(OrchestrateError, match=f"sent no record. Reconcile {sent},"):
        reconcile_run("last")


def test_a_purged_run_says_what_can_no_longer_be_compared(payroll):
    run = payroll.load().run
    orchestrate.Run(run).purge()

    found = reconcile_run(run, key="item.id")
    assert (found.matched, found.counts.purged, found.exit_code) == (0, 5, 3)
    assert "can no longer be compared" in found.counts.warnings[0].message
    del payroll.held["E1"]
    assert reconcile_run(run, key="item.id").missing == 1


def test_an_export_with_the_sources_columns_needs_no_pairing(payroll, write):
    run = payroll.load().run
    export = write("export.csv", "Id,Pay\nE5,40.00\nE4,30\nE3,21\nE2,10\nE1,1200.5\nE1,1200.5\n")

    found = reconcile_run(run, export)

    assert counts(found) == (3, 0, 2, 0)
    assert found.counts.not_compared == ["who"]
    assert found.counts.totals[0].server == Decimal("2502")


def test_a_read_back_of_bare_keys_says_that_no_field_was_compared(payroll, write, cli):
    payroll.load()
    write("ids.csv", "code\nE1\nE2\nE3\nE4\nE5\n")
    assert (
        "no field could be compared"
        in cli("reconcile", "last", "--against", "ids.csv", "--key", "item.code").stdout
    )


def test_the_field_that_carried_the_key_may_have_another_name_on_the_server(payroll, write):
    run = payroll.load().run
    renamed = [{"code": each.pop("id"), **each} for each in payroll.held.values()]
    assert counts(reconcile_run(run, write("e.json", json.dumps(renamed)), key="item.code")) == (5, 0, 0, 0)


def test_an_address_is_read_through_its_links(payroll):
    run = payroll.load().run
    records = list(payroll.held.values())
    with Server(
        {"value": records[:3], "@odata.nextLink": "/2"},
        {"value": records[:3], "@odata.nextLink": "/2"},
        {"value": records[3:]},
    ) as odata:
        assert counts(reconcile_run(run, odata.url)) == (5, 0, 0, 0)
    first = Answer(200, records[:1], {"Link": '</2>; rel="next"'})
    with Server(first, first, records[1:]) as linked:
        assert counts(reconcile_run(run, linked.url)) == (5, 0, 0, 0)
    assert counts(reconcile_run(run, f"{payroll.server.url}/pay")) == (5, 0, 0, 0)


@pytest.mark.parametrize("more", [{"total": 5}, {"has_more": True}, {"errors": ["timed out"]}])
def test_an_address_that_gives_only_some_records_is_an_error(payroll, more):
    run = payroll.load().run
    with Server({"data": [payroll.held["E1"]], **more}) as server, pytest.raises(OrchestrateError) as raised:
        reconcile_run(run, server.url, items="$.data")
    assert "incomplete" in str(raised.value)
    assert "Compare_" not in str(raised.value)


def test_a_read_back_that_would_write_is_held_back(payroll, tmp_path):
    run = payroll.load().run
    flow = tmp_path / "flow.yaml"
    flow.write_text(
        flow.read_text().replace("    - http: Get", "    - {http: Zap, method: delete}\n    - http: Get")
    )
    with pytest.raises(OrchestrateError, match="only read"):
        reconcile_run(run)
    assert "DELETE" not in {request.method for request in payroll.server.requests}


def test_it_refuses_to_read_from_another_server_than_the_run_wrote_to(payroll, tmp_path):
    run = payroll.load().run
    flow = tmp_path / "flow.yaml"
    with Server() as other:
        flow.write_text(flow.read_text().replace(payroll.server.url, other.url))
        with pytest.raises(OrchestrateError, match="but the run went to"):
            reconcile_run(run)


def test_the_sign_off_workbook_keeps_text_as_text(payroll, write, cli, tmp_path):
    payroll.refusing = {"E9"}
    payroll.load(write("odd.csv", "Id,Name,Pay\n007,=1+1,1.50\n008,Bo,2\nE9,Cy,3\n"))
    payroll.held["007"]["who"]["name"] = "@SUM(A1)"

    assert cli("reconcile", "last", "--out", "sign-off.xlsx").returncode == 1

    book = openpyxl.load_workbook(tmp_path / "sign-off.xlsx")
    assert book.sheetnames == ["Summary", "Differences", "Rejects", "Server ids"]
    summary = {row[0]: row[1:3] for row in book["Summary"].values}
    assert (summary["Different"][0], summary["sum"]) == (1, (3.5, 3.5))
    cells = book["Differences"][2][1:5]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        (text, "s") for text in ("007", "who/name", "=1+1", "@SUM(A1)")
    ]
    assert [row[:2] for row in book["Rejects"].values][1:] == [("rejected", "E9")]


def test_a_loop_of_single_requests_is_compared_by_what_each_sent(write):
    with Server({}) as server:
        post = orchestrate.Http(
            "Put", method="put", url="/p/{{item.n}}", text='{"code": "{{item.n}}", "v": "x{{item.v}}"}'
        )
        loop = orchestrate.Loop(
            "Load", items=[{"n": "a", "v": 1}, {"n": "b", "v": 2}], key="item.n", steps=[post]
        )
        flow = orchestrate.Flow("f", connections={"api": server.url}, steps=[loop])
        run = flow.run().raise_for_status().run
    export = write("e.json", json.dumps([{"code": "a", "v": "x1"}, {"code": "b", "v": "2"}]))

    (finding,) = reconcile_run(run, export, flow=flow).findings()

    assert (finding.key, finding.field, finding.sent, finding.column) == ("b", "v", "x2", "v")


def test_a_load_with_no_key_is_found_by_the_field_that_key_names(write, cli):
    write("in.csv", "id,qty\n1,5\n2,6\n")
    with Server({}) as server:
        assert cli("batch", "in.csv", "--post", server.url).returncode == 0
    export = write("e.csv", "qty,id\n6.0,2\n4,1\n")
    with pytest.raises(OrchestrateError, match="--key"):
        reconcile_run("last", export)
    assert counts(reconcile_run("last", export, key="item.id")) == (1, 0, 1, 0)


def test_a_csv_load_with_a_very_long_cell_is_compared(write):
    source = write("notes.csv", f"id,note\nA,{'x' * 200_000}\nB,short\n")
    with Server() as server:
        send = orchestrate.Http("Post", url=server.url, body="batch")
        load = orchestrate.BatchLoop("Load", items=orchestrate.read(source), key="item.id", steps=[send])
        run = orchestrate.Flow("notes", steps=[load]).run().run
    found = reconcile_run(run, write("held.csv", f"id,note\nA,{'x' * 200_000}\nB,other\n"))

    assert (found.matched, found.different) == (1, 1)
