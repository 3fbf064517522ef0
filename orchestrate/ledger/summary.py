"""A run's status, tallies and problems, as the command line prints them and the API returns them."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from orchestrate.data import to_json, to_text
from orchestrate.errors import OrchestrateError, Problem
from orchestrate.ledger.entries import (
    DocumentEntry,
    PauseEntry,
)

EXIT_CODES = {"succeeded": 0, "failed": 1, "invalid": 2, "unknown": 3, "paused": 4}
WRITE_FAILED = "write_failed"  # The summary words these itself, from the ledger, record by record.


class BatchSummary(msgspec.Struct, gc=False):
    number: int
    count: int
    bytes: int
    key: list[Any] | None
    sum: Decimal | None
    outcome: str


class LoopSummary(msgspec.Struct):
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
    batches: list[BatchSummary]
    may_write: bool = False


class Summary(msgspec.Struct):
    """What a run came to. `status` is succeeded, failed, invalid, unknown or paused."""

    run: str | None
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

    @classmethod
    def refused(cls, error: OrchestrateError) -> Summary:
        """For a run that could not start."""
        return cls(None, "invalid", errors=error.problems)

    def raise_for_status(self) -> Summary:
        """Raise an OrchestrateError with the run's errors unless it succeeded."""
        if self.status != "succeeded":
            raise OrchestrateError(self.errors or [Problem(self.status, f"Run {self.run} is {self.status}.")])
        return self

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 1)

    def loop(self, name: str) -> LoopSummary:
        """The first execution of the loop with this name."""
        return {loop.name: loop for loop in reversed(self.loops)}[name]

    def to_json(self) -> bytes:
        """The object that `--json` prints."""
        document: dict[str, Any] = {
            "run": self.run,
            "status": self.status,
            "warnings": [problem._asdict() for problem in self.warnings],
            "errors": [problem._asdict() for problem in self.errors],
            "loops": list(map(_printed, self.loops)),
        }
        if self.reject_files:
            document["reject_files"] = self.reject_files
        if self.outputs:
            document["outputs"] = msgspec.Raw(to_json(self.outputs))
        return msgspec.json.encode(document)


def _printed(loop: LoopSummary) -> dict[str, Any]:
    """Sums are text, so that no reader takes them for floats. A key that is a number stays one."""
    fields = {name: value for name, value in asdict(loop).items() if name not in ("address", "may_write")}
    batches = [
        replace(batch, key=msgspec.Raw(to_json(batch.key))) if batch.key else batch for batch in loop.batches
    ]
    return fields | {"sum": None if loop.sum is None else to_text(loop.sum), "batches": batches}


def record_place(source: str, number: int, line: int, key: str | None) -> str:
    place = f"{source}:{line}" if line else source
    return f"{place}: record {number:,} ({key})" if key else f"{place}: record {number:,}"
