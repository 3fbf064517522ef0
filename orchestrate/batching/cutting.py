"""Choosing the strategies that a loop's rules call for, and running them over its records."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from msgspec.structs import replace

from orchestrate.batching.batch import Batch, Frame
from orchestrate.batching.collation import ordered
from orchestrate.batching.fold import Folder, frame_reads, refolded
from orchestrate.batching.frames import varies
from orchestrate.batching.grouping import Groups, quoted, sorted_whole
from orchestrate.batching.rows import FRAGMENT, GROUP, SORT, Rows
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.spill import Spool
from orchestrate.batching.strategies import UNLIMITED, Room, by_fit, by_run, by_size
from orchestrate.batching.tally import Account
from orchestrate.errors import EvaluationError, FlowError, counted
from orchestrate.expressions import Expression, Scope
from orchestrate.options import to_whole

Key = list[Any] | None


def limit(expression: Expression | None, scope: Scope, name: str) -> int:
    try:
        return UNLIMITED if expression is None else to_whole(expression.evaluate(scope))
    except ValueError as error:
        raise FlowError(f"{name}: {error}", expression and expression.place) from None


def one_by_one(pieces: Iterator[Rows], rules: Selecting, locale: str) -> Iterator[Batch]:
    """A plain loop: a cut of one, with no fold."""
    frame, primary = Frame(), rules.join.primary if rules.join else None
    for rows in by_size(sorted_whole(pieces, rules.sort_by, locale) if rules.sort_by else pieces, 1):
        yield Batch(rows, frame, primary=primary)


class Cutting:
    """Cuts and sorts. Its batches are drafts: not yet numbered, nor their header and footer rendered."""

    def __init__(
        self, rules: Batching, scope: Scope, account: Account, folder: Folder, groups: Groups | None
    ) -> None:
        self._rules, self._scope, self._account = rules, scope, account
        self._folder, self._groups = folder, groups
        self._locale = rules.locale or scope.locale
        self._size = limit(rules.size, scope, "size")
        self._max_bytes = limit(rules.max_bytes, scope, "max_bytes")
        self._key_names = tuple(rule.name for rule in rules.group_by)
        self._primary = rules.join.primary if rules.join else None
        self._endings = (False, True) if frame_reads(rules, "isLast") else (False,)
        self._cut = 0
        self._widest_total = 9

    def drafts(self, pieces: Iterator[Rows], *, reads_total: bool) -> Iterator[Batch]:
        if reads_total and self._rules.max_bytes:
            pieces = self._with_room_for_the_total(pieces)
        for key, rows in self._cuts(pieces, self._refuse):
            yield self._draft(rows, key)

    def _with_room_for_the_total(self, pieces: Iterator[Rows]) -> Iterator[Rows]:
        """The digits of batch.total take room, which can make more batches. Trial cuts find how many."""
        spool, weight = Spool(), 0
        for rows in pieces:
            spool.extend([rows.pack()])
            weight += sum(map(len, rows[FRAGMENT]))
        total, self._widest_total = max(weight // self._max_bytes, 1), 0
        while total > self._widest_total:
            self._widest_total = 10 ** len(str(total)) - 1
            total = sum(1 for _ in self._cuts(map(Rows.unpack, spool), lambda key, rows: None))
        return map(Rows.unpack, spool)

    def _cuts(
        self, pieces: Iterator[Rows], refuse: Callable[[Key, Rows], None]
    ) -> Iterator[tuple[Key, Rows]]:
        rules, self._cut = self._rules, 0
        has_runs = self._groups or rules.break_at or rules.break_after
        # A run starts only once a record has been read, and by then the folder knows its frame.
        for run, stretch in by_run(pieces) if has_runs else _as_one_run(pieces):
            key = list(run) if rules.group_by else None
            if rules.max_bytes or rules.keep_together:
                cuts = by_fit(stretch, self._room(key, partial(refuse, key)))
            else:
                cuts = by_size(stretch, self._size)
            for rows in cuts:
                self._cut += 1
                yield key, rows

    def _draft(self, rows: Rows, key: Key) -> Batch:
        rules = self._rules
        if rules.sort_by:
            order = ordered(len(rows), rows.under(SORT).values(), rules.sort_by, self._locale)
            rows = Rows(rows.columns)
            rows.discard(SORT)
            rows = rows.take(order)
        if rules.group_by and not (rules.whole_groups or rules.keep_together):
            rows.discard(GROUP)
        return Batch(rows, self._folder.frame, key, self._key_names, self._primary)

    def _room(self, key: Key, refuse: Callable[[Rows], None]) -> Room:
        frame = self._folder.frame
        measured = varies(self._rules.fold) and self._max_bytes != UNLIMITED
        return Room(
            self._size,
            self._max_bytes,
            whole_groups=self._rules.keep_together is not None,
            frame_bytes=0 if measured else len(frame.header) + len(frame.footer),
            separator_bytes=0 if measured else len(frame.separator),
            measure=partial(self._measured, key) if measured else None,
            refuse=refuse,
        )

    def _measured(self, key: Key, rows: Rows) -> int:
        draft = replace(self._draft(rows, key), number=self._cut + 1, total=self._widest_total)
        endings = (replace(draft, is_last=is_last) for is_last in self._endings)
        try:
            frames = [refolded(ending, self._rules.fold, self._scope) for ending in endings]
        except EvaluationError:
            return draft.size  # The fold fails again when the batch is finished, and is reported then.
        return max(replace(draft, frame=frame).size for frame in frames)

    def _refuse(self, key: Key, rows: Rows) -> None:
        if len(rows) > self._size:
            need = f"has {counted(len(rows), 'record')}, but size is {self._size:,}"
        else:
            size = self._measured(key, rows)
            need = f"needs {size:,} bytes with the header and footer, but max_bytes is {self._max_bytes:,}"
        if self._groups and self._rules.keep_together:
            message = f"the group {quoted(self._groups.key(rows[GROUP][0])[-1])}, which starts here, {need}"
        else:
            message = f"this record {need}"
        self._account.tally.invalid += len(rows)
        self._account.report_record("over_cap", f"{message}. It is never split: raise the limit.", rows, 0)


def _as_one_run(pieces: Iterator[Rows]) -> Iterator[tuple[Any, Iterator[Rows]]]:
    for first in filter(None, pieces):
        yield None, chain([first], filter(None, pieces))
