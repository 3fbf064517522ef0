"""A run's status, tallies and problems, as its caller gets them."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict

from orchestrate.connectors import Target
from orchestrate.data import to_json, to_text
from orchestrate.errors import OrchestrateError, Problem
from orchestrate.ledger.causes import RejectCause
from orchestrate.ledger.entries import (
    Changes,
    DocumentEntry,
    PauseEntry,
    step_path,
)
from orchestrate.ledger.listing import BatchSummary, Listed, each_batch, json_pieces
from orchestrate.ledger.stages import StageSummary
from orchestrate.outcomes import COLUMNS

if TYPE_CHECKING:
    import polars

EXIT_CODES = {"succeeded": 0, "failed": 1, "invalid": 2, "unknown": 3, "paused": 4}
WRITE_FAILED = "write_failed"  # The summary words these itself, from the ledger, record by record.
_NAMED_ONE_BY_ONE = 5
_GAP = b"\0"  # No JSON holds it, so it can mark the place of each list of batches.


class LoopSummary(msgspec.Struct, dict=True):
    name: str
    address: str
    read: int
    filtered: int
    dropped: int
    invalid: int
    batched: int
    accepted: int
    rejected: int
    unknown: int
    not_sent: int
    sum: Decimal | None
    listed: list[Listed]
    may_write: bool = False
    changes: Changes | None = None  # Under skip_unchanged.

    @cached_property
    def batches(self) -> list[BatchSummary]:
        return list(each_batch(self.listed))

    @property
    def batch_count(self) -> int:
        return sum(getattr(some, "batches", 1) for some in self.listed)

    @property
    def most_bytes(self) -> int:
        """The size of its largest batch."""
        return max((some.bytes for some in self.listed), default=0)


class Summary(msgspec.Struct):
    """What a run came to. `status` is succeeded, failed, invalid, unknown or paused."""

    run: str | Any  # None if it was refused before it began. Typed so that `retry(summary.run)` passes.
    status: str
    warnings: list[Problem] = []
    errors: list[Problem] = []
    loops: list[LoopSummary] = []
    flow: str = ""
    mode: str = ""
    requests: int = 0  # Attempts at writes, which is not a count of batches.
    documents: list[DocumentEntry] = []
    reject_files: list[str] = []
    pauses: list[PauseEntry] = []
    outputs: dict[str, Any] = {}
    environment: str = ""
    targets: list[Target] = []  # The hosts and tenants that it wrote to, or that a plan would.
    exception: BaseException | None = None  # The first that a Python step raised, with its traceback.
    causes: list[RejectCause] = []  # Of its rejected and invalid records, the commonest first.
    stages: list[StageSummary] = []
    notes: list[Problem] = []  # What the flow's own filters and conditions left out.
    told_by_causes: list[Problem] = []  # The errors that `causes` stand for.

    def __repr__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join([name.ljust(widths[0]), *map(str.rjust, row, widths[1:])]) for name, *row in rows)
        return "\n".join([self._headline(), *(lines if self.loops else ()), *self._problems()])

    def _repr_html_(self) -> str:
        from html import escape

        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        heading, *rows = self._table()
        table = f"<table>{row(heading, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"
        problems = "".join(f"<p>{escape(problem)}</p>" for problem in self._problems())
        return f"<p><b>{escape(self._headline())}</b></p>{table if rows else ''}{problems}"

    def _headline(self) -> str:
        return f"{'Plan' if self.mode == 'plan' else 'Run'} {self.run or 'not started'}: {self.status}"

    def _problems(self) -> list[str]:
        levels = (("warning", self.warnings), ("error", self.errors_by_cause()))
        return [f"{level}: {problem.message}" for level, problems in levels for problem in problems]

    def errors_by_cause(self) -> list[Problem]:
        """The errors, with a line for each cause in place of many for single records."""
        others = beside_causes(self)
        lines = len(self.errors) - len(others)
        if lines <= _NAMED_ONE_BY_ONE or len(self.causes) >= lines:
            return self.errors
        is_stopped = self.status == "invalid"  # Then there is no reject file, and nothing was set aside.
        causes = [
            Problem(cause.outcome, one_line(cause.told_as(cause.outcome) if is_stopped else str(cause)))
            for cause in self.causes
        ]
        return [*others, *causes]

    def _table(self) -> list[list[str]]:
        """A row for each loop, with all the times that it ran added up."""
        totals: dict[str, Counter[str]] = {}
        for loop in self.loops:
            totals.setdefault(step_path(loop.address), Counter()).update(
                {c: getattr(loop, c) for c in COLUMNS}
            )
        rows = ([name, *(f"{counts[column]:,}" for column in COLUMNS)] for name, counts in totals.items())
        return [["loop", *COLUMNS], *rows]

    def frame(self) -> polars.DataFrame:
        """A polars frame with the counts of each loop, a row for each time that it ran."""
        import polars

        schema = {"loop": polars.String, **dict.fromkeys(COLUMNS, polars.Int64)}
        rows = [(loop.address, *(getattr(loop, column) for column in COLUMNS)) for loop in self.loops]
        return polars.DataFrame(rows, schema=schema, orient="row")

    @classmethod
    def refused(cls, error: OrchestrateError) -> Summary:
        """For a run that could not start."""
        return cls(None, "invalid", errors=error.problems)

    def raise_for_status(self) -> Summary:
        """Raise an OrchestrateError with the run's errors unless it succeeded."""
        if self.status != "succeeded":
            problems = self.errors or [Problem(self.status, f"Run {self.run} is {self.status}.")]
            raise OrchestrateError(problems) from self.exception
        return self

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 1)

    def loop(self, name: str) -> LoopSummary:
        """The first execution of the loop with this name."""
        return {loop.name: loop for loop in reversed(self.loops)}[name]

    def to_json(self) -> bytes:
        """The object that `--json` prints."""
        return b"".join(self.json_pieces())

    def json_pieces(self) -> Iterator[bytes]:
        """The same a piece at a time, as a million batches are long."""
        document: dict[str, Any] = {
            "run": self.run,
            "status": self.status,
            "warnings": [problem._asdict() for problem in self.warnings],
            "errors": [problem._asdict() for problem in self.errors],
            "loops": list(map(_printed, self.loops)),
        }
        if self.notes:
            document["notes"] = [problem._asdict() for problem in self.notes]
        if self.environment:
            document["environment"] = self.environment
        if self.targets:
            document["targets"] = [target._asdict() for target in self.targets]
        if self.stages:
            document["stages"] = self.stages
        if self.causes:
            document["causes"] = self.causes
        if self.reject_files:
            document["reject_files"] = self.reject_files
        if self.outputs:
            document["outputs"] = msgspec.Raw(to_json(self.outputs))
        between = msgspec.json.encode(document).split(_GAP)
        for text, loop in zip(between, self.loops, strict=False):
            yield text
            yield from json_pieces(loop.listed)
        yield between[-1]


def beside_causes(summary: Summary) -> list[Problem]:
    """Its errors, less those of single records, which its causes stand for."""
    return [error for error in summary.errors if error not in summary.told_by_causes]


def _printed(loop: LoopSummary) -> dict[str, Any]:
    """The sum is text, so that no reader takes it for a float."""
    left_out = ("address", "may_write", "listed", "changes")
    fields = {name: value for name, value in asdict(loop).items() if name not in left_out}
    fields |= {"sum": None if loop.sum is None else to_text(loop.sum), "batches": msgspec.Raw(_GAP)}
    return fields | asdict(loop.changes) if loop.changes else fields


def one_line(text: str) -> str:
    """Text from the data, with control characters escaped, so that it cannot pass for a line of ours."""
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def record_place(source: str, number: int, line: int, key: str | None) -> str:
    place = f"{source}:{line}" if line else source
    return f"{place}: record {number:,} ({one_line(key)})" if key else f"{place}: record {number:,}"
