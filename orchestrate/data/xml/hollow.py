"""A document with its records emptied, which is far quicker to read for what stands around them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from orchestrate.data.xml.steps import PathStep

_ENDS_OF_ASIDES = (b"-->", b"]]>", b"?>")


def can_be_emptied(steps: list[PathStep]) -> bool:
    """Whether a record is told by its tag and its ancestors', and none of those can have its name."""
    *above, last = steps
    is_plain = not last.predicates and all(step.axis != "//" and "*" not in step.name for step in steps)
    return is_plain and bool(above) and all(step.local_name != last.local_name for step in above)


def start_tag(name: str) -> re.Pattern[bytes]:
    """For this local name, with any prefix."""
    return re.compile(rb"<((?:[^\s<>/:!?]++:)?%b)[\s/>]" % re.escape(name.encode()))


def hollowed(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Empty each plain element of this local name. One that is left whole costs only time."""
    attributes = rb"""(?:\s++(?!xmlns)[^\s=/>]++\s*+=\s*+(?:"[^"]*+"|'[^']*+'))*+\s*+"""
    element, empty, has_asides = None, b"", False
    for number, block in enumerate(blocks):
        if element is None and (first := start_tag(name).search(block)):
            own, empty = re.escape(first[1]), b"<%b/>" % first[1]
            content = rb"[^<]*+(?:<(?![!?]|/?%b[\s/>])[^<]*+)*+" % own
            element = re.compile(rb"<%b%b>%b</%b>\s*+" % (own, attributes, content, own))
        marks = block if number else re.sub(rb"\A<\?xml\s[^>]*>", b"", block)
        has_asides = has_asides or b"!" in marks or b"?" in marks
        # What looks like a start tag may stand in a comment, whose end would then be lost.
        is_safe = not (has_asides and any(end in marks for end in _ENDS_OF_ASIDES))
        yield element.sub(empty, block) if element and is_safe else block
