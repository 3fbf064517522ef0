"""Which records of earlier folds a write carries, or a later loop takes up."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

from orchestrate import lazy
from orchestrate.data import Document, Source, to_text
from orchestrate.data.objects import ValuesSource
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached
from orchestrate.errors import OrchestrateError

Carried = list[tuple[str, list[tuple[int, int]]]]  # Each loop, with runs of batches from first to last.
_BLANKS = b" \t\r\n"
_ESCAPES = {b"&lt;": b"<", b"&gt;": b">", b"&quot;": b'"', b'\\"': b'"', b"\\n": b" ", b"&amp;": b"&"}
_MARKUP = lazy.pattern(rb'(?:<[^<>]*>|"[^"<>]*"\s*:|[^\w\x80-\xff])+')  # Tags, JSON's keys and punctuation.
_TELLING = 8  # Fewer bytes of values, such as one small number, may be in a body by chance.


class _Carried:
    """A fold, a body or a source. An export reshapes its folds, so there their values are compared too."""

    def __init__(self, context: Context, content: bytes) -> None:
        self.content, self._by_values = content, context.scope.dialect.is_hosted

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

    def holds(self, fold: _Carried) -> bool:
        if fold.bare and fold.bare in self.bare:
            return True
        if not (fold.values and self._by_values):
            return False
        is_long_enough = len(self.bare) > len(fold.content)
        return fold.values in self.values or (is_long_enough and b64encode(fold.content) in self.bare)

    def equals(self, fold: _Carried) -> bool:
        return self.content == fold.content or bool(fold.values and fold.values == self.values)


def _listed(members: Iterable[Any]) -> bytes:
    """Members that have no text, such as nulls, cannot be looked for in a body."""
    texts = []
    for each in members:
        with suppress(OrchestrateError):
            texts.append(each.content if isinstance(each, Document) else to_text(each).encode())
    return b'["%s"]' % b'", "'.join(texts)


def note_fold(context: Context, name: str, fold: Document | list[Any], batches: Sequence[int]) -> None:
    """Remember a loop's aggregate, and the batches that went into it."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(set(batches))), lambda pair: pair[1] - pair[0]))
    content = _Carried(context, fold.content if isinstance(fold, Document) else _listed(fold))
    folds = _folds(context) | {(context.address, name): (content, [(run[0][1], run[-1][1]) for run in runs])}
    context.cache(Cached.FOLDS, context.session.run, folds)
    smallest = min(len(each.content) for each, _ in folds.values())
    context.cache(Cached.FOLDS, f"{context.session.run} smallest", smallest)


def _folds(context: Context) -> dict[tuple[str, str], tuple[_Carried, list[tuple[int, int]]]]:
    return context.cached(Cached.FOLDS, context.session.run) or {}


def smallest_fold(context: Context) -> int:
    """The bytes of the smallest fold so far, or 0."""
    return context.cached(Cached.FOLDS, f"{context.session.run} smallest") or 0


def carried_by(context: Context, body: bytes) -> Carried:
    """A count or a total that is made from a fold does not carry its records, so the whole must be there."""
    if context.current is not None:  # Most writes of a loop are too small to be worth a search.
        if context.current.batch.count > 1 or not context.scope.dialect.is_hosted:
            return []
        if not 0 < smallest_fold(context) <= 2 * len(body):
            return []
    if not (folds := _folds(context)):
        return []
    if body.startswith(b"\x1f\x8b") and all(fold.content != body for fold, _ in folds.values()):
        with suppress(OSError, EOFError):  # It only starts as gzip does.
            body = gzip.decompress(body)
    sent = _Carried(context, body)
    return [(loop, runs) for (loop, _), (fold, runs) in folds.items() if sent.holds(fold)]


def taken_up_by(context: Context, source: Source) -> tuple[Carried, bool]:
    """The fold whose records a later loop reads, if there is one, and whether it surely reads them all."""
    folds = [(loop, *found) for (loop, _), found in _folds(context).items() if loop != context.address]
    document = getattr(source, "document", None)
    values = source.at_hand() if isinstance(source, ValuesSource) else None
    is_list = values is not None
    if folds and isinstance(document, Document) and document.path is None:
        read = _Carried(context, document.content)
    elif folds and values is not None and context.scope.dialect.is_hosted:
        read = _Carried(context, _listed(values))
    else:
        return [], False
    for loop, fold, runs in reversed(folds):  # The latest hands its outcomes on to those that it took up.
        if read.equals(fold) or (not is_list and len(fold.bare) >= _TELLING and fold.bare in read.bare):
            return [(loop, runs)], is_list
    return [], False
