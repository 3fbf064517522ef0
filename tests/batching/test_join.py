from ast import literal_eval
from itertools import product
from random import Random

import pytest

import orchestrate
from orchestrate import Flow, Loop, Python
from orchestrate.batching import Batch, batches, key_index, side_index
from orchestrate.errors import FlowError, InputError


@pytest.fixture(autouse=True, params=["few keys", "many keys"])
def _either_index(request, monkeypatch):
    if request.param == "many keys":
        monkeypatch.setattr(key_index, "POLARS_FROM_KEYS", 1)


@pytest.fixture
def joined(saved):
    """Worker 3 has one payment, worker 2 none and worker 1 two; nobody has payment d."""

    def join(skip_invalid=False, template=None, **rules):
        pay = saved("pay.json", '[{"w":1,"p":"a"},{"w":3,"p":"b"},{"w":1,"p":"c"},{"w":9,"p":"d"}]')
        side = {"items": pay, "key": "item.w", **rules}
        return batches(
            saved("workers.csv", "id\n3\n2\n1\n"),
            join={"primary": "worker", "key": "item.id", "sides": {"pay": side}},
            template=template or '{{item.worker.id}}{{item.pay.p.orElse("-")}}',
            format="text",
            skip_invalid=skip_invalid,
        )

    return join


@pytest.mark.parametrize(
    ("missing", "multiple", "body", "read", "dropped", "invalid"),
    [
        ("error", "error", "3b", 3, 0, 2),
        ("skip", "skip", "3b", 3, 2, 0),
        ("keep", "first", "3b 2- 1a", 3, 0, 0),
        ("skip", "last", "3b 1c", 3, 1, 0),
        ("keep", "each", "3b 2- 1a 1c", 4, 0, 0),
    ],
)
def test_each_rule_keeps_the_primary_order_and_the_tally(
    joined, missing, multiple, body, read, dropped, invalid
):
    [batch] = cut = joined(skip_invalid=True, missing=missing, multiple=multiple)
    assert batch.body.decode().split() == body.split()
    assert (cut.tally.read, cut.tally.dropped, cut.tally.invalid) == (read, dropped, invalid)


def test_by_default_a_missing_match_stops_the_run(joined):
    with pytest.raises(InputError, match=r'workers.csv, record 2 \(line 3\): no match in "pay"'):
        list(joined())


def test_all_matches_can_come_as_a_list(joined):
    [batch] = joined(missing="keep", multiple="all", template="x")
    assert [[pay.p for pay in item.pay] for item in batch.items] == [["b"], [], ["a", "c"]]


def test_unmatched_records_of_a_side_are_named(joined):
    [_] = cut = joined(missing="skip", multiple="first")
    found = dict(cut.tally.warnings)
    assert '1 record of "pay"' in found["unmatched"]
    assert "record 4" in found["unmatched"]
    assert 'no match in "pay": record 2 (line 3)' in found["join_dropped"]


def test_reject_files_can_have_the_primary_records_as_they_were(joined):
    [batch] = cut = joined(skip_invalid=True, multiple="each")
    stored = Batch.unpack(batch.pack())
    assert [dict(row) for row in stored.originals] == [{"id": "3"}, {"id": "1"}, {"id": "1"}]
    assert (stored.origins, stored.lines) == ([1, 3, 3], [2, 4, 4])
    assert [dict(aside.record) for aside in cut.set_aside()] == [{"id": "2"}]


def test_sides_may_differ_in_format_and_key_and_an_empty_key_matches_nothing(saved):
    sites = saved(
        "sites.xml",
        "<s><site><code>A</code><city>Oslo</city></site><site><code/><city>X</city></site></s>",
        "/s/site",
    )
    sides = {
        "site": {"items": sites, "key": "item.code", "primary_key": "item.site", "missing": "skip"},
        "pay": {"items": [{"id": 1, "sum": 5}, {"id": 2, "sum": 6}], "key": "item.id"},
    }
    records = [{"id": "1", "site": "A"}, {"id": "2", "site": ""}]
    [batch] = batches(
        records, join={"sides": sides}, template="{{item.site.city}} {{item.pay.sum}}", format="text"
    )
    assert batch.body == b"Oslo 5\n"


def test_a_join_needs_a_key():
    with pytest.raises(FlowError, match="give the key to match on"):
        batches([], join={"sides": {"pay": {"items": []}}})


def test_every_record_under_a_matched_key_counts_as_matched():
    side = {"items": [{"k": k, "n": n} for n, k in enumerate("aaabb")], "multiple": "last"}
    [batch] = cut = batches([{"k": "a"}], join={"key": "item.k", "sides": {"s": side}})
    assert batch.first.s["n"] == 2
    assert '2 records of "s"' in dict(cut.tally.warnings)["unmatched"]


@pytest.mark.parametrize(("multiple", "chosen"), [("first", [0]), ("last", [1000]), ("each", [0, 1000])])
def test_a_side_that_waits_on_disk_gives_the_same_matches(saved, monkeypatch, multiple, chosen):
    monkeypatch.setattr(side_index, "SIDE_BYTES", 100_000)  # The side is about 1 MB.
    pay = saved("pay.csv", "id,n,note\n" + "".join(f"{n % 1000},{n},{'x' * 500}\n" for n in range(2000)))
    ids = [n * 7 % 1000 for n in range(1000)]

    [batch] = batches(
        [{"id": id} for id in ids],
        join={"key": "item.id", "sides": {"pay": {"items": pay, "multiple": multiple}}},
        template="{{item.primary.id}}:{{item.pay.n}}",
        format="text",
    )

    assert batch.body.decode().split() == [f"{id}:{id + offset}" for id in ids for offset in chosen]


def _choices(side, key):
    """What the side's field takes in turn, or the column of the tally that the record goes to."""
    found = [record["n"] for record in side["items"] if key and record["k"] == key]
    rule = side["missing"] if not found else side["multiple"] if len(found) > 1 else ""
    if rule in ("error", "skip"):
        return "invalid" if rule == "error" else "dropped"
    if side["multiple"] == "all":
        return [found]
    return {"first": found[:1], "last": found[-1:]}.get(rule, found) or [None]


@pytest.mark.parametrize("seed", range(40))
def test_every_kind_of_join_gives_what_nested_loops_give(seed, monkeypatch):
    rng = Random(seed)
    monkeypatch.setattr(side_index, "SIDE_BYTES", rng.choice([0, 10**6]))

    def records():
        return [
            {"k": rng.choice(["", "a", "A", "b", "é", "zz", "1"]), "n": n} for n in range(rng.randrange(12))
        ]

    modes = ["error", "skip", "first", "last", "all", "each", "each"]
    own, sides = records(), {}
    for name in "xy":
        missing = rng.choice(["error", "skip", "keep", "keep"])
        sides[name] = {"items": records(), "missing": missing, "multiple": rng.choice(modes)}
    expected, refused = [], []
    for record in own:
        choices = [_choices(side, record["k"]) for side in sides.values()]
        if columns := [each for each in choices if isinstance(each, str)]:
            refused.append(max(columns))
        else:
            expected += [(record["n"], *matches) for matches in product(*choices)]

    def numbers(match):
        return [each["n"] for each in match] if isinstance(match, list) else match and match["n"]

    cut = batches(own, join={"key": "item.k", "sides": sides}, skip_invalid=True, size=5)
    items = [item for batch in cut for item in batch.records]
    assert [tuple(numbers(item.get(name)) for name in ("primary", "x", "y")) for item in items] == expected
    assert (cut.tally.invalid, cut.tally.dropped) == (refused.count("invalid"), refused.count("dropped"))


def test_joined_records_come_back_from_the_spool_as_they_were_read(saved):
    workers = saved("workers.csv", 'id,name\n1,"Lee,\nAnn"\n2,Bo\n3,Cy\n')
    pay = saved("pay.json", '[{"id": 1, "sum": 1.50}, {"id": 1, "sum": 2}, {"id": 3, "sum": null}]')
    desks = saved(
        "desks.xml", '<all xmlns:x="urn:x"><d><id>2</id><x:no>7</x:no></d><d><id>3</id><x:no/></d></all>'
    )
    sides = {
        "pay": {"items": pay, "missing": "keep", "multiple": "all"},
        "desk": {"items": desks, "missing": "keep"},
    }
    rules = {"join": {"key": "item.id", "sides": sides}, "filter": "item.primary.id != 3", "template": "1"}
    [batch] = batches(workers, **rules)
    first, second = (again := Batch.unpack(batch.pack())).items
    assert (first.primary.name, [str(each.sum) for each in first.pay]) == ("Lee,\nAnn", ["1.50", "2"])
    assert ("desk" in first, list(second.pay), second.desk.no) == (False, [], "7")
    assert [record["id"] for record in again.originals] == ["1", "2"]


def residuals(own, sides, steps=(), **options):
    """The loop's residuals, with each record's number for the record, and the run's log."""
    join = {"key": "item.k", "sides": sides, "residuals": True, "log_missing": "lone {{item.primary.n}}"}
    loop = Loop("J", items=own, join=join, steps=list(steps), **options)

    def shown(data):
        left = data["J"]["residuals"]
        unused = {
            side: [(k, [r["n"] for r in rs]) for k, rs in by.items()] for side, by in left["unused"].items()
        }
        skipped = [each["record"]["n"] for each in left["skipped"]]
        return repr((skipped, unused, left["unused_keys"], left["ambiguous_keys"]))

    result = Flow("f", steps=[loop], outputs={"left": shown}).run()
    return literal_eval(result.outputs["left"]), [
        entry.message for entry in orchestrate.Run(result.run).logs()
    ]


def keyed(keys):
    return [{"k": key.strip(), "n": n} for n, key in enumerate(keys)]


@pytest.mark.parametrize(
    ("multiple", "skipped", "unused", "unused_keys", "ambiguous"),
    [
        ("skip", [1, 2], [("z", [0]), ("b", [1, 3, 5]), ("", [4])], ["z", "b", ""], ["b"]),
        ("first", [2], [("z", [0]), ("b", [3, 5]), ("", [4])], ["z", ""], []),
        ("last", [2], [("z", [0]), ("b", [1, 3]), ("", [4])], ["z", ""], []),
        ("all", [2], [("z", [0]), ("", [4])], ["z", ""], []),
        ("each", [2], [("z", [0]), ("", [4])], ["z", ""], []),
    ],
)
@pytest.mark.parametrize("way", ["reads", "writes", "streams"])
def test_residuals_hold_what_no_joined_record_does(way, multiple, skipped, unused, unused_keys, ambiguous):
    side = {"items": keyed("zbab b"), "missing": "skip", "multiple": multiple}
    steps = [Python("Send", function=lambda item: None, effect="write" if way == "writes" else "none")]
    options = {"stream": True, "stop_when": "true"} if way == "streams" else {}

    left, log = residuals(keyed("abc"), {"x": side}, steps, **options)

    assert left == (skipped, {"x": unused}, {"x": unused_keys}, {"x": ambiguous})
    assert log == ["lone 2"]


def test_a_match_is_unused_if_another_side_keeps_its_record_out():
    sides = {"x": {"items": keyed("ab")}, "y": {"items": keyed("a"), "missing": "skip"}}
    (skipped, unused, *_), _ = residuals(keyed("ab"), sides)
    assert (skipped, unused) == ([1], {"x": [("b", [1])], "y": []})


def test_residuals_need_only_one_reading_of_each_source():
    side = {"items": iter(keyed("az")), "missing": "skip"}
    (skipped, unused, *_), _ = residuals(iter(keyed("ab")), {"x": side})
    assert (skipped, unused) == ([1], {"x": [("z", [1])]})


def test_an_invalid_row_that_is_set_aside_is_among_the_skipped(saved):
    own = saved("own.csv", "k,n\na,0\nb,1,more\nc,2\n")
    (skipped, unused, *_), _ = residuals(own, {"x": {"items": keyed("abc")}}, skip_invalid=True)
    assert (skipped, unused) == (["1"], {"x": [("b", [1])]})


@pytest.mark.parametrize("record", ["dataSkippedRecords().get(0)", 'dataJoinedWith("x", "z")'])
def test_a_left_over_amount_with_two_readings_is_not_guessed(saved, record):
    own, side = saved("own.csv", "k;n\na;1.200\n"), saved("side.csv", "k;n\nz;1.200\n")
    join = {"key": "item.k", "sides": {"x": {"items": side, "missing": "skip"}}, "residuals": True}
    flow = Flow(
        "f", steps=[Loop("J", items=own, join=join)], outputs={"n": f"data.J.residuals.{record}.n * 1"}
    )
    with pytest.raises(orchestrate.OrchestrateError, match=r"1\.200"):
        flow.run().raise_for_status()


def test_a_resumed_run_has_the_residuals_and_the_log_of_its_join():
    calls = []

    def send(item):
        calls.append(item)
        if len(calls) == 1:
            raise orchestrate.TryAgain

    join = {"key": "item.k", "residuals": True, "log_missing": "lone {{item.primary.n}}"}
    join["sides"] = {"x": {"items": keyed("az"), "missing": "skip"}}
    loop = Loop(
        "J", items=keyed("ab"), join=join, steps=[Python("Send", function=send, retry={"attempts": 1})]
    )
    flow = Flow("f", steps=[loop], outputs={"left": "data.J.residuals.summary"})
    run = flow.run().run

    assert flow.resume(run).raise_for_status().outputs == {
        "left": '1 of 2 records skipped; 1 key of "x" unused.'
    }
    assert [entry.message for entry in orchestrate.Run(run).logs() if "lone" in entry.message] == ["lone 1"]
