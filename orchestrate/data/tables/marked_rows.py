"""Picking, at little cost, the few rows of a chunk that could be totals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from operator import ne

from orchestrate.data.source import Chunk, Field, JoinedTexts
from orchestrate.data.tables.margins import (
    Cells,
    column_of,
    holds_codes,
)
from orchestrate.data.tables.total_cells import (
    IS_AMOUNT,
    IS_ONLY_A_TOTAL,
    outweighs,
    says_total,
)

_STEMS = [stem.encode() for stem in ("tota", "sum", "gesamt", "ergebnis", "того", "計", "计")]
_NO_MARKS = bytes(set(range(256)) - set(b"\0@0123456789"))


class MarkedRows:
    """Picks the rows of a chunk that have a label such as "Total", or a large amount and no usual first cell.

    Searching every cell would cost as much as reading it. A total has no value of its own in the columns
    that tell records apart, so it is enough to look there for a label or a blank.
    """

    def __init__(self, sample: Sequence[Cells]) -> None:
        self._sample = sample

    @cached_property
    def _watched(self) -> list[tuple[int, bool, bool]]:
        """Each column, with whether a blank is odd in it, and whether a cell with no digit is."""
        sample, ranks = self._sample, {}
        for at in range(1, min(max(map(len, sample), default=0), 200)):
            cells = column_of(sample, at)
            ranks[at] = not all(map(IS_AMOUNT, cells)), all(cells), sum(map(ne, cells, cells[1:]))
        later = sorted(ranks, key=ranks.__getitem__, reverse=True)[:3]
        if later and ranks[later[0]] == (True, True, len(sample) - 1):
            del later[1:]
        first = 0, all(column_of(sample, 0)), holds_codes(sample, 0)
        return [first, *((at, ranks[at][1], False) for at in later)]

    def __call__(self, chunk: Chunk) -> list[tuple[Cells, Cells]]:
        """Each with the row above it."""
        marked: dict[int, Cells] = {}
        for column, blanks, ids in self._watched:
            labelled, odd = _marked_positions(chunk, Field.named(f"column_{column + 1}"), blanks, ids)
            may_be_large = () if column else odd[:20]
            for at, cells in zip(odd + labelled, _cells_at(chunk, odd + labelled), strict=True):
                has_a_label = _stems_in(" ".join(cells).lower().encode()) and says_total(cells)
                if has_a_label or (at in may_be_large and outweighs(cells, self._sample)):
                    marked[at] = cells
        above = _cells_at(chunk, [max(at - 1, 0) for at in marked])
        if 0 in marked:  # The row above is in another chunk, and may have all of its cells but a label.
            labels = [bool(IS_ONLY_A_TOTAL(cell.strip(" \t*:"))) for cell in marked[0]]
            guess = ["" if is_one else cell for cell, is_one in zip(marked[0], labels, strict=True)]
            above[list(marked).index(0)] = guess if any(labels) or not self._sample else self._sample[-1]
        return list(zip(marked.values(), above, strict=True))


def _cells_at(chunk: Chunk, positions: list[int]) -> list[Cells]:
    return [row.cells for row in chunk.records_at(positions)] if positions else []


def _marked_positions(chunk: Chunk, column: Field, blanks: bool, ids: bool) -> tuple[list[int], list[int]]:
    """Where a cell may be a label, and where it is odd. Most chunks have neither, which is quick to tell."""
    if (texts := chunk.joined(column)) is None:
        texts = "\0".join(str(cell).replace("\0", " ") for cell in chunk.column(column)).encode()
    blanks = blanks and (ids or not (isinstance(texts, JoinedTexts) and all(texts.texts)))
    texts = texts.lower()
    labelled = [at for stem in _stems_in(texts) for at, cell in enumerate(texts.split(b"\0")) if stem in cell]
    texts = texts.translate(None, _NO_MARKS) if blanks and ids else texts
    if blanks and (b"\0\0" in texts or texts[:1] in b"\0" or texts[-1:] in b"\0"):
        return labelled, [at for at, cell in enumerate(texts.split(b"\0")) if not cell]
    return labelled, []


def _stems_in(lowered: bytes) -> list[bytes]:
    return [stem for stem in _STEMS if all(map(lowered.__contains__, stem)) and stem in lowered]
