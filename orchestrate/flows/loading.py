"""Building a flow from its file, or again for a stored run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from orchestrate.engine.environments import Environment
from orchestrate.engine.run.identity import if_it_started
from orchestrate.errors import FlowError, OrchestrateError, Place, did_you_mean
from orchestrate.flows.batch_command import batch_flow
from orchestrate.flows.checking import check_flow
from orchestrate.flows.flow import Flow
from orchestrate.flows.yaml_file import read_yaml
from orchestrate.ledger.history import Run
from orchestrate.options import PlacedMapping, collecting, everything_in, named, nested, noting, report
from orchestrate.plugins import load_plugins
from orchestrate.steps.child import RunsFlow
from orchestrate.system import shell_word

if TYPE_CHECKING:
    from orchestrate.engine.run.runner import RunOptions
    from orchestrate.flows.exports.exported import App
    from orchestrate.ledger.summary import Summary

ENVIRONMENTS = "environments.yaml"


def is_export(path: Path) -> bool:
    return path.suffix.lower() in (".orchestration", ".suborchestration")


def load(file: str | Path, tenant: str | Path | None = None) -> Flow:
    """Read a YAML flow or a Workday export, and its children. A FlowError lists every mistake in them.

    A folder means its flow.yaml. `tenant` is an export's tenant file, if not the one beside it.
    """
    return _load(file, tenant, as_format_1=False)


def _load(file: str | Path, tenant: str | Path | None = None, *, as_format_1: bool) -> Flow:
    load_plugins()
    if Path(file).is_dir():
        file = _flow_in(Path(file))
    if tenant and not is_export(Path(file)):
        raise FlowError(
            "a tenant file is for Workday's exports. Give a YAML flow its values as inputs.", file
        )
    with collecting() as problems:
        flow = (loader := _Loader(Path(tenant) if tenant else None, as_format_1)).flow(Path(file))
        if flow is not None:
            check_flow(flow)
            _check_environments(flow, Path(file).with_name(ENVIRONMENTS))
    if problems or flow is None:
        raise FlowError(dict.fromkeys(problems))
    flow.origin = {"file": str(Path(file).absolute())} | (
        {"tenant": str(Path(tenant).absolute())} if tenant else {}
    )
    if loader.has_read_an_export and not as_format_1:
        flow.as_format_1 = partial(_load, **flow.origin, as_format_1=True)
    return flow


def _check_environments(flow: Flow, shared: Path) -> None:
    """Give the flow those of the file beside it, and find the mistakes in each."""
    with noting(Place(str(shared)), ""):
        if shared.is_file():
            flow.shared_environments = named(nested(Environment)).convert(read_yaml(shared))
        for name in flow.environments.keys() & flow.shared_environments.keys():
            raise ValueError(f'the flow has an environment "{name}" of its own. Keep one of the two.')
    for name in flow.every_environment:
        flow.at(name)


def _flow_in(folder: Path) -> Path:
    if not (path := folder / "flow.yaml").is_file():
        raise FlowError("this folder has no flow.yaml. Name a flow file or an export in it.", folder)
    return path


class _Loader:
    def __init__(self, tenant: Path | None, as_format_1: bool) -> None:
        self._flows: dict[Path, Flow | None] = {}
        self._tenant, self._as_format_1 = tenant, as_format_1
        self.has_read_an_export = False

    @cached_property
    def _app(self) -> App:
        from orchestrate.flows.exports.exported import App
        from orchestrate.flows.exports.format_1 import Format1App

        return (Format1App if self._as_format_1 else App)(self._tenant)

    def flow(self, path: Path) -> Flow | None:
        """Give the flow in a file. Each file is read once, so a flow may run itself."""
        identity = path.resolve()
        if identity not in self._flows:
            self._flows[identity] = flow = self._read(path)
            steps = (
                [] if flow is None else [part for part in everything_in(flow) if isinstance(part, RunsFlow)]
            )
            for step in steps:
                self._link(step)
        return self._flows[identity]

    def _read(self, path: Path) -> Flow | None:
        try:
            if path.name.endswith(".test.yaml"):
                raise FlowError(
                    f"this is a flow test. Run it with `orchestrate test {shell_word(path)}`.", path
                )
            if is_export(path):
                self.has_read_an_export = True
                return self._app.flow(path)
            declared = read_yaml(path)
            if not isinstance(declared, PlacedMapping):
                raise FlowError("a flow file is a mapping with `name` and `steps`.", path)
        except OrchestrateError as error:
            report(error)
            return None
        declared.setdefault("name", path.stem)
        return Flow.of(declared)

    def _link(self, step: RunsFlow) -> None:
        path = step.flow
        if isinstance(path, Path) and not path.is_file():
            hint = did_you_mean(path.name, (sibling.name for sibling in path.parent.glob("*")))
            place = getattr(step.given["flow"], "place", step.place)
            report(FlowError(f"{step.called()}: there is no flow file {path}.{hint}", place))
        elif isinstance(path, Path):
            step.flow = self.flow(path) or path


def flow_of(run: str, home: str | Path | None) -> Flow:
    """Build a stored run's flow again, from its file or its command."""
    stored = Run(run, home)
    if stored.child is not None:
        raise FlowError(f"{run} is a child. Go on with its parent, {stored.id}.", code="not_resumable")
    origin = stored.details.origin
    if "batch" in origin:
        load_plugins()
        return batch_flow(origin["batch"])
    if not origin:
        cause = (
            f'Run {stored.id} was built in Python. Build its flow again, and call flow.resume("{stored.id}").'
        )
        raise FlowError(cause, code="not_resumable")
    try:
        return load(**origin)
    except FlowError:
        # An export that is refused now may have started a run in format 1.
        if first := if_it_started(stored.details, partial(_load, **origin, as_format_1=True)):
            return first
        raise


def resume(run: str, inputs: Mapping[str, Any] | None = None, **options: Unpack[RunOptions]) -> Summary:
    """Go on with a run that came from a flow file or from `orchestrate batch`."""
    return flow_of(run, options.get("home")).resume(run, inputs, **options)


def retry(
    run: str,
    inputs: Mapping[str, Any] | None = None,
    *,
    batch: int | str | None = None,
    **options: Unpack[RunOptions],
) -> Summary:
    """Send such a run's rejected and unsent records again, or those of one batch."""
    return flow_of(run, options.get("home")).retry(run, inputs, batch=batch, **options)
