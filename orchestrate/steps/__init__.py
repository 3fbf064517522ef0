"""Every kind of step. Importing a kind's file is what lets flow files name it."""

from orchestrate.steps.branch import Branch, Group
from orchestrate.steps.child import Call, Trigger
from orchestrate.steps.http import Http
from orchestrate.steps.log import Log
from orchestrate.steps.loops import BatchLoop, Loop
from orchestrate.steps.parallel import Parallel
from orchestrate.steps.pauses import Approval, Signal, Wait
from orchestrate.steps.python import Python, Rejected, TryAgain
from orchestrate.steps.soap import AwaitImport, Soap
from orchestrate.steps.store import Store
from orchestrate.steps.template import Template
from orchestrate.steps.validate import Assert, Validate
from orchestrate.steps.values import Values
from orchestrate.steps.while_loop import While
from orchestrate.steps.xslt import Xslt

__all__ = [
    "Approval",
    "Assert",
    "AwaitImport",
    "BatchLoop",
    "Branch",
    "Call",
    "Group",
    "Http",
    "Log",
    "Loop",
    "Parallel",
    "Python",
    "Rejected",
    "Signal",
    "Soap",
    "Store",
    "Template",
    "Trigger",
    "TryAgain",
    "Validate",
    "Values",
    "Wait",
    "While",
    "Xslt",
]
