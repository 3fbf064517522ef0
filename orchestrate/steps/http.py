"""The http step."""

from __future__ import annotations

from dataclasses import replace

from orchestrate.connectors import Connection, Request, gateway_url, with_query
from orchestrate.connectors.calls import header_in
from orchestrate.data import Document, format_of
from orchestrate.engine.context import Context
from orchestrate.options import FLAG, TEMPLATE, TEXT, choice, named, option
from orchestrate.steps.request import Prepared, RequestStep

_TEXT_FORMATS = ("xml", "json", "csv", "text")


class Http(RequestStep, keyword="http"):
    """Make an HTTP call. GET, HEAD, Workday's `Get_*` and WQL queries are reads; all else is a write.

    A write's `accepted`, `rejected`, `unknown` and `notSent` count its records.
    """

    method = option(
        choice("get", "head", "post", "put", "patch", "delete"),
        "POST with a body, else GET, unless set.",
        None,
    )
    query = option(named(TEMPLATE), "Query parameters.", {})
    content_type = option(TEXT, "The body's content type, if not that of its format.", None)
    workday = option(FLAG, "`url` is a path of Workday's API gateway, such as `/wql/v1/data`.", False)

    @property
    def _method(self) -> str:
        return self.method or ("post" if self.body or self.text else "get")

    def is_evident_read(self) -> bool:
        return self._method in ("get", "head")

    def prepare(self, context: Context, connection: Connection) -> Prepared:
        path, headers = self.rendered_url(context), self.rendered_headers(context)
        url = gateway_url(connection.base_url(), path) if self.workday else connection.url_for(path)
        url = with_query(
            url, {name: value.render(context.scope, "text") for name, value in self.query.items()}
        )
        stated = self.content_type or header_in(headers, "Content-Type")
        format = format_of(stated or "")
        is_form = (stated or "").startswith("application/x-www-form-urlencoded")
        document: Document | None
        if is_form and self.text is not None:
            document = Document(self.text.render(context.scope, "url"), "text")
        else:
            document = self.document(context, format if format in _TEXT_FORMATS else None)
        if document is None:
            return Prepared(Request(self._method, url, headers), "text")
        request = Request(self._method, url, headers, document.content)
        if header_in(headers, "Content-Type") is None and (stated or not request.soap_call()):
            charset = (
                "; charset=utf-8" if document.format in ("xml", "csv", "text") and not document.path else ""
            )
            request = replace(
                request, headers={**headers, "Content-Type": stated or document.media_type + charset}
            )
        return Prepared(request, format or document.format)
