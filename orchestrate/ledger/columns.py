from orchestrate.outcomes import COLUMNS, LEFT_OUT, OUTCOMES

__all__ = ["COLUMNS", "LEFT_OUT", "OUTCOMES"]
