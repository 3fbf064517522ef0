"""The fast way to read XML: cut the bytes before a record's start tag, and parse each range alone.

Each range is parsed between the tags of the first record's ancestors. If it is well-formed there, the cut
was outside any comment or element, and the next range starts under those same tags.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import accumulate, compress, count, repeat
from operator import add, itemgetter, not_
from typing import NamedTuple

from lxml import etree

from orchestrate import lazy
from orchestrate.data import xpaths
from orchestrate.data.search import count_in, holds
from orchestrate.data.source import Chunk, Needs, ReadRange, moved_down, picked
from orchestrate.data.xml.chunk import XmlChunk, fragments_of
from orchestrate.data.xml.shapes import Shapes, has_sound_texts, with_learnt_fields
from orchestrate.data.xml.steps import PathStep
from orchestrate.data.xml_tree import (
    SAFE,
    Element,
    in_scope,
    is_well_formed,
    last_branch,
    line_of,
    parse_xml,
    start_tags,
    written_name,
)

RANGE_BYTES = 1 << 19
_LONGEST_RANGE = 4 << 20
_MOST_JOINS = 8
_AFTER_A_NAME = frozenset(b"/> \t\r\n")
_ASIDE = lazy.pattern(rb"<(?:!--.*?-->|!\[CDATA\[.*?\]\]>|\?.*?\?>)", re.DOTALL)


class CannotCut(Exception):
    """The rest of this document needs the sequential parser, which also words any error."""


class _Range(NamedTuple):
    data: bytes
    is_first: bool
    is_last: bool


class _Parsed(NamedTuple):
    chunk: XmlChunk  # with lines that count from the start of its range
    line_breaks: int


class RangeReader:
    def __init__(
        self, sample: Element, steps: list[PathStep], path: str, known: Mapping[str, str], needs: Needs
    ) -> None:
        """`sample` is the first element with the records' name and place, whatever their predicates."""
        ancestors = list(sample.iterancestors())[::-1]
        self._path, self._known, self._needs = path, known, needs
        self._inherited = in_scope(ancestors[-1])
        self._shapes = Shapes(needs, self._inherited)
        self._context = _context(ancestors)
        names = [written_name(ancestor) for ancestor in ancestors]
        self._opening = "".join(start_tags(ancestors)).encode()
        self._closing = "".join(f"</{name}>" for name in reversed(names)).encode()
        name = written_name(sample)
        self._name = name.encode()
        self._start, self._end = f"<{name}".encode(), f"</{name}>".encode()
        self._start_tag = re.compile(re.escape(self._start) + rb"(?=[\s/>])")
        self._descends = descends = any(step.axis == "//" for step in steps)
        has_aliases = len({*self._inherited.values()}) < len(self._inherited) or "*" in steps[-1].name
        hides_matches = name in names or (descends and (has_aliases or path.count("/") > 2))
        self._may_slice = not (hides_matches or any(step.predicates for step in steps))
        self._attributes_matter = any(step.predicates for step in steps[:-1])
        self._attributes = [dict(ancestor.attrib) for ancestor in ancestors]
        self._children = "/*" * (len(names) + 1)

    def chunks(
        self,
        blocks: Iterator[bytes],
        parse_each: Callable[[Iterable[_Range]], Iterator[tuple[_Range, ReadRange | None]]],
    ) -> Iterator[Chunk]:
        line, unparsed, joins = 0, None, 0
        for piece, parsed in parse_each(self._ranges(blocks)):
            if unparsed:
                piece = _Range(unparsed.data + piece.data, unparsed.is_first, piece.is_last)
                parsed = self.parse(piece)
            if parsed is None:
                unparsed, joins = piece, joins + 1
                if piece.is_last or joins > _MOST_JOINS:
                    raise CannotCut
                continue
            unparsed, joins = None, 0
            yield moved_down(parsed[0], line)
            line += parsed[1]

    def _ranges(self, blocks: Iterator[bytes]) -> Iterator[_Range]:
        rest, is_first = b"", True
        for block in blocks:
            if is_first and (tag := self._start_tag.search(block)):
                yield _Range(rest + block[: tag.start()], True, False)
                rest, block, is_first = b"", block[tag.start() :], False
            cut = len(block)
            while (cut := block.rfind(self._start, 0, cut)) > 0 and not self._start_tag.match(block, cut):
                pass
            if cut > 0:
                yield _Range(b"".join((rest, memoryview(block)[:cut])), False, False)
            rest = block[cut:] if cut > 0 else rest + block
            if len(rest) > _LONGEST_RANGE:
                raise CannotCut
        yield _Range(rest, is_first, True)

    def _enclosed(self, piece: _Range) -> bytes:
        opening, closing = b"" if piece.is_first else self._opening, b"" if piece.is_last else self._closing
        return b"".join((opening, piece.data, closing))

    def parse(self, piece: _Range) -> _Parsed | None:
        """None if the range is not well-formed alone, or does not end under the tags it began under."""
        needs, shapes = with_learnt_fields(self._needs), self._shapes
        if shapes.needs.fields != needs.fields:
            shapes = self._shapes = Shapes(needs, self._inherited)
        try:
            if (shapes.apply or not needs.fields) and (found := self._without_a_tree(piece, shapes)):
                found.chunk.prepared = needs
                return found
            root = etree.fromstring(self._enclosed(piece), etree.XMLParser(**SAFE))
        except etree.XMLSyntaxError:
            return None
        if not piece.is_last and not self._ends_as_it_began(root):
            return None
        elements = xpaths.select(root, self._path, self._known)
        wants_markup = self._needs.markup or self._needs.records or bool(self._needs.asked)
        fragments = self._fragments(piece, elements) if wants_markup else partial(self._fragments, piece)
        chunk = XmlChunk(fragments, list(map(line_of, elements)), self._inherited, self._needs.namespaces)
        if piece.is_first or holds(piece.data, b"xmlns") or elements != root.xpath(self._children):
            chunk.fetch(self._needs.fields)
        else:
            chunk.fetch(self._needs.fields, root, self._children)
        return _Parsed(chunk, count_in(piece.data, b"\n"))

    def _without_a_tree(self, piece: _Range, shapes: Shapes) -> _Parsed | None:
        """The parser sees the range only where its records' shapes and texts leave a doubt."""
        if not (piece.is_first or piece.is_last) and (parts := shapes.split(piece.data)):
            lines = list(accumulate(map(count_in, parts, repeat(b"\n")), initial=1))
            chunk = XmlChunk(parts[1::2], lines[1:-1:2], self._inherited, self._needs.namespaces)
            return _Parsed(chunk, lines[-1] - 1)
        if not (sliced := self._slice(piece)):
            return None
        (found, has_wrappers), parses = sliced, cache(lambda: is_well_formed(self._enclosed(piece)))
        fragments = found.chunk.markup()
        if not shapes.needs.fields:
            if parses():
                shapes.learn_to_split(fragments)
            return found if parses() else None
        is_sound = (not has_wrappers and has_sound_texts(piece.data)) or parses()
        if not is_sound or (columns := shapes.columns(fragments, parses)) is None:
            return None
        found.chunk.columns = columns
        return found

    def _fragments(self, piece: _Range, elements: list[Element] | None = None) -> list[bytes]:
        if sliced := self._slice(piece):
            return sliced[0].chunk.markup()
        if elements is None:
            elements = xpaths.select(parse_xml(self._enclosed(piece)), self._path, self._known)
        return fragments_of(elements, self._inherited)

    def _ends_as_it_began(self, root: Element) -> bool:
        """A range may close one wrapper and open another, which could bind other namespaces."""
        still_open = last_branch(root)[: len(self._context)]
        if self._attributes_matter and [dict(element.attrib) for element in still_open] != self._attributes:
            return False
        return _context(still_open) == self._context

    def _slice(self, piece: _Range) -> tuple[_Parsed, bool] | None:
        """The records as they are written, if this range, being well-formed, can hold no others.

        With them comes whether more than blanks stand between them.
        """
        data = piece.data
        if not self._may_slice or piece.is_first or piece.is_last or not data.startswith(self._start):
            return None
        has_asides = holds(data, b"<!") or holds(data, b"<?")
        if has_asides and self._name in b"".join(_ASIDE.findall(data)):
            return None
        # There are no more end tags than start tags, so if each start is followed by an end, none is nested.
        rests = self._split(data)
        bodies = list(map(bytes.rstrip, rests))
        if self._may_be_renamed(data, bodies):
            return None
        unended = list(compress(count(), map(not_, map(bytes.endswith, bodies, repeat(self._end)))))
        has_wrappers = not _close_themselves(picked(bodies, unended))
        if has_wrappers and not self._cut_off_wrappers(bodies, unended):
            return None
        heights = map(count_in, rests, repeat(b"\n"))
        *lines, after = accumulate(heights, initial=1)
        fragments = list(map(add, repeat(self._start), bodies))
        chunk = XmlChunk(fragments, lines, self._inherited, self._needs.namespaces)
        return _Parsed(chunk, after - 1), has_wrappers

    def _cut_off_wrappers(self, bodies: list[bytes], unended: list[int]) -> bool:
        """Take off what follows these records, and say whether it leaves all of them at the path."""
        between = []
        for at in unended:
            body, end, rest = bodies[at].rpartition(self._end)
            if not end:
                body, end, rest = bodies[at].partition(b"/>")
                if not end or b">" in body or body.count(b'"') % 2 or b"'" in body:
                    return False
            bodies[at] = body + end
            between.append(rest)
        # One empty record stands for each stretch of them.
        stand_in, ends_in_a_record = self._start + b"/>", unended[-1] < len(bodies) - 1
        outline = stand_in + stand_in.join(between) + stand_in * ends_in_a_record
        try:
            root = etree.fromstring(self._opening + outline + self._closing, etree.XMLParser(**SAFE))
        except etree.XMLSyntaxError:
            return False
        if b"xmlns" in outline or not self._ends_as_it_began(root):
            return False
        found = xpaths.select(root, self._path, self._known)
        are_stand_ins = all(written_name(element).encode() == self._name for element in found)
        return are_stand_ins and len(found) == len(between) + ends_in_a_record

    def _split(self, data: bytes) -> list[bytes]:
        """What follows the name in each of the records' start tags, up to the next."""
        rests = data.rsplit(self._start)[1:]
        if all(rests) and _AFTER_A_NAME.issuperset(map(itemgetter(0), rests)):
            return rests
        return self._start_tag.split(data)[1:]  # A longer name, such as Worker_ID, begins like the record's.

    def _may_be_renamed(self, data: bytes, bodies: list[bytes]) -> bool:
        """Whether an xmlns could take a record out of the path's namespace, or bring an element into it."""
        if not holds(data, b"xmlns"):
            return False
        return self._descends or not all(map(bytes.startswith, bodies, repeat(b">")))


def _close_themselves(tags: list[bytes]) -> bool:
    return all(map(bytes.endswith, tags, repeat(b"/>"))) and count_in(b"".join(tags), b">") == len(tags)


def _context(ancestors: list[Element]) -> list[dict[str, str]]:
    return [in_scope(ancestor) for ancestor in ancestors]
