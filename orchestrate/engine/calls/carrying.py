"""Which records of earlier folds a write carries, or a later loop takes up."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress, repeat
from operator import ne, sub
from typing import Any, cast

from orchestrate import lazy
from orchestrate.data import Document, Source, to_text
from orchestrate.data.objects import ValuesSource
from orchestrate.data.streams import gunzipped
from orchestrate.engine.calls.lineage import Lineage, lineage_of
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.errors import OrchestrateError
from orchestrate.ledger.accounts import places_in
from orchestrate.ledger.entries import FoldEntry, LoopEntry, WriteEntry
from orchestrate.options import Options

FoldedBatches = list[tuple[str, list[tuple[int, int]]]]  # Each loop, with runs of batches from first to last.
_Folds = dict[tuple[str, str], tuple["_Comparable", list[tuple[int, int]]]]
_DOCUMENTS = ("xml", "json", "text", "csv", "fixed", "zip")
_BLANKS = b" \t\r\n"
_ESCAPES = {b"&lt;": b"<", b"&gt;": b">", b"&quot;": b'"', b'\\"': b'"', b"\\n": b" ", b"&amp;": b"&"}
_MARKUP = lazy.pattern(rb'(?:<[^<>]*>|"[^"<>]*"\s*:|[^\w\x80-\xff])+')  # Tags, JSON's keys and punctuation.
_TELLING = 8  # Fewer bytes of values, such as one small number, may be in a body by chance.


class _Comparable:
    """A fold, a body or a source. An export reshapes its folds, so there their values are compared too."""

    def __init__(self, context: Context, content: bytes) -> None:
        self.content, self._by_values = content, context.scope.dialect.reshapes_folds

    @cached_property
    def bare(self) -> bytes:
        content = self.content
        return (content.partition(b"?>")[2] if content[:5] == b"<?xml" else content).translate(None, _BLANKS)

    @cached_property
    def values(self) -> bytes:
        content = self.content if self._by_values else b""
        for escaped, plain in _ESCAPES.items():
            content = content.replace(escaped, plain)
        found = _MARKUP.sub(b" ", b" %s " % content)
        return found if len(found) >= _TELLING else b""

    def holds(self, fold: _Comparable) -> bool:
        if fold.bare and fold.bare in self.bare:
            return True
        if not (fold.values and self._by_values):
            return False
        is_long_enough = len(self.bare) > len(fold.content)
        return fold.values in self.values or (is_long_enough and b64encode(fold.content) in self.bare)

    def equals(self, fold: _Comparable) -> bool:
        return self.content == fold.content or bool(fold.values and fold.values == self.values)


def _listed(members: Iterable[Any]) -> bytes:
    """Members that have no text, such as nulls, cannot be looked for in a body."""
    texts = []
    for each in members:
        with suppress(OrchestrateError):
            texts.append(each.content if isinstance(each, Document) else to_text(each).encode())
    return b'["%s"]' % b'", "'.join(texts)


def is_followed(context: Context, loop: str, name: str, kind: str) -> bool:
    """Whether this aggregation holds records that a write may send, so that `note_fold` must hear of it."""
    holds_records = kind in _DOCUMENTS or context.scope.dialect.reshapes_folds
    return holds_records and context.session.flow.may_write and (loop, name) in _lineage(context).writes


def _lineage(context: Context) -> Lineage:
    return lineage_of(cast("Options", context.session.flow))


def note_fold(context: Context, name: str, fold: object, batches: Sequence[int]) -> None:
    """Remember a loop's aggregate, the batches that went into it and the writes that draw on it."""
    runs = _runs_of(batches)
    journal, lineage = context.session.journal, _lineage(context)
    if loop := journal.get(LoopEntry, context.address):
        writes, is_folded_again = lineage.writes[loop.name, name], (loop.name, name) in lineage.folded_again
        loop.folds = {**loop.folds, name: FoldEntry(runs, sorted(writes), is_folded_again)}
        journal.put(loop)
    if not isinstance(fold, Document | list):
        return
    content = _Comparable(context, fold.content if isinstance(fold, Document) else _listed(fold))
    if context.current is not None:
        context.current.folds[context.address, name] = content, runs
        return
    folds = _outermost_folds(context) | {(context.address, name): (content, runs)}
    context.cache(Cached.FOLDS, context.session.run, folds)
    smallest = min(len(each.content) for each, _ in folds.values())
    context.cache(Cached.FOLDS, f"{context.session.run} smallest", smallest)


def _runs_of(batches: Sequence[int]) -> list[tuple[int, int]]:
    numbers = sorted(set(batches))
    if numbers[-1] - numbers[0] < len(numbers):
        return [(numbers[0], numbers[-1])]
    gaps = list(map(ne, map(sub, numbers[1:], numbers), repeat(1)))
    return list(zip(compress(numbers, [True, *gaps]), compress(numbers, [*gaps, True]), strict=True))


def _outermost_folds(context: Context) -> _Folds:
    return context.cached(Cached.FOLDS, context.session.run) or {}


def _folds_of_passes(context: Context) -> _Folds:
    """Those that were made inside the passes around this step."""
    folds: _Folds = {}
    for level in context.passes_around():
        folds = level.folds | folds
    return folds


def carried_by(context: Context, body: bytes) -> FoldedBatches:
    """The folds that a body holds whole."""
    folds, current = _folds_of_passes(context), context.current
    if current is None:
        folds = _outermost_folds(context)
    elif current.batch.count == 1 and context.scope.dialect.reshapes_folds:
        smallest = context.cached(Cached.FOLDS, f"{context.session.run} smallest") or 0
        if 0 < smallest <= 2 * len(body):  # Most writes of a loop are too small to be worth a search.
            folds |= _outermost_folds(context)
    if not folds:
        return []
    if all(fold.content != body for fold, _ in folds.values()):
        body = gunzipped(body) or body
    sent = _Comparable(context, body)
    return [(loop, runs) for (loop, _), (fold, runs) in folds.items() if sent.holds(fold)]


def records_carried_by(context: Context, write: WriteEntry) -> int:
    """How many records are in the one fold that a write outside any loop carries, or 0."""
    if write.loop or not write.carries or any(each != write.carries[0] for each in write.carries):
        return 0
    return len(places_in(context.session.journal, *write.carries[0]))


def taken_up_by(context: Context, source: Source) -> tuple[FoldedBatches, bool]:
    """The fold whose records a later loop reads, if there is one, and whether it surely reads them all."""
    at_hand = _folds_of_passes(context) if context.current else _outermost_folds(context)
    folds = [(loop, *found) for (loop, _), found in at_hand.items() if loop != context.address]
    document = getattr(source, "document", None)
    values = source.at_hand() if isinstance(source, ValuesSource) else None
    is_list = values is not None
    if folds and isinstance(document, Document) and document.path is None:
        read = _Comparable(context, document.content)
    elif folds and values is not None and context.scope.dialect.reshapes_folds:
        read = _Comparable(context, _listed(values))
    else:
        return [], False
    for loop, fold, runs in reversed(folds):  # The latest hands its outcomes on to those that it took up.
        if read.equals(fold) or (not is_list and len(fold.bare) >= _TELLING and fold.bare in read.bare):
            return [(loop, runs)], is_list
    return [], False
