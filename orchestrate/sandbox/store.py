"""The records of one kind, found by the id their sender chose or by the WID the tenant gave."""

from itertools import count
from typing import Generic, Protocol, TypeVar


class Identified(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def wid(self) -> str: ...


R = TypeVar("R", bound=Identified)


class RecordStore(Generic[R]):
    def __init__(self, id_type: str, prefix: str) -> None:
        self.id_type = id_type
        self.by_wid: dict[str, R] = {}
        self.wids: dict[str, str] = {}
        self.repeated: list[str] = []
        self._prefix = prefix
        self._numbers = count(1)

    def find(self, key: tuple[str, str]) -> R | None:
        kind, value = key
        if kind == self.id_type:
            return self.by_wid.get(self.wids.get(value, ""))
        return self.by_wid.get(value) if kind == "WID" else None

    def new_wid(self) -> str:
        return f"{self._prefix[:4].encode().hex()}{next(self._numbers):024x}"

    def new_id(self) -> str:
        while (candidate := f"{self._prefix}-{next(self._numbers):06}") in self.wids:
            pass
        return candidate

    def is_taken(self, record: R) -> bool:
        """Whether another record has this one's id."""
        return self.wids.get(record.id, record.wid) != record.wid

    def refuse_repeat(self, record: R) -> str:
        self.repeated.append(record.id)
        return f"The {self.id_type} '{record.id}' is already in use."

    def put(self, record: R) -> None:
        if earlier := self.by_wid.get(record.wid):
            del self.wids[earlier.id]
        self.by_wid[record.wid] = record
        self.wids[record.id] = record.wid

    def ids(self, record: R) -> dict[str, str]:
        return {"WID": record.wid, self.id_type: record.id}
