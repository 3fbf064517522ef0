"""Records that a loop only folds count as the later step that sends them did."""

import json

import pytest
from exports import builder as b
from exports.builder import E
from servers import Server

import orchestrate

PARCELS = b.template("In", "<All>" + "".join(f"<P><Id>parcel-{n}</Id></P>" for n in range(1, 5)) + "</All>")
ITEMS = 'data.In.message.iterator("/All/P")'
ID = 'data.Rows.item.stringAtXPath("/P/Id")'
BUT_THE_FIRST = "data.Rows.itemNumber != 1"
AS_JSON = f's"""{{"id": "${{{ID}}}"}}""".asJSON()'
FOLDS = [
    b.xml_fold("xml", "data.Rows.item", "<Ps>", "</Ps>", when=BUT_THE_FIRST),
    b.fold("Json", "json", AS_JSON, when=BUT_THE_FIRST),
    b.fold("String", "ids", ID, when=BUT_THE_FIRST),
    b.fold("ZipArchive", "zip", "data.Rows.item", when=BUT_THE_FIRST, path=E(ID)),
]
ROWS = b.loop("Rows", ITEMS, folds=FOLDS)
FOLDED = 'data.Rows.xml.iterator("/Ps/P")'


def post(source):
    return b.request("Post", 'intsys.stringAttributeValue("Url")', b.existing(source), "SendHttpRequest")


@pytest.fixture
def tally(write):
    def tally(*nodes, answers=({},) * 4):
        with Server(*answers) as server:
            write("tenant.yaml", json.dumps({"attributes": {"Url": server.url}}))
            summary = orchestrate.load(write("Main.orchestration", b.export("Main", PARCELS, *nodes))).run()
        assert server.requests, summary.errors
        tally.summary = summary
        loop = summary.loop("Rows")
        return loop.accepted, loop.rejected, loop.unknown, loop.not_sent

    return tally


@pytest.mark.parametrize(
    "body",
    [
        "data.Rows.xml.beautifyXML(2)",
        "data.Rows.xml.convertToJson()",
        "data.Rows.xml.toString().escapeXml()",
        "data.Rows.xml.base64encode()",
        "data.Rows.xml.gzip()",
        'data.Rows.xml.iterator("/Ps/P").mkString("")',
        "data.Rows.json.convertToXml()",
        "data.Rows.json.toString().escapeToJsonString()",
        'data.Rows.ids.mkString(";")',
        "data.Rows.ids.toJsonArray()",
        "data.Rows.zip",
    ],
)
def test_a_fold_is_known_in_another_form(tally, body):
    assert tally(ROWS, post(body)) == (3, 0, 0, 1)


@pytest.mark.parametrize(
    ("body", "status", "sent"),
    [('data.Rows.batch.stringAtXPath("//Id")', "invalid", 0), ("data.Rows.batch", "succeeded", 2)],
)
def test_a_batch_is_not_accepted_for_its_first_value_alone(write, body, status, sent):
    export = b.export("Main", PARCELS, b.batch_loop("Rows", ITEMS, b.by_size(2), [post(body)]))
    with Server({}) as server:
        write("tenant.yaml", json.dumps({"attributes": {"Url": server.url}}))
        summary = orchestrate.load(write("Main.orchestration", export)).run()
    assert (summary.status, len(server.requests)) == (status, sent)


@pytest.mark.parametrize("body", ["data.Rows.ids.size().toString()", '"done"'])
def test_a_write_about_a_fold_does_not_carry_it(tally, body):
    assert tally(ROWS, post(body)) == (0, 0, 0, 4)


@pytest.mark.parametrize(
    "body",
    [
        "data.Rows.ids.get(0)",
        "data.Rows.xml.toString().upperCase()",
        'data("Rows", "ids").get(1)',
        "data.T.message",
    ],
)
def test_a_write_that_picks_or_changes_values_leaves_them_unknown_and_the_run_succeeds(tally, body):
    picked = b.template("T", '<Id>{{data.Rows.xml.stringAtXPath("/Ps/P[2]/Id")}}</Id>')
    assert tally(ROWS, picked, post(body)) == (0, 0, 3, 1)
    assert tally.summary.status == "succeeded"
    assert [each.code for each in tally.summary.warnings].count("not_traced") == 1


def test_a_child_may_send_part_of_a_fold(tally, write):
    write("KID.orchestration", b.export("KID", post('documents.get().asXML().stringAtXPath("/Ps/P[1]/Id")')))
    assert tally(ROWS, b.trigger("Go", '"KID"', "data.Rows.xml", "all.xml")) == (0, 0, 3, 1)


def test_a_later_loop_over_part_of_a_fold_leaves_its_records_unknown(tally):
    later = b.loop("Send", 'data.Rows.xml.iterator("/Ps/P[2]")', [post("data.Send.item")])
    assert tally(ROWS, later) == (0, 0, 3, 1)
    assert tally.summary.status == "succeeded"


def test_a_write_that_never_left_leaves_the_fold_unsent(tally):
    assert tally(ROWS, post("data.Rows.ids.get(0)"), answers=(401,)) == (0, 0, 0, 4)


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        (post("data.Rows.xml"), [(3, 0, 0, 1), (0, 3, 0, 1)]),
        (post("data.Rows.ids.get(0)"), [(0, 0, 3, 1), (0, 0, 3, 1)]),
        (b.loop("Send", FOLDED, [post("data.Send.item")]), [(2, 1, 0, 1), (3, 0, 0, 1)]),
    ],
)
def test_a_fold_inside_another_loop_is_followed_in_each_pass(tally, inside, expected):
    tally(b.loop("Outer", "range(1, 3)", [ROWS, inside]), answers=({}, 422, {}, {}, {}, {}))
    loops = [loop for loop in tally.summary.loops if loop.name == "Rows"]
    assert [(loop.accepted, loop.rejected, loop.unknown, loop.not_sent) for loop in loops] == expected


def test_a_fold_of_inner_folds_hands_its_outcome_to_their_records(tally):
    outer = b.loop("Outer", "range(1, 3)", [ROWS], folds=[b.xml_fold("all", "data.Rows.xml", "<A>", "</A>")])
    assert tally(outer, post("data.Outer.all")) == (3, 0, 0, 1)
    assert tally.summary.loop("Outer").accepted == 2


def test_a_write_in_a_later_loop_carries_a_whole_fold(tally):
    assert tally(ROWS, b.loop("Try", "range(1, 2)", [post("data.Rows.xml")])) == (3, 0, 0, 1)


def test_a_subflow_or_a_child_sends_a_fold(tally, write):
    write("Sub.suborchestration", b.subflow("Sub", {"all": None}, {}, post("data.start.all")))
    assert tally(ROWS, b.call("Call", "Sub", all="data.Rows.xml")) == (3, 0, 0, 1)
    write("KID.orchestration", b.export("KID", post("documents.get()")))
    assert tally(ROWS, b.trigger("Go", '"KID"', "data.Rows.xml", "all.xml")) == (3, 0, 0, 1)


def test_a_childs_loop_sends_the_records_of_a_fold(tally, write):
    each = b.loop("Send", 'documents.get().asXML().iterator("/Ps/P")', [post("data.Send.item")])
    write("KID.orchestration", b.export("KID", each))
    trigger = b.trigger("Go", '"KID"', "data.Rows.xml", "all.xml")
    assert tally(ROWS, trigger, answers=({}, 422, {})) == (2, 1, 0, 1)


@pytest.mark.parametrize(
    "items", [FOLDED, "data.Rows.ids.iterator()", 'data.Rows.xml.wrapSoapV11().iterator("//P")']
)
def test_a_later_loop_gives_each_record_its_own_outcome(tally, items):
    later = b.loop("Send", items, [post("data.Send.item.toString()")])
    assert tally(ROWS, later, answers=({}, 422, {})) == (2, 1, 0, 1)


def test_records_that_are_folded_twice_count_in_the_first_loop_too(tally):
    again = b.loop("Again", FOLDED, folds=[b.text_fold("text", "data.Again.item.toString().upperCase()")])
    assert tally(ROWS, again, post("data.Again.text")) == (3, 0, 0, 1)


def test_the_records_of_folded_batches_take_their_own_outcomes(tally):
    whole = b.xml_fold("xml", "data.Rows.batch", "<Ps>", "</Ps>")
    batches = b.batch_loop("Rows", ITEMS, b.by_size(3), folds=[whole])
    later = b.loop("Send", 'data.Rows.xml.iterator("//P")', [post("data.Send.item")])
    assert tally(batches, later, answers=({}, 422, {}, {})) == (3, 1, 0, 0)


@pytest.mark.parametrize(("answers", "expected"), [((422, 422), (0, 3, 0, 1)), (({}, 422), (0, 0, 3, 1))])
def test_records_that_cannot_be_paired_are_not_called_unsent(tally, answers, expected):
    cut = b.values("Cut", {"pages": 'data.Rows.xml.iterator("/Ps/P", 2, "<B>", "</B>")'})
    later = b.loop("Send", "data.Cut.pages", [post("data.Send.item")])
    assert tally(ROWS, cut, later, answers=answers) == expected


@pytest.mark.parametrize(
    "pages", ['data.Rows.xml.iterator("/Ps/P", 2, "<B>", "</B>")', 'data.Rows.json.iterator("$[*]", 2)']
)
def test_records_that_are_sent_so_many_at_a_time_take_their_own_outcomes(tally, pages):
    later = b.loop("Send", pages, [post("data.Send.item")])
    assert tally(ROWS, later, answers=({}, 422)) == (2, 1, 0, 1)
    assert (tally.summary.loop("Send").read, tally.summary.loop("Send").rejected) == (3, 1)


def test_records_that_are_not_traced_are_explained_wherever_they_show(tally, cli, tmp_path):
    tally(ROWS, post("data.Rows.ids.get(0)"))
    for command in (["settle", "--resend"], ["settle", "--record", "2", "--delivered"], ["retry"]):
        assert "Go by that step's own outcome" in cli(*command, tally.summary.run).stderr
    cli("report", tally.summary.run, "--out", str(page := tmp_path / "report.html"))
    assert "Which of them it held is not known" in page.read_text()
    assert "They were sent" not in page.read_text()
    assert "4 read, 3 unknown, 1 not sent" in cli("show", tally.summary.run).stdout


@pytest.mark.parametrize(
    ("body", "expected"),
    [('data.Rows.names.get("parcel-2")', (0, 0, 0, 4)), ("data.Rows.names.toString()", (0, 0, 4, 0))],
)
def test_a_look_up_in_a_folded_map_sends_none_of_its_records(tally, body, expected):
    rows = b.loop("Rows", ITEMS, folds=[b.fold("StringMap", "names", key=E(ID), value=E(ID))])
    assert tally(rows, post(body)) == expected


def test_a_run_says_which_record_a_handler_kept_from_its_write(tally):
    body = [b.check("Sound", BUT_THE_FIRST), post("data.Rows.item")]
    assert tally(b.loop("Rows", ITEMS, body, on_pass=b.handler("ConditionalOutputs"))) == (3, 0, 0, 1)
    [error] = tally.summary.errors
    assert "record 1: not sent: a step failed before its write" in error.message


def test_a_later_loop_over_other_values_is_not_held_up(tally):
    other = b.loop(
        "Other", '"[null, 1]".asJSON().iterator("$[*]")', [post("data.Other.itemNumber.toString()")]
    )
    assert tally(ROWS, other) == (0, 0, 0, 4)


def test_a_log_that_lists_a_skipped_record_does_not_make_it_accepted():
    with Server({}, {}, {}) as server:
        each = {"http": "Send", "method": "POST", "body": "item", "when": 'item.id != "B"'}
        loop = {
            "loop": "Each",
            "items": "inputs.rows",
            "steps": [each],
            "aggregate": {"log": {"json": "item"}},
        }
        steps = [loop, {"http": "Notify", "method": "POST", "url": "log", "body": "data.Each.log"}]
        flow = orchestrate.Flow(
            "f", inputs={"rows": {"type": "any"}}, connections={"c": {"url": server.url}}, steps=steps
        )
        summary = flow.run({"rows": [{"id": name} for name in "ABC"]})
    assert summary.status == "succeeded"
    assert (summary.loops[0].accepted, summary.loops[0].unknown) == (2, 1)


def test_a_body_that_only_starts_as_gzip_does_is_still_sent(tally):
    tally(ROWS, post('("1f8b0800000000000003ff" + data.Rows.xml.toHex()).fromHex()'))
    assert tally.summary.status == "succeeded"
