"""Where each stage of a run stands."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from orchestrate.ledger.entries import HELD_IN_PART, HELD_UNKNOWN, LeftOutEntry, LoopEntry
from orchestrate.ledger.journal import Journal

STAGE_HEADING = ("stage", "status", "read", "unchanged", "accepted", "failed", "not sent")


class StageSummary(msgspec.Struct):
    """`status` is done, tolerated, stopped, unfinished, not started or planned.

    `failed` counts the records that are invalid, rejected, unknown, or held back as in doubt.
    """

    name: str
    status: str = "not started"
    read: int = 0
    unchanged: int = 0
    accepted: int = 0
    failed: int = 0
    not_sent: int = 0

    @classmethod
    def of(cls, journal: Journal, loop: LoopEntry, counts: Mapping[str, int]) -> StageSummary:
        """From the columns of the loop's tally."""
        left_out = journal.find(LeftOutEntry, loop=loop.address)
        held = sum(len(each.numbers) for each in left_out if each.code in (HELD_UNKNOWN, HELD_IN_PART))
        failed = counts["invalid"] + counts["rejected"] + counts["unknown"] + held
        if journal.run.mode == "plan":
            status = "planned"
        elif loop.stage == "passed":
            status = "tolerated" if failed or counts["not_sent"] else "done"
        else:
            has_sent = counts["batched"] > counts["not_sent"]
            status = "stopped" if loop.stage == "stopped" else "unfinished" if has_sent else "not started"
        unchanged = loop.changes.unchanged if loop.changes else 0
        return cls(
            loop.address, status, counts["read"], unchanged, counts["accepted"], failed, counts["not_sent"]
        )
