"""A nightly feed whose batches are large enough to be looked up on two connections."""

import pytest
from loads import sent
from servers import Answer, Server

import orchestrate as o


@pytest.mark.in_process
def test_a_large_feed_sends_what_changed_in_either_half_of_a_batch_and_counts_what_is_gone():
    def night(ids, raised):
        items = [{"id": id_, "pay": 2 if id_ in raised else 1} for id_ in ids]
        steps = [o.Http("Post", body="batch")]
        load = o.BatchLoop("Load", items=items, key="item.id", size=601, skip_unchanged=True, steps=steps)
        return o.Flow("feed", connections={"server": server.url}, steps=[load]).run().loop("Load").changes

    with Server() as server:
        night(range(1202), ())
        changes = night(range(3, 1204), {3, 302, 303, 603, 1201})

    assert [id_ for batch in sent(server)[2:] for id_ in batch] == [3, 302, 303, 603, 1201, 1202, 1203]
    assert (changes.new, changes.changed, changes.unchanged, changes.gone) == (2, 5, 1194, 3)


@pytest.mark.parametrize(("key", "gone"), [("item.id", 1), (lambda item: item["id"], None)])
def test_a_record_that_is_filtered_or_invalid_is_not_gone_from_the_source(key, gone):
    def night(**pays):
        items = [{"id": id_, "pay": pay} for id_, pay in pays.items()]
        options = {
            "filter": 'item.pay != "0"',
            "sum": "item.pay",
            "skip_invalid": True,
            "skip_unchanged": True,
        }
        load = o.BatchLoop("Load", items=items, key=key, steps=[o.Http("Post", body="batch")], **options)
        return o.Flow("feed", connections={"server": server.url}, steps=[load]).run().loop("Load").changes

    with Server() as server:
        night(a="1", b="1", c="1", d="1")
        assert night(a="1", b="0", c="?", never_sent="0").gone == gone


@pytest.mark.in_process
def test_a_refresh_token_that_rotates_does_not_stop_a_feed():
    issued = ["refresh-0"]

    def rotating(request):
        if request.path != "/token":
            return 200
        if not request.text.endswith(f"={issued[-1]}"):
            return Answer(400, {"error": "invalid_grant"})
        issued.append(f"refresh-{len(issued)}")
        return {"access_token": "access-token", "refresh_token": issued[-1]}

    with Server(rotating) as server:
        oauth = {"client_id": "app", "client_secret": "secret", "refresh_token": issued[0]}
        connections = {"server": {"url": server.url, "oauth": oauth | {"token_url": f"{server.url}/token"}}}
        for pay in range(3):
            items, steps = [{"id": "a"}, {"id": "b", "pay": pay}], [o.Http("Post", body="batch")]
            load = o.BatchLoop("Load", items=items, key="item.id", skip_unchanged=True, steps=steps)
            summary = o.Flow("feed", connections=connections, steps=[load]).run()
            assert (summary.status, summary.loop("Load").accepted) == ("succeeded", 1 if pay else 2)
    assert len(issued) == 4
