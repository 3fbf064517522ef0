"""A cell such as 1.200 is never taken as 1.2 just because its column is out of sight."""

import pytest
from openpyxl import Workbook
from servers import Server

import orchestrate as o

COMMAS, POINTS, NEITHER = (f"id;amount\nA;1.200\nB;{other}\n" for other in ("7,25", "7.25", "7"))
FLAT = [
    'item.numberColumnValue("amount")',
    "item.numberColumnValueAtIndex(1)",
    "[item.amount].sum()",
    "[item.amount, 0].max()",
    'item.amount.format("0.000")',
]
NESTED = ['item.rows.sumOf("amount")', "item.rows.get(0).amount.toNumber()"]
IN_A_BLOCK = "{{#each item.rows as r}}{{r.amount.toNumber()}}{{/each}}"
TEMPLATES = [*(f"{{{{{each}}}}}" for each in FLAT + NESTED), IN_A_BLOCK]


@pytest.fixture(params=["fold", "step"])
def first_sent(request, write):
    def first_sent(content, template, **options):
        with Server({}) as server:
            items, read = "inputs.source.iterator()", {"nest_by": "id"} if "rows" in template else {}
            if request.param == "fold":
                put, fold = o.Http("Put", url=server.url, body="batch"), {"format": "text", "item": template}
                loop = o.BatchLoop("L", items=items, size=1, fold=fold, steps=[put])
            else:
                loop = o.Loop("L", items=items, steps=[o.Http("Put", url=server.url, text=template)])
            flow = o.Flow("f", inputs={"source": {"type": "file", "read": read}}, steps=[loop], **options)
            summary = flow.run({"source": write("pay.csv", content)})
        assert server.requests or "is ambiguous" in summary.errors[0].message
        return float(server.requests[0].text.strip('"').replace(",", ".")) if server.requests else None

    return first_sent


@pytest.mark.parametrize("template", TEMPLATES)
def test_it_is_read_as_its_column_shows_or_stops_the_run(first_sent, template):
    assert first_sent(COMMAS, template) in (1200, None)
    assert first_sent(NEITHER, template) is None
    assert first_sent(POINTS, template) == 1.2


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_locale_settles_it_unless_its_column_says_otherwise(first_sent, template):
    assert first_sent(COMMAS, template, locale="de_DE") in (1200, None)
    assert first_sent(COMMAS, template, locale="en_US") in (1200, None)
    assert first_sent(NEITHER, template, locale="en_US") == 1.2


def test_nested_rows_add_up_by_the_locale(first_sent):
    assert first_sent(COMMAS, '{{item.rows.sumOf("amount")}}', locale="de_DE") == 1200


def test_a_comma_separated_file_has_a_decimal_point(first_sent):
    assert first_sent(NEITHER.replace(";", ","), IN_A_BLOCK) == 1.2


@pytest.mark.parametrize(("locale", "total"), [({}, None), ({"locale": "de_DE"}, "1207.25")])
def test_it_stays_in_doubt_after_its_loop(write, locale, total):
    loop = o.Loop("L", items="inputs.source.iterator()", aggregate={"all": {"list": "item.amount"}})
    outputs = {"total": "data.L.all.sum().toString()"}
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop], outputs=outputs, **locale)
    assert flow.run({"source": write("pay.csv", COMMAS)}).outputs.get("total") == total


def test_batches_doubts_it_in_any_of_several_files(write):
    files = [write("a.csv", "id,amount\nC,5\n"), write("b.csv", COMMAS)]
    with pytest.raises(o.InputError, match="is ambiguous"):
        list(o.batches(o.read(files), template="{{[item.amount].sum()}}", format="text"))


@pytest.mark.parametrize(
    ("cells", "total"), [([1.125, "7,25", "1.200"], "1208.375"), ([1.125, "7,25"], "8.375")]
)
def test_no_locale_applies_to_a_workbooks_number_cell(tmp_path, cells, total):
    book = Workbook()
    for row in [("id", "amount"), *zip("ABC", cells, strict=False)]:
        book.active.append(row)
    book.save(tmp_path / "pay.xlsx")
    aggregate = {"total": {"sum": 'item.amount.toNumber("de_DE")'}}
    loop = o.Loop("L", items="inputs.source.iterator()", aggregate=aggregate)
    outputs = {"total": "data.L.total.toString()"}
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop], outputs=outputs)
    assert flow.run({"source": tmp_path / "pay.xlsx"}).outputs == {"total": total}
