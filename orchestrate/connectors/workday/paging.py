"""Workday's paging styles: `Get_*` calls, REST and WQL lists, and reports."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from lxml import etree

from orchestrate.connectors.messages import Fetch, Request
from orchestrate.connectors.paging import PAGERS, OffsetPager, Page, PagedSource, Pager, Paging
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.soap.envelopes import parse
from orchestrate.connectors.workday.conventions import LARGEST_PAGE, WD
from orchestrate.data import Chunk, Element, Needs, local_name, serialised
from orchestrate.data.soap import payload_in
from orchestrate.errors import FlowError
from orchestrate.expressions import Scope
from orchestrate.options import Options

_OF_A_QUERY = ("items_optional", "pages", "size_parameter", "parameter", "start", "in_body")
_FILTER_ORDER = ("As_Of_Effective_Date", "As_Of_Entry_DateTime", "Page", "Count")


class GetPager(Options, Pager):
    defaults: ClassVar[Mapping[str, Any]] = {"items": "wd:Response_Data/*", "page_size": 100}
    ignores = (*_OF_A_QUERY, "total")

    def first(self, source: PagedSource) -> Request:
        return _with_filter(source.paging, source.request, 1)

    def after(self, page: Page) -> Request | None:
        if not page.has_more:
            return None
        return _with_filter(page.paging, page.request, page.number + 1, _moment_of(page.reader))

    def check(self, paging: Paging) -> Iterator[str]:
        yield from super().check(paging)
        if (paging.page_size or 0) > LARGEST_PAGE:
            yield f"Workday's largest page_size is {LARGEST_PAGE}."

    def source_type(self) -> type[PagedSource]:
        return _GetSource


def _with_filter(paging: Paging, request: Request, page: int, as_of: str = "") -> Request:
    """The request for a page of a `Get_*`. The payload's own moment and count are kept."""
    root = parse(request.body)
    if (payload := payload_in(root)) is None or not str(payload.tag).startswith(WD):
        raise FlowError("workday_soap pages a Workday request such as Get_Workers_Request.", paging.place)
    if (window := payload.find(f"{WD}Response_Filter")) is None:
        window = etree.SubElement(payload, f"{WD}Response_Filter")
        declared = [member.name for member in request.soap.members] if request.soap else []
        if (
            later := next((child for child in payload if _follows_filter(child, declared)), None)
        ) is not None:
            later.addprevious(window)
    values = {"As_Of_Entry_DateTime": as_of, "Count": str(paging.page_size)}
    values |= {name: text for name in _FILTER_ORDER if (text := window.findtext(WD + name))}
    values["Page"] = str(page)
    if "page_size" in paging.given:
        values["Count"] = str(paging.page_size)
    del window[:]
    for name in _FILTER_ORDER:
        if values.get(name):
            etree.SubElement(window, WD + name).text = values[name]
    return replace(request, body=serialised(root))


def _follows_filter(element: Element, declared: list[str]) -> bool:
    """Whether it must stand after Response_Filter: by the schema, or as in every published one."""
    name = local_name(element.tag)
    if "Response_Filter" in declared:
        return name in declared[declared.index("Response_Filter") + 1 :]
    return name.endswith("Response_Group") or name == "Request_Criteria_Data"


def _moment_of(page: ReplyReader) -> str:
    """Give the time of a page by the server's clock. Ours may be behind, and hide the newest records."""
    if echoed := page.text("wd:Response_Filter/wd:As_Of_Entry_DateTime"):
        return echoed
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(page.reply.header("Date") or "").isoformat(timespec="milliseconds")
    except ValueError:
        return ""


class _GetSource(PagedSource):
    def records_in(self, page: ReplyReader) -> list[Any] | None:
        if "items" in self.paging.given:
            return super().records_in(page)
        return page.records("*[contains(local-name(), 'Response_Data')]/*")  # Such as Company_Response_Data.

    def note_counts(self, page: Page) -> int | None:
        page.note_total("wd:Response_Results/wd:Total_Results", required=False)
        return page.reader.count("wd:Response_Results/wd:Total_Pages")

    def check_empty(self, page: Page, absent: bool) -> None:
        """Workday leaves Response_Data out when there are no records."""


class RestPager(OffsetPager):
    defaults: ClassVar[Mapping[str, Any]] = {
        "items": "$.data",
        "total": "$.total",
        "parameter": "offset",
        "page_size": 100,
    }


class WqlPager(OffsetPager):
    defaults: ClassVar[Mapping[str, Any]] = {**RestPager.defaults, "page_size": 1000}


class ReportPager(Options, Pager):
    ignores = (*_OF_A_QUERY, "page_size", "max_pages")

    def after(self, page: Page) -> None:
        return None

    def source_type(self) -> type[PagedSource]:
        return ReportSource


class ReportSource(PagedSource):
    """One unpaged reply, read like a file."""

    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(paging, request, fetch, scope, name)
        if not paging.items:  # Workday's reports are XML unless the URL asks for another format.
            asked = re.search(r"[?&]format=(csv|json)\b", request.url)
            self.format = asked[1] if asked else "xml"

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        page = Page(self)
        page.fetch(self.request)
        document, items = page.reader.payload, self.paging.items
        if items or document.format in ("text", "binary"):
            document = document.relabelled(format=self.format)
        if not items and document.format == "json" and b'"Report_Entry"' in document.content[:100]:
            items = "$.Report_Entry"
        elif not items and document.format == "xml" and b"Report_Data" in document.content[:300]:
            items = "/*/*[local-name()='Report_Entry']"
        records = document.relabelled(name=self.name).records(items, self.scope.namespaces)
        page.note_total(self.paging.total)
        for chunk in records.chunks(needs):
            self.format, self.layout = records.format, records.layout
            page.admit(len(chunk), chunk.records() if self.paging.key else [])
            yield chunk
        self.notes = records.notes
        page.close()


PAGERS.update(workday_soap=GetPager, workday_rest=RestPager, wql=WqlPager, report=ReportPager)
