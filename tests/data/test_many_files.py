import csv
import io
import json
import zipfile

import openpyxl
import pytest
from servers import Answer, Server

import orchestrate
from orchestrate import InputError, OrchestrateError

PARTS = {"part10.csv": "id,pay\n4,40\n", "part2.csv": "id,pay\n1,10\n2,20\n", "part3.csv": " PAY;Id\n30;3\n"}


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def parts(write, tmp_path, monkeypatch):
    litter = {".DS_Store": "x", "~$part2.csv": "x"}
    for name, content in (PARTS | litter).items():
        write(f"in/{name}", content)
    zipped(tmp_path / "in.zip", {f"in/{name}": text for name, text in (PARTS | litter).items()})
    zipped(tmp_path / "noted.zip", PARTS | {"README.txt": "Hello", "__MACOSX/._part2.csv": "x"})
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "given", [["in"], ["in/*.csv"], ["in.zip"], ["noted.zip/*.csv"], ["in/part?.csv", "in/part10.csv"]]
)
def test_a_folder_a_glob_a_zip_and_a_list_are_one_source_in_natural_order(cli, parts, tmp_path, given):
    done = cli("batch", *given, "--size", 3, "--sum", "item.pay", "--out", "out", "--json")
    assert (done.returncode, done.loop["read"], done.json["warnings"]) == (0, 4, [])
    bodies = [path.read_text() for path in sorted((tmp_path / "out").iterdir())]
    assert bodies == ["id,pay\n1,10\n2,20\n3,30\n", "id,pay\n4,40\n"]


def test_a_rejected_record_keeps_its_file_and_line_and_loads_again(cli, parts, tmp_path):
    with Server({}, {}, Answer(400, "no such id"), {}) as server:
        options = ["--size", 1, "--post", server.url, "--continue-on-failure", "--rejects", "rejects.csv"]
        done = cli("batch", "in.zip", *options)
    assert "in.zip/in/part3.csv:2: record 3" in done.stderr
    records = json.loads(cli("records", "last", "--json").stdout)
    assert [(record["source"].rpartition("/")[2], record["line"]) for record in records] == [
        *(("part2.csv", 2), ("part2.csv", 3), ("part3.csv", 2), ("part10.csv", 2))
    ]
    assert "part10.csv" in cli("records", "last").stdout
    rejects = io.StringIO((tmp_path / "rejects.csv").read_text("utf-8-sig"))
    _, (line, reason, *_) = csv.reader(rejects, delimiter=";")  # As in its own file.
    assert (line, reason.partition(":")[0]) == ("2", "in.zip/in/part3.csv")
    assert [dict(row) for row in orchestrate.read("rejects.csv")] == [{"id": "3", "pay": "30"}]


def test_a_key_in_two_files_names_both(cli, parts, write):
    write("late/part2.csv", "id,pay\n9,90\n2,21\n")
    said = cli("batch", "in", "late", "--key", "item.id").stderr
    assert (
        'late/part2.csv, record 6 (line 3): the key "2" is also that of record 2 (in/part2.csv, line 3)'
        in said
    )


def test_a_joined_record_keeps_its_file(parts):
    side = [{"id": "1"}, {"id": "1"}, {"id": "2"}, {"id": "4"}]
    join = {"key": "item.id", "sides": {"side": {"items": side, "multiple": "each"}}}
    with pytest.raises(InputError, match=r"part3.csv, record 4 \(line 2\): no match"):
        list(orchestrate.batches(orchestrate.read("in"), join=join))


def test_files_whose_columns_differ_are_all_named_and_the_advice_reads_them(cli, parts, write, tmp_path):
    write("in/part4.csv", "id,pay,note\n5,50,late\n")
    write("in/part5.csv", "id,salary\n6,60\n")
    with Server() as server:
        done = cli("batch", "in", "--size", 1, "--post", server.url)
    assert (done.returncode, server.requests) == (2, [])
    assert "part4.csv: its columns are not those of part2.csv: it adds note." in done.stderr
    assert "part5.csv: its columns are not those of part2.csv: it lacks pay and adds salary." in done.stderr
    assert "--mixed-columns" in done.stderr
    cli("batch", "in", "--mixed-columns", "--out", "out")
    assert (tmp_path / "out/batch-00001.csv").read_text().splitlines() == [
        *("id,pay,note,salary", "1,10,,", "2,20,,", "3,30,,", "5,50,late,", "6,,,60", "4,40,,")
    ]


def test_workbooks_and_csv_files_are_read_together(parts):
    book = openpyxl.Workbook()
    book.active.append(["pay", "id"])
    book.active.append([55, "x5"])
    book.save("in/part5.xlsx")
    assert [row.pay for row in orchestrate.read("in")] == ["10", "20", "30", "55", "40"]


def test_xml_files_keep_their_own_namespaces_and_may_hold_one_record_or_none(write, tmp_path):
    write("in/1.xml", '<a:All xmlns:a="urn:x"><a:W><a:id>1</a:id><a:n/></a:W></a:All>')
    write("in/2.xml", '<b:All xmlns:b="urn:x"><b:W><b:id>2</b:id></b:W><b:W><b:id>3</b:id></b:W></b:All>')
    write("in/3.xml", '<All xmlns="urn:x"/>')
    (batch,) = orchestrate.batches(orchestrate.read(tmp_path / "in"))
    assert [found.text for found in batch.document.tree.iter("{urn:x}id")] == ["1", "2", "3"]
    assert [item.id for item in batch.items] == ["1", "2", "3"]


def test_json_files_may_hold_a_list_one_object_or_lines(write, tmp_path):
    write("in/1.json", '[{"id": 1}, {"id": 2}]')
    write("in/2.json", '{"id": 3, "name": "Ana"}')
    write("in/3.jsonl", '{"id": 4}\n{"id": 5}\n')
    assert [record["id"] for record in orchestrate.read(tmp_path / "in")] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["in", "in/part2.csv"], "named twice"),
        (["in/*.xml"], "there is no file here"),
        (["in", "gone.csv"], "gone.csv: cannot be read"),
        (["noted.zip"], "noted.zip/README.txt is text"),
        (["noted.zip/*.xml"], "holds no file that matches"),
        (["cut.zip"], "cannot be unpacked"),
        (["nested.zip"], "holds another archive, in.zip"),
        (["bomb.zip"], "unpacks to more than the limit"),
        (["a.json", "b.json"], r"b.json: its records seem to be \$.stops"),
    ],
)
def test_files_that_cannot_be_one_source_are_refused(parts, write, tmp_path, monkeypatch, given, said):
    monkeypatch.setattr("orchestrate.data.limits.FREE_EXPANSION_BYTES", 10_000)
    write("cut.zip", (tmp_path / "in.zip").read_bytes()[:-30])
    zipped(tmp_path / "bomb.zip", {"a.csv": "0" * 2_000_000})
    zipped(tmp_path / "nested.zip", {"in.zip": (tmp_path / "in.zip").read_bytes()})
    write("a.json", '{"staff": [{"id": 1}, {"id": 2}]}')
    write("b.json", '{"stops": [{"id": 3}, {"id": 4}]}')
    with pytest.raises(OrchestrateError, match=said):
        list(orchestrate.read(given))


def test_a_copy_of_a_file_stops_a_load_and_only_warns_a_count(cli, parts, write):
    write("in/part2 (1).csv", PARTS["part2.csv"])
    with Server() as server:
        done = cli("batch", "in", "--post", server.url)
    assert (done.returncode, server.requests, "is a copy of" in done.stderr) == (2, [], True)
    assert [warning["code"] for warning in cli("batch", "in", "--json").json["warnings"]] == ["same_content"]


def test_a_folder_inside_is_not_read_and_is_named(cli, parts, write):
    write("in/done/part1.csv", "id,pay\n0,0\n")
    done = cli("batch", "in", "--json")
    assert (done.loop["read"], "not read: done" in done.json["warnings"][0]["message"]) == (4, True)
    assert cli("batch", "in/**/*", "--json").loop["read"] == 5


def test_a_retry_reads_the_files_of_its_start_and_refuses_a_changed_one(cli, parts, write):
    with Server({}, Answer(400), Answer(400), {}) as server:
        cli("batch", "in", "--size", 2, "--post", server.url)
        write("in/part4.csv", "id,pay\n5,50\n")
        assert cli("retry", "last").returncode == 1
        write("in/part3.csv", "id,pay\n3,31\n")
        assert "part3.csv" in cli("retry", "last").stderr
        write("in/part3.csv", PARTS["part3.csv"])
        done = cli("retry", "last", "--json")
    assert (done.loop["read"], done.loop["accepted"]) == (4, 4)
    assert server.requests[-1].text == "id,pay\n3,30\n4,40\n"


def test_a_flow_takes_a_list_as_its_default_and_sees_each_file_among_its_documents(cli, parts, write):
    flow = """
        name: many
        inputs:
          source: {type: file, default: [../in/part10.csv, ../in/part2.csv]}
        steps:
          - {loop: Rows, items: inputs.source.iterator(), aggregate: {ids: {list: item.id}}}
          - {loop: Each, items: documents.iterator(), aggregate: {names: {list: item.fileName()}}}
        outputs: {ids: data.Rows.ids, names: data.Each.names}
    """
    outputs = cli("run", write("flows/flow.yaml", flow), "--json").json["outputs"]
    assert outputs == {"ids": ["4", "1", "2"], "names": ["part10.csv", "part2.csv"]}


def test_a_named_run_knows_its_files_again(cli, parts, write):
    with Server() as server:
        command = ["batch", "in", "--post", server.url, "--name", "january"]
        assert [cli(*command).returncode, cli(*command).returncode, len(server.requests)] == [0, 0, 1]
        write("in/part4.csv", "id,pay\n5,50\n")
        assert (cli(*command).returncode, len(server.requests)) == (2, 1)


def test_a_named_run_built_in_python_is_not_taken_for_done_when_its_files_differ(parts):
    def run(given):
        steps = [orchestrate.BatchLoop("Load", items=orchestrate.read(given))]
        return orchestrate.Flow("count", steps=steps).run(name="january")

    assert run("in").run == run("in.zip").run
    assert [error.code for error in run("in/part?.csv").errors] == ["name_taken"]


def test_a_comma_separated_file_does_not_settle_the_numbers_of_one_with_semicolons(cli, write):
    write("in/a.csv", "id,pay\n1,1.200\n2,3.50\n")
    write("in/b.csv", "id;pay\n3;1.200\n4;2.500\n")
    assert (
        'b.csv, record 3 (line 2): sum: "1.200" is ambiguous'
        in cli("batch", "in", "--sum", "item.pay").stderr
    )
    assert "sum 3704.700" in cli("batch", "in", "--sum", "item.pay", "--locale", "de_DE").stdout
    write("in/c.csv", "id;pay\n5;0,30\n")
    assert "sum 3705.000" in cli("batch", "in", "--sum", "item.pay").stdout


def test_each_record_sees_the_ancestors_in_its_own_file(write, tmp_path):
    write("in/1.xml", "<Doc><Blk><Dt>January</Dt><Tx><Id>1</Id></Tx></Blk></Doc>")
    write("in/2.xml", '<Doc xmlns:z="urn:z"><Blk><Dt>February</Dt><Tx><Id>2</Id></Tx></Blk></Doc>')
    source, template = orchestrate.read(tmp_path / "in", "/Doc/Blk/Tx"), '{{item.stringAtXPath("../Dt")}}'
    (batch,) = orchestrate.batches(source, template=template, format="text")
    assert batch.body == b"January\nFebruary\n"


def test_brackets_in_a_folder_s_name_are_no_pattern(write, tmp_path):
    write("pay [2027]/a.csv", PARTS["part2.csv"])
    assert [row.id for row in orchestrate.read(tmp_path / "pay [2027]/*.csv")] == ["1", "2"]


def test_a_stated_format_applies_inside_a_zip_and_no_member_leaves_its_folder(cli, tmp_path):
    zipped(tmp_path / "in.zip", {"../a.dat": "id,pay\n1,10\n", "/b.dat": "id,pay\n2,20\n"})
    assert cli("batch", "in.zip", "--format", "csv", "--json").loop["read"] == 2
    assert "item.pay" in cli("inspect", "in.zip", "--format", "csv").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["in.zip"]


def test_the_advice_for_a_total_in_one_file_costs_another_no_record(cli, write):
    write("in/a.csv", "id,pay\n1,10\n2,20\nTotal,30\n")
    write("in/b.csv", "id,pay\n3,1\n4,2\n5,9\n")
    assert "reconcile, --total-rows drop)" in cli("batch", "in").stderr
    assert (
        "5 read in 1 batch, sum 42" in cli("batch", "in", "--sum", "item.pay", "--total-rows", "drop").stdout
    )


@pytest.mark.parametrize(
    ("text", "options", "line"),
    [("id,pay\n1,10\nTotal,10\n", {"trailer": 1}, 4), ("id,pay\nNr,Lohn\n1,10\n", {"header_rows": 2}, 2)],
)
def test_an_option_that_suits_one_file_does_not_cut_a_record_from_another(write, text, options, line):
    first = write("a.csv", text)
    with pytest.raises(InputError, match=rf"b\.csv:{line}: .* looks like a record, unlike that of a\.csv"):
        list(orchestrate.read([first, write("b.csv", "id,pay\n3,1\n4,2\n5,9\n")], **options))
    alike = write("c.csv", text.replace("1,", "2,"))
    assert [row.id for row in orchestrate.read([first, alike], **options)] == ["1", "2"]


def test_a_zip_with_a_password_says_so(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "in.zip", "w") as archive:
        archive.writestr("a.csv", "id\n1\n")
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(InputError, match="it has a password"):
        list(orchestrate.read(path))
