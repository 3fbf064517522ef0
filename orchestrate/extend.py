"""What a package needs to add a step, a function, a format, a sign-in, a pager or a job."""

import re
from typing import cast

from orchestrate.connectors import AUTHS, PAGERS
from orchestrate.connectors import SECRET as SECRET
from orchestrate.connectors import SETTING as SETTING
from orchestrate.connectors import AccessToken as AccessToken
from orchestrate.connectors import Attempt as Attempt
from orchestrate.connectors import Auth as Auth
from orchestrate.connectors import Login as Login
from orchestrate.connectors import Page as Page
from orchestrate.connectors import Pager as Pager
from orchestrate.connectors import Reply as Reply
from orchestrate.connectors import Request as Request
from orchestrate.connectors import Retry as Retry
from orchestrate.connectors import Verdict as Verdict
from orchestrate.connectors import with_query as with_query
from orchestrate.connectors.jobs import Job as Job
from orchestrate.connectors.jobs import JobOptions as JobOptions
from orchestrate.connectors.jobs import JobResult as JobResult
from orchestrate.connectors.jobs import PendingJob as PendingJob
from orchestrate.connectors.jobs import Receipt as Receipt
from orchestrate.data import DocumentSource as DocumentSource
from orchestrate.data import Format as Format
from orchestrate.data import Source as Source
from orchestrate.data import ValuesChunk as ValuesChunk
from orchestrate.data import add_format as add_format
from orchestrate.engine.calls.call import OutgoingCall as OutgoingCall
from orchestrate.engine.calls.call import read as read
from orchestrate.engine.calls.sending import WriteResult
from orchestrate.engine.calls.write import write as _write
from orchestrate.engine.context import Context as Context
from orchestrate.engine.step import Step as Step
from orchestrate.errors import FlowError
from orchestrate.expressions.functions import function as function
from orchestrate.options import DURATION as DURATION
from orchestrate.options import EXPRESSION as EXPRESSION
from orchestrate.options import FLAG as FLAG
from orchestrate.options import NUMBER as NUMBER
from orchestrate.options import PATH as PATH
from orchestrate.options import TEMPLATE as TEMPLATE
from orchestrate.options import TEXT as TEXT
from orchestrate.options import Options as Options
from orchestrate.options import choice as choice
from orchestrate.options import many as many
from orchestrate.options import named as named
from orchestrate.options import nested as nested
from orchestrate.options import option as option
from orchestrate.options import whole as whole
from orchestrate.outcomes import Judgement as Judgement
from orchestrate.outcomes import Outcome as Outcome


def write(context: Context, call: OutgoingCall) -> WriteResult:
    """Send a request unless it has been sent. Raises if none of its records got through."""
    around = cast(Step, context.current.loop) if context.current else context.session.flow
    if not around.may_write:  # Then its records were neither checked first nor kept for a resume.
        raise FlowError("this kind of step calls `write`. Give its class `writes = True`.")
    return _write(context, call)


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
