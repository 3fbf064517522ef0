"""What an earlier night refused, or a later one removed, is judged by what the server holds now."""

import json
import shutil

import pytest
from loads import EACH, saying
from servers import Server


class Orders:
    """Refuses the lines whose pay is 0. It replaces a team with the lines that it takes, or adds them."""

    def __init__(self):
        self.kind, self.stored, self.received = "replace", {}, []

    def __call__(self, request):
        lines = request.json
        self.received += [line["id"] for line in lines]
        taken = {line["id"]: line for line in lines if line["pay"]}
        if self.kind == "all or nothing" and len(taken) < len(lines):
            return saying(*["bad"] * len(lines))
        if self.kind != "add":
            teams = {line["team"] for line in lines}
            self.stored = {id: line for id, line in self.stored.items() if line["team"] not in teams}
        self.stored |= taken
        return saying(*("ok" if line["id"] in taken else "bad" for line in lines))


class Feed:
    def __init__(self, orders, url, cli, folder):
        self.orders, self.url, self.cli, self.folder = orders, url, cli, folder
        self.loop = {"group_by": "item.team"}

    def night(self, rows, *options):
        """Rows such as "a15" are the line a, in team 1, with the pay 5."""
        lines = "".join(",".join(row) + "\n" for row in rows.split())
        (self.folder / "pay.csv").write_text("id,team,pay\n" + lines)
        return self.load("pay.csv", *options)

    def load(self, name, *options):
        """Gives the ids that were sent."""
        item = '{"id": {{item.id}}, "team": {{item.team}}, "pay": {{item.pay.toNumber()}} }'
        loop = {
            "batch_loop": "Load",
            "items": "inputs.source.iterator()",
            "key": "item.id",
            "sum": "item.pay",
            "skip_unchanged": True,
            "skip_invalid": True,
            "on_failure": "continue",
            "fold": {"format": "json", "item": item},
            "steps": [{"http": "Post", "url": self.url, "body": "batch", "results": EACH}],
        }
        loop = {name: value for name, value in (loop | self.loop).items() if value is not None}
        flow = {"name": "pay", "inputs": {"source": "file"}, "steps": [loop]}
        (self.folder / "feed.yaml").write_text(json.dumps(flow))
        self.orders.received = []
        self.done = self.cli("run", "feed.yaml", "--input", f"source={name}", *options)
        return "".join(sorted(self.orders.received))

    def mend(self, old, new, name="rej.csv"):
        text = (self.folder / name).read_text()
        assert ",".join(old) in text
        (self.folder / name).write_text(text.replace(",".join(old), ",".join(new)))

    def is_stopped(self, name):
        sent, said = self.load(name), self.done.stdout + self.done.stderr
        return not sent and self.done.returncode > 0 and "the newer run" in said and "--again" in said

    def reconciled(self, *options):
        (self.folder / "held.json").write_text(json.dumps(list(self.orders.stored.values())))
        done = self.cli("reconcile", "last", "--against", "held.json", "--json", *options)
        return done.returncode, json.loads(done.stdout)

    @property
    def held(self):
        return " ".join(sorted("{id}{team}{pay}".format(**line) for line in self.orders.stored.values()))


@pytest.fixture
def feed(cli, tmp_path):
    with Server(orders := Orders()) as server:
        yield Feed(orders, server.url, cli, tmp_path)


BY_TEAM, TOGETHER = {"group_by": "item.team"}, {"keep_together": "item.team", "size": 9}
REPLACE = {"group_parts": "replace"}


@pytest.mark.parametrize(
    ("loop", "between"),
    [
        (BY_TEAM | REPLACE, ["a15 b10"]),
        (BY_TEAM | REPLACE, ["a10 b10"]),
        (BY_TEAM, ["a15 b10"]),
        (BY_TEAM, ["c15"]),
        (TOGETHER, ["a15 b10"]),
        (TOGETHER, ["a15 b10", "a10 b10"]),
        (TOGETHER, ["a10 b10 c15"]),
    ],
    ids=str,
)
def test_a_group_that_the_server_may_hold_otherwise_is_sent_again(feed, loop, between):
    feed.loop = loop
    for rows in ("a15 b15", *between):
        feed.night(f"{rows} d25")
    assert (feed.night("a15 b15 d25"), feed.held) == ("ab", "a15 b15 d25")
    assert (feed.night("a15 b15 d25"), feed.done.returncode) == ("", 0)


@pytest.mark.parametrize(
    ("kind", "loop", "typo"),
    [
        ("add", BY_TEAM | {"group_parts": "add"}, "a15 b10"),
        ("all or nothing", BY_TEAM, "a15 b10"),
        ("all or nothing", BY_TEAM, "a10"),
    ],
)
def test_a_group_that_a_refusal_left_as_it_was_is_unchanged(feed, kind, loop, typo):
    feed.orders.kind, feed.loop = kind, loop
    for rows in ("a15 b15", typo):
        feed.night(rows)
    assert (feed.night("a15 b15"), feed.done.returncode, feed.held) == ("", 0, "a15 b15")


UPDATES = {"size": 9, "skip_unchanged": None, "resend_delivered": True}


@pytest.mark.parametrize(
    ("loop", "bad", "name"),
    [
        (BY_TEAM, "a10", "rej.csv"),
        ({"size": 9}, "a1x", "copy.csv"),
        (UPDATES, "a10", "copy.csv"),
        (UPDATES | {"stream": True}, "a10", "rej.csv"),
    ],
    ids=str,
)
def test_an_old_reject_file_does_not_overwrite_a_newer_delivery(feed, loop, bad, name):
    feed.orders.kind, feed.loop = "add", loop
    feed.night(bad, "--rejects", "rej.csv")
    for rows in ("a16", "a17"):
        feed.night(rows)
    shutil.copy(feed.folder / "rej.csv", feed.folder / "copy.csv")
    feed.mend(bad, "a15", name)
    assert (feed.is_stopped(name), feed.held) == (True, "a17")
    assert (feed.load(name, "--again"), feed.held) == ("a", "a15")


@pytest.mark.parametrize(
    ("first", "bad", "later"),
    [
        ("a14", "a10", ["a14"]),
        ("a14", "a1x", ["a14"]),
        ("a14", "a10", ["a20"]),
        ("a14", "a10", ["a1x"]),
        ("a14", "a1x", ["a1y"]),
        ("a14", "a1x", ["a10"]),
        ("a14", "a10", ["a14", "c15"]),
        ("c15", "a10", ["a20"]),
    ],
    ids=str,
)
def test_an_old_reject_file_stops_once_the_source_has_moved_on(feed, first, bad, later):
    feed.orders.kind, feed.loop = "add", {"size": 9}
    feed.night(first)
    feed.night(bad, "--rejects", "rej.csv")
    for rows in later:
        feed.night(rows)
    feed.mend(bad, "a15")
    assert feed.is_stopped("rej.csv")
    assert "record 1 (a, line 2)" in feed.done.stdout + feed.done.stderr
    assert feed.load("rej.csv", "--again") == "a"


@pytest.mark.parametrize("loop", [{"size": 9}, UPDATES | {"stream": True}], ids=str)
def test_an_old_reject_file_loads_while_the_nights_bring_the_same_faults(feed, loop):
    feed.orders.kind, feed.loop = "add", loop
    feed.night("a14 b14")
    feed.night("a10 b1x", "--rejects", "rej.csv")
    feed.night("c15 b1x a10")
    feed.night("c16")
    (feed.folder / "pay.csv").write_text("id,team,pay\na,1,4\n")
    feed.cli("plan", "feed.yaml", "--input", "source=pay.csv")
    feed.mend("a10", "a20")
    feed.mend("b1x", "b1y")
    assert feed.load("rej.csv") == "a"
    feed.mend("a20", "a15")
    feed.mend("b1y", "b15")
    assert (feed.load("rej.csv"), feed.done.returncode) == ("ab", 0)


@pytest.mark.parametrize(
    ("kind", "whole", "record", "comma"),
    [
        ("json", "[%s]", '\n{"id": "%s", "team": "%s", "pay": "%s"}', ","),
        ("xml", "<all>%s</all>", "\n<one><id>%s</id><team>%s</team><pay>%s</pay></one>", ""),
    ],
    ids=["json", "xml"],
)
def test_a_record_that_has_only_moved_in_its_file_is_the_same_version(feed, kind, whole, record, comma):
    feed.loop = {"size": 9}

    def night(rows, *options):
        (feed.folder / f"pay.{kind}").write_text(whole % comma.join(record % (*r,) for r in rows.split()))
        feed.load(f"pay.{kind}", *options)

    night("a1?", "--rejects", (rejects := feed.folder / f"rej.{kind}").name)
    night("c15 a1?")
    rejects.write_text(rejects.read_text().replace('"?"', '"5"').replace(">?<", ">5<"))
    assert feed.load(rejects.name) == "a"
    night("c15 a1!")
    rejects.write_text(rejects.read_text().replace('"5"', '"6"').replace(">5<", ">6<"))
    assert feed.is_stopped(rejects.name)


def test_a_column_that_is_not_sent_makes_no_other_version(feed):
    for day in "12":
        (feed.folder / "pay.csv").write_text(f"id,team,pay,day\na,1,0,{day}\n")
        feed.load("pay.csv", "--rejects", f"rej{day}.csv")
    feed.mend("a10", "a15", "rej1.csv")
    assert feed.load("rej1.csv") == "a"


def test_a_night_at_another_destination_overtakes_nothing(feed):
    feed.night("a10 b2x", "--rejects", "rej.csv")
    with Server(Orders()) as other:
        own, feed.url = feed.url, other.url
        feed.night("a20 b2y")
    feed.url = own
    feed.mend("a10", "a15")
    feed.mend("b2x", "b25")
    assert feed.load("rej.csv") == "ab"


def test_the_stop_names_the_first_few_records(feed):
    feed.orders.kind, feed.loop = "add", {"size": 2}
    feed.night("a10 b10 c10 d10 e10", "--rejects", "rej.csv")
    feed.night("a10 b15 c15 d15 e15")
    assert feed.is_stopped("rej.csv")
    named = "record 2 (b, line 3), record 3 (c, line 4), record 4 (d, line 5) and 1 more."
    assert named in feed.done.stdout + feed.done.stderr


@pytest.mark.parametrize("name", ["rej.csv", "copy.csv"])
def test_a_refused_update_is_reloaded_as_often_as_it_is_mended(feed, name):
    feed.night("a14")
    feed.night("a10", "--rejects", "rej.csv")
    shutil.copy(feed.folder / "rej.csv", feed.folder / "copy.csv")
    for old, new, sent in (("a10", "a15", "a"), ("a15", "a15", ""), ("a15", "a16", "a")):
        feed.mend(old, new, name)
        assert (feed.load(name), feed.done.returncode, feed.held) == (sent, 0, new)


@pytest.mark.parametrize(("first", "second"), [("one.csv", "two.csv"), ("two.csv", "one.csv")])
def test_of_two_nights_rejects_the_later_stays(feed, first, second):
    for name, mended in (("one.csv", "a11"), ("two.csv", "a12")):
        feed.night("a10", "--rejects", name)
        feed.mend("a10", mended, name)
    assert feed.load(first) == "a"
    assert (feed.is_stopped(second), feed.held) == (second == "one.csv", "a12")


def test_an_old_reject_file_is_known_where_a_later_night_wrote_its_own(feed):
    feed.night("a10 d25", "--rejects", "rej.csv")
    opened = (feed.folder / "rej.csv").read_text()
    feed.night("a17 d20", "--rejects", "rej.csv")
    (feed.folder / "rej.csv").write_text(opened.replace("a,1,0", "a,1,5"))
    assert feed.is_stopped("rej.csv")


def test_a_file_from_reconcile_loads_until_a_newer_delivery(feed):
    feed.night("a10")
    feed.night("a15")
    feed.orders.stored["a"]["pay"] = 9
    feed.reconciled("--reload", "again.csv")
    shutil.copy(feed.folder / "again.csv", feed.folder / "copy.csv")
    assert feed.load("copy.csv") == "a"
    feed.night("a16")
    assert feed.is_stopped("again.csv")
    assert "the newer run" in feed.cli("plan", "feed.yaml", "--input", "source=again.csv", "--json").stdout


@pytest.mark.parametrize(
    ("loop", "nights"),
    [
        (BY_TEAM, ["a15", "a15"]),
        (BY_TEAM, ["c15"]),
        (BY_TEAM, ["a15 b10", "a15"]),
        (TOGETHER, ["a15"]),
    ],
    ids=str,
)
def test_a_line_that_its_group_has_dropped_is_not_missing(feed, loop, nights):
    feed.loop = loop | REPLACE
    for rows in ("a15 b15", *nights):
        feed.night(f"{rows} d25")
    code, found = feed.reconciled()
    assert (code, found["matched"], found["extra"], float(found["totals"][0]["sent"])) == (0, 2, 0, 10)
    feed.orders.stored["b"] = {"id": "b", "team": "1", "pay": 5}
    del feed.orders.stored["d"]
    code, found = feed.reconciled()
    assert [(each["kind"], each["key"]) for each in found["details"]] == [("missing", "d"), ("extra", "b")]
    assert (code, found["warnings"]) == (1, [])


def test_a_line_that_a_refusal_cost_the_server_is_missing(feed):
    feed.loop |= REPLACE
    for rows in ("a15 b15", "a15 b10"):
        feed.night(rows)
    assert [(each["kind"], each["key"]) for each in feed.reconciled()[1]["details"]] == [("missing", "b")]


def test_a_dropped_line_is_missing_until_the_loop_says_that_groups_are_replaced(feed):
    for rows in ("a15 b15", "a15"):
        feed.night(rows)
    code, found = feed.reconciled()
    assert (code, "`group_parts: replace`" in str(found["warnings"])) == (1, True)
    feed.loop |= REPLACE
    assert (feed.night("a15"), feed.reconciled()[0]) == ("", 0)
