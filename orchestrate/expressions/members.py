from orchestrate.expressions.evaluation import RECORD_CONVERSIONS

__all__ = ["RECORD_CONVERSIONS"]
