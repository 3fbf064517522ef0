"""Where each hole of a template stands in a format, found by reading the template's own text."""

from __future__ import annotations

import re
from typing import NamedTuple

from orchestrate.data import commonest_separator
from orchestrate.errors import FlowError, Place
from orchestrate.expressions import escaping
from orchestrate.expressions.escaping import Escaper
from orchestrate.expressions.evaluation import Local, Term
from orchestrate.expressions.templates.parser import Each, Hole, Pieces, Text, With
from orchestrate.expressions.usage import Usage

# For each format and state, the marks that lead to another state. The first state is the start.
_STATES: dict[str, dict[str, dict[str, str]]] = {
    "xml": {
        "text": {"<![CDATA[": "cdata", "<!--": "comment", "<?": "instruction", "</": "tag", "<": "tag"},
        "tag": {'"': '"', "'": "'", "/>": "text", ">": "text"},
        '"': {'"': "tag"},
        "'": {"'": "tag"},
        "cdata": {"]]>": "text"},
        "comment": {"-->": "text"},
        "instruction": {"?>": "text"},
    },
    "json": {"value": {'"': "string"}, "string": {"\\\\": "string", '\\"': "string", '"': "value"}},
    "csv": {"bare": {'"': "quoted"}, "quoted": {'"': "bare"}},
    "url": {"path": {"?": "query"}, "query": {}},
    "form": {"query": {}},
}
_ESCAPERS: dict[str, Escaper] = {
    "text": escaping.XmlText(),
    '"': escaping.XmlAttribute('"'),
    "'": escaping.XmlAttribute("\"'"),
    "cdata": escaping.XmlCdata(),
    "value": escaping.JsonValue(),
    "string": escaping.JsonString(),
    "quoted": escaping.CsvQuoted(),
    "path": escaping.UrlPath(),
    "query": escaping.UrlPart(),
    "header": escaping.OneLine(),
}
_DEPTH_CHANGE = {"<": 1, "</": -1, "/>": -1}


class Placed(NamedTuple):
    """A node of the template with its escaper, if it is a hole, or its placed bodies, if it is a block."""

    node: Term
    escaper: Escaper
    bodies: tuple[list[Placed], ...] = ()


class HoleLayout:
    def __init__(self, tree: Term, format: str, escape: bool, place: Place | None) -> None:
        self.format, self.escape, self.place = "json" if format == "jsonl" else format, escape, place
        self.marks = _STATES.get(self.format, {}) if escape else {}
        self.state = next(iter(self.marks), "header" if format == "header" else "plain")
        self.is_safe = escape  # Until something is found that could break a well-formed skeleton.
        self.depth = self.lowest = 0
        self.before = ""  # The last character of the template's own text; "x" after a hole.
        self._record_locals: set[str] = set()  # The names that blocks have bound to what records hold.
        own_text = "".join(node.text for node in tree.walk() if isinstance(node, Text))
        self.separator = commonest_separator(own_text)
        self.parts = self._run(tree, "")

    def _run(self, run: Term, after: str) -> list[Placed]:
        """Place a body. `after` is the text that follows it: "" at the very end, "x" if it is not known."""
        placed = []
        nodes = [*run.parts, Text(after)]
        for at, node in enumerate(run.parts, 1):
            ahead = following.text if isinstance(following := nodes[at], Text) else "x"
            if isinstance(node, Text):
                self._read(node.text)
                placed.append(Placed(node, Escaper()))
            elif isinstance(node, Hole):
                placed.append(Placed(node, self._escaper(node, ahead)))
                self.before = "x"
            else:
                placed.append(Placed(node, Escaper(), self._bodies(node, ahead)))
        return placed

    def _read(self, text: str) -> None:
        self.before, at = text[-1], 0
        while marks := self.marks.get(self.state):
            found = re.compile("|".join(map(re.escape, marks))).search(text, at)
            if not found:
                break
            self.state, at = marks[found[0]], found.end()
            self.depth += _DEPTH_CHANGE.get(found[0], 0)
            self.lowest = min(self.lowest, self.depth)

    def _bodies(self, block: Term, ahead: str) -> tuple[list[Placed], ...]:
        if isinstance(block, With | Each):
            bound = zip(block.keys, block.parts, strict=False)
            self._record_locals.update([key for key, value in bound if self._reads_records(value)])
        if isinstance(block, With):
            return (self._run(block.parts[-1], ahead),)
        state, before, depth, lowest = self.state, self.before, self.depth, self.lowest
        bodies, states, befores = [], set(), set()
        repeats = isinstance(block, Each)
        for body in (block.parts[1], Pieces()) if repeats else block.parts[1:]:  # A repeat may run no times.
            self.state, self.before, self.lowest = state, before, depth
            bodies.append(self._run(body, "x" if repeats else ahead))
            self.is_safe &= state == "text" and self.lowest == self.depth == depth
            states.add(self.state)
            befores.add(self.before)
        self.is_safe &= not bodies[1]  # The skeleton shows only the first.
        if len(states) > 1 and self.format != "url":
            raise FlowError(
                "a block opens a quote or a tag that it does not close, so what follows cannot be escaped. "
                "Put the whole quoted text or tag inside the block.",
                self.place,
            )
        self.before = befores.pop() if len(befores) == 1 or all(map(self._is_edge, befores)) else "x"
        self.lowest = min(lowest, self.lowest)
        return tuple(bodies)

    def _reads_records(self, value: Term) -> bool:
        if any(isinstance(node, Local) and node.name in self._record_locals for node in value.walk()):
            return True
        return any("item" in path or _starts_at_a_batch(path) for path in Usage(value).paths)

    def _is_edge(self, character: str) -> bool:
        return character in ("", self.separator, "\n", "\r")

    def _escaper(self, hole: Hole, ahead: str) -> Escaper:
        is_raw = Usage(hole).uses("raw")
        if is_raw or self.state == "cdata" or ahead.startswith((">", "]>")):
            self.is_safe = False
        if self.state == "bare":
            return escaping.CsvCell(self.separator, self._is_edge(self.before) and self._is_edge(ahead[:1]))
        if self.state in ("path", "query") and not self.before and not self._reads_records(hole):
            # The flow's own base address, slashes and all, or its own form.
            return escaping.UrlStart() if self.format == "url" else _ESCAPERS["header"]
        if self.format == "url" and not self.escape and not Usage(hole).is_constant:
            return escaping.UnescapedInUrl(is_first=not self.before)
        if self.state in ("tag", "comment", "instruction"):
            if not is_raw:
                raise FlowError(
                    f"{{{{{hole.parts[0].source}}}}} stands in an XML {self.state}, "
                    "where it cannot be escaped. "
                    "Move it to an element's text or a quoted attribute, or vouch for it with .raw().",
                    self.place,
                )
            return escaping.RawOnly()
        return _ESCAPERS.get(self.state) or escaping.Unescaped(self.format)


def _starts_at_a_batch(path: tuple[str, ...]) -> bool:
    return (path[2:3] if path[0] == "data" else path[:1]) == ("batch",)


def skeleton(parts: list[Placed]) -> str:
    """The template's own text, with a harmless value in each hole and each block taken once."""
    return "".join(
        node.text if isinstance(node, Text) else skeleton(bodies[0]) if bodies else escaper.placeholder
        for node, escaper, bodies in parts
    )
