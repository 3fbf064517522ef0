"""A plain JSON API: named collections that can be added to and paged through."""

from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from orchestrate.errors import did_you_mean
from orchestrate.sandbox.people import invented_name
from orchestrate.sandbox.wire import Incoming, Outgoing, json_answer, refusal


class Api:
    def __init__(self) -> None:
        self.collections = _invented()

    def refresh(self) -> None:
        self.collections.clear()
        self.collections.update(_invented())

    def store(self, name: str, records: list[Any]) -> Outgoing:
        collection = self.collections.setdefault(name, [])
        collection.extend(records)
        return json_answer({"stored": len(records), "total": len(collection)}, 201)

    def page(self, call: Incoming, name: str) -> Outgoing:
        records, window = self._collection(name), call.window(20, 1000)
        following = urlencode({"offset": window.stop, "limit": window.stop - window.start})
        link = f"{call.origin}{call.path}?{following}" if window.stop < len(records) else None
        return json_answer({"total": len(records), "data": records[window], "next": link})

    def one(self, name: str, wanted: str) -> Outgoing:
        for record in self._collection(name):
            if isinstance(record, dict) and str(record.get("id")) == wanted:
                return json_answer(record)
        raise refusal(404, f'No record in {name} has the id "{wanted}".')

    def _collection(self, name: str) -> list[Any]:
        if name not in self.collections:
            raise refusal(404, f'Nothing has been posted to "{name}".{did_you_mean(name, self.collections)}')
        return self.collections[name]


def posted_records(posted: object) -> list[Any]:
    """Find the records: an array, the array in an object's `records`, `data` or only member, or one."""
    if isinstance(posted, dict):
        for name, member in posted.items():
            if isinstance(member, list) and (name in ("records", "data") or len(posted) == 1):
                return member
    return posted if isinstance(posted, list) else [posted]


def _invented() -> dict[str, list[Any]]:
    return {
        "balances": [
            {"id": "ledger", "currency": "USD", "amount": Decimal("18250.40")},
            {"id": "bank", "currency": "USD", "amount": Decimal("18175.15")},
        ],
        "orders": [_order(number) for number in range(1, 46)],
        "contacts": [_contact(number) for number in range(1, 61)],
    }


def _order(number: int) -> dict[str, object]:
    return {
        "id": f"ORD-{number:03}",
        "contact": f"CON-{number * 7 % 60 + 1:03}",
        "status": "open" if number % 3 else "shipped",
        "amount": Decimal(1000 + number * 1375 % 9000).scaleb(-2),
    }


def _contact(number: int) -> dict[str, object]:
    return {
        "id": f"CON-{number:03}",
        "name": " ".join(invented_name(number)),
        "email": f"contact{number}@example.com",
    }
