"""Taking records out of batches, and with each the rest of its group."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from orchestrate.batching.batch import Batch
from orchestrate.batching.rows import GROUP
from orchestrate.batching.spill import Spool
from orchestrate.batching.tally import Account, Cause, record_at

_HELD_BACK = "That is what skip_delivered asks for."


def spooled(batches: Iterable[Batch]) -> tuple[int, Iterator[Batch]]:
    """Read all the batches to disk, and give their number and a second pass over them."""
    spool = Spool()
    for batch in batches:
        spool.extend([batch.pack()])
    return len(spool), map(Batch.unpack, spool)


class Sieve:
    def __init__(self, account: Account, *, whole_groups: bool) -> None:
        self._account, self._whole_groups = account, whole_groups
        self._broken: dict[int, str] = {}  # For each group, the place of its first invalid record.

    def less_invalid(self, batch: Batch, reasons: Mapping[int, str]) -> Batch:
        """Set aside the records at these positions."""
        if not reasons:
            return batch
        if self._whole_groups and GROUP in batch.rows:
            for at in sorted(reasons):
                self._broken.setdefault(batch.rows[GROUP][at], record_at(batch.numbers[at], batch.lines[at]))
        self._account.set_aside(batch, reasons)
        return batch.with_rows(batch.rows.without(reasons))

    def less_broken_groups(self, batch: Batch) -> Batch:
        broken = self._broken
        groups = enumerate(batch.rows.columns.get(GROUP, ()) if broken else ())
        reason = "its group is set aside whole, since {} is invalid."
        return self.less_invalid(batch, {at: reason.format(broken[g]) for at, g in groups if g in broken})

    def less_numbered(self, batch: Batch, aside: Mapping[int, tuple[str, str]]) -> Batch:
        """Take out records given by number, each with its column of the tally and its reason."""
        found = {at: aside[number] for at, number in enumerate(batch.numbers) if number in aside}
        invalid = {}
        for at, (column, reason) in found.items():
            if column == "invalid":
                invalid[at] = reason
            else:
                cause = Cause(column, "held_back", reason, _HELD_BACK)
                self._account.leave_out(cause, [at], batch.numbers, batch.lines)
        self.less_invalid(batch, invalid)
        return batch.with_rows(batch.rows.without(found)) if found else batch

    def with_whole_groups(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """A group may span batches, so all of them are seen before any is let through."""
        _, again = spooled(batches)
        return (batch for batch in map(self.less_broken_groups, again) if batch.count)
