"""What a run keeps of its last reconciliation. This is a stored format."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

import msgspec

from orchestrate.errors import Problem

FINDINGS = "#reconciliation"  # The payload that holds the findings, so `purge` removes them.
ONLY_KEYS = "only_keys"  # The code of the warning that no field could be compared.
FINDINGS_KEPT = 10_000


class ControlTotal(msgspec.Struct):
    """A sum or a named total. The server's side is None where no field that was sent holds the amount."""

    name: str
    sent: Decimal
    server: Decimal | None = None  # Of its records under our keys.
    extra: Decimal | None = None  # Of its extra records.


class Finding(msgspec.Struct, omit_defaults=True, gc=False):
    """A record that is not as it was sent. A different one has a finding for each field."""

    kind: Literal["missing", "different", "extra", "unknown"]
    key: str
    field: str = ""
    sent: str = ""
    server: str = ""
    source: str = ""
    line: int = 0
    column: str = ""
    run: str = ""
    note: str = ""


class Reconciled(msgspec.Struct):
    """The counts and totals of one reconciliation. It holds no record's contents, and outlives `purge`."""

    time: float
    user: str
    against: str  # A file's path or an address, free of secrets.
    against_hash: str = ""  # A file's SHA-256.
    step: str = ""  # The one step or loop that was compared, where several wrote.
    runs: list[str] = []  # The load and its reloads, oldest first.
    unit: str = "record"  # Or "document", where a batch is one record on the server, as a journal is.
    sent: int = 0  # Held to be delivered, or unknown and found.
    read_back: int = 0
    matched: int = 0
    missing: int = 0
    extra: int = 0
    different: int = 0
    purged: int = 0  # On the server, but what was sent is no longer kept.
    of_other_loads: int = 0  # On the server, from runs that share no key with this load.
    unknown_found: int = 0  # These count as matched too.
    unknown_absent: int = 0
    unknown_different: int = 0
    totals: list[ControlTotal] = []
    not_compared: list[str] = []  # Fields.
    findings: int = 0
    warnings: list[Problem] = []
    settled: int = 0  # Unknown records that the user had it settle.
    released: int = 0  # Missing records that the user let the guard pass again.
    reload_files: list[str] = []  # Of this and of earlier reconciliations.


def findings_in(kept: bytes | None) -> list[Finding]:
    """The first `FINDINGS_KEPT` findings, given `journal.kept(FINDINGS)`."""
    return msgspec.json.decode(kept or b"[]", type=list[Finding])
