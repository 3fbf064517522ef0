"""What ran inside each batch, and outside them all, as tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from orchestrate.errors import Problem
from orchestrate.ledger.entries import (
    AttemptEntry,
    ChildEntry,
    DocumentEntry,
    LogEntry,
    PartEntry,
    PauseEntry,
    WriteEntry,
)
from orchestrate.ledger.journal import Journal
from orchestrate.report.markup import duration, moment, words

Row = tuple[str | int | None, ...]  # An address comes first.
Owner = tuple[str, int] | None  # A loop's address and a batch's number.

HEADINGS = {
    "Runs of the batch's steps": ("Batch", "Started", "Took", "Because of", "State", "Error"),
    "Requests": ("Step", "Destination", "Account", "Import", "Request hash", "Outcome", "Message"),
    "Attempts": ("Step", "Attempt", "Started", "Took", "HTTP status", "Result", "Message"),
    "Child runs": ("Step", "Run", "Flow", "Took", "Status", "Error"),
    "Log": ("Step", "Time", "Level", "Message"),
    "Approvals and signals": ("Step", "Name", "Asked", "Answered", "By", "Answer"),
    "Documents": ("Step", "Title", "Bytes", "File"),
}


class Activity(NamedTuple):
    tables: dict[Owner, dict[str, list[Row]]]
    destinations: list[str]  # Where writes went, which a run's connections need not name.
    last_write: float


def owner_of(address: str, loops: Collection[str]) -> Owner:
    """Find the innermost batch of these loops that an address lies in."""
    while address:
        address, _, name = address.rpartition("/")
        number = name.partition(".")[0]
        if number.isdecimal() and address in loops:
            return address, int(number)
    return None


def activity(journal: Journal, loops: Collection[str], contents: bool) -> Activity:
    writes = sorted(journal.find(WriteEntry), key=lambda write: write.time)
    every_row: dict[str, Iterable[Row]] = {
        "Runs of the batch's steps": map(_pass, journal.find(PartEntry)),
        "Requests": map(_write, writes),
        "Attempts": map(_attempt, sorted(journal.find(AttemptEntry), key=lambda attempt: attempt.started)),
        "Child runs": map(_child, journal.find(ChildEntry)),
        "Log": _log(journal, contents),
        "Approvals and signals": map(_pause, journal.find(PauseEntry)),
        "Documents": ((d.address, d.title, d.bytes, d.path) for d in journal.find(DocumentEntry)),
    }
    tables: dict[Owner, dict[str, list[Row]]] = defaultdict(dict)
    for title, rows in every_row.items():
        for row in rows:
            tables[owner_of(str(row[0]), loops)].setdefault(title, []).append(row)
    destinations = list(dict.fromkeys(write.destination for write in writes))
    return Activity(tables, destinations, writes[-1].time if writes else 0)


def _messages(problems: list[Problem]) -> str:
    return "\n".join(problem.message for problem in problems)


def _took(entry: PartEntry | AttemptEntry | ChildEntry) -> str:
    return duration(entry.ended - entry.started) if entry.ended else ""


def _pass(part: PartEntry) -> Row:
    started = moment(part.started, "milliseconds") if part.ended else ""
    return part.address, started, _took(part), part.reason, words(part.state), _messages(part.errors)


def _write(write: WriteEntry) -> Row:
    sent = write.address, write.destination, write.account, write.receipt
    judgement = write.judgement
    outcomes = ", ".join(sorted(map(words, judgement.outcomes(write.count))))
    return *sent, write.request_hash, f"{outcomes} ({'; '.join(judgement.every_basis)})", judgement.message


def _attempt(attempt: AttemptEntry) -> Row:
    times = moment(attempt.started, "milliseconds"), _took(attempt)
    return attempt.address, attempt.number, *times, attempt.status, words(attempt.verdict), attempt.message


def _child(child: ChildEntry) -> Row:
    return child.address, child.id, child.flow, _took(child), child.status, _messages(child.errors)


def _log(journal: Journal, contents: bool) -> Iterator[Row]:
    """Give the log's rows. Those of a log file copy records, so they need `contents`."""
    for entry in sorted(journal.find(LogEntry), key=lambda entry: entry.order):
        if contents or not entry.log:
            yield entry.address, moment(entry.time, "milliseconds"), entry.log or entry.level, entry.message


def _pause(pause: PauseEntry) -> Row:
    asked = pause.address, pause.name, moment(pause.since)
    if pause.answered is None:
        return *asked, "", "", "waiting"
    return *asked, moment(pause.answered), pause.answered_by, answer_to(pause).lower()


def answer_to(pause: PauseEntry) -> str:
    if not pause.answered_by:
        return "No answer by the deadline"
    answer = "Signalled" if pause.kind == "signal" else "Approved" if pause.approved else "Refused"
    return f"{answer} too late" if pause.deadline and (pause.answered or 0) > pause.deadline else answer
