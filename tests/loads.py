"""A small load that many tests vary: numbered records, posted as JSON arrays."""

from servers import Server

import orchestrate as o
from orchestrate.outcomes import LEFT_OUT, OUTCOMES

QUICK = {"backoff": "1ms"}
TWICE = {"attempts": 2, **QUICK}
EACH = {
    "items": "$[*]",
    "accepted": 'item.is == "ok"',
    "rejected": 'item.is == "bad"',
    "try_again": 'item.is == "busy"',
}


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
    return {column: getattr(loop, column) for column in (*LEFT_OUT, *OUTCOMES) if getattr(loop, column)}


def messages(summary):
    return "\n".join(problem.message for problem in summary.errors)


def routed(**scripts):
    """A server with a script for each path. As with Server, a script's last answer repeats."""

    def answer(request):
        script = scripts.get(request.path[1:], [{}])
        chosen = script.pop(0) if len(script) > 1 else script[0]
        return chosen(request) if callable(chosen) else chosen

    return Server(answer)


def flow_to(server, *steps, **options):
    connection = {"url": server.url, "retry": TWICE}
    return o.Flow("load", connections={"server": connection}, steps=list(steps), **options)


def post(name, **options):
    """A step that posts to the path of its own name: the batch, unless it is told what."""
    return o.Http(name, url=f"/{name.lower()}", **({} if "text" in options else {"body": "batch"}) | options)


def get(name, **options):
    return o.Http(name, url=f"/{name.lower()}", **options)


def writes(server):
    """Each write's path, with the ids of the records in it, or else its text."""

    def told(request):
        if not request.text.startswith(("[", "{")):
            return request.text
        return ids(request) if request.text.startswith("[") else request.json["id"]

    return [(request.path[1:], told(request)) for request in server.requests if request.method != "GET"]


def saying(*words):
    """A reply with a word for each record, as EACH reads them."""
    return [{"is": word} for word in words]


def all_ok(request):
    return saying(*["ok"] * len(request.json))


def codes(problems):
    return [problem.code for problem in problems]
