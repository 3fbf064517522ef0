"""Whatever mix of replies comes, an accepted record is on the server once, and a refused one is not."""

import gzip
import json
import random
from collections import Counter
from dataclasses import dataclass

import pytest
from loads import ids, posting
from servers import DROP, Answer, Server, soap

import orchestrate as o


def in_order(said):
    return [{"success": status == 201, "code": status} for status in said.values()], None


def bulk(said):
    items = [{"index": {"_id": str(id_), "status": status}} for id_, status in said.items()]
    return {"errors": set(said.values()) != {201}, "items": items}, None


def xml(said):
    results = "".join(f"<r><success>{s == 201}</success><code>{s}</code></r>".lower() for s in said.values())
    return soap(f"<R>{results}</R>").body, None


def table(said):
    return "id,status\n" + "".join(f"{id_},{said[id_]}\n" for id_ in reversed(said)), "text/csv"


def multipart(said):
    parts = (
        f"--b\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 {s} X\r\n\r\n\r\n" for s in said.values()
    )
    return "".join(parts) + "--b--\r\n", "multipart/mixed; boundary=b"


def by_status(field, **more):
    return {"accepted": f"{field} == 201", "try_again": f"{field} == 429", **more}


RESULTS = {
    in_order: by_status("item.code"),
    bulk: by_status("item.status", items="$.items[*].index", key="item._id"),
    xml: by_status("item.code", items="/R/r"),
    table: by_status("item.status", key="item.id"),
    multipart: by_status("item.status"),
}


@dataclass
class AfterHints(Answer):
    def wire(self, with_body):
        return b"HTTP/1.1 103 Early Hints\r\n\r\n" + super().wire(with_body)


class Moody:
    def __init__(self, rng, shape):
        self.rng, self.shape, self.stored = rng, shape, Counter()

    def __call__(self, request):
        rng = self.rng
        if rng.random() < 0.3:  # Nothing is stored.
            page = Answer(200, "<head><title>Sign in</title></head>", {"Content-Type": "text/html"})
            busy = Answer(503, headers={"Retry-After": "0"})
            return rng.choice([429, 408, 425, busy, 400, 502, DROP, page, {"success": False}])
        said = {id_: rng.choice([201, 201, 201, 201, 400, 429]) for id_ in ids(request)}
        self.stored.update(id_ for id_, status in said.items() if status == 201)
        body, label = self.shape(said)
        status = 200 if set(said.values()) == {201} else rng.choice([200, 200, 207, 422, 429, 500])
        headers = {"Content-Type": label} if label else {}
        if rng.random() < 0.1:
            packed = gzip.compress((body if isinstance(body, str) else json.dumps(body)).encode())
            return rng.choice([DROP, 504, Answer(status, packed[:-10], {"Content-Encoding": "gzip"})])
        return rng.choice([Answer, AfterHints])(status, body, headers)


@pytest.mark.parametrize("seed", range(20))
def test_every_accepted_record_is_on_the_server_and_no_rejected_one_is(seed):
    rng, shape = random.Random(seed), list(RESULTS)[seed % len(RESULTS)]
    moody, step = Moody(rng, shape), {"results": RESULTS[shape] if seed < 15 else None}
    with Server(moody) as server:
        flow = posting(
            server,
            60,
            rng.randint(1 + seed % 2, 6),
            step,
            key="item.id",
            on_failure="continue",
            halve=seed % 2 == 1,
        )
        run = flow.run().run
        for go_on in (flow.resume, flow.resume, flow.retry, None):
            outcomes = {int(record.key): record.outcome for record in o.Run(run).records()}
            for id_, outcome in outcomes.items():
                allowed = {"accepted": {1}, "unknown": {0, 1}}.get(outcome, {0})
                assert moody.stored[id_] in allowed, (id_, outcome)
            if go_on:
                go_on(run)
    assert "accepted" in outcomes.values() or step["results"] is None
