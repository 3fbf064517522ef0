"""Starting a run, and going on with one."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec.structs import replace

from orchestrate.connectors import Clock
from orchestrate.engine.clients import Clients, StandIn
from orchestrate.engine.control import Control, Executor, Observer, Session
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import bind_inputs
from orchestrate.engine.run.execution import execute
from orchestrate.engine.run.identity import destinations_of, files_of, flow_hash, hashes_of, refuse_changes
from orchestrate.engine.run.resuming import clear_the_way, inputs_again, store_inputs, why_not_resumable
from orchestrate.errors import FlowError
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.history import batch_address, current_user
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox, batch_files_in, refuse_overwriting
from orchestrate.ledger.summary import Summary, summarise

if TYPE_CHECKING:
    from distributed import Client


class RunOptions(TypedDict, total=False):
    out: str | Path | None  # The folder for stored documents and a plan's requests.
    overwrite: bool  # Remove the batch files that it holds.
    rejects: str | Path | None  # Where the reject file goes, if not in the run's folder.
    again: bool  # Send what an earlier run has delivered.
    concurrency: int | None  # For the outermost loops, in place of the flow's.
    sandbox: StandIn | None  # Point every connection at this.
    home: str | Path | None  # Where runs are kept, if not in ORCHESTRATE_HOME.
    cluster: str | Client | None  # Run loop bodies on Dask: an address, "local" or a client.
    observer: Observer | None
    clock: Clock | None


class Runner:
    """Begins one session of a flow. Whatever keeps it from beginning is raised."""

    def __init__(self, flow: FlowModel, options: RunOptions, executor: AbstractContextManager[Executor]):
        self.flow, self.options, self.executor = flow, options, executor
        self.sandbox = options.get("sandbox")
        if self.sandbox and not hasattr(self.sandbox, "url"):
            raise FlowError(
                "sandbox takes a running one: with orchestrate.Sandbox() as s: flow.run(sandbox=s)"
            )
        for name in options.keys() - RunOptions.__optional_keys__:
            known = ", ".join(sorted(RunOptions.__optional_keys__))
            fix = f"Inputs go in one mapping; the options are {known}."
            raise FlowError(f'"{name}" is not an option of a run. {fix}')

    def start(self, given: Mapping[str, Any], plan: bool) -> Summary:
        flow, run = self.flow, self._new_run(plan)
        inputs = bind_inputs(flow.name, flow.inputs, given)
        files = files_of(flow, inputs)
        stale = batch_files_in(Path(run.out), self.options.get("overwrite", False), files) if run.out else []
        if run.rejects:
            _refuse_as_reject_file(Path(run.rejects), files)
        with (
            self.executor as executor,
            Home(self.options.get("home")) as home,
            home.working_on(run.id),
            Journal(home, run, new=True) as journal,
        ):
            if plan or not flow.may_write:
                journal.never_sync()
            store_inputs(journal, flow, given, inputs)
            with ThreadPoolExecutor(1) as background:
                hashes = background.submit(hashes_of, files)
                # Only a run that can write needs the hashes before it ends.
                run.files = hashes.result() if flow.may_write and not plan else None
                session = self._session(journal, Outbox(journal, files, stale), executor)
                return execute(flow, session, inputs, hashes.result)

    def go_on(
        self, run_id: str, given: Mapping[str, Any], retrying: bool, batch: int | str | None
    ) -> Summary:
        with ExitStack() as stack:
            home = stack.enter_context(Home(self.options.get("home")))
            stack.enter_context(home.working_on(run_id := home.run(run_id).id))
            flow, run = self.flow, home.run(run_id)  # Read again, under the lock.
            journal = stack.enter_context(Journal(home, run))
            only = None if batch is None else batch_address(journal, batch)
            if reason := why_not_resumable(journal, bool(self.sandbox), retrying):
                raise FlowError(f"Run {run_id} {reason}", code="not_resumable")
            refuse_changes(run, flow)
            if run.status == "succeeded" and not journal.cancelled() and not run.settled:
                return summarise(journal)
            inputs = bind_inputs(flow.name, flow.inputs, inputs_again(run, given))
            executor = stack.enter_context(self.executor)
            if retrying:
                journal.uncancel("", only or "")
            clear_the_way(journal)
            run.again |= self.options.get("again", False)
            session = self._session(journal, Outbox(journal, list(run.files or ()), []), executor)
            return execute(flow, replace(session, retrying=retrying, only=only), inputs)

    def _new_run(self, plan: bool) -> RunEntry:
        return RunEntry(
            id=f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}",
            flow=self.flow.name,
            mode="plan" if plan else "sandbox" if self.sandbox else "live",
            user=current_user(),
            started=time.time(),
            seed=os.urandom(16).hex(),
            origin=dict(self.flow.origin),
            flow_hash=flow_hash(self.flow),
            destinations={} if self.sandbox else destinations_of(self.flow),
            out=_absolute(self.options.get("out")),
            rejects=_absolute(self.options.get("rejects")),
            again=self.options.get("again", False),
        )

    def _session(self, journal: Journal, outbox: Outbox, executor: Executor) -> Session:
        """Begin the session, and record that."""
        run, clock = journal.run, self.options.get("clock") or Clock()
        run.session += 1
        run.ending, run.status, run.errors, run.ended, run.settled = "", "running", [], None, False
        journal.home.save(run)
        return Session(
            run=run.id,
            number=run.session,
            mode=run.mode,
            flow=self.flow,
            seed=run.seed,
            journal=journal,
            control=Control(
                journal, clock, self.flow.max_concurrency, self.options.get("observer") or Observer()
            ),
            outbox=outbox,
            clients=Clients(clock, self.sandbox),
            clock=clock,
            executor=executor,
            concurrency=self.options.get("concurrency"),
            again=run.again,
        )


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None


def _refuse_as_reject_file(rejects: Path, protected: list[str]) -> None:
    """The source's format decides the extension, so any file of that stem may be replaced."""
    for namesake in rejects.parent.glob(f"{rejects.stem}*"):
        if namesake.stem == rejects.stem:
            refuse_overwriting(namesake, protected)
