"""A cell such as 1.200 is read as its whole column shows, by whatever way it reaches a conversion."""

from contextlib import nullcontext
from decimal import Decimal

import pytest
from openpyxl import Workbook
from servers import Server

import orchestrate as o

COMMAS, POINTS, NEITHER = (f"id;amount\nA;1.200\nB;{other}\n" for other in ("7,25", "7.25", "7"))
FLAT = [
    'item.numberColumnValue("amount")',
    "item.numberColumnValueAtIndex(1)",
    "item[1] * 1",
    "item.amount.trim() * 1",
    "[item.amount].sum()",
    "[item.amount, 0].max()",
    'item.amount.format("0.000")',
]
NESTED = ['item.rows.sumOf("amount")', "item.rows.get(0).amount.toNumber()"]
IN_A_BLOCK = "{{#each item.rows as r}}{{r.amount.toNumber()}}{{/each}}"
AGAIN = {"resend_delivered": True}  # A later server may get the port of an earlier one.
TEMPLATES = [*(f"{{{{{each}}}}}" for each in FLAT + NESTED), IN_A_BLOCK]


@pytest.fixture(params=["fold", "step"])
def first_sent(request, write):
    def first_sent(content, template, **options):
        with Server({}) as server:
            items, read = "inputs.source.iterator()", {"nest_by": "id"} if "rows" in template else {}
            if request.param == "fold":
                put, fold = o.Http("Put", url=server.url, body="batch"), {"format": "text", "item": template}
                loop = o.BatchLoop("L", items=items, size=1, fold=fold, steps=[put], **AGAIN)
            else:
                loop = o.Loop("L", items=items, steps=[o.Http("Put", url=server.url, text=template)], **AGAIN)
            flow = o.Flow("f", inputs={"source": {"type": "file", "read": read}}, steps=[loop], **options)
            summary = flow.run({"source": write("pay.csv", content)})
        assert server.requests or "is ambiguous" in summary.errors[0].message
        return float(server.requests[0].text.strip('"').replace(",", ".")) if server.requests else None

    return first_sent


@pytest.mark.parametrize("template", TEMPLATES)
def test_it_is_read_as_its_column_shows_or_stops_the_run(first_sent, template):
    assert first_sent(COMMAS, template) == 1200
    assert first_sent(NEITHER, template) is None
    assert first_sent(POINTS, template) == 1.2


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_locale_settles_it_unless_its_column_says_otherwise(first_sent, template):
    assert first_sent(COMMAS, template, locale="de_DE") == 1200
    assert first_sent(COMMAS, template, locale="en_US") == 1200
    assert first_sent(NEITHER, template, locale="en_US") == 1.2


@pytest.mark.parametrize(
    "template",
    ["{{item.rows.get(0).amount.toDate()}}", "{{#each item.rows as r}}{{r.amount.toDate()}}{{/each}}"],
)
def test_a_date_in_a_nested_row_has_the_order_of_its_column(first_sent, template):
    template = template.replace("toDate()", 'toDate().format("M")')
    assert first_sent("id;amount\nA;03/04/2027\nB;25/12/2027\n", template) == 4
    assert first_sent("id;amount\nA;03/04/2027\nB;12/25/2027\n", template) == 3
    assert first_sent("id;amount\nA;03/04/2027\nB;12/12/2027\n", template) is None


def test_nested_rows_add_up_by_the_locale(first_sent):
    assert first_sent(COMMAS, '{{item.rows.sumOf("amount")}}', locale="de_DE") == 1200


def test_a_comma_separated_file_has_a_decimal_point(first_sent):
    assert first_sent(NEITHER.replace(";", ","), IN_A_BLOCK) == 1.2


@pytest.mark.parametrize("locale", [{}, {"locale": "de_DE"}])
def test_it_keeps_its_column_after_its_loop(write, locale):
    loop = o.Loop("L", items="inputs.source.iterator()", aggregate={"all": {"list": "item.amount"}})
    outputs = {"total": "data.L.all.sum().toString()"}
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[loop], outputs=outputs, **locale)
    assert flow.run({"source": write("pay.csv", COMMAS)}).outputs.get("total") == "1207.25"


def test_a_later_loop_over_gathered_texts_does_not_read_them_alone(write):
    gather = o.Loop(
        "L",
        items="inputs.source.iterator()",
        filter='item.id == "A"',
        aggregate={"all": {"list": 'item.amount + ""'}},
    )
    again = o.BatchLoop("Again", items="data.L.all", sum="item")
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[gather, again])
    assert '"1.200" is ambiguous' in flow.run({"source": write("pay.csv", COMMAS)}).errors[0].message
    assert flow.run({"source": write("pay.csv", POINTS)}).loops[1].sum == Decimal("1.2")


def test_batches_finds_its_column_in_any_of_several_files(write):
    files = [write("a.csv", "id,amount\nC,5\n"), write("b.csv", COMMAS)]
    (batch,) = o.batches(o.read(files), template="{{[item.amount].sum()}}", format="text")
    assert batch.body.split() == [b"5", b"1200", b"7.25"]
    with pytest.raises(o.InputError, match="is ambiguous"):
        list(o.batches(o.read(files), template='{{[item.amount + ""].sum()}}', format="text"))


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


@pytest.mark.parametrize("amount", ["item.rate", 'item.rate.toNumber("de_DE")', "[item.rate].sum()"])
def test_a_number_cell_is_not_taken_for_a_text_cell_with_the_same_digits(tmp_path, amount):
    book = Workbook()
    for row in [("code", "rate"), ("1.125", 1.125), ("x", 2)]:
        book.active.append(row)
    book.save(path := tmp_path / "pay.xlsx")
    with pytest.raises(o.InputError, match="both a number cell") if "[" in amount else nullcontext():
        assert [batch.sum for batch in o.batches(o.read(path), sum=amount, locale="de_DE")] == [
            Decimal("3.125")
        ]
    (batch,) = o.batches(o.read(path), sum='item.rate.toNumber("en_US")', locale="de_DE")
    assert batch.sum == Decimal("3.125")


@pytest.mark.parametrize("text", ["row(0).toJson().amount", "row(0).toStringList().get(1)"])
def test_a_copy_from_a_table_that_no_loop_reads_is_not_read_alone(write, text):
    outputs = {"n": f"inputs.source.{text} * 1"}
    flow = o.Flow("f", inputs={"source": {"type": "file"}}, steps=[o.Log("L", message=".")], outputs=outputs)
    assert "is ambiguous" in flow.run({"source": write("pay.csv", COMMAS)}).errors[0].message
    assert flow.run({"source": write("pay.csv", POINTS)}).outputs == {"n": Decimal("1.2")}


@pytest.mark.parametrize("kind", ["file", "list"])
@pytest.mark.parametrize("shown", ["850,50", "1.200.000", "-1.850,50 €"])
@pytest.mark.parametrize("in_a_fold", [True, False])
def test_between_commas_a_decimal_comma_counts_even_in_a_record_that_is_left_out(
    write, kind, shown, in_a_fold
):
    rows = [{"id": "A", "amount": "1.200"}, {"id": "B", "amount": shown}]
    cell = f'"{shown}"' if "," in shown else shown
    items = o.read(write("pay.csv", f"id,amount\nA,1.200\nB,{cell}\n")) if kind == "file" else rows
    text, options = "={{item.amount.toNumber()}}", {"items": items, "filter": 'item.id == "A"'}
    with Server({}) as server:
        if in_a_fold:
            put = o.Http("Put", url=server.url, body="batch")
            loop = o.BatchLoop("L", fold={"format": "text", "item": text}, steps=[put], **options)
        else:
            loop = o.Loop("L", steps=[o.Http("Put", url=server.url, text=text)], **options)
        summary = o.Flow("f", steps=[loop]).run()
    assert (server.requests, '.toNumber("de_DE")' in summary.errors[0].message) == ([], True)


def test_a_decimal_comma_in_another_column_leaves_rates_as_they_are(first_sent):
    assert first_sent('id,amount,note\nA,1.125,"3,5"\nB,2,\n', "{{item.amount.toNumber()}}") == 1.125


def test_a_reject_file_with_commas_does_not_settle_what_its_source_left_open(write):
    def run(path):
        put = o.Http("Put", url=server.url, text="={{item.amount.toNumber()}}")
        loop = o.Loop("L", items=o.read(path), filter='item.id != "B"', skip_invalid=True, steps=[put])
        return o.Flow("f", steps=[loop]).run()

    with Server({}) as server:
        [rejects] = run(write("pay.csv", 'id,amount\nA,1.200\nB,"850,50"\nC,3\n')).reject_files
        run(rejects)
    assert [each.text for each in server.requests] == ["=3"]


@pytest.mark.parametrize(
    ("cell", "last", "convert", "meant"),
    [("03/04/2027", "12/25/2027", "toDate", "2027-03-04"), ("1.200", "7,25", "toNumber", "1200")],
)
@pytest.mark.parametrize(
    ("reshape", "value"), [(lambda item: {"w": item["v"]}, "item.w"), ("[item.v]", "item[0]")]
)
def test_a_mapped_column_is_settled_by_its_last_record(write, cell, last, convert, meant, reshape, value):
    path = write("pay.csv", "v;note\n" + f"{cell};{'x' * 300}\n" * 20_000 + f"{last};x\n")
    template = f"{{{{{value}.{convert}()}}}}"
    first = next(iter(o.batches(o.read(path), map=reshape, size=1, format="text", template=template)))
    assert first.body.decode().strip() == meant
