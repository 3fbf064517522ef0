"""Which run's source a record of a reject file comes from, and so whether a newer run has overtaken it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from orchestrate.errors import LedgerError
from orchestrate.ledger.accounts import Accounts
from orchestrate.ledger.destination import Destination
from orchestrate.ledger.entries import AsideEntry, LoopEntry, RunEntry, members_of
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.register import settings_of
from orchestrate.ledger.versions import Versions
from orchestrate.outcomes import Outcome


class _Age(NamedTuple):
    time: float
    run: str
    is_reconciled: bool = False


class Overtaken(NamedTuple):
    key: str
    newer: str
    older: str  # The run whose source the reject came from.
    was_sent: bool  # Otherwise the newer run's source only had it in another state.


class RejectAges:
    """A file is traced by its path. One that was saved under another name is traced key by key."""

    def __init__(self, journal: Journal, files: Sequence[str]) -> None:
        """`files` are those that the run reads. A plan has them in its entry only once it ends."""
        self._journal, self._files, self._lock = journal, files, threading.Lock()
        self._rejected: Callable[[str], set[str | None]] = cache(self._keys_rejected_by)
        self._is_a_reload: Callable[[str], bool] = cache(self._has_read_rejects)
        self._writers: Callable[[str], list[RunEntry]] = cache(self._writers_of_sources)
        self._versions: Callable[[str, str, str], Versions | None] = cache(self._versions_in)
        self._nights_after: Callable[[str, str], list[Versions]] = cache(self._full_runs_after)

    def overtaken(self, loop: str, there: Destination, senders: Mapping[str, str]) -> list[Overtaken]:
        """Judge the keys that a loop step would send. Each comes with the run that last sent it, if any."""
        with self._lock:
            found = (self._overtaken(loop, there, *each) for each in senders.items())
            return list(filter(None, found))

    def _overtaken(self, loop: str, there: Destination, key: str, sender: str) -> Overtaken | None:
        own = self._runs[self._journal.run.id]
        ours = self._age(own, key)
        if ours.run == own.id or self._may_be_reconciled(sender):
            return None
        if sender in self._runs and self._age(self._runs[sender], key).time > ours.time:
            return Overtaken(key, sender, ours.run, was_sent=True)
        if ours.is_reconciled or key not in self._rejected(ours.run):
            return None
        for newer in self._nights_after(ours.run, loop):
            has_it = key in newer.read and self._is_of_this_feed(newer, there, key)
            if has_it and not self._is_as_rejected(
                self._versions(ours.run, ours.run, loop), newer, there, key
            ):
                return Overtaken(key, newer.run.id, ours.run, was_sent=False)
        return None

    def _full_runs_after(self, id: str, loop: str) -> list[Versions]:
        """What the later runs of a full source had under the keys that this run rejected. Newest first."""
        since = self._runs[id].started
        later = (run for run in self._runs.values() if run.started > since and run.mode == "live")
        counting = (run.id for run in later if run.ending != "invalid" and not run.forgotten)
        found = (self._versions(run, id, loop) for run in counting if not self._is_a_reload(run))
        return list(filter(None, found))

    def _versions_in(self, id: str, rejecter: str, loop: str) -> Versions | None:
        with suppress(LedgerError), Journal(self._journal.home, self._runs[id]) as journal:
            return Versions(journal, loop, self._rejected(rejecter))
        return None

    def _is_of_this_feed(self, newer: Versions, there: Destination, key: str) -> bool:
        """A record that was set aside went nowhere, so its run's flow and settings may have to tell."""
        own = self._runs[self._journal.run.id]
        return newer.reaches(there) or (key in newer.set_aside and _feed_of(newer.run) == _feed_of(own))

    def _is_as_rejected(self, older: Versions | None, newer: Versions, there: Destination, key: str) -> bool:
        """Whether it was read alike, or sent alike: a column that is not sent may differ every night."""
        if older is None:
            return False
        if newer.read[key] and newer.read[key] == older.read.get(key):
            return True
        sent = self._journal.home.register.contents_sent(self._journal.run.id, there, key)
        return older.run.id in sent and sent[older.run.id] == sent.get(newer.run.id)

    @cached_property
    def _runs(self) -> dict[str, RunEntry]:
        """Newest first."""
        own = replace(self._journal.run, files=dict.fromkeys(self._files, ""))
        return {run.id: own if run.id == own.id else run for run in self._journal.home.runs()}

    @cached_property
    def _rejecting(self) -> list[RunEntry]:
        return [run for run in self._runs.values() if run.every_reject_file]

    @cached_property
    def _reconciled(self) -> set[str]:
        """The runs of which `reconcile` has written records to be loaded again."""
        found = (run.reconciled for run in self._runs.values())
        return {run for each in found if each and each.reload_files for run in each.runs}

    def _may_be_reconciled(self, run: str) -> bool:
        """Whether an untraced file may be a copy of one that `reconcile` wrote from that very run."""
        return run in self._reconciled and not self._writers(self._journal.run.id)

    def _age(self, run: RunEntry, key: str) -> _Age:
        """When what a run sends under this key was read from a full source."""
        while earlier := self._rejecter(run, key):
            if earlier.reconciled and _has_read(run, earlier.reconciled.reload_files):
                return _Age(earlier.reconciled.time, earlier.id, is_reconciled=True)
            run = earlier
        return _Age(run.started, run.id)

    def _rejecter(self, run: RunEntry, key: str) -> RunEntry | None:
        if writers := self._writers(run.id):
            # Nightly runs share a path, and an editor may have saved an older night's file over it.
            holding = (each for each in writers if not self._rejected(each.id).isdisjoint((key, None)))
            is_reconciled = not _has_read(run, writers[0].every_reject_file)
            return writers[0] if is_reconciled else next(holding, writers[0])
        if not self._is_a_reload(run.id):
            return None
        earlier = (each for each in self._rejecting if each.flow == run.flow and each.started < run.started)
        return next((each for each in earlier if key in self._rejected(each.id)), None)

    def _writers_of_sources(self, id: str) -> list[RunEntry]:
        """The earlier runs that wrote a file where this one read its rejects."""
        run = self._runs[id]
        earlier = (each for each in self._runs.values() if each.started < run.started)
        writers = [each for each in earlier if _has_read(run, _files_written_by(each))]
        return writers if writers and self._is_a_reload(id) else []

    def _has_read_rejects(self, id: str) -> bool:
        if id == self._journal.run.id:
            return True
        with suppress(LedgerError), Journal(self._journal.home, self._runs[id]) as journal:
            return any(loop.is_of_rejects for loop in journal.find(LoopEntry))
        return False

    def _keys_rejected_by(self, id: str) -> set[str | None]:
        """None stands for the records whose keys are not known."""
        with suppress(LedgerError), Journal(self._journal.home, self._runs[id]) as journal:
            return {*(aside.key for aside in journal.find(AsideEntry)), *_keys_refused(Accounts(journal))}
        return {None}


def _keys_refused(accounts: Accounts) -> Iterator[str]:
    for loop in accounts.loops:
        for entry, account in accounts.of(loop) if Outcome.REJECTED in accounts.outcomes(loop) else ():
            refused = [at for mark, some in account.runs() if mark.outcome is Outcome.REJECTED for at in some]
            if refused:
                yield from members_of(entry).at(refused).keys or ()


def _feed_of(run: RunEntry) -> tuple[object, ...]:
    return run.flow, run.flow_hash, run.environment, run.destinations, settings_of(run)


def _files_written_by(run: RunEntry) -> list[str]:
    return [*run.every_reject_file, *(run.reconciled.reload_files if run.reconciled else ())]


def _has_read(run: RunEntry, paths: Collection[str]) -> bool:
    return any(path in (run.files or ()) for path in paths)
