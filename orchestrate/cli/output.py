"""Printing text, tables and problems safely to a terminal."""

from __future__ import annotations

import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, repeat
from typing import TypeVar

import click

from orchestrate.errors import Problem
from orchestrate.portions import in_portions

T = TypeVar("T")
_COLOURS = {"succeeded": "green", "paused": "yellow", "running": "yellow", "warning": "yellow"}


def printable(text: str) -> str:
    """Escape control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def indented(text: str) -> str:
    """Set in each line but the first, so that no text from the data starts a line of its own."""
    return printable(text).replace("\n", "\n  ")


def coloured(word: str) -> str:
    return word if os.environ.get("NO_COLOR") else click.style(word, fg=_COLOURS.get(word, "red"), bold=True)


def say(text: str = "") -> None:
    click.echo(printable(text))


def in_pieces(values: Iterable[T]) -> Iterator[list[T]]:
    return in_portions(values, 1000)


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print a table, with numbers to the right and empty columns left out."""
    columns, pieces = [_Column(name) for name in heading], []
    for some in in_pieces(rows):  # The rows wait compressed until the widths are known.
        texts = [column.take(cells) for column, cells in zip(columns, zip(*some, strict=True), strict=False)]
        pieces.append(zlib.compress("\t".join(texts).encode(errors="surrogatepass"), 1))
    for piece in chain(
        ["\t".join(heading)], (zlib.decompress(each).decode(errors="surrogatepass") for each in pieces)
    ):
        shown = (
            each.aligned(text) for each, text in zip(columns, piece.split("\t"), strict=False) if each.width
        )
        if lines := [indent + "  ".join(line).rstrip() for line in zip(*shown, strict=True)]:
            say("\n".join(lines))


class _Column:
    def __init__(self, name: str) -> None:
        self._name, self._is_number, self.width = name, True, 0

    def take(self, cells: Sequence[object]) -> str:
        """Make room for these cells, and give their texts, a line for each."""
        texts = [
            f"{cell:,}" if isinstance(cell, int) else " ".join(str(cell or "").split()) for cell in cells
        ]
        self.width = max(self.width, *map(len, texts))
        self._is_number = self._is_number and bool(re.fullmatch(r"[-\d,.…]*", "".join(texts)))
        return "\n".join(texts)

    def aligned(self, lines: str) -> Iterator[str]:
        pad = str.rjust if self._is_number else str.ljust
        return map(pad, lines.split("\n"), repeat(max(self.width, len(self._name))))


def print_problems(warnings: Iterable[Problem], errors: Iterable[Problem]) -> None:
    # From the arguments themselves, since these may be what is wrong.
    logs_as_json = "--log=json" in sys.argv or ("--log", "json") in pairwise(sys.argv)
    for label, problems in (("warning", warnings), ("error", errors)):
        for problem in problems:
            plain = f"{coloured(label)}: {indented(problem.message)}"
            click.echo(json.dumps({"level": label, **problem._asdict()}) if logs_as_json else plain, err=True)
