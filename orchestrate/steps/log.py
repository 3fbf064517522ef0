"""The log step."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrate.data import csv_line, inert
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.ledger.entries import LogEntry
from orchestrate.options import EXPRESSION, FLAG, TEMPLATE, TEXT, choice, given_with, named, option


def entry_for(context: Context, level: str, message: str = "") -> LogEntry:
    return LogEntry(context.address, list(context.order), context.session.clock.time(), level, message)


class Log(Step, keyword="log"):
    """Add a message to the run's log, or a row to a log file that `system.namedLogFile(name)` reads."""

    waits_as_fiber = True

    message = option(TEMPLATE, "The message.", None)
    level = option(
        choice("debug", "info", "warning", "error"), "An error makes the run end as failed.", "info"
    )
    file = option(TEMPLATE, "The name of the log file that `row` is added to.", None)
    row = option(named(EXPRESSION), "The row's cells, by column.", None)
    separator = option(TEXT, "What separates the cells.", ",", only=given_with("row"))
    quote = option(TEXT, "The character that quotes a cell.", '"', only=given_with("row"))
    escape = option(
        TEXT, "What marks a quote inside a cell, if not a second quote.", None, only=given_with("row")
    )
    header = option(
        FLAG, "Whether the log file starts with the names of the columns.", True, only=given_with("row")
    )

    def mistakes(self) -> Iterator[str]:
        yield from self.one_of("message", "row")
        if (self.row is None) != (self.file is None):
            yield "give both file and row, or neither."

    def run(self, context: Context) -> Mapping[str, Any]:
        session, scope = context.session, context.scope
        entry = entry_for(context, self.level)
        if self.row is not None and self.file is not None:
            entry.log, entry.run = self.file.render(scope, "text"), context.run_id
            marks = self.separator, self.quote, self.escape
            entry.heading = csv_line(self.row, *marks) if self.header else ""
            cells = (inert(cell.evaluate(scope)) for cell in self.row.values())
            entry.message = session.clients.with_placeholders(csv_line(cells, *marks), session.seed)
        elif self.message is not None:
            entry.message = session.clients.redacted(self.message.render(scope, "text"))
        context.effects.log(entry)
        return {}
