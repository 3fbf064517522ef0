"""The store step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from typing import Any

from orchestrate.batching import Batch
from orchestrate.data import (
    LINE_ENDINGS,
    CsvWriter,
    Document,
    Source,
    fields_of_record,
    recoded,
    source_of,
    to_text,
    workbook,
)
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import EvaluationError
from orchestrate.ledger.entries import LogEntry
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    TEMPLATE,
    TEXT,
    Kind,
    Where,
    choice,
    named,
    option,
)
from orchestrate.steps.template import as_document


def _encoding(value: object) -> str:
    try:
        "".encode(name := TEXT.convert(value))
    except LookupError:
        raise ValueError(f'"{value}" is not an encoding. Try utf-8, utf-8-sig or cp1252.') from None
    return name


ENCODING = Kind("encoding", {"type": "string"}, _encoding)


_NO_WORKBOOK = Where(
    "on a file that is no workbook",
    lambda step, _: not (step.title and str(step.title.source).lower().endswith(".xlsx")),
)


class Store(Step, keyword="store"):
    """Keep a document with the run, or in `--out`. A parent sees it among its child's `documents`."""

    is_quiet = True

    document = option(EXPRESSION, "What to store.", None)
    logs = option(FLAG, "Instead of `document`: each log file written so far, under its own name.", False)
    title = option(
        TEMPLATE, "Its file name, if not the step's or `batch-00001.xml`. `.xlsx` makes a workbook.", None
    )
    labels = option(EXPRESSION, "A label, or a list of them, by which a parent can pick it out.", None)
    attach = option(EXPRESSION, "Whether a parent sees it at all. It does unless this is false.", None)
    columns = option(
        named(EXPRESSION), "Make a table of the document's records: each column's value.", {}, per="record"
    )
    exact = option(
        FLAG, "With `columns`: leave even the cells that a spreadsheet would run.", False, only=_NO_WORKBOOK
    )
    encoding = option(
        ENCODING,
        "Write it in this encoding. `utf-8-sig` starts with a byte order mark.",
        None,
        only=_NO_WORKBOOK,
    )
    line_ending = option(choice(*LINE_ENDINGS), "End each of its lines so.", None, only=_NO_WORKBOOK)

    def mistakes(self) -> Iterator[str]:
        if self.logs == (self.document is not None):
            yield "give one of document, logs."
        if self.logs and self.title:
            yield "each log file is stored under its own name. Remove title."
        if self.logs and self.columns:
            yield "a log file has its own columns. Remove columns."
        if self.exact and not self.columns:
            yield "give columns, whose cells exact leaves as they are."

    def output_names(self) -> Set[str] | None:
        return set() if self.logs else {"title", "id"}

    def run(self, context: Context) -> Mapping[str, Any]:
        if self.document is None:
            for number, (name, log) in enumerate(_log_files(context), 1):
                self._keep(context, f"{context.address}/{number}", name, log)
            return {}
        title = self.title.render(context.scope, "text") if self.title else None
        if title is not None:  # Checked first, since the document may have to wait for a write's result.
            context.session.outbox.refuse_replacing(context.address, title)
        value = self.document.evaluate(context.scope)
        document = self._document_of(value, (title or "").lower().endswith(".xlsx"), context)
        if title is None:
            title = (
                f"batch-{value.number:05}" if isinstance(value, Batch) else self.name
            ) + document.extension
        self._keep(context, context.address, title, document)
        return {"title": title, "id": f"{context.session.run}:{context.address}"}

    def _document_of(self, value: Any, as_workbook: bool, context: Context) -> Document:
        if not (self.columns or as_workbook):
            return as_document(value)
        value = value.document if isinstance(value, Batch) else value
        if not self.columns and isinstance(value, Document | bytes):
            if (document := as_document(value)).format in ("excel", "binary"):
                return document
            if document.format == "csv":
                return workbook(_masked(document, context))
        rows = self._rows(source_of(value), context) if self.columns else _flat_rows(source_of(value))
        if as_workbook:
            return workbook(context.session.clients.masked(rows) if _is_private(context) else rows)
        table = CsvWriter(exact=self.exact)
        for row in rows:
            table.add(row)
        for code, message in table.warnings(self.name):
            context.warn(code, message, context.address)
        return table.document()

    def _rows(self, source: Source, context: Context) -> list[list[Any]]:
        rows: list[list[Any]] = [list(self.columns)]
        for number, record in enumerate(source, 1):
            scope, row = context.scope.child(item=record), []
            for name, column in self.columns.items():
                try:
                    row.append(column.evaluate(scope))
                except EvaluationError as error:
                    raise EvaluationError(
                        f'record {number:,}, column "{name}": {error}', source.name
                    ) from None
            rows.append(row)
        return rows

    def _keep(self, context: Context, address: str, title: str, document: Document) -> None:
        scope = context.scope
        if self.encoding or self.line_ending:
            document = recoded(
                _masked(document, context).relabelled(name=title), self.encoding, self.line_ending
            )
        context.session.outbox.refuse_replacing(address, title)
        labels = [to_text(label) for label in source_of(self.labels.evaluate(scope))] if self.labels else []
        context.effects.store(address, title, document.content, labels, context.write_follows)
        if context.gathered.documents is not None and (self.attach is None or self.attach.holds(scope)):
            context.gathered.documents.append(document.relabelled(name=title, labels=labels))


def _is_private(context: Context) -> bool:
    return context.session.outbox.is_private()


def _masked(document: Document, context: Context) -> Document:
    """Mask what stays in the run's folder now, as no secret can be found once it is zipped or in UTF-16."""
    if not _is_private(context):
        return document
    content = context.session.clients.masked(document.content)
    return Document(content, document.format, document.name, document.labels, **document.options._asdict())


def _flat_rows(source: Source) -> list[list[Any]]:
    """A header with every field that any record has, then each record's values."""
    records = []
    for number, record in enumerate(source, 1):
        fields = fields_of_record(record)
        if fields is None or any(isinstance(value, Mapping | list | Document) for value in fields.values()):
            cause = f"record {number:,} is not a flat row of fields, as a workbook needs."
            raise EvaluationError(f"{cause} Name what each column holds, under `columns`.", source.name)
        records.append(fields)
    names = list(dict.fromkeys(name for fields in records for name in fields))
    return [names, *([fields.get(name) for name in names] for fields in records)]


def _log_files(context: Context) -> Iterator[tuple[str, Document]]:
    for name in sorted({row.log for row in context.session.journal.find(LogEntry) if row.log}):
        if (log := context.scope.names["logs"](name)).size:
            yield name if "." in name else f"{name}.csv", log
