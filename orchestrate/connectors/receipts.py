"""Telling from a write's reply that the server has only taken a job in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from orchestrate import lazy
from orchestrate.connectors.jobs import Receipt
from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.redaction import redact_url, shortened
from orchestrate.connectors.reply_reader import ReplyReader
from orchestrate.connectors.signs import objects_in, plain
from orchestrate.data.signs import is_filled
from orchestrate.errors import OrchestrateError

_LOCATIONS = ("Operation-Location", "Azure-AsyncOperation", "Location", "Content-Location")
_POINTS_AT_A_JOB = lazy.pattern(
    r"(job|task|operation|import|batch|process|bulk|async|status|poll|monitor|progress|tracking|self)[a-z]*"
    r"(id|url|uri|link|href|location|token)|job|task|operation|href|links?|location|url|self"
)
_STATES = ("status", "state", "jobstatus")
_LONGEST_RECEIPT = 20_000
_STILL_TO_DO = lazy.pattern(
    r"queued|enqueued|pending|processing|running|inprogress|submitted|scheduled|started"
)
# Unlike `pending`, these are seldom a record's own state.
_IN_A_QUEUE = lazy.pattern(r"queued|enqueued|running|inprogress")
_NAMES_A_JOB = lazy.pattern(r"(async|bulk|import)?(job|task|operation|import|batch|process|bulk)(id)?")
_TO_POLL = lazy.pattern(r"(job|task)?(status|poll|polling|monitor|progress)(url|uri|link|href)")
# A reply that holds none of these has no such name, so it need not be parsed. \u may spell any.
_TELLING = lazy.pattern(rb"job|task|operation|import|batch|process|bulk|stat|poll|monitor|progress|\\u00|\0")
_BESIDE_A_RECEIPT = {"status", "state", "message", "success", "ok", "data", "result"}


def _is_plainly_a_receipt(reply: Reply, request: Request, count: int) -> bool:
    """Whether a reply that is no 202 names a job that has yet to run, and not a record that was stored."""
    if len(reply.body) > _LONGEST_RECEIPT:
        return False
    is_located = any(map(reply.header, _LOCATIONS[:2]))
    if not (is_located or _TELLING.search(reply.body.lower())):
        return False
    fields = dict(top_fields(reply))
    stated = next((fields[name] for name in _STATES if isinstance(fields.get(name), str)), "")
    state = plain(stated)
    is_waiting = bool(_STILL_TO_DO.fullmatch(state))
    if not is_waiting and state not in ("", "accepted", "ok", "success"):
        return False
    if is_located:
        return True
    if is_waiting and re.search(rb'[">,]%b["<,\r\n]' % re.escape(stated.encode()), request.body):
        return False  # It is the state that a record was sent with.
    if any(map(_TO_POLL.fullmatch, fields)):
        return is_waiting or (count > 1 and not state)
    jobs = set(filter(_NAMES_A_JOB.fullmatch, fields))
    if _IN_A_QUEUE.fullmatch(state):
        return bool(jobs) or (count > 1 and "id" in fields)
    is_bare = "jobid" in fields and fields.keys() - _BESIDE_A_RECEIPT == {"jobid"}
    if count == 1 and is_bare:  # The record may itself be a job, as in a list of vacancies.
        is_a_job = re.search(rb"(?i)job.?id", request.body) or (
            reply.status == 201 and "job" in urlsplit(request.url).path.lower()
        )
        return not is_a_job
    return count > 1 and bool(jobs) and (is_waiting or is_bare)


def unread_job(reply: Reply, request: Request, count: int) -> Receipt | None:
    """Give the receipt in a reply that points at a job, for a step that does not say how to read one.

    `count` is 0 for a request that carries no loop's records.
    """
    if reply.status != 202 and not _is_plainly_a_receipt(reply, request, count):
        return None
    fields = dict(top_fields(reply))
    name = next(filter(_POINTS_AT_A_JOB.fullmatch, fields), None)
    if "id" in fields and _STILL_TO_DO.fullmatch(plain(str(fields.get("status", fields.get("state"))))):
        name = name or "id"
    if "name" in fields and dict(top_fields(reply, is_any=True)).get("done") is False:
        name = name or "name"
    if link := location_in(reply):
        id_, options = last_segment(link), ""
    elif name:
        id_, options = shortened(redact_url(str(fields[name])), 80), "id: …, status: …, "
    else:
        return None
    fix = f"For the next load give the step `job: {{{options}done: …, failed: …}}`"
    cause = f"status {reply.status} points at job {id_}, whose result nothing reads."
    return Receipt(id_, unread=f"{cause} Check it on the server, and settle it. {fix}, or `trust_status`.")


def top_fields(reply: Reply, is_any: bool = False) -> Iterator[tuple[str, Any]]:
    """Give the filled members near the top of a reply, and in none of its lists, by their plain names."""
    with suppress(OrchestrateError):
        for keys, members in objects_in(ReplyReader(reply, {}).values):
            if len(keys) < 3 and all(isinstance(key, str) for key in keys):
                yield from (
                    (plain(name), members[name]) for name in members if is_any or is_filled(members[name])
                )


def location_in(reply: Reply) -> str:
    return next(filter(None, map(reply.header, _LOCATIONS)), "").strip()


def last_segment(link: str) -> str:
    return urlsplit(link).path.rstrip("/").rpartition("/")[2] or redact_url(link)
