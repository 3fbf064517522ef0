"""A batch loop's `mapping`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from orchestrate.connectors.wsdls import FROM_THE_SERVICE, WSDL, load_wsdl
from orchestrate.errors import OrchestrateError
from orchestrate.options import PATH, TEXT, Options, given_with, option, report

if TYPE_CHECKING:
    from orchestrate.mapping.findings import Findings
    from orchestrate.mapping.outline import MappedValue, RequestOutline
    from orchestrate.mapping.value_maps import ValueMaps


class MappingTable(Options):
    """A table with a row for each field of a request, from which the fold is made."""

    table = option(PATH, "The table: a CSV file or a workbook.")
    sheet = option(TEXT, "Its sheet, in a workbook with several.", None)
    wsdl = option(WSDL, "The WSDL whose schema gives the request.")
    operation = option(TEXT, "The WSDL's operation.")
    value_maps = option(PATH, "A CSV file or a workbook with `Map`, `From`, `To` and `Environment`.", None)
    value_maps_sheet = option(TEXT, "The sheet of the value maps.", None, only=given_with("value_maps"))

    outline: RequestOutline | None = None  # None if the table has a mistake.
    _maps: ValueMaps | None = None

    def called(self) -> str:
        return "mapping"

    def mistakes(self) -> Iterator[str]:
        from orchestrate.mapping.outline import RequestOutline, request_of
        from orchestrate.mapping.table import HEADINGS, rows_of
        from orchestrate.mapping.value_maps import ValueMaps

        if self.wsdl == FROM_THE_SERVICE:
            yield "a table is checked before any connection is made. Name the WSDL's file or URL."
            return
        try:
            self._maps = ValueMaps(self.value_maps, self.value_maps_sheet) if self.value_maps else None
            root = request_of(load_wsdl(self.wsdl), self.operation)
            rows = rows_of(self.table, self.sheet, HEADINGS, 1)
            self.outline = RequestOutline(rows, root, self._maps.names if self._maps else None)
        except OrchestrateError as error:
            report(error)

    def findings(self, environment: str, known: Collection[str]) -> Findings:
        from orchestrate.mapping.findings import Findings

        assert self.outline is not None
        where = f'{self.value_maps}, for the environment "{environment}"' if environment else self.value_maps
        return Findings(self.outline, self._maps.of(environment, known) if self._maps else {}, str(where))

    def sources_of(self, path: Sequence[str], id_type: str) -> list[MappedValue]:
        """Give what fills a reference, given the names from below the request's root down to it."""
        references = self.outline.references if self.outline else {}
        return references.get((tuple(path), id_type)) or references.get((tuple(path), ""), [])

    def before_its_map(self, value: MappedValue, sent: str) -> list[str]:
        """Give the texts that a cell may hold, if this was sent for it."""
        return self._maps.sources_of(value.value_map, sent) if self._maps and value.value_map else [sent]
