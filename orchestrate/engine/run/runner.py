"""Starting a run, and going on with one."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from msgspec.structs import replace

from orchestrate.connectors import Clock, target_of
from orchestrate.data import watching
from orchestrate.engine.clients import Clients, StandIn
from orchestrate.engine.control import Control, Executor, Observer, Session
from orchestrate.engine.flow import FlowModel
from orchestrate.engine.inputs import bind_inputs
from orchestrate.engine.run.execution import execute
from orchestrate.engine.run.identity import (
    as_started,
    closures_of,
    destinations_of,
    files_of,
    flow_hash,
    hashes_of,
    refuse_changes,
)
from orchestrate.engine.run.naming import earlier_of_its_name, holding_its_name, source_hash
from orchestrate.engine.run.resuming import clear_the_way, inputs_again, store_inputs, why_not_resumable
from orchestrate.engine.run.secrets import secret_sources
from orchestrate.errors import FlowError, LedgerError, Problem
from orchestrate.ledger.entries import RunEntry
from orchestrate.ledger.held_back import must_start_anew
from orchestrate.ledger.history import batch_address, current_user
from orchestrate.ledger.home import Home
from orchestrate.ledger.journal import Journal
from orchestrate.ledger.outbox import Outbox
from orchestrate.ledger.overwriting import batch_files_in, refuse_overwriting
from orchestrate.ledger.summarising import summarise
from orchestrate.ledger.summary import Summary

if TYPE_CHECKING:
    from distributed import Client

ExecutorFor = Callable[[FlowModel], AbstractContextManager[Executor]]


class RunOptions(TypedDict, total=False):
    out: str | Path | None  # The folder for stored documents and a plan's requests.
    overwrite: bool  # Remove earlier runs' batch files from it, and replace documents of the same name.
    rejects: str | Path | None  # Where the reject file goes, if not in the run's folder.
    again: bool  # Send what an earlier run has delivered.
    group_parts: Literal["add"] | None  # For loops that do not say: a part of a group adds to the rest.
    check_references: bool  # Before anything is sent, ask Workday for every id that the requests refer to.
    env: str | None  # The environment to run against.
    confirm: str | None  # Its name again, if it is production.
    name: str | None  # Names the run. If there is one of this name, it is resumed, or left if it is done.
    skip_sent_by: Sequence[str]  # Leave out the records that these runs sent.
    concurrency: int | None  # For the outermost loops, in place of the flow's.
    sandbox: StandIn | None  # Point every connection at this.
    home: str | Path | None  # Where runs are kept, if not in ORCHESTRATE_HOME.
    cluster: str | Client | None  # Run loop bodies on Dask: an address, "local" or a client.
    observer: Observer | None
    clock: Clock | None


class Runner:
    """Begins one session of a flow. Whatever keeps it from beginning is raised."""

    def __init__(self, flow: FlowModel, options: RunOptions, executor: ExecutorFor):
        self.flow, self.options, self.executor = flow, options, executor
        self.sandbox = options.get("sandbox")
        if self.sandbox and not hasattr(self.sandbox, "url"):
            raise FlowError(
                "sandbox takes a running one: with orchestrate.Sandbox() as s: flow.run(sandbox=s)"
            )
        if serve := getattr(self.sandbox, "serve", None):  # A test's canned replies need no WSDL.
            serve(flow)
        for name in options.keys() - RunOptions.__optional_keys__:
            known = ", ".join(sorted(RunOptions.__optional_keys__))
            fix = f"Inputs go in one mapping; the options are {known}."
            raise FlowError(f'"{name}" is not an option of a run. {fix}')
        if options.get("group_parts") not in (None, "add"):
            raise FlowError('A run takes only group_parts="add". Give any other value to the loop.')

    def start(self, given: Mapping[str, Any], plan: bool) -> Summary:
        run = self._new_run(plan)
        flow = self.flow.at(run.environment)
        self._confirm(run, flow)
        given = self._with_the_environments(run, given)
        inputs = bind_inputs(flow.name, flow.inputs, given)
        self.secrets = secret_sources(flow, given, is_new=True)
        if not run.name or plan:
            return self._start(run, flow, given, inputs)
        with Home(self.options.get("home")) as home, holding_its_name(home, run):
            run.source_hash = source_hash(
                flow, {k: v for k, v in inputs.items() if k not in self.secrets.inputs}
            )
            if (earlier := earlier_of_its_name(home, run, flow)) is None:
                return self._start(run, flow, given, inputs)
            with Journal(home, earlier) as journal:
                is_done = earlier.status == "succeeded" and not earlier.settled
                summary, is_anew = summarise(journal) if is_done else None, must_start_anew(journal)
            if is_anew:
                run.skip_sent_by = [*earlier.skip_sent_by, earlier.id] if earlier.skip_sent_by else []
                return self._start(run, flow, given, inputs)
            if summary is None:
                return self.go_on(earlier.id, given, False, None)
        summary.warnings.append(
            Problem("done_before", f'The run "{run.name}" was done before. No more was sent.')
        )
        return summary

    def _start(
        self, run: RunEntry, flow: FlowModel, given: Mapping[str, Any], inputs: Mapping[str, Any]
    ) -> Summary:
        self.flow.refuse_ignored_options()
        files, can_write = files_of(self.flow, inputs), flow.may_write and run.mode != "plan"
        run.destinations = {} if self.sandbox else destinations_of(flow, run.seed)
        stale = (
            batch_files_in(Path(run.out), run.overwrite, files, self.options.get("home")) if run.out else []
        )
        if run.rejects:  # A corrected reject file may be loaded by the command that made it.
            _refuse_as_reject_file(Path(run.rejects), files, self.options.get("home"))
        with (
            self.executor(flow) as executor,
            Home(self.options.get("home")) as home,
            home.working_on(run.id),
            Journal(home, run, new=True) as journal,
            watching(files),
            ThreadPoolExecutor(1) as background,
            self._noting_closures(journal),
        ):
            if not can_write:
                journal.never_sync()
            named = self.options.get("skip_sent_by") or ()
            run.skip_sent_by += [home.run(each).id for each in ([named] if isinstance(named, str) else named)]
            store_inputs(journal, flow, given, inputs, self.secrets.inputs)
            hashes = background.submit(hashes_of, files)
            run.files = hashes.result() if can_write else None  # Any other run needs them only at its end.
            session = self._session(flow, journal, files, stale, executor)
            return execute(flow, session, inputs, hashes.result)

    def go_on(
        self, run_id: str, given: Mapping[str, Any], retrying: bool, batch: int | str | None
    ) -> Summary:
        with ExitStack() as stack:
            home = stack.enter_context(Home(self.options.get("home")))
            stack.enter_context(home.working_on(run_id := home.run(run_id).id))
            run = home.run(run_id)  # Read again, under the lock.
            journal = stack.enter_context(Journal(home, run))
            only = None if batch is None else batch_address(journal, batch)
            again = self.options.get("again", False)
            if reason := why_not_resumable(journal, bool(self.sandbox), retrying, again):
                raise FlowError(f"Run {run_id} {reason}", code="not_resumable")
            for option, its in (("env", run.environment), ("confirm", run.environment), ("name", run.name)):
                if self.options.get(option) not in (None, its):
                    raise FlowError(
                        f"Run {run_id} was started with another {option}, and keeps it. Leave it out."
                    )
            self.flow = as_started(self.flow, run)
            flow = self.flow.at(run.environment)
            stack.enter_context(watching(run.files or ()))
            refuse_changes(run, self.flow, flow)
            if run.status == "succeeded" and not journal.cancelled() and not run.settled:
                return summarise(journal)
            inputs = bind_inputs(
                flow.name, flow.inputs, inputs_again(run, self._with_the_environments(run, given))
            )
            self.secrets = secret_sources(flow, self._with_the_environments(run, given), is_new=False)
            executor = stack.enter_context(self.executor(flow))
            stack.enter_context(self._noting_closures(journal))
            if retrying:
                journal.uncancel(only)
            clear_the_way(journal)
            run.again |= again
            run.overwrite |= self.options.get("overwrite", False)
            session = self._session(flow, journal, list(run.files or ()), [], executor)
            return execute(flow, replace(session, retrying=retrying, only=only), inputs)

    @contextmanager
    def _noting_closures(self, journal: Journal) -> Iterator[None]:
        """A value that changes while the flow runs is the flow's own state, so a retry is not held to it."""
        run = journal.run
        if run.session == 0 and self.flow.may_write:
            run.closures = closures_of(self.flow, run.seed)
        try:
            yield
        finally:
            if (
                run.closures
                and (kept := run.closures.items() & closures_of(self.flow, run.seed).items())
                != run.closures.items()
            ):
                run.closures = dict(kept)
                with suppress(LedgerError):  # The summary has named that trouble.
                    journal.home.save(run)

    def _confirm(self, run: RunEntry, flow: FlowModel) -> None:
        """Refuse a live run on production, by its name or by its address, unless that is confirmed."""
        confirmed, name = self.options.get("confirm"), run.environment
        if confirmed and confirmed != name:
            cause = f'the environment is "{name}"' if name else "no environment is chosen"
            raise FlowError(
                f'--confirm says "{confirmed}", but {cause}. Nothing was sent.', code="not_confirmed"
            )
        if run.mode == "live" and run.production and not confirmed:
            raise FlowError(
                f'"{name}" is production. To run against it, add --confirm {name}.', code="not_confirmed"
            )
        if run.mode != "live" or run.production or not flow.may_write:
            return
        ours = _urls(flow)
        for other, environment in self.flow.every_environment.items():
            theirs = _urls(self.flow.at(other)) if environment.production else {}
            for connection, url in theirs.items() & ours.items():
                # Two environments may share a URL and differ in a header, unless the URL names the tenant.
                is_set_there = "url" in environment.connections.get(connection.partition(": ")[2], ())
                if (theirs == ours or is_set_there) and (not name or target_of(url).tenant):
                    cause = f'Connection "{connection}" leads to the production environment "{other}".'
                    fix = f"Run it with --env {other} --confirm {other}, or point it elsewhere."
                    raise FlowError(f"{cause} {fix}", code="not_confirmed")

    def _with_the_environments(self, run: RunEntry, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given inputs, and the environment's for the others."""
        values = self.flow.every_environment[run.environment].inputs if run.environment else {}
        return {**{name: value for name, value in values.items() if name in self.flow.inputs}, **given}

    def _new_run(self, plan: bool) -> RunEntry:
        for option in ("env", "name"):
            if not isinstance(value := self.options.get(option), str | None) or value == "":
                raise FlowError(f"{option} takes a name, not {value!r}.")
        environment = self.options.get("env") or ""
        return RunEntry(
            id=f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}",
            flow=self.flow.name,
            mode="plan" if plan else "sandbox" if self.sandbox else "live",
            user=current_user(),
            started=time.time(),
            seed=os.urandom(16).hex(),
            origin=dict(self.flow.origin),
            flow_hash=flow_hash(self.flow),
            environment=environment,
            production=bool(environment) and self.flow.environment(environment).production,
            name=self.options.get("name") or "",
            out=_absolute(self.options.get("out")),
            rejects=_absolute(self.options.get("rejects")),
            again=self.options.get("again", False),
            overwrite=self.options.get("overwrite", False),
        )

    def _session(
        self, flow: FlowModel, journal: Journal, files: list[str], stale: list[Path], executor: Executor
    ) -> Session:
        """Begin the session, and record that."""
        run, clock = journal.run, self.options.get("clock") or Clock()
        run.session += 1
        run.ending, run.status, run.errors, run.ended, run.settled = "", "running", [], None, False
        journal.home.save(run)
        return Session(
            run=run.id,
            number=run.session,
            mode=run.mode,
            flow=flow,
            seed=run.seed,
            journal=journal,
            control=Control(
                journal, clock, flow.max_concurrency, self.options.get("observer") or Observer(), files
            ),
            outbox=Outbox(journal, files, stale),
            clients=Clients(clock, self.sandbox),
            clock=clock,
            executor=executor,
            secrets=self.secrets,
            concurrency=self.options.get("concurrency"),
            again=run.again,
            group_parts=self.options.get("group_parts"),
            check_references=self.options.get("check_references", False),
            skip_sent_by=tuple(run.skip_sent_by),
            environment=run.environment,
        )


def _urls(flow: FlowModel) -> dict[str, str]:
    return {name: url.rstrip("/") for name, url in destinations_of(flow, None).items()}


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None


def _refuse_as_reject_file(rejects: Path, protected: list[str], folder: str | Path | None) -> None:
    """The source's format decides the extension, so any file of that stem may be replaced."""
    with Home(folder) as home:
        ours = {path for run in home.runs() for path in run.every_reject_file}
    for namesake in rejects.parent.glob(f"{rejects.stem}*"):
        if namesake.stem == rejects.stem and str(namesake) not in ours:
            refuse_overwriting(namesake, protected)
