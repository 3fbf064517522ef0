"""What a package needs to add a step, a function, a format, a sign-in, a pager or a job."""

import re

from orchestrate.connectors import (
    AUTHS,
    PAGERS,
    SECRET,
    SETTING,
    AccessToken,
    Attempt,
    Auth,
    Login,
    Page,
    Pager,
    Reply,
    Request,
    Retry,
    Verdict,
    with_query,
)
from orchestrate.connectors.jobs import Job, JobOptions, JobResult, PendingJob, Receipt
from orchestrate.data import DocumentSource, Format, Source, ValuesChunk, add_format
from orchestrate.engine.calls.call import OutgoingCall, read
from orchestrate.engine.calls.write import write
from orchestrate.engine.context import Context
from orchestrate.engine.step import Step
from orchestrate.errors import FlowError
from orchestrate.expressions.functions import function
from orchestrate.options import (
    DURATION,
    EXPRESSION,
    FLAG,
    NUMBER,
    PATH,
    TEMPLATE,
    TEXT,
    Options,
    choice,
    many,
    named,
    nested,
    option,
    whole,
)
from orchestrate.outcomes import Judgement, Outcome

__all__ = [
    "DURATION",
    "EXPRESSION",
    "FLAG",
    "NUMBER",
    "PATH",
    "SECRET",
    "SETTING",
    "TEMPLATE",
    "TEXT",
    "AccessToken",
    "Attempt",
    "Auth",
    "Context",
    "DocumentSource",
    "Format",
    "Job",
    "JobOptions",
    "JobResult",
    "Judgement",
    "Login",
    "Options",
    "Outcome",
    "OutgoingCall",
    "Page",
    "Pager",
    "PendingJob",
    "Receipt",
    "Reply",
    "Request",
    "Retry",
    "Source",
    "Step",
    "ValuesChunk",
    "Verdict",
    "add_auth",
    "add_format",
    "add_pager",
    "choice",
    "function",
    "many",
    "named",
    "nested",
    "option",
    "read",
    "whole",
    "with_query",
    "write",
]


def add_auth(kind: str, auth: type[Auth]) -> None:
    """Let a connection sign in with `auth: {kind: KIND}`. The class also derives from `Options`."""
    _add(AUTHS, "sign-in", kind, auth)


def add_pager(style: str, pager: type[Pager]) -> None:
    """Let a read page with `paging: {style: STYLE}`. The class also derives from `Options`."""
    _add(PAGERS, "paging style", style, pager)


def _add(table: dict[str, type], noun: str, name: str, added: type) -> None:
    if not (isinstance(added, type) and issubclass(added, Options)):
        raise FlowError(f'the {noun} "{name}" must be a class that derives from Options.')
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise FlowError(f'"{name}" cannot name a {noun}. Use lower-case letters, digits and _.')
    if repr(table.get(name, added)) != repr(added):  # A notebook may define the same class again.
        raise FlowError(f'there is already a {noun} "{name}". Give the new one another name.')
    table[name] = added
