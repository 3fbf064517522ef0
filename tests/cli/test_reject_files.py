"""A reject file reloads as the same records under the same command, and an edit to it is never lost."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars
import pytest
from loads import codes, flow_to, ids, post, posting
from servers import Server

import orchestrate as o

ROWS = "<R><W><n>heading</n></W><W><n>Jörg</n></W><W><n>Bo</n></W></R>"
NESTED = "<R><D><id>x</id><W><n>Al</n></W><W><n>Bo</n></W></D><D><id>y</id><W><n>Cy</n></W></D></R>"


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.json", '[{"name": "Jörg"}]', "--encoding cp1252"),
        ("a.jsonl", '{"name": "Jörg"}\n', "--encoding utf-16-le"),
        ("a.xml", ROWS, "--encoding cp1252"),
        ("a.xml", ROWS, "--items /R/W[position()>1]"),
        ("a.xml", NESTED, "--items /R/D[id='x']/W[last()]"),
        ("a.json", '{"rows": [{"n": "heading"}, {"n": "Al"}, {"n": "Bo"}]}', "--items $.rows[1:]"),
        (
            "a.json",
            '[{"k": 1, "rows": [{"n": 1}]}, {"k": 2, "rows": [{"n": 2}]}]',
            "--items $[?@.k==2].rows[*]",
        ),
        ("a.json", '{"values": [["id", "pay"], ["A", 1.50], ["B", {"x": 2}]]}', "--items $.values[1:]"),
        ("a.csv", "id,pay\nA,1\nB,2\nTotal,3\n", "--trailer 1 --sum item.pay --expect 2 --expect-sum 3"),
        ("a.csv", "id,note\nA,'x,y'\nB,\"z\n", "--quote ' --separator ,"),
        ("a.csv", "id,=note\nA,=1+1\nB,'=2\nC,''@x\nD,'plain\nE,-12.50\n", ""),
    ],
)
def test_rejects_reload_as_the_same_records_under_the_same_command(
    cli, write, tmp_path, name, content, options
):
    encoding = options.removeprefix("--encoding ") if "--encoding" in options else "utf-8"
    write(name, content.encode(encoding))
    bad = f"bad{name[1:]}"
    with Server(400) as server:
        command = [
            *options.split(),
            "--size",
            1,
            "--continue-on-failure",
            "--rejects",
            bad,
            "--post",
            server.url,
        ]
        cli("batch", name, *command)
        first = [request.text for request in server.requests]
        for generation in (bad, f"bad-2{name[1:]}"):
            server.requests.clear()
            assert cli("batch", generation, *command).returncode == 1
            assert first
            assert [request.text for request in server.requests] == first


def test_no_cell_of_a_reject_file_is_a_formula(cli, write, tmp_path):
    write("a.csv", "id,=note\nA,=1+1\nB,@SUM(1)\n")
    with Server(400) as server:
        cli("batch", "a.csv", "--rejects", "bad.csv", "--post", server.url)
    rows = list(csv.reader((tmp_path / "bad.csv").read_text("utf-8-sig").splitlines()))
    assert [row[-1] for row in rows] == ["'=note", "'=1+1", "'@SUM(1)"]


def test_a_reject_file_of_the_first_release_keeps_its_apostrophes(write):
    path = write("bad.csv", "orchestrate_line,orchestrate_reason,note\n2,no,'=1\n")
    assert [row["note"] for row in o.read(path)] == ["'=1"]


def test_a_trailers_count_is_not_held_against_the_rejects(write):
    path = write("a.csv", "id,pay\nA,1\nB,2\nEND,2\n")
    with Server({}, 400, {}) as server:
        load = o.BatchLoop(
            "Load",
            items="inputs.rows",
            size=1,
            expect={"count": "inputs.rows.trailer.pay"},
            steps=[post("Post")],
        )
        flow = flow_to(server, load, inputs={"rows": {"type": "file", "read": {"trailer": 1}}})
        (rejects,) = flow.run({"rows": path}).reject_files
        again = flow.run({"rows": rejects})
    assert (again.status, again.loops[0].accepted, codes(again.warnings)) == ("succeeded", 1, ["reject_file"])


def test_a_frames_rejects_keep_their_types_and_a_correction_takes_its_columns():
    rows = [
        {
            "id": 1,
            "pay": Decimal("1.50"),
            "on": True,
            "day": date(2027, 1, 2),
            "at": datetime(2027, 1, 2, 3),
            "note": "",
            "tags": ["a"],
        },
        {"id": None, "pay": None, "on": False, "day": None, "at": None, "note": None, "tags": []},
    ]
    with Server(400) as server:
        load = o.BatchLoop(
            "Load", items=polars.DataFrame(rows), steps=[post("Post", text="x")], fold={"item": "-"}
        )
        path = Path(flow_to(server, load).run().reject_files[0])
    assert [{name: row[name] for name in rows[0]} for row in o.read(path)] == rows
    path.write_text(path.read_text("utf-8").replace('}",,,false', '}",7,,false'), "utf-8")
    assert [row["id"] for row in o.read(path)] == [1, 7]
    path.write_text(path.read_text("utf-8").replace('}",7,', '}",seven,'), "utf-8")
    with pytest.raises(o.InputError, match="id must be of the type integer"):
        list(o.read(path))


def refusing(bad):
    return Server(lambda request: 400 if bad & set(ids(request)) else {})


def listed(path):
    return [record["id"] for record in json.loads(Path(path).read_text())]


def test_a_retry_takes_what_it_delivers_out_of_the_reject_file(tmp_path):
    bad, path = {1, 2}, tmp_path / "bad.json"
    with refusing(bad) as server:
        flow = posting(server, 2, 1, on_failure="continue")
        flow.run(rejects=path)
        bad.remove(1)
        flow.retry("last")
        assert listed(path) == [2]
        bad.clear()
        assert (flow.retry("last").reject_files, path.exists()) == ([], False)


def test_an_edited_file_stays_and_later_rejects_go_beside_it_once(tmp_path):
    bad, path = {1, 3}, tmp_path / "bad.json"
    with refusing(bad) as server:
        flow = posting(server, 3, 1)
        flow.run(rejects=path)
        path.write_text('[{"id": 11}]')
        assert [listed(each) for each in flow.resume("last").reject_files] == [[11], [3]]
        bad.clear()
        summary = flow.retry("last")
    assert (listed(path), summary.reject_files) == ([11], [])
    assert "a server may now hold 1 record of it: record 1 of Load" in summary.warnings[0].message


def test_a_later_run_replaces_only_a_file_that_is_as_a_run_wrote_it(tmp_path):
    path = tmp_path / "bad.json"
    with Server(400) as server:
        posting(server, 1, 9).run(rejects=path)
        assert posting(server, 2, 9).run(rejects=path).reject_files == [str(path)]
        path.write_text('[{"id": 11}]')
        summary = posting(server, 3, 9).run(rejects=path)
    assert (listed(path), listed(summary.reject_files[0])) == ([11], [1, 2, 3])
    assert codes(summary.warnings) == ["reject_file_kept"]


@pytest.mark.parametrize(
    ("extension", "content", "items"),
    [
        ("xml", "<R><day>%d</day><W><n>Al</n></W></R>", "/R/W"),
        ("json", '{"day": "%d", "rows": [{"n": "Al"}]}', "$.rows[*]"),
    ],
)
def test_rejects_of_many_files_keep_what_each_file_says_above_them(cli, write, extension, content, items):
    names = [write(f"{day}.{extension}", content % day) for day in (1, 2)]
    parent = 'item.stringAtXPath("../day")' if extension == "xml" else 'item.stringAtJsonPath("../day")'
    write("each.json", '{"day": {{' + parent + "}}}")
    with Server(400, {}) as server:
        command = ("--items", items, "--template", "each.json", "--post", server.url, "--json")
        files = cli("batch", *names, *command).json["reject_files"]
        assert cli("batch", *files, *command).returncode == 0
    assert [json.loads(request.text) for request in server.requests] == [[{"day": "1"}, {"day": "2"}]] * 2


def test_a_retry_does_not_double_records_with_no_key_whose_corrections_were_loaded(cli, write, tmp_path):
    write("a.csv", "name\nAl?\n")
    with Server(400, {}) as server:
        first = cli("batch", "a.csv", "--rejects", "bad.csv", "--post", server.url, "--json").json["run"]
        write("bad.csv", (tmp_path / "bad.csv").read_bytes().replace(b"Al?", b"Al"))
        assert cli("batch", "bad.csv", "--post", server.url).returncode == 0
        assert "could store them twice" in cli("retry", first).stderr
        assert len(server.requests) == 2
        assert cli("retry", first, "--again").returncode == 0


@pytest.mark.parametrize("encoding", ["cp1252", "cp037"])
def test_fixed_width_rejects_reload_with_their_headers_fields(write, encoding):
    layout = write(
        "layout.yaml",
        f"encoding: {encoding}\nheader: [{{value: H}}, {{name: paid, date: yyyyMMdd}}]\n"
        "detail: [{name: id, width: 5}]\ntrailer: [{value: T}, {name: count, width: 1, count: details}]\n",
    )
    path = write("pay.txt", "H20270129\nJörg \n# 1  \nT2\n".encode(encoding))
    with Server(400) as server:
        load = o.BatchLoop("Load", items=o.read(path, layout=layout), steps=[post("Post")])
        (rejects,) = flow_to(server, load).run().reject_files
    assert [(row["id"], str(row["paid"])) for row in o.read(rejects, layout=layout)] == [
        ("Jörg", "2027-01-29"),
        ("# 1", "2027-01-29"),
    ]


@pytest.mark.parametrize(
    ("source", "content", "options", "given", "written"),
    [
        ("a.tsv", "id\tpay\nA\t1\n", "", "bad.tsv", "bad.tsv"),
        ("a.csv", "id,pay\nA,1\n", "", "bad.CSV", "bad.CSV"),
        ("a.jsonl", '{"id": "A"}\n', "", "bad.ndjson", "bad.ndjson"),
        ("a.dat", "id,pay\nA,1\n", "--format csv", "bad.dat", "bad.dat"),
        ("a.csv", "id,pay\nA,1\n", "", "bad.tsv", "bad.csv"),
        ("a.csv", "id,pay\nA,1\n", "", "bad.dat", "bad.csv"),
        ("a.csv", "id,pay\nA,1\n", "", "bad.xlsx", "bad.csv"),
    ],
)
def test_a_reject_file_keeps_the_given_name_where_that_fits_its_content(
    cli, write, source, content, options, given, written
):
    with Server(400, 200) as server:
        posting = [*options.split(), "--post", server.url]
        first = cli("batch", write(source, content), *posting, "--rejects", given, "--json")
        assert [Path(path).name for path in first.json["reject_files"]] == [written]
        assert cli("batch", written, *posting).returncode == 0
    assert server.requests[0].body == server.requests[1].body
