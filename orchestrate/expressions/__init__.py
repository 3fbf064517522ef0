"""The one language of every flow: expressions, templates and the functions they can call."""

from orchestrate.expressions.dialect import DIALECTS
from orchestrate.expressions.expression import Expression, fields_of, usage_of
from orchestrate.expressions.functions import all_functions
from orchestrate.expressions.numbers import number_in, numbers_in
from orchestrate.expressions.parser import BATCH_FIELDS
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.templates import TextTemplate
from orchestrate.expressions.values import Documents

Template = TextTemplate
__all__ = [
    "BATCH_FIELDS",
    "DIALECTS",
    "Documents",
    "Expression",
    "Scope",
    "Template",
    "TextTemplate",
    "all_functions",
    "fields_of",
    "number_in",
    "numbers_in",
    "usage_of",
]
