"""A pytest plug-in for the parts of the suite that run alone: the quick one, and the one for Windows."""

import sys
from functools import cache
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SUBSETS = {
    "quick": [],
    "windows": ["cli/*", "test_samples.py", "test_platforms.py", "**/*worker*", "**/*processes*"],
}


@cache
def members(subset):
    """A subset's files and their folders. The cluster's tests are slow, and need POSIX."""
    files = {path for pattern in SUBSETS[subset] for path in TESTS.glob(pattern) if path.suffix == ".py"}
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
