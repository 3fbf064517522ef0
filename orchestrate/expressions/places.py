"""From a position in an expression or a template to its line and column in the file."""

from __future__ import annotations

from pathlib import Path

from orchestrate.errors import Place


def place_inside(start: Place | None, text: str, at: int) -> Place | None:
    """Where `text[at]` stands, for a text that begins at `start`; failing that, `start`.

    A file may indent, fold and escape the text, but all its other characters are there, in order.
    """
    if start is None or not text.strip():
        return start
    try:
        written = Path(start.file).read_text("utf-8-sig")
    except (OSError, ValueError):
        return start
    if not start.line and written.split() != text.split():  # Only a template's own file starts with it.
        return start
    lines_before = written.split("\n")[: max(start.line - 1, 0)]
    found = sum(len(line) + 1 for line in lines_before) + max(start.column - 1, 0) - 1
    for character in "".join(text[:at].split()) + text[at:].lstrip()[:1]:
        if (found := written.find(character, found + 1)) < 0:
            return start
    return Place(start.file, written.count("\n", 0, found) + 1, found - written.rfind("\n", 0, found))
