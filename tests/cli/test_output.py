"""What the commands print, and for whom."""

import json
import os

import click
import pytest

from orchestrate.cli import cli as commands

FLOW = """
    steps:
      - {log: Say, message: "hello \\e[31m"}
      - {assert: Check, that: false}
"""


def test_json_log_lines_leave_nothing_else_on_standard_error(cli, write):
    lines = [
        json.loads(line) for line in cli("run", write("flow.yaml", FLOW), "--log", "json").stderr.splitlines()
    ]
    assert [line["level"] for line in lines] == ["info", "error"]


def test_a_records_control_characters_never_reach_the_terminal(cli, write):
    assert "hello \\x1b[31m" in cli("run", write("flow.yaml", FLOW)).stderr


@pytest.mark.parametrize("name", commands.list_commands(click.Context(commands)))
def test_every_command_has_an_example_in_its_help(name):
    assert f"orchestrate {name}" in commands.commands[name].help


def test_a_documents_title_cannot_lead_out_of_the_folder(cli, write, tmp_path):
    outside = write("outside.txt", "untouched")
    (tmp_path / "out").mkdir()
    (os.link if os.name == "nt" else os.symlink)(outside, tmp_path / "out" / "link.txt")
    titles = ["../outside.txt", str(outside), "link.txt", "same.txt", "same.txt"]
    flow = {
        "steps": [
            {
                "loop": "Each",
                "items": titles,
                "steps": [{"store": "Keep", "document": "item", "title": "{{item}}"}],
            }
        ]
    }
    assert cli("run", write("flow.yaml", json.dumps(flow)), "--out", "out", "--overwrite").returncode == 0
    assert (outside.read_text(), len(os.listdir(tmp_path / "out"))) == ("untouched", 5)


def test_records_are_listed_whole_and_aligned_however_many(cli, write):
    keys = [*(f"k{number}" for number in range(2500)), "the-last-is-the-longest"]
    cli("batch", write("people.csv", "id\n" + "\n".join(keys)), "--key", "item.id", "--size", 700)
    assert [each["key"] for each in cli("records", "last", "--json").json] == keys
    assert cli("records", "last", "--outcome", "rejected", "--json").json == []
    heading, *lines = cli("records", "last").stdout.splitlines()
    assert [line[heading.index("key") :].split()[0] for line in lines] == keys
    assert {line.index("not_sent") for line in lines} == {heading.index("outcome")}


@pytest.mark.parametrize("order", [(), ("--sort-by", "0 - item.id")])
@pytest.mark.parametrize("gap", [0, 255, 256])
def test_records_keep_their_lines_whatever_the_steps_between_them(cli, write, order, gap):
    rows = [f"{number},x" + "\n" * gap * (number == 70) for number in range(1, 201)]
    cli(
        "batch", write("people.csv", "\n".join(["id,name", *rows])), "--key", "item.id", "--size", 120, *order
    )
    lines = {each["key"]: each["line"] for each in cli("records", "last", "--json").json}
    assert lines == {str(number): 1 + number + gap * (number > 70) for number in range(1, 201)}
