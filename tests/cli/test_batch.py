"""orchestrate batch"""

import gzip
import os
import subprocess
import sys

import pytest
from servers import DROP, Answer, Server

AMOUNTS = [
    "46.15",
    "84.62",
    "123.08",
    "161.54",
    "200.00",
    "238.46",
    "276.92",
    "315.38",
    "200.00",
    "353.85",
    "7",
]


@pytest.fixture
def workers(write):
    rows = "".join(
        f"\n<Worker><ID>{n}</ID><Amount>{amount}</Amount></Worker>" for n, amount in enumerate(AMOUNTS, 1)
    )
    return write("workers.xml", f"<Workers>{rows}\n</Workers>")


def sizes(done):
    return [batch["count"] for batch in done.loop["batches"]]


def test_eleven_by_three_gives_the_whole_json_object(cli, workers):
    done = cli("batch", workers, "--items", "/Workers/Worker", "--size", 3, "--sum", "item.Amount", "--json")
    assert (done.returncode, sizes(done)) == (0, [3, 3, 3, 2])
    assert list(done.json) == ["run", "status", "warnings", "errors", "loops"]
    first = {"number": 1, "count": 3, "bytes": 163, "key": None, "sum": "253.85", "outcome": "not_sent"}
    assert done.loop | {"batches": done.loop["batches"][0]} == {
        "name": "Load",
        "read": 11,
        "filtered": 0,
        "dropped": 0,
        "invalid": 0,
        "batched": 11,
        "accepted": 0,
        "rejected": 0,
        "unknown": 0,
        "not_sent": 11,
        "sum": "2007.00",
        "batches": first,
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--break-at"], [4, 4, 3]),
        (["--drop-leading", "--break-at"], [4, 3]),
        (["--break-after"], [5, 4, 2]),
        (["--drop-leading", "--break-after"], [4, 2]),
    ],
)
def test_a_break_cuts_at_or_after_each_match(cli, workers, options, expected):
    done = cli("batch", workers, *options, "item.Amount == 200", "--json")
    assert (sizes(done), done.loop["dropped"]) == (expected, 11 - sum(expected))


def test_groups_come_in_the_locales_order_or_its_reverse(cli, write):
    source = write("towns.csv", "town\nzebra\nÄpfel\nOslo\nÅsa\nOslo\n")
    keys = [
        [batch["key"] for batch in cli("batch", source, "--group-by", *rule, "--json").loop["batches"]]
        for rule in (["item.town", "--locale", "sv_SE"], ["item.town desc"])
    ]
    assert keys == [[["Oslo"], ["zebra"], ["Åsa"], ["Äpfel"]], [["zebra"], ["Oslo"], ["Åsa"], ["Äpfel"]]]


def test_a_template_and_a_header_shape_the_files(cli, write, tmp_path):
    source, template = write("in.csv", "name\nR&D\nOps\n"), write("team.xml", "<T>{{item.name}}</T>\n")
    header = '<Teams n="{{batch.number}}/{{batch.total}}">'
    cli(
        "batch",
        source,
        "--size",
        1,
        "--template",
        template,
        "--header",
        header,
        "--footer",
        "</Teams>",
        "--out",
        "out",
    )
    files = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert files == {
        "batch-00001.xml": '<Teams n="1/2"><T>R&amp;D</T></Teams>',
        "batch-00002.xml": '<Teams n="2/2"><T>Ops</T></Teams>',
    }


def test_a_folder_with_batch_files_is_refused_and_overwrite_removes_them_all(cli, workers, tmp_path):
    cli("batch", workers, "--size", 3, "--out", "out")
    assert cli("batch", workers, "--out", "out").returncode == 2
    assert cli("batch", workers, "--out", "out", "--overwrite", "--expect", 12).returncode == 2
    assert len(os.listdir(tmp_path / "out")) == 4
    assert cli("batch", workers, "--out", "out", "--overwrite").returncode == 0
    assert os.listdir(tmp_path / "out") == ["batch-00001.xml"]
    assert "which the run reads" in cli("batch", "out/batch-00001.xml", "--out", "out", "--overwrite").stderr


def test_overwrite_removes_no_file_that_a_run_did_not_write(cli, write, tmp_path, monkeypatch):
    mine = [
        "batch-00001.csv.bak",
        "batch-00002.csv.pgp",
        "batch-00001-notes.txt",
        "batch-00001.xlsx",
        "batch-20270104.csv",
    ]
    for name in mine:
        write(f"out/{name}", "mine")
    command, out = ("batch", write("a.csv", "id\n1\n2\n3\n"), "--out", "out"), tmp_path / "out"

    def overwritten():
        assert cli(*command, "--overwrite").returncode == 0
        return sorted(os.listdir(out)) == sorted([*mine, "batch-00001.csv"])

    assert cli(*command, "--size", 1).returncode == 0
    (out / "batch-00002.csv").unlink()  # Only the ledger now shows whose the third is.
    assert overwritten()

    cli(*command, "--size", 1, "--overwrite")
    monkeypatch.setenv("ORCHESTRATE_HOME", str(tmp_path / "another ledger"))
    assert overwritten()

    write("out/batch-00007.csv", "mine")
    assert "batch-00007.csv would pass for" in cli(*command, "--overwrite").stderr
    assert len(os.listdir(out)) == len(mine) + 2


def test_standard_input_and_gzip_read_as_a_file_does(cli, write):
    packed = write("in.csv.gz", gzip.compress(b"id\n1\n2\n3\n"))
    assert sizes(cli("batch", packed, "--size", 2, "--json")) == [2, 1]
    assert sizes(cli("batch", "-", "--format", "csv", "--size", 2, "--json", input="id\n1\n2\n3\n")) == [2, 1]


def test_the_expected_count_and_total_can_come_from_the_files_own_trailer(cli, write):
    source = write("pay.csv", "id,amount\n1,10.50\n2,4.50\n2,15.00\n")
    expecting = [
        "--trailer",
        1,
        "--sum",
        "item.amount",
        "--expect",
        "inputs.source.trailer.id",
        "--expect-sum",
    ]
    assert cli("batch", source, *expecting, "inputs.source.trailer.amount").returncode == 0
    assert cli("batch", source, *expecting, "15.01").returncode == 2


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("a.xml", "<a>\n<b>1</b>\n<b>2</a>", ["--items", "/a/b"], "a.xml:3"),
        ("a.json", '[{"id": 1},\n{"id": }]', [], "a.json:2"),
        ("a.csv", 'id,item\n1,bolt\n2,"valve\n3,nut\n', [], "a.csv:3"),
        ("a.csv", "id,item\n1,bolt\n2\n3,nut\n", [], "line 3"),
        ("a.xml", "<a><b>1</b><b>2</b></a>", ["--items", "/a/c"], "/a/b"),
        ("a.csv", "id\n1\n", ["--size", "0"], "--size"),
        ("a.csv", "id\n1\n", ["--sise", "1"], "--size"),
        ("a.csv", "id\n1\n", ["--filter", "item.id =="], "--filter"),
        ("a.csv", "id\n1\n", ["--filter", "item.idd == 1"], '"id"'),
        ("a.csv", "id\n1\n", ["--filter", "itme.id == 1", "--skip-invalid"], '"item"'),
        ("a.csv", "id\n1\n", ["--locale", "xx_YY"], "--locale"),
        ("a.csv", "id\n1\n", ["--header", "\udcff"], "not UTF-8"),
        ("a.csv", "id\n1\n", ["--out", "a.csv/below"], "a folder"),
        ("a.csv", "id\n1\n", ["--expect", "0"], "expect"),
        ("a.csv", "id\n1\n", ["--header", "<a>&", "--footer", "</a>"], "well-formed"),
    ],
)
def test_bad_input_gives_one_message_with_its_place_and_sends_nothing(
    cli, write, name, content, options, said
):
    with Server() as server:
        done = cli("batch", write(name, content), *options, "--post", server.url, "--json")
    assert (done.returncode, done.json["status"], server.requests) == (2, "invalid", [])
    (error,) = done.json["errors"]
    assert said in error["message"]


def test_a_missing_file_is_named(cli):
    done = cli("batch", "nowhere.csv", "--json")
    assert (done.returncode, done.json["run"]) == (2, None)
    assert "nowhere.csv" in done.stderr


def test_posting_gives_each_outcome_its_exit_code(cli, workers):
    for answer, code, column in ((400, 1, "rejected"), (200, 0, "accepted"), (DROP, 3, "unknown")):
        with Server(answer) as server:
            done = cli("batch", workers, "--post", server.url, "--json")
        assert (done.returncode, done.loop[column]) == (code, 11)


def test_a_plan_of_a_post_writes_the_very_bodies_and_sends_nothing(cli, workers, tmp_path):
    with Server() as server:
        cli("batch", workers, "--size", 6, "--post", server.url, "--plan", "--out", "out")
        assert server.requests == []
        cli("batch", workers, "--size", 6, "--post", server.url)
    assert [path.read_bytes() for path in sorted((tmp_path / "out").iterdir())] == [
        r.body for r in server.requests
    ]


@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar(workers):
    ours, theirs = os.openpty()
    with Server(Answer(delay=0.2)) as server:
        command = [sys.executable, "-m", "orchestrate", "batch", workers, "--size", "3", "--post", server.url]
        subprocess.run(
            command, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}, check=True
        )
    assert b"of 4 batches" in os.read(ours, 1 << 16)


def test_separators_that_pad_every_line_make_no_column(cli, write, tmp_path):
    cli("batch", write("in.csv", "id;note;;\n1;;;\n2;b;;\n"), "--out", "out")
    assert (tmp_path / "out" / "batch-00001.csv").read_text().split() == ["id;note", "1;", "2;b"]


def test_a_value_past_the_padding_is_not_lost(cli, write):
    done = cli("batch", write("in.csv", "id,note,\n" + "1,a,\n" * 300 + "2,b,stray\n"), "--json")
    assert (done.returncode, done.loop["invalid"]) == (2, 1)


def test_a_header_with_no_rows_is_pointed_out(cli, write):
    done = cli("batch", write("in.csv", "id,note\n"), "--json")
    assert (done.returncode, [warning["code"] for warning in done.json["warnings"]]) == (0, ["no_records"])


def test_a_trailer_of_zero_keeps_a_last_row_that_looks_like_one(cli, write):
    assert (
        cli("batch", write("in.csv", "name,n\nNet,1\nTotal,2\n"), "--trailer", 0, "--json").loop["batched"]
        == 2
    )


def test_keys_that_are_numbers_stay_numbers(cli, write):
    done = cli(
        "batch", write("in.json", '[{"n": 2.5}, {"n": 1}, {"n": 1e2}]'), "--group-by", "item.n", "--json"
    )
    assert [batch["key"] for batch in done.loop["batches"]] == [[1], [2.5], [100]]


def test_a_run_that_is_refused_leaves_no_batch_file(cli, workers, tmp_path):
    with Server() as server:
        codes = [
            cli("batch", workers, "--size", 6, "--post", server.url, "--out", out).returncode for out in "ab"
        ]
    assert (codes, len(list(tmp_path.glob("a/*"))), list(tmp_path.glob("b/*"))) == ([0, 2], 2, [])


def test_a_broken_last_record_leaves_no_batch_file_anywhere(cli, write, tmp_path, home):
    source = write("in.csv", "id,n\n" + "1,2\n" * 50_000 + "1,x\n")
    done = cli("batch", source, "--size", 1000, "--sum", "item.n", "--out", "out", "--json")
    assert (done.returncode, done.loop["read"], done.loop["invalid"]) == (2, 50_001, 1)
    assert not (tmp_path / "out").exists()
    assert list(home.rglob("drafts")) == []


def test_a_stored_batch_can_be_named_for_the_total(cli, workers, write, tmp_path):
    flow = write(
        "flow.yaml",
        """
        inputs: {source: {type: file, default: workers.xml}}
        steps:
          - batch_loop: Load
            items: inputs.source.iterator()
            size: 6
            steps:
              - {store: Save, document: batch, title: "{{batch.number}}-of-{{data.Load.batch.total}}.xml"}
        """,
    )
    cli("run", flow, "--out", "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["1-of-2.xml", "2-of-2.xml"]
