"""Rewriting an export's expressions and templates, where our steps name their outputs otherwise."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from orchestrate.expressions.blocks import TemplateParser
from orchestrate.expressions.nodes import Call, Joined, Node
from orchestrate.expressions.parser import Parser, text_literal

ANY_OUTPUT = "*"
_REFERENCE = re.compile(
    r"""data\s*\.\s*(\w+)\s*\.\s*(\w+)(?:\(\s*\))? | \w+\s*\(\s*"+(\w+)"+\s*,\s*"+([\w.]+)"+\s*\)""",
    re.VERBOSE,
)
_PRINTED = re.compile(r"\s*(\}|\.\s*toString)")  # What follows a value that becomes text.


class Barred(NamedTuple):
    """A name that may not be read here."""

    reason: str


class _Spans(Parser):
    """Notes where references and whole expressions stand, so that quoted text is never rewritten."""

    references: list[re.Match[str]]
    sources: dict[Node, str]
    tree: Node

    def named(self, name: str, start: int) -> Node:
        if name in ("data", "isDataDefined") and (found := _REFERENCE.match(self.text, start)):
            self.references.append(found)
        return super().named(name, start)

    def expression(self, lowest: int = 0) -> Node:
        start = self.at
        node = super().expression(lowest)
        self.sources[node] = self.text[start : self.at].strip()
        return node


class _TemplateSpans(_Spans, TemplateParser):
    pass


def _scanned(text: str, is_template: bool = False) -> _Spans:
    spans = (_TemplateSpans if is_template else _Spans)(text, None)
    spans.references, spans.sources = [], {}
    spans.tree = spans.whole()
    return spans


class Names:
    """What each `data.step.output` of one export is called in the flow."""

    def __init__(self) -> None:
        self.outputs: dict[str, dict[str, str]] = {}  # By step: what follows `data.step.` instead.
        self.started: dict[str, None] = {}  # What has been read from `data.start`.
        self._instead: dict[tuple[str, str], str | Barred] = {}

    @contextmanager
    def seeing(self, instead: Mapping[tuple[str, str], str | Barred]) -> Iterator[None]:
        """Inside, these expressions stand for these outputs."""
        outer, self._instead = self._instead, {**self._instead, **instead}
        try:
            yield
        finally:
            self._instead = outer

    def output(self, step: str, output: str) -> str:
        instead = self._instead.get((step, output)) or self._instead.get((step, ANY_OUTPUT))
        if isinstance(instead, Barred):
            raise ValueError(f"data.{step}.{output} {instead.reason}")
        if instead:
            return instead
        if step == "start":
            self.started[output] = None
            return f"inputs.{output}"
        return f"data.{step}.{self.outputs.get(step, {}).get(output, output)}"

    def rewritten(self, text: str, is_template: bool = False) -> str:
        pieces, at = [], 0
        for found in _scanned(text, is_template).references:
            step, output = filter(None, found.groups())
            ours = self.output(step, output)
            if found[0].startswith("isDataDefined"):
                ours = f"{ours}.exists()"
            elif output == "processingError" and _PRINTED.match(text, found.end()):
                ours = f"{ours}.message"
            pieces += [text[at : found.start()], ours]
            at = found.end()
        return "".join([*pieces, text[at:]])


def quoted(text: str) -> str:
    """Text as an expression."""
    return json.dumps(text, ensure_ascii=False)


def verbatim(text: str) -> str:
    """Text as a template."""
    return hole(quoted(text)) if re.search(r"\{\{|\\|\{\Z", text) else text


def hole(source: str) -> str:
    return f"{{{{{source}}}}}"


def as_template(source: str) -> str:
    """The template that writes this expression's text: s"${"a"}${b}" becomes a{{b}}."""
    parser, pieces = _scanned(source), []
    for part in parser.tree.parts if isinstance(parser.tree, Joined) else [parser.tree]:
        if (text := text_literal(part)) is not None:
            pieces.append(verbatim(text))
        elif part in parser.sources:
            inner = parser.sources[part]
            pieces.append(hole(f"({inner})" if inner.startswith("!") else inner))
        else:
            return hole(source)
    return "".join(pieces)


def calls_in(text: str, is_template: bool) -> Iterator[tuple[str, list[str]]]:
    """Each function that is called, with the source of its arguments."""
    parser = _scanned(text, is_template)
    for node in parser.tree.walk():
        if isinstance(node, Call):
            yield node.name, [parser.sources.get(argument, "null") for argument in node.arguments]


def is_interpolation(source: str) -> bool:
    return isinstance(_scanned(source).tree, Joined)
