"""Which records of earlier folds a write outside any loop carries, or a later loop takes up."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from orchestrate.data import Document, Source
from orchestrate.engine.context import Context
from orchestrate.engine.control import Cached

Carried = list[tuple[str, list[tuple[int, int]]]]  # Each loop, with runs of batches from first to last.
_BLANKS = b" \t\r\n"


def note_fold(context: Context, name: str, fold: Document, batches: Sequence[int]) -> None:
    """Remember a loop's aggregate, and the batches that went into it."""
    runs = (list(run) for _, run in groupby(enumerate(sorted(set(batches))), lambda pair: pair[1] - pair[0]))
    folds = context.cached(Cached.FOLDS, context.session.run) or {}
    folds[context.address, name] = fold.content, [(run[0][1], run[-1][1]) for run in runs]
    context.cache(Cached.FOLDS, context.session.run, folds)


def carried_by(context: Context, body: bytes) -> Carried:
    """A count or a total that is made from a fold does not carry its records, so the whole must be there."""
    if not (folds := context.cached(Cached.FOLDS, context.session.run)):
        return []
    sent = body.translate(None, _BLANKS)
    return [
        (loop, runs)
        for (loop, _), (content, runs) in folds.items()
        if (bare := _less_declaration(content).translate(None, _BLANKS)) and bare in sent
    ]


def taken_up_by(context: Context, source: Source) -> Carried:
    """The fold whose records a later loop reads, if its source is one."""
    document, folds = getattr(source, "document", None), context.cached(Cached.FOLDS, context.session.run)
    if not (folds and isinstance(document, Document) and document.path is None):
        return []
    found = ((loop, runs) for (loop, _), (content, runs) in folds.items() if content == document.content)
    return [each for each in found if each[0] != context.address][:1]


def _less_declaration(content: bytes) -> bytes:
    return content.partition(b"?>")[2] if content.startswith(b"<?xml") else content
