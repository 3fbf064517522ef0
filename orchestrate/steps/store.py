"""The store step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import PurePath
from typing import Any

from orchestrate.batching import Batch
from orchestrate.data import (
    LINE_ENDINGS,
    CsvWriter,
    Document,
    Source,
    fields_of_record,
    format_of,
    recoded,
    source_of,
    to_json,
    workbook,
)
from orchestrate.data.options import encoding_mistake
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import EvaluationError
from orchestrate.expressions.passes import Passes, StepColumns, Stored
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
from orchestrate.steps.template import as_document, labels_in


def _encoding(value: object) -> str:
    if mistake := encoding_mistake(name := TEXT.convert(value)):
        raise ValueError(mistake)
    return name


ENCODING = Kind("encoding", {"type": "string"}, _encoding)


_NO_WORKBOOK = Where(
    "on a file that is no workbook",
    lambda step, _: not (step.title and str(step.title.source).lower().endswith(".xlsx")),
)

_MOST_AT_ONCE = 30_000_000  # Bytes of documents that a block of passes may hold.
_OF_RECORDS = ("csv", "json", "jsonl", "xml", "excel", "parquet")
_NEVER_TEXT = (".zip", ".gz", ".pdf")
_MADE_OF_ROWS = {
    "csv": (".csv", ".tsv"),
    "json": (".json",),
    "jsonl": (".jsonl", ".ndjson"),
    "excel": (".xlsx",),
}


class Store(Step, keyword="store"):
    """Keep a document with the run, or in `--out`. A parent sees it among its child's `documents`."""

    is_quiet = waits_as_fiber = True

    document = option(EXPRESSION, "What to store.", None)
    logs = option(FLAG, "Instead of `document`: each log file written so far, under its own name.", False)
    title = option(
        TEMPLATE, "Its file name, if not the step's or `batch-00001.xml`. Its ending sets the format.", None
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
        document = self._document_of(value, title or "", context)
        if title is None:
            title = self._usual_title(value, document)
        self._keep(context, context.address, title, document)
        return {"title": title, "id": f"{context.session.run}:{context.address}"}

    def _usual_title(self, value: Any, document: Document) -> str:
        return (f"batch-{value.number:05}" if isinstance(value, Batch) else self.name) + document.extension

    def compute(self, passes: Passes) -> StepColumns:
        """A pass is left to run alone unless its value is stored just as it is."""
        if self.document is None or any((self.columns, self.labels, self.encoding, self.line_ending)):
            return super().compute(passes)
        values = passes.checked(passes.of(self.document.tree))
        given = (
            passes.checked(self.title.render_columns(passes, "text")) if self.title else [None] * len(values)
        )
        titles, contents, room = [""] * len(values), [b""] * len(values), _MOST_AT_ONCE
        for at, (position, value, title) in enumerate(zip(passes.positions, values, given, strict=True)):
            if room < 0 or position in passes.alone or not isinstance(value, Batch | Document | str):
                passes.alone.add(position)
                continue
            document = as_document(value)
            titles[at] = self._usual_title(value, document) if title is None else title.decode()
            contents[at] = document.content
            room -= len(contents[at])
            if title and ((ending := _ending(titles[at])) == ".xlsx" or not _suits(document, ending)):
                passes.alone.add(position)
        passes.stored.append(Stored(self, passes.positions, titles, contents))
        return {}

    def _document_of(self, value: Any, title: str, context: Context) -> Document:
        """The value in the format that the title promises. Workday itself stores any content as it is."""
        ending = _ending(title)
        ending = ending if context.scope.dialect.converts_by_title or ending == ".xlsx" else ""
        value = value.document if isinstance(value, Batch) else value
        if self.columns:
            _refuse_unless_rows_make(ending, "csv", title)
            return self._table(self._rows(source_of(value), context), ending, context)
        if ending != ".xlsx" or isinstance(value, Document | bytes):
            document = as_document(value)
            if ending == ".xlsx" and document.format == "csv":
                return workbook(_masked(document, context))
            if _suits(document, ending):
                return document
            _refuse_unless_rows_make(ending, document.format, title)
        source = source_of(value)
        if format_of(ending) in ("json", "jsonl"):
            result = _as_json(source, ending)
        else:
            rows = _flat_rows(source)
            has_header = not isinstance(value, Document) or value.options.header or value.options.columns
            result = self._table(rows if has_header else rows[1:], ending, context)
        for code, message in source.notes:
            context.warn(code, message, context.address)
        return result

    def _table(self, rows: list[list[Any]], ending: str, context: Context) -> Document:
        if ending == ".xlsx":
            return workbook(context.session.clients.masked(rows) if _is_private(context) else rows)
        if format_of(ending) in ("json", "jsonl"):
            return _as_json((dict(zip(rows[0], row, strict=True)) for row in rows[1:]), ending)
        table = CsvWriter("\t" if ending == ".tsv" else ",", exact=self.exact)
        for row in filter(None, rows):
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
        labels = labels_in(self.labels, context) if self.labels else []
        context.effects.store(address, title, document.content, labels, context.write_follows)
        if context.gathered.documents is not None and (self.attach is None or self.attach.holds(scope)):
            context.gathered.documents.append(document.relabelled(name=title, labels=labels))


def _ending(title: str) -> str:
    return PurePath(title).suffix.lower()


def _suits(document: Document, ending: str) -> bool:
    """Whether a file with this ending may hold it. Text and bytes are whatever their author says."""
    format, wanted = document.format, format_of(ending)
    if ending == ".xlsx":
        return format in ("excel", "binary")
    if format not in _OF_RECORDS or (wanted not in _OF_RECORDS and ending not in _NEVER_TEXT):
        return True
    if (format, ending) == ("csv", ".tsv"):
        first = document.utf8.partition(b"\n")[0]
        return b"\t" in first or not (b"," in first or b";" in first)
    if (format, wanted) == ("json", "jsonl"):  # A fold may have made the lines already.
        content = document.utf8.strip()
        return all(line[:1] + line[-1:] == b"{}" for line in content.splitlines())
    return format == wanted or (format, ending) in (("xml", ".xls"), ("excel", ".zip"))


def _refuse_unless_rows_make(ending: str, format: str, title: str) -> None:
    wanted = format_of(ending)
    if wanted not in _OF_RECORDS and ending not in _NEVER_TEXT:
        return
    if ending not in _MADE_OF_ROWS.get(wanted or "", ()) or (format == "xml" and wanted in ("json", "jsonl")):
        other = "name its fields under `columns`" if wanted in ("json", "jsonl") else "make that format first"
        fitting = ".xlsx" if wanted == "excel" else Document(b"", format).extension
        fix = f"End the title in {fitting}, or {other}."
        raise EvaluationError(f'"{title}" would hold {format.upper()}, against its name. {fix}')


def _as_json(records: Iterable[Any], ending: str) -> Document:
    texts = [to_json(record, is_record=True) for record in records]
    if ending == ".json":
        return Document(b"[%b]" % b",".join(texts), "json")
    return Document(b"".join(b" ".join(text.splitlines()) + b"\n" for text in texts), "jsonl")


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
            cause = f"record {number:,} is not a flat row of fields, as a table needs."
            raise EvaluationError(f"{cause} Name what each column holds, under `columns`.", source.name)
        records.append(fields)
    names = list(dict.fromkeys(name for fields in records for name in fields))
    return [names, *([fields.get(name) for name in names] for fields in records)]


def _log_files(context: Context) -> Iterator[tuple[str, Document]]:
    for name in sorted({row.log for row in context.session.journal.find(LogEntry) if row.log}):
        if (log := context.scope.names["logs"](name)).size:
            yield name if "." in name else f"{name}.csv", log
