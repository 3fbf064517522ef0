"""A pytest plug-in for the parts of the suite that run alone: the quick one, and the one for Windows."""

import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SUBSETS = {
    "quick": [],
    "windows": ["cli/*", "test_samples.py", "test_platforms.py", "[!c]*test_*worker*", "*test_*processes*"],
}


def pytest_addoption(parser):
    usual = "windows" if sys.platform == "win32" else None
    parser.addoption("--subset", choices=SUBSETS, default=usual, help="collect only these files of a folder")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: needs what Windows lacks, such as a pty or file modes")


def pytest_ignore_collect(collection_path, config):
    if (subset := config.getoption("subset")) and fnmatch(collection_path.name, "test_*.py"):
        name = collection_path.relative_to(TESTS).as_posix()
        if not any(fnmatch(name, pattern) for pattern in SUBSETS[subset]):
            return True
    return None


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")
