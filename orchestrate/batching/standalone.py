"""The pipeline on its own, for Python callers: no flow, no ledger."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrate.batching.batch import Batch
from orchestrate.batching.cutter import Cutter
from orchestrate.batching.rules import Batching
from orchestrate.batching.tally import Aside, Tally
from orchestrate.data import Source, source_of
from orchestrate.errors import FlowError
from orchestrate.expressions import Scope

_FOLD_KEYWORDS = {"template": "item", **{name: name for name in ("header", "separator", "footer", "format")}}


class Batches(Iterator[Batch]):
    """Batches as they are cut. The tally and its warnings are complete after the last."""

    def __init__(self, cutter: Cutter, source: Source) -> None:
        self._cutter, self._batches = cutter, cutter.cut(source)

    def __next__(self) -> Batch:
        return next(self._batches)

    @property
    def tally(self) -> Tally:
        return self._cutter.tally

    def set_aside(self) -> Iterator[Aside]:
        """The records that `skip_invalid` has left out, each with its reason."""
        return self._cutter.set_aside()


def batches(
    source: object,
    *,
    inputs: Mapping[str, Any] | None = None,
    namespaces: Mapping[str, str] | None = None,
    **options: Any,
) -> Batches:
    """Cut any source, iterable or frame lazily, with the options of a batch loop.

    `header`, `template`, `separator`, `footer` and `format` stand for the fold's. A wrong option raises
    FlowError at once; bad data raises InputError when it is reached.
    """
    fold = {part: options.pop(keyword) for keyword, part in _FOLD_KEYWORDS.items() if keyword in options}
    if fold and "fold" in options:
        raise FlowError("give the fold's parts either in fold or as keywords, not both.")
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        raise FlowError(
            f"that is a file's name. For its records, pass orchestrate.read({os.fspath(source)!r})."
        )
    rules = Batching(**{"fold": fold, **options})
    scope = Scope({"inputs": inputs or {}}, namespaces=namespaces or {})
    cutter = Cutter(rules, scope, "batches", keep_items=True, will_write=False, lazy=True)
    return Batches(cutter, source_of(source))
