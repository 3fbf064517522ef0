"""Cutting, folding, checking and counting records. Nothing here touches the network or the ledger."""

# ruff: noqa: F401
# mypy: implicit-reexport

from orchestrate.batching.aggregate import Aggregation
from orchestrate.batching.batch import Batch, member_weight
from orchestrate.batching.bodies import Check, blame, parsed, schema_check, well_formed, with_columns
from orchestrate.batching.fold import WATCHER, FoldWatcher, fold_format
from orchestrate.batching.pipeline import Cutter, batches
from orchestrate.batching.rows import exact_sum
from orchestrate.batching.rules import COUNT, LOCALE, Batching, Fold, Selecting
from orchestrate.batching.tally import Cause, Tally
