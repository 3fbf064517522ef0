"""The table of outcomes: what a reply says about the request that it answers."""

from __future__ import annotations

import re

from orchestrate import lazy
from orchestrate.connectors.messages import (
    UNASKED_PAGE,
    WEB_PAGE,
    Attempt,
    Reply,
    Request,
    Verdict,
    accepts_a_page,
    header_in,
)
from orchestrate.connectors.pacing import seconds_asked
from orchestrate.connectors.redaction import Redactor, redact_url, shortened
from orchestrate.connectors.soap.envelopes import Fault, opening_of
from orchestrate.connectors.vendors import VENDORS
from orchestrate.errors import InputError

_SIGN_IN_FAULT = lazy.pattern(
    r"authentication|InvalidSecurity|SecurityToken|FailedCheck|UnsupportedAlgorithm|MessageExpired"
    r"|Invalid_?(Session|Login)|SessionExpired",
    re.IGNORECASE,
)
_CLIENT_FAULT = lazy.pattern(r"(Client|Sender|VersionMismatch|MustUnderstand|DataEncodingUnknown)\b", re.I)
# Some servers put a charset, or a word for "plain", in Content-Encoding.
_NO_CODING = lazy.pattern(
    r"identity|none|binary|[78]bit|chunked|utf-?\d+|(us-)?ascii|(iso|windows)-[\d-]+|.*[/=].*"
)
_FIXES = {
    404: "Check the URL.",
    405: "Check the method and the URL.",
    407: "Check the proxy's user and password.",
    413: "Send smaller batches: lower size or max_bytes.",
    415: "Check the content type.",
}


def refuses_credentials(reply: Reply, fault: Fault | None) -> bool:
    return reply.status == 401 or bool(fault and _SIGN_IN_FAULT.search(fault.code))


def refuses_permission(reply: Reply, fault: Fault | None) -> bool:
    is_said = fault and any(vendor.refuses_permission(fault) for vendor in VENDORS)
    return bool(reply.status == 403 or is_said) and not refuses_credentials(reply, fault)


def judge_reply(request: Request, reply: Reply, now: float, redactor: Redactor) -> Attempt:
    unreadable = ""
    try:
        _refuse_an_unknown_coding(reply)
        reply = reply.readable(is_soap=request.soap_call() is not None)
    except InputError as error:
        unreadable = f"The reply cannot be read: {redactor.redacted(str(error))}"
    fault = reply.fault
    verdict, fix = _verdict(reply, fault, redactor)
    has_failed = verdict is Verdict.UNKNOWN and not 300 <= reply.status < 400
    if verdict is Verdict.DELIVERED and (fix := unreadable or redactor.redacted(_doubt(request, reply))):
        verdict = Verdict.UNKNOWN
    if verdict is Verdict.DELIVERED:
        return Attempt(verdict, f"HTTP {reply.status}", reply)
    if fault:
        code, message, *details = map(redactor.redacted, (fault.code, fault.message, *fault.details))
        fault = Fault(code, message, tuple(details))
        said = f"SOAP fault {shortened(str(fault), 2000)}"
    else:
        said = ": ".join(
            filter(None, [f"HTTP {reply.status}", shortened(redactor.redacted(reply.words), 300)])
        )
    message = f"{said.rstrip('.')}. {fix}" if fix else said
    wait = seconds_asked(reply.header("Retry-After") or "", now)
    return Attempt(verdict, message, reply, wait, fault, may_be_applied=has_failed)


def _refuse_an_unknown_coding(reply: Reply) -> None:
    if not (codings := reply.header("Content-Encoding")):
        return
    from urllib3 import HTTPResponse

    for coding in re.findall(r"[^\s,]+", codings.lower()):
        if reply.body and coding not in HTTPResponse.CONTENT_DECODERS and not _NO_CODING.fullmatch(coding):
            raise InputError(f'its Content-Encoding "{coding[:40]}" is not known. Have the server use gzip.')


def _verdict(reply: Reply, fault: Fault | None, redactor: Redactor) -> tuple[Verdict, str]:
    status = reply.status
    if status == 429 or (status == 503 and reply.header("Retry-After") is not None):
        return Verdict.TRY_AGAIN, "The server is busy. If this persists, lower concurrency or set rate_limit."
    if status in (408, 421, 425):
        return Verdict.TRY_AGAIN, "The server did not take the request in."
    if refuses_credentials(reply, fault):
        return Verdict.SIGN_IN, "The sign-in was refused. Check the connection's credentials."
    if refuses_permission(reply, fault):
        return Verdict.SIGN_IN, "Permission was refused. Check this user's rights to the operation."
    if status == 407:
        return Verdict.SIGN_IN, _FIXES[status]
    if 400 <= status < 500 or (fault and _CLIENT_FAULT.match(fault.code)):
        return Verdict.REJECTED, _FIXES.get(status, "")
    if 300 <= status < 400:
        target = shortened(redactor.redacted(redact_url(reply.header("Location") or "no address")), 200)
        return Verdict.UNKNOWN, f"The redirect to {target} was not followed. Check the URL."
    if fault or not 200 <= status < 300:
        return Verdict.UNKNOWN, "The server failed."
    return Verdict.DELIVERED, ""


def _doubt(request: Request, reply: Reply) -> str:
    """Why a reply with a good status does not show that the request was served."""
    call = request.soap_call()
    welcome = request.method == "GET" or accepts_a_page(request)
    if reply.is_web_page and (call or not welcome):
        return WEB_PAGE if call else UNASKED_PAGE
    if reply.status == 206 and header_in(request.headers, "Range") is None:
        return "The reply is only a part of the whole, though no range was asked for."
    if not call or (call.one_way and not reply.body.strip()):
        return ""
    if "Body" not in opening_of(reply.body).offsets:
        return "The reply is not a SOAP envelope. Check the URL."
    try:
        _ = reply.payload
    except InputError as error:
        return f"The reply is not well-formed XML; it may have been cut short: {error}"
    return " ".join(filter(None, (vendor.doubt(request, reply) for vendor in VENDORS)))
