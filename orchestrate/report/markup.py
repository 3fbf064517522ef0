"""Building HTML in which a string is always text, and wording times and outcomes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from html import escape

# Control characters, and those that turn the direction of the text after them.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Html(str):
    """Markup that is ready to go into the page."""


def html(*contents: object) -> Html:
    """Join contents: text is escaped, numbers get separators, iterables are flattened, None is left out."""
    return Html("".join(map(_markup, contents)))


def _markup(content: object) -> str:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return escape(_UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", content))
    if isinstance(content, Iterable):
        return html(*content)
    if isinstance(content, Decimal):
        return amount(content)
    return "" if content is None else f"{content:,}"


def tag(name: str, *contents: object, **attributes: str | float) -> Html:
    """Make an element. Its classes follow its name, as in `tag("p.note.wide", "text")`."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    written = "".join(
        f' {key.replace("_", "-")}="{_markup(value) if isinstance(value, str) else round(value, 1)}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{written}>{html(*contents)}</{name}>")


def prose(message: str) -> Html:
    """A message, with what it quotes in backticks set as code."""
    pieces = re.split(r"`([^`\n]+)`", message)
    return html(tag("code", piece) if at % 2 else piece for at, piece in enumerate(pieces))


def amount(number: Decimal) -> str:
    return f"{number:,f}"


def badge(outcome: str) -> Html:
    return tag(f"span.badge.{outcome}", words(outcome))


def table(heading: Sequence[str], rows: Sequence[Sequence[object]], most: int | None = None) -> Html:
    """Make a table, with numbers to the right and empty columns left out."""
    shown = rows[:most]
    columns = {
        at: ".number"
        if heading[at] == "Amount" or any(isinstance(row[at], int | Decimal) for row in shown)
        else ""
        for at in range(len(heading))
        if any(row[at] not in (None, "") for row in shown)
    }
    head = tag("tr", (tag(f"th{kind}", heading[at], scope="col") for at, kind in columns.items()))
    body = (
        tag("tr", (tag(f"td{kind}", row[at], data_label=heading[at]) for at, kind in columns.items()))
        for row in shown
    )
    rest = tag("p.note", len(shown), " of ", len(rows), " are shown.") if len(shown) < len(rows) else None
    return html(tag("div.scroll", tag("table", tag("thead", head), tag("tbody", body))), rest)


def folded(title: str, *contents: object) -> Html:
    return tag("details", tag("summary", title), *contents)


def moment(seconds: float, precision: str = "seconds") -> str:
    """Write a time in UTC."""
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None).isoformat(" ", precision)


def duration(seconds: float) -> str:
    if 0 < seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def words(outcome: str) -> str:
    return outcome.replace("_", " ")
