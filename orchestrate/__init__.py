"""Cut XML, JSON and CSV records into batches, send them by SOAP or HTTP, and account for every record."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrate.batching import Batch, batches
    from orchestrate.data import Document, read
    from orchestrate.engine.control import Observer
    from orchestrate.errors import FlowError, InputError, OrchestrateError
    from orchestrate.flows import load, resume, retry
    from orchestrate.ledger.history import Run, runs
    from orchestrate.ledger.summary import Summary
    from orchestrate.report import write_report
    from orchestrate.sandbox import Sandbox
    from orchestrate.steps import (
        Approval,
        Assert,
        AwaitImport,
        BatchLoop,
        Branch,
        Call,
        Flow,
        Group,
        Http,
        Log,
        Loop,
        Parallel,
        Python,
        Rejected,
        Signal,
        Soap,
        Store,
        Template,
        Trigger,
        TryAgain,
        Validate,
        Values,
        Wait,
        While,
    )

__all__ = [
    "Approval",
    "Assert",
    "AwaitImport",
    "Batch",
    "BatchLoop",
    "Branch",
    "Call",
    "Document",
    "Flow",
    "FlowError",
    "Group",
    "Http",
    "InputError",
    "Log",
    "Loop",
    "Observer",
    "OrchestrateError",
    "Parallel",
    "Python",
    "Rejected",
    "Run",
    "Sandbox",
    "Signal",
    "Soap",
    "Store",
    "Summary",
    "Template",
    "Trigger",
    "TryAgain",
    "Validate",
    "Values",
    "Wait",
    "While",
    "batches",
    "load",
    "read",
    "resume",
    "retry",
    "runs",
    "write_report",
]

# Imported on first use, so that the command line starts quickly. The steps are all the rest.
_HOMES = {
    "batching": ("Batch", "batches"),
    "data": ("Document", "read"),
    "engine.control": ("Observer",),
    "errors": ("FlowError", "InputError", "OrchestrateError"),
    "flows": ("load", "resume", "retry"),
    "ledger.history": ("Run", "runs"),
    "ledger.summary": ("Summary",),
    "report": ("write_report",),
    "sandbox": ("Sandbox",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'orchestrate' has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names), "steps")
        return getattr(import_module(f"orchestrate.{home}"), name)

    def __dir__() -> list[str]:
        return __all__
