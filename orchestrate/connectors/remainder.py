"""Signs in a reply that it holds only a part of a list."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from orchestrate import lazy
from orchestrate.connectors.messages import FRAMING, Reply
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.signs import failure_at_top
from orchestrate.data import Document
from orchestrate.data.json_tree import JSON_STRING
from orchestrate.data.signs import is_a_bare_error, is_filled, letters_of, number_in
from orchestrate.errors import InputError

_NEXT_IN_LINK_HEADER = lazy.pattern(r'<([^>]*)>[^<]*?;\s*rel\s*=\s*"?(?:[^"<,;]*\s)?next(?![\w-])', re.I)
_ONE_PACKET = 1400  # A reply of this size arrives whole or not at all.
_POINTER_HEADERS = ("Sforce-Locator", "X-Next-Page", "X-Next-Cursor", "X-MS-Continuation")
_TOTAL_HEADERS = ("X-Total-Count", "X-Total", "X-WP-Total")
# Names are compared in lower case, less all but letters.
_ABOUT_THE_LIST = lazy.pattern(r"(response)?meta(data)?|pagination|paging|pageinfo|info|links|shards")
_PARTIAL = lazy.pattern(r"incompleteresults|timedout|partial")
_MORE = lazy.pattern(r"has(more|next)(pages?)?|morerecords|(is)?truncated")
_DONE = lazy.pattern(r"done|islast(page|batch|chunk)?")
_POINTER = lazy.pattern(
    r"(odata)?next(page|records)?(link|url|uri|cursor|token|marker)?|continuationtoken|lastevaluatedkey"
)
_PERHAPS_MORE = lazy.pattern(r"(next|hasmore|hasnext)[a-z]*|cursor")  # Or a field of a lone record.
_TOTAL = lazy.pattern(r"total(count|size|results|entries|elements)|odatacount")
_PERHAPS_A_TOTAL = lazy.pattern(r"total(items|records|rows)?")  # Or an amount, or the size of a job.
_USUAL_LISTS = {"data", "results", "records", "rows", "value"}
_OF_A_PAGE = lazy.pattern(r"offset|limit|page|pagesize|perpage|startat|skip")
_BROKEN = lazy.pattern(r"errors?|failed")
_END = 1 << 16
_SMALL = 1 << 20
_MOST_ERRORS = 5  # A longer list of errors is data, such as a table of error codes.
_FILLED_ERROR = lazy.pattern(rb'"[Ee]rror\w*"\s*:\s*+(?!null|false|0|""|\[\]|\{\})')
_TELLING = rb"(?:error|fail|fault|success|ok\b|next|has_?(?:more|next)|(?:is)?truncated|timed_?out|partial)"
_TELLING_TAG = lazy.pattern(rb"<(?:\w++:)?+" + _TELLING)
_TELLING_ATTRIBUTE = lazy.pattern(rb"(?i)\s" + _TELLING + rb"\w*=")
_PLAIN_MEMBER = lazy.pattern(
    rb'("[\w@.$-]+")\s*:\s*(%b|true|false|0|[1-9][0-9]{0,17})(?=\s*[,}])' % JSON_STRING
)
_POSITION = lazy.pattern(
    r"(?<![a-z_])(p|page(?:_?(?:number|num|no|index|token))?|offset|skip|skiptoken|cursor|after|marker|from"
    r"|start(?:_?(?:at|index|row))?|(?:next|continuation)_?token|locator|starting_after|range)"
    r"""["']?\s*[=:/>]\s*["']?([^\s&"'<,/}]*)"""
)


def next_link(reply: Reply) -> str | None:
    return link[1] if (link := _NEXT_IN_LINK_HEADER.search(reply.header("Link") or "")) else None


@lru_cache(4096)
def _tells(name: str) -> bool:
    patterns = (_PARTIAL, _MORE, _DONE, _POINTER, _PERHAPS_MORE, _TOTAL, _PERHAPS_A_TOTAL, _OF_A_PAGE)
    return any(pattern.fullmatch(letters_of(name)) for pattern in patterns)


class Remainder:
    """What a reply says about the rest of its list. Each answer is a field's name, or empty."""

    def __init__(self, reader: ReplyReader, items: str = "") -> None:
        self._reader, self._data = reader, re.findall(r"\w+", items)

    @cached_property
    def _members(self) -> list[tuple[str, str, Any]]:
        """The outermost members and those of objects such as `meta`, none of which is a record's."""
        found = [*self._reader.top(_tells).items()]
        if self._reader.payload.format == "json":
            found += _about_the_list(self._reader.values)
        return [(name, letters_of(name), value) for name, value in found if name not in self._data]

    def _named(self, pattern: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, letters, value in self._members if pattern.fullmatch(letters))

    def _flag(self, pattern: re.Pattern[str], value: str) -> str:
        return next((name for name, found in self._named(pattern) if str(found).lower() == value), "")

    @property
    def gap(self) -> str:
        """The server has left some records out, as after a timeout."""
        broken = (name for name, value in self._named(_BROKEN) if is_filled(value))
        return self._flag(_PARTIAL, "true") or next(broken, "")

    @property
    def more(self) -> str:
        """A flag says that more follow."""
        return self._flag(_MORE, "true")

    @property
    def unfinished(self) -> str:
        """A flag says that this is not the last page. On anything but a page, it may be a record's."""
        return self.more or self._flag(_DONE, "false")

    @property
    def _is_the_last(self) -> bool:
        return bool(self._flag(_MORE, "false") or self._flag(_DONE, "true"))

    def _leading_on(self, pattern: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
        found = () if self._is_the_last else self._named(pattern)
        return ((name, value) for name, value in found if is_filled(value) and value != -1)

    @property
    def pointer(self) -> str:
        """A link or a cursor leads on, and no flag says that this is the last page."""
        if self._is_the_last:
            return ""
        reply = self._reader.reply
        headers = (f"{name} header" for name in _POINTER_HEADERS if is_filled(reply.header(name)))
        fields = (name for name, _ in self._leading_on(_POINTER))
        return "Link header" if next_link(reply) else next(headers, "") or next(fields, "")

    @property
    def link(self) -> str:
        """A field holds the address of the next page."""
        found = self._leading_on(_POINTER)
        return next((name for name, value in found if str(value).lower().startswith(("http", "/", "?"))), "")

    @property
    def any_sign(self) -> str:
        """Whatever may say that more follow, where the reply is known to be a list."""
        return self.unfinished or self.pointer or next((n for n, _ in self._leading_on(_PERHAPS_MORE)), "")

    def totals(self, is_paged: bool = False) -> list[tuple[str, int]]:
        """Each stated total. A bare `total` may be an amount, so it counts only on a page."""
        reply = self._reader.reply
        stated = [(f"{name} header", reply.header(name)) for name in _TOTAL_HEADERS]
        if "bytes" not in (extent := reply.header("Content-Range") or ""):
            stated.append(("Content-Range header", extent.partition("/")[2]))
        stated += self._named(_TOTAL)
        if is_paged or any(self._named(_OF_A_PAGE)):
            stated += self._named(_PERHAPS_A_TOTAL)
        return [(name, int(total)) for name, value in stated if (total := number_in(value)) is not None]

    def total_above(self, count: int, is_paged: bool = False) -> str:
        return next((name for name, total in self.totals(is_paged) if total > count), "")


def remainder_of_a_file(document: Document) -> Remainder:
    """From the plain members before and after a JSON object's lists, which may be too long to parse."""
    members: list[tuple[bytes, bytes]] = []
    if document.format == "json" and b"[" in (start := next(blocks := document.utf8_blocks(), b"")):
        end = b"".join(deque([start, *deque(blocks, 2)], 2))
        members = _PLAIN_MEMBER.findall(start.partition(b"[")[0] + b"," + end.rpartition(b"]")[2])
    first = dict(reversed(members))
    outline = b"{%b}" % b",".join(map(b":".join, reversed(first.items())))
    return Remainder(ReplyReader(Reply(200, {}, outline).labelled("json"), {}))


def _about_the_list(values: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    for name, value in dict.items(values) if isinstance(values, dict) and depth < 4 else ():
        if isinstance(value, dict):
            if _ABOUT_THE_LIST.fullmatch(letters_of(name)):
                yield from dict.items(value)
            yield from _about_the_list(value, depth + 1)


def positions_in(text: str) -> set[tuple[str, str]]:
    """Each parameter that picks a page, with its value, in a URL or a body."""
    return set(_POSITION.findall(text[:_END].lower()))


def error_among_records(reader: ReplyReader) -> str:
    """What shows that a JSON list holds an error, in place of its records or where they broke off."""
    if reader.payload.format not in ("json", "jsonl") or not _FILLED_ERROR.search(reader.payload.utf8):
        return ""
    for name, entries in _lists_in(reader).items():
        errors = (
            list(filter(is_a_bare_error, entries)) if name.lower() in ("", "items", *_USUAL_LISTS) else []
        )
        if 0 < len(errors) <= _MOST_ERRORS:
            return f"has an error among its records, under {', '.join(errors[0])}"
    return ""


def doubt_about(reply: Reply, is_alone: bool) -> tuple[str, str] | None:
    """What shows that a read's reply is not the data, or not all of it, and the name of that field.

    A read that is not alone is in a loop that fetches the other pages.
    """
    if reply.is_web_page:
        return "is a web page, perhaps for sign-in or maintenance", ""
    if cause := why_unfinished(reply):
        return cause, ""
    with suppress(InputError):  # Whatever reads the reply will say why it is broken.
        whole = ReplyReader(reply, {})
        # A large reply is parsed only to confirm what its outline shows.
        outline = whole if len(reply.body) < _END else _outline_of(whole)
        if (doubt := _doubt_in(outline, is_alone)) and outline is not whole:
            doubt = _doubt_in(whole, is_alone)
        if doubt:
            return doubt
        if said := error_among_records(whole):
            return said, ""
    return None


def why_unfinished(reply: Reply) -> str:
    if reply.status == 202:
        return "has the status 202, as what it asks for is still being prepared"
    return "states no length, and ends in the middle of a line" if seems_cut_short(reply) else ""


def seems_cut_short(reply: Reply) -> bool:
    """Whether a table of no stated length breaks off. Many whole ones lack the last line break too."""
    if any(map(reply.header, (*FRAMING, "content-encoding"))) or reply.document.format != "csv":
        return False
    *above, last = [
        re.split(rb"[,;\t|]", line.strip())[-1] for line in reply.body[-_END:].split(b"\n")[1:]
    ] or [b""]
    if not above or reply.body.endswith((b"\n", b"\r", b'"')) or last in above:
        return False
    for measure in (lambda cell: len(cell.partition(b".")[2]), len):
        if len(usual := set(map(measure, above))) == 1 and max(usual) and (measure is not len or above[1:]):
            return measure(last) < max(usual)
    return len(reply.body) > _ONE_PACKET


def _doubt_in(reader: ReplyReader, is_alone: bool) -> tuple[str, str] | None:
    if sign := failure_at_top(reader, kinds=("flag", "error")):
        return f"says {sign}", str(sign.keys[-1])
    # Beside records, a failed status may be that of what they are about.
    if (sign := failure_at_top(reader, kinds=("status",))) and _holds_no_records(reader):
        return f"says {sign}", ""
    rest = Remainder(reader)
    if name := rest.gap:
        return f'reports trouble under "{name}"', name
    if is_alone and (name := rest.more or rest.pointer or _total_above_its_list(rest, reader)):
        return f"says by its {name} that more pages follow, which no `paging` reads", ""
    return None


def _outline_of(reader: ReplyReader) -> ReplyReader:
    """A large reply less its records. XML stays whole if some tag could tell anything."""
    format, status, headers = reader.payload.format, reader.reply.status, reader.reply.headers
    if format == "json":
        try:
            outline = _less_records(msgspec.Raw(reader.payload.utf8))
        except (msgspec.DecodeError, RecursionError):
            return reader
        return ReplyReader(Reply(status, headers, msgspec.json.encode(outline)).labelled("json"), {})
    if format != "xml" or len(content := reader.payload.utf8) < _SMALL:
        return reader
    may_tell = _TELLING_ATTRIBUTE.search(content[:_END]) or _TELLING_TAG.search(content.lower())
    return reader if may_tell else ReplyReader(Reply(status, headers), {})


def _less_records(value: msgspec.Raw, depth: int = 0) -> Any:
    """JSON in which a long list keeps only its length."""
    start = bytes(memoryview(value)[:100]).lstrip()[:1]
    if len(value) < _END or start not in (b"[", b"{"):
        return value
    if start == b"[":
        return [1] * len(msgspec.json.decode(value, type=list[msgspec.Raw]))
    members = msgspec.json.decode(value, type=dict[str, msgspec.Raw])
    return {name: _less_records(each, depth + 1) if depth < 6 else 1 for name, each in members.items()}


def _lists_in(reader: ReplyReader) -> dict[str, list[Any]]:
    """Each list that is in no other, by its name."""
    lists: dict[str, list[Any]] = {}
    waiting = [("", reader.values)]
    for name, value in waiting:
        if isinstance(value, dict):
            waiting += dict.items(value)
        elif isinstance(value, list) and len(value) >= len(lists.get(name, ())):
            lists[name] = value
    return lists


def _holds_no_records(reader: ReplyReader) -> bool:
    """In XML, one record cannot be told from none."""
    return reader.payload.format == "json" and not any(_lists_in(reader).values())


def _total_above_its_list(rest: Remainder, reader: ReplyReader) -> str:
    if reader.payload.format == "xml" or not rest.total_above(0, is_paged=True):
        return ""
    if not (lists := _lists_in(reader)):
        return ""
    total = reader.top("total".__eq__).get("total")
    name = max(lists, key=lambda name: len(lists[name]))
    is_a_page = name.lower() in _USUAL_LISTS and not _adds_up_to(lists[name], total)
    return rest.total_above(len(lists[name]), is_a_page)


def _adds_up_to(records: list[Any], total: Any) -> bool:
    """Whether `total` is a control total: the sum of one field."""
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for record in records:
        fields = dict.items(record) if isinstance(record, dict) else [("", record)]
        for name, value in fields:
            with suppress(ArithmeticError):
                sums[name] += Decimal(str(value))
    return any(each.is_finite() and each == number_in(total) for each in sums.values())
