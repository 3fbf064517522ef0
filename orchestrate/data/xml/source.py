"""The records of an XML document: by ranges where it can be cut, else streamed, else loaded whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, groupby, islice
from typing import Any

from lxml import etree

from orchestrate.data import limits, xpaths
from orchestrate.data.ancestors import WithAncestors, reaches
from orchestrate.data.candidates import chosen
from orchestrate.data.document import Ancestors, Document, ItemsPath, Record
from orchestrate.data.path_syntax import Reach
from orchestrate.data.records import DocumentSource, ValuesChunk
from orchestrate.data.source import CHUNK_RECORDS, Candidate, Chunk, Field, Needs
from orchestrate.data.xml import ranges
from orchestrate.data.xml.ancestors import Progress, ancestors_of_each
from orchestrate.data.xml.chunk import XmlChunk, fragments_of
from orchestrate.data.xml.hollow import can_be_emptied, hollowed, start_tag
from orchestrate.data.xml.outline import XmlOutline, level_too_high
from orchestrate.data.xml.ranges import CannotCut, RangeReader
from orchestrate.data.xml.steps import PathStep, streaming_steps, written
from orchestrate.data.xml_tree import Element, growing_tree, in_scope, last_branch, line_of, start_tags
from orchestrate.errors import EvaluationError, FlowError, InputError, Place, counted

_FEED_BYTES = 1 << 16


class XmlSource(DocumentSource):
    has_exact_markup = True

    def __init__(self, document: Document, items: ItemsPath) -> None:
        path, namespaces, _ = items
        if path and path.startswith("$"):
            cause = f"{path} is a JSONPath, but this is XML. An XPath looks like /a/b."
            raise FlowError(cause, document.label)
        if path:
            xpaths.check_xpath(path)
            if path.startswith(".."):
                cause = (
                    f"{path} leaves the document, so it has no records. Use stringsAtXPath for its values."
                )
                raise FlowError(cause, document.label)
        super().__init__(document, "xml", path)
        self._namespaces = dict(namespaces)
        self._placed = False

    def read(self, needs: Needs) -> Iterator[Chunk]:
        needs = needs._replace(namespaces={**needs.namespaces, **self._namespaces})
        path = self.layout.items_path = self.layout.items_path or self._evident_path(needs)
        if path is None:
            return
        count, last = 0, None
        for chunk in self._with_ancestors(path, needs):
            count, last = count + len(chunk), chunk if len(chunk) else last
            yield chunk
        if last is None:
            self._explain_nothing(path, needs)
        elif count == 1 and self.path and (hint := level_too_high(path, last.records()[0], needs.namespaces)):
            self.note("path_too_high", hint)

    def candidates(self) -> list[Candidate]:
        return XmlOutline(self.document, self._namespaces).candidates()

    def _evident_path(self, needs: Needs) -> str | None:
        outline = XmlOutline(self.document, needs.namespaces, deep=False)
        if path := outline.evident_path():
            self.note("path_chosen", chosen(path, outline.beside(path)))
        return path

    def _explain_nothing(self, path: str, needs: Needs) -> None:
        if isinstance(self.document, Record):  # One worker may well have no phones.
            return
        outline = XmlOutline(self.document, needs.namespaces)
        if problem := outline.why_no_match(path) or (self.document.path and outline.why_no_place(path)):
            raise InputError(problem, self.name, code="no_match")
        self.note_no_records(path)

    def _with_ancestors(self, path: str, needs: Needs) -> Iterator[Chunk]:
        if not (upward := reaches(needs, "xml")):
            yield from self._read(path, needs)
            return
        self.has_exact_markup = False
        ancestors = self._ancestors(path, upward, needs)
        inside = needs._replace(fields=tuple(f for f in needs.fields if f not in upward), workers=None)
        for chunk in self._read(path, inside):
            yield WithAncestors(chunk, list(islice(ancestors, len(chunk)))) if self.format == "xml" else chunk

    def _ancestors(self, path: str, upward: Mapping[Field, Reach], needs: Needs) -> Iterator[Ancestors]:
        def of_each(reading: Iterable[Progress]) -> Iterator[Ancestors]:
            return ancestors_of_each(reading, upward, needs, self.document._ancestors)

        if not (steps := self._streaming_steps(path)):
            found = self._select(self.document.tree, path, needs)
            yield from of_each([(list(filter(etree.iselement, found)), [])])
            return
        done = 0
        if can_be_emptied(steps):
            blocks = hollowed(self.document.utf8_blocks(4 * _FEED_BYTES), steps[-1].local_name)
            namesake = start_tag(steps[-1].local_name)
            # Only the whole text has the lines for an error, or the content of a namesake that is kept.
            with suppress(InputError):
                for ancestors, alike in groupby(of_each(self._streamed(path, steps, needs, blocks))):
                    if any(map(namesake.search, ancestors.openings)):
                        break
                    for _ in alike:
                        done += 1
                        yield ancestors
                else:
                    return
        yield from islice(of_each(self._streamed(path, steps, needs)), done, None)

    def _streaming_steps(self, path: str) -> list[PathStep] | None:
        is_small = not self.document.path and self.document.size < ranges.RANGE_BYTES
        return None if is_small else streaming_steps(path)

    def _read(self, path: str, needs: Needs) -> Iterator[Chunk]:
        if (steps := self._streaming_steps(path)) is None:
            yield from self._whole(path, needs)
            return
        done = 0
        try:
            for chunk in self._by_ranges(path, steps, needs):
                done += len(chunk)
                yield chunk
        except CannotCut:
            for elements, _ in self._streamed(path, steps, needs):
                if elements[done:]:
                    yield self._chunk(elements[done:], needs)
                done = max(done - len(elements), 0)

    def _select(self, root: Element, path: str, needs: Needs) -> list[Any]:
        try:
            return xpaths.select(root, path, xpaths.bindings(root, needs.namespaces))
        except EvaluationError as error:
            raise FlowError(str(error), self.name) from None

    def _place(self, record: Element) -> None:
        if not self._placed:
            ancestors = list(record.iterancestors())[::-1]
            self.layout.namespaces = in_scope(ancestors[-1]) if ancestors else {}
            self.layout.wrappers = tuple(start_tags(ancestors))
            self._placed = True

    def _chunk(self, elements: list[Element], needs: Needs) -> Chunk:
        self._place(elements[0])
        inherited = self.layout.namespaces
        fragments, lines = fragments_of(elements, inherited), list(map(line_of, elements))
        chunk = XmlChunk(fragments, lines, inherited, needs.namespaces)
        if len(elements) > 1:
            chunk.fetch(needs.fields)
        return chunk

    def _whole(self, path: str, needs: Needs) -> Iterator[Chunk]:
        found = self._select(self.document.tree, path, needs)
        are_elements = all(map(etree.iselement, found))
        if not are_elements:
            self.format = self.layout.format = "values"
            self.layout.items_path, self.has_exact_markup = None, False
        for start in range(0, len(found), CHUNK_RECORDS):
            part = found[start : start + CHUNK_RECORDS]
            if are_elements:
                yield self._chunk(part, needs)
            else:
                yield ValuesChunk([xpaths.value_of(member) for member in part], 0)

    def _by_ranges(self, path: str, steps: list[PathStep], needs: Needs) -> Iterator[Chunk]:
        blocks = self.document.utf8_blocks(ranges.RANGE_BYTES)
        head = list(islice(blocks, max(2, _FEED_BYTES // ranges.RANGE_BYTES)))
        start = b"".join(head)
        if len(head) < 2 or b"<!DOCTYPE" in start:
            raise CannotCut
        pieces = (start[at : at + 4096] for at in range(0, len(start), 4096))
        try:
            trees = growing_tree(pieces, self.name)
            found = (self._select(root, written(steps, predicates=False), needs) for root, _, _ in trees)
            sample = next(filter(None, found))[0]
        except (InputError, StopIteration):
            raise CannotCut from None
        if sample.getparent() is None:
            raise CannotCut
        self._place(sample)
        known = xpaths.bindings(sample.getroottree().getroot(), needs.namespaces)
        reader = RangeReader(sample, steps, path, known, needs)
        yield from reader.chunks(chain(head, blocks), self.range_reading(reader.parse, needs, threads=True))

    def _streamed(
        self, path: str, steps: list[PathStep], needs: Needs, blocks: Iterable[bytes] | None = None
    ) -> Iterator[Progress]:
        """The finished matches after each block. All else that is finished is then forgotten."""
        anywhere = written([*steps[:-1], steps[-1]._replace(predicates=[])])
        held, held_since, markup = None, 0, 0
        for root, size, is_all in growing_tree(blocks or self.document.utf8_blocks(_FEED_BYTES), self.name):
            candidates = self._select(root, anywhere, needs)
            matches = self._select(root, path, needs) if steps[-1].predicates else candidates
            if is_all:
                yield matches, []
                return
            branch = last_branch(root)
            unfinished = next((element for element in branch if element in candidates), None)
            above = branch if unfinished is None else branch[: branch.index(unfinished)]
            if unfinished is not held:
                held, held_since, markup = unfinished, size, 0
            markup += _FEED_BYTES  # A block inside one text does not come here.
            if held is not None and size - held_since > limits.MAX_RECORD_BYTES:
                raise limits.record_too_large(Place(self.name, line_of(held)))
            if held is not None and markup > limits.MAX_MARKUP_BYTES:
                raise self._too_large(path, held, needs)
            while matches and held is not None and held in (matches[-1], *matches[-1].iterancestors()):
                matches.pop()
            yield matches, above
            del matches, candidates  # lxml frees a subtree at once only if nothing refers to it
            for element in above:
                del element[:-1]

    def _too_large(self, path: str, record: Element, needs: Needs) -> InputError:
        hint = ""
        if len(record) > 1 and isinstance(record[-1].tag, str):
            child = xpaths.step_for(record[-1], xpaths.bindings(record, needs.namespaces))
            children = counted(len(record), "child", "children")
            hint = f" It has at least {children}: did you mean {path}/{child}?"
        return limits.record_too_large(Place(self.name, line_of(record)), hint, limits.MAX_MARKUP_BYTES)
