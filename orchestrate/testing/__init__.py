"""Tests of flows, written in YAML and run against a stand-in server."""

from orchestrate.testing.running import Result, run_tests

__all__ = ["Result", "run_tests"]
