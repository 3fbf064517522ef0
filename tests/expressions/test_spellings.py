"""Numbers and dates as people write them: read where there is one reading, refused where there are two."""

import random
import re
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

import orchestrate
from orchestrate.errors import EvaluationError, InputError, StepError
from orchestrate.expressions import DIALECTS, Expression, Scope, TextTemplate


def value(source, text=None, **settings):
    return Expression(source).evaluate(Scope({"v": text}, **settings))


@pytest.fixture
def table(write):
    def table(cells, separator=";"):
        rows = [f'A{number}{separator}"{cell}"' for number, cell in enumerate(cells, 1)]
        return orchestrate.read(write("table.csv", "\n".join([f"id{separator}v", *rows, ""])), trailer=0)

    return table


def total(source, amount="item.v", **options):
    batches = orchestrate.batches(source, sum=amount, **options)
    list(batches)
    return batches.tally.sum


def lines(source, template, **options):
    (batch,) = orchestrate.batches(source, template=template, format="text", **options)
    return batch.body.decode().split()


@pytest.mark.parametrize(
    ("text", "number"),
    {
        "1.200,50": "1200.50",
        "200,50-": "-200.50",
        "(200.50)": "-200.50",
        "$1,200.50": "1200.50",
        "-$1,200.50": "-1200.50",
        "($ 5.00)": "-5.00",
        "1.200,50 €": "1200.50",
        "EUR 12,5": "12.5",
        " $ -   ": "0",
        "23,456.75": "23456.75",
        "1,234,567": "1234567",
        "1.234.567": "1234567",
        "12,34,567.80": "1234567.80",
        "1'200.50": "1200.50",
        "1\u202f200,50": "1200.50",
        "1 200": "1200",
        "0,125": "0.125",
        "\u22125": "-5",
        "1.200": "1.200",
    }.items(),
)
def test_a_number_with_one_reading_is_read_with_its_scale(text, number):
    assert str(value("v.toNumber()", text)) == number


@pytest.mark.parametrize(
    "text",
    ["1,20,0", "1.2.3", "12%", "-5-", "(-5)", "5 CR", "ABC 12", "$5€", "1,234.567,8", "12 34", "5k", "$"],
)
def test_text_that_only_resembles_a_number_is_refused(text):
    with pytest.raises(EvaluationError, match="not a plain number"):
        value("v.toNumber()", text)


def test_two_readings_stop_and_each_is_offered_with_its_result(table):
    with pytest.raises(InputError) as caught:
        total(table(["1,200", "25,000"], ","))
    assert "it is 1200 with en_US, and 1.2 with de_DE" in str(caught.value)
    assert "adds up to 26200 or 26.200" in str(caught.value)


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_a_point_before_three_digits_is_in_doubt_where_commas_do_not_separate(table, separator):
    with pytest.raises(InputError, match=r"adds up to 863\.700 or 14550"):
        total(table(["1.200", "850", "12.500"], separator))


@pytest.mark.parametrize(
    ("cells", "locale", "expected"),
    [
        (["1.200", "850", "12.500"], "de_DE", "14550"),
        (["1.200", "850", "12.500"], "en_US", "863.700"),
        (["1,200", "25,000"], "en_US", "26200"),
        (["1,200", "25,000"], "de_DE", "26.200"),
        (["1.200,50", "200,50-"], "de_DE", "1000.00"),
    ],
)
def test_either_advice_followed_gives_that_reading(table, cells, locale, expected):
    assert str(total(table(cells), locale=locale)) == expected
    assert str(total(table(cells), f'item.v.toNumber("{locale}")')) == expected


@pytest.mark.parametrize(("last", "expected"), [("0,50", "6000000.50"), ("0.50", "6000.500")])
def test_one_clear_value_settles_its_column_however_late_it_comes(table, last, expected):
    assert str(total(table(["1.200"] * 5000 + [last]))) == expected


@pytest.mark.parametrize(
    "cells", [["12.50", "12,50"], ["1,200.50", *["7"] * 60_000, "1.200,50"], ["1.200", "12,5"], ["$5", "€5"]]
)
def test_a_column_that_mixes_conventions_stops(table, cells):
    with pytest.raises(InputError, match="the column mixes"):
        total(table(cells, ","))


def test_a_point_stays_decimal_in_xml_json_and_comma_separated_files(table, write):
    xml = write("a.xml", "<r><i><v>1.200</v></i><i><v>850</v></i></r>")
    as_json = write("a.json", '[{"v": "1.200"}, {"v": 850}]')
    for locale in (None, "de_DE"):
        assert [total(orchestrate.read(path), locale=locale) for path in (xml, as_json)] == [
            Decimal("851.2")
        ] * 2
    assert total(table(["1.200", "850"], ",")) == Decimal("851.2")


def test_in_a_workbook_only_a_text_cell_is_in_doubt(tmp_path):
    import openpyxl

    def book(*cells):
        workbook = openpyxl.Workbook()
        for row in [("id", "v"), *((f"A{number}", cell) for number, cell in enumerate(cells))]:
            workbook.active.append(row)
        workbook.save(path := tmp_path / "book.xlsx")
        return orchestrate.read(path)

    assert total(book(1.234, 850.5), locale="de_DE") == Decimal("851.734")
    with pytest.raises(InputError, match="ambiguous"):
        total(book("1.200", 850.5))
    assert total(book("1.200", 1.234), 'item.v.toNumber("de_DE")') == Decimal("1201.234")


@pytest.mark.parametrize(
    "template",
    ["{{item.v * 1}}", "{{item.v.toNumber}}", "{{item.v.trim().round(0)}}", '{{item.v.format("0")}}'],
)
def test_every_way_to_take_a_field_as_a_number_sees_its_column(table, template):
    assert lines(table(["1.200", "2.000.000"]), template) == ["1200", "2000000"]
    with pytest.raises(InputError, match="ambiguous"):
        lines(table(["1.200", "850"]), template)


@pytest.mark.parametrize(
    "body",
    [
        "steps: [{log: Say, message: '{{item.v * 2}}'}]",
        "aggregate: {all: {sum: item.v}}",
        "steps: [{values: V, set: {a: item.v}}, {assert: Big, that: data.V.a > 100}]",
    ],
)
def test_a_pass_never_takes_a_doubtful_cell_as_a_decimal(write, body):
    write("a.csv", "id;v\nA;1.200\nB;850\n")
    flow = (
        "inputs: {f: {type: file, default: a.csv}}\nsteps:\n  - loop: L\n    items: inputs.f.iterator()\n    "
    )
    (error,) = orchestrate.load(write("flow.yaml", flow + body)).run().errors
    assert '"1.200" is ambiguous' in error.message


def run_of(write, name, content, body, kind="loop"):
    write(name, content)
    head = f"inputs: {{f: {{type: file, default: {name}}}}}\noutputs: {{all: data.L.all}}\n"
    flow = f"{head}steps:\n  - {{{kind}: L, items: inputs.f.iterator(), {body}}}"
    return orchestrate.load(write("flow.yaml", flow)).run()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,v\nA,"1,200"\nB,850.50\n'),
        ("a.csv", "id;v\nA;1.200\nB;850,50\n"),
        ("a.json", '[{"v": "1,200"}, {"v": "850.50"}]'),
        ("a.xml", "<r><i><v>1,200</v></i><i><v>850.50</v></i></r>"),
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        "aggregate: {all: {sum: item.v}}",
        "sort_by: item.v, aggregate: {all: {sum: 'item.v.orElse(0).toNumber()'}}",
        "steps: [{values: V, set: {a: item.v}}], aggregate: {all: {sum: data.V.a * 1}}",
    ],
)
def test_a_pass_reads_a_number_as_its_column_settles_it(write, name, content, body):
    summary = run_of(write, name, content, body)
    assert (summary.errors, summary.outputs) == ([], {"all": Decimal("2050.50")})


def test_a_settled_cell_keeps_its_text_and_settles_no_other_column(write):
    table = 'id,v,w\nA,"1,200","1,200"\nB,850.50,7\n'
    texts = """aggregate: {all: {list: '[item.v, item.v.toNumber("de_DE")]', when: item.v > 900}}"""
    assert run_of(write, "a.csv", table, texts).outputs["all"] == [["1,200", Decimal("1.2")]]
    folded = "steps: [{template: T, text: '<a>{{item.v}}|{{item.v * 1}}</a>'}], "
    folded += "aggregate: {all: {list: data.T.message}}"
    assert run_of(write, "a.csv", table, folded).outputs["all"][0].text == "<a>1,200|1200</a>"
    for kind in ("csv: {v: item.v, n: item.v * 1}", "json: '[item.v, item.v * 1]'"):
        assert (
            '"1,200",1200'
            in run_of(write, "a.csv", table, f"aggregate: {{all: {{{kind}}}}}").outputs["all"].text
        )
    firsts = "size: 1, aggregate: {all: {sum: batch.first.v}}"
    assert run_of(write, "a.csv", table, firsts, "batch_loop").outputs["all"] == Decimal("2050.50")
    other = run_of(write, "a.csv", table, "aggregate: {all: {sum: item.v * item.w}}")
    assert '"1,200" is ambiguous' in other.errors[0].message
    trimmed = run_of(write, "a.csv", "id;v\nA;1.200\nB;8,5\n", "aggregate: {all: {sum: item.v.trim()}}")
    assert trimmed.outputs["all"] == Decimal("1208.5")


def test_rows_that_no_loop_reads_are_doubted_too(table):
    template = TextTemplate("{{#each rows}}{{this.v * 1}} {{/each}}")
    with pytest.raises(EvaluationError, match="ambiguous"):
        template.render(Scope({"rows": table(["1.200", "850"])}), "text")
    assert template.render(Scope({"rows": table(["1.200", "850"])}, "de_DE"), "text") == "1200 850 "
    assert template.render(Scope({"rows": table(["1.200", "0.5"])}), "text") == "1.200 0.5 "


def test_a_joined_field_is_judged_by_its_own_file(table):
    join = {"key": "item.id", "sides": {"pay": {"items": "inputs.pay"}}}
    options = {"join": join, "inputs": {"pay": table(["1.200"])}}
    assert total([{"id": "A1", "v": "1.200"}], "item.primary.v", **options) == Decimal("1.2")
    with pytest.raises(InputError, match="ambiguous"):
        total([{"id": "A1"}], "item.pay.v", **options)


def test_a_doubtful_cell_that_stays_text_is_no_stop(table):
    assert lines(table(["1.200", "1,200"]), "{{item.v}}") == ["1.200", "1,200"]


def test_a_control_total_is_read_as_its_column_is(table, cli):
    assert total(table(["1.200,00", "13.350"]), expect={"sum": "14.550"}) == 14550
    with pytest.raises(InputError, match=r"expected 1\.200"):
        total(table(["700", "500"], ","), expect={"sum": "1.200"})
    with pytest.raises(InputError, match=r"the expected sum: .* is ambiguous"):
        total(table(["700", "500"]), expect={"sum": "1.200"})
    done = cli("batch", "table.csv", "--sum", "item.v", "--expect-sum", "1.200,00", "--locale", "de_DE")
    assert done.returncode == 0, done.stderr


def test_a_column_in_one_convention_is_read_right_or_refused(table):
    from babel.numbers import format_decimal

    rng, read = random.Random(15), 0
    for _ in range(60):
        locale = rng.choice(["en_US", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE"])
        numbers = [Decimal(rng.randint(-(10**7), 10**7)).scaleb(-rng.randint(0, 4)) for _ in range(3)]
        cells = [format_decimal(number, locale=locale, decimal_quantization=False) for number in numbers]
        assert total(table(cells), locale=locale) == sum(numbers), cells
        with suppress(InputError):
            assert total(table(cells)) == sum(numbers), cells
            read += 1
    assert read > 50


@pytest.mark.parametrize(
    "text",
    [
        *("13.07.2024", "13/7/2024", "07/13/2024", "2024/07/13", "20240713", "13 Jul 2024", "13-JUL-2024"),
        *("July 13, 2024", "13th July 2024", "13. 7. 2024", "13.07.2024 23:59", "7/13/2024 11:59:01 PM"),
    ],
)
def test_a_date_with_one_reading_is_read(text):
    assert value("v.toDate()", text) == date(2024, 7, 13)


@pytest.mark.parametrize("text", ["03/04/2027", "3.4.2027", "03-04-2027 9:05 AM"])
def test_a_date_with_two_readings_offers_patterns_that_give_them(text):
    with pytest.raises(EvaluationError, match="ambiguous") as caught:
        value("v.toDate()", text, locale="en_US")
    offers = [offer.split('"')[0] for offer in str(caught.value).split('.toDate("')[1:]]
    assert [value(f'v.toDate("{pattern}")', text) for pattern in offers] == [
        date(2027, 4, 3),
        date(2027, 3, 4),
    ]


def test_a_pattern_leaves_iso_dates_among_the_others_as_they_are(table):
    dates = lines(table(["03/04/2027", "2027-03-04"]), '{{item.v.toDate("d/M/yyyy")}}')
    assert dates == ["2027-04-03", "2027-03-04"]


def test_a_column_of_dates_has_one_order(table):
    assert lines(table(["03/04/2027", "13/04/2027"]), "{{item.v.toDate()}}") == ["2027-04-03", "2027-04-13"]
    with pytest.raises(InputError, match="mixes day first and month first"):
        lines(table(["04/13/2027", "13/04/2027"]), "{{item.v.toDate()}}")


@pytest.mark.parametrize("source", ['v.toDate("dd/MM/yy")', 'date.parse(v, "dd/MM/yy")', "v.toDate()"])
def test_a_year_of_two_digits_needs_its_century(source):
    with pytest.raises(EvaluationError, match="earliest year"):
        value(source, "14/03/85")


@pytest.mark.parametrize(
    ("source", "text", "days"),
    [
        ("v.toDate()", "13-Jul-85", ["1985-07-13"]),
        ("v.toDate()", "7/13/85", ["1985-07-13"]),
        ("v.toDate()", "03.04.85", ["1985-04-03", "1985-03-04"]),
        ('v.toDate("MM/dd/yy")', "03/04/85", ["1985-03-04"]),
    ],
)
def test_the_advice_for_a_short_year_keeps_the_order_of_day_and_month(source, text, days):
    with pytest.raises(EvaluationError) as stop:
        value(source, text)
    offered = re.findall(r'\.toDate\("[^"]+", 1940\)', str(stop.value))
    assert [str(value(f"v{call}", text)) for call in offered] == days


def test_the_earliest_year_gives_the_century(table):
    dates = lines(table(["14/03/85", "30/06/01", "01/01/40"]), '{{item.v.toDate("dd/MM/yy", 1940)}}')
    assert dates == ["1985-03-14", "2001-06-30", "1940-01-01"]
    assert value('v.toDate("d MMMM yy", "de_DE", 1900)', "1 März 39") == date(1939, 3, 1)


@pytest.mark.parametrize("pattern", ["YYYY-MM-dd", "yyyy-MM-DD", "yyyy-mm-dd", "HH:MM", "HH:mm:SS", "hh:mm"])
def test_check_refuses_a_pattern_that_means_something_else(write, pattern):
    flow = write(
        "flow.yaml", f"steps:\n  - log: Say\n    message: '{{{{datetime.now().format(\"{pattern}\")}}}}'"
    )
    with pytest.raises(orchestrate.FlowError, match=f'flow.yaml:3:.*in the pattern "{pattern}"'):
        orchestrate.load(flow)


def test_week_years_and_days_of_the_year_can_still_be_printed():
    assert value('v.format("YYYY-ww") + " " + v.format("yyyy-DDD")', "2026-06-15") == "2026-25 2026-166"


def test_an_export_keeps_the_meanings_of_java():
    workday = {"dialect": DIALECTS["workday"]}
    assert value('date.parse(v).format("YYYY")', "2026-12-28", **workday) == "2027"
    assert value('date.parse(v, "dd/MM/yy")', "14/03/85", **workday) == date(2085, 3, 14)
    with pytest.raises(EvaluationError):
        value("v.toNumber()", "1,200.50", **workday)


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("15.03.2025", {"filter": 'item.v >= "01.01.2026"'}),
        ("3/15/2025", {"filter": 'item.v >= "2026-01-01"'}),
        ("3/15/2025", {"filter": 'item.v == "2025-03-15"'}),
        ("2025-03-15", {"filter": 'item.v < "1 Jan 2026"'}),
        ("15.03.2025", {"sort_by": "item.v"}),
    ],
)
def test_dates_are_not_compared_or_sorted_as_text(table, cell, options):
    with pytest.raises(InputError, match=r"\.toDate"):
        lines(table([cell, cell]), "{{item.id}}", **options)


def test_texts_that_compare_rightly_still_do(table):
    assert lines(table(["2025-03-15", "2026-03-15"]), "{{item.id}}", filter='item.v >= "2026-01-01"') == [
        "A2"
    ]
    assert lines(table(["15.03.2025", ""]), "{{item.id}}", filter='item.v == "15.03.2025"') == ["A1"]
    assert lines(
        table(["15.03.2025", "15.03.2026"]), "{{item.id}}", filter='item.v.toDate() > "01.01.2026"'
    ) == ["A2"]


@pytest.mark.parametrize(
    "source",
    [
        'v.matches("(a|aa)+")',
        """("<a>" + v + "</a>").asXML().exists("/a[matches(., '^(a|aa)+$')]")""",
        """('["' + v + '"]').asJSON().countItemsAtJsonPath("$[?match(@, '(a|aa)+')]")""",
    ],
)
def test_a_pattern_that_would_never_end_is_stopped(monkeypatch, source):
    monkeypatch.setattr("orchestrate.data.limits.MAX_PATTERN_SECONDS", 0.05)
    assert value(source, "aaa")
    with pytest.raises(StepError, match=r"limit of 0\.05 seconds"):
        value(source, "a" * 80 + "!")
