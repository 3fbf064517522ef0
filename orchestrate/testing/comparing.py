"""Comparing what a test states with what it got, and wording the difference."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import indent

from orchestrate.data import to_text
from orchestrate.options import Options, many, option, place_of
from orchestrate.testing.contents import CONTENT, difference, excerpt, holds


class Expected(Options):
    def failure(self, name: str, what: str, detail: str) -> str:
        place = place_of(self.given.get(name)) or self.place
        return f"{place}: {what}: {detail}" if place else f"{what}: {detail}"

    def compare(self, name: str, actual: object, what: str = "") -> Iterator[str]:
        """Nothing, if the option is left out or agrees."""
        if (expected := getattr(self, name)) is not None and expected != actual:
            detail = f"expected {shown(expected)}, got {shown(actual)}."
            yield self.failure(name, f"{what}, {name}" if what else name, detail)


def shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, str):
        return f'"{value}"'
    return "none" if value is None else to_text(value)


def below(heading: str, text: str) -> str:
    return f"{heading}\n{indent(text or '(nothing)', '  ')}"


class Content(Expected):
    """What a body or a document must be or hold. XML and JSON are compared as such."""

    shorthand = "body"

    body = option(CONTENT, "All of it.", None)
    contains = option(many(CONTENT), "Texts, XML elements or JSON members that it holds.", [])
    lacks = option(many(CONTENT), "Texts, XML elements or JSON members that it does not hold.", [])

    def content_failures(self, content: bytes, what: str) -> Iterator[str]:
        if self.body is not None and (changes := difference(self.body, content)):
            yield self.failure("body", what, below("it differs.", changes))
        for name, wanted, verb in (("contains", True, "to hold"), ("lacks", False, "not to hold")):
            for fragment in getattr(self, name):
                if holds(content, fragment) != wanted:
                    heading = f"expected it {verb} {excerpt(fragment)}, got:"
                    yield self.failure(name, what, below(heading, excerpt(content, around=fragment)))
