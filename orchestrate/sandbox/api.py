"""A plain JSON API: named collections that can be added to and paged through."""

from typing import Any
from urllib.parse import urlencode

from orchestrate.errors import did_you_mean
from orchestrate.sandbox import invented
from orchestrate.sandbox.wire import Answer, Call, json_answer, refusal


class Api:
    def __init__(self) -> None:
        self.collections = invented.collections()

    def store(self, name: str, records: list[Any]) -> Answer:
        collection = self.collections.setdefault(name, [])
        collection.extend(records)
        return json_answer({"stored": len(records), "total": len(collection)}, 201)

    def page(self, call: Call, name: str) -> Answer:
        records, window = self._collection(name), call.window(20, 1000)
        following = urlencode({"offset": window.stop, "limit": window.stop - window.start})
        link = f"{call.origin}{call.path}?{following}" if window.stop < len(records) else None
        return json_answer({"total": len(records), "data": records[window], "next": link})

    def one(self, name: str, wanted: str) -> Answer:
        for record in self._collection(name):
            if isinstance(record, dict) and str(record.get("id")) == wanted:
                return json_answer(record)
        raise refusal(404, f'No record in {name} has the id "{wanted}".')

    def _collection(self, name: str) -> list[Any]:
        if name not in self.collections:
            raise refusal(404, f'Nothing has been posted to "{name}".{did_you_mean(name, self.collections)}')
        return self.collections[name]


def posted_records(posted: object) -> list[Any]:
    """An array's items; those of an object's `records`, `data` or only member; or else the one record."""
    if isinstance(posted, dict):
        for name, member in posted.items():
            if isinstance(member, list) and (name in ("records", "data") or len(posted) == 1):
                return member
    return posted if isinstance(posted, list) else [posted]
