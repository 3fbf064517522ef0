import json
import os

import pytest
from servers import DROP, Server

import orchestrate as o
from orchestrate import reconcile_run
from orchestrate.data import open_files


def codes(found):
    return {warning.code for warning in found.counts.warnings}


def loaded(server, records, *steps, **options):
    steps = steps or [o.Http("Post", body="batch")]
    load = o.BatchLoop("Load", items=records, key="item.id", steps=list(steps), **options)
    return o.Flow("pay", connections={"api": server.url}, steps=[load]).run().run


def test_a_list_of_lists_and_a_date_with_an_offset_in_json_are_no_differences(write):
    with Server() as server:
        run = loaded(
            server, [{"grid": [[1, 2]], "id": id, "hired": "2027-01-31", "v": "1.10"} for id in "AB"]
        )
    held = [
        {"id": "A", "grid": [[1, 2]], "hired": "2027-01-31-08:00", "v": "1.10"},
        {"id": "B", "grid": [[1, 2]], "hired": "2027-01-30-08:00", "v": "1.1"},
    ]
    found = reconcile_run(run, write("held.json", json.dumps(held)))
    assert [(each.key, each.field) for each in found.findings()] == [("B", "hired"), ("B", "v")]


def test_it_does_not_say_that_the_server_holds_amounts_that_were_not_read_back(payroll, write):
    payroll.load()
    found = reconcile_run("last", write("held.csv", "id,name\nE1,Ann\nE2,Bo\nE3,Cy\nE4,Di\nE5,Ed\n"))
    assert (found.matched, codes(found)) == (5, {"no_amounts"})
    assert "amounts could not be compared" in found.counts.verdict


def test_a_loads_own_source_proves_nothing_of_the_server(payroll, tmp_path):
    payroll.load()
    assert "says nothing of the server" in reconcile_run("last", tmp_path / "pay.csv").counts.verdict


def test_an_export_from_before_the_load_is_said_to_be_so(payroll, write):
    payroll.load()
    os.utime(export := write("held.csv", "id,pay\nE2,10\n"), (1, 1))
    assert "old_export" in codes(reconcile_run("last", export))


@pytest.mark.parametrize("spelling", ["e5", "E5 ", "00E5"])
@pytest.mark.parametrize("is_unknown", [False, True])
def test_a_record_that_the_server_has_under_a_respelled_key_is_not_sent_again(
    payroll, tmp_path, spelling, is_unknown
):
    payroll.losing = {"E5": True} if is_unknown else {}
    payroll.load()
    payroll.held["E5"]["id"] = spelling

    found = reconcile_run("last", lookup_after=0)

    assert "respelled_key" in codes(found)
    assert all(each.note for each in found.findings())
    assert found.settle() == 0
    files = found.write_reload(tmp_path / "again.csv", resend_missing=True)
    assert [payroll.load(file).status for file in files] == ([] if is_unknown else ["invalid"])


def test_a_rejected_record_that_the_server_has_is_warned_of(payroll):
    payroll.refusing = {"E5"}
    payroll.load()
    payroll.held["E5"] = {"id": "E5", "pay": 40}
    assert "not_delivered_but_there" in codes(reconcile_run("last"))


def test_an_unknown_update_is_not_settled_by_fields_that_it_did_not_change(payroll, write):
    payroll.load()
    payroll.losing = {"E2": False}
    payroll.load(write("new.csv", "Id,Name,Pay\nE2,Bob,10\n"), "resend_delivered: true")

    found = reconcile_run(
        "last", write("held.csv", "id,pay\nE1,1200.5\nE2,10\nE3,20\nE4,30\nE5,40\n"), lookup_after=0
    )

    assert (found.counts.unknown_undecided, found.settle()) == (1, 0)
    assert reconcile_run("last", lookup_after=0).settle() == 1


def test_an_unknown_record_that_is_there_twice_counts_twice_in_the_servers_total(payroll):
    payroll.losing = {"E5": True}
    payroll.load()
    payroll.held["twin"] = payroll.held["E5"]
    found = reconcile_run("last")
    assert [(str(each.sent), str(each.server)) for each in found.counts.totals] == [("1300.50", "1340.50")]
    assert (found.different, found.may_reload) == (1, 0)


def test_resend_missing_can_be_added_to_the_same_command_but_replaces_no_edited_file(payroll, tmp_path):
    run, path = payroll.load().run, tmp_path / "again.csv"
    del payroll.held["E2"]
    payroll.held["E5"]["pay"] = 41
    assert len(reconcile_run(run).write_reload(path)) == 2

    assert reconcile_run(run, lookup_after=0).write_reload(path, resend_missing=True) == [path]

    assert list(tmp_path.glob("again*")) == [path]
    path.write_text(path.read_text().replace("Ed", "Edna"))
    with pytest.raises(o.FlowError, match="is not replaced"):
        reconcile_run(run).write_reload(path)


@pytest.mark.parametrize("key", [{}, {"key": "item.id"}])
def test_an_inner_loops_records_have_the_outer_loops_keys_lines_and_amounts(write, tmp_path, key):
    source = open_files(write("pay.csv", "id,pay\nA,1\nB,2\nC,4\n")).records()
    each = o.Loop(
        "Each", items="batch.items", on_failure="continue", steps=[o.Http("Post", body="item")], **key
    )
    with Server(200, DROP, 200) as server:
        run = loaded(server, source, each, sum="item.pay")

    assert [(r.key, r.line, r.outcome) for r in o.Run(run).records()] == [
        ("A", 2, "accepted"),
        ("B", 3, "unknown"),
        ("C", 4, "accepted"),
    ]
    o.Run(run).settle(delivered=True, records=["B"])
    found = reconcile_run(run, write("held.csv", "id,pay\nA,1\nB,2\n"))
    assert [(f.kind, f.key, f.line) for f in found.findings()] == [("missing", "C", 4)]
    assert [(total.sent, total.server) for total in found.counts.totals] == [(7, 3)]
    (again,) = found.write_reload(tmp_path / "again.csv")
    assert again.read_text().splitlines()[1].endswith(",C,4")


def test_an_order_keeps_its_row_where_its_lines_have_keys_like_its_own():
    each = o.Loop("Each", items="batch.first.lines", key="item", steps=[o.Http("Post", body="item")])
    with Server() as server:
        run = loaded(server, [{"id": "1", "lines": ["1", "2"]}], each)
    assert [(r.loop, r.key) for r in o.Run(run).records()] == [
        ("Load", "1"),
        ("Load/1/Each", "1"),
        ("Load/1/Each", "2"),
    ]


@pytest.mark.parametrize(
    "steps",
    [
        "[{LOOP, steps: [{parallel: Both, branches: [{name: a, steps: [A]}, {name: b, steps: [B]}]}]}]",
        "[{parallel: Both, branches: [{name: a, steps: [{LOOP, steps: [A]}]}, "
        "{name: b, steps: [{TWO, steps: [B]}]}]}]",
    ],
)
def test_writes_in_parallel_branches_are_reconciled_one_at_a_time(write, steps):
    loop = "batch_loop: Load, items: inputs.s.iterator(), key: item.id"
    steps = steps.replace("LOOP", loop).replace("TWO", loop.replace("Load", "Two"))
    for name in "AB":
        steps = steps.replace(f"[{name}]", f"[{{http: Post{name}, url: /{name}, body: batch}}]")
    source = write("s.json", '[{"id": "1", "v": 1}, {"id": "2", "v": 2}]')
    with Server() as server:
        flow = write("flow.yaml", f"inputs: {{s: file}}\nconnections: {{api: {server.url}}}\nsteps: {steps}")
        o.load(flow).run({"s": source}).raise_for_status()
    found = reconcile_run("last", write("held.json", '[{"id": "1", "v": 1}]'), step="PostB")
    assert (found.matched, found.missing, found.counts.step) == (1, 1, "PostB")


@pytest.mark.parametrize("format", ["json", "xml"])
def test_a_rare_field_that_one_record_has_lost_is_found_though_fields_are_paired(write, format):
    def records(file, name, lost=None):
        rows = [
            {"id": f"E{n}", name: "x"} | ({"bonus": "5"} if n > 249 and n != lost else {}) for n in range(253)
        ]
        xml = "".join("<r>" + "".join(f"<{k}>{v}</{k}>" for k, v in row.items()) + "</r>" for row in rows)
        return write(f"{file}.{format}", json.dumps(rows) if format == "json" else f"<all>{xml}</all>")

    load = "batch_loop: Load, items: inputs.s.iterator(), key: item.id, steps: [{http: Post, body: batch}]"
    with Server() as server:
        text = f"inputs: {{s: file}}\nconnections: {{api: {server.url}}}\nsteps: [{{{load}}}]\n"
        flow = write("flow.yaml", text + "read_back: {fields: {nm: name}}")
        o.load(flow).run({"s": records("sent", "nm")}).raise_for_status()
    found = reconcile_run("last", records("held", "name", lost=251))
    assert [(each.key, each.field) for each in found.findings()] == [("E251", "bonus")]
    assert (found.matched, found.different, found.counts.not_compared) == (252, 1, [])
