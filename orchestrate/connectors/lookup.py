"""Settling unknown outcomes by asking the server whether it has the records."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from orchestrate.connectors.messages import Fetch, Reply, Request
from orchestrate.connectors.reads import refusal, served, workday_response
from orchestrate.connectors.selection import REPLY_PATH, Selection
from orchestrate.connectors.workday.conventions import (
    LARGEST_PAGE,
    WD,
    get_request,
    reference,
    response_filter,
)
from orchestrate.data import Document, to_text
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, Scope, Template
from orchestrate.options import EXPRESSION, TEMPLATE, Options, choice, option

_NO_SUCH_ID = re.compile(r"not a valid ID|invalid ID|no such|not found|does not exist", re.IGNORECASE)


class _Getter(NamedTuple):
    service: str
    operation: str
    reference: str
    id_type: str


_GETTERS = {
    "applicants": _Getter("Recruiting", "Get_Applicants", "Applicant_Reference", "Applicant_ID"),
    "journals": _Getter(
        "Financial_Management", "Get_Journals", "JournalEntryReference", "Accounting_Journal_ID"
    ),
}


class Lookup(Options):
    """How to ask whether the server has a record. Expressions and templates see the record's `key`."""

    shorthand = "workday"

    workday: str | None = option(choice(*_GETTERS), "Look up these Workday objects by id.", None)
    id: Expression | None = option(
        EXPRESSION,
        "The id to look up, if not the key: for a journal's lines, the journal's.",
        None,
        per="key",
    )
    url: Template | None = option(TEMPLATE, "Or ask here; relative to the write's URL.", None, per="key")
    body: Template | None = option(
        TEMPLATE, "A JSON or XML body, which makes the call a POST.", None, per="key"
    )
    items: str | None = option(REPLY_PATH, "The server has the record if this path matches any.", None)
    found: Expression | None = option(EXPRESSION, "Or if this is true of the `reply`.", None, per="key")

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("workday", "url")
        yield from self.one_of("items", "found", required=False)
        if self.workday and (self.body or self.items or self.found):
            yield "body, items and found belong to a lookup by url. Leave them out."

    def settle(
        self, fetch: Fetch, request_url: str, keys: Sequence[str | None], scope: Scope
    ) -> dict[int, bool]:
        """For each position that can be settled: whether the server has that record."""
        ids = {
            position: to_text(self.id.evaluate(scope.child(key=key))) if self.id else key
            for position, key in enumerate(keys)
        }
        wanted = [id_ for id_ in dict.fromkeys(ids.values()) if id_]
        if self.workday:
            present: dict[str, bool] = {}
            for start in range(0, len(wanted), LARGEST_PAGE):
                page = wanted[start : start + LARGEST_PAGE]
                present |= _get(fetch, request_url, _GETTERS[self.workday], page)
        else:
            present = {id_: self._ask(fetch, request_url, id_, scope.child(key=id_)) for id_ in wanted}
        return {position: present[id_] for position, id_ in ids.items() if id_ in present}

    def _request(self, request_url: str, scope: Scope) -> Request:
        assert self.url
        url = urljoin(request_url, self.url.render(scope, "url"))
        if not self.body:
            return Request("GET", url)
        starts_with_tag = self.body.render(scope, "text").lstrip().startswith("<")
        format = self.body.format or ("xml" if starts_with_tag else "json")
        body = Document(self.body.render(scope, format), format)
        content_type = "text/xml; charset=utf-8" if format == "xml" else body.media_type
        return Request("POST", url, {"Content-Type": content_type}, body.content)

    def _ask(self, fetch: Fetch, request_url: str, id_: str, scope: Scope) -> bool:
        request = self._request(request_url, scope)
        # A search answers 200 when it finds nothing, and its 404 means that the URL is wrong.
        addresses_record = id_ in map(unquote, urlsplit(request.url).path.split("/"))
        if not (addresses_record or self.items or self.found):
            cause = "the key is not a part of the lookup's URL path, so give items or found."
            raise FlowError(cause, self.place)
        reply = fetch(request)
        if addresses_record and reply.status == 404:
            return False
        served(reply, f'looking up "{id_}"')
        if self.items:
            if (records := Selection(reply, scope.namespaces).records(self.items)) is None:
                cause = f"the lookup's reply has nothing at {self.items}. Check the path."
                raise FlowError(cause, self.place)
            return bool(records)
        return self.found.holds(scope.child(reply=reply.payload)) if self.found else True


def _get(fetch: Fetch, request_url: str, getter: _Getter, ids: list[str]) -> dict[str, bool]:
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
    settled = {id_: False for id_ in ids if f"'{id_}'" in said or len(ids) == 1}
    rest = [id_ for id_ in ids if id_ not in settled]
    for half in (rest[: len(rest) // 2], rest[len(rest) // 2 :]):
        settled |= _get(fetch, request_url, getter, half)
    return settled


def _names(message: str, id_: str) -> bool:
    """Whether it names this id, and not merely a longer one that holds it."""
    return id_ in message and bool(re.search(rf"(?<![\w.-]){re.escape(id_)}(?![\w-]|\.\w)", message))


def _returned(reply: Reply, getter: _Getter, ids: list[str]) -> dict[str, bool]:
    """An id that is neither faulted nor returned stays unsettled: this user may just not see its record."""
    response = workday_response(reply, getter.operation, getter.operation)
    records = response.findall(f"{WD}Response_Data/*")
    named = {
        (element.text or "").strip()
        for record in records
        for element in record.iter(f"{WD}ID", f"{WD}{getter.id_type}")
        if element.get(f"{WD}type", getter.id_type) == getter.id_type
    }
    all_came_unnamed = not named and len(records) == len(ids)
    return {id_: True for id_ in ids if id_ in named or all_came_unnamed}
