"""Reading a remote list to its end: the `Pager` seam, the usual styles, and the check that it is whole."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar, Protocol
from urllib.parse import urljoin

import msgspec

from orchestrate import lazy
from orchestrate.connectors.messages import Fetch, Request, served
from orchestrate.connectors.redaction import redact_url
from orchestrate.connectors.remainder import Remainder, error_among_records, next_link, why_unfinished
from orchestrate.connectors.reply_reader import REPLY_PATH, ReplyReader, format_for
from orchestrate.connectors.signs import failure_at_top
from orchestrate.connectors.urls import with_query
from orchestrate.data import Chunk, Document, Needs, Source, ValuesChunk, to_text
from orchestrate.data.signs import is_a_bare_message
from orchestrate.errors import FlowError, InputError, counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import EXPRESSION, FLAG, TEXT, Options, Where, given_with, option, whole
from orchestrate.options.kinds import LiveChoice

_MESSAGE = lazy.pattern(r"message|exception|detail|reason|problem", re.IGNORECASE)
_WHOLE_LIST = lazy.pattern(r"\$(\.[\w@-]+)*(\[\*\])?")
_CHANGED = "The data may have changed during the read. Run again, in an order that edits do not change."


class Pager(Protocol):
    """A paging style. It is an `Options` class too, and its own options stand beside `style`."""

    defaults: ClassVar[Mapping[str, Any]] = {}  # For the options that all styles share.
    ignores: ClassVar[tuple[str, ...]] = ()  # Those of them that it makes no use of.

    def first(self, source: PagedSource) -> Request:
        """The request for the first page. `source.request` is the step's own."""
        return source.request

    def after(self, page: Page) -> Request | None:
        """The request for the next page, or None after the last."""
        raise NotImplementedError

    def check(self, paging: Paging) -> Iterator[str]:
        """What is wrong with the shared options, for this style."""
        if paging.next:
            yield f"next belongs to the styles cursor and link, not to {paging.style}."

    def source_type(self) -> type[PagedSource]:
        """A subclass can read the pages in another way."""
        return PagedSource


PAGERS: dict[str, Any] = {}
"""The class of each style, by its name."""


_IN_JSON = Where("where `items` is a JSONPath", lambda paging, _: (paging.items or "").startswith("$"))


class Paging(Options):
    """Reads every page of a remote list as one source. A path may also be `header:NAME`."""

    shorthand = "style"
    pager: Any = None

    style: str = option(LiveChoice(PAGERS), "How the next page is asked for. A report is one unpaged call.")
    items: str | None = option(REPLY_PATH, "Where a page's records are, unless it is a JSON array.", None)
    items_optional: bool = option(
        FLAG, "The server leaves `items` out of an empty last page.", False, only=_IN_JSON
    )
    total: str | None = option(REPLY_PATH, "Where the number of records is stated. It is checked.", None)
    pages: str | None = option(REPLY_PATH, "Where the number of pages is stated.", None)
    next: str | None = option(REPLY_PATH, "Where the next cursor or link is. Links default to `Link`.", None)
    key: Expression | None = option(EXPRESSION, "A record's key. A repeat is an error.", None, per="result")
    page_size: int | None = option(whole(), "Records to ask for on each page.", None)
    size_parameter: str = option(
        TEXT, "The parameter that carries `page_size`.", "limit", only=given_with("page_size")
    )
    parameter: str | None = option(TEXT, "The parameter, if not `offset`, `page` or `cursor`.", None)
    start: int | None = option(whole(0), "The first offset or page number, if not 0 or 1.", None)
    in_body: bool = option(FLAG, "Put the parameters in the JSON body instead of the query.", False)
    max_pages: int = option(whole(), "A read with more pages than this is an error.", 100_000)

    def _take(self, given: Mapping[str, Any]) -> None:
        kind = PAGERS.get(str(given.get("style")).strip().lower(), OffsetPager)
        self.pager = kind.__new__(kind)
        if kind.options:
            vars(self)["options"] = Paging.options | kind.options
        super()._take(given)
        vars(self.pager).update({name: getattr(self, name) for name in kind.options})
        for name, value in kind.defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, value)

    def mistakes(self) -> Iterator[str]:
        yield from self.pager.check(self)

    def ignored(self, around: Sequence[Any]) -> Iterator[tuple[str, str]]:
        yield from super().ignored(around)
        unused = (*self.pager.ignores, *(() if self.parameter or self.page_size else ("in_body",)))
        yield from ((name, f"in styles other than {self.style}") for name in unused if self.departs(name))

    def source(
        self, request: Request, fetch: Fetch, scope: Scope, name: str, trusts_status: bool = False
    ) -> Source:
        """The records. Each page is fetched when its records are wanted."""
        pager: Pager = self.pager
        source = pager.source_type()(self, request, fetch, scope, name)
        source.trusts_status = trusts_status
        return source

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


class OffsetPager(Options, Pager):
    defaults: ClassVar[Mapping[str, Any]] = {"parameter": "offset"}

    def position(self, start: int | None, pages: int, records: int) -> int:
        return (start or 0) + records

    def first(self, source: PagedSource) -> Request:
        return source.paging.with_position(source.request, self.position(source.paging.start, 0, 0))

    def after(self, page: Page) -> Request | None:
        position = self.position(page.paging.start, page.number, page.read)
        return page.paging.with_position(page.source.request, position) if page.has_more else None


class NumberPager(OffsetPager):
    defaults: ClassVar[Mapping[str, Any]] = {"parameter": "page"}

    def position(self, start: int | None, pages: int, records: int) -> int:
        return (1 if start is None else start) + pages


class LinkPager(Options, Pager):
    ignores: ClassVar[tuple[str, ...]] = ("parameter", "start", "pages")

    def first(self, source: PagedSource) -> Request:
        return source.paging.with_position(source.request, None)

    def after(self, page: Page) -> Request | None:
        return page.request.sent_to(urljoin(page.request.url, page.pointer)) if page.find_pointer() else None

    def check(self, paging: Paging) -> Iterator[str]:
        return iter(())


class CursorPager(LinkPager):
    defaults: ClassVar[Mapping[str, Any]] = {"parameter": "cursor"}
    ignores = ("start", "pages")

    def after(self, page: Page) -> Request | None:
        return page.paging.with_position(page.source.request, page.pointer) if page.find_pointer() else None

    def check(self, paging: Paging) -> Iterator[str]:
        if not paging.next:
            yield "give next, the path of the next cursor."


PAGERS.update(offset=OffsetPager, page=NumberPager, cursor=CursorPager, link=LinkPager)


class PagedSource(Source):
    """The records of all the pages, checked against what the server states."""

    trusts_status = False  # A page with a good status is taken as good, whatever it says.

    def __init__(self, paging: Paging, request: Request, fetch: Fetch, scope: Scope, name: str) -> None:
        super().__init__(name, format_for(paging.items or "$"))
        self.paging, self.request, self.fetch, self.scope = paging, request, fetch, scope

    @cached_property
    def _first(self) -> Request:
        first: Request = self.paging.pager.first(self)
        return first

    def chunks(self, needs: Needs) -> Iterator[Chunk]:
        page = Page(self)
        request: Request | None = self._first
        while request:
            page.fetch(request)
            page.refuse_signs(("flag", "error"))
            found = self.records_in(page.reader)
            page.records, first = found or [], page.read + 1
            page.refuse_an_error_entry()
            page.pages = self.note_counts(page)
            page.refuse_a_repeat()
            page.admit(len(page.records), page.records)
            request = self.paging.pager.after(page)
            if not (page.records or request or page.is_complete):
                self.check_empty(page, absent=found is None)
            if not request:
                page.refuse_an_early_end()
            if page.records:
                yield ValuesChunk(page.records, first, format=self.format, namespaces=needs.namespaces)
        page.close()

    def note_counts(self, page: Page) -> int | None:
        """Note the stated total, and give the stated number of pages."""
        page.note_total(self.paging.total)
        return page.reader.count(self.paging.pages) if self.paging.pages else None

    def records_in(self, page: ReplyReader) -> list[Any] | None:
        if not page.reply.body.strip() and page.reply.status == 204:
            return []
        if not self.paging.items and not page.payload.utf8.lstrip().startswith(b"["):
            raise InputError(
                "the reply is not a JSON array. Give the path of its records as items.", self.name
            )
        return page.records(self.paging.items or "$")

    def check_empty(self, page: Page, absent: bool) -> None:
        """An empty page ends the read, so it must not be an error message or a wrong path in disguise."""
        items, reader = self.paging.items, page.reader
        page.refuse_signs(("status", "state"))
        is_missed = absent and self.format == "json" and not self.paging.items_optional
        if is_missed and (page.number > 1 or reader.payload.tree):
            fix = "Check the path. If the server leaves it out of an empty page, set items_optional."
            raise page.incomplete(f"the reply has nothing at {items}. {fix}")
        if items and self.format == "xml" and not page.read and reader.reply.body.strip():
            list(reader.payload.relabelled(name=self.name).records(items, self.scope.namespaces))


class Page:
    """The page that a read has got to. It holds the read to what the server has stated."""

    request: Request
    reader: ReplyReader  # The `reply`, and what a path finds in it.
    records: list[Any]
    number = 0  # From 1.
    read = 0  # Records so far.
    pointer = ""  # The last cursor or link that `find_pointer` found.
    pages: int | None = None
    _total: int | None = None
    _root: str | None = None
    _lists_messages = False  # The records themselves look like messages.

    def __init__(self, source: PagedSource) -> None:
        self.source, self.paging = source, source.paging
        self._seen: dict[bytes, int] = {}
        self._keys: set[str] = set()
        self._usual_messages: list[str] = []

    def fetch(self, request: Request) -> None:
        source, self.request, self.number = self.source, request, self.number + 1
        if self.number > self.paging.max_pages:
            raise self.incomplete(
                f"there are more pages than max_pages ({self.paging.max_pages:,}). Raise it."
            )
        reply = served(source.fetch(request), f"{source.name}, page {self.number}")
        self.reader = ReplyReader(reply, source.scope.namespaces)
        self._rest = Remainder(self.reader, self.paging.items or "")
        if not source.trusts_status and (cause := why_unfinished(reply)):
            raise self._refusal(cause)

    @property
    def has_more(self) -> bool:
        """Going by the stated pages or total, and else by whether this page holds any record."""
        return bool(self.records) and not self.is_complete if self.pages is None else self.number < self.pages

    def find_pointer(self) -> str:
        """The cursor or link at `next`, or in the Link header. Empty on the last page."""
        paging, reply = self.paging, self.reader.reply
        if paging.next:
            found = self.reader.text(paging.next) if reply.body.strip() else ""
        else:
            found = next_link(reply)
        if found is None and self.number == 1 and not paging.total:
            where = paging.next or "the Link header"
            if not self.source.trusts_status and (name := self._rest.pointer):
                raise self._refusal(f"names no next page in {where}, but one in its {name}. Check next")
            self.source.note("one_page", f"only one page was read, as it names no next one in {where}.")
        self.pointer = found or ""
        return self.pointer

    @property
    def is_complete(self) -> bool:
        return self._total is not None and self.read >= self._total

    def incomplete(self, cause: str) -> InputError:
        message = f"the read is incomplete after {counted(self.read, 'record')}: {cause}"
        return InputError(message, self.source.name, code="incomplete_read")

    def note_total(self, path: str | None, required: bool = True) -> None:
        total = self.reader.count(path) if path and self.reader.reply.body.strip() else None
        if path and required and total is None and self._total is None:
            raise self.incomplete(f"the reply has no total at {path}. Check the path.")
        if total is not None and self._total not in (None, total):
            raise self.incomplete(f"the stated total went from {self._total:,} to {total:,}. {_CHANGED}")
        self._total = self._total if total is None else total

    def refuse_signs(self, kinds: tuple[str, ...]) -> None:
        """Stop at a page that reports an error, or says that it is not all there."""
        if self.source.trusts_status:
            return
        if self.number == 1:
            self._usual_messages += self._messages()
        if sign := failure_at_top(self.reader, self.paging.items or "", kinds):
            raise self._refusal(f"says {sign}")
        if name := self._rest.gap:
            raise self._refusal(f'reports trouble under "{name}"')

    def refuse_an_error_entry(self) -> None:
        """Stop at a page that lists an error as if it were a record."""
        if self.source.trusts_status or self.source.format != "json" or not self.records:
            return
        if said := error_among_records(self.reader):
            raise self._refusal(said)
        first = self.records[0].tree if isinstance(self.records[0], Document) else None
        if not self.read:
            self._lists_messages = is_a_bare_message(first)
        elif (
            not self._lists_messages
            and is_a_bare_message(first)
            and any(map(_MESSAGE.fullmatch, first or ()))
        ):
            raise self._refusal("lists a message in place of its records")

    def refuse_an_early_end(self) -> None:
        """Stop at a last page that says that more follow, or that has a message in place of its list."""
        if self.source.trusts_status or self.is_complete:
            return
        if name := self._rest.unfinished:
            raise self._refusal(f"names no next page, though its {name} says that there is one")
        # A read that starts further on, or whose path picks among the records, need not reach the total.
        takes_all = self.paging.start in (None, 0, 1) and _WHOLE_LIST.fullmatch(self.paging.items or "$")
        if takes_all and self._total is None and (name := self._rest.total_above(self.read, is_paged=True)):
            raise self._refusal(f"is the last, though its {name} states more records")
        if not self.records and self.number > 1 and (said := self._messages()):
            holder = (self.paging.items or "$").removesuffix("[*]")
            if self.source.format == "xml" or not self.reader.text(holder):
                raise self._refusal(f"has a {said[0]} in place of its records")

    def _messages(self) -> list[str]:
        """The names of this page's messages that the first page did not have."""
        found = self.reader.top(lambda name: bool(_MESSAGE.fullmatch(name)))
        return [name for name in found if found[name] and name not in self._usual_messages]

    def _refusal(self, what: str) -> InputError:
        return self.incomplete(f"page {self.number} {what}. If such a page is normal here, set trust_status.")

    def refuse_a_repeat(self) -> None:
        """A cursor may be used again, so a repeat is known by its records; an empty page, by its pointer."""
        page, records, number, pointer = self.reader, self.records, self.number, self.pointer
        if page.payload.format == "xml" and page.reply.body.strip():
            root = str(page.payload.tree.tag)
            if self._root not in (None, root):
                raise self.incomplete(f"page {number} is a {root}, where the first was a {self._root}.")
            self._root = root
        if not (records or pointer):
            return
        contents = (r.content if isinstance(r, Document) else repr(r).encode() for r in records)
        digest = sha256(b"\0".join(contents) if records else f"via {pointer}".encode()).digest()
        if (earlier := self._seen.setdefault(digest, number)) == number:
            return
        if pointer:
            raise self.incomplete(
                f"the next {self.paging.style} {redact_url(pointer)} repeats page {earlier}."
            )
        fix = f'Check that the server takes "{self.paging.parameter or "Page"}".'
        raise self.incomplete(f"page {number} repeats page {earlier}. {fix}")

    def admit(self, count: int, records: list[Any]) -> None:
        if key := self.paging.key:
            self._note_keys(
                [to_text(key.evaluate(self.source.scope.child(item=record))) for record in records]
            )
        if self._total is not None and self.read + count > self._total:
            raise self.incomplete(f"the server states {self._total:,} records, but gives more. {_CHANGED}")
        self.read += count

    def _note_keys(self, keys: list[str]) -> None:
        repeated = []
        for key in keys:
            if key in self._keys:
                repeated.append(key)
            self._keys.add(key)
        if repeated:
            distinct, total = len(self._keys), self._total or 0
            cause = f'{distinct:,} distinct, key "{repeated[0]}" seen twice'
            if total > distinct:
                cause += f", {total - distinct:,} missing of the stated {total:,}"
            raise self.incomplete(f"{cause}. {_CHANGED}")

    def close(self) -> None:
        if self._total is not None and not self.is_complete:
            raise self.incomplete(f"the server states {self._total:,} records, but has no more pages.")
