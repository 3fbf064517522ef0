"""The ways into the flow model: YAML files, Workday's exports and `orchestrate batch`."""

from orchestrate.flows.flow import Flow
from orchestrate.flows.loading import load, resume, retry
from orchestrate.ledger.forgetting import forget

__all__ = ["Flow", "forget", "load", "resume", "retry"]
