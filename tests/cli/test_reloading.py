"""Corrected rejects go with the values that their sources meant, and complete the groups they came from."""

import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars
import pytest
from loads import EACH, flow_to, post, saying
from servers import Server

import orchestrate as o


class Store:
    """Takes each record, unless its id is among those to refuse."""

    def __init__(self):
        self.refused, self.taken = set(), []

    def __call__(self, request):
        records = json.loads(request.body, parse_float=Decimal)
        self.taken += [record for record in records if record["id"] not in self.refused]
        return saying(*("bad" if record["id"] in self.refused else "ok" for record in records))


@pytest.fixture
def store():
    with Server(store := Store()) as store.server:
        yield store


def run(store, items, **loop):
    store.taken = []
    steps = [post("Post", results=EACH)]
    load = o.BatchLoop("Load", items=items, key="item.id", on_failure="continue", steps=steps, **loop)
    summary = flow_to(store.server, load).run()
    assert summary.status != "invalid", summary.errors
    return summary


def table(path, *amounts):
    """Its records are named after it: a1, a2."""
    rows = [["id", "pay"], *([f"{path.stem}{number}", each] for number, each in enumerate(amounts, 1))]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".parquet":
        polars.DataFrame(rows[1:], schema=rows[0], orient="row").write_parquet(path)
    else:
        separator = {".csv": ",", ".txt": ";", ".tsv": "\t"}[path.suffix]
        path = path.with_suffix(".csv") if separator == ";" else path
        path.write_text("".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in rows))
    return path


PAY = {"fold": {"format": "json", "item": '{"id": {{item.id}}, "pay": {{item.pay.toNumber()}} }'}}
KINDS = {  # The second value is refused. Alone, it has two readings.
    "commas": (".csv", ["7.25", "1.200"], "1.2"),
    "commas, grouped": (".csv", ["7.25", "1,200"], "1200"),
    "semicolons": (".txt", ["7,25", "1.200"], "1200"),
    "tabs": (".tsv", ["7,25", "1,200"], "1.2"),
    "number cells": (".xlsx", [7, 1.125], "1.125"),
    "text cells": (".xlsx", ["7,25", "1.125"], "1125"),
    "parquet": (".parquet", ["7.25", "1.200"], "1.2"),
}


@pytest.mark.parametrize("together", [False, True], ids=["one by one", "together"])
@pytest.mark.parametrize(
    ("first", "second", "files"),
    [
        ("commas", "semicolons", 2),
        ("semicolons", "commas", 2),
        ("commas, grouped", "tabs", 2),
        ("semicolons", "number cells", 2),
        ("number cells", "semicolons", 2),
        ("commas", "text cells", 2),
        ("number cells", "text cells", 2),
        ("semicolons", "parquet", 2),
        ("parquet", "semicolons", 2),
        ("semicolons", "tabs", 1),
        ("commas", "commas, grouped", 1),
        ("number cells", "number cells", 1),
    ],
)
def test_rejects_of_several_files_reload_as_each_was_read(store, tmp_path, first, second, files, together):
    kinds = {"a": KINDS[first], "b": KINDS[second]}
    paths = [table(tmp_path / f"{name}{ending}", *amounts) for name, (ending, amounts, _) in kinds.items()]
    store.refused = {"a2", "b2"}
    rejects = run(store, o.read(paths), **PAY).reject_files
    store.refused, taken = set(), []
    for source in [rejects] if together else rejects:
        run(store, o.read(source), **PAY)
        taken += store.taken
    assert taken == [{"id": f"{name}2", "pay": Decimal(pay)} for name, (_, _, pay) in kinds.items()]
    assert len(rejects) == files


def test_only_a_row_that_was_read_by_a_convention_notes_it(store, tmp_path):
    paths = [table(tmp_path / "a.csv", "7", "1.200"), table(tmp_path / "b.txt", "7,25", "1.200")]
    store.refused = {"a2", "b2"}
    texts = [Path(path).read_text() for path in run(store, o.read(paths), **PAY).reject_files]
    assert ["decimal comma" in text for text in texts] == [False, True]


def test_combined_sources_of_one_name_and_other_columns_reload_as_each_was_read(store, tmp_path):
    for folder, text in {"us": "id,pay\na,1.200\n", "de": "pay;id\n1.200;b\n7,25;c\n"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pay.csv").write_text(text)
    items = "iterator.combine(inputs.us.iterator(), inputs.de.iterator())"
    load = o.BatchLoop("Load", items=items, on_failure="continue", steps=[post("Post", results=EACH)], **PAY)
    flow = flow_to(store.server, load, inputs={"us": {"type": "file"}, "de": {"type": "file"}})
    store.refused = {"a", "b"}
    rejects = flow.run({name: tmp_path / name / "pay.csv" for name in ("us", "de")}).reject_files
    store.refused = set()
    run(store, o.read(rejects), **PAY)
    assert store.taken == [{"id": "a", "pay": Decimal("1.2")}, {"id": "b", "pay": 1200}]


def test_what_reconcile_writes_of_several_files_reloads_as_each_was_read(store, cli, write, tmp_path):
    paths = [table(tmp_path / "a.txt", "7,25", "1.200"), table(tmp_path / "b.xlsx", 7, 1.125)]
    run(store, o.read(paths), **PAY)
    held = [{"id": "a1", "pay": 7.25}, {"id": "a2", "pay": 1}, {"id": "b1", "pay": 7}, {"id": "b2", "pay": 1}]
    cli("reconcile", "last", "--against", write("held.json", json.dumps(held)), "--reload", "again.csv")
    run(store, o.read(str(tmp_path / "again*")), resend_delivered=True, **PAY)
    assert {record["id"]: record["pay"] for record in store.taken} == {"a2": 1200, "b2": Decimal("1.125")}


CUTS = [
    {"group_by": "item.team"},
    {"group_by": "item.team", "size": 1},
    {"keep_together": "item.team", "size": 9},
]


@pytest.fixture(params=CUTS, ids=["groups", "groups that span batches", "kept together"])
def night(request, store, tmp_path):
    """Loads rows such as "a1", which is the record a in team 1. Gives the ids that the server took."""

    def load(rows, refusing="", as_rejects=False):
        head, lead = ("orchestrate_line,orchestrate_reason,", "2,no,") if as_rejects else ("", "")
        lines = (f"{lead}{row[0]},{row[1]},{row[2:]}\n" for row in rows.split())
        (path := tmp_path / "in.csv").write_text(f"{head}id,team,note\n{''.join(lines)}")
        store.refused = set(refusing)
        fold = {"format": "json", "item": '{"id": {{item.id}}, "note": {{item.note}} }'}
        rules = request.param | ({"group_parts": "add"} if as_rejects else {})
        load.summary = run(store, o.read(path), skip_unchanged=True, fold=fold, **rules)
        return "".join(sorted(record["id"] for record in store.taken))

    return load


def test_a_group_that_its_reject_file_completes_is_unchanged(store, tmp_path):
    nightly = {"skip_unchanged": True, "group_by": "item.team", "fold": {"format": "json"}}
    (source := tmp_path / "in.csv").write_text("id,team,note\na,1,ok\nb,1,BAD\nc,2,ok\n")
    store.refused = {"b"}
    (rejects,) = run(store, o.read(source), **nightly).reject_files
    store.refused = set()
    for path in (source, Path(rejects)):
        path.write_text(path.read_text().replace("BAD", "ok"))
    changes = run(store, o.read(rejects), group_parts="add", **nightly).loops[0].changes
    assert (changes.new, changes.gone) == (1, None)
    for _ in range(2):
        changes = run(store, o.read(source), **nightly).loops[0].changes
        assert (store.taken, changes.changed, changes.unchanged, changes.gone) == ([], 0, 3, 0)


@pytest.mark.parametrize("second", ["c1", "b1 c1"])
def test_a_group_may_be_completed_over_several_reloads(night, second):
    night("a1 b1 c1 d2")
    assert night("a1 b1x c1x d2", refusing="bc") == "a"
    assert night("b1y c1y", refusing="c", as_rejects=True) == "b"
    assert "c" in night(second.replace("c1", "c1z").replace("b1", "b1y"), as_rejects=True)
    assert night("a1 b1y c1z d2") == ""


@pytest.mark.parametrize(
    ("refused", "reloaded", "source", "sent"),
    [
        ("b", "b1", "a1 b1 c1 d2", ""),
        ("b", "b1x", "a1 b1 c1 d2", "abc"),  # Corrected in the reject file alone.
        ("b", "b1", "a1x b1 c1 d2", "abc"),
        ("b", "b1", "a1 b1 d2", "ab"),
        ("b", "b1", "b1 d2", ""),  # That would be the reload over again.
        ("abc", "a1 b1", "a1 b1 d2", ""),  # The destination never had the record that was dropped.
        ("b", "b1", "a1 b1 c1 e1 d2", "abce"),
        ("b", "b1", "a1 b2 c1 d2", "abcd"),
        ("b", "b1 e1", "a1 b1 c1 d2", "abc"),  # The reload added a record that is gone again.
        ("bc", "b1", "a1 b1 c1 d2", "abc"),
        ("abc", "a1 b1 c1", "a1 b1 d2", "ab"),
        ("ad", "a1 d2", "a1 b1 c1 d1", "abcd"),
    ],
)
def test_a_reloaded_group_that_has_changed_still_goes(night, refused, reloaded, source, sent):
    night("a1 b1 c1 d2", refusing=refused)
    night(reloaded, as_rejects=True)
    assert (night(source), night(source)) == (sent, "")


def test_a_group_goes_again_if_its_reload_left_out_a_refused_record(night):
    night("a1 b1")
    night("a1 b1x", refusing="ab")
    night("b1x", as_rejects=True)
    assert night("a1 b1x") == "ab"


def test_a_group_that_regains_a_record_goes_where_no_reject_file_was_loaded(night):
    night("a1 b1", refusing="b")
    night("b1")
    assert night("a1 b1") == "ab"


def test_nothing_is_gone_from_an_empty_reject_file(night):
    night("a1 b1")
    night("", as_rejects=True)
    assert night.summary.loops[0].changes.gone is None


def test_a_group_whose_records_take_two_writes_is_completed_by_its_reject_file(store, tmp_path):
    def nightly(source):
        steps = [post("Post", results=EACH), post("Confirm", results=EACH)]
        rules = {"key": "item.id", "group_by": "item.team", "size": 1, "skip_unchanged": True}
        load = o.BatchLoop(
            "Load", items=o.read(source), fold={"format": "json"}, on_failure="continue", steps=steps, **rules
        )
        store.taken = []
        return flow_to(store.server, load).run()

    (source := tmp_path / "in.csv").write_text("id,team\na,1\nb,1\n")
    store.refused = {"b"}
    (rejects,) = nightly(source).reject_files
    store.refused = set()
    nightly(rejects)
    assert len(store.taken) == 2
    assert (nightly(source).status, store.taken) == ("succeeded", [])


@pytest.mark.parametrize("shape", ["map", "nested"])
def test_reshaped_records_of_several_files_reload_as_each_was_read(store, tmp_path, shape):
    paths = [table(tmp_path / "a.xlsx", 7, 1.125), table(tmp_path / "b.txt", "7,25", "1.200")]

    def load(source):
        items, pay, rules = o.read(source), "item.pay", {}
        if shape == "map":
            pay, rules = "item.amount", {"map": lambda item: {"id": item["id"], "amount": item["pay"]}}
        elif shape == "nested":
            items, pay = o.read(source, nest_by="id"), "item.rows[0].pay"
        fold = {
            "format": "json",
            "item": '{"id": {{item.id}}, "pay": {{PAY.toNumber()}} }'.replace("PAY", pay),
        }
        return run(store, items, fold=fold, **rules)

    store.refused = {"a2", "b2"}
    rejects = load(paths).reject_files
    store.refused = set()
    load(rejects)
    assert store.taken == [{"id": "a2", "pay": Decimal("1.125")}, {"id": "b2", "pay": 1200}]
