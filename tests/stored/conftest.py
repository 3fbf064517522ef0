"""The released code, taken from git and run in a process of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

RELEASE = "bca378c"
HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder with the released package and its samples."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", RELEASE, "orchestrate", "samples"]
    archive = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture
def python(release, tmp_path):
    """python("-m", "orchestrate", ..., released=True) gives what that prints, read as JSON."""

    def python(*arguments, released):
        code = release if released else HERE.parent.parent
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [code, HERE / "programs"]))}
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.stdout, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    return python
