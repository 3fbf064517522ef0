"""Asking Workday whether it has the records, by their ids."""

from __future__ import annotations

import re
from typing import NamedTuple

from orchestrate import lazy
from orchestrate.connectors.lookup import FINDERS
from orchestrate.connectors.messages import Fetch, Reply, refusal
from orchestrate.connectors.workday.conventions import (
    LARGEST_PAGE,
    WD,
    get_request,
    reference,
    response_filter,
    response_in,
    status_at,
)
from orchestrate.connectors.workday.read_back import is_loaded
from orchestrate.data import Element

_NO_SUCH_ID = lazy.pattern(r"not a valid ID|invalid ID|no such|not found|does not exist", re.IGNORECASE)


class _Getter(NamedTuple):
    service: str
    operation: str
    reference: str
    id_type: str

    def find(self, fetch: Fetch, request_url: str, ids: list[str]) -> dict[str, bool | str]:
        present: dict[str, bool | str] = {}
        for start in range(0, len(ids), LARGEST_PAGE):
            present |= _get(fetch, request_url, self, ids[start : start + LARGEST_PAGE])
        return present


FINDERS["applicants"] = _Getter("Recruiting", "Get_Applicants", "Applicant_Reference", "Applicant_ID").find
FINDERS["journals"] = _Getter(
    "Financial_Management", "Get_Journals", "JournalEntryReference", "Accounting_Journal_ID"
).find


def _get(fetch: Fetch, request_url: str, getter: _Getter, ids: list[str]) -> dict[str, bool | str]:
    """One unknown id faults the whole call, so a fault is narrowed down to the ids that it is about."""
    if not ids:
        return {}
    references = "".join(reference(getter.reference, getter.id_type, id_) for id_ in ids)
    content = f"<wd:Request_References>{references}</wd:Request_References>{response_filter()}"
    reply = fetch(get_request(request_url, getter.service, getter.operation, content))
    if not (fault := reply.fault):
        return _returned(reply, getter, ids)
    said = " ".join(words for words in (fault.message, *fault.details) if _NO_SUCH_ID.search(words))
    if not (fault.code.endswith("validationError") and any(_names(said, id_) for id_ in ids)):
        raise refusal(reply, getter.operation)
    settled: dict[str, bool | str] = {id_: False for id_ in ids if f"'{id_}'" in said or len(ids) == 1}
    rest = [id_ for id_ in ids if id_ not in settled]
    for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
        settled |= _get(fetch, request_url, getter, half)
    return settled


def _names(message: str, id_: str) -> bool:
    """Whether it names this id, and not merely a longer one that holds it."""
    return id_ in message and bool(re.search(rf"(?<![\w.-]){re.escape(id_)}(?![\w-]|\.\w)", message))


def _returned(reply: Reply, getter: _Getter, ids: list[str]) -> dict[str, bool | str]:
    """An id that is neither faulted nor returned stays unsettled: this user may just not see its record."""
    response = response_in(reply, getter.operation, getter.operation)
    records = response.findall(f"{WD}Response_Data/*")
    named = {
        (element.text or "").strip(): record
        for record in records
        for element in record.iter(f"{WD}ID", f"{WD}{getter.id_type}")
        if element.get(f"{WD}type", getter.id_type) == getter.id_type and not _names_another(element)
    }
    if named or len(records) != len(ids):
        return {id_: _doubt(named[id_]) or True for id_ in ids if id_ in named}
    return dict.fromkeys(ids, next(filter(None, map(_doubt, records)), True))


def _names_another(id_: Element) -> bool:
    """A journal also names those that reverse it, and the one that it reverses."""
    return any("_Revers" in str(holder.tag) for holder in id_.iterancestors())


def _doubt(record: Element) -> str:
    """Say why a journal that exists does not show that it was loaded."""
    status = status_at(record, "Journal_Status_Reference")
    if not status or is_loaded(status):
        return ""
    return f'Workday has a journal of that id, but its status is "{status}". Check it there, and settle it.'
