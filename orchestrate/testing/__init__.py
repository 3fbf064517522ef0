"""Tests of flows, written in YAML and run against a stand-in server."""

from orchestrate.testing.running import ScenarioResult, run_tests

__all__ = ["ScenarioResult", "run_tests"]
