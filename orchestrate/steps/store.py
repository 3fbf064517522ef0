"""The store step."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import Any

from orchestrate.batching import Batch
from orchestrate.data import source_of, to_text
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.options import EXPRESSION, TEMPLATE, option
from orchestrate.steps.template import as_document


class Store(Step, keyword="store"):
    """Keep a document with the run, or in `--out`. A parent sees it among its child's `documents`."""

    document = option(EXPRESSION, "What to store.")
    title = option(
        TEMPLATE, "Its file name. By default the step's name, or `batch-00001.xml` for a batch.", None
    )
    labels = option(EXPRESSION, "A label, or a list of them, by which a parent can pick it out.", None)
    attach = option(EXPRESSION, "Whether a parent sees it at all. It does unless this is false.", None)

    def output_names(self) -> Set[str] | None:
        return {"title", "id"}

    def run(self, context: Context) -> Mapping[str, Any]:
        session, scope = context.session, context.scope
        value = self.document.evaluate(scope)
        document = as_document(value)
        stem = f"batch-{value.number:05}" if isinstance(value, Batch) else self.name
        title = self.title.render(scope, "text") if self.title else stem + document.extension
        labels = [to_text(label) for label in source_of(self.labels.evaluate(scope))] if self.labels else []
        if not context.muted:
            content = (
                session.clients.masked(document.content) if session.outbox.is_private() else document.content
            )
            session.outbox.store(context.address, title, content, labels)
        if context.gathered.documents is not None and (self.attach is None or self.attach.holds(scope)):
            context.gathered.documents.append(document.relabelled(name=title, labels=labels))
        return {"title": title, "id": f"{session.run}:{context.address}"}
