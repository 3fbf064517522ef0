"""Turning records into the fragments of a body, and knowing when that body needs no second parse."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Protocol

from msgspec.structs import replace

from orchestrate.batching.batch import Batch, Frame
from orchestrate.batching.bodies import ANY_RECORD, well_formed
from orchestrate.batching.columns import converted
from orchestrate.batching.frames import (
    Bindings,
    bound_inside,
    declaring,
    default_frame,
    fragments_of,
    has_lines,
    lacking,
    markup_format,
    outlined,
    rendered,
    templates_of,
    varies,
)
from orchestrate.batching.rows import FRAGMENT, ITEM, MARKUP, Columns
from orchestrate.batching.rules import FOLD_FORMATS, Batching, Fold
from orchestrate.batching.written import Written, WrittenParts
from orchestrate.data import (
    Chunk,
    Document,
    DocumentSource,
    Layout,
    ReadOptions,
    Source,
    checked_text,
    csv_line,
    csv_record,
    evident_format,
    fields_of_record,
    to_markup,
    to_text,
    with_namespaces,
)
from orchestrate.errors import EvaluationError, FlowError, Problem
from orchestrate.expressions import Expression, RecordUsage, Scope, TextTemplate, usage_of
from orchestrate.expressions.columns import Markup, kinds_in
from orchestrate.expressions.escaping import XML_DECLARATION

Fragments = list[Any]  # For each record, bytes or the EvaluationError in their place.
WATCHER = "#watcher"  # Its name in a fold's scope, which no expression can spell.


class FoldWatcher(Protocol):
    """Finds what is wrong with a source as a whole, while its records are folded."""

    def see(self, chunk: Chunk, scope: Scope) -> None: ...

    def problems(self) -> Iterable[Problem]: ...

    def never_seen(self) -> Iterable[Problem]: ...


def fold_format(fold: Fold, source_format: str) -> str:
    templates = [template for template in (fold.item, fold.header) if template is not None]
    for format in (fold.format, *(template.format for template in templates)):
        if format in FOLD_FORMATS:
            return format
    for template in templates:
        if opening := evident_format(template.skeleton("text")):
            return opening
    return source_format if source_format in FOLD_FORMATS else "json"


def frame_reads(rules: Batching, *names: str, surely: bool = False) -> bool:
    """Whether a header, a footer or a check may read one of these fields of a batch."""
    return usage_of([*templates_of(rules.fold), *rules.expect.each_batch]).reads_of_batch(names, surely)


def refolded(batch: Batch, fold: Fold, scope: Scope) -> Frame:
    """The frame for the batch's present records, number and total."""
    return rendered(batch.frame, fold, scope.child(batch=batch))


class Folding:
    """Folds the records of one source."""

    def __init__(self, rules: Batching, scope: Scope, name: str, source: Source, keep_items: bool) -> None:
        self._fold, self._scope, self._name, self._source = rules.fold, scope, name, source
        self._is_reshaped = bool(rules.join or rules.map)
        self.keeps_items = keep_items or frame_reads(rules, "first", "items")
        self._value = None if _is_the_record(rules.fold.value, name) else rules.fold.value
        readers = rules.fold.item, self._value
        function = next((reader.source for reader in readers if reader and callable(reader.source)), None)
        self._function = Expression(function) if function else None
        self.readers: list[Expression | TextTemplate] = [reader for reader in readers if reader is not None]
        self._started = False
        self._bound: Bindings | None = None
        self._columns: list[str] = []
        self._trims = True
        self.parts = WrittenParts()
        self._plan("json")

    @property
    def needs_markup(self) -> bool:
        return self._copies or self.frame.written is not None

    @property
    def needs_records(self) -> bool:
        return not (self._copies or self.readers) or (self.keeps_items and not self.frame.written)

    @property
    def calls_a_function(self) -> bool:
        return self._function is not None

    def columns(self, chunk: Chunk, markup: list[bytes] | None = None) -> Columns:
        """Each record's fragment, or the EvaluationError in its place, and the record if it is kept."""
        if watcher := self._scope.names.get(WATCHER):
            watcher.see(chunk, self._scope)
        values = self._function.evaluate_chunk(chunk, self._scope, self._name) if self._function else None
        if not self._started:
            self._start(chunk, self._source.layout, values)
        fragments = self._from_functions(values) if values else self._fragments(chunk)
        columns = {FRAGMENT: self._tidied(fragments)}
        if self.frame.written and (not self._copies or self.format == "jsonl"):
            columns[MARKUP] = markup or chunk.markup()
        elif self.frame.parts:
            columns |= self.parts.columns(chunk)
        elif self.keeps_items and not self.frame.written:
            columns[ITEM] = chunk.records()
        return columns

    def _plan(self, values_format: str) -> None:
        """Choose the format and the frame. The first chunk repeats this, as only then is the source known."""
        source_format = "values" if self._is_reshaped else self._source.format
        self.format = fold_format(self._fold, values_format if source_format == "values" else source_format)
        self._markup = markup_format(self.format)
        self._copies = not self.readers and source_format == self._markup
        written = Written.of(self._source) if self.keeps_items and not self._is_reshaped else None
        parts = self.parts.for_a_frame() if self.keeps_items else ()
        self.frame = replace(default_frame(self._fold, self.format), written=written, parts=parts)
        # A fragment that is well-formed only where every real one is; None if there is no such thing.
        self._sample = ANY_RECORD[self._markup] if self._copies else None

    def _fragments(self, chunk: Chunk) -> Fragments:
        if self._fold.item is not None:
            return self._from_template(self._fold.item, chunk)
        if self._value is not None:
            return converted(self._from_value, self._value.evaluate_chunk(chunk, self._scope, self._name))
        if not self._copies:
            return converted(self._from_value, chunk.records())
        if self.format == "xml" and (declared := lacking(self._source.layout.namespaces, self._bound)):
            return [with_namespaces(fragment, declared) for fragment in chunk.markup()]
        try:
            return chunk.markup()
        except EvaluationError:  # A value that the format cannot hold, such as NaN: find its records.
            return converted(lambda record: to_markup(record, chunk.format), chunk.records())

    @property
    def has_sound_fragments(self) -> bool:
        """Whether each fragment so far is well-formed wherever one sample is."""
        return self._sample is not None

    def doubt_fragments(self) -> None:
        self._sample = None

    def is_proven(self, frame: Frame, count: int) -> bool:
        """Whether a body of so many records is sure to be well-formed, and so needs no parse."""
        return self._sample is not None and _holds(frame, self._sample, min(count, 2))

    def are_proven(self, frames: list[Frame], counts: list[int]) -> bool:
        """As `is_proven`, for frames that have just been rendered. Their skeleton may vouch for them all."""
        templates = templates_of(self._fold)
        are_alike = self.format == "xml" and self._scope.dialect.escapes
        if are_alike and all(each.is_safe_markup("xml") and not _binds_at_will(each) for each in templates):
            samples = outlined(self.frame, self._fold), frames[0]
            if all(self.is_proven(frame, count) for frame in samples for count in (1, 2)):
                return True
        return all(map(self.is_proven, frames, counts))

    def _start(self, chunk: Chunk, layout: Layout, values: list[Any] | None) -> None:
        self._started = True
        self._plan(chunk.format)
        frame = self.frame
        if self.format == "csv" and (values or not self.readers):
            names = layout.columns if self._copies else self._named_columns(chunk, values)
            self._columns = list(names or ())
            if self._columns and not (self._copies and _has_no_header(self._source)):
                row = csv_line(self._columns, layout.separator if self._copies else ",")
                frame = replace(frame, header=f"{row}\n".encode())
        elif self.format == "xml" and self._copies:
            namespaces = tuple(layout.namespaces.items())
            frame = replace(frame, header=declaring(frame.header, namespaces), namespaces=namespaces)
        self.frame = frame if varies(self._fold) else rendered(frame, self._fold, self._scope)
        outline = outlined(frame, self._fold)
        if self.format == "xml" and not _binds_at_will(self._fold.header):
            self._bound = bound_inside(outline)
        if (item := self._fold.item) and self._scope.dialect.escapes and item.is_safe_markup(self._markup):
            self._check_skeleton(item, outline)

    def _named_columns(self, chunk: Chunk, values: list[Any] | None) -> list[str]:
        """The fields of the first valid record, in the order of a header that names just those."""
        found = enumerate(values or chunk.records())
        valid = (
            v for at, v in found if at not in chunk.invalid and not isinstance(v, EvaluationError | None)
        )
        names = list(fields_of_record(next(valid, None)) or ())
        header = self._fold.header.skeleton("text") if self._fold.header else ""
        stated = [name.strip(' "') for name in header.strip().rpartition("\n")[2].split(",")]
        return stated if set(stated) == set(names) else names

    def _from_functions(self, values: list[Any]) -> Fragments:
        if self._fold.item is not None and kinds_in(values) == {str}:
            with suppress(UnicodeEncodeError):
                return self._all_trimmed(list(map(str.encode, values)))
        return converted(self._from_function, values)

    def _from_function(self, value: Any) -> bytes:
        """Text from an item function is the record's markup, and any other value is written as a record."""
        if value is None:
            raise EvaluationError("the function gave nothing. Return the record, or filter it out.")
        is_text = isinstance(value, str) or (
            isinstance(value, Document) and value.format not in ("xml", "json")
        )
        if isinstance(value, bytes) or (is_text and self._fold.item is not None):
            text = Document(value, "text").text if isinstance(value, bytes) else to_text(value)
            return self._trimmed(checked_text(text).encode())
        return self._from_value(value)

    def _check_skeleton(self, item: TextTemplate, outline: Frame) -> None:
        skeleton = item.skeleton(self._markup).encode()
        sample = self._trimmed(skeleton)
        self._sample, self._trims = sample.strip() or None, sample != skeleton
        if _holds(outline, ANY_RECORD[self._markup], 1):
            for fault in well_formed(outline.around([sample]), self.format):
                raise FlowError(f"the item template is {fault} Correct its text.", item.place)

    def _from_template(self, item: TextTemplate, chunk: Chunk) -> Fragments:
        fragments = item.render_chunk(chunk, self._scope, self._markup, self._name)
        if not item.is_safe_markup(self._markup):
            self._sample = None
        return self._all_trimmed(fragments) if self._trims else fragments

    def _all_trimmed(self, fragments: Fragments) -> Fragments:
        if not has_lines(self._fold, self.format) and kinds_in(fragments) == {bytes}:
            joined = b"".join(fragments)
            if b"?" not in joined or b"<?xml" not in joined:
                return fragments
        return converted(self._trimmed, fragments)

    def _trimmed(self, fragment: bytes) -> bytes:
        """A template may open with an XML declaration or end its line; a fragment does neither."""
        if self.format == "xml":
            return XML_DECLARATION.sub(b"", fragment)
        if has_lines(self._fold, self.format):
            return fragment.removesuffix(b"\n").removesuffix(b"\r")
        return fragment

    def _from_value(self, value: object) -> bytes:
        if not self._columns:
            return fragments_of([value], self._markup, self._bound)[0]
        cells = fields_of_record(value)
        if cells is None or set(cells) != set(self._columns):
            raise EvaluationError("its fields are not those of the first record. Give an item template.")
        return checked_text(csv_record(self._columns, [cells[name] for name in self._columns])).encode()

    def _tidied(self, fragments: Fragments) -> Fragments:
        if self.format == "jsonl":
            fragments = converted(_as_json_lines, fragments)
        if self._copies or self.format == "text" or _all_filled(fragments):
            return fragments
        return converted(_not_blank, fragments)


def _as_json_lines(fragment: bytes) -> bytes:
    """A value on one line. Several, such as an action and its document, each keep their own."""
    lines = fragment.splitlines()
    if len(lines) > 1 and lines[0].rstrip().endswith((b"}", b"]")):
        several = b"\n".join(line for line in lines if line.strip())
        if not well_formed(several, "jsonl"):
            return several
    return b"".join(lines)


@lru_cache(maxsize=32)
def _holds(frame: Frame, sample: bytes, copies: int) -> bool:
    if frame.format == "xml" and bound_inside(frame) is None:
        return False
    return not well_formed(frame.around([sample] * copies), frame.format)


def _has_no_header(source: Source) -> bool:
    options = source.document.options if isinstance(source, DocumentSource) else ReadOptions()
    return not options.header and not options.columns


def _binds_at_will(header: TextTemplate | None) -> bool:
    """Whether a header's namespaces can be known only once it is rendered."""
    if header is None or header.usage.is_constant:
        return False
    return not header.is_safe_markup("xml") or bool(re.search(r"xmlns[^\s>]*\{\{", str(header.source)))


def _is_the_record(value: Expression | None, name: str) -> bool:
    return value is not None and RecordUsage(name).is_record(value.tree)


def _all_filled(fragments: Fragments) -> bool:
    return type(fragments) is Markup or (kinds_in(fragments) == {bytes} and all(map(bytes.strip, fragments)))


def _not_blank(fragment: bytes) -> bytes:
    if not fragment or fragment.isspace():
        raise EvaluationError(
            "it would be missing from the body, as its text is empty. Filter it out instead."
        )
    return fragment
