"""The ways into the flow model: YAML files, Workday's exports and `orchestrate batch`."""

from orchestrate.flows.loading import load, resume, retry

__all__ = ["load", "resume", "retry"]
