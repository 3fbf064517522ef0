"""The one language of every flow: expressions, templates and the functions they can call."""

from orchestrate.expressions.conventions import Conventions
from orchestrate.expressions.dialect import DIALECTS
from orchestrate.expressions.expression import Expression, usage_of
from orchestrate.expressions.functions import all_functions
from orchestrate.expressions.numbers import number_in
from orchestrate.expressions.parser import BATCH_FIELDS
from orchestrate.expressions.purity import pure
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.templates import TextTemplate
from orchestrate.expressions.usage import RecordUsage, Usage
from orchestrate.expressions.values import Documents

__all__ = [
    "BATCH_FIELDS",
    "DIALECTS",
    "Conventions",
    "Documents",
    "Expression",
    "RecordUsage",
    "Scope",
    "TextTemplate",
    "Usage",
    "all_functions",
    "number_in",
    "pure",
    "usage_of",
]
