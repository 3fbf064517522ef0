"""Cutting, folding, checking and counting records. Nothing here touches the network or the ledger."""

from orchestrate.batching.accumulators import SKIPPED
from orchestrate.batching.aggregation import Aggregation
from orchestrate.batching.batch import BATCH_FIELDS, Batch
from orchestrate.batching.checks import blame, schema_check, well_formed
from orchestrate.batching.cutter import Cutter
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
from orchestrate.batching.standalone import Batches, batches
from orchestrate.batching.tally import Cause, Tally
from orchestrate.outcomes import Judgement, Outcome, worst

__all__ = [
    "BATCH_FIELDS",
    "COUNT",
    "LOCALE",
    "SKIPPED",
    "Aggregation",
    "Batch",
    "Batches",
    "Batching",
    "Cause",
    "Cutter",
    "Expect",
    "Fold",
    "GroupRule",
    "Join",
    "JoinSide",
    "Judgement",
    "Outcome",
    "Selecting",
    "SortRule",
    "Tally",
    "batches",
    "blame",
    "schema_check",
    "well_formed",
    "worst",
]
