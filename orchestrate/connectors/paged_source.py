"""Following pages to their end, and checking that the read was whole."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import Any
from urllib.parse import urljoin

from orchestrate.connectors.calls import Fetch, Request
from orchestrate.connectors.paging import Paging
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.selection import Selection, format_for
from orchestrate.connectors.verdicts import served
from orchestrate.data import Chunk, Document, Needs, Source, ValuesChunk, to_text
from orchestrate.errors import InputError, counted
from orchestrate.expressions import Scope

_NEXT_IN_LINK_HEADER = re.compile(r'<([^>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[^"<,;]*\s)?next(?![\w-])', re.I)
_CHANGED = "The data may have changed during the read. Run again, in an order that edits do not change."
_WORKDAY_COUNTS = ("wd:Response_Results/wd:Total_Results", "wd:Response_Results/wd:Total_Pages")


class _RemoteSource(Source):
    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(name, format_for(paging.items or "$"))
        self.paging, self.request, self.fetch, self.scope = paging, request, fetch, scope


class ReportSource(_RemoteSource):
    """One unpaged reply, read like a file."""

    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(paging, request, fetch, scope, name)
        if not paging.items:  # Workday's reports are XML unless the URL asks for another format.
            asked = re.search(r"[?&]format=(csv|json)\b", request.url)
            self.format = asked[1] if asked else "xml"

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        page = Selection(served(self.fetch, self.request, self.name), self.scope.namespaces)
        document, items = page.payload, self.paging.items
        if items or document.format in ("text", "binary"):
            document = document.relabelled(format=self.format)
        if not items and document.format == "json" and b'"Report_Entry"' in document.content[:100]:
            items = "$.Report_Entry"
        elif not items and document.format == "xml" and b"Report_Data" in document.content[:300]:
            items = "/*/*[local-name()='Report_Entry']"
        records = document.relabelled(name=self.name).records(items, self.scope.namespaces)
        audit = _Audit(self)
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
        paging, audit = self.paging, _Audit(self)
        is_soap = paging.style == "workday_soap"
        total_at, pages_at = _WORKDAY_COUNTS if is_soap else (paging.total, paging.pages)
        request: Request | None = self._request_at(0, 0)
        pointer, number = "", 0
        while request:
            if (number := number + 1) > paging.max_pages:
                raise audit.incomplete(
                    f"there are more pages than max_pages ({paging.max_pages:,}). Raise it."
                )
            page = Selection(
                served(self.fetch, request, f"{self.name}, page {number}"), self.scope.namespaces
            )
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

    def _check_empty(self, page: Selection, audit: _Audit, absent: bool) -> None:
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
            return paging.with_position(
                self.request, (1 if paging.start is None else paging.start) + pages_read
            )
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


class _Audit:
    """Holds a read to what the server has stated, and stops it before a record is passed on twice."""

    def __init__(self, source: _RemoteSource) -> None:
        self._source = source
        self.read = 0
        self._total: int | None = None
        self._root: str | None = None
        self._pages: dict[bytes, int] = {}
        self._keys: set[str] = set()

    @property
    def is_complete(self) -> bool:
        return self._total is not None and self.read >= self._total

    def incomplete(self, cause: str) -> InputError:
        message = f"the read is incomplete after {counted(self.read, 'record')}: {cause}"
        return InputError(message, self._source.name, code="incomplete_read")

    def note_total(self, page: Selection, path: str | None, required: bool = True) -> None:
        total = page.count(path) if path and page.reply.body.strip() else None
        if path and required and total is None and self._total is None:
            raise self.incomplete(f"the reply has no total at {path}. Check the path.")
        if total is not None and self._total not in (None, total):
            raise self.incomplete(f"the stated total went from {self._total:,} to {total:,}. {_CHANGED}")
        self._total = self._total if total is None else total

    def note_page(self, page: Selection, records: list[Any], number: int, pointer: str) -> None:
        """A cursor may be used again, so a repeat is known by its records; an empty page, by its pointer."""
        if page.payload.format == "xml" and page.reply.body.strip():
            root = str(page.payload.tree.tag)
            if self._root not in (None, root):
                raise self.incomplete(f"page {number} is a {root}, where the first was a {self._root}.")
            self._root = root
        if not (records or pointer):
            return
        contents = (r.content if isinstance(r, Document) else repr(r).encode() for r in records)
        digest = sha256(b"\0".join(contents) if records else f"via {pointer}".encode()).digest()
        if (earlier := self._pages.setdefault(digest, number)) == number:
            return
        paging = self._source.paging
        if pointer:
            raise self.incomplete(f"the next {paging.style} {redact_url(pointer)} repeats page {earlier}.")
        parameter = paging.parameter or "Page"
        raise self.incomplete(
            f'page {number} repeats page {earlier}. Check that the server takes "{parameter}".'
        )

    def admit(self, count: int, records: list[Any]) -> None:
        scope, key, repeated = self._source.scope, self._source.paging.key, []
        for text in [to_text(key.evaluate(scope.child(item=record))) for record in records] if key else []:
            if text in self._keys:
                repeated.append(text)
            self._keys.add(text)
        if repeated:
            distinct, total = len(self._keys), self._total
            missing = (
                f", {total - distinct:,} missing of the stated {total:,}"
                if total and total > distinct
                else ""
            )
            raise self.incomplete(
                f'{distinct:,} distinct, key "{repeated[0]}" seen twice{missing}. {_CHANGED}'
            )
        if self._total is not None and self.read + count > self._total:
            raise self.incomplete(f"the server states {self._total:,} records, but gives more. {_CHANGED}")
        self.read += count

    def close(self) -> None:
        if self._total is not None and not self.is_complete:
            raise self.incomplete(f"the server states {self._total:,} records, but has no more pages.")
