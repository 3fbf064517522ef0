"""The one language of every flow: expressions, templates and the functions they can call."""

from orchestrate.expressions.callables import call_with_scope
from orchestrate.expressions.expression import Expression, FunctionCall, fields_of
from orchestrate.expressions.functions import Function, all_functions
from orchestrate.expressions.numbers import number_in, numbers_in
from orchestrate.expressions.scope import Scope
from orchestrate.expressions.template import Template
from orchestrate.expressions.values import Documents, as_flag

__all__ = [
    "Documents",
    "Expression",
    "Function",
    "FunctionCall",
    "Scope",
    "Template",
    "all_functions",
    "as_flag",
    "call_with_scope",
    "fields_of",
    "number_in",
    "numbers_in",
]
