from orchestrate.expressions.evaluation import Invocation as Call
from orchestrate.expressions.evaluation import Member
from orchestrate.expressions.evaluation import Term as Node

__all__ = ["Call", "Member", "Node"]
