"""An export's CSV formats and retry settings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from orchestrate.flows.exports.envelope import Part
from orchestrate.flows.exports.translation import Data, Translation, present

_BUILT_IN = "_DEFAULT_"


class CsvFormat(NamedTuple):
    columns: list[str]
    header: bool = True
    separator: str = ","
    quote: str = '"'

    @classmethod
    def of(cls, format: Part) -> CsvFormat:
        columns = sorted(format.parts("columns"), key=lambda column: column.get("index", int, 0))
        return cls(
            [column.get("columnName", str) for column in columns],
            format.get("hasHeader", bool, False),
            format.get("separator", str, ","),
            format.get("quoteChar", str, '"'),
        )

    def reading_options(self) -> Data:
        columns = None if self.header else self.columns
        return present(header=self.header, separator=self.separator, quote=self.quote, columns=columns)


def csv_format(translation: Translation, key: str) -> CsvFormat:
    translation.infer("CSV lines end in a line feed, and a quote in a cell is doubled")
    if key.startswith(_BUILT_IN):
        return CsvFormat(["Timestamp", "Severity", "Message", "Details"])
    return CsvFormat.of(translation.resource("csvFormats", key))


def csv_formats(translation: Translation) -> Data:
    formats = translation.export.map("resources").map("csvFormats")
    return {key: CsvFormat.of(formats.get(key, Part)).reading_options() for key in formats.fields}


def row(translation: Translation, cells: Part, format: CsvFormat) -> dict[str, str]:
    """An expression for each column, in the format's order."""

    def cell(column: str) -> str | None:
        if isinstance(older := cells.fields.get(column), Part):
            return translation.optional_expression(older, "message")
        return translation.optional_expression(cells, column)

    for column, value in cells.fields.items():
        if value and column not in format.columns:
            raise ValueError(f'its CSV format has no column "{column}".')
    return {column: cell(column) or '""' for column in format.columns}


def _retried_statuses(config: Part) -> Iterator[int]:
    """Those that a policy lists with no further condition. Retry-After is obeyed in any case."""
    for policy in config.parts("retryPolicies"):
        conditions = policy.parts("conditions")
        if len(conditions) == 1 and policy.optional("maxRetries", int) != 0:
            yield from map(int, map(str, conditions[0].get("codes", list, [])))


def retrying(translation: Translation, request: Part) -> tuple[Data | None, list[str]]:
    """A request's `retry`, and the statuses that count as success. With none, every status does."""
    key = request.optional("retryConfigRef", str)
    retry = None
    if key is None:
        ranges = list(filter(None, [request.optional("responseCodeRange", Part)]))
        if (retries := request.optional("maxRetries", int)) is not None:
            retry = {"attempts": retries + 1, "backoff": f"{request.get('retryDelayMs', int, 1000)}ms"}
    elif key.startswith(_BUILT_IN):
        ranges = []
    else:
        config = translation.resource("retryConfigs", key)
        ranges, wait = config.parts("successResponseCodeRanges"), config.map("defaultBackOff")
        retry = {
            "attempts": config.get("maxTotalRetries", int, 0) + 1,
            "backoff": f"{wait.get('intervalMs', int, 1000)}ms",
            "factor": wait.get("factor", object, 1),
            "max_backoff": f"{wait.get('maxBackOffMs', int, 300_000)}ms",
        } | present(statuses=sorted(set(_retried_statuses(config))))
    if retry and retry["attempts"] == 1:
        retry = {"attempts": 1}
    return retry, [f"{span.get('begin', int)}-{span.get('end', int)}" for span in ranges]
