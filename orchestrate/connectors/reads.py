"""Reads that have to succeed: any other reply becomes an error in the server's words."""

from __future__ import annotations

from orchestrate.connectors.messages import Reply
from orchestrate.connectors.soap.envelopes import payload_of
from orchestrate.connectors.workday.conventions import WD
from orchestrate.data.xml_tree import Element
from orchestrate.errors import StepError


def served(reply: Reply, doing: str) -> Reply:
    if reply.status >= 300 or reply.fault or reply.is_web_page:
        raise refusal(reply, doing)
    return reply


def workday_response(reply: Reply, operation: str, doing: str) -> Element:
    response = payload_of(served(reply, doing).body)
    if response is None or response.tag != f"{WD}{operation}_Response":
        raise refusal(reply, doing)
    return response


def refusal(reply: Reply, doing: str) -> StepError:
    """The secrets are not known here, so the server's words stay uncut for the engine to redact."""
    if reply.is_web_page:
        said = f"HTTP {reply.status} and a web page, perhaps for sign-in or maintenance. Check the URL."
    elif fault := reply.fault:
        said = f"SOAP fault {fault}"
    else:
        words = reply.body.decode(errors="replace").strip() if len(reply.body) < 1000 else ""
        said = ": ".join(filter(None, [f"HTTP {reply.status}", words]))
    return StepError(f"{doing}: the server answered with {said}", code="call_failed")
