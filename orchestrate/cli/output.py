"""Printing text, tables and problems safely to a terminal."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

import click

from orchestrate.errors import Problem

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


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print a table, with numbers to the right and empty columns left out."""
    cells = zip(*rows, strict=True)
    columns = [_column(name, column) for name, column in zip(heading, cells, strict=False)]
    lines = (indent + "  ".join(line).rstrip() for line in zip(*filter(None, columns), strict=True))
    while some := list(islice(lines, 1000)):
        say("\n".join(some))


def _column(name: str, cells: Sequence[object]) -> list[str]:
    texts = [f"{cell:,}" if isinstance(cell, int) else " ".join(str(cell or "").split()) for cell in cells]
    if not any(texts):
        return []
    width = max(map(len, [name, *texts]))
    is_number = re.fullmatch(r"[-\d,.…]*", "".join(texts))
    return [text.rjust(width) if is_number else text.ljust(width) for text in [name, *texts]]


def print_problems(warnings: Iterable[Problem], errors: Iterable[Problem]) -> None:
    # From the arguments themselves, since these may be what is wrong.
    logs_as_json = "--log=json" in sys.argv or ("--log", "json") in pairwise(sys.argv)
    for label, problems in (("warning", warnings), ("error", errors)):
        for problem in problems:
            plain = f"{coloured(label)}: {indented(problem.message)}"
            click.echo(json.dumps({"level": label, **problem._asdict()}) if logs_as_json else plain, err=True)
