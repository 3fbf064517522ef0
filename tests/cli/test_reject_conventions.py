"""A reject file reads as its source did, or stops. Its errors name the cell at fault."""

import json
import random
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from servers import Answer, Server

import orchestrate as o

ITEM = '{"id": {{item.id}}, "pay": {{item.pay.toNumber()}}, "due": {{item.due.toDate()}} }'
ISO = "2026-01-25"


@pytest.fixture
def server():
    def answer(request):
        if server.is_refusing:
            return Answer(400)
        server.taken += json.loads(request.body, parse_float=Decimal)
        return {}

    with Server(answer) as server:
        server.is_refusing, server.taken = False, []
        yield server


@pytest.fixture
def load(cli, write, server):
    """Runs a source from the command line. Gives what was said, and what the server took."""

    def load(source, *arguments, item=ITEM, read=(), in_a_step=False, **loop):
        post = {"http": "Post", "url": server.url} | (
            {"text": f"[{item}]"} if in_a_step else {"body": "batch"}
        )
        loop |= (
            {"loop": "Load"}
            if in_a_step
            else {"batch_loop": "Load", "fold": {"format": "json", "item": item}}
        )
        usual = {"items": "inputs.source.iterator()", "skip_invalid": True, "on_failure": "continue"}
        inputs = {"source": {"type": "file", "read": dict(read)}}
        steps = [usual | {"resend_delivered": True, "steps": [post]} | loop]
        flow = write("flow.yaml", json.dumps({"name": "f", "inputs": inputs, "steps": steps}))
        server.taken = []
        done = cli("run", flow, "--input", f"source={source}", *arguments)
        return done.stdout + done.stderr, {record.pop("id"): [*record.values()] for record in server.taken}

    return load


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def payments(path, *amounts):
    return workbook(path, Pay=[["id", "pay", "due"], *([f"P{n}", pay, ISO] for n, pay in enumerate(amounts))])


def test_a_number_cell_is_a_number_whatever_other_cells_hold(load, server, tmp_path):
    source = payments(tmp_path / "in.xlsx", "1.234,50", 1.125, "1.125")
    meant = {"P0": [Decimal("1234.5"), ISO], "P1": [Decimal("1.125"), ISO], "P2": [1125, ISO]}
    server.is_refusing = True
    assert "3 rejected" in load(source, "--rejects", "rejects.xlsx")[0]
    server.is_refusing = False
    assert load("rejects.xlsx")[1] == meant


def test_a_number_cell_is_not_taken_for_a_text_that_is_read_much_later(load, tmp_path):
    taken = load(payments(tmp_path / "in.xlsx", "1.200", 1.125, *["7,25"] * 2500, "1.125"), size=5000)[1]
    assert (taken["P1"][0], taken["P2502"][0]) == (Decimal("1.125"), 1125)


def test_a_cell_that_a_step_could_not_tell_from_a_text_stays_a_number(load, tmp_path):
    source = payments(tmp_path / "in.xlsx", "1.234,50", 1.125, "1.125")
    assert list(load(source, "--rejects", "rejects.xlsx", in_a_step=True)[1]) == ["P0"]
    assert load("rejects.xlsx", in_a_step=True)[1] == {}
    book = openpyxl.load_workbook(tmp_path / "rejects.xlsx")
    book.active["D3"] = 1125
    book.save(tmp_path / "rejects.xlsx")
    assert load("rejects.xlsx", in_a_step=True)[1] == {"P1": [Decimal("1.125"), ISO], "P2": [1125, ISO]}


def test_reconcile_writes_each_cell_as_the_kind_that_it_was(load, cli, write, tmp_path):
    load(payments(tmp_path / "in.xlsx", "1.125", 1.125, "7,25"), key="item.id")
    held = write("held.json", json.dumps([{"id": f"P{n}", "pay": 7.25, "due": ISO} for n in range(3)]))
    cli("reconcile", "last", "--against", held, "--reload", "again.xlsx")
    assert load("again.xlsx", key="item.id")[1] == {"P0": [1125, ISO], "P1": [Decimal("1.125"), ISO]}


@pytest.mark.parametrize("seed", range(24))
def test_an_unedited_reject_workbook_never_gives_another_value(server, tmp_path, seed):
    """Number cells and German texts with the same digits, under a margin, merged, nested or reordered."""
    chance = random.Random(seed)
    shape, way = ("flat", "merged", "nested", "two files")[seed % 4], ("fold", "step")[seed // 4 % 2]
    cells = ["7,25", *chance.choices([1.125, "1.125", 2.375, "2.375", 3.625, "4.875", "1,125", 7], k=9)]
    cells[4] = cells[3] if shape == "merged" else cells[4]
    meant = [Decimal(c.replace(".", "").replace(",", ".") if isinstance(c, str) else str(c)) for c in cells]
    margin = [None] * chance.randrange(3)
    rows = [[*margin, f"P{n}", chance.choice(cells), cell] for n, cell in enumerate(cells)]
    rows, path, read = [[*margin, "id", "other", "pay"], *rows], tmp_path / "in.xlsx", {}
    source = workbook(path, Pay=rows)
    if shape == "nested":
        source = workbook(path, People=[["id", "pay"], *(row[-3:-1] for row in rows[1:])], Pay=rows)
        read = {"sheet": "People", "nest_by": "id", "child_sheets": ["Pay"]}
    elif shape == "two files":
        turned = [[row[-3], row[-1], row[-2]] for row in (rows[0], *rows[6:])]
        source = [workbook(path, Pay=rows[:6]), workbook(tmp_path / "more.xlsx", More=turned)]
    elif shape == "merged":
        book, column, read = openpyxl.load_workbook(path), len(margin) + 3, {"merged": "repeat"}
        book.active.merge_cells(start_row=5, end_row=6, start_column=column, end_column=column)
        book.save(path)
    pay = "item.Pay.get(0).pay" if shape == "nested" else "item.pay"
    item = '{"id": {{item.id}}, "pay": {{PAY.toNumber()}} }'.replace("PAY", pay)

    def run(source, **loop):
        loop |= {"items": o.read(source, **read), "skip_invalid": True, "on_failure": "continue"}
        if way == "step":
            load = o.Loop("L", steps=[o.Http("Post", url=server.url, text=f"[{item}]")], **loop)
        else:
            post = o.Http("Post", url=server.url, body="batch")
            load = o.BatchLoop("L", fold={"format": "json", "item": item}, steps=[post], **loop)
        return o.Flow("f", steps=[load]).run().reject_files

    server.is_refusing, kept = True, sorted(f"P{n}" for n in chance.sample(range(1, 10), 5))
    rejects = run(source, filter=" || ".join(f'item.id == "{each}"' for each in kept))
    written = {}
    for file in rejects:
        head, *found = openpyxl.load_workbook(file).worksheets[-1].values
        written |= {row[head.index("id")]: row[head.index("pay")] for row in found}
    assert {id_: type(cell) is float for id_, cell in written.items()} == {
        id_: type(cells[int(id_[1:])]) is float for id_ in kept
    }
    server.is_refusing = False
    for file in rejects:
        run(Path(file))
    assert all(record["pay"] == meant[int(record["id"][1:])] for record in server.taken)
    assert len(server.taken) == len(kept) or way == "step" or shape == "nested"


@pytest.mark.parametrize("in_a_step", [False, True])
@pytest.mark.parametrize(
    ("first", "meant"),
    [("7,25;25/01/2026", [1200, "2026-05-07"]), ("1,007.25;01/25/2026", [Decimal("1.2"), "2026-07-05"])],
)
def test_a_mended_cell_is_read_as_its_source_column_was(load, write, tmp_path, first, meant, in_a_step):
    source = write("in.csv", f"id;pay;due\nA;{first}\nB;tbc;31/02/2026\n")
    load(source, "--rejects", "rejects.csv", in_a_step=in_a_step)
    rejects = tmp_path / "rejects.csv"
    rejects.write_bytes(rejects.read_bytes().replace(b";tbc;31/02/2026", b";1.200;07/05/2026"))
    assert load(rejects, in_a_step=in_a_step)[1] == {"B": meant}


def test_the_rejects_of_a_mixed_column_do_not_settle_it(load, write):
    source = write("in.csv", f"id;pay;due\nA;7.25;{ISO}\nB;8,25;{ISO}\nC;1.200;{ISO}\n")
    assert list(load(source, "--rejects", "rejects.csv")[1]) == ["A"]
    said, taken = load("rejects.csv")
    assert ("C" in taken, "mixes a decimal point and a decimal comma" in said) == (False, True)


def test_the_rejects_of_a_column_of_mixed_dates_do_not_settle_it(load, write, tmp_path):
    source = write("in.csv", "id;pay;due\nA;1;12/25/2026\nB;1;25/12/2026\nC;1;03/04/2026\n")
    assert not load(source, "--rejects", "rejects.csv", filter='item.id != "A"')[1]
    said, taken = load("rejects.csv")
    assert (taken, "delete the note that no longer holds" in said) == ({}, True)
    mended = (tmp_path / "rejects.csv").read_text("utf-8").replace("[due is read with the month first]", "")
    assert load(write("mended.csv", mended))[1]["C"] == [1, "2026-04-03"]


def test_an_amount_that_a_function_picks_keeps_its_convention(server, write):
    def total(source):
        post = o.Http("Post", url=server.url, body="batch")
        rules = {"sum": lambda item: item["pay"], "locale": "en_US", "fold": {"format": "json"}}
        loop = o.BatchLoop("Load", items=o.read(source), size=1, on_failure="continue", steps=[post], **rules)
        return o.Flow("f", steps=[loop]).run()

    server.is_refusing = True
    (rejects,) = total(write("in.csv", "id;pay\nA;7,25\nB;1,200\n")).reject_files
    header, _, second = Path(rejects).read_text("utf-8").splitlines()
    server.is_refusing = False
    assert total(write("second.csv", f"{header}\n{second}\n")).loops[0].sum == Decimal("1.2")


def test_a_value_from_either_of_two_columns_keeps_its_convention(load, server, write):
    item = '{"id": {{item.id}}, "pay": {{(if (item.debit == "") item.credit else item.debit).toNumber()}} }'
    source, server.is_refusing = write("in.csv", "id;debit;credit\nA;7,25;\nB;;1,200\n"), True
    load(source, "--rejects", "rejects.csv", item=item, filter='item.id == "B"', locale="en_US")
    server.is_refusing = False
    assert load("rejects.csv", item=item, locale="en_US")[1] == {"B": [Decimal("1.2")]}


def test_a_json_record_that_is_a_list_keeps_its_convention(load, server, write):
    item = '{"id": {{item[0]}}, "pay": {{item[1].toNumber()}} }'
    source, server.is_refusing = write("in.json", '[["A", "7,25"], ["B", "1,200"]]'), True
    load(source, "--rejects", "rejects.json", item=item, filter='item[0] == "B"', locale="en_US")
    server.is_refusing = False
    assert load("rejects.json", item=item, locale="en_US")[1] == {"B": [Decimal("1.2")]}


def test_the_rows_above_a_trailer_are_read_by_their_column(load, write):
    source = write("in.csv", f"id;pay;due\nA;7,25;{ISO}\nB;1.200;{ISO}\nEnd;;\n")
    assert load(source, read={"trailer": 1})[1]["B"] == [1200, ISO]


@pytest.mark.parametrize("skip_invalid", [False, True])
@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_bad_value_in_a_child_sheet_is_named_by_its_cell(load, tmp_path, in_a_step, skip_invalid):
    lines = [["id", "memo", "pay"], ["A", "x", 1], ["B", "tbc", 2], ["B", "x", "tbc"], ["C", "x", None]]
    journals = [["id", "memo"], ["A", "x"], ["B", "tbc"], ["C", "x"]]
    source = workbook(tmp_path / "in.xlsx", Journals=journals, Lines=[[None, *row] for row in lines])
    item = '{"id": {{item.id}}, "pay": [{{#each item.Lines as line}}{{line.pay.toNumber()}},{{/each}} 0]}'
    read = {"sheet": "Journals", "nest_by": "id", "child_sheets": ["Lines"]}
    said, _ = load(source, item=item, read=read, in_a_step=in_a_step, skip_invalid=skip_invalid)
    assert 'See cell D4 of "Lines".' in said
    assert 'See cell D5 of "Lines".' in said


@pytest.mark.parametrize("skip_invalid", [False, True])
@pytest.mark.parametrize(
    "inner", [{"batch_loop": "I", "sum": "item.pay"}, {"loop": "I"}], ids=["sum", "step"]
)
def test_an_inner_loop_names_the_cell_of_its_own_row(load, server, tmp_path, inner, skip_invalid):
    lines = [["id", "pay"], ["A", 1], ["B", 2], ["B", "tbc"]]
    source = workbook(tmp_path / "in.xlsx", Journals=[["id"], ["A"], ["B"]], Lines=lines)
    sent = {"body": "batch"} if "sum" in inner else {"text": '[{"id": {{item.pay.toNumber()}} }]'}
    post = {"http": "Post", "url": server.url, **sent}
    steps = [inner | {"items": "item.Lines", "skip_invalid": skip_invalid, "steps": [post]}]
    read = {"sheet": "Journals", "nest_by": "id", "child_sheets": ["Lines"]}
    said, _ = load(source, read=read, in_a_step=True, skip_invalid=False, steps=steps)
    assert 'See cell B4 of "Lines".' in said


def test_a_column_of_plain_numbers_settles_a_mended_cell(load, server, write, tmp_path):
    server.is_refusing, rejects = True, tmp_path / "rejects.csv"
    load(write("in.csv", f"id;pay;due\nA;7.25;{ISO}\n"), "--rejects", rejects)
    server.is_refusing = False
    rejects.write_bytes(rejects.read_bytes().replace(b";7.25;", b";1,200;"))
    assert load(rejects)[1] == {"A": [1200, ISO]}


def test_batches_names_the_cell_of_a_nested_row(write):
    source = o.read(write("in.csv", "id,pay\nA,1\nA,tbc\n"), nest_by="id")
    with pytest.raises(o.InputError, match=r"See cell B3\."):
        list(o.batches(source, sum='item.rows.sumOf("pay")'))
