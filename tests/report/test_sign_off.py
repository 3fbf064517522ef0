"""The report as an auditor reads it: money, checks, people, and one list of records."""

import csv
import getpass
import itertools

import pytest
from loads import EACH, posting
from servers import DROP, Answer, Server

import orchestrate as o
from orchestrate.testing import FakeClock

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = {"viewport": {"width": 390, "height": 800}}


def cells(locator):
    return [row.locator("td").all_text_contents() for row in locator.locator("tbody tr").all()]


def paying(server, count, *before, post=None, **loop):
    items = [{"id": f"E-{number}", "pay": "2001.00"} for number in range(1, count + 1)]
    steps = [*before, o.Http("Post", body="batch", **(post or {}))]
    load = o.BatchLoop("Pay", items=items, key="item.id", sum="item.pay", steps=steps, **loop)
    return o.Flow("payroll", connections={"bank": {"url": server.url}}, steps=[load])


def lossy():
    """Drops every 37th reply."""
    numbers = itertools.count(1)
    return Server(lambda _: 200 if next(numbers) % 37 else DROP)


def test_a_plan_shows_its_named_totals_and_each_check_that_passed(open_report, samples):
    with o.Sandbox() as sandbox:
        page = open_report(o.load(samples / "import-journals/flow.yaml").plan(sandbox=sandbox))

    expect(page.locator("h1")).to_have_text("The plan passed 6 checks")
    expect(page.locator(".outcomes th")).to_have_text(["Outcome", "Records", "Debits", "Credits", "Meaning"])
    *_, (_, _, debits, credits, _) = cells(page.locator(".outcomes"))
    assert debits == credits != "0"
    expect(page.locator(".checks")).to_contain_text(
        "Every batch met batch.totals.debits == batch.totals.credits."
    )


def test_a_plan_with_no_checks_says_so(open_report):
    with Server() as server:
        page = open_report(posting(server, 2, 1).plan())

    expect(page.locator("h1")).to_have_text("The plan found no problem")
    expect(page.locator("#records")).to_contain_text("The flow states no checks")


def test_each_outcome_has_its_amount_and_its_keys_can_be_copied_saved_and_printed(open_report):
    with lossy() as server:
        summary = paying(server, 444, size=4, on_failure="continue").run()
    page = open_report(summary, permissions=["clipboard-read", "clipboard-write"])
    lost = [f"E-{batch * 4 - back}" for batch in (37, 74, 111) for back in (3, 2, 1, 0)]

    assert [row[:3] for row in cells(page.locator(".outcomes"))] == [
        ["accepted", "432", "864,432.00"],
        ["unknown", "12", "24,012.00"],
        ["All batched", "444", "888,444.00"],
    ]
    page.get_by_role("radio", name="unknown").check()
    page.get_by_role("button", name="Copy keys").click()
    expect(page.get_by_role("status")).to_have_text("Copied 12.")
    assert page.evaluate("navigator.clipboard.readText()").split() == lost
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save as CSV").click()
    rows = list(csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["Key"], row["Outcome"]) for row in rows] == [(key, "unknown") for key in lost]


def test_a_batch_with_several_outcomes_splits_its_amount_until_it_is_purged(open_report):
    with Server([{"is": "ok"}, {"is": "bad"}, {"is": "ok"}]) as server:
        summary = paying(server, 3, post={"results": EACH}).run()
    before = cells(open_report(summary).locator(".outcomes"))
    o.Run(summary.run).purge()
    after = cells(open_report(summary).locator(".outcomes"))

    assert [row[2] for row in before] == ["4,002.00", "2,001.00", "6,003.00"]
    assert [(row[0], row[2]) for row in after[:3]] == [
        ("accepted", ""),
        ("rejected", ""),
        ("partial", "6,003.00"),
    ]


def test_a_saved_key_or_reason_is_no_formula(open_report):
    with Server(Answer(400, "=2+2")) as server:
        load = o.BatchLoop("Pay", items=[{"id": "=1+1"}], key="item.id", steps=[o.Http("Post", body="batch")])
        page = open_report(o.Flow("pay", connections={"bank": server.url}, steps=[load]).run())
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save as CSV").click()

    assert saved.value.path().read_text("utf-8-sig").splitlines()[1].startswith("'=1+1,rejected,")


def test_records_that_a_person_vouched_for_are_said_to_be_at_the_top(open_report):
    with Server(200, DROP) as server:
        flow = paying(server, 60, size=30)
        summary = flow.run()
        o.Run(summary.run).settle(delivered=True)
        settled = open_report(summary)
        resumed = open_report(flow.resume(summary.run))

    for page in (settled, resumed):
        expect(page.locator("h1")).to_have_text("60 of 60 records accepted")
        expect(page.locator("#verdict")).to_contain_text(
            f"{getpass.getuser()} settled 30 records as delivered on 20"
        )
    expect(settled.locator("#verdict")).to_contain_text("has not been resumed")
    expect(resumed.locator("#verdict")).not_to_contain_text("has not been resumed")


def test_a_record_in_an_inner_loop_has_one_answer_and_back_returns_from_there(open_report):
    with Server(200, DROP, 200) as server:
        each = o.Loop(
            "Each",
            items="batch.items",
            key="item.id",
            on_failure="continue",
            steps=[o.Http("Post", body="item")],
        )
        outer = o.BatchLoop("Pay", items=[{"id": f"E-{n}"} for n in range(1, 4)], key="item.id", steps=[each])
        page = open_report(o.Flow("pay", connections={"bank": server.url}, steps=[outer]).run())

    expect(page.locator("h1")).to_have_text("1 record unknown")
    expect(page.locator("#records")).not_to_contain_text("3 unknown")
    assert [row[:2] for row in cells(page.locator("#found-records"))] == [
        ["E-2", "unknown"],
        ["E-1", "accepted"],
        ["E-3", "accepted"],
    ]
    page.get_by_role("button", name="Pay/1", exact=True).click()
    page.get_by_role("button", name="Pay/1/Each", exact=True).click()
    expect(page.get_by_label("Search")).to_have_value("Pay/1/Each/")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")


def test_a_filtered_key_is_found_with_its_own_outcome_before_similar_keys(open_report):
    with Server() as server:
        page = open_report(paying(server, 101, size=7, filter='item.id != "E-10"').run())

    page.get_by_label("Search").fill("e-10")
    found = [row[:2] for row in cells(page.locator("#found-records"))]
    assert found == [["E-10", "filtered"], ["E-100", "accepted"], ["E-101", "accepted"]]
    expect(page.locator(".opener")).to_have_count(0)
    page.get_by_label("Search").fill("Batch 15")
    expect(page.locator(".opener")).to_have_text(["Pay/15"])


def test_a_childs_id_finds_its_batch(open_report, samples):
    with o.Sandbox() as sandbox:
        summary = o.load(samples / "import-applicants/flow.yaml").run(sandbox=sandbox)
    page = open_report(summary)

    page.get_by_label("Search").fill(o.Run(summary.run).batch(2).children[0].id)
    expect(page.locator(".opener")).to_have_text(["Load/2"])


def test_the_top_says_what_waits_for_how_much_and_until_when_and_then_who_refused(open_report, cli):
    with Server() as server:
        flow = paying(server, 3, o.Approval("Release", message="Pay January?", deadline="1d"))
        paused = flow.run()
        waiting = open_report(paused, **PHONE)
        cli("reject", paused.run)
        refused = open_report(flow.resume(paused.run))

    expect(waiting.locator("h1")).to_have_text("Waiting for an approval")
    asked = waiting.get_by_text("“Pay January?” has waited")
    expect(asked).to_be_in_viewport(ratio=1)
    expect(asked).to_contain_text("UTC, and is open until 20")
    expect(asked).to_contain_text("It holds up 3 records (6,003.00).")
    expect(refused.locator("h1")).to_contain_text(f"Approval refused by {getpass.getuser()}")
    refused.emulate_media(media="print")
    expect(refused.locator("#decisions td").nth(2)).to_have_text("Refused", use_inner_text=True)


def test_a_run_that_is_still_going_does_not_say_that_it_ended(open_report, tmp_path):
    def report_meanwhile(request):
        o.write_report("last", tmp_path / "going.html")
        return 200

    with Server(report_meanwhile) as server:
        paying(server, 2).run()

    page = (tmp_path / "going.html").read_text("utf-8")
    assert ("the run ended" in page, "the request is on its way" in page) == (False, True)


@pytest.mark.parametrize("medium", ["phone", "print"])
def test_every_failed_key_and_its_reason_can_be_read(open_report, medium):
    with Server(Answer(400, "the cost centre is closed")) as server:
        summary = paying(server, 108, size=4, on_failure="continue").run()
    page = open_report(
        summary, **(PHONE if medium == "phone" else {"viewport": {"width": 690, "height": 900}})
    )
    if medium == "print":
        page.emulate_media(media="print")
        expect(page.locator("#failed tbody tr:visible")).to_have_count(108)

    expect(page.locator("#problems tbody tr")).to_have_count(1)
    expect(page.locator("#problems tbody")).to_contain_text("108HTTP 400: the cost centre is closed")
    beyond_the_edge = """[...document.querySelectorAll("td, .badge, .message")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth).length"""
    assert page.evaluate(beyond_the_edge) == 0


def test_a_newcomer_meets_no_private_words(open_report):
    with Server(200, DROP) as server:
        page = open_report(paying(server, 8, size=2, expect={"count": 8, "sum": "16008"}).run())
    page.get_by_role("button", name="Pay/2", exact=True).click()
    expect(page.locator(".inside")).to_be_visible()

    shown = page.locator("body").inner_text()
    assert [
        word for word in ("`", "Passes", "Known by", "no write", "in doubt", "16008") if word in shown
    ] == []
    assert "The amounts added up to the control total, 16,008.00." in shown


def test_the_last_reconciliation_is_shown_with_what_it_found(open_report, cli, write):
    with Server() as server:
        summary = paying(server, 3).run()
    held = write("held.json", '[{"id": "E-1", "pay": "2001.00"}, {"id": "E-2", "pay": "2100.00"}]')
    assert cli("reconcile", summary.run, "--against", held).returncode == 1

    page = open_report(summary)
    expect(page.locator("#verdict")).to_contain_text("1 matched, 1 missing, 1 different, 0 extra")
    expect(page.locator("#reconciliation")).to_contain_text("differentE-2")
    expect(page.locator("#reconciliation")).not_to_contain_text("2100.00")
    expect(page.locator("h1")).to_have_text("1 record missing and 1 record different at the destination")
    expect(page.locator("#verdict")).not_to_contain_text("succeeded")
    expect(page.locator("#problems")).to_contain_text("1 record missing")


def test_a_reconciliation_names_its_one_step_and_says_when_more_was_sent_since(open_report, write):
    with Server(200, 200, 400, 200) as server:
        steps = [o.Http(name, url=f"/{name}", body="batch") for name in ("Bank", "Books")]
        load = o.BatchLoop("Pay", items=[{"id": "A"}, {"id": "B"}], key="item.id", size=1, steps=steps)
        flow = o.Flow("pay", connections={"bank": server.url}, steps=[load])
        summary = flow.run()
        o.reconcile_run(summary.run, write("held.json", '[{"id": "A"}]'), step="Bank")
        before = open_report(summary)
        after = open_report(flow.retry(summary.run))

    expect(before.locator("#verdict")).to_contain_text("Step Bank alone was reconciled")
    expect(before.locator("#verdict")).not_to_contain_text("sent more since")
    expect(after.locator("#verdict")).to_contain_text("sent more since")


def test_an_inner_loop_shows_the_outer_loops_keys_and_amounts(open_report):
    with Server(200, DROP, 200) as server:
        each = o.Loop("Each", items="batch.items", on_failure="continue", steps=[o.Http("Post", body="item")])
        items = [{"id": f"E-{n}", "pay": 1000 * n} for n in range(1, 4)]
        outer = o.BatchLoop("Pay", items=items, key="item.id", sum="item.pay", steps=[each])
        page = open_report(o.Flow("pay", connections={"bank": server.url}, steps=[outer]).run())

    expect(page.locator("#verdict")).to_contain_text("2 accepted (4,000), 1 unknown (2,000)")
    found = [row[:2] for row in cells(page.locator("#found-records"))]
    assert found == [["E-2", "unknown"], ["E-1", "accepted"], ["E-3", "accepted"]]


@pytest.mark.parametrize(
    ("answers", "said"), [([], "no answer by the deadline"), (["approve"], "approved too late")]
)
def test_an_approval_that_missed_its_deadline_is_nowhere_shown_as_approved(tmp_path, answers, said):
    flow = o.Flow("payroll", steps=[o.Approval("Release", deadline="1ms")])
    run = flow.run(clock=FakeClock(0)).run
    for _ in answers:
        o.Run(run).answer("approval", None, None)
    assert flow.resume(run).status == "failed"

    page = o.write_report(run, tmp_path / "report.html").read_text("utf-8").lower()
    assert (page.count(f">{said}<"), page.count(">approved<")) == (2, 0)
