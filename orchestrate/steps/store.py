"""The store step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from typing import Any

from orchestrate.batching import Batch
from orchestrate.data import Document, source_of, to_text
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.ledger.entries import LogEntry
from orchestrate.options import EXPRESSION, FLAG, TEMPLATE, option
from orchestrate.steps.template import as_document


class Store(Step, keyword="store"):
    """Keep a document with the run, or in `--out`. A parent sees it among its child's `documents`."""

    is_quiet = True

    document = option(EXPRESSION, "What to store.", None)
    logs = option(FLAG, "Instead of `document`: each log file written so far, under its own name.", False)
    title = option(
        TEMPLATE, "Its file name. By default the step's name, or `batch-00001.xml` for a batch.", None
    )
    labels = option(EXPRESSION, "A label, or a list of them, by which a parent can pick it out.", None)
    attach = option(EXPRESSION, "Whether a parent sees it at all. It does unless this is false.", None)

    def mistakes(self) -> Iterator[str]:
        if self.logs == (self.document is not None):
            yield "give one of document, logs."
        if self.logs and self.title:
            yield "each log file is stored under its own name. Remove title."

    def output_names(self) -> Set[str] | None:
        return set() if self.logs else {"title", "id"}

    def run(self, context: Context) -> Mapping[str, Any]:
        if self.document is None:
            for number, (title, log) in enumerate(_log_files(context), 1):
                self._keep(context, f"{context.address}/{number}", title, log)
            return {}
        value = self.document.evaluate(context.scope)
        document = as_document(value)
        stem = f"batch-{value.number:05}" if isinstance(value, Batch) else self.name
        title = self.title.render(context.scope, "text") if self.title else stem + document.extension
        self._keep(context, context.address, title, document)
        return {"title": title, "id": f"{context.session.run}:{context.address}"}

    def _keep(self, context: Context, address: str, title: str, document: Document) -> None:
        scope = context.scope
        labels = [to_text(label) for label in source_of(self.labels.evaluate(scope))] if self.labels else []
        context.effects.store(address, title, document.content, labels, context.write_follows)
        if context.gathered.documents is not None and (self.attach is None or self.attach.holds(scope)):
            context.gathered.documents.append(document.relabelled(name=title, labels=labels))


def _log_files(context: Context) -> Iterator[tuple[str, Document]]:
    for name in sorted({row.log for row in context.session.journal.find(LogEntry) if row.log}):
        if (log := context.scope.names["logs"](name)).size:
            yield name if "." in name else f"{name}.csv", log
