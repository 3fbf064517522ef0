"""Under skip_unchanged, a group that went in parts is neither sent twice unasked nor skipped on a guess."""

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

    def night(self, rows, **loop):
        """Rows such as "a15" are the line a, in team 1, with the pay 5."""
        self.source.write_text("id,team,pay\n" + "".join(",".join(row) + "\n" for row in rows.split()))
        return self.load(self.source, **loop)

    def load(self, path, url="/post", **loop):
        """Gives the ids that the server took."""
        self.payroll.received = []
        item = '{"id": {{item.id}}, "team": {{item.team}}, "pay": {{item.pay.toNumber()}} }'
        load = o.BatchLoop(
            "Load",
            items=o.read(path),
            key="item.id",
            skip_unchanged=True,
            skip_invalid=True,
            on_failure="continue",
            fold={"format": "json", "item": item},
            steps=[o.Http("Post", url=url, body="batch", results=EACH)],
            **self.cut,
            **loop,
        )
        self.summary = flow_to(self.server, load).run()
        assert self.summary.status != "invalid", self.summary.errors
        return "".join(sorted(self.payroll.received))

    def reload(self, old, new, **loop):
        (path,) = map(Path, self.summary.reject_files)
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        return self.load(path, **loop)

    @property
    def held(self):
        lines = self.payroll.stored.values()
        return " ".join(sorted(f"{line['id']}{line['team']}{line['pay']}" for line in lines))


@pytest.fixture
def feed(request, tmp_path):
    with Server(payroll := Payroll(getattr(request, "param", "add") == "replace")) as server:
        yield Feed(payroll, server, tmp_path)


def after_an_invalid_line(feed, cli):
    feed.cut = IN_PART
    assert feed.night("a15 b1x c15 d25") == "acd"
    assert feed.reload("b,1,x", "b,1,5") == "b"


def reloaded_by_reconcile(feed, cli, *options):
    folder = feed.source.parent
    (folder / "held.json").write_text(json.dumps(list(feed.payroll.stored.values())))
    cli("reconcile", "last", "--against", folder / "held.json", "--reload", folder / "again.csv", *options)
    assert feed.load(folder / "again.csv") == "b"


def after_a_line_differed(feed, cli):
    feed.night("a15 b15 c15 d25")
    feed.payroll.stored["b"]["pay"] = 9
    reloaded_by_reconcile(feed, cli)


def after_a_line_was_missing(feed, cli):
    feed.night("a15 b15 c15 d25")
    del feed.payroll.stored["b"]
    reloaded_by_reconcile(feed, cli, "--resend-missing", "--lookup-after", "0s")


@pytest.mark.parametrize("history", [after_an_invalid_line, after_a_line_differed, after_a_line_was_missing])
@pytest.mark.parametrize(
    ("feed", "parts", "sent"), [("add", "add", ""), ("replace", "replace", "abc")], indirect=["feed"]
)
def test_a_group_that_may_not_be_whole_waits_for_one_option(feed, cli, history, parts, sent):
    history(feed, cli)
    assert feed.night("a15 b15 c15 d26") == "d"
    assert feed.summary.status == "failed"
    assert "3 of 4 records left out, held back" in messages(feed.summary)
    assert "`group_parts: add`" in messages(feed.summary)
    for expected in (sent, ""):
        assert feed.night("a15 b15 c15 d26", group_parts=parts) == expected
        assert (feed.summary.status, feed.held) == ("succeeded", "a15 b15 c15 d26")


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
def test_a_group_in_doubt_goes_whole_once_it_changes(feed, cli):
    after_an_invalid_line(feed, cli)
    assert (feed.night("a16 b15 c15 d25"), feed.held) == ("abc", "a16 b15 c15 d25")


@pytest.mark.parametrize("options", [{}, {"size": 1, "url": "/lines/{{batch.first.id}}"}])
@pytest.mark.parametrize(
    ("corrected", "source"), [("e,1,5", "a15 c15 d25 e15"), ("b,1,5\n2,,e,1,5", "a15 b15 c15 d25 e15")]
)
def test_a_server_that_refuses_single_lines_holds_a_group_reloaded_under_other_keys(
    feed, corrected, source, options
):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15 c15 d25", **options)
    feed.payroll.refused = set()
    (path,) = map(Path, feed.summary.reject_files)
    head = "orchestrate_line,orchestrate_reason,id,team,pay"
    path.write_text(f"{head}\n2,,{corrected}\n")
    feed.load(path, **options)
    for _ in range(3):
        assert (feed.night(source, **options), feed.summary.status, feed.held) == ("", "succeeded", source)


def test_a_reject_file_is_refused_where_a_part_would_replace_its_group(feed):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15 c15 d25", group_parts="replace")
    feed.payroll.refused, feed.payroll.replaces = set(), True
    with pytest.raises(AssertionError, match="Correct the full source"):
        feed.reload("b,1,5", "b,1,6", group_parts="replace")
    assert (feed.summary.status, feed.held) == ("invalid", "a15 c15 d25")
    assert (feed.night("a15 b16 c15 d25", group_parts="replace"), feed.held) == ("abc", "a15 b16 c15 d25")


def test_a_group_that_is_only_assumed_whole_gets_a_warning_until_the_option_is_set(feed):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15 c15 d25")
    feed.payroll.refused, feed.payroll.replaces = set(), True
    assert (feed.reload("b,1,5", "b,1,6"), feed.held) == ("b", "b16 d25")
    assert (feed.night("a15 b16 c15 d25"), feed.summary.status) == ("", "succeeded")
    assert [each.code for each in feed.summary.warnings] == ["group_parts_assumed"]
    assert (feed.night("a15 b16 c15 d25", group_parts="replace"), feed.summary.warnings) == ("abc", [])


@pytest.mark.parametrize("feed", ["replace"], indirect=True)
def test_a_refused_group_that_is_reloaded_line_by_line_is_not_taken_for_whole(feed):
    feed.payroll.refused = {"b"}
    feed.night("a15 b15")
    feed.payroll.refused = set()
    for line in "ab":
        feed.source.write_text(f"orchestrate_line,orchestrate_reason,id,team,pay\n2,,{line},1,5\n")
        assert feed.load(feed.source) == line
    assert (feed.night("a15 b15"), feed.summary.status, feed.held) == ("", "failed", "b15")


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


def test_the_command_takes_the_option(feed, cli):
    def batch(text, *options):
        feed.payroll.received = []
        feed.source.write_text(text)
        template = feed.source.with_suffix(".json")
        template.write_text('{"id": {{item.id}} }')
        rules = "--key", "item.id", "--group-by", "item.team", "--skip-unchanged", "--trust-status"
        cli("batch", feed.source, *rules, "--template", template, "--post", feed.server.url, *options)
        return "".join(feed.payroll.received)

    assert batch("id,team\na,1\n") == "a"
    assert batch("orchestrate_line,orchestrate_reason,id,team\n2,no,b,1\n") == "b"
    assert batch(whole := "id,team\na,1\nb,1\n") == ""
    assert batch(whole, "--group-parts", "replace") == "ab"
