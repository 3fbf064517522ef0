"""A pytest plug-in for the parts of the suite that run alone: the quick one, and the one for Windows."""

import sys
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SUBSETS = {
    "quick": [
        "batching/test_accounting.py",
        "batching/test_aggregations.py",
        "batching/test_cutting.py",
        "batching/test_folding.py",
        "batching/test_join.py",
        "cli/test_cutting_edges.py",
        "connectors/test_evidence.py",
        "connectors/test_imports.py",
        "connectors/test_paging.py",
        "connectors/test_results.py",
        "connectors/test_soap.py",
        "data/test_json.py",
        "data/test_tables.py",
        "data/test_values_and_rejects.py",
        "data/test_workbooks.py",
        "data/test_xml.py",
        "engine/test_loops.py",
        "engine/test_outcomes.py",
        "engine/test_preflight.py",
        "engine/test_recovery.py",
        "engine/test_register.py",
        "exports/test_loops.py",
        "exports/test_steps.py",
        "expressions/test_language.py",
        "expressions/test_spellings.py",
        "expressions/test_templates.py",
        "flows/test_checker.py",
        "mapping/*",
        "python/test_values.py",
        "reconcile/test_comparing.py",
        "report/test_file.py",
        "sandbox/test_imports.py",
        "test_api.py",
    ],
    "windows": ["cli/*", "test_samples.py", "test_platforms.py", "**/*worker*", "**/*processes*"],
}


@cache
def members(subset):
    """A subset's files and their folders. The cluster's tests are slow, and need POSIX."""
    files = {path for pattern in SUBSETS[subset] for path in TESTS.glob(pattern) if path.match("test_*.py")}
    return {each for path in files if path.parent.name != "cluster" for each in (path, *path.parents)}


def pytest_addoption(parser):
    usual = "windows" if sys.platform == "win32" else None
    parser.addoption("--subset", choices=SUBSETS, default=usual, help="collect only these files of a folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: needs what Windows lacks, such as a pty or file modes")


def pytest_ignore_collect(collection_path, config):
    subset = config.getoption("subset")
    return True if subset and collection_path not in members(subset) else None


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")
