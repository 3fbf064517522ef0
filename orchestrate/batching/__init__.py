"""Cutting, folding, checking and counting records. Nothing here touches the network or the ledger."""

from orchestrate.batching.aggregate import SKIPPED, Aggregation
from orchestrate.batching.batch import Batch
from orchestrate.batching.bodies import Check, blame, parsed, schema_check, well_formed
from orchestrate.batching.fold import fold_format
from orchestrate.batching.pipeline import Batches, Cutter, batches
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.rules import (
    COUNT,
    LOCALE,
    Batching,
    Expect,
    Fold,
    GroupRule,
    Join,
    JoinSide,
    Selecting,
    SortRule,
)
from orchestrate.batching.tally import Cause, Tally

__all__ = [
    "COUNT",
    "LOCALE",
    "SKIPPED",
    "Aggregation",
    "Batch",
    "Batches",
    "Batching",
    "Cause",
    "Check",
    "Cutter",
    "Expect",
    "Fold",
    "GroupRule",
    "Join",
    "JoinSide",
    "Selecting",
    "SortRule",
    "Tally",
    "batches",
    "blame",
    "exact_sum",
    "fold_format",
    "parsed",
    "schema_check",
    "well_formed",
]
