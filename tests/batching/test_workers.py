"""Worker processes change how long a load takes, and nothing else."""

import json
import locale
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from unittest import mock

import psutil
import pytest

import orchestrate
from orchestrate import BatchLoop, Flow, FlowError, InputError, Loop, OrchestrateError, batches, pure, read
from orchestrate.batching.preparing import Prepared
from orchestrate.batching.sift import Sifted
from orchestrate.data.json import scanner as json_scanner
from orchestrate.data.tables import csv_source
from orchestrate.data.xml import ranges as xml_ranges
from orchestrate.data.xml import source as xml_source

COUNT = 900
FORMATS = ["csv", "xml", "json", "jsonl"]
HERE = os.getpid()
settings = {"tag": "as imported"}


@pytest.fixture(autouse=True)
def _small_ranges(tmp_path, monkeypatch, request):
    monkeypatch.setenv("ORCHESTRATE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ORCHESTRATE_WORKERS", "1")
    if "small_files" in request.node.name:  # A worker cuts those itself, at the usual sizes.
        yield
        return
    with (
        mock.patch.multiple(csv_source, BLOCK_BYTES=1000, _SAMPLE_BYTES=1000),
        mock.patch.object(json_scanner, "BLOCK_BYTES", 2000),
        mock.patch.object(xml_ranges, "RANGE_BYTES", 2000),
        mock.patch.object(xml_source, "_FEED_BYTES", 4000),
    ):
        yield


def people(changes=()):
    rows = [
        {"id": f"E{n}", "team": f"T{n % 7}", "pay": f"{n}.50", "note": "Zoë, " + "two\nlines" * (n % 50 == 0)}
        for n in range(COUNT)
    ]
    for at, change in dict(changes).items():
        rows[at] |= change
    return rows


def text_of(rows, format):
    if format == "csv":
        return "id,team,pay,note\n" + "".join('{id},{team},"{pay}","{note}"\n'.format(**row) for row in rows)
    if format == "xml":
        records = ("".join(f"<{name}>{value}</{name}>" for name, value in row.items()) for row in rows)
        return "<all>\n" + "".join(f"<one>{record}</one>\n" for record in records) + "</all>"
    return json.dumps(rows, indent=1) if format == "json" else "\n".join(map(json.dumps, rows))


@pytest.fixture
def saved(tmp_path):
    def save(format, changes=(), edit=lambda text: text):
        path = tmp_path / f"people.{format}"
        path.write_bytes(edit(text_of(people(changes), format)).encode(errors="surrogateescape"))
        return path

    return save


@pytest.fixture
def both_ways(monkeypatch):
    """Gives what a load comes to, having shown that it is the same with workers and without."""

    def outcome(source, items, options):
        cut, found = batches(read(source, items or None), **options), []
        try:
            found += [(b.body, b.numbers, b.lines, b.keys, b.key, b.sum, b.to_dicts()) for b in cut]
        except OrchestrateError as error:
            found = str(error)
        return found, cut.tally, [aside[:3] + aside[4:] for aside in cut.set_aside()]

    def run(source, items=None, **options):
        monkeypatch.setenv("ORCHESTRATE_WORKERS", "0")
        alone = outcome(source, items, options)
        monkeypatch.setenv("ORCHESTRATE_WORKERS", "2")
        with mock.patch.object(Sifted, "unpack", wraps=Sifted.unpack) as from_a_worker:
            assert outcome(source, items, options) == alone
        assert from_a_worker.call_count > 3
        return alone

    return run


def processes_of(source, **options):
    """Those in which the records' texts were made."""
    found = batches(read(source), size=100, format="text", template=pure(lambda item: os.getpid()), **options)
    return {int(pid) for batch in found for pid in batch.fragments}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def soon(condition):
    return any(condition() or time.sleep(0.05) for _ in range(1200))


@pytest.mark.parametrize("format", FORMATS)
def test_workers_give_the_same_batches_lines_and_tally(saved, both_ways, format):
    found, tally, aside = both_ways(
        saved(format, {500: {"pay": "many"}, 701: {"id": ""}}),
        size=70,
        filter="item.team != inputs.closed",
        inputs={"closed": "T0", "unread": threading.Lock()},
        key="item.id",
        sum="item.pay",
        template='<p n="{{item.note}}">{{item.id.lowerCase()}}</p>',
        skip_invalid=True,
    )
    assert (tally.read, tally.filtered, tally.batched, len(found)) == (900, 129, 770, 11)
    assert [number for number, *_ in aside] == [501]
    assert "empty_keys" in [warning.code for warning in tally.warnings]


@pytest.mark.parametrize(
    "options",
    [
        {"group_by": "item.team", "sort_by": {"value": "item.pay.toNumber()", "descending": True}},
        {"break_at": 'item.id.endsWith("00")', "drop_leading": True},
        {"break_after": 'item.id.endsWith("77")'},
        {"map": pure(lambda item: {"who": item["id"]}), "size": 200},
    ],
    ids=lambda options: next(iter(options)),
)
def test_workers_give_the_same_groups_breaks_and_maps(saved, both_ways, options):
    found, tally, _ = both_ways(saved("csv"), **options)
    assert len(found) > 4
    assert tally.batched + tally.dropped == COUNT


@pytest.mark.parametrize("format", FORMATS)
def test_workers_give_the_same_first_error(saved, both_ways, format):
    def damaged(text):
        return text.replace('"600.50"', '"600"50"').replace("<pay>600", "<pay<600")

    error, tally, _ = both_ways(saved(format, edit=damaged), "/all/one" * (format == "xml"), size=50)
    assert error.startswith(f"people.{format}:")
    assert 300 <= tally.batched <= 600


@pytest.mark.parametrize("format", ["csv", "json"])
def test_an_error_further_on_does_not_overtake_the_first(saved, both_ways, format):
    path = saved(format, {600: {"id": "E1"}})
    path.write_bytes(path.read_text("utf-8").replace("E800", "E\ud800").encode("utf-16", "surrogatepass"))
    error, *_ = both_ways(path, size=50, key="item.id")
    assert "record 601" in error


@pytest.mark.parametrize("format", FORMATS)
def test_workers_take_small_files_whole(tmp_path, both_ways, format):
    (folder := tmp_path / "in").mkdir()
    rows = people({444: {"pay": "many"}})
    for start in range(0, COUNT, 100):
        text = text_of(rows[start : start + 100], format)
        if format == "csv" and start == 500:
            text = "Payroll of May\n\n" + text.replace("id,team", "team,id")
        (folder / f"{start}.{format}").write_text(text, "utf-8")
    _, tally, aside = both_ways(folder, size=70, sum="item.pay", skip_invalid=True)
    assert (tally.batched, len(tally.files), [number for number, *_ in aside]) == (COUNT - 1, 9, [445])
    assert ("title_skipped" in [warning.code for warning in tally.warnings]) == (format == "csv")


def test_a_total_far_down_is_still_no_record(saved, both_ways):
    path = saved("csv", edit=lambda text: text + "Total,,405000.00,\n")
    _, tally, aside = both_ways(path, size=50, template="<p>{{item.id}}</p>", skip_invalid=True)
    assert (tally.batched, [number for number, *_ in aside]) == (COUNT, [COUNT + 1])


def test_a_column_settles_its_numbers_for_the_workers(saved, both_ways):
    changes = {n: {"pay": "1,200"} for n in range(COUNT)} | {0: {"pay": "7"}, 899: {"pay": "0,5"}}
    _, tally, _ = both_ways(saved("csv", changes), size=50, sum="item.pay")
    assert str(tally.sum) == "1085.100"


def test_a_text_in_a_list_has_its_column_in_the_workers(saved, both_ways):
    changes = {n: {"pay": "1,200" if n > 100 else "7"} for n in range(COUNT)} | {899: {"pay": "0,5"}}
    _, tally, _ = both_ways(saved("csv", changes), size=50, sum="[item.pay].sum()")
    assert str(tally.sum) == "1665.100"


def test_markup_that_a_worker_lets_in_is_still_checked(saved, both_ways):
    path = saved("json", {700: {"id": "<open>"}})
    template = '<p>{{#if item.id.startsWith("<")}}{{item.id.raw()}}{{/if}}</p>'
    error, *_ = both_ways(path, size=50, template=template)
    assert "record 701" in error
    assert "not well-formed" in error


@pytest.mark.parametrize("format", FORMATS)
def test_a_pure_function_runs_in_workers(saved, format):
    assert len(processes_of(saved(format)) - {HERE}) == 1


def test_a_function_that_keeps_state_runs_here_in_order(saved):
    seen = []
    assert processes_of(saved("csv"), filter=lambda item: not seen.append(item["id"])) == {HERE}
    assert seen == [row["id"] for row in people()]


def by_process(source, inputs=None, **options):
    """The number of records that a flow batched in each process."""
    where = pure(lambda item: str(os.getpid()))
    loop = BatchLoop("Load", items=read(source), **{"group_by": where} | options)
    result = (
        Flow("f", inputs={name: {} for name in inputs or ()}, steps=[loop]).run(inputs).raise_for_status()
    )
    return [batch.count for batch in result.loops[0].batches]


def first_of_each_pay():
    seen = set()

    def is_first(item):
        is_new = (hundred := item["pay"][:2]) not in seen
        seen.add(hundred)
        return is_new or 1 / (item.get("id") != "E650") > 1

    return {"filter": is_first}


def numbered():
    lines = iter(range(1, 10**6))
    return {"template": lambda item: f"<p n='{next(lines)}'>{item['id']}</p>", "filter": 'item.team != "T1"'}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("with_state", "options", "batched"),
    [
        (first_of_each_pay, {}, 100),
        (first_of_each_pay, {"template": "<p>{{item.pay.toNumber()}}</p>", "sum": "item.pay"}, 100),
        (first_of_each_pay, {"template": "<p>{{inputs.tag}}</p>", "inputs": {"tag": {"default": "A"}}}, 100),
        (first_of_each_pay, {"break_at": 'item.team == "T0"', "template": "<p>{{item.team}}</p>"}, 98),
        (numbered, {}, 771),
    ],
)
def test_workers_go_ahead_of_a_function_that_keeps_state(
    saved, monkeypatch, tmp_path, format, with_state, options, batched
):
    source = saved(format, {500: {"pay": "50 or so"}} if with_state is numbered else {505: {"pay": "50x"}})
    options = dict(options)
    inputs = options.pop("inputs", {})

    def outcome(workers):
        monkeypatch.setenv("ORCHESTRATE_WORKERS", workers)
        rules = with_state() | options | {"key": "item.id", "size": 30, "skip_invalid": True}
        fold = {"item": rules.pop("template"), "format": "xml"} if "template" in rules else {}
        save = orchestrate.Store("Save", document="batch")
        loop = BatchLoop("Load", items=read(source), fold=fold, steps=[save], **rules)
        run = Flow("f", inputs=inputs, steps=[loop]).run(out=(out := tmp_path / workers))
        (tally,) = json.loads(run.to_json())["loops"]
        files = {file.name: file.read_bytes() for file in out.glob("batch-*")}
        return files, [tally[count] for count in ("read", "filtered", "invalid", "batched")]

    alone = outcome("0")
    with mock.patch.object(Prepared, "unpack", wraps=Prepared.unpack) as from_a_worker:
        assert outcome("2") == alone
    assert from_a_worker.call_count > 3
    assert len(alone[0]) > 3
    assert alone[1][:2] + alone[1][3:] == [COUNT, 129 if with_state is numbered else 799, batched]


def test_an_unmarked_function_that_plainly_keeps_no_state_runs_in_workers(saved):
    closed = {"T0"}
    here, there = by_process(saved("csv"), filter=lambda item: item["team"] not in closed)
    assert here + there == 771


def test_an_unmarked_function_stays_here_if_it_reads_more_than_a_record_and_small_tables(saved):
    many = set(range(100_000))
    assert by_process(saved("csv"), filter=lambda item: item["id"] not in many) == [COUNT]
    assert by_process(
        saved("csv"), {"who": "x"}, filter=lambda item, inputs: item["id"] != inputs["who"]
    ) == [COUNT]


def test_an_unmarked_function_of_an_installed_package_sees_what_was_set_in_it(saved, tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "team_rules.py").write_text("closed = ''\ndef is_open(item): return item['team'] != closed")
    monkeypatch.syspath_prepend(folder)
    with mock.patch.dict(sys.modules):
        import team_rules

        team_rules.closed = "T0"
        assert by_process(saved("csv"), filter=team_rules.is_open) == [771]


def test_an_unmarked_function_sees_what_the_caller_of_batches_changes(saved):
    closed = set()
    cut = batches(read(saved("csv")), size=50, filter=lambda item: item["id"] not in closed)
    for _ in cut:
        closed.add("E899" if cut.tally.batched > 500 else "")
    assert cut.tally.filtered == 1


@pytest.mark.parametrize("workers", ["0", "1"])
@pytest.mark.parametrize("place", ["header", "step"])
def test_no_function_can_change_what_a_filter_reads_meanwhile(saved, monkeypatch, place, workers):
    monkeypatch.setenv("ORCHESTRATE_WORKERS", workers)
    closed = set()

    def close(batch):
        closed.add("E899")
        return "id\n"

    options = {
        "header": {"fold": {"header": close}},
        "step": {"steps": [orchestrate.Values("V", set={"v": close})]},
    }[place]
    loop = BatchLoop(
        "Load", items=read(saved("csv")), size=50, filter=lambda item: item["id"] not in closed, **options
    )
    assert Flow("f", steps=[loop]).run().raise_for_status().loops[0].filtered == 0
    assert closed


def test_a_worker_has_the_locale_that_the_program_has_set(saved):
    before = locale.setlocale(locale.LC_TIME)
    try:
        wanted = locale.setlocale(locale.LC_TIME, "C.UTF-8" if sys.platform == "linux" else "en_US")
        has_it = pure(lambda item: locale.setlocale(locale.LC_TIME) == wanted)
        assert len(processes_of(saved("csv"), filter=has_it)) == 2
    finally:
        locale.setlocale(locale.LC_TIME, before)


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_a_function_reads_the_same_from_the_last_record_as_from_the_first(saved, both_ways, format):
    odd = {"n": 7, "on": False, "none": None, "in": {"a": [1]}, "text": "x"}
    changes = {at: odd | {"rare": 1.50} if at % 3 else odd for at in range(COUNT)}

    @pure
    def shown(item):
        read = item["n"], item.on, item["none"], item["in"]["a"], item["text"], item.get("rare", "-")
        return repr((*read, "rare" in item, len(item), dict(item)["n"]))

    [(body, *_)], *_ = both_ways(
        saved(format, changes), filter=pure(lambda item: item.n == 7), format="text", template=shown
    )
    assert set(body.decode().splitlines()) == {
        "(7, False, None, [1], 'x', '-', False, 9, 7)",
        "(7, False, None, [1], 'x', Decimal('1.5'), True, 10, 7)",
    }


def test_a_small_source_starts_no_process(saved, monkeypatch):
    monkeypatch.delenv("ORCHESTRATE_WORKERS")
    with mock.patch.object(subprocess, "Popen", side_effect=AssertionError):
        assert processes_of(saved("csv")) == {HERE}


def test_a_pure_function_sees_its_module_as_it_is_now(saved, monkeypatch):
    monkeypatch.setitem(settings, "tag", "as set")
    found = batches(read(saved("csv")), format="text", template=pure(lambda item: tagged()))
    tags = {tuple(text.rsplit(maxsplit=1)) for text in next(found).body.decode().splitlines()}
    assert {tag for tag, _ in tags} == {"as set"}
    assert len(tags) == 2


def tagged():
    return f"{settings['tag']} {os.getpid()}"


def test_a_pure_function_that_cannot_travel_runs_here(saved):
    lock = threading.Lock()
    assert processes_of(saved("csv"), filter=pure(lambda item: not lock.locked())) == {HERE}


def test_a_pure_functions_error_is_the_same(saved, both_ways):
    error, *_ = both_ways(saved("xml"), size=50, filter=pure(lambda item: 1 / (item["id"] != "E640") > 0))
    assert "record 641" in error
    assert "ZeroDivisionError" in error


@pytest.mark.parametrize(("mark", "processes"), [(pure, 2), (lambda function: function, 1)])
def test_a_plug_ins_function_runs_in_workers_only_if_it_is_pure(saved, mark, processes):
    from orchestrate.expressions.functions import table
    from orchestrate.extend import function

    with mock.patch.dict(table()):
        function("String.whereRun()")(mark(lambda text: str(os.getpid())))
        [batch] = batches(read(saved("csv")), format="text", template="{{item.id.whereRun()}}")
    assert len({*batch.fragments}) == processes


def test_a_flows_clock_inputs_and_secrets_reach_the_workers(saved):
    where = pure(lambda item: str(os.getpid()))
    loop = BatchLoop(
        "Load",
        items=read(saved("csv")),
        fold={"item": "{{inputs.site}} {{datetime.now()}}", "format": "text"},
        filter='inputs.pin == "4711"',
        group_by=where,
        aggregate={"bodies": {"list": lambda batch: {*batch.body.decode().splitlines()}}},
    )
    flow = Flow(
        "f", inputs={"pin": {"secret": True}, "site": {}}, steps=[loop], outputs={"all": "data.Load.bodies"}
    )
    here, there = flow.run({"pin": "4711", "site": "Oslo"}).raise_for_status().outputs["all"]
    assert len(here) == 1
    assert here == there
    assert here[0].startswith(f"Oslo {datetime.now(UTC).year}")


def test_a_plain_loop_adds_up_the_same(saved):
    loop = Loop(
        "Each", items=read(saved("xml")), filter='item.team == "T1"', aggregate={"pay": {"sum": "item.pay"}}
    )
    result = Flow("f", steps=[loop], outputs={"pay": "data.Each.pay"}).run().raise_for_status()
    assert result.outputs["pay"] == sum(n + 0.5 for n in range(1, COUNT, 7))


def test_a_worker_that_dies_stops_the_run_with_nothing_sent(saved):
    sent = []
    dying = pure(lambda item: os.getpid() == HERE or item["id"] != "E800" or os._exit(9))
    steps = [orchestrate.Python("Send", function=lambda batch: sent.append(batch))]
    result = Flow(
        "f", steps=[BatchLoop("Load", items=read(saved("csv")), size=10, filter=dying, steps=steps)]
    ).run()
    with pytest.raises(
        OrchestrateError, match=r"a worker process ended with status 9.*ORCHESTRATE_WORKERS=0"
    ):
        result.raise_for_status()
    assert sent == []


def test_workers_end_with_an_error_that_is_kept(saved):
    pids = set()
    found = batches(
        read(saved("csv", {800: {"id": "E1"}})),
        size=10,
        key="item.id",
        format="text",
        template=pure(lambda item: os.getpid()),
    )
    with pytest.raises(InputError, match="also that of"):
        pids.update(int(pid) for batch in found for pid in batch.fragments)
    [worker] = pids - {HERE}
    assert has_ended(worker)


UNGUARDED = """
import os, sys, time, orchestrate
print("the script runs", flush=True)
main = os.getpid()

@orchestrate.pure
def slow(item):
    if os.getpid() != main:
        print(os.getpid(), flush=True)
        time.sleep(600)
    return True

list(orchestrate.batches(orchestrate.read(sys.argv[1]), size=1000, filter=slow))
"""


@pytest.mark.parametrize("name", ["kill", pytest.param("SIGINT", marks=pytest.mark.posix)])
def test_a_busy_worker_ends_with_a_script_that_has_no_guard(tmp_path, name):
    (tmp_path / "job.py").write_text(UNGUARDED)
    (tmp_path / "a.csv").write_text(text_of(people() * 120, "csv"), "utf-8")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "job.py", tmp_path / "a.csv"], **pipes) as script:
        worker = int(script.stderr.readline())
        script.kill() if name == "kill" else script.send_signal(signal.SIGINT)
        printed, said = script.communicate()
    assert soon(lambda: has_ended(worker))
    assert printed == "the script runs\n"
    assert said.count("Traceback") == (name == "SIGINT")


def test_a_wrong_number_of_workers_is_refused(saved, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_WORKERS", "many")
    with pytest.raises(FlowError, match="from 0 to 64"):
        next(batches(read(saved("csv"))))
