import openpyxl
import polars
import pytest

WORKERS = """
    <wd:Workers xmlns:wd="urn:com.workday/bsvc" xmlns:x="urn:x">
      <wd:Worker id="1">
        <wd:Ref><wd:ID wd:type="WID">abc</wd:ID><wd:ID wd:type="Employee_ID">007</wd:ID></wd:Ref>
        <wd:Name x:lang="en">Ann</wd:Name><x:Name>A.</x:Name><wd:Hire-Date>2020</wd:Hire-Date>
        <wd:Phone>1</wd:Phone><wd:Phone>2</wd:Phone><wd:Job><wd:Title>Cook</wd:Title></wd:Job>
      </wd:Worker>
      <wd:Worker id="2"><wd:Job/></wd:Worker>
    </wd:Workers>
"""


def fields(done):
    return {field["expression"]: (field["filled"], field["examples"]) for field in done.json["fields"]}


def test_a_table_shows_its_separator_fill_rates_and_examples(cli, write):
    write("a.csv", "id;last name;note\n007;Li;\n008;;\n009;Li;\n")
    assert cli("inspect", "a.csv").stdout.splitlines() == [
        'a.csv: csv, separator ";", 3 records',
        "",
        "Field              Filled  Examples",
        "item.id            100%    007 | 008 | 009",
        'item["last name"]  66%     Li',
        "item.note          0%",
    ]


def test_xml_shows_its_record_paths_namespaces_and_fields(cli, write):
    done = cli("inspect", write("w.xml", WORKERS), "--json")
    assert (done.json["items"], done.json["records"]) == ("/wd:Workers/wd:Worker", 2)
    assert done.json["candidates"][0] == {"path": "/wd:Workers/wd:Worker", "count": 2}
    assert done.json["namespaces"] == {"wd": "urn:com.workday/bsvc", "x": "urn:x"}
    found = fields(done)
    assert found["item.id"] == (2, ["1", "2"])
    assert found["item.Job.Title"] == (1, ["Cook"])
    assert found['item.stringsAtXPath("wd:Phone")'] == (1, ["1", "2"])
    assert found["""item.stringAtXPath("wd:Ref/wd:ID[@wd:type='Employee_ID']")"""] == (1, ["007"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("w.xml", WORKERS),
        (
            "d.xml",
            '<r xmlns="urn:d"><a k="1"><k>2</k><b u="3">4</b><n:c xmlns:n="urn:n" n:v-1="5"/></a><a/></r>',
        ),
        ("leaves.xml", '<r><a k="1">2</a><a/></r>'),
        ("a.json", '[{"size": 1.50, "a b": {"c": true}, "t": ["x"], "l": [{"q\\"": "y"}], "toString": "z"}]'),
        ("a.jsonl", '{"name": "x", "_id": "y"}\n{"other": null}\n'),
        ("a.csv", 'x,x,"say ""a""",${b},2nd\n1,2,3,4,5\n'),
        ("a.txt", "one\ntwo\n"),
    ],
    ids=lambda value: value[:10],
)
def test_each_expression_reads_the_value_shown_beside_it(cli, write, tmp_path, name, content):
    write(name, content)
    shown = [field for field in cli("inspect", name, "--json").json["fields"] if field["examples"]]
    holes = [field["expression"] + ".get(0)" * field["repeats"] for field in shown]
    write("t.txt", "|".join(f'{{{{{hole}.orElse("")}}}}' for hole in holes))
    done = cli("batch", name, "--template", "t.txt", "--out", "out")
    assert done.returncode == 0, done.stderr
    first = (tmp_path / "out/batch-00001.txt").read_text().splitlines()[0]
    assert first.split("|") == [field["examples"][0] for field in shown]


def test_where_the_records_are_not_evident_the_candidates_are_listed(cli, write):
    write("a.json", '{"people": [{"id": 1}, {"id": 2}], "teams": [{"name": "A"}]}')
    done = cli("inspect", "a.json", "--json")
    assert done.json["candidates"] == [
        {"path": "$.people[*]", "count": 2},
        {"path": "$.teams[*]", "count": 1},
    ]
    assert (done.returncode, done.json["records"], done.json["fields"]) == (0, None, [])
    assert fields(cli("inspect", "a.json", "--items", "$.teams[*]", "--json")) == {"item.name": (1, ["A"])}


def test_a_workbook_lists_its_sheets(cli, tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Pay")):
        sheet.append(["id", "amount"])
        sheet.append([sheet.title, 1.5])
    book.save(tmp_path / "a.xlsx")
    assert "Sheet, Pay" in cli("inspect", "a.xlsx").stderr
    done = cli("inspect", "a.xlsx", "--sheet", "Pay", "--json")
    assert (done.json["sheet"], done.json["sheets"]) == ("Pay", ["Sheet", "Pay"])
    assert fields(done) == {"item.id": (1, ["Pay"]), "item.amount": (1, ["1.5"])}


def test_a_null_in_parquet_is_not_filled(cli, tmp_path):
    polars.DataFrame({"n": [1, None], "tags": [["a"], []], "raw": [b"\xff", None]}).write_parquet(
        tmp_path / "a.parquet"
    )
    assert fields(cli("inspect", "a.parquet", "--json"))["item.n"] == (1, ["1"])


def test_rows_that_cannot_be_read_are_counted_and_the_first_is_named(cli, write):
    done = cli("inspect", write("a.csv", "a,b\n1,2\n3\n4,5\n6,7\n"), "--json")
    assert (done.json["records"], done.json["invalid"]) == (3, 1)
    assert "a.csv:3: the row has 1 cell" in done.stderr


def test_keys_without_end_stop_at_a_stated_limit(cli, write):
    done = cli("inspect", write("a.jsonl", "".join(f'{{"k{n}": 1}}\n' for n in range(2100))), "--json")
    assert (done.json["records"], len(done.json["fields"])) == (2100, 2000)
    assert "limit of 2,000" in done.stderr


def test_standard_input_is_read_and_control_characters_stay_text(cli):
    done = cli("inspect", "-", "--format", "csv", input="a,b\n\x1b[2J,1\n")
    assert "\\x1b[2J" in done.stdout


def test_the_late_records_of_a_long_file_are_counted_as_exactly_as_the_first(cli, write):
    record = '<a k="{}"><b>{}</b><ID xmlns="urn:w" xmlns:w="urn:w" w:type="{}">1</ID></a>'
    usual = [record.format(n, n, "Old") for n in range(300)]
    blank = [record.format(text, text, "Old") for text in ("", " ", "&#32;", "\xa0", "\u3000")]
    odd = [record.format(1, 1, "New"), record.format("1>2", 1, "Old"), record.format("1>2", "", "Old")]
    done = cli("inspect", write("a.xml", f"<r>{''.join(usual + blank + odd)}</r>"), "--json")
    assert [field["filled"] for field in done.json["fields"]] == [303, 302, 307, 1]
