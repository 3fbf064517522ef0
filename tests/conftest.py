import json
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

SAMPLES = Path(__file__).parent.parent / "samples"

# A suite that is started in the background inherits an ignored Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has a ledger of its own."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ORCHESTRATE_HOME", str(folder))
    monkeypatch.setenv("ORCHESTRATE_TOKENS", f"{folder}-tokens")
    monkeypatch.setenv("ORCHESTRATE_DEBUG", "1")  # So that a fault of ours shows as a traceback.
    return folder


@pytest.fixture
def samples():
    return SAMPLES


@pytest.fixture
def write(tmp_path):
    """write("flow.yaml", text) makes a file in the test's folder, with the text's indentation removed."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    return write


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def loop(self):
        """The first loop of a --json result."""
        return self.json["loops"][0]


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a process of its own, in the test's folder. A traceback fails the test."""

    def cli(*arguments, **options):
        command = [sys.executable, "-m", "orchestrate", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Finished(done.args, done.returncode, done.stdout, done.stderr)

    return cli
