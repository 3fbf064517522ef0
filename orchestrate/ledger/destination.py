"""Where a write goes, and when two writes go to the same place."""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from urllib.parse import parse_qsl, urlsplit

import msgspec

from orchestrate import lazy
from orchestrate.connectors.urls import DEFAULT_PORTS
from orchestrate.ledger.entries import are_alternatives

PYTHON = "python:"  # The origin of every write that a Python function makes.
_VERSION = lazy.pattern(r"/v\d+(?:\.\d+)*(?=/|$)", re.IGNORECASE)
_VERSION_PARAMETERS = ("api-version", "api_version", "apiversion")


class Likeness(Enum):
    SAME = "same"
    OTHER = "other"
    IN_DOUBT = "in doubt"


class Destination(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is stored. Ledger format 1 knew no tenant, operation or access."""

    origin: str
    url: str  # Free of secrets.
    address: str  # A salted hash of the path and the query, less the API version.
    flow: str
    step: str
    depth: int = 0  # How many loops lie between the records' own loop and the step.
    within: tuple[str, ...] = ()  # A salted hash of each path that leads to this one, for `forget`.
    account: str = ""
    tenant: str | None = None
    operation: str | None = None
    access: str | None = None  # A salted hash of the header values, static keys and environment.
    name: str = ""
    key: str | None = None  # How the records' key is worded; empty if they have none.

    @property
    def default_name(self) -> str:
        """What `destination` calls the deliveries of a step that gave no name."""
        return f"{self.flow}/{self.step}"

    @property
    def writer(self) -> str:
        return f"{self.default_name} {self.depth}"

    @property
    def route(self) -> str:
        return f"{self.writer} {self.address} {self.access}"

    def is_in(self, tenant: str) -> bool:
        if self.tenant is None:
            return not tenant or tenant in urlsplit(self.url).path.split("/")
        return self.tenant == tenant

    def is_reached_as(self, earlier: Destination) -> bool:
        """Whether the address, the account and the header values are those of the earlier write."""
        is_let_in_alike = self.account == earlier.account and earlier.access in (None, self.access)
        return self.address == earlier.address and is_let_in_alike

    def likeness(self, earlier: Destination) -> Likeness:
        """Compare with an earlier write to the same origin."""
        if not earlier.is_in(self.tenant or "") or earlier.operation not in (None, self.operation):
            return Likeness.OTHER
        if self.name and self.name in (earlier.name, earlier.name or earlier.default_name):
            return Likeness.SAME if self._is_named_alike(earlier) else Likeness.OTHER
        if self.name and earlier.name:
            return Likeness.OTHER
        is_one_step = self.flow == earlier.flow and self.depth == earlier.depth and self._is_step(earlier)
        # Nothing shows where a Python function writes.
        if is_one_step and self.is_reached_as(earlier) and self.origin != PYTHON:
            return Likeness.SAME
        if self.name or (self.address != earlier.address and not is_one_step):
            return Likeness.OTHER
        return Likeness.IN_DOUBT

    def is_same(self, earlier: Destination, at_any_address: bool = False) -> bool:
        """`at_any_address` is for a step that gives each record an address of its own."""
        here = msgspec.structs.replace(self, address=earlier.address) if at_any_address else self
        return here.likeness(earlier) is Likeness.SAME

    def covers(self, earlier: Destination, varies: bool) -> bool:
        """Where the address `varies`, any counts that lies below the same paths."""
        return self.is_same(earlier, varies) and (not varies or {*self.within} <= {*earlier.within})

    def _is_named_alike(self, earlier: Destination) -> bool:
        """One step can carry the keys of two loops, which are not the same records."""
        return self.default_name != earlier.default_name or self.depth == earlier.depth

    def _is_step(self, earlier: Destination) -> bool:
        """A record takes one case of a branch, so their writes to one address count as one step."""
        in_one_branch = self.address == earlier.address and are_alternatives(self.step, earlier.step)
        return self.step == earlier.step or in_one_branch


@lru_cache(maxsize=256)
def origin_in(url: str) -> str:
    if url.startswith(PYTHON):
        return PYTHON
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.hostname}:{parts.port or DEFAULT_PORTS.get(parts.scheme)}"


@lru_cache(maxsize=256)
def address_in(url: str, salt: bytes) -> str:
    parts = urlsplit(url)
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    query = sorted(pair for pair in pairs if pair[0].lower() not in _VERSION_PARAMETERS)
    return salted([_VERSION.sub("", parts.path).rstrip("/"), query], salt)


@lru_cache(maxsize=256)
def paths_above(url: str, salt: bytes) -> tuple[str, ...]:
    """Hash the path and each start of it, from the root down."""
    names = _VERSION.sub("", urlsplit(url).path).rstrip("/").split("/")
    return tuple(salted(names[:end], salt)[:12] for end in range(1, len(names) + 1))


def salted(value: object, salt: bytes) -> str:
    return blake2b(ascii(value).encode(), digest_size=12, key=salt).hexdigest()
