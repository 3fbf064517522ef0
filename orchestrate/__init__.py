"""Cut XML, JSON and CSV records into batches, send them by SOAP or HTTP, and account for every record."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrate.batching import Batch as Batch
    from orchestrate.data import Document as Document
    from orchestrate.engine.control import Observer as Observer
    from orchestrate.engine.run.execution import Interrupted as Interrupted
    from orchestrate.errors import FlowError as FlowError
    from orchestrate.errors import InputError as InputError
    from orchestrate.errors import OrchestrateError as OrchestrateError
    from orchestrate.expressions import pure as pure
    from orchestrate.flows import forget as forget
    from orchestrate.flows import resume as resume
    from orchestrate.flows import retry as retry
    from orchestrate.ledger.history import Run as Run
    from orchestrate.ledger.history import runs as runs
    from orchestrate.ledger.summary import Summary as Summary
    from orchestrate.reconcile import Reconciliation as Reconciliation
    from orchestrate.reconcile import reconcile_run as reconcile_run
    from orchestrate.report import write_report as write_report
    from orchestrate.sandbox import Sandbox as Sandbox
    from orchestrate.signatures import *  # noqa: F403
    from orchestrate.steps import Rejected as Rejected
    from orchestrate.steps import TryAgain as TryAgain
else:
    # Imported on first use, so that the command line starts quickly. The rest is `steps.__all__`.
    _HOMES = {
        "batching": ("Batch", "batches"),
        "data": ("Document", "read"),
        "engine.control": ("Observer",),
        "engine.run.execution": ("Interrupted",),
        "errors": ("FlowError", "InputError", "OrchestrateError"),
        "expressions": ("pure",),
        "flows": ("Flow", "forget", "load", "resume", "retry"),
        "ledger.history": ("Run", "runs"),
        "ledger.summary": ("Summary",),
        "outcomes": ("RecordResult",),
        "reconcile": ("Reconciliation", "reconcile_run"),
        "report": ("write_report",),
        "sandbox": ("Sandbox",),
    }

    def __dir__() -> list[str]:
        steps = import_module("orchestrate.steps").__all__
        return sorted([*steps, *(name for names in _HOMES.values() for name in names)])

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return __dir__()
        home = next((home for home, names in _HOMES.items() if name in names), "steps")
        if home == "steps" and not (name[:1].isupper() and name in __dir__()):
            raise AttributeError(f"module 'orchestrate' has no attribute {name!r}")
        return getattr(import_module(f"orchestrate.{home}"), name)
