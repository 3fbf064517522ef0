"""Prints the names that a version stores. It runs under the released code and under today's."""

import dataclasses
import json
import sys
from pathlib import Path

import openpyxl
import polars

import orchestrate as o

try:
    from orchestrate.engine.run.identity import flow_hash
except ImportError:
    from orchestrate.engine.identity import flow_hash


@dataclasses.dataclass
class Box:
    value: object


class Mine(o.Log):
    pass


def sources():
    texts = {"a.csv": "id\n1\n", "a.json": '[{"id": 1}]', "a.jsonl": '{"id": 1}\n', "a.txt": "1\n"}
    for name, text in (texts | {"a.xml": "<r><i><id>1</id></i><i><id>2</id></i></r>"}).items():
        Path(name).write_text(text)
    book = openpyxl.Workbook()
    for row in (["id"], [1]):
        book.active.append(row)
    book.save("a.xlsx")
    polars.DataFrame({"id": [1]}).write_parquet("a.parquet")
    found = {name: o.read(name) for name in (*texts, "a.xml", "a.xlsx", "a.parquet")}
    found["frame"] = polars.DataFrame({"id": [1]})
    return found | {"list": [1], "document": o.Document(b"<a/>", "xml"), "range": range(3)}


def flows():
    for name, source in sources().items():
        yield name, o.Flow("f", steps=[o.Loop("Each", items=source, steps=[lambda item: item])])
    oauth = {
        "token_url": "https://a.example/t",
        "client_id": "i",
        "refresh_token": "r",
        "client_secret": {"env": "S"},
    }
    connections = {"a": {"url": "https://a.example", "oauth": oauth, "rate_limit": "5/s", "retry": 2}}
    results = {"items": "$.r", "key": "result.id", "accepted": "result.ok"}
    steps = [
        Mine("Say", message="hello"),
        o.Http("Get", url="/a", paging={"style": "offset", "items": "$.d", "page_size": 5}),
        o.Http(
            "Post",
            method="POST",
            results=results,
            body="'a'",
            lookup={"url": "/a", "items": "$.a"},
        ),
        o.Http("Form", method="POST", statuses="200-204", multipart=[{"body": "a"}]),
        o.Soap("Ask", wsdl="service", operation="Get_A", arguments={"A": {"B": "1"}}),
        o.Parallel("Both", branches=[{"name": "A", "steps": [o.Wait("Nap", duration="1s")]}], tolerate="5%"),
        o.While("Turn", condition="false", max_passes=2, steps=[o.Signal("Go")], on_error="continue"),
        o.Validate("Check", rules=[{"name": "a", "that": "true"}]),
        o.Python("Named", function="json:dumps"),
        o.Call("Child", flow=o.Flow("child", steps=[o.Assert("So", that="true")])),
        o.Group("Some", steps=[o.Store("Keep", document="'a'", attach=True)]),
    ]
    for step in steps:
        yield step.name, o.Flow("f", connections=connections, steps=[step])
    for path in sorted(Path(sys.argv[2]).rglob("flow.yaml")):
        yield str(path), o.load(path)


def values():
    sides = {"other": {"items": [{"id": "1"}], "key": "item.id"}}
    (joined,) = o.batches([{"id": "1"}], size=1, join={"key": "item.id", "sides": sides})
    found = sources()
    (batch,) = o.batches(found["a.xml"], size=5)
    records = [next(iter(o.Document.from_file(name).records())) for name in ("a.csv", "a.xml", "a.json")]
    return [*records, o.Document(b"a;b\n1;2\n", "csv", separator=";"), joined.items[0], batch]


def shown(value):
    return [repr(member) for member in (value.originals if isinstance(value, o.Batch) else [value])]


if __name__ == "__main__":
    from orchestrate.data import decode, encode

    if sys.argv[1] == "hashes":
        print(json.dumps({name: flow_hash(flow) for name, flow in flows()}))
    elif sys.argv[1] == "pack":
        print(json.dumps([[encode(Box(value)).hex(), shown(value)] for value in values()]))
    else:
        print(json.dumps([shown(decode(bytes.fromhex(packed)).value) for packed in sys.argv[2:]]))
