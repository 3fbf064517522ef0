"""The seam for jobs: writes that a server takes in at once and carries out later."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol, cast

from orchestrate.connectors.connection import Connection
from orchestrate.connectors.messages import Fetch, Reply, Request
from orchestrate.expressions import Scope
from orchestrate.options import DURATION, Options, option
from orchestrate.outcomes import Judgement


class Receipt(NamedTuple):
    """The server's word that it has taken a job in. The ledger keeps it, so it must hold no secret."""

    id: str
    details: str = ""  # Whatever else `poll` will need, perhaps in another process.
    unread: str = ""  # If nothing can read the job, what the user is to do. Its records stay unknown.


class PendingJob(NamedTuple):
    """A job whose result is still to be read."""

    receipt: Receipt
    url: str  # Where the write went.
    record_count: int
    keys: Sequence[str]  # Empty if the loop declares no key.
    fetch: Fetch  # Signs in, paces and retries as the write's connection does.
    scope: Scope
    connection: Connection
    headers: Mapping[str, str]  # Those that the step gave its write, if that step is the one that waits.
    # For a call that must not be repeated. None: it may have arrived.
    send: Callable[[Request], Reply | None]
    notes: dict[str, Any]  # Lasts from one poll to the next, and is not stored.


class JobResult(NamedTuple):
    judgement: Judgement
    outputs: Mapping[str, Any] = {}  # Plain values, for later steps.
    validate_only: bool | None = None  # Whether the server only checked the records, if it says.


class Job(Protocol):
    """Tells whether a reply is a receipt, and what became of each record. The engine waits and records."""

    kind: ClassVar[str]
    deadline: float
    interval: float

    def receipt(self, request: Request, reply: Reply, record_count: int, scope: Scope) -> Receipt | None:
        """Give None for any other reply. Raise InputError to leave the records unknown."""

    def poll(self, job: PendingJob) -> JobResult | str:
        """Ask once. Give the result if the job has ended, or else its status."""


JOBS: dict[str, type[JobOptions]] = {}


class JobOptions(Options):
    """The base of a `Job` that flows can name: `class Queue(JobOptions, kind="queue")`."""

    kind: ClassVar[str]
    is_automatic: ClassVar[bool] = False  # Its receipts are known on any write, with no `job` option.

    deadline = option(DURATION, "How long to poll. After that, `resume` polls again.", "1h")
    interval = option(DURATION, "The longest wait between two polls.", "30s")

    def __init_subclass__(cls, kind: str = "") -> None:
        super().__init_subclass__()
        if kind:
            cls.kind = kind
            JOBS[kind] = cls

    def called(self) -> str:
        return "job"


def automatic_jobs() -> dict[str, Job]:
    return {kind: _with_defaults(cast(Any, job)) for kind, job in JOBS.items() if job.is_automatic}


@cache
def _with_defaults(job: type) -> Job:
    return cast(Job, job())
