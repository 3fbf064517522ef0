"""Signs in a reply that a write failed, or that some of a refused one was stored."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import parse_qsl

from orchestrate import lazy
from orchestrate.connectors.messages import Reply, Request, header_in
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.data.signs import (
    BESIDE_A_STATUS,
    KINDS,
    Keys,
    Sign,
    kind_of,
    number_in,
    shows_failure,
    sign_of,
    spelled,
    word_in,
)
from orchestrate.errors import OrchestrateError

_LINKS = {"links", "_links"}  # Where errors could be read says nothing of whether there are any.
_STORED = lazy.pattern(r"ok|success(?:ful)?|succeeded|created|updated|saved|stored|accepted")
# Data that holds none of these can show no failure, so it need not be searched.
_TELLING = (
    b"succe ok err fail fault reject invalid unproc not stat result outcome ack class code message msg"
).split()
_PARTLY_STORED = lazy.pattern(r"\bpartial(?:ly)? (?:write|succe|import|saved|stored|applied)", re.IGNORECASE)
_ERROR_TEXT = lazy.pattern(r"\W*(?:error|fatal|fail(?:ed|ure)?|exception)\b(?!s?\W*0\b)", re.IGNORECASE)


@lru_cache(maxsize=1024)
def plain(word: str) -> str:
    """Drop the case and separators of a name or a status, which servers spell in several ways."""
    return re.sub(r"[\W_]", "", word).lower()


def _sign(keys: Keys, name: str, members: dict[str, Any]) -> Sign:
    """A member as a sign. It may hold a whole reply as text."""
    value = members[name]
    if (
        isinstance(value, str)
        and value.startswith(("{", "[{", "<"))
        and kind_of(name) in ("wrapper", "state")
    ):
        with suppress(OrchestrateError):
            if inner := failure_in(Reply(200, {}, value.encode(errors="replace"))):
                return Sign((*keys, name), str(inner), "form")
    return sign_of(keys, name, members)


def objects_in(values: Any) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Each object among some plain values, the outer ones first."""
    waiting: deque[tuple[Keys, Any]] = deque([((), values)] if isinstance(values, dict | list) else [])
    while waiting:
        keys, value = waiting.popleft()
        if isinstance(value, dict):
            yield keys, value
        # Not `value.items()`, which refuses a repeated key. That matters only in a sign.
        members = dict.items(value) if isinstance(value, dict) else enumerate(value)
        waiting.extend(((*keys, key), each) for key, each in members if isinstance(each, dict | list))


class _Echoes:
    """Tells whether an object of the reply merely repeats one of the request."""

    def __init__(self, request: Request | None) -> None:
        self._request = request

    @cached_property
    def _holders(self) -> dict[tuple[str, str], deque[dict[str, Any]]]:
        """The request's objects, by each name and value of theirs that could pass for a sign."""
        holders: dict[tuple[str, str], deque[dict[str, Any]]] = defaultdict(deque)
        with suppress(OrchestrateError):
            for _, members in objects_in(self._sent()):
                for name in filter(kind_of, members):
                    holders[name, spelled(members[name])].append(members)
        return holders

    def _sent(self) -> Any:
        if (request := self._request) is None:
            return None
        if "urlencoded" in (header_in(request.headers, "Content-Type") or ""):
            return dict(parse_qsl(request.body.decode(errors="replace")))
        return ReplyReader(Reply(200, request.headers, request.body), {}).values

    def cover(self, name: str, members: dict[str, Any]) -> bool:
        """Whether a sent object had this name and value, and most of its other values are here too."""
        holders = self._holders.get((name, spelled(members[name])), deque())
        for _ in range(len(holders)):
            sent = holders[0]
            holders.rotate(-1)  # An echo is mostly in order, so the next search starts at the next.
            same = sum(key in members and spelled(members[key]) == spelled(sent[key]) for key in sent)
            if len(sent) == 1 or 2 * (same - 1) > len(sent) - 1:
                return True
        return False


def _signs(values: Any, request: Request | None, shows: Callable[[Sign], bool]) -> list[Sign]:
    echoes = _Echoes(request)
    found = (
        (_sign(keys, name, members), members)
        for keys, members in objects_in(values)
        for name in filter(kind_of, members)
    )
    found = (each for each in found if not _LINKS.intersection(each[0].keys[-2:-1]))
    return [sign for sign, members in found if shows(sign) and not echoes.cover(str(sign.keys[-1]), members)]


def failures_of_a_form(reader: ReplyReader, request: Request | None) -> list[Sign] | None:
    """The signs in a problem document or a form, to which no path leads. None for any other reply."""
    label = reader.reply.content_type
    if "/problem+" in label:
        return [Sign((), f"the content type {label}", "form")]
    if "urlencoded" in label and not reader.payload.utf8.startswith((b"{", b"[", b"<")):
        fields = dict(parse_qsl(reader.reply.body.decode(errors="replace")))
        return [Sign((), str(sign), "form") for sign in _signs(fields, request, shows_failure)]
    return None


def failures_in(reader: ReplyReader, request: Request | None = None) -> list[Sign]:
    """Every sign of failure, but for echoes of the request. Raises InputError if the reply is unreadable."""
    if (signs := failures_of_a_form(reader, request)) is not None:
        return signs
    lowered = reader.payload.utf8.lower()
    is_data = reader.payload.format != "text" and lowered.strip() != b"false"
    if is_data and not any(map(lowered.__contains__, _TELLING)) and reader.is_plainly_well_formed:
        return []
    if isinstance(values := reader.values, str) and _ERROR_TEXT.match(values):
        return [Sign((), values, "text")]
    return [Sign((), False, "text")] if values is False else _signs(values, request, shows_failure)


def failure_in(reply: Reply, request: Request | None = None) -> Sign | None:
    return next(iter(failures_in(ReplyReader(reply, {}, request), request)), None)


def failure_at_top(reader: ReplyReader, besides: str = "", kinds: Container[str] = KINDS) -> Sign | None:
    """A sign about the reply as a whole. One whose name is a word of `besides`, such as a path, is data."""
    words = re.findall(r"\w+", besides)
    has_statuses = "status" in kinds

    def is_wanted(name: str) -> bool:
        explains = has_statuses and (kind_of(name) == "code" or name.lower() in BESIDE_A_STATUS)
        return (explains or kind_of(name) in kinds) and name not in words

    members = reader.top(is_wanted)
    return next(filter(shows_failure, (_sign((), name, members) for name in members)), None)


def names_failures(name: str | int) -> bool:
    return kind_of(str(name)) in ("error", "failed")


def counted_failures(reader: ReplyReader) -> Sign | None:
    """The largest count of failures among the outermost members."""
    members = reader.top(lambda name: kind_of(name) == "failed")
    counts = [Sign((name,), number_in(members[name]), "failed") for name in members]
    return max((sign for sign in counts if sign.value), key=lambda sign: sign.value, default=None)


def successes_in(reader: ReplyReader, request: Request | None, count: int) -> list[Sign]:
    """Every sign that a record was stored."""

    def shows_success(sign: Sign) -> bool:
        keys, value, kind = sign
        if kind in ("flag", "stored"):
            stored = len(value) if isinstance(value, list) else number_in(value) or 0
            return spelled(value) == "true" or 0 < stored <= count
        if kind not in ("status", "state"):
            return False
        is_good = 200 <= (number_in(value) or 0) < 300 or bool(_STORED.fullmatch(word_in(value)))
        return word_in(value).startswith("partial") or (is_good and any(isinstance(key, int) for key in keys))

    said = _PARTLY_STORED.search(reader.reply.words[:2000])
    return _signs(reader.values, request, shows_success) or ([Sign((), said[0], "form")] if said else [])
