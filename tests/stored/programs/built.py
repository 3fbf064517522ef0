"""A flow built in Python: `built URL run` or `built URL resume ID`. It runs under either version."""

import dataclasses
import sys

import orchestrate as o


@dataclasses.dataclass
class Slip:
    record: object
    note: object


def slip(batch):
    return Slip(batch.first, o.Document(b"a;b\n1;2\n", "csv", separator=";"))


def body(data, batch):
    kept = data["Slip"]["result"]
    (row,) = kept.note.records()
    return [
        {"id": item.primary["id"], "team": kept.record.teams["team"], "b": row["b"]} for item in batch.items
    ]


def flow(url):
    teams = {"items": [{"id": "1", "team": "red"}, {"id": "2", "team": "blue"}], "key": "item.id"}
    load = o.BatchLoop(
        "Load",
        items=o.read("people.csv"),
        join={"key": lambda item: item["id"], "sides": {"teams": teams}},
        key=lambda item: item.primary["id"],
        size=1,
        steps=[o.Python("Slip", function=slip, effect="read"), o.Http("Post", body=body)],
    )
    return o.Flow("built", connections={"api": url}, steps=[load])


if __name__ == "__main__":
    url, method, *arguments = sys.argv[1:]
    print(getattr(flow(url), method)(*arguments).to_json().decode())
