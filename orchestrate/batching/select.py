"""From a source to rows: its chunks are joined and sifted, and its records counted in order."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import repeat
from operator import add

from orchestrate.batching import rows as column
from orchestrate.batching.columns import Faults
from orchestrate.batching.fold import Folding
from orchestrate.batching.for_passes import Keeping
from orchestrate.batching.group import Groups
from orchestrate.batching.join import Joiner, OnResiduals
from orchestrate.batching.rows import Columns, Rows
from orchestrate.batching.rules import Batching, Selecting
from orchestrate.batching.sharing import SharedWork
from orchestrate.batching.sift import GROUP_KEY, Sifted, Sifter
from orchestrate.batching.tally import Account, Mentions
from orchestrate.data import Chunk, Source, Workers, picked, with_paths_checked
from orchestrate.errors import counted
from orchestrate.expressions import Scope


class Selector:
    """Reads one source into rows. Invalid records are among them, each with its fault."""

    def __init__(
        self,
        rules: Selecting,
        scope: Scope,
        name: str,
        account: Account,
        folding: Folding | Keeping,
        groups: Groups | None,
        on_residuals: OnResiduals,
    ) -> None:
        self._rules, self._account, self._groups = rules, account, groups
        self._joiner = rules.join and Joiner(rules.join, scope, name, account, on_residuals)
        # A stream that is resumed must cut the bytes that it did, and ledger format 1 kept these as records.
        if self._joiner and not getattr(rules, "stream", False):
            folding.parts = self._joiner.written
        self._sifter = Sifter(rules, scope, name, folding, groups.expressions if groups else [])
        self._whole_groups = isinstance(rules, Batching) and rules.whole_groups
        self._breaks_seen = 0
        self._empty_keys = Mentions(account.tally)

    def select(self, source: Source, *, is_lazy: bool) -> Generator[tuple[Rows, Faults], None, None]:
        tally, work = self._account.tally, SharedWork(self._sifter, source, is_lazy)
        with closing(Workers(work)) as workers:
            for chunk in self._chunks(source, workers):
                tally.read += len(chunk)
                tally.is_of_rejects, tally.holds_parts = source.is_reject_file, source.holds_parts
                if chunk.file != tally.file_of(chunk.first):
                    tally.files.append((chunk.first, chunk.file))
                sifted = work.sifted(chunk)
                if rows := self._counted(sifted, chunk):
                    work.has_begun = True
                    yield rows, sifted.faults
        tally.warnings += source.notes
        if count := self._empty_keys.count:
            self._account.warn(
                "empty_keys",
                f"the key is empty in {counted(count, 'record')}: {self._empty_keys}. "
                "Empty keys count as one key. Fill them in, or filter these records out.",
            )

    def _chunks(self, source: Source, workers: Workers) -> Iterator[Chunk]:
        needs = self._sifter.needs()._replace(paths=self._rules.document_paths)
        if self._joiner:
            return self._joiner.chunks(source, needs)
        chunks = source.chunks(needs._replace(workers=workers))
        return (
            with_paths_checked(chunks, needs, source) if self._sifter.scope.dialect.checks_paths else chunks
        )

    def _counted(self, sifted: Sifted, chunk: Chunk) -> Rows | None:
        """Do what depends on the chunks before."""
        numbers, lines = list(range(chunk.first, chunk.first + len(chunk))), list(chunk.lines)
        for cause, positions, keys in sifted.left_out:
            left = picked(numbers, positions), picked(lines, positions)
            self._account.leave_out(cause, *left, keys)
        breaks_before, self._breaks_seen = self._breaks_seen, self._breaks_seen + sifted.breaks
        self._sifter.is_leading &= not sifted.breaks
        if (rows := sifted.rows) is None:
            return None
        if len(rows) < len(numbers):
            numbers, lines = picked(numbers, rows[column.NUMBER]), picked(lines, rows[column.NUMBER])
        columns: Columns = {column.NUMBER: numbers, column.LINE: lines}
        for name, values in rows.columns.items():
            if not name.startswith(GROUP_KEY):
                columns.setdefault(name, values)
        if self._groups:
            columns[column.GROUP] = self._groups.number(list(rows.under(GROUP_KEY).values()))
        self._empty_keys.add(sifted.empty_keys, numbers, lines)
        if column.STRETCH in rows:
            columns[column.STRETCH] = list(map(add, rows[column.STRETCH], repeat(breaks_before)))
            if self._whole_groups:
                columns[column.GROUP] = columns[column.STRETCH]
        if self._joiner:
            columns[column.ORIGIN] = picked(self._joiner.origins, rows[column.NUMBER])
        if not sifted.is_sound and isinstance(self._sifter.folding, Folding):
            self._sifter.folding.doubt_fragments()
        return Rows(columns)
