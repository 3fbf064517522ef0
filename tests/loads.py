"""A small load that many tests vary: numbered records, posted as JSON arrays."""

import orchestrate as o

QUICK = {"backoff": "1ms"}


def records(*ids):
    return [{"id": id_} for id_ in ids]


def posting(server, count, size, post=None, **loop):
    """A flow that posts the records 1 to `count`."""
    step = o.Http("Post", body="batch", **(post or {}))
    load = o.BatchLoop("Load", items=records(*range(1, count + 1)), size=size, steps=[step], **loop)
    return o.Flow("load", connections={"server": {"url": server.url, "retry": QUICK}}, steps=[load])


def ids(request):
    return [record["id"] for record in request.json]


def sent(server):
    return [ids(request) for request in server.requests]


def tally(summary, index=0):
    """The columns of a loop's tally that are not zero."""
    loop = summary.loops[index]
    columns = ("filtered", "dropped", "invalid", "accepted", "rejected", "unknown", "not_sent")
    return {column: getattr(loop, column) for column in columns if getattr(loop, column)}


def messages(summary):
    return "\n".join(problem.message for problem in summary.errors)
