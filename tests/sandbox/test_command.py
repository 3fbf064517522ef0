import signal
import subprocess
import sys

import requests

# A test run started in the background ignores Ctrl-C, and its children would too.
RUN = """
import signal
from orchestrate.cli.commands.sandbox import sandbox_command
signal.signal(signal.SIGINT, signal.default_int_handler)
sandbox_command()
"""


def test_the_command_prints_its_url_at_once_obeys_its_options_and_stops_on_ctrl_c():
    options = ["--port", "0", "--throttle-every", "1", "--retry-after", "4", "--password", "hush-hush"]
    with subprocess.Popen(
        [sys.executable, "-c", RUN, *options], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            url = process.stdout.readline().split()[-1]
            reply = requests.post(f"{url}/api/rows", "[]")
        finally:
            process.send_signal(signal.SIGINT)
        rest = process.stdout.read()

    assert url.startswith("http://127.0.0.1:")
    assert (reply.status_code, reply.headers["Retry-After"], process.returncode) == (429, "4", 0)
    assert "WORKDAY_USERNAME=demo@sandbox" in rest
    assert "hush-hush" not in rest


def test_a_port_in_use_is_a_clear_error(cli, sandbox):
    done = cli("sandbox", "--port", sandbox.port)

    assert done.returncode == 2
    assert f"cannot listen on port {sandbox.port}" in done.stderr
