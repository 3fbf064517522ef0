"""Finding a flow's mistakes without running it."""

from orchestrate.flows.checking.walk import check_flow

__all__ = ["check_flow"]
