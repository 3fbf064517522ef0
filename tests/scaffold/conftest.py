import csv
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
def answer(tmp_path):
    """answer("Submit=Y") fills in the open constant whose path ends so. It gives the rows that stay open."""

    def answer(*pairs):
        table = tmp_path / "load/mapping.csv"
        rows = list(csv.reader(table.read_text("utf-8-sig").splitlines()))
        for ending, _, value in (pair.partition("=") for pair in pairs):
            [row] = [row for row in rows if row[0].endswith(ending) and row[3] == "?"]
            row[3] = value
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return {row[2] or row[0].rpartition("/")[2]: row[7] for row in rows if "?" in row}

    return answer


@pytest.fixture
def planned(cli, answer, tmp_path):
    """The requests of the scaffolded flow's plan, less their namespace declarations and indentation."""

    def planned(*answers):
        answer(*answers)
        done = cli("plan", "load/flow.yaml", "--sandbox", "--out", "requests")
        assert done.returncode == 0, done.stderr
        payloads = [etree.parse(path).getroot() for path in sorted((tmp_path / "requests").rglob("*.xml"))]
        texts = [etree.tostring(payload, encoding="unicode") for payload in payloads]
        return [re.sub(r' xmlns:\w+="[^"]*"|(?<=>)\s+(?=<)', "", text) for text in texts]

    return planned
