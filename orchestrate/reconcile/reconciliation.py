"""Reconciling a run, and acting on what that finds."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from orchestrate.connectors import redact_url
from orchestrate.connectors.lookup import LOOKUP_AFTER
from orchestrate.connectors.urls import is_absolute
from orchestrate.data import Document, file_hash, open_files, unzipped
from orchestrate.engine.clients import StandIn
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.read_back import ReadBack
from orchestrate.errors import FlowError, Place, Problem
from orchestrate.expressions import Expression
from orchestrate.flows.loading import flow_of
from orchestrate.ledger.entries import RunEntry, Settlement, WriteEntry
from orchestrate.ledger.history import Run, current_user
from orchestrate.ledger.home import Home
from orchestrate.ledger.overwriting import refuse_overwriting
from orchestrate.ledger.reconciled import FINDINGS, FINDINGS_KEPT, ONLY_KEYS, OWN_SOURCE, Finding, Reconciled
from orchestrate.ledger.settling import settle_write
from orchestrate.options import DURATION, noting
from orchestrate.outcomes import Outcome
from orchestrate.plugins import load_plugins
from orchestrate.reconcile.correspondence import Asked
from orchestrate.reconcile.declared import Declared
from orchestrate.reconcile.load import Load
from orchestrate.reconcile.matching import ABSENT, AS_BEFORE, DIFFERENT, MATCHED, Matcher
from orchestrate.reconcile.reading import ServerReader
from orchestrate.reconcile.reload import Places, write_files
from orchestrate.reconcile.sign_off import write_sign_off
from orchestrate.reconcile.trees import path_in


def reconcile_run(
    run: str,
    against: str | Path | Document | None = None,
    *,
    items: str | None = None,
    key: str | None = None,
    step: str | None = None,
    lookup_after: str | float | None = None,
    inputs: Mapping[str, Any] | None = None,
    flow: FlowModel | None = None,
    sandbox: StandIn | None = None,
    home: str | Path | None = None,
) -> Reconciliation:
    """Read a run's records back, and compare them with what was sent. It writes nothing to the server.

    `against` is a file or a URL, in place of the flow's `read_back`. Pass `flow` if it was built in Python.
    """
    load_plugins()
    entry = Run(run, home).details
    result = Reconciled(time.time(), current_user(), "")
    flow = flow or _flow_of(entry, home, result, is_needed=against is None)
    read_back = _read_back_of(flow, step)
    if against is None and not read_back.steps:
        fix = "Give --against an export of the records or their URL, or give the flow a `read_back`."
        raise FlowError(f"Nothing says how to read run {entry.id} back. {fix}", code="no_read_back")
    is_address = isinstance(against, str) and is_absolute(against)
    if entry.mode == "sandbox" and not sandbox and against is None:
        fix = "Start one with `orchestrate sandbox`, and point the flow's connection at it."
        raise FlowError(f"Run {entry.id} went to a sandbox that ended with it. {fix}", code="no_read_back")
    with Home(home) as opened, ExitStack() as stack:
        stack.enter_context(opened.working_on(entry.id))
        load = Load(opened, entry, step or read_back.write, stack)
        declared = Declared(flow, load.loop, load.step)
        wait = declared.step.lookup_after if declared.step else LOOKUP_AFTER.usual
        with noting(Place("--lookup-after"), ""):
            wait = wait if lookup_after is None else DURATION.convert(lookup_after)
        its_key = None if against and read_back.steps else read_back.key
        asked = Asked(
            Expression(key, Place("--key")) if key else its_key,
            {path_in(ours): path_in(theirs) for ours, theirs in read_back.fields.items()},
            [path_in(path) for path in read_back.ignore],
        )
        matching = Matcher(load, declared, asked, result)
        reader, read_at = ServerReader(entry, flow, inputs or {}, sandbox), result.time
        if against is None:
            result.against = "the flow's read_back"
            reader.as_declared(read_back, items, matching.take)
        elif is_address:
            result.against = redact_url(str(against))
            reader.from_an_address(str(against), items, matching.take)
        else:
            document = against if isinstance(against, Document) else unzipped(open_files(against))
            result.against, result.against_hash = str(document.path or document.label), document.digest()
            files = [path for path in document.files if str(path) != str(document.options.layout)]
            read_at = min([read_at, *(path.stat().st_mtime for path in files)])
            reader.from_a_file(document, items, matching.take)
            result.warnings += _doubts_about(files, read_at, load, result)
        result.warnings += reader.warnings
        result.step = load.chosen
        result.runs = [each.id for each in load.runs]
        if earlier := entry.reconciled:
            result.reload_files, result.reload_hashes = earlier.reload_files, earlier.reload_hashes
        found = Reconciliation(entry.id, home, matching, read_at - wait)
        # A run that sent nothing is no part of a later one's load, but may have asked for a reload.
        if any(each.reconciled and each.reconciled.reload_files for each in opened.runs()):
            opened.revise(matching.present(), "present")  # Some that were missing may have been approved.
        journal = load.journal(entry.id)
        if not entry.purged:
            journal.keep(FINDINGS, b"[%b]" % b",".join(islice(matching.findings, FINDINGS_KEPT)))
            journal.commit()
        journal.run.reconciled = result
        opened.save(journal.run)
    return found


def _doubts_about(files: list[Path], written: float, load: Load, result: Reconciled) -> Iterator[Problem]:
    sources = {
        Path(file).resolve(): digest for run in load.runs for file, digest in (run.files or {}).items()
    }
    is_amiss = result.missing or result.different or result.unknown_absent
    if any(sources.get(path.resolve()) == result.against_hash for path in files):
        yield Problem(
            OWN_SOURCE, "This is the file that was loaded. Give --against an export from the server."
        )
    elif is_amiss and written < load.shipments[0].write.time:
        cause = "The export is older than the load's last write, so it cannot show all of the load."
        yield Problem("old_export", f"{cause} Export the records again.")


def _read_back_of(flow: FlowModel | None, step: str | None) -> ReadBack:
    """The one that is for this step. If none is, one that says nothing."""
    every = flow.read_back if flow else []
    fitting = [each for each in every if step in (None, each.write)] or [e for e in every if not e.write]
    if fitting[1:]:
        names = ", ".join(each.write or "one with no `write`" for each in fitting)
        raise FlowError(
            f"The flow reads several loads back: {names}. Name one with --step.", code="no_read_back"
        )
    return fitting[0] if fitting else ReadBack()


def _flow_of(run: RunEntry, home: str | Path | None, result: Reconciled, is_needed: bool) -> FlowModel | None:
    if not run.origin:
        if is_needed:
            fix = "Give --against, or call orchestrate.reconcile_run(run, flow=flow)."
            raise FlowError(
                f"Run {run.id} was built in Python, so its flow is not at hand. {fix}", code="no_read_back"
            )
        return None
    try:
        return flow_of(run.id, home)
    except FlowError as error:
        if is_needed or Path(run.origin.get("file", "")).is_file():
            raise
        cause = f"The run's flow cannot be built again, so no field has its column or its type. {error}"
        result.warnings.append(Problem("flow_gone", cause))
        return None


class Reconciliation:
    """What a read-back showed. `counts` has every figure; the four that matter most are attributes too."""

    def __init__(self, run: str, home: str | Path | None, matching: Matcher, cut_off: float) -> None:
        self.run, self._home, self._findings = run, home, matching.findings
        self.counts: Reconciled = matching.result
        self.matched, self.missing = self.counts.matched, self.counts.missing
        self.extra, self.different = self.counts.extra, self.counts.different
        self._is_document = matching.sent.is_document
        self._missing: Places = defaultdict(list)
        self._in_doubt: Places = defaultdict(list)  # Missing, but too recent or perhaps under another key.
        self._different: Places = defaultdict(list)
        self._settling: dict[tuple[str, str], dict[int, bool]] = defaultdict(dict)
        self.may_settle = self.too_recent = self.too_recent_to_settle = self.may_reload = 0
        self.to_resume: list[str] = []  # The runs in which `settle` has settled something.
        sent, states = matching.sent, matching.states
        for slot in sent.slots.values() if self.counts.findings or sent.unknown else ():
            if (state := states[slot]) == MATCHED and slot not in sent.unknown:
                continue
            shipment, at = sent.whence(slot)
            write, place = shipment.write, (shipment.run.id, shipment.write.address)
            positions = range(write.count) if self._is_document else [at]
            is_old = write.time <= cut_off and not write.pending
            is_sure = is_old and slot not in matching.respelled
            if slot in sent.unknown:
                if state == MATCHED or (is_sure and state in (ABSENT, AS_BEFORE)):
                    self._settling[place] |= dict.fromkeys(positions, state == MATCHED)
                    self.may_settle += 1
                self.too_recent_to_settle += not is_old and state in (ABSENT, AS_BEFORE)
            elif state == ABSENT:
                (self._missing if is_sure else self._in_doubt)[place] += positions
                self.too_recent += not is_old
                self.may_reload += 1
            elif state == DIFFERENT:
                self._different[place] += positions
                self.may_reload += 1

    def __repr__(self) -> str:
        return f"Run {self.run}: {self.counts.in_short}"

    @property
    def exit_code(self) -> int:
        """1 if a delivered record is missing or different, 3 if only keys could be compared, else 0."""
        is_unproven = self.counts.purged or self.counts.warns_of(ONLY_KEYS)
        return 1 if self.missing or self.different else 3 if is_unproven else 0

    def findings(self) -> Iterator[Finding]:
        """Each record that is missing, extra or still unknown, and each field that differs."""
        return map(msgspec.json.Decoder(Finding).decode, self._findings)

    def settle(self) -> int:
        """Settle the unknown records that match as delivered, and those that are absent as to be resent.

        One that is absent waits for `lookup_after`, and one that differs stays unknown. Gives how many.
        """
        basis, done = f"reconciliation, settled by {current_user()}", 0
        for run in dict.fromkeys(run for run, _ in self._settling):
            with Run(run, self._home).changing() as journal:
                words: list[bool] = []
                for (_, address), found in (each for each in self._settling.items() if each[0][0] == run):
                    (write,) = journal.find(WriteEntry, address=address)
                    still = {at: found[at] for at in found if write.outcome_of(at) is Outcome.UNKNOWN}
                    if still:
                        settle_write(journal, write, still, basis)
                        words += still.values()
                        done += 1 if self._is_document else len(still)
                if words:
                    self.to_resume.append(run)
                    word = Settlement(time.time(), current_user(), sum(words), words.count(False), True)
                    journal.run.settled, journal.run.settlements = True, [*journal.run.settlements, word]
        self._settling.clear()
        self.may_settle = 0
        with self._noting():
            self.counts.settled += done
        return done

    def write_reload(self, path: str | Path, *, resend_missing: bool = False) -> list[Path]:
        """Write the missing and the different records as their source had them, to be loaded again.

        A step that updates will then send the different ones. `resend_missing` is your word that the missing
        ones are not merely awaiting approval. It lets those through that are older than `lookup_after`.
        Any that the guard still holds back are kept apart from the others, in a file whose name ends `-held`.
        A file that an earlier call wrote is replaced, unless it has been edited or loaded.
        """
        missing, different = "missing on the server", [("different on the server", self._different)]
        free = [(missing, self._missing)] if resend_missing else []
        held = [(missing, self._in_doubt), *([] if resend_missing else [(missing, self._missing)])]
        # One that is held back would stop the whole file, so those have a file to themselves.
        is_any_free = any(places for _, places in free + different)
        files = {"": free + different, "-held": held} if is_any_free else {"": held}
        with self._noting() as home:
            loaded = {file for run in self.counts.runs for file in home.run(run).files or ()}
            unused = {file: its for file, its in self.counts.reload_hashes.items() if file not in loaded}
            paths = write_files(home, Path(path).absolute(), files, unused)
            self.counts.reload_hashes = self.counts.reload_hashes | {
                str(each): file_hash(each) for each in paths
            }
            self.counts.reload_files = list(dict.fromkeys([*self.counts.reload_files, *map(str, paths)]))
            home.revise(self._different, "different")
            home.revise(self._in_doubt, "missing")
            home.revise(self._missing, "released" if resend_missing else "missing")
            if resend_missing:
                sizes = (1 if self._is_document else len(each) for each in self._missing.values())
                self.counts.released = sum(sizes)
        return paths

    def write_workbook(self, path: str | Path) -> Path:
        """Write the sign-off workbook: a summary, then the differences, the rejects and the server's ids."""
        path = workbook_path(path)
        runs = [Run(run, self._home) for run in self.counts.runs]
        refuse_overwriting(
            path, [self.counts.against, *(file for run in runs for file in run.details.files or ())]
        )
        write_sign_off(path, self.run, runs, self.counts, self.findings())
        return path

    @contextmanager
    def _noting(self) -> Iterator[Home]:
        """Store the counts as they are afterwards."""
        with Home(self._home) as home, home.working_on(self.run):
            yield home
            run = home.run(self.run)
            run.reconciled = self.counts
            home.save(run)


def workbook_path(path: str | Path) -> Path:
    if Path(path).suffix.lower() != ".xlsx":
        raise FlowError("the sign-off is an Excel workbook. End its name with .xlsx.", path)
    return Path(path)
