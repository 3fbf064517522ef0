"""Settling unknown outcomes by asking the server whether it has the records."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from orchestrate.connectors.messages import Fetch, Request, served
from orchestrate.connectors.reply_reader import REPLY_PATH, ReplyReader
from orchestrate.connectors.signs import failure_at_top, failures_in
from orchestrate.data import to_text
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, Scope, TextTemplate
from orchestrate.options import DURATION, EXPRESSION, TEMPLATE, Options, given_with, option
from orchestrate.options.kinds import LiveChoice

_NOTHING: tuple[object, ...] = ([], None, False, "false")
# For each kind of object, what asks for some ids at the server of a write's URL.
FINDERS: dict[str, Callable[[Fetch, str, list[str]], dict[str, bool | str]]] = {}
LOOKUP_AFTER: Any = option(
    DURATION,
    "How old a write must be before a record that is not found counts as unsent.",
    "10m",
    only=given_with("lookup"),
)


class Lookup(Options):
    """How to ask whether the server has a record. Expressions and templates see the record's `key`."""

    shorthand = "workday"

    workday: str | None = option(LiveChoice(FINDERS), "Look up these Workday objects by id.", None)
    id: Expression | None = option(
        EXPRESSION,
        "The id to look up, if not the key: for a journal's lines, the journal's.",
        None,
        per="key",
    )
    url: TextTemplate | None = option(TEMPLATE, "Or ask here; relative to the write's URL.", None, per="key")
    body: TextTemplate | None = option(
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
    ) -> dict[int, bool | str]:
        """Tell, for each position that can be settled, whether the server has that record.

        Text says why the answer leaves it unknown.
        """
        ids = {
            position: to_text(self.id.evaluate(scope.child(key=key))) if self.id else key
            for position, key in enumerate(keys)
        }
        asked = [id_ for id_ in dict.fromkeys(ids.values()) if id_]
        if self.workday:
            present = FINDERS[self.workday](fetch, request_url, asked)
        else:
            present = {id_: self._ask(fetch, request_url, id_, scope.child(key=id_)) for id_ in asked}
        return {position: present[id_] for position, id_ in ids.items() if id_ in present}

    def _request(self, request_url: str, scope: Scope) -> Request:
        assert self.url
        url = urljoin(request_url, self.url.render(scope, "url"))
        return Request("POST", url).with_body(self.body, scope) if self.body else Request("GET", url)

    def _ask(self, fetch: Fetch, request_url: str, id_: str, scope: Scope) -> bool | str:
        request = self._request(request_url, scope)
        # A search answers 200 when it finds nothing, and its 404 means that the URL is wrong.
        addresses_record = id_ in map(unquote, urlsplit(request.url).path.split("/"))
        if not (addresses_record or self.items or self.found):
            cause = "the key is not a part of the lookup's URL path, so give items or found."
            raise FlowError(cause, self.place)
        reply = fetch(request)
        if addresses_record and reply.status == 404:
            return False
        reader = ReplyReader(served(reply, f'looking up "{id_}"'), scope.namespaces)
        # An error in a good reply shows neither that the record is there nor that it is not.
        if sign := failure_at_top(reader, f"{self.items} {self.found and self.found.source}"):
            return f"the lookup's reply says {sign}. To read such a reply, give the lookup found."
        if self.items:
            if (records := reader.records(self.items)) is None:
                cause = f"the lookup's reply has nothing at {self.items}. Check the path."
                raise FlowError(cause, self.place)
            return bool(records)
        if self.found:
            return self.found.holds(scope.child(reply=reader.payload))
        if reply.status == 202 or _holds_no_record(reader):
            return (
                f"the lookup's reply, HTTP {reply.status}, holds no record. Give the lookup items or found."
            )
        return True


def _holds_no_record(reader: ReplyReader) -> bool:
    """Whether a good reply is an empty list, a line of error text, or says that nothing was found."""
    if not reader.reply.body.strip():
        return False
    if reader.payload.format == "text":
        return bool(failures_in(reader)) or "not found" in str(reader.values)[:100].lower()
    if reader.payload.format == "json" and reader.values in _NOTHING:
        return True
    said = reader.top(lambda name: name.lower() in ("found", "exists", "data", "result", "results"))
    return bool(said) and all(value in _NOTHING for value in said.values())
