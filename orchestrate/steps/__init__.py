"""Every kind of step. A kind's file is imported when a flow first names it, which keeps start-up quick."""

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

import orchestrate.connectors.workday  # noqa: F401  It adds itself to the connectors' tables.
from orchestrate.engine.step import STEP_KINDS

# mypy: implicit-reexport

if TYPE_CHECKING:
    from orchestrate.steps.branch import Branch, Group  # noqa: F401
    from orchestrate.steps.child import Call, Trigger  # noqa: F401
    from orchestrate.steps.http import Http  # noqa: F401
    from orchestrate.steps.log import Log  # noqa: F401
    from orchestrate.steps.loops import BatchLoop, Loop  # noqa: F401
    from orchestrate.steps.parallel import Parallel  # noqa: F401
    from orchestrate.steps.pauses import Approval, Signal, Wait  # noqa: F401
    from orchestrate.steps.python import Python, Rejected, TryAgain  # noqa: F401
    from orchestrate.steps.soap import AwaitImport, Soap  # noqa: F401
    from orchestrate.steps.store import Store  # noqa: F401
    from orchestrate.steps.template import Template  # noqa: F401
    from orchestrate.steps.validate import Assert, Validate  # noqa: F401
    from orchestrate.steps.values import Values  # noqa: F401
    from orchestrate.steps.while_loop import While  # noqa: F401
    from orchestrate.steps.xslt import Xslt  # noqa: F401
else:
    _FILES = {
        "branch": ("Branch", "Group"),
        "child": ("Call", "Trigger"),
        "http": ("Http",),
        "log": ("Log",),
        "loops": ("BatchLoop", "Loop"),
        "parallel": ("Parallel",),
        "pauses": ("Approval", "Signal", "Wait"),
        "python": ("Python", "Rejected", "TryAgain"),
        "soap": ("AwaitImport", "Soap"),
        "store": ("Store",),
        "template": ("Template",),
        "validate": ("Assert", "Validate"),
        "values": ("Values",),
        "while_loop": ("While",),
        "xslt": ("Xslt",),
    }
    _HOMES = {name: f"{__name__}.{file}" for file, names in _FILES.items() for name in names}
    __all__ = sorted(_HOMES)
    for _name, _home in _HOMES.items():
        if _name not in ("Rejected", "TryAgain"):
            STEP_KINDS[re.sub(r"\B(?=[A-Z])", "_", _name).lower()] = f"{_home}:{_name}"

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
