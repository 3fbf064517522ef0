import pytest
from loads import posting
from servers import DROP, Answer, Server

import orchestrate as o

expect = pytest.importorskip("playwright.sync_api").expect


def listed(page):
    return page.locator(".opener").all_inner_texts()


def opened(page, address):
    page.get_by_role("button", name=address, exact=True).click()
    return page.locator(".inside")


@pytest.fixture
def mixed():
    """Batch 1 is accepted at its second attempt, 2 is rejected and 3 is unknown."""
    with Server(429, 200, Answer(400, "cost centre is closed"), DROP) as server:
        return posting(server, 6, 2, key='"E-" + item.id.toString()', on_failure="continue").run()


def test_batches_are_filtered_by_outcome_and_found_by_a_records_key(open_report, mixed):
    page = open_report(mixed)
    assert listed(page) == ["Load/1", "Load/2", "Load/3"]

    page.get_by_role("radio", name="unknown").check()
    assert listed(page) == ["Load/3"]

    page.get_by_role("radio", name="any").check()
    page.get_by_label("Search").fill("e-4")
    assert listed(page) == ["Load/2"]
    expect(opened(page, "Load/2").locator("tbody tr").first).to_contain_text("E-4rejected")


def test_the_browser_works_by_keyboard(open_report, mixed):
    page = open_report(mixed)

    for key in ("/", "Tab", "ArrowRight", "ArrowRight", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    assert listed(page) == ["Load/2"]
    expect(page.locator(".inside")).to_contain_text("cost centre is closed")
    page.keyboard.press("Space")
    expect(page.locator(".inside")).to_have_count(0)


def test_a_batch_shows_each_attempt(open_report, mixed):
    inside = opened(open_report(mixed), "Load/1")

    expect(inside).to_contain_text("429try again")
    expect(inside).to_contain_text("200delivered")


def test_a_batch_shows_its_child_run_and_the_imports_messages(open_report, samples, write):
    source = write(
        "a.csv", "id,first_name,last_name,email,country\nA-1,Bo,Tan,b@example.com,US\nA-2,Bo,Eze,no,US\n"
    )
    with o.Sandbox() as sandbox:
        summary = o.load(samples / "import-applicants/flow.yaml").run({"source": source}, sandbox=sandbox)

    inside = opened(open_report(summary, contents=True), "Load/1")

    expect(inside).to_contain_text("'no' is not a valid email address")
    expect(inside).to_contain_text(f"Load/1/Send{summary.run}.")
    expect(inside.locator("pre")).to_contain_text("<wd:Import_Applicant_Request")


def test_the_essentials_need_no_script(open_report, mixed):
    page = open_report(mixed, java_script_enabled=False)

    expect(page.locator("h1")).to_have_text("2 records unknown, 2 records rejected")
    expect(page.get_by_role("img", name="6 read")).to_be_visible()
    expect(page.locator("#batches tbody .badge")).to_have_text(["accepted", "rejected", "unknown"])
    expect(page.locator("#listing")).to_be_visible()
    expect(page.locator("#browser")).to_be_hidden()


def test_it_is_dark_on_a_dark_screen_and_prints_light_with_no_filter_applied(open_report, mixed):
    page = open_report(mixed, color_scheme="dark")
    page.get_by_role("radio", name="unknown").check()
    expect(page.locator("h1")).to_have_css("color", "rgb(231, 235, 240)")

    page.emulate_media(media="print")

    expect(page.locator("h1")).to_have_css("color", "rgb(24, 32, 43)")
    expect(page.locator("#browser")).to_be_hidden()
    expect(page.locator("#batches tbody tr:visible")).to_have_count(3)


def test_hostile_text_stays_text(open_report):
    with Server(lambda request: Answer(400, request.json[0]["id"])) as server:
        hostile = [
            "</script><script>alert(1)</script>",
            f'"><img src="{server.url}/seen" onerror="alert(2)">',
            "</title></style></svg><!-- $script ${style} &amp;",
            "\u202eright to left\x1b[31m",
        ]
        steps = [o.Log("Say", message="{{ batch.first.id }}", level="error"), o.Http("Post", body="batch")]
        rules = {"key": "item.id", "group_by": "item.id", "locale": "C", "on_failure": "continue"}
        load = o.BatchLoop("Load", items=[{"id": text} for text in hostile], steps=steps, **rules)
        summary = o.Flow("hostile", connections={"server": {"url": server.url}}, steps=[load]).run()

        page = open_report(summary, contents=True)
        for number in range(1, 5):
            opened(page, f"Load/{number}")
        expect(page.locator(".inside")).to_have_count(4)

    for text in (*hostile[:3], r"\u202eright to left\u001b[31m"):
        for place in ("#problems", "#listing", "#results"):
            expect(page.locator(place)).to_contain_text(text)
    assert page.locator("img, script:not([type])").count() == 0
    assert [request.method for request in server.requests] == ["POST"] * 4


def test_a_loop_that_ran_many_times_is_added_up_and_reached_from_its_outer_batch(open_report):
    orders = [{"lines": [{"id": f"{order}-{line}"} for line in range(3)]} for order in range(1, 13)]
    with Server(200) as server:
        lines = o.BatchLoop("Lines", items="item.lines", size=2, steps=[o.Http("Post", body="batch")])
        flow = o.Flow(
            "orders",
            connections={"server": {"url": server.url}},
            steps=[o.Loop("Orders", items=orders, steps=[lines])],
        )
        page = open_report(flow.run())

    expect(page.locator("h1")).to_have_text("36 of 36 records accepted")
    expect(page.locator("#records article")).to_have_count(2)
    expect(page.locator("#records h3").last).to_contain_text("ran 12 times")
    opened(page, "Orders/1").get_by_role("button", name="Orders/1/Lines").click()
    assert listed(page) == ["Orders/1/Lines/1", "Orders/1/Lines/2"]


def test_a_record_that_was_set_aside_is_found_too(open_report):
    items = [{"id": "A", "pay": "1"}, {"id": "B", "pay": "none"}]
    load = o.BatchLoop("Load", items=items, key="item.id", sum="item.pay", skip_invalid=True)
    page = open_report(o.Flow("pay", steps=[load]).plan())

    page.get_by_label("Search").fill("b")

    expect(page.get_by_role("status")).to_contain_text("Exact matches: 1.")
    expect(page.locator("#found-records tbody tr").first).to_contain_text("Binvalid")


def test_ten_thousand_batches_make_a_small_page_and_all_can_be_reached(open_report):
    items = [{"id": f"E-{number}", "unit": f"U-{number:05}"} for number in range(1, 10_001)]
    load = o.BatchLoop("Load", items=items, key="item.id", group_by="item.unit")
    page = open_report(o.Flow("many", steps=[load]).plan())

    assert page.locator("*").count() < 2500
    page.locator("#found-batches").get_by_role("button", name="Last").click()
    assert listed(page)[-1] == "Load/10000"
    page.get_by_label("Search").fill("U-09876")
    expect(opened(page, "Load/9876")).to_contain_text("E-9876")
