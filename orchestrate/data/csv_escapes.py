"""CSV in which an escape character, and not a second quote, marks a quote inside a quoted cell.

The escape counts only where it leads up to a quote, so that the usual one, /, leaves dates and URLs alone.
"""

from __future__ import annotations

import re


def escaped_cell(text: str, quote: str, escape: str) -> str:
    """The text between quotes."""
    marks = rf"((?:{re.escape(escape)})*)({re.escape(quote)}|\Z)"
    return quote + re.sub(marks, lambda m: 2 * m[1] + (m[2] and escape + quote), text) + quote


def with_doubled_quotes(table: str, separator: str, quote: str, escape: str) -> str:
    """The same table in standard CSV."""
    s, q, e = map(re.escape, (separator, quote, escape))
    cell = rf"(?<![^{s}\r\n]){q}(?:[^{q}{e}]|{e}[{q}{e}]?+|{q}{q})*+{q}"

    def standard(run: re.Match[str]) -> str:
        pairs, is_escaped = divmod(len(run[1]), 2)
        return escape * pairs + quote * (1 + is_escaped)

    return re.sub(cell, lambda found: re.sub(rf"(?<!{e})({e}++){q}", standard, found[0]), table)
