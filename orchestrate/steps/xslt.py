"""The xslt step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrate.batching import Batch
from orchestrate.data import Document, recoded
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import OrchestrateError
from orchestrate.options import EXPRESSION, PATH, many, named, option, report
from orchestrate.steps.template import FORMAT, as_document

if TYPE_CHECKING:
    from orchestrate.data.xml.stylesheet import Stylesheet


class Xslt(Step, keyword="xslt"):
    """Transform XML with a stylesheet. The result is the output `message`; `notes` has each xsl:message."""

    is_quiet = True

    stylesheet = option(PATH, "The XSLT file. Versions 2.0 and 3.0 need the extra `xslt`.")
    document = option(EXPRESSION, "The XML to transform: a document or a batch.")
    parameters = option(named(EXPRESSION), "Values for the stylesheet's own parameters.", {})
    files = option(many(PATH), "Every other file that it includes or reads.", [])
    format = option(FORMAT, "The result's format, if not that of its `xsl:output`.", None)

    @cached_property
    def _stylesheet(self) -> Stylesheet:
        from orchestrate.data.xml.stylesheet import Stylesheet

        return Stylesheet(self.stylesheet, self.files)

    def mistakes(self) -> Iterator[str]:
        try:
            yield from self._stylesheet.unknown_parameters(list(self.parameters))
        except OrchestrateError as error:
            report(error)

    def output_names(self) -> Set[str] | None:
        return {"message", "notes"}

    def run(self, context: Context) -> Mapping[str, Any]:
        scope, stylesheet = context.scope, self._stylesheet
        values = {name: value.evaluate(scope) for name, value in self.parameters.items()}
        values = {
            name: value.document if isinstance(value, Batch) else value for name, value in values.items()
        }
        content, notes = stylesheet.transform(as_document(self.document.evaluate(scope)), values)
        result = Document(content, self.format or stylesheet.format)
        if (stylesheet.encoding or "UTF-8").upper() != "UTF-8":
            result = recoded(result, stylesheet.encoding, None)
        return {"message": result, "notes": notes}
