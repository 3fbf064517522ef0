"""Keeping the secrets that a fold puts in a batch out of the spool."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from orchestrate.batching import Batch, Batching, Selecting
from orchestrate.batching.block import BatchBlock
from orchestrate.batching.fold import refolded
from orchestrate.batching.rows import FRAGMENT, MARKUP, Rows
from orchestrate.connectors import holds_placeholder
from orchestrate.engine.context import Context
from orchestrate.errors import EvaluationError
from orchestrate.expressions import usage_of
from orchestrate.expressions.evaluation import Invocation, Member


def may_conceal(rules: Selecting, context: Context) -> bool:
    return isinstance(rules, Batching) and context.session.clients.has_learnt


def concealed(batch: Batch, rules: Selecting, context: Context) -> Batch:
    """The batch as it is spooled. A record that is only copied is never altered."""
    session = context.session
    if not isinstance(rules, Batching) or not may_conceal(rules, context):
        return batch
    usage, secrets = usage_of([rules.fold.item, rules.fold.value]), session.secrets
    may_read_one = usage.functions or any(
        path[0] == "data" or (path[0] == "inputs" and (not path[1:] or path[1] in secrets.inputs))
        for path in usage.paths
    )
    are_records = batch.frame.written is not None and MARKUP not in batch.rows
    return _changed(
        batch,
        lambda texts: session.clients.learnt.with_placeholders(texts, session.seed),
        bool(may_read_one) and not are_records,
    )


def all_revealed(block: BatchBlock, rules: Selecting, context: Context) -> list[BatchBlock]:
    frames = [frame.around([b"", b""]) for frame in block.frames]
    if not isinstance(rules, Batching) or not holds_placeholder(b"".join([block.whole.body, *frames])):
        return [block]
    return [BatchBlock.of(revealed(batch, rules, context)) for batch in block]


def revealed(batch: Batch, rules: Selecting, context: Context) -> Batch:
    """The batch as it is sent. A header or a footer whose secret has changed is rendered again."""
    if not isinstance(rules, Batching) or not holds_placeholder(batch.body):
        return batch
    batch = _changed(batch, context.session.restored, True)
    if holds_placeholder(batch.payload):
        _derive_again(batch, rules, context)
        batch = _changed(batch, context.session.restored, True)
    if holds_placeholder(batch.frame.around([b"", b""])):
        batch.frame = refolded(batch, rules.fold, context.scope)
    return batch


def _derive_again(batch: Batch, rules: Batching, context: Context) -> None:
    """A later session folds no record, so it has yet to learn what the fold makes of a secret."""
    records = batch.records if batch.has_items else []
    name = context.address.rpartition("/")[2]
    scopes = [context.scope, *(context.scope.with_record(record, name) for record in records)]
    for program in filter(None, (rules.fold.item, rules.fold.value)):
        for term in (term for term in program.tree.walk() if isinstance(term, Invocation | Member)):
            for scope in scopes:
                with suppress(EvaluationError):  # As for the record, where it was not kept.
                    term.evaluate(scope)


def _changed(batch: Batch, change: Callable[[Any], Any], with_fragments: bool) -> Batch:
    frame, rows = batch.frame, batch.rows
    header, separator, footer = change([frame.header, frame.separator, frame.footer])
    if with_fragments and change(payload := batch.payload) != payload:
        rows = Rows(rows.columns | {FRAGMENT: change(batch.fragments)})
    return replace(batch, rows=rows, frame=replace(frame, header=header, separator=separator, footer=footer))
