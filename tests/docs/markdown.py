"""The pieces that the generated pages are made of."""

import inspect
import re


def table(heading, rows):
    cells = [[re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row] for row in [heading, *rows]]
    cells.insert(1, ["---"] * len(heading))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) if len(cells) > 2 else ""


def link(title):
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def summary(thing):
    return " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].split()) if thing.__doc__ else ""
