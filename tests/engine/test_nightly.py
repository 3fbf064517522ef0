"""A nightly feed whose batches are large enough to be looked up on two connections."""

import pytest
from loads import sent
from servers import Server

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
