import re
from pathlib import Path

import pytest
from lxml import etree

from orchestrate.sandbox.wsdl import wsdl


@pytest.fixture
def init(cli, write):
    """init(operation, rows) scaffolds the folder "load", from shop.wsdl or from a service of the sandbox."""

    def init(operation, data, *options, service=None, name="data.csv"):
        own = Path(__file__).with_name("shop.wsdl")
        location = write("workday.wsdl", wsdl(service, "unused")) if service else own
        write(name, data)
        return cli("init", "--wsdl", location, "--operation", operation, "--data", name, *options, "load")

    return init


@pytest.fixture
def planned(cli, tmp_path):
    """The requests of the scaffolded flow's plan, less their namespace declarations and indentation."""

    def planned(*inputs):
        given = [word for pair in inputs for word in ("--input", pair)]
        done = cli("plan", "load/flow.yaml", *given, "--sandbox", "--out", "requests")
        assert done.returncode == 0, done.stderr
        payloads = [etree.parse(path).getroot() for path in sorted((tmp_path / "requests").rglob("*.xml"))]
        texts = [etree.tostring(payload, encoding="unicode") for payload in payloads]
        return [re.sub(r' xmlns:\w+="[^"]*"|(?<=>)\s+(?=<)', "", text) for text in texts]

    return planned
