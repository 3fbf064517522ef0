"""Where knowledge of one maker's API plugs in to the code that knows only HTTP and SOAP."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from orchestrate.connectors.messages import Reply, Request
from orchestrate.connectors.soap.envelopes import Fault
from orchestrate.outcomes import Judgement
from orchestrate.plugins import load_workday


class Vendor(Protocol):
    def refuses_permission(self, fault: Fault) -> bool:
        """Whether a fault says that this user may not call the operation."""

    def knows(self, element: str) -> bool:
        """Whether a payload with this root is this maker's. It looks inside no other."""

    def is_one_document(self, element: str) -> bool:
        """Whether a payload with this root is a whole document, to which no later request can add lines."""

    def only_reads(self, request: Request) -> bool:
        """Whether the request is known to change nothing."""

    def only_validates(self, request: Request, to_its_gateway: bool) -> bool:
        """Whether the server will check the request and store none of it."""

    def cautions(self, request: Request, only_validates: bool) -> Iterator[tuple[str, str]]:
        """What a write may do otherwise than it seems: a code, and the words that follow the step's name."""

    def doubt(self, request: Request, reply: Reply) -> str:
        """Why a well-formed SOAP reply with a good status does not show what became of the request."""

    def judge(self, request: Request, reply: Reply, record_count: int) -> Judgement | None:
        """What a response or a client fault says of single records, in this maker's own way."""

    def token_url(self, url: str) -> str | None:
        """The OAuth token endpoint that belongs to a connection's URL, if it is one of this maker's."""

    def gateway_url(self, url: str, path: str) -> str | None:
        """Where a path of this maker's API gateway is, if a connection's URL is not the gateway's own."""

    def tenant_of(self, url: str) -> str:
        """The tenant that a URL names, if it is one of this maker's."""

    def header_mistakes(self, names: Iterable[str]) -> Iterator[str]:
        """What is wrong with sending these headers on every call."""

    def path_on_stand_in(self, path: str, stand_in_path: str) -> str:
        """Where a path of the real server is on the sandbox."""


VENDORS: list[Vendor] = []


class Target(NamedTuple):
    """A host that is written to, and the tenant on it, if its URLs name one."""

    host: str
    tenant: str = ""

    def __str__(self) -> str:
        return f"{self.host} (tenant {self.tenant})" if self.tenant else self.host


@lru_cache(maxsize=256)
def target_of(url: str) -> Target:
    load_workday()  # A stored run is read without its flow, whose steps would have.
    return Target(urlsplit(url).netloc.lower(), next(filter(None, (v.tenant_of(url) for v in VENDORS)), ""))
