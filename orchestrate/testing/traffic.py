"""Requests in a test: as a server saw them, and as the test describes them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from orchestrate.options import TEXT, choice, named, option
from orchestrate.testing.comparing import Content, shown

TENANT_PATH = "/ccx/service/sandbox"


class Seen(NamedTuple):
    """A request as the server got it. Its path leaves out the tenant, and its body any envelope."""

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    operation: str
    body: bytes

    @classmethod
    def of(
        cls,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        operation: str | None,
        body: bytes,
    ) -> Seen:
        lowered = {name.lower(): value for name, value in headers.items()}
        name = (operation or "").removesuffix("_Request")
        return cls(method, path.removeprefix(TENANT_PATH) or "/", query, lowered, name, body)

    def __str__(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in self.query.items())
        return f"{self.method} {self.path}{query and '?'}{query} {self.operation}".strip()


class Request(Content):
    """A request, as a reply waits for it or a test expects it. What is left out may be anything."""

    shorthand = "path"

    method = option(choice("get", "head", "post", "put", "patch", "delete"), "Its method.", None)
    path = option(TEXT, "Its path, without `/ccx/service/TENANT`. A `*` stands for any text.", None)
    query = option(named(TEXT), "Query parameters that it has.", {})
    headers = option(named(TEXT), "Headers that it has.", {})
    operation = option(TEXT, "Its SOAP payload's root, with or without `_Request`.", None)

    def failures(self, seen: Seen, what: str = "") -> Iterator[str]:
        yield from self.compare("method", seen.method.lower(), what)
        if self.path and not re.fullmatch(".*".join(map(re.escape, self.path.split("*"))), seen.path):
            yield from self.compare("path", seen.path, what)
        if self.operation != f"{seen.operation}_Request":
            yield from self.compare("operation", seen.operation, what)
        for option_name, actual in (("query", seen.query), ("headers", seen.headers)):
            for name, value in getattr(self, option_name).items():
                if (found := actual.get(name.lower() if option_name == "headers" else name)) != value:
                    detail = f"expected {shown(value)}, got {shown(found)}."
                    yield self.failure(option_name, f"{what}, {name}", detail)
        yield from self.content_failures(seen.body, f"{what}, body")
