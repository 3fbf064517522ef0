import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PEERS = HERE.parents[2] / "shared" / "bench"

pytestmark = pytest.mark.skipif(not PEERS.is_dir() or sys.platform == "win32", reason="needs the peers")


def benchmark(*arguments):
    command = [sys.executable, HERE / "run.py", "--scale=0.0001", "--repeats=1", "--one-peer", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bench")


def test_every_interface_writes_what_the_peers_write(folder):
    jobs = "B", "C", "E", "import", "wide"
    done = benchmark("--folder", folder, "--jobs", *jobs, "--cases", "join", "csv")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| Export |") == 2
    assert done.stdout.count("| Python functions |") == 3
    assert "| The sample |" in done.stdout
    assert "| join |" in done.stdout


def test_a_difference_in_the_outputs_stops_the_benchmark(folder, tmp_path):
    for name in ("compare.py", "make_data.py"):
        (tmp_path / name).symlink_to(PEERS / name)
    (tmp_path / "peers").mkdir()
    wrong = "import sys; open(sys.argv[3] + '/count.txt', 'w').write('0')"
    (tmp_path / "peers" / "lxml_stream.py").write_text(wrong)
    done = benchmark("--folder", folder, "--peers", tmp_path, "--jobs", "A", "--interfaces", "cli")
    assert done.returncode == 1
    assert "Command line wrote something else" in done.stderr
