"""Cutting, folding, checking and counting records. Nothing here touches the network or the ledger."""

from orchestrate.batching.accumulators import SKIPPED, Accumulator
from orchestrate.batching.aggregation import Aggregation
from orchestrate.batching.batch import BATCH_FIELDS, Batch
from orchestrate.batching.checks import blame, schema_check, well_formed
from orchestrate.batching.cutter import Cutter
from orchestrate.batching.join import Join, JoinSide
from orchestrate.batching.lazy import Batches, batches
from orchestrate.batching.outcomes import Judgement, Outcome, worst
from orchestrate.batching.rules import COUNT, LOCALE, Batching, Expect, Fold, GroupRule, Selecting, SortRule
from orchestrate.batching.tally import Aside, Cause, Tally

__all__ = [
    "BATCH_FIELDS",
    "COUNT",
    "LOCALE",
    "SKIPPED",
    "Accumulator",
    "Aggregation",
    "Aside",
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
