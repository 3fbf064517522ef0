"""Rewriting an export's expressions and templates, where our steps name their outputs otherwise."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from orchestrate.expressions import Expression
from orchestrate.expressions.evaluation import Concatenation, Term, text_literal
from orchestrate.expressions.parser import Parser, literal
from orchestrate.expressions.templates.parser import TemplateParser

ANY_OUTPUT = "*"
_REFERENCE = re.compile(
    r"""data\s*\.\s*(\w+)\s*\.\s*(\w+)(?:\(\s*\))? | \w+\s*\(\s*"+(\w+)"+\s*,\s*"+([^"]+)"+\s*\)""",
    re.VERBOSE,
)
_PRINTED = re.compile(r"\s*(\}|\.\s*toString)")  # What follows a value that becomes text.


class Barred(NamedTuple):
    """A name that may not be read here."""

    reason: str


class _References(Parser):
    """Notes where each reference to an output stands, so that quoted text is never rewritten."""

    def __init__(self, text: str) -> None:
        super().__init__(text, None)
        self.found: list[re.Match[str]] = []
        self.whole()

    def named(self, name: str, start: int) -> Term:
        if name in ("data", "isDataDefined") and (found := _REFERENCE.match(self.text, start)):
            self.found.append(found)
        return super().named(name, start)


class _TemplateReferences(_References, TemplateParser):
    pass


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
            if not output.isidentifier():
                raise ValueError(f'the request\'s structure has no "{output}".')
            self.started[output] = None
            return f"inputs.{output}"
        return f"data.{step}.{self.outputs.get(step, {}).get(output, output)}"

    def rewritten(self, text: str, is_template: bool = False) -> str:
        pieces, at = [], 0
        for found in (_TemplateReferences if is_template else _References)(text).found:
            step, output = filter(None, found.groups())
            ours = self.output(step, output)
            if found[0].startswith("isDataDefined"):
                ours = f"{ours}.exists()"
            elif output == "processingError" and _PRINTED.match(text, found.end()):
                ours = f"{ours}.message"
            pieces += [text[at : found.start()], ours]
            at = found.end()
        return "".join([*pieces, text[at:]])


def outputs_read(steps: list[str], texts: Iterable[str], followed_by: str) -> set[str]:
    """The outputs of these steps that these texts seem to read, before text that fits a pattern."""
    follows = re.compile(followed_by)
    references = (
        list(filter(None, found.groups()))
        for text in texts
        for found in _REFERENCE.finditer(text)
        if follows.match(text, found.end())
    )
    return {output for name, output in references if name in steps}


def verbatim(text: str) -> str:
    """Text as a template."""
    return hole(literal(text)) if re.search(r"\{\{|\\|\{\Z", text) else text


def hole(source: str) -> str:
    return f"{{{{{source}}}}}"


def as_template(source: str) -> str:
    """The template that writes this expression's text: s"${"a"}${b}" becomes a{{b}}."""
    tree, pieces = Expression(source).tree, []
    for part in tree.parts if isinstance(tree, Concatenation) else [tree]:
        if (text := text_literal(part)) is not None:
            pieces.append(verbatim(text))
        elif inner := part.source:
            pieces.append(hole(f"({inner})" if inner.startswith("!") else inner))
        else:
            return hole(source)
    return "".join(pieces)


def is_interpolation(source: str) -> bool:
    return isinstance(Expression(source).tree, Concatenation)
