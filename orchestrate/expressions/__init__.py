"""The one language of every flow: expressions, templates and the functions they can call."""

from orchestrate.expressions.expression import Expression, FunctionCall, fields_of
from orchestrate.expressions.functions import Function, all_functions
from orchestrate.expressions.numbers import number_in, numbers_in
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.template import Template
from orchestrate.expressions.values import Documents

__all__ = [
    "Documents",
    "Expression",
    "Function",
    "FunctionCall",
    "Scope",
    "Template",
    "all_functions",
    "fields_of",
    "number_in",
    "numbers_in",
]
