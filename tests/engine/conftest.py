"""Every test of the engine runs twice: in this process, and on a scheduler with two worker processes."""

import os

import cloudpickle
import pytest
from cluster.daemons import Daemons

from orchestrate.flows import flow as running


def pytest_configure(config):
    config.addinivalue_line("markers", "in_process: needs the test's own memory or clock, so has no cluster")


def pytest_generate_tests(metafunc):
    alone = metafunc.definition.get_closest_marker("in_process") or "cli" in metafunc.fixturenames
    if not alone and not metafunc.config.getoption("subset"):
        metafunc.parametrize("executor", ["process", "cluster"], indirect=True)


@pytest.fixture(scope="session")
def daemons():
    with Daemons() as started:
        yield started


@pytest.fixture(autouse=True)
def executor(request, monkeypatch):
    if getattr(request, "param", None) != "cluster":
        return
    client = request.getfixturevalue("daemons").client
    cloudpickle.register_pickle_by_value(request.module)  # Workers cannot import a test file.
    usual = running._executor

    def set_environment(variables):
        os.environ.clear()
        os.environ.update(variables)

    def on_the_cluster(flow, options, plan):
        client.run(set_environment, dict(os.environ))
        return usual(flow, {"cluster": client, **options}, plan)

    monkeypatch.setattr(running, "_executor", on_the_cluster)
