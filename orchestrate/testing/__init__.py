"""Tests of flows, in YAML or in pytest, against a stand-in server."""

from orchestrate.testing.isolation import FakeClock
from orchestrate.testing.running import run_tests
from orchestrate.testing.server import SeenRequest
from orchestrate.testing.tester import FlowTester

__all__ = ["FakeClock", "FlowTester", "SeenRequest", "run_tests"]
