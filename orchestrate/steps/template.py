"""The template step, and how any step makes a document."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from typing import Any

from orchestrate import expressions
from orchestrate.batching import Batch
from orchestrate.data import Document, Source, evident_format, source_of, to_json, to_text
from orchestrate.data.convert import markups_of
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.expressions.copying import copies_by_function, copies_by_template
from orchestrate.expressions.evaluation import Term
from orchestrate.expressions.passes import Messages, Passes, StepColumns
from orchestrate.options import TEMPLATE, choice, option

FORMAT = choice("xml", "json", "csv", "text")


def rendered(template: expressions.TextTemplate, format: str | None, context: Context) -> Document:
    """The format decides the escaping, so text that is plainly XML or JSON is treated as such."""
    format = format or template_format(template)
    return Document(template.render(context.scope, format), format)


def template_format(template: expressions.TextTemplate) -> str:
    """That of its file, or else what its text starts like."""
    source = template.source
    return template.format or (isinstance(source, str) and evident_format(source, is_template=True)) or "text"


def labels_in(labels: expressions.Expression, context: Context) -> list[str]:
    return [to_text(label) for label in source_of(labels.evaluate(context.scope))]


def as_document(value: Any) -> Document:
    """A batch stands for its body, a list or a mapping for its JSON, and anything else for its text."""
    if isinstance(value, Document):
        return value
    if isinstance(value, Batch):
        return value.document
    if isinstance(value, bytes):
        return Document(value, "binary")
    is_structured = isinstance(value, Mapping | list | tuple | Source)
    return Document(to_json(value), "json") if is_structured else Document(to_text(value), "text")


class Template(Step, keyword="template"):
    """Fill in a template. The document is the output `message`."""

    is_quiet = only_computes = True

    text = option(TEMPLATE, "The template.")
    format = option(
        FORMAT, "Its format, if not evident from its file's extension or its first character.", None
    )

    def output_names(self) -> Set[str] | None:
        return {"message"}

    def made_by(self, output: str) -> Term | None:
        return None if self.on_error else self.text.tree

    def run(self, context: Context) -> Mapping[str, Any]:
        scope, format, written = context.scope, self.format or template_format(self.text), list[Any]()
        message = Document(self.text.render(scope, format, written), format)
        if callable(function := self.text.source):
            message._copies = copies_by_function(function, scope)
        else:
            message._copies = copies_by_template(written, scope)
        return {"message": message}

    def compute(self, passes: Passes) -> StepColumns:
        format = self.format or template_format(self.text)
        texts = passes.checked(self.text.render_columns(passes, format))
        if passes.alone:
            texts = [text if isinstance(text, bytes) else b"" for text in texts]
        return {"message": Messages(texts, format, self._plain_skeleton(format, passes))}

    def _plain_skeleton(self, format: str, passes: Passes) -> bytes:
        text = self.text
        if format != "xml" or not (passes.scope.dialect.escapes and text.is_safe_markup(format)):
            return b""
        # A block, or a hole that XML itself reads.
        if re.search(r'\{\{\W*#|xml[\w:]*="[^"]*\{\{', text.source):
            return b""
        skeleton = text.skeleton(format).encode()
        return skeleton if markups_of([skeleton], format, format) == [skeleton] else b""
