"""A record that a step finds wanting ends as one that a fold finds wanting does."""

import pytest
from servers import Server

import orchestrate as o

pytestmark = pytest.mark.in_process

TEXT = '{"id": {{item.id}}, "amt": {{item.amt.toNumber()}}}'
SOURCES = {
    "pay.csv": ("id,amt\nA,5\nB,BAD\nC,BAD\n", ""),
    "pay.json": (
        '{"rows": [{"id": "A", "amt": "5"}, {"id": "B", "amt": "BAD"}, {"id": "C", "amt": "BAD"}]}',
        "$.rows[*]",
    ),
    "pay.xml": (
        "<all><p><id>A</id><amt>5</amt></p><p><id>B</id><amt>BAD</amt></p><p><id>C</id><amt>BAD</amt></p></all>",
        "/all/p",
    ),
}


@pytest.fixture(params=["step", "fold"])
def load(request, write):
    with Server(lambda received: 422 if received.json["amt"] == 13 else {}) as server:

        def load(content, name="pay.csv", path="", **options):
            options |= {
                "items": f"inputs.source.iterator({path and repr(path)})".replace("'", '"'),
                "key": "item.id",
            }
            if request.param == "step":
                loop = o.Loop("L", steps=[o.Http("Put", url=server.url, text=TEXT)], **options)
            else:
                put, fold = (
                    o.Http("Put", url=server.url, body="batch"),
                    {"format": "json", "item": TEXT, "header": "", "footer": ""},
                )
                loop = o.BatchLoop("L", size=1, fold=fold, steps=[put], **options)
            server.requests.clear()
            flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop])
            return flow.run({"source": write(name, content)}), [each.json["id"] for each in server.requests]

        yield load


def rejects_of(summary):
    with open(summary.reject_files[0], encoding="utf-8-sig") as file:
        return file.read()


@pytest.mark.parametrize("name", SOURCES)
def test_its_reject_file_can_be_corrected_and_loaded(load, name):
    content, path = SOURCES[name]
    first, _ = load(content, name, path, skip_invalid=True)
    second, sent = load(rejects_of(first).replace("BAD", "7"), name, path, skip_invalid=True)
    assert (second.status, sent) == ("succeeded", ["B", "C"])


def test_a_reject_file_keeps_its_header_when_other_records_are_skipped(load):
    load("id,amt\nA,5\n", skip_unchanged=True)
    second, _ = load("id,amt\nA,5\nB,13\n", skip_unchanged=True)
    assert load(rejects_of(second).replace(",13", ",14"), skip_unchanged=True)[1] == ["B"]


@pytest.mark.parametrize(("expect", "code"), [({"sum": 30}, "wrong_sum"), ({"at_least": 2}, "too_few")])
def test_it_no_longer_counts_towards_what_is_expected(load, expect, code):
    summary, sent = load("id,amt,net\nA,5,10\nB,BAD,20\n", skip_invalid=True, sum="item.net", expect=expect)
    assert (summary.errors[0].code, sent) == (code, [])


def test_records_that_are_skipped_as_delivered_still_count_towards_it(load):
    options = {"skip_invalid": True, "skip_unchanged": True, "sum": "item.net"}
    load("id,amt,net\nA,5,10\n", **options)
    content = "id,amt,net\nA,5,10\nB,BAD,0\nC,6,20\n"
    assert load(content, expect={"sum": 30, "at_least": 2}, **options)[1] == ["C"]


def test_it_is_not_gone_from_the_source(load):
    load("id,amt\nA,5\nB,6\nC,7\n", skip_invalid=True, skip_unchanged=True)
    summary, _ = load("id,amt\nA,5\nB,BAD\n", skip_invalid=True, skip_unchanged=True)
    assert (summary.loops[0].invalid, summary.loops[0].changes.gone) == (1, 1)


@pytest.mark.parametrize("amounts", [('"1.250,50"', "1.200"), ("$5", "€5"), ("1.200.300", "2.5")])
def test_a_column_that_mixes_marks_or_currencies_stops_the_run(load, amounts):
    summary, sent = load("id,amt\nA,{}\nB,{}\n".format(*amounts))
    assert ("the column mixes" in summary.errors[0].message, sent) == (True, [])


def test_without_skip_invalid_the_error_names_the_record_and_the_way_on(load):
    summary, sent = load("id,amt\nA,5\nB,BAD\n")
    [(_, message)] = summary.errors
    assert ("pay.csv" in message, "record 2" in message, sent) == (True, True, [])
