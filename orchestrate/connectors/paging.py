"""The options of a paged read, and the request for each page."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
from lxml import etree

from orchestrate.connectors.messages import Fetch, Request
from orchestrate.connectors.selection import REPLY_PATH
from orchestrate.connectors.soap.envelopes import parse, payload_in
from orchestrate.connectors.urls import with_query
from orchestrate.connectors.workday.conventions import LARGEST_PAGE, WD
from orchestrate.data import Source
from orchestrate.data.xml_tree import serialised
from orchestrate.errors import FlowError
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, TEXT, Options, choice, option, whole

# What each style does unless the flow says otherwise.
_PRESETS: dict[str, dict[str, Any]] = {
    "offset": {"parameter": "offset"},
    "page": {"parameter": "page"},
    "cursor": {"parameter": "cursor"},
    "link": {},
    "workday_soap": {"items": "wd:Response_Data/*", "page_size": 100},
    "workday_rest": {"items": "$.data", "total": "$.total", "parameter": "offset", "page_size": 100},
    "wql": {"items": "$.data", "total": "$.total", "parameter": "offset", "page_size": 1000},
    "report": {},
}
_FILTER_ORDER = ("As_Of_Effective_Date", "As_Of_Entry_DateTime", "Page", "Count")


class Paging(Options):
    """Reads every page of a remote list as one source. A path may also be `header:NAME`."""

    shorthand = "style"

    style: str = option(choice(*_PRESETS), "How the next page is asked for. A report is one unpaged call.")
    items: str | None = option(REPLY_PATH, "Where a page's records are, unless it is a JSON array.", None)
    items_optional: bool = option(FLAG, "The server leaves `items` out of an empty last page.", False)
    total: str | None = option(REPLY_PATH, "Where the number of records is stated. It is checked.", None)
    pages: str | None = option(REPLY_PATH, "Where the number of pages is stated.", None)
    next: str | None = option(REPLY_PATH, "Where the next cursor or link is. Links default to `Link`.", None)
    key: Expression | None = option(EXPRESSION, "A record's key. A repeat is an error.", None, per="result")
    page_size: int | None = option(whole(), "Records to ask for on each page.", None)
    size_parameter: str = option(TEXT, "The parameter that carries `page_size`.", "limit")
    parameter: str | None = option(TEXT, "The parameter, if not `offset`, `page` or `cursor`.", None)
    start: int | None = option(whole(0), "The first offset or page number, if not 0 or 1.", None)
    in_body: bool = option(FLAG, "Put the parameters in the JSON body instead of the query.", False)
    max_pages: int = option(whole(), "A read with more pages than this is an error.", 100_000)

    def _take(self, given: Mapping[str, Any]) -> None:
        super()._take(given)
        for name, value in _PRESETS.get(self.style, {}).items():
            if getattr(self, name) is None:
                setattr(self, name, value)

    def mistakes(self) -> Iterator[str]:
        if self.style == "cursor" and not self.next:
            yield "give next, the path of the next cursor."
        if self.next and self.style not in ("cursor", "link"):
            yield f"next belongs to the styles cursor and link, not to {self.style}."
        if self.style == "workday_soap" and (self.page_size or 0) > LARGEST_PAGE:
            yield f"Workday's largest page_size is {LARGEST_PAGE}."

    def source(self, first_request: Request, fetch: Fetch, scope: Scope, name: str) -> Source:
        """Lazy: each page is fetched when its records are wanted."""
        from orchestrate.connectors.paged_source import PagedSource, ReportSource

        kind = ReportSource if self.style == "report" else PagedSource
        return kind(self, first_request, fetch, scope, name)

    def with_position(self, request: Request, position: int | str | None) -> Request:
        """The request for the page at this offset, number or cursor."""
        asked = {self.parameter or "": position, self.size_parameter: self.page_size}
        parameters = {name: value for name, value in asked.items() if value is not None}
        if not self.in_body:
            return replace(request, url=with_query(request.url, parameters))
        try:
            members = msgspec.json.decode(request.body or b"{}", type=dict[str, msgspec.Raw])
        except msgspec.DecodeError:
            raise FlowError("in_body needs a request whose body is a JSON object.", self.place) from None
        return replace(request, body=msgspec.json.encode(members | parameters))

    def with_response_filter(self, request: Request, page: int, as_of: datetime) -> Request:
        """The request for a page of a Workday `Get_*`. The payload's own moment and count are kept."""
        root = parse(request.body)
        if (payload := payload_in(root)) is None or not str(payload.tag).startswith(WD):
            raise FlowError("workday_soap pages a Workday request such as Get_Workers_Request.", self.place)
        if (window := payload.find(f"{WD}Response_Filter")) is None:
            window = etree.SubElement(payload, f"{WD}Response_Filter")
            if (group := payload.find(f"{WD}Response_Group")) is not None:
                group.addprevious(window)
        values = {
            "As_Of_Entry_DateTime": as_of.isoformat(timespec="milliseconds"),
            "Count": str(self.page_size),
        }
        values |= {name: text for name in _FILTER_ORDER if (text := window.findtext(WD + name))}
        values["Page"] = str(page)
        if "page_size" in self.given:
            values["Count"] = str(self.page_size)
        del window[:]
        for name in _FILTER_ORDER:
            if name in values:
                etree.SubElement(window, WD + name).text = values[name]
        return replace(request, body=serialised(root))
