"""Following pages to their end."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any
from urllib.parse import urljoin

from orchestrate.connectors.messages import Fetch, Request
from orchestrate.connectors.page_audit import Audit
from orchestrate.connectors.paging import Paging
from orchestrate.connectors.reads import served
from orchestrate.connectors.selection import Selection, format_for
from orchestrate.data import Chunk, Needs, Source, ValuesChunk
from orchestrate.errors import InputError
from orchestrate.expressions import Scope

_NEXT_IN_LINK_HEADER = re.compile(r'<([^>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[^"<,;]*\s)?next(?![\w-])', re.I)
_WORKDAY_COUNTS = ("wd:Response_Results/wd:Total_Results", "wd:Response_Results/wd:Total_Pages")


class _RemoteSource(Source):
    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(name, format_for(paging.items or "$"))
        self.paging, self.request, self.fetch, self.scope = paging, request, fetch, scope

    def _page(self, request: Request, name: str) -> Selection:
        return Selection(served(self.fetch(request), name), self.scope.namespaces)


class ReportSource(_RemoteSource):
    """One unpaged reply, read like a file."""

    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(paging, request, fetch, scope, name)
        if not paging.items:  # Workday's reports are XML unless the URL asks for another format.
            asked = re.search(r"[?&]format=(csv|json)\b", request.url)
            self.format = asked[1] if asked else "xml"

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        page = self._page(self.request, self.name)
        document, items = page.payload, self.paging.items
        if items or document.format in ("text", "binary"):
            document = document.relabelled(format=self.format)
        if not items and document.format == "json" and b'"Report_Entry"' in document.content[:100]:
            items = "$.Report_Entry"
        elif not items and document.format == "xml" and b"Report_Data" in document.content[:300]:
            items = "/*/*[local-name()='Report_Entry']"
        records = document.relabelled(name=self.name).records(items, self.scope.namespaces)
        audit = Audit(self.paging, self.scope, self.name)
        audit.note_total(page, self.paging.total)
        for chunk in records.chunks(needs):
            self.format, self.layout = records.format, records.layout
            audit.admit(len(chunk), chunk.records() if self.paging.key else [])
            yield chunk
        self.notes = records.notes
        audit.close()


class PagedSource(_RemoteSource):
    @cached_property
    def _as_of(self) -> datetime:
        return self.scope.now()

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        paging, audit = self.paging, Audit(self.paging, self.scope, self.name)
        is_soap = paging.style == "workday_soap"
        total_at, pages_at = _WORKDAY_COUNTS if is_soap else (paging.total, paging.pages)
        request: Request | None = self._request_at(0, 0)
        pointer, number = "", 0
        while request:
            if (number := number + 1) > paging.max_pages:
                raise audit.incomplete(
                    f"there are more pages than max_pages ({paging.max_pages:,}). Raise it."
                )
            page = self._page(request, f"{self.name}, page {number}")
            found = self._records_in(page)
            records = found or []
            audit.note_total(page, total_at, required=not is_soap)
            audit.note_page(page, records, number, pointer)
            first = audit.read + 1
            audit.admit(len(records), records)
            pages = page.count(pages_at) if pages_at else None
            if paging.style in ("cursor", "link"):
                pointer = self._pointer_in(page, number)
                request = self._request_for(pointer, request) if pointer else None
            else:
                more = number < pages if pages is not None else bool(records) and not audit.is_complete
                request = self._request_at(number, audit.read) if more else None
            if not (records or request or audit.is_complete or is_soap):
                self._check_empty(page, audit, absent=found is None)
            if records:
                yield ValuesChunk(records, first, format=self.format, namespaces=needs.namespaces)
        audit.close()

    def _records_in(self, page: Selection) -> list[Any] | None:
        if not page.reply.body.strip() and page.reply.status == 204:
            return []
        if not self.paging.items and not page.payload.utf8.lstrip().startswith(b"["):
            raise InputError(
                "the reply is not a JSON array. Give the path of its records as items.", self.name
            )
        return page.records(self.paging.items or "$")

    def _check_empty(self, page: Selection, audit: Audit, absent: bool) -> None:
        """An empty page ends the read, so it must not be an error message or a wrong path in disguise."""
        items = self.paging.items
        if absent and self.format == "json" and not self.paging.items_optional and page.payload.tree:
            fix = "Check the path. If the server leaves it out of an empty page, set items_optional."
            raise audit.incomplete(f"the reply has nothing at {items}. {fix}")
        if items and self.format == "xml" and not audit.read and page.reply.body.strip():
            list(page.payload.relabelled(name=self.name).records(items, self.scope.namespaces))

    def _request_at(self, pages_read: int, records_read: int) -> Request:
        paging = self.paging
        if paging.style == "workday_soap":
            return paging.with_response_filter(self.request, pages_read + 1, self._as_of)
        if paging.style == "page":
            first_page = 1 if paging.start is None else paging.start
            return paging.with_position(self.request, first_page + pages_read)
        if paging.style in ("cursor", "link"):
            return paging.with_position(self.request, None)
        return paging.with_position(self.request, (paging.start or 0) + records_read)

    def _pointer_in(self, page: Selection, number: int) -> str:
        """The next cursor or link; empty on the last page."""
        if not (path := self.paging.next):
            link = _NEXT_IN_LINK_HEADER.search(page.reply.header("Link") or "")
            pointer = link[1] if link else None
        else:
            pointer = page.text(path) if page.reply.body.strip() else ""
        if pointer is None and number == 1 and not self.paging.total:
            where = path or "the Link header"
            self.note("one_page", f"only one page was read, as it names no next one in {where}.")
        return pointer or ""

    def _request_for(self, pointer: str, current: Request) -> Request:
        if self.paging.style == "cursor":
            return self.paging.with_position(self.request, pointer)
        return current.sent_to(urljoin(current.url, pointer))
