import re
from copy import deepcopy

import pytest
from servers import sign_in_to

import orchestrate

WD = "{urn:com.workday/bsvc}"


@pytest.fixture
def tenant(monkeypatch):
    with orchestrate.Sandbox() as sandbox:
        sign_in_to(sandbox, monkeypatch)
        yield sandbox


def test_it_names_exactly_what_was_deleted_changed_and_added_in_a_tenant(tenant, samples, write, cli):
    rows = "".join(f"A{n},US,First{n},Last{n},a{n}@example.com\n" for n in range(250))
    source = write("people.csv", f"id,country,first_name,last_name,email\n{rows}")
    orchestrate.load(samples / "import-applicants").run({"source": source}).raise_for_status()
    assert orchestrate.reconcile_run("last").matched == 250
    tenant.put("Applicant", "NEW", tenant.records("Applicant")["A0"])
    for id in ("A7", "A200"):
        tenant.delete("Applicant", id)
    changes = [
        (n, *(("Last_Name", "last_name") if n % 2 else ("Email_Address", "email"))) for n in range(100, 109)
    ]
    for n, field, _ in changes:
        tenant.change("Applicant", f"A{n}", field, "other@example.com")

    done = cli("reconcile", "last", "--json")

    assert done.returncode == 1
    assert [done.json[name] for name in ("matched", "missing", "different", "extra")] == [239, 2, 9, 1]
    found = [
        (f["kind"], f["key"], f["field"].rpartition("/")[2], f["column"], f["line"])
        for f in done.json["details"]
    ]
    assert sorted(found) == [
        *(("different", f"A{n}", field, column, n + 2) for n, field, column in changes),
        ("extra", "NEW", "", "", 0),
        ("missing", "A200", "", "", 202),
        ("missing", "A7", "", "", 9),
    ]


JOURNALS = """\
Journal,Line,Company,Currency,Date,Account,Debit,Credit,Memo
J1,1,ACME,USD,2027-01-31,6000,1200.50,,Rent
J1,2,ACME,USD,2027-01-31,1000,,1200.50,Rent
J2,1,ACME,USD,2027-01-30,6100,10.00,,Tea
J2,2,ACME,USD,2027-01-30,6100,10.00,,Tea
J2,3,ACME,USD,2027-01-30,1000,,20.00,Tea
J3,1,ACME,USD,2027-01-29,6200,5,0,
J3,2,ACME,USD,2027-01-29,1000,0,5,
"""


@pytest.fixture
def journals(tenant, samples, write):
    flow = orchestrate.load(samples / "import-journals")
    flow.run({"source": write("journals.csv", JOURNALS)}).raise_for_status()
    return flow


def test_journals_match_in_the_shape_of_get_journals_whatever_the_order_of_their_lines(tenant, journals):
    journal = tenant.records("Accounting_Journal")["J2"]
    journal.extend(reversed(journal.findall(f"{WD}Journal_Entry_Line_Replacement_Data")))
    tenant.put("Accounting_Journal", "J2", journal)

    found = orchestrate.reconcile_run("last")

    assert (found.matched, found.counts.unit, list(found.findings())) == (3, "document", [])
    assert {"Submit", "Ledger_Type_Reference"} <= set(found.counts.not_compared)


def test_a_doubled_line_is_found_and_shows_in_the_control_totals(tenant, journals):
    journal = tenant.records("Accounting_Journal")["J2"]
    journal.append(deepcopy(journal.findall(f"{WD}Journal_Entry_Line_Replacement_Data")[1]))
    tenant.put("Accounting_Journal", "J2", journal)

    found = orchestrate.reconcile_run("last")

    assert [(f.key, f.line, f.note) for f in found.findings()] == [
        ("J2", 5, "the server has this part twice")
    ]
    totals = [(total.name, str(total.sent), str(total.server)) for total in found.counts.totals]
    assert totals == [("debits", "1225.50", "1235.50"), ("credits", "1225.50", "1225.50")]
    assert found.exit_code == 1


def test_a_changed_line_is_named_by_its_own_source_line_and_column(tenant, journals):
    tenant.change("Accounting_Journal", "J2", "Credit_Amount", "21")
    tenant.change("Accounting_Journal", "J3", "Accounting_Date", "2027-02-01")
    found = [(f.key, f.line, f.column) for f in orchestrate.reconcile_run("last").findings()]
    assert found == [("J2", 6, "Credit"), ("J3", 7, "Date")]


def test_a_missing_journal_is_loaded_again_whole(tenant, journals, tmp_path):
    tenant.delete("Accounting_Journal", "J2")
    found = orchestrate.reconcile_run("last", lookup_after=0)
    (again,) = found.write_reload(tmp_path / "again.csv", resend_missing=True)

    assert journals.run({"source": again}).loops[0].accepted == 3
    assert orchestrate.reconcile_run("last").matched == 3


def test_a_run_on_a_sandbox_of_its_own_reconciles_while_that_lasts(samples):
    with orchestrate.Sandbox() as sandbox:
        run = orchestrate.load(samples / "import-journals").run(sandbox=sandbox).run
        assert orchestrate.reconcile_run(run, sandbox=sandbox).exit_code == 0
    with pytest.raises(orchestrate.FlowError, match="ended with it"):
        orchestrate.reconcile_run(run)


def test_init_sets_it_up_where_the_wsdl_has_a_matching_get(tenant, write, cli):
    write(
        "people.csv",
        "Applicant ID,First Name,Last Name,Country,Email\nA1,Ann,Lee,US,a@example.com\n"
        "A2,Bo,Eze,GB,b@example.com\n",
    )
    wsdl = f"{tenant.url}/Recruiting/v45.0?wsdl"
    assert (
        cli(
            "init", "load", "--wsdl", wsdl, "--operation", "Import_Applicant", "--data", "people.csv"
        ).returncode
        == 0
    )
    assert cli("run", "load").returncode == 0
    tenant.change("Applicant", "A2", "Last_Name", "Easy")

    found = orchestrate.reconcile_run("last")

    assert [(each.key, each.line, each.column, each.sent) for each in found.findings()] == [
        ("A2", 3, "Last Name", "Eze")
    ]


def test_init_reads_journals_back_with_their_control_totals(tenant, write, cli):
    heading, *rows = JOURNALS.splitlines()
    lines = (re.sub(r",\d,", ",", row, count=1) + ",Actuals,Sheet,Standard,Y,Y\n" for row in rows)
    heading = (
        heading.replace("Journal,Line,", "Accounting Journal ID,")
        + ",Ledger Type,Journal Source,Account Set,Submit,Auto Complete\n"
    )
    write("j.csv", heading + "".join(lines))
    wsdl = f"{tenant.url}/Financial_Management/v45.0?wsdl"
    assert (
        cli(
            "init", "load", "--wsdl", wsdl, "--operation", "Import_Accounting_Journal", "--data", "j.csv"
        ).returncode
        == 0
    )
    assert cli("run", "load").returncode == 0
    tenant.change("Accounting_Journal", "J2", "Credit_Amount", "21")

    found = orchestrate.reconcile_run("last")

    assert [(each.key, each.server) for each in found.findings()] == [("J2", "21")]
    assert [total.server - total.sent for total in found.counts.totals] == [0, 1]


def test_each_stage_of_a_conversion_is_read_back_and_a_part_names_its_sheets_column(samples):
    with orchestrate.Sandbox() as sandbox:
        run = orchestrate.load(samples / "conversion").run(sandbox=sandbox).raise_for_status().run
        with pytest.raises(orchestrate.FlowError, match="several loads back: Locations, People"):
            orchestrate.reconcile_run(run, sandbox=sandbox)
        places = orchestrate.reconcile_run(run, step="Locations", sandbox=sandbox)
        assert (places.matched, list(places.findings())) == (len(sandbox.records("Location")), [])
        id = next(iter(sandbox.records("Person")))
        sandbox.change("Person", id, "Email_Address", "other@example.com")
        people = orchestrate.reconcile_run(run, step="People", sandbox=sandbox)
    assert [(each.key, each.column) for each in people.findings()] == [(id, "Emails/Email")]
    assert people.counts.step == "People"
