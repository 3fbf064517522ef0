"""No part of a group replaces the rest, and a group that went in parts is judged by what is known."""

import json
from pathlib import Path

import pytest
from loads import EACH, flow_to, messages, saying
from servers import Server

import orchestrate as o


class Payroll:
    """Stores lines by id. One that `replaces` keeps only the last request's lines of a team."""

    def __init__(self, replaces):
        self.replaces, self.refused, self.stored, self.received = replaces, set(), {}, []

    def __call__(self, request):
        lines = request.json
        if self.replaces and self.refused & {line["id"] for line in lines}:
            return saying(*["bad"] * len(lines))
        if self.replaces:
            teams = {line["team"] for line in lines}
            self.stored = {id: line for id, line in self.stored.items() if line["team"] not in teams}
        taken = {line["id"]: line for line in lines if line["id"] not in self.refused}
        self.stored |= taken
        self.received += taken
        return saying(*("ok" if line["id"] in taken else "bad" for line in lines))


IN_PART = {"keep_together": "item.team", "size": 9, "whole_groups": False}


class Feed:
    cut = {"group_by": "item.team"}

    def __init__(self, payroll, server, folder):
        self.payroll, self.server, self.source = payroll, server, folder / "pay.csv"

    def write(self, rows):
        """Rows such as "a15" are the line a, in team 1, with the pay 5."""
        self.source.write_text("id,team,pay\n" + "".join(",".join(row) + "\n" for row in rows.split()))

    def night(self, rows, **loop):
        self.write(rows)
        return self.load(self.source, **loop)

    def _run(self, path, url="/post", **loop):
        self.payroll.received = []
        item = '{"id": {{item.id}}, "team": {{item.team}}, "pay": {{item.pay.toNumber()}} }'
        usual = {"key": "item.id", "skip_unchanged": True, "skip_invalid": True, "on_failure": "continue"}
        load = o.BatchLoop(
            "Load",
            items=o.read(path),
            fold={"format": "json", "item": item},
            steps=[o.Http("Post", url=url, body="batch", results=EACH)],
            **{name: value for name, value in (usual | self.cut | loop).items() if value is not None},
        )
        self.flow = flow_to(self.server, load)
        self.summary = self.flow.run()

    def load(self, path, **loop):
        """Gives the ids that the server took."""
        self._run(path, **loop)
        assert self.summary.status != "invalid", self.summary.errors
        if self.summary.reject_files:
            (self.rejects,) = map(Path, self.summary.reject_files)
        return "".join(sorted(self.payroll.received))

    def refusal(self, path, **loop):
        before = len(self.server.requests)
        self._run(path, **loop)
        assert len(self.server.requests) == before
        assert self.summary.status == ("failed" if loop.get("stream") else "invalid")
        return messages(self.summary)

    def corrected(self, old, new):
        """A copy of the reject file."""
        assert old in self.rejects.read_text()
        (copy := self.source.with_name("corrected.csv")).write_text(
            self.rejects.read_text().replace(old, new)
        )
        return copy

    def handwritten(self, row):
        self.source.write_text(f"orchestrate_line,orchestrate_reason,id,team,pay\n2,,{row}\n")
        return self.source

    @property
    def held(self):
        lines = self.payroll.stored.values()
        return " ".join(sorted(f"{line['id']}{line['team']}{line['pay']}" for line in lines))


@pytest.fixture
def feed(request, tmp_path):
    with Server(payroll := Payroll(getattr(request, "param", "add") == "replace")) as server:
        yield Feed(payroll, server, tmp_path)


def after_a_refused_line(feed, cli, **loop):
    feed.payroll.refused, replaces, feed.payroll.replaces = {"b"}, feed.payroll.replaces, False
    assert feed.night("a15 b15 c15 d25", **loop) == "acd"
    feed.payroll.refused, feed.payroll.replaces = set(), replaces
    return feed.rejects


def after_an_invalid_line(feed, cli):
    feed.cut = IN_PART
    assert feed.night("a15 b1x c15 d25") == "acd"
    return feed.corrected("b,1,x", "b,1,5")


def written_by_reconcile(feed, cli, *options):
    folder = feed.source.parent
    (folder / "held.json").write_text(json.dumps(list(feed.payroll.stored.values())))
    cli("reconcile", "last", "--against", folder / "held.json", "--reload", folder / "again.csv", *options)
    return folder / "again.csv"


def after_a_line_differed(feed, cli):
    feed.night("a15 b15 c15 d25")
    feed.payroll.stored["b"]["pay"] = 9
    return written_by_reconcile(feed, cli)


def after_a_line_was_missing(feed, cli):
    feed.night("a15 b15 c15 d25")
    del feed.payroll.stored["b"]
    return written_by_reconcile(feed, cli, "--resend-missing", "--lookup-after", "0s")


@pytest.mark.parametrize(
    "history", [after_a_refused_line, after_an_invalid_line, after_a_line_differed, after_a_line_was_missing]
)
def test_a_part_of_a_group_waits_for_one_option(feed, cli, history):
    path = history(feed, cli)
    assert "would send 1 record without other" in feed.refusal(path)
    assert "`group_parts: add`" in messages(feed.summary)
    assert "it would lose those" in feed.refusal(path, group_parts="replace")
    assert feed.load(path, group_parts="add") == "b"
    for expected in ("d", ""):
        assert feed.night("a15 b15 c15 d26") == expected
        assert (feed.summary.status, feed.summary.warnings, feed.held) == ("succeeded", [], "a15 b15 c15 d26")


PLAIN = {"skip_unchanged": None}
KINDS = [
    PLAIN,
    {**PLAIN, "key": None},
    {**PLAIN, "size": 50},
    {**PLAIN, "resend_delivered": True},
    {**PLAIN, "skip_delivered": True},
    {"stage": True, "on_failure": None},
    {"url": "/teams/{{batch.key}}"},
    {"group_by": None, "keep_together": "item.team", "size": 9},
    {**PLAIN, "group_by": None, "break_at": 'item.id == "d"'},
    {**PLAIN, "group_by": None, "break_at": 'item.id == "d"', "stream": True},
    {**PLAIN, "group_by": None, "break_at": 'item.id == "d"', "stream": True, "key": None},
]


@pytest.mark.parametrize("loop", KINDS, ids=str)
@pytest.mark.parametrize("key", ["b", "e"])
def test_any_loop_with_groups_stops_before_a_part(feed, cli, loop, key):
    after_a_refused_line(feed, cli, **loop)
    path = feed.corrected("b,1,5", f"{key},1,6")
    assert "`group_parts: add`" in feed.refusal(path, **loop)
    assert feed.load(path, group_parts="add", **loop) == key


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
@pytest.mark.parametrize("loop", [*KINDS, {"group_parts": "replace"}], ids=str)
def test_a_group_that_was_refused_whole_is_reloaded(feed, loop):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15 c15 d25", **loop)
    feed.payroll.refused = set()
    feed.load(feed.corrected("b,1,5", "e,1,6"), **loop)
    assert (feed.summary.status, feed.held) == ("succeeded", "a15 c15 d25 e16")


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
@pytest.mark.parametrize("loop", [{}, {"group_parts": "replace"}])
def test_a_group_that_was_set_aside_whole_replaces_the_one_of_last_night(feed, loop):
    feed.night("a15 b15 d25", **loop)
    feed.night("a15 b1x c15 d25", **loop)
    assert (feed.load(feed.corrected("b,1,x", "b,1,6"), **loop), feed.held) == ("abc", "a15 b16 c15 d25")


@pytest.mark.parametrize("loop", [{}, {**PLAIN, "key": None}])
@pytest.mark.parametrize("cap", [{"size": 2}, {"max_bytes": 90}, {"size": 1, "url": "/{{batch.first.id}}"}])
@pytest.mark.parametrize("refused", ["b", "e"])
def test_a_loop_that_splits_groups_reloads_parts_of_them(feed, loop, cap, refused):
    feed.payroll.refused = {refused}
    feed.night(source := "a15 b15 c15 d25 e25", **loop, **cap)
    feed.payroll.refused = set()
    assert (feed.load(feed.rejects, **loop, **cap), feed.held) == (refused, source)
    if "key" not in loop:
        assert (feed.night(source, **loop, **cap), feed.summary.status) == ("", "succeeded")


def test_a_group_is_not_split_for_a_server_that_replaces_it(feed):
    feed.write("a15 b15 c15")
    assert "Raise `size`" in feed.refusal(feed.source, size=2, group_parts="replace")


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
def test_the_full_source_mends_a_group_that_a_part_would_replace(feed, cli):
    after_a_refused_line(feed, cli)
    feed.refusal(feed.rejects)
    assert (feed.night("a15 b16 c15 d25"), feed.held) == ("abc", "a15 b16 c15 d25")


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
def test_a_refused_group_is_not_reloaded_line_by_line(feed):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15")
    feed.payroll.refused = set()
    assert feed.load(feed.handwritten("a,1,5")) == "a"
    assert "`group_parts: add`" in feed.refusal(feed.handwritten("b,1,5"))


def test_an_old_reject_file_does_not_replace_a_group_that_has_gone_on_without_it(feed, cli):
    after_a_refused_line(feed, cli)
    for pay in "67":
        feed.night(f"a1{pay} c15 d25")
    assert "`group_parts: add`" in feed.refusal(feed.handwritten("b,1,5"))


@pytest.mark.parametrize(
    ("feed", "parts", "sent"), [("add", "add", ""), ("replace", "replace", "ace")], indirect=["feed"]
)
def test_a_part_that_nothing_gave_away_holds_its_group_back_the_next_night(feed, cli, parts, sent):
    after_a_refused_line(feed, cli)
    assert feed.load(feed.handwritten("e,1,5")) == "e"
    assert (feed.night("a15 c15 d26 e15"), feed.summary.status) == ("d", "failed")
    assert "3 of 4 records left out, held back" in messages(feed.summary)
    for expected in (sent, ""):
        assert feed.night("a15 c15 d26 e15", group_parts=parts) == expected
        assert (feed.summary.status, feed.held) == ("succeeded", "a15 c15 d26 e15")


def test_skipping_delivered_records_does_not_part_a_group_unasked(feed):
    loop = {**PLAIN, "skip_delivered": True}
    feed.night("a15 b15", **loop)
    assert feed.night("a15 b15 d25", **loop) == "d"
    feed.write("a15 b15 c15 d25")
    assert "would send 1 record without other" in feed.refusal(feed.source, **loop)
    assert feed.load(feed.source, group_parts="add", **loop) == "c"


@pytest.mark.parametrize("loop", [PLAIN, {**PLAIN, "key": None}])
def test_a_retry_does_not_part_a_group_unasked(feed, cli, loop):
    after_a_refused_line(feed, cli, **loop)
    feed.payroll.received = []
    assert ("--group-parts add" in messages(feed.flow.retry("last")), feed.payroll.received) == (True, [])
    feed.flow.retry("last", group_parts="add").raise_for_status()
    assert feed.payroll.received == ["b"]


@pytest.mark.posix
def test_a_part_is_noticed_on_a_cluster(feed, cli):
    after_a_refused_line(feed, cli)
    feed.refusal(feed.rejects)
    for options, sent in (({}, []), ({"group_parts": "add"}, ["b"])):
        feed.flow.run(cluster="local", **options)
        assert feed.payroll.received == sent


def test_a_line_that_the_server_asks_for_again_goes_alone_unless_it_would_replace_its_group(feed):
    def busy_once(request):
        return saying(*("later" if len(request.json) > 1 and at else "ok" for at in range(len(request.json))))

    for parts, sizes in (({}, [2, 1]), ({"group_parts": "replace"}, [2])):
        with Server(busy_once) as server:
            results = EACH | {"try_again": 'item.is == "later"'}
            post = o.Http("Post", url="/post", body="batch", results=results, retry={"backoff": "1ms"})
            lines = [{"id": id, "team": 1} for id in "ab"]
            flow_to(server, o.BatchLoop("Load", items=lines, steps=[post], **feed.cut, **parts)).run()
        assert [len(request.json) for request in server.requests] == sizes


@pytest.mark.parametrize(("id", "sent"), [("{{batch.key}}", 0), ("{{batch.key}}-{{batch.number}}", 2)])
def test_a_journal_is_not_cut_in_two(id, sent):
    root = "wd:Submit_Accounting_Journal_Request"
    header = (
        f'<{root} xmlns:wd="urn:com.workday/bsvc"><wd:Accounting_Journal_ID>{id}</wd:Accounting_Journal_ID>'
    )
    fold = {"header": header, "item": "<wd:Line>{{item}}</wd:Line>", "footer": f"</{root}>"}
    with Server() as server:
        post = o.Http("Post", url="/post", body="batch", trust_status=True)
        load = o.BatchLoop("Load", items=[1, 2, 3], group_by='"J1"', size=2, fold=fold, steps=[post])
        summary = flow_to(server, load).run()
    assert (len(server.requests), "cuts one in two" in messages(summary)) == (sent, not sent)


def test_a_line_that_turns_invalid_for_a_night_does_not_resend_its_group(feed):
    feed.cut = IN_PART
    feed.night("a15 b15 c15")
    assert (feed.night("a15 b1x c15"), feed.night("a15 b15 c15"), feed.night("a15 c15")) == ("", "", "ac")


def test_a_reject_file_sends_nothing_that_the_whole_source_has_since_delivered(feed):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15")
    (rejects,) = feed.summary.reject_files
    feed.payroll.refused = set()
    assert (feed.night("a15 b15"), feed.load(rejects)) == ("ab", "")


@pytest.mark.parametrize("name", ["pay.csv", "pay.json", "pay.xml"])
def test_the_commands_take_the_option(feed, cli, tmp_path, name):
    texts = {
        "pay.csv": "id,team\na,1\nb,1\nc,1\n",
        "pay.json": json.dumps([{"id": id, "team": "1"} for id in "abc"]),
        "pay.xml": "<all>" + "".join(f"<line><id>{id}</id><team>1</team></line>" for id in "abc") + "</all>",
    }
    (tmp_path / name).write_text(texts[name])
    (template := tmp_path / "line.json").write_text('{"id": {{item.id}} }')

    def sent_by(*command):
        feed.payroll.received = []
        cli(*command)
        return "".join(feed.payroll.received)

    rules = "--group-by", "item.team", "--template", template, "--post", feed.server.url
    rules += "--results", json.dumps(EACH), "--rejects", tmp_path / "rejects"
    feed.payroll.refused = {"b", "c"}
    assert sent_by("batch", tmp_path / name, *rules, "--name", "first") == "a"
    feed.payroll.refused = {"c"}
    assert (sent_by("retry", "first"), sent_by("retry", "first", "--group-parts", "add")) == ("", "b")
    feed.payroll.refused = set()
    (rejects,) = tmp_path.glob("rejects.*")
    assert sent_by("batch", rejects, *rules) == ""
    assert sent_by("batch", rejects, *rules, "--group-parts", "add") == "c"
