"""Reading a load back from its server, and comparing that with what was sent."""

from orchestrate.reconcile.reconciliation import Reconciliation, reconcile_run

__all__ = ["Reconciliation", "reconcile_run"]
