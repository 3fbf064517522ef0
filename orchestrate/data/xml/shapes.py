"""Fields read straight from the bytes of records, at a third of the cost of building trees.

The records of an export come in a few shapes: the same tags in the same order, around different texts.
For each shape `read_field` is asked once, on a copy whose texts are numbered, which text each field is.
The parser has passed the tags of each shape, so a record in that shape is well-formed if its texts are.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate, compress, filterfalse, repeat
from operator import itemgetter, not_
from typing import Any, NamedTuple

from orchestrate import lazy
from orchestrate.data.document import Document, Record
from orchestrate.data.fields import field_or_error
from orchestrate.data.search import count_in, holds, holds_any_of
from orchestrate.data.source import Field, Needs, picked
from orchestrate.data.streams import is_utf8
from orchestrate.data.xml.chunk import XmlChunk
from orchestrate.data.xml.steps import downward_steps, written
from orchestrate.data.xml_tree import ATTRIBUTE, in_scope, is_well_formed, unescaped, with_namespaces
from orchestrate.data.xpaths import matches
from orchestrate.errors import InputError

_MOST_SHAPES = 24
_MOST_SHAPES_TO_SPLIT_BY = 4  # Trying more costs as much as the parser does.
_MOST_TAGS = 400
_MARK = "\ue000"
_TAG = lazy.pattern(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")
_REFERENCE = lazy.pattern(rb"&[#\w]*+;?")
_ENTITIES = b"&amp;", b"&lt;", b"&gt;", b"&apos;", b"&quot;"
_FORBIDDEN = b"]]>", "\ufffe".encode(), "\uffff".encode()
_CONTROLS = bytes(range(32)).translate(None, b"\t\n\r")
_PLAIN_TEST = lazy.pattern(r"""\d+|@ (\S+)(?: !?= (?:"[^"]*"|'[^']*'))?""")


class _Capture(NamedTuple):
    group: int
    is_attribute: bool


class _KnownShape(NamedTuple):
    pattern: re.Pattern[bytes]
    answers: list[Any]  # for each field: its capture, or what it is in every record of this shape


class Shapes:
    def __init__(self, needs: Needs, inherited: Mapping[str, str]) -> None:
        self.needs, self._inherited = needs, inherited
        self._tested = _tested_attributes(needs.fields)
        self._known: list[_KnownShape] = []
        self._any: re.Pattern[bytes] | None = None
        self.apply = self._tested is not None

    def columns(
        self, fragments: list[bytes], are_well_formed: Callable[[], bool] = lambda: True
    ) -> dict[Field, list[Any]] | None:
        """For records with sound texts. If one is of no known shape, it gives None unless `are_well_formed`.

        Once most of them need a tree after all, `apply` turns false.
        """
        columns: list[list[Any]] = [[] for _ in self.needs.fields]
        order: list[int] = []
        waiting, tried = list(range(len(fragments))), 0
        while waiting:
            if tried == len(self._known):
                if not are_well_formed():
                    return None
                if not any(self._learn(fragments[at]) for at in waiting):
                    break
            shape, tried = self._known[tried], tried + 1
            matches = list(map(shape.pattern.fullmatch, picked(fragments, waiting)))
            order += compress(waiting, matches)
            waiting = list(compress(waiting, map(not_, matches)))
            if rows := list(map(re.Match.groups, filter(None, matches))):
                for column, answer in zip(columns, shape.answers, strict=True):
                    column += _answers(rows, answer)
        if waiting:
            self.apply = 2 * len(waiting) < len(fragments)
            odd = XmlChunk(picked(fragments, waiting), waiting, self._inherited, self.needs.namespaces)
            odd.fetch(self.needs.fields)
            order += waiting
            for column, field in zip(columns, self.needs.fields, strict=True):
                column += odd.column(field)
        if order != sorted(order):
            places = sorted(range(len(order)), key=order.__getitem__)
            columns = [picked(column, places) for column in columns]
        return dict(zip(self.needs.fields, columns, strict=True))

    def split(self, data: bytes) -> list[bytes] | None:
        """Blanks and records by turns, if that is all of `data` and each is sure to be well-formed."""
        if not (self.apply and self._any):
            return None
        parts = self._any.split(data)
        return parts if not b"".join(parts[::2]).strip() and has_sound_texts(data) else None

    def learn_to_split(self, fragments: list[bytes]) -> None:
        """From well-formed records that `split` has failed on. If that will not help, `apply` turns false."""
        before, tried = len(self._known), 0
        while self.apply and fragments:
            if tried < len(self._known):
                fragments = list(filterfalse(self._known[tried].pattern.fullmatch, fragments))
                tried += 1
            else:
                self.apply = tried < _MOST_SHAPES_TO_SPLIT_BY and self._learn(fragments[0])
        self.apply &= len(self._known) > before
        if self.apply:
            self._any = re.compile(b"(%b)" % b"|".join(shape.pattern.pattern for shape in self._known))

    def _learn(self, fragment: bytes) -> bool:
        is_odd = any(sign in fragment for sign in (b"<!", b"<?", b"xmlns", _MARK.encode()))
        if is_odd or len(self._known) >= _MOST_SHAPES or fragment.count(b"<") > _MOST_TAGS:
            return False
        literals = self._literals(fragment)
        numbered = b"".join(literal + f"{_MARK}{at}".encode() for at, literal in enumerate(literals[:-1]))
        sample = Record(with_namespaces(numbered + literals[-1], self._inherited), "xml")
        found = [field_or_error(sample, field, self.needs.namespaces) for field in self.needs.fields]
        if any(isinstance(value, Record) for value in found):
            return False
        leaves = (leaf for value in found for leaf in (value if type(value) is tuple else [value]))
        wanted = sorted({hole for hole in map(_hole, leaves) if hole is not None})

        def answer(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(answer, value))
            hole = _hole(value)
            return value if hole is None else _Capture(wanted.index(hole), not literals[hole].endswith(b">"))

        pattern = b""
        for at, literal in enumerate(literals[:-1]):
            text = b"[^<%s]*+" % literal[-1:].replace(b">", b"")
            pattern += re.escape(literal) + (b"(%s)" % text if at in wanted else text)
        answers = list(map(answer, found))
        self._known.append(_KnownShape(re.compile(pattern + re.escape(literals[-1])), answers))
        return True

    def _literals(self, fragment: bytes) -> list[bytes]:
        """The bytes around the holes. A hole is a text, or the value of an attribute that no path tests."""
        literals = []
        for tag in _TAG.findall(fragment):
            start = 0
            for attribute in ATTRIBUTE.finditer(tag):
                prefix, _, name = attribute[1].decode().rpartition(":")
                if name not in (self._tested or ()) and prefix != "xml":  # The parser checks xml:id.
                    literals.append(tag[start : attribute.start(2) + 1])
                    start = attribute.end(2) - 1
            literals.append(tag[start:])
        return literals


def has_sound_texts(data: bytes) -> bool:
    """Whether some records are free of what no text may hold."""
    is_forbidden = (text[:1] in data and holds(data, text) for text in _FORBIDDEN)
    if holds_any_of(data, _CONTROLS) or any(is_forbidden) or not is_utf8(data):
        return False
    known = accumulate(map(count_in, repeat(data), _ENTITIES), initial=0)
    if count_in(data, b"&") in known:
        return True
    return is_well_formed(b"<_>%b</_>" % b"".join(set(_REFERENCE.findall(data))))


def texts_in_frame(header: bytes, records: list[bytes], footer: bytes, path: str) -> list[str] | None:
    """A path's matches in a root around well-formed records, if it is plain and each record has one text."""
    shapes = _shapes_in_frame(header, footer, path, threading.get_ident())
    if not (shapes and shapes.apply and all(map(bytes.startswith, records, repeat(b"<")))):
        return None
    try:
        [texts] = [[]] if holds(b"".join(records), b"xmlns") else (shapes.columns(records) or {}).values()
    except InputError:  # A template has made several elements of one record.
        texts = []
    shapes.apply &= set(map(type, texts)) == {str}
    return texts if shapes.apply else None


@lru_cache(maxsize=64)
def _shapes_in_frame(header: bytes, footer: bytes, path: str, thread: int) -> Shapes | None:
    steps = downward_steps(path) or []
    if [(step.axis, step.predicates) for step in steps[:2]] != [("/", [])] * 2 or "@" in steps[1].name:
        return None
    frame = Document(header + footer, "xml")
    if b"<!" in header or len(frame.tree) or not matches(frame, written(steps[:1]), {}):
        return None
    return Shapes(Needs(fields=(Field("only", (written(steps[1:]),)),)), in_scope(frame.tree))


def with_learnt_fields(needs: Needs) -> Needs:
    """With what Python code has asked for, as far as shapes can give it."""
    learnt = needs.so_far().fields[len(needs.fields) :]
    given = (field for field in learnt if _tested_attributes((field,)) is not None)
    return needs._replace(fields=(*needs.fields, *given))


def _tested_attributes(fields: tuple[Field, ...]) -> set[str] | None:
    """The attributes that predicates look at. None if a field could depend on any other text."""
    tested = {"nil"}
    for field in fields:
        steps = [] if field.kind in ("named", "part") else downward_steps(field.parts[0])
        if steps is None or field.kind == "jsonpath":
            return None
        for predicate in (predicate for step in steps for predicate in step.predicates):
            test = _PLAIN_TEST.fullmatch(" ".join(predicate))
            if not test or "*" in (test[1] or ""):
                return None
            tested.add((test[1] or "").rpartition(":")[2])
    return tested


def _hole(value: object) -> int | None:
    return int(value[1:]) if isinstance(value, str) and value[:1] == _MARK else None


def _answers(rows: list[tuple[Any, ...]], answer: Any) -> Iterable[Any]:
    if type(answer) is tuple:
        return zip(*(_answers(rows, member) for member in answer), strict=True)
    return _texts(rows, answer) if type(answer) is _Capture else repeat(answer, len(rows))


def _texts(rows: list[tuple[Any, ...]], slot: _Capture) -> list[str]:
    """The texts in one slot, as a parser would give them."""
    joined = b"\0".join(map(itemgetter(slot.group), rows)).decode()
    if "\r" in joined:
        joined = joined.replace("\r\n", "\n").replace("\r", "\n")
    if slot.is_attribute:
        joined = joined.replace("\n", " ").replace("\t", " ")
    return unescaped(joined).split("\0")
