import random
from decimal import Decimal

import pytest
from servers import Answer, Server

import orchestrate
from orchestrate import Flow, FlowError, InputError

LAYOUT = """
    header: [{value: H}, {name: paid, date: ddMMyyyy}]
    detail: [{value: D}, {name: name, width: 6}, {name: pay, width: 7, decimals: 2, sign: trailing}, {name: note, width: 3}]
    trailer: [{value: T}, {name: lines, width: 2, count: lines}, {name: total, width: 8, sum: pay, sign: leading}]
"""  # noqa: E501
FILE = "H29012027\nDJörg  012050+abc\nDAna   000125-   \nT04+0011925\n"
STAFF = [
    {"name": "Jörg", "pay": "120.50", "note": "abc"},
    {"name": "Ana", "pay": Decimal("-1.25"), "note": None},
]


@pytest.fixture
def layout(write):
    return write("layout.yaml", LAYOUT)


def written(layout, records, fields=("name", "pay", "note"), **values):
    file = {"layout": layout, "fixed": {name: f"item.{name}" for name in fields}, "values": values}
    steps = [{"loop": "Each", "items": records, "aggregate": {"file": file}}]
    return Flow("write", steps=steps, outputs={"file": "data.Each.file"}).run()


def test_one_layout_writes_a_file_and_reads_it_back(layout, write):
    assert written(layout, STAFF, paid='"2027-01-29"').outputs["file"].text == FILE
    source = orchestrate.read(write("pay.txt", FILE), layout=layout)
    assert [dict(row) for row in source] == [
        {"name": "Jörg", "pay": Decimal("120.50"), "note": "abc", "paid": "2027-01-29"},
        {"name": "Ana", "pay": Decimal("-1.25"), "note": "", "paid": "2027-01-29"},
    ]
    assert dict(source.trailer[0]) == {"lines": 4, "total": Decimal("119.25")}


def test_no_records_give_the_header_and_the_trailer(layout, write):
    assert written(layout, [], paid='"2027-01-29"').outputs["file"].text == (
        text := "H29012027\nT02+0000000\n"
    )
    assert list(orchestrate.read(write("pay.txt", text), layout=layout)) == []


@pytest.mark.parametrize(
    ("field", "lines"),
    [
        ("sign: leading", ["+001230", "-000005"]),
        ("sign: minus", ["0001230", "-000005"]),
        ("sign: trailing", ["001230+", "000005-"]),
        ("sign: overpunch", ["000123{", "000000N"]),
        ("sign: minus, point: true, fill: ' '", ["  12.30", "  -0.05"]),
    ],
)
def test_each_kind_of_sign_is_written_and_read_exactly(write, field, lines):
    layout = write("layout.yaml", f"detail: [{{name: pay, width: 7, decimals: 2, {field}}}]")
    chance = random.Random(1)
    amounts = [
        Decimal("12.3"),
        Decimal("-0.05"),
        *(Decimal(chance.randint(-9999, 9999)) / 100 for _ in range(50)),
    ]
    file = written(layout, [{"pay": amount} for amount in amounts], ["pay"]).outputs["file"]
    assert file.text.splitlines()[:2] == lines
    assert [row.pay for row in file.records()] == amounts


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            {"name": "Annette"},
            'record 2: the "name" in columns 2-7: it needs 7 characters, but its width is 6',
        ),
        ({"name": "A\nB"}, "line break"),
        ({"name": "Łucja"}, "cp1252 has no 'Ł'"),
        ({"pay": "10000.00"}, "it needs 8 characters"),
        ({"pay": "1.255"}, "more than 2 decimals"),
        ({"pay": ""}, "it is empty"),
        ({"pay": "many"}, 'record 2: the field "pay"'),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(write, change, said):
    layout = write("layout.yaml", LAYOUT + "    encoding: cp1252\n")
    summary = written(layout, [STAFF[0], STAFF[1] | change], paid='"2027-01-29"')
    assert (summary.status != "succeeded", summary.outputs) == (True, {})
    assert said in summary.errors[0].message


def test_an_amount_with_two_readings_is_not_written_on_a_guess(write):
    layout = write("l.yaml", "detail: [{name: pay, width: 6, decimals: 2}]")
    summary = written(layout, orchestrate.read(write("a.csv", "id;pay\n1;1.200\n2;2.500\n")), ["pay"])
    assert '"1.200" is ambiguous' in summary.errors[0].message
    summary = written(layout, orchestrate.read(write("b.csv", "id;pay\n1;1.200,50\n2;2,50\n")), ["pay"])
    assert summary.outputs["file"].text == "120050\n000250\n"


def test_a_negative_number_needs_a_sign_and_a_total_must_fit_too(write):
    layout = write(
        "l.yaml", "{detail: [{name: pay, width: 2, decimals: 0}], trailer: [{sum: pay, width: 2}]}"
    )
    assert "it is negative" in written(layout, [{"pay": -1}], ["pay"]).errors[0].message
    assert "the trailer's sum in columns 1-2" in written(layout, [{"pay": 60}] * 2, ["pay"]).errors[0].message


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n").encode() + b"\x1a",
        FILE.replace("-   \n", "-\n\n").rstrip().encode("utf-8-sig"),
        FILE.replace("\n", "    \r").encode("utf-16"),
    ],
)
def test_what_editors_and_other_systems_do_to_a_file_changes_nothing(layout, write, saved):
    rows = orchestrate.read(write("pay.txt", saved), layout=layout)
    assert [(row.name, str(row.pay)) for row in rows] == [("Jörg", "120.50"), ("Ana", "-1.25")]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("T04+0011925\n", "", "pay.txt:3: this is not the trailer"),
        ("H29012027\n", "", "pay.txt:1: this is not the header"),
        ("29012027", "30022027", "not a date"),
        ("DAna   000125-   \n", "", "is 4, but the file's lines come to 3"),
        ("012050", "012060", "is 119.25, but the file's lines come to 119.35"),
        ("DAna   ", "DAna  ", 'record 2 (line 3): the "pay" in columns 8-14: it is not a number'),
        ("DAna", "XAna", 'it is not "D"'),
        ("DAna   ", "DAna\t", "a tab"),
        ("abc", "abcd", "the line has 18 characters, but its layout has 17"),
        ("Jörg  ", "Jörg ", "`widths: bytes`"),
        (FILE, "", "it ends before its header"),
    ],
)
def test_a_file_that_breaks_its_layout_or_its_totals_is_refused(layout, write, old, new, said):
    with pytest.raises(InputError) as raised:
        list(orchestrate.batches(orchestrate.read(write("pay.txt", FILE.replace(old, new)), layout=layout)))
    assert said in str(raised.value)


def test_widths_may_count_bytes(write):
    file = written(write("layout.yaml", LAYOUT + "    widths: bytes\n"), STAFF, paid='"2027-01-29"').outputs[
        "file"
    ]
    assert file.text == FILE.replace("Jörg  ", "Jörg ")
    assert [row.name for row in file.records()] == ["Jörg", "Ana"]


def test_rejects_keep_their_lines_and_load_again_once_corrected(cli, layout, write, tmp_path):
    write("in/a.txt", FILE.replace("000125-", "0001X5-"))
    write("in/b.txt", "H01022027\nDZoë   000100+\nT03+0000100\n")
    with Server({}, Answer(400, "closed")) as server:
        options = ["--skip-invalid", "--size", 1, "--post", server.url, "--rejects", "rejects.txt"]
        cli("batch", "in", "--layout", "layout.yaml", *options)
    (rejects,) = tmp_path.glob("rejects.*")
    text = rejects.read_text("utf-8")
    assert "line 3: a.txt: " in text
    rejects.write_text(text.replace("0001X5-", "000125-"), "utf-8")
    assert [(row.name, str(row.pay), row.paid) for row in orchestrate.read(rejects, layout=layout)] == [
        *(("Ana", "-1.25", "2027-01-29"), ("Zoë", "1.00", "2027-02-01"))
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("detail: [{name: a, widht: 3}]", 'Did you mean "width"'),
        ("detail: [{name: a}]", "detail, field a: give its width"),
        ("detail: [{name: a, width: x}]", r"detail\[0\].width"),
        ("detail: [{name: a, width: 3, sign: leading}]", "Give its decimals"),
        ("detail: [{name: a, date: ddMMyy}]", "yyyy, MM and dd"),
        ("{detail: [{name: a, width: 3}], trailer: [{sum: a, width: 3}]}", 'no number "a"'),
        ("{detail: [{name: a, width: 3}], encoding: klingon}", "not an encoding"),
        ("detail: [", "not a layout"),
        ("", "not a layout"),
    ],
)
def test_a_wrong_layout_is_refused(write, text, said):
    with pytest.raises(FlowError, match=said):
        orchestrate.read(write("pay.txt", "abc"), layout=write("layout.yaml", text))


def test_a_flow_must_give_just_the_fields_of_its_layout(layout):
    with pytest.raises(FlowError, match=r'takes no "nam". Did you mean "name"'):
        written(layout, STAFF, ["nam", "pay", "note"], paid='"2027-01-29"')
    with pytest.raises(FlowError, match="give a value for paid, under values"):
        written(layout, STAFF)


def test_the_sample_s_file_reads_back_to_its_workbook_s_total(cli, samples, tmp_path):
    folder = samples / "vendor-file"
    cli("run", folder / "flow.yaml", "--out", "out")
    assert (
        (tmp_path / "out/deductions.txt").read_bytes().endswith(b"T00000500000153785+" + b" " * 20 + b"\r\n")
    )
    back = cli("batch", "out/deductions.txt", "--layout", folder / "layout.yaml", "--sum", "item.amount")
    assert "sum 1537.85" in back.stdout
    assert "sum 1537.85" in cli("batch", folder / "deductions.xlsx", "--sum", "item.Amount").stdout
