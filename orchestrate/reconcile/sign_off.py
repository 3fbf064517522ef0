"""The sign-off workbook."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from orchestrate.data import open_private
from orchestrate.data.tables.writing import write_sheets
from orchestrate.ledger.evidence import timestamp
from orchestrate.ledger.history import Run
from orchestrate.ledger.overwriting import refuse_replacing
from orchestrate.ledger.reconciled import Finding, Reconciled
from orchestrate.outcomes import LEFT_OUT, OUTCOMES

_ROWS_ON_A_SHEET = 1_000_000
_LONGEST_TEXT = 32_000
_DIFFERENCES = ("Finding", "Key", "Field", "Sent", "On the server", "Source", "Line", "Column", "Note", "Run")
_REJECTS = ("Outcome", "Key", "Source", "Line", "Reason", "Run")
_IDS = ("Key", "Server id", "Source", "Line", "Run")
Rows = Iterable[Sequence[Any]]


def write_sign_off(
    path: Path, run: str, runs: Sequence[Run], counts: Reconciled, found: Iterable[Finding]
) -> None:
    refuse_replacing(path, _DIFFERENCES, "Differences")
    differences = (
        (f.kind, f.key, f.field, f.sent, f.server, f.source, f.line or None, f.column, f.note, f.run)
        for f in found
    )
    records = [(each.id, record) for each in runs for record in each.records() if record.outcome in _REFUSED]
    refused = {record.key for _, record in records if record.key}
    accepted = ((each.id, record) for each in runs for record in each.records("accepted"))
    mended = {record.key: id for id, record in accepted if record.key in refused} if refused else {}
    rejects = (
        (
            _outcome(r.outcome, id, mended.get(r.key or "", "")),
            r.key,
            r.source,
            r.line,
            r.message[:_LONGEST_TEXT],
            id,
        )
        for id, r in records
    )
    with_ids = (
        (each.id, record) for each in runs for record in each.records() if record.server_id and record.batch
    )
    ids = ((record.key, record.server_id, record.source, record.line, id) for id, record in with_ids)
    most = sum(loop.read for each in runs for loop in each.summary().loops)
    sheets: dict[str | None, Rows] = {"Summary": _summary(run, runs, counts)}
    sheets |= _sheets("Differences", _DIFFERENCES, differences, counts.findings)
    sheets |= _sheets("Rejects", _REJECTS, rejects, len(records))
    sheets |= _sheets("Server ids", _IDS, ids, most)
    with open_private(path) as file:
        write_sheets(file, sheets, widths=(30, 24, 30, 24, 24, 20, 8, 16, 36, 24))


_REFUSED = ("rejected", "invalid")


def _outcome(outcome: str, run: str, accepted_in: str) -> str:
    return f"{outcome}; accepted in {accepted_in}" if accepted_in and accepted_in != run else outcome


def _sheets(
    name: str, heading: Sequence[str], rows: Iterator[Sequence[Any]], most: int
) -> dict[str | None, Rows]:
    """As many sheets as the rows may need."""
    numbers = range(1, max(most - 1, 0) // _ROWS_ON_A_SHEET + 2)
    return {
        f"{name} {n}" if n > 1 else name: chain([heading], islice(rows, _ROWS_ON_A_SHEET)) for n in numbers
    }


def _summary(run: str, runs: Sequence[Run], counts: Reconciled) -> Iterator[Sequence[Any]]:
    units = f"{counts.unit.capitalize()}s"
    yield "Reconciliation of run", run
    yield from [("Only the records of", counts.step)] if counts.step else ()
    yield "Result", counts.verdict
    yield "Reconciled", timestamp(counts.time), f"by {counts.user}"
    yield "Read back from", counts.against, counts.against_hash and f"SHA-256 {counts.against_hash}"
    yield ()
    yield f"{units} delivered", counts.sent
    yield f"{units} read back", counts.read_back
    yield from ((name.capitalize(), count) for name, count in (*counts.usual_counts, *counts.rarer_counts))
    yield from [("Settled by what was found", counts.settled)] if counts.settled else ()
    yield from [("Released to be sent again", counts.released)] if counts.released else ()
    if counts.totals:
        yield from ((), ("Control total", "Sent", "On the server", "Difference", "In extra records"))
    for total in counts.totals:
        if total.server is None:
            yield total.name, total.sent, "no field holds it"
        else:
            yield total.name, total.sent, total.server, total.server - total.sent, total.extra
    yield ()
    yield from (("Not compared", field) for field in counts.not_compared)
    yield from (("Warning", warning.message) for warning in counts.warnings)
    for each in runs:
        details, summary = each.details, each.summary()
        yield from ((), ("Run", each.id, f"{details.flow}: {summary.status}"))
        yield "Started", timestamp(details.started), f"by {details.user}"
        yield from (("Sent to", str(target)) for target in summary.targets)
        for name in ("read", *LEFT_OUT, *OUTCOMES):
            if count := sum(
                getattr(loop, name) for loop in summary.loops if loop.may_write and "/" not in loop.address
            ):
                yield f"Records {name.replace('_', ' ')}", count
        yield from (("File", path, f"SHA-256 {digest}") for path, digest in (details.files or {}).items())
    yield from ((), ("Signed off by",), ("Date",), ("Signature",))
