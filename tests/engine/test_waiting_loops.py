"""A loop that waits for a write's reply has its texts checked before that write leaves."""

import re

import pytest
from servers import Server

import orchestrate as o

OPEN, SETTLED = "id;v\nA;4\nB;1.200\n", "id;v\nA;4,5\nB;1.200\n"
REPLY = "data.Add.response.id"
OTHERS = {"items": [{"id": "A"}, {"id": "B"}]}


def renamed(item):
    return {"id": item["id"], "w": item["v"]}


def joined(side):
    return {"join": {"key": "item.id", "sides": {"side": side}}}


RULES = {  # A loop's options, and where its records then have the amount.
    "plain": ({}, "item.v"),
    "locale": ({"locale": "C", "key": "item.id"}, "item.v"),
    "function": ({"map": renamed}, "item.w"),
    "list": ({"map": "[item.id, item.v]"}, "item[1]"),
    "join": (joined(OTHERS), "item.primary.v"),
    "join with the reply": (joined({"items": "[data.Add.response]", "missing": "keep"}), "item.primary.v"),
    "filter on the reply": ({"filter": REPLY + ' != ""'}, "item.v"),
}


@pytest.fixture
def server():
    with Server({"id": "7"}) as server:
        yield server


def folding(url, items, text, **options):
    fold = {"format": "text", "item": "{{" + REPLY + "}}" + text}
    return o.BatchLoop("W", items=items, fold=fold, steps=[o.Http("Put", url=url, body="batch")], **options)


def stepping(url, items, text, **options):
    steps = [o.Http("Put", url=url, text="=" + text)]
    return o.Loop("W", items=items, when=REPLY + ' == "7"', steps=steps, **options)


def outcome(server, path, make, is_inner):
    """The amounts that were sent, the number of writes and the first error."""
    items = "inputs.source.iterator()"
    if is_inner:
        add = o.Http("Add", url=server.url, text="={{batch.first.id}}")
        steps = [o.BatchLoop("L", items=items, size=1, steps=[add, make("batch.items")])]
    else:
        steps = [o.Http("Add", url=server.url, text="="), make(items)]
    server.requests.clear()
    summary = o.Flow("f", inputs={"source": "file"}, steps=steps).run({"source": path})
    sent = re.findall("<(.*?)>", "".join(each.text for each in server.requests))
    return sent, len(server.requests), summary.errors[0].message if summary.errors else ""


@pytest.mark.parametrize("is_inner", [False, True])
@pytest.mark.parametrize("loop", [folding, stepping])
@pytest.mark.parametrize("way", RULES)
def test_it_stops_before_the_first_write_or_reads_the_whole_column(server, write, way, loop, is_inner):
    options, amount = RULES[way]

    def make(items):
        return loop(server.url, items, "<{{" + amount + ".toNumber()}}>", **options)

    _, writes, error = outcome(server, write("open.csv", OPEN), make, is_inner)
    assert (writes, '"1.200" is ambiguous' in error) == (0, True)
    assert outcome(server, write("settled.csv", SETTLED), make, is_inner)[::2] == (["4.5", "1200"], "")


@pytest.mark.parametrize("is_inner", [False, True])
@pytest.mark.parametrize(
    ("text", "options", "sent"),
    [
        ("<{{item.v * 1}}>", {"filter": 'item.id == "A"'}, ["4"]),
        ('{{#if item.id == "A"}}<{{item.v * 1}}>{{/if}}', {}, ["4"]),
        ("<{{item.v * 1}}>", {"locale": "de_DE"}, ["4", "1200"]),
    ],
)
def test_a_text_that_it_leaves_out_or_settles_stops_nothing(server, write, text, options, sent, is_inner):
    def make(items):
        return folding(server.url, items, text, **options)

    assert outcome(server, write("s.csv", OPEN), make, is_inner)[::2] == (sent, "")


def test_a_value_that_its_body_sets_is_checked_too(server, write):
    steps = [o.Values("V", set={"pay": "item.v"}), o.Http("Put", url=server.url, text="={{data.V.pay * 1}}")]

    def make(items):
        return o.Loop("W", items=items, when=REPLY + ' == "7"', steps=steps)

    _, writes, error = outcome(server, write("s.csv", OPEN), make, False)
    assert (writes, "is ambiguous" in error) == (0, True)


def test_the_stop_names_the_record(server, write):
    def make(items):
        return folding(server.url, items, "{{item.id}}", sum="item.v")

    _, writes, error = outcome(server, write("s.csv", OPEN), make, False)
    assert (writes, 's.csv, record 2 (line 3): "1.200" is ambiguous' in error) == (0, True)


def test_skip_invalid_sets_a_record_aside_but_not_a_batch(server, write):
    def by_record(items):
        return folding(server.url, items, "<{{item.v * 1}}>", skip_invalid=True)

    def by_batch(items):
        return o.BatchLoop(
            "W",
            items=items,
            when=REPLY + ' == "7"',
            skip_invalid=True,
            steps=[o.Http("Put", url=server.url, text="={{#each batch.items as r}}{{r.v * 1}}{{/each}}")],
        )

    path = write("s.csv", OPEN)
    _, writes, error = outcome(server, path, by_batch, True)
    assert (writes, "is ambiguous" in error) == (0, True)
    assert outcome(server, path, by_record, False)[0] == ["4"]


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_child_that_is_given_the_reply_is_checked_too(server, write, is_inner):
    put = o.Http("Put", url=server.url, text="={{inputs.id}}<{{item.v * 1}}>")
    loop = o.Loop("Each", items="inputs.rows", steps=[put])
    child = o.Flow("child", inputs={"rows": "any", "id": "text"}, steps=[loop])

    def make(items):
        return o.Call("W", flow=child, inputs={"rows": items, "id": REPLY})

    _, writes, error = outcome(server, write("open.csv", OPEN), make, is_inner)
    assert (writes, "is ambiguous" in error) == (0, True)
    assert outcome(server, write("settled.csv", SETTLED), make, is_inner)[::2] == (["4.5", "1200"], "")
