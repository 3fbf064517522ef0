"""Thousands of small batches are cut and stored many at a time, and are still each their own."""

import json
from decimal import Decimal

import pytest

import orchestrate as o

COUNT = 5000
RECORDS = [{"id": f"r{n}", "g": n * 7 % 2500, "pay": f"{n}.50"} for n in range(COUNT)]
GROUPS = [[n for n in range(COUNT) if n * 7 % 2500 == g] for g in range(2500)]


def grouped(**options):
    rules = {"items": RECORDS, "group_by": "item.g", "key": "item.id", "sum": "item.pay"}
    return o.Flow("totals", steps=[o.BatchLoop("Load", **rules | options)])


@pytest.mark.parametrize("header", ["[", '{"g": {{batch.key}}, "ids": ['])
def test_each_of_many_groups_has_its_own_key_size_and_sum(header):
    fold = {"header": header, "item": '"{{item.id}}"', "footer": "]" if header == "[" else "]}"}
    summary = grouped(fold=fold).run().raise_for_status()
    expected = []
    for key, members in enumerate(GROUPS):
        body = (
            header.replace("{{batch.key}}", str(key)) + ",".join(f'"r{n}"' for n in members) + fold["footer"]
        )
        row = {
            "number": key + 1,
            "count": 2,
            "bytes": len(body),
            "key": [key],
            "sum": f"{sum(members) + 1}.00",
        }
        expected.append(row | {"outcome": "not_sent"})
    assert json.loads(summary.to_json())["loops"][0]["batches"] == expected
    listed = [(b.number, b.bytes, b.key, b.sum) for b in summary.loops[0].batches]
    assert listed == [(b["number"], b["bytes"], b["key"], Decimal(b["sum"])) for b in expected]


def test_one_of_many_batches_can_be_looked_up_and_so_can_its_records():
    run = o.Run(grouped(totals={"pay": "item.pay"}).run().run)
    entry = run.batch(1235).batch
    assert (entry.key, entry.count, entry.totals) == ([1234], 2, {"pay": sum(GROUPS[1234]) + 1})
    found = [(each.record, each.batch) for each in run.records()]
    assert sorted(found) == [(n + 1, n * 7 % 2500 + 1) for n in range(COUNT)]
    with pytest.raises(o.FlowError, match='no batch "2501"'):
        run.batch(2501)


def test_a_pass_that_fails_among_many_is_named_and_the_others_see_their_own_records():
    share = o.Values("Share", set={"of": "1 / (batch.number - 2000)"})
    ids = {"list": "batch.items[1].id"}
    loop = grouped(steps=[share], aggregate={"ids": ids}, on_failure="continue").steps
    summary = o.Flow("totals", steps=loop, outputs={"ids": "data.Load.ids"}).run()
    assert summary.status == "failed"
    assert ["Load/2000" in error.message for error in summary.errors] == [True]
    assert summary.outputs["ids"] == [f"r{members[1]}" for members in GROUPS[:1999] + GROUPS[2000:]]


def storing(*steps, **options):
    fold = {
        "header": '<G n="{{batch.key}}" of="{{batch.sum}}">',
        "item": "<R>{{item.id}}</R>",
        "footer": "</G>",
    }
    return grouped(items=RECORDS[:300], group_by="item.id", locale="C", fold=fold, steps=steps, **options)


@pytest.mark.in_process
def test_each_of_many_batches_is_stored_under_its_own_name(tmp_path):
    steps = [o.Store("Save", document="batch"), o.Store("Note", document="batch.key", title="note.txt")]
    summary = storing(*steps).run(out=tmp_path).raise_for_status()
    keys = sorted(f"r{n}" for n in range(300))
    expected = {}
    for number, key in enumerate(keys, 1):
        expected[f"batch-{number:05}.xml"] = f'<G n="{key}" of="{key[1:]}.50"><R>{key}</R></G>'
        expected[f"note-{number}.txt" if number > 1 else "note.txt"] = key
    assert {path.name: path.read_text() for path in tmp_path.glob("*.*")} == expected
    assert [each.title for each in o.Run(summary.run).batch(7).documents] == ["note.txt", "batch-00007.xml"]


@pytest.mark.in_process
def test_storing_stops_at_the_batch_whose_file_is_there_already(tmp_path):
    (tmp_path / "150.xml").write_text("mine")
    summary = storing(o.Store("Save", document="batch", title="{{batch.number}}.xml")).run(out=tmp_path)
    assert "Load/150/Save" in summary.errors[0].message
    assert (tmp_path / "150.xml").read_text() == "mine"
    assert sorted(int(path.stem) for path in tmp_path.glob("*.xml")) == list(range(1, 151))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"expect": {"each_batch": "batch.number != 77"}}, "batch 77 for 76"),
        ({"expect": {"max_batches": 2499}}, "more batches than the 2,499"),
        (
            {"fold": {"header": "<G>{{1 / (batch.key - 9)}}", "item": "<R/>", "footer": "</G>"}},
            "batch 10 for 9",
        ),
        (
            {
                "fold": {
                    "header": '<G>{{batch.first.id.replace("r1787", "<").raw()}}',
                    "item": "<R/>",
                    "footer": "</G>",
                }
            },
            "batch 10 for 9",
        ),
    ],
)
def test_one_wrong_batch_among_many_is_found(options, said):
    summary = grouped(**options).run()
    assert summary.status == "invalid"
    assert [said in error.message for error in summary.errors] == [True]


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_file_that_appears_while_the_source_is_read_is_not_replaced(tmp_path, size):
    (source := tmp_path / "people.csv").write_text(f"id,note\n1,{'x' * size}\n")
    (out := tmp_path / "out").mkdir()

    def meanwhile(item):
        return (out / "batch-00001.csv").write_text("mine") > 0

    loop = o.BatchLoop(
        "Load", items="inputs.source.iterator()", filter=meanwhile, steps=[o.Store("Save", document="batch")]
    )
    summary = o.Flow("copy", inputs={"source": {"type": "file"}}, steps=[loop]).run(
        {"source": source}, out=out
    )
    assert "batch-00001.csv" in summary.errors[0].message
    assert (out / "batch-00001.csv").read_text() == "mine"
