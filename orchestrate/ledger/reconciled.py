"""What a run keeps of its last reconciliation. This is a stored format."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

import msgspec

from orchestrate.errors import Problem

FINDINGS = "#reconciliation"  # The payload that holds the findings, so `purge` removes them.
ONLY_KEYS = "only_keys"  # The code of the warning that no field could be compared.
NO_AMOUNTS = "no_amounts"  # And of the one that the amounts could not.
OWN_SOURCE = "own_source"  # And of the one that the load was compared with the file that it read.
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
    unknown_undecided: int = 0  # Updates, where the read-back lacks the fields that they changed.
    totals: list[ControlTotal] = []
    not_compared: list[str] = []  # Fields.
    findings: int = 0
    warnings: list[Problem] = []
    settled: int = 0  # Unknown records that the user had it settle.
    released: int = 0  # Missing records that the user let the guard pass again.
    reload_files: list[str] = []  # Of this and of earlier reconciliations.
    reload_hashes: dict[str, str] = {}  # By path, as they were written.

    def warns_of(self, code: str) -> bool:
        return any(warning.code == code for warning in self.warnings)

    @property
    def verdict(self) -> str:
        if self.missing:
            return "The server does not hold all that was delivered."
        if self.different:
            return "The server has every key, but not all as it was delivered."
        if self.warns_of(OWN_SOURCE):
            return "What was sent agrees with its own source. That says nothing of the server."
        if self.purged:
            return "Every key is on the server, but the fields of a purged run could not be compared."
        if self.warns_of(ONLY_KEYS):
            return "Every key is on the server, but no field could be compared."
        if self.warns_of(NO_AMOUNTS):
            return "Every key is on the server, but the amounts could not be compared."
        if self.unknown_absent or self.unknown_different or self.unknown_undecided:
            return "The server holds all that is known to be delivered. Some outcomes are still unknown."
        return "The server holds all that was delivered."

    @property
    def usual_counts(self) -> list[tuple[str, int]]:
        return [(name, getattr(self, name)) for name in ("matched", "missing", "different", "extra")]

    @property
    def in_short(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.usual_counts)

    @property
    def rarer_counts(self) -> list[tuple[str, int]]:
        """The figures beyond the usual four, where they are not zero."""
        rarer = {
            "on the server, with fields that can no longer be compared": self.purged,
            "on the server from other loads": self.of_other_loads,
            "unknown, and found as sent": self.unknown_found,
            "unknown, and not found": self.unknown_absent,
            "unknown, and found with differences": self.unknown_different,
            "unknown, and not shown by the fields that were read back": self.unknown_undecided,
        }
        return [(name, count) for name, count in rarer.items() if count]


def findings_in(kept: bytes | None) -> list[Finding]:
    """The first `FINDINGS_KEPT` findings, given `journal.kept(FINDINGS)`."""
    return msgspec.json.decode(kept or b"[]", type=list[Finding])
