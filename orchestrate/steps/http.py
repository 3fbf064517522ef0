"""The http step."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any
from urllib.parse import urljoin

from orchestrate.connectors import Connection, Request, with_query
from orchestrate.connectors.messages import check_header, header_in, without_header
from orchestrate.connectors.vendors import VENDORS
from orchestrate.data import Document, format_of
from orchestrate.engine.context import Context
from orchestrate.errors import FlowError, StepError
from orchestrate.options import (
    EXPRESSION,
    FLAG,
    TEMPLATE,
    TEXT,
    Kind,
    Options,
    Where,
    choice,
    many,
    named,
    nested,
    option,
)
from orchestrate.steps.request import RequestStep
from orchestrate.steps.request_call import StepCall
from orchestrate.steps.request_model import Prepared, made_as
from orchestrate.steps.template import as_document

READS = ("get", "head")
METHODS = (*READS, "post", "put", "patch", "delete", "options")
LARGEST_TENANT_REPLY = 500_000_000
NEAR = 0.8  # The share of a tenant's limit from which there is a warning.
_TEXT_FORMATS = ("xml", "json", "csv", "text")


def _statuses(value: object) -> range:
    if not (found := re.fullmatch(r"(\d{1,3})(?: ?- ?(\d{1,3}))?", str(value).strip())):
        raise ValueError(f"expected a status such as 404 or a range such as 200-299, not {value!r}.")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


STATUSES = Kind("status or range", {"type": ["integer", "string"]}, _statuses)


_UNTYPED = Where(
    "with no Content-Type among `headers`", lambda part, _: "content-type" not in map(str.lower, part.headers)
)


class FormPart(Options):
    """One part of a multipart body."""

    body = option(EXPRESSION, "Its content: a batch, a document or a value.")
    content_type = option(TEXT, "Its content type, if not that of its format.", None, only=_UNTYPED)
    disposition = option(named(TEMPLATE), "Its `name`, and others such as `filename`.", {})
    headers = option(named(TEMPLATE), "Its further headers.", {})

    def encoded(self, context: Context) -> bytes:
        from urllib3.fields import format_multipart_header_param

        scope, document = context.scope, as_document(self.body.evaluate(context.scope))
        parameters = (
            format_multipart_header_param(name, value.render(scope, "text"))
            for name, value in self.disposition.items()
        )
        headers = {
            "Content-Disposition": "; ".join(["form-data", *parameters]),
            "Content-Type": self.content_type or document.media_type,
            **{name: value.render(scope, "header") for name, value in self.headers.items()},
        }
        for name, value in headers.items():
            check_header(name, value)
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{lines}\r\n".encode() + document.content


def _multipart(parts: list[bytes]) -> tuple[bytes, str]:
    """The body and its boundary. That follows from the content, so a repeated request is known as one."""
    boundary = sha256(b"".join(parts)).hexdigest()[:40]
    mark = f"--{boundary}".encode()
    return b"".join(b"%b\r\n%b\r\n" % (mark, part) for part in parts) + mark + b"--\r\n", boundary


_TYPES_THE_BODY = Where(
    "with a body, and no Content-Type among `headers`",
    lambda step, _: (
        step.multipart or ((step.body or step.text) and "content-type" not in map(str.lower, step.headers))
    ),
)
_TOLERANT = Where("with `fail_on_status: false`", lambda step, _: not step.fail_on_status)


class Http(RequestStep, keyword="http"):
    """Make an HTTP call. GET, HEAD, Workday's `Get_*` and WQL queries are reads; all else is a write.

    A write's `accepted`, `rejected`, `unknown` and `notSent` count its records.
    """

    method = option(choice(*METHODS), "POST with a body, else GET, unless set.", None)
    query = option(named(TEMPLATE), "Query parameters.", {})
    content_type = option(
        TEXT, "The body's content type, if not that of its format.", None, only=_TYPES_THE_BODY
    )
    workday = option(FLAG, "`url` is a path of Workday's API gateway, such as `/wql/v1/data`.", False)
    multipart = option(many(nested(FormPart)), "Instead of `body`: the parts of a form.", [])
    statuses = option(many(STATUSES), "Fail on any other status, even without `fail_on_status`.", [])
    fail_on_read = option(
        FLAG, "If the call proves to be a read, a refusal fails it even so.", False, only=_TOLERANT
    )

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.multipart and (self.body or self.text):
            yield "multipart is the whole body. Remove body and text."
        if self.statuses and self.paging:
            yield "paging fails on any page that is refused. Remove statuses."

    @property
    def is_to_workdays_gateway(self) -> bool:
        return self.workday

    @property
    def _method(self) -> str:
        return self.method or ("post" if self.body or self.text or self.multipart else "get")

    def is_evident_read(self) -> bool:
        return self._method in READS

    def run(self, context: Context) -> Mapping[str, Any]:
        outputs = super().run(context)
        if "status" not in outputs:
            return outputs
        if self.statuses and not any(outputs["status"] in allowed for allowed in self.statuses):
            raise StepError(f"the status {outputs['status']} does not count as success.", code="call_failed")
        if (
            context.scope.dialect.has_tenant_limits
            and (size := outputs["response"].size) >= NEAR * LARGEST_TENANT_REPLY
        ):
            limit = f"A tenant takes at most {LARGEST_TENANT_REPLY // 10**6} MB."
            context.warn(
                "tenant_limit", f"The response to {context.step_path} is {size // 10**6} MB. {limit}"
            )
        return outputs

    def read_once(self, context: Context, call: StepCall) -> dict[str, Any]:
        outputs = super().read_once(context, call)
        if self.fail_on_read and (status := outputs["status"]) // 100 != 2:
            said = f": {outputs['fault']['message']}" if outputs["fault"] else "."
            raise StepError(f"the read was refused with the status {status}{said}", code="read_failed")
        return outputs

    def _address(self, context: Context, connection: Connection) -> str:
        path = self.rendered_url(context)
        base, vendors = (connection.base_url(), VENDORS) if self.workday else ("", [])
        try:
            on_a_tenant = next(filter(None, (vendor.gateway_url(base, path) for vendor in vendors)), None)
        except FlowError as error:
            cause = f"{error} For any other, such as an app's, give the connection the API gateway's URL."
            if context.session.mode == "live" or not context.scope.dialect.tries_gateway_paths:
                raise FlowError(cause) from None
            if context.session.mode == "plan":
                context.warn("connection_not_ready", f"A run on a tenant's own URL would stop here: {cause}")
            return urljoin(base, f"/{path.lstrip('/')}")
        return on_a_tenant or connection.url_for(path)

    def prepare(self, context: Context, connection: Connection) -> Prepared:
        url, headers = self._address(context, connection), self.rendered_headers(context)
        url = with_query(
            url, {name: value.render(context.scope, "text") for name, value in self.query.items()}
        )
        stated = self.content_type or header_in(headers, "Content-Type")
        if self.multipart:
            body, boundary = _multipart([part.encoded(context) for part in self.multipart])
            headers = without_header(headers, "Content-Type")
            headers["Content-Type"] = f"{stated or 'multipart/form-data'}; boundary={boundary}"
            return Prepared(Request(self._method, url, headers, body), "binary")
        format = format_of(stated or "")
        is_form = (stated or "").startswith("application/x-www-form-urlencoded")
        document: Document | None
        if is_form and self.text is not None:
            document = Document(self.text.render(context.scope, "form"), "text")
        else:
            document = self.document(context, format if format in _TEXT_FORMATS else None)
        if document is None:
            return Prepared(Request(self._method, url, headers), "text")
        request = Request(self._method, url, headers, self.body_of(document))
        if header_in(headers, "Content-Type") is None and (stated or not request.soap_call()):
            charset = (
                "; charset=utf-8" if document.format in ("xml", "csv", "text") and not document.path else ""
            )
            request = replace(
                request, headers={**headers, "Content-Type": stated or document.media_type + charset}
            )
        return Prepared(request, format or document.format, made_as="" if is_form else made_as(document))
